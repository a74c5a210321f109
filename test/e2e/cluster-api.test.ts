// Tests the Kubernetes client against a real API server, without the engine.
import assert from "node:assert/strict";
import { openCluster } from "../../src/kube/cluster.ts";
import { ApiError, hasReason } from "../../src/kube/errors.ts";
import { buildStatusResponse, FaultProxy, HTML_404 } from "../support/fault-proxy.ts";
import { buildCrd, scenario, waitUntil } from "../support/index.ts";

const CONFIG_MAP = { apiVersion: "v1", kind: "ConfigMap", plural: "configmaps", namespaced: true };
const buildConfigMap = (name, data = {}) => ({ apiVersion: "v1", kind: "ConfigMap", metadata: { name }, data });

scenario("built-in kinds need no discovery, and all requests share one connection", async (t) => {
  const proxy = await FaultProxy.start(t);
  const cluster = openCluster({ kubeconfig: proxy.buildKubeconfig() });
  const buildRef = (name) => ({ ...CONFIG_MAP, namespace: t.namespace, name });
  await t.kube.create(buildConfigMap("present"));
  assert.equal(await cluster.getContextNamespace(), t.namespace);
  assert.equal((await cluster.getAddress()).server, proxy.url);
  assert.equal(proxy.connectionCount, 0);

  const found = await Promise.all(
    [buildRef("present"), buildRef("absent"), { ...buildRef("a"), namespace: "absent" }].map((objectRef) =>
      cluster.get(objectRef),
    ),
  );
  assert.deepEqual(
    found.map((object) => object?.metadata.name),
    ["present", undefined, undefined],
  );
  assert.equal(proxy.requests.length, 3);

  const [identity] = await Promise.all([
    cluster.getIdentity(),
    cluster.getIdentity(),
    cluster.getServerVersion(),
    cluster.getServerVersion(),
  ]);
  assert.equal(identity.uid, (await t.kube.get("Namespace", "kube-system")).metadata.uid);
  assert.match(await cluster.getServerVersion(), /^v1\.\d+/);
  assert.equal(proxy.requests.length, 5);
  assert.equal(proxy.connectionCount, 1);
  assert.match(proxy.requests[0].headers["user-agent"], /^pulumi-kubernetes\/4\.35\.1 /);

  const restricted = openCluster({ kubeconfig: await t.createRestrictedKubeconfig({}) });
  assert.deepEqual(await restricted.getIdentity(), { server: t.access.server, ca: identity.ca });
});

scenario("discovery is shared, finds a new CRD, and reads an object in the version that is served", async (t) => {
  const proxy = await FaultProxy.start(t);
  const cluster = openCluster({ kubeconfig: proxy.buildKubeconfig() });
  const widget = { apiVersion: `${t.group}/v1`, kind: "Widget", namespace: t.namespace, name: "a" };
  assert.equal(await cluster.findResource(widget), undefined);
  assert.equal(await cluster.get(widget), undefined);
  assert.equal(await cluster.getOpenApiDocument(widget.apiVersion), undefined);

  const crd = await t.kube.create(buildCrd(t.group, "Widget"));
  await t.kube.create({ apiVersion: widget.apiVersion, kind: "Widget", metadata: { name: "a" } });
  proxy.requests.length = 0;
  const resources = await Promise.all(Array.from({ length: 20 }, () => cluster.findResource(widget)));
  assert.equal(resources[19].plural, "widgets");
  await cluster.findResource(widget);
  assert.equal(proxy.requests.length, 1);
  await waitUntil("the schema", () => cluster.getOpenApiDocument(widget.apiVersion, { fresh: true }));

  const [v1] = crd.spec.versions;
  const versions = [
    { ...v1, served: false },
    { ...v1, name: "v2", storage: false },
  ];
  await t.kube.patch("CustomResourceDefinition", crd.metadata.name, { spec: { versions } });
  await waitUntil(
    "only v2 to be served",
    async () => (await cluster.findServedVersion(widget))?.apiVersion === `${t.group}/v2`,
  );
  assert.equal((await cluster.get(widget)).apiVersion, `${t.group}/v2`);
  const oldCronJob = { apiVersion: "batch/v1beta1", kind: "CronJob", namespace: t.namespace, name: "a" };
  assert.equal((await cluster.findServedVersion(oldCronJob)).apiVersion, "batch/v1");
  assert.equal(await cluster.get(oldCronJob), undefined);
});

