// Compares the sizes that a StatefulSet's inputs request with the live ones.

import { getTemplateSizes } from "../../kinds/volume-claim-templates.ts";
import { compareAmounts, isSameQuantity, parseQuantity } from "../../schema/quantity.ts";
import type { Json, JsonObject } from "../../util/json.ts";
import { isWithinAny, withAt } from "../../util/path.ts";
import type { UpdateOptions } from "../store.ts";
import type { Resize } from "./types.ts";

/** Returns whether the quantity `a` exceeds `b`. False if either is unknown or invalid. */
export function isLargerSize(a: Json | undefined, b: Json | undefined): boolean {
  const [first, second] = [parseQuantity(a), parseQuantity(b)];
  return first !== undefined && second !== undefined && compareAmounts(first, second) > 0;
}

function findSize(statefulSet: JsonObject, templateName: string): Json | undefined {
  return getTemplateSizes(statefulSet).find(({ name }) => name === templateName)?.size;
}

/**
 * Compares `options.inputs` with `live`. `resizes` are to be made. `retained` keep their live size, which is larger: the
 * program has not reduced them, or the update is a rollback. Sizes in `ignoreChanges` are in neither list.
 */
export function compareSizes(
  { inputs, state, ignoreChanges, isRollback }: UpdateOptions,
  live: JsonObject,
): { resizes: Resize[]; retained: Resize[] } {
  const result = { resizes: [] as Resize[], retained: [] as Resize[] };
  for (const { name, path, size } of getTemplateSizes(inputs)) {
    const liveSize = findSize(live, name);
    const isReduced = isLargerSize(liveSize, size);
    if (isWithinAny(path, ignoreChanges) || !(isReduced || isLargerSize(size, liveSize))) continue;
    const isRetained = isReduced && (isRollback || isSameQuantity(size, findSize(state.applied, name)));
    const resize = { templateName: name, liveSize: String(liveSize), desiredSize: String(size) };
    result[isRetained ? "retained" : "resizes"].push(resize);
  }
  return result;
}

/** Returns `statefulSet` with the desired size of each of `resizes`. */
export function withDesiredSizes(statefulSet: JsonObject, resizes: readonly Resize[]): JsonObject {
  return getTemplateSizes(statefulSet).reduce((result, { name, path }) => {
    const resize = resizes.find(({ templateName }) => templateName === name);
    return resize ? withAt(result, path, resize.desiredSize) : result;
  }, statefulSet);
}

/** Returns `inputs` with the sizes of `live`, which are the only ones that the API server accepts in an update. */
export function withLiveSizes(inputs: JsonObject, live: JsonObject): JsonObject {
  return getTemplateSizes(inputs).reduce((result, { name, path, size }) => {
    const liveSize = findSize(live, name);
    return isLargerSize(size, liveSize) || isLargerSize(liveSize, size) ? withAt(result, path, liveSize) : result;
  }, inputs);
}
