// Compares the records that the provider builds with those that Helm writes, without the engine.
import assert from "node:assert/strict";
import { join } from "node:path";
import { ReleaseRecord } from "../../src/resources/release/records/record.ts";
import { buildChartSpec, buildConfigMapTemplate, packChart } from "../support/chart-files.ts";
import { buildCrd, scenario } from "../support/index.ts";
import { readHelmRecord, renderRecord } from "../support/release-record.ts";
import { writeLocalChart } from "../support/releases.ts";

/** Declares a scenario in which this process, too, runs the scenario's `helm`. */
function declareScenario(name, helm, body) {
  scenario(name, { helm }, async (t) => {
    const { PATH, HOME } = process.env;
    Object.assign(process.env, { PATH: t.env.PATH, HOME: t.env.HOME });
    t.after(() => Object.assign(process.env, { PATH, HOME }));
    await body(t);
  });
}

const omitTimestamps = ({ json }) => ({ ...json, info: { ...json.info, first_deployed: "", last_deployed: "" } });
const getData = (record) => Object.fromEntries(record.objects.map(({ metadata, data }) => [metadata.name, data]));

const buildCompleteChart = (values) => ({
  "Chart.yaml": `apiVersion: v2
name: web
version: 1.0.0
appVersion: 1.10
description: |
  Two
  lines
keywords: [web, 2]
maintainers: [{ name: Ada, role: unknown }]
annotations: { supported: true, port: 80 }
unknown: field
dependencies:
  - { name: db, version: 1.0.0, alias: primary, import-values: [data, { child: port, parent: imported }] }
  - { name: db, version: 1.0.0, alias: replica, condition: replica.enabled }
`,
  "Chart.lock":
    'dependencies: [{ name: db, repository: "", version: 1.0.0 }]\ndigest: sha256:0\ngenerated: "2024-01-02T03:04:05.123456789+01:00"\n',
  "values.yaml": { global: { zone: "a" }, replica: { enabled: false }, primary: { size: 2 }, ...values },
  "values.schema.json": { type: "object" },
  "README.md": "\uFEFFA chart.\n",
  "templates/NOTES.txt": "Revision {{ .Release.Revision }}{{ .Values.absent }}\n---\n  <b>{{ .Values.level }}</b>\n\n",
  "templates/_helpers.tpl": "",
  "templates/a.yaml": `${buildConfigMapTemplate("values", { json: "toJson .Values" })}  script: |\n    line # comment\n\n`,
  "templates/b.yaml": "apiVersion: v1\nkind: ServiceAccount\nmetadata: { name: web } # comment\n",
  "templates/hook.yaml": buildConfigMapTemplate(
    "hook",
    { a: "1" },
    {
      "helm.sh/hook": "test, Pre-Install",
      "helm.sh/hook-weight": "-5",
      "helm.sh/hook-delete-policy": "hook-succeeded, before-hook-creation",
      "helm.sh/hook-output-log-policy": "hook-failed",
    },
  ),
  "templates/check.yaml": buildConfigMapTemplate("test", { a: "1" }, { "helm.sh/hook": "test-success" }),
  "charts/db-1.0.0.tgz": packChart(
    buildChartSpec(
      {
        "values.yaml": { size: 1, empty: null, port: { number: 5432 }, exports: { data: { exported: true } } },
        "templates/NOTES.txt": "Notes of {{ .Chart.Name }}",
        "templates/a.yaml": buildConfigMapTemplate("{{ .Chart.Name }}", { size: ".Values.size" }),
      },
      { name: "db" },
    ),
  ),
});

declareScenario("the record of an install and of an upgrade with reuseValues equals Helm's", 3, async (t) => {
  const chart = writeLocalChart(t, buildCompleteChart({ level: "info", color: "red", removed: 1 }));
  const installed = await renderRecord(t, { chart, values: { level: "debug", removed: null } });
  await t.helm("install", "web", chart, "--no-hooks", "--set=level=debug,removed=null");
  const helmInstalled = await readHelmRecord(t, 1);
  assert.deepEqual(omitTimestamps(installed), omitTimestamps(helmInstalled));
  assert.deepEqual(installed.objects, helmInstalled.objects);
  assert.match(installed.getInfo("last_deployed"), /^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d+Z$/);
  assert.deepEqual(JSON.parse(JSON.stringify(installed.json)), installed.json);

  // With reuseValues, Helm ignores both the changed default and the added one.
  writeLocalChart(t, buildCompleteChart({ level: "info", color: "blue", added: 1 }));
  const inputs = { chart, values: { extra: "x" }, reuseValues: true, description: "second" };
  const upgraded = await renderRecord(t, inputs, installed);
  await t.helm("upgrade", "web", chart, "--no-hooks", "--reuse-values", "--set=extra=x", "--description=second");
  assert.deepEqual(omitTimestamps(upgraded), omitTimestamps(await readHelmRecord(t, 2)));
  assert.equal(upgraded.getInfo("first_deployed"), installed.getInfo("first_deployed"));

  const withSubchartNotes = await renderRecord(t, { chart, renderSubchartNotes: true });
  assert.match(withSubchartNotes.json.info.notes, /^Notes of primary\nRevision 1\n/);
});

for (const helm of [3, 4]) {
  declareScenario(
    `templates get the capabilities and the revision of a deployment, on Helm ${helm}`,
    helm,
    async (t) => {
      const buildChart = (lookup) =>
        buildChartSpec({
          "values.yaml": {
            query: '{{ .Capabilities.APIVersions.Has "autoscaling/v2beta2" }} {{ .Release.Revision }}',
            verbatim: "{{ .Release.Revision }}",
          },
          "crds/widget.json": buildCrd(t.group, "Widget"),
          "templates/_helpers.tpl": '{{ define "has" }}{{ .context.Capabilities.APIVersions.Has .version }}{{ end }}',
          "templates/a.yaml": buildConfigMapTemplate("parent", {
            removed: '$.Capabilities.APIVersions.Has "policy/v1beta1"',
            computed: 'include "has" (dict "context" $ "version" (printf "%s/v1beta1" "batch"))',
            served: '"apps/v1/Deployment" | .Capabilities.APIVersions.Has',
            crd: `include "has" (dict "context" $ "version" "${t.group}/v1/Widget")`,
            tpl: "tpl .Values.query $",
            verbatim: ".Values.verbatim",
            kubeVersion: "regexMatch `^v1\\.\\d+` (print .Capabilities.KubeVersion.GitVersion)",
            isUpgrade: ".Release.IsUpgrade",
            found: lookup ? 'empty (lookup "v1" "Namespace" "" .Release.Namespace) | not' : "true",
          }),
          "charts/db/Chart.yaml": { apiVersion: "v2", name: "db", version: "1.0.0" },
          "charts/db/templates/nested/deeply/z.yaml": buildConfigMapTemplate("subchart", {
            removed: 'has "policy/v1beta1" .Capabilities.APIVersions',
            revision: ".Release.Revision",
          }),
        });
      const baseline = new ReleaseRecord({ version: 4 });
      for (const lookup of [false, true]) {
        const chart = writeLocalChart(t, buildChart(lookup), join("charts", String(lookup)));
        assert.deepEqual(getData(await renderRecord(t, { chart }, baseline)), {
          "web-parent": {
            removed: "false",
            computed: "false",
            served: "true",
            crd: "true",
            tpl: "false 5",
            verbatim: "{{ .Release.Revision }}",
            kubeVersion: "true",
            isUpgrade: "true",
            found: "true",
          },
          "web-subchart": { removed: "false", revision: "5" },
        });
      }
    },
  );
}
