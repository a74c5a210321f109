import { setTimeout as sleep } from "node:timers/promises";
import { formatObject, isCrd } from "../kinds/object.ts";
import type { Cluster } from "../kube/cluster.ts";
import type { ErrorCode } from "../util/codes.ts";
import type { JsonObject } from "../util/json.ts";
import { formatMessage, type ProviderError } from "../util/provider-error.ts";
import { createWaitError, type Diagnostic, formatDuration } from "./diagnostics/diagnostic.ts";
import { diagnoseObject, diagnoseRestarts } from "./diagnostics/readiness.ts";
import { type WriteContext, watchRelatedObjects } from "./related-objects.ts";
import { findCondition, getObjectsAt, getStringAt } from "./rules/fields.ts";
import { hasOnlyImageRestarts } from "./rules/pod.ts";
import type { SelectedRule } from "./rules/select.ts";
import { applyGracePeriod, type ReadinessStatus, type RelatedObjects, toFailed } from "./rules/status.ts";
import { hasTtlAfterFinished } from "./rules/workloads.ts";
import { type EndReason, tryWithTimeout, Wait, WatchedObject } from "./wait.ts";

/** The last hint of the error for a resource that is not ready. */
export const RETRY_HINT = "It remains in the state; the next `pulumi up` waits for it again.";
const RECREATE_HINT = "`pulumi up --refresh` creates it again.";
const DELETED = toFailed("it was deleted during the wait");
const DELETED_BY_TTL = toFailed(
  "it was deleted before its result was observed",
  "Increase its ttlSecondsAfterFinished.",
);
/** The kubelet detects container exits once per second, so a shorter wait has no restart to report. */
const MIN_RESTART_CHECK_SECONDS = 1;
/** Allows for whole-second timestamps, and for a cluster whose clock is behind. */
const CLOCK_SKEW_MS = 5000;

export interface WaitResult {
  /** The last observed state. */
  object: JsonObject;
  error?: ProviderError;
  /** Whether `error` is the timeout, as opposed to a failure or a cancellation. */
  isTimeout?: boolean;
}

interface ReadinessWaitOptions extends WriteContext {
  inputs: JsonObject;
  timeoutSeconds: number;
  rule: SelectedRule;
  /** Whether the object is a resource in the state, to which the hints for the next update apply. */
  isInState: boolean;
  statusIfDeleted: ReadinessStatus | undefined;
}

/** Waits for one written object to satisfy its rule, and reports the result. */
export class ReadinessWait {
  readonly #options: ReadinessWaitOptions;
  readonly #label: string;
  readonly #watched: WatchedObject;
  readonly #related: RelatedObjects;
  readonly #startTime = Date.now() - CLOCK_SKEW_MS;

  constructor(options: ReadinessWaitOptions) {
    this.#options = options;
    this.#label = formatObject(options.written);
    this.#watched = new WatchedObject(options.written);
    this.#related = { inputs: options.inputs, written: options.written };
  }

