// Tests when a generated value must be regenerated, and that it survives a failed update.
import assert from "node:assert/strict";
import * as k8s from "@pulumi/kubernetes";
import { buildChartSpec, buildConfigMapTemplate } from "../support/chart-files.ts";
import { buildStatusResponse, FaultProxy } from "../support/fault-proxy.ts";
import { createChartProgram } from "../support/generated.ts";
import { type Scenario, scenario } from "../support/index.ts";
import { buildDeploymentTemplate, buildWebChart, declareRelease, writeLocalChart } from "../support/releases.ts";

const RELEASE_NAMES = ["v3", "v4", "release"];

/** Deploys `chart` as a Chart v3, a Chart v4 and a Release, under the release names in `RELEASE_NAMES`. */
function createProgram(t: Scenario, chart: string, values = {}) {
  return () => {
    const { namespace } = t;
    new k8s.helm.v3.Chart("v3", { path: chart, namespace, values });
    new k8s.helm.v4.Chart("v4", { chart, namespace, values });
    declareRelease({ chart, values }, undefined, "release");
  };
}

const ROLLOUT_CHART = buildWebChart({
  "templates/deployment.yaml": buildDeploymentTemplate("{ rollme: {{ randAlphaNum 5 | quote }} }"),
});

async function getRolloutValue(t: Scenario, name: string) {
  return (await t.kube.get("Deployment", name)).spec.template.metadata.annotations.rollme;
}

scenario("a random Pod annotation is regenerated when another object of the chart changes", async (t) => {
  const chart = writeLocalChart(t, ROLLOUT_CHART);
  const getValues = () => Promise.all(RELEASE_NAMES.map((name) => getRolloutValue(t, name)));
  const stack = t.createStack();
  await stack.up(createProgram(t, chart));
  const initialValues = await getValues();
  await stack.up(createProgram(t, chart, { replicas: 2 }));
  assert.deepEqual(await getValues(), initialValues);

  const program = createProgram(t, chart, { replicas: 2, level: "debug" });
  await stack.up(program);
  for (const [index, value] of (await getValues()).entries()) {
    assert.match(value, /^[A-Za-z0-9]{5}$/);
    assert.notEqual(value, initialValues[index], RELEASE_NAMES[index]);
  }
  await stack.assertNoChangesInPreview(program);
});

scenario("a rollout survives an update that fails between the ConfigMap and the renamed workload", async (t) => {
  const chart = writeLocalChart(t, ROLLOUT_CHART);
  const renameDeployment = ({ kind, metadata }) => {
    if (kind === "Deployment") metadata.name = "renamed";
  };
  const createChart = (values = {}) =>
    createChartProgram(t, "v3", chart, values, { transformations: [renameDeployment] });
  const stack = t.createStack();
  await stack.up(createChart(), { provider: "go" });
  await stack.assertNoChangesInPreview(createChart());
  const goValue = await getRolloutValue(t, "renamed");
  await stack.up(createChart({ level: "warn" }));
  const initialValue = await getRolloutValue(t, "renamed");
  assert.notEqual(initialValue, goValue);

  let isDenied = true;
  await t.addWebhook({ resources: ["deployments"] }, () => assert.ok(!isDenied, "denied"));
  await stack.up(createChart({ level: "debug" }), { expectFailure: true, args: ["--continue-on-error"] });
  assert.equal((await t.kube.get("ConfigMap", "web-settings")).data.level, "debug");
  isDenied = false;
  await stack.up(createChart({ level: "debug" }));
  assert.notEqual(await getRolloutValue(t, "renamed"), initialValue);
});

