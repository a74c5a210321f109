import { formatObjectRef, getObjectRef } from "../kinds/object.ts";
import { hasReason, isRbacForbidden } from "../kube/errors.ts";
import type { Call } from "../pulumi/call.ts";
import type { JsonObject } from "../util/json.ts";
import { hasUnknown } from "../util/properties.ts";
import { formatMessage, getErrorMessage } from "../util/provider-error.ts";
import { classifyDryRunError, isAdmissionDenial } from "./api-errors.ts";
import type { CreateObjectResult } from "./create.ts";
import type { SchemaRegistry } from "./schema-registry.ts";
import type { DryRunResult } from "./store.ts";

/** Calls `send`, a dry run of `inputs`, unless the API server cannot validate them yet, and classifies its result. */
export async function runDryRun(
  schemas: SchemaRegistry,
  inputs: JsonObject,
  isDeleteBeforeReplace: boolean,
  call: Call,
  send: () => Promise<CreateObjectResult>,
): Promise<DryRunResult> {
  const ref = getObjectRef(inputs);
  const skip = (reason: string): DryRunResult => ({ outcome: "skipped", reason });
  if (hasUnknown(inputs)) return skip("some values are unknown until the update.");
  if (schemas.isPending(ref)) return skip(`the CRD of ${ref.kind} is not deployed yet, so it was validated locally.`);
  try {
    return { outcome: "accepted", ...(await send()) };
  } catch (error) {
    if (schemas.hasPendingAdmissionChange && hasReason(error, "Forbidden") && !isRbacForbidden(error)) {
      const summary = `${formatObjectRef(ref)} is forbidden, unless another change in this run allows it:`;
      call.report.warn("Forbidden", formatMessage(summary, getErrorMessage(error)));
      return skip("this run changes the admission rules.");
    }
    const result = classifyDryRunError(error, ref, (cause) => {
      if (!isDeleteBeforeReplace)
        call.report.warn("ServerWarning", `${formatObjectRef(ref)} needs what is in use now: ${cause}`);
    });
    const isDenied = result.outcome === "rejected" && !result.immutablePaths && isAdmissionDenial(error);
    if (!isDenied || !schemas.releasedValues.isUsedBy(inputs)) return result;
    const summary = `${formatObjectRef(ref)} is denied, unless the update of another ${ref.kind} in this run resolves it:`;
    call.report.warn("Forbidden", formatMessage(summary, getErrorMessage(error)));
    return skip(`this run removes one of its values from another ${ref.kind}.`);
  }
}
