import { formatObjectRef, getObjectRef } from "../../kinds/object.ts";
import type { Call } from "../../pulumi/call.ts";
import { PartialFailureError } from "../../pulumi/resource.ts";
import type { ErrorCode } from "../../util/codes.ts";
import type { JsonObject } from "../../util/json.ts";
import { ProviderError } from "../../util/provider-error.ts";
import { parseUrn } from "../../util/urn.ts";

/** The errors with these codes name their object themselves. */
const SELF_NAMING_CODES: readonly ErrorCode[] = ["DataLoss", "NotReady", "DeletionTimeout", "Cancelled"];

/** Calls `work`, and prefixes its error with the name of `object` or, if that has none yet, of the resource. */
export async function withObjectContext<T>(object: JsonObject, { urn }: Call, work: () => Promise<T>): Promise<T> {
  try {
    return await work();
  } catch (error) {
    if (!(error instanceof ProviderError) || error instanceof PartialFailureError) throw error;
    if (SELF_NAMING_CODES.includes(error.code) || namedErrors.has(error)) throw error;
    const ref = getObjectRef(object);
    const named = error.withPrefix(
      formatObjectRef(ref.name ? ref : { ...ref, name: `"${parseUrn(urn).name}"`, namespace: undefined }),
    );
    namedErrors.add(named);
    throw named;
  }
}

/** Check nests two contexts, since it learns an automatic name midway. */
const namedErrors = new WeakSet<ProviderError>();
