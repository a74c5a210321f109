import { setTimeout as sleep } from "node:timers/promises";
import { raceAbortSignal } from "../../util/async.ts";
import type { ProviderError } from "../../util/provider-error.ts";
import { toYamlSafeJson } from "../../yaml/write.ts";
import type { AccessSettings, ApiRequest, ApiResponse } from "../client.ts";
import { type Credential, CredentialCache } from "../credentials.ts";
import {
  ApiError,
  ClusterUnreachableError,
  createConnectionError,
  createUnreachableError,
  type Status,
} from "../errors.ts";
import type { Endpoint, User } from "../kubeconfig/entries.ts";
import { RetryableDialError } from "./channel.ts";
import { createRateLimiter, isWrite, RetryPolicy } from "./delays.ts";
import {
  CHECK_ADDRESS_HINT,
  createUnexpectedResponseError,
  getErrorCode,
  type HttpResponse,
  parseStatus,
  parseWarnings,
  RequestInterruptedError,
  readLines,
  readResponseText,
} from "./response.ts";
import { createTlsError, isTlsError, Transport } from "./transport.ts";

const USER_AGENT = `pulumi-kubernetes/4.35.1 (${process.platform}/${process.arch}) evenkeel`;
const UNCONFIRMED_WRITE_HINT = "The write may have been made: inspect the object, then run the update again.";
const MAX_REDIRECT_COUNT = 3;
/** The API server times out a request after one minute, but a gateway may hold it indefinitely. */
const DEFAULT_TIMEOUT_MS = 300_000;

/** `text` is the body. It is empty for a successful streaming response, whose `body` is still unread. */
type AttemptResult = HttpResponse & { text: string };

/** Sends authenticated requests to one server, with rate limiting, retries and same-origin redirects. */
export class HttpClient {
  readonly #endpoint: Endpoint;
  readonly #credentials: CredentialCache;
  readonly #transport: Transport;
  readonly #reserveToken: () => number;
  readonly #timeoutMs: number;
  /** Whether a request has exhausted its retries, with no response below 500 since then. */
  #isServerFailing = false;

  constructor(endpoint: Endpoint, user: User, settings: AccessSettings) {
    this.#endpoint = endpoint;
    this.#timeoutMs = Math.min(2 ** 31 - 1, Math.max(0, settings.timeoutSeconds ?? 0) * 1000 || DEFAULT_TIMEOUT_MS);
    this.#credentials = new CredentialCache(user, endpoint);
    this.#transport = new Transport(endpoint, this.#timeoutMs);
    this.#reserveToken = createRateLimiter(settings);
  }

