import assert from "node:assert/strict";
import * as k8s from "@pulumi/kubernetes";
import {
  assertChanges,
  BACKGROUND_DELETION,
  buildCrd,
  buildKubeconfig,
  buildWorkloadSpec,
  KubeClient,
  scenario,
} from "../support/index.ts";
import { declareConfigMap, declareCrd, declareWidget, snapshotUids } from "../support/programs.ts";

const EXPECT_FAILURE = { expectFailure: true };
const SKIP_AWAIT = { "pulumi.com/skipAwait": "true" };

function buildPvc(metadata = {}, spec = {}) {
  return {
    apiVersion: "v1",
    kind: "PersistentVolumeClaim",
    metadata: { name: "data", ...metadata, annotations: { ...SKIP_AWAIT, ...metadata.annotations } },
    spec: {
      storageClassName: "gp3",
      accessModes: ["ReadWriteOnce"],
      resources: { requests: { storage: "1Gi" } },
      ...spec,
    },
  };
}

const createPvc = (metadata?, spec?, options?) =>
  new k8s.core.v1.PersistentVolumeClaim("data", buildPvc(metadata, spec), options);

function writeChart(t) {
  t.writeFile("chart/Chart.yaml", "apiVersion: v2\nname: db\nversion: 1.0.0\n");
  const labels = { "app.kubernetes.io/instance": "{{ .Release.Name }}" };
  const metadata = { name: "{{ .Release.Name }}", labels };
  t.writeFile(
    "chart/templates/pvc.yaml",
    `{{ if .Values.persistence }}\n${JSON.stringify(buildPvc(metadata))}\n{{ end }}`,
  );
  t.writeFile("chart/templates/settings.yaml", JSON.stringify({ apiVersion: "v1", kind: "ConfigMap", metadata }));
  return `${t.directory}/chart`;
}

scenario("a change that would replace a PVC fails unless the user opts in or requests the replacement", async (t) => {
  const stack = t.createStack();
  await stack.up(() => void createPvc());
  const assertSameUids = await snapshotUids(t, "PersistentVolumeClaim data");
  const mistyped = () => void createPvc({}, { storageClassName: "gp33" });
  const id = `PersistentVolumeClaim/${t.namespace}/data`;
  for (const verb of ["preview", "up"] as const) {
    const { messages, writes } = await stack[verb](mistyped, EXPECT_FAILURE);
    assert.match(messages, /spec\.storageClassName from "gp3" to "gp33".*allowDataLoss/s);
    assert.ok(messages.includes(`PULUMI_K8S_ALLOW_DATA_LOSS=${id},`), messages);
    assert.deepEqual(writes, []);
  }
  const shared = () => void createPvc({}, { accessModes: ["ReadWriteMany"] });
  const otherId = { PULUMI_K8S_ALLOW_DATA_LOSS: `${id}2` };
  assert.match((await stack.up(shared, { ...EXPECT_FAILURE, env: otherId })).messages, /spec\.accessModes/);
  await assertSameUids();
  await stack.assertNoChangesInPreview(() => void createPvc());

  const replaced = ["replace PersistentVolumeClaim data"];
  assertChanges(await stack.up(mistyped, { env: { PULUMI_K8S_ALLOW_DATA_LOSS: `Namespace/other, ${id}` } }), replaced);
  const requested = () => void createPvc({}, {}, { replaceOnChanges: ["spec.storageClassName"] });
  const deletedFirst = () => void createPvc({}, {}, { deleteBeforeReplace: true });
  assertChanges(await stack.up(requested), replaced);
  assertChanges(await stack.up(deletedFirst, { args: ["--replace", stack.getResource("data").urn] }), replaced);
  const annotations = { "pulumi.com/allowDataLoss": "true" };
  assertChanges(await stack.up(() => void createPvc({ annotations }, { storageClassName: "io2" })), replaced);
  assert.equal((await t.kube.get("PersistentVolumeClaim", "data")).spec.storageClassName, "io2");
  assert.match((await stack.preview(mistyped, EXPECT_FAILURE)).messages, /allowDataLoss/);
});

