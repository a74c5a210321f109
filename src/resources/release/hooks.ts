import { flattenLists } from "../../apply/documents.ts";
import { applyDefaultNamespace } from "../../apply/scope.ts";
import type { HookEvent } from "../../helm/hooks/hook.ts";
import { type HookRun, HookRunner } from "../../helm/hooks/runner.ts";
import { formatObject } from "../../kinds/object.ts";
import type { JsonObject } from "../../util/json.ts";
import type { Release } from "./release.ts";

/** Runs those of the rendered `hooks` that have `event`, and calls `onRun` after each. Throws `HookFailed`. */
export async function runReleaseHooks(
  release: Release,
  event: HookEvent,
  hooks: JsonObject[],
  onRun: (hook: JsonObject, run: HookRun) => void,
): Promise<void> {
  const { id, namespace, session, timeoutSeconds, call } = release;
  const resolveObjects = (hook: JsonObject): Promise<JsonObject[]> => {
    const objects = flattenLists({ object: hook, source: formatObject(hook) }).map(({ object }) => object);
    return applyDefaultNamespace(objects, namespace, session);
  };
  const settings = { id, timeoutSeconds, resolveObjects, onRun };
  await new HookRunner(session.cluster, await session.getWaiter(), call, settings).runHooks(event, hooks);
}
