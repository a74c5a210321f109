// The built-in schemas are generated, and their normalization is reimplemented. These tests compare both with the
// API server and the Go provider.
import assert from "node:assert/strict";
import * as pulumi from "@pulumi/pulumi";
import * as fc from "fast-check";
import { getBuiltInKind, listBuiltInKinds } from "../../src/kinds/built-in.ts";
import { toTypeToken } from "../../src/kinds/object.ts";
import { getBuiltInSchema } from "../../src/schema/built-in.ts";
import { normalizeBuiltIn } from "../../src/schema/normalize.ts";
import { getOpenApiSchema } from "../../src/schema/open-api-schema.ts";
import { normalizeQuantity } from "../../src/schema/quantity.ts";
import { isObject, mapFields, omit } from "../../src/util/json.ts";
import { scenario } from "../support/index.ts";
import { createRandom, SEEDS } from "./schema-agreement/random.ts";

const listOpenApiPaths = async (t) => Object.keys(JSON.parse(await t.kubectl("get", "--raw", "/openapi/v3")).paths);

scenario("every stable kind has the API server's names, fields, types and list keys", async (t) => {
  let comparedCount = 0;
  const assertSameSchema = (actual, expected, path) => {
    const getAttributes = ({ type, isQuantity, listKeys }) => ({ type: isQuantity ? "quantity" : type, listKeys });
    assert.ok(actual, `${path} is missing`);
    // The OpenAPI document does not distinguish a struct without fields from raw JSON.
    if (expected.type === "any" && actual.getFieldNames().length === 0) return;
    assert.deepEqual(getAttributes(actual), getAttributes(expected), path);
    comparedCount++;
    if (path.includes("openAPIV3Schema.")) return;
    if (expected.type === "array") assertSameSchema(actual.getItems(), expected.getItems(), `${path}[]`);
    for (const name of [...expected.getFieldNames(), "*"]) {
      if (expected.getField(name)) assertSameSchema(actual.getField(name), expected.getField(name), `${path}.${name}`);
    }
  };
  for (const prefix of (await listOpenApiPaths(t)).filter((path) =>
    /^api\/v1$|^apis\/(\w+|[\w.]+\.k8s\.io)\/v\d$/.test(path),
  )) {
    const apiVersion = prefix.replace(/^apis?\//, "");
    // Other tests install CRDs and API services in such groups.
    if (!listBuiltInKinds().some((kind) => kind.apiVersion === apiVersion)) continue;
    const document = await t.kube.api.request("GET", `/openapi/v3/${prefix}`);
    for (const { name, kind, namespaced } of (await t.kube.api.request("GET", `/${prefix}`)).resources) {
      if (name.includes("/")) continue;
      const builtIn = getBuiltInKind({ apiVersion, kind });
      assert.deepEqual([builtIn?.plural, builtIn?.namespaced], [name, namespaced], kind);
      assertSameSchema(
        await getBuiltInSchema({ apiVersion, kind }),
        getOpenApiSchema(document, { apiVersion, kind }),
        kind,
      );
    }
  }
  assert.ok(comparedCount > 10_000, `Only ${comparedCount} fields were compared.`);
});

scenario("quantities are normalized or rejected as by the API server", { timeoutMs: 3e6 }, async (t) => {
  const digits = fc.oneof(fc.stringMatching(/^[01245]{0,5}$/), fc.stringMatching(/^\d{0,22}$/), fc.constant("1024"));
  const suffix = fc.oneof(
    fc.constantFrom("", "n", "u", "m", "k", "M", "G", "T", "P", "E", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei", "K", "i", " "),
    fc.stringMatching(/^[eE][+-]?\d{0,2}$/),
  );
  const quantityParts = fc.tuple(fc.constantFrom("", "", "+", "-"), digits, fc.constantFrom("", "."), digits, suffix);
  const quantity = fc.oneof(
    { weight: 9, arbitrary: quantityParts.map((parts) => parts.join("")) },
    fc.double({ min: -1e30, max: 1e30, noNaN: true }),
  );
  // Unlike a container's resources, this field is not rounded to milli-units after it is parsed.
  const path = `/apis/storage.k8s.io/v1/namespaces/${t.namespace}/csistoragecapacities?dryRun=All`;
  const assertMatchesServer = async (capacity) => {
    const object = { metadata: { name: "a" }, storageClassName: "a", capacity };
    const response = await t.kube.api.request("POST", path, object).catch((error) => error);
    const rejectedNegativeValue = /Invalid value: \\"(-.*?)\\"/.exec(response.message ?? "")?.[1];
    assert.equal(
      normalizeQuantity(capacity),
      response.status === 400 ? undefined : (response.capacity ?? rejectedNegativeValue),
    );
  };
  for (const seed of SEEDS) {
    await fc.assert(fc.property(quantity, assertMatchesServer), { seed, numRuns: 400 });
  }
});

const SAMPLES = {
  boolean: [true, false],
  integer: [7, 0],
  number: [0.5, 0],
  string: ["a", ""],
  "int-or-string": ["a", 0, "", 7],
  quantity: ["1024Mi", 0, 0.5, "1.50"],
  bytes: ["aGk=", "", "aG\nl="],
  time: ["2030-01-01T00:30:00.5+01:00"],
  "micro-time": ["2030-01-01T00:30:00.500000+01:00"],
  any: [{ a: 1 }, { a: { b: null, c: false } }],
};

/** Returns a value of `schema`. Without `random`, every field is set to a non-zero value. */
function generateSample(schema, random) {
  const samples = SAMPLES[schema.isQuantity ? "quantity" : schema.encoding] ?? SAMPLES[schema.type];
  if (samples) return random ? random.pick(samples) : samples[0];
  const isEmpty = random?.nextBoolean(15);
  if (schema.type === "array") return isEmpty ? [] : [generateSample(schema.getItems(), random)];
  const names = isEmpty
    ? []
    : schema.getField("a")
      ? ["a"]
      : schema.getFieldNames().filter(() => !random?.nextBoolean(30));
  return Object.fromEntries(
    names.map((name) => [name, random?.nextBoolean(5) ? null : generateSample(schema.getField(name), random)]),
  );
}

/** Returns `value` without the fields that `known` lacks. */
function pickKnownFields(value, known) {
  if (Array.isArray(value)) return value.map((item) => pickKnownFields(item, known[0]));
  if (!isObject(value) || !isObject(known)) return value;
  return mapFields(value, (child, name) => (name in known ? pickKnownFields(child, known[name]) : undefined));
}

scenario("built-in objects are normalized as by the Go provider", { timeoutMs: 3e6 }, async (t) => {
  const stack = t.createStack({ provider: "go", config: { "kubernetes:renderYamlToDirectory": t.directory } });
  const servedPaths = await listOpenApiPaths(t);
  const kinds = listBuiltInKinds().filter(
    ({ apiVersion, kind }) =>
      servedPaths.some((path) => path.replace(/^apis?\//, "") === apiVersion) &&
      // These have their own normalization, or no type token in the Go provider.
      !/^(Secret|CustomResourceDefinition|APIService)$|Review$/.test(kind) &&
      // These are newer than the pinned Go provider.
      Number(getBuiltInKind({ apiVersion, kind }).introducedIn?.slice(2) ?? 0) < 34,
  );
  const schemas = await Promise.all(kinds.map(getBuiltInSchema));
  const getCheckedInputs = async (objects) => {
    const result = await stack.up(() => {
      for (const object of objects) new pulumi.CustomResource(toTypeToken(object), object.metadata.name, object);
    });
    assert.equal(result.changes.filter((change) => change.startsWith("create")).length, objects.length);
    return objects.map(({ metadata }) => stack.getResource(metadata.name).inputs);
  };

  for (const seed of SEEDS) {
    const random = await createRandom(seed);
    const generateObjects = (name, random) =>
      kinds.map((kind, kindIndex) => ({
        ...omit(generateSample(schemas[kindIndex], random), ["status"]),
        ...kind,
        metadata: {
          name: `${name}-${seed}-${kindIndex}`,
          namespace: "a",
          ...(random && { annotations: {}, labels: { a: "" } }),
        },
      }));
    const inputs = [...generateObjects("full", undefined), ...generateObjects("random", random)];
    const goInputs = await getCheckedInputs(inputs);
    for (const [objectIndex, object] of inputs.entries()) {
      const kindIndex = objectIndex % kinds.length;
      // The full object shows which fields the Go provider knows. It drops the others, and Evenkeel does not.
      const actual = pickKnownFields(normalizeBuiltIn(object, schemas[kindIndex]), goInputs[kindIndex]);
      assert.deepEqual(omit(actual, ["metadata"]), omit(goInputs[objectIndex], ["metadata"]));
      assert.deepEqual(normalizeBuiltIn(object, schemas[kindIndex]).metadata, goInputs[objectIndex].metadata);
    }
  }
});
