import assert from "node:assert/strict";
import { test } from "node:test";
import { createRateLimiter } from "../../../src/kube/http/delays.ts";

test("requests beyond the burst are delayed to match qps, and the bucket refills only up to the burst", () => {
  let nowMs = 0;
  const reserveToken = createRateLimiter({ qps: 10, burst: 2 }, () => nowMs);
  assert.deepEqual([reserveToken(), reserveToken(), reserveToken(), reserveToken()], [0, 0, 100, 200]);
  nowMs = 60_000;
  assert.deepEqual([reserveToken(), reserveToken(), reserveToken()], [0, 0, 100]);
});

test("there is no rate limit by default or with a negative qps", () => {
  for (const reserveToken of [createRateLimiter({}), createRateLimiter({ qps: -1, burst: 1 })]) {
    assert.equal(Math.max(...Array.from({ length: 1000 }, reserveToken)), 0);
  }
});
