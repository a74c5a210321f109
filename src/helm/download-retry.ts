import { isTransientStatus, retryDownload } from "../system/retry.ts";
import { HelmError, type HelmOptions } from "./helm.ts";

/** How Helm reports the HTTP status of a chart repository, and of an OCI registry. */
const HTTP_STATUS = /(?:failed to fetch \S+ :|status code) (\d{3})\b/g;
const INTERRUPTED_CONNECTION = /connection reset by peer|unexpected EOF|": EOF\b|stream error: /;

/** Calls `download`, which runs Helm, and retries it after a transient HTTP status or an interrupted connection. */
export function retryHelmDownload<T>(download: () => Promise<T>, { signal }: HelmOptions): Promise<T> {
  return retryDownload(download, isTransientError, signal);
}

function isTransientError(error: unknown): boolean {
  if (!(error instanceof HelmError)) return false;
  // `helm dependency` prints why it could not fetch an index only to stdout.
  const output = `${error.message}\n${error.stdout}`;
  const hasTransientStatus = output.matchAll(HTTP_STATUS).some(([, code]) => isTransientStatus(Number(code)));
  return hasTransientStatus || INTERRUPTED_CONNECTION.test(output);
}
