import { formatObjectRef, getAnnotation, getMetadataString, getObjectRef, type ObjectRef } from "../../kinds/object.ts";
import type { JsonObject } from "../../util/json.ts";
import { sortByKind } from "../install-order.ts";
import { getHookEvents, getListAnnotation } from "../manifest.ts";

export type Operation = "install" | "upgrade";
export type HookEvent = `${"pre" | "post"}-${Operation | "rollback" | "delete"}`;
type DeletePolicy = "before-hook-creation" | "hook-succeeded" | "hook-failed";

/** Whether a Chart can run `hook`. A component is not notified of its deletion, and has no rollback. */
export function isInstallOrUpgradeHook(hook: JsonObject): boolean {
  return getHookEvents(hook).some((event) => /^(pre|post)-(install|upgrade)$/.test(event));
}

/** Returns those of `hooks` that have `event`, in Helm's order: by weight, then by name, then by kind. */
export function getHooksForEvent(event: HookEvent, hooks: readonly JsonObject[]): JsonObject[] {
  const eventHooks = hooks.filter((hook) => getHookEvents(hook).includes(event));
  return sortByKind(eventHooks, ({ kind }) => String(kind)).toSorted(compareHooks);
}

function compareHooks(a: JsonObject, b: JsonObject): number {
  const [nameA, nameB] = [getObjectRef(a).name, getObjectRef(b).name];
  return getWeight(a) - getWeight(b) || Number(nameA > nameB) - Number(nameA < nameB);
}

function getWeight(hook: JsonObject): number {
  const weight = getAnnotation(hook, "helm.sh/hook-weight") ?? "";
  return /^[-+]?\d+$/.test(weight) ? Number(weight) : 0;
}

/** Whether `policy` applies to `hook`. Without the annotation, only `before-hook-creation` does. */
export function hasDeletePolicy(hook: JsonObject, policy: DeletePolicy): boolean {
  const policies = getListAnnotation(hook, "helm.sh/hook-delete-policy");
  return policies.length === 0 ? policy === "before-hook-creation" : policies.includes(policy);
}

/** Returns the reference to `hook` for display. A name that the API server generates ends in `*`. */
export function getHookRef(hook: JsonObject): ObjectRef {
  const ref = getObjectRef(hook);
  return { ...ref, name: ref.name || `${getMetadataString(hook, "generateName") ?? ""}*` };
}

/** Returns the name of `hook` as messages show it. */
export function formatHook(hook: JsonObject): string {
  return formatObjectRef(getHookRef(hook));
}
