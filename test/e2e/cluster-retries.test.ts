// Tests how the Kubernetes client handles each fault. The tests mostly wait, so they run concurrently.
import assert from "node:assert/strict";
import { createServer } from "node:net";
import { describe } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { openCluster } from "../../src/kube/cluster.ts";
import { ClusterUnreachableError, hasReason } from "../../src/kube/errors.ts";
import { buildStatusResponse, EXPIRED_WATCH, FaultProxy } from "../support/fault-proxy.ts";
import { listenOnLoopback, scenario, waitUntil } from "../support/index.ts";

const CONFIG_MAPS = { apiVersion: "v1", kind: "ConfigMap", plural: "configmaps", namespaced: true };

async function createClient(t, options = {}, settings = {}) {
  const proxy = await FaultProxy.start(t, options);
  const cluster = openCluster({ kubeconfig: proxy.buildKubeconfig(), ...settings });
  const path = `/api/v1/namespaces/${t.namespace}/configmaps`;
  const target = { resource: CONFIG_MAPS, namespace: t.namespace };
  const controller = new AbortController();
  t.after(() => controller.abort());
  return {
    proxy,
    getApiVersions: (signal?) => cluster.request({ method: "GET", path: "/api", signal }),
    createConfigMap: (metadata) => cluster.request({ method: "POST", path, body: { metadata } }),
    /** Resolves when the proxy has received the watch request. `ended` settles when the watch ends. */
    async startWatch() {
      const { resourceVersion } = (await t.kube.api.request("GET", path)).metadata;
      const countWatches = () => proxy.requests.filter(({ isWatch }) => isWatch).length;
      const before = countWatches();
      const events = [];
      const ended = cluster.watch(
        target,
        resourceVersion,
        (type) => events.push(type),
        AbortSignal.any([controller.signal]),
      );
      ended.catch(() => {});
      await waitUntil("the watch", () => countWatches() > before);
      return { ended, events };
    },
  };
}

