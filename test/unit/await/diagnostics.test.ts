import assert from "node:assert/strict";
import { test } from "node:test";
import { sanitizeOutput } from "../../../src/await/diagnostics/diagnostic.ts";
import { getPodFailures, getRestartFailures } from "../../../src/await/diagnostics/pod-failures.ts";
import { redactor } from "../../../src/secrets/secret-set.ts";

const createPod = (container) => ({
  metadata: { name: "web" },
  spec: { nodeName: "n" },
  status: { phase: "Running", containerStatuses: [{ name: "app", ...container }] },
});
const OOM_KILLED = { terminated: { reason: "OOMKilled", exitCode: 137, finishedAt: "2026-01-01T00:00:00Z" } };

test("every phase of a crash loop has one deduplication key, and selects the log of the terminated container", () => {
  const states = [OOM_KILLED, { waiting: { reason: "CrashLoopBackOff" } }, { running: {} }];
  const failures = states.flatMap((state) =>
    getPodFailures(createPod({ state, lastState: OOM_KILLED, restartCount: 2 })),
  );
  assert.deepEqual(
    failures.map(({ deduplicationKey, logSource }) => `${deduplicationKey} ${logSource.previous}`),
    ["app crash false", "app crash true", "app crash true"],
  );
  assert.equal(failures[1].reason, "CrashLoopBackOff, OOMKilled, exit code 137, 2 restarts");
  assert.match(failures[1].hint, /memory limit/);
});

test("a starting Pod causes no warning", () => {
  for (const state of [{ waiting: { reason: "ContainerCreating" } }, { running: {} }]) {
    assert.equal(getPodFailures(createPod({ state }))[0].deduplicationKey, undefined);
  }
});

test("restarts from before the wait are not reported", () => {
  const restarted = createPod({ ready: true, lastState: OOM_KILLED, restartCount: 1 });
  assert.equal(getRestartFailures(restarted, Date.parse("2025-12-31")).length, 1);
  assert.deepEqual(getRestartFailures(restarted, Date.parse("2026-01-02")), []);
});

test("a secret is redacted if it spans lines, contains ANSI escapes, or crosses the truncation limit", () => {
  redactor.add("first half\nsecond half");
  redactor.add("correct-horse-battery");
  const padding = "x ".repeat(245);
  const log = `key first half\nsecond half\r\ncorrect-\x1b[31mhorse-battery\x07\n${padding}correct-horse-battery and more`;
  const [keyLine, coloredLine, longLine] = sanitizeOutput(log);
  assert.deepEqual([keyLine, coloredLine], ["key [secret]", "[secret]"]);
  assert.match(longLine, /x \[secret\] a\.\.\.$/);
});
