import { getJobTtlSeconds } from "../../apply/expired-jobs.ts";
import { findPredecessors } from "../../apply/takeover.ts";
import { findZeroValues, isEnforced } from "../../apply/zero-values.ts";
import { type Change, diffObjects, isZeroValue } from "../../diff/compare.ts";
import { type DriftOptions, findDrift } from "../../diff/drift.ts";
import { FieldManagerClassifier } from "../../diff/field-managers.ts";
import { resolveFieldOwnership } from "../../diff/field-ownership.ts";
import { LiveField } from "../../diff/live-field.ts";
import { createMergePatch, mergeThreeWay } from "../../diff/merge.ts";
import { toStoredForm } from "../../kinds/config-maps-and-secrets.ts";
import { formatObjectRef, type ObjectRef } from "../../kinds/object.ts";
import { ApiError, isRbacForbidden } from "../../kube/errors.ts";
import { getBuiltInSchema } from "../../schema/built-in.ts";
import { normalizeBuiltIn } from "../../schema/normalize.ts";
import { formatTruncatedList } from "../../util/format.ts";
import { asObject, type JsonObject, omit, withoutNulls } from "../../util/json.ts";
import { formatPath, getAt, withAt } from "../../util/path.ts";
import { FIELD_MANAGER } from "./ownership.ts";
import type { ReleaseRecord } from "./records/record.ts";
import type { Release, ReleaseResource } from "./release.ts";

const MAX_LISTED_FIELDS = 10;

/** How a live object differs from the release's record. The messages name fields, never values. */
interface ObjectDrift {
  /** Describes the drift, and is stored in the state. */
  message?: string | undefined;
  /** The differences that an upgrade does not revert. */
  notes: string[];
}

/** Returns a message for each object of `record` that the next upgrade repairs, and logs all other differences. */
export async function findReleaseDrift(release: Release, record: ReleaseRecord): Promise<string[]> {
  const results = await release.mapResources(record.objects, (resource) => findObjectDrift(resource, release));
  for (const note of results.flatMap(({ notes }) => notes)) release.call.report.info("Drift", note);
  return results.flatMap(({ message }) => message ?? []);
}

async function findObjectDrift({ object, ref }: ReleaseResource, release: Release): Promise<ObjectDrift> {
  const { cluster, readAhead } = release.session;
  const { signal } = release.call;
  const name = formatObjectRef(ref);
  let live: JsonObject | undefined;
  try {
    live = (await readAhead.takeObject(ref, signal)) ?? (await cluster.get(ref, signal));
  } catch (error) {
    if (!isRbacForbidden(error)) throw error;
    return { notes: [`${name} was not checked for drift: ${error.summary}`] };
  }
  // The cluster deletes a finished Job that has a TTL, and recreating it would run it again.
  const hasTtl = getJobTtlSeconds(object) !== undefined;
  if (!live) return { message: hasTtl ? undefined : `${name} has been deleted.`, notes: [] };
  if (live.apiVersion !== ref.apiVersion)
    return { notes: [`${name} was not checked for drift: ${ref.apiVersion} is no longer served.`] };

  const classifier = new FieldManagerClassifier(FIELD_MANAGER, findPredecessors(live));
  const comparison = await getDriftOptions({ object, ref }, live, classifier, release);
  const {
    declared,
    force,
    live: { schema },
  } = comparison;
  const options = { ...comparison, desired: declared };
  const ownership = resolveFieldOwnership({ ...options, ignoreChanges: [], conflictPolicy: force ? "all" : "manual" });
  const { body, omittedPaths, ownedByControllers } = ownership;
  const { drifted, addedManually } = findDrift(comparison);
  const notes = [
    ...ownedByControllers.map(
      ({ field, managers }) => `${field} is managed by ${managers.join(", ")}, so a refresh ignores it`,
    ),
    ...addedManually.map(({ field, managers }) => `${field} was added by ${managers.join(", ")}, and is kept`),
  ].map((note) => `${name}: ${note}.`);

  const { object: repaired } = mergeThreeWay({ ...options, desired: body, omittedPaths });
  const otherManagers = [...new Set(drifted.flatMap(({ managers }) => managers))].join(", ");
  // Without another field manager, a field that only the live object has is a default.
  const candidates = diffObjects(live, repaired, schema).filter(
    ({ kind, path }) => kind !== "delete" || otherManagers || typeof path.at(-1) === "number",
  );
  if (candidates.length === 0) return { notes };
  const patch = withAt(createMergePatch(live, repaired), ["metadata", "uid"], getAt(live, "metadata", "uid"));
  // The API server normalizes, defaults and prunes fields, so only a dry run shows whether the patch changes anything.
  const changes = await dryRunPatch(ref, patch, release).then(
    (result) => diffObjects(live, result, undefined).filter((change) => isCausedByPatch(change, candidates)),
    (error) => {
      if (!(error instanceof ApiError)) throw error;
      return candidates.filter(({ kind, after }) => otherManagers || (kind === "add" && !isZeroValue(after)));
    },
  );
  if (changes.length === 0) return { notes };
  const fields = changes.map(({ path }) => formatPath(path));
  return {
    message: `${name} was changed${otherManagers && ` by ${otherManagers}`}: ${formatTruncatedList(fields, MAX_LISTED_FIELDS)}.`,
    notes,
  };
}

/** Returns the options with which `findDrift` compares `live` with `resource`, an object in the manifest of `release`. */
export async function getDriftOptions(
  resource: ReleaseResource,
  live: JsonObject,
  classifier: FieldManagerClassifier,
  { session }: Release,
): Promise<DriftOptions> {
  const liveField = LiveField.fromObject(live, await getBuiltInSchema(resource.ref));
  const declared = await getDeclaredObject(resource, liveField, classifier);
  return { declared, previous: declared, live: liveField, classifier, force: session.settings.enablePatchForce };
}

/** Returns `object` as the API server would store it, plus each declared zero value that `live` has overwritten. */
async function getDeclaredObject(
  { object, ref }: ReleaseResource,
  live: LiveField,
  classifier: FieldManagerClassifier,
): Promise<JsonObject> {
  const namespaced = withAt(omit(toStoredForm(object), ["status"]), ["metadata", "namespace"], ref.namespace);
  // Helm sets this label itself, regardless of the chart.
  const unlabeled = withAt(namespaced, ["metadata", "labels", "app.kubernetes.io/managed-by"], undefined);
  const declared = asObject(withoutNulls(unlabeled));
  if (!live.schema) return declared;
  const zeroValues = await findZeroValues(normalizeBuiltIn(declared, live.schema, { keepsZeroValues: true }), {}, live);
  return zeroValues
    .filter((zeroValue) => isEnforced(zeroValue, { ownsObject: true, live, classifier }))
    .reduce((result, { path, value }) => withAt(result, path, value), normalizeBuiltIn(declared, live.schema));
}

/** Returns whether a change in a dry run is in a field that one of `candidates` patches, and is not server-managed. */
function isCausedByPatch({ path: [first, second] }: Change, candidates: Change[]): boolean {
  if (first === "status" || (first === "metadata" && second !== "labels" && second !== "annotations")) return false;
  return candidates.some(({ path }) => path[0] === first && path[1] === second);
}

async function dryRunPatch(ref: ObjectRef, patch: JsonObject, release: Release): Promise<JsonObject> {
  const { cluster } = release.session;
  const resource = await cluster.findResource(ref);
  const options = { fieldManager: FIELD_MANAGER, dryRun: true, retryOn5xx: false, signal: release.call.signal };
  return resource ? (await cluster.client.mergePatch(resource, ref, patch, options)).object : {};
}
