import { CRD_GROUP_KIND, getObjectGroupKind } from "../../kinds/object.ts";
import { asObject, isDeepEqual, type JsonObject } from "../../util/json.ts";
import { getAt } from "../../util/path.ts";
import { getAwaitAnnotation, hasSkipAwait } from "../annotations.ts";
import { appendReason, findCondition, getPhase, getStringAt, isStaleGeneration, isTerminating } from "./fields.ts";
import { getIngressStatus, getServiceStatus } from "./network.ts";
import { getPodStatus, withImageCheck } from "./pod.ts";
import {
  applyGracePeriod,
  type ReadinessRule,
  type ReadinessStatus,
  type RelatedObjects,
  STALE_GENERATION,
  toFailed,
  toReady,
  toWaiting,
} from "./status.ts";
import { getJobStatus, getReplicaSetStatus, WORKLOAD_RULES } from "./workloads.ts";

export interface SelectedRule {
  computeStatus: ReadinessRule;
  /** Whether `pulumi.com/waitFor` or the caller replaces the kind's built-in rule. */
  isCustom: boolean;
  appliesToRefresh: boolean;
}

/** Rules of the kinds that can become unready after they were ready. A refresh evaluates these too. */
const HEALTH_RULES = new Map<string, ReadinessRule>([
  ...WORKLOAD_RULES,
  ["Pod", withImageCheck(getPodStatus)],
  ["Service", getServiceStatus],
  ["Ingress.networking.k8s.io", getIngressStatus],
]);

const PROVISIONING_RULES = new Map<string, ReadinessRule>([
  ["PersistentVolume", getPersistentVolumeStatus],
  ["PersistentVolumeClaim", getPvcStatus],
  ["ReplicationController", getReplicaSetStatus],
  ["ResourceQuota", getResourceQuotaStatus],
  ["Secret", getSecretStatus],
  [CRD_GROUP_KIND, getCrdStatus],
]);

/** Returns the rule for `live`, or undefined if it is not awaited. Throws if its `waitFor` annotation is malformed. */
export async function selectRule(
  live: JsonObject,
  inputs: JsonObject,
  awaitAll: boolean = isAwaitAllEnabled(),
): Promise<SelectedRule | undefined> {
  if (hasSkipAwait(inputs)) return undefined;
  const kind = getObjectGroupKind(live);
  const waitFor = getAwaitAnnotation(live, "waitFor");
  if (waitFor !== undefined) {
    const rule = (await import("./wait-for.ts")).parseWaitFor(waitFor);
    return { computeStatus: kind === "Pod" ? withImageCheck(rule) : rule, isCustom: true, appliesToRefresh: true };
  }
  const rule =
    HEALTH_RULES.get(kind) ?? PROVISIONING_RULES.get(kind) ?? (awaitAll ? await selectFallbackRule(live) : undefined);
  return rule && { computeStatus: withDeletionCheck(rule), isCustom: false, appliesToRefresh: HEALTH_RULES.has(kind) };
}

/**
 * Returns the rule for the custom resource `live` of a Release, if `PULUMI_K8S_AWAIT_ALL` is set and its operator is
 * known. The object's own `skipAwait` and `waitFor` annotations take precedence.
 */
export async function selectOperatorRule(live: JsonObject): Promise<ReadinessRule | undefined> {
  if (!isAwaitAllEnabled() || !(await loadOperatorRule(live))) return undefined;
  return (await selectRule(live, live))?.computeStatus;
}

/**
 * Returns the health of `live` from its own fields, as if `PULUMI_K8S_AWAIT_ALL` were set, or undefined if it has the
 * `skipAwait` annotation. It sends no request, so a Service's endpoints and a PVC's StorageClass are not considered.
 */
export async function computeHealth(live: JsonObject): Promise<ReadinessStatus | undefined> {
  const rule = await selectRule(live, live, true);
  return rule && applyGracePeriod(rule.computeStatus(live, { inputs: live }));
}

function isAwaitAllEnabled(): boolean {
  return process.env.PULUMI_K8S_AWAIT_ALL === "true";
}

async function selectFallbackRule(live: JsonObject): Promise<ReadinessRule> {
  if (getObjectGroupKind(live) === "ReplicaSet.apps") return getReplicaSetStatus;
  return (await loadOperatorRule(live)) ?? getGenericStatus;
}

async function loadOperatorRule(live: JsonObject): Promise<ReadinessRule | undefined> {
  return (await import("./operators.ts")).findOperatorRule(live);
}

/** Applies the kstatus convention. It never returns a failure, because an operator can recover from any state. */
function getGenericStatus(live: JsonObject): ReadinessStatus {
  // A CRD can default the status to only `observedGeneration: 0`, until the operator first writes it.
  if (isDeepEqual(live.status, { observedGeneration: 0 })) return STALE_GENERATION;
  const observers = [live.status, findCondition(live, "Ready")];
  if (observers.some((entry) => isStaleGeneration(live, getAt(entry, "observedGeneration")))) {
    return STALE_GENERATION;
  }
  const blocker =
    findCondition(live, "Reconciling") ??
    findCondition(live, "Stalled") ??
    findCondition(live, "Ready", "False") ??
    findCondition(live, "Ready", "Unknown");
  return blocker ? toWaiting(appendReason(`its condition ${blocker.type} is ${blocker.status}`, blocker)) : toReady();
}

function withDeletionCheck(rule: ReadinessRule): ReadinessRule {
  return (live, related) => {
    const status = rule(live, related);
    // The TTL controller can delete a Job as soon as it finishes, and its result still counts.
    if (!isTerminating(live) || (rule === getJobStatus && status.state !== "waiting")) return status;
    return toFailed("it is being deleted", "After the deletion, `pulumi up --refresh` creates it again.");
  };
}

function getPersistentVolumeStatus(live: JsonObject): ReadinessStatus {
  const phase = getPhase(live) || "Pending";
  if (phase === "Available" || phase === "Bound") return toReady();
  const reason = appendReason(`its phase is ${phase}`, live.status);
  if (phase === "Failed") return toFailed(reason);
  const releasedHint = "Remove its spec.claimRef to make it available to a new PersistentVolumeClaim.";
  return toWaiting(reason, phase === "Released" ? releasedHint : undefined);
}

export function getPvcStatus(live: JsonObject, { storageClass }: RelatedObjects): ReadinessStatus {
  const phase = getPhase(live);
  if (phase === "Lost") return toFailed(`it has lost its PersistentVolume ${getStringAt(live, "spec", "volumeName")}`);
  // With WaitForFirstConsumer a PVC binds only when a Pod uses it, and that Pod is created after the PVC.
  if (phase === "Bound" || storageClass?.volumeBindingMode === "WaitForFirstConsumer") return toReady();
  return toWaiting("it is not bound to a PersistentVolume");
}

function getResourceQuotaStatus(live: JsonObject): ReadinessStatus {
  const isEnforced = isDeepEqual(asObject(getAt(live, "spec", "hard")), asObject(getAt(live, "status", "hard")));
  return isEnforced ? toReady() : toWaiting("its limits are not yet enforced");
}

function getSecretStatus(live: JsonObject): ReadinessStatus {
  if (live.type !== "kubernetes.io/service-account-token" || getStringAt(live, "data", "token")) return toReady();
  return toWaiting("it has no token", "Kubernetes issues one only if the ServiceAccount exists: make it a dependency.");
}

export function getCrdStatus(live: JsonObject): ReadinessStatus {
  if (findCondition(live, "Established")) return toReady();
  return toWaiting(appendReason("it is not established", findCondition(live, "NamesAccepted", "False")));
}
