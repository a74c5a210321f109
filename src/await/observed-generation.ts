import type { Call } from "../pulumi/call.ts";
import type { JsonObject } from "../util/json.ts";
import { type ReadinessRule, STALE_GENERATION, toReady } from "./rules/status.ts";
import { hasStaleStatus } from "./rules/workloads.ts";
import type { Waiter } from "./waiter.ts";

/** Waits until the controller of the workload `written` has observed that write, and returns the live object. */
export async function waitForObservedGeneration(
  waiter: Waiter,
  written: JsonObject,
  timeoutSeconds: number | undefined,
  call: Call,
): Promise<JsonObject> {
  const rule: ReadinessRule = (live) => (hasStaleStatus(live) ? STALE_GENERATION : toReady());
  const { object, error } = await waiter.waitForReady(written, { inputs: {}, timeoutSeconds, rule }, call);
  if (error) throw error;
  return object;
}
