import { setTimeout as sleep } from "node:timers/promises";
import { getObjectRef, getUid } from "../kinds/object.ts";
import type { Cluster } from "../kube/cluster.ts";
import { isRbacForbidden } from "../kube/errors.ts";
import type { Call } from "../pulumi/call.ts";
import { raceAbortSignal } from "../util/async.ts";
import type { JsonObject } from "../util/json.ts";
import { getErrorMessage, ProviderError } from "../util/provider-error.ts";
import type { Diagnostic } from "./diagnostics/diagnostic.ts";
import { readObject } from "./queries.ts";
import { getResourceVersion, isVersionAtMost, toWatchEvent, type WatchEvent, type WatchPool } from "./shared-watch.ts";

/** Each status message makes the engine redraw, and a wait that is shorter than this shows none. */
const STATUS_INTERVAL_MS = 1000;
// The interval between diagnoses grows with the duration of the wait.
const MIN_DIAGNOSIS_INTERVAL_MS = 3000;
const MAX_DIAGNOSIS_INTERVAL_MS = 10_000;
// How long one diagnosis occupies the queue. The maximum keeps a hung request from blocking other waits.
const MIN_QUEUE_SLOT_MS = 50;
const MAX_QUEUE_SLOT_MS = 1000;
const DIAGNOSIS_TIMEOUT_MS = 10_000;
const RESUBSCRIBE_DELAY_MS = 1000;
const MAX_TIMER_DELAY_MS = 2 ** 31 - 1;

export type EndReason = "finished" | "timeout" | "cancelled";

interface WaitOptions {
  /** The awaited object, such as `Deployment shop/web`. */
  label: string;
  timeoutSeconds: number;
  call: Call;
  /** Called periodically while the wait lasts. */
  diagnose(signal: AbortSignal): Promise<Diagnostic[]>;
}

/** Runs the diagnoses of all waits one at a time, so their request rate drops when the API server is slow. */
let diagnosisQueue: Promise<unknown> = Promise.resolve();

/** The timers of one wait, and the status messages and warnings that it logs. */
export class Wait {
  readonly ended: Promise<EndReason>;
  /** The result of the latest diagnosis. */
  diagnostics: Diagnostic[] = [];
  /** What the wait is waiting for, for the status message. */
  progress = "";
  readonly #options: WaitOptions;
  readonly #startTime = performance.now();
  readonly #controller = new AbortController();
  readonly #timers = new Set<NodeJS.Timeout>();
  readonly #warnedKeys = new Set<string>();
  #statusMessage = "";

