// Plans and makes the deletions of a release: of objects that left its chart, and of all of them in an uninstall.

import { translateApiError } from "../../apply/api-errors.ts";
import { sendDelete } from "../../apply/delete.ts";
import { DataLossGuard, type Deletion, type DeletionCause } from "../../apply/guards/data-loss.ts";
import { getReleaseId } from "../../apply/takeover.ts";
import { getCurrentObject } from "../../apply/volumes/backup.ts";
import { resumeVolumeExpansion } from "../../apply/volumes/expand.ts";
import { getResourcePolicy, RESOURCE_POLICY_ANNOTATION } from "../../helm/manifest.ts";
import { formatObjectRef, getMetadataString, getObjectKey, getObjectRef, getUid } from "../../kinds/object.ts";
import { hasClaimTemplates } from "../../kinds/volume-claim-templates.ts";
import { pluralize } from "../../util/format.ts";
import type { JsonObject } from "../../util/json.ts";
import { formatMessage, ProviderError, prefixError } from "../../util/provider-error.ts";
import { groupByKind, mapConcurrently } from "./batches.ts";
import { describeNewOwner, isHandedOver } from "./handover.ts";
import { describeOtherOwner } from "./ownership.ts";
import type { PreviousResource } from "./records/previous-state.ts";
import type { Release, ReleaseResource } from "./release.ts";

/** How often a deletion is sent again because the object changed concurrently. */
const MAX_ATTEMPT_COUNT = 10;
const KEEP_HINT = `annotate the live object with ${RESOURCE_POLICY_ANNOTATION}: keep`;
const HINTS = {
  pruned: `Revert the change. To remove the object from the release and keep it, ${KEEP_HINT}.`,
  replacement: `Revert the change. To leave the object in the cluster, ${KEEP_HINT}.`,
  requested: `Delete those objects first. To leave them and the CRD in the cluster, ${KEEP_HINT}.`,
};

const HANDOVER_HINT = `Add it to the resource that adopts the release's other objects. To leave it in the cluster, ${KEEP_HINT}.`;

export const RELEASE_REPLACEMENT: DeletionCause = {
  type: "replacement",
  change: "changing the release's name or namespace",
};

/** An object that leaves the release and still exists. */
export interface Removal extends ReleaseResource {
  live: JsonObject;
  /** Why the object stays in the cluster, if it does. */
  retainReason?: string | undefined;
  /** The object stays because another resource adopts it, as the program intends. */
  isHandover?: boolean;
  /** Why the data loss guard forbids the deletion. */
  error?: ProviderError | undefined;
}

/** What a failed revision did, by `getObjectKey`. Undoing it must not delete what existed before. */
export interface RevisionEffects {
  createdKeys: Set<string>;
  /** The live objects before their adoption. */
  adoptedObjects: Map<string, JsonObject>;
}

interface RemovalOptions {
  cause: DeletionCause;
  preview?: boolean | undefined;
  /** Set if the deletions undo a failed revision. */
  undoes?: RevisionEffects | undefined;
}

/** Decides for each of `resources` that exists whether it is deleted, retained or blocked. Writes nothing. */
export async function planRemovals(
  release: Release,
  resources: readonly PreviousResource[],
  { cause: givenCause, preview, undoes }: RemovalOptions,
): Promise<Removal[]> {
  const { cluster, settings } = release.session;
  const { signal } = release.call;
  const guard = new DataLossGuard(cluster, settings.allowDataLoss);
  const existing = await readLiveResources(release, resources);
  const liveObjects = existing.map(({ live }) => live);
  // The user has asked to move the application, so an object that its new owner lacks has dropped out of it.
  const isPartialHandover = givenCause.type === "requested" && isHandedOver(release, liveObjects);
  const cause: DeletionCause = isPartialHandover ? { type: "pruned" } : givenCause;
  const hint = isPartialHandover ? HANDOVER_HINT : HINTS[cause.type];
  const deletesAnyway = (content: JsonObject): boolean =>
    cause.type === "requested" && getReleaseId(content) === release.id && getResourcePolicy(content) !== "keep";

  const planRemoval = async ({ object, ref, versions, live }: LiveResource): Promise<Removal[]> => {
    const newOwner = undoes ? undefined : describeNewOwner(release, live);
    if (newOwner) return [{ object, ref, live, retainReason: `${newOwner} adopts it`, isHandover: true }];
    const key = getObjectKey(ref);
    const retainReason = undoes?.adoptedObjects.has(key)
      ? "it existed before the failed revision"
      : getRetainReason(release, live, versions.at(-1));
    if (retainReason || undoes?.createdKeys.has(key)) return [{ object, ref, live, retainReason }];
    const deletion: Deletion = { object: live, cause, hint, deletesAnyway };
    const error = await (preview ? guard.checkPlan(deletion, signal) : findBlocker(guard, deletion, signal));
    return [{ object, ref, live, ...(error && undoes ? { retainReason: "it holds data" } : { error }) }];
  };
  return (await mapConcurrently(existing, planRemoval)).flat();
}

