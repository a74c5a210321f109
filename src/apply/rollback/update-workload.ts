// Updates a Deployment, StatefulSet or DaemonSet that is a resource of its own, and rolls it back if that fails.

import { getTimeoutSeconds } from "../../await/annotations.ts";
import { RETRY_HINT } from "../../await/wait-for-ready.ts";
import { getAnnotation, getObjectRef } from "../../kinds/object.ts";
import type { Call } from "../../pulumi/call.ts";
import { isDeepEqual, type JsonObject } from "../../util/json.ts";
import { ProviderError } from "../../util/provider-error.ts";
import type { ObjectState } from "../state.ts";
import type { UpdateOptions, WriteResult } from "../store.ts";
import type { ClusterDependencies } from "../writer.ts";
import { findLastReadyInputs } from "./last-ready.ts";
import { isRollbackEnabled } from "./policy.ts";
import { rollBackWorkload } from "./roll-back.ts";

const ROLLED_BACK_HINT = "The next `pulumi up` applies the program's spec again.";

/** The two halves of an update. */
export interface UpdateSteps {
  write(options: UpdateOptions): Promise<ObjectState>;
  waitForReady(written: ObjectState): Promise<WriteResult>;
}

/** Carries out the update `options`. If it fails, the resulting state has `lastReady`, and matches the cluster. */
export async function updateWorkload(
  dependencies: ClusterDependencies,
  steps: UpdateSteps,
  options: UpdateOptions,
  call: Call,
): Promise<WriteResult> {
  const { state: previous, inputs } = options;
  const live = previous.lastReady && (await dependencies.cluster.get(getObjectRef(previous.object), call.signal));
  const applied = { data: previous.applied, secrets: options.appliedSecretPaths ?? [] };
  const lastReady = await findLastReadyInputs(previous, applied, live);
  const result = await steps.waitForReady(await steps.write(options));
  const { error } = result;
  if (!error) return { state: { ...result.state, lastReady: undefined } };

  let state: ObjectState = { ...result.state, lastReady };
  if (error.code !== "NotReady" || !isRollbackEnabled(inputs, dependencies.settings)) return { state, error };
  const request = {
    failedInputs: inputs,
    readyInputs: lastReady === "none" ? undefined : lastReady.data,
    live: state.object,
    timeoutSeconds: getTimeoutSeconds(inputs, options.timeoutSeconds),
    async write(readyInputs: JsonObject): Promise<JsonObject> {
      const getAnnotations = () => getPreviousAnnotations(options, readyInputs);
      const rollback = {
        inputs: readyInputs,
        state,
        getAnnotations,
        cachedLiveObject: undefined,
        beforeWait: undefined,
      };
      state = await steps.write({ ...options, ...rollback });
      return state.object;
    },
    async waitForReady(): Promise<void> {
      const waited = await steps.waitForReady(state);
      state = waited.state;
      if (waited.error) throw waited.error;
    },
  };
  const outcome = await rollBackWorkload(dependencies, request, call);
  const hint = state.applied === inputs ? error.hint : error.hint?.replace(RETRY_HINT, ROLLED_BACK_HINT);
  const details = [...error.details, outcome];
  return { state, error: new ProviderError(error.summary, { code: error.code, details, hint, cause: error }) };
}

/** The annotations of `options.getAnnotations` describe the inputs that they accompany, so they are rolled back too. */
async function getPreviousAnnotations(
  { state, getAnnotations }: UpdateOptions,
  readyInputs: JsonObject,
): Promise<Record<string, string>> {
  if (!isDeepEqual(state.applied, readyInputs)) return {};
  const keys = Object.keys((await getAnnotations?.()) ?? {});
  const entries = keys.map((key) => [key, getAnnotation(state.object, key)]);
  return Object.fromEntries(entries.filter(([, value]) => value !== undefined));
}
