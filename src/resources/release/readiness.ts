import { formatDuration } from "../../await/diagnostics/diagnostic.ts";
import { listPods } from "../../await/queries.ts";
import { selectReleaseRule } from "../../await/rules/helm.ts";
import { selectOperatorRule } from "../../await/rules/select.ts";
import { shareStatusLine } from "../../await/status-line.ts";
import { formatObject, getObjectGroupKind, getObjectRef, getUid } from "../../kinds/object.ts";
import { PODS } from "../../kube/api-resources.ts";
import { hasReason } from "../../kube/errors.ts";
import type { JsonObject } from "../../util/json.ts";
import { formatMessage, getErrorMessage, ProviderError } from "../../util/provider-error.ts";
import type { Release } from "./release.ts";

const MAX_DIAGNOSED_OBJECTS = 3;

/** Waits as Helm 3 does for `objects`, which are live objects or write responses. Throws once one of them has failed. */
export async function waitForRelease(release: Release, objects: JsonObject[]): Promise<void> {
  const { session, call, timeoutSeconds } = release;
  const waitsForJobs = release.isEnabled("waitForJobs") && !release.isEnabled("skipAwait");
  const waiter = await session.getWaiter();
  const controller = new AbortController();
  const signal = AbortSignal.any([call.signal, controller.signal]);
  const getObjectCall = shareStatusLine({ ...call, signal });

  const waitForObject = async (object: JsonObject): Promise<ProviderError[]> => {
    const rule = selectReleaseRule(object, waitsForJobs) ?? (await selectOperatorRule(object));
    if (!rule) return [];
    // The status of `object` predates the deletion of its Pods.
    const current =
      release.isEnabled("recreatePods") && (await session.cluster.get(getObjectRef(object), signal).catch(() => {}));
    const settings = { inputs: {}, timeoutSeconds, rule };
    const { error, isTimeout } = await waiter.waitForReady(current || object, settings, getObjectCall(object));
    if (!error || (controller.signal.aborted && error.code === "Cancelled")) return [];
    if (!isTimeout && !call.signal.aborted) controller.abort();
    return [error];
  };
  const errors = (await Promise.all(objects.map(waitForObject))).flat();
  if (errors.length > 0) throw createReadinessError(release, errors, controller.signal.aborted);
}

function createReadinessError(release: Release, errors: ProviderError[], hasFailed: boolean): ProviderError {
  const isCancelled = !hasFailed && release.call.signal.aborted;
  const outcome = isCancelled
    ? "was not ready when the operation was cancelled"
    : hasFailed
      ? "is not ready"
      : `is not ready after ${formatDuration(release.timeoutSeconds)}`;
  const details = errors.map(({ summary, details }, index) =>
    formatMessage(summary, ...(index < MAX_DIAGNOSED_OBJECTS ? details : [])),
  );
  const hints = new Set(errors.flatMap(({ hint }) => (hint ? hint.split("\n") : [])));
  return new ProviderError(`${release.label} ${outcome}.`, {
    code: isCancelled ? "Cancelled" : (errors[0]?.code ?? "NotReady"),
    details,
    hint: [...hints].join("\n") || undefined,
  });
}

/**
 * Deletes the Pods that the workloads and Services among `objects` select. As in Helm 3, `objects` should be those that
 * existed before the upgrade, and an error does not fail the upgrade.
 */
export async function recreatePods(release: Release, objects: JsonObject[]): Promise<void> {
  const { cluster } = release.session;
  const { signal, report } = release.call;
  const warn = (text: string): void => {
    signal.throwIfAborted();
    report.warn("NotReady", `${release.label}: recreatePods ${text}`);
  };
  // All lists precede the first deletion, so that no replacement Pod is deleted.
  const owners = objects.filter((object) => getObjectGroupKind(object) !== "Pod");
  const podLists = await release.mapResources(owners, async ({ object }) => {
    const pods = await listPods(cluster, object, signal);
    if (!pods) warn(`could not list the Pods of ${formatObject(object)}. Delete them manually.`);
    return pods ?? [];
  });
  const podsByUid = new Map(podLists.flat().map((pod) => [getUid(pod), pod]));
  await release.mapResources([...podsByUid.values()], async ({ object, ref }) => {
    const preconditions = { uid: getUid(object) ?? null };
    await cluster.client.delete(PODS, ref, { preconditions, signal }).catch((error) => {
      if (hasReason(error, "NotFound") || hasReason(error, "Conflict")) return;
      warn(`could not delete ${formatObject(object)}: ${getErrorMessage(error)}`);
    });
  });
}
