// Runs complete Pulumi operations with faults injected between the provider and the API server.
import assert from "node:assert/strict";
import { setTimeout as sleep } from "node:timers/promises";
import * as k8s from "@pulumi/kubernetes";
import { buildChartSpec, buildConfigMapTemplate, writeChart } from "../support/chart-files.ts";
import { buildStatusResponse, EXPIRED_WATCH, FaultProxy, HTML_404 } from "../support/fault-proxy.ts";
import { assertChanges, buildCrd, buildKubeconfig, KubeClient, scenario, waitUntil } from "../support/index.ts";
import { declareConfigMap, declareWidget } from "../support/programs.ts";

const WAIT_FOR_READY_LABEL = { "pulumi.com/waitFor": "jsonpath={.metadata.labels.ready}=yes" };
const waitingProgram = () =>
  void new k8s.core.v1.ConfigMap("awaited", { metadata: { name: "awaited", annotations: WAIT_FOR_READY_LABEL } });
const setReadyLabel = (kube) => kube.patch("ConfigMap", "awaited", { metadata: { labels: { ready: "yes" } } });
const countWatches = (proxy) => proxy.requests.filter(({ isWatch }) => isWatch).length;
const writeLevelChart = (t) =>
  writeChart(
    `${t.directory}/chart`,
    buildChartSpec({ "templates/a.yaml": buildConfigMapTemplate("a", { level: ".Values.level" }) }),
  );

/** Returns a program that writes ConfigMaps sequentially, so each gets only its own fault. `auto` is auto-named. */
const createConfigMapProgram = (names, level) => () => {
  let dependsOn = [];
  for (const name of names) {
    const metadata = { name: name === "auto" ? undefined : name, labels: { level } };
    dependsOn = [new k8s.core.v1.ConfigMap(name, { metadata }, { dependsOn })];
  }
};

/** Creates, updates and deletes a ConfigMap for each key of `faults`, and injects that key's faults into each write. */
async function runLifecycleWithFaults(t, faults) {
  const proxy = await FaultProxy.start(t);
  const stack = t.createStack({ env: proxy.buildEnv() });
  const names = Object.keys(faults);
  for (const [verb, level] of [["create", "info"], ["update", "debug"], ["delete"]]) {
    const injections = names.flatMap((name) =>
      faults[name].map((fault) =>
        proxy.inject(({ isWrite, path }) => isWrite && path.includes(`/configmaps/${name}`), fault),
      ),
    );
    const result = await (level ? stack.up(createConfigMapProgram(names, level)) : stack.destroy());
    assertChanges(
      result,
      names.map((name) => `${verb} ConfigMap ${name}`),
    );
    assert.ok(injections.every(({ hits }) => hits.length === 1));
    const summarizeObject = ({ metadata }) => `${metadata.uid} ${metadata.labels.level}`;
    const live = (await t.kube.list("ConfigMap", "level")).map(summarizeObject);
    const stored = names.flatMap((name) => stack.getResource(name)?.outputs ?? []).map(summarizeObject);
    assert.deepEqual(live.toSorted(), stored.toSorted());
    assert.equal(live.filter((line) => line.endsWith(level)).length, level ? names.length : 0);
  }
}

scenario("a write is retried after a connection reset before it arrives, and after a 500 and a 503", (t) =>
  runLifecycleWithFaults(t, {
    cut: ["cut-before"],
    rejected: [buildStatusResponse(500, "InternalError"), buildStatusResponse(503, "ServiceUnavailable")],
  }),
);

scenario("a write whose response is lost leaves one object, which is in the state and can be updated", (t) =>
  runLifecycleWithFaults(t, { auto: ["cut-after"], named: ["cut-after"], half: ["cut-during"] }),
);

