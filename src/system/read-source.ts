import { createReadStream } from "node:fs";
import { setGlobalProxyFromEnv } from "node:http";
import { resolve } from "node:path";
import { unescape as percentDecode } from "node:querystring";
import { fileURLToPath } from "node:url";
import { redactor } from "../secrets/secret-set.ts";
import type { Json } from "../util/json.ts";
import { asAsset } from "../util/properties.ts";
import { getErrorMessage, ProviderError } from "../util/provider-error.ts";
import { createInputTooLargeError, MAX_TEXT_LENGTH } from "../yaml/read.ts";
import { decodeText } from "./files.ts";
import { isTransientStatus, retryDownload } from "./retry.ts";

/** The maximum time to wait for the response headers, and for each chunk of the body. */
const IDLE_TIMEOUT_MS = 60_000;

/** The codes with which `fetch` reports that the server closed the connection. */
const INTERRUPTION_CODES = ["ECONNRESET", "UND_ERR_SOCKET"];

/** A download that may succeed if it is retried. */
class TransientDownloadError extends ProviderError {}

/** Returns whether `location` has a URL scheme. A single letter before the colon is a Windows drive. */
export function isUrl(location: string): boolean {
  return /^[a-z][a-z\d+.-]+:\/\//i.test(location);
}

/** Formats a file path or URL for messages, without the credentials that a URL may contain. */
export function formatSourceName(location: string): string {
  return isUrl(location) ? redactUrl(location) : location;
}

/** Reads `location`, which is a URL or a path relative to the program's directory. Retries a transient failure. */
export function readBytes(location: string, signal: AbortSignal): Promise<Buffer> {
  const isTransient = (error: unknown): boolean => error instanceof TransientDownloadError;
  return retryDownload(() => readBytesOnce(location, signal), isTransient, signal);
}

async function readBytesOnce(location: string, signal: AbortSignal): Promise<Buffer> {
  const isRemote = isUrl(location) && !/^file:/i.test(location);
  const chunks: Uint8Array[] = [];
  let size = 0;
  try {
    const stream = isRemote
      ? downloadUrl(location, signal)
      : createReadStream(isUrl(location) ? fileURLToPath(location) : location, { signal, highWaterMark: 2 ** 20 });
    for await (const chunk of stream) {
      size += chunk.length;
      if (size > MAX_TEXT_LENGTH) throw createInputTooLargeError(formatSourceName(location));
      chunks.push(chunk);
    }
  } catch (error) {
    signal.throwIfAborted();
    throw error instanceof ProviderError ? error : toReadError(location, error as Error);
  }
  return Buffer.concat(chunks);
}

export async function readText(location: string, signal: AbortSignal): Promise<string> {
  return decodeText(await readBytes(location, signal), formatSourceName(location));
}

/** Returns the content of the asset `value` and its name for messages. `input` is the name of the input. */
export async function readAsset(
  value: Json | undefined,
  input: string,
  signal: AbortSignal,
): Promise<{ bytes: Buffer; source: string }> {
  const asset = asAsset(value);
  const hint = "Give a FileAsset, StringAsset or RemoteAsset.";
  if (!asset) throw new ProviderError(`${input} is not an asset.`, { code: "InvalidInput", hint });
  const location = asset.path ?? asset.uri;
  if (location === undefined) return { bytes: Buffer.from(asset.text ?? ""), source: input };
  return { bytes: await readBytes(location, signal), source: formatSourceName(location) };
}

function toReadError(location: string, cause: NodeJS.ErrnoException): ProviderError {
  const createError = (summary: string, hint: string): ProviderError =>
    new ProviderError(summary, { code: "FileSystemError", hint, cause });
  if (cause.code === "EISDIR") return createError(`${location} is a directory.`, "Name a file in it.");
  return cause.code === "ENOENT"
    ? createError(`the file ${location} does not exist.`, `Check the path; a relative one starts at ${resolve()}.`)
    : createError(`${location} cannot be read: ${getErrorMessage(cause)}`, "Check its path and permissions.");
}

/** Returns `url` without its user, password and query, any of which may be a credential. */
export function redactUrl(url: string): string {
  return url.replace(/(?<=:\/\/)[^/]*@/, "").replace(/\?.*/s, "");
}

/** Moves the user and password out of `location`, into the value of an `Authorization` header. */
export function splitCredentials(location: string): { url: string; authorization: string | undefined } {
  const [, scheme, userInfo, rest] = /^(https?:\/\/)([^/?#]*)@(.*)$/is.exec(location) ?? [];
  if (userInfo === undefined) return { url: location, authorization: undefined };
  const credentials = percentDecode(userInfo.includes(":") ? userInfo : `${userInfo}:`);
  redactor.add(credentials);
  return { url: `${scheme}${rest}`, authorization: `Basic ${Buffer.from(credentials).toString("base64")}` };
}

/** Yields the body of a successful GET of `location`. Follows redirects. */
async function* downloadUrl(location: string, signal: AbortSignal): AsyncGenerator<Uint8Array> {
  const createError = (reason: string, hint: string, isTransient = false, cause?: unknown): ProviderError => {
    const errorClass = isTransient ? TransientDownloadError : ProviderError;
    return new errorClass(`${redactUrl(location)} ${reason}`, { code: "DownloadFailed", hint, cause });
  };
  const { url, authorization } = splitCredentials(location);
  if (!/^https?:/i.test(url) || !URL.canParse(url)) {
    throw createError("is not an http or https URL.", "Give such a URL, or the path of a file.");
  }
  const controller = new AbortController();
  const timer = setTimeout(() => controller.abort(`no data for ${IDLE_TIMEOUT_MS / 1000} seconds`), IDLE_TIMEOUT_MS);
  try {
    const headers = authorization ? { authorization } : {};
    // The proxy environment variables apply to this request only: `fetch` selects its agent synchronously.
    const restoreAgents = setGlobalProxyFromEnv();
    const pendingResponse = fetch(url, { headers, signal: AbortSignal.any([signal, controller.signal]) });
    restoreAgents();
    const response = await pendingResponse;
    if (!response.ok) {
      const isTransient = isTransientStatus(response.status);
      const hint = isTransient ? "Try again later." : "Check the URL and its credentials.";
      throw createError(`returned ${`${response.status} ${response.statusText}`.trim()}.`, hint, isTransient);
    }
    timer.refresh();
    for await (const chunk of response.body ?? []) {
      timer.refresh();
      yield chunk;
    }
  } catch (error) {
    if (error instanceof ProviderError) throw error;
    const cause = ((error as Error).cause ?? error) as NodeJS.ErrnoException;
    // The message of this error is the proxy's URL, which may contain a password.
    const reason =
      cause.code === "ERR_PROXY_INVALID_CONFIG" ? "invalid proxy URL" : getErrorMessage(cause) || cause.code;
    const hint =
      "Check the URL, the network and the proxy environment variables. NODE_EXTRA_CA_CERTS adds a private CA.";
    throw createError(`could not be fetched: ${reason}`, hint, INTERRUPTION_CODES.includes(cause.code ?? ""), cause);
  } finally {
    clearTimeout(timer);
    controller.abort();
  }
}
