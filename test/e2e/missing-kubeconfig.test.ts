// `deleteUnreachable` and `skipUpdateUnreachable` after the cluster was removed from the kubeconfig.
import assert from "node:assert/strict";
import { rmSync } from "node:fs";
import * as k8s from "@pulumi/kubernetes";
import { buildChartSpec, buildConfigMapTemplate, writeChart } from "../support/chart-files.ts";
import { assertChanges, scenario } from "../support/index.ts";

const DELETE_UNREACHABLE = { PULUMI_K8S_DELETE_UNREACHABLE: "true" };
const SKIP_UPDATE_UNREACHABLE = { PULUMI_K8S_SKIP_UPDATE_UNREACHABLE: "true" };
const DELETIONS = ["delete ConfigMap settings", "delete Release app"];

/** Deploys a ConfigMap and a Release through a provider that reads the kubeconfig file `path`. */
async function deployStack(t) {
  const path = t.writeFile("kubeconfig", t.buildKubeconfig());
  const templates = { "templates/a.yaml": buildConfigMapTemplate("a", { level: ".Values.level" }) };
  const chart = writeChart(`${t.directory}/chart`, buildChartSpec(templates));
  const createProgram = (level) => () => {
    new k8s.core.v1.ConfigMap("settings", { metadata: { name: "settings", labels: { level } } });
    new k8s.helm.v3.Release("app", { name: "app", chart, values: { level } });
  };
  const stack = t.createStack({ env: { KUBECONFIG: path } });
  await stack.up(createProgram("info"));
  return { stack, createProgram, path };
}

scenario("a missing kubeconfig file counts as an unreachable cluster only if an option is set", async (t) => {
  const { stack, createProgram, path } = await deployStack(t);
  rmSync(path);

  const skipOptions = { env: SKIP_UPDATE_UNREACHABLE };
  assertChanges(await stack.preview(createProgram("debug"), skipOptions), []);
  assertChanges(await stack.up(createProgram("debug"), { ...skipOptions, refresh: true }), []);
  assert.equal(stack.getResource("settings").inputs.metadata.labels.level, "info");
  assert.equal(stack.getResource("app").inputs.values.level, "info");

  assert.match((await stack.destroy({ expectFailure: true })).messages, /kubeconfig file \S+ does not exist/);
  assertChanges(await stack.destroy({ env: DELETE_UNREACHABLE }), DELETIONS);
});

scenario("deleteUnreachable empties the state for a removed context, but not for a malformed kubeconfig", async (t) => {
  const { stack } = await deployStack(t);

  t.writeFile("kubeconfig", "clusters: [\n");
  assert.match((await stack.refresh({ env: DELETE_UNREACHABLE, expectFailure: true })).messages, /not valid YAML/);
  assert.ok(stack.getResource("settings") && stack.getResource("app"));

  t.writeFile("kubeconfig", "current-context: removed\nclusters: [{name: other}]\n");
  const result = await stack.refresh({ env: DELETE_UNREACHABLE });
  assertChanges(result, DELETIONS);
  assert.match(result.messages, /no context "removed"/);
});
