import { getField, isObject, type Json, type JsonObject } from "../util/json.ts";
import { getAt, type Path } from "../util/path.ts";
import { UNKNOWN } from "../util/properties.ts";
import { hasType, normalizeScalar } from "./normalize.ts";
import { getNodePath, type Schema, type SchemaNode, type SchemaType, walkWithSchema } from "./schema.ts";

export interface FieldError {
  path: Path;
  /** The rest of a sentence that starts with the path. Never includes the value, which may be secret. */
  message: string;
}

export interface ValidationResult {
  errors: FieldError[];
  /** The constraints that only the API server can evaluate, each as `PATH: description`. */
  unchecked: string[];
}

const TYPE_NAMES: Readonly<Record<SchemaType, string>> = {
  object: "a map",
  array: "a list",
  string: "a string",
  integer: "an integer",
  number: "a number",
  boolean: "a boolean",
  "int-or-string": "an integer or a string",
  any: "a value",
};

const ENCODING_NAMES = {
  int32: "between -2147483648 and 2147483647",
  bytes: "base64-encoded",
  time: "a time such as 2030-01-31T12:00:00Z",
  "micro-time": "a time such as 2030-01-31T12:00:00.000000Z",
};

/** Returns the values in `object` that the API server cannot decode as `schema`. Nulls and unknowns are valid. */
export function findTypeErrors(object: JsonObject, schema: Schema): FieldError[] {
  const errors: FieldError[] = [];
  walkWithSchema(object, schema, (node) => {
    // The API server ignores `status` in writes to most custom resources.
    if (node.step === "status" && !node.parent?.parent) return false;
    const message = getTypeError(node.value, node.schema);
    if (message) errors.push({ path: getNodePath(node), message });
    return !message && node.schema.type !== "any";
  });
  return errors;
}

function getTypeError(value: Json, schema: Schema): string | undefined {
  if (typeof value === "object" ? hasType(value, schema) : normalizeScalar(value, schema) !== undefined)
    return undefined;
  if (schema.isQuantity) return "must be a quantity such as 500m or 2Gi";
  if (schema.encoding && hasType(value, schema)) return `must be ${ENCODING_NAMES[schema.encoding]}`;
  return formatTypeMismatch(value, schema.type);
}

/** Returns a message such as `must be an integer, not a string`. */
export function formatTypeMismatch(value: Json, type: SchemaType): string {
  let actual = value === null ? "null" : TYPE_NAMES[Array.isArray(value) ? "array" : (typeof value as SchemaType)];
  if (typeof value === "number" && (type === "integer" || type === "int-or-string")) actual = "a floating-point number";
  return `must be ${TYPE_NAMES[type]}, not ${actual}`;
}

export interface UnknownField {
  path: Path;
  /** The path that the user most likely intended. */
  suggestion: Path | undefined;
}

/** Each suggestion searches the schema, so only the first unknown fields get one. */
const MAX_SUGGESTION_COUNT = 20;

/** Returns the fields of `object` that the API server would prune. Null fields are excluded: they lose no data. */
export function findUnknownFields(object: JsonObject, schema: Schema): UnknownField[] {
  const unknownFields: UnknownField[] = [];
  walkWithSchema(object, schema, (node) => {
    if (typeof node.value !== "object" || !hasType(node.value, node.schema)) return false;
    if (!isObject(node.value) || node.schema.preservesUnknownFields) return true;
    for (const name of Object.keys(node.value)) {
      if (node.value[name] === null || node.schema.getField(name)) continue;
      const suggestion = unknownFields.length < MAX_SUGGESTION_COUNT ? suggestPath(node, name) : undefined;
      unknownFields.push({ path: [...getNodePath(node), name], suggestion });
    }
    return true;
  });
  return unknownFields;
}

/** Enough to reach a CronJob's containers from its `spec`. */
const MAX_DISTANCE = 6;
const MAX_VISITED_NODES = 2000;
/** Users do not write these fields, so they are never suggested. */
const SERVER_OWNED_FIELDS = ["status", "managedFields"];

type Candidate = [node: SchemaNode, name: string];

/** Returns the most likely intended path of the unknown field `name` of `origin`: a similar name or another depth. */
function suggestPath(origin: SchemaNode, name: string): Path | undefined {
  const value = getField(origin.value, name) ?? null;
  let fallback: Path | undefined;
  for (const [node, candidate] of listCandidates(origin, normalizeName(name))) {
    const path = [...getNodePath(node), candidate];
    const isMatch = matchesSchema(value, node.schema.getField(candidate));
    if (isMatch && getField(node.value, candidate) === undefined) return path;
    if (isMatch || node === origin) fallback ??= path;
  }
  return fallback;
}

