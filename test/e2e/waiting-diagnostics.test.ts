// The diagnostics of a wait for an object that is not ready or not deleted.
import assert from "node:assert/strict";
import { buildCrd, buildWorkloadSpec, scenario } from "../support/index.ts";
import { buildDeployment, buildManifest, DirectWaiter } from "../support/waiting.ts";

const buildDeploymentWithPodSpec = (name, container, podSpec) =>
  buildManifest("Deployment", name, { spec: buildWorkloadSpec(name, container, podSpec) });

scenario("each persistent failure is reported once, while the wait continues", async (t) => {
  const waiter = new DirectWaiter(t);
  const spec = { accessModes: ["ReadWriteOnce"], resources: { requests: { storage: "1Gi" } } };
  await t.kube.apply(buildManifest("PersistentVolumeClaim", "data", { spec: { ...spec, storageClassName: "absent" } }));
  const volumes = [{ name: "data", persistentVolumeClaim: { claimName: "data" } }];
  const scopeSelector = { matchExpressions: [{ scopeName: "PriorityClass", operator: "Exists" }] };
  await waiter.applyAndWait(buildManifest("ResourceQuota", "none", { spec: { hard: { pods: "0" }, scopeSelector } }));

  const failures = [
    [
      buildDeployment("crash", "crash", { replicas: 3 }),
      /container app.*: CrashLoopBackOff, exit code 1.* DATABASE_URL/,
    ],
    [buildDeployment("image", "unpullable"), /ImagePullBackOff, image unpullable/],
    [
      buildDeploymentWithPodSpec("node", {}, { nodeSelector: { gpu: "yes" } }),
      /Unschedulable. 0\/1 nodes are available/,
    ],
    [
      buildDeploymentWithPodSpec("claim", { image: "slow:600" }, { volumes }),
      /PersistentVolumeClaim data is not bound/,
    ],
    [
      buildDeploymentWithPodSpec("quota", {}, { priorityClassName: "system-cluster-critical" }),
      /cannot be created.*exceeded quota: none/,
    ],
    [
      buildDeploymentWithPodSpec("config", { envFrom: [{ configMapRef: { name: "settings" } }] }),
      /configmap "settings" not found/,
    ],
    [
      buildDeploymentWithPodSpec("init", {}, { initContainers: [{ name: "migrate", image: "exit:3" }] }),
      /init container migrate.*code 3/,
    ],
    [buildDeployment("mount", "slow:600"), /event FailedMount: configmap "files" not found/],
  ];
  const waits = [];
  for (const [object] of failures) waits.push(waiter.waitForReady(await t.kube.apply(object)));
  await t.kube.waitFor("Deployment", "mount", ({ status }) => status.replicas);
  const [{ metadata }] = await t.kube.list("Pod", "app=mount");
  const involvedObject = { kind: "Pod", name: metadata.name, namespace: t.namespace, uid: metadata.uid };
  const event = { involvedObject, type: "Warning", reason: "FailedMount", message: 'configmap "files" not found' };
  await t.kube.create(buildManifest("Event", "mount", event));

  for (const [{ metadata }, pattern] of failures) {
    await waiter.waitForWarning(new RegExp(`^Deployment \\S+/${metadata.name} is not ready yet. .*${pattern.source}`));
  }
  await waiter.waitForStatus(/^Waiting: 0 of 3 Pods are available. Pod crash-\S+, container app \(and 2 more Pods\)/);
  await t.kube.apply(buildManifest("ConfigMap", "settings"));
  await waiter.expectSuccess(waits[5]);
  assert.equal(waiter.warnings.filter((text) => /crash is not ready yet/.test(text)).length, 1);

  waiter.cancel();
  assert.match(
    await waiter.expectFailure(waits[1]),
    /cancelled: 0 of 1 Pod is available.\n.*ImagePullBackOff[\s\S]*imagePullSecrets/,
  );
});

scenario("a container's log is shown with the values of its Secrets redacted", async (t) => {
  const waiter = new DirectWaiter(t);
  // The simulated crash logs this value, and no program has marked it as secret.
  await t.kube.apply(buildManifest("Secret", "db", { stringData: { url: "DATABASE_URL" } }));
  const written = await t.kube.apply(
    buildDeploymentWithPodSpec("web", { image: "crash", envFrom: [{ secretRef: { name: "db" } }] }),
  );
  const wait = waiter.waitForReady(written);
  await waiter.waitForWarning(/Error: \[secret\] is not set/);
  const error = await waiter.expectFailure(waiter.waitForReady(written, 1));
  assert.match(error, /Last lines:\n +Starting\n +Error: \[secret\] is not set\n.*event BackOff/);
  const rules = [{ apiGroups: ["", "apps"], resources: ["deployments", "pods", "pods/log"], verbs: ["get", "list"] }];
  const restricted = new DirectWaiter(t, await t.createRestrictedKubeconfig({ rules }));
  const restrictedError = await restricted.expectFailure(restricted.waitForReady(written, 0.1));
  assert.match(restrictedError, /Its log is omitted, because it may contain Secret db/);
  assert.doesNotMatch(restrictedError, /Starting/);
  waiter.cancel();
  assert.doesNotMatch(
    [error, await waiter.expectFailure(wait), ...waiter.warnings, ...waiter.statuses].join(),
    /DATABASE_URL/,
  );
});

