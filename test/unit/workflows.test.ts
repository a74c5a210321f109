import assert from "node:assert/strict";
import { globSync } from "node:fs";
import { test } from "node:test";
import { runProcess } from "../../sandbox/processes.ts";
import { resolveTool } from "../../sandbox/toolchain.ts";
import { actionlint } from "../../sandbox/tools.ts";
import { PACKAGE_ROOT } from "../../src/system/installation.ts";

test("actionlint accepts every GitHub Actions workflow", async () => {
  const paths = globSync("{examples/github-actions,.github/workflows}/*.{yml,yaml}", { cwd: PACKAGE_ROOT });
  assert.notEqual(paths.length, 0);
  // The empty values disable linters that actionlint would use only on machines that have them.
  const args = ["-shellcheck=", "-pyflakes=", ...paths];
  assert.equal(await runProcess(await resolveTool(actionlint), args, { cwd: PACKAGE_ROOT }), "");
});
