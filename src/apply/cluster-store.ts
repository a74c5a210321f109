import { formatObject, getObjectRef, getUid, type ObjectRef } from "../kinds/object.ts";
import { hasClaimTemplates } from "../kinds/volume-claim-templates.ts";
import { rollsOutOnTemplateChange } from "../kinds/workloads.ts";
import type { Call } from "../pulumi/call.ts";
import type { JsonObject } from "../util/json.ts";
import { withAt } from "../util/path.ts";
import { ignoreProviderError } from "../util/provider-error.ts";
import { PreconditionError, translateApiError } from "./api-errors.ts";
import { type CreateObjectOptions, type CreateObjectResult, createObject } from "./create.ts";
import { requestDeletion } from "./delete.ts";
import { deriveInputs, withoutDrift } from "./drift.ts";
import { runDryRun } from "./dry-run.ts";
import { normalizeInputs } from "./normalize-inputs.ts";
import { reportOverwrittenFields } from "./overwritten-fields.ts";
import { refreshFromCluster } from "./refresh.ts";
import { reportReplicaCount } from "./request-bodies.ts";
import { retryWrite } from "./retry.ts";
import { withUnknownAssignedValues } from "./server-assigned.ts";
import type { ObjectState } from "./state.ts";
import {
  type CreateOptions,
  type DryRunResult,
  keepRecordedNamespace,
  type ObjectStore,
  type RefreshResult,
  type UpdateOptions,
  type WriteResult,
} from "./store.ts";
import { findImportPredecessors, getFieldManager, getHeldBy } from "./takeover.ts";
import { updateFromState } from "./update-from-state.ts";
import { allowsUnknownFields } from "./validate.ts";
import { resumeVolumeExpansion } from "./volumes/expand.ts";
import { planVolumeExpansion } from "./volumes/plan.ts";
import type { VolumeExpansion } from "./volumes/types.ts";
import { type ClusterDependencies, ObjectWriter } from "./writer.ts";

/** Stores objects on a cluster. */
export class ClusterStore implements ObjectStore {
  readonly supportsGenerateName: boolean;
  readonly normalizeInputs = normalizeInputs;
  readonly getObjectKey = getUid;
  readonly maskAssignedValues = withUnknownAssignedValues;
  protected readonly dependencies: ClusterDependencies;

  constructor(dependencies: ClusterDependencies) {
    this.dependencies = dependencies;
    this.supportsGenerateName = !dependencies.settings.enableServerSideApply;
  }

  async resolveNamespace(ref: ObjectRef, oldRef: ObjectRef | undefined, call: Call): Promise<string | undefined> {
    const { settings, cluster, schemas } = this.dependencies;
    // The old inputs tell a custom kind's scope, which saves an unchanged program a discovery request.
    const isNamespaced =
      schemas.isNamespacedCached(ref) ??
      (oldRef ? oldRef.namespace !== undefined : await schemas.isNamespaced(ref).catch(ignoreProviderError));
    if (isNamespaced === false) return undefined;
    if (settings.namespace !== undefined) return settings.namespace;
    const lookup = cluster.getContextNamespace();
    const mayLackKubeconfig = settings.skipUpdateUnreachable || settings.deleteUnreachable;
    const contextNamespace = await (mayLackKubeconfig ? lookup.catch(ignoreProviderError) : lookup);
    return keepRecordedNamespace(oldRef, contextNamespace, call) ?? "default";
  }

  shouldSkipUpdate(object: JsonObject, call: Call): Promise<boolean> {
    return this.dependencies.clusterGuard.shouldSkipUpdate(formatObject(object), call);
  }

  async verifyState(state: ObjectState, call: Call): Promise<void> {
    const { clusterGuard, cluster } = this.dependencies;
    if (!(await clusterGuard.hasDifferentEndpoint(state.cluster))) return;
    // An unreachable cluster fails the steps that need it. The others compare locally.
    if (!(await cluster.getIdentity().catch(ignoreProviderError))) return;
    if (await clusterGuard.findLiveObject(state, call)) return;
    call.report.warnOnce("Drift", "The cluster lacks objects that the state has. Run `pulumi refresh`.");
  }

