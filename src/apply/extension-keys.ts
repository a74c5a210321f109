// SDK property names cannot contain dashes, so programs and outputs have these schema keys with underscores.

import type { Json, JsonObject } from "../util/json.ts";
import { asObject, hasEntry, setField } from "../util/json.ts";
import type { Path } from "../util/path.ts";
import type { Properties } from "../util/properties.ts";

const EXTENSION_KEYS = [
  "embedded-resource",
  "int-or-string",
  "list-map-keys",
  "list-type",
  "map-type",
  "preserve-unknown-fields",
  "validations",
].map((name) => `x-kubernetes-${name}`);

const TO_UNDERSCORES = new Map(EXTENSION_KEYS.map((key) => [key, key.replaceAll("-", "_")]));
const TO_DASHES = new Map(EXTENSION_KEYS.map((key) => [key.replaceAll("-", "_"), key]));

export function withDashedKeys(properties: Properties): Properties {
  return renameKeys(properties, TO_DASHES);
}

export function withUnderscoredKeys(properties: Properties): Properties {
  return renameKeys(properties, TO_UNDERSCORES);
}

export function toDashedPath(path: Path): Path {
  return renamePath(path, TO_DASHES);
}

export function toUnderscoredPath(path: Path): Path {
  return renamePath(path, TO_UNDERSCORES);
}

function renamePath(path: Path, names: Map<string, string>): Path {
  return path.map((step) => names.get(String(step)) ?? step);
}

function renameKeys({ data, secrets }: Properties, names: Map<string, string>): Properties {
  const rename = (value: Json): Json => {
    if (!hasEntry(value, (_, key) => names.has(key))) return value;
    if (Array.isArray(value)) return value.map(rename);
    const copy: JsonObject = {};
    for (const [key, child] of Object.entries(asObject(value))) setField(copy, names.get(key) ?? key, rename(child));
    return copy;
  };
  const result = asObject(rename(data));
  if (result === data) return { data, secrets };
  return { data: result, secrets: secrets.map((path) => renamePath(path, names)) };
}
