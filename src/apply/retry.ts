// Retries the writes that fail because of the cluster's state, which the same run is probably about to change.

import { getTimeoutSeconds } from "../await/annotations.ts";
import { getObjectRef } from "../kinds/object.ts";
import { ApiError } from "../kube/errors.ts";
import type { Call } from "../pulumi/call.ts";
import { retryWithBackoff } from "../system/retry.ts";
import type { JsonObject } from "../util/json.ts";
import type { ProviderError } from "../util/provider-error.ts";
import { isAdmissionDenial, isMissingDependency, isWebhookUnavailable, toFinalError } from "./api-errors.ts";
import type { SchemaRegistry } from "./schema-registry.ts";
import type { CreateOptions } from "./store.ts";

/** Maximum time to retry a write whose Namespace, CRD or other dependency does not exist yet. */
const DEPENDENCY_TIMEOUT_SECONDS = 60;
/** Maximum time for a concurrent update to release a unique value, and for the webhook's cache to reflect that. */
const RELEASED_VALUE_TIMEOUT_SECONDS = 15;
const INITIAL_DELAY_MS = 25;
/** Retries within this time of the first attempt show no status message. */
const STATUS_THRESHOLD_MS = 400;

/** Returns for how long a write of `options.inputs` is retried while it fails with `error`, or 0 if it is not. */
export function getRetryTimeoutSeconds(error: unknown, options: CreateOptions, schemas: SchemaRegistry): number {
  const { inputs, timeoutSeconds } = options;
  const resourceTimeoutSeconds = getTimeoutSeconds(inputs, timeoutSeconds);
  if (isWebhookUnavailable(error)) return resourceTimeoutSeconds;
  if (isMissingDependency(error) || mayUseStaleSchema(error, inputs, schemas)) {
    return Math.min(DEPENDENCY_TIMEOUT_SECONDS, resourceTimeoutSeconds);
  }
  const mayBeDuplicate = isAdmissionDenial(error) && schemas.releasedValues.isUsedBy(inputs);
  return mayBeDuplicate ? Math.min(RELEASED_VALUE_TIMEOUT_SECONDS, resourceTimeoutSeconds) : 0;
}

/** Whether the API server may have validated `inputs` against the previous schema of a CRD that this run updated. */
function mayUseStaleSchema(error: unknown, inputs: JsonObject, schemas: SchemaRegistry): boolean {
  const isInvalid = error instanceof ApiError && [400, 422].includes(error.statusCode);
  return isInvalid && schemas.wasRecentlyUpdated(getObjectRef(inputs));
}

/** Calls `write`, which writes `options.inputs`, and retries it as `getRetryTimeoutSeconds` allows. */
export function retryWrite<T>(
  schemas: SchemaRegistry,
  options: CreateOptions,
  call: Call,
  write: () => Promise<T>,
): Promise<T> {
  call.signal.throwIfAborted();
  return retryUntilTimeout(write, (error) => getRetryTimeoutSeconds(error, options, schemas), call).catch((error) => {
    throw toFinalError(error, getObjectRef(options.inputs), call.urn);
  });
}

/** Calls `write`, and retries it for up to `timeoutSeconds` while the API server cannot call a webhook. */
export function retryOnUnavailableWebhook<T>(timeoutSeconds: number, call: Call, write: () => Promise<T>): Promise<T> {
  return retryUntilTimeout(write, (error) => (isWebhookUnavailable(error) ? timeoutSeconds : 0), call);
}

async function retryUntilTimeout<T>(
  write: () => Promise<T>,
  getErrorTimeoutSeconds: (error: unknown) => number,
  { signal, report }: Call,
): Promise<T> {
  const startTimeMs = Date.now();
  let hasStatus = false;
  const result = await retryWithBackoff(write, {
    initialDelayMs: INITIAL_DELAY_MS,
    signal,
    shouldRetry(error, { delayMs }) {
      const retryTimeMs = Date.now() + delayMs - startTimeMs;
      if (retryTimeMs > 1000 * getErrorTimeoutSeconds(error)) return false;
      hasStatus ||= retryTimeMs > STATUS_THRESHOLD_MS;
      if (hasStatus) report.status(`Retrying: ${(error as ProviderError).summary}`);
      return true;
    },
  });
  if (hasStatus) report.status("");
  return result;
}