/** Yields the fields that `targetName` may have meant, most likely first. */
function* listCandidates(origin: SchemaNode, targetName: string): Generator<Candidate> {
  function* findSimilarFields(node: SchemaNode, maxEdits: number): Generator<Candidate> {
    for (const name of node.schema.getFieldNames()) {
      if (isWithinEditDistance(normalizeName(name), targetName, maxEdits)) yield [node, name];
    }
  }
  yield* findSimilarFields(origin, 0);
  if (targetName.length > 2) yield* findSimilarFields(origin, 1);
  for (const node of listNearbyNodes(origin)) yield* findSimilarFields(node, 0);
  if (targetName.length > 5) yield* findSimilarFields(origin, 2);
}

/** Yields the maps that the schema allows around `start`, in breadth-first order. */
function* listNearbyNodes(start: SchemaNode): Generator<SchemaNode> {
  const queue: { node: SchemaNode; from?: SchemaNode; distance: number }[] = [{ node: start, distance: 0 }];
  for (const { node, from, distance } of queue) {
    if (node !== start) yield node;
    if (distance === MAX_DISTANCE || queue.length > MAX_VISITED_NODES) continue;
    const isAscending = from !== undefined && getParentMap(from) === node;
    const visited = isAscending ? getNodePath(from)[getNodePath(node).length] : undefined;
    const parentMap = node === start || isAscending ? getParentMap(node) : undefined;
    const names = node.schema.getFieldNames().filter((name) => name !== visited && !SERVER_OWNED_FIELDS.includes(name));
    // Visit fields that are set first, then shorter names: `containers` before `initContainers`.
    const getRank = (name: string): number => (getField(node.value, name) === undefined ? name.length : 0);
    const children = names.sort((a, b) => getRank(a) - getRank(b)).map((name) => getChildMap(node, name));
    for (const next of [parentMap, ...children]) {
      if (next) queue.push({ node: next, from: node, distance: distance + 1 });
    }
  }
}

/** Returns the nearest ancestor of `node` that is not a list. */
function getParentMap(node: SchemaNode): SchemaNode | undefined {
  return typeof node.step === "number" && node.parent ? getParentMap(node.parent) : node.parent;
}

/** Returns the map at `step`, or the first item if that is a list, even if the object does not set it. */
function getChildMap(parent: SchemaNode, step: string | number): SchemaNode | undefined {
  const schema = typeof step === "number" ? parent.schema.getItems() : parent.schema.getField(step);
  if (!schema) return undefined;
  const node = { value: getAt(parent.value, step) ?? null, schema, parent, step };
  if (schema.type === "array") return typeof step === "string" ? getChildMap(node, 0) : undefined;
  return schema.type === "object" ? node : undefined;
}

function matchesSchema(value: Json, schema: Schema | undefined): boolean {
  if (!schema || value === UNKNOWN) return true;
  if (!hasType(value, schema)) return false;
  const names = isObject(value) && !schema.preservesUnknownFields ? Object.keys(value) : [];
  return names.length === 0 || names.some((name) => schema.getField(name));
}

/** Lowercases `name` and removes separators, so that `image_pull_policy` equals `ImagePullPolicy`. */
function normalizeName(name: string): string {
  return name.toLowerCase().replace(/[-_\s]/g, "");
}

/** Returns whether at most `maxEdits` insertions, deletions, substitutions or transpositions turn `a` into `b`. */
function isWithinEditDistance(a: string, b: string, maxEdits: number): boolean {
  if (a === b) return true;
  if (maxEdits === 0 || Math.abs(a.length - b.length) > maxEdits) return false;
  let prefixLength = 0;
  while (a[prefixLength] === b[prefixLength]) prefixLength++;
  const matchesAfterSkip = (skipA: number, skipB: number): boolean =>
    isWithinEditDistance(a.slice(prefixLength + skipA), b.slice(prefixLength + skipB), maxEdits - 1);
  const isSwap = a[prefixLength] === b[prefixLength + 1] && a[prefixLength + 1] === b[prefixLength];
  return (
    matchesAfterSkip(1, 1) || matchesAfterSkip(1, 0) || matchesAfterSkip(0, 1) || (isSwap && matchesAfterSkip(2, 2))
  );
}
