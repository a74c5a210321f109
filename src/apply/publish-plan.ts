// Turns the plan of a plain object into records for `evenkeel preview`.

import {
  addRestart,
  compareObjects,
  createObjectChange,
  markReplaced,
  type ObjectChange,
} from "../diff/impact/object-change.ts";
import { getPodCount } from "../diff/impact/rollout.ts";
import { isSecret } from "../kinds/config-maps-and-secrets.ts";
import { formatObjectRef, getObjectRef, getUid } from "../kinds/object.ts";
import type { Call } from "../pulumi/call.ts";
import type { Schema } from "../schema/schema.ts";
import { redactor } from "../secrets/secret-set.ts";
import { isPlanChannelOpen, type PlanRecord, publishPlan } from "../system/plan-channel.ts";
import { isObject, type JsonObject } from "../util/json.ts";
import { formatPath, getAt, type Path, withAt } from "../util/path.ts";
import type { Properties } from "../util/properties.ts";
import { ignoreProviderError } from "../util/provider-error.ts";
import { withoutServerFields } from "./normalize-inputs.ts";
import type { ObjectPlan, PlannedRestart } from "./plan.ts";
import { ROLLBACK_NOTE } from "./rollback/policy.ts";
import {
  getImplicitSecretPaths,
  getOutputSecretPaths,
  LAST_APPLIED_ANNOTATION,
  truncateAtFirstList,
} from "./secret-paths.ts";
import type { CreateOptions, DryRunResult, ObjectStore, UpdateOptions } from "./store.ts";
import { describeVolumeExpansion } from "./volumes/plan.ts";

/** Publishes `plan`, which takes the object from `oldInputs` to `options.inputs`. */
export function publishObjectPlan(
  plan: ObjectPlan,
  oldInputs: Properties,
  { inputs, secretPaths = [], state }: UpdateOptions,
  schema: Schema | undefined,
  { urn }: Call,
): void {
  if (!isPlanChannelOpen()) return;
  if (plan.action === "record") {
    publishPlan(urn, { type: "state-only" });
    return;
  }
  // After a failed update, `oldInputs` may have values that were never written.
  const before = plan.changes.some(({ fromOutputs }) => fromOutputs)
    ? withLastApplied(oldInputs.data, plan, state.applied)
    : oldInputs.data;
  const paths = getDisplayedSecretPaths(inputs, [...secretPaths, ...oldInputs.secrets]);
  const live = (plan.dryRun?.outcome === "accepted" && plan.dryRun.live) || state.object;
  const comparison = { before, after: inputs, redaction: { oldPaths: paths, newPaths: paths }, schema };
  const object = compareObjects({ ...getObjectRef(live), apiVersion: String(inputs.apiVersion) }, comparison, live);
  if (plan.action === "replace" || plan.dataLossError) markReplaced(object, live, describeReplacement(plan, object));
  if (plan.volumeExpansion) {
    const lines = describeVolumeExpansion(plan.volumeExpansion, plan.action === "replace");
    object.notes.push(...lines.map((line) => redactor.mask(line)));
  }
  if (plan.reason) object.notes.push(`updated for its ${plan.reason}`);
  if (plan.rollsBackOnFailure) object.notes.push(ROLLBACK_NOTE);
  publishPlan(urn, { type: "object", object, uid: getUid(live) });
}

/** Publishes `restarts`. It reads each workload from `reader`, for the number of its Pods. */
export async function publishRestarts(
  restarts: readonly PlannedRestart[] | undefined,
  reader: Pick<ObjectStore, "get">,
  { urn, signal }: Call,
): Promise<void> {
  if (!isPlanChannelOpen() || !restarts) return;
  const records = restarts.map(async ({ workload, causes }): Promise<PlanRecord> => {
    const live = await reader.get(workload, signal).catch(ignoreProviderError);
    const object = createObjectChange(workload, "update");
    const sources = causes.map(formatObjectRef).join(", ") || "a ConfigMap or Secret";
    addRestart(
      object,
      live ?? { apiVersion: workload.apiVersion, kind: workload.kind },
      redactor.mask(`the data of ${sources} changes`),
    );
    return { type: "restart", object, uid: live && getUid(live) };
  });
  publishPlan(urn, ...(await Promise.all(records)));
}

/** Publishes the creation of `inputs`. */
export function publishCreation({ inputs, secretPaths = [] }: CreateOptions, { urn }: Call): void {
  if (!isPlanChannelOpen()) return;
  const redaction = { oldPaths: [], newPaths: getDisplayedSecretPaths(inputs, secretPaths) };
  const object = compareObjects(getObjectRef(inputs), { before: undefined, after: inputs, redaction });
  publishPlan(urn, { type: "object", object });
}

/** Publishes that creating `inputs` turns the existing object `live` into `result`, as an upsert or a Patch does. */
export function publishOverwrite(
  live: JsonObject,
  result: JsonObject,
  inputs: Properties,
  schema: Schema | undefined,
  { urn }: Call,
): void {
  if (!isPlanChannelOpen()) return;
  const paths = [...getDisplayedSecretPaths(live, getOutputSecretPaths(result, inputs)), LAST_APPLIED_ANNOTATION];
  const [before, after] = [withoutServerFields(live), withoutServerFields(result)];
  const redaction = { oldPaths: paths, newPaths: paths };
  const object = compareObjects(getObjectRef(live), { before, after, redaction, schema }, live);
  publishPlan(urn, { type: "object", object, uid: getUid(live) });
}

/** Publishes the number of Pods in the result of `dryRun`. An autoscaler may have changed it since the last update. */
export function publishPodCount(dryRun: DryRunResult, { urn }: Call): void {
  publishPlan(urn, { type: "pods", podCount: dryRun.outcome === "accepted" ? getPodCount(dryRun.result) : undefined });
}

/** Returns `oldInputs` with the values of `applied` for the changes that only `applied` shows. */
function withLastApplied(oldInputs: JsonObject, { changes }: ObjectPlan, applied: JsonObject): JsonObject {
  return changes
    .filter(({ fromOutputs }) => fromOutputs)
    .map(({ path }) => truncateAtFirstList(path))
    .reduce((inputs, path) => withAt(inputs, path, getAt(applied, ...path)), oldInputs);
}

/** Returns `secretPaths` without the keys of a Secret's `data`, which are public by convention. */
function getDisplayedSecretPaths(object: JsonObject, secretPaths: readonly Path[]): Path[] {
  const isData = (path: Path): boolean => isSecret(object) && formatPath(path) === "data" && isObject(object.data);
  return [...secretPaths, ...getImplicitSecretPaths(object)].map((path) => (isData(path) ? [...path, "*"] : path));
}

/** Names a field only by a path of `changes`, which has no secret key. */
function describeReplacement(plan: ObjectPlan, { changes }: ObjectChange): string {
  const paths = plan.changes.filter(({ replaces }) => replaces).map(({ path }) => formatPath(path));
  const forcing = changes.find(({ path }) => paths.some((it) => it.startsWith(path) || path.startsWith(it)));
  return forcing ? `changing ${forcing.path}` : "a change that cannot be made in place";
}
