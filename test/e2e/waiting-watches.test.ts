// The watches and polls of a wait: request counts, network faults and restricted RBAC.
import assert from "node:assert/strict";
import { buildStatusResponse, EXPIRED_WATCH, FaultProxy } from "../support/fault-proxy.ts";
import { scenario, waitUntil } from "../support/index.ts";
import {
  buildAwaitedConfigMap,
  buildDeployment,
  buildManifest,
  buildService,
  DirectWaiter,
  READY_PATCH,
} from "../support/waiting.ts";

const isWatch = (request) => request.isWatch;
const range = (length) => Array.from({ length }, (_, index) => index);

scenario("sequential waits share one watch, and send no list request", async (t) => {
  const waiter = new DirectWaiter(t);
  const getRequests = t.recordRequests();
  const pendingWait = waiter.waitForReady(await t.kube.apply(buildAwaitedConfigMap("pending")));
  for (const index of range(10)) {
    const written = await t.kube.apply(buildAwaitedConfigMap(`awaited-${index}`));
    await t.kube.patch("ConfigMap", `awaited-${index}`, READY_PATCH);
    await waiter.expectSuccess(waiter.waitForReady(written));
  }
  await waiter.applyAndWait(buildManifest("ConfigMap", "plain"));
  await waiter.applyAndWait(buildManifest("Secret", "plain"));
  waiter.cancel();
  await pendingWait;
  const verbs = (await getRequests()).filter(({ resource }) => resource === "configmaps").map(({ verb }) => verb);
  assert.deepEqual(
    verbs.filter((verb) => verb !== "get"),
    ["watch"],
  );
  // A wait polls its object after a few seconds, which can happen on a loaded machine.
  assert.ok(verbs.length < 6, String(verbs));
});

scenario("waits in many namespaces need no more than nine watches", async (t) => {
  const waiter = new DirectWaiter(t);
  const getRequests = t.recordRequests();
  const namespaces = range(14).map((index) => t.getUniqueName(`n${index}`));
  const waits = [];
  for (const namespace of namespaces) {
    await t.kube.create(buildManifest("Namespace", namespace));
    waits.push(waiter.waitForReady(await t.kube.apply(buildAwaitedConfigMap("same-name", { namespace }))));
  }
  for (const [index, namespace] of namespaces.entries()) {
    await t.kube.apply({ ...buildAwaitedConfigMap("same-name", { namespace }), ...READY_PATCH });
    assert.equal((await waiter.expectSuccess(waits[index])).metadata.namespace, namespace);
  }
  assert.equal((await getRequests()).filter(({ verb }) => verb === "watch").length, 9);
});

scenario("an event from before a write does not satisfy the wait for that write", async (t) => {
  const waiter = new DirectWaiter(t);
  const first = waiter.waitForReady(await t.kube.apply(buildAwaitedConfigMap("awaited")));
  await t.kube.patch("ConfigMap", "awaited", READY_PATCH);
  await waiter.expectSuccess(first);
  const unready = await t.kube.patch("ConfigMap", "awaited", { data: { state: "again" } });
  assert.match(await waiter.expectFailure(waiter.waitForReady(unready, 1)), /not ready after .*the value is again/);
});

scenario("a wait identifies its object by UID", async (t) => {
  const waiter = new DirectWaiter(t);
  const written = await t.kube.apply(buildAwaitedConfigMap("awaited"));
  const wait = waiter.waitForReady(written);
  await t.kube.delete("ConfigMap", "awaited");
  await t.kube.apply({ ...buildAwaitedConfigMap("awaited"), ...READY_PATCH });
  assert.match(await waiter.expectFailure(wait), /has failed: it was deleted during the wait/);
  const { name, namespace, uid } = written.metadata;
  await waiter.waitForDeletion(buildManifest("ConfigMap", name, { metadata: { namespace, uid } }));
});

