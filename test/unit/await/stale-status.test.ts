import assert from "node:assert/strict";
import { test } from "node:test";
import { hasOnlyImageRestarts } from "../../../src/await/rules/pod.ts";
import { selectRule } from "../../../src/await/rules/select.ts";
import { applyGracePeriod } from "../../../src/await/rules/status.ts";

/** Builds a ready Pod. `containers` holds the desired image and the status of each container. */
function createPod(containers, { generation, observedGeneration, phase = "Running", annotations } = {}) {
  return {
    apiVersion: "v1",
    kind: "Pod",
    metadata: { name: "web", generation, annotations },
    spec: { containers: containers.map(([image], index) => ({ name: `c${index}`, image })) },
    status: {
      phase,
      conditions: [{ type: "Ready", status: "True", observedGeneration }],
      containerStatuses: containers.map(([, status], index) => ({ name: `c${index}`, ...status })),
    },
  };
}

async function getState(written, live = written, elapsedSeconds = 0) {
  const status = applyGracePeriod((await selectRule(live, {}, true)).computeStatus(live, { written }), elapsedSeconds);
  return status.warning ? "ready with a warning" : status.state;
}

const OUTDATED = ["app:2", { image: "docker.io/library/app:1" }];
const ALIASED = ["proxy:stable", { image: "docker.io/library/proxy:7" }];
const UNOBSERVED = { generation: 2, observedGeneration: 1 };
const OBSERVED = { generation: 2, observedGeneration: 2 };

for (const [image, status, expected] of [
  ["nginx", { image: "docker.io/library/nginx:latest" }, "ready"],
  ["index.docker.io/team/app:1", { image: "docker.io/team/app:1" }, "ready"],
  ["registry.test:5000/app", { image: "registry.test:5000/app:latest" }, "ready"],
  ["app:1@sha256:aa", { image: "sha256:cc", imageID: "docker.io/library/app@sha256:aa" }, "ready"],
  ["app:1@sha256:bb", { image: "docker.io/library/app:1", imageID: "docker.io/library/app@sha256:aa" }, "waiting"],
  ["app:1", { image: "registry.test/app:1" }, "waiting"],
  ["app", { image: "docker.io/library/app:1" }, "waiting"],
]) {
  test(`a Pod with image ${image} that reports ${status.image} is ${expected}`, async () => {
    assert.equal(await getState(createPod([[image, status]])), expected);
  });
}

test("a new observedGeneration with the old container's status is never ready", async () => {
  assert.equal(await getState(createPod([OUTDATED], UNOBSERVED), createPod([OUTDATED], OBSERVED), 600), "waiting");
});

test("without generations, an image mismatch becomes a warning after the grace period", async () => {
  const pod = createPod([OUTDATED]);
  assert.equal(await getState(pod, pod, 59), "waiting");
  assert.equal(await getState(pod, pod, 60), "ready with a warning");
});

test("a restart ends the wait, whichever tags the runtime reports", async () => {
  const restarted = ["app:2", { image: "docker.io/library/app:1", restartCount: 1 }];
  const written = createPod([ALIASED, OUTDATED], UNOBSERVED);
  assert.equal(await getState(written, createPod([ALIASED, restarted], OBSERVED)), "ready");
});

test("another tag is accepted for a Pod whose spec has never changed", async () => {
  assert.equal(await getState(createPod([ALIASED], { generation: 1 })), "ready");
  assert.equal(await getState({ ...createPod([ALIASED]), status: {} }, createPod([ALIASED])), "ready");
});

test("the image check covers sidecars and waitFor, but not init containers", async () => {
  const { spec, status, ...pod } = createPod([OUTDATED]);
  const withInitContainer = (restartPolicy) => ({
    ...pod,
    spec: { initContainers: [{ ...spec.containers[0], restartPolicy }] },
    status: { conditions: status.conditions, initContainerStatuses: status.containerStatuses },
  });
  assert.equal(await getState(withInitContainer("Always")), "waiting");
  assert.equal(await getState(withInitContainer(undefined)), "ready");
  const annotations = { "pulumi.com/waitFor": "condition=Ready" };
  assert.equal(await getState(createPod([OUTDATED], { annotations })), "waiting");
});

test("a completed Pod fails if its image has changed, and warns if that is uncertain", async () => {
  assert.equal(await getState(createPod([OUTDATED], { ...UNOBSERVED, phase: "Succeeded" })), "failed");
  assert.equal(await getState(createPod([OUTDATED], { phase: "Succeeded" })), "ready with a warning");
});

test("a Ready condition of an earlier generation does not count", async () => {
  const pod = createPod([], UNOBSERVED);
  assert.equal(await getState(pod), "waiting");
  assert.equal(await getState({ ...pod, kind: "Widget" }), "waiting");
});

test("an image change accounts for one restart", () => {
  const withRestarts = (restartCount) => createPod([["app:2", { image: "app:2", restartCount }]]);
  assert.equal(hasOnlyImageRestarts(createPod([OUTDATED]), withRestarts(1)), true);
  assert.equal(hasOnlyImageRestarts(createPod([OUTDATED]), withRestarts(2)), false);
  assert.equal(hasOnlyImageRestarts(withRestarts(0), withRestarts(1)), false);
});
