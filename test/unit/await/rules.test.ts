import assert from "node:assert/strict";
import { test } from "node:test";
import { selectRule } from "../../../src/await/rules/select.ts";
import { applyGracePeriod } from "../../../src/await/rules/status.ts";

const GROUPS = { Deployment: "apps/", StatefulSet: "apps/", DaemonSet: "apps/", ReplicaSet: "apps/", Job: "batch/" };
const createObject = (kind, spec, status, metadata = {}) => ({
  apiVersion: `${GROUPS[kind] ?? ""}v1`,
  kind,
  metadata: { name: "a", generation: 2, ...metadata },
  spec,
  status: { observedGeneration: 2, ...status },
});
const createConditions = (type, status, reason = undefined) => ({ conditions: [{ type, status, reason }] });

async function formatStatus(live, related = {}, elapsedSeconds = 0) {
  const status = applyGracePeriod((await selectRule(live, {}, true)).computeStatus(live, related), elapsedSeconds);
  return `${status.state}: ${status.reason ?? status.warning ?? ""}`;
}

const THREE_REPLICAS = { replicas: 3 };
const createRollout = (replicas, updatedReplicas, availableReplicas) => ({
  replicas,
  updatedReplicas,
  availableReplicas,
});
const DEADLINE_EXCEEDED = createConditions("Progressing", "False", "ProgressDeadlineExceeded");
const createRevisions = (currentRevision, updateRevision) => ({
  ...THREE_REPLICAS,
  readyReplicas: 3,
  currentRevision,
  updateRevision,
});
const createPartitionSpec = (partition) => ({ ...THREE_REPLICAS, updateStrategy: { rollingUpdate: { partition } } });
const SCHEDULED_ON_TWO_NODES = {
  desiredNumberScheduled: 2,
  currentNumberScheduled: 2,
  updatedNumberScheduled: 2,
  numberReady: 2,
};
const FAILURE_TARGET = createConditions("FailureTarget", "True", "DeadlineExceeded");
const TERMINATING = { deletionTimestamp: "2026-01-01T00:00:00Z" };

