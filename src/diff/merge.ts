import { getField, getKeyUnion, isDeepEqual, isObject, type Json, type JsonObject, setField } from "../util/json.ts";
import { formatPath } from "../util/path.ts";
import { isZeroValue } from "./compare.ts";
import type { FieldManagerClassifier, FieldOwners } from "./field-managers.ts";
import type { LiveField } from "./live-field.ts";
import { isAscending } from "./match-list-items.ts";

export interface MergeOptions {
  /** The object that this resource last applied. */
  previous: JsonObject;
  desired: JsonObject;
  live: LiveField;
  classifier: FieldManagerClassifier;
  /** Formatted live paths that keep their value. */
  omittedPaths: ReadonlySet<string>;
}

interface MergeResult {
  /** The live object with the program's changes. */
  object: JsonObject;
  /**
   * Whether server-side apply cannot produce `object`. It keeps a removed field that has another manager, turns a map
   * or list that it empties into null, and on older API servers ignores a change of order alone.
   */
  needsPatch: boolean;
  /** Fields that the program removed and a controller keeps. */
  retainedByControllers: FieldOwners[];
}

/** Merges `desired` into `live`. Fields that are only in `previous` are removed, and undeclared fields are kept. */
export function mergeThreeWay({ previous, desired, live, classifier, omittedPaths }: MergeOptions): MergeResult {
  const result: Omit<MergeResult, "object"> = { needsPatch: false, retainedByControllers: [] };

  function mergeValue(previous: Json | undefined, desired: Json | undefined, live: LiveField): Json | undefined {
    if (desired === undefined) {
      const isKept = previous === undefined || live.value === undefined || omittedPaths.has(formatPath(live.path));
      return isKept ? live.value : removeValue(previous, live);
    }
    const merged = mergeParts(previous, desired, live);
    result.needsPatch ||= isEmpty(merged) && !isDeepEqual(merged, live.value);
    return merged ?? desired;
  }

  /** Returns `undefined` if the value is atomic. */
  function mergeParts(previous: Json | undefined, desired: Json, live: LiveField): Json | undefined {
    if (isObject(desired) && isObject(live.value)) {
      return classifier.isOwnedAtomicallyByOthers(live) ? undefined : mergeFields(previous, desired, live);
    }
    const isKeyedList = Array.isArray(desired) && Array.isArray(live.value) && live.listKeys;
    return isKeyedList ? mergeItems(previous, desired, live) : undefined;
  }

  function mergeFields(previous: Json | undefined, desired: JsonObject, live: LiveField): JsonObject {
    const merged: JsonObject = {};
    for (const key of getKeyUnion(live.value as JsonObject, desired)) {
      const value = mergeValue(getField(previous, key), getField(desired, key), live.getField(key));
      if (value !== undefined) setField(merged, key, value);
    }
    // The API server restores a removed `serviceAccountName` from its deprecated alias.
    const removesServiceAccount = getField(live.value, "serviceAccountName") && merged.serviceAccountName === undefined;
    const hasAlias = removesServiceAccount && live.schema?.getField("serviceAccount")?.omitsZero;
    if (hasAlias && desired.serviceAccount === undefined) {
      delete merged.serviceAccount;
      result.needsPatch = true;
    }
    return merged;
  }

  /** Declared items take their declared order. Every other item stays after its live predecessor. */
  function mergeItems(previous: Json | undefined, desired: Json[], live: LiveField): Json[] {
    const desiredIndexes = live.matchItems(live.value as Json[], desired);
    const previousItems = live.findItems(live.value as Json[], previous);
    result.needsPatch ||= !isAscending(desiredIndexes);
    const leading: Json[] = [];
    const runs = desired.map((item) => [item]);
    let run = leading;
    for (const [i, item] of live.getItems().entries()) {
      const desiredIndex = desiredIndexes[i] ?? -1;
      const merged = mergeValue(previousItems[i], desired[desiredIndex], item);
      if (desiredIndex >= 0) {
        run = [];
        runs[desiredIndex] = run;
      }
      if (merged !== undefined) run.push(merged);
    }
    return [leading, ...runs].flat();
  }

  function removeValue(previous: Json, live: LiveField): Json | undefined {
    const isItem = typeof live.path.at(-1) === "number";
    if (Array.isArray(previous) ? live.listKeys : isObject(previous) && !isItem && isShared(live)) {
      const rest = mergeParts(previous, Array.isArray(previous) ? [] : {}, live);
      // An empty list has no manager, so no apply removes it.
      result.needsPatch ||= isDeepEqual(live.value, []);
      return isEmpty(rest) ? undefined : rest;
    }
    // A list item is removed even if a controller owns a field in it, since it is invalid without the declared fields.
    if (isOwnedByController(previous, live)) {
      const managers = classifier.getManagerNames(live, "controller");
      if (!isZeroValue(previous)) result.retainedByControllers.push({ field: live.label, managers });
      return live.value;
    }
    result.needsPatch ||= live.managers.length !== 1 || classifier.getManagerNames(live, "self").length === 0;
    return undefined;
  }

  /** Returns whether a map may have other managers' entries. Otherwise undeclared entries are defaults, removed with it. */
  function isShared(live: LiveField): boolean {
    if (!isObject(live.value) || live.isAtomic) return false;
    if (["metadata", "labels", "annotations", "data", "binaryData"].includes(String(live.path.at(-1)))) return true;
    if (classifier.getManagerNames(live, "controller").length > 0) return true;
    return !live.schema && classifier.getManagerNames(live, "manual").length > 0;
  }

  function isOwnedByController(previous: Json, live: LiveField): boolean {
    if (classifier.getManagerNames(live, "controller").length === 0) return false;
    if (!isObject(previous) || live.isAtomic) return true;
    return Object.entries(previous).every(([key, value]) => isOwnedByController(value, live.getField(key)));
  }

  const object = mergeFields(previous, desired, live);
  return { ...result, object };
}

function isEmpty(value: Json | undefined): boolean {
  return isDeepEqual(value, []) || isDeepEqual(value, {});
}

/** Returns the JSON merge patch (RFC 7386) that turns `from` into `to`. */
export function createMergePatch(from: JsonObject, to: JsonObject): JsonObject {
  const patch: JsonObject = {};
  for (const key of getKeyUnion(from, to)) {
    const [previous, desired] = [getField(from, key), getField(to, key)];
    if (isDeepEqual(previous, desired)) continue;
    const value = isObject(previous) && isObject(desired) ? createMergePatch(previous, desired) : desired;
    setField(patch, key, value ?? null);
  }
  return patch;
}
