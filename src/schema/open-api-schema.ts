import type { KindRef } from "../kinds/object.ts";
import { asArray, asObject, asString, getField, isObject, type JsonObject } from "../util/json.ts";
import { getAt } from "../util/path.ts";
import { hasUnknown } from "../util/properties.ts";
import { OBJECT_META_SCHEMA } from "./built-in.ts";
import type { ScalarEncoding, Schema, SchemaType } from "./schema.ts";

export const PRESERVES_UNKNOWN_FIELDS = "x-kubernetes-preserve-unknown-fields";
export const INT_OR_STRING = "x-kubernetes-int-or-string";
export const EMBEDDED_RESOURCE = "x-kubernetes-embedded-resource";
export const LIST_TYPE = "x-kubernetes-list-type";

const TYPES: readonly SchemaType[] = ["object", "array", "string", "integer", "number", "boolean"];
const RESOURCE_FIELDS = ["apiVersion", "kind", "metadata"];
/** The encodings of Kubernetes' scalar types, by the suffix of their definition name. */
const ENCODINGS = new Map<string, ScalarEncoding>([
  ["meta.v1.Time", "time"],
  ["meta.v1.MicroTime", "micro-time"],
]);

interface OpenApiSchemaOptions {
  /** The definitions that a `$ref` can name. A CRD has none. */
  definitions?: JsonObject;
  /** Whether this is a resource, which implicitly has `apiVersion`, `kind` and `metadata`. */
  isResource?: boolean;
  /** Whether the parent is a list that preserves unknown fields, which then applies to its items. */
  isInPreservingList?: boolean;
}

/** Returns a `Schema` backed by an OpenAPI schema, from the API server's document or from a CRD. */
export function createOpenApiSchema(unresolved: JsonObject, options: OpenApiSchemaOptions = {}): Schema {
  const { definitions } = options;
  const reference = getReferenceName(unresolved);
  const schema =
    reference === undefined ? unresolved : { ...asObject(getField(definitions, reference)), ...unresolved };
  const hasFields = Boolean(schema.properties || schema.additionalProperties);
  // A definition without properties is raw JSON, even if its type is `object`.
  const isRawJson = reference !== undefined && (schema.type ?? "object") === "object" && !hasFields;
  const isResource = options.isResource === true || schema[EMBEDDED_RESOURCE] === true;
  const fields = new Map<string, Schema>();
  let element: Schema | undefined;
  const getElement = (elementSchema: JsonObject, isInPreservingList: boolean): Schema =>
    (element ??= createOpenApiSchema(elementSchema, { definitions, isInPreservingList }));
  return {
    type: isRawJson && getSchemaType(schema) === "object" ? "any" : getSchemaType(schema),
    encoding: schema.format === "byte" ? "bytes" : ENCODINGS.get(reference?.split(".").slice(-3).join(".") ?? ""),
    preservesUnknownFields: isRawJson || options.isInPreservingList || schema[PRESERVES_UNKNOWN_FIELDS] === true,
    listKeys: getListKeys(schema),
    defaultValue: schema.default,
    isQuantity: reference?.endsWith(".api.resource.Quantity") ?? false,
    isNullable: schema.nullable === true,
    getField(name) {
      const declared = getField(schema.properties, name);
      // A CRD can restrict `metadata.name`, but cannot change the fields of `metadata`.
      if (isResource && name === "metadata" && !getReferenceName(asObject(declared))) return OBJECT_META_SCHEMA;
      const field = declared ?? (isResource && RESOURCE_FIELDS.includes(name) ? { type: "string" } : undefined);
      if (isObject(field)) return fields.getOrInsertComputed(name, () => createOpenApiSchema(field, { definitions }));
      const values = schema.additionalProperties;
      return values ? getElement(isObject(values) ? values : { nullable: true }, false) : undefined;
    },
    getFieldNames() {
      const declared = Object.keys(asObject(schema.properties));
      return isResource ? [...new Set([...RESOURCE_FIELDS, ...declared])] : declared;
    },
    getItems() {
      if (this.type === "any") return this;
      return isObject(schema.items) ? getElement(schema.items, this.preservesUnknownFields) : undefined;
    },
  };
}

