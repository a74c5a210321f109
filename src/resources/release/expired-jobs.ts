import { getJobTtlSeconds } from "../../apply/expired-jobs.ts";
import { isDeepEqual } from "../../util/json.ts";
import type { ObjectStep } from "./object-planner.ts";

/**
 * Whether `step` would recreate a Job that its TTL has deleted, although its `spec` is unchanged. A Job that only a
 * failed revision has may never have run.
 */
export function recreatesExpiredJob({ action, live, object, previous }: ObjectStep): boolean {
  const isMissingJob = action === "create" && !live && getJobTtlSeconds(object) !== undefined;
  if (!isMissingJob || !previous?.wasDeployed) return false;
  return previous.versions.every(({ spec }) => isDeepEqual(spec, object.spec));
}
