import { isSecret } from "../kinds/config-maps-and-secrets.ts";
import { CRD_GROUP_KIND, getGroupKind, getObjectRef } from "../kinds/object.ts";
import { getBuiltInSchema } from "../schema/built-in.ts";
import { normalizeBase64, normalizeBuiltIn } from "../schema/normalize.ts";
import { asObject, isDeepEqual, isObject, type Json, type JsonObject, mapFields, omit } from "../util/json.ts";
import { getAt, withAt } from "../util/path.ts";
import { UNKNOWN } from "../util/properties.ts";

/** The metadata that the API server sets, which a copy of a live object still has. */
const SERVER_METADATA = [
  "creationTimestamp",
  "deletionGracePeriodSeconds",
  "deletionTimestamp",
  "generation",
  "managedFields",
  "resourceVersion",
  "uid",
];

/**
 * Returns `inputs` in the Go provider's canonical form, plus the declared zero values that it drops. Unknown fields
 * and values of the wrong type are kept, so that validation can name them.
 */
export function normalizeInputs(inputs: JsonObject): Promise<JsonObject> {
  return normalize(inputs, true);
}

/**
 * Returns `inputs` in exactly the Go provider's form, without the zero values that the API server does not store.
 * Compare inputs in this form, since stored inputs may lack their zero values.
 */
export function withoutZeroValues(inputs: JsonObject): Promise<JsonObject> {
  return normalize(inputs, false);
}

export async function equalsIgnoringZeroValues(a: JsonObject, b: JsonObject): Promise<boolean> {
  return isDeepEqual(a, b) || isDeepEqual(await withoutZeroValues(a), await withoutZeroValues(b));
}

/** Returns the live `object` without its status and without the metadata that the API server changes in a write. */
export function withoutServerFields(object: JsonObject): JsonObject {
  const metadata = omit(asObject(object.metadata), ["managedFields", "resourceVersion", "generation"]);
  return { ...omit(object, ["status"]), metadata };
}

async function normalize(inputs: JsonObject, keepsZeroValues: boolean): Promise<JsonObject> {
  const object = isObject(inputs.metadata) ? { ...inputs, metadata: omit(inputs.metadata, SERVER_METADATA) } : inputs;
  const ref = getObjectRef(object);
  if (getGroupKind(ref) === CRD_GROUP_KIND) return normalizeCrd(object, keepsZeroValues);
  if (isSecret(ref)) return normalizeSecret(object);
  const schema = await getBuiltInSchema(ref);
  return schema ? normalizeBuiltIn(object, schema, { keepsZeroValues }) : object;
}

function normalizeCrd(crd: JsonObject, keepsZeroValues: boolean): JsonObject {
  const path = ["spec", "preserveUnknownFields"];
  const dropsField = !keepsZeroValues && getAt(crd, ...path) === false;
  return omit(dropsField ? withAt(crd, path, undefined) : crd, ["status"]);
}

/** Merges `stringData` into `data`. The API server stores only `data`, so a removed key would otherwise remain. */
function normalizeSecret(secret: JsonObject): JsonObject {
  const { data = null, stringData = null } = secret;
  const rest = omit(secret, ["data", "stringData"]);
  if (data === UNKNOWN || stringData === UNKNOWN) return { ...rest, data: UNKNOWN };
  const isString = (value: Json): boolean => value === null || typeof value === "string";
  const isStringMap = (map: Json): boolean => map === null || (isObject(map) && Object.values(map).every(isString));
  if (!isStringMap(data) || !isStringMap(stringData)) return secret;

  const encode = (map: Json, toBase64: (text: string) => string): JsonObject =>
    mapFields(asObject(map), (value) => (value === UNKNOWN ? value : toBase64(String(value ?? ""))));
  const merged = {
    ...encode(data, (text) => normalizeBase64(text) ?? text),
    ...encode(stringData, (text) => Buffer.from(text).toString("base64")),
  };
  return Object.keys(merged).length > 0 ? { ...rest, data: merged } : rest;
}
