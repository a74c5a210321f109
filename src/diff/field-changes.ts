// Compares two manifests for display. Unlike `diffObjects`, whose paths the engine resolves at the same index in both
// objects, it follows list items that have moved.

import { isSameQuantity } from "../schema/quantity.ts";
import type { Schema } from "../schema/schema.ts";
import { getField, getKeyUnion, isDeepEqual, isObject, type Json, type JsonObject } from "../util/json.ts";
import type { Path } from "../util/path.ts";
import { isAscending, matchListItems } from "./match-list-items.ts";
import { diffSequences } from "./sequence.ts";

export interface FieldChange {
  /** `undefined` for an added field. */
  before: Json | undefined;
  /** `undefined` for a removed field. */
  after: Json | undefined;
  /** For an added list item, the path of the list. */
  oldPath: Path;
  /** For a removed list item, the path of the list. */
  newPath: Path;
  /** Whether the change is only the order of the items of a list with keys. */
  isReorder?: boolean;
}

type IndexPair = [oldIndex: number | undefined, newIndex: number | undefined];

/** Returns the deepest fields that differ between `before` and `after`. */
export function findFieldChanges(before: JsonObject, after: JsonObject, schema: Schema | undefined): FieldChange[] {
  return [...compareValues({ before, after, oldPath: [], newPath: [] }, schema)];
}

/** Returns one change for each entry of the list or map that `change` adds or removes. */
export function splitChange({ before, after, oldPath, newPath }: FieldChange): FieldChange[] {
  const value = before ?? after;
  const entries = Array.isArray(value) ? [...value.entries()] : isObject(value) ? Object.entries(value) : [];
  return entries
    .filter(([, child]) => child !== null)
    .map(([key, child]) =>
      after === undefined
        ? { before: child, after, oldPath: [...oldPath, key], newPath }
        : { before, after: child, oldPath, newPath: [...newPath, key] },
    );
}

function* compareValues(change: FieldChange, schema: Schema | undefined): Generator<FieldChange> {
  const { before, after, oldPath, newPath } = change;
  if (isDeepEqual(before, after)) return;
  if (isObject(before) && isObject(after)) {
    for (const key of getKeyUnion(before, after)) {
      // Helm and the API server treat null as an absent field.
      const values = { before: getField(before, key) ?? undefined, after: getField(after, key) ?? undefined };
      const paths = { oldPath: [...oldPath, key], newPath: [...newPath, key] };
      yield* compareValues({ ...values, ...paths }, schema?.getField(key));
    }
  } else if (Array.isArray(before) && Array.isArray(after)) {
    const keys = schema?.listKeys ?? (hasUniqueNames(before) && hasUniqueNames(after) ? ["name"] : undefined);
    const matches = keys && matchListItems(after, before, keys, schema?.getItems());
    if (matches && !isAscending(matches)) yield { ...change, isReorder: true };
    for (const [oldIndex, newIndex] of matches ? pairByKey(before, matches) : pairBySequence(before, after)) {
      const item = {
        before: before[oldIndex ?? -1],
        after: after[newIndex ?? -1],
        oldPath: oldIndex === undefined ? oldPath : [...oldPath, oldIndex],
        newPath: newIndex === undefined ? newPath : [...newPath, newIndex],
      };
      yield* compareValues(item, schema?.getItems());
    }
  } else if (before === undefined || after === undefined || !(schema?.isQuantity && isSameQuantity(before, after))) {
    yield change;
  }
}

function hasUniqueNames(items: Json[]): boolean {
  return new Set(items.flatMap((item) => getField(item, "name") ?? [])).size === items.length;
}

/** `matches` has, for each new item, its index in `before`. */
function pairByKey(before: Json[], matches: (number | undefined)[]): IndexPair[] {
  const removed = new Set(before.keys()).difference(new Set(matches));
  return [
    ...[...removed].map((oldIndex): IndexPair => [oldIndex, undefined]),
    ...matches.map((oldIndex, newIndex): IndexPair => [oldIndex, newIndex]),
  ];
}

/** Omits unchanged items. A hunk that removes as many items as it adds is an edit of those items. */
function pairBySequence(before: Json[], after: Json[]): IndexPair[] {
  const serialize = (items: Json[]): string[] => items.map((item) => JSON.stringify(item));
  return diffSequences(serialize(before), serialize(after)).flatMap(({ removed, added }): IndexPair[] => {
    if (removed.length === added.length) return removed.map((oldIndex, index) => [oldIndex, added[index]]);
    return [
      ...removed.map((oldIndex): IndexPair => [oldIndex, undefined]),
      ...added.map((newIndex): IndexPair => [undefined, newIndex]),
    ];
  });
}
