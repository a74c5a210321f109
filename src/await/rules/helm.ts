// The criteria of Helm 3's `--wait` and of its hooks, which are looser than those for plain resources.

import { CRD_GROUP_KIND, getObjectGroupKind } from "../../kinds/object.ts";
import { hasOnDeleteStrategy } from "../../kinds/workloads.ts";
import { asArray, asNumber, type Json, type JsonObject } from "../../util/json.ts";
import { getAt } from "../../util/path.ts";
import { appendReason, findCondition, getPhase, getStatusCount, getStringAt } from "./fields.ts";
import { hasAddress, NO_ADDRESS } from "./network.ts";
import { getPodStatus } from "./pod.ts";
import { getCrdStatus, getPvcStatus } from "./select.ts";
import {
  type ReadinessRule,
  type ReadinessStatus,
  type RelatedObjects,
  STALE_GENERATION,
  toFailed,
  toReady,
  toWaiting,
} from "./status.ts";
import {
  checkPodCount,
  checkProgressDeadline,
  getDesiredReplicas,
  getJobStatus,
  getOldPodCount,
  hasStaleStatus,
} from "./workloads.ts";

const RELEASE_RULES = new Map<string, ReadinessRule>([
  ["Deployment.apps", getDeploymentStatus],
  ["StatefulSet.apps", getStatefulSetStatus],
  ["DaemonSet.apps", getDaemonSetStatus],
  ["ReplicaSet.apps", getReplicaSetStatus],
  ["ReplicationController", getReplicaSetStatus],
  ["Job.batch", getReleaseJobStatus],
  ["Pod", getReleasePodStatus],
  ["Service", getServiceStatus],
  ["PersistentVolumeClaim", (live) => getPvcStatus(live, {})],
  [CRD_GROUP_KIND, (live) => (findCondition(live, "NamesAccepted", "False") ? toReady() : getCrdStatus(live))],
]);

const HOOK_RULES = new Map<string, ReadinessRule>([
  ["Job.batch", getJobCompletionStatus],
  ["Pod", getPodCompletionStatus],
  [CRD_GROUP_KIND, getCrdStatus],
]);

/** Returns the rule for the object `live` of a release, or undefined if Helm does not wait for it. */
export function selectReleaseRule(live: JsonObject, waitsForJobs: boolean): ReadinessRule | undefined {
  const kind = getObjectGroupKind(live);
  return kind === "Job.batch" && !waitsForJobs ? undefined : RELEASE_RULES.get(kind);
}

/** Returns the rule for `hook`, or undefined if it is complete once it is created. */
export function selectHookRule(hook: JsonObject): ReadinessRule | undefined {
  return HOOK_RULES.get(getObjectGroupKind(hook));
}

function getDeploymentStatus(live: JsonObject, { written }: RelatedObjects): ReadinessStatus {
  if (getAt(live, "spec", "paused") === true) return toReady();
  if (hasStaleStatus(live)) return STALE_GENERATION;
  const stalled = findCondition(live, "Progressing", "False");
  if (stalled?.reason === "ReplicaSetCreateError") return toWaiting("its ReplicaSet cannot be created");
  const desired = getDesiredReplicas(live);
  const oldCount = getOldPodCount(live);
  // A lower bound for the new ReplicaSet. It becomes exact, because the controller deletes unready old Pods first.
  const readyCount = Math.max(0, getStatusCount(live, "readyReplicas") - oldCount);
  const unready = checkPodCount(readyCount, desired, oldCount > 0 ? "updated and ready" : "ready");
  if (!unready || readyCount >= desired - getMaxUnavailable(live, desired)) return toReady();
  // A deadline that passed before the wait proves nothing, so only the release's timeout ends its grace period.
  const deadline = checkProgressDeadline(live, written, unready);
  return deadline?.state === "failed" ? deadline : unready;
}

function getMaxUnavailable(deployment: JsonObject, desired: number): number {
  const rollingUpdate = getAt(deployment, "spec", "strategy", "rollingUpdate");
  if (!rollingUpdate) return 0;
  const maxUnavailable = Math.floor(resolveIntOrPercent(getAt(rollingUpdate, "maxUnavailable"), desired));
  const maxSurge = resolveIntOrPercent(getAt(rollingUpdate, "maxSurge"), desired);
  return maxUnavailable === 0 && maxSurge === 0 ? 1 : maxUnavailable;
}

