import assert from "node:assert/strict";
import { assertChanges, buildCrd, scenario } from "../support/index.ts";
import {
  assertDiagnostic,
  buildConfigMap,
  buildPvc,
  createNamespace,
  editRecord,
  findUid,
  listReleaseNames,
  writeObjectsChart,
} from "../support/release-objects.ts";
import { declareRelease, getRevisionStatuses } from "../support/releases.ts";

const PVC = "PersistentVolumeClaim";

/** Returns the environment that the DataLoss error of `result` recommends. */
function getDataLossOptIn(result) {
  const [, value] = /PULUMI_K8S_ALLOW_DATA_LOSS=([\w./,-]*\w)/.exec(assertDiagnostic(result, "error", "DataLoss"));
  return { PULUMI_K8S_ALLOW_DATA_LOSS: value };
}

scenario("a PersistentVolumeClaim that leaves the manifest is deleted only with the opt-in", async (t) => {
  const stack = t.createStack();
  const chart = writeObjectsChart(t);
  const createProgram = (objects) => () => void declareRelease({ chart, values: { objects } });
  await stack.up(createProgram([buildPvc("data"), buildPvc("cache"), buildConfigMap("settings")]));
  const uids = [await findUid(t.kube, PVC, "data"), await findUid(t.kube, PVC, "cache")];

  // The error recommends this annotation to keep an object.
  await t.kube.patch(PVC, "data", { metadata: { annotations: { "helm.sh/resource-policy": "keep" } } });
  const program = createProgram([buildConfigMap("settings", { level: "debug" })]);
  const env = getDataLossOptIn(await stack.preview(program, { expectFailure: true }));
  const rejected = await stack.up(program, { expectFailure: true });
  assertDiagnostic(rejected, "error", "DataLoss");
  assert.deepEqual(rejected.writes, []);

  await stack.up(program, { env });
  assert.deepEqual([await findUid(t.kube, PVC, "data"), await findUid(t.kube, PVC, "cache")], [uids[0], undefined]);
});

scenario("a change of name deletes the old release's PersistentVolumeClaim only with the opt-in", async (t) => {
  const stack = t.createStack();
  const chart = writeObjectsChart(t);
  const createProgram = (name) => () => void declareRelease({ chart, name, values: { objects: [buildPvc(name)] } });
  await stack.up(createProgram("old"));

  const env = getDataLossOptIn(await stack.preview(createProgram("new"), { expectFailure: true }));
  const rejected = await stack.up(createProgram("new"), { expectFailure: true });
  assertDiagnostic(rejected, "error", "DataLoss");
  assert.deepEqual(rejected.writes, []);

  await stack.up(createProgram("new"), { env });
  assert.equal(await findUid(t.kube, PVC, "old"), undefined);
  assert.deepEqual(await listReleaseNames(t.kube), ["new"]);
});

scenario("a change of name with takeOwnership retains the adopted objects", async (t) => {
  const stack = t.createStack();
  const chart = writeObjectsChart(t);
  const createProgram =
    (name, ...extraObjects) =>
    () => {
      const objects = [buildPvc("data"), buildConfigMap("shared"), buildConfigMap(name), ...extraObjects];
      declareRelease({ chart, name, takeOwnership: true, atomic: extraObjects.length > 0, values: { objects } });
    };
  const getUids = () => Promise.all([findUid(t.kube, PVC, "data"), findUid(t.kube, "ConfigMap", "shared")]);
  await stack.up(createProgram("old"));
  const uids = await getUids();

  const serviceWithoutPorts = { apiVersion: "v1", kind: "Service", metadata: { name: "invalid" } };
  const failed = await stack.up(createProgram("new", serviceWithoutPorts), { expectFailure: true });
  assert.ok(failed.writes.includes("delete configmaps/new"), failed.output);
  assert.equal((await t.kube.get(PVC, "data")).metadata.annotations["meta.helm.sh/release-name"], "old");

  assertChanges(await stack.up(createProgram("new")), ["replace Release web"]);
  assert.deepEqual(await getUids(), uids);
  assert.equal(await findUid(t.kube, "ConfigMap", "old"), undefined);
  assert.deepEqual(await listReleaseNames(t.kube), ["new"]);

  await stack.destroy();
  assert.deepEqual(await getUids(), [undefined, undefined]);
});

