// The StatefulSet controller waits for an unready Pod instead of replacing it, even once its template has been reverted.
// Kubernetes documents the remedy as "forced rollback": delete that Pod.

import { waitForObservedGeneration } from "../../await/observed-generation.ts";
import { formatPodSelector } from "../../await/queries.ts";
import { findCondition, getObjectsAt, getStringAt, isTerminating } from "../../await/rules/fields.ts";
import { formatObject, getObjectGroupKind, getObjectRef, getUid } from "../../kinds/object.ts";
import { hasOnDeleteStrategy } from "../../kinds/workloads.ts";
import { PODS } from "../../kube/api-resources.ts";
import { isRbacForbidden } from "../../kube/errors.ts";
import type { Call } from "../../pulumi/call.ts";
import { asNumber, type JsonObject } from "../../util/json.ts";
import { getAt } from "../../util/path.ts";
import { formatMessage } from "../../util/provider-error.ts";
import { sendDelete } from "../delete.ts";
import { type ClusterDependencies, getUidPrecondition } from "../writer.ts";

/** Returns whether `pod` is an unready Pod of `statefulSet` that the controller would recreate with another revision. */
export function isStuckPod(pod: JsonObject, statefulSet: JsonObject): boolean {
  const isOwned = getObjectsAt(pod, "metadata", "ownerReferences").some(({ uid }) => uid === getUid(statefulSet));
  if (!isOwned || isTerminating(pod) || findCondition(pod, "Ready")) return false;
  const getSpecNumber = (...path: string[]): number => asNumber(getAt(statefulSet, "spec", ...path)) ?? 0;
  const index = Number(getObjectRef(pod).name.split("-").at(-1)) - getSpecNumber("ordinals", "start");
  const isBelowPartition = index < getSpecNumber("updateStrategy", "rollingUpdate", "partition");
  const revision = getStringAt(statefulSet, "status", isBelowPartition ? "currentRevision" : "updateRevision");
  return getStringAt(pod, "metadata", "labels", "controller-revision-hash") !== revision;
}

/** Deletes the stuck Pods of `rolledBack`, if it is a StatefulSet with rolling updates. Returns their number. */
export async function deleteStuckPods(
  { cluster, getWaiter }: Pick<ClusterDependencies, "cluster" | "getWaiter">,
  rolledBack: JsonObject,
  timeoutSeconds: number | undefined,
  call: Call,
): Promise<number> {
  if (getObjectGroupKind(rolledBack) !== "StatefulSet.apps" || hasOnDeleteStrategy(rolledBack)) return 0;
  // Until then, the controller would recreate a Pod from the failed template.
  const live = await waitForObservedGeneration(await getWaiter(), rolledBack, timeoutSeconds, call);
  try {
    const options = { namespace: getObjectRef(live).namespace, labelSelector: formatPodSelector(live) };
    const { items } = await cluster.client.list(PODS, { ...options, signal: call.signal });
    const stuckPods = items.filter((pod) => isStuckPod(pod, live));
    for (const pod of stuckPods) {
      const preconditions = getUidPrecondition(pod);
      await sendDelete(cluster, getObjectRef(pod), { preconditions, propagationPolicy: undefined });
      const text = `${formatObject(pod)} is deleted: it is not ready, and blocks the rollback of ${formatObject(live)}.`;
      call.report.info("Rollback", text);
    }
    return stuckPods.length;
  } catch (error) {
    // The rollback may need no deletion, so its wait decides whether it fails.
    if (!isRbacForbidden(error)) throw error;
    const summary = `${formatObject(live)}: a Pod that blocks its rollback cannot be deleted.`;
    call.report.warn("Forbidden", formatMessage(summary, error.summary));
    return 0;
  }
}
