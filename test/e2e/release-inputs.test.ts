import assert from "node:assert/strict";
import * as pulumi from "@pulumi/pulumi";
import { buildChartSpec, buildConfigMapTemplate } from "../support/chart-files.ts";
import { assertChanges, scenario } from "../support/index.ts";
import { declareRelease, getRevisionStatuses, writeLocalChart } from "../support/releases.ts";

const CHART = buildChartSpec({
  "templates/settings.yaml": buildConfigMapTemplate("settings", { level: ".Values.level", color: ".Values.color" }),
});
const IGNORE_FILES = { ignoreChanges: ["valueYamlFiles"] };

/** Returns a program that writes `level` to its values file when it runs. */
function createProgram(t, chart: string, level: string, values: object, options: pulumi.CustomResourceOptions) {
  return () => {
    const file = new pulumi.asset.FileAsset(t.writeFile("values.yaml", `level: ${level}\n`));
    const secretFile = pulumi.secret(new pulumi.asset.StringAsset("token: file-Secret-1"));
    declareRelease({ chart, values, valueYamlFiles: [file, secretFile] }, options);
  };
}

for (const creator of ["evenkeel", "go"] as const) {
  scenario(`ignoreChanges on valueYamlFiles preserves the file values that ${creator} deployed`, async (t) => {
    const stack = t.createStack();
    const chart = writeLocalChart(t, CHART);
    const original = createProgram(t, chart, "info", { color: "red" }, IGNORE_FILES);
    await stack.up(original, { provider: creator });
    assertChanges(await stack.up(original), []);
    assertChanges(
      await stack.up(createProgram(t, chart, "debug", { color: "red" }, IGNORE_FILES), { refresh: true }),
      [],
    );
    assert.deepEqual(await getRevisionStatuses(t), ["deployed"]);

    const updatedProgram = createProgram(t, chart, "debug", {}, IGNORE_FILES);
    assertChanges(await stack.up(updatedProgram), ["update Release web"]);
    assert.deepEqual((await t.kube.get("ConfigMap", "web-settings")).data, { level: "info" });
    await stack.assertNoChangesInPreview(updatedProgram);
    assert.ok(!stack.readStateText().includes("file-Secret-1"));
  });
}

scenario("replaceOnChanges on valueYamlFiles replaces a Release only when a file changes", async (t) => {
  const stack = t.createStack();
  const chart = writeLocalChart(t, CHART);
  const options = { replaceOnChanges: ["valueYamlFiles"] };
  await stack.up(createProgram(t, chart, "info", { color: "red" }, options));
  const valuesChange = await stack.preview(createProgram(t, chart, "info", { color: "blue" }, options));
  assertChanges(valuesChange, ["update Release web"]);
  const fileChange = await stack.preview(createProgram(t, chart, "debug", { color: "red" }, options));
  assertChanges(fileChange, ["replace Release web"]);
  assert.ok(!fileChange.output.includes("file-Secret-1"));
});

scenario("a Release keeps its namespace when the context's namespace changes, even if replaced", async (t) => {
  const stack = t.createStack();
  const chart = writeLocalChart(t, CHART);
  await stack.up(() => void declareRelease({ chart }));
  const env = { KUBECONFIG: t.writeFile("kubeconfig", t.buildKubeconfig({ namespace: t.getUniqueName("other") })) };

  const { messages } = await stack.assertNoChangesInPreview(() => void declareRelease({ chart }), { env });
  assert.match(messages, new RegExp(`stays in namespace "${t.namespace}"[^]*To move it, set namespace: "other-`));
  assertChanges(await stack.up(() => void declareRelease({ chart, name: "renamed" }), { env }), [
    "replace Release web",
  ]);
  assert.deepEqual(await getRevisionStatuses(t, "renamed"), ["deployed"]);
});
