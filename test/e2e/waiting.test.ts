import assert from "node:assert/strict";
import * as k8s from "@pulumi/kubernetes";
import * as pulumi from "@pulumi/pulumi";
import { assertChanges, buildCrd, encryptConfigValue, scenario, waitUntil } from "../support/index.ts";
import {
  buildDeployment,
  buildIngress,
  buildJob,
  buildManifest,
  buildService,
  withAnnotations,
} from "../support/waiting.ts";

const RESOURCE_CLASSES = {
  ConfigMap: k8s.core.v1.ConfigMap,
  CustomResourceDefinition: k8s.apiextensions.v1.CustomResourceDefinition,
  Deployment: k8s.apps.v1.Deployment,
  Ingress: k8s.networking.v1.Ingress,
  Job: k8s.batch.v1.Job,
  Namespace: k8s.core.v1.Namespace,
  Service: k8s.core.v1.Service,
};

const declareObject = (object, options = {}) =>
  new (RESOURCE_CLASSES[object.kind] ?? k8s.apiextensions.CustomResource)(object.metadata.name, object, options);
const createProgram =
  (...objects) =>
  () => {
    for (const object of objects) declareObject(object);
  };
const withTimeout = (seconds, object) => withAnnotations(object, { "pulumi.com/timeoutSeconds": String(seconds) });
const withSkipAwait = (object) => withAnnotations(object, { "pulumi.com/skipAwait": "true" });
const buildItems = (count, build) => Array.from({ length: count }, (_, index) => build(`item-${index}`));
const EXPECT_FAILURE = { expectFailure: true };
const ADDRESS_ANNOTATION = "sandbox.evenkeel.test/address";

async function measureSeconds(operation) {
  const startMs = performance.now();
  await operation();
  return (performance.now() - startMs) / 1000;
}

scenario("an Ingress without an address suggests skipAwait, which then succeeds as an in-place update", async (t) => {
  const stack = t.createStack();
  const front = withTimeout(1, withAnnotations(buildIngress("front", "web"), { [ADDRESS_ANNOTATION]: "never" }));
  const failed = await stack.up(createProgram(front), EXPECT_FAILURE);
  assert.match(failed.messages, /Ingress \S+front is not ready after .*no load balancer address[\s\S]*skipAwait/);
  const { uid } = (await t.kube.get("Ingress", "front")).metadata;
  assertChanges(await stack.up(createProgram(withSkipAwait(front))), ["update Ingress front"]);
  assert.equal(stack.getResource("front").outputs.metadata.uid, uid);
  assert.equal(stack.getResource("front").initErrors, undefined);
});

for (const policy of ["foreground", "background"]) {
  scenario(`40 ConfigMaps are destroyed without a delay per object, with ${policy} propagation`, async (t) => {
    const stack = t.createStack();
    const annotations = { "pulumi.com/deletionPropagationPolicy": policy };
    const configMaps = buildItems(40, (name) =>
      buildManifest("ConfigMap", name, { metadata: { annotations, labels: { mine: "yes" } } }),
    );
    const createSeconds = await measureSeconds(() => stack.up(createProgram(...configMaps)));
    const destroySeconds = await measureSeconds(() => stack.destroy());
    assert.deepEqual(await t.kube.list("ConfigMap", "mine"), []);
    assert.ok(destroySeconds < createSeconds + 45, `destroy: ${destroySeconds} s, create: ${createSeconds} s`);
  });
}

scenario("a Namespace deletion that a finalizer blocks names the object, and both are retained", async (t) => {
  const stack = t.createStack();
  const name = t.getUniqueName("shop");
  const kube = t.kube.withNamespace(name);
  const finalizers = ["example.com/backup"];
  await stack.up(createProgram(withTimeout(2, buildManifest("Namespace", name))));
  await kube.create(buildManifest("ConfigMap", "ledger", { metadata: { finalizers } }));
  // The namespace controller delays its first sync, so the first destroy may time out before it.
  const expectedError =
    /Namespace \S+ was not deleted after [\s\S]*ConfigMap ledger is blocked by the finalizer example.com\/backup/;
  assert.match((await stack.destroy(EXPECT_FAILURE)).messages, expectedError);
  await kube.waitFor("ConfigMap", "ledger", ({ metadata }) => metadata.deletionTimestamp);
  await t.kube.waitFor("Namespace", name, ({ status }) => status.conditions);
  assert.match((await stack.destroy(EXPECT_FAILURE)).messages, expectedError);
  assert.deepEqual((await kube.get("ConfigMap", "ledger")).metadata.finalizers, finalizers);
  assert.ok(stack.getResource(name));
  await kube.patch("ConfigMap", "ledger", { metadata: { finalizers: null } });
});