scenario(
  "a PVC is retained when its StorageClass is replaced, and a StatefulSet that owns PVCs is not replaced",
  async (t) => {
    const stack = t.createStack();
    const program = (type: string, serviceName: string) => () => {
      const { metadata } = new k8s.storage.v1.StorageClass("class", {
        metadata: { name: t.getUniqueName("class") },
        provisioner: "example.com/none",
        parameters: { type },
      });
      createPvc({}, { storageClassName: metadata.name });
      const retention = { persistentVolumeClaimRetentionPolicy: { whenDeleted: "Delete" } };
      const spec = {
        ...buildWorkloadSpec("db"),
        ...retention,
        replicas: 0,
        serviceName,
        volumeClaimTemplates: [buildPvc()],
      };
      new k8s.apps.v1.StatefulSet("db", { metadata: { name: "db" }, spec });
    };
    await stack.up(program("a", "db"));
    const assertSameUids = await snapshotUids(t, "PersistentVolumeClaim data", "StatefulSet db");
    assertChanges(await stack.up(program("b", "db")), ["replace StorageClass class"]);
    assert.match(
      (await stack.up(program("b", "other"), EXPECT_FAILURE)).messages,
      /spec\.serviceName.*PersistentVolumeClaims/s,
    );
    await assertSameUids();
  },
);

scenario("renaming a Namespace fails while it contains objects", async (t) => {
  const stack = t.createStack();
  const program = (name: string) => () =>
    void new k8s.core.v1.Namespace("ns", { metadata: { name: t.getUniqueName(name) } });
  await stack.up(program("a"));
  const kube = t.kube.withNamespace(t.getUniqueName("a"));
  await kube.waitFor("ServiceAccount", "default");
  assertChanges(await stack.preview(program("b")), ["replace Namespace ns"]);
  await kube.create(buildPvc());
  for (const verb of ["preview", "up"] as const) {
    const { messages, writes } = await stack[verb](program("b"), EXPECT_FAILURE);
    assert.match(messages, /metadata\.name.*PersistentVolumeClaim \S+\/data.*ALLOW_DATA_LOSS=Namespace\/a-/s);
    assert.deepEqual(writes, []);
  }
});

const CHART_FACTORIES = {
  v4: (name, chart, values, options?) => new k8s.helm.v4.Chart(name, { chart, values }, options),
  v3: (name, path, values, options?) => new k8s.helm.v3.Chart(name, { path, values }, options),
};

for (const [version, createChart] of Object.entries(CHART_FACTORIES)) {
  scenario(
    `a PVC that a Chart ${version} no longer renders is retained, and one whose chart is removed is deleted`,
    async (t) => {
      const stack = t.createStack();
      const path = writeChart(t);
      const program =
        (values: object, ...others: string[]) =>
        () => {
          createChart("orders", path, values);
          for (const name of others) createChart(name, path, { persistence: true });
        };
      await stack.up(program({ persistence: true }, "billing"));
      const assertSameUids = await snapshotUids(t, "PersistentVolumeClaim orders");
      const { messages } = await stack.up(program({ persistance: true }, "billing"), EXPECT_FAILURE);
      assert.match(messages, /PersistentVolumeClaim \S+orders: it is no longer in the output.*ALLOW_DATA_LOSS/s);

      await stack.up(program({ persistence: true }));
      await assertSameUids();
      assert.equal(await t.kube.find("PersistentVolumeClaim", "billing"), undefined);
      await (await stack.start("destroy", program({ persistence: true }), { args: ["--run-program"] })).result;
      assert.equal(await t.kube.find("PersistentVolumeClaim", "orders"), undefined);
    },
  );
}

scenario("an object with resource-policy keep is retained when a Chart v3 no longer renders it", async (t) => {
  const stack = t.createStack();
  const path = writeChart(t);
  const metadata = { name: "{{ .Values.name }}", annotations: { "helm.sh/resource-policy": "keep" } };
  t.writeFile("chart/templates/secret.yaml", JSON.stringify({ apiVersion: "v1", kind: "Secret", metadata }));
  for (const name of ["first", "second"]) await stack.up(() => void CHART_FACTORIES.v3("orders", path, { name }));
  assert.ok(await t.kube.find("Secret", "first"));
  assert.equal(stack.getResource("first"), undefined);
});

scenario(
  "a PVC that is removed from a manifest is retained when the provider changes in the same update",
  async (t) => {
    const stack = t.createStack();
    const settings = { apiVersion: "v1", kind: "ConfigMap", metadata: { name: "settings" } };
    const program = (providerName: string, objs: object[]) => () => {
      const provider = new k8s.Provider(providerName, {});
      new k8s.yaml.v2.ConfigGroup("db", { objs }, { provider });
    };
    await stack.up(program("old", [settings, buildPvc()]));
    assert.match((await stack.up(program("new", [settings]), EXPECT_FAILURE)).messages, /no longer in the output/);
    await t.kubectl("annotate", "pvc", "data", "pulumi.com/allowDataLoss=true");
    await stack.up(program("new", [settings]));
    assert.equal(await t.kube.find("PersistentVolumeClaim", "data"), undefined);
  },
);

