import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { gzipSync } from "node:zlib";
import { runProcess } from "../../../sandbox/processes.ts";
import {
  computeChartDigest,
  MAX_CHART_BYTES,
  readChartFiles,
  unpackArchive,
  withChartDirectory,
} from "../../../src/helm/chart-files.ts";
import { buildChartSpec, buildConfigMapTemplate, packChart, writeChart } from "../../support/chart-files.ts";
import { useHelm } from "../../support/chart-helm.ts";

const readArchive = (archive: Buffer, remainingBytes = MAX_CHART_BYTES) => unpackArchive(archive, { remainingBytes });

test("a directory is read as helm package reads it", async (t) => {
  const { directory } = await useHelm(t, 3);
  const names = ["a.bak", "ci/x", "docs/ci", "docs/b.bak", "docs/top", "top", "img/a.png", "img/deep/a.png", "{a,b}"];
  const chart = writeChart(
    join(directory, "web"),
    buildChartSpec({
      ...Object.fromEntries([...names, "a", "templates/.swp", `${"long".repeat(40)}/é.txt`].map((name) => [name, ""])),
      ".helmignore": "\uFEFF*.bak\r\n# comment\r\nci/\r\n/top\r\nimg/*.png\r\n{a,b}\r\n",
    }),
  );
  await runProcess("helm", ["package", chart, "--destination", directory]);
  const packed = [...(await readChartFiles(join(directory, "web-1.0.0.tgz"))).keys()];
  assert.deepEqual([...(await readChartFiles(chart)).keys()], packed);
  assert.ok(packed.includes("docs/ci") && !packed.includes("ci/x"));
});

test("packed subcharts are unpacked, and the copy renders the same", async (t) => {
  const { directory } = await useHelm(t, 3);
  const leaf = buildChartSpec({
    "templates/a.yaml": buildConfigMapTemplate("leaf", { a: '.Files.Get "a.md"' }),
    "a.md": "text",
  });
  const sub = buildChartSpec({ "charts/web-1.0.0.tgz": packChart(leaf) }, { name: "sub" });
  const spec = buildChartSpec({ "charts/sub-1.0.0.tgz": packChart(sub), ".helmignore": "*.md" });
  const chart = writeChart(join(directory, "web"), spec);
  const files = await readChartFiles(chart);
  const rendered = await runProcess("helm", ["template", chart]);
  assert.match(rendered, /a: "text"/);
  assert.equal(await withChartDirectory(files, (copy) => runProcess("helm", ["template", copy])), rendered);

  writeFileSync(join(directory, "web.tgz"), packChart(spec));
  assert.equal(computeChartDigest(await readChartFiles(join(directory, "web.tgz"))), computeChartDigest(files));
  assert.notEqual(
    computeChartDigest(await readChartFiles(writeChart(chart, { "values.yaml": "" }))),
    computeChartDigest(files),
  );
});

test("an archive entry cannot be outside the chart directory", async () => {
  for (const name of ["../x", "a/../../x", "/etc/x", "..\\x", "C:/x"]) {
    await assert.rejects(readArchive(packChart({ [name]: "x" })), /outside the chart directory/, name);
  }
  assert.deepEqual([...(await readArchive(packChart({ "..data": "", "a/../b": "" }))).keys()], ["..data", "b"]);
});

test("an oversized or malformed archive is rejected", async () => {
  await assert.rejects(readArchive(packChart({ zeros: Buffer.alloc(2000) }), 1000), /larger than 100 MiB/);
  const validArchive = packChart(buildChartSpec({}));
  for (const bytes of [
    Buffer.from("kind: Pod"),
    gzipSync("text".repeat(999)),
    gzipSync(validArchive),
    validArchive.subarray(0, 50),
  ]) {
    await assert.rejects(readArchive(bytes), /not a chart archive/);
  }
});
