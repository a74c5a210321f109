import assert from "node:assert/strict";
import { test } from "node:test";
import { findCauseOfMiss } from "../../../bench/attribution.ts";
import { getGeometricMean, getTimeGoal } from "../../../bench/goals.ts";
import { formatGoalStatus, getMedian } from "../../../bench/report.ts";

test("the goal is five times the Go provider's speed on a large chart, and elsewhere no slower than noise", () => {
  assert.equal(getTimeGoal("large-chart", 10), 2);
  assert.equal(getTimeGoal("one-app", 10), 10.5);
  assert.equal(getGeometricMean([0.5, 8]).toFixed(6), "2.000000");
});

test("a value that was not measured has no goal status", () => {
  assert.equal(formatGoalStatus(1, getTimeGoal("one-app", getMedian([]))), "-");
  assert.equal(formatGoalStatus(getMedian([9, 1, 4, 6]), 5), "met");
  assert.equal(formatGoalStatus(getMedian([9, 1, 6]), 5), "**missed**");
});

test("a missed goal is attributed to the provider if it would be met without its overhead", () => {
  const baseline = { seconds: 6, providerCpu: 1, helpersCpu: 0, engineCpu: 5, programCpu: 1, serverCpu: 0 };
  const findCause = (overrides) => findCauseOfMiss({ evenkeel: { ...baseline, ...overrides }, floor: baseline }, 7);
  assert.equal(findCause({ seconds: 7, providerCpu: 2 }), undefined);
  assert.equal(findCause({ seconds: 8, providerCpu: 2, engineCpu: 9 }), "provider");
  assert.equal(findCause({ seconds: 9, providerCpu: 2, engineCpu: 6, programCpu: 2, serverCpu: 1.5 }), "engine");
  assert.equal(findCause({ seconds: 9, serverCpu: 1 }), "idle");
});
