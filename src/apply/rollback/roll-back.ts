// Rolls back one workload whose update has failed. Plain objects and Releases differ only in how they write and wait.

import { getDesiredReplicas } from "../../await/rules/workloads.ts";
import { formatObject } from "../../kinds/object.ts";
import { hasClaimTemplates } from "../../kinds/volume-claim-templates.ts";
import type { Call } from "../../pulumi/call.ts";
import { isDeepEqual, type JsonObject } from "../../util/json.ts";
import { getAt, withAt } from "../../util/path.ts";
import { formatMessage, ProviderError } from "../../util/provider-error.ts";
import { withLiveSizes } from "../volumes/sizes.ts";
import type { ClusterDependencies } from "../writer.ts";
import { deleteStuckPods } from "./stuck-pods.ts";

/** A workload to roll back, and how to write it and wait for it. */
export interface RollbackRequest {
  /** The inputs with which the workload did not become ready. */
  failedInputs: JsonObject;
  /** The last inputs with which it was ready, if there are any. */
  readyInputs: JsonObject | undefined;
  live: JsonObject;
  timeoutSeconds: number | undefined;
  /** Writes `inputs` over `failedInputs`, and returns the response. */
  write(inputs: JsonObject): Promise<JsonObject>;
  /** Throws unless `written` becomes ready. */
  waitForReady(written: JsonObject): Promise<void>;
}

/** Returns `readyInputs`, except where writing them over `live` would shrink or delete a volume. */
export function buildRollbackInputs(readyInputs: JsonObject, live: JsonObject): JsonObject {
  const inputs = withLiveSizes(readyInputs, live);
  const whenScaled = getAt(inputs, "spec", "persistentVolumeClaimRetentionPolicy", "whenScaled");
  const scalesDown =
    getAt(inputs, "spec", "replicas") !== undefined && getDesiredReplicas(inputs) < getDesiredReplicas(live);
  const deletesPvcs = scalesDown && whenScaled === "Delete" && hasClaimTemplates(live);
  return deletesPvcs ? withAt(inputs, ["spec", "replicas"], getDesiredReplicas(live)) : inputs;
}

/** Carries out `request`, and returns the sentence that tells its outcome. A failure is an outcome too. */
export async function rollBackWorkload(
  dependencies: Pick<ClusterDependencies, "cluster" | "getWaiter">,
  request: RollbackRequest,
  call: Call,
): Promise<string> {
  const { failedInputs, readyInputs, live, timeoutSeconds } = request;
  const subject = formatObject(live);
  const noEarlierSpec = `${subject} was not rolled back, since it has no earlier spec that was ready.`;
  if (!readyInputs) return noEarlierSpec;
  const inputs = buildRollbackInputs(readyInputs, live);
  const isSameSpec = isDeepEqual(inputs.spec, failedInputs.spec);
  try {
    call.report.status(`Rolling back ${subject}`);
    const written = isSameSpec ? live : await request.write(inputs);
    // An interrupted rollback may have left nothing else to do.
    const deletedCount = await deleteStuckPods(dependencies, written, timeoutSeconds, call);
    if (isSameSpec && deletedCount === 0) return noEarlierSpec;
    await request.waitForReady(written);
    return `${subject} was rolled back to its last ready spec, and is ready.`;
  } catch (error) {
    if (call.signal.aborted) return `The rollback of ${subject} was cancelled.`;
    if (!(error instanceof ProviderError)) throw error;
    return formatMessage(`The rollback of ${subject} failed too: ${error.summary}`, ...error.details);
  }
}
