import {
  type CelInput,
  type CelList,
  type CelMap,
  type CelResult,
  CelScalar,
  type CelValue,
  celEnv,
  celFunc,
  celList,
  celListConcat,
  celMap,
  celMethod,
  isCelError,
  isCelList,
  isCelMap,
  listType,
  mapType,
  parse,
  plan,
  run,
} from "@bufbuild/cel";
import { strings } from "@bufbuild/cel/ext";
import { asArray, asObject, asString, getField, isObject, type Json, type JsonObject } from "../../util/json.ts";
import { formatPath, type Path } from "../../util/path.ts";
import { UNKNOWN } from "../../util/properties.ts";
import type { ValidationResult } from "../field-errors.ts";
import { EMBEDDED_RESOURCE, LIST_TYPE } from "../open-api-schema.ts";
import { type Amount, compareAmounts, parseQuantity } from "../quantity.ts";
import { getNodePath } from "../schema.ts";
import { compileGoRegex, getIpAddressBits, hasFormat, isCidr } from "./constraints.ts";
import { getChildSchema, isRatcheted, VALIDATION_RULES, type ValidationNode } from "./validate-schema.ts";

type Program = (variables: Record<string, CelInput>) => CelResult;

const programCache = new Map<string, Program>();

/** Evaluates the CEL rules of `nodes`. A rule that returns false is an error; one that cannot be run is unchecked. */
export function validateCelRules(nodes: readonly ValidationNode[]): ValidationResult {
  const validation: ValidationResult = { errors: [], unchecked: [] };
  for (const node of nodes) {
    for (const rule of asArray(node.schema[VALIDATION_RULES]).map(asObject)) {
      const source = asString(rule.rule) ?? "";
      const isTransition = /\boldSelf\b/.test(source);
      const isSkipped = isTransition && (node.old ?? null) === null && !rule.optionalOldSelf;
      const result = isSkipped || evaluateRule(source, node, rule.optionalOldSelf === true);
      if (result === true || (result === false && !isTransition && isRatcheted(node))) continue;
      const path = getNodePath(node);
      if (result === false)
        validation.errors.push({ path: [...path, ...parseFieldPath(rule)], message: formatRuleMessage(rule) });
      else validation.unchecked.push(`${formatPath(path) || "the object"}: the rule ${collapseWhitespace(source)}`);
    }
  }
  return validation;
}

function evaluateRule(source: string, node: ValidationNode, isOldOptional: boolean): CelResult | undefined {
  try {
    const isRoot = node.parent === undefined;
    const old = (node.old ?? null) === null ? [] : [toCelValue(node.old ?? null, node.schema, isRoot)];
    const self = toCelValue(node.value, node.schema, isRoot);
    return compileRule(source)({ self, oldSelf: isOldOptional ? old : (old[0] ?? null) });
  } catch {
    return undefined;
  }
}

function compileRule(source: string): Program {
  // Cache a stub first, so that a rule with a syntax error is parsed only once.
  if (!programCache.has(source))
    programCache.set(source, () => null).set(source, plan(kubernetesEnvironment, parse(source)));
  return programCache.get(source) as Program;
}

/** Returns the error message of a rule. `messageExpression` is ignored, since its result may contain a secret. */
function formatRuleMessage({ message, rule }: JsonObject): string {
  return typeof message === "string" ? `is invalid: ${message}` : `must satisfy ${collapseWhitespace(String(rule))}`;
}