scenario("pointing a provider at another cluster does not delete the PVCs on the first", async (t) => {
  const stack = t.createStack();
  const secondCluster = await t.startSecondCluster();
  const program = (kubeconfig: string) => () =>
    void createPvc({}, {}, { provider: new k8s.Provider("cluster", { kubeconfig }) });
  await stack.up(program(t.buildKubeconfig()));
  const assertSameUids = await snapshotUids(t, "PersistentVolumeClaim data");
  for (const verb of ["preview", "up"] as const) {
    assert.match(
      (await stack[verb](program(buildKubeconfig(secondCluster.access)), EXPECT_FAILURE)).messages,
      /another cluster.*DATA_LOSS/s,
    );
  }
  assert.deepEqual(await new KubeClient(secondCluster.access).list("PersistentVolumeClaim"), []);
  await stack.up(program(t.buildKubeconfig()));
  await assertSameUids();
});

scenario(
  "a CRD with unmanaged custom resources is not deleted, and one with only the stack's needs no opt-in",
  async (t) => {
    const stack = t.createStack();
    const program = () => {
      const { metadata } = new k8s.core.v1.Namespace("ns", { metadata: { name: t.getUniqueName("ns") } });
      createPvc({ namespace: metadata.name });
      declareWidget(t, "own", {}, { dependsOn: declareCrd(buildCrd(t.group, "Widget")) });
      declareWidget(t, "unordered", {});
    };
    await stack.up(() => void declareCrd(buildCrd(t.group, "Widget")));
    const createWidget = (metadata: object) => t.kube.create({ apiVersion: `${t.group}/v1`, kind: "Widget", metadata });
    const { uid } = (await t.kube.get("ServiceAccount", "default")).metadata;
    await createWidget({
      name: "owned",
      ownerReferences: [{ apiVersion: "v1", kind: "ServiceAccount", name: "default", uid }],
    });
    await createWidget({ name: "manual", annotations: BACKGROUND_DELETION });
    assert.match((await stack.up(() => {}, EXPECT_FAILURE)).messages, /It has Widget \S+\/manual\.\n/);

    await t.kube.delete(`${t.group}/v1/Widget`, "manual");
    await stack.up(program);
    await stack.destroy();
    assert.equal(await t.kube.find("CustomResourceDefinition", `widgets.${t.group}`), undefined);
    assert.equal(await t.kube.find("Namespace", t.getUniqueName("ns")), undefined);
  },
);

scenario("an object that a Helm release has adopted is not deleted, even after a refresh", async (t) => {
  const stack = t.createStack();
  await stack.up(() => void declareConfigMap("orders"));
  await t.helm("install", "orders", writeChart(t), "--take-ownership");
  await stack.refresh();
  assert.match((await stack.destroy()).messages, /the Helm release orders has taken it over/);
  assert.ok(await t.kube.find("ConfigMap", "orders"));
});

scenario("another namespace in the kubeconfig context moves no object", async (t) => {
  const stack = t.createStack();
  const namespace = t.getUniqueName("other");
  await t.kube.create({ apiVersion: "v1", kind: "Namespace", metadata: { name: namespace } });
  const env = { KUBECONFIG: t.writeFile("kubeconfig", t.buildKubeconfig({ namespace })) };
  const program = (value: string) => () => {
    createPvc();
    declareConfigMap("settings", { data: { value }, immutable: true });
  };
  await stack.up(program("1"));
  assert.match((await stack.assertNoChanges(program("1"), { env })).messages, new RegExp(`stay in ${t.namespace}`));
  assertChanges(await stack.up(program("2"), { env }), ["replace ConfigMap settings"]);
  assert.equal((await t.kube.get("ConfigMap", "settings")).data.value, "2");

  const chartStack = t.createStack();
  const path = writeChart(t);
  const chartProgram = () => void CHART_FACTORIES.v4("orders", path, {});
  await chartStack.up(chartProgram);
  const assertSameUids = await snapshotUids(t, "ConfigMap orders");
  for (const _attempt of [1, 2]) {
    assert.match(
      (await chartStack.up(chartProgram, { ...EXPECT_FAILURE, env })).messages,
      /not deleted.*provider's namespace/s,
    );
  }
  chartStack.config["kubernetes:namespace"] = t.namespace;
  await chartStack.up(chartProgram, { env });
  await assertSameUids();
  assert.equal(await t.kube.withNamespace(namespace).find("ConfigMap", "orders"), undefined);
});
