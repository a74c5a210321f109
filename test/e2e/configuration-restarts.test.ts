import assert from "node:assert/strict";
import { hash } from "node:crypto";
import * as k8s from "@pulumi/kubernetes";
import { buildConfigMapTemplate } from "../support/chart-files.ts";
import { assertChanges, buildWorkloadSpec, scenario, waitUntil } from "../support/index.ts";
import { declareConfigMap, declareDeployment, snapshotUids } from "../support/programs.ts";
import {
  buildDeploymentTemplate,
  buildWebChart,
  declareRelease,
  getRevisionStatuses,
  writeLocalChart,
} from "../support/releases.ts";
import { assertRolloutCounts, buildEnvFrom, findAnnouncedRestarts } from "../support/rollouts.ts";

const SKIP_RESTART = { annotations: { "pulumi.com/skipRestart": "true" } };
const READS_SETTINGS = buildEnvFrom("settings");
const CHART_READS = `envFrom:
            - configMapRef: { name: {{ .Release.Name }}-settings }
            - secretRef: { name: login, optional: true }`;

const buildDeployment = (name, container) => ({
  apiVersion: "apps/v1",
  kind: "Deployment",
  metadata: { name },
  spec: buildWorkloadSpec(name, container),
});

const declareLogin = (password, options?) =>
  new k8s.core.v1.Secret("login", { metadata: { name: "login" }, stringData: { password } }, options);

function declareMountingDeployment(name, configMapName, mount = {}, options?) {
  const container = { volumeMounts: [{ name: "settings", mountPath: "/etc/app", ...mount }] };
  const spec = buildWorkloadSpec(name, container, {
    volumes: [{ name: "settings", configMap: { name: configMapName } }],
  });
  return declareDeployment(name, {}, { spec }, options);
}

/** Returns a chart whose Deployment reads its ConfigMap and the Secret `login`. The value `checksum` rolls it. */
function writeReadingChart(t) {
  const annotations = "{ checksum: {{ ternary .Values.level `none` (eq .Values.checksum true) | sha256sum | quote }} }";
  const files = {
    "values.yaml": "level: info\nchecksum: false\n",
    "templates/deployment.yaml": buildDeploymentTemplate(annotations, CHART_READS),
    "templates/settings.yaml": buildConfigMapTemplate("settings", { level: ".Values.level" }),
  };
  return writeLocalChart(t, buildWebChart(files));
}

function assertReadsNoObject({ requests }) {
  assert.deepEqual(
    requests.map(String).filter((request) => /deployments|configmaps|secrets/i.test(request)),
    [],
  );
}

scenario("new data restarts each workload of the stack that cannot see it once, in any order", async (t) => {
  const stack = t.createStack();
  await t.kube.create(buildDeployment("outside", READS_SETTINGS));
  const readKey = (key) => ({
    env: [{ name: "A", valueFrom: { configMapKeyRef: { name: "settings", key, optional: true } } }],
  });
  const readsBoth = { envFrom: [...READS_SETTINGS.envFrom, { secretRef: { name: "login", optional: true } }] };
  const program = (level, password) => () => {
    const provider = new k8s.Provider("other", {});
    const earlier = [
      declareDeployment("before", readsBoth),
      declareDeployment("other-provider", READS_SETTINGS, {}, { provider }),
      declareMountingDeployment("literal-volume", "settings"),
    ];
    const settings = declareConfigMap("settings", { data: { level, region: "eu" } }, { dependsOn: earlier });
    const dependsOn = [settings, declareLogin(password, { dependsOn: earlier })];
    const optedOut = declareConfigMap("quiet", { metadata: SKIP_RESTART, data: { level } });
    declareDeployment("after", readsBoth, {}, { dependsOn });
    declareDeployment("changed-key", readKey("level"));
    declareDeployment("other-key", readKey("region"), {}, { dependsOn });
    declareDeployment("opted-out", READS_SETTINGS, { metadata: SKIP_RESTART }, { dependsOn });
    declareDeployment("opted-out-source", buildEnvFrom(optedOut.metadata.name));
    declareMountingDeployment("sub-path", "settings", { subPath: "level" });
    declareMountingDeployment("output-volume", settings.metadata.name);
  };
  await stack.up(program("info", "first-password"));

  const edited = program("debug", "second-password");
  assert.deepEqual(findAnnouncedRestarts((await stack.preview(edited)).messages), [
    "after: login",
    "after: settings",
    "before: login",
    "before: settings",
    "changed-key: settings",
    "other-provider: settings",
    "output-volume: settings",
    "sub-path: settings",
  ]);
  await stack.up(edited);
  const restarted = ["after", "before", "changed-key", "other-provider", "output-volume", "sub-path"];
  await assertRolloutCounts(t, Object.fromEntries(restarted.map((name) => [name, 1])));
  assertReadsNoObject(await stack.assertNoChangesInPreview(edited));

  const stored = stack.readStateText() + JSON.stringify(await t.kube.list("Deployment"));
  for (const text of ["second-password", btoa("second-password")])
    for (const leak of [text, hash("sha256", text).slice(0, 16)]) assert.ok(!stored.includes(leak));
});

