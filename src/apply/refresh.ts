import { formatObject, getObjectRef } from "../kinds/object.ts";
import type { Call } from "../pulumi/call.ts";
import type { JsonObject } from "../util/json.ts";
import { getDriftedInputs } from "./drift.ts";
import { isExpiredJob } from "./expired-jobs.ts";
import type { ObjectState } from "./state.ts";
import type { RefreshResult } from "./store.ts";
import { findAdoptingRelease } from "./takeover.ts";
import { checkInterruptedExpansion } from "./volumes/expand.ts";
import type { ClusterDependencies } from "./writer.ts";

/** Reads the object of `state`, its drift from `inputs` and its readiness. Returns `undefined` if it leaves the state. */
export async function refreshFromCluster(
  dependencies: ClusterDependencies,
  state: ObjectState,
  inputs: JsonObject,
  call: Call,
): Promise<RefreshResult | undefined> {
  const { clusterGuard, readAhead, getWaiter } = dependencies;
  const listing = readAhead.takeObject(getObjectRef(state.object), call.signal);
  try {
    const [live, cluster] = await Promise.all([
      listing.then((listed) => clusterGuard.findLiveObject(state, call, { listed })),
      clusterGuard.getIdentity(state.cluster),
    ]);
    const interruption = await checkInterruptedExpansion(dependencies, state.object, live, call);
    if (interruption && inputs.metadata !== undefined) return { state, inputs, error: interruption };
    if (!live) {
      const isExpired = inputs.metadata !== undefined && (await isExpiredJob(dependencies, state, call));
      return isExpired ? { state, inputs } : undefined;
    }
    const refreshed = { ...state, object: live, cluster, release: findAdoptingRelease(state, live) };
    // A `.get()` declares nothing, so it has no drift and no readiness check.
    if (inputs.metadata === undefined) return { state: refreshed, inputs };
    return {
      state: refreshed,
      inputs: await getDriftedInputs(dependencies, state, inputs, live, call),
      error: await (await getWaiter()).checkReadiness(live, state.applied, call, readAhead),
    };
  } catch (error) {
    if (clusterGuard.shouldRemoveFromState(formatObject(state.object), error, call)) return undefined;
    if (clusterGuard.shouldSkipRefresh(error, call)) return { state, inputs };
    throw error;
  }
}
