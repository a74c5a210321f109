import { createObjectChange, type ObjectChange } from "../../diff/impact/object-change.ts";
import type { JsonObject } from "../../util/json.ts";
import { getHookRef, getHooksForEvent, type HookEvent } from "./hook.ts";

/** An event that the update reaches, and the hooks among which it selects its own. */
export type HookStage = readonly [event: HookEvent, hooks: readonly JsonObject[]];

/** Returns a record for `evenkeel preview` for each hook that one of `stages` runs. */
export function describeHooks(stages: readonly HookStage[]): ObjectChange[] {
  const records = new Map<JsonObject, ObjectChange>();
  for (const [event, hooks] of stages) {
    for (const hook of getHooksForEvent(event, hooks)) {
      const record = records.getOrInsertComputed(hook, () => createObjectChange(getHookRef(hook), "run"));
      record.impact.push({ type: "hook", event });
    }
  }
  return [...records.values()];
}
