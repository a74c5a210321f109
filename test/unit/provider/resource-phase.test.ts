import assert from "node:assert/strict";
import { test } from "node:test";
import { DeploymentState } from "../../../src/provider/deployment-state.ts";
import { isChecked, isReplaced } from "../../../src/provider/resource-phase.ts";

const OBJECT = { apiVersion: "v1", kind: "ConfigMap", metadata: { name: "settings" } };
const STATE = { object: OBJECT, applied: OBJECT };
const PLAN = { action: "update", changes: [] };
const EVENTS = {
  refresh: { type: "read", isImport: false },
  import: { type: "read", isImport: true },
  "check-new": { type: "check", existing: undefined, desired: OBJECT },
  "check-old": { type: "check", existing: OBJECT, desired: OBJECT },
  "diff-none": { type: "diff", plan: { action: "none", changes: [] }, state: STATE },
  diff: { type: "diff", plan: PLAN, state: STATE },
  "dependent-diff": { type: "dependent-diff", recorded: OBJECT },
  "provider-change": { type: "provider-change", formerCluster: "former" },
  update: { type: "update" },
};

function dispatchAll(calls: string, deployment = new DeploymentState(), urn = "a") {
  for (const name of calls.split(" ").filter(Boolean)) deployment.dispatch(urn, EVENTS[name]);
  return deployment.getPhase(urn);
}

for (const [operation, calls, expected, checked, replaced] of [
  ["a destroy", "", { name: "unchecked" }, false, false],
  ["a refresh", "refresh", { name: "unchecked", isImported: false }, false, false],
  ["a refresh that runs the program", "check-old refresh", { name: "unchecked" }, false, false],
  ["a create", "check-new", { name: "checked", existing: undefined }, true, false],
  ["a repeated check of a new resource", "check-new check-new", { name: "checked" }, true, false],
  ["a no-op", "check-old diff-none", { name: "planned", state: undefined }, true, false],
  ["a planned update", "refresh check-old diff", { name: "planned", plan: PLAN, state: STATE }, true, false],
  ["an update", "check-old diff update", { name: "updated", plan: undefined }, true, false],
  ["an import", "import check-old", { name: "checked", isImported: true }, true, false],
  ["a replacement", "check-old diff check-new", { name: "replacing", plan: PLAN, state: STATE }, true, true],
  ["a replacement that skips Diff", "check-old check-new", { name: "replacing", plan: undefined }, true, true],
  ["a change of provider", "check-old provider-change", { name: "checked", formerCluster: "former" }, true, false],
  ["a move to another cluster", "check-old provider-change check-new", { name: "replacing" }, true, true],
  ["a dependent's deletion", "dependent-diff", { name: "deleted-as-dependent", recorded: OBJECT }, false, true],
  ["a dependent's creation", "dependent-diff check-new", { name: "replacing" }, true, true],
]) {
  test(`the calls of ${operation} lead to the phase ${expected.name}`, () => {
    const phase = dispatchAll(calls);
    assert.deepEqual(Object.fromEntries(Object.keys(expected).map((key) => [key, phase[key]])), expected);
    assert.deepEqual([isChecked(phase), isReplaced(phase)], [checked, replaced]);
  });
}

for (const [event, act] of Object.entries({
  "its first write": (deployment) => deployment.recordWrite("a", false),
  "another resource's Check": (deployment) => dispatchAll("check-old", deployment, "b"),
})) {
  test(`a replacement is the cause of dependent diffs until ${event}`, () => {
    const deployment = new DeploymentState();
    dispatchAll("check-old diff check-new", deployment);
    deployment.recordWrite("unrelated", false);
    assert.equal(deployment.replacedRef.name, "settings");
    act(deployment);
    assert.equal(deployment.replacedRef, undefined);
  });
}
