import { formatObject, getObjectGroupKind, getObjectRef } from "../kinds/object.ts";
import type { Cluster } from "../kube/cluster.ts";
import type { ReadAhead } from "../kube/read-ahead.ts";
import type { Call } from "../pulumi/call.ts";
import type { JsonObject } from "../util/json.ts";
import { getErrorMessage, ProviderError } from "../util/provider-error.ts";
import { getTimeoutSeconds, skipsDeletionWait } from "./annotations.ts";
import { diagnoseDeletion, diagnoseOwnFinalizers, getFinalizers } from "./diagnostics/deletion.ts";
import { createWaitError, formatDuration } from "./diagnostics/diagnostic.ts";
import { diagnoseObject } from "./diagnostics/readiness.ts";
import { PodLabelIndex } from "./pod-label-index.ts";
import { recordPodLabels, type WriteContext } from "./related-objects.ts";
import { isTerminating } from "./rules/fields.ts";
import { dependsOnPods } from "./rules/network.ts";
import { selectRule } from "./rules/select.ts";
import { applyGracePeriod, type ReadinessRule, type ReadinessStatus, type ServiceEndpoints } from "./rules/status.ts";
import { readServiceEndpoints } from "./service-endpoints.ts";
import { WatchPool } from "./shared-watch.ts";
import { tryWithTimeout, Wait, WatchedObject } from "./wait.ts";
import { ReadinessWait, type WaitResult } from "./wait-for-ready.ts";

const RETRY_HINT = "It remains in the state; the next `pulumi up` or `pulumi destroy` waits for it again.";

interface WaitSettings {
  inputs: JsonObject;
  /** The value of the `customTimeouts` resource option. */
  timeoutSeconds: number | undefined;
  /** Whether the write was a create, which saves one request for a Service. */
  created?: boolean;
  /** Replaces the rule that the kind and the annotations select, for an object that is not a resource in the state. */
  rule?: ReadinessRule | undefined;
  /** The result if the object is deleted before `rule` has one. Default: a failure. */
  statusIfDeleted?: ReadinessStatus | undefined;
}

/** Waits for objects on one cluster. All of its waits share their watches. */
export class Waiter {
  readonly #shared: Pick<WriteContext, "cluster" | "watches" | "expectedPodLabels" | "slicesForbiddenIn">;

