// The API server does not store `hostPID: false` or `tolerations: []`, and the Go provider drops them from its inputs.
// Checked inputs keep such zero values, because each must overwrite a live value that is not zero.

import { isZeroValue } from "../diff/compare.ts";
import type { FieldManagerClassifier } from "../diff/field-managers.ts";
import type { LiveField } from "../diff/live-field.ts";
import { isDefaultedField } from "../kinds/built-in.ts";
import { getObjectRef } from "../kinds/object.ts";
import type { Json, JsonObject } from "../util/json.ts";
import { asArray, getField, isDeepEqual, isObject } from "../util/json.ts";
import type { Path } from "../util/path.ts";
import { withoutZeroValues } from "./normalize-inputs.ts";

/** A declared zero value that the API server does not store. */
export interface ZeroValue {
  value: Json;
  /** The path in the inputs. */
  path: Path;
  /** The same field's path in the previous inputs; `undefined` if those lack its list item. */
  previousPath: Path | undefined;
  live: LiveField;
  /** Whether the value leaves the choice to the cluster, as `clusterIP: ""` does. */
  isDefaulted: boolean;
}

/**
 * Returns the zero values in `inputs`. Skips the items of atomic lists and those that `live` lacks: they are written
 * whole, so omission clears them.
 */
export async function findZeroValues(inputs: JsonObject, previous: JsonObject, live: LiveField): Promise<ZeroValue[]> {
  const { kind } = getObjectRef(inputs);

  function* visit(
    value: Json,
    stored: Json | undefined,
    previousValue: Json | undefined,
    location: Pick<ZeroValue, "path" | "previousPath" | "live">,
  ): Generator<ZeroValue> {
    const { path, previousPath, live } = location;
    if (isDeepEqual(value, stored)) return;
    if (stored === undefined) {
      if (live.schema?.omitsZero && isZeroValue(value))
        yield { ...location, value, isDefaulted: isDefaultedField(kind, path) };
    } else if (isObject(value)) {
      for (const [key, child] of Object.entries(value)) {
        yield* visit(child, getField(stored, key), getField(previousValue, key), {
          path: [...path, key],
          previousPath: previousPath && [...previousPath, key],
          live: live.getField(key),
        });
      }
    } else if (Array.isArray(value) && live.listKeys) {
      const storedItems = asArray(stored);
      const [liveIndexes, previousIndexes] = [
        live.matchItems(storedItems),
        live.matchItems(storedItems, previousValue ?? []),
      ];
      for (const [index, item] of value.entries()) {
        const liveItem = live.getItems()[liveIndexes[index] ?? -1];
        const previousIndex = previousIndexes[index];
        if (!liveItem) continue;
        yield* visit(item, storedItems[index], asArray(previousValue)[previousIndex ?? -1], {
          path: [...path, index],
          previousPath: previousPath && previousIndex !== undefined ? [...previousPath, previousIndex] : undefined,
          live: liveItem,
        });
      }
    }
  }

  return [...visit(inputs, await withoutZeroValues(inputs), previous, { path: [], previousPath: [], live })];
}

export async function hasZeroValues(inputs: JsonObject): Promise<boolean> {
  return !isDeepEqual(inputs, await withoutZeroValues(inputs));
}

export interface EnforcementOptions {
  /** False for a Patch. */
  ownsObject: boolean;
  /** The whole live object. */
  live: LiveField;
  classifier: FieldManagerClassifier;
}

/** Whether a write sends the zero value, and so whether another live value is drift. */
export function isEnforced(zeroValue: ZeroValue, { ownsObject, live, classifier }: EnforcementOptions): boolean {
  const { live: liveField, isDefaulted } = zeroValue;
  if (isZeroValue(liveField.value)) {
    // A Patch keeps ownership of the field, so that the object's owner does not set it again.
    const isOwnedByOthersOnly =
      liveField.managers.length > 0 && classifier.getManagerNames(liveField, "self").length === 0;
    return !ownsObject && !isOwnedByOthersOnly;
  }
  // In an object that has `managedFields`, a value without a manager comes from defaulting or admission.
  return !ownsObject || (!isDefaulted && (liveField.managers.length > 0 || live.managers.length === 0));
}
