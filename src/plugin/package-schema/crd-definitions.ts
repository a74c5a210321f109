// An extension's parameter, which SDKs and the state store, is an OpenAPI v2 document with one definition for each
// object type that has named fields. That is the Go provider's format, so each provider reads what the other wrote.
import {
  EMBEDDED_RESOURCE,
  getCrdVersions,
  getSchemaType,
  INT_OR_STRING,
  PRESERVES_UNKNOWN_FIELDS,
} from "../../schema/open-api-schema.ts";
import { asArray, asObject, getField, isObject, type Json, type JsonObject, mapFields } from "../../util/json.ts";
import { getAt } from "../../util/path.ts";
import { capitalize } from "./specs.ts";

export const META_PREFIX = "io.k8s.apimachinery.pkg.apis.meta.v1.";
export const GVK_EXTENSION = "x-kubernetes-group-version-kind";

const TYPE_META = { apiVersion: { type: "string" }, kind: { type: "string" } };
const ANY = { [PRESERVES_UNKNOWN_FIELDS]: true };
const toRef = (name: string): JsonObject => ({ $ref: `#/definitions/${name}` });
const pickDescription = ({ description }: JsonObject): JsonObject =>
  typeof description === "string" ? { description } : {};

/** Returns the definitions for each served version of `crds`. */
export function buildCrdDefinitions(crds: readonly JsonObject[]): JsonObject {
  const builder = new DefinitionBuilder();
  const kinds = crds.flatMap((crd) => {
    const [group, kind] = [String(getAt(crd, "spec", "group")), String(getAt(crd, "spec", "names", "kind"))];
    const servedVersions = getCrdVersions(crd).filter(({ isServed }) => isServed);
    return servedVersions.map(({ name: version, schema }) => {
      const name = [...group.split(".").reverse(), version, kind].join(".");
      builder.reserveNames(name, `${name}List`);
      return { name, schema, gvk: { group, version, kind } };
    });
  });
  for (const { name, schema, gvk } of kinds) builder.addKind(name, schema, gvk);
  return builder.definitions;
}

class DefinitionBuilder {
  readonly definitions: JsonObject = {};
  /** In lowercase, because some languages and file systems are case-insensitive. */
  readonly #reservedNames = new Set<string>();

  reserveNames(...names: string[]): void {
    for (const name of names) this.#reservedNames.add(name.toLowerCase()).add(`${name}Patch`.toLowerCase());
  }

  addKind(name: string, schema: JsonObject, gvk: { group: string; version: string; kind: string }): void {
    const implied: JsonObject = schema[PRESERVES_UNKNOWN_FIELDS] ? { spec: ANY, status: ANY } : {};
    const root = this.#buildStruct(name, schema, { ...implied, ...getProperties(schema), ...TYPE_META, metadata: {} });
    // Auto-naming makes `metadata` optional.
    const required = asArray(root.required).filter((key) => !["apiVersion", "kind", "metadata"].includes(String(key)));
    const properties = { ...asObject(root.properties), metadata: toRef(`${META_PREFIX}ObjectMeta`) };
    this.definitions[name] = { ...root, properties, required, [GVK_EXTENSION]: [gvk] };
    const items = { type: "array", items: toRef(name) };
    this.definitions[`${name}List`] = {
      type: "object",
      properties: { ...TYPE_META, metadata: toRef(`${META_PREFIX}ListMeta`), items },
      required: ["items"],
      [GVK_EXTENSION]: [{ ...gvk, kind: `${gvk.kind}List` }],
    };
  }

  #buildStruct(name: string, schema: JsonObject, properties: JsonObject): JsonObject {
    const required = asArray(schema.required).filter((key) => {
      const property = getField(properties, String(key));
      return isObject(property) && property.default === undefined && !property.nullable;
    });
    const buildProperty = (property: Json, key: string): JsonObject => {
      const words = key.split(/[^a-z\d]+/i).map(capitalize);
      return { ...this.#buildType(name + words.join(""), asObject(property)), ...pickDescription(asObject(property)) };
    };
    return { type: "object", ...pickDescription(schema), properties: mapFields(properties, buildProperty), required };
  }

  /** Returns the type of `schema`, without constraints. A struct is defined as `name`, numbered if that is reserved. */
  #buildType(name: string, schema: JsonObject): JsonObject {
    const type = getSchemaType(schema);
    if (type === "int-or-string") return { [INT_OR_STRING]: true };
    if (type === "array") return { type, items: this.#buildType(name, asObject(schema.items)) };
    if (type !== "object") return type === "any" ? ANY : { type };

    const properties = getProperties(schema);
    // No SDK has a type for named fields plus arbitrary ones, and a struct would reject or drop the latter.
    if (schema[PRESERVES_UNKNOWN_FIELDS] || Object.keys(properties).length === 0) {
      return { type, additionalProperties: this.#buildType(name, asObject(schema.additionalProperties)) };
    }
    const isReserved = (candidate: string): boolean => this.#reservedNames.has(candidate.toLowerCase());
    let uniqueName = name;
    for (let count = 2; [uniqueName, `${uniqueName}Patch`].some(isReserved); count++) uniqueName = `${name}${count}`;
    this.reserveNames(uniqueName);
    const embedded: JsonObject = schema[EMBEDDED_RESOURCE] ? { ...TYPE_META, metadata: { type } } : {};
    this.definitions[uniqueName] = this.#buildStruct(uniqueName, schema, { ...properties, ...embedded });
    return toRef(uniqueName);
  }
}

/** Returns the properties of `schema`, including the typed ones that only `allOf`, `anyOf` or `oneOf` declares. */
function getProperties(schema: JsonObject): JsonObject {
  const subschemas = [schema.allOf, schema.anyOf, schema.oneOf].flatMap(asArray).map(asObject);
  const entries = subschemas.flatMap((subschema) => Object.entries(getProperties(subschema)));
  const typedEntries = entries.filter(([, property]) => getField(property, "type") !== undefined);
  return { ...Object.fromEntries(typedEntries), ...asObject(schema.properties) };
}

/** Serializes `definitions` without descriptions, because the engine writes the parameter with every checkpoint. */
export function encodeParameter(definitions: JsonObject): Uint8Array {
  const document = { swagger: "2.0", info: { title: "CRDs", version: "1" }, paths: {}, definitions };
  const omitDescription = (key: string, value: Json) => (key === "description" && !isObject(value) ? undefined : value);
  return Buffer.from(JSON.stringify(document, omitDescription));
}
