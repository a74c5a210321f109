import { asObject, type Json, type JsonObject, omit } from "../util/json.ts";
import { forEachLeaf, type Path } from "../util/path.ts";

/** An object, or a reference to one. */
type TypeMeta = { readonly apiVersion?: Json; readonly kind?: Json };

const isCoreGroup = ({ apiVersion }: TypeMeta): boolean => !String(apiVersion).includes("/");

export function isSecret(object: TypeMeta): boolean {
  return object.kind === "Secret" && isCoreGroup(object);
}

export function isConfigMapOrSecret(object: TypeMeta): boolean {
  return isSecret(object) || (object.kind === "ConfigMap" && isCoreGroup(object));
}

/** Returns the entries of `object` as the API server stores them: in base64 for a Secret, unchanged for a ConfigMap. */
export function getDataEntries(object: JsonObject): Map<string, string> {
  const getEntries = (key: string): [string, string][] =>
    Object.entries(asObject(object[key])).flatMap(([name, value]) => (value === null ? [] : [[name, String(value)]]));
  if (!isSecret(object)) return new Map([...getEntries("data"), ...getEntries("binaryData")]);
  return new Map([
    ...getEntries("data").map(([name, value]) => [name, value.replace(/\s/g, "")] as const),
    ...getEntries("stringData").map(([name, value]) => [name, Buffer.from(value).toString("base64")] as const),
  ]);
}

/** Merges a Secret's `stringData` into its `data`, as the API server does. */
export function toStoredForm(object: JsonObject): JsonObject {
  if (!isSecret(object) || object.stringData === undefined) return object;
  return omit({ ...object, data: Object.fromEntries(getDataEntries(object)) }, ["stringData"]);
}

/** Returns the base64-decoded values of a Secret, or none for any other `object`. */
export function getDecodedSecretValues(object: JsonObject): string[] {
  const encodedValues = isSecret(object) ? [...getDataEntries(object).values()] : [];
  return encodedValues.map((value) => Buffer.from(value, "base64").toString());
}

/** Returns the ConfigMaps and Secrets that `workload` mounts or reads environment variables from. */
export function findConfigMapAndSecretRefs(workload: JsonObject): { kind: string; name: string; path: Path }[] {
  const references: { kind: string; name: string; path: Path }[] = [];
  forEachLeaf(workload.spec ?? null, (name, path) => {
    const match = /(?:(secret)|configMap)(?:Name|(?:Ref|KeyRef)?\.name)$/.exec(path.slice(-2).join("."));
    if (!match) return;
    references.push({ kind: match[1] ? "Secret" : "ConfigMap", name: String(name), path: ["spec", ...path] });
  });
  return references;
}
