import { isSameQuantity } from "../schema/quantity.ts";
import type { Schema } from "../schema/schema.ts";
import { getField, getKeyUnion, isDeepEqual, isObject, type Json, type JsonObject } from "../util/json.ts";
import type { Path } from "../util/path.ts";
import { hasUnknown } from "../util/properties.ts";
import type { LiveField } from "./live-field.ts";
import { isAscending, matchListItems } from "./match-list-items.ts";

export interface Change {
  /** The path in the old object for a deletion, otherwise in the new object. */
  path: Path;
  kind: "add" | "delete" | "update";
  before: Json | undefined;
  after: Json | undefined;
}

/** Returns the deepest paths at which `before` and `after` differ. An unknown value differs from everything. */
export function diffObjects(before: JsonObject, after: JsonObject, schema: Schema | undefined): Change[] {
  const changes: Change[] = [];

  function diffValues(before: Json | undefined, after: Json | undefined, schema: Schema | undefined, path: Path): void {
    if (isDeepEqual(before, after) && !hasUnknown(after)) return;
    if (before === undefined) changes.push({ path, kind: "add", before, after });
    else if (after === undefined) changes.push({ path, kind: "delete", before, after });
    else if (isObject(before) && isObject(after)) {
      for (const key of getKeyUnion(before, after)) {
        diffValues(getField(before, key), getField(after, key), schema?.getField(key), [...path, key]);
      }
    } else if (Array.isArray(before) && Array.isArray(after)) diffLists(before, after, schema, path);
    else if (!(schema?.isQuantity && isSameQuantity(before, after)))
      changes.push({ path, kind: "update", before, after });
  }

  /**
   * The engine shows the old and the new value of a path at the same index. So inserted or deleted items get one change
   * each only if the items that they shift are otherwise unchanged. Any other list is compared index by index.
   */
  function diffLists(before: Json[], after: Json[], schema: Schema | undefined, path: Path): void {
    const hasGrown = after.length > before.length;
    const [short, long] = hasGrown ? [before, after] : [after, before];
    const alignment = short.length < long.length ? alignLists(short, long, schema) : undefined;
    for (const [index, item] of long.entries()) {
      const shortIndex = alignment ? alignment.get(index) : index;
      if (shortIndex !== undefined && shortIndex !== index) continue;
      const other = short[shortIndex ?? -1];
      diffValues(hasGrown ? other : item, hasGrown ? item : other, schema?.getItems(), [...path, index]);
    }
  }

  diffValues(before, after, schema, []);
  return changes;
}

/** Maps indexes in `long` to those in `short`, if all of `short` is there in order and no shifted item has changed. */
function alignLists(short: Json[], long: Json[], schema: Schema | undefined): Map<unknown, number> | undefined {
  const indexes = schema?.listKeys
    ? matchListItems(short, long, schema.listKeys, schema.getItems())
    : matchSubsequence(short, long);
  const isAligned = indexes.every((index, i) => index === i || isDeepEqual(short[i], long[index ?? -1]));
  return isAligned && isAscending(indexes) ? new Map(indexes.map((index, i) => [index, i])) : undefined;
}

function matchSubsequence(short: Json[], long: Json[]): (number | undefined)[] {
  let next = 0;
  return short.map((item) => {
    while (next < long.length && !isDeepEqual(item, long[next])) next++;
    return next < long.length ? next++ : undefined;
  });
}

/** Returns the paths of `sent` that `stored` lacks. A normalized value counts as present, and a zero value may be absent. */
export function findMissingFields(sent: Json, stored: LiveField | undefined, path: Path = []): Path[] {
  if (isDeepEqual(sent, stored?.value)) return [];
  if (stored?.value === undefined || stored.value === null) return isZeroValue(sent) ? [] : [path];
  if (isObject(sent) && isObject(stored.value)) {
    return Object.entries(sent).flatMap(([key, item]) => findMissingFields(item, stored.getField(key), [...path, key]));
  }
  if (!Array.isArray(sent) || !Array.isArray(stored.value)) return [];
  // Admission may add items to a list without keys, after which the indexes do not correspond.
  if (!stored.listKeys && stored.value.length > sent.length) return [];
  const items = stored.listKeys ? stored.findLiveItems(sent) : stored.getItems();
  return sent.flatMap((item, i) => findMissingFields(item, items[i], [...path, i]));
}

/** Returns whether `value` is an empty list or map for a controller to fill, like an aggregated ClusterRole's rules. */
export function isPlaceholder(value: Json, schema: Schema | undefined): boolean {
  return typeof value === "object" && isZeroValue(value) && !schema?.omitsZero;
}

/** Returns whether the API server may treat `value` as absent. */
export function isZeroValue(value: Json | undefined): boolean {
  if (Array.isArray(value)) return value.length === 0;
  return isObject(value) ? Object.values(value).every(isZeroValue) : !value;
}
