import {
  asArray,
  asObject,
  getField,
  isObject,
  type Json,
  type JsonObject,
  stringifyCanonically,
} from "../../util/json.ts";
import { formatPath } from "../../util/path.ts";
import { hasUnknown, UNKNOWN } from "../../util/properties.ts";
import { type FieldError, formatTypeMismatch } from "../field-errors.ts";
import { hasType } from "../normalize.ts";
import { EMBEDDED_RESOURCE, getListKeys, getSchemaType, LIST_TYPE } from "../open-api-schema.ts";
import { getNodePath } from "../schema.ts";
import { findViolations, type OnUnchecked } from "./constraints.ts";

/** A value with its OpenAPI schema and its value before the update. */
export interface ValidationNode {
  readonly value: Json;
  readonly schema: JsonObject;
  /** `undefined` if the value is new, or is in a list without keys, whose items cannot be correlated. */
  readonly old: Json | undefined;
  readonly parent: ValidationNode | undefined;
  readonly step: string | number;
}

export function createRootNode(value: JsonObject, schema: JsonObject, old?: JsonObject): ValidationNode {
  return { value, schema, old, parent: undefined, step: "" };
}

/** Returns the schema of a map's entry or a list's item. An empty schema allows any value. */
export function getChildSchema(schema: JsonObject, step: string | number): JsonObject {
  const childSchema =
    typeof step === "number" ? schema.items : (getField(schema.properties, step) ?? schema.additionalProperties);
  return isObject(childSchema) ? childSchema : EMPTY_SCHEMA;
}

const EMPTY_SCHEMA: JsonObject = {};

/** Returns the entries or items of `parent`, each correlated with its old value. */
function getChildNodes(parent: ValidationNode): ValidationNode[] {
  const { value, schema, old } = parent;
  const createChild = (step: string | number, value: Json, old: Json | undefined): ValidationNode => {
    return { value, schema: getChildSchema(schema, step), old, parent, step };
  };
  if (isObject(value)) {
    return Object.entries(value).map(([name, entry]) =>
      createChild(name, entry, old === UNKNOWN ? old : getField(old, name)),
    );
  }
  const keys = getListKeys(schema);
  if (!keys || old === undefined) return asArray(value).map((item, index) => createChild(index, item, undefined));
  // If two old items have the same keys, the first one is used.
  const oldItems = Map.groupBy(asArray(old), (item) => getItemKey(item, keys));
  return asArray(value).map((item, index) => {
    const keyValues = keys.map((key) => getField(item, key));
    if (item === UNKNOWN || old === UNKNOWN || keyValues.includes(UNKNOWN)) return createChild(index, item, UNKNOWN);
    const matches = keyValues.includes(undefined) ? undefined : oldItems.get(getItemKey(item, keys));
    return createChild(index, item, matches?.[0]);
  });
}

/** Returns a string that identifies `item` by its `keys` fields, or by its whole value if there are no keys. */
function getItemKey(item: Json, keys: readonly string[] | undefined): string {
  return stringifyCanonically(keys ? keys.map((key) => getField(item, key) ?? null) : item);
}

const ratchetCache = new WeakMap<ValidationNode, boolean>();

/** Returns whether the API server ignores validation errors at `node` because the update does not change it. */
export function isRatcheted(node: ValidationNode): boolean {
  if (node.old === undefined) return node.parent !== undefined && isRatcheted(node.parent);
  return ratchetCache.getOrInsertComputed(node, mayBeUnchanged);
}

/** Outside an atomic list, the API server cannot compare a field without a schema, and treats it as changed. */
function mayBeUnchanged(node: ValidationNode, isAtomic = false): boolean {
  const { value, old, schema } = node;
  if (value === UNKNOWN || old === UNKNOWN) return true;
  if (typeof value !== "object" || value === null) return value === old;
  if (typeof old !== "object" || old === null || Array.isArray(old) !== Array.isArray(value)) return false;
  // An unknown value may resolve to an absent field.
  const children = getChildNodes(node).filter(
    (child) => Array.isArray(old) || child.value !== UNKNOWN || child.old !== undefined,
  );
  if (Object.keys(old).length !== children.length) return false;
  if (Array.isArray(old) && (isAtomic || !getListKeys(schema))) {
    return children.every((child, index) => mayBeUnchanged({ ...child, old: old[index] }, true));
  }
  return children.every((child) => (isAtomic || child.schema !== EMPTY_SCHEMA) && mayBeUnchanged(child, isAtomic));
}

export const VALIDATION_RULES = "x-kubernetes-validations";

/** Validates a value against its OpenAPI schema, except for CEL rules, and collects the results. */
class SchemaValidator {
  readonly errors: FieldError[] = [];
  readonly duplicates: FieldError[] = [];
  readonly unchecked: string[] = [];
  readonly nodesWithRules: ValidationNode[] = [];
  /** False if the value may have an error that only the API server can detect. */
  isConclusive = true;

