// Restarts the Pods of workloads, as `kubectl rollout restart` does.

import {
  getRestartTimes,
  getTemplateWriteTime,
  hasSameTemplate,
  RESTARTED_AT_ANNOTATION,
  TEMPLATE_ANNOTATIONS,
  withTimes,
} from "../apply/change-times.ts";
import type { PlannedRestart } from "../apply/plan.ts";
import { isDeclaredMutable } from "../apply/replacement-rules.ts";
import type { Settings } from "../apply/settings.ts";
import { type ClusterDependencies, getUidPrecondition, ObjectWriter, PROVIDER_MANAGER } from "../apply/writer.ts";
import { type ConfigurationRead, findConfigurationReads, skipsRestart } from "../kinds/configuration-reads.ts";
import { formatObjectRef, getMetadataString, getObjectKey, getObjectRef, getUid } from "../kinds/object.ts";
import { getPreviousUids } from "../kinds/volume-claim-templates.ts";
import { hasReason, isRbacForbidden } from "../kube/errors.ts";
import type { Call } from "../pulumi/call.ts";
import type { JsonObject } from "../util/json.ts";
import { withAt } from "../util/path.ts";
import { formatMessage, ProviderError } from "../util/provider-error.ts";
import type { Consumer, Restart, RestartCause, RestartRegistry } from "./restart-registry.ts";
import { clampToRunStart } from "./run-start.ts";

/** How often the patch is sent with a `resourceVersion` precondition, which the workload's controller may invalidate. */
const MAX_CONDITIONAL_ATTEMPT_COUNT = 5;
const RESTARTED_HINT =
  "It has been restarted for this resource's data, so the next `pulumi up` does not wait for it again.";
const ALREADY_RESTARTED_NOTE =
  "It has already been restarted for this resource's data, so this step does not wait for it.";

/** What a restart needs of a configured provider. */
export interface RestartDependencies extends ClusterDependencies {
  readonly restarts: RestartRegistry;
}

/** Whether new data in `source`, a ConfigMap or Secret, restarts workloads. */
export function causesRestarts(source: JsonObject, settings: Settings): boolean {
  return !isDeclaredMutable(source, settings) && !skipsRestart(source);
}

/** Returns the reads for which `workload` restarts: none if it opts out. */
export function getRestartReads(workload: JsonObject): ConfigurationRead[] {
  return skipsRestart(workload) ? [] : findConfigurationReads(workload);
}

/** Returns `restart` in the form that a plan holds. */
export function toPlannedRestart({ consumer, causes }: Restart): PlannedRestart {
  return { workload: consumer.ref, causes: causes.map(({ source }) => source.ref) };
}

/** Logs each of `restarts` with its causes. Returns them in the form that a plan holds. */
export function reportRestarts(restarts: readonly Restart[], { report }: Call): PlannedRestart[] {
  const planned = restarts.map(toPlannedRestart);
  for (const { workload, causes } of planned) {
    const names = causes.map(formatObjectRef).join(" and ");
    report.info("Restart", `${formatObjectRef(workload)} restarts its Pods, because the data of ${names} changed.`);
  }
  return planned;
}

/** Returns the time of the latest of `causes`, or 0. */
export function getLatestTime(causes: readonly RestartCause[]): number {
  return Math.max(0, ...causes.map(({ time }) => time));
}

/** Restarts the workload `live` unless it was restarted after `dataTime`, even concurrently. Returns the new object. */
async function restartPods(
  dependencies: ClusterDependencies,
  live: JsonObject,
  dataTime: number,
  call: Call,
): Promise<JsonObject> {
  const ref = getObjectRef(live);
  const writer = await ObjectWriter.create(dependencies, ref, { dryRun: false, isStrict: false }, call);
  for (let attempt = 1, current = live; ; attempt++) {
    // A time in the future comes from another clock, and proves nothing.
    if (getRestartTimes(current).some((time) => time >= dataTime && time <= Date.now())) return current;
    const isConditional = attempt <= MAX_CONDITIONAL_ATTEMPT_COUNT;
    const version = isConditional && { resourceVersion: getMetadataString(current, "resourceVersion") ?? null };
    const patch = withAt({}, [...TEMPLATE_ANNOTATIONS, RESTARTED_AT_ANNOTATION], new Date().toISOString());
    try {
      return await writer.patch(patch, { ...getUidPrecondition(live), ...version }, PROVIDER_MANAGER);
    } catch (error) {
      if (!isConditional || !hasReason(error, "Conflict")) throw error;
      current = (await dependencies.cluster.get(ref, call.signal)) ?? current;
    }
  }
}

/** Registers a previewed write of `consumer`. Returns the restart that it needs unless it `isRolledOut` anyway. */
export async function previewWorkloadWrite(
  registry: RestartRegistry,
  consumer: Consumer,
  isRolledOut: boolean,
): Promise<Restart[]> {
  await registry.waitForSources(consumer, true);
  const causes = isRolledOut ? [] : await registry.findCauses(consumer);
  registry.setConsumer(isRolledOut || causes.length > 0 ? { ...consumer, rolloutTime: Date.now() } : consumer);
  return causes.length > 0 ? [{ consumer, causes }] : [];
}

/** One create or update of a workload by its own resource. */
export interface WorkloadWrite {
  readonly consumer: Consumer;
  /** The live object to which `consumer.rolloutTime` applies, if known. */
  readonly previous: JsonObject | undefined;
  /** The live object before the write. Absent for a create. */
  readonly live: JsonObject | undefined;
  readonly result: JsonObject;
  readonly startTime: number;
  /** The time of the latest cause that Diff found, or 0. */
  readonly plannedTime: number;
}

