import { setTimeout as sleep } from "node:timers/promises";

const IDLE_MS = 150;

/**
 * The engine does not tell a provider a resource's dependencies. It does check a dependent only after the step of its
 * dependency has returned, and any other resource as soon as it can. So a step that returns only once the engine is
 * idle separates the two: every dependent is checked after it, and few others are.
 */
export class EngineActivity {
  #activeCallCount = 0;
  #lastCallTime = -Infinity;

  /** Runs `call`, a Check or a Diff. */
  async track<T>(call: () => Promise<T>): Promise<T> {
    this.#activeCallCount++;
    try {
      return await call();
    } finally {
      this.#activeCallCount--;
      this.#lastCallTime = performance.now();
    }
  }

  /** Resolves once no Check or Diff has run for `IDLE_MS`. */
  async waitUntilIdle(): Promise<void> {
    const getRemainingMs = (): number =>
      this.#activeCallCount > 0 ? IDLE_MS : this.#lastCallTime + IDLE_MS - performance.now();
    while (getRemainingMs() > 0) await sleep(getRemainingMs());
  }
}
