// Decides whether a new revision may start and from which baseline, and retires the earlier ones.
import type { LocalChart } from "../../../helm/chart.ts";
import { getHookEvents } from "../../../helm/manifest.ts";
import { formatObject } from "../../../kinds/object.ts";
import type { ResourceState } from "../../../pulumi/resource.ts";
import { formatMessage, ProviderError } from "../../../util/provider-error.ts";
import { loadChart } from "../inputs.ts";
import type { Release } from "../release.ts";
import type { PendingRevision } from "../render.ts";
import { getStoredCluster, getStoredStatus } from "../state.ts";
import { assertRecordsPersist, getHistory, getLatestRevision, type Revision } from "./history.ts";
import { clearLock, findLockError, hasOwnLabel, isOwnRevision, isUnconfirmed, wasAdoptedAfter } from "./lock.ts";
import { readLiveRecords } from "./previous-state.ts";
import type { ReleaseRecord } from "./record.ts";

/** Returns the latest revision, unless it is this resource's interrupted install or `replace` applies. */
function findForeignRevision(release: Release, revisions: Revision[]): Revision | undefined {
  const latest = getLatestRevision(revisions);
  const wasNeverDeployed = revisions.every(({ status }) => status !== "deployed");
  if (!latest || (isOwnRevision(release, latest) && (wasNeverDeployed || isUnconfirmed(latest)))) return undefined;
  return latest.status === "failed" && release.isEnabled("replace") ? undefined : latest;
}

/** Returns an error if a new resource would modify an existing release, and `upsertExistingObjects` is not set. */
export function getNameInUseError(release: Release, revisions: Revision[]): ProviderError | undefined {
  const latest = findForeignRevision(release, revisions);
  if (!latest || release.session.settings.upsertExistingObjects) return undefined;
  const replacementHint =
    "If a failed change of name or namespace left it pending deletion, do not import it: complete that change first.";
  return new ProviderError(`the release already exists: its revision ${latest.number} is ${latest.status}.`, {
    code: "AlreadyExists",
    subject: release.label,
    hint: [
      `Set a different name, or import the existing release with the import option and the ID ${release.id}.`,
      "To upgrade it instead, as `helm upgrade --install` does, set upsertExistingObjects.",
      ...(hasOwnLabel(release, latest) ? [replacementHint] : []),
    ].join("\n"),
  });
}

/**
 * Lists the revisions of `release`, and throws if the provider's cluster is not the one in the `old` state.
 * `isReinstalled` is true if they are not those of the installation in `old`, which is gone or has been adopted.
 */
export async function findRevisions(
  release: Release,
  old: ResourceState | undefined,
): Promise<{ revisions: Revision[]; isReinstalled: boolean }> {
  const { revisions, isRecreated } = await listOnStoredCluster(release, old);
  return { revisions, isReinstalled: isRecreated || (!!old && (await isOtherInstallation(release, old, revisions))) };
}

async function isOtherInstallation(release: Release, old: ResourceState, revisions: Revision[]): Promise<boolean> {
  const { revision, deployedAt } = getStoredStatus(old);
  const latest = getLatestRevision(revisions);
  // The adopter may be the replacement of `old`, which has the same URN.
  if (latest && wasAdoptedAfter(latest, revision)) return true;
  if (!deployedAt || !latest || hasOwnLabel(release, latest)) return false;
  const history = getHistory(release);
  const installedAt = (await history.read(latest.number))?.getInfo("first_deployed") ?? "";
  if (!(Date.parse(installedAt) > Date.parse(deployedAt))) return false;
  // The clocks of two clients may differ.
  return (await history.read(revision))?.getInfo("last_deployed") !== deployedAt;
}