scenario("Jobs with ttlSecondsAfterFinished: 0 report their results", async (t) => {
  const stack = t.createStack();
  const ttl = { ttlSecondsAfterFinished: 0 };
  const program = () =>
    void declareObject(buildJob("bad", "crash", ttl), { dependsOn: declareObject(buildJob("good", "app:1", ttl)) });
  const { messages } = await stack.up(program, EXPECT_FAILURE);
  assert.match(messages, /Job \S+bad has failed: BackoffLimitExceeded/);
  assert.equal(stack.getResource("good").outputs.status.succeeded, 1);
  assert.equal(stack.getResource("good").initErrors, undefined);
  assert.ok(stack.getResource("bad").outputs.status.conditions.some(({ reason }) => reason === "BackoffLimitExceeded"));
});

scenario("40 concurrent Jobs share a watch", async (t) => {
  const jobs = buildItems(40, (name) => buildJob(name, "forever"));
  const running = await t.createStack().start("up", createProgram(...jobs), { args: ["--parallel", "64"] });
  const pods = await waitUntil("40 running Pods", async () => {
    const started = (await t.kube.list("Pod")).filter(({ status }) => status.phase === "Running");
    return started.length === 40 && started;
  });
  const [pid] = await running.getProviderPids();
  const mebibytes = Number(await t.run("ps", "-o", "rss=", "-p", String(pid))) / 1024;
  for (const { metadata } of pods) await t.kube.patchStatus("Pod", metadata.name, { phase: "Succeeded" });
  const { requests } = await running.result;
  assert.ok(requests.filter(({ verb }) => verb === "watch").length <= 2);
  assert.ok(mebibytes > 0 && mebibytes < 150, `${mebibytes} MiB`);
});

scenario("a crash loop is reported during the wait and in the error, with secrets redacted", async (t) => {
  const stack = t.createStack({ config: { "test:word": encryptConfigValue("Starting") } });
  const program = (transform, options) => () => {
    const web = transform(buildDeployment("web", "crash"));
    web.spec.template.spec.containers[0].env = [{ name: "WORD", value: new pulumi.Config().requireSecret("word") }];
    declareObject(web, options);
  };
  await stack.up(program(withSkipAwait));
  await waitUntil("a crash", async () => (await t.kube.list("Pod"))[0]?.status.containerStatuses?.[0].restartCount);
  // `customTimeouts` takes precedence over the annotation.
  const longTimeoutProgram = program((web) => withTimeout(3600, web), { customTimeouts: { update: "5s" } });
  const { messages, statuses, output } = await stack.up(longTimeoutProgram, EXPECT_FAILURE);
  const [{ metadata }] = await t.kube.list("Pod");
  const cause = `Pod ${metadata.name}, container app: CrashLoopBackOff, exit code 1`;
  assert.match(messages, new RegExp(`is not ready after \\d+s: 0 of 1 Pod is available. \\[NotReady\\]\\s+${cause}`));
  assert.match(messages, /Last lines:\s+\[secret\]\s+Error: DATABASE_URL is not set/);
  assert.match(statuses.join("\n"), /Waiting: 0 of 1 Pod is available/);
  assert.doesNotMatch(output + stack.readStateText(), /Starting/);
});

scenario("a rollout fails at its progress deadline, and the next update ignores the stale condition", async (t) => {
  const stack = t.createStack();
  const createWebProgram = (image, progressDeadlineSeconds) =>
    createProgram(buildDeployment("web", image, { progressDeadlineSeconds, strategy: { type: "Recreate" } }));
  const { messages, requests } = await stack.up(createWebProgram("unpullable", 3), EXPECT_FAILURE);
  const written = requests.findLast(({ resource, verb }) => resource === "deployments" && /create|patch/.test(verb));
  assert.ok(Date.now() - written.receivedAt < 25_000);
  assert.match(messages, /has failed: ProgressDeadlineExceeded[\s\S]*ImagePullBackOff/);
  assertChanges(await stack.up(createWebProgram("slow:1", 120)), ["update Deployment web"]);
  assert.equal(stack.getResource("web").outputs.status.availableReplicas, 1);
});

