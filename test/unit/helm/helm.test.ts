import assert from "node:assert/strict";
import { readdirSync, writeFileSync } from "node:fs";
import { availableParallelism } from "node:os";
import { join } from "node:path";
import { test } from "node:test";
import { waitUntil } from "../../../sandbox/wait-until.ts";
import { runHelm } from "../../../src/helm/helm.ts";
import { useHelm } from "../../support/chart-helm.ts";

test("the number of concurrent helm processes is limited", async (t) => {
  const { directory } = await useHelm(t, 3);
  writeFileSync(join(directory, "bin", "helm"), "#!/bin/sh\n: > $HOME/$1-$$\nexec sleep 600\n");
  const warnings = t.mock.method(process, "emitWarning");
  const controller = new AbortController();
  const startCommands = (subcommand: string, count: number) =>
    Array.from({ length: count }, () =>
      runHelm({ subcommand: [subcommand] }, { settings: {}, signal: AbortSignal.any([controller.signal]) }),
    );
  const countStarted = (subcommand: string) =>
    readdirSync(join(directory, "home")).filter((name) => name.startsWith(subcommand)).length;
  const renderLimit = Math.max(4, availableParallelism());

  const settled = Promise.allSettled(startCommands("template", renderLimit + 8));
  await waitUntil("the queue to fill", () => countStarted("template") >= renderLimit);
  // Each running command has a temporary directory, and all share the discovery cache.
  const runningCount = readdirSync(join(directory, "tmp")).length - 1;
  controller.abort();
  await settled;
  assert.equal(runningCount, renderLimit);
  assert.equal(countStarted("template"), renderLimit);
  assert.deepEqual(readdirSync(join(directory, "tmp")), []);
  assert.equal(warnings.mock.callCount(), 0);
});
