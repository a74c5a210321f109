// A CRD may be created before the engine creates its resource; see `components/crd-deadlock.ts`. That resource then
// adopts it, in the same run or in a later one.

import { isCrd } from "../kinds/object.ts";
import type { JsonObject } from "../util/json.ts";
import { getFieldManagerNames } from "./takeover.ts";
import { getUidPrecondition, type ObjectWriter } from "./writer.ts";

/** Marks a CRD that no resource has adopted yet. */
export const EARLY_CRD_MANAGER = "pulumi-kubernetes-early-crd";

/** Whether `live` is a CRD that was created early, and that no resource has adopted yet. */
export function isEarlyCrd(live: JsonObject): boolean {
  return isCrd(live) && getFieldManagerNames(live).includes(EARLY_CRD_MANAGER);
}

/** Writes `body` over the early CRD `live` as `manager`, and removes the fields that `body` lacks. */
export async function adoptEarlyCrd(
  writer: ObjectWriter,
  body: JsonObject,
  manager: string,
  live: JsonObject,
): Promise<JsonObject> {
  const result = await writer.apply(body, manager, getUidPrecondition(live), true);
  return writer.dryRun ? result : writer.relinquishFields(EARLY_CRD_MANAGER, result);
}
