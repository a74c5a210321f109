// Reads and rewrites an object's `managedFields`, for an object that passes from one field manager to another.

import { asArray, asObject, getField, isObject, type Json, type JsonObject, mapFields } from "../util/json.ts";
import { getAt } from "../util/path.ts";
import type { LiveField } from "./live-field.ts";

/** Returns the entries of the `managedFields` of `live`. */
export function getManagedFields(live: JsonObject): JsonObject[] {
  return asArray(getAt(live, "metadata", "managedFields")).map(asObject);
}

/**
 * Returns the `managedFields` of `live` in which `predecessors` no longer share a field with `manager`, since a shared
 * field conflicts with a later apply. They keep their other fields, so no value changes.
 */
export function transferSharedFields(live: JsonObject, manager: string, predecessors: readonly string[]): JsonObject[] {
  const entries = getManagedFields(live);
  const ownFieldSets = entries.filter((entry) => entry.manager === manager).map(({ fieldsV1 }) => asObject(fieldsV1));
  return entries.flatMap((entry) => {
    if (entry.manager === manager || !predecessors.includes(String(entry.manager))) return [entry];
    const fieldsV1 = ownFieldSets.reduce(subtractFieldSet, asObject(entry.fieldsV1));
    return isEmpty(fieldsV1) ? [] : [{ ...entry, fieldsV1 }];
  });
}

/** Both are `fieldsV1` trees, in which an empty node is a member of the set. */
function subtractFieldSet(fields: JsonObject, removed: JsonObject): JsonObject {
  return mapFields(fields, (child, key) => {
    const removedChild = getField(removed, key);
    if (!isObject(removedChild)) return child;
    const remainder = subtractFieldSet(asObject(child), removedChild);
    return isEmpty(remainder) ? undefined : remainder;
  });
}

function isEmpty(fields: JsonObject): boolean {
  return Object.keys(fields).length === 0;
}

/** Returns the part of `field` that `manager` owns, or `undefined` if it owns none. */
export function extractOwnedValue(field: LiveField, manager: string): Json | undefined {
  if (!field.managers.some(({ name }) => name === manager)) return undefined;
  const { value } = field;
  if (field.isAtomic) return value;
  if (isObject(value)) return mapFields(value, (_, key) => extractOwnedValue(field.getField(key), manager));
  if (!Array.isArray(value)) return value;
  return field
    .getItems()
    .map((item) => extractOwnedValue(item, manager))
    .filter((item) => item !== undefined);
}