/** Returns the definition name that `schema` refers to. A `$ref` with sibling keys is wrapped in an `allOf`. */
function getReferenceName(schema: JsonObject): string | undefined {
  const reference = asString(schema.$ref ?? getField(asArray(schema.allOf)[0], "$ref"));
  return reference?.slice(reference.lastIndexOf("/") + 1);
}

/** Returns the type that `schema` declares, or `any`. */
export function getSchemaType(schema: JsonObject): SchemaType {
  if (schema[INT_OR_STRING] === true || schema.format === "int-or-string") return "int-or-string";
  return TYPES.find((type) => type === schema.type) ?? "any";
}

/** Returns the fields that identify the items of a list, or `undefined` for an atomic list or a set. */
export function getListKeys(schema: JsonObject): string[] | undefined {
  const listType = schema[LIST_TYPE];
  if (listType === "map") return asArray(schema["x-kubernetes-list-map-keys"]).map(String);
  const patchKey = asString(schema["x-kubernetes-patch-merge-key"]);
  return listType === undefined && patchKey ? [patchKey] : undefined;
}

const schemasByDocument = new WeakMap<JsonObject, Map<string, Schema>>();

/** Returns the schema of a kind from `document`, the API server's OpenAPI v3 document for its group and version. */
export function getOpenApiSchema(document: JsonObject, { apiVersion, kind }: KindRef): Schema | undefined {
  return schemasByDocument.getOrInsertComputed(document, indexSchemasByKind).get(`${apiVersion} ${kind}`);
}

function indexSchemasByKind(document: JsonObject): Map<string, Schema> {
  const definitions = asObject(getAt(document, "components", "schemas"));
  const schemas = new Map<string, Schema>();
  for (const [name, definition] of Object.entries(definitions)) {
    for (const gvk of asArray(getField(definition, "x-kubernetes-group-version-kind"))) {
      const { group, version, kind } = asObject(gvk);
      const schema = createOpenApiSchema({ $ref: name }, { definitions, isResource: true });
      schemas.set(`${group ? `${group}/` : ""}${version} ${kind}`, schema);
    }
  }
  return schemas;
}

export interface CrdVersion {
  name: string;
  schema: JsonObject;
  isServed: boolean;
  /** If true, the API server ignores `status` in writes to the main resource. */
  hasStatusSubresource: boolean;
}

const versionsByCrd = new WeakMap<JsonObject, CrdVersion[]>();

/** Returns the versions of `crd` that have a schema without unknown values. */
export function getCrdVersions(crd: JsonObject): readonly CrdVersion[] {
  return versionsByCrd.getOrInsertComputed(crd, () =>
    asArray(getAt(crd, "spec", "versions")).flatMap((version) => {
      const { name, served } = asObject(version);
      const schema = getAt(version, "schema", "openAPIV3Schema");
      if (typeof name !== "string" || !isObject(schema) || hasUnknown(schema)) return [];
      const hasStatusSubresource = Boolean(getAt(version, "subresources", "status"));
      return { name, schema, isServed: served === true, hasStatusSubresource };
    }),
  );
}

/** Returns the kind that `crd` defines, as `Kind.group`. */
export function getCrdGroupKind(crd: JsonObject): string {
  return `${getAt(crd, "spec", "names", "kind")}.${getAt(crd, "spec", "group")}`;
}

/** Returns the schema of `version` (such as `v1`) of `crd`, whose `x-kubernetes-*` keys must be written with dashes. */
export function getCrdSchema(crd: JsonObject, version: string): Schema | undefined {
  const schema = getCrdVersions(crd).find(({ name }) => name === version)?.schema;
  // A legacy CRD can disable pruning, and then no field is unknown.
  if (!schema || getAt(crd, "spec", "preserveUnknownFields")) return undefined;
  return createOpenApiSchema(schema, { isResource: true });
}
