import assert from "node:assert/strict";
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import * as k8s from "@pulumi/kubernetes";
import * as pulumi from "@pulumi/pulumi";
import { buildChartSpec, buildConfigMapTemplate } from "../support/chart-files.ts";
import { scenario } from "../support/index.ts";
import { writeLocalChart } from "../support/releases.ts";

const CHART_V4 = "kubernetes:helm.sh/v4:Chart";
const VERSION_TEMPLATE = buildConfigMapTemplate("facts", { kubeVersion: ".Capabilities.KubeVersion.Version" });

/** Registers a component with raw input names, as an SDK newer than the installed one does. */
function registerComponent(type: string, inputs: object) {
  return new pulumi.ComponentResource(type, "web", { ...inputs, resourceMap: undefined }, {}, true);
}

scenario("a Chart v4 applies kubeVersion and skipSchemaValidation, and returns resourceMap", async (t) => {
  const role = {
    apiVersion: "rbac.authorization.k8s.io/v1",
    kind: "ClusterRole",
    metadata: { name: t.getUniqueName("web") },
  };
  const chart = writeLocalChart(
    t,
    buildChartSpec({
      "values.schema.json": { type: "object", required: ["missing"] },
      "templates/facts.yaml": VERSION_TEMPLATE,
      "templates/role.yaml": role,
    }),
  );
  const { outputs } = await t.createStack().up(() => {
    const { resourceMap } = registerComponent(CHART_V4, { chart, kubeVersion: "1.27.3", skipSchemaValidation: true });
    return {
      ids: resourceMap.apply((map) => Object.fromEntries(Object.entries(map).map(([key, { id }]) => [key, id]))),
    };
  });
  assert.deepEqual(outputs.ids, {
    [`v1/ConfigMap::${t.namespace}/web-facts`]: `${t.namespace}/web-facts`,
    [`rbac.authorization.k8s.io/v1/ClusterRole::${t.getUniqueName("web")}`]: t.getUniqueName("web"),
  });
  assert.equal((await t.kube.get("ConfigMap", "web-facts")).data.kubeVersion, "v1.27.3");
});

for (const helm of [3, 4] as const) {
  scenario(`kubeVersion is not ignored for a chart that calls lookup, with Helm ${helm}`, { helm }, async (t) => {
    const lookupTemplate = buildConfigMapTemplate("found", {
      minor: ".Capabilities.KubeVersion.Minor",
      count: 'len (lookup "v1" "Secret" .Release.Namespace "none")',
    });
    const chart = writeLocalChart(
      t,
      buildChartSpec({ "templates/a.yaml": VERSION_TEMPLATE, "templates/b.yaml": lookupTemplate }),
    );
    const program = () => void registerComponent(CHART_V4, { chart, kubeVersion: "1.27.3" });
    const { output } = await t.createStack().preview(program);
    assert.match(output, /kubeVersion: "v1.27.3"/);
    assert.match(output, /minor: "27"/);
  });
}

scenario("an unknown input of a component or a Release fails the preview", async (t) => {
  const stack = t.createStack();
  const chart = writeLocalChart(t, buildChartSpec({ "templates/facts.yaml": VERSION_TEMPLATE }));
  const inputs = { chart, future: true, repositoryOpts: { futureToken: "a" } };
  for (const program of [
    () => void registerComponent(CHART_V4, inputs),
    () => void new pulumi.CustomResource("kubernetes:helm.sh/v3:Release", "web", inputs),
  ]) {
    const { output } = await stack.preview(program, { expectFailure: true });
    assert.match(output, /unknown inputs future, repositoryOpts\.futureToken\./);
  }
});

scenario("exists is false for a missing object after a previewed write", async (t) => {
  await t.kube.create({ apiVersion: "v1", kind: "ConfigMap", metadata: { name: "present" } });
  const { outputs } = await t.createStack().preview(() => {
    const provider = new k8s.Provider("cluster");
    const { urn } = new k8s.core.v1.ConfigMap("settings", {}, { provider });
    const checkExists = (type: string, name: string) =>
      urn.apply(() => pulumi.runtime.existsResource(type, `${t.namespace}/${name}`, {}, { provider }));
    return {
      present: checkExists("kubernetes:core/v1:ConfigMap", "present"),
      missing: checkExists("kubernetes:core/v1:ConfigMap", "missing"),
      missingKind: checkExists(`kubernetes:${t.group}/v1:Widget`, "missing"),
      missingRelease: checkExists("kubernetes:helm.sh/v3:Release", "missing"),
    };
  });
  assert.deepEqual(outputs, { present: true, missing: false, missingKind: false, missingRelease: false });
});

scenario("charts that the Go provider rendered with no cluster are unchanged after the switch", async (t) => {
  const outputDirectory = join(t.directory, "rendered");
  const stack = t.createStack({
    config: { "kubernetes:renderYamlToDirectory": outputDirectory },
    env: { KUBECONFIG: undefined },
  });
  const chart = writeLocalChart(t, buildChartSpec({ "templates/facts.yaml": VERSION_TEMPLATE }));
  const program = () => {
    new k8s.helm.v3.Chart("three", { path: chart });
    new k8s.helm.v4.Chart("four", { chart, namespace: "shop" });
  };
  await stack.up(program, { provider: "go" });
  const directory = join(outputDirectory, "1-manifest");
  const versions = readdirSync(directory).map(
    (name) => /v1\.\d+\.\d+/.exec(readFileSync(join(directory, name), "utf8"))?.[0],
  );
  assert.deepEqual(versions, ["v1.20.0", "v1.20.0"]);
  await stack.assertNoChangesInPreview(program);
});
