import { getAnnotation, getGroupKind, getObjectGroupKind, getObjectRef, getUid } from "../../kinds/object.ts";
import { EVENTS, REPLICA_SETS } from "../../kube/api-resources.ts";
import { pluralize } from "../../util/format.ts";
import type { JsonObject } from "../../util/json.ts";
import { formatPodSelector, getPvcNames, listPods, readObject, tryList } from "../queries.ts";
import { findCondition, formatReason, getObjectsAt, getPhase, getStringAt, isTerminating } from "../rules/fields.ts";
import { mayHaveOldPods } from "../rules/workloads.ts";
import { type DiagnoseOptions, type Diagnostic, sanitizeOutput } from "./diagnostic.ts";
import { formatPodFailure, getPodFailures, getRestartFailures, type PodFailure } from "./pod-failures.ts";

const REVISION_ANNOTATION = "deployment.kubernetes.io/revision";
const MAX_FAILURE_COUNT = 3;

/** Returns the reasons why `live` is not ready, those that warrant a warning first. Omits what cannot be read. */
export async function diagnoseObject(live: JsonObject, options: DiagnoseOptions): Promise<Diagnostic[]> {
  const kind = getObjectGroupKind(live);
  // `diagnosePods` reads a Pod's Events. A Deployment has conditions, so only its final error needs its Events.
  const needsEvents = kind !== "Pod" && (kind !== "Deployment.apps" || options.withLog);
  const results = await Promise.all([diagnosePods(live, options), needsEvents ? diagnoseEvents(live, options) : []]);
  const diagnostics: Diagnostic[] = results.flat();
  const stalled = findCondition(live, "Progressing", "False");
  const createError = findCondition(live, "ReplicaFailure") ?? (stalled?.reason === "ReplicaSetCreateError" && stalled);
  if (createError) {
    const message = `Its Pods cannot be created. ${formatReason(createError)}.`;
    diagnostics.unshift({ message, deduplicationKey: "create" });
  }
  return diagnostics.sort(
    (a, b) => Number(a.deduplicationKey === undefined) - Number(b.deduplicationKey === undefined),
  );
}

/** Returns the container restarts in the Pods of `live` after `options.since`. */
export async function diagnoseRestarts(live: JsonObject, options: DiagnoseOptions): Promise<Diagnostic[]> {
  if (live.kind === "Service") return [];
  const pods = (await listPods(options.cluster, live, options.signal)) ?? [];
  const failures = pods.flatMap((pod) => (isTerminating(pod) ? [] : getRestartFailures(pod, options.since)));
  return Promise.all(deduplicateFailures(failures).map((failure) => toDiagnostic(failure, options)));
}

async function diagnosePods(live: JsonObject, options: DiagnoseOptions): Promise<Diagnostic[]> {
  const allPods = (await listPods(options.cluster, live, options.signal)) ?? [];
  // The Pods of a finished Job explain its result, even while they are terminating.
  const unreadyPods = allPods.filter(
    (pod) => getPodFailures(pod).length > 0 && (live.kind === "Job" || !isTerminating(pod)),
  );
  const pods = await filterCurrentRevision(live, unreadyPods, options);
  const failures = deduplicateFailures(pods.flatMap(getPodFailures));
  const pod = failures[0]?.pod;
  if (!pod) return [];

  const [podDiagnostics, pvcDiagnostics, eventDiagnostics] = await Promise.all([
    Promise.all(failures.map((failure) => toDiagnostic(failure, options))),
    Promise.all(getPvcNames(pod).map((name) => diagnosePvc(pod, name, options))),
    diagnoseEvents(pod, options),
  ]);
  return [...podDiagnostics, ...diagnoseBlockedRollout(live, pods), ...pvcDiagnostics.flat(), ...eventDiagnostics];
}

/** Removes from `pods` those of a Deployment's earlier revisions, whose failures the current rollout may fix. */
async function filterCurrentRevision(
  live: JsonObject,
  pods: JsonObject[],
  { cluster, signal }: DiagnoseOptions,
): Promise<JsonObject[]> {
  const ref = getObjectRef(live);
  if (getGroupKind(ref) !== "Deployment.apps" || pods.length === 0 || !mayHaveOldPods(live)) return pods;
  const options = { namespace: ref.namespace, labelSelector: formatPodSelector(live), metadataOnly: true, signal };
  const revision = getAnnotation(live, REVISION_ANNOTATION);
  const current = (await tryList(cluster, REPLICA_SETS, options))?.find(
    (replicaSet) => isOwnedBy(replicaSet, live) && getAnnotation(replicaSet, REVISION_ANNOTATION) === revision,
  );
  return current ? pods.filter((pod) => isOwnedBy(pod, current)) : pods;
}

function isOwnedBy(object: JsonObject, owner: JsonObject): boolean {
  return getObjectsAt(object, "metadata", "ownerReferences").some(({ uid }) => uid === getUid(owner));
}

