import assert from "node:assert/strict";
import { buildChartSpec, buildConfigMapTemplate } from "../support/chart-files.ts";
import { FaultProxy } from "../support/fault-proxy.ts";
import { deleteInSeparateRun, OWNER_TYPES, snapshotObjects, UPSERT_CONFIG } from "../support/handover.ts";
import { buildCrd, scenario, waitUntil } from "../support/index.ts";
import { declareConfigMap } from "../support/programs.ts";
import {
  assertDiagnostic,
  buildConfigMap,
  buildPvc,
  findUid,
  listReleaseNames,
  writeObjectsChart,
} from "../support/release-objects.ts";
import { buildDeploymentTemplate, declareRelease, writeLocalChart } from "../support/releases.ts";

const PVC = "PersistentVolumeClaim";
const DELETE_HOOK = buildConfigMapTemplate("teardown", { step: '"delete"' }, { "helm.sh/hook": "pre-delete" });
const FILES = {
  "templates/objects.yaml": "{{ range .Values.objects }}\n---\n{{ toYaml . }}\n{{ end }}\n",
  "templates/hook.yaml": DELETE_HOOK,
  "templates/secret.yaml": `apiVersion: v1
kind: Secret
metadata: { name: credentials }
data: { password: {{ randAlphaNum 24 | b64enc | quote }} }
`,
};

/** Runs an update, and kills the provider once the API server has executed a write whose path matches `pattern`. */
async function killAfterWrite(stack, proxy, program, pattern) {
  const injection = proxy.inject(({ isWrite, path }) => isWrite && pattern.test(path), "hang-after");
  const running = await stack.start("up", program, { expectFailure: true });
  await Promise.race([
    waitUntil(`a write to ${pattern}`, () => injection.hits.length > 0),
    running.result.then(({ output }) => assert.notDeepEqual(injection.hits, [], output)),
  ]);
  await running.killProvider();
  await running.result;
  injection.remove();
}

scenario(
  "a handover between a Release and a Chart survives a killed provider and guards dropped data",
  { helm: 4 },
  async (t) => {
    const crd = buildCrd(t.group, "Widget");
    const files = { ...FILES, "templates/deployment.yaml": buildDeploymentTemplate(), "crds/widget.yaml": crd };
    const chart = writeLocalChart(t, buildChartSpec(files));
    const pvc = buildPvc("data");
    pvc.metadata.annotations = { "pulumi.com/skipAwait": "true" };
    const getApplication = (objects) => ({ name: "web", chart, namespace: t.namespace, values: { objects } });
    const createProgram =
      (type, objects = [pvc]) =>
      () =>
        void OWNER_TYPES[type](getApplication(objects));
    const proxy = await FaultProxy.start(t);
    const stack = t.createStack({ env: proxy.buildEnv() });
    await stack.up(createProgram("release"));
    await t.kube.patch("Deployment", "web", { spec: { replicas: 2 } }, { manager: "autoscaler" });
    await waitUntil("two Pods", async () => (await t.kube.list("Pod")).length === 2);
    const getSnapshot = async () => ({
      ...(await snapshotObjects(t, "Deployment", "Pod", "Secret", "ConfigMap", PVC)),
      crd: await findUid(t.kube, "CustomResourceDefinition", crd.metadata.name),
    });
    const original = await getSnapshot();
    const releaseResources = stack.getResources().filter(({ type }) => type.endsWith(":Release"));

    const conflict = await stack.up(createProgram("chartV4"), { expectFailure: true });
    assert.match(assertDiagnostic(conflict, "error", "AlreadyExists"), /set upsertExistingObjects/);
    Object.assign(stack.config, UPSERT_CONFIG);
    await killAfterWrite(stack, proxy, createProgram("chartV4", []), /deployments\/web/);
    const pvcDropped = await stack.up(createProgram("chartV4", []), { expectFailure: true });
    assert.match(assertDiagnostic(pvcDropped, "error", "DataLoss"), /\/data: .*Add it to the resource that adopts/s);
    assert.deepEqual(await getSnapshot(), original);

    const records = await t.kube.list("Secret", "owner=helm");
    const toChart = await stack.up(createProgram("chartV4"));
    assert.match(assertDiagnostic(toChart, "warning", "Hook"), /delete hooks are skipped.*web-teardown/s);
    for (const { metadata, ...record } of records) {
      const { name, labels } = metadata;
      await t.kube.create({ ...record, apiVersion: "v1", kind: "Secret", metadata: { name, labels } });
    }
    await deleteInSeparateRun(stack, releaseResources);
    assert.deepEqual([await getSnapshot(), await listReleaseNames(t.kube)], [original, []]);

    const chartResources = stack.getResources().filter(({ urn }) => urn.includes("helm.sh/v4:Chart"));
    delete stack.config["kubernetes:upsertExistingObjects"];
    const withoutOption = () => void declareRelease(getApplication([pvc]));
    const rejected = await stack.preview(withoutOption, { expectFailure: true });
    assert.match(assertDiagnostic(rejected, "error", "AlreadyExists"), /set takeOwnership/);
    await killAfterWrite(stack, proxy, createProgram("release", []), /secrets\/credentials/);
    // The second attempt writes nothing, and must be guarded too.
    for (let attempt = 0; attempt < 2; attempt++)
      assertDiagnostic(await stack.up(createProgram("release", []), { expectFailure: true }), "error", "DataLoss");
    await stack.up(createProgram("release"));
    await deleteInSeparateRun(stack, chartResources);
    assert.deepEqual(await getSnapshot(), original);

    // No field manager of the Chart blocks an upgrade of the CRD, or one by Helm.
    crd.spec.versions[0].schema.openAPIV3Schema.properties.size = { type: "integer" };
    writeLocalChart(t, buildChartSpec(files, { version: "1.1.0" }));
    assert.ok((await stack.up(createProgram("release"))).writes.some((write) => write.endsWith(crd.metadata.name)));
    await t.helm("upgrade", "web", chart, "--server-side=true", "--reuse-values", "--set=image=app:2,replicas=2");
  },
);

