import { setTimeout as sleep } from "node:timers/promises";

const MAX_DELAY_MS = 2000;
const INITIAL_DOWNLOAD_DELAY_MS = 500;
const MAX_DOWNLOAD_ATTEMPT_COUNT = 4;

/** The options of `retryWithBackoff`. */
export interface BackoffOptions {
  initialDelayMs: number;
  signal: AbortSignal | undefined;
  /** Whether to retry, `delayMs` from now, after attempt number `attemptCount` has failed with `error`. */
  shouldRetry(error: unknown, next: { attemptCount: number; delayMs: number }): boolean;
}

/** Calls `operation` until it succeeds, with exponential backoff. Throws the first error that is not retried. */
export async function retryWithBackoff<T>(operation: () => Promise<T>, options: BackoffOptions): Promise<T> {
  const { initialDelayMs, signal, shouldRetry } = options;
  for (let attemptCount = 1; ; attemptCount++) {
    try {
      return await operation();
    } catch (error) {
      const delayMs = Math.min(initialDelayMs * 2 ** (attemptCount - 1), MAX_DELAY_MS);
      if (!shouldRetry(error, { attemptCount, delayMs })) throw error;
      await sleep(delayMs, undefined, { signal });
    }
  }
}

/** Whether a later download may succeed after the HTTP status `code`. GitHub returns 618 for an expired redirect. */
export function isTransientStatus(code: number): boolean {
  return code === 408 || code === 429 || code >= 500;
}

/** Calls `download`, and retries it a few times while it fails with an error that `isTransient` accepts. */
export function retryDownload<T>(
  download: () => Promise<T>,
  isTransient: (error: unknown) => boolean,
  signal: AbortSignal | undefined,
): Promise<T> {
  return retryWithBackoff(download, {
    initialDelayMs: INITIAL_DOWNLOAD_DELAY_MS,
    signal,
    shouldRetry: (error, { attemptCount }) => attemptCount < MAX_DOWNLOAD_ATTEMPT_COUNT && isTransient(error),
  });
}