/** Keeps the newest Pod's failure from each group of equal `failures`, and adds the count of the others to it. */
function deduplicateFailures(failures: PodFailure[]): PodFailure[] {
  const getSortKey = ({ deduplicationKey, pod }: PodFailure): string =>
    `${deduplicationKey ? 1 : 0}${getStringAt(pod, "metadata", "creationTimestamp")}`;
  const groups = Map.groupBy(
    failures.toSorted((a, b) => getSortKey(b).localeCompare(getSortKey(a))),
    (failure) => failure.deduplicationKey ?? `${failure.logSource?.container} ${failure.reason}`,
  );
  return [...groups.values()].slice(0, MAX_FAILURE_COUNT).flatMap(([newest, ...others]) => {
    const suffix = others.length > 0 ? ` (and ${pluralize(others.length, "more Pod")})` : "";
    return newest ? { ...newest, location: newest.location + suffix } : [];
  });
}

async function toDiagnostic(failure: PodFailure, options: DiagnoseOptions): Promise<Diagnostic> {
  const { deduplicationKey, hint } = failure;
  return { message: await formatPodFailure(failure, options), deduplicationKey, hint };
}

async function diagnosePvc(pod: JsonObject, name: string, options: DiagnoseOptions): Promise<Diagnostic[]> {
  const ref = { apiVersion: "v1", kind: "PersistentVolumeClaim", namespace: getObjectRef(pod).namespace, name };
  const pvc = await readObject(options.cluster, ref, options.signal).catch(() => null);
  if (pvc === null || (pvc && getPhase(pvc) === "Bound")) return [];
  const reason = pvc ? "is not bound to a PersistentVolume" : "does not exist";
  const diagnostic = { message: `PersistentVolumeClaim ${name} ${reason}.`, deduplicationKey: `pvc ${name}` };
  return [diagnostic, ...(pvc ? await diagnoseEvents(pvc, options) : [])];
}

/** Detects a StatefulSet rollout that an unready Pod blocks: the controller replaces no Pod then, not even that one. */
function diagnoseBlockedRollout(live: JsonObject, unreadyPods: JsonObject[]): Diagnostic[] {
  if (live.kind !== "StatefulSet" || getStringAt(live, "spec", "podManagementPolicy") === "Parallel") return [];
  const revision = getStringAt(live, "status", "updateRevision");
  const oldPod = unreadyPods.find(
    (pod) => getStringAt(pod, "metadata", "labels", "controller-revision-hash") !== revision,
  );
  if (!oldPod) return [];
  const { name } = getObjectRef(oldPod);
  const message = `Pod ${name} has an earlier revision, and a StatefulSet does not replace a Pod that is not ready.`;
  return [{ message, deduplicationKey: "revision", hint: `Delete Pod ${name} to let the rollout continue.` }];
}

const MAX_EVENT_COUNT = 3;
/** These Events have the type Normal, but explain why a PersistentVolumeClaim is not bound. */
const BINDING_REASONS = new Set(["FailedBinding", "ExternalProvisioning"]);
/** These cause no warning: healthy Pods emit them during startup, or the Pod's status has the same information. */
const ROUTINE_REASONS = new Set(["Unhealthy", "ExternalProvisioning", "BackOff", "Failed", "FailedScheduling"]);
/** The API server emits these for valid new Services when its cache lags, and repairs any real case itself. */
const IGNORED_REASONS = new Set(["ClusterIPNotAllocated", "PortNotAllocated"]);

function getEventTime(event: JsonObject): number {
  return Date.parse(
    getStringAt(event, "series", "lastObservedTime") ||
      getStringAt(event, "lastTimestamp") ||
      getStringAt(event, "eventTime") ||
      getStringAt(event, "metadata", "creationTimestamp"),
  );
}

/** Returns the latest Warning Event of each reason for `object`. Events before `since` are labeled as earlier. */
async function diagnoseEvents(object: JsonObject, { cluster, since, signal }: DiagnoseOptions): Promise<Diagnostic[]> {
  const { kind, name, namespace = "default" } = getObjectRef(object);
  const fieldSelector = `involvedObject.uid=${getUid(object)}`;
  const events = (await tryList(cluster, EVENTS, { namespace, fieldSelector, signal })) ?? [];
  const reportedReason = (findCondition(object, "Failed") ?? findCondition(object, "ReplicaFailure"))?.reason;
  const latestByReason = new Map<string, JsonObject>();
  for (const event of events.sort((a, b) => getEventTime(b) - getEventTime(a))) {
    const reason = getStringAt(event, "reason");
    if (IGNORED_REASONS.has(reason) || reason === reportedReason) continue;
    if (event.type === "Warning" || BINDING_REASONS.has(reason)) latestByReason.getOrInsert(reason, event);
  }
  return [...latestByReason].slice(0, MAX_EVENT_COUNT).map(([reason, event]): Diagnostic => {
    const isEarlier = getEventTime(event) < since;
    const isRoutine = ROUTINE_REASONS.has(reason) && (kind === "Pod" || BINDING_REASONS.has(reason));
    return {
      message: `${kind} ${name}, ${isEarlier ? "earlier " : ""}event ${sanitizeOutput(formatReason(event)).join(" ")}.`,
      deduplicationKey: isEarlier || isRoutine ? undefined : `${kind} ${reason}`,
    };
  });
}
