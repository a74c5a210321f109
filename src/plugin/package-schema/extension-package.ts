import { INT_OR_STRING } from "../../schema/open-api-schema.ts";
import { getSdkNames } from "../../schema/sdk-names.ts";
import { asArray, asObject, asString, getField, isObject, type Json, type JsonObject } from "../../util/json.ts";
import { getAt } from "../../util/path.ts";
import { GVK_EXTENSION, META_PREFIX } from "./crd-definitions.ts";
import type { Extension } from "./extension.ts";
import { buildLanguageSettings } from "./languages.ts";
import { buildKindSpecs, type Field, getModuleName, getUnqualifiedName, type Kind, type Struct } from "./specs.ts";

/** Returns the schema of `extension`, a package of typed custom resources that the `kubernetes` provider serves. */
export function buildExtensionPackage(extension: Extension, baseVersion: string): JsonObject {
  const { name, version, definitions, parameter } = extension;
  const entries = Object.entries(definitions).filter(([key, value]) => !key.startsWith("io.k8s.api") || isKind(value));
  const nonLists = entries.filter(([, definition]) => !hasMetadata(definition, "ListMeta"));
  const structs = new Map(nonLists.map(([key, definition]) => [toTypeName(key), toStruct(definition)]));
  const kindNames = entries.filter(([, definition]) => isKind(definition)).map(([key]) => toTypeName(key));
  const kinds = kindNames.map((kindName) => toKind(name, kindName, kindNames));
  const { types, resources } = buildKindSpecs(name, structs, kinds, (type) =>
    getModuleName(type) === "meta/v1"
      ? `/kubernetes/v${baseVersion}/schema.json#/types/kubernetes:${type.replace("/", "%2F")}`
      : `#/types/${name}:${type}`,
  );
  const baseProvider = { name: "kubernetes", version: baseVersion };
  return {
    name,
    version,
    resources,
    types,
    dependencies: [baseProvider],
    extensionParameterization: { baseProvider, parameter: parameter.toBase64() },
    language: buildLanguageSettings(Object.keys(resources), `${name}/kubernetes`),
  };
}

/** Returns the fields of an extension that its SDK renames, each with the name of its type. */
export function listRenamedFields({ definitions }: Extension): { type: string; serverName: string; sdkName: string }[] {
  return Object.entries(definitions).flatMap(([key, definition]) =>
    [...getRenames(definition)].map(([serverName, sdkName]) => ({ type: toTypeName(key), serverName, sdkName })),
  );
}

function getRenames(definition: Json): Map<string, string> {
  return getSdkNames(Object.keys(asObject(getField(definition, "properties"))), isKind(definition));
}

function hasMetadata(definition: Json, type: "ObjectMeta" | "ListMeta"): boolean {
  const ref = getAt(definition, "properties", "metadata", "$ref");
  return getField(definition, GVK_EXTENSION) !== undefined && ref === `#/definitions/${META_PREFIX}${type}`;
}

/** Excludes `Scale`, which the Go provider defines for a CRD with that subresource. */
function isKind(definition: Json): boolean {
  return hasMetadata(definition, "ObjectMeta") && getAt(definition, GVK_EXTENSION, 0, "group") !== "autoscaling";
}

/** Converts a `definitionName` such as `com.example.v1.Widget` to `example.com/v1:Widget`. */
function toTypeName(definitionName: string): string {
  const [name, version, ...group] = definitionName.split(".").reverse();
  return definitionName.startsWith(META_PREFIX) ? `meta/v1:${name}` : `${group.join(".")}/${version}:${name}`;
}

function toKind(packageName: string, name: string, allNames: readonly string[]): Kind {
  const withoutVersion = (kindName: string): string => `${kindName.split("/")[0]} ${getUnqualifiedName(kindName)}`;
  const otherVersions = allNames.filter((other) => other !== name && withoutVersion(other) === withoutVersion(name));
  // The first alias is the token that CustomResource and crd2pulumi use.
  const aliases = [`kubernetes:${name}`, ...otherVersions.map((other) => `${packageName}:${other}`)];
  return { name, apiVersion: getModuleName(name), namespaced: true, hasList: true, aliases };
}

function toStruct(definition: Json): Struct {
  const { properties, required, description } = asObject(definition);
  const renames = getRenames(definition);
  const fields = Object.entries(asObject(properties)).map(([name, property]): [string, Field] => {
    const field = { type: getFieldType(asObject(property)), description: asString(getField(property, "description")) };
    return [renames.get(name) ?? name, { ...field, required: asArray(required).includes(name) }];
  });
  return { fields: Object.fromEntries(fields), description: asString(description) };
}

function getFieldType({ $ref, type, items, additionalProperties, [INT_OR_STRING]: isIntOrString }: JsonObject): string {
  if (typeof $ref === "string") return toTypeName($ref.replace("#/definitions/", ""));
  if (isIntOrString) return "int-or-string";
  if (type === "array") return `[]${getFieldType(asObject(items))}`;
  if (type === "object") return `{}${isObject(additionalProperties) ? getFieldType(additionalProperties) : "any"}`;
  if (type === "integer") return "int64";
  return type === "string" || type === "number" || type === "boolean" ? type : "any";
}
