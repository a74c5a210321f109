import assert from "node:assert/strict";
import { test } from "node:test";
import { addDataWrite, EMPTY_HISTORY, refreshChangeTimes } from "../../../src/apply/change-times.ts";
import { findConfigurationReads, mentionsSource } from "../../../src/kinds/configuration-reads.ts";
import { findStaleTime } from "../../../src/provider/restart-registry.ts";

const SETTINGS = { apiVersion: "v1", kind: "ConfigMap", name: "settings", namespace: "shop" };
const WEB = { apiVersion: "apps/v1", kind: "Deployment", name: "web", namespace: "shop" };
const ITEMS = [
  { key: "level", path: "conf/level.txt" },
  { key: "region", path: "region.txt" },
];

const buildWorkload = (container, volume = {}) => ({
  ...WEB,
  spec: { template: { spec: { containers: [container], volumes: [{ name: "files", ...volume }] } } },
});
const buildMounting = (mount, volume = { configMap: { name: "settings" } }) =>
  buildWorkload({ volumeMounts: [{ name: "files", ...mount }] }, volume);
const buildKeyRef = (key, field = "configMapKeyRef") =>
  buildWorkload({ env: [{ valueFrom: { [field]: { name: "settings", key } } }] });

/** Whether `workload` is stale after a change of the key `level`. */
function isStale(workload, { takesOutputs = false, source = {}, rolloutTime = 10 } = {}) {
  const mentions = ({ ref }) => mentionsSource(workload, ref, "source-uid");
  const consumer = { ref: WEB, reads: findConfigurationReads(workload), rolloutTime, mentions };
  const history = { keys: [["level", 20]], workloads: [] };
  return findStaleTime(consumer, { ref: SETTINGS, status: "changed", history, ...source }, takesOutputs) === 20;
}

const withItems = { configMap: { name: "settings", items: ITEMS } };
for (const [title, workload, expectedForLiteral, expectedForOutput] of [
  ["envFrom", buildWorkload({ envFrom: [{ configMapRef: { name: "settings" } }] }), true, true],
  ["env with the changed key", buildKeyRef("level"), true, true],
  ["env with another key", buildKeyRef("region"), false, false],
  ["env from a Secret of the same name", buildKeyRef("level", "secretKeyRef"), false, false],
  ["a volume", buildMounting({}), false, true],
  ["a volume that no container mounts", buildWorkload({}, { configMap: { name: "settings" } }), false, false],
  ["a volume of other items", buildMounting({}, { configMap: { name: "settings", items: [ITEMS[1]] } }), false, false],
  ["a subPath of the changed key", buildMounting({ subPath: "./level" }), true, true],
  ["a subPath of another key", buildMounting({ subPath: "region" }), false, false],
  ["a subPathExpr", buildMounting({ subPathExpr: "$(FILE)" }), true, true],
  ["a subPath of the item's directory", buildMounting({ subPath: "conf" }, withItems), true, true],
  ["a subPath of another item", buildMounting({ subPath: "region.txt" }, withItems), false, false],
  [
    "a projected subPath",
    buildMounting({ subPath: "conf/level.txt" }, { projected: { sources: [withItems] } }),
    true,
    true,
  ],
  ["the name in an argument", buildWorkload({ args: ["--configmap=settings"] }), false, true],
  ["the UID in a variable", buildWorkload({ env: [{ value: "source-uid" }] }), false, true],
]) {
  test(`a workload with ${title} is stale: ${expectedForLiteral} for a literal, ${expectedForOutput} for an output`, () => {
    assert.equal(isStale(workload), expectedForLiteral);
    assert.equal(isStale(workload, { takesOutputs: true }), expectedForOutput);
  });
}

test("a volume of an immutable source is stale", () => {
  assert.equal(isStale(buildMounting({}), { source: { isImmutable: true } }), true);
});

test("a workload is not stale after a rollout or a recorded restart, or in another namespace", () => {
  const workload = buildKeyRef("level");
  const history = { keys: [["level", 20]], workloads: [["Deployment.apps shop/web", 20]] };
  assert.equal(isStale(workload, { rolloutTime: 20 }), false);
  assert.equal(isStale(workload, { source: { history } }), false);
  assert.equal(isStale(workload, { source: { ref: { ...SETTINGS, namespace: "other" } } }), false);
});

test("the history omits the key names of a ConfigMap whose data is secret as a whole", () => {
  const write = { object: SETTINGS, secretPaths: [["data"]], keys: ["customer-name"] };
  const { keys } = addDataWrite(EMPTY_HISTORY, write);
  assert.doesNotMatch(JSON.stringify(keys), /customer-name/);
  const history = { keys: [[keys[0][0], 20]], workloads: [] };
  assert.equal(isStale(buildKeyRef("customer-name"), { source: { history } }), true);
});

test("a refresh dates new data only if the resource's own field manager wrote it", () => {
  const time = "2030-01-01T00:00:00Z";
  const object = { ...SETTINGS, data: { level: "info" } };
  const state = { object, applied: object, fieldManager: "own", secrets: { applied: [] } };
  const buildLive = (manager) => ({
    ...SETTINGS,
    data: { level: "debug" },
    metadata: { managedFields: [{ manager, time, fieldsV1: { "f:data": { "f:level": {} } } }] },
  });
  assert.deepEqual(refreshChangeTimes(state, buildLive("own")).dataHistory.keys, [["level", Date.parse(time)]]);
  assert.deepEqual(refreshChangeTimes(state, buildLive("kubectl-edit")), {});
});
