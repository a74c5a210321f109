import { diffObjects, findMissingFields, isZeroValue } from "../diff/compare.ts";
import { FieldManagerClassifier, type FieldOwners } from "../diff/field-managers.ts";
import { resolveFieldOwnership } from "../diff/field-ownership.ts";
import { LiveField } from "../diff/live-field.ts";
import { createMergePatch, mergeThreeWay } from "../diff/merge.ts";
import { formatObject, getAnnotation, getMetadataString, isCrd } from "../kinds/object.ts";
import { getStaleStrategyDefaults } from "../kinds/workloads.ts";
import { hasReason } from "../kube/errors.ts";
import type { Call } from "../pulumi/call.ts";
import type { Schema } from "../schema/schema.ts";
import { asArray, getField, isDeepEqual, type JsonObject } from "../util/json.ts";
import { formatPath, getAt, type Path, withAt } from "../util/path.ts";
import { formatMessage } from "../util/provider-error.ts";
import { createConflictError, getStatusCauses, isApplyUnsupported, PreconditionError } from "./api-errors.ts";
import { preserveReplicaCount, withZeroValues } from "./request-bodies.ts";
import { LAST_APPLIED_ANNOTATION } from "./secret-paths.ts";
import type { Settings } from "./settings.ts";
import { type ClusterDependencies, getUidPrecondition, type ObjectWriter } from "./writer.ts";
import { findZeroValues, isEnforced } from "./zero-values.ts";

/** How often a write is planned again because the object changed concurrently. */
const MAX_ATTEMPT_COUNT = 10;

export interface UpdateObjectOptions {
  writer: ObjectWriter;
  inputs: JsonObject;
  manager: string;
  /** The inputs that this resource last wrote, if any. */
  previous?: JsonObject | undefined;
  /** `previous` may come from a provider that dropped zero values, so a zero value that it lacks is not a change. */
  previousMayLackZeroValues?: boolean;
  ignoreChanges?: readonly Path[];
  /** The field managers of the resource's earlier writes. */
  predecessors?: readonly string[] | undefined;
  cachedLiveObject?: JsonObject | undefined;
  readLiveObject(): Promise<JsonObject>;
  /** An unforced apply of `inputs` that is already in flight. Its result is used if that is the request to send. */
  speculativeApply?: Promise<JsonObject> | undefined;
  /** As with Helm, a changed field is taken from any manager, and an object that would not change is not written. */
  isRelease?: boolean;
}

export function isForced(inputs: JsonObject, settings: Settings): boolean {
  return settings.enablePatchForce || getAnnotation(inputs, "pulumi.com/patchForce") === "true";
}

/** Writes `options.inputs` over the live object, leaving to other field managers the fields that they own. */
export async function updateObject(
  dependencies: ClusterDependencies,
  options: UpdateObjectOptions,
  call: Call,
): Promise<{ live: JsonObject; result: JsonObject }> {
  for (let attempt = 1, current = options; ; attempt++) {
    const live = current.cachedLiveObject ?? (await current.readLiveObject());
    try {
      return { live, result: await attemptUpdate(dependencies, current, live, call) };
    } catch (error) {
      const hasChanged = hasReason(error, "Conflict") && (getStatusCauses(error).length === 0 || attempt === 1);
      const isCacheStale = current.cachedLiveObject && hasReason(error, "NotFound");
      if (!(hasChanged || isCacheStale) || attempt === MAX_ATTEMPT_COUNT) throw error;
      current = { ...options, cachedLiveObject: undefined, speculativeApply: undefined };
    }
  }
}

