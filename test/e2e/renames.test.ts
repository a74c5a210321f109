import assert from "node:assert/strict";
import * as k8s from "@pulumi/kubernetes";
import type * as pulumi from "@pulumi/pulumi";
import { assertChanges, BACKGROUND_DELETION, buildCrd, scenario } from "../support/index.ts";
import {
  declareConfigMap,
  declareDeployment,
  declareResource,
  declareWidget,
  snapshotUids,
} from "../support/programs.ts";

const UPSERT = { "kubernetes:upsertExistingObjects": true };
const createProgram =
  (name: string, labels = {}, options?: pulumi.CustomResourceOptions) =>
  () =>
    void declareConfigMap(name, { metadata: { name: "shared", labels } }, options);

scenario("a rename without an alias fails and retains the object", async (t) => {
  const stack = t.createStack();
  await stack.up(createProgram("old"));
  const assertSameUids = await snapshotUids(t, "ConfigMap shared");
  assert.match((await stack.preview(createProgram("new"))).messages, /already exists.*alias/s);
  assert.match((await stack.up(createProgram("new"), { expectFailure: true })).messages, /already exists.*alias/s);
  await stack.assertNoChanges(createProgram("new", {}, { aliases: [{ name: "old" }] }));
  await assertSameUids();

  const renamedAndReplaced = () =>
    void declareConfigMap("newer", { metadata: { name: "shared" }, data: { a: "1" } }, { aliases: [{ name: "new" }] });
  await stack.up(renamedAndReplaced);
  assert.deepEqual((await t.kube.get("ConfigMap", "shared")).data, { a: "1" });
});

scenario("with upsert, a rename retains the object, even if interrupted between create and delete", async (t) => {
  const stack = t.createStack({ config: UPSERT });
  await stack.up(createProgram("first", { a: "1" }));
  const assertSameUids = await snapshotUids(t, "ConfigMap shared");
  const first = stack.getResources().at(-1);
  assertChanges(await stack.up(createProgram("second", { a: "2" })), [
    "create ConfigMap second",
    "delete ConfigMap first",
  ]);
  await assertSameUids();

  const state = stack.readState();
  stack.importState({ ...state, resources: [...state.resources, first] });
  // A targeted destroy never reads the new resource, so only the live object identifies its owner.
  await stack.pulumi(["destroy", "--yes", "--skip-preview", "--target", first.urn]);
  await assertSameUids();
  stack.importState({ ...state, resources: [...state.resources, first] });
  assertChanges(await stack.up(createProgram("second")), ["delete ConfigMap first", "update ConfigMap second"]);
  await assertSameUids();
  assert.equal((await t.kube.get("ConfigMap", "shared")).metadata.labels, undefined);

  await stack.destroy();
  assert.equal(await t.kube.find("ConfigMap", "shared"), undefined);
});

scenario("a replacement with the same name retains the new object, with or without deleteBeforeReplace", async (t) => {
  await t.kube.create(buildCrd(t.group, "Widget"));
  const stack = t.createStack({ config: UPSERT });
  const program =
    (size: number, options = {}) =>
    () =>
      void declareWidget(t, "w", { size }, { replaceOnChanges: ["spec"], ...options });
  const getWidget = () => t.kube.get(`${t.group}/v1/Widget`, "w");
  await stack.up(program(1));
  const { uid } = (await getWidget()).metadata;

  assertChanges(await stack.up(program(2)), ["replace Widget w"]);
  assert.notEqual((await getWidget()).metadata.uid, uid);
  assertChanges(await stack.up(program(3, { deleteBeforeReplace: false })), ["replace Widget w"]);
  assert.deepEqual((await getWidget()).spec, { size: 3 });
  await stack.destroy();
  assert.equal(await t.kube.find(`${t.group}/v1/Widget`, "w"), undefined);
});

scenario("a retainOnDelete object whose replacement has the same name is updated in place", async (t) => {
  const stack = t.createStack();
  const program = (data: object) => () =>
    void declareConfigMap("kept", { data }, { retainOnDelete: true, replaceOnChanges: ["data"] });
  await stack.up(program({ a: "1", b: "1" }));
  assert.match((await stack.up(program({ a: "2" }))).messages, /updated in place/);
  assert.deepEqual((await t.kube.get("ConfigMap", "kept")).data, { a: "2" });
  await stack.assertNoChangesInPreview(program({ a: "2" }), { refresh: true });
});

