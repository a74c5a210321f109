import { formatObjectRef, getObjectRef } from "../../kinds/object.ts";
import { asArray, asString, getField, isDeepEqual, isObject, type Json, type JsonObject } from "../../util/json.ts";
import { formatPath, getAt, type Path } from "../../util/path.ts";
import { fromBase64 } from "./encodings.ts";
import { findGeneratedSegments, type GeneratedSegment, listGeneratedSegments, type Segment } from "./segments.ts";
import { ALPHANUMERIC_PLACEHOLDER, PRINTABLE_PLACEHOLDER } from "./stubs.ts";

const SECRET_PLACEHOLDER = new RegExp(`[${ALPHANUMERIC_PLACEHOLDER}${PRINTABLE_PLACEHOLDER}]|PRIVATE KEY|\\$2a\\$<`);

/** A field in which the actual render differs from the deterministic render. */
export interface GeneratedField {
  /** The index of `object` in the actual render. */
  objectIndex: number;
  object: JsonObject;
  path: Path;
  actualValue: Json;
  deterministicValue: Json | undefined;
  /** Empty unless both values are strings or numbers. */
  segments: Segment[];
  generatedSegments: GeneratedSegment[];
}

/** Returns the fields of the objects in `actual` that have another value in `deterministic`. */
export function findGeneratedFields(
  actual: readonly JsonObject[],
  deterministic: readonly JsonObject[],
): GeneratedField[] {
  const fields: GeneratedField[] = [];
  const counterparts = pairObjects(actual, deterministic);
  for (const [objectIndex, object] of actual.entries()) {
    const compareValues = (actualValue: Json, deterministicValue: Json | undefined, path: Path): void => {
      if (isDeepEqual(actualValue, deterministicValue)) return;
      if (isObject(actualValue) && isObject(deterministicValue)) {
        for (const [key, child] of Object.entries(actualValue))
          compareValues(child, getField(deterministicValue, key), [...path, key]);
      } else if (Array.isArray(actualValue) && Array.isArray(deterministicValue)) {
        for (const [index, item] of actualValue.entries())
          compareValues(item, findItemByName(deterministicValue, item, index) ?? deterministicValue[index], [
            ...path,
            index,
          ]);
      } else {
        const [text, otherText] = [toScalarString(actualValue), toScalarString(deterministicValue)];
        const segments = text === undefined || otherText === undefined ? [] : findGeneratedSegments(text, otherText);
        const generatedSegments = listGeneratedSegments(segments);
        if (generatedSegments.length === 0 && segments.length > 0) return;
        fields.push({ objectIndex, object, path, actualValue, deterministicValue, segments, generatedSegments });
      }
    };
    compareValues(object, counterparts[objectIndex], []);
  }
  return fields;
}

/** Returns, for each object of `actual`, the one in `others` with the same name, or else the next one of its kind. */
export function pairObjects(actual: readonly JsonObject[], others: readonly JsonObject[]): (JsonObject | undefined)[] {
  const counterparts: (JsonObject | undefined)[] = [];
  let unpaired = others;
  const getRefKey = (object: JsonObject): unknown => JSON.stringify(getObjectRef(object));
  for (const getKey of [getRefKey, (object: JsonObject) => object.kind]) {
    const queues = Map.groupBy(unpaired, getKey);
    for (const [index, object] of actual.entries()) counterparts[index] ??= queues.get(getKey(object))?.shift();
    unpaired = [...queues.values()].flat();
  }
  return counterparts;
}

/** Returns the item of `list` that has the name of `item`, or the one at `index` if `item` has no name. */
export function findItemByName(list: Json | undefined, item: Json | undefined, index: number): Json | undefined {
  const name = getField(item, "name");
  const itemAtIndex = asArray(list)[index];
  if (name === undefined || getField(itemAtIndex, "name") === name) return itemAtIndex;
  return asArray(list).find((other) => getField(other, "name") === name);
}

/** Accepts numbers too, because YAML parses unquoted random digits as one. */
export function toScalarString(value: Json | undefined): string | undefined {
  return typeof value === "number" ? String(value) : asString(value);
}

export function getFieldKey({ objectIndex, path }: GeneratedField): string {
  return JSON.stringify([objectIndex, path]);
}

export function getFieldValue(objects: readonly JsonObject[], { objectIndex, path }: GeneratedField): Json | undefined {
  return getAt(objects[objectIndex], ...path);
}

/** Returns a label such as `Secret shop/db, data.password`. */
export function formatGeneratedField({ object, path }: GeneratedField): string {
  return [formatObjectRef(getObjectRef(object)), formatPath(path)].filter(Boolean).join(", ");
}

export function isChecksumField({ path, segments: [first, ...rest] }: GeneratedField): boolean {
  return path.at(-2) === "annotations" && rest.length === 0 && typeof first === "object" && first.kind === "digest";
}

/** Returns whether `field` holds a secret. Certificates, timestamps and Evenkeel's checksums are public by design. */
export function isSecretField(field: GeneratedField): boolean {
  return !isChecksumField(field) && field.generatedSegments.some(isSecretSegment);
}

/** Returns the generated segments of the value that `field` has in the merged `objects`. */
export function getMergedSegments(objects: readonly JsonObject[], field: GeneratedField): GeneratedSegment[] {
  const text = toScalarString(getFieldValue(objects, field)) ?? "";
  return listGeneratedSegments(findGeneratedSegments(text, toScalarString(field.deterministicValue) ?? ""));
}

/** Returns the generated secrets in the value that `field` has in the merged `objects`. */
export function getSecretValues(objects: readonly JsonObject[], field: GeneratedField): string[] {
  return getMergedSegments(objects, field)
    .filter((segment) => segment.kind !== "unexplained" && isSecretSegment(segment))
    .map(({ value }) => value);
}

function isSecretSegment({ kind, placeholder }: GeneratedSegment): boolean {
  if (kind === "pem") return placeholder.includes("PRIVATE KEY");
  if (kind !== "unexplained") return ["random", "saltedHash", "ciphertext", "digest"].includes(kind);
  // The chart's `lookup` may have returned a value of another length than the chart generates.
  return SECRET_PLACEHOLDER.test(placeholder) || SECRET_PLACEHOLDER.test(fromBase64(placeholder) ?? "");
}
