// Tracks in a workload's state the last inputs with which it was ready.

import { WORKLOAD_RULES } from "../../await/rules/workloads.ts";
import { getObjectGroupKind } from "../../kinds/object.ts";
import type { JsonObject } from "../../util/json.ts";
import type { Properties } from "../../util/properties.ts";
import type { ObjectState } from "../state.ts";
import { findLiveVersion } from "./live-version.ts";

/**
 * Returns the last inputs with which the workload of `state` was ready. `applied` are the inputs of its last write, and
 * `live` is the object before the next one.
 */
export async function findLastReadyInputs(
  { lastReady }: ObjectState,
  applied: Properties,
  live: JsonObject | undefined,
): Promise<Properties | "none"> {
  if (!lastReady) return applied;
  // The last update failed, but it may have become ready since.
  const isReady = live && WORKLOAD_RULES.get(getObjectGroupKind(live))?.(live, {}).state === "ready";
  if (!isReady) return lastReady;
  if (lastReady === "none") return applied;
  return (await findLiveVersion(live, [lastReady.data, applied.data])) === applied.data ? applied : lastReady;
}