  validate(node: ValidationNode): void {
    const { value, schema } = node;
    if (value === UNKNOWN) {
      this.isConclusive = false;
      return;
    }
    const type = getSchemaType(schema);
    if (value === null ? type !== "any" && !schema.nullable : !hasType(value, { type, isQuantity: false })) {
      this.#addError(node, formatTypeMismatch(value, type));
      // The API server ratchets this error, unless a CEL rule reads the value.
      if (isRatcheted(node)) this.unchecked.push(`${formatPath(getNodePath(node))}: an old value of the wrong type`);
      return;
    }
    const onUnchecked: OnUnchecked = (constraint) => {
      this.isConclusive = false;
      this.unchecked.push(`${formatPath(getNodePath(node))}: ${constraint}`);
    };
    for (const message of findViolations(value, schema, onUnchecked)) this.#addError(node, message);
    if (value === null) return;

    if (isObject(value)) this.#validateRequired(node);
    if (Array.isArray(value)) this.#validateUnique(node, value);
    if (schema[VALIDATION_RULES]) this.nodesWithRules.push(node);
    for (const child of getChildNodes(node)) this.validate(child);
    this.#validateCombinators(node);
  }

  #addError(node: ValidationNode, message: string): void {
    if (!isRatcheted(node)) this.errors.push({ path: getNodePath(node), message });
  }

  #validateRequired(node: ValidationNode): void {
    const isMissing = (name: string): boolean => getField(node.value, name) === undefined;
    const missingTypeMeta = node.schema[EMBEDDED_RESOURCE] ? ["apiVersion", "kind"].filter(isMissing) : [];
    const missingRequired = asArray(node.schema.required).map(String).filter(isMissing);
    // The `apiVersion` and `kind` of an embedded resource are never ratcheted.
    const unratcheted = missingRequired.length > 0 && isRatcheted(node) ? [] : missingRequired;
    for (const name of new Set([...missingTypeMeta, ...unratcheted])) {
      this.errors.push({ path: [...getNodePath(node), name], message: "is required" });
    }
  }

  #validateUnique(node: ValidationNode, items: Json[]): void {
    const keys = getListKeys(node.schema);
    if (!keys && node.schema[LIST_TYPE] !== "set") return;
    const firstIndexes = new Map<string, number>();
    for (const [index, item] of items.entries()) {
      if (item === UNKNOWN || hasUnknown(keys ? keys.map((key) => getField(item, key) ?? null) : item)) continue;
      const first = firstIndexes.getOrInsert(getItemKey(item, keys), index);
      if (first === index) continue;
      const message = `duplicates ${keys ? `the ${keys.join(" and ")} of ` : ""}item ${first}`;
      this.duplicates.push({ path: [...getNodePath(node), index], message });
    }
  }

  #validateCombinators(node: ValidationNode): void {
    const { allOf, anyOf, oneOf, not } = node.schema;
    const validateBranch = (schema: Json): SchemaValidator => {
      // Ratcheting applies to the whole value, not within a branch.
      const validator = validateSchema({ ...node, schema: asObject(schema), old: undefined, parent: undefined });
      this.isConclusive &&= validator.isConclusive;
      return validator;
    };
    const mayMatch = ({ errors }: SchemaValidator): boolean => errors.length === 0;
    const isMatch = (validator: SchemaValidator): boolean => mayMatch(validator) && validator.isConclusive;

    for (const { path, message } of asArray(allOf).flatMap((schema) => validateBranch(schema).errors)) {
      if (!isRatcheted(node)) this.errors.push({ path: [...getNodePath(node), ...path], message });
    }
    for (const alternatives of [asArray(anyOf), asArray(oneOf)]) {
      const branches = alternatives.map(validateBranch);
      if (branches.length > 0 && !branches.some(mayMatch)) this.#addError(node, formatNoMatch(branches));
      if (alternatives === oneOf && branches.filter(isMatch).length > 1)
        this.#addError(node, formatMultipleMatches(alternatives));
    }
    if (not && isMatch(validateBranch(not))) {
      const names = formatRequiredFields(asObject(not));
      this.#addError(node, names ? `must not have ${names}` : "must not match the schema in its not keyword");
    }
  }
}

export function validateSchema(node: ValidationNode): SchemaValidator {
  const validator = new SchemaValidator();
  validator.validate(node);
  return validator;
}

function formatNoMatch(branches: SchemaValidator[]): string {
  const reasons = branches.map(({ errors: [first] }) => `${formatPath(first?.path ?? []) || "it"} ${first?.message}`);
  return `matches none of its anyOf or oneOf schemas: ${[...new Set(reasons)].join(", or ")}`;
}

function formatMultipleMatches(alternatives: Json[]): string {
  const choices = alternatives.flatMap((schema) => formatRequiredFields(asObject(schema)) ?? []);
  return choices.length > 1
    ? `must have only one of ${choices.join(", ")}`
    : "must match only one of its oneOf schemas";
}

/** Returns the required field names of `schema`, if `required` is its only keyword. */
function formatRequiredFields(schema: JsonObject): string | undefined {
  return Object.keys(schema).length === 1 ? asArray(schema.required).join(" with ") || undefined : undefined;
}
