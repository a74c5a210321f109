import assert from "node:assert/strict";
import * as k8s from "@pulumi/kubernetes";
import * as pulumi from "@pulumi/pulumi";
import { assertChanges, buildCrd, buildWorkloadSpec, scenario } from "../support/index.ts";
import { declareConfigMap, declareDeployment, declareWidget, getFirstContainer } from "../support/programs.ts";

const SKIP_AWAIT = { "pulumi.com/skipAwait": "true" };
const UPSERT = { "kubernetes:upsertExistingObjects": true };
const TOLERATIONS = [{ key: "dedicated", operator: "Exists" }];

const createDeployment = (t, spec, manager) =>
  t.kube.create({ apiVersion: "apps/v1", kind: "Deployment", metadata: { name: "web" }, spec }, { manager });
const declareUnawaitedDeployment = (container, podSpec, spec = {}) =>
  declareDeployment(
    "web",
    {},
    { metadata: { annotations: SKIP_AWAIT }, spec: { ...buildWorkloadSpec("web", container, podSpec), ...spec } },
  );
const getPodSpec = async (t) => (await t.kube.get("Deployment", "web")).spec.template.spec;
const patchPodSpec = (t, spec, manager) =>
  t.kube.patch("Deployment", "web", { spec: { template: { spec } } }, { manager });

scenario("a forced Patch sets zero values, and an update of its target preserves them", async (t) => {
  const program = (image, patchedSpec) => () => {
    const podSpec = { hostPID: true, hostIPC: true, tolerations: TOLERATIONS, nodeSelector: { disk: "ssd" } };
    const dependsOn = declareUnawaitedDeployment({ image, env: [{ name: "MODE", value: "debug" }] }, podSpec);
    const metadata = { name: "web", annotations: { ...SKIP_AWAIT, "pulumi.com/patchForce": "true" } };
    new k8s.apps.v1.DeploymentPatch("patch", { metadata, spec: { template: { spec: patchedSpec } } }, { dependsOn });
  };
  const containers = [{ name: "app", env: [{ name: "MODE", value: "" }] }];
  const zeroValues = { hostPID: false, tolerations: [], nodeSelector: {}, containers };
  const getPatchedFields = async () => {
    const { hostPID, hostIPC, tolerations, nodeSelector, containers } = await getPodSpec(t);
    return [hostPID, hostIPC, tolerations, nodeSelector, containers[0].env];
  };
  const stack = t.createStack();
  await stack.up(program("app:1", zeroValues));
  assert.deepEqual(await getPatchedFields(), [undefined, true, undefined, undefined, [{ name: "MODE" }]]);

  assertChanges(await stack.up(program("app:1", { ...zeroValues, hostIPC: false })), ["update DeploymentPatch patch"]);
  await stack.up(program("app:2", { ...zeroValues, hostIPC: false }));
  assert.deepEqual(await getPatchedFields(), [undefined, undefined, undefined, undefined, [{ name: "MODE" }]]);
  assert.equal((await getPodSpec(t)).containers[0].image, "app:2");
});

scenario("a declared zero value overwrites an upserted value and drift, and conflicts with a co-owner", async (t) => {
  const liveSpec = { hostPID: true, tolerations: TOLERATIONS, serviceAccountName: "admin" };
  await createDeployment(t, buildWorkloadSpec("web", {}, liveSpec), "kubectl-create");
  const stack = t.createStack({ config: UPSERT });
  const program = (hostIPC) => () =>
    void declareUnawaitedDeployment({}, { hostPID: false, tolerations: [], serviceAccountName: "", hostIPC });
  await stack.up(program(true));
  const { hostPID, tolerations, serviceAccountName } = await getPodSpec(t);
  assert.deepEqual([hostPID, tolerations, serviceAccountName], [undefined, undefined, undefined]);

  await patchPodSpec(t, { hostPID: true }, "kubectl-edit");
  const repair = await stack.up(program(true), { refresh: true });
  assert.match(repair.messages, /hostPID was changed by kubectl-edit/);
  assert.equal((await getPodSpec(t)).hostPID, undefined);

  const spec = { template: { spec: { hostIPC: true } } };
  await t.kube.apply(
    { apiVersion: "apps/v1", kind: "Deployment", metadata: { name: "web" }, spec },
    { manager: "tuner" },
  );
  assert.match((await stack.up(program(false), { expectFailure: true })).messages, /hostIPC is managed by tuner/);
});

