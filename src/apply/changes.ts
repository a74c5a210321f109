// Finds what an update changes, as far as that can be told without the API server.

import { type Change, diffObjects, isZeroValue } from "../diff/compare.ts";
import { LiveField } from "../diff/live-field.ts";
import { getObjectRef, getUid } from "../kinds/object.ts";
import type { Schema } from "../schema/schema.ts";
import { hasEntry, isDeepEqual, type JsonObject } from "../util/json.ts";
import { formatPath, getAt, isWithin, isWithinAny, withAt } from "../util/path.ts";
import { hasUnknown } from "../util/properties.ts";
import { withoutZeroValues } from "./normalize-inputs.ts";
import type { ObjectState } from "./state.ts";
import type { UpdateOptions } from "./store.ts";
import { findZeroValues, hasZeroValues } from "./zero-values.ts";

export interface DeclaredChange extends Change {
  /** The engine's old inputs already have the new value; only the inputs that were last written lack it. */
  fromOutputs?: boolean;
}

/**
 * Returns the differences of `options.inputs` from `oldInputs`, which show drift, and from the inputs that were last
 * written. Those two differ after a failed update, or after a change that was a no-op.
 */
export async function getDeclaredChanges(
  oldInputs: JsonObject,
  options: UpdateOptions,
  schema: Schema | undefined,
): Promise<DeclaredChange[]> {
  const { inputs, state, ignoreChanges } = options;
  const diffSince = async (old: JsonObject): Promise<Change[]> => {
    if (isDeepEqual(old, inputs)) return [];
    return diffObjects(
      withDesiredIdentity(await withoutZeroValues(old), options),
      await withoutZeroValues(inputs),
      schema,
    );
  };

  const changes: DeclaredChange[] = await diffSince(oldInputs);
  if (!isDeepEqual(state.applied, oldInputs)) {
    const listedPaths = new Set(changes.map(({ path }) => formatPath(path)));
    const parentPaths = new Set(changes.flatMap(({ path }) => path.map((_, end) => formatPath(path.slice(0, end)))));
    for (const change of await diffSince(state.applied)) {
      const { path } = change;
      const isListed =
        parentPaths.has(formatPath(path)) || path.some((_, i) => listedPaths.has(formatPath(path.slice(0, i + 1))));
      const isLive = isDeepEqual(getAt(state.object, ...path) ?? null, getAt(inputs, ...path) ?? null);
      if (!isListed && !isLive) changes.push({ ...change, fromOutputs: true });
    }
  }
  if (!isDeepEqual(oldInputs, inputs))
    changes.push(...(await findAddedZeroValues(oldInputs, options, schema, changes.length)));
  const declared = changes.filter(({ path }) => !isWithinAny(path, ignoreChanges));
  return onlyRestoresNulls(declared, oldInputs, state) ? [] : declared;
}

/** The Go provider drops the nulls of a component's children. They are written with the object's next change. */
function onlyRestoresNulls(changes: readonly Change[], oldInputs: JsonObject, { origin }: ObjectState): boolean {
  const isAddedNull = ({ kind, path, after }: Change): boolean =>
    kind === "add" && after === null && typeof path.at(-1) === "string";
  if (origin !== undefined || changes.length === 0) return false;
  return changes.every(isAddedNull) && !hasEntry(oldInputs, (value) => value === null);
}

/**
 * Returns the zero values that `oldInputs` lacks and that may overwrite a live value. If the old inputs may come from a
 * provider that dropped zero values, or if the object is written anyway, only those that contradict the stored outputs count.
 */
async function findAddedZeroValues(
  oldInputs: JsonObject,
  { inputs, state }: UpdateOptions,
  schema: Schema | undefined,
  otherChangeCount: number,
): Promise<Change[]> {
  const added = (await findZeroValues(inputs, oldInputs, LiveField.fromObject(state.object, schema))).filter(
    ({ previousPath }) => previousPath && getAt(oldInputs, ...previousPath) === undefined,
  );
  const includesAll =
    added.length > 0 && otherChangeCount === 0 && (state.zeroValues || (await hasZeroValues(oldInputs)));
  return added
    .filter(({ live, isDefaulted }) => includesAll || (!isDefaulted && !isZeroValue(live.value)))
    .map(({ path, value }) => ({ path, kind: "add", before: undefined, after: value }));
}

/** Returns `old` so that declaring a generated name, or a namespace for a cluster-scoped object, is no change. */
function withDesiredIdentity(old: JsonObject, { inputs, state }: UpdateOptions): JsonObject {
  const [desired, live] = [getObjectRef(inputs), getObjectRef(state.object)];
  const isClusterScoped = live.namespace === undefined && getUid(state.object) !== undefined;
  const named = desired.name === live.name ? withAt(old, ["metadata", "name"], desired.name) : old;
  const keepsNamespace = isClusterScoped || (desired.namespace ?? live.namespace) === live.namespace;
  return keepsNamespace ? withAt(named, ["metadata", "namespace"], getAt(inputs, "metadata", "namespace")) : named;
}

export function isLabelChange({ path }: Change): boolean {
  return isWithin(path, ["metadata", "labels"]);
}

/** Whether `change` is real whatever a dry run says. Others may be equivalent values, or values that are not stored. */
export function isDefiniteChange(change: Change, state: ObjectState): boolean {
  const { kind, path, before, after } = change;
  const isItem = typeof path.at(-1) === "number";
  if (kind === "add") return isItem || !isZeroValue(after);
  if (kind === "update") {
    // A label has one canonical form, and admission has not mutated this one.
    const isPlainLabel = isLabelChange(change) && before === getAt(state.object, ...path);
    return isPlainLabel || hasUnknown(after) || path[0] === "apiVersion";
  }
  // An import declares the API server's defaults too, and omitting them does not remove them.
  return state.origin !== "imported" && (isItem || (getAt(state.object, ...path) ?? null) !== null);
}
