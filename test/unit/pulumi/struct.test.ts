import assert from "node:assert/strict";
import { createRequire } from "node:module";
import { test } from "node:test";
import * as fc from "fast-check";
import { ResourceInitFailed, RpcStatus } from "../../../src/pulumi/messages.ts";
import { PartialFailureError } from "../../../src/pulumi/resource.ts";
import { toGrpcStatus } from "../../../src/pulumi/server.ts";
import { struct } from "../../../src/pulumi/struct.ts";
import { message } from "../../../src/pulumi/wire.ts";
import { redactor } from "../../../src/secrets/secret-set.ts";
import { MAX_DEPTH } from "../../../src/util/json.ts";
import { asAsset, toPlainProperties, UNKNOWN } from "../../../src/util/properties.ts";
import { ProviderError } from "../../../src/util/provider-error.ts";

// The SDK's own generated code is the reference.
const require = createRequire(import.meta.url);
const { UpdateResponse } = require("@pulumi/pulumi/proto/provider_pb.js");
const { Struct } = require("google-protobuf/google/protobuf/struct_pb.js");

const SIGNATURE = "4dabf18193072939515e22adb298388d";
const wrapSecret = (value) => ({ [SIGNATURE]: "1b47061264138c4ac30d75fd1eb44270", value });
const codec = message({ properties: [1, struct] });
const fromSdk = (value) =>
  codec.decode(new UpdateResponse().setProperties(Struct.fromJavaScript(value)).serializeBinary()).properties;
const toSdk = (properties) =>
  UpdateResponse.deserializeBinary(codec.encode({ properties })).getProperties().toJavaScript();
const asJson = (value) => JSON.parse(JSON.stringify(value));

test("any value is encoded and decoded as by the SDK's codec", async () => {
  const values = fc
    .dictionary(fc.string(), fc.jsonValue())
    .map(asJson)
    .filter((value) => !/__proto__|toString|valueOf|constructor/.test(JSON.stringify(value)));
  const property = fc.property(values, (value) => {
    assert.deepEqual(fromSdk(value).data, value);
    assert.deepEqual(toSdk(toPlainProperties(value)), value);
  });
  await fc.assert(property, { seed: 1, numRuns: 500 });
});

test("secrets are unwrapped, added to the redactor, and wrapped again", () => {
  const wire = { env: [{ value: "plain" }, { value: wrapSecret("struct-canary") }], all: wrapSecret({ inner: 1 }) };
  const properties = fromSdk(wire);
  assert.deepEqual(properties.data, { env: [{ value: "plain" }, { value: "struct-canary" }], all: { inner: 1 } });
  assert.deepEqual(properties.secrets, [["all"], ["env", 1, "value"]]);
  assert.equal(redactor.mask("struct-canary"), "[secret]");
  assert.deepEqual(toSdk(properties), wire);
  assert.deepEqual(toSdk({ data: { a: 1 }, secrets: [[], ["absent"]] }), { a: wrapSecret(1) });
});

test("unknowns of every type, output values and assets are decoded", () => {
  const output = { [SIGNATURE]: "d0e6a833031e9bbcd3f4e8bde6ca49a4" };
  const asset = { [SIGNATURE]: "c44067f5952c0a294b673a41bacd8c17", text: "hello" };
  const { data, secrets } = fromSdk({
    list: "6a19a0b0-7e62-4c92-b797-7f8e31da9cc2",
    pending: output,
    known: { ...output, value: 1, secret: true },
    asset,
  });
  assert.deepEqual([data.list, data.pending, data.known, secrets], [UNKNOWN, UNKNOWN, 1, [["known"]]]);
  assert.equal(asAsset(data.asset)?.text, "hello");
  assert.deepEqual(toSdk(toPlainProperties({ a: UNKNOWN, asset: data.asset })), {
    a: "04da6b54-80e4-46f7-96ec-b56ff0331ba9",
    asset,
  });
});

test("a key named __proto__ survives, and nesting past the limit is rejected", () => {
  const roundTrip = (data) => codec.decode(codec.encode({ properties: toPlainProperties(data) })).properties.data;
  const buildNested = (depth) => (depth === 0 ? {} : { a: buildNested(depth - 1) });
  assert.equal(JSON.stringify(roundTrip(JSON.parse('{"__proto__":{"a":1}}'))), '{"__proto__":{"a":1}}');
  assert.deepEqual(roundTrip(buildNested(MAX_DEPTH)), buildNested(MAX_DEPTH));
  assert.throws(() => roundTrip(buildNested(2 * MAX_DEPTH)), /nested more than/);
});

test("corrupt bytes give an error or a value, and never hang", async () => {
  const encoded = codec.encode({ properties: fromSdk({ a: [1, "two", { b: wrapSecret(null) }], c: true }) });
  let errorCount = 0;
  const property = fc.property(
    fc.nat(encoded.length - 1),
    fc.nat(255),
    fc.nat(encoded.length),
    (index, byte, length) => {
      try {
        assert.equal(typeof codec.decode(encoded.with(index, byte).subarray(0, length)).properties.data, "object");
      } catch (error) {
        assert.ok(!(error instanceof assert.AssertionError));
        errorCount++;
      }
    },
  );
  await fc.assert(property, { seed: 1, numRuns: 3000 });
  assert.ok(errorCount > 0);
});

test("a partial failure too large for its trailer keeps the object's identity", () => {
  const data = { kind: "Big", metadata: { name: "a" }, spec: { blob: "x".repeat(6e6) }, __fieldManager: "m" };
  const { metadata } = toGrpcStatus(
    new PartialFailureError(new ProviderError("not ready", { code: "NotReady" }), {
      id: "a",
      inputs: toPlainProperties({}),
      outputs: toPlainProperties(data),
    }),
  );
  const [detail] = RpcStatus.decode(metadata.get("grpc-status-details-bin")[0]).details;
  const { id, properties, reasons } = ResourceInitFailed.decode(detail.value);
  assert.deepEqual(
    [id, reasons, Object.keys(properties.data)],
    ["a", ["not ready [NotReady]"], ["kind", "metadata", "__fieldManager"]],
  );
});
