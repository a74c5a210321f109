import assert from "node:assert/strict";
import * as k8s from "@pulumi/kubernetes";
import * as pulumi from "@pulumi/pulumi";
import { assertChanges, BACKGROUND_DELETION, buildCrd, buildWorkloadSpec, scenario } from "../support/index.ts";
import {
  declareConfigMap,
  declareDeployment,
  declareResource,
  getFirstContainer,
  snapshotUids,
} from "../support/programs.ts";

scenario("a Patch updates, repairs and removes only its own fields", async (t) => {
  await t.kube.create(buildCrd(t.group, "Widget"));
  const [apiVersion, kind, metadata] = [`${t.group}/v1`, "Widget", { name: "w" }];
  await t.kube.create({ apiVersion, kind, metadata, spec: { size: 1 } });
  const getSpec = async () => (await t.kube.get(`${apiVersion}/${kind}`, "w")).spec;
  const stack = t.createStack();
  const program =
    (fields: object, options = {}) =>
    () =>
      void new k8s.apiextensions.CustomResourcePatch("patch", { apiVersion, kind, metadata, spec: fields }, options);

  assert.match(
    (await stack.up(program({ size: 2 }), { expectFailure: true })).messages,
    /spec.size is managed by sandbox/,
  );
  await stack.up(program({ colour: "red", shape: "round" }));
  await t.kube.patch(`${apiVersion}/${kind}`, "w", { spec: { colour: "blue" } }, { manager: "kubectl-edit" });
  await stack.up(program({ colour: "red" }), { refresh: true });
  assert.deepEqual(await getSpec(), { size: 1, colour: "red" });
  await stack.destroy();
  assert.deepEqual(await getSpec(), { size: 1 });

  await stack.up(program({ colour: "red" }));
  await stack.up(() => {}, { env: { PULUMI_K8S_ENABLE_SERVER_SIDE_APPLY: "false" } });
  assert.deepEqual(await getSpec(), { size: 1 });

  await stack.up(program({ colour: "red" }));
  await t.kube.delete(`${apiVersion}/${kind}`, "w");
  await stack.destroy();
  const missing = await stack.up(program({ colour: "red" }, { customTimeouts: { create: "1s" } }), {
    expectFailure: true,
  });
  assert.match(missing.messages, /does not exist.*A Patch edits an existing object/s);
  assert.equal(await t.kube.find(`${apiVersion}/${kind}`, "w"), undefined);
});

scenario("deleting a Patch that owns a required field fails, and succeeds with retainOnDelete", async (t) => {
  await t.kube.create({
    apiVersion: "apps/v1",
    kind: "Deployment",
    metadata: { name: "web" },
    spec: buildWorkloadSpec("web"),
  });
  const assertSameUids = await snapshotUids(t, "Deployment web");
  const stack = t.createStack();
  const program = (retainOnDelete: boolean) => () => {
    const metadata = { name: "web", annotations: { "pulumi.com/patchForce": "true" } };
    const spec = { template: { spec: { containers: [{ name: "app", image: "app:2" }] } } };
    new k8s.apps.v1.DeploymentPatch("patch", { metadata, spec }, { retainOnDelete });
  };
  await stack.up(program(false));
  assert.match((await stack.destroy({ expectFailure: true })).messages, /containers\[0\]\.image.*retainOnDelete/s);
  await stack.up(program(true));
  await stack.destroy();
  assert.equal(getFirstContainer(await t.kube.get("Deployment", "web")).image, "app:2");
  await assertSameUids();
});

scenario("an import writes nothing, and a removed label that another field manager owns is reported", async (t) => {
  const base = { apiVersion: "apps/v1", kind: "Deployment", spec: buildWorkloadSpec("web") };
  await t.kube.apply(
    { ...base, metadata: { name: "web", labels: { tier: "front", team: "a" } } },
    { manager: "deployer" },
  );
  await t.kube.create(
    {
      apiVersion: "v1",
      kind: "Service",
      metadata: { name: "web", labels: { tier: "front" } },
      spec: { ports: [{ port: 80 }] },
    },
    { manager: "kubectl-create" },
  );
  const assertSameUids = await snapshotUids(t, "Deployment web", "Service web");
  const stack = t.createStack();
  const program = (labels: object) => () => {
    const options = { import: `${t.namespace}/web` };
    declareDeployment("web", {}, { metadata: { labels: { ...labels, team: "a" } } }, options);
    new k8s.core.v1.Service("web", { metadata: { name: "web", labels }, spec: { ports: [{ port: 80 }] } }, options);
  };
  const imported = await stack.up(program({ tier: "front" }));
  assertChanges(imported, [
    "import Deployment web",
    "import Service web",
    "update Deployment web",
    "update Service web",
  ]);
  assert.deepEqual(imported.writes, []);
  assert.deepEqual((await stack.assertNoChangesInPreview(program({ tier: "front" }))).requests, []);

  assert.match(
    (await stack.up(program({}))).messages,
    /metadata.labels.tier is no longer in the program, but is retained: deployer/,
  );
  assert.equal((await t.kube.get("Service", "web")).metadata.labels, undefined);
  await assertSameUids();
});

