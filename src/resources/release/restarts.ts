// Registers the workloads, ConfigMaps and Secrets of a revision, and restarts the workloads whose data it changes.

import { EMPTY_HISTORY, findChangedKeys, getRolloutTime, hasSameTemplate } from "../../apply/change-times.ts";
import type { PlannedRestart } from "../../apply/plan.ts";
import { findLiveVersion } from "../../apply/rollback/live-version.ts";
import { isConfigMapOrSecret } from "../../kinds/config-maps-and-secrets.ts";
import { getObjectKey, getUid } from "../../kinds/object.ts";
import { rollsOutOnTemplateChange } from "../../kinds/workloads.ts";
import {
  causesRestarts,
  finishWorkloadWrite,
  previewWorkloadWrite,
  reportRestarts,
} from "../../provider/restart-pods.ts";
import type { Consumer, Restart } from "../../provider/restart-registry.ts";
import { clampToRunStart } from "../../provider/run-start.ts";
import type { JsonObject } from "../../util/json.ts";
import type { ObjectStep } from "./object-planner.ts";
import type { Release } from "./release.ts";
import { toReleaseConsumer } from "./restart-state.ts";

/** Returns and logs the restarts that `steps` would cause, of the release's workloads and of other resources'. */
export async function previewRestarts(release: Release, steps: readonly ObjectStep[]): Promise<PlannedRestart[]> {
  const { restarts: registry } = release.session;
  registerSteps(release, steps);
  for (const step of steps) await recordSourceWrite(release, step);
  const restarts: Restart[] = [];
  for (const step of steps.filter(({ object }) => rollsOutOnTemplateChange(object))) {
    const isRolledOut = step.action === "update" ? !(await keepsTemplate(step)) : step.action !== "none";
    restarts.push(...(await previewWorkloadWrite(registry, await toConsumer(release, step), isRolledOut)));
  }
  restarts.push(...(await registry.findRestarts(registry.getEntries(release.call.urn).sources)));
  return reportRestarts(restarts, release.call);
}

/** Registers the ConfigMaps and Secrets that `steps` are about to write, and forgets the objects that they lack. */
export function registerSteps(release: Release, steps: readonly ObjectStep[]): void {
  const { restarts: registry, settings } = release.session;
  const { urn } = release.call;
  registry.retainEntries(urn, new Set(steps.map(({ ref }) => getObjectKey(ref))));
  for (const step of steps.filter(({ object }) => isConfigMapOrSecret(object))) {
    const { ref, object, live } = step;
    const recorded = registry.getSource(ref);
    const isEnabled = causesRestarts(object, settings);
    registry.setSource({
      urn,
      ref,
      cluster: recorded?.cluster,
      status: isEnabled && findWrittenKeys(step).length > 0 ? "pending" : "unchanged",
      history: (isEnabled && recorded?.history) || EMPTY_HISTORY,
      isImmutable: live?.immutable === true,
    });
  }
}

/**
 * Runs `apply`, which writes `step` and returns its object, and restarts that object if it is a stale workload. Helm's
 * kind order writes ConfigMaps and Secrets before workloads.
 */
export async function applyWithRestart(
  release: Release,
  step: ObjectStep,
  apply: () => Promise<JsonObject>,
): Promise<JsonObject> {
  if (!rollsOutOnTemplateChange(step.object)) {
    const object = await apply();
    await recordSourceWrite(release, step);
    return object;
  }
  const { session, call } = release;
  const consumer = await toConsumer(release, step);
  const live = step.action === "update" || step.action === "none" ? step.live : undefined;
  await session.restarts.waitForSources(consumer, live !== undefined);
  const previous = (await keepsTemplate(step)) ? live : undefined;
  const startTime = Date.now();
  const write = { consumer, previous, live, startTime, plannedTime: 0 };
  return (await finishWorkloadWrite(session, { ...write, result: await apply() }, call)).object;
}

/** Whether the deployed revision has the Pod template of `step`, and no failed revision has left another one live. */
async function keepsTemplate({ previous, object, live = {} }: ObjectStep): Promise<boolean> {
  const [deployed, ...failed] = previous?.versions ?? [];
  if (!deployed || !hasSameTemplate(deployed, object)) return false;
  if (failed.every((version) => hasSameTemplate(version, object))) return true;
  return hasSameTemplate((await findLiveVersion(live, [deployed, ...failed])) ?? {}, object);
}

/** Returns the entry of the workload of `step`, with the time of its last rollout before this revision. */
async function toConsumer(release: Release, step: ObjectStep): Promise<Consumer> {
  const { ref, live = {} } = step;
  const recorded = release.session.restarts.getConsumer(ref);
  const rolloutTime = recorded?.rolloutTime ?? clampToRunStart(getRolloutTime(live, undefined));
  const cluster = await release.session.restarts.resolveCluster(recorded?.cluster);
  return { ...toReleaseConsumer(release, step, rolloutTime), cluster, uid: getUid(live) };
}

/** Dates the new data of `step`, if it writes any to a ConfigMap or Secret. */
async function recordSourceWrite({ session: { restarts: registry } }: Release, step: ObjectStep): Promise<void> {
  const { ref, object, live, options } = step;
  const source = registry.getSource(ref);
  if (source?.status !== "pending") return;
  const write = { object, secretPaths: options.secretPaths ?? [], keys: findWrittenKeys(step), live };
  registry.setSource(await registry.withDataWrite(source, write));
}

/** Returns the keys to which `step`, or a failed revision before it, gives new data. Repairing drift gives none. */
function findWrittenKeys({ object, previous, live = {} }: ObjectStep): string[] {
  const [deployed, ...failed] = previous?.versions ?? [];
  if (!deployed) return [];
  const revertedKeys = failed.flatMap((version) => findChangedKeys(object, version, live));
  return [...new Set([...findChangedKeys(object, deployed), ...revertedKeys])];
}