async function attemptUpdate(
  dependencies: ClusterDependencies,
  options: UpdateObjectOptions,
  object: JsonObject,
  call: Call,
): Promise<JsonObject> {
  const { settings, schemas, ownsObject } = dependencies;
  const { writer, inputs, manager, previous: previousInputs = {}, ignoreChanges = [], isRelease } = options;
  const schema = await schemas.getCachedSchema(writer.ref);
  const live = LiveField.fromObject(object, schema);
  const classifier = new FieldManagerClassifier(manager, options.predecessors);
  const declared = { previous: await writer.buildBody(previousInputs), desired: await writer.buildBody(inputs) };
  if (ownsObject) assertServesVersion(object, declared.desired);

  const zeroValues = await findZeroValues(inputs, previousInputs, live);
  const enforced = zeroValues.filter((zeroValue) => isEnforced(zeroValue, { ownsObject, live, classifier }));
  const bodies = withZeroValues(declared, enforced, (path) => {
    const value = getAt(previousInputs, ...path);
    return value === undefined ? options.previousMayLackZeroValues === true : isZeroValue(value);
  });
  const { previous, desired, notice } = await preserveReplicaCount(bodies, live, classifier, schemas);

  // An apply to an object without `managedFields` first assigns all of its fields to `before-first-apply`.
  const isUntracked = live.managers.length === 0;
  const defaultPolicy = !ownsObject ? "none" : settings.enableServerSideApply && !isRelease ? "manual" : "controller";
  const conflictPolicy = isForced(inputs, settings) || isUntracked ? "all" : defaultPolicy;
  const ownership = resolveFieldOwnership({ previous, desired, live, classifier, ignoreChanges, conflictPolicy });
  if (ownership.conflicts.length > 0) throw createConflictError(ownership.conflicts);
  const { body, omittedPaths } = ownership;
  const force = ownership.force || isUntracked;

  const merge = mergeThreeWay({ previous, desired: body, live, classifier, omittedPaths });
  const staleDefaults = getStaleStrategyDefaults(body).filter((path) => getAt(merge.object, ...path) !== undefined);
  const keepsLastApplied = settings.enableServerSideApply || getAt(body, ...LAST_APPLIED_ANNOTATION) !== undefined;
  const removedPaths = keepsLastApplied ? staleDefaults : [...staleDefaults, LAST_APPLIED_ANNOTATION];
  const merged = removedPaths.reduce((rest, path) => withAt(rest, path, undefined), merge.object);
  if (isRelease && diffObjects(object, merged, schema).length === 0) return object;

  const uid = getUidPrecondition(object);
  // A request that was computed from the live object must find it unchanged.
  const version = { ...uid, resourceVersion: getMetadataString(object, "resourceVersion") ?? null };
  const sendPatch = (): Promise<JsonObject> => writer.patch(createMergePatch(object, merged), version);

  let result: JsonObject;
  if (!settings.enableServerSideApply) result = await sendPatch();
  else if (ownsObject && (merge.needsPatch || staleDefaults.length > 0)) {
    const patched = await sendPatch();
    // The apply after the patch changes only `managedFields`.
    result = writer.dryRun ? patched : await withFallback(writer.apply(body, manager, uid, true), () => patched);
  } else {
    const isPlain = !force && isDeepEqual(body, declared.desired);
    const apply = (isPlain && options.speculativeApply) || writer.apply(body, manager, isPlain ? uid : version, force);
    result = await (ownsObject ? withFallback(apply, sendPatch) : apply);
  }

  const subject = formatObject(result);
  if (notice) call.report.info("FieldRetained", `${subject}: ${notice}`);
  if (!isRelease) reportControllerOwnedFields(result, ownership.ownedByControllers, call);
  for (const { field, managers } of isRelease ? ownership.ownedByControllers : [])
    call.report.info(
      "FieldRetained",
      `${subject}: ${field} is managed by ${managers.join(" and ")}, and keeps its value.`,
    );
  for (const { field, managers } of merge.retainedByControllers) {
    const text = `${field} is no longer in the program, but is retained: ${managers.join(" and ")} manages it too.`;
    call.report.warn("FieldRetained", `${subject}: ${text}`);
  }
  reportDroppedFields(body, result, schema, call);
  return result;
}

/** Returns the result of `apply`, or that of `fallback` if server-side apply cannot handle the object. */
function withFallback(
  apply: Promise<JsonObject>,
  fallback: () => JsonObject | Promise<JsonObject>,
): Promise<JsonObject> {
  return apply.catch((error: unknown) => (isApplyUnsupported(error) ? fallback() : Promise.reject(error)));
}

/** Warns of each of `fields`, which the program declares for `object` and a controller has changed. */
export function reportControllerOwnedFields(object: JsonObject, fields: FieldOwners[], { report }: Call): void {
  const hint = 'List it in `ignoreChanges`, or take it back with the annotation pulumi.com/patchForce: "true".';
  for (const { field, managers } of fields) {
    const summary = `${formatObject(object)}: field manager ${managers.join(" and ")} has changed ${field}, and keeps it.`;
    report.warn("Drift", formatMessage(summary, hint));
  }
}

/** Warns of the fields of `sent` that `stored` lacks although the schema defines them. */
export function reportDroppedFields(
  sent: JsonObject,
  stored: JsonObject,
  schema: Schema | undefined,
  call: Call,
): void {
  const missing = findMissingFields(sent, LiveField.fromObject(stored, schema)).filter(([first]) => first !== "status");
  if (missing.length === 0) return;
  const summary = `${formatObject(stored)}: the API server did not store ${missing.map(formatPath).join(", ")}.`;
  const cause = "An admission webhook has removed it, or its feature gate is disabled on this cluster.";
  call.report.warn("UnknownField", formatMessage(summary, cause));
}

/** The API server lets a CRD stop serving every version, after which its objects can be neither read nor deleted. */
function assertServesVersion(live: JsonObject, desired: JsonObject): void {
  const servesVersion = (crd: JsonObject): boolean =>
    asArray(getAt(crd, "spec", "versions")).some((version) => getField(version, "served") === true);
  if (!isCrd(live) || !servesVersion(live) || servesVersion(desired)) return;
  throw new PreconditionError("it would serve no version, which makes every stored object of its kind inaccessible.", {
    code: "InvalidObject",
    hint: "Keep one version served. To delete the objects, delete the CRD.",
  });
}
