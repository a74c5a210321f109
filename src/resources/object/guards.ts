// Infers why the engine deletes an object, and passes that cause to the data loss guard.

import type { ClusterIdentityGuard } from "../../apply/guards/cluster-identity-guard.ts";
import { DataLossGuard, type DeletionCause } from "../../apply/guards/data-loss.ts";
import type { Settings } from "../../apply/settings.ts";
import type { ObjectState } from "../../apply/state.ts";
import type { ObjectStore } from "../../apply/store.ts";
import { findOtherOwner } from "../../apply/takeover.ts";
import { getBuiltInKind } from "../../kinds/built-in.ts";
import {
  formatObject,
  formatObjectRef,
  getAnnotation,
  getMetadataString,
  getObjectRef,
  type ObjectRef,
} from "../../kinds/object.ts";
import { describeHeldData, mayHoldData } from "../../kinds/replacement.ts";
import type { ComponentRegistry } from "../../provider/component-registry.ts";
import type { DeploymentState } from "../../provider/deployment-state.ts";
import type { ResourcePhase } from "../../provider/resource-phase.ts";
import type { Call } from "../../pulumi/call.ts";
import type { JsonObject } from "../../util/json.ts";
import { formatMessage, ProviderError } from "../../util/provider-error.ts";
import { parseUrn } from "../../util/urn.ts";

export interface GuardDependencies {
  store: Pick<ObjectStore, "get">;
  deployment: DeploymentState;
  components: ComponentRegistry;
  clusterGuard: Pick<ClusterIdentityGuard, "shouldRemoveFromState">;
  guard: DataLossGuard;
}

/** Throws if the object of `state` must not be deleted. Returns false if it is only to be removed from the stack. */
export async function guardDeletion(
  dependencies: GuardDependencies,
  state: ObjectState,
  phase: ResourcePhase,
  call: Call,
): Promise<boolean> {
  const { guard, clusterGuard } = dependencies;
  const { object } = state;
  try {
    const adopterUrn =
      phase.name === "unchecked" && dependencies.deployment.handovers.findAdopter(getObjectRef(object));
    if (adopterUrn) {
      const text = `${formatObject(object)} is retained: the resource "${parseUrn(adopterUrn).name}" adopts it.`;
      call.report.info("ObjectRetained", text);
      return false;
    }
    await assertNotMovedByContext(dependencies, object, call);
    const cause = getDeletionCause(dependencies, object, phase, call.urn);
    if (cause.type === "pruned" && hasKeepPolicy(object, call.urn)) {
      call.report.info(
        "ObjectRetained",
        `${formatObject(object)} is retained, since its helm.sh/resource-policy is "keep".`,
      );
      return false;
    }
    const desired = phase.name === "replacing" ? phase.desired : undefined;
    const skips = (live: JsonObject): boolean => findOtherOwner(state, live) !== undefined;
    await guard.assertDeletable({ object, cause, desired, skips }, call.signal);
    return true;
  } catch (error) {
    if (clusterGuard.shouldRemoveFromState(formatObject(object), error, call)) return false;
    throw error;
  }
}

function getDeletionCause(
  { deployment, components }: GuardDependencies,
  object: JsonObject,
  phase: ResourcePhase,
  urn: string,
): DeletionCause {
  const change = phase.name === "replacing" ? phase.plan?.forcingChange : undefined;
  if (change) return { type: "replacement", change };
  const mayBePruned = phase.name === "unchecked" && (mayHoldData(object) || hasKeepPolicy(object, urn));
  const isUpdate = deployment.lastCheckedUrn !== undefined;
  if (!mayBePruned) return { type: "requested" };
  // A child that the succeeding Release did not adopt is missing from the output of that Release's chart.
  const isPruned = components.isPruned(urn, object, isUpdate) || deployment.handovers.hasSuccessorRelease(urn, object);
  return { type: isPruned ? "pruned" : "requested" };
}

/** Chart v4 turns this policy into `retainOnDelete`. The SDK registers the children of a Chart v3 without it. */
export function hasKeepPolicy(object: JsonObject, urn: string): boolean {
  const isChartV3Child = parseUrn(urn).parentTypes.at(-1) === "kubernetes:helm.sh/v3:Chart";
  return isChartV3Child && getAnnotation(object, "helm.sh/resource-policy") === "keep";
}

/**
 * A child's namespace is part of its URN, so another namespace in the kubeconfig context makes the engine create a copy
 * of the child there and delete the original. This throws for the original, which is the older of the two.
 */
async function assertNotMovedByContext(
  { components, store }: GuardDependencies,
  object: JsonObject,
  call: Call,
): Promise<void> {
  const ref = getObjectRef(object);
  const copyRef = components.findAmbientCopy(call.urn, ref);
  const copy = copyRef && (await store.get(copyRef, call.signal));
  const getCreationTime = (it: JsonObject): string => getMetadataString(it, "creationTimestamp") ?? "";
  if (!copy || getCreationTime(copy) < getCreationTime(object)) return;
  const summary = `it is not deleted, since it would move to ${copyRef.namespace}, the kubeconfig context's namespace.`;
  const hint = `Set the provider's namespace: ${ref.namespace} to stay, or ${copyRef.namespace} to move.`;
  throw new ProviderError(summary, { code: "WriteBlocked", hint });
}

/** Whether `object` may be deleted ahead of `cause`, which it depends on. Throws if it must be, but holds data. */
export async function guardDependent(
  object: JsonObject,
  cause: ObjectRef | undefined,
  guard: DataLossGuard,
  call: Call,
): Promise<boolean> {
  if (cause?.kind === "PersistentVolume" && object.kind === "PersistentVolumeClaim") {
    const change = `replacing ${formatObjectRef(cause)}`;
    const error = await guard.checkPlan({ object, cause: { type: "replacement", change } }, call.signal);
    if (error) throw error;
  } else if (mayHoldData(object) && !(cause?.kind === "Namespace" && cause.name === getObjectRef(object).namespace)) {
    // It outlives the replacement of anything but its Namespace. Its own Diff follows, with the real values.
    return false;
  }
  reportDataLoss(object, call);
  return true;
}

/**
 * Throws if a change of provider would delete `existing`, with its data, from the former cluster. The previous
 * provider's process makes that deletion, and cannot tell it from one that the user asked for.
 */
export async function guardProviderChange(
  existing: JsonObject,
  desired: JsonObject,
  phase: ResourcePhase,
  settings: Settings,
  { signal }: Call,
): Promise<void> {
  if (phase.name !== "checked" || !phase.formerCluster) return;
  const cause = { type: "replacement", change: "moving its provider to another cluster" } as const;
  const guard = new DataLossGuard(phase.formerCluster, settings.allowDataLoss);
  const error = await guard.checkPlan({ object: existing, cause, desired }, signal);
  if (error) throw error;
}

/** Warns that replacing `object` deletes data, where the user has asked for that or the guard cannot tell yet. */
export function reportDataLoss(object: JsonObject, { report }: Call): void {
  const heldData = describeHeldData(object);
  if (!heldData && getBuiltInKind(getObjectRef(object))) return;
  const loss = heldData ? `that deletes ${heldData}` : "its operator may delete the data that it manages";
  const hint = "If you do not want that, revert the change. The `protect` option forbids any replacement.";
  report.warn("DataLoss", formatMessage(`${formatObject(object)} is replaced: ${loss}.`, hint));
}
