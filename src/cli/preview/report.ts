// The data of every format. docs/preview.schema.json describes it, so a change here needs one there.

import type { LogCode } from "../../util/codes.ts";
import { asString } from "../../util/json.ts";
import { getAt } from "../../util/path.ts";
import { getStackName, parseUrn } from "../../util/urn.ts";
import type { EngineEvents, Message, Step } from "./engine-events.ts";
import { deduplicateMessages } from "./engine-events.ts";
import { IMPACT_TYPES, type ImpactType } from "./fail-on.ts";
import {
  collectObjects,
  isObjectStep,
  isRelease,
  isStateOnly,
  NO_PLAN_REASON,
  type ObjectRecord,
  type RemovalsByStep,
  type ResourceId,
} from "./objects.ts";
import type { EngineRun } from "./run-engine.ts";
import type { UpgradeCheck } from "./upgrade-section.ts";

/** A changed Release, provider or resource of another provider, or an object's resource that is imported or `stateOnly`. */
export interface ResourceRecord extends ResourceId {
  operation: string;
  /** The update writes nothing to the cluster. */
  stateOnly?: true | undefined;
  chart?: { name: string; before?: string | undefined; after?: string | undefined } | undefined;
  /** Why a Release may change objects that the report lacks. */
  incomplete?: string | undefined;
}

/** The result of `evenkeel preview`, and its JSON output. */
export interface PreviewReport {
  schemaVersion: 1;
  /** Absent if the engine failed before its first step. */
  stack: string | undefined;
  /** False if the preview failed, so that changes may be missing. */
  complete: boolean;
  /** The values of `--fail-on` that make the command fail. */
  failedOn: ImpactType[];
  objects: ObjectRecord[];
  resources: ResourceRecord[];
  messages: Message[];
  /** Only with `--kubernetes-version`. */
  upgrade?: UpgradeCheck;
}

/** The informational messages whose content the report has as data. */
const REDUNDANT_CODES: readonly (string | undefined)[] = [
  "ReleaseChange",
  "Hook",
  "Restart",
  "DryRunSkipped",
  "FieldOverwritten",
  "PreviewIncomplete",
  "StateUpdated",
  "VolumeExpansion",
  "Rollback",
  "SchemaChange",
] satisfies LogCode[];

/** Returns the report on `run`. `removals` has the deletions, about which the engine asks no provider. */
export function buildPreviewReport(
  run: EngineRun,
  removals: RemovalsByStep,
  failOn: readonly ImpactType[] = [],
): PreviewReport {
  const { events, plansByUrn } = run;
  const { steps } = events;
  const objects = collectObjects(run, removals);
  const resources = steps
    .filter(({ isCustom, operation }) => isCustom && operation !== "same")
    .filter(
      (step) =>
        !isObjectStep(step, events) || step.operation === "import" || isStateOnly(step, plansByUrn.get(step.urn)),
    )
    .map((step) => describeResource(step, run));
  // `--fail-on` must not pass because an upgrade or a deletion could not be planned.
  const isFailing = (type: ImpactType): boolean =>
    hasUnplannedChange(resources) ||
    (type === "unconfirmed" && resources.some(({ incomplete }) => incomplete)) ||
    resources.some((resource) => getForeignImpact(resource) === type) ||
    objects.some(({ impact }) => impact.some((it) => it.type === type));
  return {
    schemaVersion: 1,
    stack: steps[0] && getStackName(steps[0].urn),
    complete: events.exitCode === 0,
    failedOn: IMPACT_TYPES.filter((type) => failOn.includes(type) && isFailing(type)),
    objects,
    resources,
    messages: selectMessages(events),
  };
}

/** Returns whether one of `resources` is an existing Release whose objects are not all listed. */
export function hasUnplannedChange(resources: readonly ResourceRecord[]): boolean {
  return resources.some(({ incomplete, operation }) => incomplete && operation !== "create");
}

/** Returns the impact of deleting or replacing `resource`, if it belongs to another provider. */
export function getForeignImpact({ type, operation }: ResourceRecord): "delete" | "replace" | undefined {
  const isForeign = !/^(kubernetes|pulumi:providers):/.test(type);
  return isForeign && (operation === "delete" || operation === "replace") ? operation : undefined;
}

function describeResource(step: Step, { plansByUrn }: EngineRun): ResourceRecord {
  const { urn, operation, oldOutputs } = step;
  const { type, name } = parseUrn(urn);
  const records = plansByUrn.get(urn) ?? [];
  const stateOnly = isStateOnly(step, records) || undefined;
  const resource = { urn, type, name, operation, stateOnly };
  if (!isRelease(step)) return resource;
  const planned = records.find((record) => record.type === "release");
  const [oldName, before] = ["chart", "version"].map((key) => asString(getAt(oldOutputs, "status", key)));
  const chartName = planned?.chartName ?? oldName;
  const hasPlan = ["delete", "import"].includes(operation) || planned || stateOnly;
  return {
    ...resource,
    chart: chartName ? { name: chartName, before, after: planned?.chartVersion } : undefined,
    incomplete:
      records.find((record) => record.type === "incomplete")?.reason ?? (hasPlan ? undefined : NO_PLAN_REASON),
  };
}

/** Returns errors, warnings and the provider's notes. What the program prints is left out, as it may be anything. */
function selectMessages(events: EngineEvents): Message[] {
  const messages = events.messages.filter(({ urn, severity, code }) => {
    if (severity === "error" || severity === "warning") return true;
    return code !== undefined && !REDUNDANT_CODES.includes(code) && (!urn || events.isKubernetesUrn(urn));
  });
  return deduplicateMessages(messages);
}