/** `isRecreated` is true if a new cluster has the stored server URL. */
async function listOnStoredCluster(
  release: Release,
  old: ResourceState | undefined,
): Promise<{ revisions: Revision[]; isRecreated: boolean }> {
  const { clusterGuard } = release.session;
  const history = getHistory(release);
  const storedCluster = old && getStoredCluster(old);
  const [revisions] = await Promise.all([history.list(), old && clusterGuard.getIdentity()]);
  // State from the Go provider cannot distinguish the release from another with the same name.
  if (!old || (!storedCluster && revisions.length > 0)) return { revisions, isRecreated: false };
  try {
    const isRecreated = (await clusterGuard.verifyCluster(storedCluster)) !== "same";
    if (storedCluster && !isRecreated) clusterGuard.recordUidMatch(undefined);
    return { revisions, isRecreated };
  } catch (error) {
    if (!(error instanceof ProviderError && error.code === "ClusterMismatch")) throw error;
    // The nanosecond timestamp of a revision identifies the cluster as reliably as a UID.
    const { revision, deployedAt } = getStoredStatus(old);
    const record = deployedAt ? await history.read(revision) : undefined;
    if (!record || record.getInfo("last_deployed") !== deployedAt) throw error.withPrefix(release.label);
    clusterGuard.recordUidMatch(storedCluster);
    return { revisions, isRecreated: false };
  }
}

/** Returns the revision to deploy and the existing ones, after clearing a stale lock. Throws if it may not start. */
export async function prepareRevision(
  release: Release,
  checkedChart: LocalChart | undefined,
  old: ResourceState | undefined,
): Promise<{ pending: PendingRevision; revisions: Revision[] }> {
  const { inputs, session, call } = release;
  const [chart, { revisions, isReinstalled }] = await Promise.all([
    checkedChart ?? loadChart(inputs.data, session, call),
    findRevisions(release, old),
  ]);
  if (old) assertRecordsPersist(release, revisions);
  const isNew = !old || isReinstalled;
  const error = (isNew && getNameInUseError(release, revisions)) || (await findLockError(release, revisions));
  if (error) throw error;
  await clearLock(release, revisions);
  return { pending: await createPendingRevision(release, chart, revisions, isNew), revisions };
}

/** Returns the revision that follows `revisions`. `isNew` is whether Pulumi creates the resource. */
export async function createPendingRevision(
  release: Release,
  chart: LocalChart,
  revisions: Revision[],
  isNew: boolean,
): Promise<PendingRevision> {
  const revision = (revisions.at(-1)?.number ?? 0) + 1;
  const history = await readLiveRecords(release, revisions);
  const deployed = history.find(({ status }) => status === "deployed");
  const baseline = deployed ?? history.at(-1);
  const adoptsRelease = isNew && findForeignRevision(release, revisions) !== undefined;
  const operation = !baseline || (isNew && !deployed && !adoptsRelease) ? "install" : "upgrade";
  if (baseline && operation === "upgrade") warnAboutSkippedHooks(release, baseline);
  return { release, chart, revision, operation, baseline, history, adoptsRelease };
}

/** After a new revision is deployed over `baseline`, supersedes it and applies `maxHistory` to the earlier `revisions`. */
export async function supersedeRevisions(
  release: Release,
  revisions: readonly Revision[],
  baseline: ReleaseRecord | undefined,
): Promise<void> {
  const history = getHistory(release);
  const maxCount = Number(release.inputs.data.maxHistory) || Infinity;
  const updates = revisions.map(async ({ number, status }, index) => {
    if (revisions.length - index >= maxCount) return history.delete(number);
    const record = number === baseline?.revision ? baseline : status === "deployed" && (await history.read(number));
    if (record) await history.update(record.withStatus("superseded"));
  });
  await Promise.all(updates);
}

/** Warns if `baseline` is a failed install with unfinished install hooks, which an upgrade does not run. */
function warnAboutSkippedHooks(release: Release, baseline: ReleaseRecord): void {
  if (baseline.revision !== 1 || baseline.status === "deployed" || !release.runsHooks("install")) return;
  const hookNames = baseline.hooks.flatMap(({ object, phase }) => {
    const events = getHookEvents(object).join();
    const isSkipped = phase !== "Succeeded" && events.includes("-install") && !events.includes("-upgrade");
    return isSkipped ? [formatObject(object)] : [];
  });
  const summary = `${release.label}: its install failed before these install hooks had succeeded, and an upgrade does not run them:`;
  const hint = `To reinstall, first run: helm uninstall ${release.name} --namespace ${release.namespace}`;
  if (hookNames.length > 0) release.call.report.warn("Hook", formatMessage(summary, ...hookNames, hint));
}