scenario("an auto-named Deployment that fails is retained, awaited again, and repaired in place", async (t) => {
  const stack = t.createStack();
  const createWebProgram = (image, seconds) => () => {
    const { metadata, spec } = withTimeout(seconds, buildDeployment("web", image));
    new k8s.apps.v1.Deployment("web", { metadata: { annotations: metadata.annotations }, spec });
  };
  await stack.up(createWebProgram("crash", 1), EXPECT_FAILURE);
  const { outputs, initErrors } = stack.getResource("web");
  assert.match(initErrors.join(), /is not ready after/);
  assert.match((await stack.up(createWebProgram("crash", 1), EXPECT_FAILURE)).messages, /is not ready after/);
  assertChanges(await stack.up(createWebProgram("app:1", 180)), ["update Deployment web"]);
  const uids = (await t.kube.list("Deployment")).map(({ metadata }) => metadata.uid);
  assert.deepEqual(uids, [outputs.metadata.uid]);
  await stack.assertNoChanges(createWebProgram("app:1", 180));
});

scenario("delayed load balancer addresses are awaited, and are in the outputs", async (t) => {
  const withDelayedAddress = (object) => withAnnotations(object, { [ADDRESS_ANNOTATION]: "2" });
  const { outputs } = await t.createStack().up(() => ({
    service: declareObject(withDelayedAddress(buildService("web", { type: "LoadBalancer" }))).status.loadBalancer
      .ingress[0].ip,
    ingress: declareObject(withDelayedAddress(buildIngress("front", "web"))).status.loadBalancer.ingress[0].ip,
  }));
  const getAddress = async (kind, name) => (await t.kube.get(kind, name)).status.loadBalancer.ingress[0].ip;
  assert.deepEqual(outputs, {
    service: await getAddress("Service", "web"),
    ingress: await getAddress("Ingress", "front"),
  });
});

scenario("waitFor waits until the condition is true for the current generation", async (t) => {
  const stack = t.createStack();
  const kind = `${t.group}/v1/Widget`;
  for (const generation of [1, 2]) {
    const widget = buildManifest("Widget", "a", { apiVersion: `${t.group}/v1`, spec: { size: generation } });
    const running = await stack.start("up", () => {
      const dependsOn = declareObject(buildCrd(t.group, "Widget"));
      declareObject(withAnnotations(widget, { "pulumi.com/waitFor": "condition=synced" }), { dependsOn });
    });
    await running.waitFor(generation === 1 ? /needs the condition synced/ : /has not observed the latest generation/);
    const conditions = [{ type: "Synced", status: "True", observedGeneration: generation }];
    await t.kube.patchStatus(kind, "a", { conditions });
    await running.result;
    assert.deepEqual(stack.getResource("a").outputs.status, { conditions });
  }
});

scenario("a malformed waitFor is rejected before any write", async (t) => {
  const stack = t.createStack();
  for (const waitFor of ["ready=true", "jsonpath={.data[}", "[]"]) {
    const program = createProgram(
      withAnnotations(buildManifest("ConfigMap", "settings"), { "pulumi.com/waitFor": waitFor }),
    );
    for (const { messages, writes } of [
      await stack.preview(program, EXPECT_FAILURE),
      await stack.up(program, EXPECT_FAILURE),
    ]) {
      assert.match(messages, /pulumi.com\/waitFor is malformed/);
      assert.deepEqual(writes, []);
    }
  }
});

scenario("a Service with ready Pods is ready immediately, and one with only unready Pods fails", async (t) => {
  const stack = t.createStack();
  await t.kube.apply(buildDeployment("unhealthy", "never-ready"));
  await waitUntil("an address", async () => (await t.kube.list("Pod"))[0]?.status.podIP);
  const { messages, requests } = await stack.up(() => {
    const healthy = declareObject(buildService("healthy"), { dependsOn: declareObject(buildDeployment("healthy")) });
    declareObject(withTimeout(8, buildService("unhealthy")), { dependsOn: healthy });
  }, EXPECT_FAILURE);
  const [first, second] = requests.filter(
    ({ resource, verb, dryRun }) => resource === "services" && /create|patch/.test(verb) && !dryRun,
  );
  assert.ok(second.receivedAt - first.receivedAt < 8000);
  assert.match(messages, /Service \S+unhealthy is not ready after .*0 of 1 Pod is ready[\s\S]*Readiness probe failed/);
});

