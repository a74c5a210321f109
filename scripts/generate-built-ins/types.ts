import type { BuiltInField, BuiltInType } from "../../src/schema/built-in.ts";
import { type GoField, type GoPackage, getMarkerValues } from "./go-source.ts";
import { getModuleName, type KubernetesRelease } from "./modules.ts";

/** The schema types of structs that have a custom JSON encoding. */
const CUSTOM_ENCODINGS: [RegExp, string][] = [
  [/\/resource\.Quantity$/, "quantity"],
  [/\/intstr\.IntOrString$/, "int-or-string"],
  [/\/meta\/v1\.Time$/, "time"],
  [/\/meta\/v1\.MicroTime$/, "micro-time"],
  [/\/runtime\.RawExtension$|\/meta\/v1\.FieldsV1$|\/apiextensions\/\w+\.JSON(SchemaPropsOr\w+)?$/, "any"],
];
const SCALAR_TYPES = new Map([
  ["string", "string"],
  ["bool", "boolean"],
  ["int32", "int32"],
  ["int64", "int64"],
  ["int", "int64"],
  ["float64", "number"],
  ["[]byte", "bytes"],
  ["k8s.io/apimachinery/pkg/types.UID", "string"],
  ["k8s.io/apimachinery/pkg/types.NodeName", "string"],
]);

/** Adds the struct `goName`, and every struct that it references, to `types`. Returns its key in `types`. */
export function addType(release: KubernetesRelease, goName: string, types: Map<string, BuiltInType>): string {
  const { importPath, goPackage, name } = getGoType(release, goName);
  const typeName = `${getModuleName(importPath, goPackage)}:${name}`;
  if (types.has(typeName)) return typeName;
  const type: BuiltInType = {};
  types.set(typeName, type);
  for (const field of flattenFields(release, goName)) {
    const { type: fieldType, isStruct } = convertType(release, field.type, types);
    const omitsZero = field.omitEmpty && !isStruct && !field.type.startsWith("*");
    type[field.jsonName] = { type: fieldType, ...(omitsZero && { omitsZero }), ...parseFieldMarkers(field, goPackage) };
  }
  return typeName;
}

function getGoType(release: KubernetesRelease, goName: string) {
  const importPath = goName.slice(0, goName.lastIndexOf("."));
  const name = goName.slice(importPath.length + 1);
  const goPackage = release.get(importPath);
  const type = goPackage?.types.get(name);
  if (!goPackage || !type) throw new Error(`The Go type ${goName} has no known JSON encoding.`);
  return { importPath, goPackage, name, ...type };
}

function flattenFields(release: KubernetesRelease, goName: string): GoField[] {
  const { definition } = getGoType(release, goName.replace("*", ""));
  if (typeof definition === "string") return flattenFields(release, definition);
  return definition.flatMap((field) => (field.jsonName ? [field] : flattenFields(release, field.type)));
}

function convertType(
  release: KubernetesRelease,
  goType: string,
  types: Map<string, BuiltInType>,
): { type: string; isStruct: boolean } {
  const scalar = SCALAR_TYPES.get(goType);
  if (scalar) return { type: scalar, isStruct: false };
  const [, wrapper, element = ""] = /^(\*|\[\]|map\[[\w.]+\])(.*)/.exec(goType) ?? [];
  if (wrapper) {
    const prefix = wrapper === "*" ? "" : wrapper === "[]" ? "[]" : "{}";
    return { type: prefix + convertType(release, element, types).type, isStruct: false };
  }
  const customEncoding = CUSTOM_ENCODINGS.find(([pattern]) => pattern.test(goType));
  if (customEncoding) return { type: customEncoding[1], isStruct: true };
  const { definition, isAlias } = getGoType(release, goType);
  const underlying = typeof definition === "string" ? convertType(release, definition, types) : undefined;
  if (underlying && (isAlias || !underlying.isStruct || !types.has(underlying.type))) return underlying;
  return { type: addType(release, goType, types), isStruct: true };
}

function parseFieldMarkers(field: GoField, { constants }: GoPackage): Partial<BuiltInField> {
  const hasMarker = (marker: string): boolean => getMarkerValues(field, marker).length > 0;
  const required = hasMarker("required") || !(hasMarker("optional") || field.omitEmpty);
  // Types that were removed before list types existed have only their patch key.
  const listKeys = getMarkerValues(field, hasMarker("listType") ? "listMapKey" : "patchMergeKey");
  const [literal] = getMarkerValues(field, "default");
  const constant = /^ref\((\w+)\)$/.exec(literal ?? "")?.[1];
  return {
    ...(required && { required }),
    ...(listKeys.length > 0 && { listKeys }),
    ...(literal && { default: constant ? constants.get(constant) : JSON.parse(literal) }),
  };
}