scenario("a component's ConfigMap restarts its workload, and adds no rollout to that of a checksum", async (t) => {
  const stack = t.createStack();
  const chart = writeReadingChart(t);
  const program = (level) => () => {
    const settings = { apiVersion: "v1", kind: "ConfigMap", metadata: { name: "settings" }, data: { level } };
    new k8s.yaml.v2.ConfigGroup("group", { objs: [buildDeployment("group", READS_SETTINGS), settings] });
    new k8s.helm.v4.Chart("v4", { chart, values: { level } });
    new k8s.helm.v4.Chart("v4-checksum", { chart, values: { level, checksum: true } });
    new k8s.helm.v3.Chart("v3-checksum", { path: chart, values: { level, checksum: true } });
  };
  await stack.up(program("info"));
  const assertSameUids = await snapshotUids(t, "Deployment group");

  const preview = await stack.preview(program("debug"));
  assert.deepEqual(findAnnouncedRestarts(preview.messages), ["group: settings", "v4: v4-settings"]);
  assertChanges(await stack.up(program("debug")), preview.changes);
  await assertRolloutCounts(t, { group: 1, v4: 1, "v4-checksum": 1, "v3-checksum": 1 });
  await assertSameUids();
  await stack.assertNoChangesInPreview(program("debug"));
});

scenario("a Release's workloads restart for its own data and the stack's, and it restarts the stack's", async (t) => {
  const stack = t.createStack();
  const chart = writeReadingChart(t);
  const program = (level, password) => () => {
    const before = declareDeployment("before", buildEnvFrom("web-settings"));
    const web = declareRelease({ chart, values: { level }, skipAwait: false }, { dependsOn: before });
    const login = declareLogin(password, { dependsOn: web });
    declareRelease({ chart, values: { level, checksum: true } }, { dependsOn: login }, "checksum");
    declareDeployment("after", buildEnvFrom("web-settings"), {}, { dependsOn: web });
  };
  await stack.up(program("info", "first-password"));

  const { messages } = await stack.preview(program("debug", "first-password"));
  assert.deepEqual(findAnnouncedRestarts(messages), [
    "after: web-settings",
    "before: web-settings",
    "web: web-settings",
  ]);
  await stack.up(program("debug", "first-password"));
  await assertRolloutCounts(t, { after: 1, before: 1, checksum: 1, web: 1 });

  const rotated = program("debug", "second-password");
  assert.deepEqual(findAnnouncedRestarts((await stack.preview(rotated)).messages), ["checksum: login", "web: login"]);
  await stack.up(rotated, { refresh: true });
  await assertRolloutCounts(t, { after: 1, before: 1, checksum: 2, web: 2 });
  assert.deepEqual(await getRevisionStatuses(t, "checksum"), ["superseded", "deployed"]);
  assertReadsNoObject(await stack.assertNoChangesInPreview(rotated));
});

scenario("restarts that --target skipped survive scaling and a refresh, with any provider", async (t) => {
  const stack = t.createStack();
  const chart = writeReadingChart(t);
  const readsLogin = { envFrom: [{ secretRef: { name: "login", optional: true } }] };
  const program = (password) => () => {
    const login = declareLogin(password, { dependsOn: declareDeployment("before", readsLogin) });
    declareDeployment("after", readsLogin, {}, { dependsOn: login, provider: new k8s.Provider("other", {}) });
    declareDeployment("manual", readsLogin, {}, { dependsOn: login });
    declareRelease({ chart }, { dependsOn: login });
  };
  await stack.up(program("first-password"));
  const rotated = program("second-password");
  await stack.up(rotated, { args: ["--target", stack.getResource("login").urn] });
  await assertRolloutCounts(t, {});
  await t.kubectl("scale", "--replicas=2", "deployment/before", "deployment/after");
  // kubectl's own timestamp has whole seconds, which may be earlier than the update.
  const annotations = { "kubectl.kubernetes.io/restartedAt": new Date().toISOString() };
  await t.kube.patch("Deployment", "manual", { spec: { template: { metadata: { annotations } } } });

  const { messages } = await stack.up(rotated, { refresh: true });
  assert.deepEqual(findAnnouncedRestarts(messages), ["after: login", "before: login", "web: login"]);
  await assertRolloutCounts(t, { after: 1, before: 1, manual: 1, web: 1 });
  await stack.assertNoChangesInPreview(rotated);
});

