import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import v8 from "node:v8";
import {
  LOW_MEMORY_FLAGS,
  MAX_TUNED_NODE_VERSION,
  OPTIMIZING_FLAGS,
  V8FlagManager,
} from "../../../src/plugin/v8-flags.ts";

const CONFIG_MAP = "kubernetes:core/v1:ConfigMap";

/** Returns a manager, the list of its flag changes and cache writes, and a function that sends it requests. */
function createManager(t) {
  const events = [];
  t.mock.method(v8, "setFlagsFromString", (flags) => events.push(flags));
  const manager = new V8FlagManager((requestTypes) => events.push([...requestTypes]));
  const sendRequests = async (count, { name = "Check", type = CONFIG_MAP, byteCount = 1, durationMs = 0 } = {}) => {
    const methods = manager.instrumentMethods({
      async [name](_, createCall) {
        createCall(`urn:pulumi:dev::test::${type}::a`);
        if (durationMs > 0) await sleep(durationMs);
      },
    });
    for (let index = 0; index < count; index++) await methods[name](new Uint8Array(byteCount), () => {});
  };
  return { manager, events, sendRequests };
}

test("this version of Node is tuned, and its V8 accepts the flags", () => {
  assert.ok(Number.parseInt(process.versions.node, 10) <= MAX_TUNED_NODE_VERSION);
  const script = `v8.setFlagsFromString("${LOW_MEMORY_FLAGS} ${OPTIMIZING_FLAGS}")`;
  const { status, stdout, stderr } = spawnSync(process.execPath, ["-e", script], { encoding: "utf8" });
  assert.deepEqual([status, stdout, stderr], [0, "", ""]);
});

test("the flags change after 20 and 1000 requests, and the code cache is saved only before that", async (t) => {
  const { manager, events, sendRequests } = createManager(t);
  await sendRequests(20);
  assert.deepEqual(events, []);
  await sendRequests(980);
  assert.deepEqual(events.splice(0), [["start", "Check", `Check ${CONFIG_MAP}`], LOW_MEMORY_FLAGS]);
  await sendRequests(1);
  manager.saveCodeCache();
  assert.deepEqual(events, [OPTIMIZING_FLAGS]);
});

test("a large request, a Construct and a slow Release run with the optimizing compilers", async (t) => {
  const slowRelease = { type: "kubernetes:helm.sh/v3:Release", durationMs: 300 };
  const { events, sendRequests } = createManager(t);
  for (const options of [slowRelease, { byteCount: 2 ** 16 }, { name: "Construct" }]) {
    await sendRequests(1, options);
    assert.equal(events.at(-1), OPTIMIZING_FLAGS);
    await sendRequests(1);
    assert.equal(events.at(-1), LOW_MEMORY_FLAGS);
  }
});
