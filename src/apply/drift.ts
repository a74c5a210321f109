import { type Drift, findDrift } from "../diff/drift.ts";
import { FieldManagerClassifier, type FieldOwners } from "../diff/field-managers.ts";
import { LiveField } from "../diff/live-field.ts";
import { formatObject, getObjectRef } from "../kinds/object.ts";
import { isSameOrRecreated, PREVIOUS_UIDS_ANNOTATION } from "../kinds/volume-claim-templates.ts";
import type { Call } from "../pulumi/call.ts";
import { type JsonObject, omit } from "../util/json.ts";
import { formatPath, getAt, withAt } from "../util/path.ts";
import { formatMessage } from "../util/provider-error.ts";
import { withoutZeroValues } from "./normalize-inputs.ts";
import { LAST_APPLIED_ANNOTATION } from "./secret-paths.ts";
import { REVISION_ANNOTATION } from "./server-assigned.ts";
import type { ObjectState } from "./state.ts";
import { HELD_BY_ANNOTATION } from "./takeover.ts";
import { isForced, reportControllerOwnedFields } from "./update.ts";
import type { ClusterDependencies } from "./writer.ts";
import { findZeroValues, isEnforced } from "./zero-values.ts";

/** Annotations that tools and controllers maintain, which no program declares. */
export const MAINTAINED_ANNOTATIONS = [
  LAST_APPLIED_ANNOTATION,
  HELD_BY_ANNOTATION,
  REVISION_ANNOTATION,
  ["metadata", "annotations", PREVIOUS_UIDS_ANNOTATION],
];

/** Reports how `live` differs from `state`, and returns `inputs` with the live value of each drifted field. */
export async function getDriftedInputs(
  dependencies: ClusterDependencies,
  state: ObjectState,
  inputs: JsonObject,
  live: JsonObject,
  call: Call,
): Promise<JsonObject> {
  const { report } = call;
  const subject = formatObject(live);
  if (!isSameOrRecreated(live, state.object)) {
    report.warn("Drift", `${subject} was deleted and recreated by someone else. The stack now tracks the new object.`);
  }
  if (live.apiVersion !== state.object.apiVersion) {
    // Fields may have moved between the versions, so they cannot be compared.
    report.warn(
      "Deprecated",
      `${subject}: the API server no longer serves ${state.object.apiVersion}. Move to ${live.apiVersion}.`,
    );
    return inputs;
  }

  const { declared, drifted, ownedByControllers, addedManually } = await detectDrift(dependencies, state, inputs, live);
  if (drifted.length > 0) report.info("Drift", formatMessage(`${subject} has drifted:`, ...drifted.map(formatDrift)));
  reportControllerOwnedFields(live, ownedByControllers, call);
  if (addedManually.length > 0 && dependencies.ownsObject) {
    const lines = addedManually.map((owners) => `${owners.field} was added${formatManagers(owners)}.`);
    report.warn(
      "Drift",
      formatMessage(`${subject} has fields that the program does not declare. They are kept:`, ...lines),
    );
  }
  return declared;
}

/**
 * Returns the object to record after a wait that began with `state` and ended with `live`. A refresh compares with the
 * recorded object, so declared fields that drifted during the wait are recorded with the values that were written.
 */
export async function withoutDrift(
  dependencies: ClusterDependencies,
  state: ObjectState,
  live: JsonObject,
  call: Call,
): Promise<JsonObject> {
  if (live === state.object) return live;
  const { drifted, reversions } = await detectDrift(dependencies, state, state.applied, live);
  if (drifted.length > 0) {
    const summary = `${formatObject(live)} drifted during the wait:`;
    call.report.warn("Drift", formatMessage(summary, ...drifted.map(formatDrift), "`pulumi up --refresh` repairs it."));
  }
  return reversions.reduce((object, { path, value }) => withAt(object, path, value), live);
}

/** Compares `object` with the one in `state`, at the fields that `inputs` declares. */
export async function detectDrift(
  { schemas, settings, ownsObject }: ClusterDependencies,
  state: ObjectState,
  inputs: JsonObject,
  object: JsonObject,
): Promise<Drift> {
  const live = LiveField.fromObject(object, await schemas.getCachedSchema(getObjectRef(object)));
  const classifier = new FieldManagerClassifier(state.fieldManager, state.predecessors);
  const zeroValues = await findZeroValues(inputs, {}, live);
  const omitted = zeroValues.filter((zeroValue) => !isEnforced(zeroValue, { ownsObject, live, classifier }));
  const omittedPaths = new Set(omitted.map((zeroValue) => formatPath(zeroValue.live.path)));
  const force = isForced(inputs, settings);
  return findDrift({ declared: inputs, previous: state.object, live, classifier, force, omittedPaths });
}

function formatDrift(owners: FieldOwners): string {
  return `${owners.field} was changed${formatManagers(owners) || " or removed"}.`;
}

function formatManagers({ managers }: FieldOwners): string {
  return managers.length > 0 ? ` by ${managers.join(" and ")}` : "";
}

/** Returns the inputs that a program would declare to get `live`, for an import. */
export async function deriveInputs(live: JsonObject): Promise<JsonObject> {
  const object = MAINTAINED_ANNOTATIONS.reduce((rest, path) => withAt(rest, path, undefined), omit(live, ["status"]));
  const hasAnnotations = Object.keys(getAt(object, "metadata", "annotations") ?? {}).length > 0;
  return withoutZeroValues(hasAnnotations ? object : withAt(object, ["metadata", "annotations"], undefined));
}
