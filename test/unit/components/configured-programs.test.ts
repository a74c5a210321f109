import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { createTemporaryDirectory } from "../../../sandbox/processes.ts";
import { resolveTool } from "../../../sandbox/toolchain.ts";
import { kustomize } from "../../../sandbox/tools.ts";
import { invokeKustomizeDirectory } from "../../../src/components/kustomize.ts";

test("EVENKEEL_KUSTOMIZE selects Kustomize, and a wrong path does not fall back to PATH", async () => {
  const directory = createTemporaryDirectory("evenkeel-test-");
  writeFileSync(join(directory, "kustomization.yaml"), "configMapGenerator: [{ name: settings }]");
  const call = { signal: new AbortController().signal, report: { debug() {} } };
  const buildDirectory = () => invokeKustomizeDirectory({ data: { directory } }, undefined, call);

  process.env.EVENKEEL_KUSTOMIZE = join(directory, "missing");
  await assert.rejects(buildDirectory(), /missing was not found.*Correct or unset EVENKEEL_KUSTOMIZE/s);
  process.env.EVENKEEL_KUSTOMIZE = await resolveTool(kustomize);
  assert.match((await buildDirectory())[0].metadata.name, /^settings-/);
});