/** Parses a rule's `fieldPath`, such as `.a.b` or `['a.b']`. */
function parseFieldPath({ fieldPath }: JsonObject): Path {
  return [...(asString(fieldPath) ?? "").matchAll(/\.([^.[]+)|\['([^']*)'\]/g)].map(([, a, b]) => a ?? b ?? "");
}

function collapseWhitespace(source: string): string {
  return source.trim().replace(/\s+/g, " ");
}

/** The evaluator throws when it reads this, so only a rule that reads an unknown value is unchecked. */
const UNKNOWN_CEL_VALUE = Symbol("unknown") as unknown as CelInput;

/** Field names that a rule can also write as `__name__`, which was required before Kubernetes 1.32. */
const RESERVED_WORDS =
  /^(true|false|null|in|as|break|const|continue|else|for|function|if|import|let|loop|package|namespace|return|var|void|while)$/;
const ESCAPES: Readonly<Record<string, string>> = { __: "underscores", ".": "dot", "-": "dash", "/": "slash" };

/** Lists of type `set` or `map`, whose equality ignores order. */
const unorderedLists = new WeakSet<CelList>();

/** Rules can occur at every depth. Without this cache, each would convert its whole subtree again. */
const conversionCache = new WeakMap<object, CelInput>();

/** Converts `value` as the API server does for CEL: typed by `schema`, with escaped field names. */
function toCelValue(value: Json, schema: JsonObject, isResource = false): CelInput {
  if (value === UNKNOWN) return UNKNOWN_CEL_VALUE;
  if (typeof value === "string") return parseFormattedString(value, schema.format);
  if (typeof value === "number") return schema.type !== "number" && Number.isInteger(value) ? BigInt(value) : value;
  if (typeof value === "boolean" || value === null) return value;
  return conversionCache.getOrInsertComputed(value, () =>
    isObject(value) ? toCelMap(value, schema, isResource || !!schema[EMBEDDED_RESOURCE]) : toCelList(value, schema),
  );
}

function toCelList(items: Json[], schema: JsonObject): CelInput {
  const list = celList(items.map((item) => toCelValue(item, getChildSchema(schema, 0))));
  if (schema[LIST_TYPE] === "set" || schema[LIST_TYPE] === "map") unorderedLists.add(list);
  return list;
}

function toCelMap(object: JsonObject, schema: JsonObject, isResource: boolean): CelInput {
  const fields = new Map<string, CelInput>();
  for (const [name, value] of Object.entries(object)) {
    const isDeclared = getField(schema.properties, name) !== undefined;
    if (isDeclared && value === null) continue;
    const isMetadata = isResource && name === "metadata" && isObject(value);
    const visible = isMetadata ? { name: value.name ?? null, generateName: value.generateName ?? null } : value;
    // The evaluator treats a null entry as absent, which is correct only for a declared field.
    const entry =
      value === null
        ? UNKNOWN_CEL_VALUE
        : toCelValue(visible, isMetadata ? METADATA_SCHEMA : getChildSchema(schema, name));
    fields.set(isDeclared ? name.replace(/__|[./-]/g, (character) => `__${ESCAPES[character]}__`) : name, entry);
    if (isDeclared && RESERVED_WORDS.test(name)) fields.set(`__${name}__`, entry);
  }
  return celMap(fields);
}

const METADATA_SCHEMA: JsonObject = { properties: { name: {}, generateName: {} } };

function parseFormattedString(text: string, format: Json | undefined): CelInput {
  if (format !== "byte" && format !== "duration" && format !== "date" && format !== "date-time") return text;
  if (hasFormat(text, format) === false) return UNKNOWN_CEL_VALUE;
  if (format === "byte") return new Uint8Array(Buffer.from(text, "base64"));
  const argument = format === "date" ? `${text}T00:00:00Z` : text;
  const result = run(format === "duration" ? "duration(argument)" : "timestamp(argument)", { argument });
  return isCelError(result) ? UNKNOWN_CEL_VALUE : result;
}

// The common functions that Kubernetes adds to CEL. A rule that calls any other is reported as unchecked.

const { BOOL, DYN, INT, STRING } = CelScalar;
const LIST = listType(DYN);
const MAP = mapType(DYN, DYN);
const standardFunctions = celEnv().funcs;

/** Throws if `value` is undefined, which makes the rule unchecked. */
function assertDefined<T>(value: T | undefined): T {
  if (value === undefined) throw new Error("Only the API server can evaluate this.");
  return value;
}

function applyOperator(operator: string, ...operands: CelValue[]): CelValue {
  const result = assertDefined(standardFunctions.find(operator)?.call(0, undefined, operands));
  if (isCelError(result)) throw result;
  return result;
}

function isEqual(a: CelValue, b: CelValue): boolean {
  if (isCelMap(a) && isCelMap(b)) {
    // Read the entries before comparing sizes: an unknown field throws, since it may turn out to be absent.
    const [entries, others] = [[...a], [...b]];
    if (entries.length !== others.length) return false;
    return entries.every(([key, value]) => b.has(key) && isEqual(value, b.get(key) ?? null));
  }
  if (!isCelList(a) || !isCelList(b)) return applyOperator("_==_", a, b) === true;
  if (a.size !== b.size) return false;
  const isInOrder = [...a].every((item, index) => isEqual(item, b.get(index) ?? null));
  return isInOrder || (unorderedLists.has(a) && containsAll(a, b));
}

const contains = (list: CelList, expected: CelValue): boolean => [...list].some((item) => isEqual(item, expected));
const containsAll = (list: CelList, expected: CelList): boolean => [...expected].every((item) => contains(list, item));
const isLess = (a: CelValue, b: CelValue): boolean => applyOperator("_<_", a, b) === true;

const listFunctions = [
  celFunc("_==_", [DYN, DYN], BOOL, isEqual),
  celFunc("_!=_", [DYN, DYN], BOOL, (a, b) => !isEqual(a, b)),
  // On a set or a map list, `+` merges, which is not implemented here.
  celFunc("_+_", [LIST, LIST], LIST, (a, b) => assertDefined(unorderedLists.has(a) ? undefined : celListConcat(a, b))),
  celFunc("sets.contains", [LIST, LIST], BOOL, containsAll),
  celFunc("sets.equivalent", [LIST, LIST], BOOL, (a, b) => containsAll(a, b) && containsAll(b, a)),
  celFunc("sets.intersects", [LIST, LIST], BOOL, (a, b) => [...a].some((item) => contains(b, item))),
  celMethod("isSorted", LIST, [], BOOL, function () {
    return [...this].every((item, index) => index === 0 || !isLess(item, this.get(index - 1) ?? null));
  }),
  celMethod("sum", LIST, [], DYN, function () {
    return this.size === 0 ? 0n : [...this].reduce((sum, item) => applyOperator("_+_", sum, item));
  }),
  celMethod("min", LIST, [], DYN, function () {
    return [...this].reduce((min, item) => (isLess(item, min) ? item : min));
  }),
  celMethod("max", LIST, [], DYN, function () {
    return [...this].reduce((max, item) => (isLess(max, item) ? item : max));
  }),
];

/** An optional `oldSelf` is represented as a list of zero or one values. */
const optionalFunctions = [
  celMethod("hasValue", LIST, [], BOOL, function () {
    return this.size > 0;
  }),
  celMethod("value", LIST, [], DYN, function () {
    return assertDefined(this.get(0));
  }),
  celMethod("orValue", LIST, [DYN], DYN, function (fallback) {
    return this.get(0) ?? fallback;
  }),
];

/** A quantity is represented as a map of its digits and exponent, so that `==` compares amounts. */
function toAmount(quantity: CelMap): Amount {
  return { digits: BigInt(String(quantity.get("digits"))), exponent: Number(quantity.get("exponent")) };
}

const parseExactQuantity = (text: string): Amount | undefined =>
  text === text.trim() ? parseQuantity(text) : undefined;

const quantityFunctions = [
  celFunc("isQuantity", [STRING], BOOL, (text) => parseExactQuantity(text) !== undefined),
  celFunc("quantity", [STRING], MAP, (text) => {
    const { digits, exponent } = assertDefined(parseExactQuantity(text));
    return { digits: String(digits), exponent };
  }),
  celMethod("compareTo", MAP, [MAP], INT, function (other) {
    return BigInt(compareAmounts(toAmount(this), toAmount(other)));
  }),
  celMethod("isGreaterThan", MAP, [MAP], BOOL, function (other) {
    return compareAmounts(toAmount(this), toAmount(other)) > 0;
  }),
  celMethod("isLessThan", MAP, [MAP], BOOL, function (other) {
    return compareAmounts(toAmount(this), toAmount(other)) < 0;
  }),
];

/** Returns `isValid`. Throws for an IPv4-mapped IPv6 address, which CEL rejects, to leave it to the API server. */
const assertNotIpv4Mapped = (text: string, isValid: boolean): boolean =>
  isValid && assertDefined(/^[0:]*:ffff:/i.test(text) ? undefined : true);

const stringFunctions = [
  celFunc("isIP", [STRING], BOOL, (text) => assertNotIpv4Mapped(text, getIpAddressBits(text) > 0)),
  celFunc("isCIDR", [STRING], BOOL, (text) => assertNotIpv4Mapped(text, isCidr(text) && !/\/0\d/.test(text))),
  celFunc("isURL", [STRING], BOOL, (text) => assertDefined(hasFormat(text, "uri"))),
  celMethod("find", STRING, [STRING], STRING, function (pattern) {
    const matcher = assertDefined(compileGoRegex(pattern)).matcher(this);
    return (matcher.find() && matcher.group()) || "";
  }),
];

const kubernetesEnvironment = celEnv({
  funcs: [...strings, ...listFunctions, ...optionalFunctions, ...quantityFunctions, ...stringFunctions],
  re2: { compile: (pattern) => assertDefined(compileGoRegex(pattern)) },
});