scenario("a watch resumes after a dropped connection, and restarts after 410 Gone", async (t) => {
  const proxy = await FaultProxy.start(t);
  const waiter = new DirectWaiter(t, proxy.buildKubeconfig());
  const waitForWatches = (count) => waitUntil(`${count} watches`, () => proxy.requests.filter(isWatch).length >= count);
  const reads = proxy.inject(/^GET .*\/configmaps\/resumed/, buildStatusResponse(404, "Unknown"), Infinity);
  const [resumed, expired] = [
    waiter.waitForReady(await t.kube.apply(buildAwaitedConfigMap("resumed"))),
    waiter.waitForReady(await t.kube.apply(buildAwaitedConfigMap("expired"))),
  ];
  await waitForWatches(1);
  proxy.stop();
  await t.kube.patch("ConfigMap", "resumed", READY_PATCH);
  await proxy.resume();
  await waiter.expectSuccess(resumed);
  reads.remove();

  const { hits } = proxy.inject(isWatch, EXPIRED_WATCH);
  proxy.stop();
  await t.kube.patch("ConfigMap", "expired", READY_PATCH);
  await proxy.resume();
  await waiter.expectSuccess(expired);
  await waitUntil("a watch after the 410", () => hits.length === 1 && proxy.requests.findLast(isWatch) !== hits[0]);
  const getResourceVersion = ({ path }) => Number(/resourceVersion=(\d+)/.exec(path)[1]);
  assert.ok(getResourceVersion(proxy.requests.findLast(isWatch)) > getResourceVersion(hits[0]));
});

scenario("a wait completes although its watch is stalled", async (t) => {
  const proxy = await FaultProxy.start(t);
  proxy.inject(isWatch, "hang", Infinity);
  const waiter = new DirectWaiter(t, proxy.buildKubeconfig());
  const wait = waiter.waitForReady(await t.kube.apply(buildAwaitedConfigMap("awaited")), 3600);
  await t.kube.patch("ConfigMap", "awaited", READY_PATCH);
  await waiter.expectSuccess(wait);
});

scenario("a wait on an unresponsive API server can be cancelled", async (t) => {
  const proxy = await FaultProxy.start(t);
  const { hits } = proxy.inject(/^GET/, "hang", Infinity);
  const waiter = new DirectWaiter(t, proxy.buildKubeconfig());
  const written = await t.kube.apply(buildAwaitedConfigMap("awaited"));
  const waits = [
    waiter.expectFailure(waiter.waitForReady(written, 0.01)),
    assert.rejects(waiter.waitForDeletion(written), /was not deleted before the operation was cancelled/),
  ];
  await waitUntil("requests", () => hits.length >= 3);
  const requestCount = hits.length;
  waiter.cancel();
  await Promise.all(waits);
  assert.equal(hits.length, requestCount);
});

scenario("a wait polls if RBAC denies list and watch", async (t) => {
  const rules = [{ apiGroups: ["apps", ""], resources: ["deployments", "services"], verbs: ["get"] }];
  const waiter = new DirectWaiter(t, await t.createRestrictedKubeconfig({ rules }));
  const getRequests = t.recordRequests();
  await waiter.applyAndWait(buildDeployment("web", "slow:1"));
  await waiter.applyAndWait(buildService("web"));
  await waiter.waitForWarning(/RBAC denies `list` on EndpointSlices and `get` on Endpoints/);
  const path = `/apis/apps/v1/namespaces/${t.namespace}/deployments/web`;
  await waiter.waitForDeletion(await t.kube.api.request("DELETE", path, { propagationPolicy: "Foreground" }));
  assert.equal(await t.kube.find("Deployment", "web"), undefined);
  assert.match(
    await waiter.expectFailure(waiter.waitForReady(await t.kube.apply(buildDeployment("unhealthy", "crash")), 1)),
    /not ready after/,
  );
  assert.ok((await getRequests()).some(({ verb, status }) => verb === "watch" && status === 403));

  const forbiddenError = await waiter.expectFailure(
    waiter.waitForReady(await t.kube.apply(buildAwaitedConfigMap("awaited"))),
  );
  assert.match(forbiddenError, /cannot be awaited.*\n.*could not be read.*cannot get resource "configmaps"/);
});

scenario("the list and watch verbs are sufficient for a Service's Endpoints", async (t) => {
  const rules = [{ apiGroups: [""], resources: ["services", "endpoints"], verbs: ["list", "watch"] }];
  const waiter = new DirectWaiter(t, await t.createRestrictedKubeconfig({ rules }));
  await t.kube.apply(buildDeployment("web", "never-ready"));
  await t.kube.apply(buildService("web"));
  await t.kube.waitFor("Endpoints", "web", ({ subsets }) => subsets);
  const wait = waiter.waitForReady(await t.kube.patch("Service", "web", { metadata: { labels: { edited: "yes" } } }));
  await waiter.waitForStatus(/0 of 1 Pod is ready/);
  await t.kube.apply(buildDeployment("web"));
  await waiter.expectSuccess(wait);
  assert.deepEqual(waiter.warnings, []);
});
