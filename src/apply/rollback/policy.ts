// Decides whether a workload is rolled back when its update fails.

import { getAwaitAnnotation } from "../../await/annotations.ts";
import { rollsOutOnTemplateChange } from "../../kinds/workloads.ts";
import type { JsonObject } from "../../util/json.ts";
import type { Settings } from "../settings.ts";

/** What a preview prints for an update to which `isRollbackEnabled` applies. */
export const ROLLBACK_NOTE = "rolls back to the last ready spec if the workload does not become ready";

/** Returns whether `inputs` are a workload's that opts in to rollback. Its annotation overrides `settings`. */
export function isRollbackEnabled(inputs: JsonObject, settings: Pick<Settings, "rollbackOnFailure">): boolean {
  if (!rollsOutOnTemplateChange(inputs)) return false;
  const annotation = getAwaitAnnotation(inputs, "rollbackOnFailure");
  return annotation === "true" || (annotation !== "false" && settings.rollbackOnFailure);
}
