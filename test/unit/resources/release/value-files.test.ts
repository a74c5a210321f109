import assert from "node:assert/strict";
import { test } from "node:test";
import { mergeValues, readValueFiles } from "../../../../src/helm/values.ts";
import { diffReleaseInputs } from "../../../../src/resources/release/diff.ts";
import { withStoredFileValues } from "../../../../src/resources/release/state.ts";
import {
  diffValueFiles,
  restoreIgnoredValues,
  snapshotValueFiles,
} from "../../../../src/resources/release/value-files.ts";
import { formatPath, parsePath } from "../../../../src/util/path.ts";
import { TAG, toPlainProperties, UNKNOWN } from "../../../../src/util/properties.ts";

const { signal } = new AbortController();
const createAsset = (text: string) => ({ [TAG]: "asset", hash: text, text });

function createRequest({ oldInputs, deployedValues, inputs, ignoreChanges = [], secrets = [] }) {
  const outputs = { data: { values: deployedValues, version: "" }, secrets };
  return {
    old: { id: "ns/web", inputs: toPlainProperties({ name: "web", ...oldInputs }), outputs },
    inputs: toPlainProperties({ name: "web", ...inputs }),
    ignoreChanges: ignoreChanges.map(parsePath),
  };
}

async function createSnapshot(inputs) {
  const { secrets } = await mergeValues(inputs, signal);
  return snapshotValueFiles(inputs, await readValueFiles(inputs, signal), secrets);
}

test("a snapshot of valueYamlFiles merges to the same values and secret paths as the files", async () => {
  const valueYamlFiles = ["a: {b: 1, on: 'yes', none: null}\n---\na: {c: ['010']}", "# empty", "token: t"].map(
    createAsset,
  );
  const inputs = { data: { valueYamlFiles }, secrets: [["valueYamlFiles", 2]] };
  const snapshot = await createSnapshot(inputs);
  assert.deepEqual(await mergeValues(snapshot, signal), await mergeValues(inputs, signal));
  assert.deepEqual(await createSnapshot(snapshot), snapshot);
});

test("a plaintext snapshot omits comments, and values that a secret overrides", async () => {
  const data = {
    valueYamlFiles: [createAsset("# hunter2\nuser: a\npassword: hunter2")],
    values: { password: "hunter2" },
  };
  const snapshot = await createSnapshot({ data, secrets: [["values", "password"]] });
  assert.equal(snapshot.data.valueYamlFiles[0].text, "user: a\n");
});

test("an ignored file's values and secret flags are retained in state that has no snapshot", () => {
  const values = { db: { password: "p", host: "a" } };
  const request = restoreIgnoredValues(
    createRequest({
      oldInputs: { values },
      deployedValues: values,
      secrets: [["values", "db", "password"]],
      inputs: { values: { db: { host: "b" } }, valueYamlFiles: [] },
      ignoreChanges: ["valueYamlFiles"],
    }),
  );
  assert.deepEqual(request.inputs.data.values, { db: { password: "p", host: "b" } });
  assert.deepEqual(request.inputs.secrets, [["values", "db", "password"]]);
  assert.deepEqual(
    diffReleaseInputs(request).map(({ path }) => formatPath(path)),
    ["values.db.host"],
  );
});

test("a value from a failed upgrade is not attributed to an ignored file", () => {
  const request = createRequest({
    oldInputs: { values: {}, valueYamlFiles: [] },
    deployedValues: { level: "info", broken: true },
    inputs: { values: {}, valueYamlFiles: [] },
    ignoreChanges: ["valueYamlFiles"],
  });
  request.old.outputs = withStoredFileValues(request.old.outputs, { level: "info" });
  assert.deepEqual(restoreIgnoredValues(request).inputs.data.values, { level: "info" });
});

test("an ignored path under values keeps its deployed value when a file sets it", () => {
  const valueYamlFiles = [createAsset("edited")];
  const deployedValues = { image: { tag: "1" }, level: "info" };
  const values = { image: { tag: "2", digest: "d" }, level: "debug" };
  const restoreValues = (ignoredPath: string, newValues = values) =>
    restoreIgnoredValues(
      createRequest({
        oldInputs: { values, valueYamlFiles },
        deployedValues,
        inputs: { values: newValues, valueYamlFiles },
        ignoreChanges: [ignoredPath],
      }),
    ).inputs.data.values;
  assert.deepEqual(restoreValues("values.image.tag"), { image: { tag: "1", digest: "d" }, level: "debug" });
  assert.deepEqual(restoreValues("values.image.*"), { image: { tag: "1" }, level: "debug" });
  assert.deepEqual(restoreValues("values"), deployedValues);
  assert.equal(restoreValues("values.image.tag", UNKNOWN), UNKNOWN);
});

test("a change of the merged values is attributed to the files that changed", () => {
  const diffFiles = (oldFiles, newFiles, programValues, changedKey = "level") => {
    const oldInputs = oldFiles ? { valueYamlFiles: oldFiles.map(createAsset) } : {};
    const request = createRequest({ oldInputs, inputs: { valueYamlFiles: newFiles.map(createAsset) } });
    const changes = changedKey ? [{ path: ["values", changedKey], kind: "update" }] : [];
    return diffValueFiles(request, changes, programValues).map(({ path, kind }) => `${kind} ${formatPath(path)}`);
  };
  assert.deepEqual(diffFiles(["a", "b"], ["a", "c", "d"], {}), ["update valueYamlFiles[1]", "add valueYamlFiles[2]"]);
  assert.deepEqual(diffFiles(["a"], [], {}), ["delete valueYamlFiles[0]"]);
  assert.deepEqual(diffFiles(["a"], ["b"], {}, null), []);
  assert.deepEqual(diffFiles(undefined, ["a"], {}), ["add valueYamlFiles"]);
  assert.deepEqual(diffFiles(undefined, ["a"], { level: "debug" }), []);
});
