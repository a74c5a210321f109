import assert from "node:assert/strict";
import { test } from "node:test";
import { getBuiltInSchema } from "../../../src/schema/built-in.ts";
import { findTypeErrors } from "../../../src/schema/field-errors.ts";
import { formatPath } from "../../../src/util/path.ts";
import { UNKNOWN } from "../../../src/util/properties.ts";

async function getErrorMessages(kind, object) {
  const schema = await getBuiltInSchema({ apiVersion: "v1", kind });
  return findTypeErrors(object, schema).map(({ path, message }) => `${formatPath(path)} ${message}`);
}

for (const [kind, object, expected] of [
  ["Pod", { spec: { priority: "3" } }, "spec.priority must be an integer, not a string"],
  ["Pod", { spec: { priority: 1.5 } }, "spec.priority must be an integer, not a floating-point number"],
  ["Pod", { spec: { priority: 2 ** 31 } }, "spec.priority must be between -2147483648 and 2147483647"],
  ["Pod", { spec: { hostPID: "true" } }, "spec.hostPID must be a boolean, not a string"],
  ["Pod", { spec: { containers: { name: 1 } } }, "spec.containers must be a list, not a map"],
  ["Pod", { spec: [] }, "spec must be a map, not a list"],
  ["Pod", { spec: { overhead: { memory: "2GB" } } }, "spec.overhead.memory must be a quantity such as 500m or 2Gi"],
  ["ConfigMap", { data: { debug: true } }, "data.debug must be a string, not a boolean"],
  ["ConfigMap", { data: { port: 80 } }, "data.port must be a string, not a number"],
  ["Secret", { data: { password: "hunter2" } }, "data.password must be base64-encoded"],
  [
    "Node",
    { spec: { taints: [{ timeAdded: "2030-02-30T00:00:00Z" }] } },
    "spec.taints[0].timeAdded must be a time such as 2030-01-31T12:00:00Z",
  ],
]) {
  test(expected, async () => assert.deepEqual(await getErrorMessages(kind, object), [expected]));
}

test("nulls, unknowns, unknown fields and either form of a port or a quantity are valid", async () => {
  const buildContainer = (port) => ({ livenessProbe: { tcpSocket: { port } } });
  const containers = [buildContainer(80), buildContainer("http"), UNKNOWN, null];
  const spec = { priority: UNKNOWN, hostPID: null, other: 1, overhead: { a: 1, b: "1m" }, containers };
  assert.deepEqual(await getErrorMessages("Pod", { spec }), []);
});
