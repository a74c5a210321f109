import assert from "node:assert/strict";
import { assertChanges, scenario } from "../support/index.ts";
import {
  assertDiagnostic,
  buildConfigMap,
  findUid,
  listReleaseNames,
  writeObjectsChart,
} from "../support/release-objects.ts";
import { declareRelease } from "../support/releases.ts";

scenario("with deleteBeforeReplace, a renamed release may reuse the names of its objects", async (t) => {
  const stack = t.createStack();
  const chart = writeObjectsChart(t);
  const values = { objects: [buildConfigMap("settings")] };
  const createProgram = (name) => () => void declareRelease({ chart, name, values }, { deleteBeforeReplace: true });
  await stack.up(createProgram("old"));
  const uid = await findUid(t.kube, "ConfigMap", "settings");

  assertDiagnostic(await stack.preview(createProgram("new")), "warning", "AlreadyExists");
  assertChanges(await stack.up(createProgram("new")), ["replace Release web"]);
  assert.notEqual((await t.kube.get("ConfigMap", "settings")).metadata.uid, uid);
  assert.deepEqual(await listReleaseNames(t.kube), ["new"]);
});

scenario("forceUpdate overwrites an object, which removes the fields that others have added", async (t) => {
  const stack = t.createStack();
  const chart = writeObjectsChart(t);
  const createProgram = (level) => () =>
    void declareRelease({ chart, forceUpdate: true, values: { objects: [buildConfigMap("settings", { level })] } });
  await stack.up(createProgram("info"));
  const { metadata } = await t.kube.patch("ConfigMap", "settings", { data: { added: "manually" } });

  assert.match((await stack.preview(createProgram("debug"))).messages, /data\.added/);
  await stack.up(createProgram("debug"));
  const updated = await t.kube.get("ConfigMap", "settings");
  assert.deepEqual([updated.metadata.uid, updated.data], [metadata.uid, { level: "debug" }]);
});
