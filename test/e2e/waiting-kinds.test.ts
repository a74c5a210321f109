// Tests each kind's readiness rule against the real controllers.
import assert from "node:assert/strict";
import { buildCrd, buildWorkloadSpec, scenario, waitUntil } from "../support/index.ts";
import {
  buildDeployment,
  buildIngress,
  buildJob,
  buildManifest,
  buildService,
  DirectWaiter,
  withAnnotations,
} from "../support/waiting.ts";

scenario("a Deployment is ready when its rollout completes, and warns if paused or scaled to zero", async (t) => {
  const waiter = new DirectWaiter(t);
  assert.equal(
    (await waiter.applyAndWait(buildDeployment("web", "app:1", { replicas: 2 }))).status.availableReplicas,
    2,
  );
  const { status } = await waiter.applyAndWait(buildDeployment("web", "slow:1", { replicas: 2 }));
  assert.deepEqual([status.observedGeneration, status.replicas, status.updatedReplicas], [2, 2, 2]);
  assert.deepEqual(waiter.warnings, []);

  await waiter.applyAndWait(buildDeployment("web", "crash", { replicas: 2, paused: true }));
  await waiter.applyAndWait(buildDeployment("idle", "crash", { replicas: 0 }));
  assert.match(waiter.warnings.join("\n"), /web is paused.*\n.*idle has zero replicas/);
});

scenario("StatefulSet and DaemonSet waits respect the partition and the OnDelete strategy", async (t) => {
  const waiter = new DirectWaiter(t);
  const buildWorkload = (kind, image, spec) =>
    buildManifest(kind, "db", { spec: { ...buildWorkloadSpec(kind, { image }), ...spec } });
  const applyStatefulSet = async (image, updateStrategy) =>
    (await waiter.applyAndWait(buildWorkload("StatefulSet", image, { replicas: 3, updateStrategy }))).status;
  const buildStrategy = (partition) => ({ type: "RollingUpdate", rollingUpdate: { partition } });

  assert.equal((await applyStatefulSet("app:1", buildStrategy(0))).readyReplicas, 3);
  const canary = await applyStatefulSet("app:2", buildStrategy(2));
  assert.deepEqual([canary.updatedReplicas, canary.readyReplicas], [1, 3]);
  await applyStatefulSet("app:1", buildStrategy(0));
  assert.equal((await t.kube.get("Pod", "db-2")).spec.containers[0].image, "app:1");
  const rolledOut = await applyStatefulSet("app:3", buildStrategy(0));
  assert.equal(rolledOut.currentRevision, rolledOut.updateRevision);

  assert.equal((await waiter.applyAndWait(buildWorkload("DaemonSet", "app:1"))).status.numberAvailable, 1);
  assert.equal((await waiter.applyAndWait(buildWorkload("DaemonSet", "app:2"))).status.updatedNumberScheduled, 1);
  assert.deepEqual(waiter.warnings, []);
  await applyStatefulSet("app:4", { type: "OnDelete" });
  await waiter.applyAndWait(buildWorkload("DaemonSet", "app:4", { updateStrategy: { type: "OnDelete" } }));
  assert.match(waiter.warnings.join("\n"), /^StatefulSet .* OnDelete.*\nDaemonSet .* OnDelete/);
});

scenario("a wait fails as soon as its Job or Pod fails, for any reason", async (t) => {
  const waiter = new DirectWaiter(t);
  const applyAndExpectFailure = async (object) => waiter.expectFailure(waiter.waitForReady(await t.kube.apply(object)));
  const buildPod = (name, image) => buildManifest("Pod", name, { spec: buildJob(name, image).spec.template.spec });
  const podFailurePolicy = { rules: [{ action: "FailJob", onExitCodes: { operator: "In", values: [42] } }] };

  const [policy, deadline, crashed] = await Promise.all([
    applyAndExpectFailure(buildJob("policy", "exit:42", { backoffLimit: 6, podFailurePolicy })),
    applyAndExpectFailure(buildJob("late", "forever", { activeDeadlineSeconds: 1 })),
    applyAndExpectFailure(buildPod("crashed", "crash")),
    waiter.applyAndWait(buildPod("done", "exit:0")),
    waiter.applyAndWait(buildJob("suspended", "app:1", { suspend: true })),
  ]);
  assert.match(policy, /has failed: PodFailurePolicy.*\n.*exit code 42[\s\S]*replaceUnready/);
  assert.match(deadline, /has failed: DeadlineExceeded/);
  assert.match(crashed, /^Pod \S+crashed has failed.*\n.*container app: exit code 1. Last lines:\n +Starting/);
  await waiter.waitForWarning(/suspended is suspended/);
});

scenario("the result of a Job that was deleted before the wait began is still reported", async (t) => {
  const ttl = { ttlSecondsAfterFinished: 0 };
  const [succeeding, failing] = [
    await t.kube.apply(buildJob("good", "app:1", ttl)),
    await t.kube.apply(buildJob("bad", "crash", ttl)),
  ];
  await waitUntil("both Jobs to be deleted", async () => (await t.kube.list("Job")).length === 0);
  const waiter = new DirectWaiter(t);
  // The shared watch starts after both Jobs were deleted, so it has no events for them.
  await waiter.applyAndWait(buildJob("later"));
  assert.equal((await waiter.expectSuccess(waiter.waitForReady(succeeding))).status.succeeded, 1);
  assert.match(await waiter.expectFailure(waiter.waitForReady(failing)), /has failed: BackoffLimitExceeded/);
});

