// Tells the user what an update does to a workload besides changing its fields.

import type { ObjectPlan } from "../../apply/plan.ts";
import { isRollbackEnabled, ROLLBACK_NOTE } from "../../apply/rollback/policy.ts";
import type { Settings } from "../../apply/settings.ts";
import { describeVolumeExpansion } from "../../apply/volumes/plan.ts";
import { hasSkipAwait } from "../../await/annotations.ts";
import { formatObject } from "../../kinds/object.ts";
import type { Call } from "../../pulumi/call.ts";
import type { JsonObject } from "../../util/json.ts";
import { formatMessage } from "../../util/provider-error.ts";

/** Returns `plan` with `rollsBackOnFailure`, if it updates the spec of a workload whose `inputs` opt in. */
export function withRollbackPolicy(plan: ObjectPlan, inputs: JsonObject, settings: Settings): ObjectPlan {
  const updatesSpec = plan.action === "update" && plan.changes.some(({ path }) => path[0] === "spec");
  const rollsBack = updatesSpec && isRollbackEnabled(inputs, settings) && !hasSkipAwait(inputs);
  return rollsBack ? { ...plan, rollsBackOnFailure: true } : plan;
}

/** Logs the volume expansion and the rollback policy in `plan`, which is that of `workload`. */
export function reportWorkloadPlan(plan: ObjectPlan, workload: JsonObject, { report }: Call): void {
  const { volumeExpansion, dataLossError, action } = plan;
  if (dataLossError || volumeExpansion?.error) return;
  if (volumeExpansion) {
    const lines = describeVolumeExpansion(volumeExpansion, action === "replace");
    report.info("VolumeExpansion", formatMessage(`${formatObject(workload)}: the update`, ...lines));
  }
  if (plan.rollsBackOnFailure) report.info("Rollback", `${formatObject(workload)}: the update ${ROLLBACK_NOTE}.`);
}
