import assert from "node:assert/strict";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { Wait } from "../../../src/await/wait.ts";

test("diagnoses run one at a time, skip finished waits, and continue after one that hangs", async () => {
  const events = [];
  const call = { urn: "", signal: new AbortController().signal, report: { status() {}, warn() {} } };
  const startWait = (label, onDiagnose) => {
    const diagnose = async () => {
      events.push(`${label} started`);
      await onDiagnose();
      events.push(`${label} returned`);
      return [];
    };
    return new Wait({ label, timeoutSeconds: 60, call, diagnose });
  };
  const waits = [
    startWait("slow", () => sleep(200).then(() => waits[1].finish())),
    startWait("finished", () => {}),
    startWait("hung", () => new Promise(() => {})),
    startWait("last", () => waits[3].finish()),
  ];
  await waits[3].ended;
  for (const wait of waits) wait.finish();
  assert.deepEqual(events.slice(0, 4), ["slow started", "slow returned", "hung started", "last started"]);
});
