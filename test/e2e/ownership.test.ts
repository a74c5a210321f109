import assert from "node:assert/strict";
import * as k8s from "@pulumi/kubernetes";
import { assertChanges, buildWorkloadSpec, scenario } from "../support/index.ts";
import { declareConfigMap, declareDeployment, getFirstContainer, snapshotUids } from "../support/programs.ts";

const CONTAINER_PATH = "/spec/template/spec/containers/0";
const buildEnv = (...names: string[]) => names.map((name) => ({ name, value: name }));

for (const serverSide of [true, false]) {
  const config = { "kubernetes:enableServerSideApply": serverSide };
  const mode = serverSide ? "server-side" : "client-side";

  scenario(`a refresh reports manual changes, and an up reverts them but retains added fields, ${mode}`, async (t) => {
    const stack = t.createStack({ config });
    const program = () => {
      declareDeployment("web", { env: buildEnv("A") });
      declareConfigMap("settings", { data: { level: "info" } });
    };
    const getContainer = async () => getFirstContainer(await t.kube.get("Deployment", "web"));
    await stack.up(program);
    const assertSameUids = await snapshotUids(t, "Deployment web", "ConfigMap settings");

    const jsonPatch = [
      { op: "replace", path: `${CONTAINER_PATH}/image`, value: "app:manual" },
      { op: "remove", path: `${CONTAINER_PATH}/env` },
    ];
    await t.kube.patch("Deployment", "web", jsonPatch, { manager: "kubectl-edit" });
    await t.kube.patch("ConfigMap", "settings", { data: { level: "debug", extra: "x" } }, { manager: "kubectl-edit" });
    const refresh = await stack.refresh();
    assertChanges(refresh, ["update ConfigMap settings", "update Deployment web"]);
    assert.match(refresh.output, /"app:1" => "app:manual"/);
    assert.match(refresh.messages, /containers\[0\]\.image was changed by kubectl-edit/);
    assertChanges(await stack.up(program), ["update ConfigMap settings", "update Deployment web"]);
    assert.deepEqual([(await getContainer()).image, (await getContainer()).env], ["app:1", buildEnv("A")]);
    assert.deepEqual((await t.kube.get("ConfigMap", "settings")).data, { level: "info", extra: "x" });

    await t.kube.patch(
      "Deployment",
      "web",
      [{ op: "add", path: `${CONTAINER_PATH}/env/0`, value: buildEnv("MANUAL")[0] }],
      {
        manager: "kubectl-set",
      },
    );
    await t.kube.waitFor(
      "Deployment",
      "web",
      ({ metadata, status }) =>
        status.observedGeneration === metadata.generation &&
        status.conditions.some(({ reason }) => reason === "NewReplicaSetAvailable"),
    );
    assert.match(
      (await stack.assertNoChanges(program, { refresh: true })).messages,
      /\(MANUAL\) was added by kubectl-set/,
    );
    assert.deepEqual((await getContainer()).env, buildEnv("MANUAL", "A"));
    await assertSameUids();
  });

  scenario(`an update retains ignored and controller-owned fields, and sets a strategy, ${mode}`, async (t) => {
    const stack = t.createStack({ config });
    const program =
      (image: string, spec = {}) =>
      () =>
        void declareDeployment(
          "web",
          { image, workingDir: "/ours" },
          { spec: { replicas: 1, ...spec } },
          { ignoreChanges: ["spec.replicas"] },
        );
    await stack.up(program("app:1"));
    const assertSameUids = await snapshotUids(t, "Deployment web");
    await t.kube.patch("Deployment", "web", { spec: { replicas: 2 } }, { manager: "kubectl", subresource: "scale" });
    await t.kube.patch(
      "Deployment",
      "web",
      [{ op: "replace", path: `${CONTAINER_PATH}/workingDir`, value: "/theirs" }],
      {
        manager: "tuner",
      },
    );

    const update = await stack.up(program("app:2"));
    assertChanges(update, ["update Deployment web"]);
    assert.match(update.messages, /tuner has changed spec.template.spec.containers\[0\]\.workingDir/);

    const recreate = program("app:2", { strategy: { type: "Recreate" } });
    for (const operation of ["preview", "up"] as const)
      assertChanges(await stack[operation](recreate), ["update Deployment web"]);
    const live = await t.kube.get("Deployment", "web");
    assert.deepEqual([live.spec.replicas, live.spec.strategy], [2, { type: "Recreate" }]);
    assert.deepEqual([getFirstContainer(live).image, getFirstContainer(live).workingDir], ["app:2", "/theirs"]);
    await assertSameUids();
  });
}

