import assert from "node:assert/strict";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { readChartFiles, withChartDirectory } from "../../../src/helm/chart-files.ts";
import { withReleaseContext } from "../../../src/helm/release-context.ts";
import { createChartRenderer } from "../../../src/helm/render.ts";
import { buildChartSpec, buildConfigMapTemplate, writeChart } from "../../support/chart-files.ts";
import { useHelm } from "../../support/chart-helm.ts";

const CAPABILITIES = { kubeVersion: "v1.30.2", apiVersions: ["policy/v1", "v1"] };

async function prepareChart(context, spec, options = {}, helmVersion: 3 | 4 = 3) {
  const helm = await useHelm(context, helmVersion);
  const path = writeChart(join(helm.directory, "chart"), buildChartSpec(spec));
  const chart = { path, files: await readChartFiles(path), metadata: { name: "web" } };
  const cluster = { exportKubeconfig: async () => "" };
  const defaults = { releaseName: "web", namespace: "shop", capabilities: CAPABILITIES, includeCrds: false, cluster };
  const render = createChartRenderer({ ...defaults, chart, helm: helm.context, ...options });
  /** Inserts shell `commands` before the call of Helm. */
  const patchHelm = (commands) => {
    const script = join(helm.directory, "bin", "helm");
    writeFileSync(
      script,
      readFileSync(script, "utf8").replace("exec ", () => `${commands}\nexec `),
    );
  };
  return { chart, render, patchHelm };
}

test("a chart is copied only if helm template could give it a wrong answer", () => {
  const isCopied = (template, revision = 1, values = {}) => {
    const files = new Map([["templates/a.yaml", Buffer.from(template)]]);
    return withReleaseContext(files, values, { revision, capabilities: CAPABILITIES }) !== files;
  };
  for (const query of ["policy/v1", "policy/v1beta1/PodDisruptionBudget", "monitoring.coreos.com/v1"])
    assert.equal(isCopied(`{{ .Capabilities.APIVersions.Has "${query}" }}`, 2), false, query);
  assert.equal(isCopied("{{ .Release.Revision }} {{ .Capabilities.KubeVersion }}"), false);
  assert.equal(isCopied("{{ .Release.Revision }}", 2), true);
  assert.equal(isCopied("{{ .Capabilities.APIVersions.Has $version }}"), true);
  assert.equal(isCopied("", 1, { text: '{{ .Capabilities.APIVersions.Has "networking.k8s.io/v1beta1" }}' }), true);
});

test("templates get the suffix of the Kubernetes version", async (context) => {
  const capabilities = { ...CAPABILITIES, kubeVersion: "v1.30.2-gke.100" };
  const fields = ["", ".Version", ".GitVersion", ".Minor"].map((field) => `{{ .Capabilities.KubeVersion${field} }}`);
  const { chart, render } = await prepareChart(context, { "templates/a.yaml": `text: ${fields}` }, { capabilities });
  const files = withReleaseContext(chart.files, {}, { revision: 1, capabilities });
  const [{ object }] = await withChartDirectory(files, (path) => render(path, {}, { lookup: false }));
  assert.equal(object.text, "v1.30.2-gke.100,v1.30.2-gke.100,v1.30.2-gke.100,30");
});

for (const version of [3, 4] as const) {
  test(`with an external $ref, Helm ${version} validates the values against the rest of the schema`, async (context) => {
    const properties = { probe: { $ref: "file:///absent.json" }, port: { $ref: "#/definitions/port" } };
    const spec = {
      "values.schema.json": { properties, definitions: { port: { type: "integer" } } },
      "templates/a.yaml": "port: {{ .Values.port }}",
    };
    const { chart, render } = await prepareChart(context, spec, {}, version);
    assert.deepEqual((await render(chart.path, { port: 80, probe: {} }, { lookup: false }))[0].object, { port: 80 });
    await assert.rejects(render(chart.path, { port: "http" }, { lookup: false }), /want integer/);
  });
}

test("an install render replaces an upgrade render only if the chart renders the same for both", async (context) => {
  const template = buildConfigMapTemplate("a", {
    token: "randAlpha 20",
    state: "and .Values.isStateful .Release.IsUpgrade",
  });
  const guard = '{{ if and .Release.IsUpgrade (not .Values.isFound) }}{{ fail "lookup found nothing" }}{{ end }}\n';
  const { chart, render, patchHelm } = await prepareChart(
    context,
    { "templates/a.yaml": guard + template },
    { isUpgrade: true },
  );
  // Simulates a successful lookup without a cluster.
  patchHelm(
    `for argument; do shift; [ "$argument" = --dry-run=server ] && argument=--set=isFound=true; set -- "$@" "$argument"; done`,
  );
  assert.equal((await render(chart.path, { isStateful: false }, { lookup: false })).length, 1);
  await assert.rejects(render(chart.path, { isStateful: true }, { lookup: false }), /only in an install.*data\.state/s);
});
