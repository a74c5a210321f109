import { diff } from "node:util";

/** Myers' algorithm is quadratic in time and memory in the worst case. */
const MAX_MYERS_ITEMS = 2000;

/** A run of items that differ, as indexes into the old and the new sequence. */
export interface Hunk {
  removed: number[];
  added: number[];
}

/** Returns the hunks that turn `before` into `after`. They are minimal, unless thousands of items are reordered. */
export function diffSequences(before: readonly string[], after: readonly string[]): Hunk[] {
  const common = findCommonSubsequence(before, after);
  const hunks: Hunk[] = [];
  let [oldIndex, newIndex] = [0, 0];
  for (const item of [...common, undefined]) {
    const hunk: Hunk = { removed: [], added: [] };
    for (; oldIndex < before.length && before[oldIndex] !== item; oldIndex++) hunk.removed.push(oldIndex);
    for (; newIndex < after.length && after[newIndex] !== item; newIndex++) hunk.added.push(newIndex);
    if (hunk.removed.length + hunk.added.length > 0) hunks.push(hunk);
    oldIndex++;
    newIndex++;
  }
  return hunks;
}

function findCommonSubsequence(before: readonly string[], after: readonly string[]): string[] {
  const shared = new Set(before).intersection(new Set(after));
  const [a = [], b = []] = [before, after].map((items) => items.filter((item) => shared.has(item)));
  const maxLength = Math.min(a.length, b.length);
  let [prefixLength, suffixLength] = [0, 0];
  while (prefixLength < maxLength && a[prefixLength] === b[prefixLength]) prefixLength++;
  while (prefixLength + suffixLength < maxLength && a.at(-1 - suffixLength) === b.at(-1 - suffixLength)) suffixLength++;
  const [oldMiddle = [], newMiddle = []] = [a, b].map((items) =>
    items.slice(prefixLength, items.length - suffixLength),
  );
  const itemCount = oldMiddle.length + newMiddle.length;
  const entries = itemCount > 0 && itemCount <= MAX_MYERS_ITEMS ? diff(oldMiddle, newMiddle) : [];
  const middle = entries.flatMap(([operation, item]) => (operation === 0 ? [item] : []));
  return [...a.slice(0, prefixLength), ...middle, ...a.slice(a.length - suffixLength)];
}
