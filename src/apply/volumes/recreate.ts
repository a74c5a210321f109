// Recreates a StatefulSet with other sizes, as `kubectl delete --cascade=orphan` and `kubectl create` would. The copy is
// made from the live object, so its Pod template, its replica count and other managers' fields do not change.

import { waitForObservedGeneration } from "../../await/observed-generation.ts";
import { getMetadataString, getObjectRef, getUid } from "../../kinds/object.ts";
import { getPreviousUids, PREVIOUS_UIDS_ANNOTATION } from "../../kinds/volume-claim-templates.ts";
import { hasReason } from "../../kube/errors.ts";
import type { Call } from "../../pulumi/call.ts";
import { asObject, type JsonObject, omit } from "../../util/json.ts";
import { getAt, withAt } from "../../util/path.ts";
import { ProviderError } from "../../util/provider-error.ts";
import { classifyDryRunError, PreconditionError } from "../api-errors.ts";
import { sendDelete } from "../delete.ts";
import { type ClusterDependencies, getUidPrecondition, ObjectWriter, PROVIDER_MANAGER } from "../writer.ts";
import { deleteBackup, type StatefulSetLookup, writeBackup } from "./backup.ts";

/** A state lacks the new UID only until one update completes, so a few UIDs suffice. */
const MAX_PREVIOUS_UID_COUNT = 5;
const SERVER_METADATA = ["uid", "resourceVersion", "generation", "creationTimestamp", "managedFields"];

/** Returns `resized`, a live StatefulSet with new sizes, as its backup stores it. */
export function buildBackup(resized: JsonObject): JsonObject {
  const uids = [...getPreviousUids(resized), getUid(resized)].slice(-MAX_PREVIOUS_UID_COUNT);
  return withAt(omit(resized, ["status"]), ["metadata", "annotations", PREVIOUS_UIDS_ANNOTATION], uids.join(","));
}

async function createCopy(
  dependencies: ClusterDependencies,
  backup: JsonObject,
  dryRun: boolean,
  call: Call,
): Promise<JsonObject> {
  const writer = await ObjectWriter.create(dependencies, getObjectRef(backup), { dryRun, isStrict: false }, call);
  return writer.post({ ...backup, metadata: omit(asObject(backup.metadata), SERVER_METADATA) }, PROVIDER_MANAGER);
}

/** Throws if the API server would not create `backup`, as when RBAC or a policy that is newer than the object denies it. */
export async function assertRecreatable(
  dependencies: ClusterDependencies,
  backup: JsonObject,
  call: Call,
): Promise<void> {
  await createCopy(dependencies, backup, true, call).catch((error: unknown) => {
    if (hasReason(error, "AlreadyExists")) return;
    const dryRun = classifyDryRunError(error, getObjectRef(backup), () => {});
    if (dryRun.outcome === "rejected") throw dryRun.error;
    if (dryRun.outcome === "skipped" && dryRun.writeError) throw dryRun.writeError;
  });
}

/** Stores `backup`, and deletes its StatefulSet without its Pods and PVCs, unless that has changed since it was read. */
export async function beginRecreation({ cluster }: ClusterDependencies, backup: JsonObject): Promise<void> {
  await writeBackup(cluster, backup);
  const resourceVersion = getMetadataString(backup, "resourceVersion") ?? null;
  const preconditions = { ...getUidPrecondition(backup), resourceVersion };
  await sendDelete(cluster, getObjectRef(backup), { preconditions, propagationPolicy: "Orphan" });
}

/** Completes the recreation that `lookup` has found, from any step. Returns the live StatefulSet, if there is one. */
export async function finishRecreation(
  dependencies: ClusterDependencies,
  { live, backup, current }: StatefulSetLookup,
  timeoutSeconds: number | undefined,
  cancellableCall: Call,
): Promise<JsonObject | undefined> {
  if (!backup) return live;
  // A cancellation must not leave the Pods without a controller.
  const call = { ...cancellableCall, signal: new AbortController().signal };
  const ref = getObjectRef(backup);
  try {
    const waiter = await dependencies.getWaiter();
    const recreated = current === backup ? undefined : live;
    if (live && !recreated) await waiter.waitForDeletion(live, { inputs: {}, timeoutSeconds }, call);
    const copy = recreated ?? (await createCopy(dependencies, backup, false, call));
    // A create assigns every field to its own manager.
    const managedFields = getAt(backup, "metadata", "managedFields") ?? [{}];
    const writer = await ObjectWriter.create(dependencies, ref, { dryRun: false, isStrict: false }, call);
    const restored = await writer.patch({ metadata: { managedFields } }, getUidPrecondition(copy), PROVIDER_MANAGER);
    // The controller must adopt the Pods and record their revision before the next write.
    const observed = await waitForObservedGeneration(waiter, restored, timeoutSeconds, cancellableCall);
    await deleteBackup(dependencies.cluster, ref);
    return observed;
  } catch (cause) {
    if (!(cause instanceof ProviderError)) throw cause;
    throw new PreconditionError(`its volume expansion is incomplete: ${cause.summary}`, {
      code: cause.code,
      details: cause.details,
      hint: "Its Pods and PVCs are intact. Run `pulumi up` again to resume.",
    });
  }
}
