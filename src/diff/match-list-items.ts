import type { Schema } from "../schema/schema.ts";
import { getField, isDeepEqual, type Json } from "../util/json.ts";

/**
 * Returns, for each item of `from`, the index of the matching item in `to`. Items match if their `keys` are equal or,
 * without keys, if their values are. Duplicates are matched in order.
 */
export function matchListItems(
  from: readonly Json[],
  to: readonly Json[],
  keys: readonly string[],
  itemSchema: Schema | undefined,
): (number | undefined)[] {
  const getKey = (item: Json, key: string): Json | undefined => {
    const [value, schema] = [getField(item, key), itemSchema?.getField(key)];
    return (value === "" && schema?.omitsZero ? undefined : value) ?? schema?.defaultValue;
  };
  const getId = (item: Json): string => JSON.stringify(keys.length > 0 ? keys.map((key) => getKey(item, key)) : item);

  const indexesById = Map.groupBy(to.keys(), (index) => getId(to[index] as Json));
  const matches = from.map((item) => indexesById.get(getId(item))?.shift());
  if (keys.length < 2) return matches;

  // A key that one side leaves to the server's default matches any value.
  const unmatched = new Set([...indexesById.values()].flat());
  const isCompatible = (a: Json, b: Json): boolean =>
    keys.every((key) => {
      const [aValue, bValue] = [getKey(a, key), getKey(b, key)];
      return aValue === undefined || bValue === undefined || isDeepEqual(aValue, bValue);
    });
  return from.map((item, i) => {
    if (matches[i] !== undefined) return matches[i];
    const index = [...unmatched].find((candidate) => isCompatible(item, to[candidate] as Json));
    if (index !== undefined) unmatched.delete(index);
    return index;
  });
}

export function isAscending(indexes: readonly (number | undefined)[]): boolean {
  const defined = indexes.filter((index) => index !== undefined);
  return defined.every((index, i) => i === 0 || index > (defined[i - 1] as number));
}