scenario("the update after a killed provider makes each missing restart, and repeats none", async (t) => {
  const stack = t.createStack();
  const program = (level) => () => {
    const before = declareDeployment("before", READS_SETTINGS);
    const settings = declareConfigMap("settings", { data: { level } }, { dependsOn: before });
    declareDeployment("after", READS_SETTINGS, {}, { dependsOn: settings });
  };
  await stack.up(program("info"));
  // The rollout does not complete while its Pods need this long to become available.
  const setMinReadySeconds = (minReadySeconds) => t.kube.patch("Deployment", "before", { spec: { minReadySeconds } });

  for (const [index, refresh] of [false, true].entries()) {
    const edited = program(`level-${index}`);
    await setMinReadySeconds(300);
    // The time of an unrecorded write comes from `managedFields`, in whole seconds, and must follow the last rollout.
    const nextSecond = Math.ceil(Date.now() / 1000) * 1000;
    await waitUntil("the next second", () => Date.now() > nextSecond);
    const running = await stack.start("up", edited, { expectFailure: true });
    const isRestarted = ({ metadata }) => metadata.annotations["deployment.kubernetes.io/revision"] === `${index + 2}`;
    await t.kube.waitFor("Deployment", "before", isRestarted);
    await running.killProvider();
    await running.result;
    await assertRolloutCounts(t, { before: index + 1, ...(index > 0 && { after: index }) });

    await setMinReadySeconds(null);
    await stack.up(edited, { refresh });
    await assertRolloutCounts(t, { before: index + 1, after: index + 1 });
  }
  await stack.assertNoChangesInPreview(program("level-1"));
});

scenario(
  "a switch from the Go provider restarts nothing, and a later change does unless enableSecretMutable is set",
  async (t) => {
    const stack = t.createStack();
    const chart = writeReadingChart(t);
    const program = (password) => () => {
      const login = declareLogin(password, { dependsOn: declareRelease({ chart }) });
      declareDeployment(
        "plain",
        { envFrom: [{ secretRef: { name: "login", optional: true } }] },
        {},
        { dependsOn: login },
      );
      declareRelease({ chart }, { dependsOn: login }, "after");
    };
    await stack.up(program("first-password"), { provider: "go" });
    assertChanges(await stack.up(program("first-password")), []);
    await assertRolloutCounts(t, {});

    await stack.up(program("second-password"));
    await assertRolloutCounts(t, { after: 1, plain: 1, web: 1 });
    assertReadsNoObject(await stack.assertNoChangesInPreview(program("second-password")));

    stack.config["kubernetes:enableSecretMutable"] = true;
    assertChanges(await stack.up(program("third-password")), ["update Secret login"]);
    await assertRolloutCounts(t, { after: 1, plain: 1, web: 1 });
  },
);

scenario("a restart that the ConfigMap's provider may not make is made after adding dependsOn", async (t) => {
  const stack = t.createStack();
  const rules = [{ apiGroups: [""], resources: ["configmaps"], verbs: ["get", "create", "patch", "delete"] }];
  const kubeconfig = await t.createRestrictedKubeconfig({ rules });
  const program = (level, isWorkloadFirst) => () => {
    const provider = new k8s.Provider("restricted", { kubeconfig });
    const dependsOn = isWorkloadFirst ? declareDeployment("web", READS_SETTINGS) : undefined;
    const settings = declareConfigMap("settings", { data: { level } }, { provider, dependsOn });
    if (!isWorkloadFirst) declareDeployment("web", READS_SETTINGS, {}, { dependsOn: settings });
  };
  await stack.up(program("info", true));
  assert.match((await stack.up(program("debug", true))).messages, /web is not restarted.*`dependsOn`/s);
  await assertRolloutCounts(t, {});

  assertChanges(await stack.up(program("debug", false)), ["update Deployment web"]);
  await assertRolloutCounts(t, { web: 1 });
});

scenario("a restart that the first release's state lists as pending is made once", async (t) => {
  const stack = t.createStack();
  const program = () => {
    const { metadata } = declareConfigMap("settings", { data: { level: "info" } });
    for (const name of ["pending", "restarted"]) declareDeployment(name, buildEnvFrom(metadata.name));
  };
  await stack.up(program);
  const state = stack.readState();
  const getOutputs = (name) => state.resources.find(({ urn }) => urn.endsWith(`::${name}`)).outputs;
  const [pending, restarted] = [getOutputs("pending"), getOutputs("restarted")];
  for (const outputs of [pending, restarted]) delete outputs.__evenkeel.rolloutTime;
  getOutputs("settings").__evenkeel.restarts = [`${pending.metadata.uid}@1`, `${restarted.metadata.uid}@0`];
  stack.importState(state);

  assertChanges(await stack.up(program, { refresh: true }), ["update Deployment pending"]);
  await assertRolloutCounts(t, { pending: 1 });
  await stack.assertNoChangesInPreview(program);
});
