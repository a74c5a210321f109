// Exceeds each limit in the manual by the smallest amount, so that the page and the code stay consistent.
import assert from "node:assert/strict";
import { mkdtempSync, readFileSync, rmSync, truncateSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { Readable } from "node:stream";
import { after, test } from "node:test";
import { gzipSync } from "node:zlib";
import { parseWaitFor } from "../../src/await/rules/wait-for.ts";
import { readChartFiles } from "../../src/helm/chart-files.ts";
import { readResponseText } from "../../src/kube/http/response.ts";
import { readConfigFile } from "../../src/kube/kubeconfig/section.ts";
import { readText } from "../../src/system/read-source.ts";
import { ProviderError } from "../../src/util/provider-error.ts";
import { parseYaml } from "../../src/yaml/read.ts";
import { packChart } from "../support/chart-files.ts";

const MEBIBYTE = Buffer.alloc(2 ** 20);
const directory = mkdtempSync(join(tmpdir(), "evenkeel-test-"));
after(() => rmSync(directory, { recursive: true }));

function writeInput(content: Buffer, size = content.length): string {
  const path = join(directory, "input");
  writeFileSync(path, content);
  truncateSync(path, size);
  return path;
}

function packNestedCharts(depth: number): Buffer {
  return packChart(depth === 0 ? { "Chart.yaml": "{}" } : { "charts/inner.tgz": packNestedCharts(depth - 1) });
}

/** Functions that read an input that exceeds the limit `n`, by a pattern that matches the limit's row. */
const OVERSIZED_READS: Record<string, (n: number) => unknown> = {
  manifest: (n) => readText(writeInput(MEBIBYTE, n * 2 ** 20 + 1), new AbortController().signal),
  "items in all documents": (n) => parseYaml(`---\n${"#\n".repeat(1e5)}`.repeat(n * 10), "text"),
  "items in one": (n) => parseYaml(`[${"1,".repeat(n * 1e6)}]`, "text"),
  aliases: (n) => parseYaml(`a: &a ${"x".repeat(1e6)}\nb: [${"*a,".repeat(n)}]`, "text"),
  "^Nesting": (n) => parseYaml(`${"- ".repeat(n + 1)}1`, "text"),
  "^A chart": (n) => readChartFiles(writeInput(Buffer.concat(Array(n + 1).fill(gzipSync(MEBIBYTE))))),
  "[Pp]ack(ag)?ed subcharts": (n) => readChartFiles(writeInput(packNestedCharts(n + 1))),
  kubeconfig: (n) => readConfigFile(writeInput(MEBIBYTE, n * 2 ** 20 + 1), "the kubeconfig"),
  waitFor: (n) => parseWaitFor("condition=".padEnd(n + 1, "a")),
  "from the API server": (n) => readResponseText({ headers: {}, body: Readable.from(Array(n + 1).fill(MEBIBYTE)) }),
};

const [ownLimits] = readFileSync(new URL("../../docs/limits.md", import.meta.url), "utf8").split("\n## ");
const rows = [...ownLimits.matchAll(/^\| (.+) \| ((\d+) \w+) \|$/gm)];

test("the manual lists each limit that is tested here", () =>
  assert.equal(rows.length, Object.keys(OVERSIZED_READS).length));

for (const [, subject, limit, number] of rows) {
  test(`${subject}: input above ${limit} is rejected quickly, with the limit in the error`, async () => {
    const [, readOversized] = Object.entries(OVERSIZED_READS).find(([pattern]) => new RegExp(pattern).test(subject));
    const before = process.cpuUsage();
    await assert.rejects(
      async () => readOversized(Number(number)),
      (error) => error instanceof ProviderError && error.message.includes(limit),
    );
    // CPU time, with a margin for slow machines.
    const { user, system } = process.cpuUsage(before);
    assert.ok(user + system < 3e6, `It took ${(user + system) / 1e6} s.`);
  });
}
