// A chart may render one object twice: as an ordinary object, and as a hook that other hooks need before that object
// exists. A ServiceAccount is the usual case. Helm replaces the one with the other, but a child must keep its object.

import type { RenderedObject } from "../helm/chart.ts";
import { formatHook } from "../helm/hooks/hook.ts";
import { getHookEvents, hasKnownName } from "../helm/manifest.ts";
import { getObjectKey, getObjectRef } from "../kinds/object.ts";
import type { Call } from "../pulumi/call.ts";
import type { JsonObject } from "../util/json.ts";
import { withAt } from "../util/path.ts";

const DELETE_POLICY_ANNOTATION = ["metadata", "annotations", "helm.sh/hook-delete-policy"];

/**
 * Returns the `objects` of a Chart v3, which become resources, without each hook whose identity another one has. An
 * ordinary object takes precedence, and then an install hook. `namespace` is the default one.
 */
export function withoutDuplicateHooks<T extends RenderedObject>(objects: T[], namespace: string, call: Call): T[] {
  const getKey = ({ object }: T): string => {
    const ref = getObjectRef(object);
    return getObjectKey({ ...ref, namespace: ref.namespace ?? namespace });
  };
  const isInstallHook = ({ object }: T): boolean => getHookEvents(object).some((event) => event.endsWith("-install"));
  const named = objects.filter(({ object }) => hasKnownName(object));
  const duplicates = new Set<T>();
  for (const group of Map.groupBy(named, getKey).values()) {
    const preferred = group.find(({ origin }) => origin !== "hook") ?? group.find(isInstallHook) ?? group[0];
    for (const rendered of group) if (rendered.origin === "hook" && rendered !== preferred) duplicates.add(rendered);
  }
  for (const { object } of duplicates) {
    const hook = `${getHookEvents(object).join(", ")} hook ${formatHook(object)}`;
    call.report.info("Hook", `the ${hook} is omitted, because the chart has another object with that name.`);
  }
  return objects.filter((rendered) => !duplicates.has(rendered));
}

/** Returns `hook` with a policy that deletes it after its event, so that the child with its name can be created. */
export function toTemporaryHook(hook: JsonObject): JsonObject {
  return withAt(hook, DELETE_POLICY_ANNOTATION, "before-hook-creation,hook-succeeded,hook-failed");
}