scenario("a create whose connection is reset does not adopt an existing object", async (t) => {
  const proxy = await FaultProxy.start(t);
  const stack = t.createStack({ env: proxy.buildEnv() });
  const existing = await t.kube.create({ apiVersion: "v1", kind: "ConfigMap", metadata: { name: "existing" } });
  const { hits } = proxy.inject(({ isWrite }) => isWrite, "cut-after");
  assert.match(
    (await stack.up(createConfigMapProgram(["existing"], "info"), { expectFailure: true })).messages,
    /already exists/,
  );
  assert.equal(hits.length, 1);
  assert.equal(stack.getResource("existing"), undefined);
  assert.deepEqual(await t.kube.get("ConfigMap", "existing"), existing);
});

/** Calls `injectFault`, which also makes the object ready, during a wait's watch. Asserts that the up succeeds. */
async function assertWaitSurvives(t, injectFault) {
  const proxy = await FaultProxy.start(t);
  const up = await t.createStack({ env: proxy.buildEnv() }).start("up", waitingProgram);
  await Promise.race([up.result, waitUntil("the watch", () => countWatches(proxy))]);
  await injectFault(proxy);
  const startMs = Date.now();
  assertChanges(await up.result, ["create ConfigMap awaited"]);
  assert.ok(Date.now() - startMs < 25_000);
}

scenario("a wait survives an outage of 2 s", (t) =>
  assertWaitSurvives(t, async (proxy) => {
    proxy.stop();
    await Promise.all([setReadyLabel(t.kube), sleep(2000)]);
    await proxy.resume();
  }),
);

scenario("a wait relists when its watch expires", (t) =>
  assertWaitSurvives(t, async (proxy) => {
    const { hits } = proxy.inject(({ isWatch }) => isWatch, EXPIRED_WATCH);
    proxy.stallConnections();
    await setReadyLabel(t.kube);
    proxy.dropConnections();
    await waitUntil("the watch to expire", () => hits.length);
  }),
);

scenario("a wait survives GOAWAY and an unresponsive connection", (t) =>
  assertWaitSurvives(t, async (proxy) => {
    proxy.sendGoAway();
    proxy.stallConnections();
    await setReadyLabel(t.kube);
  }),
);

scenario("a wait survives a restart of the API server", async (t) => {
  const secondCluster = await t.startSecondCluster();
  const kube = new KubeClient(secondCluster.access);
  const up = await t
    .createStack({ env: { KUBECONFIG: t.writeFile("second", buildKubeconfig(secondCluster.access)) } })
    .start("up", waitingProgram);
  await Promise.race([up.result, up.waitFor(/ready/)]);
  await secondCluster.stop();
  await secondCluster.resume();
  await setReadyLabel(kube);
  assertChanges(await up.result, ["create ConfigMap awaited"]);
});

scenario("each 429 is retried after its Retry-After delay", async (t) => {
  const proxy = await FaultProxy.start(t);
  proxy.inject(({ isWrite }) => isWrite, buildStatusResponse(429, "TooManyRequests", { "retry-after": "2" }), 3);
  assertChanges(await t.createStack({ env: proxy.buildEnv() }).up(createConfigMapProgram(["a"], "info")), [
    "create ConfigMap a",
  ]);
  const timestampsMs = proxy.requests.filter(({ isWrite }) => isWrite).map(({ timestampMs }) => timestampMs);
  assert.deepEqual(
    timestampsMs.slice(1).map((timestampMs, index) => timestampMs - timestampsMs[index] >= 1990),
    [true, true, true],
  );
});

