// A pending revision is Helm's lock. Each revision that the provider starts has labels, which distinguish the lock of
// its own interrupted run from another client's.
import { hash } from "node:crypto";
import { asString, omit } from "../../../util/json.ts";
import { ProviderError } from "../../../util/provider-error.ts";
import type { Release } from "../release.ts";
import { getHistory, type Revision } from "./history.ts";

const RESOURCE_LABEL = "evenkeel/resource";
/** Identifies the revision that the labels were set on, because Helm copies labels to every later revision. */
const REVISION_LABEL = "evenkeel/revision";
/** Marks a revision of a resource that the engine may not have in its state yet. */
const UNCONFIRMED_LABEL = "evenkeel/unconfirmed";
/** The revision with which the current resource adopted the release. */
const ADOPTION_LABEL = "evenkeel/adopted-in";
/** The labels that the storage drivers set. */
const SYSTEM_LABELS = ["name", "owner", "status", "version", "createdAt", "modifiedAt"];
/** Helm's lock has no lease. Another client's counts as abandoned after this long, or after three timeouts if longer. */
const ABANDONED_AFTER_SECONDS = 3600;

const hashUrn = ({ call }: Release): string => hash("sha256", call.urn).slice(0, 32);
const isPending = (revision: Revision | undefined): revision is Revision => !!revision?.status.startsWith("pending-");

/** Returns the labels of `revision`, with those that users set on the last of `revisions`. */
export function getRevisionLabels(
  release: Release,
  revisions: readonly Revision[],
  revision: number,
  isCreate: boolean,
): Record<string, string> {
  return {
    ...(omit(revisions.at(-1)?.labels ?? {}, [...SYSTEM_LABELS, UNCONFIRMED_LABEL]) as Record<string, string>),
    [RESOURCE_LABEL]: hashUrn(release),
    [REVISION_LABEL]: String(revision),
    ...(isCreate && { [UNCONFIRMED_LABEL]: "true" }),
  };
}

/** Returns `labels` for `revision`, with which a resource adopts an existing release. */
export function withAdoptionLabel(labels: Record<string, string>, revision: number): Record<string, string> {
  return { ...labels, [ADOPTION_LABEL]: String(revision) };
}

/** Whether a resource adopted the release after `storedRevision`. `latest` is its latest revision. */
export function wasAdoptedAfter(latest: Revision, storedRevision: number): boolean {
  return Number(latest.labels[ADOPTION_LABEL]) > storedRevision;
}

/** Removes the label by which a rerun takes `revision` over. Call it after the engine has the result of Create. */
export async function confirmRevision(release: Release, revision: number): Promise<void> {
  // No call is left to report a failure, and the next upgrade drops the label too.
  await getHistory(release)
    .removeLabel(revision, UNCONFIRMED_LABEL)
    .catch(() => {});
}

/** Returns the name of a release that this resource began to create in a run that was interrupted. */
export async function findInterruptedInstall(release: Release): Promise<string | undefined> {
  const labelSets = await getHistory(release).findLabels({ [RESOURCE_LABEL]: hashUrn(release) });
  const latest = [...Map.groupBy(labelSets, ({ name }) => name).values()].flatMap((group) =>
    group.toSorted((a, b) => Number(a.version) - Number(b.version)).slice(-1),
  );
  const isInterrupted = (labels: Revision["labels"]): boolean =>
    labels[REVISION_LABEL] === labels.version && (UNCONFIRMED_LABEL in labels || labels.status === "pending-install");
  return asString(latest.find(isInterrupted)?.name);
}

/** Returns whether this resource wrote `revision` or an earlier revision of the same installation. */
export function hasOwnLabel(release: Release, revision: Revision | undefined): boolean {
  return revision?.labels[RESOURCE_LABEL] === hashUrn(release);
}

/** Returns whether this resource started `revision`. */
export function isOwnRevision(release: Release, revision: Revision | undefined): boolean {
  return hasOwnLabel(release, revision) && revision?.labels[REVISION_LABEL] === String(revision?.number);
}

export function isUnconfirmed({ labels }: Revision): boolean {
  return UNCONFIRMED_LABEL in labels;
}

/** Returns an error if another client holds the lock, which is the last of `revisions`. */
export async function findLockError(
  release: Release,
  revisions: readonly Revision[],
): Promise<ProviderError | undefined> {
  const latest = revisions.at(-1);
  if (!isPending(latest) || isOwnRevision(release, latest)) return undefined;
  const startTime = Date.parse((await getHistory(release).read(latest.number))?.getInfo("last_deployed") ?? "");
  if (Date.now() - startTime > 1000 * Math.max(ABANDONED_AFTER_SECONDS, 3 * release.timeoutSeconds)) return undefined;
  const command = `helm rollback ${release.name} ${latest.number} --namespace ${release.namespace}`;
  return new ProviderError(`another operation is in progress. Revision ${latest.number} is ${latest.status}.`, {
    code: "ReleaseLocked",
    subject: release.label,
    details: ["This resource did not start it, so the release was not modified."],
    hint: `Retry when it has finished. After an hour it counts as abandoned; to complete it sooner, run: ${command}`,
  });
}

/** Marks a pending revision as failed, also in `revisions`. Call it only if `findLockError` found no error. */
export async function clearLock(release: Release, revisions: Revision[]): Promise<void> {
  const latest = revisions.at(-1);
  if (!isPending(latest)) return;
  const history = getHistory(release);
  const record = await history.read(latest.number);
  if (record?.status !== latest.status) {
    const summary = `another client changed revision ${latest.number} after it was read.`;
    throw new ProviderError(summary, { code: "ReleaseLocked", subject: release.label, hint: "Retry." });
  }
  await history.update(record.withStatus("failed", "Interrupted"));
  latest.status = "failed";
  const message = `${release.label}: a previous run was interrupted, so its revision is now marked as failed.`;
  release.call.report.warn("ReleaseLocked", message);
}
