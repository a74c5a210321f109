import assert from "node:assert/strict";
import { test } from "node:test";
import * as fc from "fast-check";
import { diffSequences } from "../../../src/diff/sequence.ts";

function assertValidHunks(before, after) {
  const hunks = diffSequences(before, after);
  const getUnchanged = (items, side) => {
    const changed = new Set(hunks.flatMap((hunk) => hunk[side]));
    return items.filter((_, index) => !changed.has(index));
  };
  assert.deepEqual(getUnchanged(before, "removed"), getUnchanged(after, "added"));
  return hunks;
}

test("the items outside the hunks are the same in both sequences", () => {
  const sequence = fc.array(fc.constantFrom("a", "b", "c", "a,", ""));
  fc.assert(fc.property(sequence, sequence, (before, after) => void assertValidHunks(before, after)));
});

test("scattered edits of a long sequence give minimal hunks, and a reversal stays bounded", () => {
  const items = Array.from({ length: 50_000 }, (_, index) => `item-${index}`);
  assert.deepEqual(assertValidHunks(items, items.toSpliced(40_000, 1).toSpliced(5, 0, "new")), [
    { removed: [], added: [5] },
    { removed: [40_000], added: [] },
  ]);
  assert.equal(assertValidHunks(items, items.toReversed()).length, 1);
});