scenario("restarts before readiness cause a warning, and an old revision's failures are not reported", async (t) => {
  const waiter = new DirectWaiter(t);
  await waiter.applyAndWait(buildDeployment("web", "heals:2"));
  await waiter.waitForWarning(
    /web is ready, but only after restarts. \[Restart\]\n.*2 restarts, last after exit code 1. Error: DATABASE_URL/,
  );

  await t.kube.apply(buildDeployment("api", "unpullable"));
  await t.kube.waitFor("Deployment", "api", ({ status }) => status.replicas);
  const fix = await t.kube.apply(buildDeployment("api", "slow:600"));
  await t.kube.waitFor("Deployment", "api", ({ status }) => status.replicas === 2);
  const error = await waiter.expectFailure(waiter.waitForReady(fix, 1));
  assert.match(error, /0 of 1 Pod is updated and available.\n +Pod api-/);
  assert.doesNotMatch(error, /ImagePullBackOff/);
});

scenario("a StatefulSet whose rollout is blocked by a failing Pod names the Pod to delete", async (t) => {
  const waiter = new DirectWaiter(t);
  const buildStatefulSet = (image) => buildManifest("StatefulSet", "db", { spec: buildWorkloadSpec("db", { image }) });
  await t.kube.apply(buildStatefulSet("crash"));
  await t.kube.waitFor("Pod", "db-0", ({ status }) => status.containerStatuses);
  const wait = waiter.waitForReady(await t.kube.apply(buildStatefulSet("app:1")));
  await waiter.waitForWarning(/Pod db-0 has an earlier revision/);
  await t.kube.api.request("DELETE", `/api/v1/namespaces/${t.namespace}/pods/db-0`);
  await waiter.expectSuccess(wait);
});

scenario("a deletion that times out names the blocking object and finalizer", async (t) => {
  const waiter = new DirectWaiter(t);
  const deleteInForeground = (path) => t.kube.api.request("DELETE", path, { propagationPolicy: "Foreground" });
  const finalizers = ["example.com/backup"];
  await waiter.applyAndWait(buildDeployment("web"));
  const [{ metadata }] = await t.kube.list("Pod");
  await t.kube.patch("Pod", metadata.name, { metadata: { finalizers } });
  const web = await deleteInForeground(`/apis/apps/v1/namespaces/${t.namespace}/deployments/web`);
  await t.kube.waitFor("Pod", metadata.name, (pod) => pod.metadata.deletionTimestamp);
  await assert.rejects(
    waiter.waitForDeletion(web, 1),
    /web was not deleted after .*\n +Pod web-\S+ is blocked by the finalizer example.com/,
  );
  const wait = waiter.waitForDeletion(web);
  await t.kube.patch("Pod", metadata.name, { metadata: { finalizers: null } });
  await wait;
  assert.equal(await t.kube.find("Deployment", "web"), undefined);

  await waiter.applyAndWait(buildCrd(t.group, "Widget"));
  await t.kube.create({ apiVersion: `${t.group}/v1`, kind: "Widget", metadata: { name: "a", finalizers } });
  const widgets = await deleteInForeground(
    `/apis/apiextensions.k8s.io/v1/customresourcedefinitions/widgets.${t.group}`,
  );
  await t.kube.waitFor(`${t.group}/v1/Widget`, "a", (widget) => widget.metadata.deletionTimestamp);
  await assert.rejects(
    waiter.waitForDeletion(widgets, 1),
    /Widget \S+\/a is blocked by the finalizer example.com\/backup/,
  );
  await t.kube.patch(`${t.group}/v1/Widget`, "a", { metadata: { finalizers: null } });
  await waiter.waitForDeletion(widgets);
});

scenario("a refresh sends no request for a healthy workload, and respects skipAwait and waitFor", async (t) => {
  const waiter = new DirectWaiter(t);
  await t.kube.apply(buildDeployment("healthy"));
  await t.kube.apply(buildDeployment("unhealthy", "never-ready"));
  const healthy = await t.kube.waitFor("Deployment", "healthy", ({ status }) => status.availableReplicas);
  const unhealthy = await t.kube.waitFor("Deployment", "unhealthy", ({ status }) => status.replicas);
  const annotateUnhealthy = (annotations) => ({ ...unhealthy, metadata: { ...unhealthy.metadata, annotations } });

  const getRequests = t.recordRequests();
  assert.equal(await waiter.getReadiness(healthy), undefined);
  assert.equal(await waiter.getReadiness(unhealthy, annotateUnhealthy({ "pulumi.com/skipAwait": "true" })), undefined);
  assert.equal(
    await waiter.getReadiness(annotateUnhealthy({ "pulumi.com/waitFor": "condition=Progressing" })),
    undefined,
  );
  assert.deepEqual(await getRequests(), []);
  assert.match((await waiter.getReadiness(unhealthy)).message, /unhealthy is not ready: 0 of 1 Pod is available/);
});
