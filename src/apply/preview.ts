// Predicts the object that a create or an update would give, for the outputs of a preview.

import { FieldManagerClassifier } from "../diff/field-managers.ts";
import { LiveField } from "../diff/live-field.ts";
import { mergeThreeWay } from "../diff/merge.ts";
import { affectsAdmission } from "../kinds/built-in.ts";
import { formatObject, getObjectRef } from "../kinds/object.ts";
import type { Call } from "../pulumi/call.ts";
import type { JsonObject } from "../util/json.ts";
import { omit } from "../util/json.ts";
import { formatMessage } from "../util/provider-error.ts";
import { withoutZeroValues } from "./normalize-inputs.ts";
import type { ObjectPlan } from "./plan.ts";
import { publishCreation, publishPodCount } from "./publish-plan.ts";
import type { SchemaRegistry } from "./schema-registry.ts";
import type { CreateOptions, ObjectStore, UpdateOptions } from "./store.ts";
import { reportSkippedDryRun } from "./store.ts";
import { predictVolumeExpansion } from "./volumes/plan.ts";

interface PreviewDependencies {
  store: ObjectStore;
  schemas: SchemaRegistry;
}

/** Returns the result of creating `options.inputs`, by a dry run unless `isValidated`. Throws if it is rejected. */
export async function previewCreate(
  { store, schemas }: PreviewDependencies,
  options: CreateOptions,
  { isReplacement, isValidated }: { isReplacement: boolean; isValidated: boolean },
  call: Call,
): Promise<JsonObject> {
  const { inputs } = options;
  const dryRun = isValidated ? undefined : await store.dryRunCreate(options, isReplacement, call);
  if (dryRun?.outcome === "rejected") throw dryRun.error;
  if (dryRun) reportSkippedDryRun(dryRun, call);
  // This is no error, since under `--replace` the engine deletes the existing object without telling the provider.
  if (dryRun?.outcome === "exists" && !isReplacement) {
    const summary = `${formatObject(inputs)} already exists. Unless it is deleted first, the update will fail.`;
    call.report.warn("AlreadyExists", formatMessage(summary, dryRun.error.hint));
  }
  publishCreation(options, call);
  schemas.hasPendingAdmissionChange ||= affectsAdmission(getObjectRef(inputs), false);
  // No controller has acted on the result of a dry run, so its status is meaningless.
  return dryRun?.outcome === "accepted" ? omit(dryRun.result, ["status"]) : withoutZeroValues(inputs);
}

/** Returns the result of the update `options`, by the dry run of `plan` or a new one. Throws if it is rejected. */
export async function previewUpdate(
  { store, schemas }: PreviewDependencies,
  options: UpdateOptions,
  plan: ObjectPlan,
  call: Call,
): Promise<JsonObject> {
  schemas.releasedValues.addUpdate(options.state.applied, options.inputs);
  const dryRun = plan.dryRun ?? (await store.dryRunUpdate(options, call));
  if (dryRun.outcome === "rejected") throw dryRun.error;
  reportSkippedDryRun(dryRun, call);
  publishPodCount(dryRun, call);
  schemas.hasPendingAdmissionChange ||= affectsAdmission(getObjectRef(options.inputs), true);
  const predicted = dryRun.outcome === "accepted" ? dryRun.result : await predictUpdate(schemas, options);
  return plan.volumeExpansion ? predictVolumeExpansion(predicted, plan.volumeExpansion) : predicted;
}

/** Merges `inputs` into the recorded object locally, so that what the API server assigned still reaches dependents. */
export async function predictUpdate(schemas: SchemaRegistry, { state, inputs }: UpdateOptions): Promise<JsonObject> {
  const live = LiveField.fromObject(state.object, await schemas.getCachedSchema(getObjectRef(inputs)));
  const [previous, desired] = await Promise.all([withoutZeroValues(state.applied), withoutZeroValues(inputs)]);
  const classifier = new FieldManagerClassifier(undefined);
  return mergeThreeWay({ previous, desired, live, classifier, omittedPaths: new Set() }).object;
}
