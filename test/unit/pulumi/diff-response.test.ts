import assert from "node:assert/strict";
import { test } from "node:test";
import { DiffResponse } from "../../../src/pulumi/messages.ts";
import { encodeDiffResponse } from "../../../src/pulumi/server.ts";

function listShownPaths(diff) {
  return [...DiffResponse.decode(encodeDiffResponse({ changed: true, ...diff })).detailedDiff.keys()];
}

test("a diff shows its reason only if no input has changed, and never an internal key", () => {
  const [internal, spec] = ["__inputs", "spec"].map((name) => ({ path: [name], kind: "update" }));
  assert.deepEqual(listShownPaths({ properties: [internal, spec], reason: "release status" }), ["spec"]);
  assert.match(String(listShownPaths({ properties: [], reason: "release status" })), /release status/);
  assert.match(String(listShownPaths({ properties: [internal] })), /stored state/);
});
