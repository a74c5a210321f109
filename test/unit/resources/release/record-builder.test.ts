import assert from "node:assert/strict";
import { test } from "node:test";
import { createSectionParser } from "../../../../src/helm/manifest.ts";
import { renderNotesAndTests } from "../../../../src/resources/release/notes.ts";
import { ReleaseRecord } from "../../../../src/resources/release/records/record.ts";
import {
  buildRecord,
  buildRollbackRecord,
  getDeployedDescription,
} from "../../../../src/resources/release/records/record-builder.ts";
import { parseYaml } from "../../../../src/yaml/read.ts";

const release = { name: "web", namespace: "shop", values: {}, isEnabled: () => false };
const files = new Map([["Chart.yaml", Buffer.from("name: web\nversion: 1.0.0\n")]]);
const pending = { release, chart: { files }, revision: 1, operation: "install" };
const parseSection = (text) => createSectionParser()(`---\n# Source: web/templates/a.yaml\n${text}`, parseYaml);
const buildHookText = (event) => `kind: Job\nmetadata: { name: a, annotations: { helm.sh/hook: ${event} } }\n`;

test("the stored manifests parse to exactly the deployed objects", () => {
  const endings = [
    "|\n  a",
    "|\n  a  \n\n\n",
    "|-\n  a\n\n",
    "|+\n  a\n",
    "|+\n  a\n\n\n",
    ">+\n  a\n\n",
    "a\n---\nkind: B\n",
  ];
  const rendered = ["kind: A\n", buildHookText("pre-install")].flatMap((head) =>
    endings.flatMap((ending) => parseSection(`${head}text: ${ending}`)),
  );
  const copies = rendered.map((each) => ({ ...each, object: { ...each.object, z: `${each.object.text}\n` } }));
  const record = buildRecord(pending, [...rendered, ...copies]);
  const decoded = new ReleaseRecord(JSON.parse(JSON.stringify(record.json)));
  assert.equal(record.objects.length + record.hooks.length, 2 * rendered.length);
  assert.deepEqual(decoded.objects, record.objects);
  assert.deepEqual(decoded.hooks, record.hooks);
});

test("an unchanged object keeps its rendered text, and is not parsed again", () => {
  const [rendered] = parseSection("kind: A # comment\n\n");
  const record = buildRecord(pending, [rendered]).withStatus("deployed");
  assert.equal(record.json.manifest, "---\n# Source: web/templates/a.yaml\nkind: A # comment\n");
  assert.equal(record.objects[0], rendered.object);
});

test("a hook run is recorded for that hook only, even if another has its name", () => {
  const record = buildRecord(pending, ["pre-install", "post-install"].map(buildHookText).flatMap(parseSection));
  const run = { phase: "Failed", startedAt: "2026-01-01T00:00:00Z", completedAt: "2026-01-01T00:00:01Z" };
  const getPhases = ({ hooks }) => hooks.map(({ phase }) => phase);
  assert.deepEqual(getPhases(record.withHookRun(record.hooks[1].object, run)), ["", "Failed"]);
  assert.deepEqual(getPhases(record), ["", ""]);
});

test("a rollback copies its target, without the time of an uninstall", () => {
  const target = buildRecord(pending, parseSection("kind: A\n")).withStatus("uninstalling");
  const { json } = buildRollbackRecord(target, 3);
  assert.notEqual(target.json.info.deleted, "");
  assert.partialDeepStrictEqual(json, {
    version: 3,
    manifest: target.json.manifest,
    info: { status: "pending-rollback", description: "Rollback to 1", deleted: "" },
  });
});

test("a secret description is masked", () => {
  const inputs = { data: { description: "hunter2" }, secrets: [["description"]] };
  assert.equal(getDeployedDescription({ inputs }, "install"), "[secret]");
});

test("a chart with neither notes nor tests is not rendered again", async () => {
  // `release` has no session, so a render would throw.
  const chart = { files: new Map(files).set("templates/a.yaml", Buffer.from(buildHookText("pre-install"))) };
  assert.deepEqual(await renderNotesAndTests({ ...pending, chart }, {}), { notes: "", testHooks: [] });
});