  constructor(options: WaitOptions) {
    this.#options = options;
    const { signal, report } = options.call;
    const cancel = (): void => this.#controller.abort("cancelled");
    this.ended = new Promise((resolve) => {
      this.signal.addEventListener("abort", () => {
        signal.removeEventListener("abort", cancel);
        for (const timer of this.#timers) clearTimeout(timer);
        if (this.#statusMessage) report.status("");
        resolve(this.signal.reason);
      });
    });
    signal.addEventListener("abort", cancel);
    this.schedule(options.timeoutSeconds * 1000, () => this.#controller.abort("timeout"));
    this.schedule(STATUS_INTERVAL_MS, () => this.#reportStatus());
    this.schedule(MIN_DIAGNOSIS_INTERVAL_MS, () => this.#enqueueDiagnosis());
    if (signal.aborted) cancel();
  }

  /** Aborts when the wait ends, for any reason. */
  get signal(): AbortSignal {
    return this.#controller.signal;
  }

  get elapsedSeconds(): number {
    return (performance.now() - this.#startTime) / 1000;
  }

  finish(): void {
    this.#controller.abort("finished");
  }

  /** Calls `callback` after `delayMs`, unless the wait ends first. */
  schedule(delayMs: number, callback: () => void): void {
    if (this.signal.aborted) return;
    const onTimeout = (): void => {
      this.#timers.delete(timer);
      callback();
    };
    const timer = setTimeout(onTimeout, Math.min(delayMs, MAX_TIMER_DELAY_MS));
    this.#timers.add(timer);
  }

  #reportStatus(): void {
    const cause = this.diagnostics[0]?.message.split("\n")[0];
    const message = `Waiting: ${this.progress}${cause ? `. ${cause}` : ""}`;
    if (message !== this.#statusMessage) this.#options.call.report.status(message);
    this.#statusMessage = message;
    this.schedule(STATUS_INTERVAL_MS, () => this.#reportStatus());
  }

  #enqueueDiagnosis(): void {
    const delay = (delayMs: number): Promise<void> => sleep(delayMs, undefined, { ref: false });
    diagnosisQueue = diagnosisQueue.then(async () => {
      if (this.signal.aborted) return;
      await Promise.all([delay(MIN_QUEUE_SLOT_MS), Promise.race([this.#runDiagnosis(), delay(MAX_QUEUE_SLOT_MS)])]);
    });
  }

  async #runDiagnosis(): Promise<void> {
    const { label, call, diagnose } = this.#options;
    const diagnostics = await tryWithTimeout(this.signal, diagnose);
    if (this.signal.aborted) return;
    this.diagnostics = diagnostics ?? this.diagnostics;
    for (const diagnostic of this.diagnostics) {
      const key = diagnostic.deduplicationKey;
      if (key === undefined || this.#warnedKeys.has(key)) continue;
      this.#warnedKeys.add(key);
      call.report.warn("NotReady", `${label} is not ready yet. ${diagnostic.message}`);
    }
    const delayMs = Math.min(Math.max(this.elapsedSeconds * 100, MIN_DIAGNOSIS_INTERVAL_MS), MAX_DIAGNOSIS_INTERVAL_MS);
    this.schedule(delayMs, () => this.#enqueueDiagnosis());
  }
}

/**
 * Calls `operation` with a signal that aborts with `signal` or after `DIAGNOSIS_TIMEOUT_MS`. Returns undefined on any
 * error, because a diagnosis must not delay or replace the result that it explains.
 */
export async function tryWithTimeout<T>(
  signal: AbortSignal,
  operation: (signal: AbortSignal) => Promise<T>,
): Promise<T | undefined> {
  if (signal.aborted) return undefined;
  const controller = new AbortController();
  const timer = setTimeout(() => controller.abort(), DIAGNOSIS_TIMEOUT_MS);
  try {
    return await raceAbortSignal(operation(AbortSignal.any([signal, controller.signal])), signal);
  } catch {
    return undefined;
  } finally {
    clearTimeout(timer);
  }
}

/** The last observed state of an awaited object. An object with the same name and another UID counts as a deletion. */
export class WatchedObject {
  object: JsonObject;
  isDeleted = false;
  #readError: unknown;

  constructor(object: JsonObject) {
    this.object = object;
  }

  get isReadForbidden(): boolean {
    return isRbacForbidden(this.#readError);
  }

  /** A line for the error message if the last read failed, in which case `object` may be stale. */
  get readErrors(): string[] {
    const error = this.#readError;
    if (error === undefined) return [];
    return [`It could not be read: ${error instanceof ProviderError ? error.summary : getErrorMessage(error)}`];
  }

  /** Calls `onChange` after each event or failed read, until `wait` ends. */
  subscribe(watches: WatchPool, wait: Wait, onChange: () => void): void {
    const onError = (error: unknown): void => {
      this.#readError = error;
      onChange();
    };
    const onEvent = (event: WatchEvent): void => {
      this.handleEvent(event);
      onChange();
    };
    const sinceVersion = getResourceVersion(this.object);
    watches
      .subscribe({ ref: getObjectRef(this.object), sinceVersion, signal: wait.signal, onEvent, onError })
      .catch((error) => {
        onError(error);
        wait.schedule(RESUBSCRIBE_DELAY_MS, () => this.subscribe(watches, wait, onChange));
      });
  }

  /** Reads the object from the API server, because a proxy can keep a broken watch open. Never rejects. */
  async resync(cluster: Cluster, signal: AbortSignal): Promise<void> {
    await tryWithTimeout(signal, async (timeoutSignal) => {
      try {
        const object = await readObject(cluster, getObjectRef(this.object), timeoutSignal);
        if (!signal.aborted) this.handleEvent(toWatchEvent(object));
      } catch (error) {
        if (!signal.aborted) this.#readError = timeoutSignal.aborted ? "the request timed out." : error;
      }
    });
  }

  handleEvent({ isDeleted, object }: WatchEvent): void {
    const uid = getUid(this.object);
    const isSameObject = object !== undefined && (uid === undefined || getUid(object) === uid);
    if (isSameObject && !isVersionAtMost(getResourceVersion(object), getResourceVersion(this.object))) {
      this.object = object;
    }
    this.isDeleted ||= isDeleted || !isSameObject;
    this.#readError = undefined;
  }
}
