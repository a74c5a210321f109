// The plan of one revision: a step for each object of the chart, and the objects that leave the release.
import { isAdmissionDenial } from "../../apply/api-errors.ts";
import type { PlannedRestart } from "../../apply/plan.ts";
import { affectsAdmission } from "../../kinds/built-in.ts";
import { getObjectKey, getUid, isCrd, type ObjectRef } from "../../kinds/object.ts";
import { hasReason } from "../../kube/errors.ts";
import { getCrdGroupKind } from "../../schema/open-api-schema.ts";
import { isDeepEqual, type JsonObject } from "../../util/json.ts";
import type { Path } from "../../util/path.ts";
import { hasUnknown } from "../../util/properties.ts";
import { formatMessage, type ProviderError } from "../../util/provider-error.ts";
import { combineErrors, mapConcurrently } from "./batches.ts";
import { recreatesExpiredJob } from "./expired-jobs.ts";
import { type DesiredResource, type ObjectStep, planObject } from "./object-planner.ts";
import { ReleaseObjectStore } from "./object-store.ts";
import { getHistory } from "./records/history.ts";
import { getPreviousResources, readLiveRecords } from "./records/previous-state.ts";
import type { ReleaseRecord } from "./records/record.ts";
import type { Release } from "./release.ts";
import { planRemovals, RELEASE_REPLACEMENT, type Removal, type RevisionEffects } from "./removal.ts";
import { previewRestarts } from "./restarts.ts";

export interface PlanRequest {
  release: Release;
  operation: "install" | "upgrade" | "rollback";
  /** The rendered objects, without hooks and `crds/`. */
  objects: readonly { object: JsonObject; secrets: Path[] }[];
  /** The result of `readLiveRecords`. */
  history: readonly ReleaseRecord[];
  /** The CRDs in `crds/` that are written before `objects`. */
  pendingCrds: readonly JsonObject[];
  /** Whether hooks run before `objects` are applied. They may change what the API server accepts. */
  hasPendingHooks: boolean;
  preview?: boolean;
  /** The release that this one replaces because `name` or `namespace` changed. */
  replaced?: Release | undefined;
  /** Set for a rollback. */
  undoes?: RevisionEffects | undefined;
}

export interface ReleasePlan {
  readonly steps: readonly ObjectStep[];
  readonly removals: readonly Removal[];
  /** In a preview, the workloads that restart. The step of one may have the action `none`, or be another resource's. */
  readonly restarts: readonly PlannedRestart[];
  readonly store: ReleaseObjectStore;
}

/** Plans `request` without a write. Throws if an object is invalid or belongs to someone else, or data would be lost. */
export async function planRevision(request: PlanRequest): Promise<ReleasePlan> {
  const { release, objects, preview = false, undoes, replaced, hasPendingHooks } = request;
  const { session } = release;
  const [resources, previous] = await Promise.all([
    release.resolveResources(objects.map(({ object }) => object)),
    getPreviousResources(release, request.history),
  ]);
  const desired = new Map<string, DesiredResource>();
  for (const [index, resource] of resources.entries()) {
    const key = hasUnknown(resource.ref.name) ? String(index) : getObjectKey(resource.ref);
    desired.set(key, { ...resource, secrets: objects[index]?.secrets ?? [] });
  }
  const changed = [...desired.values()].filter(
    ({ object, ref }) => !previous.get(getObjectKey(ref))?.versions.every((version) => isDeepEqual(version, object)),
  );
  const pendingCrds = [...request.pendingCrds, ...changed.map(({ object }) => object).filter(isCrd)];
  const pendingKinds = new Set(pendingCrds.map(getCrdGroupKind));
  const usesPut = request.operation !== "install" && release.isEnabled("forceUpdate");
  const store = new ReleaseObjectStore(release, { usesPut, pendingKinds });
  const { handovers } = session.deployment;
  const isFirstDeployment = request.history.every(({ status }) => status !== "deployed");
  const mayBecomeServed = (groupKind: string): boolean => hasPendingHooks || pendingKinds.has(groupKind);
  const isRollback = request.operation === "rollback";
  const context = { release, store, preview, isRollback, mayBecomeServed, replacedId: replaced?.id, isFirstDeployment };

  for (const { object, ref } of changed) {
    const earlier = previous.get(getObjectKey(ref));
    if (earlier) session.schemas.releasedValues.addUpdate(earlier.object, object);
  }

  const pruned = [...previous].flatMap(([key, resource]) => (desired.has(key) ? [] : [resource]));
  if (pruned.length > 0 && !undoes) await handovers.waitForAdopters();
  const [allSteps, candidates, replacedRemovals] = await Promise.all([
    mapConcurrently([...desired], ([key, resource]) => planObject(context, resource, previous.get(key))),
    planRemovals(release, pruned, { cause: { type: "pruned" }, preview, undoes }),
    replaced ? planReplacedRelease(replaced, desired, preview) : [],
  ]);
  const steps = allSteps.filter((step) => !recreatesExpiredJob(step));
  // An object that moved to another API group has two keys.
  const retainedUids = new Set(steps.map(({ live }) => live && getUid(live)));
  const removals = candidates.filter(({ live }) => !retainedUids.has(getUid(live)));

  const changesAdmission = changed.some(({ ref }) => affectsAdmission(ref, previous.has(getObjectKey(ref))));
  // RBAC does not affect what admission control denies.
  const mayLiftDenials = changed.some(({ ref }) => !ref.apiVersion.startsWith("rbac.") && affectsAdmission(ref, true));
  const isCertain = (error: ProviderError): boolean => {
    if (error.code === "DataLoss") return !hasUnknown(release.values);
    // A hook may delete an object that cannot be updated.
    if (error.code === "ImmutableField" || error.code === "VolumeNotResizable") return !hasPendingHooks;
    return !((hasPendingHooks || mayLiftDenials) && isDenial(error));
  };
  const failures = [...steps, ...removals, ...replacedRemovals].flatMap(({ error }) => (error ? [{ error }] : []));
  const error = combineErrors(failures.filter(({ error }) => isCertain(error)));
  if (error) throw error.withPrefix(release.label);
  if (preview) {
    const caveat = "The update fails unless a hook, another change or a value that is not known yet resolves this.";
    for (const { error } of failures)
      release.call.report.warn(
        error.code,
        formatMessage(`${release.label}: ${error.summary}`, ...error.details, caveat),
      );
    for (const { ref, retainReason } of removals) if (!retainReason) handovers.addPreviewedDeletion(release.label, ref);
    session.schemas.hasPendingAdmissionChange ||= changesAdmission;
  }
  return { steps, removals, restarts: preview ? await previewRestarts(release, steps) : [], store };
}

/** Plans the uninstall of `replaced`, apart from the objects that pass to the `desired` ones. */
async function planReplacedRelease(
  replaced: Release,
  desired: ReadonlyMap<string, { ref: ObjectRef }>,
  preview: boolean,
): Promise<Removal[]> {
  const records = await readLiveRecords(replaced, await getHistory(replaced).list());
  const resources = [...(await getPreviousResources(replaced, records))].filter(([key]) => !desired.has(key));
  const removed = resources.map(([, resource]) => resource);
  return planRemovals(replaced, removed, { cause: RELEASE_REPLACEMENT, preview });
}

/** Whether `error`, or its cause, is a denial by admission control. */
function isDenial(error: unknown): boolean {
  if (isAdmissionDenial(error) || hasReason(error, "Forbidden")) return true;
  return (error as Error).cause !== undefined && isDenial((error as Error).cause);
}
