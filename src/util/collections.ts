/** Returns one of `items` for each key: the last one that has it, at the index of the first. */
export function deduplicateBy<T>(items: readonly T[], getKey: (item: T) => unknown): T[] {
  return [...new Map(items.map((item) => [getKey(item), item])).values()];
}