const DISCOVERY_REQUEST = /^GET \/(api(\/v1)?|apis(\/[^/]+){0,2})(\?|$)/;
for (const [condition, match, response] of [
  ["discovery returns 503", DISCOVERY_REQUEST, buildStatusResponse(503, "ServiceUnavailable")],
  ["a gateway returns 404", /./, HTML_404],
]) {
  scenario(`no existing object is removed from the state while ${condition}`, async (t) => {
    const proxy = await FaultProxy.start(t);
    // With this setting, misclassifying the fault as an unreachable cluster would empty the state.
    const stack = t.createStack({ env: proxy.buildEnv(), config: { "kubernetes:deleteUnreachable": true } });
    await t.kube.create(buildCrd(t.group, "Widget"));
    await t.kube.list(`${t.group}/v1/Widget`);
    await stack.up(() => {
      declareConfigMap("a");
      declareWidget(t, "b", {});
    });
    const getClusterPresence = async () => [
      !!(await t.kube.find("ConfigMap", "a")),
      !!(await t.kube.find(`${t.group}/v1/Widget`, "b")),
    ];
    const getStatePresence = () => ["a", "b"].map((name) => !!stack.getResource(name));

    const fault = proxy.inject(match, response, Infinity);
    for (const verb of ["refresh", "destroy"]) {
      assert.match(
        (await stack[verb]({ expectFailure: true })).messages,
        RegExp(`${t.namespace}/[ab].*${response.status}`),
      );
      assert.deepEqual(getStatePresence(), await getClusterPresence());
      assert.ok(stack.getResource("b"));
    }
    fault.remove();
    await stack.destroy();
    assert.deepEqual([...getStatePresence(), ...(await getClusterPresence())], [false, false, false, false]);
  });
}

scenario(
  "deleteUnreachable keeps the state if a token is rejected, and empties it if the cluster is unreachable",
  async (t) => {
    const proxy = await FaultProxy.start(t);
    const stack = t.createStack({ env: proxy.buildEnv(), config: { "kubernetes:deleteUnreachable": true } });
    await stack.up(createConfigMapProgram(["a"], "info"));
    const env = proxy.buildEnv({ user: { token: "revoked-token" } });
    for (const verb of ["refresh", "destroy"]) {
      assert.match((await stack[verb]({ env, expectFailure: true })).messages, /401/);
      assert.ok(stack.getResource("a"));
    }
    proxy.stop();
    assertChanges(await stack.refresh(), ["delete ConfigMap a"]);
    assert.equal(stack.getResource("a"), undefined);
  },
);

scenario("skipUpdateUnreachable skips a Release's update only while the cluster is unreachable", async (t) => {
  const proxy = await FaultProxy.start(t);
  const stack = t.createStack({ env: proxy.buildEnv(), config: { "kubernetes:skipUpdateUnreachable": true } });
  const chart = writeLevelChart(t);
  const program = (level: string) => () =>
    void new k8s.helm.v3.Release("app", { name: "app", chart, values: { level } });
  await stack.up(program("info"));

  const revokedTokenOptions = { env: proxy.buildEnv({ user: { token: "revoked-token" } }), expectFailure: true };
  assert.match((await stack.refresh(revokedTokenOptions)).messages, /401/);
  assert.match((await stack.up(program("debug"), revokedTokenOptions)).messages, /401/);

  proxy.stop();
  const skipped = await stack.up(program("debug"), { env: proxy.buildEnv(), refresh: true });
  assertChanges(skipped, []);
  assert.match(skipped.messages, /Release \S+ is not updated: the cluster is unreachable/);

  await proxy.resume();
  assertChanges(await stack.up(program("debug"), { env: proxy.buildEnv() }), ["update Release app"]);
  assert.equal((await t.kube.get("ConfigMap", "app-a")).data.level, "debug");
});