for (const [kind, spec, status, expected, metadata] of [
  ["Deployment", THREE_REPLICAS, createRollout(3, 3, 3), /^ready: $/],
  [
    "Deployment",
    THREE_REPLICAS,
    { ...createRollout(3, 3, 3), observedGeneration: 1 },
    /^waiting: .*not observed the latest generation/,
  ],
  ["Deployment", THREE_REPLICAS, createRollout(3, 0, 3), /^waiting: 0 of 3 Pods are updated and available/],
  ["Deployment", THREE_REPLICAS, createRollout(4, 3, 3), /^waiting: 2 of 3/],
  ["Deployment", THREE_REPLICAS, createRollout(4, 3, 4), /^waiting: 1 old Pod must still terminate/],
  ["Deployment", THREE_REPLICAS, { ...createRollout(3, 3, 3), ...createConditions("Available", "False") }, /^waiting/],
  [
    "Deployment",
    THREE_REPLICAS,
    { ...createRollout(3, 3, 1), ...DEADLINE_EXCEEDED },
    /^failed: ProgressDeadlineExceeded.*1 of 3/,
  ],
  ["Deployment", THREE_REPLICAS, { ...DEADLINE_EXCEEDED, observedGeneration: 1 }, /^waiting/],
  [
    "Deployment",
    { ...THREE_REPLICAS, paused: true },
    { ...createRollout(3, 0, 3), ...DEADLINE_EXCEEDED },
    /^ready: is paused/,
  ],
  ["Deployment", { replicas: 0 }, createRollout(1, 1, 1), /^waiting/],
  ["Deployment", THREE_REPLICAS, createRollout(3, 3, 3), /^failed: it is being deleted/, TERMINATING],
  ["StatefulSet", THREE_REPLICAS, { ...createRevisions("a", "a"), currentReplicas: 3 }, /^ready: $/],
  [
    "StatefulSet",
    THREE_REPLICAS,
    { ...createRevisions("a", "a"), currentReplicas: 2 },
    /^waiting: 2 of 3 Pods are updated/,
  ],
  ["StatefulSet", THREE_REPLICAS, { ...createRevisions("a", "b"), updatedReplicas: 3 }, /^waiting: revision b/],
  ["StatefulSet", createPartitionSpec(2), createRevisions("a", "b"), /^waiting: 0 of 1 Pod is updated/],
  ["StatefulSet", createPartitionSpec(2), { ...createRevisions("a", "b"), updatedReplicas: 1 }, /^ready: $/],
  ["StatefulSet", createPartitionSpec(9), createRevisions("a", "b"), /^ready: $/],
  ["StatefulSet", { replicas: 0 }, { currentRevision: "a", updateRevision: "b" }, /^ready: $/],
  ["DaemonSet", {}, SCHEDULED_ON_TWO_NODES, /^waiting: 0 of 2 Pods are available/],
  [
    "DaemonSet",
    {},
    { ...SCHEDULED_ON_TWO_NODES, numberAvailable: 2, updatedNumberScheduled: 1 },
    /^waiting: 1 of 2 Pods are updated/,
  ],
  ["DaemonSet", {}, { desiredNumberScheduled: 0 }, /^ready: $/],
  ["ReplicaSet", THREE_REPLICAS, { ...THREE_REPLICAS, readyReplicas: 3, availableReplicas: 2 }, /^waiting: 2 of 3/],
  ["Job", {}, { startTime: "t", active: 1, failed: 2 }, /^waiting: .*1 active, 0 succeeded, 2 failed/],
  ["Job", {}, { ...FAILURE_TARGET, terminating: 1 }, /^failed: DeadlineExceeded/],
  ["Job", {}, FAILURE_TARGET, /^waiting/],
  ["Job", {}, createConditions("Complete", "True"), /^ready: $/, TERMINATING],
  ["Job", { suspend: true }, {}, /^ready: is suspended/],
  ["Job", { suspend: true }, {}, /^waiting: it is suspended/, { labels: { "kueue.x-k8s.io/queue-name": "gpu" } }],
  ["Pod", {}, { phase: "Pending", ...createConditions("PodScheduled", "False", "Unschedulable") }, /^waiting/],
  ["Pod", { nodeName: "n" }, { phase: "Failed", reason: "Evicted" }, /^failed: .*Evicted/],
  ["Service", { type: "ExternalName", selector: { a: "b" } }, {}, /^ready: $/],
  ["Service", { type: "LoadBalancer" }, {}, /^waiting: .*address/],
  ["PersistentVolume", {}, { phase: "Released" }, /^waiting/],
  ["PersistentVolume", {}, { phase: "Failed" }, /^failed/],
  ["PersistentVolumeClaim", { volumeName: "v" }, { phase: "Lost" }, /^failed: it has lost its PersistentVolume v/],
  ["ResourceQuota", { hard: { pods: "2" } }, { hard: { pods: "1" } }, /^waiting/],
  ["Widget", {}, {}, /^ready: $/],
  ["Widget", {}, { observedGeneration: 1 }, /^waiting/],
  ["Widget", {}, createConditions("Stalled", "True", "NoCredentials"), /^waiting: .*NoCredentials/],
  ["Widget", {}, createConditions("Ready", "Unknown"), /^waiting/],
]) {
  test(`${kind} ${JSON.stringify({ spec, status, metadata })}`, async () => {
    assert.match(await formatStatus(createObject(kind, spec, status, metadata)), expected);
  });
}

test("ProgressDeadlineExceeded from before the write fails only after another full deadline", async () => {
  const live = createObject("Deployment", { progressDeadlineSeconds: 30 }, DEADLINE_EXCEEDED);
  assert.match(await formatStatus(live, { written: live }, 29), /^waiting/);
  assert.match(await formatStatus(live, { written: live }, 30), /^failed: ProgressDeadlineExceeded/);
});

test("a Job that a controller suspended is awaited", async () => {
  assert.match(
    await formatStatus(createObject("Job", { suspend: true }), { inputs: createObject("Job", {}) }),
    /^waiting/,
  );
});

test("a Service waits a grace period for Pods without an address, and until the timeout for unready Pods", async () => {
  const live = createObject("Service", { selector: { app: "web" } });
  const endpoints = { readyTargets: new Set(), allTargets: new Set() };
  assert.match(await formatStatus(live, { endpoints }), /^ready/);
  assert.match(await formatStatus(live, { endpoints, expectsPods: true }, 9), /^waiting/);
  assert.match(await formatStatus(live, { endpoints, expectsPods: true }, 10), /^ready/);
  const unready = { ...endpoints, allTargets: new Set(["a", "b"]) };
  assert.match(await formatStatus(live, { endpoints: unready }, 600), /^waiting: 0 of 2 Pods are ready/);
});

test("skipAwait overrides waitFor, which overrides the built-in rule; other kinds are not awaited", async () => {
  const annotations = { "pulumi.com/waitFor": "jsonpath={.spec}" };
  const live = createObject("Deployment", THREE_REPLICAS, {}, { annotations });
  assert.equal(await selectRule(live, { metadata: { annotations: { "pulumi.com/skipAwait": "true" } } }), undefined);
  assert.match(await formatStatus(live), /^ready/);
  assert.equal(await selectRule(createObject("Widget"), {}, false), undefined);
  assert.equal(
    await selectRule({ ...createObject("Service"), apiVersion: "serving.knative.dev/v1" }, {}, false),
    undefined,
  );
});