  get(ref: ObjectRef, signal?: AbortSignal): Promise<JsonObject | undefined> {
    return this.dependencies.cluster.get(ref, signal);
  }

  async dryRunCreate(options: CreateOptions, isDeleteBeforeReplace: boolean, call: Call): Promise<DryRunResult> {
    const { inputs, adoptsOtherVersion } = options;
    const manager = getFieldManager(inputs, undefined, this.dependencies.settings);
    const dryRun = await runDryRun(this.dependencies.schemas, inputs, isDeleteBeforeReplace, call, async () => {
      const writer = await this.#createWriter(inputs, true, call);
      return this.createObject({ inputs, writer, manager, isDeleteBeforeReplace, adoptsOtherVersion }, call);
    });
    if (!isDeleteBeforeReplace) await reportOverwrittenFields(this.dependencies, options, dryRun, call);
    return dryRun;
  }

  async dryRunUpdate(options: UpdateOptions, call: Call): Promise<DryRunResult> {
    const manager = getFieldManager(options.inputs, options.state.fieldManager, this.dependencies.settings);
    const dryRun = await runDryRun(this.dependencies.schemas, options.inputs, false, call, () =>
      this.#update(options, manager, true, call),
    );
    if (dryRun.outcome === "skipped") await reportReplicaCount(this.dependencies.schemas, options, call);
    return dryRun;
  }

  async planVolumeExpansion(options: UpdateOptions, call: Call): Promise<VolumeExpansion | undefined> {
    const { cluster, ownsObject } = this.dependencies;
    return ownsObject ? planVolumeExpansion(cluster, options, call) : undefined;
  }

