// The engine's cost grows with the number of nodes in a resource, so a large CRD schema is stored as one string.

import { constants, zstdCompressSync, zstdDecompressSync } from "node:zlib";
import { isCrd } from "../kinds/object.ts";
import {
  asObject,
  getField,
  isDeepEqual,
  isObject,
  type Json,
  type JsonObject,
  stringifyCanonically,
} from "../util/json.ts";
import { expandPathPattern, getAt, type Path, withAt } from "../util/path.ts";
import { containsSecretAt, hasUnknown, type Properties } from "../util/properties.ts";
import { ProviderError } from "../util/provider-error.ts";

/** Matches the path of each version's schema in a CRD. */
export const SCHEMA_PATTERN: Path = ["spec", "versions", "*", "schema", "openAPIV3Schema"];
const PREFIX = "evenkeel-packed-schema:";
/** The engine never displays a key that starts with two underscores. */
export const PACKED_KEY = "__packed";
const OUTPUT_DESCRIPTION = 'This schema is packed. To read it, set the annotation pulumi.com/packSchemas: "false".';
const MIN_PACKED_BYTES = 32_000;
/** The API server accepts 3 MB in one request. */
const MAX_PACKED_BYTES = 32_000_000;
/** Level 6 saves a tenth over the default. Higher levels save little more. */
const ZSTD_PARAMETERS = { [constants.ZSTD_c_compressionLevel]: 6, [constants.ZSTD_c_checksumFlag]: 1 };

/** One step passes the same schema several times. Sharing the parsed value also makes comparing it free. */
const schemasByText = new Map<string, WeakRef<JsonObject>>();
const textsBySchema = new WeakMap<JsonObject, string>();

/** Returns the packed text in `value`, which is that text or, in outputs, a map that holds it. */
export function getPackedText(value: Json | undefined): string | undefined {
  const text = getField(value, PACKED_KEY) ?? value;
  return typeof text === "string" && text.startsWith(PREFIX) ? text : undefined;
}

/** Returns the paths of the schemas of `object`, which has none unless it is a CRD. */
function getSchemaPaths(object: JsonObject): Path[] {
  return isCrd(object) ? expandPathPattern(object, SCHEMA_PATTERN) : [];
}

/** Returns whether `object` is a CRD with at least one packed schema. */
export function hasPackedSchema(object: JsonObject): boolean {
  return getSchemaPaths(object).some((path) => getPackedText(getAt(object, ...path)) !== undefined);
}

/** Returns `object` with each packed schema restored. Any other object is returned as it is. */
export function unpackSchemas(object: JsonObject): JsonObject {
  return getSchemaPaths(object).reduce((result, path) => {
    const text = getPackedText(getAt(object, ...path));
    return text === undefined ? result : withAt(result, path, unpackSchema(text));
  }, object);
}

/** The options of `packSchemas`. */
export interface PackOptions {
  /** A packed CRD whose texts are reused for equal schemas, so that another compressor version changes no state. */
  previous?: JsonObject | undefined;
  /** Stores each text in a map, since the typed SDKs reject a string in outputs. */
  isOutput?: boolean;
}

/** Returns the data of `properties` with each large schema packed, unless it has a secret or an unknown value. */
export function packSchemas(properties: Properties, { previous, isOutput }: PackOptions = {}): JsonObject {
  return getSchemaPaths(properties.data).reduce((result, path) => {
    const schema = getAt(result, ...path);
    if (!isObject(schema) || containsSecretAt(properties, path)) return result;
    const text = packSchema(schema, getPackedText(getAt(previous, ...path)));
    if (text === undefined) return result;
    return withAt(result, path, isOutput ? { description: OUTPUT_DESCRIPTION, [PACKED_KEY]: text } : text);
  }, properties.data);
}

function packSchema(schema: JsonObject, previousText: string | undefined): string | undefined {
  if (previousText !== undefined && isDeepEqual(unpackSchema(previousText), schema)) return previousText;
  const knownText = textsBySchema.get(schema);
  if (knownText !== undefined) return knownText;
  if (hasUnknown(schema)) return undefined;
  const json = Buffer.from(stringifyCanonically(schema));
  if (json.length <= MIN_PACKED_BYTES || json.length > MAX_PACKED_BYTES) return undefined;
  const compressed = zstdCompressSync(json, { params: ZSTD_PARAMETERS });
  const text = PREFIX + compressed.toString("base64");
  cacheSchema(text, schema);
  return text;
}

function unpackSchema(text: string): JsonObject {
  const cached = schemasByText.get(text)?.deref();
  if (cached) return cached;
  try {
    const compressed = Buffer.from(text.slice(PREFIX.length), "base64");
    const json = zstdDecompressSync(compressed, { maxOutputLength: MAX_PACKED_BYTES });
    const schema = asObject(JSON.parse(json.toString()));
    cacheSchema(text, schema);
    return schema;
  } catch (cause) {
    throw new ProviderError("a packed CRD schema in its state is corrupt.", {
      code: "InvalidState",
      hint: "Restore an earlier version of the state with `pulumi stack import`.",
      cause,
    });
  }
}

function cacheSchema(text: string, schema: JsonObject): void {
  schemasByText.set(text, new WeakRef(schema));
  textsBySchema.set(schema, text);
}