  async run(): Promise<WaitResult> {
    const { cluster, written, rule, call } = this.#options;
    const needsBackends = !rule.isCustom && written.kind === "Ingress";
    const initialStatus = this.#computeStatus(0);
    if (initialStatus.state !== "waiting" && !needsBackends) return this.#buildResult(initialStatus, "finished", 0, []);

    const wait = this.#startWait();
    const endReason = await wait.ended;
    const { elapsedSeconds } = wait;
    if (endReason === "timeout") await this.#watched.resync(cluster, call.signal);
    await this.#recoverFinalState();
    const lastStatus = this.#computeStatus(elapsedSeconds);
    const isInterrupted = this.#watched.isDeleted && lastStatus.state === "waiting";
    const status = (isInterrupted && this.#options.statusIfDeleted) || lastStatus;
    // A timeout within a grace period that would have ended in success is not a failure.
    const expiredStatus = applyGracePeriod(status);
    const isReady = expiredStatus.state === "ready" && endReason !== "cancelled" && !this.#watched.isDeleted;
    return this.#buildResult(isReady ? expiredStatus : status, endReason, elapsedSeconds, wait.diagnostics);
  }

  #computeStatus(elapsedSeconds: number): ReadinessStatus {
    return applyGracePeriod(this.#options.rule.computeStatus(this.#watched.object, this.#related), elapsedSeconds);
  }

  #startWait(): Wait {
    const { cluster, watches, timeoutSeconds, rule, call } = this.#options;
    const watched = this.#watched;
    const wait = new Wait({
      label: this.#label,
      timeoutSeconds,
      call,
      diagnose: async (signal) => {
        await watched.resync(cluster, signal);
        onChange();
        if (signal.aborted) return [];
        return diagnoseObject(watched.object, { cluster, since: this.#startTime, withLog: false, signal });
      },
    });
    let hasGraceTimer = false;
    const onChange = (): void => {
      const status = this.#computeStatus(wait.elapsedSeconds);
      if (status.state !== "waiting" || watched.isDeleted || watched.isReadForbidden) {
        wait.finish();
        return;
      }
      wait.progress = status.reason;
      if (!status.gracePeriod || hasGraceTimer) return;
      hasGraceTimer = true;
      wait.schedule((status.gracePeriod.seconds - wait.elapsedSeconds) * 1000, () => {
        hasGraceTimer = false;
        onChange();
      });
    };
    if (!rule.isCustom) watchRelatedObjects({ ...this.#options, related: this.#related, wait, onChange });
    onChange();
    watched.subscribe(watches, wait, onChange);
    return wait;
  }

  /** Fetches the final state of a Job that finished and was deleted by its TTL between two reads. */
  async #recoverFinalState(): Promise<void> {
    const { watches, written, call } = this.#options;
    const watched = this.#watched;
    if (!watched.isDeleted || !hasTtlAfterFinished(watched.object) || this.#computeStatus(0).state !== "waiting")
      return;
    const object = await tryWithTimeout(call.signal, (signal) => watches.fetchFinalState(written, signal));
    if (object) watched.handleEvent({ isDeleted: true, object });
  }

  async #buildResult(
    status: ReadinessStatus,
    endReason: EndReason,
    elapsedSeconds: number,
    lastDiagnostics: Diagnostic[],
  ): Promise<WaitResult> {
    const { cluster, rule, isInState, call } = this.#options;
    const { object, isDeleted, readErrors } = this.#watched;
    // An object that runs to completion can be deleted as soon as it has finished.
    const allowsDeletion = rule.isCustom || object.kind === "Job" || object.kind === "Pod";
    if (status.state === "ready" && (!isDeleted || allowsDeletion)) {
      await this.#reportWarnings(status.warning, elapsedSeconds);
      return { object };
    }
    const latest = await tryWithTimeout(call.signal, (signal) =>
      diagnoseObject(object, { cluster, since: this.#startTime, withLog: true, signal }),
    );
    const isInconclusive = latest === undefined || (latest.length === 0 && (isDeleted || readErrors.length > 0));
    const deletion = hasTtlAfterFinished(object) ? DELETED_BY_TTL : DELETED;
    const cause = status.state === "ready" || (isDeleted && status.state === "waiting") ? deletion : status;
    const [code, outcome] = classifyOutcome(cause.state === "failed" ? "failed" : endReason, elapsedSeconds);
    const stateHint = isDeleted ? RECREATE_HINT : RETRY_HINT;
    const error = createWaitError(`${this.#label} ${outcome}: ${cause.reason}.`, {
      code,
      diagnostics: isInconclusive ? lastDiagnostics : latest,
      readErrors,
      hints: [cause.hint, isInState ? stateHint : undefined],
    });
    return { object, error, isTimeout: endReason === "timeout" && cause.state !== "failed" };
  }

  /** Logs the rule's `warning`, a CRD that is missing from discovery, and container restarts during the wait. */
  async #reportWarnings(warning: string | undefined, elapsedSeconds: number): Promise<void> {
    const { object } = this.#watched;
    const { cluster, written, call } = this.#options;
    if (warning) call.report.warn("WaitSkipped", `${this.#label} ${warning}.`);
    const isEstablishedCrd = isCrd(object) && findCondition(object, "Established") !== undefined;
    if (
      isEstablishedCrd &&
      !(await tryWithTimeout(call.signal, (signal) => waitForDiscovery(cluster, object, signal)))
    ) {
      call.report.warn("NotReady", `${this.#label} is established, but API discovery does not list its kind yet.`);
    }
    if (elapsedSeconds < MIN_RESTART_CHECK_SECONDS || hasOnlyImageRestarts(written, object)) return;
    const restarts = await tryWithTimeout(call.signal, (signal) =>
      diagnoseRestarts(object, { cluster, since: this.#startTime, withLog: false, signal }),
    );
    if (!restarts?.length) return;
    const details = restarts.map((diagnostic) => diagnostic.message);
    call.report.warn("Restart", formatMessage(`${this.#label} is ready, but only after restarts.`, ...details));
  }
}

/** Returns the error code and the wording for a wait that ended without a ready object. */
function classifyOutcome(outcome: EndReason | "failed", elapsedSeconds: number): [ErrorCode, string] {
  if (outcome === "failed") return ["NotReady", "has failed"];
  if (outcome === "timeout") return ["NotReady", `is not ready after ${formatDuration(elapsedSeconds)}`];
  if (outcome === "cancelled") return ["Cancelled", "was not ready when the operation was cancelled"];
  return ["Forbidden", "cannot be awaited"];
}

/** Polls until API discovery lists each served version of `crd`. Discovery lags `Established`, and has no event. */
async function waitForDiscovery(cluster: Cluster, crd: JsonObject, signal: AbortSignal): Promise<true> {
  const kind = getStringAt(crd, "spec", "names", "kind");
  for (const { name } of getObjectsAt(crd, "spec", "versions").filter(({ served }) => served === true)) {
    const apiVersion = `${getStringAt(crd, "spec", "group")}/${name}`;
    for (let delayMs = 10; !(await cluster.findResource({ apiVersion, kind })); delayMs *= 2) {
      await sleep(delayMs, undefined, { signal });
    }
  }
  return true;
}
