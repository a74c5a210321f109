// Rolls back the workloads of a failed upgrade that opt in to it. The revision is still recorded as failed.
import { findLiveVersion } from "../../apply/rollback/live-version.ts";
import { isRollbackEnabled } from "../../apply/rollback/policy.ts";
import { rollBackWorkload } from "../../apply/rollback/roll-back.ts";
import type { UpdateOptions } from "../../apply/store.ts";
import { selectReleaseRule } from "../../await/rules/helm.ts";
import { getObjectKey } from "../../kinds/object.ts";
import { isSameOrRecreated } from "../../kinds/volume-claim-templates.ts";
import type { JsonObject } from "../../util/json.ts";
import { ProviderError } from "../../util/provider-error.ts";
import { mapConcurrently } from "./batches.ts";
import type { ObjectStep } from "./object-planner.ts";
import { buildInputs } from "./ownership.ts";
import type { PlanRequest, ReleasePlan } from "./plan.ts";
import { waitForRelease } from "./readiness.ts";
import { getPreviousResources } from "./records/previous-state.ts";
import type { Release } from "./release.ts";

/** Returns whether `release` rolls back the workload `inputs` by itself. `atomic` rolls back every object instead. */
export function rollsBackWorkload(release: Release, inputs: JsonObject): boolean {
  return isRollbackEnabled(inputs, release.session.settings) && release.shouldWait && !release.isEnabled("atomic");
}

/** Rolls back each opted-in workload of `plan` that is not ready. Returns `error`, the wait's, with the outcomes. */
export async function rollBackWorkloads(request: PlanRequest, plan: ReleasePlan, error: unknown): Promise<unknown> {
  if (!(error instanceof ProviderError) || error.code !== "NotReady") return error;
  const results = await mapConcurrently(plan.steps, (step) => rollBackStep(request, plan, step));
  const outcomes = results.filter((outcome) => outcome !== undefined);
  if (outcomes.length === 0) return error;
  const { summary, code, details, hint } = error;
  return new ProviderError(summary, { code, details: [...details, ...outcomes], hint, cause: error });
}

async function rollBackStep(
  request: PlanRequest,
  { store }: ReleasePlan,
  step: ObjectStep,
): Promise<string | undefined> {
  const { release } = request;
  const { session, call, timeoutSeconds } = release;
  const { inputs: failedInputs } = step.options;
  if ((step.action !== "update" && step.action !== "none") || !rollsBackWorkload(release, failedInputs)) return;
  // If the workload cannot be read, the write reports why.
  const live = await session.cluster.get(step.ref, call.signal).catch(() => step.live);
  if (!live || !isSameOrRecreated(live, step.live) || isReady(live)) return;
  const options: UpdateOptions = {
    ...step.options,
    state: { ...step.options.state, object: live, applied: failedInputs },
  };
  const rollback = {
    failedInputs,
    readyInputs: await findLastReadyInputs(request, step, step.live),
    live,
    timeoutSeconds,
    async write(inputs: JsonObject): Promise<JsonObject> {
      const written = await store.update({ ...options, inputs });
      session.restarts.revertRollout(step.ref);
      return written;
    },
    waitForReady: (written: JsonObject) => waitForRelease(release, [written]),
  };
  return rollBackWorkload(session, rollback, call);
}

function isReady(workload: JsonObject): boolean {
  return selectReleaseRule(workload, false)?.(workload, {}).state === "ready";
}

/** A revision can fail for another object, so a workload that was ready before this one has its last ready spec. */
async function findLastReadyInputs(
  { release, history }: PlanRequest,
  { ref, previous }: ObjectStep,
  liveBeforeUpgrade: JsonObject,
): Promise<JsonObject | undefined> {
  if (previous && isReady(liveBeforeUpgrade)) {
    const versions = await Promise.all(previous.versions.map((object) => buildInputs(release, { ref, object })));
    return findLiveVersion(liveBeforeUpgrade, versions);
  }
  const deployedRecords = history.filter(({ status }) => status === "deployed");
  const deployed = (await getPreviousResources(release, deployedRecords)).get(getObjectKey(ref));
  return deployed && buildInputs(release, deployed);
}