scenario("a Service waits for the Pods that it selects, and is ready if there are none", async (t) => {
  const waiter = new DirectWaiter(t);
  await waiter.applyAndWait(buildService("early"));
  await waiter.applyAndWait(buildService("headless", { clusterIP: "None" }));
  await waiter.applyAndWait(buildDeployment("blue"));
  await waiter.applyAndWait(buildService("front", { selector: { app: "blue" } }));
  await waiter.applyAndWait(withAnnotations(buildService("front", { selector: { app: "blue" } }), { edited: "yes" }));

  await waiter.applyAndWait(
    withAnnotations(buildDeployment("green", "never-ready"), { "pulumi.com/skipAwait": "true" }),
  );
  const newServiceWait = waiter.waitForReady(await t.kube.apply(buildService("green")), 180, true);
  await waiter.waitForStatus(/0 of 1 Pod is ready/);
  // The Endpoints still list the ready Pod of the old selector when this wait begins.
  const changedSelectorWait = waiter.waitForReady(
    await t.kube.apply(buildService("front", { selector: { app: "green" } })),
  );
  await waitUntil(
    "both waits to report a status",
    () => waiter.statuses.filter((line) => line.includes("0 of 1")).length >= 2,
  );
  await t.kube.waitFor("Endpoints", "front", ({ subsets }) => subsets?.[0].notReadyAddresses);
  const front = await t.kube.get("Service", "front");
  // The API server occasionally emits this event, which is unrelated to readiness.
  const involvedObject = { kind: "Service", name: "front", namespace: t.namespace, uid: front.metadata.uid };
  await t.kube.create(
    buildManifest("Event", "repair", { involvedObject, type: "Warning", reason: "ClusterIPNotAllocated" }),
  );
  const refreshed = await waiter.getReadiness(front);
  assert.match(refreshed.message, /front is not ready: 0 of 1 Pod is ready.\n.*running, but not ready/);
  assert.doesNotMatch(refreshed.message, /ClusterIPNotAllocated/);
  waiter.cancel();
  for (const wait of [newServiceWait, changedSelectorWait])
    assert.match(await waiter.expectFailure(wait), /was not ready when the operation was cancelled/);
});

scenario("an Ingress waits for its backend Service, and only warns if it is never created", async (t) => {
  const waiter = new DirectWaiter(t);
  const wait = waiter.waitForReady(await t.kube.apply(buildIngress("front", "late")));
  await waiter.waitForStatus(/Service that was not found: late/);
  await t.kube.apply(buildService("late"));
  await waiter.expectSuccess(wait);
  assert.deepEqual(waiter.warnings, []);

  const typo = await t.kube.apply(buildIngress("typo", "lat"));
  await t.kube.waitFor("Ingress", "typo", ({ status }) => status.loadBalancer.ingress);
  await waiter.expectSuccess(waiter.waitForReady(typo, 1));
  await waiter.waitForWarning(/typo routes to a Service that was not found: lat\./);
});

scenario("PersistentVolumes, PVCs, ResourceQuotas, token Secrets and ReplicationControllers are awaited", async (t) => {
  const waiter = new DirectWaiter(t);
  const [delayedClass, staticClass] = [t.getUniqueName("delayed"), t.getUniqueName("static")];
  const size = { storage: "1Gi" };
  const access = { accessModes: ["ReadWriteOnce"] };
  const buildPvc = (name, storageClassName) =>
    buildManifest("PersistentVolumeClaim", name, {
      spec: { ...access, storageClassName, resources: { requests: size } },
    });
  await t.kube.apply(
    buildManifest("StorageClass", delayedClass, { provisioner: t.group, volumeBindingMode: "WaitForFirstConsumer" }),
  );
  assert.equal((await waiter.applyAndWait(buildPvc("delayed", delayedClass))).status.phase, "Pending");
  const spec = { ...access, storageClassName: staticClass, capacity: size, hostPath: { path: "/data" } };
  assert.equal(
    (await waiter.applyAndWait(buildManifest("PersistentVolume", staticClass, { spec }))).status.phase,
    "Available",
  );
  assert.equal((await waiter.applyAndWait(buildPvc("static", staticClass))).status.phase, "Bound");

  const annotations = { "kubernetes.io/service-account.name": "default" };
  const token = buildManifest("Secret", "token", {
    metadata: { annotations },
    type: "kubernetes.io/service-account-token",
  });
  assert.ok((await waiter.applyAndWait(token)).data.token);
  for (const replicas of [0, 1]) {
    const controller = buildManifest("ReplicationController", "old", {
      spec: { replicas, template: buildWorkloadSpec("old").template },
    });
    assert.equal((await waiter.applyAndWait(controller)).status.availableReplicas ?? 0, replicas);
  }
  const quota = await waiter.applyAndWait(
    buildManifest("ResourceQuota", "quota", { spec: { hard: { memory: "2048Mi" } } }),
  );
  assert.deepEqual(quota.status.hard, { memory: "2Gi" });
});

scenario("a CRD's kind is in API discovery when its wait ends", async (t) => {
  const waiter = new DirectWaiter(t);
  await waiter.applyAndWait(buildCrd(t.group, "Widget"));
  const { resources } = await t.kube.api.request("GET", `/apis/${t.group}/v1`);
  assert.ok(resources.some(({ kind }) => kind === "Widget"));
});
