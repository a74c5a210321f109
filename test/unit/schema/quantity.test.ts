import assert from "node:assert/strict";
import { test } from "node:test";
import { isSameQuantity, normalizeQuantity } from "../../../src/schema/quantity.ts";

test("formats quantities in canonical form", () => {
  for (const [input, expected] of [
    [0.5, "500m"],
    ["2048Mi", "2Gi"],
    ["1.5Gi", "1536Mi"],
    ["0.1Ki", "102400m"],
    ["1000", "1k"],
    ["1e3", "1e3"],
    ["12e4", "120e3"],
    ["0Gi", "0"],
    ["0.1n", "1n"],
    ["9007199254740993", "9007199254740993"],
    ["100Ei", "9223372036854775807"],
    ["1.500", "1.500"],
  ]) {
    assert.equal(normalizeQuantity(input), expected, `${input}`);
  }
});

test("rejects invalid quantities", () => {
  for (const input of ["", "1K", "2GB", "1 Gi", "1.2.3", "1e", "１", true, null, ["1"], "1".repeat(1e6)]) {
    assert.equal(normalizeQuantity(input), undefined);
  }
});

test("compares amounts, not notations", () => {
  assert.ok(isSameQuantity("1Gi", 1073741824));
  assert.ok(isSameQuantity("1e-1", "100m"));
  assert.ok(!isSameQuantity("1G", "1Gi"));
  assert.ok(!isSameQuantity("9007199254740993", "9007199254740992"));
  assert.ok(!isSameQuantity("many", "many"));
});

test("handles huge exponents without computing the power", () => {
  assert.equal(normalizeQuantity("10e999999998"), "1e999999999");
  assert.equal(normalizeQuantity("1e-999999999"), "1e-9");
  assert.ok(!isSameQuantity("1e999999999", "1"));
});
