import assert from "node:assert/strict";
import { test } from "node:test";
import { createOpenApiSchema } from "../../../src/schema/open-api-schema.ts";
import { withoutSdkCopies, withSdkCopies } from "../../../src/schema/sdk-names.ts";

const STRING_SCHEMA = { type: "string" };
const buildObjectSchema = (properties) => ({ type: "object", properties });
const items = { type: "array", items: buildObjectSchema({ "a.b": STRING_SCHEMA, id: STRING_SCHEMA }) };
const schema = createOpenApiSchema(buildObjectSchema({ id: STRING_SCHEMA, pulumi: buildObjectSchema({ items }) }), {
  definitions: {},
});

test("each copy of a renamed field inherits its secret paths, and can be removed", () => {
  const outputs = {
    data: { id: "1", pulumi: { items: [{ "a.b": "hunter2", id: "2" }] } },
    secrets: [["pulumi", "items", 0, "a.b"]],
  };
  const copied = withSdkCopies(outputs, schema);
  const inner = { items: [{ "a.b": "hunter2", a_b: "hunter2", id: "2" }] };
  assert.deepEqual(copied.data, { id: "1", id_: "1", pulumi: inner, pulumi_: inner });
  assert.deepEqual(copied.secrets.map((path) => path.join(" ")).sort(), [
    "pulumi items 0 a.b",
    "pulumi items 0 a_b",
    "pulumi_ items 0 a.b",
    "pulumi_ items 0 a_b",
  ]);
  assert.deepEqual(withoutSdkCopies(copied, schema).data, outputs.data);
});

test("an existing field that has an SDK name is unchanged", () => {
  const outputs = { data: { id: "1", id_: "other" }, secrets: [] };
  assert.deepEqual(withSdkCopies(outputs, schema), outputs);
  assert.deepEqual(withoutSdkCopies(outputs, schema), outputs);
});
