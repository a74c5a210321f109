import assert from "node:assert/strict";
import { openCluster } from "../../src/kube/cluster.ts";
import { ReadAhead } from "../../src/kube/read-ahead.ts";
import { scenario } from "../support/index.ts";
import { buildManifest, buildService, DirectWaiter } from "../support/waiting.ts";

const buildPod = (name: string, image: string) =>
  buildManifest("Pod", name, { metadata: { labels: { app: "db" } }, spec: { containers: [{ name: "app", image }] } });

const SERVICE_RULE = { apiGroups: [""], resources: ["services"], verbs: ["list", "watch"] };
const ROLES = {
  EndpointSlices: { apiGroups: ["discovery.k8s.io"], resources: ["endpointslices"], verbs: ["list", "watch"] },
  "EndpointSlices, without watch": { apiGroups: ["discovery.k8s.io"], resources: ["endpointslices"], verbs: ["list"] },
  Endpoints: { apiGroups: [""], resources: ["endpoints"], verbs: ["get"] },
};

for (const [resourceName, rule] of Object.entries(ROLES)) {
  scenario(`a Service with a standby is ready once its leader is, with access to only ${resourceName}`, async (t) => {
    const waiter = new DirectWaiter(t, await t.createRestrictedKubeconfig({ rules: [SERVICE_RULE, rule] }));
    await t.kube.create(buildPod("standby", "never-ready"));
    await t.kube.waitFor("Pod", "standby", ({ status }) => status.podIP);
    const service = await t.kube.apply(buildService("db"));
    const wait = waiter.waitForReady(service, 180, true);
    await waiter.waitForStatus(/0 of 1 Pod is ready/);
    assert.match((await waiter.getReadiness(service)).message, /db is not ready: 0 of 1 Pod is ready/);

    await t.kube.create(buildPod("leader", "app:1"));
    await waiter.expectSuccess(wait);
    assert.equal(await waiter.getReadiness(service), undefined);
    assert.deepEqual(
      waiter.warnings.filter((warning) => !warning.includes("[NotReady]")),
      [],
    );
  });
}

scenario("a wait combines all EndpointSlices of a Service, and reads no Endpoints", async (t) => {
  const waiter = new DirectWaiter(t);
  const getRequests = t.recordRequests();
  await t.kube.create(buildPod("standby", "never-ready"));
  await t.kube.waitFor("Pod", "standby", ({ status }) => status.podIP);
  const buildSlice = (name: string, address: string, conditions) =>
    buildManifest("EndpointSlice", name, {
      apiVersion: "discovery.k8s.io/v1",
      metadata: { labels: { "kubernetes.io/service-name": "db" } },
      addressType: "IPv4",
      endpoints: [{ addresses: [address], conditions }],
    });
  const wait = waiter.waitForReady(await t.kube.apply(buildService("db")), 180, true);
  await t.kube.create(buildSlice("terminating", "192.0.2.1", { ready: false, terminating: true }));
  await waiter.waitForStatus(/Waiting: 0 of 1 Pod is ready/);
  await t.kube.create(buildSlice("unready", "192.0.2.2", { ready: false }));
  await waiter.waitForStatus(/0 of 2 Pods are ready/);
  await t.kube.create(buildSlice("ready", "192.0.2.3", {}));
  await waiter.expectSuccess(wait);
  const resources = new Set((await getRequests()).map(({ resource }) => resource));
  assert.deepEqual([resources.has("endpointslices"), resources.has("endpoints")], [true, false]);
});

scenario("a refresh of many Services lists their EndpointSlices together", async (t) => {
  const waiter = new DirectWaiter(t);
  const names = Array.from({ length: 20 }, (_, index) => `web-${index}`);
  const services = await Promise.all(names.map((name) => waiter.applyAndWait(buildService(name))));
  const readAhead = new ReadAhead(openCluster({ kubeconfig: t.buildKubeconfig() }));
  const getRequests = t.recordRequests();
  for (const service of services) {
    assert.equal(await waiter.waiter.checkReadiness(service, {}, waiter.call, readAhead), undefined);
  }
  assert.equal((await getRequests()).filter(({ verb }) => verb === "list").length, 8);
});
