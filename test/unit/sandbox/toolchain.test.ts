import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { createTemporaryDirectory, spawnSupervised, waitForExit } from "../../../sandbox/processes.ts";
import { getFixturePath } from "../../support/objects.ts";

function resolveToolInSubprocess(cacheDirectory: string, ...args: string[]) {
  const env = { PATH: process.env.PATH, EVENKEEL_TOOLS: cacheDirectory };
  return waitForExit(spawnSupervised(process.execPath, [getFixturePath("install-tool.ts"), ...args], { env }));
}

test("two concurrent processes install a tool once", async () => {
  const cacheDirectory = createTemporaryDirectory("evenkeel-tools-");
  for (const { stdout } of await Promise.all([
    resolveToolInSubprocess(cacheDirectory, "sh"),
    resolveToolInSubprocess(cacheDirectory, "sh"),
  ])) {
    assert.equal(readFileSync(stdout.trim(), "utf8"), "complete");
  }
  assert.equal(readFileSync(join(cacheDirectory, "installs"), "utf8"), "one\n");
});

test("the partial files and the stale lock of a killed install are ignored", async () => {
  const cacheDirectory = createTemporaryDirectory("evenkeel-tools-");
  assert.equal((await resolveToolInSubprocess(cacheDirectory, "sh", "kill")).exitCode, null);
  assert.equal(readFileSync((await resolveToolInSubprocess(cacheDirectory, "sh")).stdout.trim(), "utf8"), "complete");
});

test("a missing installer is reported in one line that names it", async () => {
  const { exitCode, output } = await resolveToolInSubprocess(
    createTemporaryDirectory("evenkeel-tools-"),
    "absent-installer",
  );
  assert.equal(exitCode, 1);
  assert.match(output, /^error: fake-tool .* Install absent-installer, then run this again\.\n$/);
});
