import assert from "node:assert/strict";
import { test } from "node:test";
import { diffReleaseInputs } from "../../../../src/resources/release/diff.ts";
import {
  getStoredCluster,
  getStoredDrift,
  getStoredInputs,
  getStoredStatus,
} from "../../../../src/resources/release/state.ts";
import { toPlainProperties } from "../../../../src/util/properties.ts";

const INPUTS = { name: "web", namespace: "shop", chart: "./web", version: "1.0.0", values: { replicas: 2 } };

/** As released. Every later release must open it: add a fixture for a new format, and never edit this one. */
const FORMAT_1 = {
  ...INPUTS,
  status: { name: "web", namespace: "shop", revision: 3, status: "deployed", chart: "web", version: "1.0.0" },
  resourceNames: { "Deployment.apps/apps/v1": ["web"] },
  __inputs: { ...INPUTS, checksum: "sha256:0123" },
  __cluster: { server: "https://127.0.0.1:6443", ca: "c", uid: "k" },
  __deployedAt: "2027-01-01T00:00:00.123456789Z",
  __drift: ["Deployment shop/web has been deleted."],
};

test("a release's state of format 1 opens whole", () => {
  const old = { id: "shop/web", inputs: toPlainProperties({}), outputs: toPlainProperties(FORMAT_1) };
  assert.deepEqual(getStoredInputs(old).data, FORMAT_1.__inputs);
  assert.deepEqual(getStoredStatus(old), { revision: 3, status: "deployed", deployedAt: FORMAT_1.__deployedAt });
  assert.deepEqual([getStoredCluster(old), getStoredDrift(old)], [FORMAT_1.__cluster, FORMAT_1.__drift]);
  assert.deepEqual(diffReleaseInputs({ old, inputs: toPlainProperties(INPUTS), ignoreChanges: [] }), []);
});
