// Every fenced code block in the manual is either output or tested. docs/contributing.md has the rules.

import assert from "node:assert/strict";
import { readdirSync, readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { createTemporaryDirectory, runProcess } from "../../sandbox/processes.ts";
import { parseWaitFor } from "../../src/await/rules/wait-for.ts";
import { findDependencies } from "../../src/components/dependencies.ts";
import { getObjectRef } from "../../src/kinds/object.ts";
import { PACKAGE_ROOT } from "../../src/system/installation.ts";
import { parseYaml } from "../../src/yaml/read.ts";
import { type Block, listManualBlocks, readCodeBlock } from "../support/manual.ts";

const sources = readdirSync(join(PACKAGE_ROOT, "test"), { recursive: true, encoding: "utf8" })
  .filter((name) => name.endsWith(".test.ts"))
  .map((name) => readFileSync(join(PACKAGE_ROOT, "test", name), "utf8"))
  .join("\n");

const hasOwnTest = ({ page, heading, language }: Block) =>
  sources.includes(`readCodeBlock("${page}", "${heading}", "${language}")`);
const blocks = listManualBlocks().filter((block) => block.language !== "text" && !hasOwnTest(block));
const filterByLanguage = (...languages: string[]) => blocks.filter(({ language }) => languages.includes(language));

const commands = filterByLanguage("sh").flatMap(({ page, text }) =>
  text
    .replace(/\\\n */g, "")
    .split("\n")
    .map((line) => ({ page, line: line.replace(/(^| +)# .*/, "") }))
    .filter(({ line }) => line !== ""),
);
const BENCHMARK_COMMAND = /^npm run bench(?: -- (.*))?$/;

/** Commands that are tested without a `Shell`. */
const INDIRECTLY_TESTED = {
  "npm test": "runs this test",
  "npm run demo": "test/e2e/demo.test.ts runs its script",
};

test("each command is run verbatim by a test", () => {
  const testedLines = [...sources.matchAll(/\bshell\.(?:run|json|start)\(\s*(["'])(.*?)\1[,)]/g)].map(
    ([, , line]) => line,
  );
  const untested = commands.filter(
    ({ line }) => !testedLines.includes(line) && !(line in INDIRECTLY_TESTED) && !BENCHMARK_COMMAND.test(line),
  );
  assert.deepEqual(untested, []);
});

test("each other block is output, is TypeScript, or has its own test", () => {
  assert.deepEqual(
    blocks.filter(({ language }) => !["sh", "ts", "diff"].includes(language)),
    [],
  );
});

test("the benchmark, which takes too long to run here, accepts each of its command lines", async () => {
  for (const [, args = ""] of commands.map(({ line }) => BENCHMARK_COMMAND.exec(line)).filter(Boolean)) {
    await runProcess("/bin/sh", ["-c", `"${process.execPath}" bench/main.ts ${args} --help`], { cwd: PACKAGE_ROOT });
  }
});

/** Names that the examples use without declaring them. A block's own declarations shadow these. */
const AMBIENT_DECLARATIONS = `
declare const k8s: typeof import("@pulumi/kubernetes");
declare const pulumi: typeof import("@pulumi/pulumi");
declare const config: import("@pulumi/pulumi").Config;
declare const cluster: Record<"id" | "kubeconfig", import("@pulumi/pulumi").Output<string>>;
declare const values: Record<string, string>, extraText: string, extraObject: object;
`;

test("each TypeScript example compiles against the SDK, and both sides of each diff do", async () => {
  const directory = createTemporaryDirectory("evenkeel-test-");
  symlinkSync(join(PACKAGE_ROOT, "node_modules"), join(directory, "node_modules"));
  const omitDiffLines = (text: string, marker: string) => text.replace(new RegExp(`^[${marker}].*|^.`, "gm"), "");
  const files = filterByLanguage("ts", "diff").flatMap(({ page, heading, language, text }, index) =>
    (language === "diff" ? [omitDiffLines(text, "+"), omitDiffLines(text, "-")] : [text]).map((code, side) => {
      const file = `${page} ${heading} ${index} ${side}.ts`.replace(/[^\w.]+/g, "-");
      writeFileSync(join(directory, file), `${code}\nexport {};\n`);
      return file;
    }),
  );
  assert.notDeepEqual(files, []);
  writeFileSync(join(directory, "ambient.d.ts"), AMBIENT_DECLARATIONS);
  const options = ["--strict", "--noEmit", "--skipLibCheck", "--module", "nodenext", "--types", "node"];
  await runProcess(join(PACKAGE_ROOT, "node_modules/.bin/tsc"), [...options, "ambient.d.ts", ...files], {
    cwd: directory,
  });
});

test("the waitFor examples parse", () => {
  for (const line of readCodeBlock("docs/waiting.md", "`waitFor`", "properties").trim().split("\n")) {
    assert.doesNotThrow(() => parseWaitFor(line));
  }
});

test("the depends-on example resolves its dependencies", () => {
  const [{ metadata }] = parseYaml(readCodeBlock("docs/manifests.md", "Order", "yaml"), "the example");
  const [web, ...dependencies] = [
    { apiVersion: "apps/v1", kind: "Deployment", metadata: { ...metadata, namespace: "shop", name: "web" } },
    { apiVersion: "apps/v1", kind: "StatefulSet", metadata: { namespace: "shop", name: "db" } },
    { apiVersion: "v1", kind: "Secret", metadata: { namespace: "shop", name: "login" } },
  ].map((object) => ({ object, ref: getObjectRef(object) }));
  assert.deepEqual(findDependencies([web, ...dependencies], true).get(web), dependencies);
});

test("the troubleshooting page lists every error and log code", () => {
  const read = (path: string) => readFileSync(new URL(`../../${path}`, import.meta.url), "utf8");
  const codes = Array.from(read("src/util/codes.ts").matchAll(/\| "(\w+)"/g), ([, code]) => code);
  const page = read("docs/troubleshooting.md");
  assert.ok(codes.includes("DataLoss"));
  assert.deepEqual(
    codes.filter((code) => !page.includes(`\`${code}\``)),
    [],
  );
});
