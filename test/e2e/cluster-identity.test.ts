import assert from "node:assert/strict";
import * as k8s from "@pulumi/kubernetes";
import { FaultProxy } from "../support/fault-proxy.ts";
import { startTunnel } from "../support/fault-proxy-tunnels.ts";
import { assertChanges, buildKubeconfig, KubeClient, scenario } from "../support/index.ts";
import { declareConfigMap, snapshotUids } from "../support/programs.ts";

const createProgram =
  (settings: k8s.ProviderArgs, labels = {}) =>
  () => {
    declareConfigMap("settings", { metadata: { labels } }, { provider: new k8s.Provider("cluster", settings) });
  };

scenario(
  "a new proxy, address or client setting for the same cluster replaces nothing, and a new clusterIdentifier does",
  async (t) => {
    const stack = t.createStack();
    await stack.up(createProgram({ kubeconfig: t.buildKubeconfig() }));
    const assertSameUids = await snapshotUids(t, "ConfigMap settings");

    const tunnel = await startTunnel(t, "http");
    const tunnelSettings = { kubeconfig: t.buildKubeconfig({ cluster: { "proxy-url": tunnel.url } }) };
    assertChanges(await stack.up(createProgram(tunnelSettings, { a: "0" })), [
      "update ConfigMap settings",
      "update Provider cluster",
    ]);
    assert.notDeepEqual(tunnel.targets, []);

    const proxy = await FaultProxy.start(t);
    const proxySettings = {
      kubeconfig: proxy.buildKubeconfig(),
      kubeClientSettings: { qps: 20 },
      clusterIdentifier: "one",
    };
    assertChanges(await stack.up(createProgram(proxySettings, { a: "1" })), [
      "update ConfigMap settings",
      "update Provider cluster",
    ]);
    assert.ok(proxy.requests.some(({ isWrite }) => isWrite));
    await assertSameUids();

    const renamed = await stack.preview(createProgram({ ...proxySettings, clusterIdentifier: "two" }, { a: "1" }));
    assertChanges(renamed, ["replace ConfigMap settings", "replace Provider cluster"]);
  },
);

scenario(
  "a different cluster causes a replacement or an error, and a refresh of a recreated cluster empties the state",
  async (t) => {
    const secondCluster = await t.startSecondCluster();
    const secondKube = new KubeClient(secondCluster.access);
    const [firstConfig, secondConfig] = [
      t.buildKubeconfig(),
      buildKubeconfig(secondCluster.access, { namespace: "default" }),
    ].map((text) => JSON.parse(text));
    const renamed = JSON.parse(
      JSON.stringify(secondConfig).replaceAll(`"${secondConfig["current-context"]}"`, '"other"'),
    );
    const mergedConfig = { ...firstConfig };
    for (const list of ["clusters", "users", "contexts"]) mergedConfig[list] = [...firstConfig[list], ...renamed[list]];
    const selectContext = (context: string) => ({
      KUBECONFIG: t.writeFile("merged", JSON.stringify({ ...mergedConfig, "current-context": context })),
    });

    const stack = t.createStack({ env: selectContext(firstConfig["current-context"]) });
    const program = () => void declareConfigMap("settings", { metadata: { namespace: "default", name: t.id } });
    await stack.up(program);
    const before = stack.getResource("settings").outputs;

    // The engine cannot detect a change of the ambient context. The second cluster has an object with the same name.
    await secondKube.create({ apiVersion: "v1", kind: "ConfigMap", metadata: { name: t.id } });
    selectContext("other");
    for (const run of [
      () => stack.refresh({ expectFailure: true }),
      () => stack.destroy({ expectFailure: true }),
      () => stack.preview(program, { expectFailure: true }),
    ]) {
      assert.match((await run()).messages, /differs from the cluster in the state.*PULUMI_K8S_TRUST_CLUSTER/s);
    }
    assert.deepEqual(stack.getResource("settings").outputs, before);
    await secondKube.delete("ConfigMap", t.id);

    selectContext(firstConfig["current-context"]);
    stack.config["kubernetes:context"] = "other";
    for (const verb of ["preview", "up"] as const)
      assertChanges(await stack[verb](program), ["replace ConfigMap settings"]);
    assert.ok(await secondKube.find("ConfigMap", t.id));
    assert.equal(await t.kube.withNamespace("default").find("ConfigMap", t.id), undefined);

    const recreatedStack = t.createStack({
      env: { KUBECONFIG: t.writeFile("recreated", buildKubeconfig(secondCluster.access)) },
    });
    const recreatedProgram = () => void declareConfigMap("small");
    await recreatedStack.up(recreatedProgram);
    await secondCluster.recreate();
    t.writeFile("recreated", buildKubeconfig(secondCluster.access));
    assertChanges(await recreatedStack.refresh(), ["delete ConfigMap small"]);
    assertChanges(await recreatedStack.up(recreatedProgram), ["create ConfigMap small"]);
  },
);

scenario(
  "the Go provider's state has no cluster identity, so a missing object needs another object's UID match",
  async (t) => {
    const stack = t.createStack();
    await stack.up(() => void ["a", "b"].map((name) => declareConfigMap(name)), { provider: "go" });
    const state = stack.readState();
    await t.kube.delete("ConfigMap", "a");
    assertChanges(await stack.refresh(), ["delete ConfigMap a"]);

    stack.importState(state);
    await t.kube.delete("ConfigMap", "b");
    assert.match((await stack.refresh({ expectFailure: true })).messages, /the state has no cluster identity/);
    assertChanges(await stack.refresh({ env: { PULUMI_K8S_TRUST_CLUSTER: "true" } }), [
      "delete ConfigMap a",
      "delete ConfigMap b",
    ]);
  },
);

scenario("skipUpdateUnreachable keeps the state as it is, and deleteUnreachable lets a destroy finish", async (t) => {
  const proxy = await FaultProxy.start(t);
  const stack = t.createStack({ env: proxy.buildEnv() });
  const program = (level: string) => () => void declareConfigMap("settings", { metadata: { labels: { level } } });
  await stack.up(program("info"));
  await proxy.stop();

  const skipped = await stack.up(program("debug"), {
    refresh: true,
    env: { PULUMI_K8S_SKIP_UPDATE_UNREACHABLE: "true" },
  });
  assertChanges(skipped, []);
  assert.match(skipped.messages, /is not updated: the cluster is unreachable/);
  assert.equal(stack.getResource("settings").inputs.metadata.labels.level, "info");

  await stack.destroy({ expectFailure: true });
  assert.match(
    (await stack.destroy({ env: { PULUMI_K8S_DELETE_UNREACHABLE: "true" } })).messages,
    /is removed from the state/,
  );
});