  async create(options: CreateOptions, call: Call): Promise<WriteResult> {
    const { settings, schemas, clusterGuard } = this.dependencies;
    const inputs = await withWriteAnnotations(options);
    const manager = getFieldManager(inputs, undefined, settings);
    const [{ result, live, predecessors }, cluster] = await Promise.all([
      retryWrite(schemas, options, call, async () => {
        const writer = await this.#createWriter(inputs, false, call);
        return this.createObject({ ...options, inputs, writer, manager, isDeleteBeforeReplace: false }, call);
      }),
      clusterGuard.getIdentity(),
    ]);
    const object = (await options.beforeWait?.(result, live)) ?? result;
    const state = { object, applied: options.inputs, fieldManager: manager, cluster, predecessors };
    const written = { ...state, origin: "written", zeroValues: true } as const;
    const waited = await this.#waitForReady(written, options, live === undefined, call);
    if (!waited.error || !this.#ownsWorkload(result)) return waited;
    return { ...waited, state: { ...waited.state, lastReady: "none" } };
  }

  async update(options: UpdateOptions, call: Call): Promise<WriteResult> {
    const steps = {
      write: (update: UpdateOptions) => this.#writeUpdate(update, call),
      waitForReady: (written: ObjectState) => this.#waitForReady(written, options, false, call),
    };
    if (!this.#ownsWorkload(options.inputs)) return steps.waitForReady(await steps.write(options));
    return (await import("./rollback/update-workload.ts")).updateWorkload(this.dependencies, steps, options, call);
  }

  #ownsWorkload(object: JsonObject): boolean {
    return this.dependencies.ownsObject && rollsOutOnTemplateChange(object);
  }

  async #writeUpdate(options: UpdateOptions, call: Call): Promise<ObjectState> {
    const { settings, schemas, clusterGuard } = this.dependencies;
    const inputs = await withWriteAnnotations(options);
    schemas.releasedValues.addUpdate(options.state.applied, inputs);
    const fieldManager = getFieldManager(inputs, options.state.fieldManager, settings);
    const [{ result, live }, cluster] = await Promise.all([
      retryWrite(schemas, options, call, () => this.#update({ ...options, inputs }, fieldManager, false, call)),
      clusterGuard.getIdentity(options.state.cluster),
    ]);
    const object = (await options.beforeWait?.(result, live)) ?? result;
    const state = { ...options.state, object, applied: options.inputs, fieldManager, cluster };
    return { ...state, origin: "written", zeroValues: true };
  }

  waitWithoutWrite(options: UpdateOptions, call: Call): Promise<WriteResult> {
    const { state, inputs } = options;
    return this.#waitForReady({ ...state, applied: inputs, origin: state.origin && "written" }, options, false, call);
  }

  async delete(state: ObjectState, timeoutSeconds: number | undefined, call: Call): Promise<void> {
    await this.deleteObject(state, timeoutSeconds, call).catch((error: unknown) => {
      if (this.dependencies.clusterGuard.shouldRemoveFromState(formatObject(state.object), error, call)) return;
      throw translateApiError(error, getObjectRef(state.object));
    });
  }

  refresh(state: ObjectState, inputs: JsonObject, call: Call): Promise<RefreshResult | undefined> {
    return refreshFromCluster(this.dependencies, state, inputs, call);
  }

  async importObject(ref: ObjectRef, call: Call): Promise<ObjectState | undefined> {
    const { cluster, clusterGuard, settings } = this.dependencies;
    const namespace = ref.namespace ?? settings.namespace ?? (await cluster.getContextNamespace());
    const [live, identity] = await Promise.all([
      this.get({ ...ref, namespace }, call.signal),
      clusterGuard.getIdentity(),
    ]);
    if (!live) return undefined;
    const inherited = { fieldManager: getHeldBy(live), predecessors: findImportPredecessors(live) };
    return { object: live, applied: await deriveInputs(live), ...inherited, cluster: identity, origin: "imported" };
  }

  protected createObject(options: CreateObjectOptions, call: Call): Promise<CreateObjectResult> {
    return createObject(this.dependencies, options, call);
  }

  /** Returns `live` if an update of `state` may write to it, and otherwise throws. */
  protected requireLiveObject(live: JsonObject | undefined, state: ObjectState): JsonObject {
    if (live && getUid(live) === getUid(state.object)) return live;
    throw new PreconditionError(live ? "it was deleted, and recreated by someone else." : "it no longer exists.", {
      code: "NotFound",
      hint: "Run `pulumi up --refresh`.",
    });
  }

  protected async deleteObject(state: ObjectState, timeoutSeconds: number | undefined, call: Call): Promise<void> {
    // The Pods that an interrupted volume expansion has orphaned are deleted only with a StatefulSet that owns them.
    const resumed = hasClaimTemplates(state.object)
      ? await resumeVolumeExpansion(this.dependencies, state.object, timeoutSeconds, call)
      : undefined;
    const object = resumed ? withAt(state.object, ["metadata", "uid"], getUid(resumed)) : state.object;
    const terminating = await requestDeletion(this.dependencies, { ...state, object }, call);
    if (!terminating) return;
    const waiter = await this.dependencies.getWaiter();
    await waiter.waitForDeletion(terminating, { inputs: state.applied, timeoutSeconds }, call);
  }

  #createWriter(inputs: JsonObject, dryRun: boolean, call: Call): Promise<ObjectWriter> {
    const isStrict = !allowsUnknownFields(inputs, call.urn, this.dependencies.settings);
    return ObjectWriter.create(this.dependencies, getObjectRef(inputs), { dryRun, isStrict }, call);
  }

  #update(options: UpdateOptions, manager: string, dryRun: boolean, call: Call): Promise<CreateObjectResult> {
    const requireLiveObject = this.requireLiveObject.bind(this);
    return updateFromState(this.dependencies, options, { manager, dryRun, requireLiveObject }, call);
  }

  async #waitForReady(state: ObjectState, options: CreateOptions, created: boolean, call: Call): Promise<WriteResult> {
    const { inputs, timeoutSeconds } = options;
    const waiter = await this.dependencies.getWaiter();
    const { object, error } = await waiter.waitForReady(state.object, { inputs, timeoutSeconds, created }, call);
    return { state: { ...state, object: await withoutDrift(this.dependencies, state, object, call) }, error };
  }
}

/** The state must not record these annotations, or the Go provider would show their removal as a change. */
async function withWriteAnnotations({ inputs, getAnnotations }: CreateOptions): Promise<JsonObject> {
  const entries = Object.entries((await getAnnotations?.()) ?? {});
  return entries.reduce((object, [key, value]) => withAt(object, ["metadata", "annotations", key], value), inputs);
}
