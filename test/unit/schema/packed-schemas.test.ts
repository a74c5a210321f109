import assert from "node:assert/strict";
import { test } from "node:test";
import { constants, zstdCompressSync } from "node:zlib";
import * as fc from "fast-check";
import { readState, writeState } from "../../../src/apply/state.ts";
import { summarizeCrdChanges } from "../../../src/diff/crd-changes.ts";
import { packSchemas, unpackSchemas } from "../../../src/schema/packed-schemas.ts";
import { toPlainProperties, UNKNOWN } from "../../../src/util/properties.ts";
import { buildCrdWithLargeSchema, getFirstSchema } from "../../support/large-schemas.ts";
import { buildCrd } from "../../support/objects.ts";

const PREFIX = "evenkeel-packed-schema:";
const buildLargeCrd = (fields = {}) => buildCrdWithLargeSchema("example.com", "Widget", fields);
const createPolicy = (packSchemas) => ({ settings: { packSchemas }, engineToleratesMissingPaths: true });
const pack = (crd, options?) => packSchemas(toPlainProperties(crd), options);

function withSchema(crd, openAPIV3Schema) {
  return { ...crd, spec: { ...crd.spec, versions: [{ ...crd.spec.versions[0], schema: { openAPIV3Schema } }] } };
}

/** As released. Every later release must open it: never edit it. */
const FORMAT_2 = {
  apiVersion: "apiextensions.k8s.io/v1",
  kind: "CustomResourceDefinition",
  metadata: { name: "widgets.example.com", uid: "u" },
  spec: {
    versions: [
      {
        name: "v1",
        schema: {
          openAPIV3Schema: {
            description: 'This schema is packed. To read it, set the annotation pulumi.com/packSchemas: "false".',
            __packed:
              "evenkeel-packed-schema:KLUv/WA2gGUCAPKEEBagpToff78lkoDItCSyhVMVC9q4/0EIg7NcYj3EkXAIUJiQ3Yu8Ptfp95gvLF3z8JoPRZn4K7AebiZGhXahNPpjQQEAyQE6WAI=",
          },
        },
      },
    ],
  },
  __inputs: {
    apiVersion: "apiextensions.k8s.io/v1",
    kind: "CustomResourceDefinition",
    metadata: { name: "widgets.example.com" },
    spec: { versions: [{ name: "v1", schema: "(as in the outputs)" }] },
  },
  __initialApiVersion: "apiextensions.k8s.io/v1",
  __fieldManager: "pulumi-kubernetes-0123abcd",
  __evenkeel: { format: 2, origin: "written", abridged: [["spec", "versions", 0, "schema"]] },
};

test("state of format 2 opens whole", () => {
  const state = readState(toPlainProperties(FORMAT_2));
  const expected = { description: "x".repeat(33_000), type: "object", "x-kubernetes-preserve-unknown-fields": true };
  assert.deepEqual([state.object, state.applied].map(getFirstSchema), [expected, expected]);
  assert.deepEqual(writeState(state, state.secrets, createPolicy(true)).data, FORMAT_2);
});

test("a state with full schemas keeps its content when it is packed", () => {
  const state = { object: buildLargeCrd({ size: { type: "integer" } }), applied: buildLargeCrd() };
  const secrets = { object: [], applied: [] };
  const [full, packed] = [false, true].map((isEnabled) => writeState(state, secrets, createPolicy(isEnabled)));
  assert.deepEqual([full.data.__evenkeel.format, packed.data.__evenkeel.format], [1, 2]);
  assert.ok(JSON.stringify(packed).length < 5000);
  assert.deepEqual(readState(packed), readState(full));
});

test("packing is lossless, and does not depend on the order of keys", () => {
  const isLossless = (value) => {
    const crd = JSON.parse(JSON.stringify(buildLargeCrd({ a: { default: value }, b: {} })));
    const text = getFirstSchema(pack(crd));
    assert.equal(getFirstSchema(pack(buildLargeCrd({ b: {}, a: { default: value } }))), text);
    // Base64 ignores the line feed, which bypasses the cache of parsed schemas.
    assert.deepEqual(unpackSchemas(withSchema(crd, `${text}\n`)), crd);
  };
  fc.assert(fc.property(fc.jsonValue(), isLossless), { seed: 1, numRuns: 30 });
  isLossless(JSON.parse('{"__proto__": {"10": 1, "9": null}}'));
});

test("the text of another compressor is kept while the schema is equal", () => {
  const crd = buildLargeCrd();
  const params = { [constants.ZSTD_c_compressionLevel]: -5 };
  const text = PREFIX + zstdCompressSync(JSON.stringify(getFirstSchema(crd)), { params }).toString("base64");
  const previous = withSchema(crd, text);
  assert.equal(getFirstSchema(pack(crd, { previous })), text);
  assert.notEqual(getFirstSchema(pack(buildLargeCrd({ size: {} }), { previous })), text);
});

test("a small schema, a secret, an unknown value and another kind are not packed", () => {
  for (const data of [buildCrd("example.com", "Widget"), buildLargeCrd({ size: UNKNOWN })])
    assert.equal(pack(data), data);
  const lookalike = { ...buildLargeCrd(), kind: "Widget" };
  assert.equal(pack(lookalike), lookalike);
  const data = buildLargeCrd();
  for (const path of [["spec"], ["spec", "versions", 0, "schema", "openAPIV3Schema", "type"]]) {
    assert.equal(packSchemas({ data, secrets: [path] }), data);
  }
});

test("a corrupt packed schema is an error", () => {
  const text = getFirstSchema(pack(buildLargeCrd()));
  const corrupt = `${text.slice(0, 200)}${text[200] === "A" ? "B" : "A"}${text.slice(201)}`;
  assert.throws(() => unpackSchemas(withSchema(buildLargeCrd(), corrupt)), { code: "InvalidState" });
});

test("a CRD's change is summarized by versions and fields", () => {
  const buildList = (properties) => ({ type: "array", items: { type: "object", properties } });
  const before = buildLargeCrd({ ports: buildList({ name: {} }), note: { description: "a" }, extra: {} });
  const after = buildLargeCrd({
    ports: { ...buildList({ port: {} }), maxItems: 3 },
    note: { description: "b" },
    extra: { properties: { key: {} } },
  });
  before.spec.versions.push({ name: "v1beta1" });
  after.spec.versions.unshift({ name: "v2" });
  assert.deepEqual(summarizeCrdChanges(before, after), {
    addedVersions: ["v2"],
    removedVersions: ["v1beta1"],
    addedFields: ["v1 spec.extra.key", "v1 spec.ports[*].port"],
    removedFields: ["v1 spec.ports[*].name"],
    changedFields: ["v1 spec.ports (maxItems)"],
    redescribedFields: ["v1 spec.note"],
  });
});
