import { asObject, isObject, type Json, type JsonObject, mapFields, setField, withoutNulls } from "../util/json.ts";
import { UNKNOWN } from "../util/properties.ts";
import { normalizeQuantity } from "./quantity.ts";
import type { Schema } from "./schema.ts";

const ZERO_VALUES: Readonly<Record<string, Json>> = { string: "", integer: 0, number: 0, boolean: false, object: {} };
/** The built-in maps that server-side apply replaces whole. It merges all others by key. */
const ATOMIC_MAPS = ["nodeSelector", "selector"];

/** Returns whether the field `name` has a zero value that the API server does not store, and that replaces the live value. */
export function isClearedByZero(name: string, schema: Schema | undefined): boolean {
  return schema?.omitsZero === true && !schema.listKeys && (schema.type !== "object" || ATOMIC_MAPS.includes(name));
}

/**
 * Returns the built-in `object` in the API server's canonical form, without adding defaults: canonical quantities,
 * times and base64, no nulls, and no zero values that are not stored. Fields that `schema` lacks are unchanged.
 * An object with a type error is returned unchanged, and so is an APIService, as by the Go provider.
 *
 * With `keepsZeroValues`, a field that `isClearedByZero` keeps its zero value, and a null there becomes that value.
 */
export function normalizeBuiltIn(object: JsonObject, schema: Schema, { keepsZeroValues = false } = {}): JsonObject {
  let isValid = object.kind !== "APIService";

  const normalizeValue = (value: Json, schema: Schema | undefined, keepsZero: boolean): Json => {
    if (!schema || value === UNKNOWN) return value;
    if (schema.type === "any") return withoutNulls(value);
    if (value === null) return ZERO_VALUES[schema.type] ?? null;
    if (typeof value !== "object") {
      const stored = normalizeScalar(value, schema);
      isValid &&= stored !== undefined;
      return stored ?? value;
    }
    isValid &&= hasType(value, schema);
    if (Array.isArray(value)) return value.map((item) => normalizeValue(item, schema.getItems(), keepsZero));
    return mapFields(value, (child, name) => {
      const childSchema = schema.getField(name);
      const isKept = keepsZero && isClearedByZero(name, childSchema);
      if (child === null && !isKept) return childSchema?.isNullable ? null : undefined;
      if (child === null && childSchema?.type === "array") return [];
      // In metadata, an empty name or namespace means that none is given.
      const stored = normalizeValue(child, childSchema, keepsZero && name !== "metadata");
      return childSchema?.omitsZero && isZero(stored) && !isKept ? undefined : stored;
    });
  };

  const result = asObject(normalizeValue(object, schema, keepsZeroValues));
  return isValid ? result : object;
}

/** Returns a copy of `input` without the fields and nulls that the API server prunes, and with its defaults applied. */
export function pruneAndApplyDefaults(input: Json, schema: Schema | undefined): Json {
  if (!schema) return input;
  const value = input === null && !schema.isNullable ? (schema.defaultValue ?? null) : input;
  if (Array.isArray(value)) return value.map((item) => pruneAndApplyDefaults(item, schema.getItems()));
  if (!isObject(value)) return value;

  const stored = mapFields(value, (child, name) => {
    const childSchema = schema.getField(name);
    if (!childSchema) return schema.preservesUnknownFields ? child : undefined;
    const storedChild = pruneAndApplyDefaults(child, childSchema);
    return storedChild === null && !childSchema.isNullable ? undefined : storedChild;
  });
  for (const name of schema.getFieldNames()) {
    const childSchema = Object.hasOwn(stored, name) ? undefined : schema.getField(name);
    const defaultValue = childSchema?.defaultValue ?? null;
    if (defaultValue !== null) setField(stored, name, pruneAndApplyDefaults(defaultValue, childSchema));
  }
  return stored;
}

function isZero(value: Json): boolean {
  return typeof value === "object" && value !== null ? Object.keys(value).length === 0 : !value;
}

const RFC_3339_PATTERN = /^(\d{4}-\d\d-\d\d)T(\d\d?):(\d\d:\d\d)(?:[.,](\d+))?(?:Z|([+-])(\d\d):(\d\d))$/;

/** Returns `value` as the API server stores it, or `undefined` if it cannot be decoded as `schema`. */
export function normalizeScalar(value: boolean | number | string, schema: Schema): Json | undefined {
  if (schema.isQuantity) return normalizeQuantity(value);
  if (!hasType(value, schema)) return undefined;
  if (typeof value === "number") return schema.encoding === "int32" && (value | 0) !== value ? undefined : value;
  if (typeof value === "boolean") return value;
  if (schema.encoding === "bytes") return normalizeBase64(value);
  if (schema.encoding === "time") return normalizeTime(value, false);
  return schema.encoding === "micro-time" ? normalizeTime(value, true) : value;
}

/** Returns whether `value` has the JSON type that the schema requires. Its contents are not checked. */
export function hasType(value: Json, { type, isQuantity }: Pick<Schema, "type" | "isQuantity">): boolean {
  if (isQuantity) return typeof value === "string" || typeof value === "number";
  if (type === "int-or-string") return typeof value === "string" || Number.isInteger(value);
  if (type === "integer") return Number.isInteger(value);
  return type === "any" || (value !== null && type === (Array.isArray(value) ? "array" : typeof value));
}

/**
 * Returns `text` decoded and re-encoded as Go does, or `undefined` if Go rejects it. Go skips line breaks but, unlike
 * Node, requires padding and rejects other characters.
 */
export function normalizeBase64(text: string): string | undefined {
  const stripped = text.replace(/[\r\n]/g, "");
  const isValid = stripped.length % 4 === 0 && /^[A-Za-z0-9+/]*={0,2}$/.test(stripped);
  return isValid ? Buffer.from(stripped, "base64").toString("base64") : undefined;
}

/** Converts an RFC 3339 time to UTC, with second or microsecond precision. Returns `undefined` if it is invalid. */
function normalizeTime(text: string, hasMicroseconds: boolean): string | undefined {
  const [, date, hour = "", minutesAndSeconds, fraction = "", sign, hours = "0", minutes = "0"] =
    RFC_3339_PATTERN.exec(text) ?? [];
  const dateTime = `${date}T${hour.padStart(2, "0")}:${minutesAndSeconds}`;
  const local = new Date(`${dateTime}Z`);
  // `Date` accepts February 30 and rolls it over to March.
  if (!local.toJSON()?.startsWith(dateTime) || (hasMicroseconds && fraction.length !== 6)) return undefined;
  if (Number(hours) > 24 || Number(minutes) > 60) return undefined;
  const offsetMs = (sign === "-" ? -1 : 1) * (Number(hours) * 60 + Number(minutes)) * 60_000;
  return new Date(local.getTime() - offsetMs).toISOString().replace(".000", hasMicroseconds ? `.${fraction}` : "");
}