scenario("a release with a ClusterRole moves to another namespace", async (t) => {
  const stack = t.createStack();
  const chart = writeObjectsChart(t);
  const target = await createNamespace(t, "target");
  const name = t.getUniqueName("reader");
  const clusterRole = { apiVersion: "rbac.authorization.k8s.io/v1", kind: "ClusterRole", metadata: { name } };
  const createProgram = (namespace) => () =>
    void declareRelease({ chart, namespace, values: { objects: [clusterRole, buildConfigMap("settings")] } });
  await stack.up(createProgram(t.namespace));
  const uid = await findUid(t.kube, "ClusterRole", name);

  assertChanges(await stack.preview(createProgram(target.namespace)), ["replace Release web"]);
  await stack.up(createProgram(target.namespace));
  const { metadata } = await t.kube.get("ClusterRole", name);
  assert.deepEqual([metadata.uid, metadata.annotations["meta.helm.sh/release-namespace"]], [uid, target.namespace]);
  assert.deepEqual([await listReleaseNames(t.kube), await listReleaseNames(target)], [[], ["web"]]);
  assert.equal(await findUid(t.kube, "ConfigMap", "settings"), undefined);
  await target.get("ConfigMap", "settings");
});

scenario("another client's release with the recorded name is neither upgraded nor uninstalled", async (t) => {
  const stack = t.createStack();
  const chart = writeObjectsChart(t);
  const createProgram = (level) => () =>
    void declareRelease({ chart, values: { objects: [buildConfigMap("settings", { level })] } });
  await stack.up(createProgram("info"));
  await t.helm("uninstall", "web");
  await t.helm("install", "web", chart, `--set-json=objects=${JSON.stringify([buildConfigMap("settings")])}`);
  const external = await t.kube.get("ConfigMap", "settings");

  const rejected = await stack.up(createProgram("debug"), { expectFailure: true });
  assertDiagnostic(rejected, "error", "AlreadyExists");
  assert.deepEqual(rejected.writes, []);

  // The error recommends another name. The replacement then deletes the old resource.
  assertChanges(await stack.up(() => void declareRelease({ chart, name: "other" })), ["replace Release web"]);
  assert.deepEqual(await t.kube.get("ConfigMap", "settings"), external);
  assert.deepEqual(await getRevisionStatuses(t), ["deployed"]);
});

scenario("another client's object with the name of a release's object is not modified or deleted", async (t) => {
  const stack = t.createStack();
  const chart = writeObjectsChart(t);
  const createProgram = (names) => () =>
    void declareRelease({ chart, values: { objects: names.map((name) => buildConfigMap(name)) } });
  await stack.up(createProgram(["own", "pruned", "uninstalled"]));
  const createExternal = (name) => t.kube.create(buildConfigMap(name, { owner: "external" }));
  const externalObjects = [await createExternal("added")];
  await t.kube.delete("ConfigMap", "pruned");
  externalObjects.push(await createExternal("pruned"));

  const rejected = await stack.up(createProgram(["own", "uninstalled", "added"]), { expectFailure: true });
  assert.match(assertDiagnostic(rejected, "error", "AlreadyExists"), /ConfigMap \S+\/added/);
  assert.deepEqual(rejected.writes, []);

  await stack.up(createProgram(["own", "uninstalled"]));
  await t.kube.delete("ConfigMap", "uninstalled");
  externalObjects.push(await createExternal("uninstalled"));
  assert.match((await stack.destroy()).messages, /\[ObjectRetained\]/);
  for (const object of externalObjects) assert.deepEqual(await t.kube.get("ConfigMap", object.metadata.name), object);
  assert.equal(await findUid(t.kube, "ConfigMap", "own"), undefined);
});

scenario("a resource that is renamed by an alias and replaced in one run uninstalls its old release", async (t) => {
  const stack = t.createStack();
  const chart = writeObjectsChart(t);
  const createProgram = (name, aliases) => () =>
    void declareRelease({ chart, values: { objects: [buildConfigMap(name)] } }, { aliases }, name);
  await stack.up(createProgram("old", []));
  await stack.up(createProgram("new", [{ name: "old" }]));
  assert.deepEqual(await listReleaseNames(t.kube), ["new"]);
  assert.equal(await findUid(t.kube, "ConfigMap", "old"), undefined);
});