type LiveResource = PreviousResource & { live: JsonObject };

/** Returns those of `resources` that exist, each with its live object. */
export async function readLiveResources(
  { session, call }: Release,
  resources: readonly PreviousResource[],
): Promise<LiveResource[]> {
  const readResource = async (resource: PreviousResource): Promise<LiveResource[]> => {
    const live = await getCurrentObject(session.cluster, resource.object, call.signal, resource.ref);
    return live ? [{ ...resource, live }] : [];
  };
  return (await mapConcurrently(resources, readResource)).flat();
}

async function findBlocker(
  guard: DataLossGuard,
  deletion: Deletion,
  signal: AbortSignal,
): Promise<ProviderError | undefined> {
  try {
    await guard.assertDeletable(deletion, signal);
    return undefined;
  } catch (error) {
    if (error instanceof ProviderError && error.code === "DataLoss") return error;
    throw error;
  }
}

function getRetainReason(release: Release, live: JsonObject, recorded = live): string | undefined {
  const isKept = [live, recorded].some((object) => getResourcePolicy(object) === "keep");
  return describeOtherOwner(release, live, true) ?? (isKept ? "its resource policy is keep" : undefined);
}

/**
 * Requests the deletions in `removals`, and warns of the retained objects. Returns the objects that are terminating.
 * The order is the reverse of the install order, so that custom resources go before their operator.
 */
export async function deleteObjects(release: Release, removals: readonly Removal[]): Promise<JsonObject[]> {
  const terminating: JsonObject[] = [];
  const retained: string[] = [];
  const deleteObject = async (removal: Removal): Promise<void> => {
    const { ref, retainReason } = removal;
    const result: RemovalResult = retainReason
      ? { retainReason }
      : await requestRemoval(release, removal).catch((error) =>
          Promise.reject(prefixError(formatObjectRef(ref), translateApiError(error, ref))),
        );
    if (result.retainReason) retained.push(`${formatObjectRef(ref)}: ${result.retainReason}.`);
    else if (result.terminating) terminating.push(result.terminating);
  };
  const { handedOver = [], others = [] } = Object.groupBy(removals, ({ isHandover }) =>
    isHandover ? "handedOver" : "others",
  );
  if (handedOver.length > 0) {
    const summary = `${release.label} hands over ${pluralize(handedOver.length, "object")}:`;
    const lines = handedOver.map(({ ref, retainReason }) => `${formatObjectRef(ref)}: ${retainReason}.`);
    release.call.report.info("Handover", formatMessage(summary, ...lines.sort()));
  }
  for (const group of groupByKind(others).toReversed()) {
    release.call.signal.throwIfAborted();
    await mapConcurrently(group, deleteObject);
  }
  const summary = `${release.label}: some of its objects are retained in the cluster.`;
  if (retained.length > 0) release.call.report.warn("ObjectRetained", formatMessage(summary, ...retained.sort()));
  return terminating;
}

interface RemovalResult {
  terminating?: JsonObject;
  retainReason?: string;
}

/** Deletes the object of `removal`. The resourceVersion precondition detects that another release adopted it meanwhile. */
async function requestRemoval(release: Release, { ref, live: found }: Removal): Promise<RemovalResult> {
  const { session, timeoutSeconds, call } = release;
  const { cluster } = session;
  // The Pods that an interrupted volume expansion has orphaned are deleted only with a StatefulSet that owns them.
  const planned =
    (hasClaimTemplates(found) && (await resumeVolumeExpansion(session, found, timeoutSeconds, call))) || found;
  let live = planned;
  for (let attempt = 0; attempt < MAX_ATTEMPT_COUNT; attempt++) {
    if (getMetadataString(live, "deletionTimestamp")) return { terminating: live };
    const resourceVersion = getMetadataString(live, "resourceVersion") ?? null;
    const options = { preconditions: { uid: getUid(live) ?? null, resourceVersion }, propagationPolicy: "Background" };
    const response = await sendDelete(cluster, getObjectRef(live), options);
    if (response) return response.kind === "Status" ? {} : { terminating: response };
    const current = await cluster.get(ref, release.call.signal);
    if (!current) return {};
    const retainReason = getUid(current) === getUid(planned) ? getRetainReason(release, current) : "it was recreated";
    if (retainReason) return { retainReason };
    live = current;
  }
  throw new ProviderError(`the API server answered ${MAX_ATTEMPT_COUNT} requests to delete it with a conflict.`, {
    code: "ApiError",
    hint: "Check whether a controller keeps changing it, or an admission webhook denies the deletion. Then retry.",
  });
}
