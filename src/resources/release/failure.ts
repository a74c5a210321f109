// Records a failed revision, and undoes it if `atomic` or `cleanupOnFail` is set.

import { formatObject, getObjectKey } from "../../kinds/object.ts";
import { redactor } from "../../secrets/secret-set.ts";
import { getErrorMessage, ProviderError } from "../../util/provider-error.ts";
import { mapConcurrently } from "./batches.ts";
import { redactPasswords } from "./object-store.ts";
import { restoreOwner } from "./ownership.ts";
import type { PlanRequest } from "./plan.ts";
import { getHistory, type Revision } from "./records/history.ts";
import { getRevisionLabels } from "./records/lock.ts";
import { getPreviousResources } from "./records/previous-state.ts";
import type { ReleaseRecord } from "./records/record.ts";
import { buildRollbackRecord } from "./records/record-builder.ts";
import { supersedeRevisions } from "./records/revisions.ts";
import type { Release } from "./release.ts";
import { deleteObjects, planRemovals } from "./removal.ts";
import { hasPreHooks, RevisionRun } from "./revision-run.ts";
import { uninstallRelease } from "./uninstall.ts";

/**
 * Handles the `cause` for which `run` failed. `revisions` are those before it. Returns the error to report with the
 * failed record, or throws it if the revision was undone, so that the state stays as it was.
 */
export async function handleFailure(
  run: RevisionRun,
  request: PlanRequest,
  revisions: Revision[],
  cause: unknown,
): Promise<ProviderError> {
  const { operation, history } = request;
  const isCancelled = request.release.call.signal.aborted;
  const release = request.release.withoutCancellation();
  // A container's log or a rejected request may quote a Secret.
  redactPasswords([...history, run.record].flatMap((record) => record.getSecretStrings()));
  const error = toDeployError(request, cause);
  const { revision } = run.record;
  const target = history.find(({ status }) => status === "deployed");
  let outcome: string | undefined;
  try {
    await run.setStatus(release, "failed", redactor.mask(error.summary));
    if (!isCancelled && operation === "upgrade" && release.isEnabled("cleanupOnFail")) await cleanUp(release, run);
    if (!isCancelled && release.isEnabled("atomic")) {
      if (operation === "install") {
        await uninstallRelease(release, await getHistory(release).list(), { type: "pruned" }, run.effects);
        outcome = "The release was uninstalled, since atomic is set.";
      } else if (target) {
        await rollBack(run, request, target, revisions);
        outcome = `The release was rolled back to revision ${target.revision}, since atomic is set.`;
      }
    }
  } catch (cleanupError) {
    const line = `Recording or undoing revision ${revision} failed too: ${getErrorMessage(cleanupError)}`;
    return withLines(error, [line], "The next `pulumi up` upgrades the release again.");
  }
  if (outcome) throw withLines(error, [outcome, ...(await restoreOwners(release, run))]);
  const hint = `Revision ${revision} is marked as failed. The release remains in the state, and the next \`pulumi up\` upgrades it.`;
  return withLines(error, [], hint);
}

function toDeployError({ release, operation }: PlanRequest, cause: unknown): ProviderError {
  if (cause instanceof ProviderError && ["NotReady", "Cancelled"].includes(cause.code)) return cause;
  const prefix = `${release.label}: the ${operation}`;
  if (release.call.signal.aborted) return new ProviderError(`${prefix} was cancelled.`, { code: "Cancelled" });
  if (!(cause instanceof ProviderError))
    return new ProviderError(`${prefix} failed: ${getErrorMessage(cause)}`, { code: "InternalError", cause });
  const { code, details, hint } = cause;
  const summary = cause.subject === release.label ? cause.summary : `${prefix} failed: ${cause.summary}`;
  return new ProviderError(summary, { code, details, hint, cause });
}

function withLines(error: ProviderError, details: string[], stateHint?: string): ProviderError {
  const hint = [error.hint, stateHint].filter(Boolean).join("\n") || undefined;
  const options = { code: error.code, details: [...error.details, ...details], hint, cause: error };
  return new ProviderError(error.summary, options);
}

/** Returns the objects that `run` adopted to their previous releases. Returns a line for each one that fails. */
async function restoreOwners(release: Release, { effects }: RevisionRun): Promise<string[]> {
  const lines = await mapConcurrently([...effects.adoptedObjects.values()], (adopted) =>
    restoreOwner(release, adopted).then(
      () => [],
      (error) => [`${formatObject(adopted)} was not returned to its previous release: ${getErrorMessage(error)}`],
    ),
  );
  return lines.flat();
}

/** Deletes the objects that `run` added to the release. */
async function cleanUp(release: Release, { record, effects }: RevisionRun): Promise<void> {
  const resources = [...(await getPreviousResources(release, [record])).values()];
  const added = resources.filter(({ ref }) => effects.createdKeys.has(getObjectKey(ref)));
  await deleteObjects(release, await planRemovals(release, added, { cause: { type: "pruned" }, undoes: effects }));
}

/** Deploys `target` again, as the revision after that of `failed`. */
async function rollBack(
  failed: RevisionRun,
  { release, history }: PlanRequest,
  target: ReleaseRecord,
  revisions: Revision[],
): Promise<void> {
  const run = new RevisionRun(buildRollbackRecord(target, failed.record.revision + 1));
  const hooks = run.record.hooks.map(({ object }) => object);
  const request: PlanRequest = {
    release,
    operation: "rollback",
    objects: target.objects.map((object) => ({ object, secrets: [] })),
    history: [...history, failed.record],
    pendingCrds: [],
    hasPendingHooks: hasPreHooks(release, "rollback", hooks),
    undoes: failed.effects,
  };
  await getHistory(release).create(run.record, getRevisionLabels(release, revisions, run.record.revision, false));
  try {
    await run.execute(request, undefined);
  } catch (error) {
    const description = redactor.mask(toDeployError(request, error).summary);
    await run.setStatus(release.withoutCancellation(), "failed", description);
    throw error;
  }
  await run.setStatus(release.withoutCancellation(), "deployed");
  const { revision: number, status } = failed.record;
  await supersedeRevisions(release.withoutCancellation(), [...revisions, { number, status, labels: {} }], target);
}