scenario("an uninstall fails while a templated CRD has another client's custom resources", async (t) => {
  const stack = t.createStack();
  const chart = writeObjectsChart(t);
  const crd = buildCrd(t.group, "Widget");
  const kind = `${t.group}/v1/Widget`;
  const buildWidget = (name) => ({ apiVersion: `${t.group}/v1`, kind: "Widget", metadata: { name } });
  const objects = [crd, buildWidget("own"), buildConfigMap("settings")];
  await stack.up(() => void declareRelease({ chart, values: { objects } }));
  const { metadata } = await t.kube.create(buildWidget("external"));

  const rejected = await stack.destroy({ expectFailure: true });
  assert.match(assertDiagnostic(rejected, "error", "DataLoss"), /Widget \S+\/external/);
  assert.deepEqual(rejected.writes, []);
  assert.equal(await findUid(t.kube, kind, "external"), metadata.uid);

  await t.kube.delete(kind, "external");
  await stack.destroy();
  assert.equal(await findUid(t.kube, "CustomResourceDefinition", crd.metadata.name), undefined);
  assert.deepEqual(await listReleaseNames(t.kube), []);
});

scenario("atomic and cleanupOnFail delete the objects that a failed run created, but not adopted ones", async (t) => {
  const stack = t.createStack();
  const chart = writeObjectsChart(t);
  const optionsByName = { install: { atomic: true }, rollback: { atomic: true }, cleanup: { cleanupOnFail: true } };
  const names = Object.keys(optionsByName);
  const declareWithObjects = (name, objects) =>
    declareRelease({ chart, takeOwnership: true, values: { objects }, ...optionsByName[name] }, {}, name);
  await stack.up(() => {
    for (const name of ["rollback", "cleanup"]) declareWithObjects(name, [buildConfigMap(name)]);
  });
  const adopted = await Promise.all(names.map((name) => t.kube.create(buildConfigMap(`${name}-adopted`))));
  await t.addWebhook({ resources: ["services"] }, (_, { dryRun }) => assert.ok(dryRun));

  const program = () => {
    for (const name of names) {
      const service = { apiVersion: "v1", kind: "Service", metadata: { name }, spec: { ports: [{ port: 80 }] } };
      const configMaps = ["", "-adopted", "-created"].map((suffix) => buildConfigMap(name + suffix));
      declareWithObjects(name, [...configMaps, service]);
    }
  };
  const failed = await stack.up(program, { expectFailure: true, args: ["--continue-on-error"] });
  for (const [index, name] of names.entries()) {
    assert.ok(failed.writes.includes(`delete configmaps/${name}-created`), failed.output);
    assert.equal(await findUid(t.kube, "ConfigMap", `${name}-adopted`), adopted[index].metadata.uid, name);
  }
  assert.deepEqual(await listReleaseNames(t.kube), ["cleanup", "rollback"]);

  // An interrupted uninstall leaves no deployed revision, and the failed one still lists the adopted object.
  await editRecord(t, "rollback", 3, ({ info }) => Object.assign(info, { status: "uninstalling" }));
  await stack.destroy();
  assert.equal(await findUid(t.kube, "ConfigMap", "rollback"), undefined);
  assert.equal(await findUid(t.kube, "ConfigMap", "rollback-adopted"), adopted[1].metadata.uid);
});

scenario(
  "an atomic install whose pre-install hook fails retains an object that was annotated for adoption",
  async (t) => {
    const annotations = { "meta.helm.sh/release-name": "web", "meta.helm.sh/release-namespace": t.namespace };
    const existing = await t.kube.create({
      ...buildConfigMap("existing"),
      metadata: { name: "existing", annotations },
    });
    const invalidHook = {
      ...buildConfigMap("hook"),
      metadata: { name: "Invalid_Name", annotations: { "helm.sh/hook": "pre-install" } },
    };
    const args = {
      chart: writeObjectsChart(t),
      atomic: true,
      values: { objects: [invalidHook, buildConfigMap("existing")] },
    };
    const failed = await t.createStack().up(() => void declareRelease(args), { expectFailure: true });
    assertDiagnostic(failed, "error", "HookFailed");
    assert.deepEqual(await t.kube.find("ConfigMap", "existing"), existing);
    assert.deepEqual(await listReleaseNames(t.kube), []);
  },
);