scenario("a Release hands over some objects, and the preview rejects an order that would delete one", async (t) => {
  const stack = t.createStack({ config: UPSERT_CONFIG });
  const chart = writeObjectsChart(t);
  const declareSource = (names, options) =>
    declareRelease({ chart, values: { objects: names.map((name) => buildConfigMap(name)) } }, options);
  await stack.up(() => void declareSource(["stays", "before", "after", "concurrent", "imported", "moved", "dropped"]));
  const { "ConfigMap dropped": _, ...expected } = await snapshotObjects(t, "ConfigMap");

  const fields = { data: { level: "info" } };
  const program = () => {
    const before = declareConfigMap("before", fields);
    declareConfigMap("concurrent", fields);
    declareConfigMap("imported", fields, { import: `${t.namespace}/imported` });
    OWNER_TYPES.release({
      name: "other",
      chart,
      namespace: t.namespace,
      values: { objects: [buildConfigMap("moved")] },
    });
    declareConfigMap("after", fields, { dependsOn: declareSource(["stays"], { dependsOn: before }) });
  };
  const rejected = await stack.preview(program, { expectFailure: true });
  assert.match(assertDiagnostic(rejected, "error", "WriteBlocked"), /\/after: .*dependsOn.*resource-policy: keep/s);
  assert.match(rejected.messages, /\/before leaves the release and is retained .* the resource "before" adopts it/);

  await t.kube.patch("ConfigMap", "after", { metadata: { annotations: { "helm.sh/resource-policy": "keep" } } });
  assert.match(assertDiagnostic(await stack.up(program), "info", "Handover"), /hands over 4 objects/);
  assert.deepEqual(await snapshotObjects(t, "ConfigMap"), expected);
  await stack.assertNoChangesInPreview(program, { refresh: true });
  await stack.destroy();
  assert.deepEqual(await snapshotObjects(t, "ConfigMap"), {});
});

scenario("a failed atomic adoption leaves the objects with their Chart, even with --continue-on-error", async (t) => {
  const stack = t.createStack();
  const chart = writeLocalChart(t, buildChartSpec(FILES));
  const getApplication = (...objects) => ({ name: "web", chart, namespace: t.namespace, values: { objects } });
  await stack.up(() => void OWNER_TYPES.chartV4(getApplication(buildConfigMap("settings"))));
  const original = await snapshotObjects(t, "ConfigMap", "Secret");
  const chartState = stack.readState();

  const serviceWithoutPorts = { apiVersion: "v1", kind: "Service", metadata: { name: "invalid" } };
  const args = {
    ...getApplication(buildConfigMap("settings"), serviceWithoutPorts),
    takeOwnership: true,
    atomic: true,
  };
  const failed = await stack.up(() => void declareRelease(args), {
    expectFailure: true,
    args: ["--continue-on-error"],
  });
  assert.ok(failed.writes.includes("patch configmaps/settings"), failed.output);
  assert.deepEqual(await snapshotObjects(t, "ConfigMap", "Secret"), original);

  stack.importState(chartState);
  await stack.up(() => void OWNER_TYPES.chartV4(getApplication(buildConfigMap("settings", { level: "debug" }))));
  await stack.destroy();
  assert.deepEqual(await snapshotObjects(t, "ConfigMap", "Secret"), {});
});