scenario("a Release remains in the state after a fault, and the next operation recovers", async (t) => {
  const proxy = await FaultProxy.start(t);
  const stack = t.createStack({ env: proxy.buildEnv(), config: { "kubernetes:deleteUnreachable": true } });
  const chart = writeLevelChart(t);
  const program = () => void new k8s.helm.v3.Release("app", { chart, values: { level: "info" } });
  const countInstalledObjects = async () =>
    (await t.kube.list("ConfigMap", "app.kubernetes.io/managed-by=Helm")).length;

  const outage = proxy.inject(/^PATCH .*configmaps/, { status: 400 }, Infinity);
  await stack.up(program, { expectFailure: true });
  outage.remove();
  const lostResponse = proxy.inject(/^PATCH .*configmaps/, "cut-after");
  assertChanges(await stack.up(program), ["update Release app"]);
  assert.equal(lostResponse.hits.length, 1);
  assert.equal(await countInstalledObjects(), 1);

  const gateway = proxy.inject(/./, HTML_404, Infinity);
  for (const verb of ["refresh", "destroy"]) await stack[verb]({ expectFailure: true });
  assert.equal(stack.getResource("app").outputs.status.status, "deployed");
  gateway.remove();

  const conflict = { status: 409, body: { kind: "Status", reason: "Conflict", code: 409, message: "denied" } };
  const conflicts = proxy.inject(/^DELETE .*configmaps/, conflict, Infinity);
  assert.match((await stack.destroy({ expectFailure: true })).messages, /requests to delete it with a conflict/);
  conflicts.remove();

  proxy.inject(/^DELETE .*secrets/, "cut-before");
  await stack.destroy({ expectFailure: "maybe" });
  await stack.destroy();
  assert.deepEqual([await countInstalledObjects(), await t.kube.list("Secret")], [0, []]);
});

scenario("a wait succeeds when RBAC denies list and watch", async (t) => {
  const rules = [{ apiGroups: [""], resources: ["configmaps"], verbs: ["get", "create", "patch"] }];
  const stack = t.createStack({
    env: { KUBECONFIG: t.writeFile("restricted", await t.createRestrictedKubeconfig({ rules })) },
  });
  const getRequests = t.recordRequests();
  const up = await stack.start("up", waitingProgram);
  await Promise.race([
    up.result,
    waitUntil("a forbidden watch", async () => (await getRequests()).some(({ verb }) => verb === "watch")),
  ]);
  await setReadyLabel(t.kube);
  assertChanges(await up.result, ["create ConfigMap awaited"]);
  assert.equal(stack.getResource("awaited").id, `${t.namespace}/awaited`);
});

scenario(
  "an object is recovered with the same UID after the provider is killed during its create's wait",
  async (t) => {
    const stack = t.createStack();
    const killed = await stack.start("up", waitingProgram, { expectFailure: true });
    const { uid } = (await t.kube.waitFor("ConfigMap", "awaited")).metadata;
    await killed.killProvider();
    await killed.result;
    await setReadyLabel(t.kube);

    const next = await stack.up(waitingProgram, { expectFailure: "maybe" });
    if (next.exitCode !== 0) {
      assert.match(next.messages, /import/);
      const options = { import: `${t.namespace}/awaited` };
      await stack.up(
        () =>
          void new k8s.core.v1.ConfigMap(
            "awaited",
            { metadata: { name: "awaited", annotations: WAIT_FOR_READY_LABEL } },
            options,
          ),
      );
    }
    assert.equal(stack.getResource("awaited").outputs.metadata.uid, uid);
    await stack.assertNoChangesInPreview(waitingProgram);
  },
);

scenario("an object of nearly 1 MB that fails its wait is in the state, and is updated in place", async (t) => {
  const stack = t.createStack();
  const program = (ready) => () => {
    const metadata = {
      name: "large",
      labels: { ready },
      annotations: { ...WAIT_FOR_READY_LABEL, "pulumi.com/timeoutSeconds": "1" },
    };
    new k8s.core.v1.ConfigMap("large", { metadata, data: { text: "0123456789".repeat(99_000) } });
  };
  await stack.up(program("no"), { expectFailure: true });
  const { uid } = (await t.kube.get("ConfigMap", "large")).metadata;
  assert.equal(stack.getResource("large").initErrors.length, 1);
  assertChanges(await stack.up(program("yes")), ["update ConfigMap large"]);
  assert.equal(stack.getResource("large").outputs.metadata.uid, uid);
  assert.equal(stack.getResource("large").initErrors, undefined);
});
