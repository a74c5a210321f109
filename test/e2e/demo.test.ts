import assert from "node:assert/strict";
import { join } from "node:path";
import { test } from "node:test";
import { runProcess } from "../../sandbox/processes.ts";

// The demo asserts its own results, with the oldest engine. It must not rebuild dist/ while other tests run.
test("every step of the demo has its expected result", { timeout: 600_000 }, async () => {
  const demo = join(import.meta.dirname, "../../scripts/demo.ts");
  assert.match(await runProcess(process.execPath, [demo, "--no-build"]), /== Done/);
});