  async request(request: ApiRequest): Promise<ApiResponse> {
    const retryPolicy = new RetryPolicy(request, this.#isServerFailing);
    const { statusCode, headers, text } = await this.#sendWithRetries(request, retryPolicy, false);
    return { status: statusCode, text, warnings: parseWarnings(headers), repeated: retryPolicy.repeated };
  }

  /** Yields the lines of a streaming response, until the server or a network error ends it. */
  async *streamLines(request: ApiRequest): AsyncIterable<string> {
    const response = await this.#sendWithRetries(request, new RetryPolicy(request, this.#isServerFailing), true);
    try {
      yield* readLines(response);
    } catch (error) {
      if (!(error instanceof RequestInterruptedError)) throw error;
    }
    request.signal?.throwIfAborted();
  }

  async #sendWithRetries(request: ApiRequest, retryPolicy: RetryPolicy, isStreaming: boolean): Promise<AttemptResult> {
    const { signal } = request;
    let url = buildUrl(this.#endpoint.server, request);
    let redirectCount = 0;
    let hasRefreshedCredential = false;
    for (let delayMs: number | undefined = 0; ;) {
      delayMs += isStreaming ? 0 : this.#reserveToken();
      if (delayMs > 0) await sleep(delayMs, undefined, { signal }).catch(() => {});
      signal?.throwIfAborted();
      const credential = await raceAbortSignal(this.#credentials.getCredential(), signal);
      let result: AttemptResult;
      try {
        result = await this.#sendOnce(request, url, credential, isStreaming);
      } catch (error) {
        signal?.throwIfAborted();
        this.#isServerFailing ||= retryPolicy.isExhausted;
        delayMs = this.#getRetryDelay(error, request, retryPolicy);
        continue;
      }
      const { statusCode, headers } = result;
      this.#isServerFailing = statusCode >= 500 && (this.#isServerFailing || retryPolicy.isExhausted);
      delayMs = 0;
      if (statusCode < 300) return result;
      if (statusCode < 400 && headers.location) {
        url = resolveRedirect(url, headers.location, request.method === "GET" || statusCode >= 307, ++redirectCount);
      } else if (statusCode === 401 && !hasRefreshedCredential && this.#credentials.invalidate(credential)) {
        hasRefreshedCredential = true;
      } else {
        const status = parseStatus(result.text);
        delayMs = retryPolicy.getResponseDelay(statusCode, status, headers["retry-after"]);
        if (delayMs !== undefined) continue;
        throw new ApiError(statusCode, status, retryPolicy.repeated, this.#getHint(statusCode, status, request));
      }
    }
  }

  #sendOnce(request: ApiRequest, url: URL, credential: Credential, isStreaming: boolean): Promise<AttemptResult> {
    const { method, signal, accept = "application/json", contentType = "application/json" } = request;
    // The API server parses a server-side apply as YAML.
    const body = request.body === undefined ? undefined : Buffer.from(toYamlSafeJson(request.body));
    const headers = {
      accept,
      "user-agent": USER_AGENT,
      ...(!isStreaming && !this.#endpoint.disableCompression && { "accept-encoding": "gzip" }),
      ...(body && { "content-type": contentType, "content-length": body.length }),
      ...credential.headers,
    };
    return this.#transport.withChannel(credential.certificate, signal, async (channel) => {
      const timeoutController = new AbortController();
      const timer = setTimeout(() => timeoutController.abort(), this.#timeoutMs);
      try {
        const requestSignal = signal ? AbortSignal.any([signal, timeoutController.signal]) : timeoutController.signal;
        const path = url.pathname + url.search;
        const response = await channel.send({ method, path, headers, body, signal: requestSignal });
        const isSuccess = response.statusCode < 300;
        // A gateway's login page must not be mistaken for a successful write.
        const isHtmlPage = isSuccess && response.headers["content-type"]?.startsWith("text/html");
        const text = isStreaming && isSuccess && !isHtmlPage ? "" : await readResponseText(response, request.maxBytes);
        if (isHtmlPage) throw createUnexpectedResponseError(request.path);
        return { ...response, text };
      } catch (error) {
        if (!timeoutController.signal.aborted) throw error;
        const summary = `the cluster at ${this.#endpoint.server} did not respond within ${this.#timeoutMs / 1000} s.`;
        if (isWrite(request)) throw createUnconfirmedWriteError(summary, error);
        throw createConnectionError(summary, "Try again, or raise the provider's kubeClientSettings.timeout.");
      } finally {
        clearTimeout(timer);
      }
    });
  }

  /** Returns the delay in milliseconds before `request` is retried after `error`. Throws if it is not retried. */
  #getRetryDelay(error: unknown, request: ApiRequest, retryPolicy: RetryPolicy): number {
    if (error instanceof RetryableDialError) return retryPolicy.getRedialDelay();
    if (error instanceof ClusterUnreachableError && retryPolicy.repeated && isWrite(request)) {
      throw createUnconfirmedWriteError(error.summary, error);
    }
    if (!(error instanceof RequestInterruptedError)) throw error;
    const peer = `the cluster at ${this.#endpoint.server}`;
    // With TLS 1.3, the server rejects a client certificate only after the handshake.
    if (isTlsError(error.cause) && /CERT|_CA$/.test(getErrorCode(error.cause))) throw createTlsError(peer, error.cause);
    const delayMs = retryPolicy.getFailureDelay(error.mayHaveArrived);
    if (delayMs !== undefined) return delayMs;
    const summary = `${peer} did not respond: ${error.message}.`;
    if (isWrite(request)) throw createUnconfirmedWriteError(summary, error);
    throw createUnreachableError(summary, error);
  }

  #getHint(statusCode: number, { reason }: Status, request: ApiRequest): string | undefined {
    const { server } = this.#endpoint;
    if (statusCode === 401) return `${server} rejected the credentials. Re-authenticate, or get a new kubeconfig.`;
    if (statusCode === 429) return "Try again later, or lower the provider's kubeClientSettings.qps.";
    if ((statusCode === 502 || statusCode === 504) && isWrite(request)) return UNCONFIRMED_WRITE_HINT;
    return reason === "" ? `${CHECK_ADDRESS_HINT} The address is ${server}.` : undefined;
  }
}

/** Not a `ClusterUnreachableError`, from which callers may infer that the write had no effect. */
function createUnconfirmedWriteError(summary: string, cause: unknown): ProviderError {
  return createConnectionError(summary, UNCONFIRMED_WRITE_HINT, cause);
}

function buildUrl(server: string, { path, query = {} }: ApiRequest): URL {
  const url = new URL(server + path);
  for (const [name, value] of Object.entries(query)) if (value !== undefined) url.searchParams.append(name, value);
  return url;
}

/** Returns the URL to follow. Throws for another origin, so that no credential or object is sent to another host. */
function resolveRedirect(from: URL, location: string, keepsMethod: boolean, redirectCount: number): URL {
  const target = URL.parse(location, from.href);
  if (target?.origin === from.origin && keepsMethod && redirectCount <= MAX_REDIRECT_COUNT) return target;
  const destination = target ? target.origin + target.pathname : "an invalid address";
  const summary = `${from.origin} redirects to ${destination}, and the request does not follow it there.`;
  const hint = "If the cluster has moved, correct the kubeconfig's server. If that is a login page, re-authenticate.";
  throw createConnectionError(summary, hint);
}
