// Builds the property, type and resource specs of a Pulumi package schema.
import { type JsonObject, mapFields, omit } from "../../util/json.ts";

export interface Field {
  /** In the notation of `BuiltInField`, where also `a|b` is a union and `asset` a Pulumi asset. */
  type: string;
  required?: boolean | undefined;
  description?: string | undefined;
  /** Merged into the property's spec. */
  overrides?: JsonObject;
}

/** A string is short for a field of that type, which is required if the string ends in `!`. */
export type Fields = Record<string, string | Field>;

export interface Struct {
  fields: Record<string, Field>;
  description?: string | undefined;
}

/** A struct that is a whole Kubernetes object, and therefore a resource. */
export interface Kind {
  /** The name of its struct, such as `core/v1:Pod`. */
  name: string;
  apiVersion: string;
  namespaced: boolean;
  hasList: boolean;
  /** Other type tokens under which a stack may hold the same object. */
  aliases: string[];
}

/** Converts a type name, such as `core/v1:Pod`, to a `$ref`. */
export type RefResolver = (name: string) => string;

const resolveBaseRef: RefResolver = (name) => `#/types/kubernetes:${name}`;

const STRING = { type: "string" };
const INTEGER = { type: "integer" };
const SCALAR_SPECS: Readonly<Record<string, JsonObject>> = {
  ...declareFields(STRING, "string bytes time micro-time quantity"),
  ...declareFields(INTEGER, "int32 int64"),
  number: { type: "number" },
  boolean: { type: "boolean" },
  "int-or-string": { oneOf: [INTEGER, STRING] },
  any: { $ref: "pulumi.json#/Any" },
  asset: { $ref: "pulumi.json#/Asset" },
};

export const capitalize = (word: string): string => word.charAt(0).toUpperCase() + word.slice(1);
export const getModuleName = (name: string): string => name.slice(0, name.indexOf(":"));
export const getUnqualifiedName = (name: string): string => name.slice(name.indexOf(":") + 1);

/** Returns `type` for each of the space-separated `names`. */
export function declareFields<T>(type: T, names: string): Record<string, T> {
  return Object.fromEntries(names.split(" ").map((name) => [name, type]));
}

function buildTypeSpec(type: string, resolveRef: RefResolver): JsonObject {
  if (type.includes("|")) return { oneOf: type.split("|").map((member) => buildTypeSpec(member, resolveRef)) };
  if (type.startsWith("[]")) return { type: "array", items: buildTypeSpec(type.slice(2), resolveRef) };
  if (type.startsWith("{}")) return { type: "object", additionalProperties: buildTypeSpec(type.slice(2), resolveRef) };
  return SCALAR_SPECS[type] ?? { $ref: resolveRef(type) };
}

/** Returns the spec of an object type that has `fields`. */
export function buildObjectSpec(
  fields: Fields,
  resolveRef: RefResolver = resolveBaseRef,
): { type: "object"; properties: JsonObject; required: string[] } {
  const parseField = (type: string): Field => ({ type: type.replace(/!$/, ""), required: type.endsWith("!") });
  const required: string[] = [];
  const properties = Object.entries(fields).map(([name, field]) => {
    const {
      type,
      required: isRequired,
      description,
      overrides,
    } = typeof field === "string" ? parseField(field) : field;
    if (isRequired) required.push(name);
    return [name, { ...buildTypeSpec(type, resolveRef), ...(description && { description }), ...overrides }];
  });
  return { type: "object", properties: Object.fromEntries(properties), required };
}

/** Returns the types and resources of `structs` and `kinds`, with their Patch and List variants. */
export function buildKindSpecs(
  packageName: string,
  structs: ReadonlyMap<string, Struct>,
  kinds: readonly Kind[],
  resolveRef: RefResolver = resolveBaseRef,
): { types: JsonObject; resources: JsonObject } {
  const types: JsonObject = {};
  const resources: JsonObject = {};
  const resolvePatchRef: RefResolver = (name) => resolveRef(`${name}Patch`);
  const addType = (name: string, { fields, description }: Struct, resolver: RefResolver): JsonObject => {
    const spec = buildObjectSpec(fields, resolver);
    const properties = withCsharpNames(spec.properties, getUnqualifiedName(name));
    // The published TypeScript SDK lets programs read `service.status.loadBalancer` without null checks.
    const language = { nodejs: { requiredOutputs: Object.keys(fields) } };
    const type = { ...spec, ...(description && { description }), properties, language };
    types[`${packageName}:${name}`] = type;
    return type;
  };
  const addResource = (name: string, struct: Struct, resolver: RefResolver, overrides: JsonObject = {}): void => {
    const type = addType(name, struct, resolver);
    const outputOnly = struct.fields.status?.required ? [] : ["status"];
    const inputProperties = omit(type.properties as JsonObject, outputOnly);
    const inputs = { required: Object.keys(inputProperties), inputProperties, requiredInputs: type.required ?? [] };
    resources[`${packageName}:${name}`] = { ...type, ...inputs, ...overrides };
  };

  // Variants are added first, so that a real type whose name ends in Patch or List overwrites them.
  for (const [name, struct] of structs) addType(`${name}Patch`, withOptionalFields(struct), resolvePatchRef);
  for (const { name, apiVersion, hasList, aliases } of kinds) {
    const patch = withOptionalFields(withTypeMeta(structs.get(name), apiVersion, name));
    const patchAliases = aliases.map((type) => ({ type: `${type}Patch` }));
    addResource(`${name}Patch`, patch, resolvePatchRef, { required: [], aliases: patchAliases });
    const list = { fields: { metadata: { type: "meta/v1:ListMeta" }, items: { type: `[]${name}`, required: true } } };
    if (hasList) addResource(`${name}List`, withTypeMeta(list, apiVersion, `${name}List`), resolveRef);
  }
  for (const [name, struct] of structs) addType(name, struct, resolveRef);
  for (const { name, apiVersion, namespaced, aliases } of kinds) {
    const query = declareFields(STRING, `name labelSelector fieldSelector${namespaced ? " namespace" : ""}`);
    addResource(name, withTypeMeta(structs.get(name), apiVersion, name), resolveRef, {
      aliases: aliases.map((type) => ({ type })),
      listInputs: { type: "object", properties: query },
    });
  }
  return { types, resources };
}

/** Renames the `properties` that C# does not allow: those that contain `$`, or are named like their class. */
function withCsharpNames(properties: JsonObject, className: string): JsonObject {
  return mapFields(properties, (property, key) => {
    const member = capitalize(key.replace("$", ""));
    if (member !== className && !key.includes("$")) return property;
    const name = member === className ? `${member}Value` : member;
    return { ...(property as JsonObject), language: { csharp: { name } } };
  });
}

function withOptionalFields({ fields, description }: Struct): Struct {
  const entries = Object.entries(fields).map(([name, field]) => [name, { ...field, required: false }]);
  return { description, fields: Object.fromEntries(entries) };
}

/** Returns `struct` with `apiVersion` and the kind in `name` as constants, which an SDK fills in. */
function withTypeMeta(struct: Struct | undefined, apiVersion: string, name: string): Struct {
  const toConstant = (value: string): Field => ({ type: "string", overrides: { const: value } });
  const typeMeta = { apiVersion: toConstant(apiVersion), kind: toConstant(getUnqualifiedName(name)) };
  return { ...struct, fields: { ...struct?.fields, ...typeMeta } };
}
