import assert from "node:assert/strict";
import * as k8s from "@pulumi/kubernetes";
import { assertChanges, buildKubeconfig, KubeClient, scenario } from "../support/index.ts";
import { declareConfigMap, declareDeployment } from "../support/programs.ts";
import { assertDiagnostic, buildConfigMap, writeObjectsChart } from "../support/release-objects.ts";
import { assertRolloutCounts, buildEnvFrom, findAnnouncedRestarts } from "../support/rollouts.ts";
import { buildWorkload, declareObjectsRelease } from "../support/workloads.ts";

const READS_SETTINGS = buildEnvFrom("settings");
const HOUR_MS = 3_600_000;

scenario("a restart that is not ready blocks the dependents of its ConfigMap for one update only", async (t) => {
  const stack = t.createStack();
  const buildProgram = (level) => () => {
    const web = declareDeployment("web", READS_SETTINGS);
    const settings = declareConfigMap("settings", { data: { level } }, { dependsOn: web });
    declareConfigMap("dependent", { data: { level } }, { dependsOn: settings });
  };
  await stack.up(buildProgram("info"));
  const metadata = { annotations: { "pulumi.com/timeoutSeconds": "1" } };
  await t.kube.patch("Deployment", "web", { metadata, spec: { minReadySeconds: 300 } });

  const failure = await stack.up(buildProgram("debug"), { expectFailure: true });
  assert.match(assertDiagnostic(failure, "error", "NotReady"), /next `pulumi up` does not wait for it again/);
  const retry = await stack.up(buildProgram("debug"));
  assert.match(assertDiagnostic(retry, "warning", "Restart"), /Deployment \S+\/web is not ready/);
  assert.equal((await t.kube.get("ConfigMap", "dependent")).data.level, "debug");
  await assertRolloutCounts(t, { web: 1 });
});

scenario("times from a clock that was ahead restart nothing, during the offset or after it", async (t) => {
  const stack = t.createStack();
  const buildProgram = (tier) => () => {
    const web = declareDeployment("web", READS_SETTINGS, { metadata: { labels: { tier } } });
    const idle = declareDeployment("idle", READS_SETTINGS);
    const provider = new k8s.Provider("later", {}, { dependsOn: [web, idle] });
    declareConfigMap("settings", { data: { level: "info" } }, { provider });
  };
  await stack.up(buildProgram("first"));
  const dataTime = Date.now() + HOUR_MS;
  const state = stack.readState();
  const getMetadata = (name) => state.resources.find(({ urn }) => urn.endsWith(`::${name}`)).outputs.__evenkeel;
  getMetadata("settings").dataHistory = { keys: [["level", dataTime]], workloads: [] };
  for (const name of ["web", "idle"]) getMetadata(name).rolloutTime = dataTime + 1;
  stack.importState(state);

  assertChanges(await stack.up(buildProgram("second")), ["update Deployment web"]);
  await assertRolloutCounts(t, {});
  assert.ok(stack.getResource("web").outputs.__evenkeel.rolloutTime > dataTime);
});

scenario("a ConfigMap restarts no workload on another cluster, even if the state has no cluster UID", async (t) => {
  const { access } = await t.startSecondCluster();
  const remoteKube = new KubeClient(access).withNamespace(t.namespace);
  await remoteKube.create({ apiVersion: "v1", kind: "Namespace", metadata: { name: t.namespace } });
  const stack = t.createStack();
  const buildProgram = (level) => () => {
    const provider = new k8s.Provider("remote", { kubeconfig: buildKubeconfig(access), namespace: t.namespace });
    const metadata = { name: "web", annotations: { "pulumi.com/skipAwait": "true" } };
    const remote = declareDeployment("remote-web", READS_SETTINGS, { metadata }, { provider });
    const settings = declareConfigMap("settings", { data: { level } }, { dependsOn: remote });
    declareDeployment("web", READS_SETTINGS, {}, { dependsOn: settings });
  };
  await stack.up(buildProgram("info"), { provider: "go" });

  const result = await stack.up(buildProgram("debug"));
  assertChanges(result, ["update ConfigMap settings", "update Deployment web"]);
  assert.deepEqual(findAnnouncedRestarts(result.messages), ["web: settings"]);
  await assertRolloutCounts(t, { web: 1 });
  assert.equal((await remoteKube.get("Deployment", "web")).metadata.generation, 1);
});

scenario("a Release's workload that was rolled back restarts for its new data in the next update", async (t) => {
  const chart = writeObjectsChart(t);
  const stack = t.createStack({ env: { PULUMI_K8S_ROLLBACK_ON_FAILURE: "true" } });
  const buildProgram = (level, image) => () => {
    const web = buildWorkload("Deployment", "web", { ...READS_SETTINGS, image });
    const timeout = image === "crash" ? 2 : 60;
    declareObjectsRelease(chart, "release", [buildConfigMap("settings", { level }), web], { timeout });
  };
  await stack.up(buildProgram("info", "app:1"));
  await stack.up(buildProgram("debug", "crash"), { expectFailure: true });

  const reverted = buildProgram("debug", "app:1");
  assert.deepEqual(findAnnouncedRestarts((await stack.preview(reverted)).messages), ["web: settings"]);
  await stack.up(reverted);
  const { template } = (await t.kube.get("Deployment", "web")).spec;
  assert.ok(template.metadata.annotations?.["pulumi.com/restartedAt"]);
});
