import { getPropagationPolicy } from "../await/annotations.ts";
import { formatObject, getMetadataString, getObjectRef, getUid, type ObjectRef } from "../kinds/object.ts";
import type { Cluster } from "../kube/cluster.ts";
import { ApiError } from "../kube/errors.ts";
import type { Call } from "../pulumi/call.ts";
import type { JsonObject } from "../util/json.ts";
import type { ObjectState } from "./state.ts";
import { findOtherOwner } from "./takeover.ts";
import type { ClusterDependencies } from "./writer.ts";

/** Requests the deletion of the object with the UID in `state`, and of no other. Returns it if it is terminating. */
export async function requestDeletion(
  dependencies: ClusterDependencies,
  state: ObjectState,
  call: Call,
): Promise<JsonObject | undefined> {
  const subject = formatObject(state.object);
  const uid = getUid(state.object);

  // The preconditions make a read unnecessary for an object that is unchanged since it was recorded.
  const resourceVersion = getMetadataString(state.object, "resourceVersion");
  if (uid && resourceVersion && !findOtherOwner(state, state.object)) {
    const response = await deleteRecorded(dependencies, state, getObjectRef(state.object), { uid, resourceVersion });
    if (response) return response.kind === "Status" ? undefined : response;
  }

  const live = await dependencies.clusterGuard.findLiveObject(state, call);
  if (!live) return undefined;
  if (getUid(live) !== uid) {
    call.report.warn(
      "ObjectRetained",
      `${subject} is not deleted: someone else has recreated it with a different UID.`,
    );
    return undefined;
  }
  const owner = findOtherOwner(state, live);
  if (owner) {
    call.report.info("ObjectRetained", `${subject} is retained: ${owner} has taken it over.`);
    return undefined;
  }
  const response = await deleteRecorded(dependencies, state, getObjectRef(live), uid ? { uid } : {});
  // Without a response, the object was deleted after the read. The wait confirms that.
  return response?.kind === "Status" ? undefined : (response ?? live);
}

async function deleteRecorded(
  { cluster, clusterGuard }: ClusterDependencies,
  state: ObjectState,
  ref: ObjectRef,
  preconditions: JsonObject,
): Promise<JsonObject | undefined> {
  const propagationPolicy = getPropagationPolicy(state.applied);
  const response = await sendDelete(cluster, ref, { preconditions, propagationPolicy });
  if (response) clusterGuard.recordUidMatch(state.cluster);
  return response;
}

/** Returns `undefined` if the API server has no object `ref` that meets `options.preconditions`. */
export async function sendDelete(
  cluster: Cluster,
  ref: ObjectRef,
  options: { preconditions: JsonObject; propagationPolicy: string | undefined },
): Promise<JsonObject | undefined> {
  const resource = await cluster.findResource(ref);
  try {
    return resource && (await cluster.client.delete(resource, ref, options));
  } catch (error) {
    if (error instanceof ApiError && [404, 409].includes(error.statusCode)) return undefined;
    throw error;
  }
}
