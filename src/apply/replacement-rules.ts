// Decides locally which changes replace an object.

import type { Change } from "../diff/compare.ts";
import { getBuiltInKind } from "../kinds/built-in.ts";
import { isSecret } from "../kinds/config-maps-and-secrets.ts";
import { getAnnotation, getGroupKind, getMetadataString, getObjectRef } from "../kinds/object.ts";
import { getDataFields, getImmutableFields, ignoresRemoval, isStateless } from "../kinds/replacement.ts";
import type { JsonObject } from "../util/json.ts";
import { isDeepEqual } from "../util/json.ts";
import type { Path } from "../util/path.ts";
import { expandPathPattern, getAt, isWithin, pathsOverlap, withAt } from "../util/path.ts";
import { hasUnknown, UNKNOWN } from "../util/properties.ts";
import type { Settings } from "./settings.ts";
import type { UpdateOptions } from "./store.ts";

const IDENTITY_PATHS: Path[] = [["metadata", "name"], ["metadata", "namespace"], ["kind"]];
const AUTONAMED_ANNOTATION = "pulumi.com/autonamed";

export interface ReplacementRules {
  /** Returns those of `changes` that replace the object whatever a dry run says. */
  getDefiniteReplacements(changes: Change[], options: UpdateOptions): Change[];
  /** Returns those of `changes` that replace the object unless the API server accepts them in place. */
  getLikelyReplacements(changes: Change[], options: UpdateOptions): Change[];
  /** Whether `object` is replaced for any field that the API server calls immutable. */
  canReplaceOnRejection(object: JsonObject): boolean;
}

/** The rules for a resource that owns its object. */
export function createObjectRules(settings: Settings): ReplacementRules {
  return {
    getDefiniteReplacements(changes, options) {
      const { inputs, state } = options;
      // An automatic name changes with the data, which rolls the Pods. A named object is updated in place.
      const replacesForData =
        state.object.immutable === true || (!isNamedByProgram(inputs) && !isDeclaredMutable(inputs, settings));
      return [
        ...getIdentityChanges(changes, options),
        ...(replacesForData ? getDataChanges(changes, options) : []),
        ...changes.filter(({ kind, path }) => kind === "delete" && ignoresRemoval(state.object, path)),
      ];
    },
    getLikelyReplacements: (changes, options) => filterChanges(changes, getImmutableFields(options.inputs), options),
    canReplaceOnRejection: isStateless,
  };
}

/** Returns those of `changes` that name another object. */
export function getIdentityChanges(changes: Change[], { state, inputs }: UpdateOptions): Change[] {
  const [oldRef, newRef] = [getObjectRef(state.object), getObjectRef(inputs)];
  // Built-in kinds have moved between API groups, whereas a custom kind in another group is another kind.
  const isOtherKind =
    getGroupKind(oldRef) !== getGroupKind(newRef) && !(getBuiltInKind(oldRef) && getBuiltInKind(newRef));
  const paths = isOtherKind ? [...IDENTITY_PATHS, ["apiVersion"]] : IDENTITY_PATHS;
  return changes.filter((change) => paths.some((path) => pathsOverlap(change.path, path)));
}

/** Returns those of `changes` that give a ConfigMap or Secret new data. */
export function getDataChanges(changes: readonly Change[], options: UpdateOptions): Change[] {
  return filterChanges(changes, getDataFields(options.inputs), options);
}

/** Returns those of `changes` that affect `fields`, except one that is live already or only reverts drift. */
function filterChanges(
  changes: readonly Change[],
  fields: readonly Path[],
  { state, inputs }: UpdateOptions,
): Change[] {
  return changes.filter(({ path, after }) => {
    const setsChild = (field: Path): boolean =>
      hasUnknown(after) || expandPathPattern(after, field.slice(path.length)).length > 0;
    const affects = (field: Path): boolean => isWithin(path, field) || (pathsOverlap(path, field) && setsChild(field));
    const differsFrom = (old: JsonObject): boolean => !isDeepEqual(getAt(old, ...path), getAt(inputs, ...path));
    return fields.some(affects) && differsFrom(state.object) && differsFrom(state.applied);
  });
}

/** Whether `enableSecretMutable` or `enableConfigMapMutable` applies to `object`, so that new data restarts no Pod. */
export function isDeclaredMutable(object: JsonObject, settings: Settings): boolean {
  return isSecret(object) ? settings.enableSecretMutable : settings.enableConfigMapMutable;
}

export function isAutonamed(object: JsonObject): boolean {
  return getAnnotation(object, AUTONAMED_ANNOTATION) === "true";
}

export function withAutonamedAnnotation(object: JsonObject): JsonObject {
  if (getAt(object, "metadata", "annotations") === UNKNOWN) return object;
  return withAt(object, ["metadata", "annotations", AUTONAMED_ANNOTATION], "true");
}

function isNamedByProgram(inputs: JsonObject): boolean {
  return getMetadataString(inputs, "name") !== undefined && !isAutonamed(inputs);
}

/** Whether a replacement with `inputs` has the name of `existing`, which must then be deleted first. */
export function hasSameName(inputs: JsonObject, existing: JsonObject): boolean {
  const [oldRef, newRef] = [getObjectRef(existing), getObjectRef(inputs)];
  const hasSameNamespace = oldRef.namespace === undefined || oldRef.namespace === newRef.namespace;
  return isNamedByProgram(inputs) && oldRef.name === newRef.name && hasSameNamespace;
}