  constructor(cluster: Cluster) {
    this.#shared = {
      cluster,
      watches: new WatchPool(cluster),
      expectedPodLabels: new PodLabelIndex(),
      slicesForbiddenIn: new Set(),
    };
  }

  /** Waits until `written`, the response to a write, is ready. Never rejects: the caller must record the object. */
  async waitForReady(written: JsonObject, settings: WaitSettings, call: Call): Promise<WaitResult> {
    const { inputs, created, statusIfDeleted } = settings;
    const context = { ...this.#shared, written, created, call };
    try {
      recordPodLabels(context);
      const rule = settings.rule
        ? { computeStatus: settings.rule, isCustom: true, appliesToRefresh: false }
        : await selectRule(written, inputs);
      if (!rule) return { object: written };
      const timeoutSeconds = getTimeoutSeconds(inputs, settings.timeoutSeconds);
      const isInState = !settings.rule;
      return await new ReadinessWait({ ...context, inputs, timeoutSeconds, rule, isInState, statusIfDeleted }).run();
    } catch (cause) {
      const error =
        cause instanceof ProviderError
          ? cause
          : new ProviderError(getErrorMessage(cause), { code: "InternalError", cause });
      return { object: written, error: error.withPrefix(formatObject(written)) };
    }
  }

  /** Evaluates the rule of `live` once, for a refresh. Returns an error if the object is not ready. */
  async checkReadiness(
    live: JsonObject,
    inputs: JsonObject,
    call: Call,
    readAhead: ReadAhead,
  ): Promise<ProviderError | undefined> {
    // A malformed `waitFor` that another client set on the live object must not fail the refresh.
    const rule = await selectRule(live, inputs).catch(() => undefined);
    if (!rule?.appliesToRefresh) return undefined;
    const endpoints = rule.isCustom ? undefined : await this.#readEndpoints(live, readAhead, call.signal);
    const status = applyGracePeriod(rule.computeStatus(live, { inputs, endpoints }));
    if (status.state === "ready") return undefined;
    const outcome = status.state === "failed" ? "has failed" : "is not ready";
    // No logs: a refresh reads resources in any order, so the redactor may not have every secret yet.
    const options = { cluster: this.#shared.cluster, since: 0, withLog: false };
    const diagnostics = await tryWithTimeout(call.signal, (signal) => diagnoseObject(live, { ...options, signal }));
    return createWaitError(`${formatObject(live)} ${outcome}: ${status.reason}.`, {
      code: "NotReady",
      diagnostics: diagnostics ?? [],
      hints: [status.hint, "The next `pulumi up` waits for it."],
    });
  }

  /**
   * Waits for the deletion of `deleting`, which is the response to the DELETE, or a reference with a UID. Throws on a
   * timeout, a cancellation or a forbidden read.
   */
  async waitForDeletion(deleting: JsonObject, { inputs, timeoutSeconds }: WaitSettings, call: Call): Promise<void> {
    if (skipsDeletionWait(inputs)) return;
    const { cluster, watches } = this.#shared;
    const watched = new WatchedObject(deleting);
    // Without finalizers, the DELETE request itself may have removed the object, and then no event follows.
    if (!isTerminating(deleting) || getFinalizers(deleting).length === 0) await watched.resync(cluster, call.signal);
    if (watched.isDeleted) return;

    const label = formatObject(deleting);
    const wait = new Wait({
      label,
      timeoutSeconds: getTimeoutSeconds(inputs, timeoutSeconds),
      call,
      async diagnose(signal) {
        await watched.resync(cluster, signal);
        onChange();
        return diagnoseDeletion(watched.object, { cluster, listAllKinds: false, signal });
      },
    });
    const onChange = (): void => {
      if (watched.isDeleted || watched.isReadForbidden) wait.finish();
      else wait.progress = diagnoseOwnFinalizers(watched.object).reason;
    };
    onChange();
    watched.subscribe(watches, wait, onChange);

    const endReason = await wait.ended;
    const duration = formatDuration(wait.elapsedSeconds);
    if (endReason === "timeout") await watched.resync(cluster, call.signal);
    if (watched.isDeleted) return;
    const diagnostics =
      (await tryWithTimeout(call.signal, (signal) =>
        diagnoseDeletion(watched.object, { cluster, listAllKinds: true, signal }),
      )) ?? wait.diagnostics;
    const { reason, hints = [] } = diagnoseOwnFinalizers(watched.object);
    const isTimeout = endReason === "timeout";
    const when = endReason === "cancelled" ? "before the operation was cancelled" : `after ${duration}`;
    throw createWaitError(`${label} was not deleted ${when}: ${reason}.`, {
      code: isTimeout ? "DeletionTimeout" : endReason === "cancelled" ? "Cancelled" : "Forbidden",
      // Finalizers are normal during a deletion, so their hint applies only after a timeout.
      diagnostics: isTimeout ? diagnostics : diagnostics.map((diagnostic) => ({ ...diagnostic, hint: undefined })),
      readErrors: watched.readErrors,
      hints: [...(isTimeout ? hints : []), RETRY_HINT],
    });
  }

  close(): void {
    this.#shared.watches.close();
  }

  async #readEndpoints(
    live: JsonObject,
    readAhead: ReadAhead,
    signal: AbortSignal,
  ): Promise<ServiceEndpoints | undefined> {
    if (getObjectGroupKind(live) !== "Service" || !dependsOnPods(live)) return undefined;
    return tryWithTimeout(signal, (timeout) =>
      readServiceEndpoints(this.#shared, getObjectRef(live), readAhead, timeout),
    );
  }
}
