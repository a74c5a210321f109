// The TTL controller deletes a finished Job that has `ttlSecondsAfterFinished`. The program still declares that Job, and
// creating it again would run it again. So an expired Job counts as deployed until its `spec` changes.

import { hasSkipAwait } from "../await/annotations.ts";
import { findCondition } from "../await/rules/fields.ts";
import { getMetadataString, getObjectGroupKind, getObjectRef } from "../kinds/object.ts";
import type { Call } from "../pulumi/call.ts";
import { asString, isDeepEqual, type JsonObject } from "../util/json.ts";
import { getAt } from "../util/path.ts";
import { ignoreProviderError } from "../util/provider-error.ts";
import type { DeclaredChange } from "./changes.ts";
import type { ObjectPlan } from "./plan.ts";
import type { ObjectState } from "./state.ts";
import type { UpdateOptions } from "./store.ts";
import type { ClusterDependencies } from "./writer.ts";

/** The TTL controller uses the cluster's clock. */
const MAX_CLOCK_SKEW_MS = 60_000;

type Dependencies = Pick<ClusterDependencies, "cluster" | "clusterGuard">;

/** Returns the `ttlSecondsAfterFinished` of `object`, if it is a Job that has one. */
export function getJobTtlSeconds(object: JsonObject): number | undefined {
  const ttl = getAt(object, "spec", "ttlSecondsAfterFinished");
  return getObjectGroupKind(object) === "Job.batch" && typeof ttl === "number" ? ttl : undefined;
}

/** Whether `state` records a Job that did not fail, and whose TTL may have elapsed by `nowMs`. */
export function mayHaveExpired({ object }: ObjectState, nowMs: number = Date.now()): boolean {
  const ttlSeconds = getJobTtlSeconds(object);
  if (ttlSeconds === undefined) return false;
  // The state of a Job that is not awaited does not tell how it ended.
  const isFailedOrSuspended = findCondition(object, "Failed") || getAt(object, "spec", "suspend");
  const isPresumedComplete = hasSkipAwait(object) && !isFailedOrSuspended;
  if (!findCondition(object, "Complete") && !isPresumedComplete) return false;
  const finishTime = asString(getAt(object, "status", "completionTime"));
  const finishTimeMs = finishTime ? Date.parse(finishTime) : getCreationTimeMs(object);
  return finishTimeMs + 1000 * ttlSeconds <= nowMs + MAX_CLOCK_SKEW_MS;
}

/** Whether the object of `state`, which does not exist, is a Job that its TTL has deleted. */
export async function isExpiredJob(
  { cluster, clusterGuard }: Dependencies,
  state: ObjectState,
  { signal }: Call,
): Promise<boolean> {
  if (!mayHaveExpired(state) || (await clusterGuard.verifyCluster(state.cluster)) !== "same") return false;
  // A Job that was deleted with its Namespace must run again. If RBAC denies the read, the Namespace is presumed intact.
  const isNamespaceIntact = await cluster
    .get({ apiVersion: "v1", kind: "Namespace", name: getObjectRef(state.object).namespace ?? "default" }, signal)
    .then((live) => live !== undefined && getCreationTimeMs(live) <= getCreationTimeMs(state.object))
    .catch(ignoreProviderError);
  return isNamespaceIntact ?? true;
}

/**
 * Returns `plan`, unless it updates a Job that has a TTL and no longer exists. That Job is replaced if its `spec`
 * changes. Otherwise, if it has expired, only its state is updated.
 */
export async function planExpiredJob(
  dependencies: Dependencies,
  plan: ObjectPlan,
  { state, inputs }: UpdateOptions,
  call: Call,
): Promise<ObjectPlan> {
  if (plan.action !== "update" || getJobTtlSeconds(state.object) === undefined) return plan;
  // Without access to the cluster, the preview keeps the plan that it made locally.
  const isDeleted = await dependencies.clusterGuard
    .findLiveObject(state, call)
    .then((live) => live === undefined)
    .catch(ignoreProviderError);
  if (!isDeleted) return plan;
  // A change that only reverts drift is not an edit.
  const isSpecEdit = ({ path }: DeclaredChange): boolean =>
    path[0] === "spec" && !isDeepEqual(getAt(state.applied, ...path), getAt(inputs, ...path));
  const changes = plan.changes.map((change) => ({ ...change, replaces: isSpecEdit(change) }));
  if (changes.some(({ replaces }) => replaces)) return { action: "replace", changes };
  return (await isExpiredJob(dependencies, state, call)) ? { action: "record", changes } : plan;
}

function getCreationTimeMs(object: JsonObject): number {
  return Date.parse(getMetadataString(object, "creationTimestamp") ?? "");
}