/** Registers `write`, and restarts the Pods if they are still stale. Returns the object and its rollout time. */
export async function finishWorkloadWrite(
  dependencies: RestartDependencies,
  write: WorkloadWrite,
  call: Call,
): Promise<{ object: JsonObject; rolloutTime: number }> {
  const { restarts: registry } = dependencies;
  const { consumer, result, plannedTime } = write;
  const previousRolloutTime = consumer.rolloutTime;
  const written = { ...consumer, uid: getUid(result), previousRolloutTime, rolloutTime: getTimeAfterWrite(write) };
  registry.setConsumer(written);
  const causes = await registry.findCauses(written);
  const dataTime = Math.max(getLatestTime(causes), plannedTime);
  if (dataTime <= written.rolloutTime) return { object: result, rolloutTime: written.rolloutTime };
  // Diff has logged a planned restart.
  if (plannedTime === 0) reportRestarts([{ consumer: written, causes }], call);
  const rolloutTime = Date.now();
  const object = await restartPods(dependencies, result, dataTime, call);
  registry.setConsumer({ ...written, rolloutTime });
  return { object, rolloutTime };
}

/** Returns when the Pods last started, as of `write`. An interrupted run may have changed the template unrecorded. */
function getTimeAfterWrite({ consumer, previous, live, result, startTime }: WorkloadWrite): number {
  if (!live || !hasSameTemplate(live, result)) return startTime;
  if (previous && hasSameTemplate(previous, live)) return consumer.rolloutTime;
  return Math.max(consumer.rolloutTime, clampToRunStart(getTemplateWriteTime(live)));
}

/**
 * Makes `restarts` in the step `call`, whichever resources own the workloads, and waits for the rollouts. Each one that
 * completes is recorded in the registry, in an entry of `call.urn`. Returns the first error.
 */
export async function performRestarts(
  dependencies: RestartDependencies,
  restarts: readonly Restart[],
  call: Call,
): Promise<ProviderError | undefined> {
  const errors = await Promise.all(
    restarts.map(async (restart) => {
      try {
        await performRestart(dependencies, restart, call);
        recordRestart(dependencies.restarts, restart, call.urn);
        return undefined;
      } catch (error) {
        if (!(error instanceof ProviderError)) throw error;
        const name = formatObjectRef(restart.consumer.ref);
        if (!isRbacForbidden(error) || restart.consumer.urn === call.urn) return error.withPrefix(name);
        const summary = `${name} is not restarted, since this resource's provider may not patch it: ${error.summary}`;
        const hint = "Add this resource to the workload's `dependsOn`, so that the workload's provider restarts it.";
        call.report.warn("RestartSkipped", formatMessage(summary, hint));
        return undefined;
      }
    }),
  );
  return errors.find((error) => error !== undefined);
}

async function performRestart(dependencies: RestartDependencies, restart: Restart, call: Call): Promise<void> {
  const { consumer, causes } = restart;
  await dependencies.restarts.waitForSources(consumer, true);
  const live = await dependencies.cluster.get(consumer.ref, call.signal);
  // An object with another UID is not the stack's, unless a volume expansion has recreated it.
  if (!live || (consumer.uid && ![getUid(live), ...getPreviousUids(live)].includes(consumer.uid))) return;
  const restarted = await restartPods(dependencies, live, getLatestTime(causes), call);
  const isOwnWorkload = consumer.urn === call.urn;
  // The Pods may need a resource that depends on this step, so a wait in every update could block the stack for good.
  if (restarted === live && !isOwnWorkload) return reportUnreadyWorkload(dependencies, live, call);
  const error = await waitForRollout(dependencies, consumer, restarted, call);
  if (!error) return;
  if (isOwnWorkload) throw error;
  const { RETRY_HINT } = await import("../await/wait-for-ready.ts");
  const { summary, code, details, hint } = error;
  throw new ProviderError(summary, { code, details, hint: hint?.replace(RETRY_HINT, RESTARTED_HINT), cause: error });
}

/** Warns if `live`, a workload that has been restarted already, is not ready. */
async function reportUnreadyWorkload(
  { getWaiter, readAhead }: ClusterDependencies,
  live: JsonObject,
  call: Call,
): Promise<void> {
  const error = await (await getWaiter()).checkReadiness(live, live, call, readAhead);
  if (error) call.report.warn("Restart", formatMessage(error.summary, ...error.details, ALREADY_RESTARTED_NOTE));
}

/** Waits for `restarted` as the resource of `consumer` would. Returns an error if it does not become ready. */
async function waitForRollout(
  { getWaiter }: ClusterDependencies,
  { releaseWait }: Consumer,
  restarted: JsonObject,
  call: Call,
): Promise<ProviderError | undefined> {
  if (releaseWait?.isEnabled === false) return undefined;
  const rule = releaseWait && (await import("../await/rules/helm.ts")).selectReleaseRule(restarted, false);
  if (releaseWait && !rule) return undefined;
  const settings = { inputs: releaseWait ? {} : restarted, timeoutSeconds: releaseWait?.timeoutSeconds, rule };
  return (await (await getWaiter()).waitForReady(restarted, settings, call)).error;
}

/** The step of `urn` can change only its own state: the workload's entry if it owns that, else those of the causes. */
function recordRestart(registry: RestartRegistry, { consumer, causes }: Restart, urn: string): void {
  const time = getLatestTime(causes);
  if (consumer.urn === urn) {
    registry.setConsumer({ ...consumer, rolloutTime: time });
    return;
  }
  const causeKeys = causes.map(({ source }) => getObjectKey(source.ref));
  for (const source of registry.getEntries(urn).sources.filter(({ ref }) => causeKeys.includes(getObjectKey(ref)))) {
    const workloads = withTimes(source.history.workloads, [getObjectKey(consumer.ref)], time);
    registry.setSource({ ...source, history: { ...source.history, workloads } });
  }
}
