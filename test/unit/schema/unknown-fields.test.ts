import assert from "node:assert/strict";
import { test } from "node:test";
import { getBuiltInSchema } from "../../../src/schema/built-in.ts";
import { findUnknownFields } from "../../../src/schema/field-errors.ts";
import { getCrdSchema } from "../../../src/schema/open-api-schema.ts";
import { formatPath } from "../../../src/util/path.ts";
import { UNKNOWN } from "../../../src/util/properties.ts";

const deploymentSchema = await getBuiltInSchema({ apiVersion: "apps/v1", kind: "Deployment" });
const buildDeployment = (spec) => ({ spec: { template: { spec } } });
const listSuggestions = (object, schema = deploymentSchema) =>
  findUnknownFields(object, schema).map(({ path, suggestion }) =>
    [path, suggestion ?? ["?"]].map(formatPath).join(" > "),
  );
const buildObjectSchema = (properties, keywords = {}) => ({ type: "object", properties, ...keywords });
const buildCrd = (spec) => ({
  spec: { versions: [{ name: "v1", schema: { openAPIV3Schema: buildObjectSchema({ spec }) } }] },
});
const POD_SPEC = "spec.template.spec";

for (const [description, input, expected] of [
  ["a missing letter", { spec: { replica: 1 } }, "spec.replica > spec.replicas"],
  ["swapped letters", { spec: { pasued: true } }, "spec.pasued > spec.paused"],
  ["another case", { spec: { min_ready_seconds: 1 } }, "spec.min_ready_seconds > spec.minReadySeconds"],
  ["a field nested too shallowly", { spec: { containers: [] } }, `spec.containers > ${POD_SPEC}.containers`],
  ["a field above a list", buildDeployment({ image: "a" }), `${POD_SPEC}.image > ${POD_SPEC}.containers[0].image`],
  [
    "a field nested too deeply",
    buildDeployment({ containers: [{}, { volumes: [] }] }),
    `${POD_SPEC}.containers[1].volumes > ${POD_SPEC}.volumes`,
  ],
  ["a field under the wrong parent", { spec: { labels: { a: "b" } } }, "spec.labels > metadata.labels"],
  [
    "a field below the item that holds it",
    buildDeployment({ containers: [{}, { limits: { cpu: 1 } }] }),
    `${POD_SPEC}.containers[1].limits > ${POD_SPEC}.containers[1].resources.limits`,
  ],
  ["an unknown value", { spec: { replica: UNKNOWN } }, "spec.replica > spec.replicas"],
  ["a name with no similar field", { spec: { constructor: 1 } }, "spec.constructor > ?"],
  ["a name that only status has", { spec: { collisionCount: 1 } }, "spec.collisionCount > ?"],
]) {
  test(`finds ${description}`, () => assert.deepEqual(listSuggestions(input), [expected]));
}

test("ignores arbitrary map keys, nulls, unknown subtrees and values of the wrong type", () => {
  const input = { metadata: { labels: { any: "a" } }, gone: null, spec: { template: UNKNOWN, paused: { a: 1 } } };
  assert.deepEqual(listSuggestions(input), []);
});

test("prefers the path whose schema matches the value", () => {
  const service = buildObjectSchema({ port: { type: "integer" } });
  const schema = getCrdSchema(
    buildCrd(buildObjectSchema({ services: { type: "array" }, kubeSpec: buildObjectSchema({ service }) })),
    "v1",
  );
  assert.deepEqual(listSuggestions({ spec: { service: { port: 80 } } }, schema), [
    "spec.service > spec.kubeSpec.service",
  ]);
});

test("follows a CRD's pruning rules", () => {
  const preserves = { "x-kubernetes-preserve-unknown-fields": true };
  const spec = buildObjectSchema({
    open: buildObjectSchema({ closed: buildObjectSchema({}) }, preserves),
    list: { type: "array", items: { type: "object" }, ...preserves },
    pod: { type: "object", "x-kubernetes-embedded-resource": true },
  });
  const input = {
    apiVersion: "a/v1",
    metadata: { name: "a", lables: {} },
    spec: { open: { x: { y: 1 }, closed: { z: 1 } }, list: [{ x: 1 }], pod: { kind: "Pod", metadata: { q: 1 } } },
  };
  assert.deepEqual(listSuggestions(input, getCrdSchema(buildCrd(spec), "v1")), [
    "metadata.lables > metadata.labels",
    "spec.open.closed.z > ?",
    "spec.pod.metadata.q > ?",
  ]);
});

test("a CRD has no schema for a version that it lacks, or whose schema is not yet known", () => {
  assert.equal(getCrdSchema(buildCrd(buildObjectSchema({})), "v2"), undefined);
  assert.equal(getCrdSchema(buildCrd(buildObjectSchema({ a: UNKNOWN })), "v1"), undefined);
});

test("lists every unknown field, but searches the schema only for the first 20", () => {
  const unknownFields = findUnknownFields(
    buildDeployment({ containers: Array(5000).fill({ imagee: "a" }) }),
    deploymentSchema,
  );
  assert.equal(unknownFields.length, 5000);
  assert.equal(unknownFields.filter(({ suggestion }) => suggestion).length, 20);
});