scenario("SIGINT cancels every wait and saves the state, and the next up waits again", async (t) => {
  const stack = t.createStack();
  const program = createProgram(buildDeployment("web", "never-ready"), buildJob("migrate", "forever"));
  const running = await stack.start("up", program, EXPECT_FAILURE);
  await running.waitFor(/0 of 1 Pod is available/);
  await running.waitFor(/1 active/);
  running.sendSignal();
  await running.result;
  for (const name of ["web", "migrate"])
    assert.match(stack.getResource(name).initErrors.join(), /operation was cancelled/);
  assertChanges(await stack.preview(program), ["update Deployment web", "update Job migrate"]);
});

scenario("a refresh sets initErrors on a workload that became unready, and clears them when it recovers", async (t) => {
  const stack = t.createStack();
  await stack.up(createProgram(buildDeployment("web")));
  const [{ metadata }] = await t.kube.list("Pod");
  const refreshWith = async (status) => {
    await t.kube.patchStatus("Pod", metadata.name, { conditions: [{ type: "Ready", status }] });
    await t.kube.waitFor("Deployment", "web", (web) => Boolean(web.status.availableReplicas) === (status === "True"));
    await stack.refresh();
    return stack.getResource("web").initErrors;
  };
  assert.match(String(await refreshWith("False")), /web is not ready: 0 of 1 Pod is available/);
  assert.equal(await refreshWith("True"), undefined);
});

scenario("PULUMI_K8S_AWAIT_ALL waits for a custom resource's Ready condition", async (t) => {
  const crd = buildCrd(t.group, "Widget");
  const status = { conditions: [{ type: "Ready", status: "False", reason: "Provisioning" }] };
  const { properties } = crd.spec.versions[0].schema.openAPIV3Schema;
  properties.status = { ...properties.status, default: status };
  await t.kube.create(crd);
  await t.kube.list(`${t.group}/v1/Widget`);
  const program = createProgram(buildManifest("Widget", "a", { apiVersion: `${t.group}/v1` }));
  const running = await t.createStack().start("up", program, { env: { PULUMI_K8S_AWAIT_ALL: "true" } });
  await running.waitFor(/its condition Ready is False \(Provisioning\)/);
  await t.kube.patchStatus(`${t.group}/v1/Widget`, "a", { conditions: [{ type: "Ready", status: "True" }] });
  await running.result;
});

scenario("replaceUnready reruns a failed Job, but not a completed one", async (t) => {
  const stack = t.createStack();
  const program = createProgram(
    withAnnotations(buildJob("migrate", "forever"), { "pulumi.com/replaceUnready": "true" }),
  );
  const runUpWithPodPhase = async (phase) => {
    const running = await stack.start("up", program, { expectFailure: phase === "Failed" });
    const pod = await waitUntil("a running Pod", async () =>
      (await t.kube.list("Pod")).find(({ status }) => status.phase === "Running"),
    );
    await t.kube.patchStatus("Pod", pod.metadata.name, { phase });
    return running.result;
  };
  await runUpWithPodPhase("Failed");
  assertChanges(await runUpWithPodPhase("Succeeded"), ["replace Job migrate"]);
  await stack.assertNoChangesInPreview(program);
});

scenario("a deletion waits for the Pods to be deleted, unless the propagation policy is Orphan", async (t) => {
  const stack = t.createStack();
  const kept = withAnnotations(buildDeployment("kept"), { "pulumi.com/deletionPropagationPolicy": "Orphan" });
  const { messages } = await stack.up(createProgram(kept, withTimeout("5m", buildDeployment("web"))));
  assert.match(messages, /pulumi.com\/timeoutSeconds: "5m" has no effect/);
  await stack.destroy();
  assert.deepEqual(await t.kube.list("Deployment"), []);
  assert.deepEqual(
    (await t.kube.list("Pod")).map(({ metadata }) => metadata.labels.app),
    ["kept"],
  );
});