const PASSWORD_CHART = buildChartSpec({
  "templates/secret.yaml": `{{- $password := .Values.password | default (randAlphaNum 16) }}
apiVersion: v1
kind: Secret
metadata: { name: {{ .Release.Name }} }
immutable: {{ .Values.immutable | default false }}
stringData:
  host: {{ .Values.host | default "db" }}
  password: {{ $password | quote }}
  token: {{ randAlphaNum 16 | quote }}
`,
  "templates/settings.yaml": buildConfigMapTemplate("settings", { level: '"info"' }),
});
const USER_PASSWORD = "q7Rk2mXw9Lp4Zt8B";

scenario("a password that is removed from a Release's values is regenerated, as the preview shows", async (t) => {
  const chart = writeLocalChart(t, PASSWORD_CHART);
  const createRelease = (values) => () => void declareRelease({ chart, values });
  const stack = t.createStack();
  await stack.up(createRelease({ password: USER_PASSWORD }), { provider: "go" });
  const before = (await t.kube.get("Secret", "web")).data;

  const { messages } = await stack.preview(createRelease({}));
  assert.match(messages, /Secret web, stringData\.password is regenerated/);
  assert.match(messages, /~ stringData\.password/);
  await stack.up(createRelease({}));
  const after = (await t.kube.get("Secret", "web")).data;
  assert.notEqual(after.password, before.password);
  assert.equal(after.token, before.token);
});

scenario("a password that is removed from a Chart's values is regenerated, as the preview shows", async (t) => {
  const chart = writeLocalChart(t, PASSWORD_CHART);
  const createCharts = (values) => () => {
    new k8s.helm.v3.Chart("v3", { path: chart, namespace: t.namespace, values });
    new k8s.helm.v4.Chart("v4", { chart, namespace: t.namespace, values });
  };
  const getSecrets = () => Promise.all(["v3", "v4"].map((name) => t.kube.get("Secret", name)));
  const stack = t.createStack();
  await stack.up(createCharts({ password: USER_PASSWORD }));
  const before = await getSecrets();

  const preview = await stack.preview(createCharts({}));
  assert.equal(preview.changes.filter((change) => change.includes(" Secret ")).length, 2, preview.output);
  assert.match(preview.messages, /Secret v4, stringData\.password is regenerated/);
  await stack.up(createCharts({}));
  for (const [index, { data, metadata }] of (await getSecrets()).entries()) {
    assert.notEqual(data.password, before[index].data.password);
    assert.equal(data.token, before[index].data.token);
    assert.equal(metadata.annotations?.["pulumi.com/suppliedValues"], undefined);
  }
  await stack.assertNoChangesInPreview(createCharts({}));
});

scenario("the suppliedValues annotation is no change for either provider", async (t) => {
  const program = createChartProgram(t, "v4", "shop", { password: USER_PASSWORD });
  const stack = t.createStack();
  await stack.up(program);
  assert.ok((await t.kube.get("Secret", "web-auth")).metadata.annotations?.["pulumi.com/suppliedValues"]);
  await stack.assertNoChangesInPreview(program, { refresh: true });
  await stack.assertNoChangesInPreview(program, { provider: "go" });
});

for (const immutable of [false, true]) {
  scenario(`a generated password survives a failed update of its Secret (immutable: ${immutable})`, async (t) => {
    const chart = writeLocalChart(t, PASSWORD_CHART);
    const createChart = (host: string) => createChartProgram(t, "v4", chart, { host, immutable });
    const proxy = await FaultProxy.start(t);
    const stack = t.createStack({ env: proxy.buildEnv() });
    await stack.up(createChart("first"));
    const before = (await t.kube.get("Secret", "web")).data;

    const isSecretWrite = ({ isWrite, method, path }) => isWrite && method !== "DELETE" && path.includes("/secrets");
    const fault = proxy.inject(isSecretWrite, buildStatusResponse(400, "BadRequest"), Infinity);
    await stack.up(createChart("second"), { expectFailure: true });
    fault.remove();
    await stack.up(createChart("second"));
    assert.deepEqual((await t.kube.get("Secret", "web")).data, { ...before, host: btoa("second") });
  });
}
