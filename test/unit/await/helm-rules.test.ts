import assert from "node:assert/strict";
import { test } from "node:test";
import { selectHookRule, selectReleaseRule } from "../../../src/await/rules/helm.ts";

const GROUPS = {
  Deployment: "apps/",
  StatefulSet: "apps/",
  DaemonSet: "apps/",
  ReplicaSet: "apps/",
  Job: "batch/",
  Ingress: "networking.k8s.io/",
  CustomResourceDefinition: "apiextensions.k8s.io/",
};
const createObject = (kind, spec, status = {}) => ({
  apiVersion: `${GROUPS[kind] ?? ""}v1`,
  kind,
  metadata: { name: "a", generation: 2 },
  spec,
  status: { observedGeneration: 2, ...status },
});
const createConditions = (type, status, reason = undefined) => ({ conditions: [{ type, status, reason }] });
const getState = (live, related = {}) => selectReleaseRule(live, true)(live, related).state;
const createRollingSpec = (replicas, maxUnavailable, maxSurge = "25%") => ({
  replicas,
  strategy: { rollingUpdate: { maxUnavailable, maxSurge } },
});
const createCounts = (replicas, updatedReplicas, readyReplicas) => ({ replicas, updatedReplicas, readyReplicas });
const createDaemonSetCounts = (updatedNumberScheduled, numberReady) => ({
  desiredNumberScheduled: 3,
  updatedNumberScheduled,
  numberReady,
});
const ON_DELETE = { replicas: 2, updateStrategy: { type: "OnDelete" } };
const PARTITIONED = { replicas: 3, updateStrategy: { rollingUpdate: { partition: 2 } } };
const TEN_PERCENT = { updateStrategy: { rollingUpdate: { maxUnavailable: "10%" } } };
const ROLLING_OUT = { currentRevision: "1", updateRevision: "2" };
const PAST_DEADLINE = createConditions("Progressing", "False", "ProgressDeadlineExceeded");

const CASES = [
  ["Deployment", "within maxUnavailable", createRollingSpec(4, "25%"), createCounts(4, 4, 3), "ready"],
  ["Deployment", "whose maxUnavailable rounds down", createRollingSpec(3, "25%"), createCounts(3, 3, 2), "waiting"],
  [
    "Deployment",
    "with neither surge nor unavailability",
    createRollingSpec(2, "1%", "0%"),
    createCounts(2, 2, 1),
    "ready",
  ],
  ["Deployment", "whose only Pod may be unavailable", createRollingSpec(1, 1), createCounts(1, 1, 0), "ready"],
  ["Deployment", "with only old ready Pods", createRollingSpec(1, "25%"), createCounts(2, 1, 1), "waiting"],
  ["Deployment", "with the strategy Recreate", { replicas: 4 }, createCounts(4, 4, 3), "waiting"],
  ["Deployment", "with a stale status", { replicas: 0 }, { observedGeneration: 1 }, "waiting"],
  ["Deployment", "that is paused", { paused: true }, { observedGeneration: 1 }, "ready"],
  ["Deployment", "past its deadline", {}, PAST_DEADLINE, "failed"],
  ["StatefulSet", "with OnDelete", ON_DELETE, {}, "ready"],
  ["StatefulSet", "updated up to its partition", PARTITIONED, { ...createCounts(3, 1, 3), ...ROLLING_OUT }, "ready"],
  ["StatefulSet", "not updated up to its partition", PARTITIONED, createCounts(3, 0, 3), "waiting"],
  ["StatefulSet", "whose revision is not current", {}, { ...createCounts(1, 1, 1), ...ROLLING_OUT }, "waiting"],
  ["StatefulSet", "that is scaling down", {}, createCounts(2, 2, 2), "waiting"],
  ["DaemonSet", "with OnDelete", ON_DELETE, createDaemonSetCounts(0, 0), "ready"],
  ["DaemonSet", "whose maxUnavailable rounds up", TEN_PERCENT, createDaemonSetCounts(3, 2), "ready"],
  ["DaemonSet", "beyond maxUnavailable", TEN_PERCENT, createDaemonSetCounts(3, 1), "waiting"],
  ["DaemonSet", "with an old Pod", TEN_PERCENT, createDaemonSetCounts(2, 3), "waiting"],
  ["ReplicaSet", "whose status has no Pods yet", {}, {}, "waiting"],
  ["ReplicationController", "that cannot create Pods", {}, createConditions("ReplicaFailure", "True"), "ready"],
  ["Job", "without completions", { parallelism: 2 }, {}, "ready"],
  ["Job", "with its completions", { completions: 2 }, { succeeded: 2 }, "ready"],
  ["Job", "that is suspended", { completions: 1, suspend: true }, {}, "waiting"],
  ["Job", "with the condition Failed", { completions: 1 }, createConditions("Failed", "True"), "failed"],
  ["Pod", "with the condition Ready", {}, createConditions("Ready", "True"), "ready"],
  ["Pod", "that has completed", {}, { phase: "Succeeded" }, "failed"],
  ["PersistentVolumeClaim", "that is not bound", {}, { phase: "Pending" }, "waiting"],
  ["Service", "without endpoints", { selector: { app: "a" } }, {}, "ready"],
  ["Service", "without a load balancer address", { type: "LoadBalancer" }, {}, "waiting"],
  ["Service", "with externalIPs", { type: "LoadBalancer", externalIPs: ["192.0.2.1"] }, {}, "ready"],
  ["CustomResourceDefinition", "that is not established", {}, {}, "waiting"],
  ["CustomResourceDefinition", "with a name conflict", {}, createConditions("NamesAccepted", "False"), "ready"],
];

for (const [kind, description, spec, status, expected] of CASES) {
  test(`a release's ${kind} ${description} is ${expected}`, () => {
    assert.equal(getState(createObject(kind, spec, status)), expected);
  });
}

test("a progress deadline that passed before the wait does not end it", () => {
  const live = createObject("Deployment", {}, PAST_DEADLINE);
  assert.deepEqual(selectReleaseRule(live, false)(live, { written: live }), {
    state: "waiting",
    reason: "0 of 1 Pod is ready",
    hint: undefined,
  });
});

test("a release does not wait for an Ingress, or for a Job without waitForJobs", () => {
  assert.equal(selectReleaseRule(createObject("Ingress", {}), true), undefined);
  assert.equal(selectReleaseRule(createObject("Job", {}), false), undefined);
});

test("a hook Pod is awaited until it terminates, and a hook Deployment is not awaited", () => {
  const pod = createObject("Pod", {}, { phase: "Running", ...createConditions("Ready", "True") });
  assert.equal(selectHookRule(pod)(pod, {}).state, "waiting");
  assert.equal(selectHookRule(createObject("Deployment", {})), undefined);
});
