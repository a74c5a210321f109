import assert from "node:assert/strict";
import { buildChartSpec, buildConfigMapTemplate } from "../support/chart-files.ts";
import { assertChanges, buildCrd, scenario } from "../support/index.ts";
import {
  assertDiagnostic,
  buildConfigMap,
  editRecord,
  findUid,
  listPreviewedObjects,
  listReleaseNames,
  writeObjectsChart,
} from "../support/release-objects.ts";
import { buildDeploymentTemplate, declareRelease, getRevisionStatuses, writeLocalChart } from "../support/releases.ts";

const MINUTE_MS = 60_000;

for (const ending of ["failed", "killed"]) {
  scenario(`reverting the program removes what a ${ending} upgrade added`, async (t) => {
    const stack = t.createStack();
    const initContainers = "{{ if .Values.broken }}      initContainers: [{ name: migrate, image: crash }]{{ end }}";
    const chart = writeLocalChart(
      t,
      buildChartSpec({
        "templates/deployment.yaml": buildDeploymentTemplate() + initContainers,
        "templates/added.yaml": `{{ if .Values.broken }}\n${buildConfigMapTemplate("added", { level: "1" })}{{ end }}`,
      }),
    );
    const original = () => void declareRelease({ chart });
    const timeout = ending === "failed" ? 1 : 120;
    await stack.up(original);

    const broken = () => void declareRelease({ chart, skipAwait: false, timeout, values: { broken: true } });
    const running = await stack.start("up", broken, { expectFailure: true });
    await t.kube.waitFor("Deployment", "web", ({ spec }) => spec.template.spec.initContainers);
    if (ending === "killed") await running.killProvider();
    await running.result;
    await t.kube.get("ConfigMap", "web-added");

    const preview = await stack.preview(original);
    assert.deepEqual(listPreviewedObjects(preview), ["- ConfigMap web-added", "~ Deployment web"], preview.output);
    assert.match(assertDiagnostic(preview, "info", "ReleaseChange"), /- spec\.template\.spec\.initContainers/);
    await stack.up(original);
    assert.equal((await t.kube.get("Deployment", "web")).spec.template.spec.initContainers, undefined);
    assert.equal(await findUid(t.kube, "ConfigMap", "web-added"), undefined);
    assert.equal((await getRevisionStatuses(t)).at(-1), "deployed");
  });
}

scenario("a deleted CRD and an API version that is no longer served do not block a release", async (t) => {
  const stack = t.createStack();
  const chart = writeObjectsChart(t);
  const crd = await t.kube.create(buildCrd(t.group, "Widget"));
  await t.kube.list(`${t.group}/v1/Widget`);
  const widget = { apiVersion: `${t.group}/v1`, kind: "Widget", metadata: { name: "widget" } };
  const createProgram = (spec) => () => {
    const budget = { apiVersion: "policy/v1", kind: "PodDisruptionBudget", metadata: { name: "web" }, spec };
    declareRelease({ chart, values: { objects: [budget, widget] } });
  };
  await stack.up(createProgram({ minAvailable: 1 }));
  const uid = await findUid(t.kube, "PodDisruptionBudget", "web");
  const recordUnservedVersion = (revision) =>
    editRecord(t, "web", revision, (record) => {
      record.manifest = record.manifest.replace("policy/v1", "policy/v1beta1");
    });
  await recordUnservedVersion(1);

  await stack.up(createProgram({ maxUnavailable: 1 }));
  const { metadata, spec } = await t.kube.get("PodDisruptionBudget", "web");
  assert.deepEqual([metadata.uid, spec], [uid, { maxUnavailable: 1 }]);

  await recordUnservedVersion(2);
  await t.kube.delete("CustomResourceDefinition", crd.metadata.name);
  await stack.destroy();
  assert.equal(await findUid(t.kube, "PodDisruptionBudget", "web"), undefined);
  assert.deepEqual(await listReleaseNames(t.kube), []);
});

scenario("an up and a destroy recover from every status that Helm can leave in a record", async (t) => {
  const stack = t.createStack();
  const chart = writeObjectsChart(t);
  const statuses = ["unknown", "failed", "superseded", "uninstalling", "uninstalled"].concat(
    ["install", "upgrade", "rollback"].map((operation) => `pending-${operation}`),
  );
  const createProgram = (level) => () => {
    for (const name of statuses)
      declareRelease({ chart, values: { objects: [buildConfigMap(name, { level })] } }, {}, name);
  };
  const setLatestStatuses = async () => {
    for (const status of statuses) {
      const revision = (await getRevisionStatuses(t, status)).length;
      await editRecord(t, status, revision, ({ info }) => Object.assign(info, { status }));
    }
    await t.kube.delete("ConfigMap", "uninstalled");
  };
  await stack.up(createProgram("info"));

  await setLatestStatuses();
  await stack.up(createProgram("debug"));
  for (const name of statuses) {
    assert.equal((await t.kube.get("ConfigMap", name)).data.level, "debug");
    assert.equal((await getRevisionStatuses(t, name)).at(-1), "deployed");
  }

  await setLatestStatuses();
  await stack.destroy();
  assert.deepEqual(await listReleaseNames(t.kube), []);
  for (const name of statuses) assert.equal(await findUid(t.kube, "ConfigMap", name), undefined, name);
});

scenario("another client's pending revision blocks a release for one hour", async (t) => {
  const stack = t.createStack();
  const chart = writeObjectsChart(t);
  const createProgram = (level) => () =>
    void declareRelease({ chart, values: { objects: [buildConfigMap("settings", { level })] } });
  const setPendingSince = (revision, minutes) =>
    editRecord(t, "web", revision, ({ info }) => {
      const startedAt = new Date(Date.now() - minutes * MINUTE_MS).toISOString();
      Object.assign(info, { status: "pending-upgrade", last_deployed: startedAt });
    });
  const upgradeWithHelm = () =>
    t.helm("upgrade", "web", chart, `--set-json=objects=${JSON.stringify([buildConfigMap("abandoned")])}`);
  await stack.up(createProgram("info"));
  await upgradeWithHelm();

  await setPendingSince(2, 55);
  const rejected = await stack.up(createProgram("debug"), { expectFailure: true });
  assertDiagnostic(rejected, "error", "ReleaseLocked");
  assert.deepEqual(rejected.writes, []);

  const [, command] = /run: helm (.*)/.exec(rejected.messages);
  await t.helm(...command.split(" "));
  assert.equal((await getRevisionStatuses(t)).at(-1), "deployed");

  await setPendingSince(3, 65);
  assertChanges(await stack.up(createProgram("debug")), ["update Release web"]);
  assert.equal((await t.kube.get("ConfigMap", "settings")).data.level, "debug");
  assert.equal(await findUid(t.kube, "ConfigMap", "abandoned"), undefined);

  await upgradeWithHelm();
  await setPendingSince(5, 65);
  await stack.destroy();
  assert.equal(await findUid(t.kube, "ConfigMap", "abandoned"), undefined);
  assert.deepEqual(await listReleaseNames(t.kube), []);
});
