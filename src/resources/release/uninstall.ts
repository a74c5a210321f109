import type { DeletionCause } from "../../apply/guards/data-loss.ts";
import { shareStatusLine } from "../../await/status-line.ts";
import { getHookEvents } from "../../helm/manifest.ts";
import { formatObject } from "../../kinds/object.ts";
import type { JsonObject } from "../../util/json.ts";
import { formatMessage, ProviderError } from "../../util/provider-error.ts";
import { combineErrors, mapConcurrently } from "./batches.ts";
import { isHandedOver, returnAdoptedObjects } from "./handover.ts";
import { getHistory, type Revision } from "./records/history.ts";
import { getPreviousResources, readLiveRecords } from "./records/previous-state.ts";
import type { ReleaseRecord } from "./records/record.ts";
import type { Release } from "./release.ts";
import { deleteObjects, planRemovals, type Removal, type RevisionEffects, readLiveResources } from "./removal.ts";
import { RevisionRun } from "./revision-run.ts";

/**
 * Deletes the objects of `release`, and then the records of its `revisions`, so that an interrupted uninstall can be
 * repeated. `undoes` is set for the uninstall that follows a failed atomic install.
 */
export async function uninstallRelease(
  release: Release,
  revisions: readonly Revision[],
  cause: DeletionCause,
  undoes?: RevisionEffects,
): Promise<void> {
  const records = await readLiveRecords(release, revisions);
  const latest = records.at(-1);
  if (latest) {
    const run = new RevisionRun(latest);
    const resources = [...(await getPreviousResources(release, records)).values()];
    const plan = async (): Promise<Removal[]> => {
      const removals = await planRemovals(release, resources, { cause, undoes });
      const error = combineErrors(removals);
      if (error) throw error;
      return removals;
    };
    const readLiveObjects = async (): Promise<JsonObject[]> =>
      (await readLiveResources(release, resources)).map(({ live }) => live);
    const hasOtherOwner = async (): Promise<boolean> =>
      undoes ? undoes.adoptedObjects.size > 0 : isHandedOver(release, await readLiveObjects());
    const mayHaveAdopted = !undoes && release.isEnabled("takeOwnership");
    const isReverted = mayHaveAdopted && (await returnAdoptedObjects(release, await readLiveObjects()));
    const deleteHooks = !undoes || release.runsHooks("install") ? getDeleteHooks(latest) : [];
    // Delete hooks tear the application down, and it may continue under another owner.
    const runsHooks = deleteHooks.length > 0 && !isReverted && !(await hasOtherOwner());
    if (deleteHooks.length > 0 && !runsHooks) {
      const summary = `${release.label}: these delete hooks are skipped, since its objects have another owner:`;
      release.call.report.warn("Hook", formatMessage(summary, ...deleteHooks.map(formatObject)));
    }
    if (runsHooks && hasPendingPreDeleteHooks(latest)) {
      // An uninstall that the user requested is checked only afterwards: its hooks may delete the custom resources.
      if (cause.type === "replacement") await plan();
      await run.runHooks(release, "pre-delete");
    }
    const removals = await plan();
    await run.setStatus(release, "uninstalling", "Deletion in progress");
    const terminating = await deleteObjects(release, removals);
    if (release.shouldWait) await waitForDeletions(release, terminating);
    if (runsHooks) await run.runHooks(release, "post-delete");
  }
  const history = getHistory(release);
  const numbers = revisions.map(({ number }) => number);
  // The latest record goes last, since it shows that the uninstall has begun.
  for (const batch of [numbers.slice(0, -1), numbers.slice(-1)])
    await mapConcurrently(batch, (number) => history.delete(number));
}

function getDeleteHooks({ hooks }: ReleaseRecord): JsonObject[] {
  return hooks
    .map(({ object }) => object)
    .filter((hook) => getHookEvents(hook).some((event) => event.endsWith("-delete")));
}

/** The hooks of an interrupted uninstall are not repeated if they succeeded: they may need objects that are gone. */
function hasPendingPreDeleteHooks({ hooks, status }: ReleaseRecord): boolean {
  return hooks.some(
    ({ object, phase }) =>
      getHookEvents(object).includes("pre-delete") && !(status === "uninstalling" && phase === "Succeeded"),
  );
}

async function waitForDeletions({ session, call, timeoutSeconds }: Release, terminating: JsonObject[]): Promise<void> {
  if (terminating.length === 0) return;
  const waiter = await session.getWaiter();
  const getObjectCall = shareStatusLine(call);
  const results = await Promise.allSettled(
    terminating.map((live) => waiter.waitForDeletion(live, { inputs: {}, timeoutSeconds }, getObjectCall(live))),
  );
  const reasons = results.flatMap((result) => (result.status === "rejected" ? [result.reason] : []));
  if (reasons.length > 0)
    throw (
      reasons.find((reason) => !(reason instanceof ProviderError)) ?? combineErrors(reasons.map((error) => ({ error })))
    );
}
