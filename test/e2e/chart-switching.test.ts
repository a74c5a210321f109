import assert from "node:assert/strict";
import { join } from "node:path";
import * as k8s from "@pulumi/kubernetes";
import * as pulumi from "@pulumi/pulumi";
import { buildChartSpec, buildConfigMapTemplate, packChart, writeChart } from "../support/chart-files.ts";
import { assertChanges, buildCrd, buildWorkloadSpec, scenario } from "../support/index.ts";
import { switchProviders } from "../support/switching.ts";

const { v3, v4 } = k8s.helm;

function writeFullChart(t) {
  const subchart = {
    "values.yaml": { size: 1 },
    "templates/map.yaml": buildConfigMapTemplate("db", { size: ".Values.size" }),
  };
  const deployment = {
    apiVersion: "apps/v1",
    kind: "Deployment",
    metadata: { name: "{{ .Release.Name }}", annotations: null, creationTimestamp: null },
    spec: buildWorkloadSpec("web", { image: "app:{{ .Values.tag }}", resources: {}, env: null }),
  };
  const widget = {
    apiVersion: `${t.group}/v1`,
    kind: "Widget",
    metadata: { name: "{{ .Release.Name }}" },
    spec: { on: false },
  };
  return writeChart(
    join(t.directory, "web"),
    buildChartSpec({
      "values.yaml": { tag: "1", large: 12_000_000, small: 3 },
      "charts/db-1.0.0.tgz": packChart(buildChartSpec(subchart, { name: "db" })),
      "crds/widget.yaml": buildCrd(t.group, "Widget"),
      "templates/widget.yaml": `{{ if .Values.widget }}${JSON.stringify(widget)}{{ end }}`,
      "templates/deployment.yaml": deployment,
      "templates/hook.yaml": buildConfigMapTemplate(
        "hook",
        { a: '"b"' },
        { "helm.sh/hook": "pre-install,pre-upgrade" },
      ),
      "templates/test.yaml": buildConfigMapTemplate("test", {}, { "helm.sh/hook": "test" }).replace(
        /\{"helm.*/,
        "\n    helm.sh/hook: test",
      ),
      "templates/seen.yaml": `${buildConfigMapTemplate("seen", {
        version: "list .Capabilities.KubeVersion.Version .Capabilities.KubeVersion.Minor",
        apis: `list ${["apps/v1", "apps/v1/Deployment", "apps/v1/Scale", "v1/Eviction", "policy/v1beta1", "absent/v1"].map((api) => `(.Capabilities.APIVersions.Has "${api}")`).join(" ")}`,
        numbers: "list .Values.large .Values.small .Values.db.size (kindOf .Values.db.size)",
        release: "list .Release.Name .Release.Namespace .Release.Revision .Release.IsInstall .Release.Service",
      })}  text: |\n    last line\n\n`,
    }),
  );
}

for (const [creator, helm] of [
  ["go", 3],
  ["evenkeel", 4],
] as const) {
  scenario(`Chart v3 and v4 switch providers, created by ${creator}, with Helm ${helm}`, { helm }, async (t) => {
    const chart = writeFullChart(t);
    const updates = [
      "update Chart old",
      `update Deployment ${t.namespace}/old`,
      `update Deployment new:${t.namespace}/shop`,
    ];
    await switchProviders(t, {
      creator,
      program: (revision) => () => {
        const values = { tag: `${revision}`, db: { size: 5_000_000 } };
        new v3.Chart("old", { path: chart, namespace: t.namespace, values, skipCRDRendering: true });
        const valueYamlFiles = [new pulumi.asset.StringAsset("widget: true\nsmall: 4\ndb: {size: 2}")];
        new v4.Chart("new", { chart, name: "shop", valueYamlFiles, values });
      },
      expectedChanges: [updates, updates],
      async inspect(revision) {
        if (revision > 0) return;
        const names = (await t.kube.list("ConfigMap")).map(({ metadata }) => metadata.name);
        assert.deepEqual(
          names.filter((name) => /hook|test/.test(name)),
          ["old-hook"],
        );
      },
    });
  });
}

scenario("migrating a Chart v3 to v4 deletes no object", async (t) => {
  const chart = writeFullChart(t);
  const webArgs = { values: { widget: true } };
  const shopArgs = { values: {}, namespace: t.namespace, resourcePrefix: "blue" };
  const stack = t.createStack();
  await stack.up(() => {
    new v3.Chart("web", { path: chart, ...webArgs });
    new v3.Chart("shop", { path: chart, ...shopArgs, skipCRDRendering: true });
  });
  const listUids = async () =>
    (await Promise.all(["ConfigMap", "Deployment", `${t.group}/v1/Widget`].map((kind) => t.kube.list(kind))))
      .flat()
      .filter(({ metadata }) => metadata.name !== "web-seen" && metadata.name !== "kube-root-ca.crt")
      .map(({ metadata }) => metadata.uid);
  const before = await listUids();

  const program = (tag: string) => () => {
    new v4.Chart("web", { chart, values: { ...webArgs.values, tag } });
    new v4.Chart("blue-shop", { chart, ...shopArgs, skipCrds: true });
  };
  const migrated = await stack.up(program("1"));
  // Chart v3 rendered with the namespace `default`. Its hooks are removed only from the state.
  assertChanges(migrated, [
    `update ConfigMap web:${t.namespace}/web-seen`,
    "update Chart web",
    "update Chart blue-shop",
    "delete ConfigMap web-hook",
    `delete ConfigMap blue-${t.namespace}/blue-shop-hook`,
  ]);
  assert.deepEqual(await listUids(), before);
  assertChanges(await stack.up(program("2")), [`update Deployment web:${t.namespace}/web`]);
  assert.deepEqual(await listUids(), before);
});
