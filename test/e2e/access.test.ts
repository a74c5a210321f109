// Runs complete Pulumi operations over each supported way to connect to a cluster.
import assert from "node:assert/strict";
import { delimiter } from "node:path";
import * as k8s from "@pulumi/kubernetes";
import * as pulumi from "@pulumi/pulumi";
import { buildChartSpec, writeChart } from "../support/chart-files.ts";
import { createCredentialPlugin } from "../support/credential-plugin.ts";
import { buildStatusResponse, FaultProxy } from "../support/fault-proxy.ts";
import { startTunnel, UNRESOLVABLE_CLUSTER } from "../support/fault-proxy-tunnels.ts";
import { assertChanges, buildWorkloadSpec, scenario, waitUntil } from "../support/index.ts";

/** Creates, awaits, updates and destroys a Deployment and a Release, with `KUBECONFIG` in the environment. */
async function runLifecycle(t, KUBECONFIG) {
  const stack = t.createStack({ env: { KUBECONFIG } });
  const spec = buildWorkloadSpec("charted", { image: "{{ .Values.image }}" });
  const template = { apiVersion: "apps/v1", kind: "Deployment", metadata: { name: "charted" }, spec };
  const chart = writeChart(
    `${t.directory}/chart`,
    buildChartSpec({ "templates/app.yaml": JSON.stringify(template, null, 2) }),
  );
  const program = (image) => () => {
    new k8s.helm.v3.Release("app", { chart, values: { image } });
    new k8s.apps.v1.Deployment("web", { metadata: { name: "web" }, spec: buildWorkloadSpec("web", { image }) });
  };
  for (const [verb, image] of [
    ["create", "app:1"],
    ["update", "app:2"],
  ]) {
    assertChanges(await stack.up(program(image)), [`${verb} Deployment web`, `${verb} Release app`]);
    for (const name of ["web", "charted"]) {
      const { spec, status } = await t.kube.get("Deployment", name);
      assert.deepEqual([spec.template.spec.containers[0].image, status.updatedReplicas], [image, 1]);
      assert.ok(status.readyReplicas >= 1);
    }
  }
  await stack.destroy();
  assert.deepEqual(await t.kube.list("Deployment"), []);
}

scenario("resources deploy through a server that supports only HTTP/1.1", async (t) =>
  runLifecycle(t, (await FaultProxy.start(t, { http1Only: true })).buildEnv().KUBECONFIG),
);

scenario("resources deploy through a proxy-url with a percent-encoded password", async (t) => {
  const cluster = { ...UNRESOLVABLE_CLUSTER, "proxy-url": (await startTunnel(t, "http")).url };
  await runLifecycle(t, t.writeFile("config", t.buildKubeconfig({ cluster })));
});

scenario("resources deploy to a server URL with a path prefix", async (t) =>
  runLifecycle(t, (await FaultProxy.start(t, { prefix: "/k8s/clusters/c-1" })).buildEnv().KUBECONFIG),
);

scenario("relative paths in a kubeconfig resolve against its directory", async (t) => {
  t.writeFile("kube/ca.crt", t.access.ca);
  t.writeFile("kube/keys/client.crt", t.access.clientCertificate.cert);
  t.writeFile("client.key", t.access.clientCertificate.key);
  const cluster = { "certificate-authority-data": undefined, "certificate-authority": "ca.crt" };
  const user = { "client-certificate": "keys/client.crt", "client-key": "../client.key" };
  await runLifecycle(t, t.writeFile("kube/config", t.buildKubeconfig({ cluster, user })));
});

scenario(
  "a credential plugin reruns once when its token expires, and does not run for an unchanged program",
  async (t) => {
    const { user, runs } = createCredentialPlugin(t, [{ token: t.token }], 6000);
    const stack = t.createStack({ env: { KUBECONFIG: t.writeFile("config", t.buildKubeconfig({ user })) } });
    const program = () => {
      const annotations = { "pulumi.com/waitFor": "jsonpath={.metadata.labels.ready}=yes" };
      const awaited = new k8s.core.v1.ConfigMap("awaited", { metadata: { name: "awaited", annotations } });
      for (const name of "abcde") new k8s.core.v1.ConfigMap(name, {}, { dependsOn: awaited });
    };
    const up = await stack.start("up", program);
    await Promise.race([up.result, t.kube.waitFor("ConfigMap", "awaited")]);
    await waitUntil("the token to expire", () => Date.now() > runs()[0].expires);
    await t.kube.patch("ConfigMap", "awaited", { metadata: { labels: { ready: "yes" } } });
    assert.equal((await up.result).changes.length, 6);

    const expiryTimes = runs().map(({ expires }) => expires);
    assert.ok(
      expiryTimes.length >= 2 && expiryTimes.slice(1).every((time, index) => time - expiryTimes[index] > 5000),
      `${expiryTimes}`,
    );
    assert.equal(runs()[0].info.spec.cluster.server, t.access.server);
    await stack.assertNoChangesInPreview(program);
    assert.equal(runs().length, expiryTimes.length);
  },
);

