import assert from "node:assert/strict";
import { test } from "node:test";
import { getDeclaredChanges } from "../../../src/apply/changes.ts";
import { guardPlan, planChanges, planStateUpdate } from "../../../src/apply/plan.ts";
import { createObjectRules } from "../../../src/apply/replacement-rules.ts";
import { getBuiltInSchema } from "../../../src/schema/built-in.ts";
import { formatPath, parsePath, withAt } from "../../../src/util/path.ts";
import { UNKNOWN } from "../../../src/util/properties.ts";

const CALL = { urn: "", report: { info() {}, infoOnce() {}, warnOnce() {} } };
const ERROR = new Error("from the API server");
const createObject = (kind, fields, metadata = {}) => ({
  apiVersion: "v1",
  kind,
  metadata: { name: "a", namespace: "shop", labels: { tier: "web" }, ...metadata },
  ...fields,
});
const CONFIG_MAP = createObject("ConfigMap", { data: { a: "1" } });
const AUTONAMED = createObject("ConfigMap", { data: { a: "1" } }, { annotations: { "pulumi.com/autonamed": "true" } });
const PVC = createObject("PersistentVolumeClaim", { spec: { storageClassName: "gp3", volumeMode: "Block" } });
const SERVICE = createObject("Service", { spec: { ipFamilies: ["IPv4"], clusterIP: "None" } });

const accept = (result) => ({ outcome: "accepted", result, live: result });
const rejectAsImmutable = (path) => ({ outcome: "rejected", error: ERROR, immutablePaths: [parsePath(path)] });

/** Plans setting `path` of `object` to `value`. `dryRuns` has the API server's results; any other request fails. */
async function planEdit(object, path, value, { update, create = accept({}), settings = {} } = {}) {
  const inputs = withAt(object, parsePath(path), value);
  const options = { inputs, state: { object, applied: object, origin: "written" }, ignoreChanges: [] };
  const schema = await getBuiltInSchema(object);
  const store = {
    dryRunUpdate: async () => update ?? assert.fail("a dry run was made"),
    dryRunCreate: async () => create,
  };
  const changes = await getDeclaredChanges(object, options, schema);
  return {
    options,
    plan: await planChanges({ store, rules: createObjectRules(settings), schema }, changes, options, CALL),
  };
}

const changed = { update: { outcome: "accepted", result: { changed: true }, live: {} } };
const skipped = { update: { outcome: "skipped", reason: "" } };
for (const [title, action, object, path, value, options] of [
  ["an unchanged object", "none", CONFIG_MAP, "data.a", "1"],
  ["a label, without a dry run,", "update", CONFIG_MAP, "metadata.labels.tier", "api"],
  ["a new name, without a dry run,", "replace", CONFIG_MAP, "metadata.name", "b"],
  ["a value that the API server normalizes away", "none", PVC, "spec.volumeMode", "block", { update: accept(PVC) }],
  ["a named ConfigMap's data", "update", CONFIG_MAP, "data.a", "2", changed],
  ["an immutable ConfigMap's data", "replace", { ...CONFIG_MAP, immutable: true }, "data.a", "2"],
  ["an auto-named ConfigMap's data", "replace", AUTONAMED, "data.a", "2"],
  [
    "a mutable ConfigMap's data",
    "update",
    AUTONAMED,
    "data.a",
    "2",
    { ...changed, settings: { enableConfigMapMutable: true } },
  ],
  ["a listed field that the API server accepts", "update", PVC, "spec.storageClassName", "io2", changed],
  ["a listed field without a dry run", "replace", PVC, "spec.storageClassName", "io2", skipped],
  [
    "a stateless object's immutable field",
    "replace",
    SERVICE,
    "spec.ipFamilies",
    ["IPv6"],
    { update: rejectAsImmutable("spec.ipFamilies") },
  ],
  [
    "a PVC's unlisted immutable field",
    "update",
    PVC,
    "spec.volumeMode",
    "Filesystem",
    { update: rejectAsImmutable("spec") },
  ],
  ["the removal of a headless clusterIP", "replace", SERVICE, "spec.clusterIP", undefined],
]) {
  test(`the action for ${title} is ${action}`, async () => {
    const { plan } = await planEdit(object, path, value, options);
    assert.equal(plan.action, action);
    const replacing = plan.changes.filter(({ replaces }) => replaces).map((change) => formatPath(change.path));
    assert.equal(replacing.length, action === "replace" ? 1 : 0);
    for (const replacingPath of replacing) assert.ok(replacingPath.startsWith(path), replacingPath);
  });
}

test("a replacement that the API server would reject fails the plan", async () => {
  const dryRuns = { update: rejectAsImmutable("spec"), create: { outcome: "rejected", error: ERROR } };
  await assert.rejects(planEdit(PVC, "spec.storageClassName", "!", dryRuns), ERROR);
});

test("a dry run that fails as the write would is kept, to block the deletion", async () => {
  const update = { ...skipped.update, writeError: ERROR };
  assert.equal((await planEdit(PVC, "spec.storageClassName", "io2", { update })).plan.replacementCheck.error, ERROR);
});

async function guardEdit(value, error, secretPaths = []) {
  const { plan, options } = await planEdit(PVC, "spec.storageClassName", value, skipped);
  return guardPlan(plan, { checkPlan: async () => error }, { ...options, secretPaths });
}

test("a forbidden replacement becomes an update that carries the error", async () => {
  const { action, changes, dataLossError, forcingChange } = await guardEdit("io2", ERROR);
  assert.deepEqual([action, changes[0].replaces, dataLossError, forcingChange], ["update", false, ERROR, undefined]);
});

test("an allowed replacement names its cause, without secret values", async () => {
  assert.equal((await guardEdit("io2")).forcingChange, 'changing spec.storageClassName from "gp3" to "io2"');
  assert.equal((await guardEdit("io2", undefined, [["spec"]])).forcingChange, "changing spec.storageClassName");
});

test("a replacement for an unknown value is left to the update's guard", async () => {
  const { action, dataLossError } = await guardEdit(UNKNOWN, ERROR);
  assert.deepEqual([action, dataLossError], ["replace", undefined]);
});

test("the state alone is rewritten for a new secret, or to trim an import", async () => {
  const getAction = async (secrets, overrides = {}) => {
    const state = { object: CONFIG_MAP, applied: CONFIG_MAP, secrets: { object: [], applied: [] }, ...overrides };
    return (await planStateUpdate({ data: CONFIG_MAP, secrets }, state, CALL)).action;
  };
  assert.equal(await getAction([]), "none");
  assert.equal(await getAction([["data"]]), "record");
  assert.equal(await getAction([["data"]], { secrets: { object: [], applied: [["data"]] } }), "none");
  assert.equal(await getAction([], { origin: "imported", applied: { ...CONFIG_MAP, immutable: true } }), "record");
});