describe("faults", { concurrency: true }, () => {
  for (const http1Only of [false, true]) {
    scenario(
      `a request is retried after a connection reset only if that is safe (HTTP/${http1Only ? 1.1 : 2})`,
      async (t) => {
        const { proxy, getApiVersions, createConfigMap, startWatch } = await createClient(t, { http1Only });
        assert.equal((await createConfigMap({ name: "plain" })).repeated, false);
        proxy.inject(/^POST/, "cut-before");
        assert.equal((await createConfigMap({ name: "before" })).repeated, true);
        for (const fault of ["cut-during", "cut-after"]) {
          proxy.inject(/^POST/, fault);
          await assert.rejects(
            createConfigMap({ name: fault }),
            (error) => hasReason(error, "AlreadyExists") && error.repeated,
          );
          proxy.inject(/^GET/, fault);
          assert.equal(JSON.parse((await getApiVersions()).text).kind, "APIVersions");
        }

        proxy.inject(/^POST/, "cut-after");
        await assert.rejects(createConfigMap({ generateName: "once-", labels: { once: "" } }), /may have been made/);
        assert.equal((await t.kube.list("ConfigMap", "once")).length, 1);

        const { ended, events } = await startWatch();
        await createConfigMap({ name: "event" });
        await waitUntil("the event", () => events.length);
        proxy.dropConnections();
        await ended;
      },
    );

    scenario(
      `a request is retried through an outage after a first connection (HTTP/${http1Only ? 1.1 : 2})`,
      async (t) => {
        const { proxy, getApiVersions, createConfigMap } = await createClient(t, { http1Only });
        await getApiVersions();
        proxy.stop();
        const [response] = await Promise.all([createConfigMap({ name: "a" }), sleep(2500).then(() => proxy.resume())]);
        assert.equal(response.status, 201);
      },
    );
  }

  scenario("a refused connection names the address, and only the first requests are retried", async (t) => {
    const { proxy, getApiVersions } = await createClient(t);
    proxy.stop();
    const message = `the cluster at ${proxy.url} cannot be reached: the connection was refused.`;
    await assert.rejects(
      getApiVersions(),
      (error) => error instanceof ClusterUnreachableError && error.summary === message,
    );
    const startMs = Date.now();
    for (let attempt = 0; attempt < 30; attempt++) await assert.rejects(getApiVersions(), ClusterUnreachableError);
    assert.ok(Date.now() - startMs < 15_000, "Requests were retried, at about one second each.");
    await proxy.resume();
    await waitUntil("the cluster to be reachable again", () => getApiVersions().catch(() => false));
  });

  scenario("a server that never completes the TLS handshake causes only one timeout", async (t) => {
    const sockets = [];
    const server = createServer((socket) => sockets.push(socket.resume()));
    const cluster = { server: `https://127.0.0.1:${await listenOnLoopback(server)}` };
    t.after(() => server.close());
    const unresponsiveCluster = openCluster({ kubeconfig: t.buildKubeconfig({ cluster }), timeoutSeconds: 2 });
    for (let attempt = 0; attempt < 3; attempt++)
      await assert.rejects(
        unresponsiveCluster.getServerVersion(),
        /cannot be reached: the connection timed out after 2 s/,
      );
    assert.equal(sockets.length, 1);
  });

  scenario("an unreachable proxy is not reported as an unreachable cluster", async (t) => {
    const { proxy } = await createClient(t);
    proxy.stop();
    const cluster = openCluster({ kubeconfig: t.buildKubeconfig({ cluster: { "proxy-url": proxy.url } }) });
    await assert.rejects(
      cluster.getServerVersion(),
      (error) => !(error instanceof ClusterUnreachableError) && /^the proxy/.test(error.message),
    );
  });

  scenario("an unresponsive connection is replaced, and an idle one is kept", async (t) => {
    const [stalled, idle] = await Promise.all([createClient(t), createClient(t)]);
    await idle.startWatch();
    await stalled.startWatch();
    stalled.proxy.stallConnections();
    assert.equal((await stalled.getApiVersions()).repeated, true);
    assert.equal(stalled.proxy.connectionCount, 2);
    await sleep(3500);
    await idle.getApiVersions();
    assert.equal(idle.proxy.connectionCount, 1);
  });

  scenario("GOAWAY loses no request", async (t) => {
    const { proxy, createConfigMap, startWatch } = await createClient(t, { latencyMs: 20 });
    await startWatch();
    proxy.sendGoAway();
    const responses = await Promise.all(
      [1, 2, 3].map(() => createConfigMap({ generateName: "a-", labels: { once: "" } })),
    );
    assert.deepEqual(
      responses.map(({ repeated }) => repeated),
      [false, false, false],
    );
    assert.equal((await t.kube.list("ConfigMap", "once")).length, 3);
    assert.equal(proxy.connectionCount, 2);
  });

  scenario("watches that reach the server's stream limit do not block other requests", async (t) => {
    const { proxy, getApiVersions, startWatch } = await createClient(t, { maxStreams: 2 });
    await Promise.all(Array.from({ length: 6 }, () => getApiVersions()));
    for (let count = 0; count < 7; count++) await startWatch();
    assert.equal((await getApiVersions()).status, 200);
    assert.equal(proxy.connectionCount, 4);
  });

  scenario("429 is retried after Retry-After and 5xx with backoff, both up to a limit", async (t) => {
    const { proxy, getApiVersions, createConfigMap } = await createClient(t);
    const throttled = proxy.inject(/^POST/, buildStatusResponse(429, "TooManyRequests", { "retry-after": "1" }), 2);
    assert.equal((await createConfigMap({ generateName: "a-" })).repeated, false);
    assert.ok(proxy.requests.at(-1).timestampMs - throttled.hits[0].timestampMs >= 1990);
    proxy.inject(/./, buildStatusResponse(429, "TooManyRequests", { "retry-after": "3600" }));
    await assert.rejects(getApiVersions(), { statusCode: 429 });

    for (const code of [500, 502, 503, 504]) proxy.inject(/^POST/, { status: code });
    assert.equal((await createConfigMap({ name: "a" })).repeated, true);
    proxy.inject(/^POST/, buildStatusResponse(504, "Timeout"));
    await assert.rejects(createConfigMap({ generateName: "a-" }), { statusCode: 504 });
    const outage = proxy.inject(/./, buildStatusResponse(503, "ServiceUnavailable"), Infinity);
    await assert.rejects(getApiVersions(), { statusCode: 503 });
    assert.equal(outage.hits.length, 8);
    await assert.rejects(getApiVersions(), { statusCode: 503 });
    assert.equal(outage.hits.length, 10, "Later requests must be retried fewer times.");
    outage.remove();
    await getApiVersions();
    proxy.inject(/./, { status: 502 }, 3);
    await getApiVersions();
  });

  scenario("an expired watch rejects with 410", async (t) => {
    const { proxy, startWatch } = await createClient(t);
    proxy.inject(({ isWatch }) => isWatch, EXPIRED_WATCH);
    await assert.rejects((await startWatch()).ended, { statusCode: 410 });
  });

  scenario("a request fails on its timeout or abort signal, and a watch has no timeout", async (t) => {
    const { proxy, getApiVersions, startWatch } = await createClient(t, {}, { timeoutSeconds: 5 });
    const { ended } = await startWatch();
    proxy.inject(/./, "hang");
    await assert.rejects(
      Promise.race([ended, getApiVersions()]),
      /did not respond within 5 s.\n.*kubeClientSettings.timeout/,
    );

    for (const fault of ["hang", buildStatusResponse(429, "TooManyRequests", { "retry-after": "100" })]) {
      const { hits } = proxy.inject(/./, fault);
      const requestController = new AbortController();
      const cancelled = assert.rejects(getApiVersions(requestController.signal), /cancelled/);
      await waitUntil("the request", () => hits.length);
      requestController.abort(new Error("cancelled"));
      await cancelled;
    }
  });

  scenario("qps and burst limit the request rate", async (t) => {
    const { getApiVersions } = await createClient(t, {}, { qps: 5, burst: 2 });
    const startMs = Date.now();
    await Promise.all(Array.from({ length: 7 }, () => getApiVersions()));
    assert.ok(Date.now() - startMs >= 990);
  });
});