scenario("a newly declared zero value overwrites a manual change that no refresh has detected", async (t) => {
  const stack = t.createStack();
  const program = (podSpec) => () => void declareUnawaitedDeployment({}, podSpec);
  await stack.up(program({}));
  await patchPodSpec(t, { hostPID: true }, "kubectl-edit");
  assertChanges(await stack.up(program({ hostPID: false })), ["update Deployment web"]);
  assert.equal((await getPodSpec(t)).hostPID, undefined);
  await stack.assertNoChangesInPreview(program({ hostPID: false, hostIPC: false }));
});

scenario(
  "zero values need no request when switching providers, and never overwrite values that the cluster assigns",
  async (t) => {
    const stack = t.createStack({ config: { "kubernetes:enablePatchForce": true } });
    const name = t.getUniqueName("hook");
    const program = (version) => () => {
      const metadata = { labels: { version }, annotations: SKIP_AWAIT };
      new k8s.core.v1.Service("web", {
        metadata: { ...metadata, name: "web" },
        spec: { type: "NodePort", clusterIP: "", sessionAffinity: "", ports: [{ port: 80, nodePort: 0 }] },
      });
      new k8s.core.v1.Pod("task", {
        metadata: { ...metadata, name: "task" },
        spec: buildWorkloadSpec("task", { imagePullPolicy: "" }, { hostPID: false, tolerations: [], nodeName: "" })
          .template.spec,
      });
      const clientConfig = { url: "https://127.0.0.1/", caBundle: "" };
      new k8s.admissionregistration.v1.ValidatingWebhookConfiguration("hook", {
        metadata: { ...metadata, name },
        webhooks: [{ name: "no.rules.test", admissionReviewVersions: ["v1"], sideEffects: "None", clientConfig }],
      });
    };
    const getAssignedValues = async () => [
      (await t.kube.get("Service", "web")).spec,
      (await t.kube.get("Pod", "task")).spec.tolerations,
      (await t.kube.get("ValidatingWebhookConfiguration", name)).webhooks[0].clientConfig,
    ];
    await stack.up(program("1"), { provider: "go" });
    assert.deepEqual((await stack.assertNoChangesInPreview(program("1"))).requests, []);

    const injection = [{ op: "add", path: "/webhooks/0/clientConfig/caBundle", value: btoa(t.access.ca) }];
    await t.kube.patch("ValidatingWebhookConfiguration", name, injection, { manager: "cainjector" });
    const expected = await getAssignedValues();
    const update = await stack.up(program("2"), { refresh: true });
    assertChanges(update, ["update Pod task", "update Service web", "update ValidatingWebhookConfiguration hook"]);
    assert.deepEqual(await getAssignedValues(), expected);
    await stack.assertNoChangesInPreview(program("2"), { provider: "go" });
  },
);

scenario("the preview of an upsert shows old and new values, and no secret", async (t) => {
  const getEnv = (value) => [{ name: "TOKEN", value }];
  await createDeployment(
    t,
    { ...buildWorkloadSpec("web", { env: getEnv("old-canary") }), replicas: 3 },
    "kubectl-create",
  );
  const options = { manager: "kubectl-create" };
  const stringData = { password: "live-canary" };
  await t.kube.create({ apiVersion: "v1", kind: "Secret", metadata: { name: "login" }, stringData }, options);
  await t.kube.create({ apiVersion: "v1", kind: "ConfigMap", metadata: { name: "ids" }, data: { id: "1" } }, options);

  const { messages, output } = await t.createStack({ config: UPSERT }).preview(() => {
    declareUnawaitedDeployment({ image: "app:2", env: getEnv(pulumi.secret("new-canary")) }, {}, { replicas: 1 });
    new k8s.core.v1.Secret("login", { metadata: { name: "login" }, stringData: { password: "next-canary" } });
    declareConfigMap("ids", { data: { id: declareConfigMap("new").id, pin: pulumi.secret("42") } });
  });
  assert.match(messages, /spec\.replicas: 3 => 1/);
  assert.match(messages, /containers\[0\]\.image: "app:1" => "app:2"/);
  assert.match(messages, /env\[0\]\.value: \[secret\]/);
  assert.match(messages, /data\.password: \[secret\]/);
  assert.match(messages, /data\.pin: \[secret\]/);
  assert.match(messages, /data\.id: "1" => \(unknown\)/);
  for (const secret of ["canary", btoa("live-canary"), btoa("next-canary")])
    assert.ok(!output.includes(secret), secret);
});