scenario("a gateway's response is never interpreted as a deleted object", async (t) => {
  const proxy = await FaultProxy.start(t);
  const cluster = openCluster({ kubeconfig: proxy.buildKubeconfig() });
  const refs = [CONFIG_MAP, { apiVersion: `${t.group}/v1`, kind: "Widget" }].map((kind) => ({
    ...kind,
    namespace: t.namespace,
    name: "a",
  }));
  const responses = [
    HTML_404,
    { status: 404, body: "404 page not found\n" },
    buildStatusResponse(404, "NotFound"),
    { ...HTML_404, status: 200 },
    { status: 200, body: {} },
  ];
  for (const response of responses) {
    const gateway = proxy.inject(/./, response, Infinity);
    for (const ref of refs) await assert.rejects(cluster.get(ref), /returned 404|not a Kubernetes API response/);
    gateway.remove();
  }
  proxy.inject(/configmaps/, HTML_404, Infinity);
  await assert.rejects(cluster.get(refs[0]), /404 Not Found\n.*gateway/);
  proxy.inject(/^DELETE/, { ...HTML_404, status: 200 });
  await assert.rejects(
    cluster.request({ method: "DELETE", path: "/api/v1/namespaces/a/pods/a" }),
    /not a Kubernetes API response/,
  );
});

scenario("an unavailable aggregated API is omitted from discovery, and a read from it fails", async (t) => {
  const spec = {
    group: t.group,
    version: "v1",
    groupPriorityMinimum: 100,
    versionPriority: 1,
    insecureSkipTLSVerify: true,
  };
  await t.kube.create({
    apiVersion: "apiregistration.k8s.io/v1",
    kind: "APIService",
    metadata: { name: `v1.${t.group}` },
    spec: { ...spec, service: { name: "absent", namespace: t.namespace } },
  });
  await t.kube.waitFor("APIService", `v1.${t.group}`, ({ status }) => status.conditions?.[0].status === "False");
  const proxy = await FaultProxy.start(t);
  const cluster = openCluster({ kubeconfig: proxy.buildKubeconfig() });
  const resources = await cluster.listResources();
  assert.ok(resources.some(({ kind, verbs }) => kind === "Deployment" && verbs.includes("patch")));
  assert.equal(proxy.requests.filter(({ path }) => path.includes(t.group)).length, 1);
  await assert.rejects(cluster.get({ apiVersion: `${t.group}/v1`, kind: "Widget", name: "a" }), { statusCode: 503 });
});

scenario("a watch delivers each event until it is cancelled", async (t) => {
  const cluster = openCluster({ kubeconfig: t.buildKubeconfig() });
  const target = { resource: CONFIG_MAP, namespace: t.namespace, fieldSelector: "metadata.name!=kube-root-ca.crt" };
  const { resourceVersion } = (await t.kube.create(buildConfigMap("a"))).metadata;
  const events = [];
  const controller = new AbortController();
  const onEvent = (type, { data }) => type === "BOOKMARK" || events.push([type, data.text]);
  const watchResult = cluster.watch(target, resourceVersion, onEvent, controller.signal);
  const text = "é€".repeat(100_000);
  await t.kube.create(buildConfigMap("c", { text }));
  await t.kube.delete("ConfigMap", "c");
  await waitUntil("both events", () => events.length === 2);
  assert.deepEqual(events, [
    ["ADDED", text],
    ["DELETED", text],
  ]);
  controller.abort(new Error("stopped by the test"));
  await assert.rejects(watchResult, /stopped by the test/);
});

scenario(
  "a write preserves every character, returns warnings, and is not retried after a 500 that its body caused",
  async (t) => {
    const cluster = openCluster({ kubeconfig: t.buildKubeconfig() });
    const path = `/api/v1/namespaces/${t.namespace}/configmaps`;
    const apply = (body) =>
      cluster.request({
        method: "PATCH",
        path: `${path}/a`,
        query: { fieldManager: "test" },
        contentType: "application/apply-patch+yaml",
        body,
      });
    const data = { text: "a\u007f\u0080\u0085b \u2028 c\ufeff\uffff😀\0/" };
    assert.deepEqual(JSON.parse((await apply(buildConfigMap("a", data))).text).data, data);

    const { warnings } = await cluster.request({
      method: "POST",
      path,
      body: { ...buildConfigMap("b"), größe: 1, "a, b": 2 },
    });
    assert.deepEqual(warnings.toSorted(), ['unknown field "a, b"', 'unknown field "größe"']);

    await assert.rejects(
      apply({ ...buildConfigMap("a"), size: 1 }),
      (error) => error instanceof ApiError && error.statusCode === 500 && !error.repeated,
    );
    await assert.rejects(cluster.request({ method: "POST", path, body: buildConfigMap("b") }), (error) =>
      hasReason(error, "AlreadyExists"),
    );
  },
);

scenario("many large requests run concurrently, and an OpenAPI document is cached", async (t) => {
  const cluster = openCluster({ kubeconfig: t.buildKubeconfig() });
  const body = buildConfigMap("a", { text: "x".repeat(900_000) });
  const request = {
    method: "POST",
    path: `/api/v1/namespaces/${t.namespace}/configmaps`,
    query: { dryRun: "All" },
    body,
  };
  const responses = await Promise.all(Array.from({ length: 16 }, () => cluster.request(request)));
  assert.ok(responses.every(({ text, repeated }) => text.length > 900_000 && !repeated));
  const document = await cluster.getOpenApiDocument("v1");
  assert.ok(document.components.schemas["io.k8s.api.core.v1.Pod"]);
  assert.equal(await cluster.getOpenApiDocument("v1"), document);
});
