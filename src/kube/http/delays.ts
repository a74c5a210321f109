import type { Json } from "../../util/json.ts";
import { getAt } from "../../util/path.ts";
import type { AccessSettings, ApiRequest } from "../client.ts";
import type { Status } from "../errors.ts";

/** With the delays below, this covers about eight seconds of 5xx responses or connection resets. */
const MAX_RETRY_COUNT = 7;
const INITIAL_DELAY_MS = 100;
const MAX_DELAY_MS = 2000;
const MAX_REDIAL_DELAY_MS = 500;
/** The maximum total delay of one request after 429 and 5xx responses. */
const MAX_TOTAL_DELAY_MS = 120_000;

/** Invalid requests for which the API server returns 500. A retry would fail in the same way. */
const PERMANENT_ERROR_PATTERN =
  /failed to create typed (patch|live) object|failed to convert|too large|larger than max/;

/** The Go provider's defaults. One applies if only the other setting is set. */
const DEFAULT_QPS = 50;
const DEFAULT_BURST = 120;

/** The retry state of one request. Each `get...Delay` method returns milliseconds, or undefined for no retry. */
export class RetryPolicy {
  /** Whether an earlier attempt may have taken effect. */
  repeated = false;
  readonly #request: ApiRequest;
  readonly #maxRetryCount: number;
  #retryCount = 0;
  #dialCount = 0;
  #throttleCount = 0;
  #totalDelayMs = 0;

  /** If `isServerFailing`, another request has exhausted its retries, and this one is retried only once. */
  constructor(request: ApiRequest, isServerFailing: boolean) {
    this.#request = request;
    this.#maxRetryCount = isServerFailing ? 1 : MAX_RETRY_COUNT;
  }

  get isExhausted(): boolean {
    return this.#retryCount >= MAX_RETRY_COUNT;
  }

  /** There is no retry limit here: `Transport` enforces the connect timeout. */
  getRedialDelay(): number {
    return Math.min(MAX_REDIAL_DELAY_MS, getBackoffMs(this.#dialCount++));
  }

  getFailureDelay(mayHaveArrived: boolean): number | undefined {
    if (this.#retryCount >= this.#maxRetryCount || (mayHaveArrived && !isIdempotent(this.#request))) return undefined;
    this.repeated ||= mayHaveArrived;
    return getBackoffMs(this.#retryCount++);
  }

  getResponseDelay(statusCode: number, status: Status, retryAfter: string | undefined): number | undefined {
    if (statusCode === 429) {
      return this.#reserveDelay(Math.max(parseRetryAfter(retryAfter), getBackoffMs(this.#throttleCount++)));
    }
    const isTransient = [500, 502, 503, 504].includes(statusCode) && !PERMANENT_ERROR_PATTERN.test(status.message);
    if (!isTransient || this.#request.retryOn5xx === false) return undefined;
    const delayMs = this.getFailureDelay(true);
    return delayMs && this.#reserveDelay(Math.max(parseRetryAfter(retryAfter), delayMs));
  }

  #reserveDelay(delayMs: number): number | undefined {
    this.#totalDelayMs += delayMs;
    return this.#totalDelayMs <= MAX_TOTAL_DELAY_MS ? delayMs : undefined;
  }
}

/** Returns whether the request can change the cluster. A dry run cannot. */
export function isWrite({ method, query }: ApiRequest): boolean {
  return method !== "GET" && !query?.dryRun;
}

/** Only a create with a server-generated name is not idempotent: a retry could create a second object. */
function isIdempotent(request: ApiRequest): boolean {
  if (!isWrite(request) || request.method !== "POST") return true;
  const body = request.body as Json | undefined;
  return !getAt(body, "metadata", "generateName") || !!getAt(body, "metadata", "name");
}

/** Returns an exponential delay with jitter, so that requests that failed together are not retried together. */
function getBackoffMs(retryCount: number): number {
  return Math.min(MAX_DELAY_MS, INITIAL_DELAY_MS * 2 ** retryCount) * (1 - Math.random() / 4);
}

/** Converts a `Retry-After` header, which is in seconds or a date, to milliseconds. */
function parseRetryAfter(retryAfter = ""): number {
  return (/^\d+$/.test(retryAfter) ? Number(retryAfter) * 1000 : Date.parse(retryAfter) - Date.now()) || 0;
}

/**
 * Returns a function that reserves a token from a token bucket, and returns the delay in milliseconds until that token
 * is available. There is no limit if neither `qps` nor `burst` is set.
 */
export function createRateLimiter(
  { qps, burst }: AccessSettings,
  getTimeMs = (): number => performance.now(),
): () => number {
  if ((!qps && !burst) || (qps ?? 0) < 0) return () => 0;
  const tokensPerMs = (qps || DEFAULT_QPS) / 1000;
  const capacity = Math.max(1, burst || DEFAULT_BURST);
  let tokens = capacity;
  let refilledAtMs = getTimeMs();
  return () => {
    const nowMs = getTimeMs();
    tokens = Math.min(capacity, tokens + (nowMs - refilledAtMs) * tokensPerMs) - 1;
    refilledAtMs = nowMs;
    return Math.max(0, -tokens / tokensPerMs);
  };
}