for (const enableServerSideApply of [true, false]) {
  const mode = enableServerSideApply ? "server-side" : "client-side";
  scenario(`a replica count that is removed from the program keeps its live value, with ${mode} apply`, async (t) => {
    const crd = buildCrd(t.group, "Widget");
    const scale = { specReplicasPath: ".spec.size", statusReplicasPath: ".status.size" };
    Object.assign(crd.spec.versions[0].subresources, { scale });
    await t.kube.create(crd);
    const stack = t.createStack({ config: { "kubernetes:enableServerSideApply": enableServerSideApply } });
    const program = (version, count) => () => {
      const { metadata } = declareUnawaitedDeployment({ image: `app:${version}` }, {}, { replicas: count });
      declareWidget(t, "pool", { version, size: count, timeout: count });
      if (count) return;
      const scaleTargetRef = { apiVersion: "apps/v1", kind: "Deployment", name: metadata.name };
      new k8s.autoscaling.v2.HorizontalPodAutoscaler("web", { spec: { scaleTargetRef, maxReplicas: 8 } });
    };
    await stack.up(program(1, 4));
    if (enableServerSideApply) {
      assert.match((await stack.preview(program(1))).messages, /web: spec\.replicas .* keeps its live value, 4/);
    }
    for (const version of [1, 2]) {
      await stack.up(program(version));
      assert.equal((await t.kube.get("Deployment", "web")).spec.replicas, 4);
      assert.deepEqual((await t.kube.get(`${t.group}/v1/Widget`, "pool")).spec, { version, size: 4 });
    }
  });
}

scenario("a manual change during the wait of a create, or of a failed update, is drift", async (t) => {
  const stack = t.createStack();
  const program = (image, timeoutSeconds) => () =>
    void declareDeployment(
      "web",
      { image },
      { metadata: { annotations: { "pulumi.com/timeoutSeconds": timeoutSeconds } } },
    );
  const setImageDuringWait = async (declaredImage, image) => {
    await t.kube.waitFor("Deployment", "web", (live) => getFirstContainer(live).image === declaredImage);
    const patch = [{ op: "replace", path: "/spec/template/spec/containers/0/image", value: image }];
    await t.kube.patch("Deployment", "web", patch, { manager: "kubectl-set" });
  };
  const assertDrift = async (image) => {
    const { messages, changes } = await stack.refresh({ expectFailure: "maybe" });
    assert.match(messages, /containers\[0\]\.image was changed by kubectl-set/);
    assert.deepEqual(
      [changes, getFirstContainer(stack.getResource("web").inputs).image],
      [["update Deployment web"], image],
    );
  };

  const create = await stack.start("up", program("slow:600", "60"));
  await setImageDuringWait("slow:600", "app:manual");
  await create.result;
  await assertDrift("app:manual");

  const update = await stack.start("up", program("slow:600", "2"), { expectFailure: true });
  await setImageDuringWait("slow:600", "slow:700");
  await update.result;
  await assertDrift("slow:700");
  await stack.up(program("slow:600", "1"), { expectFailure: true });
  assert.equal((await getPodSpec(t)).containers[0].image, "slow:600");
});

scenario("a webhook's denial that says 'not found' fails the preview, and is not retried", async (t) => {
  await t.addWebhook({ resources: ["configmaps"] }, ({ metadata }) => {
    if (metadata.name !== "unlabelled") return;
    throw Object.assign(new Error("required label owner not found"), { status: { code: 403, reason: "Forbidden" } });
  });
  const stack = t.createStack();
  const program = () => void declareConfigMap("unlabelled");
  assert.match((await stack.preview(program, { expectFailure: true })).messages, /required label owner not found/);
  assert.deepEqual((await stack.up(program, { expectFailure: true })).writes, ["patch configmaps/unlabelled"]);
});

scenario("a serviceAccountName that is removed from the program is removed from the Pod template", async (t) => {
  const stack = t.createStack();
  for (const serviceAccountName of ["admin", undefined]) {
    await stack.up(() => void declareUnawaitedDeployment({}, { serviceAccountName }));
    assert.equal((await getPodSpec(t)).serviceAccountName, serviceAccountName);
  }
});

scenario("an object whose managedFields were cleared is updated", async (t) => {
  const stack = t.createStack();
  const program = (labels) => () => void declareConfigMap("settings", { metadata: { labels } });
  await stack.up(program({ level: "info", tier: "web" }));
  for (const labels of [{ level: "debug", tier: "web" }, { level: "warn" }]) {
    await t.kube.patch("ConfigMap", "settings", { metadata: { managedFields: [{}] } });
    assertChanges(await stack.up(program(labels)), ["update ConfigMap settings"]);
    assert.deepEqual((await t.kube.get("ConfigMap", "settings")).metadata.labels, labels);
  }
});
