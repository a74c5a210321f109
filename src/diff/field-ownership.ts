import { isClearedByZero } from "../schema/normalize.ts";
import { asObject, getField, isDeepEqual, isObject, type Json, type JsonObject, mapFields } from "../util/json.ts";
import { expandPathPattern, formatPath, getAt, isWithinAny, type Path, pathsOverlap, withAt } from "../util/path.ts";
import { isPlaceholder, isZeroValue } from "./compare.ts";
import type { FieldOwners } from "./field-managers.ts";
import type { LiveField } from "./live-field.ts";
import type { MergeOptions } from "./merge.ts";

interface OwnershipOptions extends Omit<MergeOptions, "omittedPaths"> {
  ignoreChanges: readonly Path[];
  /**
   * The managers from which a changed field may be taken: `none` for a Patch, `manual` by default, and also a
   * `controller` in client-side mode. `all` also takes fields that the program did not change.
   */
  conflictPolicy: "none" | "manual" | "controller" | "all";
}

interface OwnershipPlan {
  /** The request body: `desired` without the fields that other managers keep. */
  body: JsonObject;
  /** The formatted live paths of those fields. */
  omittedPaths: Set<string>;
  /** Whether sending it takes a field from another manager. */
  force: boolean;
  /** Fields that the program did not change and a controller owns. */
  ownedByControllers: FieldOwners[];
  /** Fields that the program changed and may not take from their managers. */
  conflicts: FieldOwners[];
}

/** Decides which manager owns each desired field that differs from its live value after this write. */
export function resolveFieldOwnership(options: OwnershipOptions): OwnershipPlan {
  const { classifier, ignoreChanges, conflictPolicy } = options;
  const getOtherManagers = (live: LiveField) => classifier.getManagerNames(live, "previous", "manual", "controller");
  const plan: Omit<OwnershipPlan, "body"> = {
    omittedPaths: new Set(),
    force: false,
    ownedByControllers: [],
    conflicts: [],
  };

  /** Returns the value to send at `path`, or `undefined` to omit it. */
  function resolveValue(
    desired: Json,
    previous: Json | undefined,
    live: LiveField | undefined,
    path: Path,
  ): Json | undefined {
    const isIgnored = isWithinAny(path, ignoreChanges);
    if (!live) return isIgnored ? undefined : desired;
    const hasOtherManagers = getOtherManagers(live).length > 0;
    if (live.value === undefined) {
      if (isIgnored) return undefined;
      // A manager that has applied a zero value owns the field, although the live object lacks it.
      const isOwned = hasOtherManagers && isClearedByZero(String(path.at(-1)), live.schema) && !isZeroValue(desired);
      return isOwned ? resolveConflict(desired, !isDeepEqual(previous, desired), live) : desired;
    }
    if (isObject(desired) && isObject(live.value) && !(live.isAtomic && hasOtherManagers)) {
      return mapFields(desired, (value, key) =>
        resolveValue(value, getField(previous, key), live.getField(key), [...path, key]),
      );
    }
    if (Array.isArray(desired) && Array.isArray(live.value) && live.listKeys) {
      const [previousItems, liveItems] = [live.findItems(desired, previous), live.findLiveItems(desired)];
      const items = desired.map((item, i) => resolveValue(item, previousItems[i], liveItems[i], [...path, i]));
      return items.filter((item) => item !== undefined);
    }
    const value = withIgnoredParts(desired, live.value, path);
    if (isDeepEqual(value, live.value)) return value;
    if (isIgnored) return hasOtherManagers ? omitField(live) : live.value;
    return hasOtherManagers ? resolveConflict(value, !isDeepEqual(previous, desired), live) : value;
  }

  function resolveConflict(desired: Json, isChanged: boolean, live: LiveField): Json | undefined {
    const field = live.label;
    const controllers = classifier.getManagerNames(live, "controller");
    if (conflictPolicy !== "all" && !isChanged && controllers.length > 0) {
      if (!isPlaceholder(desired, live.schema)) plan.ownedByControllers.push({ field, managers: controllers });
      return omitField(live);
    }
    const managers = { none: getOtherManagers(live), manual: controllers, controller: [], all: [] }[conflictPolicy];
    if (!isChanged || managers.length === 0) plan.force = true;
    // An empty map that a manager applied looks like an atomic one. The API server reports any real conflict.
    else if (!isObject(desired)) plan.conflicts.push({ field, managers });
    return desired;
  }

  function omitField(live: LiveField): undefined {
    plan.omittedPaths.add(formatPath(live.path));
    return undefined;
  }

  /** Returns the atomic value `desired` with the live values of its ignored parts. */
  function withIgnoredParts(desired: Json, liveValue: Json, path: Path): Json {
    let wrapper: JsonObject = { value: desired };
    for (const pattern of ignoreChanges) {
      if (pattern.length <= path.length || !pathsOverlap(path, pattern)) continue;
      for (const part of expandPathPattern(liveValue, pattern.slice(path.length))) {
        if (getAt(desired, ...part.slice(0, -1)) === undefined) continue;
        wrapper = withAt(wrapper, ["value", ...part], getAt(liveValue, ...part));
      }
    }
    return wrapper.value as Json;
  }

  const body = asObject(resolveValue(options.desired, options.previous, options.live, []));
  return { ...plan, body };
}