scenario("a controller's field is reported by a refresh, and conflicts unless patchForce is set", async (t) => {
  const stack = t.createStack();
  const program =
    (level: string, annotations = {}) =>
    () =>
      void declareConfigMap("c", { metadata: { labels: { level }, annotations } });
  const getLevel = async () => (await t.kube.get("ConfigMap", "c")).metadata.labels.level;
  const patchAsController = () =>
    t.kube.patch("ConfigMap", "c", { metadata: { labels: { level: "tuned" } } }, { manager: "tuner" });
  await stack.up(program("info"));
  await patchAsController();
  assert.match(
    (await stack.assertNoChanges(program("info"), { refresh: true })).messages,
    /tuner has changed metadata.labels.level/,
  );
  for (const operation of ["preview", "up"] as const) {
    assert.match(
      (await stack[operation](program("debug"), { expectFailure: true })).messages,
      /metadata.labels.level is managed by tuner.*patchForce/s,
    );
  }
  assert.equal(await getLevel(), "tuned");

  await stack.up(program("debug", { "pulumi.com/patchForce": "true" }));
  assert.equal(await getLevel(), "debug");
  await patchAsController();
  assertChanges(await stack.up(program("debug", { "pulumi.com/patchForce": "true" }), { refresh: true }), [
    "update ConfigMap c",
  ]);
  await patchAsController();
  await stack.up(program("warn"), { env: { PULUMI_K8S_ENABLE_PATCH_FORCE: "true" } });
  assert.equal(await getLevel(), "warn");
});

scenario("an upsert adopts an object from client-side kubectl apply, and can then remove an env entry", async (t) => {
  const manifest = {
    apiVersion: "apps/v1",
    kind: "Deployment",
    metadata: { name: "web" },
    spec: buildWorkloadSpec("web", { env: buildEnv("A", "B") }),
  };
  await t.kubectl("apply", "-f", t.writeFile("web.json", JSON.stringify(manifest)));
  const assertSameUids = await snapshotUids(t, "Deployment web");
  const stack = t.createStack({ config: { "kubernetes:upsertExistingObjects": true } });
  await stack.up(() => void declareDeployment("web", { env: buildEnv("A", "B") }));
  assertChanges(await stack.up(() => void declareDeployment("web", { env: buildEnv("A") })), ["update Deployment web"]);
  assert.deepEqual(getFirstContainer(await t.kube.get("Deployment", "web")).env, buildEnv("A"));
  await assertSameUids();
});

scenario("an aggregated ClusterRole retains its aggregated rules through every write", async (t) => {
  const [name, labels] = [t.getUniqueName("aggregated"), { [t.id]: "part" }];
  const rules = [{ apiGroups: [""], resources: ["pods"], verbs: ["get"] }];
  await t.kube.create({
    apiVersion: "rbac.authorization.k8s.io/v1",
    kind: "ClusterRole",
    metadata: { name: t.getUniqueName("part"), labels },
    rules,
  });
  const stack = t.createStack();
  const program = (level: string) => () =>
    void new k8s.rbac.v1.ClusterRole("role", {
      metadata: { name, labels: { level } },
      aggregationRule: { clusterRoleSelectors: [{ matchLabels: labels }] },
      rules: [],
    });
  await stack.up(program("1"));
  await t.kube.waitFor("ClusterRole", name, (role) => role.rules?.length);
  await stack.assertNoChangesInPreview(program("1"), { refresh: true });

  const update = await stack.up(program("2"));
  assertChanges(update, ["update ClusterRole role"]);
  // The outputs are the response to the only write, so the rules were never removed.
  assert.deepEqual([update.writes.length, stack.getResource("role").outputs.rules], [1, rules]);
});

