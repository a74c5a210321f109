// An admission webhook may require a value to be unique, such as the host of an Ingress. A preview does not write the
// object that gives the value up, so the webhook denies the dry run of the object that takes it over.

import { getObjectGroupKind } from "../kinds/object.ts";
import type { JsonObject } from "../util/json.ts";
import { forEachLeaf } from "../util/path.ts";

/** The strings that this run's updates remove from the `spec` of an object, by the object's group and kind. */
export class ReleasedValues {
  readonly #valuesByKind = new Map<string, Set<string>>();

  /** Records the update of an object from the inputs `previous` to `desired`. */
  addUpdate(previous: JsonObject, desired: JsonObject): void {
    const values = this.#valuesByKind.getOrInsert(getObjectGroupKind(previous), new Set());
    for (const value of getSpecStrings(previous).difference(getSpecStrings(desired))) values.add(value);
  }

  /** Whether `inputs` have a value that an update of this run removes from another object of their kind. */
  isUsedBy(inputs: JsonObject): boolean {
    const values = this.#valuesByKind.get(getObjectGroupKind(inputs));
    return values !== undefined && !values.isDisjointFrom(getSpecStrings(inputs));
  }
}

function getSpecStrings({ spec = null }: JsonObject): Set<string> {
  const strings = new Set<string>();
  forEachLeaf(spec, (leaf) => {
    if (typeof leaf === "string") strings.add(leaf);
  });
  return strings;
}
