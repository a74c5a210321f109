// Writes the objects of a plan, in Helm's kind order and in parallel within a kind.

import { sendDelete } from "../../apply/delete.ts";
import { resumeVolumeExpansion } from "../../apply/volumes/expand.ts";
import { expandPvcsBeforeReplacement } from "../../apply/volumes/pvcs.ts";
import { getUidPrecondition } from "../../apply/writer.ts";
import { getObjectKey, isCrd } from "../../kinds/object.ts";
import type { JsonObject } from "../../util/json.ts";
import { ProviderError } from "../../util/provider-error.ts";
import { combineErrors, groupByKind, mapConcurrently } from "./batches.ts";
import { markAdopted } from "./handover.ts";
import { type ObjectStep, withSubject } from "./object-planner.ts";
import type { ReleasePlan } from "./plan.ts";
import type { Release } from "./release.ts";
import { deleteObjects, type RevisionEffects } from "./removal.ts";
import { applyWithRestart, registerSteps } from "./restarts.ts";

/** Applies `plan`, and returns the live objects of its steps. Adds to `effects` as it goes, since it may throw. */
export async function applyPlan(release: Release, plan: ReleasePlan, effects: RevisionEffects): Promise<JsonObject[]> {
  const liveObjects: JsonObject[] = [];
  registerSteps(release, plan.steps);
  for (const group of groupByKind(plan.steps)) {
    release.call.signal.throwIfAborted();
    const results = await mapConcurrently(group, async (step): Promise<{ error?: ProviderError }> => {
      try {
        const live = await applyWithRestart(release, step, () => applyStep(release, plan, step, effects));
        liveObjects.push(step.isAdoption ? await markAdopted(release, live, step.options.inputs) : live);
        return {};
      } catch (error) {
        if (!(error instanceof ProviderError)) throw error;
        return { error: withSubject(error, step.ref) };
      }
    });
    const error = combineErrors(results);
    if (error) throw error;
  }
  await deleteObjects(release, plan.removals);
  return liveObjects;
}

async function applyStep(
  release: Release,
  { store }: ReleasePlan,
  step: ObjectStep,
  effects: RevisionEffects,
): Promise<JsonObject> {
  const { session, call, timeoutSeconds } = release;
  if (step.action === "none") return step.live;
  if (step.action === "update") {
    const updated = await store.update(step.options);
    if (isCrd(updated) && updated !== step.live) session.schemas.registerWrittenCrd(updated);
    return updated;
  }
  let { live } = step;
  if (step.action === "replace") {
    const { volumeExpansion } = step;
    if (volumeExpansion?.isResumed) live = await resumeVolumeExpansion(session, step.live, timeoutSeconds, call);
    await expandPvcsBeforeReplacement(session.cluster, step.live, volumeExpansion?.resizes ?? [], call.signal);
    const options = { preconditions: getUidPrecondition(live ?? step.live), propagationPolicy: "Foreground" };
    await sendDelete(session.cluster, step.ref, options);
  }
  if (live) await (await session.getWaiter()).waitForDeletion(live, { inputs: {}, timeoutSeconds }, call);
  const created = await store.create(step.options);
  if (step.action === "create") effects.createdKeys.add(getObjectKey(step.ref));
  return created;
}
