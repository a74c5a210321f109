import assert from "node:assert/strict";
import { test } from "node:test";
import * as fc from "fast-check";
import { PrefixIndex } from "../../../src/secrets/prefix-index.ts";
import { isWithin, pathsOverlap } from "../../../src/util/path.ts";
import { mapAtPaths, matchPatterns } from "../../../src/util/path-tree.ts";

test("matchPatterns agrees with a scan of the patterns, also after one is appended", async () => {
  const arbitraryPath = fc.array(fc.constantFrom("a", "0", 0, "*"), { maxLength: 4 });
  const property = fc.property(arbitraryPath, fc.array(arbitraryPath), (path, allPatterns) => {
    const patterns = [];
    for (const added of allPatterns) {
      patterns.push(added);
      const { enclosingLength = Infinity, overlaps } = matchPatterns(path, patterns);
      const enclosing = patterns.filter((pattern) => isWithin(path, pattern));
      assert.equal(enclosingLength, Math.min(...enclosing.map(({ length }) => length)));
      assert.equal(
        overlaps,
        patterns.some((pattern) => pathsOverlap(path, pattern)),
      );
    }
  });
  await fc.assert(property, { numRuns: 500 });
});

test("mapAtPaths maps the outermost values, ignores absent paths, and reads each field once", () => {
  let readCount = 0;
  const root = new Proxy({ a: { b: 1 }, list: [1, 2], c: 3 }, { get: (target, key) => ++readCount && target[key] });
  const paths = [["a", "b"], ["a"], ["list", 1], ["absent", "key"]];
  assert.deepEqual(mapAtPaths(root, paths, JSON.stringify), { a: '{"b":1}', list: [1, "2"], c: 3 });
  assert.equal(readCount, 3);
});

test("PrefixIndex finds the longest match that a scan finds, between insertions", async () => {
  const arbitraryText = fc.string({ unit: fc.constantFrom("a", "b"), minLength: 2, maxLength: 9 });
  const property = fc.property(
    fc.array(arbitraryText, { minLength: 60, maxLength: 90 }),
    arbitraryText,
    (values, text) => {
      const index = new PrefixIndex(2);
      let expected = 0;
      for (const value of values) {
        index.add(value);
        if (text.startsWith(value)) expected = Math.max(expected, value.length);
        assert.equal(
          index.getMatchLength(text, 0, () => true),
          expected,
        );
      }
    },
  );
  await fc.assert(property);
});
