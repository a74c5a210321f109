import assert from "node:assert/strict";
import { Session } from "node:inspector/promises";
import { join } from "node:path";
import { TAG } from "../../src/util/properties.ts";
import { buildChartSpec, writeChart } from "../support/chart-files.ts";
import { scenario } from "../support/index.ts";
import { callMethod } from "../support/mock-engine.ts";

const URN = "urn:pulumi:dev::test::kubernetes:helm.sh/v3:Release::web";
const TEMPLATE = `apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}
data: {{ toJson .Values.env }}`;

function buildInputs(chart: string, keyCount: number, version: string) {
  const entries = Array.from({ length: keyCount }, (_, index) => [`KEY_${index}`, `password-${version}-${index}`]);
  const file = { [TAG]: "asset", text: JSON.stringify({ env: Object.fromEntries(entries) }) };
  return { data: { name: `web-${keyCount}`, chart, valueYamlFiles: [file] }, secrets: [["valueYamlFiles", 0]] };
}

scenario("the work for a secret values file is linear in its number of keys", async (t) => {
  Object.assign(process.env, t.env);
  // V8 counts the executions of each block, but only in code that it compiles after this.
  const inspector = new Session();
  inspector.connect();
  t.after(() => inspector.disconnect());
  await inspector.post("Profiler.enable");
  await inspector.post("Profiler.startPreciseCoverage", { callCount: true, detailed: true });
  const { createProviderMethods } = await import("../../src/plugin/service.ts");
  const { EngineLog } = await import("../../src/pulumi/log.ts");
  const log = new EngineLog();
  const createCall = (urn) => ({ urn, signal: new AbortController().signal, report: log.createReporter(urn) });
  const chart = writeChart(join(t.directory, "chart"), buildChartSpec({ "templates/a.yaml": TEMPLATE }));

  /** Installs a Release and previews a change of every value. Returns the number of block executions in src/. */
  const countOperations = async (keyCount: number) => {
    const methods = createProviderMethods(log, () => {});
    const call = (name, request) =>
      callMethod(name, { urn: URN, ...request }, (bytes) => methods[name](bytes, createCall));
    await call("Configure", {});
    const oldInputs = (await call("Check", { news: buildInputs(chart, keyCount, "old") })).inputs;
    const { id, properties: olds } = await call("Create", { properties: oldInputs });
    const news = (await call("Check", { olds: oldInputs, news: buildInputs(chart, keyCount, "new") })).inputs;
    assert.equal((await call("Diff", { id, olds, oldInputs, news })).changes, "some");
    await call("Update", { id, olds, oldInputs, news, preview: true });
    const { result } = await inspector.post("Profiler.takePreciseCoverage");
    return result
      .filter(({ url }) => url.startsWith(new URL("../../src/", import.meta.url).href))
      .flatMap(({ functions }) => functions.flatMap(({ ranges }) => ranges))
      .reduce((sum, { count }) => sum + count, 0);
  };

  const baselineCount = await countOperations(150);
  const ratio = (await countOperations(1500)) / baselineCount;
  assert.ok(ratio > 3 && ratio < 13, `Ten times the keys took ${ratio} times the operations.`);
});
