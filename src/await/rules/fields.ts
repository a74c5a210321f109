import { getMetadataString } from "../../kinds/object.ts";
import { asArray, asNumber, asString, isObject, type Json, type JsonObject } from "../../util/json.ts";
import { getAt, type Path } from "../../util/path.ts";

/** Returns the string at `path`, or "" if there is none. */
export function getStringAt(root: Json | undefined, ...path: Path): string {
  return asString(getAt(root, ...path)) ?? "";
}

export function getObjectsAt(root: Json | undefined, ...path: Path): JsonObject[] {
  return asArray(getAt(root, ...path)).filter(isObject);
}

/** Returns the number `status[name]`. The API server omits a count of zero. */
export function getStatusCount(live: JsonObject, name: string): number {
  return asNumber(getAt(live, "status", name)) ?? 0;
}

export function getPhase(live: JsonObject): string {
  return getStringAt(live, "status", "phase");
}

/** Returns the entry of `status.conditions` that has this `type` and `status`. */
export function findCondition(live: JsonObject, type: string, status = "True"): JsonObject | undefined {
  return getObjectsAt(live, "status", "conditions").find((entry) => entry.type === type && entry.status === status);
}

/** Formats a condition, an Event or a container state as `Reason: message`. */
export function formatReason(entry: Json | undefined): string {
  const message = getStringAt(entry, "message").trim().replace(/\.$/, "");
  return [getStringAt(entry, "reason"), message].filter(Boolean).join(": ");
}

/** Returns `clause (Reason: message)`, or only `clause` if `entry` has no reason and no message. */
export function appendReason(clause: string, entry: Json | undefined): string {
  const reason = formatReason(entry);
  return reason ? `${clause} (${reason})` : clause;
}

/**
 * Returns whether `observedGeneration` is a number below the `metadata.generation` of `live`. Generations start at 1,
 * so 0 is the zero value of an operator that never sets the field, and is not stale.
 */
export function isStaleGeneration(live: JsonObject, observedGeneration: Json | undefined): boolean {
  const generation = asNumber(getAt(live, "metadata", "generation")) ?? 0;
  return typeof observedGeneration === "number" && observedGeneration !== 0 && observedGeneration < generation;
}

export function isTerminating(live: JsonObject): boolean {
  return getMetadataString(live, "deletionTimestamp") !== undefined;
}
