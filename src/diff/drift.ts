import { asArray, getField, isDeepEqual, isObject, type Json, type JsonObject, mapFields } from "../util/json.ts";
import { formatPath, type Path } from "../util/path.ts";
import { isPlaceholder, isZeroValue } from "./compare.ts";
import type { FieldChange } from "./field-changes.ts";
import type { FieldManagerClassifier, FieldOwners } from "./field-managers.ts";
import type { LiveField } from "./live-field.ts";
import { isAscending } from "./match-list-items.ts";

/** A difference between a declared value, at `oldPath`, and the live one, at `newPath`. Either may be secret. */
export interface FieldDifference extends FieldChange {
  /** The list of `Drift` that names the field. */
  category: "drifted" | "ownedByControllers" | "addedManually";
  /** The field at `newPath`. */
  live: LiveField;
}

export interface Drift {
  /** The declared object, with the live value of each drifted field. */
  declared: JsonObject;
  /** Declared fields that the next update will revert. */
  drifted: FieldOwners[];
  /** Declared fields that a controller has changed, and keeps. */
  ownedByControllers: FieldOwners[];
  /** Fields that were added manually. */
  addedManually: FieldOwners[];
  /** The live paths and previous values that revert the drift, to be set in this order. */
  reversions: { path: Path; value: Json | undefined }[];
  /** The values of the fields in `drifted`, `ownedByControllers` and `addedManually`. */
  differences: FieldDifference[];
}

export interface DriftOptions {
  declared: JsonObject;
  /** The last observed object. Comparing with it instead of `declared` excludes defaults and normalization. */
  previous: JsonObject;
  live: LiveField;
  classifier: FieldManagerClassifier;
  /** Whether fields that controllers own are drift too. */
  force: boolean;
  /** Formatted live paths of declared values that a write omits. They count as undeclared. */
  omittedPaths?: ReadonlySet<string>;
}

/** Compares `live` with `previous`, and classifies each difference in a declared or manually added field. */
export function findDrift({ declared, previous, live, classifier, force, omittedPaths }: DriftOptions): Drift {
  const drift: Drift = {
    declared,
    drifted: [],
    ownedByControllers: [],
    addedManually: [],
    reversions: [],
    differences: [],
  };
  const { reversions } = drift;

  /** Records that `live` differs from the declared value. `change` describes a difference in a list's items. */
  function record(
    category: FieldDifference["category"],
    owners: FieldOwners,
    live: LiveField,
    change: Pick<FieldChange, "before" | "oldPath"> & Partial<FieldChange>,
  ): void {
    drift[category].push(owners);
    drift.differences.push({ category, live, after: live.value, newPath: live.path, ...change });
  }

  /** Returns `desired` with the live value of each drifted field. `path` is that of `desired`. */
  function compareValue(desired: Json, previous: Json | undefined, live: LiveField, path: Path): Json | undefined {
    if (isDeepEqual(previous ?? null, live.value ?? null)) return desired;
    if (omittedPaths?.has(formatPath(live.path))) {
      recordAdditions(previous, live, path);
      return desired;
    }
    if (classifier.isOwnedAtomicallyByOthers(live)) return recordChange(desired, previous, live, path);
    if (isObject(desired) && isObject(live.value)) {
      for (const key of Object.keys(live.value)) {
        if (getField(desired, key) !== undefined) continue;
        recordAdditions(getField(previous, key), live.getField(key), [...path, key]);
      }
      return mapFields(desired, (value, key) =>
        compareValue(value, getField(previous, key), live.getField(key), [...path, key]),
      );
    }
    if (Array.isArray(desired) && Array.isArray(live.value)) {
      if (live.listKeys) return compareItems(desired, asArray(previous), live, path);
      if (desired.length === live.value.length && desired.length === asArray(previous).length) {
        return live
          .getItems()
          .map((item, i) => compareValue(desired[i] as Json, asArray(previous)[i], item, [...path, i]) ?? null);
      }
    }
    const isDroppedZero = live.value === undefined && isZeroValue(desired) && !isZeroValue(previous);
    return isDeepEqual(desired, live.value) || isDroppedZero ? desired : recordChange(desired, previous, live, path);
  }

  function compareItems(desired: Json[], previous: Json[], live: LiveField, path: Path): Json[] {
    const [liveIndexes, previousIndexes] = [live.matchItems(desired), live.matchItems(desired, previous)];
    recordAddedItems(previous, live, path, new Set(liveIndexes));
    const items = desired.flatMap((item, i) => {
      const [liveItem, previousItem] = [live.getItems()[liveIndexes[i] ?? -1], previous[previousIndexes[i] ?? -1]];
      const oldPath = [...path, i];
      if (liveItem)
        return [{ index: liveIndexes[i] ?? i, value: compareValue(item, previousItem, liveItem, oldPath) ?? item }];
      if (previousItem === undefined) return [{ index: i, value: item }];
      const name = getField(item, "name");
      const field = `${live.label}[${i}]${name ? ` (${name})` : ""}`;
      record("drifted", { field, managers: [] }, live, { before: item, after: undefined, oldPath });
      return [];
    });
    const isReordered = !isAscending(liveIndexes) && isAscending(previousIndexes);
    if (isReordered || items.length < desired.length) reversions.push({ path: live.path, value: previous });
    if (isReordered) {
      const owners = { field: `the order of ${live.label}`, managers: [] };
      record("drifted", owners, live, { before: desired, oldPath: path, isReorder: true });
      items.sort((a, b) => a.index - b.index);
    }
    return items.map(({ value }) => value);
  }

  function recordChange(desired: Json, previous: Json | undefined, live: LiveField, path: Path): Json | undefined {
    const change = { before: desired, oldPath: path };
    const controllers = classifier.getManagerNames(live, "controller");
    if (controllers.length > 0 && !force) {
      const owners = { field: live.label, managers: controllers };
      if (!isPlaceholder(desired, live.schema)) record("ownedByControllers", owners, live, change);
      return desired;
    }
    const managers = classifier.getManagerNames(live, "manual", "controller");
    record("drifted", { field: live.label, managers }, live, change);
    reversions.push({ path: live.path, value: previous });
    return live.value;
  }

  function recordAdditions(previous: Json | undefined, live: LiveField, path: Path): void {
    const managers = classifier.getManagerNames(live, "manual");
    if (managers.length === 0 || isDeepEqual(previous, live.value)) return;
    if (Array.isArray(live.value) && live.listKeys) recordAddedItems(asArray(previous), live, path, new Set());
    else if (isObject(live.value) && !live.isAtomic && typeof live.path.at(-1) === "string") {
      for (const key of Object.keys(live.value)) {
        recordAdditions(getField(previous, key), live.getField(key), [...path, key]);
      }
    } else record("addedManually", { field: live.label, managers }, live, { before: undefined, oldPath: path });
  }

  function recordAddedItems(
    previous: Json[],
    live: LiveField,
    path: Path,
    declaredIndexes: Set<number | undefined>,
  ): void {
    const previousItems = live.findItems(asArray(live.value), previous);
    for (const [i, item] of live.getItems().entries()) {
      if (!declaredIndexes.has(i)) recordAdditions(previousItems[i], item, path);
    }
  }

  return { ...drift, declared: compareValue(declared, previous, live, []) as JsonObject };
}
