import assert from "node:assert/strict";
import { test } from "node:test";
import * as fc from "fast-check";
import { isDeepEqual, mapFields } from "../../../src/util/json.ts";
import {
  expandPathPattern,
  formatPath,
  getAt,
  isWithin,
  parsePath,
  pathsOverlap,
  withAt,
} from "../../../src/util/path.ts";
import { ProviderError } from "../../../src/util/provider-error.ts";

test("paths use the engine's notation", () => {
  assert.equal(formatPath(["a", "b", 0, "c"]), "a.b[0].c");
  assert.equal(formatPath(["labels", "x.y/z"]), 'labels["x.y/z"]');
  assert.equal(formatPath(['say "hi"']), '["say \\"hi\\""]');
  assert.deepEqual(parsePath('a[*].b.*["c.d"]'), ["a", "*", "b", "*", "c.d"]);
  assert.deepEqual(parsePath('metadata.annotations.["a.b"]'), ["metadata", "annotations", "a.b"]);
});

test("parsePath inverts formatPath", async () => {
  const key = fc.string({ unit: fc.constantFrom(...'ab."[] 0/') });
  const paths = fc.array(fc.oneof(key, fc.nat()));
  await fc.assert(
    fc.property(paths, (path) => assert.deepEqual(parsePath(formatPath(path)), path)),
    { seed: 1, numRuns: 2000 },
  );
});

test("parsePath returns a path or throws a ProviderError for any string", async () => {
  const property = fc.property(fc.string({ unit: fc.constantFrom(...'a."[]*0\\') }), (text) => {
    try {
      assert.ok(Array.isArray(parsePath(text)));
    } catch (error) {
      assert.ok(error instanceof ProviderError);
    }
  });
  await fc.assert(property, { seed: 1, numRuns: 2000 });
  assert.throws(() => parsePath("a[b"), /not a property path/);
});

test("patterns match with wildcards, from either end", () => {
  assert.ok(isWithin(["a", 1, "b", "c"], ["a", "*", "b"]));
  assert.ok(!isWithin(["a", 1], ["a", "*", "b"]));
  assert.ok(pathsOverlap(["a", 1], ["a", "*", "b"]));
  assert.ok(!pathsOverlap(["a", 1, "c"], ["a", "*", "b"]));
  assert.deepEqual(expandPathPattern({ a: [{ b: 1 }, {}, { b: null }] }, ["a", "*", "b"]), [
    ["a", 0, "b"],
    ["a", 2, "b"],
  ]);
});

test("withAt copies what it changes, and a key named __proto__ is only a key", () => {
  const root = { a: [{ b: 1 }, { b: 2 }] };
  assert.deepEqual(withAt(root, ["a", 0], undefined), { a: [{ b: 2 }] });
  assert.deepEqual(withAt(root, ["c", "d"], 3), { ...root, c: { d: 3 } });
  assert.deepEqual(root, { a: [{ b: 1 }, { b: 2 }] });

  const withProtoKey = mapFields(withAt({}, ["__proto__", "x"], 1), (value) => value);
  assert.equal(JSON.stringify(withProtoKey), '{"__proto__":{"x":1}}');
  assert.equal(getAt({}, "constructor"), undefined);
  assert.ok(!isDeepEqual(withProtoKey, { other: {} }));
});
