import type { IncomingHttpHeaders } from "node:http";
import { promisify } from "node:util";
import { asString, isObject, type JsonObject } from "../../util/json.ts";
import { getErrorMessage, ProviderError } from "../../util/provider-error.ts";
import { createConnectionError, type Status } from "../errors.ts";

const MAX_BODY_BYTES = 256 * 2 ** 20;
const MAX_EXCERPT_LENGTH = 200;

export const CHECK_ADDRESS_HINT =
  "Something other than the API server may have responded. Check the kubeconfig's server, and any gateway in between.";

export interface HttpResponse {
  statusCode: number;
  headers: IncomingHttpHeaders;
  /** The caller must consume it. Throws `RequestInterruptedError` if it is truncated. */
  body: AsyncIterable<Buffer>;
}

/** The connection failed during a request. `mayHaveArrived` is false if the server cannot have processed it. */
export class RequestInterruptedError extends Error {
  readonly mayHaveArrived: boolean;

  constructor(cause: unknown, mayHaveArrived = true) {
    super(formatNetworkError(cause), { cause });
    this.mayHaveArrived = mayHaveArrived;
  }
}

const REASON_BY_ERROR_CODE: Record<string, string> = {
  ECONNREFUSED: "the connection was refused",
  ECONNRESET: "the connection was reset",
  EPIPE: "the connection was reset",
  ENOTFOUND: "its host name was not found in DNS",
  EAI_AGAIN: "the DNS lookup of its host name failed",
  ETIMEDOUT: "the connection timed out",
  EHOSTUNREACH: "there is no route to it",
  ENETUNREACH: "there is no route to it",
};

/** Returns the Node error code of `error`, such as `ECONNRESET`, or an empty string. */
export function getErrorCode(error: unknown): string {
  return String((error as NodeJS.ErrnoException | undefined)?.code ?? "");
}

export function formatNetworkError(error: unknown): string {
  return REASON_BY_ERROR_CODE[getErrorCode(error)] ?? (getErrorMessage(error) || getErrorCode(error));
}

function createTooLargeError(maxBytes: number): ProviderError {
  return new ProviderError(`the server's response is larger than ${maxBytes / 2 ** 20} MiB.`, {
    code: "LimitExceeded",
    hint: CHECK_ADDRESS_HINT,
  });
}

/** Reads the response body, and decompresses gzip. Throws if it exceeds `maxBytes`, before or after decompression. */
export async function readResponseText({ headers, body }: HttpResponse, maxBytes = MAX_BODY_BYTES): Promise<string> {
  const chunks: Buffer[] = [];
  let byteCount = 0;
  for await (const chunk of body) {
    byteCount += chunk.length;
    if (byteCount > maxBytes) throw createTooLargeError(maxBytes);
    chunks.push(chunk);
  }
  const bytes = Buffer.concat(chunks, byteCount);
  if (headers["content-encoding"] !== "gzip" || byteCount === 0) return bytes.toString();
  const { gunzip } = await import("node:zlib");
  try {
    return (await promisify(gunzip)(bytes, { maxOutputLength: maxBytes, chunkSize: 2 ** 18 })).toString();
  } catch (error) {
    throw error instanceof RangeError ? createTooLargeError(maxBytes) : new RequestInterruptedError(error);
  }
}

/** Yields each complete line of the response body. Data after the last line break is truncated, and is dropped. */
export async function* readLines({ body }: HttpResponse): AsyncIterable<string> {
  let parts: Buffer[] = [];
  let byteCount = 0;
  for await (const chunk of body) {
    let start = 0;
    for (let end = chunk.indexOf(10); end >= 0; start = end + 1, end = chunk.indexOf(10, start)) {
      yield Buffer.concat([...parts, chunk.subarray(start, end)]).toString();
      parts = [];
      byteCount = 0;
    }
    parts.push(chunk.subarray(start));
    byteCount += chunk.length - start;
    if (byteCount > MAX_BODY_BYTES) throw createTooLargeError(MAX_BODY_BYTES);
  }
}

/** Parses a JSON object, or returns undefined. The parser's error is dropped, since it may quote a secret. */
export function tryParseObject(body: string): JsonObject | undefined {
  try {
    const value: unknown = JSON.parse(body);
    return isObject(value) ? value : undefined;
  } catch {
    return undefined;
  }
}

/** Parses the response `body` of a request for `path`. Throws unless it is a JSON object. */
export function parseObject(body: string, path: string): JsonObject {
  const object = tryParseObject(body);
  if (object) return object;
  throw createUnexpectedResponseError(path);
}

export function createUnexpectedResponseError(path: string): ProviderError {
  return createConnectionError(`the response to ${path} is not a Kubernetes API response.`, CHECK_ADDRESS_HINT);
}

/** Parses an error response. If `body` is not a `Status`, returns an excerpt of it, with an empty `reason`. */
export function parseStatus(body: string): Status {
  const object = tryParseObject(body);
  if (object?.kind === "Status") return asStatus(object);
  const excerpt = body
    .slice(0, 4096)
    .replace(/<[^<>]*>/g, " ")
    .replace(/[\s\p{Cc}]+/gu, " ")
    .trim();
  return { reason: "", message: excerpt.slice(0, MAX_EXCERPT_LENGTH) || "(empty response body)" };
}

export function asStatus({ reason, message, details }: JsonObject): Status {
  return {
    reason: asString(reason) || "Unknown",
    message: asString(message) ?? "",
    ...(isObject(details) && { details }),
  };
}

/** Returns the messages of the `Warning` headers. Each has the form `299 - "message"`; Node joins them with commas. */
export function parseWarnings({ warning }: IncomingHttpHeaders): string[] {
  if (!warning) return [];
  const matches = Buffer.from(warning, "latin1")
    .toString()
    .matchAll(/299 \S+ "((?:[^"\\]|\\.)*)"/g);
  return Array.from(matches, ([, message = ""]) => message.replace(/\\(.)/g, "$1"));
}
