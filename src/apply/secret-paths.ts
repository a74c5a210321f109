import { getDecodedSecretValues, isSecret } from "../kinds/config-maps-and-secrets.ts";
import { getNodePath, type Schema, walkWithSchema } from "../schema/schema.ts";
import { findSecretPaths } from "../secrets/secret-paths.ts";
import { SecretSet } from "../secrets/secret-set.ts";
import { asArray, getField, isDeepEqual, isObject, type Json, type JsonObject } from "../util/json.ts";
import { getAt, type Path } from "../util/path.ts";
import { getSecretStrings, isSecretAt, type Properties } from "../util/properties.ts";

export const LAST_APPLIED_ANNOTATION: Path = [
  "metadata",
  "annotations",
  "kubectl.kubernetes.io/last-applied-configuration",
];

/** A shorter secret may equal one of the API server's own values, such as `TCP` or `Never`. */
const MIN_COPIED_SECRET_LENGTH = 6;

/** Returns the paths of `object` that are secret whether or not the program marks them. */
export function getImplicitSecretPaths(object: JsonObject): Path[] {
  return isSecret(object) ? [["data"], ["stringData"], LAST_APPLIED_ANNOTATION] : [];
}

/** Returns the user-defined keys of the secret maps in `inputs`. A Secret's keys are public by convention. */
export function getSecretMapKeys(inputs: Properties, schema: Schema | undefined): string[] {
  if (!schema || inputs.secrets.length === 0 || isSecret(inputs.data)) return [];
  const keys: string[] = [];
  walkWithSchema(inputs.data, schema, (node) => {
    if (isObject(node.value) && node.schema.getFieldNames().length === 0 && isSecretAt(inputs, getNodePath(node))) {
      keys.push(...Object.keys(node.value));
    }
    return true;
  });
  return keys;
}

/** Returns the secret paths of `object`, the API server's version of `declared`. */
export function getOutputSecretPaths(object: JsonObject, declared: Properties): Path[] {
  if (declared.secrets.length === 0) return getImplicitSecretPaths(object);
  // Other field managers add and reorder items, so a list that contains a secret is secret as a whole.
  const paths = [
    ...declared.secrets.map(truncateAtFirstList),
    ...getImplicitSecretPaths(object),
    LAST_APPLIED_ANNOTATION,
  ];
  return [...paths, ...findCopiedSecrets({ data: object, secrets: paths }, declared)];
}

/** Returns the secret paths of `drifted`, in which a refresh has overwritten fields of `declared` or moved items. */
export function getDriftedSecretPaths(drifted: JsonObject, declared: Properties): Path[] {
  const paths = declared.secrets.map((path) => {
    const movedIndex = path.findIndex((step, at) => {
      if (typeof step !== "number") return false;
      const getItemNames = (root: JsonObject): Json[] =>
        asArray(getAt(root, ...path.slice(0, at))).map((item) => getField(item, "name") ?? item);
      return !isDeepEqual(getItemNames(declared.data), getItemNames(drifted));
    });
    return movedIndex < 0 ? path : path.slice(0, movedIndex);
  });
  return [...paths, ...findCopiedSecrets({ data: drifted, secrets: paths }, declared)];
}

/** Returns the path of the outermost list that `path` is in, else `path`. */
export function truncateAtFirstList(path: Path): Path {
  const index = path.findIndex((step) => typeof step === "number");
  return index < 0 ? path : path.slice(0, index);
}

/** Returns the undeclared paths of `object` to which the API server or a controller has copied a declared secret. */
function findCopiedSecrets(object: Properties, declared: Properties): Path[] {
  const strings = [...getSecretStrings(declared), ...getDecodedSecretValues(declared.data)];
  const secrets = new SecretSet(strings.filter((text) => text.length >= MIN_COPIED_SECRET_LENGTH));
  const isCopy = (path: Path): boolean => getAt(declared.data, ...path) !== getAt(object.data, ...path);
  return findSecretPaths(object.data, secrets).filter(
    (path) => path[1] !== "managedFields" && !isSecretAt(object, path) && isCopy(path),
  );
}
