// npm test [-- FILE... [--test-name-pattern PATTERN]]
import { readdirSync, statSync } from "node:fs";
import { join, resolve } from "node:path";
import { pipeline } from "node:stream/promises";
import { run as runTests } from "node:test";
import { spec } from "node:test/reporters";
import { parseArgs } from "node:util";
import { buildEvenkeel, runMain } from "../sandbox/entry-point.ts";
import { Sandbox } from "../sandbox/sandbox.ts";
import { resolveTool } from "../sandbox/toolchain.ts";
import * as tools from "../sandbox/tools.ts";

const E2E_DIRECTORY = join(import.meta.dirname, "e2e");

/** Returns the test files under `path`, largest first, so that no long file runs alone at the end. */
function listTestFiles(path: string): string[] {
  if (!statSync(path).isDirectory()) return [path];
  return readdirSync(path, { recursive: true, encoding: "utf8" })
    .filter((name) => name.endsWith(".test.ts"))
    .map((name) => join(path, name))
    .sort((a, b) => statSync(b).size - statSync(a).size);
}

await runMain(async () => {
  const { values, positionals } = parseArgs({
    allowPositionals: true,
    options: { "test-name-pattern": { type: "string", multiple: true } },
  });
  const isFullSuite = positionals.length === 0;
  const paths = isFullSuite
    ? [join(import.meta.dirname, "unit"), E2E_DIRECTORY]
    : positionals.map((path) => resolve(path));
  const files = paths.flatMap(listTestFiles);
  const needsSandbox = files.some((file) => file.startsWith(E2E_DIRECTORY));

  // Builds finish first, because their CPU usage would make tests time out.
  const slowTools = [...(needsSandbox ? [tools.engineUnderTest] : []), ...(isFullSuite ? tools.fullSuiteTools : [])];
  await Promise.all([...slowTools.map(resolveTool), needsSandbox && buildEvenkeel()]);
  const sandbox = needsSandbox && !process.env.EVENKEEL_SANDBOX ? await Sandbox.start() : undefined;
  if (sandbox) process.env.EVENKEEL_SANDBOX = sandbox.access.directory;

  const tests = runTests({ files, concurrency: 3, testNamePatterns: values["test-name-pattern"] });
  tests.on("test:fail", () => {
    process.exitCode = 1;
  });
  await pipeline(tests, new spec(), process.stdout, { end: false });
  await sandbox?.stop();
});
