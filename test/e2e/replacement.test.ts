import assert from "node:assert/strict";
import * as k8s from "@pulumi/kubernetes";
import { assertChanges, buildCrd, buildWorkloadSpec, type Scenario, scenario } from "../support/index.ts";
import {
  buildObjectSchema,
  declareConfigMap,
  declareDeployment,
  declareWidget,
  STRING_SCHEMA,
  snapshotUids,
} from "../support/programs.ts";

const listPodNames = async (t: Scenario) =>
  (await t.kube.list("Pod", "app=web"))
    .filter(({ metadata }) => !metadata.deletionTimestamp)
    .map(({ metadata }) => metadata.name);

for (const immutable of [undefined, true]) {
  const mode = immutable ? "immutable" : "mutable";
  scenario(`changing ${mode} ConfigMap or Secret data restarts workloads, and deletes none`, async (t) => {
    const stack = t.createStack();
    const program = (level: string, password: string) => () => {
      const { name } = declareConfigMap("settings", { data: { level }, immutable }).metadata;
      const secret = new k8s.core.v1.Secret("login", {
        metadata: { name: "login" },
        stringData: { password },
        immutable,
      });
      declareDeployment("web", {
        envFrom: [{ configMapRef: { name } }, { secretRef: { name: secret.metadata.name } }],
      });
      const { template } = buildWorkloadSpec(
        "job",
        { image: "exit:0", envFrom: [{ configMapRef: { name } }] },
        { restartPolicy: "Never" },
      );
      new k8s.batch.v1.Job("job", { metadata: { name: "job" }, spec: { template } });
    };
    await stack.up(program("info", "first-password"));
    const assertSameUids = await snapshotUids(t, "Deployment web", "Job job");
    const pods = [await listPodNames(t)];

    const operation = immutable ? "replace" : "update";
    const changes = [`${operation} ConfigMap settings`, "update Deployment web"];
    assertChanges(await stack.preview(program("debug", "first-password")), changes);
    const update = await stack.up(program("debug", "first-password"));
    assertChanges(update, changes);
    assert.match(update.messages, /Job \S+job is not restarted/);
    assert.equal((await t.kube.get("ConfigMap", "settings")).data.level, "debug");
    pods.push(await listPodNames(t));

    assertChanges(await stack.up(program("debug", "second-password")), [
      `${operation} Secret login`,
      "update Deployment web",
    ]);
    pods.push(await listPodNames(t));
    assert.equal(new Set(pods.flat()).size, 3);
    await assertSameUids();
    await stack.assertNoChanges(program("debug", "second-password"), { refresh: true });
  });
}

scenario("a restart that a targeted update skipped is previewed and performed once by the next update", async (t) => {
  const stack = t.createStack();
  const program = (level: string) => () => {
    const { name } = declareConfigMap("settings", { data: { level } }).metadata;
    declareDeployment("web", { envFrom: [{ configMapRef: { name } }] });
  };
  await stack.up(program("info"));
  const pods = await listPodNames(t);
  const args = ["--target", stack.getResource("settings").urn];
  assertChanges(await stack.up(program("debug"), { args }), ["update ConfigMap settings"]);
  assert.deepEqual(await listPodNames(t), pods);

  const preview = await stack.preview(program("debug"), { refresh: true });
  assertChanges(preview, ["update Deployment web"]);
  assert.match(preview.messages, /restarts its Pods, because the data of ConfigMap \S+settings changed/);
  assertChanges(await stack.up(program("debug")), ["update Deployment web"]);
  assert.notDeepEqual(await listPodNames(t), pods);
  await stack.assertNoChanges(program("debug"));
});

