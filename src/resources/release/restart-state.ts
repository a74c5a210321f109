// What a Release's state records for restarts, so that the Diff of an unchanged release needs no request.

import { publishRestarts } from "../../apply/publish-plan.ts";
import { getObjectKey } from "../../kinds/object.ts";
import { rollsOutOnTemplateChange } from "../../kinds/workloads.ts";
import { getRestartReads, performRestarts, reportRestarts } from "../../provider/restart-pods.ts";
import type { Consumer, Restart, Source } from "../../provider/restart-registry.ts";
import { clampToRunStart } from "../../provider/run-start.ts";
import type { ResourceState } from "../../pulumi/resource.ts";
import { asObject, asString } from "../../util/json.ts";
import type { Properties } from "../../util/properties.ts";
import { ignoreProviderError, type ProviderError } from "../../util/provider-error.ts";
import { readLatestRecord } from "./records/history.ts";
import type { Release, ReleaseResource } from "./release.ts";
import { getStoredCluster } from "./state.ts";

/** A secret JSON string, since a chart may render any name from a secret value. */
const RESTARTS_KEY = "__restarts";
const WORKLOAD_KIND = /^(Deployment|StatefulSet|DaemonSet)\.apps\//;

interface RestartState {
  consumers: Pick<Consumer, "ref" | "uid" | "reads" | "rolloutTime">[];
  sources: Pick<Source, "ref" | "history" | "isImmutable">[];
}

function getWaitSettings({ shouldWait, timeoutSeconds }: Release): NonNullable<Consumer["releaseWait"]> {
  return { isEnabled: shouldWait, timeoutSeconds };
}

/** Returns the registry entry of `workload`, whose Pods started at `rolloutTime`. */
export function toReleaseConsumer(release: Release, { object, ref }: ReleaseResource, rolloutTime: number): Consumer {
  const { urn } = release.call;
  return {
    urn,
    ref,
    reads: getRestartReads(object),
    rolloutTime,
    isPending: false,
    releaseWait: getWaitSettings(release),
  };
}

function hasWorkloads({ data }: Properties): boolean {
  return Object.keys(asObject(data.resourceNames)).some((kind) => WORKLOAD_KIND.test(kind));
}

function readRestartState(old: ResourceState | undefined): RestartState | undefined {
  const json = asString(old?.outputs.data[RESTARTS_KEY]);
  return json === undefined ? undefined : JSON.parse(json);
}

/** Registers the objects that `old` records. With `isUpgrade`, the upgrade makes any restart of the workloads. */
export async function restoreRestartState(release: Release, old: ResourceState, isUpgrade: boolean): Promise<void> {
  const { restarts: registry } = release.session;
  const stored = readRestartState(old);
  const common = { urn: release.call.urn, cluster: getStoredCluster(old) };
  if (!stored) {
    if (isUpgrade || !hasWorkloads(old.outputs)) return;
    return registry.addConsumerLoader(() => registerRecordedWorkloads(release).catch(ignoreProviderError));
  }
  const { consumers, sources } = stored;
  for (const source of sources) registry.restoreSource({ ...source, ...common, status: "unchanged" });
  for (const consumer of consumers) {
    const rolloutTime = clampToRunStart(consumer.rolloutTime);
    registry.setConsumer({
      ...consumer,
      ...common,
      rolloutTime,
      isPending: isUpgrade,
      releaseWait: getWaitSettings(release),
    });
  }
}

/** Registers the workloads in Helm's record, for a revision that was deployed without `RESTARTS_KEY`. */
async function registerRecordedWorkloads(release: Release): Promise<void> {
  const { restarts: registry } = release.session;
  const record = await readLatestRecord(release);
  if (!record) return;
  const rolloutTime = clampToRunStart(Date.parse(record.getInfo("last_deployed")) || 0);
  const cluster = await registry.resolveCluster(undefined);
  for (const workload of await release.resolveResources(record.objects.filter(rollsOutOnTemplateChange)))
    registry.setConsumer({ ...toReleaseConsumer(release, workload, rolloutTime), cluster });
}

/** Returns `outputs` with the registry's entries of `release`. They are unchanged if it has none. */
export function withRestartState(
  outputs: Properties,
  { session, call }: Release,
  old: ResourceState | undefined,
): Properties {
  const entries = session.restarts.getEntries(call.urn);
  const recordedTimes = new Map(readRestartState(old)?.consumers.map((it) => [getObjectKey(it.ref), it.rolloutTime]));
  const state: RestartState = {
    consumers: entries.consumers.map(({ ref, uid, reads, rolloutTime }) => ({
      ref,
      uid,
      reads,
      // The recorded time never decreases, since the times of the sources may come from a clock that was ahead.
      rolloutTime: Math.max(rolloutTime, recordedTimes.get(getObjectKey(ref)) ?? 0),
    })),
    sources: entries.sources
      .filter(({ history }) => history.keys.length > 0)
      .map(({ ref, history, isImmutable }) => ({ ref, history, isImmutable })),
  };
  const isEmpty = state.consumers.length === 0 && state.sources.length === 0;
  return isEmpty ? outputs : withSerializedState(outputs, JSON.stringify(state));
}

/** Returns `outputs` with what `old` records for restarts. */
export function copyRestartState(outputs: Properties, old: ResourceState): Properties {
  const json = asString(old.outputs.data[RESTARTS_KEY]);
  return json === undefined ? outputs : withSerializedState(outputs, json);
}

function withSerializedState({ data, secrets }: Properties, json: string): Properties {
  return { data: { ...data, [RESTARTS_KEY]: json }, secrets: [...secrets, [RESTARTS_KEY]] };
}

/** Returns the restarts that need no revision: of the workloads of `release`, and of others that read its sources. */
export async function findPendingRestarts({ session: { restarts: registry }, call }: Release): Promise<Restart[]> {
  const { consumers, sources } = registry.getEntries(call.urn);
  const own = await Promise.all(
    consumers.map(async (consumer) => ({ consumer, causes: await registry.findCauses(consumer) })),
  );
  const external = (await registry.findRestarts(sources)).filter(({ consumer }) => consumer.urn !== call.urn);
  return [...own.filter(({ causes }) => causes.length > 0), ...external];
}

/** Reports the pending restarts of `release` in a preview. Returns whether there are any. */
export async function previewPendingRestarts(release: Release): Promise<boolean> {
  const restarts = reportRestarts(await findPendingRestarts(release), release.call);
  await publishRestarts(restarts, release.session.store, release.call);
  return restarts.length > 0;
}

/** Makes the pending restarts of `release`. Returns the first error. */
export async function performPendingRestarts(release: Release): Promise<ProviderError | undefined> {
  const restarts = await findPendingRestarts(release);
  reportRestarts(restarts, release.call);
  return performRestarts(release.session, restarts, release.call);
}
