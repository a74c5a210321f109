import { isIPv4, isIPv6 } from "node:net";
import { RE2JS } from "re2js";
import { pluralize } from "../../util/format.ts";
import { asArray, asNumber, asString, isDeepEqual, type Json, type JsonObject } from "../../util/json.ts";
import { hasUnknown, UNKNOWN } from "../../util/properties.ts";
import { normalizeBase64 } from "../normalize.ts";

/** Called with the description of a constraint that only the API server can evaluate. */
export type OnUnchecked = (constraint: string) => void;

/** Yields a message for each enum, bound, pattern and format that `value` violates. None includes the value. */
export function* findViolations(value: Json, schema: JsonObject, onUnchecked: OnUnchecked): Generator<string> {
  const allowedValues = asArray(schema.enum);
  if (allowedValues.length > 0 && !hasUnknown(value) && !allowedValues.some((allowed) => isDeepEqual(allowed, value))) {
    yield `must be one of ${allowedValues.map((allowed) => JSON.stringify(allowed)).join(", ")}`;
  }
  if (typeof value === "number") yield* findNumberViolations(value, schema);
  else if (typeof value === "string") yield* findStringViolations(value, schema, onUnchecked);
  else if (Array.isArray(value)) yield* findSizeViolations(value.length, "item", schema.minItems, schema.maxItems);
  else if (typeof value === "object" && value !== null) {
    // An unknown value may resolve to an absent field.
    const knownValues = Object.values(value).filter((entry) => entry !== UNKNOWN);
    yield* findSizeViolations(Object.keys(value).length, "field", schema.minProperties);
    yield* findSizeViolations(knownValues.length, "field", undefined, schema.maxProperties);
  }
}

function* findSizeViolations(size: number, unit: string, min?: Json, max?: Json): Generator<string> {
  if (typeof min === "number" && size < min) yield `must have at least ${pluralize(min, unit)}`;
  if (typeof max === "number" && size > max) yield `must have at most ${pluralize(max, unit)}`;
}

function* findNumberViolations(value: number, schema: JsonObject): Generator<string> {
  const [min, max, factor] = [schema.minimum, schema.maximum, schema.multipleOf].map(asNumber);
  if (min !== undefined && (schema.exclusiveMinimum ? value <= min : value < min)) {
    yield `must be ${schema.exclusiveMinimum ? "more than" : "at least"} ${min}`;
  }
  if (max !== undefined && (schema.exclusiveMaximum ? value >= max : value > max)) {
    yield `must be ${schema.exclusiveMaximum ? "less than" : "at most"} ${max}`;
  }
  if (factor && !isMultiple(value, factor)) yield `must be a multiple of ${factor}`;
  if (schema.type === "integer" && schema.format === "int32" && (value | 0) !== value) yield "must fit in 32 bits";
}

function isMultiple(value: number, factor: number): boolean {
  if (Number.isInteger(value) && Number.isInteger(factor)) return value % factor === 0;
  const quotient = value / factor;
  return Math.abs(quotient - Math.round(quotient)) <= 2e-9 * Math.abs(quotient);
}

function* findStringViolations(value: string, schema: JsonObject, onUnchecked: OnUnchecked): Generator<string> {
  if (schema.minLength !== undefined || schema.maxLength !== undefined) {
    yield* findSizeViolations([...value].length, "character", schema.minLength, schema.maxLength);
  }
  const [pattern, format] = [schema.pattern, schema.format].map(asString);
  const matches = pattern ? compileGoRegex(pattern)?.test(value) : true;
  if (matches === undefined) onUnchecked(`the pattern ${pattern}`);
  else if (!matches) yield `must match ${pattern}`;
  const isWellFormed = format ? hasFormat(value, format) : true;
  if (isWellFormed === undefined) onUnchecked(`the format ${format}`);
  else if (!isWellFormed) yield `must have the format ${format}`;
}

/** Returns `undefined` if only the API server's parser can decide. */
type FormatValidator = (text: string) => boolean | undefined;

const createMatcher =
  (pattern: RegExp): FormatValidator =>
  (text) =>
    pattern.test(text);

/** Approximates a complex grammar: accepts what matches `sufficient`, and rejects what does not match `necessary`. */
const createHeuristic =
  (sufficient: RegExp, necessary: RegExp): FormatValidator =>
  (text) =>
    (text.length < 2000 && sufficient.test(text)) || (necessary.test(text) && undefined);

const createUuidValidator = (version: string, variant: string): FormatValidator =>
  createMatcher(new RegExp(`^H{8}-?H{4}-?${version}H{3}-?${variant}H{3}-?H{12}$`.replaceAll("H", "[0-9a-f]"), "i"));

