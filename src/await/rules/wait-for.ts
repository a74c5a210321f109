import { compile, type JSONPathQuery } from "json-p3";
import type { JsonObject } from "../../util/json.ts";
import { getAt } from "../../util/path.ts";
import { getErrorMessage, ProviderError } from "../../util/provider-error.ts";
import { appendReason, getObjectsAt, getStringAt, isStaleGeneration } from "./fields.ts";
import { type ReadinessStatus, STALE_GENERATION, toFailed, toReady, toWaiting } from "./status.ts";

type WaitForRule = (live: JsonObject) => ReadinessStatus;

const SYNTAX_HINT =
  "Write condition=TYPE, condition=TYPE=VALUE, jsonpath={.path}, jsonpath={.path}=VALUE, or a JSON array of these.";
const JSONPATH_HINT = "Paths follow RFC 9535: write a key that contains dots or slashes as ['a.b/c-d'].";
/** Matches `{path}` or `{path}=value`. The path ends at the first closing brace outside a string literal. */
const JSONPATH_PATTERN = /^\{((?:[^}'"]|'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*")*)\}(?:=(.*))?$/s;
const MAX_ANNOTATION_LENGTH = 10_000;

/** Parses the `value` of a `pulumi.com/waitFor` annotation into a rule. Throws if it is malformed. */
export function parseWaitFor(value: string): WaitForRule {
  if (value.length > MAX_ANNOTATION_LENGTH) {
    throw createSyntaxError(`it is longer than ${MAX_ANNOTATION_LENGTH} characters`);
  }
  const rules = splitExpressions(value.trim()).map(parseExpression);
  return (live) => {
    const statuses = rules.map((rule) => rule(live));
    const failure = statuses.find(({ state }) => state === "failed");
    return failure ?? statuses.find(({ state }) => state === "waiting") ?? toReady();
  };
}

function createSyntaxError(reason: string, hint: string = SYNTAX_HINT): ProviderError {
  return new ProviderError(`the annotation pulumi.com/waitFor is malformed: ${reason}.`, {
    code: "InvalidInput",
    hint,
  });
}

function splitExpressions(value: string): string[] {
  if (!value.startsWith("[")) return [value];
  let items: unknown[];
  try {
    items = JSON.parse(value);
  } catch {
    throw createSyntaxError(`${value} is not a JSON array`);
  }
  if (items.length === 0) throw createSyntaxError("the array is empty");
  if (!items.every((item) => typeof item === "string")) throw createSyntaxError("the array must contain only strings");
  return items;
}

function parseExpression(expression: string): WaitForRule {
  const [, prefix, operand = ""] = /^(condition|jsonpath)=(.*)$/s.exec(expression) ?? [];
  if (!prefix) throw createSyntaxError(`${JSON.stringify(expression)} starts with neither condition= nor jsonpath=`);
  return prefix === "condition" ? parseCondition(operand) : parseJsonPath(operand);
}

function parseCondition(operand: string): WaitForRule {
  const [, type, expected = "True"] = /^([^=]+)(?:=(.+))?$/s.exec(operand) ?? [];
  if (!type) throw createSyntaxError(`condition=${operand} lacks a type or a value`);
  return (live) => {
    const conditions = getObjectsAt(live, "status", "conditions");
    const condition = conditions.find((entry) => getStringAt(entry, "type").toLowerCase() === type.toLowerCase());
    if (!condition) {
      const types = conditions.map((entry) => getStringAt(entry, "type")).join(", ");
      return toWaiting(`waitFor needs the condition ${type}, and it has ${types ? `only ${types}` : "none"}`);
    }
    const observedGeneration = condition.observedGeneration || getAt(live, "status", "observedGeneration");
    if (isStaleGeneration(live, observedGeneration)) return STALE_GENERATION;
    const actual = String(condition.status);
    if (actual.toLowerCase() === expected.toLowerCase()) return toReady();
    const reason = `waitFor needs the condition ${type} to be ${expected}, and it is ${actual}`;
    return toWaiting(appendReason(reason, condition));
  };
}

function parseJsonPath(operand: string): WaitForRule {
  const [, path, expected] = JSONPATH_PATTERN.exec(operand) ?? [];
  if (path === undefined) {
    const reason = /^['"]/.test(operand) ? "must not be in quotes" : "is not of the form {.path} or {.path}=VALUE";
    throw createSyntaxError(`the JSONPath ${operand} ${reason}`);
  }
  if (expected === "") throw createSyntaxError(`${operand} lacks a value after "="`);
  if (expected && /^\{\s*[.$].*\}$/s.test(expected)) throw createSyntaxError(`${operand} compares two paths`);
  const query = compilePath(path);
  const prefix = `waitFor needs ${operand}, and the`;

  return (live) => {
    if (isStaleGeneration(live, getAt(live, "status", "observedGeneration"))) return STALE_GENERATION;
    const actual = query.match(live)?.value;
    if (actual === undefined) return toWaiting(`${prefix} path selects nothing`);
    if (expected === undefined) return toReady();
    if (typeof actual === "object" && actual !== null) {
      return toFailed(`${prefix} path selects a list or a map`, "Select a single value.");
    }
    // The Go provider formats null as `<nil>`, and existing programs compare with that.
    if (String(actual) === expected || (actual === null && expected === "<nil>")) return toReady();
    return toWaiting(`${prefix} value ${live.kind === "Secret" ? "differs" : `is ${actual}`}`);
  };
}

function compilePath(path: string): JSONPathQuery {
  try {
    return compile(path.trim().replace(/^\$?/, "$$"));
  } catch (error) {
    throw createSyntaxError(`{${path}} is not a JSONPath (${getErrorMessage(error)})`, JSONPATH_HINT);
  }
}
