import assert from "node:assert/strict";
import { test } from "node:test";
import { getDriftedSecretPaths, getOutputSecretPaths } from "../../../src/apply/secret-paths.ts";
import { readState, writeState } from "../../../src/apply/state.ts";
import { generateNameSuffix } from "../../../src/resources/object/name-suffix.ts";
import { isSecretAt, toPlainProperties } from "../../../src/util/properties.ts";

/** As released. Every later release must open it: add a fixture for a new format, and never edit this one. */
const FORMAT_1 = {
  apiVersion: "v1",
  kind: "Thing",
  metadata: { name: "a", uid: "u" },
  spec: { x_kubernetes_list_type: "set" },
  script: "echo; ".repeat(200),
  __inputs: {
    apiVersion: "v1",
    kind: "Thing",
    metadata: { name: "a" },
    spec: { "x-kubernetes-list-type": "set" },
    script: "(as in the outputs)",
  },
  __initialApiVersion: "v1beta1",
  __fieldManager: "pulumi-kubernetes-0123abcd",
  __evenkeel: {
    format: 1,
    origin: "written",
    cluster: { server: "https://127.0.0.1:6443", ca: "c", uid: "k" },
    predecessors: ["pulumi-kubernetes-89abcdef"],
    edited: true,
    abridged: [["script"]],
  },
};

test("state of format 1 opens whole", () => {
  const secrets = [
    ["spec", "x_kubernetes_list_type"],
    ["__inputs", "spec"],
  ];
  const state = readState({ data: FORMAT_1, secrets });
  assert.deepEqual(state.object.spec, { "x-kubernetes-list-type": "set" });
  assert.equal(state.applied.script, FORMAT_1.script);
  assert.deepEqual(writeState(state, state.secrets), { data: FORMAT_1, secrets });
});

test("a large value that has drifted is stored as it was applied", () => {
  const state = readState(toPlainProperties(FORMAT_1));
  const drifted = writeState({ ...state, object: { ...state.object, script: "exit" } }, state.secrets);
  assert.equal(readState(drifted).applied.script, FORMAT_1.script);
});

test("state from a newer release is rejected", () => {
  assert.throws(() => readState(toPlainProperties({ ...FORMAT_1, __evenkeel: { format: 3 } })), /Upgrade Evenkeel/);
});

test("name suffixes are the Go provider's", () => {
  assert.deepEqual([new Uint8Array(32), Buffer.from("test seed")].map(generateNameSuffix), ["dd5306f8", "9c9d6286"]);
});

const declared = {
  data: { env: [{ name: "A" }, { name: "B", value: "state-canary" }] },
  secrets: [["env", 1, "value"]],
};

test("a secret stays secret where the API server copies it", () => {
  const data = { ...declared.data, status: { message: "cannot log in with state-canary", phase: "Failed" } };
  const outputs = { data, secrets: getOutputSecretPaths(data, declared) };
  assert.deepEqual(
    [
      ["env", 0],
      ["status", "message"],
      ["status", "phase"],
    ].map((path) => isSecretAt(outputs, path)),
    [true, true, false],
  );
});

test("a secret stays secret when drift moves its item and changes its value", () => {
  const data = { env: [{ name: "B", value: "rotated manually" }] };
  assert.ok(isSecretAt({ data, secrets: getDriftedSecretPaths(data, declared) }, ["env", 0, "value"]));
});