function isDate(text: string): boolean {
  return /^\d{4}-\d\d-\d\d$/.test(text) && Boolean(new Date(text).toJSON()?.startsWith(text));
}

function isDateTime(text: string): boolean {
  const [date = "", time = ""] = text.toLowerCase().split("t");
  return isDate(date) && /^([01]\d|2[0-3]):[0-5]\d:[0-5]\d(.\d+)?(z|[+-]\d\d:\d\d)$/.test(time);
}

/** Returns 32 for an IPv4 address, 128 for an IPv6 address, and 0 for any other string. */
export function getIpAddressBits(text: string): number {
  return isIPv4(text) ? 32 : isIPv6(text) && !text.includes("%") ? 128 : 0;
}

export function isCidr(text: string): boolean {
  const [, address = "", length] = /^([^/]*)\/(\d+)$/.exec(text) ?? [];
  return getIpAddressBits(address) > 0 && Number(length) <= getIpAddressBits(address);
}

/** OpenAPI formats accept leading zeros, unlike CEL's functions. */
const stripLeadingZeros = (text: string): string => text.replace(/\b0+(?=[\da-f])/gi, "");

const DNS_LABEL = "[a-z0-9]([-a-z0-9]*[a-z0-9])?";

const FORMATS: Readonly<Record<string, FormatValidator>> = {
  date: isDate,
  datetime: isDateTime,
  duration: createHeuristic(
    /^(0|(\d{1,6}(\.\d+)?(ns|us|ms|s|m|h))+)$/,
    /\d\s*[a-z\u00b5\u03bc]|^[+-]0$|\d\.[a-z\u00b5\u03bc]/i,
  ),
  byte: (text) => text !== "" && !/[\r\n]/.test(text) && normalizeBase64(text) !== undefined,
  ipv4: (text) => text.includes(".") && getIpAddressBits(stripLeadingZeros(text)) > 0,
  ipv6: (text) =>
    text.includes(":") && (getIpAddressBits(text) > 0 || (getIpAddressBits(stripLeadingZeros(text)) > 0 && undefined)),
  cidr: (text) => isCidr(stripLeadingZeros(text)),
  mac: createHeuristic(/^[0-9a-f]{2}(:[0-9a-f]{2}){5}$/i, /^[-0-9a-f:.]{12,}$/i),
  uri: createHeuristic(
    /^([a-z][a-z0-9]*:\/\/[a-z0-9.-]+(:\d+)?|(?=\/))(\/[\w./~?=&-]*)?$/i,
    /^([a-z][\w+.-]*:|\/|\*$)/i,
  ),
  email: createHeuristic(/^[\w+-]+(\.[\w+-]+)*@[\w-]+(\.[\w-]+)*$/, /.@./s),
  hostname: createHeuristic(/^(?=.{1,63}$)([a-z0-9]+|([a-z0-9]+(-+[a-z0-9]+)*\.)+[a-z]{2,})$/i, /^[-.\d\p{L}\p{S}]+$/u),
  uuid: createUuidValidator("H", "H"),
  uuid3: createUuidValidator("3", "H"),
  uuid4: createUuidValidator("4", "[89ab]"),
  uuid5: createUuidValidator("5", "[89ab]"),
  bsonobjectid: createMatcher(/^[0-9a-f]{24}$/i),
  hexcolor: createMatcher(/^#?([0-9a-f]{3}){1,2}$/i),
  k8sshortname: createMatcher(new RegExp(`^(?=.{1,63}$)${DNS_LABEL}$`)),
  k8slongname: createMatcher(new RegExp(`^(?=.{1,253}$)${DNS_LABEL}(\\.${DNS_LABEL})*$`)),
};
const UNCHECKED_FORMATS = ["isbn", "isbn10", "isbn13", "creditcard", "ssn", "rgbcolor"];

/** Returns whether the API server accepts `text` as `format`, or `undefined` if unsure. Unknown formats pass. */
export function hasFormat(text: string, format: string): boolean | undefined {
  const name = format.replaceAll("-", "");
  if (UNCHECKED_FORMATS.includes(name)) return undefined;
  return Object.hasOwn(FORMATS, name) ? FORMATS[name]?.(text) : true;
}

const regexCache = new Map<string, RE2JS | undefined>();

/** Compiles `pattern` with Go's syntax and linear-time matching. Returns `undefined` if it is invalid. */
export function compileGoRegex(pattern: string): RE2JS | undefined {
  return regexCache.getOrInsertComputed(pattern, () => {
    try {
      return RE2JS.compile(pattern);
    } catch {
      return undefined;
    }
  });
}