scenario("a credential plugin also authenticates Helm, through a SOCKS proxy", async (t) => {
  const { user } = createCredentialPlugin(t, [{ token: t.token }], 6000);
  const cluster = { ...UNRESOLVABLE_CLUSTER, "proxy-url": (await startTunnel(t, "socks5")).url };
  await runLifecycle(t, t.writeFile("config", t.buildKubeconfig({ cluster, user })));
});

scenario("a KUBECONFIG list is merged, for the default provider and an explicit one", async (t) => {
  const { users, ...first } = JSON.parse(t.buildKubeconfig());
  const overridden = t.buildKubeconfig({ namespace: "other", cluster: UNRESOLVABLE_CLUSTER });
  const files = [
    t.writeFile("first", JSON.stringify(first)),
    `${t.directory}/absent`,
    t.writeFile("second", overridden),
  ];
  const KUBECONFIG = files.join(delimiter);
  await t.createStack({ env: { KUBECONFIG } }).up(() => {
    new k8s.core.v1.ConfigMap("a", { metadata: { name: "a" } });
    // An SDK passes the environment variable's value as the `kubeconfig` input.
    const provider = new k8s.Provider("explicit", { kubeconfig: KUBECONFIG });
    new k8s.core.v1.ConfigMap("b", { metadata: { name: "b" } }, { provider });
  });
  for (const name of "ab") assert.ok(await t.kube.find("ConfigMap", name));
});

scenario(
  "a cluster created in the same stack causes no replacement, and no request to the ambient cluster",
  async (t) => {
    const [ambientProxy, clusterProxy] = await Promise.all([FaultProxy.start(t), FaultProxy.start(t)]);
    const stack = t.createStack({ env: ambientProxy.buildEnv() });
    const program = (token, level, clusterIdentifier?) => () => {
      // A managed cluster's kubeconfig output is unknown in the preview of its create or update.
      const kubeconfig = pulumi.runtime.isDryRun() ? pulumi.unknown : clusterProxy.buildKubeconfig({ user: { token } });
      const provider = new k8s.Provider("cluster", { kubeconfig: pulumi.secret(kubeconfig), clusterIdentifier });
      new k8s.core.v1.ConfigMap("app", { metadata: { name: "app", labels: { level } } }, { provider });
    };
    const getLiveMetadata = async () => (await t.kube.get("ConfigMap", "app")).metadata;
    const expectedUpdates = ["update Provider cluster", "update ConfigMap app"];

    assertChanges(await stack.preview(program(t.token, "1")), ["create Provider cluster", "create ConfigMap app"]);
    assert.equal(clusterProxy.connectionCount, 0);
    await stack.up(program(t.token, "1"));
    const { uid } = await getLiveMetadata();

    // The credentials are rotated, and the old ones revoked.
    const rotatedToken = t.access.unauditedToken;
    clusterProxy.inject(
      ({ headers }) => headers.authorization.endsWith(t.token),
      buildStatusResponse(401, "Unauthorized"),
      Infinity,
    );
    assert.ok((await stack.preview(program(rotatedToken, "2"))).changes.includes("replace Provider cluster"));
    assertChanges(await stack.up(program(rotatedToken, "2")), expectedUpdates);

    clusterProxy.stop();
    const failed = await stack.up(program(t.access.token, "3"), { expectFailure: true });
    assert.match(failed.messages, /cannot be reached/);
    assertChanges(failed, expectedUpdates);
    await clusterProxy.resume();
    assertChanges(await stack.up(program(t.access.token, "3", "shop")), expectedUpdates);
    assertChanges(await stack.preview(program(t.access.token, "4", "shop")), expectedUpdates);
    assert.deepEqual(await getLiveMetadata().then(({ uid, labels }) => [uid, labels.level]), [uid, "3"]);
    assert.equal(ambientProxy.connectionCount, 0);
  },
);

scenario("strictMode rejects the default provider, and a provider without a context", async (t) => {
  const stack = t.createStack({ config: { "kubernetes:strictMode": true } });
  const program = (settings?) => () => {
    new k8s.core.v1.ConfigMap("a", {}, { provider: settings && new k8s.Provider("explicit", settings) });
  };
  const kubeconfig = t.buildKubeconfig();
  assert.match((await stack.preview(program(), { expectFailure: true })).output, /forbids the default provider/);
  assert.match(
    (await stack.preview(program({ kubeconfig }), { expectFailure: true })).output,
    /needs the provider's context/,
  );
  await stack.preview(program({ kubeconfig, context: "sandbox" }));
});