/** Returns `value` if it is a number, and otherwise that percentage of `total`, without rounding. */
function resolveIntOrPercent(value: Json | undefined, total: number): number {
  return typeof value === "string" ? (Number.parseInt(value, 10) * total) / 100 : (asNumber(value) ?? 0);
}

function getStatefulSetStatus(live: JsonObject): ReadinessStatus {
  if (hasStaleStatus(live)) return STALE_GENERATION;
  if (hasOnDeleteStrategy(live)) return toReady();
  const desired = getDesiredReplicas(live);
  const readyCount = getStatusCount(live, "readyReplicas");
  const partition = asNumber(getAt(live, "spec", "updateStrategy", "rollingUpdate", "partition")) ?? 0;
  const revision = getStringAt(live, "status", "updateRevision");
  const isRollingOut = partition === 0 && getStringAt(live, "status", "currentRevision") !== revision;
  if (readyCount > desired) return toWaiting(`it is scaling down from ${readyCount} to ${desired} Pods`);
  return (
    checkPodCount(readyCount, desired, "ready") ??
    checkPodCount(getStatusCount(live, "updatedReplicas"), desired - partition, "updated") ??
    (isRollingOut ? toWaiting(`revision ${revision} is not yet current`) : toReady())
  );
}

function getDaemonSetStatus(live: JsonObject): ReadinessStatus {
  if (hasStaleStatus(live)) return STALE_GENERATION;
  if (hasOnDeleteStrategy(live)) return toReady();
  const desired = getStatusCount(live, "desiredNumberScheduled");
  const readyCount = getStatusCount(live, "numberReady");
  const maxUnavailable = getAt(live, "spec", "updateStrategy", "rollingUpdate", "maxUnavailable");
  const isAvailable = readyCount >= desired - Math.ceil(resolveIntOrPercent(maxUnavailable, desired));
  return (
    checkPodCount(getStatusCount(live, "updatedNumberScheduled"), desired, "updated") ??
    (isAvailable ? undefined : checkPodCount(readyCount, desired, "ready")) ??
    toReady()
  );
}

/** Helm checks the Pods that exist, so it ignores those that the controller cannot create. */
function getReplicaSetStatus(live: JsonObject): ReadinessStatus {
  if (hasStaleStatus(live)) return STALE_GENERATION;
  const podCount = findCondition(live, "ReplicaFailure") ? getStatusCount(live, "replicas") : getDesiredReplicas(live);
  return checkPodCount(getStatusCount(live, "readyReplicas"), podCount, "ready") ?? toReady();
}

/** Helm compares counts, so it does not wait for a Job without `completions`. */
function getReleaseJobStatus(live: JsonObject): ReadinessStatus {
  const isWithinBackoffLimit = getStatusCount(live, "failed") <= (asNumber(getAt(live, "spec", "backoffLimit")) ?? 6);
  const hasCompletions = getStatusCount(live, "succeeded") >= (asNumber(getAt(live, "spec", "completions")) ?? 0);
  return isWithinBackoffLimit && hasCompletions ? toReady() : getJobCompletionStatus(live);
}

function getJobCompletionStatus(live: JsonObject): ReadinessStatus {
  // With empty `inputs`, a suspended Job is awaited. The hint of a failure applies only to plain resources.
  const status = getJobStatus(live, { inputs: {} });
  return status.state === "failed" ? toFailed(status.reason) : status;
}

function getReleasePodStatus(live: JsonObject): ReadinessStatus {
  if (findCondition(live, "Ready")) return toReady();
  if (getPhase(live) !== "Succeeded") return getPodStatus(live);
  return toFailed("it has completed, so it cannot become ready", "Make it a Job or a hook, or set skipAwait.");
}

function getPodCompletionStatus(live: JsonObject): ReadinessStatus {
  const phase = getPhase(live);
  if (phase === "Failed") return toFailed(appendReason("its phase is Failed", live.status));
  return phase === "Succeeded" ? toReady() : toWaiting(`its phase is ${phase || "Pending"}`);
}

function getServiceStatus(live: JsonObject): ReadinessStatus {
  const needsAddress =
    getStringAt(live, "spec", "type") === "LoadBalancer" && asArray(getAt(live, "spec", "externalIPs")).length === 0;
  if (!needsAddress || hasAddress(live)) return toReady();
  return toWaiting(NO_ADDRESS, "If this cluster has no load balancers, use another Service type, or set skipAwait.");
}
