// The steps of Check that depend on neither the store nor the type of the resource.

import { equalsIgnoringZeroValues } from "../../apply/normalize-inputs.ts";
import type { ObjectStore, UpdateOptions } from "../../apply/store.ts";
import {
  createUnknownFieldsError,
  reportUnknownFields,
  type ValidateOptions,
  validateObject,
  withoutFields,
} from "../../apply/validate.ts";
import { findMissingFields } from "../../diff/compare.ts";
import { LiveField } from "../../diff/live-field.ts";
import { isBuiltInList } from "../../kinds/built-in.ts";
import { formatObject, getMetadataString, getObjectGroupKind, getObjectRef } from "../../kinds/object.ts";
import type { Call } from "../../pulumi/call.ts";
import type { UnknownField } from "../../schema/field-errors.ts";
import type { Schema } from "../../schema/schema.ts";
import { isDeepEqual, isObject, type JsonObject } from "../../util/json.ts";
import { formatPath, getAt, withAt } from "../../util/path.ts";
import { UNKNOWN } from "../../util/properties.ts";
import { formatMessage, ProviderError } from "../../util/provider-error.ts";

/** Throws unless `object` has the fields that identify it, with the right types. */
export function assertValidMetadata(object: JsonObject): void {
  const reject = (summary: string, hint: string): never => {
    throw new ProviderError(summary, { code: "InvalidInput", hint });
  };
  const ref = getObjectRef(object);
  const { metadata = null } = object;
  if (!ref.apiVersion || !ref.kind) reject("apiVersion and kind must be strings.", "Set both.");
  if (isBuiltInList(ref))
    reject(
      "a List is not an object that Kubernetes stores.",
      "Declare its items one by one, or pass it to a ConfigGroup.",
    );
  if (metadata !== null && metadata !== UNKNOWN && !isObject(metadata))
    reject("metadata must be a map.", "Correct the value.");
  for (const key of ["name", "namespace"]) {
    if (typeof (getAt(metadata, key) ?? "") !== "string")
      reject(`metadata.${key} must be a string.`, "Put it in quotes.");
  }
}

/** Returns `object` with the namespace that `store` gives it, unless it names one. `old` are its recorded inputs. */
export async function withDefaultNamespace(
  object: JsonObject,
  old: JsonObject | undefined,
  store: ObjectStore,
  call: Call,
): Promise<JsonObject> {
  if (object.metadata === UNKNOWN || getMetadataString(object, "namespace")) return object;
  const oldRef = old && getObjectGroupKind(old) === getObjectGroupKind(object) ? getObjectRef(old) : undefined;
  const namespace = await store.resolveNamespace(getObjectRef(object), oldRef, call);
  return namespace === undefined ? object : withAt(object, ["metadata", "namespace"], namespace);
}

/**
 * Validates `object` and returns the inputs to store. Returns `unknownFields` instead of throwing if only those differ
 * from the old inputs: the Go provider may always have dropped them, and switching must not break a stack that works.
 */
export async function validateInputs(
  object: JsonObject,
  options: ValidateOptions,
  call: Call,
): Promise<{ object: JsonObject; unknownFields?: UnknownField[] }> {
  const { old, isLenient } = options;
  const unknownFields = await validateObject(object, options, call);
  if (unknownFields.length === 0) return { object };
  const pruned = withoutFields(object, unknownFields);
  if (isLenient) {
    reportUnknownFields(object, unknownFields, call);
    return { object: isDeepEqual(object, old) ? object : pruned };
  }
  if (old && (await equalsIgnoringZeroValues(pruned, withoutFields(old, unknownFields))))
    return { object: old, unknownFields };
  throw createUnknownFieldsError(unknownFields);
}

/** Warns of fields in unchanged inputs that the Go provider's writes never stored. Throws for other `unknownFields`. */
export function checkDroppedFields(
  { inputs, state }: UpdateOptions,
  unknownFields: readonly UnknownField[] | undefined,
  schema: Schema | undefined,
  call: Call,
): void {
  const isFromGoProvider = state.origin === undefined;
  if (unknownFields) {
    const isStored = unknownFields.some(({ path }) => getAt(state.object, ...path) !== undefined);
    if (isStored || !isFromGoProvider) throw createUnknownFieldsError(unknownFields);
    const hint = "It has never been stored. The next edit of this resource must correct or remove it.";
    reportUnknownFields(inputs, unknownFields, call, hint);
  } else if (isFromGoProvider) {
    const missing = findMissingFields(inputs, LiveField.fromObject(state.object, schema)).map(formatPath);
    const summary = `${formatObject(inputs)} declares ${missing.join(", ")}, which the API server has not stored.`;
    if (missing.length > 0)
      call.report.warn("UnknownField", formatMessage(summary, "Check its spelling and its path."));
  }
}