scenario("a sidecar that a controller modified is removed, and a duplicate port is retained", async (t) => {
  const stack = t.createStack();
  const ports = ["a", "b"].map((name) => ({ name, containerPort: 80 }));
  const program = (image: string, sidecars: object[]) => () => {
    declareDeployment(
      "web",
      {},
      { spec: buildWorkloadSpec("web", {}, { containers: [{ name: "app", image: "app:1" }, ...sidecars] }) },
    );
    declareDeployment("twice", { image, ports });
  };
  const getPortNames = async () =>
    getFirstContainer(await t.kube.get("Deployment", "twice")).ports.map(({ name }) => name);
  await stack.up(program("app:1", [{ name: "sidecar", image: "sidecar:1" }]));
  assert.deepEqual(await getPortNames(), ["a", "b"]);
  const controllerSpec = { template: { spec: { containers: [{ name: "sidecar", workingDir: "/theirs" }] } } };
  await t.kube.apply(
    { apiVersion: "apps/v1", kind: "Deployment", metadata: { name: "web" }, spec: controllerSpec },
    { manager: "tuner" },
  );

  for (const operation of ["preview", "up"] as const)
    assertChanges(await stack[operation](program("app:2", [])), ["update Deployment twice", "update Deployment web"]);
  assert.deepEqual(
    (await t.kube.get("Deployment", "web")).spec.template.spec.containers.map(({ name }) => name),
    ["app"],
  );
  assert.deepEqual(
    [await getPortNames(), getFirstContainer(await t.kube.get("Deployment", "twice")).image],
    [["a", "b"], "app:2"],
  );
});

scenario("updates and removals work across changes of the apply mode and the field manager", async (t) => {
  const stack = t.createStack();
  const applyAndListManagers = async (serverSide: boolean, labels: object, annotations = {}) => {
    stack.config["kubernetes:enableServerSideApply"] = serverSide;
    await stack.up(() => void declareConfigMap("c", { metadata: { labels, annotations } }));
    const { metadata } = await t.kube.get("ConfigMap", "c");
    assert.deepEqual(metadata.labels, { ...labels, "app.kubernetes.io/managed-by": "pulumi" });
    return metadata.managedFields.filter(({ operation }) => operation === "Apply").map(({ manager }) => manager);
  };
  assert.deepEqual(await applyAndListManagers(false, { a: "1", b: "1", c: "1", d: "1" }), []);
  assert.deepEqual(await applyAndListManagers(true, { a: "2", c: "1", d: "1" }), ["pulumi-kubernetes"]);
  assert.deepEqual(await applyAndListManagers(true, { a: "3", d: "1" }, { "pulumi.com/patchFieldManager": "ours" }), [
    "ours",
  ]);
  await applyAndListManagers(false, { a: "4" });
  await applyAndListManagers(true, { e: "1" });
});

scenario("a read-only ServiceAccount can preview, with one message that the dry run was skipped", async (t) => {
  const stack = t.createStack();
  const program =
    (image: string, configMapNames: string[] = []) =>
    () => {
      declareDeployment("web", { image });
      for (const name of configMapNames) declareConfigMap(name);
    };
  await stack.up(program("app:1"));
  const rules = [{ apiGroups: ["*"], resources: ["*"], verbs: ["get", "list", "watch"] }];
  const env = { KUBECONFIG: t.writeFile("reader", await t.createRestrictedKubeconfig({ rules })) };
  assert.equal((await stack.assertNoChangesInPreview(program("app:1"), { env, refresh: true })).messages, "");

  const preview = await stack.preview(program("app:2", ["a", "b"]), { env });
  assertChanges(preview, ["create ConfigMap a", "create ConfigMap b", "update Deployment web"]);
  assert.equal(preview.messages.match(/Server-side dry run skipped/g)?.length, 1);
});

scenario("a create works without the patch verb, and is retried until its namespace exists", async (t) => {
  const rules = [{ apiGroups: [""], resources: ["configmaps"], verbs: ["get", "create"] }];
  const env = { KUBECONFIG: t.writeFile("creator", await t.createRestrictedKubeconfig({ rules })) };
  assertChanges(await t.createStack({ env }).up(() => void declareConfigMap("posted")), ["create ConfigMap posted"]);

  const namespace = t.getUniqueName("late");
  const running = await t.createStack().start("up", () => void declareConfigMap("early", { metadata: { namespace } }));
  await running.waitFor(/Retrying.*not found/);
  await t.kube.create({ apiVersion: "v1", kind: "Namespace", metadata: { name: namespace } });
  assertChanges(await running.result, ["create ConfigMap early"]);
});
