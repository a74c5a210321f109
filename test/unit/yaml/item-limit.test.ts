import assert from "node:assert/strict";
import { test } from "node:test";
import { countItems } from "../../../src/yaml/item-limit.ts";
import { parseYaml } from "../../../src/yaml/read.ts";

test("a JSON document of 15 million items is rejected before it is parsed", (t) => {
  const parseJson = t.mock.method(JSON, "parse");
  for (const text of [`{"items":[${"{},".repeat(15e6)}{}]}`, "{}".repeat(15e6)]) {
    const message = /^big.json, line 1: the document has more than 1 million lines and items/;
    assert.throws(() => parseYaml(text, "big.json"), { code: "LimitExceeded", message });
  }
  assert.equal(parseJson.mock.callCount(), 0);
});

test("a 3.9 MB document is accepted if its commas are in a scalar", () => {
  const content = "12,".repeat(1.3e6);
  for (const text of [`csv: |-\n  ${content}\n`, `csv: "${content}"`, JSON.stringify({ csv: content })]) {
    assert.ok(parseYaml(text, "data.yaml")[0].csv === content);
  }
});

test("punctuation counts as items only outside scalars and comments", () => {
  const expectedCounts = {
    "a: |\n  [1, 2]\n  - 3\n": 3,
    "a: one, two\n  - three, four\n": 2,
    "a: 'x, y' # 1, 2\n# 3, 4\n": 2,
    "a: |\n  x, y\nb: [1, {c: 2}, 'x, y']\n": 3 + 4,
    "- - - a\n": 1 + 3,
    "a: &anchor\n  [1,\n   2]\n": 3 + 2,
    "[a, b]: [c, d]\n": 1 + 4,
    "...\na: [1, 2]\n": 2 + 2,
  };
  for (const [text, expected] of Object.entries(expectedCounts)) assert.equal(countItems(text), expected, text);
});

test("a string with millions of escape sequences is accepted", () => {
  const content = '",'.repeat(6e6);
  assert.ok(parseYaml(JSON.stringify({ content }), "data.json")[0].content === content);
});