scenario("a PVC is expanded in place, is replaced only with the opt-in, and survives an invalid value", async (t) => {
  const storageClassName = t.getUniqueName("expandable");
  const metadata = { name: storageClassName };
  await t.kube.create({
    apiVersion: "storage.k8s.io/v1",
    kind: "StorageClass",
    metadata,
    provisioner: "example.com/none",
    allowVolumeExpansion: true,
  });
  await t.kube.create({
    apiVersion: "v1",
    kind: "PersistentVolume",
    metadata,
    spec: {
      storageClassName,
      accessModes: ["ReadWriteOnce"],
      capacity: { storage: "1Gi" },
      hostPath: { path: "/data" },
    },
  });
  const stack = t.createStack();
  const declarePvc = (name: string, storage: string, mode: string, extraMetadata = {}) =>
    new k8s.core.v1.PersistentVolumeClaim(name, {
      metadata: { name, ...extraMetadata },
      spec: { storageClassName, accessModes: [mode], resources: { requests: { storage } } },
    });
  const program =
    (storage: string, mode = "ReadWriteOnce", unboundStorage = "5Gi") =>
    () => {
      const claimName = declarePvc("data", storage, mode).metadata.name;
      declareDeployment(
        "web",
        {},
        { spec: buildWorkloadSpec("web", {}, { volumes: [{ name: "data", persistentVolumeClaim: { claimName } }] }) },
      );
      declarePvc("unbound", unboundStorage, "ReadWriteOnce", { annotations: { "pulumi.com/skipAwait": "true" } });
    };
  await stack.up(program("1Gi"));
  const assertSameUids = await snapshotUids(
    t,
    "PersistentVolumeClaim data",
    "PersistentVolumeClaim unbound",
    "Deployment web",
  );
  assertChanges(await stack.up(program("2Gi")), ["update PersistentVolumeClaim data"]);

  const env = { PULUMI_K8S_ALLOW_DATA_LOSS: `PersistentVolumeClaim/${t.namespace}/data` };
  const replacement = await stack.preview(program("2Gi", "ReadWriteMany"), { env });
  assertChanges(replacement, ["replace Deployment web", "replace PersistentVolumeClaim data"]);
  assert.match(replacement.messages, /warning: PersistentVolumeClaim \S+data is replaced: that deletes its data/);

  assert.match(
    (await stack.up(program("2Gi", "ReadWriteOnse"), { expectFailure: true })).messages,
    /spec\.accessModes/,
  );
  assert.match(
    (await stack.up(program("2Gi", "ReadWriteOnce", "6Gi"), { expectFailure: true })).messages,
    /immutable.*replaceOnChanges/s,
  );
  await assertSameUids();
});

scenario("changing a StatefulSet's immutable fields replaces it, and retains its PVCs", async (t) => {
  const stack = t.createStack({ config: { "kubernetes:upsertExistingObjects": true } });
  const program =
    (label: string, serviceName: string, replicas = 0) =>
    () => {
      const pvcTemplate = {
        metadata: { name: "data" },
        spec: { accessModes: ["ReadWriteOnce"], resources: { requests: { storage: "1Gi" } } },
      };
      const metadata = { name: "db", annotations: { "pulumi.com/skipAwait": `${replicas > 0}` } };
      const spec = { ...buildWorkloadSpec(label), replicas, serviceName, volumeClaimTemplates: [pvcTemplate] };
      new k8s.apps.v1.StatefulSet("db", { metadata, spec }, { replaceOnChanges: ["spec.selector"] });
    };
  await stack.up(program("a", "db", 1));
  await t.kube.waitFor("PersistentVolumeClaim", "data-db-0");
  const assertSamePvcUid = await snapshotUids(t, "PersistentVolumeClaim data-db-0");

  for (const updatedProgram of [program("b", "db"), program("b", "other")]) {
    const { uid } = (await t.kube.get("StatefulSet", "db")).metadata;
    const preview = await stack.preview(updatedProgram);
    assertChanges(preview, ["replace StatefulSet db"]);
    assert.deepEqual([preview.writes, preview.messages], [[], ""]);
    assertChanges(await stack.up(updatedProgram), ["replace StatefulSet db"]);
    assert.notEqual((await t.kube.get("StatefulSet", "db")).metadata.uid, uid);
  }
  await assertSamePvcUid();
});

