import assert from "node:assert/strict";
import { test } from "node:test";
import {
  getPropagationPolicy,
  getTimeoutSeconds,
  skipsDeletionWait,
  validateAwaitAnnotations,
} from "../../../src/await/annotations.ts";
import { UNKNOWN } from "../../../src/util/properties.ts";

function createInputs(values, apiVersion = "v1", kind = "ConfigMap") {
  const annotations = Object.fromEntries(Object.entries(values).map(([name, value]) => [`pulumi.com/${name}`, value]));
  return { apiVersion, kind, metadata: { name: "a", annotations } };
}

async function collectWarnings(object) {
  const warnings = [];
  await validateAwaitAnnotations(object, { warn: (_code, message) => warnings.push(message) });
  return warnings;
}

test("customTimeouts overrides the timeoutSeconds annotation, which overrides the default", () => {
  assert.equal(getTimeoutSeconds(createInputs({ timeoutSeconds: "30" }), 5), 5);
  assert.equal(getTimeoutSeconds(createInputs({ timeoutSeconds: "30" }), undefined), 30);
  assert.equal(getTimeoutSeconds(createInputs({ timeoutSeconds: "5m" }), undefined), 600);
});

test("the propagation policy is case-insensitive, and defaults to Foreground", () => {
  const policies = ["ORPHAN", "background", "orphaned", ""].map((name) => ({
    ...createInputs({ deletionPropagationPolicy: name }),
    kind: "Pod",
  }));
  assert.deepEqual(policies.map(getPropagationPolicy), ["Orphan", "Background", "Foreground", "Foreground"]);
});

test("a kind that owns no workload is deleted in the background, unless its annotation says otherwise", () => {
  const configMap = { apiVersion: "v1", kind: "ConfigMap" };
  const annotated = { ...createInputs({ deletionPropagationPolicy: "foreground" }), ...configMap };
  const custom = { apiVersion: "example.com/v1", kind: "Service" };
  assert.deepEqual([configMap, annotated, custom].map(getPropagationPolicy), [
    "Background",
    "Foreground",
    "Foreground",
  ]);
});

test("skipAwait skips the wait for deletion only for workloads", () => {
  assert.equal(skipsDeletionWait(createInputs({ skipAwait: "true" }, "apps/v1", "Deployment")), true);
  assert.equal(skipsDeletionWait(createInputs({ skipAwait: "true" })), false);
});

test("an annotation that has no effect causes one warning", async () => {
  for (const values of [
    { skipAwait: "True" },
    { replaceUnready: "true" },
    { timeoutSeconds: "1.5" },
    { deletionPropagationPolicy: "orphaned" },
    { waitFor: "malformed", skipAwait: "true" },
  ]) {
    const [warning, ...others] = await collectWarnings(createInputs(values));
    assert.match(warning, new RegExp(`^ConfigMap a: .*${Object.keys(values)[0]}.* has no effect`));
    assert.deepEqual(others, []);
  }
});

test("valid and unknown annotation values cause no warning", async () => {
  const valid = { skipAwait: "false", replaceUnready: "true", timeoutSeconds: "30", waitFor: "condition=Complete" };
  for (const object of [
    createInputs(valid, "batch/v1", "Job"),
    createInputs({ waitFor: UNKNOWN, timeoutSeconds: UNKNOWN, skipAwait: UNKNOWN }),
    { metadata: { annotations: UNKNOWN } },
    { metadata: UNKNOWN },
  ]) {
    assert.deepEqual(await collectWarnings(object), []);
  }
});
