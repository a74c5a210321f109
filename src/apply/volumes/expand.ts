// The entry points through which the stores expand a StatefulSet's volumes, and resume an interrupted expansion.

import { formatObject, getObjectRef } from "../../kinds/object.ts";
import { getPreviousUids, hasClaimTemplates, isSameOrRecreated } from "../../kinds/volume-claim-templates.ts";
import type { Call } from "../../pulumi/call.ts";
import type { JsonObject } from "../../util/json.ts";
import { ProviderError } from "../../util/provider-error.ts";
import { DependencyNotFoundError, PreconditionError } from "../api-errors.ts";
import type { UpdateOptions } from "../store.ts";
import type { ClusterDependencies } from "../writer.ts";
import { deleteBackupIfPresent, lookUpBackup, lookUpStatefulSet } from "./backup.ts";
import { expandPvcs, findPvcExpansions } from "./pvcs.ts";
import { assertRecreatable, beginRecreation, buildBackup, finishRecreation } from "./recreate.ts";
import { compareSizes, withDesiredSizes, withLiveSizes } from "./sizes.ts";

/** How often the deletion is sent again because the StatefulSet changed concurrently. */
const MAX_ATTEMPT_COUNT = 10;
const CONCURRENT_CHANGE = "Another client keeps changing it, or an admission webhook rewrites the sizes.";

/**
 * Gives a StatefulSet's volumes the sizes in `options.inputs`, unless this is a `dryRun`. Returns the options for the
 * ordinary update that follows: they have the live UID and sizes. For any other object it returns `options`.
 */
export async function resizeVolumes(
  dependencies: ClusterDependencies,
  options: UpdateOptions,
  dryRun: boolean,
  call: Call,
): Promise<UpdateOptions> {
  const { inputs, state, cachedLiveObject: cached } = options;
  if (!dependencies.ownsObject || !hasClaimTemplates(state.object)) return options;
  const wasRecreated = cached && getPreviousUids(cached).length > 0;
  const isCacheUsable = cached && !wasRecreated && compareSizes(options, cached).resizes.length === 0;
  const readLiveObject = dryRun ? readForDryRun : expandVolumes;
  const live = isCacheUsable ? cached : await readLiveObject(dependencies, options, call);
  if (!live) return { ...options, cachedLiveObject: undefined };
  return {
    ...options,
    inputs: withLiveSizes(inputs, live),
    state: { ...state, object: live, applied: withLiveSizes(state.applied, live) },
    cachedLiveObject: live,
  };
}

async function readForDryRun(
  { cluster }: ClusterDependencies,
  { state }: UpdateOptions,
  { signal }: Call,
): Promise<JsonObject | undefined> {
  const { current, backup } = await lookUpStatefulSet(cluster, getObjectRef(state.object), signal);
  if (!current || !isSameOrRecreated(current, state.object)) return undefined;
  if (!backup) return current;
  throw new DependencyNotFoundError("a StatefulSet's volume expansion must be resumed first.", {
    code: "DependencyNotFound",
  });
}

/** Every step is idempotent, and the cluster alone tells which one is next. Returns the resized StatefulSet. */
async function expandVolumes(
  dependencies: ClusterDependencies,
  options: UpdateOptions,
  call: Call,
): Promise<JsonObject | undefined> {
  const { cluster } = dependencies;
  const { state, timeoutSeconds } = options;
  for (let attempt = 0; ; attempt++) {
    const live = await resumeVolumeExpansion(dependencies, state.object, timeoutSeconds, call);
    const resizes = live ? compareSizes(options, live).resizes : [];
    if (!live || resizes.length === 0) return live;
    if (attempt === MAX_ATTEMPT_COUNT) {
      const summary = `it does not have its new volume sizes after ${attempt} attempts to recreate it.`;
      throw new PreconditionError(summary, { code: "VolumeNotResizable", details: [CONCURRENT_CHANGE] });
    }
    const backup = buildBackup(withDesiredSizes(live, resizes));
    const pvcs = await findPvcExpansions(cluster, live, resizes, call.signal);
    // An expansion cannot be undone, so none is made unless all of them can be.
    await expandPvcs(cluster, pvcs, { dryRun: true, signal: call.signal });
    await assertRecreatable(dependencies, backup, call);
    await expandPvcs(cluster, pvcs, { dryRun: false });
    await beginRecreation(dependencies, backup);
  }
}

/**
 * Completes the interrupted volume expansion of the StatefulSet `recorded`, if there is one. Returns the live object,
 * which may have a new UID, or `undefined` if someone else has deleted or recreated it.
 */
export async function resumeVolumeExpansion(
  dependencies: ClusterDependencies,
  recorded: JsonObject,
  timeoutSeconds: number | undefined,
  call: Call,
): Promise<JsonObject | undefined> {
  const lookup = await lookUpStatefulSet(dependencies.cluster, getObjectRef(recorded));
  if (!lookup.current || !isSameOrRecreated(lookup.current, recorded)) return undefined;
  // A run that was interrupted before it deleted the StatefulSet has left a backup that nothing needs.
  if (!lookup.backup) await deleteBackupIfPresent(dependencies.cluster, getObjectRef(recorded));
  return finishRecreation(dependencies, lookup, timeoutSeconds, call);
}

/** Returns the error with which a refresh makes the next update resume the volume expansion of `recorded`, if it must. */
export async function checkInterruptedExpansion(
  { cluster, ownsObject }: ClusterDependencies,
  recorded: JsonObject,
  live: JsonObject | undefined,
  { signal }: Call,
): Promise<ProviderError | undefined> {
  if (!ownsObject || !hasClaimTemplates(recorded)) return undefined;
  const { backup } = await lookUpBackup(cluster, getObjectRef(recorded), live, signal);
  if (!backup || !isSameOrRecreated(backup, recorded)) return undefined;
  const summary = `${formatObject(recorded)}: its volume expansion was interrupted.`;
  return new ProviderError(summary, { code: "NotReady", hint: "The next `pulumi up` resumes it." });
}
