import { setTimeout as sleep } from "node:timers/promises";

const INITIAL_DELAY_MS = 20;
const MAX_DELAY_MS = 250;

/**
 * Calls `poll` until it returns a truthy value, and returns that value.
 * Throws with `description` after `timeoutMs`.
 */
export async function waitUntil<T>(
  description: string,
  poll: () => T | Promise<T>,
  timeoutMs = 120_000,
): Promise<Exclude<NonNullable<T>, false>> {
  const deadline = Date.now() + timeoutMs;
  for (let delayMs = INITIAL_DELAY_MS; ; delayMs = Math.min(delayMs * 1.5, MAX_DELAY_MS)) {
    const result = await poll();
    if (result) return result as Exclude<NonNullable<T>, false>;
    if (Date.now() > deadline) throw new Error(`Timed out after ${timeoutMs / 1000} s waiting for ${description}.`);
    await sleep(delayMs);
  }
}
