import { hasOnDeleteStrategy } from "../../kinds/workloads.ts";
import { pluralize } from "../../util/format.ts";
import { asNumber, isDeepEqual, type JsonObject } from "../../util/json.ts";
import { getAt } from "../../util/path.ts";
import { appendReason, findCondition, formatReason, getStatusCount, getStringAt } from "./fields.ts";
import {
  type ReadinessStatus,
  type RelatedObjects,
  STALE_GENERATION,
  toFailed,
  toReady,
  toWaiting,
  type WaitingStatus,
} from "./status.ts";

const ON_DELETE_WARNING = "has the update strategy OnDelete: its Pods are not updated until you delete them";

export const WORKLOAD_RULES = new Map([
  ["Deployment.apps", getDeploymentStatus],
  ["StatefulSet.apps", getStatefulSetStatus],
  ["DaemonSet.apps", getDaemonSetStatus],
  ["Job.batch", getJobStatus],
]);

export function getDesiredReplicas(live: JsonObject): number {
  return asNumber(getAt(live, "spec", "replicas")) ?? 1;
}

/** Returns whether a workload's status is stale. Its controller always sets `observedGeneration`, so none means 0. */
export function hasStaleStatus(workload: JsonObject): boolean {
  return getStatusCount(workload, "observedGeneration") < (asNumber(getAt(workload, "metadata", "generation")) ?? 0);
}

function getDeploymentStatus(live: JsonObject, { written }: RelatedObjects): ReadinessStatus {
  if (hasStaleStatus(live)) return STALE_GENERATION;
  const desired = getDesiredReplicas(live);
  const rollout = checkRollout(live, desired);
  if (!rollout) return toReady(desired === 0 ? "has zero replicas, so no Pod was checked for readiness" : undefined);
  if (getAt(live, "spec", "paused") === true) return toReady(`is paused, so it does not roll out: ${rollout.reason}`);

  return checkProgressDeadline(live, written, rollout) ?? rollout;
}

/** Returns a failure if `live` has passed its progress deadline, with a grace period if it had already in `written`. */
export function checkProgressDeadline(
  live: JsonObject,
  written: JsonObject | undefined,
  rollout: WaitingStatus,
): ReadinessStatus | undefined {
  const stalled = findCondition(live, "Progressing", "False");
  if (stalled?.reason !== "ProgressDeadlineExceeded") return undefined;
  const seconds = asNumber(getAt(live, "spec", "progressDeadlineSeconds")) ?? 600;
  const failure = toFailed(`ProgressDeadlineExceeded, with no progress for ${seconds}s: ${rollout.reason}`);
  // The controller keeps the condition until the rollout progresses, and this update may have removed its cause.
  const predatesWrite = written !== undefined && isDeepEqual(stalled, findCondition(written, "Progressing", "False"));
  return predatesWrite ? { ...rollout, gracePeriod: { seconds, result: failure } } : failure;
}

export function getOldPodCount(deployment: JsonObject): number {
  return Math.max(0, getStatusCount(deployment, "replicas") - getStatusCount(deployment, "updatedReplicas"));
}

export function mayHaveOldPods(live: JsonObject): boolean {
  return getOldPodCount(live) > 0 || hasStaleStatus(live);
}

function checkRollout(deployment: JsonObject, desired: number): WaitingStatus | undefined {
  const oldCount = getOldPodCount(deployment);
  // The status does not say which available Pods are old, so assume that all old Pods are available.
  const availableCount = Math.max(0, getStatusCount(deployment, "availableReplicas") - oldCount);
  const unavailable = findCondition(deployment, "Available", "False");
  return (
    checkPodCount(availableCount, desired, oldCount > 0 ? "updated and available" : "available") ??
    checkExcessPods(deployment, desired) ??
    (unavailable && toWaiting(appendReason("it is not available", unavailable)))
  );
}

function getStatefulSetStatus(live: JsonObject): ReadinessStatus {
  if (hasStaleStatus(live)) return STALE_GENERATION;
  const desired = getDesiredReplicas(live);
  const unready =
    checkPodCount(getStatusCount(live, "readyReplicas"), desired, "ready") ?? checkExcessPods(live, desired);
  const revision = getStringAt(live, "status", "updateRevision");
  const isRollingOut = getStringAt(live, "status", "currentRevision") !== revision;
  // After a rollback the two revisions are equal again, while some Pods still have the abandoned revision.
  const updatedCount = getStatusCount(live, isRollingOut ? "updatedReplicas" : "currentReplicas");
  if (hasOnDeleteStrategy(live)) return unready ?? toReady(updatedCount < desired ? ON_DELETE_WARNING : undefined);

  const partition = asNumber(getAt(live, "spec", "updateStrategy", "rollingUpdate", "partition")) ?? 0;
  const outdated = checkPodCount(updatedCount, desired - partition, "updated");
  if (isRollingOut && outdated && unready) return toWaiting(`${outdated.reason}, and ${unready.reason}`);
  const isIncomplete = isRollingOut && partition === 0 && desired > 0;
  return unready ?? outdated ?? (isIncomplete ? toWaiting(`revision ${revision} is not yet current`) : toReady());
}

