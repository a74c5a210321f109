import assert from "node:assert/strict";
import { deleteInSeparateRun, OWNER_TYPES, snapshotObjects, UPSERT_CONFIG } from "../support/handover.ts";
import { scenario } from "../support/index.ts";
import { declareDeployment, getFirstContainer } from "../support/programs.ts";
import { assertDiagnostic, listReleaseNames } from "../support/release-objects.ts";
import { buildWebChart, declareRelease, getRevisionStatuses, writeLocalChart } from "../support/releases.ts";

const KINDS = ["Deployment", "ConfigMap", "Secret"];
const CHART = buildWebChart({
  "templates/secret.yaml": `apiVersion: v1
kind: Secret
metadata: { name: {{ .Release.Name }} }
data: { password: {{ randAlphaNum 24 | b64enc | quote }} }
`,
});

scenario("with upsertExistingObjects, a Release upgrades an existing release in place", async (t) => {
  const chart = writeLocalChart(t, CHART);
  await t.helm("install", "web", chart);
  const original = await snapshotObjects(t, ...KINDS);
  const stack = t.createStack();
  const createProgram = (resourceName, options) => () =>
    void declareRelease({ chart, name: "web", values: { level: "debug" } }, options, resourceName);

  const rejected = await stack.up(createProgram("first"), { expectFailure: true });
  assert.match(assertDiagnostic(rejected, "error", "AlreadyExists"), /import.*set upsertExistingObjects/s);
  Object.assign(stack.config, UPSERT_CONFIG);
  const preview = assertDiagnostic(await stack.preview(createProgram("first")), "info", "ReleaseChange");
  assert.match(preview, /adopt the existing release, and upgrade as revision 2.*data\.level/s);
  await stack.up(createProgram("first"));
  assert.deepEqual(await getRevisionStatuses(t), ["superseded", "deployed"]);
  assert.equal((await t.kube.get("ConfigMap", "web-settings")).data.level, "debug");
  await stack.assertNoChangesInPreview(createProgram("first"), { refresh: true });

  // Renames without an alias, by each of the error's two hints.
  const firstResources = stack.getResources().filter(({ type }) => type.endsWith(":Release"));
  await stack.up(createProgram("second"));
  await deleteInSeparateRun(stack, firstResources);
  await stack.up(createProgram("third", { import: `${t.namespace}/web` }));
  assert.deepEqual(await snapshotObjects(t, ...KINDS), original);
  await stack.destroy();
  assert.deepEqual(await snapshotObjects(t, ...KINDS), {});
});

scenario(
  "a Chart and an import adopt the objects that Helm installed, and update them without a conflict",
  async (t) => {
    const chart = writeLocalChart(t, CHART);
    for (const name of ["charted", "imported"]) await t.helm("install", name, chart);
    const original = await snapshotObjects(t, ...KINDS);
    const stack = t.createStack({ config: UPSERT_CONFIG });
    const createProgram = (image) => () => {
      OWNER_TYPES.chartV4({ name: "charted", chart, namespace: t.namespace, values: { image } });
      declareDeployment("imported", { image }, { spec: { replicas: 1 } }, { import: `${t.namespace}/imported` });
    };
    const preview = assertDiagnostic(await stack.preview(createProgram("app:1")), "info", "Handover");
    await stack.up(createProgram("app:1"));
    await t.kubectl(.../kubectl (delete secret .*name=charted)/.exec(preview)[1].split(" "));
    assert.deepEqual(await listReleaseNames(t.kube), ["imported"]);

    await stack.up(createProgram("app:2"));
    const images = (await t.kube.list("Deployment")).map((deployment) => getFirstContainer(deployment).image);
    assert.deepEqual(images, ["app:2", "app:2"]);
    assert.deepEqual(await snapshotObjects(t, ...KINDS), original);
    await stack.assertNoChangesInPreview(createProgram("app:2"), { refresh: true });
  },
);

scenario("an object that is imported from a Release stays when that Release is deleted", async (t) => {
  const chart = writeLocalChart(t, buildWebChart());
  const stack = t.createStack();
  await stack.up(() => void declareRelease({ chart }));
  const original = await snapshotObjects(t, "Deployment");
  await stack.up(() => void declareDeployment("web", {}, { spec: { replicas: 1 } }, { import: `${t.namespace}/web` }));
  assert.deepEqual(
    [await snapshotObjects(t, "Deployment", "ConfigMap"), await listReleaseNames(t.kube)],
    [original, []],
  );
});
