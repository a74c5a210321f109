import assert from "node:assert/strict";
import { test } from "node:test";
import * as fc from "fast-check";
import { diffObjects } from "../../../src/diff/compare.ts";
import { findDrift } from "../../../src/diff/drift.ts";
import { FieldManagerClassifier } from "../../../src/diff/field-managers.ts";
import { resolveFieldOwnership } from "../../../src/diff/field-ownership.ts";
import { LiveField } from "../../../src/diff/live-field.ts";
import { createMergePatch, mergeThreeWay } from "../../../src/diff/merge.ts";
import { getBuiltInSchema } from "../../../src/schema/built-in.ts";
import { isDeepEqual } from "../../../src/util/json.ts";
import { formatPath } from "../../../src/util/path.ts";
import { UNKNOWN } from "../../../src/util/properties.ts";

const container = (await getBuiltInSchema({ apiVersion: "v1", kind: "Pod" }))
  .getField("spec")
  .getField("containers")
  .getItems();
const listChanges = (before, after) =>
  diffObjects(before, after, container).map(({ kind, path }) => `${kind} ${formatPath(path)}`);
const buildEnv = (names: string) => ({ env: [...names].map((name) => ({ name })) });
const classifier = new FieldManagerClassifier("us");

/** Returns a live object whose `managedFields` has one applied entry for each key of `managers`. */
function buildLiveField(object, managers) {
  const managedFields = Object.entries(managers).map(([manager, fieldsV1]) => ({
    manager,
    operation: "Apply",
    fieldsV1,
  }));
  return LiveField.fromObject({ ...object, metadata: { managedFields } }, undefined);
}

test("lists: an insertion or deletion is one change each, and anything else is compared by index", () => {
  assert.deepEqual(listChanges(buildEnv("ab"), buildEnv("xayb")), ["add env[0]", "add env[2]"]);
  assert.deepEqual(listChanges(buildEnv("abc"), buildEnv("ac")), ["delete env[1]"]);
  assert.deepEqual(listChanges(buildEnv("ab"), buildEnv("ba")), ["update env[0].name", "update env[1].name"]);
  assert.deepEqual(listChanges({ args: ["a", "c"] }, { args: ["a", "b", "c"] }), ["add args[1]"]);
  assert.deepEqual(listChanges(buildEnv("a"), { env: [{ name: "x" }, { name: "a", value: "1" }] }), [
    "update env[0].name",
    "add env[1]",
  ]);
});

test("quantities compare by amount only where the schema has one, and an unknown always differs", () => {
  assert.deepEqual(
    listChanges({ resources: { limits: { memory: "2048Mi" } } }, { resources: { limits: { memory: "2Gi" } } }),
    [],
  );
  assert.deepEqual(listChanges({ image: "2048Mi" }, { image: "2Gi" }), ["update image"]);
  assert.deepEqual(listChanges({ image: UNKNOWN }, { image: UNKNOWN }), ["update image"]);
});

const values = fc.letrec((tie) => ({
  value: fc.oneof(
    { maxDepth: 3 },
    fc.constantFrom(1, 2, "a", false),
    fc.array(tie("value"), { maxLength: 3 }),
    tie("map"),
  ),
  map: fc.dictionary(fc.constantFrom("name", "env", "x"), tie("value"), { noNullPrototype: true }),
})).map;

test("every difference is reported, and each path is listed once", async () => {
  const property = fc.property(values, values, (before, after) => {
    const paths = diffObjects(before, after, container).map(({ path }) => formatPath(path));
    assert.equal(paths.length === 0, isDeepEqual(before, after));
    assert.equal(new Set(paths).size, paths.length);
  });
  await fc.assert(property, { seed: 1, numRuns: 3000 });
});

test("without other managers, a merge and its patch both produce the desired object", async () => {
  const applyPatch = (target, patch) => {
    if (typeof patch !== "object" || Array.isArray(patch)) return patch;
    const result = typeof target === "object" && !Array.isArray(target) ? { ...target } : {};
    for (const [key, value] of Object.entries(patch))
      value === null ? delete result[key] : Object.assign(result, { [key]: applyPatch(result[key], value) });
    return result;
  };
  const property = fc.property(values, values, (previous, desired) => {
    const { object } = mergeThreeWay({
      previous,
      desired,
      live: LiveField.fromObject(previous, undefined),
      classifier,
      omittedPaths: new Set(),
    });
    assert.deepEqual(object, desired);
    assert.deepEqual(applyPatch(previous, createMergePatch(previous, object)), desired);
  });
  await fc.assert(property, { seed: 1, numRuns: 2000 });
});

test("a merge keeps other managers' items after their predecessors, and matches items whose key is defaulted", () => {
  const [http, dns, injected] = [
    { port: 80, protocol: "TCP" },
    { port: 53, protocol: "UDP" },
    { port: 9, protocol: "TCP" },
  ];
  const buildItemFields = (port) => ({ [`k:${JSON.stringify(port)}`]: { ".": {} } });
  const live = buildLiveField(
    { ports: [http, injected, dns] },
    {
      us: { "f:ports": { ...buildItemFields(http), ...buildItemFields(dns) } },
      mesh: { "f:ports": buildItemFields(injected) },
    },
  );
  const { object } = mergeThreeWay({
    previous: { ports: [{ port: 80 }, dns] },
    desired: { ports: [dns, { port: 80 }] },
    live,
    classifier,
    omittedPaths: new Set(),
  });
  assert.deepEqual(object.ports, [dns, http, injected]);
});

test("an ignored part of an atomic list is sent with its live value", () => {
  const rules = [{ host: "ours", path: "/new" }];
  const live = buildLiveField({ rules: [{ host: "theirs", path: "/" }] }, { us: { "f:rules": {} } });
  const { body } = resolveFieldOwnership({
    previous: {},
    desired: { rules },
    live,
    classifier,
    ignoreChanges: [["rules", "*", "host"]],
    conflictPolicy: "manual",
  });
  assert.deepEqual(body, { rules: [{ host: "theirs", path: "/new" }] });
});

test("a key added manually to an atomic map is drift, since the next write would remove it", () => {
  const declared = { selector: { app: "web" } };
  const live = buildLiveField({ selector: { app: "web", track: "canary" } }, { "kubectl-edit": { "f:selector": {} } });
  const drift = findDrift({ declared, previous: declared, live, classifier, force: false });
  assert.deepEqual(
    [drift.declared, drift.drifted],
    [{ selector: { app: "web", track: "canary" } }, [{ field: "selector", managers: ["kubectl-edit"] }]],
  );
});

test("a new default inside an atomic list is not drift", () => {
  const declared = { rules: [{ port: 80 }] };
  const live = buildLiveField({ rules: [{ port: 80, protocol: "TCP" }] }, { us: { "f:rules": {} } });
  assert.deepEqual(findDrift({ declared, previous: declared, live, classifier, force: false }).declared, declared);
});

test("a key added to an atomic map takes the whole map from the resource's previous manager", () => {
  const previous = { selector: { app: "web" } };
  const live = buildLiveField(previous, { "pulumi-kubernetes": { "f:selector": {} } });
  const desired = { selector: { app: "web", track: "canary" } };
  const { body, force } = resolveFieldOwnership({
    previous,
    desired,
    live,
    classifier,
    ignoreChanges: [],
    conflictPolicy: "manual",
  });
  assert.deepEqual([body, force], [desired, true]);
});
