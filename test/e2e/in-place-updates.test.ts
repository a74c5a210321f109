import assert from "node:assert/strict";
import * as k8s from "@pulumi/kubernetes";
import { assertChanges, buildWorkloadSpec, scenario } from "../support/index.ts";
import { declareConfigMap, declareDeployment, snapshotUids } from "../support/programs.ts";

const getGeneration = async (t, name) => (await t.kube.get("Deployment", name)).metadata.generation;

scenario("a named Secret is updated in place, and keeps a controller's key and the objects that it owns", async (t) => {
  const stack = t.createStack();
  const program = (host: string) => () =>
    void new k8s.core.v1.Secret("login", { metadata: { name: "login" }, stringData: { host } });
  await stack.up(program("first-host"));
  const { metadata } = await t.kube.patch(
    "Secret",
    "login",
    { data: { token: btoa("issued") } },
    { manager: "issuer" },
  );
  const ownerReferences = [{ apiVersion: "v1", kind: "Secret", name: "login", uid: metadata.uid }];
  await t.kube.create({ apiVersion: "v1", kind: "ConfigMap", metadata: { name: "owned", ownerReferences } });
  const assertSameUids = await snapshotUids(t, "Secret login", "ConfigMap owned");

  assertChanges(await stack.up(program("second-host")), ["update Secret login"]);
  assert.deepEqual((await t.kube.get("Secret", "login")).data, { host: btoa("second-host"), token: btoa("issued") });
  await assertSameUids();
});

scenario(
  "new data restarts the workloads that use an output of a ConfigMap, unless enableConfigMapMutable is set",
  async (t) => {
    const stack = t.createStack();
    const program = (level: string) => () => {
      const { name, uid } = declareConfigMap("settings", { data: { level } }).metadata;
      const autoNamed = new k8s.core.v1.ConfigMap("automatic", { data: { level } });
      declareDeployment("by-argument", { args: [name.apply((it) => `--configmap=${it}`)] });
      declareDeployment(
        "by-uid",
        { env: [{ name: "SOURCE", value: uid }] },
        {},
        { provider: new k8s.Provider("other", {}) },
      );
      declareDeployment("unrelated", { args: ["--settings-file"] }, {}, { dependsOn: autoNamed });
    };
    await stack.up(program("info"));
    const restarted = ["by-argument", "by-uid"];
    const changes = ["update ConfigMap settings", "replace ConfigMap automatic"];
    for (const verb of ["preview", "up"] as const) {
      assertChanges(await stack[verb](program("debug")), [
        ...changes,
        ...restarted.map((it) => `update Deployment ${it}`),
      ]);
    }
    for (const name of restarted) assert.equal(await getGeneration(t, name), 2);
    await stack.assertNoChangesInPreview(program("debug"));

    stack.config["kubernetes:enableConfigMapMutable"] = true;
    assertChanges(await stack.up(program("warn")), ["update ConfigMap settings", "update ConfigMap automatic"]);
    await stack.assertNoChangesInPreview(program("warn"));
  },
);

scenario("a ConfigMap's replacement is not mistaken for the cause of a replacement in another provider", async (t) => {
  const stack = t.createStack();
  const program = (revision: string) => () => {
    const provider = new k8s.Provider("other", {});
    const settings = declareConfigMap("settings", { data: { edition: revision }, immutable: true });
    const roleRef = { apiGroup: "rbac.authorization.k8s.io", kind: "Role", name: revision };
    const options = { provider, dependsOn: settings };
    const { metadata } = new k8s.rbac.v1.RoleBinding("binding", { metadata: { name: "binding" }, roleRef }, options);
    new k8s.core.v1.ServiceAccount("account", { metadata: { name: metadata.name } });
  };
  await stack.up(program("a"));
  const changes = ["replace ConfigMap settings", "replace RoleBinding binding", "replace ServiceAccount account"];
  for (const verb of ["preview", "up"] as const) assertChanges(await stack[verb](program("b")), changes);
});

for (const order of ["before", "after"]) {
  scenario(`a Patch that is declared ${order} its target is reapplied after the target's replacement`, async (t) => {
    const stack = t.createStack();
    const createPatch = () =>
      new k8s.apps.v1.DeploymentPatch("tuning", { metadata: { name: "web" }, spec: { minReadySeconds: 1 } });
    const program =
      (label: string, hasPatch = true) =>
      async () => {
        const patch = hasPatch && order === "before" ? createPatch() : undefined;
        declareDeployment("web", {}, { spec: { ...buildWorkloadSpec(label), replicas: 0 } }, { dependsOn: patch });
        if (hasPatch && order === "after") createPatch();
      };
    const getValue = async () => (await t.kube.get("Deployment", "web")).spec.minReadySeconds;
    await stack.up(program("a", false));
    await stack.up(program("a"));

    const preview = await stack.preview(program("b"));
    assertChanges(await stack.up(program("b")), preview.changes);
    assert.equal(await getValue(), 1);
    await stack.assertNoChangesInPreview(program("b"));

    await stack.up(program("c"), { args: ["--target", stack.getResource("web").urn] });
    assertChanges(await stack.up(program("c")), ["update DeploymentPatch tuning"]);
    assert.equal(await getValue(), 1);
  });
}

scenario("deleting a Patch preserves the fields of another Patch with the same field manager", async (t) => {
  const stack = t.createStack();
  await t.kube.create({ apiVersion: "v1", kind: "ConfigMap", metadata: { name: "settings" } });
  const metadata = { name: "settings", annotations: { "pulumi.com/patchFieldManager": "tuning" } };
  const program = (name: string) => () => void new k8s.core.v1.ConfigMapPatch(name, { metadata, data: { a: "1" } });
  await stack.up(program("old"));
  await stack.up(program("new"));
  assert.deepEqual((await t.kube.get("ConfigMap", "settings")).data, { a: "1" });
  await stack.destroy();
  assert.equal((await t.kube.get("ConfigMap", "settings")).data, undefined);
});

scenario("values that the API server assigns are unknown in a preview, so a saved plan applies", async (t) => {
  const stack = t.createStack({ env: { PULUMI_EXPERIMENTAL: "true" } });
  const program = (tier: string) => () => {
    const { spec, metadata } = new k8s.core.v1.Service("web", {
      metadata: { name: "web", labels: { tier } },
      spec: { type: "NodePort", ports: [{ port: 80 }] },
    });
    const nodePort = spec.ports[0].nodePort.apply(String);
    declareConfigMap("address", { data: { ip: spec.clusterIP, nodePort, uid: metadata.uid, name: metadata.name } });
    declareConfigMap("version", { metadata: { annotations: { version: metadata.resourceVersion } } });
  };
  const plan = `${t.directory}/plan.json`;
  const deploy = async (tier: string) => {
    const preview = await stack.preview(program(tier), { args: ["--save-plan", plan] });
    assertChanges(await stack.up(program(tier), { args: ["--plan", plan] }), preview.changes);
    return preview;
  };
  await deploy("front");
  const { spec } = await t.kube.get("Service", "web");
  assert.equal((await t.kube.get("ConfigMap", "address")).data.ip, spec.clusterIP);
  assertChanges(await deploy("back"), ["update Service web", "update ConfigMap version"]);
});
