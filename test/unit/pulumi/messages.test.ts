import assert from "node:assert/strict";
import { createRequire } from "node:module";
import { mock, test } from "node:test";
import * as providerMessages from "../../../src/pulumi/messages.ts";
import * as monitorMessages from "../../../src/pulumi/monitor-messages.ts";

// The SDK's generated messages are the reference.
const require = createRequire(import.meta.url);
const loadMessages = (name: string) => require(`@pulumi/pulumi/proto/${name}_pb.js`);
const pulumirpc = Object.assign({}, ...["alias", "engine", "plugin", "provider", "resource"].map(loadMessages));
const { Status } = loadMessages("status");
const { Empty } = require("google-protobuf/google/protobuf/empty_pb.js");
const { Any } = require("google-protobuf/google/protobuf/any_pb.js");
const { Struct, Value } = require("google-protobuf/google/protobuf/struct_pb.js");

/** The messages that are not `pulumirpc[name]`. */
const SDK_MESSAGES = {
  Empty,
  RpcStatus: Status,
  AliasSpec: pulumirpc.Alias.Spec,
  ResourceInitFailed: pulumirpc.ErrorResourceInitFailed,
};

/** The fields whose name differs in the protocol. */
const SDK_FIELD_NAMES = {
  "ConfigureResponse.supportsAutonaming": "supportsAutonamingConfiguration",
  "ConstructRequest.hooks": "resourceHooks",
  "InvokeRequest.token": "tok",
  "InvokeResponse.result": "return",
  "ListResponse.continuation.token": "continuationToken",
};

/** Fields that only older engines send. The SDK must not have reused their numbers. */
const RESERVED_FIELDS = { "ConstructRequest.aliasUrns": 14 };

/** By the reader method: a value that no other scalar type decodes correctly. */
const SAMPLES = { String: "é", Bytes: Uint8Array.of(255), Bool: true, Double: 1.5, Int32: -7, Int64: 2 ** 40 };

/** Resolves a type name in the generated code, such as `proto.pulumirpc.Alias.Spec`. */
function resolveType(name: string) {
  const path = name.replace(/^(proto\.pulumirpc|\w+_pb)\./, "").split(".");
  return path.reduce((parent, key) => parent[key], { ...pulumirpc, Any, Struct, Value });
}

/** Returns the setter and the type of the field `name`, from the source of the generated deserializer. */
function getSdkField(SdkMessage, name: string) {
  const accessor = new RegExp(`msg\\.((?:set|add)${name}|get${name}Map)\\(`, "i");
  const source = String(SdkMessage.deserializeBinaryFromReader)
    .split("case ")
    .find((code) => accessor.test(code));
  assert.ok(source, `The SDK has no field ${name}.`);
  const method = accessor.exec(source)[1];
  const messageType = /([\w.]+)\.deserializeBinaryFromReader/.exec(source)?.[1];
  const enumType = /@type \{!([\w.]+)\} \*\/ \(reader\.readEnum/.exec(source)?.[1];
  return {
    SdkType: messageType && resolveType(messageType),
    sdkEnum: enumType && resolveType(enumType),
    scalarType: [...source.matchAll(/\.read([A-Z]\w+)/g)].at(-1)[1],
    build(value) {
      const message = new SdkMessage();
      if (method.startsWith("get")) message[method]().set("key", value);
      else message[method](value);
      return message;
    },
    unwrap: (value) => (method.startsWith("get") ? value.get("key") : method.startsWith("add") ? value[0] : value),
  };
}

/** Sets each field alone in an `SdkMessage`, and asserts that `decode` returns that value in that field only. */
function assertFieldsMatch(path: string, SdkMessage, decode) {
  const defaults = decode(new SdkMessage());
  for (const name of Object.keys(defaults)) {
    const fieldPath = `${path}.${name}`;
    if (fieldPath in RESERVED_FIELDS) {
      assert.ok(!String(SdkMessage.deserializeBinaryFromReader).includes(`case ${RESERVED_FIELDS[fieldPath]}:`));
      continue;
    }
    const field = getSdkField(SdkMessage, SDK_FIELD_NAMES[fieldPath] ?? name);
    const { SdkType, sdkEnum, scalarType } = field;
    const decodeField = (value) => {
      const decoded = decode(field.build(value));
      assert.deepEqual({ ...decoded, [name]: defaults[name] }, defaults, fieldPath);
      return field.unwrap(decoded[name]);
    };
    if (sdkEnum) {
      for (const [label, number] of Object.entries(sdkEnum)) {
        assert.equal(
          decodeField(number),
          label
            .toLowerCase()
            .replace(/^diff_/, "")
            .replace("_", "-"),
          fieldPath,
        );
      }
    } else if (SdkType === Struct) {
      assert.deepEqual(decodeField(Struct.fromJavaScript({ a: 1 })).data, { a: 1 }, fieldPath);
    } else if (!SdkType) {
      assert.deepEqual(decodeField(SAMPLES[scalarType]), SAMPLES[scalarType], fieldPath);
    } else if (decodeField(new SdkType()) instanceof Uint8Array) {
      // The field is forwarded as bytes, so its content is a marker: field 15, with the value 1.
      const marker = Uint8Array.of(15 << 3, 1);
      const { mock: serializer } = mock.method(SdkType, "serializeBinaryToWriter", (_, writer) =>
        writer.writeInt32(15, 1),
      );
      assert.deepEqual(decodeField(new SdkType()), marker, fieldPath);
      serializer.restore();
    } else assertFieldsMatch(fieldPath, SdkType, decodeField);
  }
}

for (const [name, codec] of Object.entries({ ...providerMessages, ...monitorMessages })) {
  test(`the fields of ${name} have the SDK's numbers and types`, () => {
    const SdkMessage = SDK_MESSAGES[name] ?? pulumirpc[name];
    // The round trip also covers the encoder.
    const decode = (message) => codec.decode(codec.encode(codec.decode(message.serializeBinary())));
    assertFieldsMatch(name, SdkMessage, decode);
  });
}