scenario("a change of both apiVersion and spec is one in-place update", async (t) => {
  const crd = buildCrd(t.group, "Widget");
  crd.spec.versions.push({ ...crd.spec.versions[0], name: "v2", storage: false });
  await t.kube.create(crd);
  const stack = t.createStack();
  const program = (version: string, spec: object) => () => {
    const aliases = [{ type: `kubernetes:${t.group}/v1:Widget` }];
    declareResource(
      `${t.group}/${version}`,
      "Widget",
      "w",
      { metadata: { annotations: BACKGROUND_DELETION }, spec },
      { aliases },
    );
  };
  await stack.up(program("v1", { size: 1, old: true }));
  const assertSameUids = await snapshotUids(t, `${t.group}/v1/Widget w`);
  assertChanges(await stack.up(program("v2", { size: 2 })), ["update Widget w"]);
  await assertSameUids();
  assert.deepEqual((await t.kube.get(`${t.group}/v2/Widget`, "w")).spec, { size: 2 });
  assert.equal(stack.getResource("w").outputs.__initialApiVersion, `${t.group}/v1`);
  await stack.assertNoChangesInPreview(program("v2", { size: 2 }), { refresh: true });
});

scenario("an object with another UID is not updated or deleted, and a refresh adopts it", async (t) => {
  const stack = t.createStack();
  const program =
    (labels = {}) =>
    () => {
      for (const name of ["recreated", "plain"]) declareConfigMap(name, { metadata: { labels } });
    };
  await stack.up(program());
  const state = stack.readState();
  await t.kube.delete("ConfigMap", "recreated");
  await t.kube.create({ apiVersion: "v1", kind: "ConfigMap", metadata: { name: "recreated" } });
  const assertSameUids = await snapshotUids(t, "ConfigMap recreated");

  assert.match(
    (await stack.up(program({ a: "1" }), { expectFailure: true })).messages,
    /recreated by someone else.*--refresh/s,
  );
  assert.match((await stack.refresh()).messages, /warning.*recreated was deleted and recreated/);
  stack.importState(state);
  assert.match((await stack.destroy()).messages, /warning.*recreated is not deleted: .*different UID/);
  await assertSameUids();
  assert.equal(await t.kube.find("ConfigMap", "plain"), undefined);
});

scenario("auto-names are stable, are regenerated on replacement, and follow the autonaming options", async (t) => {
  const stack = t.createStack();
  const program =
    (value: string, labels = {}) =>
    () => {
      const { metadata } = new k8s.core.v1.ConfigMap("settings", { metadata: { labels }, data: { value } });
      declareDeployment("web", { envFrom: [{ configMapRef: { name: metadata.name } }] });
      return { name: metadata.name };
    };
  const { name } = (await stack.up(program("1"))).outputs;
  assert.match(name, /^settings-[0-9a-f]{8}$/);

  await t.kube.patch("ConfigMap", name, { metadata: { annotations: null } }, { manager: "kubectl-edit" });
  assert.equal((await stack.up(program("1", { a: "1" }), { refresh: true })).outputs.name, name);
  const replaced = await stack.up(program("2"));
  assertChanges(replaced, ["replace ConfigMap settings", "update Deployment web"]);
  assert.notEqual(replaced.outputs.name, name);

  const autoNamedProgram = () => ({ name: new k8s.core.v1.ConfigMap("unnamed").metadata.name });
  const verbatim = t.createStack({ config: { "pulumi:autonaming": { mode: "verbatim" } } });
  assert.equal((await verbatim.up(autoNamedProgram)).outputs.name, "unnamed");
  const disabled = t.createStack({ config: { "pulumi:autonaming": { mode: "disabled" } } });
  assert.match(
    (await disabled.preview(autoNamedProgram, { expectFailure: true })).messages,
    /automatic naming is disabled/,
  );
});

scenario("generateName works with client-side apply, and setting the generated name causes no diff", async (t) => {
  const program = (metadata: object) => () => ({
    name: new k8s.core.v1.ConfigMap("c", { metadata: { generateName: "generated-", ...metadata } }).metadata.name,
  });
  assert.match(
    (await t.createStack().preview(program({}), { expectFailure: true })).messages,
    /generateName works only/,
  );

  const stack = t.createStack({ config: { "kubernetes:enableServerSideApply": false } });
  const { name } = (await stack.up(program({}))).outputs;
  assertChanges(await stack.up(program({ labels: { a: "1" } })), ["update ConfigMap c"]);
  assert.deepEqual((await t.kube.get("ConfigMap", name)).metadata.labels, {
    a: "1",
    "app.kubernetes.io/managed-by": "pulumi",
  });
  await stack.assertNoChangesInPreview(program({ name, labels: { a: "1" } }), { refresh: true });
});
