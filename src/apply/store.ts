import { getMaskedKey } from "../diff/impact/object-change.ts";
import type { ObjectRef } from "../kinds/object.ts";
import type { Call } from "../pulumi/call.ts";
import { redactor } from "../secrets/secret-set.ts";
import { publishPlan } from "../system/plan-channel.ts";
import type { JsonObject } from "../util/json.ts";
import type { Path } from "../util/path.ts";
import { formatMessage, type ProviderError } from "../util/provider-error.ts";
import type { ObjectState } from "./state.ts";
import type { VolumeExpansion } from "./volumes/types.ts";

export interface CreateOptions {
  inputs: JsonObject;
  /** The secret paths in `inputs`, for messages that show values. */
  secretPaths?: readonly Path[];
  /** Returns annotations to send to the API server with `inputs`. The state records the inputs without them. */
  getAnnotations?(): Promise<Record<string, string>>;
  /** Runs after a real write, with its `result` and any earlier `live` object. Returns the object to wait for. */
  beforeWait?: ((result: JsonObject, live: JsonObject | undefined) => Promise<JsonObject>) | undefined;
  timeoutSeconds?: number | undefined;
  /** The state of the object that this one replaces. Under `retainOnDelete`, that object still exists. */
  replaces?: ObjectState | undefined;
  /** A create adopts an existing object that a Pulumi resource wrote in another API version. */
  adoptsOtherVersion?: boolean | undefined;
}

export interface UpdateOptions extends CreateOptions {
  state: ObjectState;
  ignoreChanges: readonly Path[];
  /** The secret paths in `state.applied`. */
  appliedSecretPaths?: readonly Path[];
  /** `inputs` are those of an earlier revision, so volumes that have been expanded since keep their size. */
  isRollback?: boolean;
  /** The live object, if this run has read it already. */
  cachedLiveObject?: JsonObject | undefined;
}

export type DryRunResult =
  | { outcome: "accepted"; result: JsonObject; live?: JsonObject }
  /** `immutablePaths` is set if the API server named fields that cannot change. */
  | { outcome: "rejected"; error: ProviderError; immutablePaths?: Path[] }
  /** The object is valid, but its name is in use. */
  | { outcome: "exists"; error: ProviderError }
  /** `writeError` is set if the real write would fail too. */
  | { outcome: "skipped"; reason: string; writeError?: ProviderError };

export interface WriteResult {
  state: ObjectState;
  /** Set if the object exists but is not ready. */
  error?: ProviderError | undefined;
}

export interface RefreshResult extends WriteResult {
  /** The inputs, with the live value of each drifted field. */
  inputs: JsonObject;
}

/** A cluster or, in render mode, a directory of YAML files. It is chosen once, when the provider is configured. */
export interface ObjectStore {
  readonly supportsGenerateName: boolean;
  /** Returns `inputs` in the form that Check stores. */
  normalizeInputs(inputs: JsonObject): Promise<JsonObject>;
  /** Returns the namespace for `ref`, which names none. `oldRef` is the same object in the old inputs. */
  resolveNamespace(ref: ObjectRef, oldRef: ObjectRef | undefined, call: Call): Promise<string | undefined>;
  /** Whether `skipUpdateUnreachable` postpones the update of `object`. Warns if so. */
  shouldSkipUpdate(object: JsonObject, call: Call): Promise<boolean>;
  /** Returns a key that is equal for two recorded objects only if they are the same object. */
  getObjectKey(object: JsonObject): string | undefined;
  /** Throws if `state` does not belong to this store. Makes no request unless the cluster's address differs. */
  verifyState(state: ObjectState, call: Call): Promise<void>;
  get(ref: ObjectRef, signal?: AbortSignal): Promise<JsonObject | undefined>;

  /** `isDeleteBeforeReplace` means that an object with this name is going to be deleted first. */
  dryRunCreate(options: CreateOptions, isDeleteBeforeReplace: boolean, call: Call): Promise<DryRunResult>;
  dryRunUpdate(options: UpdateOptions, call: Call): Promise<DryRunResult>;
  /** Returns what the update does to a StatefulSet's volumes. A store that has this method resizes them in `update`. */
  planVolumeExpansion?(options: UpdateOptions, call: Call): Promise<VolumeExpansion | undefined>;
  /** Returns `object`, a predicted result of writing `inputs` over `previous`, with what the store assigns unknown. */
  maskAssignedValues(object: JsonObject, inputs: JsonObject, previous?: JsonObject): JsonObject;

  create(options: CreateOptions, call: Call): Promise<WriteResult>;
  update(options: UpdateOptions, call: Call): Promise<WriteResult>;
  /** Records `options.inputs` without a write, and waits if the object is not ready. */
  waitWithoutWrite(options: UpdateOptions, call: Call): Promise<WriteResult>;
  delete(state: ObjectState, timeoutSeconds: number | undefined, call: Call): Promise<void>;

  /** Returns `undefined` if the object has been deleted. */
  refresh(state: ObjectState, inputs: JsonObject, call: Call): Promise<RefreshResult | undefined>;
  /** Serves the first Read of an import or a `.get()`. */
  importObject(ref: ObjectRef, call: Call): Promise<ObjectState | undefined>;
}

/**
 * Reports, once per run, that `dryRun` was skipped and the preview rests on a local comparison. `ref` tells
 * `evenkeel preview` which of a Release's objects that concerns.
 */
export function reportSkippedDryRun(dryRun: DryRunResult, { report, urn }: Call, ref?: ObjectRef): void {
  if (dryRun.outcome !== "skipped") return;
  publishPlan(urn, { type: "unconfirmed", reason: redactor.mask(dryRun.reason), objectKey: ref && getMaskedKey(ref) });
  const text = `Server-side dry run skipped for this change, and perhaps others: ${dryRun.reason}`;
  if (dryRun.writeError) report.warnOnce("DryRunSkipped", text, "dry run failed");
  else report.infoOnce("DryRunSkipped", text, "dry run skipped");
}

/** Returns the namespace of `oldRef`, else `contextNamespace`. A new kubeconfig context must not move an object. */
export function keepRecordedNamespace(
  oldRef: ObjectRef | undefined,
  contextNamespace: string | undefined,
  { report }: Call,
): string | undefined {
  const namespace = oldRef?.namespace ?? contextNamespace;
  if (contextNamespace !== undefined && namespace !== contextNamespace) {
    const summary = `Objects that name no namespace stay in ${namespace}, although the kubeconfig context's is ${contextNamespace}.`;
    const hint = "To move them, set metadata.namespace or the provider's namespace.";
    report.warnOnce("NamespaceRetained", formatMessage(summary, hint));
  }
  return namespace;
}