function getDaemonSetStatus(live: JsonObject): ReadinessStatus {
  if (hasStaleStatus(live)) return STALE_GENERATION;
  const desired = getStatusCount(live, "desiredNumberScheduled");
  const outdated = checkPodCount(getStatusCount(live, "updatedNumberScheduled"), desired, "updated");
  return (
    checkPodCount(getStatusCount(live, "currentNumberScheduled"), desired, "scheduled") ??
    (hasOnDeleteStrategy(live) ? undefined : outdated) ??
    checkPodCount(getStatusCount(live, "numberReady"), desired, "ready") ??
    checkPodCount(getStatusCount(live, "numberAvailable"), desired, "available") ??
    toReady(outdated && ON_DELETE_WARNING)
  );
}

/** Returns the status of a ReplicaSet or a ReplicationController, which have the same status fields. */
export function getReplicaSetStatus(live: JsonObject): ReadinessStatus {
  if (hasStaleStatus(live)) return STALE_GENERATION;
  const desired = getDesiredReplicas(live);
  return (
    checkPodCount(getStatusCount(live, "readyReplicas"), desired, "ready") ??
    checkPodCount(getStatusCount(live, "availableReplicas"), desired, "available") ??
    checkExcessPods(live, desired) ??
    (findCondition(live, "ReplicaFailure") ? toWaiting("its condition ReplicaFailure is True") : toReady())
  );
}

/** Returns a waiting status if `actual`, the number of Pods in `podState`, is below `desired`. */
export function checkPodCount(actual: number, desired: number, podState: string): WaitingStatus | undefined {
  if (actual >= desired) return undefined;
  return toWaiting(`${actual} of ${pluralize(desired, "Pod")} ${desired === 1 ? "is" : "are"} ${podState}`);
}

function checkExcessPods(live: JsonObject, desired: number): WaitingStatus | undefined {
  const excessCount = getStatusCount(live, "replicas") - desired;
  return excessCount > 0 ? toWaiting(`${pluralize(excessCount, "old Pod")} must still terminate`) : undefined;
}

const KUEUE_LABEL = "kueue.x-k8s.io/queue-name";
const RERUN_HINT =
  'A failed Job does not run again: change its Pod template, or annotate it with pulumi.com/replaceUnready: "true".';

export function isJobComplete(live: JsonObject): boolean {
  return findCondition(live, "Complete") !== undefined;
}

export function hasTtlAfterFinished(live: JsonObject): boolean {
  return getAt(live, "spec", "ttlSecondsAfterFinished") !== undefined;
}

export function getJobStatus(live: JsonObject, { inputs = live }: RelatedObjects): ReadinessStatus {
  const failedCount = getStatusCount(live, "failed");
  if (isJobComplete(live)) {
    return toReady(failedCount > 0 ? `completed after ${pluralize(failedCount, "failed Pod")}` : undefined);
  }
  const activeCount = getStatusCount(live, "active");
  // `Failed` follows `FailureTarget` only after the last Pod has terminated, which can take its whole grace period.
  const hasRunningPods = activeCount + getStatusCount(live, "terminating") > 0;
  const failure = findCondition(live, "Failed") ?? (hasRunningPods ? findCondition(live, "FailureTarget") : undefined);
  if (failure) return toFailed(formatReason(failure) || "its condition Failed is True", RERUN_HINT);

  if (getAt(live, "spec", "suspend") === true) {
    // A queueing controller suspends a Job until it admits it.
    const isQueued = getAt(inputs, "spec", "suspend") !== true || getStringAt(live, "metadata", "labels", KUEUE_LABEL);
    return isQueued ? toWaiting("it is suspended") : toReady("is suspended, so it has not completed");
  }
  if (!getStringAt(live, "status", "startTime")) return toWaiting("it has not started");
  const podCounts = `${activeCount} active, ${getStatusCount(live, "succeeded")} succeeded, ${failedCount} failed`;
  return toWaiting(`it has not completed (Pods: ${podCounts})`);
}
