import assert from "node:assert/strict";
import { test } from "node:test";
import { findLastReadyInputs } from "../../../src/apply/rollback/last-ready.ts";
import { findLiveVersion } from "../../../src/apply/rollback/live-version.ts";
import { buildRollbackInputs, rollBackWorkload } from "../../../src/apply/rollback/roll-back.ts";
import { isStuckPod } from "../../../src/apply/rollback/stuck-pods.ts";
import { readState, toOutputs } from "../../../src/apply/state.ts";
import { ProviderError } from "../../../src/util/provider-error.ts";

function buildDeployment(container, availableReplicas?: number) {
  const spec = { template: { spec: { containers: [{ name: "app", ...container }] } } };
  const status = { observedGeneration: 1, replicas: 1, updatedReplicas: 1, availableReplicas };
  const metadata = { name: "web", generation: 1 };
  return {
    apiVersion: "apps/v1",
    kind: "Deployment",
    metadata,
    spec,
    ...(availableReplicas !== undefined && { status }),
  };
}

const toProperties = (image: string) => ({ data: buildDeployment({ image }), secrets: [] });

test("the live version is told from one that only lacks a field, in either order", async () => {
  const [small, large] = [{ image: "app" }, { image: "app", env: [{ name: "A", value: "1" }] }];
  const versions = [buildDeployment(small), buildDeployment(large)];
  for (const [index, container] of [small, large].entries()) {
    const live = buildDeployment({ ...container, imagePullPolicy: "Always" });
    assert.equal(await findLiveVersion(live, versions), versions[index]);
    assert.equal(await findLiveVersion(live, versions.toReversed()), versions[index]);
  }
});

test("a failed update counts as ready only if it is live and has become ready since", async () => {
  const [lastReady, applied] = [toProperties("app:1"), toProperties("app:2")];
  const find = (state, image, availableCount) =>
    findLastReadyInputs(state, applied, buildDeployment({ image }, availableCount));
  assert.equal(await find({ lastReady }, "app:2", 0), lastReady);
  assert.equal(await find({ lastReady }, "app:1", 1), lastReady);
  assert.equal(await find({ lastReady }, "app:2", 1), applied);
  assert.equal(await find({ lastReady: "none" }, "app:2", 0), "none");
  assert.equal(await find({ lastReady: "none" }, "app:2", 1), applied);
});

test("the last ready inputs are stored with their secrets, and with those that the program has added since", () => {
  const [earlierPath, laterPath] = [
    ["spec", "template"],
    ["metadata", "name"],
  ];
  const lastReady = { ...toProperties("app:1"), secrets: [earlierPath] };
  const inputs = { ...toProperties("app:2"), secrets: [laterPath] };
  const stored = readState(toOutputs({ object: inputs.data, applied: inputs.data, lastReady }, inputs)).lastReady;
  assert.deepEqual(stored.data, lastReady.data);
  assert.deepEqual(new Set(stored.secrets.map(String)), new Set([earlierPath, laterPath].map(String)));
});

test("a rollback does not scale down a StatefulSet whose PVCs that would delete", () => {
  const build = (replicas, whenScaled) => ({
    apiVersion: "apps/v1",
    kind: "StatefulSet",
    spec: { replicas, volumeClaimTemplates: [{}], persistentVolumeClaimRetentionPolicy: { whenScaled } },
  });
  assert.equal(buildRollbackInputs(build(1, "Delete"), build(3, "Retain")).spec.replicas, 3);
  assert.equal(buildRollbackInputs(build(1, "Retain"), build(3, "Retain")).spec.replicas, 1);
});

test("only an unready Pod of the StatefulSet with an abandoned revision is stuck", () => {
  const statefulSet = {
    metadata: { uid: "set" },
    spec: { updateStrategy: { rollingUpdate: { partition: 1 } } },
    status: { currentRevision: "old", updateRevision: "new" },
  };
  const isStuck = (name, revision, { status = "False", uid = "set" } = {}) => {
    const metadata = { name, labels: { "controller-revision-hash": revision }, ownerReferences: [{ uid }] };
    return isStuckPod({ metadata, status: { conditions: [{ type: "Ready", status }] } }, statefulSet);
  };
  assert.equal(isStuck("db-1", "failed"), true);
  assert.equal(isStuck("db-1", "failed", { status: "True" }), false);
  assert.equal(isStuck("db-1", "failed", { uid: "other" }), false);
  assert.equal(isStuck("db-1", "new"), false);
  assert.equal(isStuck("db-0", "old"), false);
});

test("the outcome says when there is no spec to return to, and when the rollback fails", async () => {
  const call = { signal: new AbortController().signal, report: { status() {} } };
  const failedInputs = buildDeployment({ image: "crash" });
  const write = () => Promise.reject(new ProviderError("it was denied.", { code: "Forbidden" }));
  const rollBack = (readyInputs) =>
    rollBackWorkload({}, { failedInputs, readyInputs, live: failedInputs, write }, call);
  assert.match(await rollBack(undefined), /no earlier spec that was ready/);
  assert.match(await rollBack(failedInputs), /no earlier spec that was ready/);
  assert.equal(
    await rollBack(buildDeployment({ image: "app" })),
    "The rollback of Deployment web failed too: it was denied.",
  );
});
