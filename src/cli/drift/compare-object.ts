// Compares a plain object, a component's child or a Patch with the cluster.

import { detectDrift } from "../../apply/drift.ts";
import { isExpiredJob } from "../../apply/expired-jobs.ts";
import { toDashedPath } from "../../apply/extension-keys.ts";
import { requireState, type StoredState } from "../../apply/state.ts";
import type { ClusterDependencies } from "../../apply/writer.ts";
import type { FieldDifference } from "../../diff/drift.ts";
import { FieldManagerClassifier } from "../../diff/field-managers.ts";
import { isSecret } from "../../kinds/config-maps-and-secrets.ts";
import { getObjectRef, getUid, isPatchType } from "../../kinds/object.ts";
import type { Session } from "../../provider/session.ts";
import { unpackSchemas } from "../../schema/packed-schemas.ts";
import { deduplicateBy } from "../../util/collections.ts";
import { isDeepEqual, type JsonObject } from "../../util/json.ts";
import { getAt, isWithinAny, type Path } from "../../util/path.ts";
import { createSilentCall } from "../stack/providers.ts";
import type { StackResource } from "../stack/state.ts";
import { assertSameApiVersion, type Comparison, getOtherManagers, isSignificant } from "./comparison.ts";

/** Returns whether `resource` is a Patch. */
export function isPatch({ type, outputs }: StackResource): boolean {
  return isPatchType(type, outputs.data.kind);
}

/** Compares `resource` with its live object. What the field managers `patchManagers` have set is part of the program. */
export async function compareObject(
  resource: StackResource,
  session: Session,
  patchManagers: ReadonlySet<string>,
): Promise<Comparison> {
  const state = requireState(resource);
  const [ref, call] = [getObjectRef(state.object), createSilentCall(resource.urn)];
  const subject = { ref, urn: resource.urn };
  const listed = await session.readAhead.takeObject(ref, call.signal);
  const live = await session.clusterGuard.findLiveObject(state, call, { listed });
  if (!live) return { ...subject, event: (await isExpiredJob(session, state, call)) ? undefined : "deleted" };
  assertSameApiVersion(ref, live);

  const ownsObject = !isPatch(resource);
  const classifier = new FieldManagerClassifier(state.fieldManager, state.predecessors);
  const ignoredPaths = resource.ignoreChanges.map((path) => toStoredPath(path, live));
  const isExpected = (difference: FieldDifference): boolean => {
    const managers = getOtherManagers(difference, classifier);
    if (ownsObject && managers.length > 0 && managers.every(({ name }) => patchManagers.has(name))) return true;
    return isWithinAny(difference.oldPath, ignoredPaths) || (!ownsObject && difference.category === "addedManually");
  };
  const differences = (await findDifferences({ ...session, ownsObject }, state, resource, live)).filter(
    (difference) => isSignificant(difference, live, classifier) && !isExpected(difference),
  );
  const declared = { data: state.applied, secrets: getSecretPaths(resource, state) };
  return {
    ...subject,
    event: ownsObject && getUid(live) !== getUid(state.object) ? "recreated" : undefined,
    fields: { declared, live, cluster: session.cluster, ownsObject, differences, classifier },
  };
}

/**
 * A refresh compares `live` with the recorded object, which excludes the API server's defaults and mutations. But every
 * refresh and update records the edits that it finds, so `live` is also compared with the applied inputs.
 */
async function findDifferences(
  dependencies: ClusterDependencies,
  state: StoredState,
  { inputs }: StackResource,
  live: JsonObject,
): Promise<FieldDifference[]> {
  const { applied } = state;
  const sinceRecorded = await detectDrift(dependencies, state, applied, live);
  const sinceApplied = await detectDrift(dependencies, { ...state, object: applied }, applied, live);
  // A refresh copies each drifted value to the inputs. Any other difference is a mutation of the resource's own write.
  const refreshedInputs = unpackSchemas(inputs.data);
  const isConfirmed = ({ category, oldPath }: FieldDifference): boolean =>
    category !== "drifted" || !isDeepEqual(getAt(refreshedInputs, ...oldPath), getAt(applied, ...oldPath));
  const differences = [...sinceRecorded.differences, ...sinceApplied.differences.filter(isConfirmed)];
  return deduplicateBy(differences, ({ oldPath, newPath }) => JSON.stringify([oldPath, newPath]));
}

/** Returns the secret paths of the applied inputs. The keys of a Secret's data are public. */
function getSecretPaths({ inputs, additionalSecretOutputs }: StackResource, state: StoredState): Path[] {
  return [...state.secrets.applied, ...inputs.secrets, ...additionalSecretOutputs]
    .map((path) => toStoredPath(path, state.object))
    .map((path) => (isSecret(state.object) && isDeepEqual([...path], ["data"]) ? ["data", "*"] : path));
}

/** Returns `path`, as a program writes it, in the applied inputs of `object`. */
function toStoredPath(path: Path, object: JsonObject): Path {
  return isSecret(object) && path[0] === "stringData" ? path.with(0, "data") : toDashedPath(path);
}
