import type { JsonObject } from "../../util/json.ts";

interface ReadyStatus {
  state: "ready";
  /** A warning to log. It completes the sentence "Deployment shop/web ...". */
  warning?: string | undefined;
}

interface FailedStatus {
  state: "failed";
  reason: string;
  hint?: string | undefined;
}

export interface WaitingStatus {
  state: "waiting";
  /** The unmet requirement, as a clause: `0 of 3 Pods are available`. */
  reason: string;
  /** The user's next step if the wait times out. */
  hint?: string | undefined;
  /** Ends the wait before its timeout: `result` replaces this status once the wait has lasted `seconds`. */
  gracePeriod?: { seconds: number; result: ReadyStatus | FailedStatus };
}

export type ReadinessStatus = ReadyStatus | WaitingStatus | FailedStatus;

/** The Pods behind a Service, by name. */
export interface ServiceEndpoints {
  readyTargets: ReadonlySet<string>;
  allTargets: ReadonlySet<string>;
}

/** The inputs of a rule other than the live object. A property is undefined until it has been observed. */
export interface RelatedObjects {
  inputs?: JsonObject;
  /** The API server's response to the write that started the wait. */
  written?: JsonObject;
  /** A Service's endpoints, if they reflect its current selector. */
  endpoints?: ServiceEndpoints | undefined;
  /** Whether this deployment has written a workload whose Pods the Service selects. */
  expectsPods?: boolean;
  /** The backend Services of an Ingress that are not known to exist. */
  missingServices?: Set<string>;
  storageClass?: JsonObject | undefined;
}

export type ReadinessRule = (live: JsonObject, related: RelatedObjects) => ReadinessStatus;

export function toReady(warning?: string): ReadyStatus {
  return { state: "ready", warning };
}

export function toWaiting(reason: string, hint?: string): WaitingStatus {
  return { state: "waiting", reason, hint };
}

export function toFailed(reason: string, hint?: string): FailedStatus {
  return { state: "failed", reason, hint };
}

export const STALE_GENERATION: WaitingStatus = toWaiting("its controller has not observed the latest generation");

/** Returns the result of the grace period of `status` if it has expired after `elapsedSeconds`, and else `status`. */
export function applyGracePeriod(status: ReadinessStatus, elapsedSeconds: number = Infinity): ReadinessStatus {
  const gracePeriod = status.state === "waiting" && status.gracePeriod;
  return gracePeriod && elapsedSeconds >= gracePeriod.seconds ? gracePeriod.result : status;
}
