import assert from "node:assert/strict";
import { test } from "node:test";
import { PodLabelIndex } from "../../../src/await/pod-label-index.ts";

test("a selector matches only if one workload of its namespace has all of its labels", () => {
  const index = new PodLabelIndex();
  index.add("shop", { app: "web", tier: "front" });
  index.add("shop", { app: "db", tier: "back" });
  index.add("blog", { app: "cache" });
  assert.equal(index.hasMatch("shop", { app: "web" }), true);
  assert.equal(index.hasMatch("shop", { tier: "back", app: "db" }), true);
  assert.equal(index.hasMatch("shop", { app: "web", tier: "back" }), false);
  assert.equal(index.hasMatch("shop", { app: "web", track: "canary" }), false);
  assert.equal(index.hasMatch("shop", { app: "cache" }), false);
  assert.equal(index.hasMatch("shop", {}), false);
});
