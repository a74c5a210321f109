export type Json = null | boolean | number | string | Json[] | JsonObject;
export interface JsonObject {
  [key: string]: Json;
}

/** The maximum nesting depth that any parser accepts. Real CRDs reach about 40 levels. */
export const MAX_DEPTH = 200;

export function isObject(value: unknown): value is JsonObject {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}

/** Returns the own property `key` of `value`. User-defined keys may be `constructor` or `__proto__`. */
export function getField(value: Json | undefined, key: string): Json | undefined {
  return isObject(value) && Object.hasOwn(value, key) ? value[key] : undefined;
}

/** Sets the own property `key`. Plain assignment of `__proto__` would change the prototype instead. */
export function setField(object: JsonObject, key: string, value: Json): void {
  if (key === "__proto__") {
    Object.defineProperty(object, key, { value, enumerable: true, writable: true, configurable: true });
  } else {
    object[key] = value;
  }
}

/** Returns a copy of `object` with `map` applied to each entry. An entry mapped to `undefined` is omitted. */
export function mapFields(object: JsonObject, map: (value: Json, key: string) => Json | undefined): JsonObject {
  const result: JsonObject = {};
  for (const key of Object.keys(object)) {
    const value = map(object[key] as Json, key);
    if (value !== undefined) setField(result, key, value);
  }
  return result;
}

export function omit(object: JsonObject, keys: readonly string[]): JsonObject {
  return mapFields(object, (value, key) => (keys.includes(key) ? undefined : value));
}

/** Removes null map entries at any depth. Subtrees without any are shared, since a CRD can be megabytes. */
export function withoutNulls(value: Json): Json {
  if (!hasEntry(value, (child) => child === null)) return value;
  if (Array.isArray(value)) return value.map(withoutNulls);
  return mapFields(asObject(value), (child) => (child === null ? undefined : withoutNulls(child)));
}

/** Returns whether a map at any depth of `root` has an entry that `matches` accepts. */
export function hasEntry(root: Json, matches: (value: Json, key: string) => boolean): boolean {
  if (Array.isArray(root)) return root.some((item) => hasEntry(item, matches));
  if (!isObject(root)) return false;
  for (const key in root) if (matches(root[key] as Json, key) || hasEntry(root[key] as Json, matches)) return true;
  return false;
}

export function getKeyUnion(a: JsonObject, b: JsonObject): string[] {
  return [...new Set([...Object.keys(a), ...Object.keys(b)])];
}

export function isDeepEqual(a: Json | undefined, b: Json | undefined): boolean {
  if (a === b) return true;
  if (Array.isArray(a))
    return Array.isArray(b) && a.length === b.length && a.every((item, i) => isDeepEqual(item, b[i]));
  if (!isObject(a) || !isObject(b)) return false;
  const keys = Object.keys(a);
  return keys.length === Object.keys(b).length && keys.every((key) => isDeepEqual(a[key], getField(b, key)));
}

/** Serializes `value` with sorted map keys. The engine sends them in random order. */
export function stringifyCanonically(value: unknown): string {
  const sortKeys = (_key: string, child: unknown): unknown =>
    isObject(child) ? Object.fromEntries(Object.entries(child).sort(([a], [b]) => (a < b ? -1 : 1))) : child;
  return JSON.stringify(value, sortKeys);
}

export function asString(value: Json | undefined): string | undefined {
  return typeof value === "string" ? value : undefined;
}

export function asNumber(value: Json | undefined): number | undefined {
  return typeof value === "number" ? value : undefined;
}

export function asObject(value: Json | undefined): JsonObject {
  return isObject(value) ? value : {};
}

export function asArray(value: Json | undefined): Json[] {
  return Array.isArray(value) ? value : [];
}