scenario("a CRD's immutable field needs replaceOnChanges, and an invalid replacement deletes nothing", async (t) => {
  const immutableSchema = {
    ...STRING_SCHEMA,
    maxLength: 5,
    "x-kubernetes-validations": [{ rule: "self == oldSelf", message: "must not change" }],
  };
  await t.kube.create(buildCrd(t.group, "Widget", buildObjectSchema({ zone: immutableSchema })));
  const stack = t.createStack();
  const program = (zone: string, replaceOnChanges?: string[]) => () =>
    void declareWidget(t, "w", { zone }, { replaceOnChanges });
  await stack.up(program("a"));
  const assertSameUids = await snapshotUids(t, `${t.group}/v1/Widget w`);
  for (const command of ["preview", "up"] as const) {
    assert.match(
      (await stack[command](program("b"), { expectFailure: true })).messages,
      /spec\.zone.*replaceOnChanges/s,
    );
  }
  assert.match(
    (await stack.up(program("far-too-long", ["spec.zone"]), { expectFailure: true })).messages,
    /spec\.zone: Too long/,
  );
  await assertSameUids();

  for (const command of ["preview", "up"] as const)
    assertChanges(await stack[command](program("b", ["spec.zone"])), ["replace Widget w"]);
  assert.equal((await t.kube.get(`${t.group}/v1/Widget`, "w")).spec.zone, "b");
});

scenario("the API server determines which stateless objects are updated in place and which are replaced", async (t) => {
  const stack = t.createStack();
  const program = (isUpdated: boolean) => () => {
    new k8s.core.v1.Pod("pod", {
      metadata: { name: "pod" },
      spec: { containers: [{ name: "app", image: isUpdated ? "app:2" : "app:1" }] },
    });
    new k8s.scheduling.v1.PriorityClass("priority", {
      metadata: { name: t.getUniqueName("p") },
      value: isUpdated ? 2 : 1,
    });
    new k8s.core.v1.Service("headless", {
      metadata: { name: "headless" },
      spec: { ports: [{ port: 80 }], clusterIP: isUpdated ? undefined : "None" },
    });
    new k8s.core.v1.Service("ports", { metadata: { name: "ports" }, spec: { ports: [{ port: isUpdated ? 81 : 80 }] } });
    const roleRef = { apiGroup: "rbac.authorization.k8s.io", kind: "ClusterRole", name: isUpdated ? "edit" : "view" };
    new k8s.rbac.v1.RoleBinding("binding", { metadata: { name: "binding" }, roleRef });
  };
  await stack.up(program(false));
  const changes = [
    "update Pod pod",
    "replace PriorityClass priority",
    "replace Service headless",
    "update Service ports",
    "replace RoleBinding binding",
  ];
  for (const command of ["preview", "up"] as const) assertChanges(await stack[command](program(true)), changes);
  assert.notEqual((await t.kube.get("Service", "headless")).spec.clusterIP, "None");
});

scenario("a ServiceAccount that can delete but not create cannot start a delete-before-replace", async (t) => {
  const stack = t.createStack();
  const program = (value: string) => () => void declareConfigMap("settings", { data: { value }, immutable: true });
  await stack.up(program("1"));
  const rules = [{ apiGroups: [""], resources: ["configmaps"], verbs: ["get", "delete"] }];
  const env = { KUBECONFIG: t.writeFile("restricted", await t.createRestrictedKubeconfig({ rules })) };
  assert.match((await stack.up(program("2"), { env, expectFailure: true })).messages, /not deleted.*cannot create/s);
  assert.deepEqual((await t.kube.get("ConfigMap", "settings")).data, { value: "1" });
});

scenario("a CRD change that stops serving stored objects is rejected, and a rename warns of data loss", async (t) => {
  const stack = t.createStack();
  const program =
    (mutateSpec: (spec: ReturnType<typeof buildCrd>) => unknown, kind = "Widget") =>
    () => {
      const crd = buildCrd(t.group, kind);
      mutateSpec(crd.spec);
      new k8s.apiextensions.v1.CustomResourceDefinition("crd", crd);
    };
  await stack.up(program(() => {}));
  const getPreviewError = async (mutateSpec: (spec: ReturnType<typeof buildCrd>) => unknown) =>
    (await stack.preview(program(mutateSpec), { expectFailure: true })).messages;
  assert.match(
    await getPreviewError(({ versions }) => Object.assign(versions[0], { name: "v2" })),
    /stored in that version/,
  );
  assert.match(
    await getPreviewError(({ versions }) => Object.assign(versions[0], { served: false })),
    /makes every stored object of its kind inaccessible/,
  );
  assert.match(await getPreviewError((spec) => Object.assign(spec, { scope: "Cluster" })), /spec\.scope.*immutable/);
  assert.match((await stack.preview(program(() => {}, "Gadget"))).messages, /that deletes every object of its kind/);
});