scenario("pulumi import reads a whole custom resource, and a renamed import retains the object", async (t) => {
  await t.kube.create(buildCrd(t.group, "Widget"));
  const apiVersion = `${t.group}/v1`;
  await t.kube.create(
    { apiVersion, kind: "Widget", metadata: { name: "w" }, spec: { size: 1 } },
    { manager: "kubectl-create" },
  );
  const assertSameUids = await snapshotUids(t, `${apiVersion}/Widget w`);
  // With no runtime, the import needs no language host.
  const stack = t.createStack({ manifest: { runtime: undefined } });
  const id = `${t.namespace}/w`;
  await stack.pulumi([
    "import",
    `kubernetes:${apiVersion}:Widget`,
    "w",
    id,
    "--yes",
    "--skip-preview",
    "--protect=false",
    "--generate-code=false",
  ]);
  stack.manifest.runtime = "nodejs";
  assert.deepEqual(stack.getResource("w").inputs.spec, { size: 1 });

  const program =
    (name: string, size: number, options = {}) =>
    () =>
      void declareResource(apiVersion, "Widget", name, { metadata: { name: "w" }, spec: { size } }, options);
  assertChanges(await stack.up(program("w", 2)), ["update Widget w"]);
  assertChanges(await stack.up(program("renamed", 2, { import: id })), ["delete Widget w", "import Widget renamed"]);
  assertChanges(await stack.up(program("renamed", 3)), ["update Widget renamed"]);
  await assertSameUids();
  assert.match(
    (await stack.preview(() => void declareConfigMap("absent", {}, { import: "absent" }), { expectFailure: true }))
      .messages,
    /does not exist/,
  );
});

scenario("get reads a Secret and a custom resource, leaks no secret, and has no diff on refresh", async (t) => {
  const secret = {
    apiVersion: "v1",
    kind: "Secret",
    metadata: { name: "login" },
    stringData: { password: "get-canary" },
  };
  await t.kubectl("apply", "-f", t.writeFile("secret.json", JSON.stringify(secret)));
  await t.kube.create(buildCrd(t.group, "Widget"));
  await t.kube.create({ apiVersion: `${t.group}/v1`, kind: "Widget", metadata: { name: "w" }, spec: { size: 1 } });
  const stack = t.createStack();
  const program = () => {
    const widget = k8s.apiextensions.CustomResource.get("w", {
      apiVersion: `${t.group}/v1`,
      kind: "Widget",
      id: `${t.namespace}/w`,
    });
    return { password: k8s.core.v1.Secret.get("login", `${t.namespace}/login`).data.password, id: widget.id };
  };
  const up = await stack.up(program);
  assert.deepEqual(up.outputs, {
    password: btoa("get-canary"),
    id: `${t.namespace}/w`,
  });
  assert.deepEqual(stack.getResource("w").outputs.spec, { size: 1 });
  const refresh = await stack.refresh();
  assertChanges(refresh, []);
  for (const encoded of ["get-canary", btoa("get-canary")])
    assert.ok(!(up.output + refresh.output + stack.readStateText()).includes(encoded));
});

scenario("a get of an object that an operator creates later previews, and waits in the update", async (t) => {
  await t.kube.create(buildCrd(t.group, "Widget"));
  const stack = t.createStack();
  const program = () => {
    const metadata = { annotations: { ...BACKGROUND_DELETION, "pulumi.com/waitFor": "condition=Ready" } };
    const dependsOn = declareResource(`${t.group}/v1`, "Widget", "w", { metadata });
    const byId = k8s.core.v1.Secret.get("by-id", pulumi.interpolate`${dependsOn.id}`);
    const byName = k8s.core.v1.Secret.get("by-name", `${t.namespace}/w`, { dependsOn });
    return { keys: [byId, byName].map(({ data }) => data.apply((values) => Object.keys(values)[0])) };
  };
  await stack.preview(program);
  const running = await stack.start("up", program);
  await t.kube.waitFor(`${t.group}/v1/Widget`, "w");
  await t.kube.create({ apiVersion: "v1", kind: "Secret", metadata: { name: "w" }, stringData: { token: "x" } });
  await t.kube.patchStatus(`${t.group}/v1/Widget`, "w", { conditions: [{ type: "Ready", status: "True" }] });
  assert.deepEqual((await running.result).outputs.keys, ["token", "token"]);
});
