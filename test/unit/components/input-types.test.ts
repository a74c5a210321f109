import assert from "node:assert/strict";
import { test } from "node:test";
import { registerChildren } from "../../../src/components/register-children.ts";
import { COMPONENTS } from "../../../src/plugin/package-schema/component-specs.ts";
import { CHART_V4, COMPONENT_INPUTS } from "../../../src/pulumi/inputs.ts";
import { toPlainProperties, UNKNOWN } from "../../../src/util/properties.ts";

function constructEmpty(type: string, inputs: object) {
  const registration = { type, name: "web", inputs: toPlainProperties(inputs), preview: true };
  const session = { settings: {}, components: { addConstructed() {} } };
  return registerChildren(async () => ({ manifests: [] }), registration, session, {});
}

test("each component rejects an unknown input, and accepts one that is null or the engine's", async () => {
  const types = Object.keys(COMPONENT_INPUTS);
  assert.equal(types.length, 4);
  for (const type of types) {
    await assert.rejects(constructEmpty(type, { future: UNKNOWN }), /unknown input future\./);
    await assert.rejects(constructEmpty(type, { constructor: "a" }), /unknown input constructor\./);
    assert.deepEqual((await constructEmpty(type, { resources: null, __defaults: [] })).resources, []);
  }
});

test("nested inputs are checked, except inside values and unknowns", async () => {
  const inputs = { values: { anything: 1 }, repositoryOpts: UNKNOWN, postRenderer: { command: "cat", env: {} } };
  await assert.rejects(constructEmpty(CHART_V4, inputs), /unknown input postRenderer\.env\./);
});

test("the package schema has the Chart v4 properties of SDK 4.35", () => {
  const { inputProperties, properties, required } = COMPONENTS[CHART_V4];
  assert.deepEqual(inputProperties.kubeVersion, { type: "string" });
  assert.deepEqual(inputProperties.skipSchemaValidation, { type: "boolean" });
  assert.deepEqual([properties.resourceMap.type, required], ["object", ["resourceMap"]]);
});
