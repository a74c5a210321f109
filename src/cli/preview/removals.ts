// The engine asks no provider about a deletion, so the command plans those itself.

import { compareObjects, describeRemoval } from "../../diff/impact/object-change.ts";
import { getBuiltInKind } from "../../kinds/built-in.ts";
import { getObjectRef } from "../../kinds/object.ts";
import { MASK, redactor } from "../../secrets/secret-set.ts";
import { pluralize } from "../../util/format.ts";
import { asArray, asObject, asString, isObject, type JsonObject, omit } from "../../util/json.ts";
import { getAt } from "../../util/path.ts";
import { findStringPaths } from "../../util/properties.ts";
import { ProviderError } from "../../util/provider-error.ts";
import { showProgress } from "../output.ts";
import { getStackOption, getWorkingDirectory } from "../pulumi-cli.ts";
import { getProgramDirectory } from "../stack/program-directory.ts";
import { exportStack } from "../stack/state.ts";
import type { EngineEvents, Step } from "./engine-events.ts";
import { type IdentifiedChange, isObjectStep, isPatch, isRelease, type RemovalsByStep } from "./objects.ts";
import type { EngineRun } from "./run-engine.ts";

/**
 * Returns what each deletion in `run` does. If there is one, this exports the stack that `args` select, for the
 * providers' settings, and reads the objects. A deletion that cannot be checked that way is reported as unconfirmed.
 */
export async function planRemovalSteps(
  run: EngineRun,
  args: string[],
  env: Record<string, string>,
): Promise<RemovalsByStep> {
  const steps = findRemovalSteps(run.events);
  const removals = new Map(steps.map((step) => [step, describeRecordedRemoval(step)]));
  const liveSteps = steps.filter((step) => !step.retainsOnDelete && !isPatch(step));
  if (liveSteps.length === 0) return removals;

  showProgress(`Checking ${pluralize(liveSteps.length, "deletion")}`);
  const [directory, originalDirectory] = [getWorkingDirectory(args), process.cwd()];
  const planner = Promise.all([exportStack(getStackOption(args), directory, env), import("./live-removals.ts")]).then(
    ([resources, { createRemovalPlanner }]) => createRemovalPlanner(run, resources),
  );
  const planStep = async (step: Step): Promise<void> => {
    try {
      const planned = await (await planner)(step);
      if (planned) removals.set(step, planned);
    } catch (error) {
      if (!(error instanceof ProviderError)) throw error;
      const reason = redactor.mask(`only the stack's state was read: ${error.summary}`);
      for (const { object } of removals.get(step) ?? []) object.impact.push({ type: "unconfirmed", reason });
    }
  };
  process.chdir(getProgramDirectory(directory));
  await Promise.all(liveSteps.map(planStep)).finally(() => process.chdir(originalDirectory));
  return removals;
}

/** Returns the steps that delete an object or uninstall a release, or would without `retainOnDelete`. */
function findRemovalSteps(events: EngineEvents): Step[] {
  return events.steps.filter((step) =>
    isRelease(step)
      ? step.operation === "delete" || step.operation === "replace"
      : step.operation === "delete" && isObjectStep(step, events),
  );
}

/** Returns what `step` removes according to the stack's state alone. */
function describeRecordedRemoval(step: Step): IdentifiedChange[] {
  const retainReason = step.retainsOnDelete ? "its resource has retainOnDelete" : undefined;
  if (isPatch(step) && !retainReason) return [describePatchRemoval(step)];
  const objects = isRelease(step) ? listRecordedObjects(step.oldOutputs) : [withMaskedName(step.oldOutputs)];
  return objects.map((live) => ({ object: describeRemoval(live, retainReason), uid: step.uid, live }));
}

/** Deleting a Patch removes its fields from an object that stays. */
function describePatchRemoval({ oldInputs, oldOutputs, uid }: Step): IdentifiedChange {
  const ref = getObjectRef(withMaskedName(oldOutputs));
  const before = { ...oldInputs, metadata: omit(asObject(oldInputs.metadata), ["name", "namespace"]) };
  const after = { apiVersion: ref.apiVersion, kind: ref.kind, metadata: {} };
  const redaction = { oldPaths: findStringPaths(before, (text) => text === MASK), newPaths: [] };
  const object = compareObjects(ref, { before, after, redaction }, oldOutputs);
  object.notes.push("a Patch is deleted, which removes the fields that no other field manager sets");
  return { object, uid };
}

/** The engine masks a secret `metadata` as a whole. */
function withMaskedName(object: JsonObject): JsonObject {
  return isObject(object.metadata) ? object : { ...object, metadata: { name: MASK } };
}

/** Returns the objects in a Release's `resourceNames` output, whose keys look like `Deployment.apps/apps/v1`. */
export function listRecordedObjects(outputs: JsonObject): JsonObject[] {
  const releaseNamespace = asString(getAt(outputs, "status", "namespace")) ?? "";
  return Object.entries(asObject(outputs.resourceNames)).flatMap(([key, names]) => {
    const [, kind = "", apiVersion = ""] = /^([^./]+)[^/]*\/(.*)$/.exec(key) ?? [];
    const defaultNamespace = getBuiltInKind({ apiVersion, kind })?.namespaced === false ? null : releaseNamespace;
    return asArray(names).map((qualifiedName) => {
      const [name = "", namespace = defaultNamespace] = String(qualifiedName).split("/").reverse();
      return { apiVersion, kind, metadata: { name, namespace } };
    });
  });
}
