import { getDeclaredChanges } from "../../apply/changes.ts";
import { withDashedKeys } from "../../apply/extension-keys.ts";
import { equalsIgnoringZeroValues } from "../../apply/normalize-inputs.ts";
import type { PackingPolicy } from "../../apply/packing-policy.ts";
import {
  NO_OP_PLAN,
  type ObjectPlan,
  planChanges,
  planStateUpdate,
  type ReplacementCheck,
  validateReplacement,
} from "../../apply/plan.ts";
import { predictUpdate, previewCreate, previewUpdate } from "../../apply/preview.ts";
import { publishObjectPlan } from "../../apply/publish-plan.ts";
import { createObjectRules, hasSameName, isAutonamed, type ReplacementRules } from "../../apply/replacement-rules.ts";
import type { SchemaRegistry } from "../../apply/schema-registry.ts";
import { getImplicitSecretPaths, getSecretMapKeys } from "../../apply/secret-paths.ts";
import type { Settings } from "../../apply/settings.ts";
import { type ObjectState, readState, requireState, toOutputs } from "../../apply/state.ts";
import type { CreateOptions, ObjectStore, UpdateOptions, WriteResult } from "../../apply/store.ts";
import { allowsUnknownFields } from "../../apply/validate.ts";
import { validateAwaitAnnotations } from "../../await/annotations.ts";
import { diffObjects } from "../../diff/compare.ts";
import { getDecodedSecretValues } from "../../kinds/config-maps-and-secrets.ts";
import { formatObject, getObjectRef, getQualifiedName, isCrd, type ObjectRef } from "../../kinds/object.ts";
import type { ChildRegistry } from "../../provider/child-registry.ts";
import type { DeploymentState } from "../../provider/deployment-state.ts";
import {
  getExisting,
  getRecordedInputs,
  isChecked,
  isReplaced,
  type ResourcePhase,
  toIdentity,
} from "../../provider/resource-phase.ts";
import type { Call } from "../../pulumi/call.ts";
import {
  type CheckRequest,
  type CreateRequest,
  type DeleteRequest,
  type DiffRequest,
  type DiffResult,
  NO_CHANGE,
  PartialFailureError,
  type ResourceHandler,
  type ResourceState,
  type UpdateRequest,
} from "../../pulumi/resource.ts";
import { publicNames } from "../../secrets/public-names.ts";
import { redactor } from "../../secrets/secret-set.ts";
import type { JsonObject } from "../../util/json.ts";
import { isWithinAny, type Path } from "../../util/path.ts";
import { hasUnknown, type Properties, toPlainProperties } from "../../util/properties.ts";
import { getErrorMessage, ProviderError } from "../../util/provider-error.ts";
import { parseUrn } from "../../util/urn.ts";
import { assertValidMetadata, checkDroppedFields, validateInputs, withDefaultNamespace } from "./check.ts";
import { diffDependent } from "./dependent-diff.ts";
import { withObjectContext } from "./error-context.ts";
import { guardProviderChange } from "./guards.ts";
import { assignName, withManagedByLabel } from "./naming.ts";
import { importObject, refreshObject } from "./read.ts";

export interface HandlerDependencies extends PackingPolicy {
  settings: Settings;
  schemas: SchemaRegistry;
  store: ObjectStore;
  deployment: DeploymentState;
  children: ChildRegistry;
  /** False for an older engine, which fails an import for which Diff finds any change. */
  engineUpdatesImports: boolean;
}

/**
 * Takes one Kubernetes object through the pipeline: Check normalizes it, Diff plans, and the other calls carry the plan
 * out in the store. Subclasses add what only a cluster or only a Patch needs, by overriding the protected methods.
 */
export class ObjectHandler<Dependencies extends HandlerDependencies = HandlerDependencies> implements ResourceHandler {
  protected readonly dependencies: Dependencies;
  protected readonly rules: ReplacementRules;
  /** False for a Patch. */
  protected readonly ownsObject: boolean = true;

  constructor(dependencies: Dependencies, rules = createObjectRules(dependencies.settings)) {
    this.dependencies = dependencies;
    this.rules = rules;
  }

  async check(request: CheckRequest, call: Call): Promise<Properties> {
    const { store, settings, deployment } = this.dependencies;
    const { oldInputs } = request;
    const { data: given, secrets } = withDashedKeys(request.inputs);
    assertValidMetadata(given);
    const normalized = await store.normalizeInputs(given);
    for (const text of getDecodedSecretValues(normalized)) redactor.add(text);
    const old = oldInputs?.data;
    if (isAutonamed(normalized) && !(old && isAutonamed(old))) {
      call.report.warn(
        "InvalidInput",
        `${formatObject(normalized)}: Pulumi sets the annotation pulumi.com/autonamed itself. Remove it.`,
      );
    }
    const named = withManagedByLabel(this.assignName(normalized, request, call), old, settings);
    const object = await withDefaultNamespace(
      named,
      old ?? getRecordedInputs(deployment.getPhase(call.urn)),
      store,
      call,
    );
    publicNames.addIdentity({ data: object, secrets });
    const data = await withObjectContext(object, call, () => this.#validate(object, old, call));
    return data ? { data, secrets: [...secrets, ...getImplicitSecretPaths(object)] } : (oldInputs as Properties);
  }

  async diff({ old, inputs, ignoreChanges }: DiffRequest, call: Call): Promise<DiffResult> {
    const { settings, schemas, store, deployment, engineUpdatesImports } = this.dependencies;
    const state = requireState(old);
    const options = {
      inputs: inputs.data,
      secretPaths: [...inputs.secrets, ...state.secrets.applied],
      state,
      ignoreChanges,
    };
    const schema = await schemas.getCachedSchema(getObjectRef(inputs.data));
    for (const key of [old.inputs, inputs].flatMap((it) => getSecretMapKeys(it, schema))) redactor.add(key);
    const phase = deployment.getPhase(call.urn);
    if (!isChecked(phase)) {
      if (hasUnknown(inputs.data)) {
        const canDelete = this.guardDependent.bind(this);
        return diffDependent({ deployment, rules: this.rules, canDelete }, options, call);
      }
      const drift = diffObjects(old.inputs.data, inputs.data, schema).filter(
        ({ path }) => !isWithinAny(path, ignoreChanges),
      );
      return { changed: drift.length > 0 || state.edited === true, properties: drift, reason: "rendered files" };
    }

    await store.verifyState(state, call);
    if (this.ownsObject) deployment.setOwner(store.getObjectKey(state.object), { urn: call.urn, isNew: false });
    const checked = phase.name === "checked" ? phase : undefined;
    const changes = await getDeclaredChanges(old.inputs.data, options, schema);
    if (changes.length === 0) checkDroppedFields(options, checked?.unknownFields, schema, call);
    let plan = await this.refinePlan(
      await planChanges({ store, rules: this.rules, schema }, changes, options, call),
      options,
      call,
    );
    if (plan.action === "none") {
      if (state.edited || settings.alwaysRender) plan = { ...plan, action: "update", reason: "rendered files" };
      else if (engineUpdatesImports || !checked?.isImported) plan = await planStateUpdate(inputs, state, call);
    }
    deployment.dispatch(call.urn, { type: "diff", plan, state });
    if (plan.action === "none") return NO_CHANGE;
    publishObjectPlan(plan, old.inputs, options, schema, call);
    const reason = plan.restarts ? "Pod restart" : plan.reason;
    // `replaceOnChanges` can make any change a replacement, so `deleteBeforeReplace` is always set.
    return {
      changed: true,
      properties: plan.changes,
      reason,
      deleteBeforeReplace: hasSameName(inputs.data, state.object),
    };
  }

  async create({ inputs, preview, timeoutSeconds }: CreateRequest, call: Call): Promise<Omit<ResourceState, "inputs">> {
    const { store, deployment } = this.dependencies;
    const phase = deployment.getPhase(call.urn);
    await this.#beginWrite(preview, call);
    const options = { ...this.#toCreateOptions(inputs, call), timeoutSeconds };
    if (preview) {
      const object = store.maskAssignedValues(await this.previewCreate(options, phase, call), inputs.data);
      return { id: "", outputs: toOutputs({ object, applied: inputs.data }, inputs, this.dependencies) };
    }
    const result = await this.writeNew(
      { ...options, replaces: phase.name === "replacing" ? phase.state : undefined },
      call,
    );
    if (this.ownsObject) deployment.setOwner(store.getObjectKey(result.state.object), { urn: call.urn, isNew: true });
    return this.#record(result, inputs, [], call);
  }

  async read(old: ResourceState, call: Call): Promise<ResourceState | undefined> {
    const { store, schemas, deployment } = this.dependencies;
    const state = readState(old.outputs);
    deployment.dispatch(call.urn, { type: "read", isImport: !state });
    if (!state) return importObject(store, old, deployment.hasPreviewedWrite, call);
    const schema = await schemas.getCachedSchema(getObjectRef(state.object));
    for (const key of getSecretMapKeys(old.inputs, schema)) redactor.add(key);
    return refreshObject(this.dependencies, old, state, call);
  }

  async update(
    { old, inputs, ignoreChanges, preview, timeoutSeconds }: UpdateRequest,
    call: Call,
  ): Promise<Properties> {
    const { store, deployment } = this.dependencies;
    const phase = deployment.getPhase(call.urn);
    // After a partial failure, the engine calls Update even if Diff planned nothing.
    const plan = phase.name === "planned" ? phase.plan : NO_OP_PLAN;
    if (plan.dataLossError) throw plan.dataLossError;
    if (plan.volumeExpansion?.error) throw plan.volumeExpansion.error;
    deployment.dispatch(call.urn, { type: "update" });
    const state = requireState(old);
    const cachedLiveObject = plan.dryRun?.outcome === "accepted" ? plan.dryRun.live : undefined;
    const options = {
      ...this.#toCreateOptions(inputs, call),
      state,
      ignoreChanges,
      timeoutSeconds,
      appliedSecretPaths: state.secrets.applied,
      cachedLiveObject,
    };

    const writesObject = plan.action !== "record";
    if (writesObject) await this.#beginWrite(preview, call);
    if (preview) {
      const object = writesObject
        ? store.maskAssignedValues(await this.previewUpdate(options, plan, call), inputs.data, state.object)
        : await predictUpdate(this.dependencies.schemas, options);
      return toOutputs({ ...state, object, applied: inputs.data }, inputs, this.dependencies);
    }
    const result = await (writesObject ? this.writeUpdate(options, plan, call) : store.waitWithoutWrite(options, call));
    return (await this.#record(result, inputs, ignoreChanges, call)).outputs;
  }

  async delete({ old, timeoutSeconds }: DeleteRequest, call: Call): Promise<void> {
    const { store, deployment, children } = this.dependencies;
    deployment.recordWrite(call.urn, false);
    if (children.getCallbacks(call.urn).some((callbacks) => callbacks.shouldRetain?.(call))) return;
    const state = requireState(old);
    const owner = this.ownsObject ? deployment.getOwner(store.getObjectKey(state.object)) : undefined;
    const phase = deployment.getPhase(owner?.urn ?? call.urn);
    if (owner && (owner.isNew || (owner.urn !== call.urn && !isReplaced(phase)))) {
      const text = `${formatObject(state.object)} is retained: the resource "${parseUrn(owner.urn).name}" owns it now.`;
      return call.report.info("ObjectRetained", text);
    }
    const dryRunError = phase.name === "replacing" ? phase.check?.error : undefined;
    if (dryRunError) {
      const summary = "it is not deleted, since the dry run of its replacement failed.";
      throw new ProviderError(summary, { code: "WriteBlocked", details: [dryRunError.message] });
    }
    if (!(await this.guardDeletion(state, phase, call))) return;
    await children.beforeWrite(call);
    await store.delete(state, timeoutSeconds, call);
  }

  protected assignName(object: JsonObject, request: CheckRequest, { urn }: Call): JsonObject {
    return assignName(object, request, urn, this.dependencies.store.supportsGenerateName);
  }

  /** Runs when the engine has decided to replace `existing` by `desired`, and has deleted nothing yet. */
  protected async prepareReplacement(
    existing: JsonObject,
    desired: JsonObject,
    phase: ResourcePhase,
    call: Call,
  ): Promise<ReplacementCheck | undefined> {
    if (this.ownsObject) await guardProviderChange(existing, desired, phase, this.dependencies.settings, call);
    const previous = phase.name === "planned" ? phase.plan.replacementCheck : undefined;
    if (getQualifiedName(getObjectRef(existing)) !== getQualifiedName(getObjectRef(desired))) {
      return previous && { ...previous, isValidated: false };
    }
    return validateReplacement(this.dependencies.store, desired, previous, call);
  }

  /** Returns `plan`, which covers the declared changes, with what else the object needs. */
  protected async refinePlan(plan: ObjectPlan, _options: UpdateOptions, _call: Call): Promise<ObjectPlan> {
    return plan;
  }

  /** Whether `object` may be deleted ahead of `cause`, which it depends on. */
  protected async guardDependent(_object: JsonObject, _cause: ObjectRef | undefined, _call: Call): Promise<boolean> {
    return true;
  }

  /** Whether to delete the object of `state`, or only remove it from the stack. Throws to do neither. */
  protected async guardDeletion(_state: ObjectState, _phase: ResourcePhase, _call: Call): Promise<boolean> {
    return true;
  }

  protected previewCreate(options: CreateOptions, phase: ResourcePhase, call: Call): Promise<JsonObject> {
    const isValidated = phase.name === "replacing" && phase.check?.isValidated === true;
    return previewCreate(this.dependencies, options, { isReplacement: isReplaced(phase), isValidated }, call);
  }

  protected previewUpdate(options: UpdateOptions, plan: ObjectPlan, call: Call): Promise<JsonObject> {
    return previewUpdate(this.dependencies, options, plan, call);
  }

  protected writeNew(options: CreateOptions, call: Call): Promise<WriteResult> {
    return this.dependencies.store.create(options, call);
  }

  protected writeUpdate(options: UpdateOptions, _plan: ObjectPlan, call: Call): Promise<WriteResult> {
    return this.dependencies.store.update(options, call);
  }

  /** Runs after each real create or update, whose result is `options.state`. An error makes it a partial failure. */
  protected async afterWrite(_options: UpdateOptions, _call: Call): Promise<void> {}

  /** Validates `object` and records the Check. Returns the inputs to store, or `undefined` to keep the old ones. */
  async #validate(object: JsonObject, old: JsonObject | undefined, call: Call): Promise<JsonObject | undefined> {
    const { settings, schemas, store, deployment } = this.dependencies;
    await validateAwaitAnnotations(object, call.report);
    const event = { type: "check", existing: old && toIdentity(old), desired: toIdentity(object) } as const;
    const isUnchanged = old !== undefined && (await equalsIgnoringZeroValues(object, old));
    if (old && !isUnchanged && (await store.shouldSkipUpdate(object, call)))
      return void deployment.dispatch(call.urn, event);

    const options = {
      schemas,
      old,
      isLenient: allowsUnknownFields(object, call.urn, settings),
      isPartial: !this.ownsObject,
    };
    const needsValidation = !isUnchanged || schemas.isPending(getObjectRef(object));
    const { object: checked, unknownFields } = needsValidation
      ? await validateInputs(object, options, call)
      : { object };
    if (this.ownsObject && isCrd(checked)) schemas.registerCrd(checked, isUnchanged ? "declared" : "pending");

    const phase = deployment.getPhase(call.urn);
    const replaced = old ? undefined : getExisting(phase);
    const check = replaced && (await this.prepareReplacement(replaced, checked, phase, call));
    deployment.dispatch(call.urn, { ...event, unknownFields, check });
    return checked;
  }

  #toCreateOptions({ data: inputs, secrets }: Properties, call: Call): CreateOptions {
    return {
      inputs,
      secretPaths: secrets,
      getAnnotations: () => this.dependencies.children.getWriteAnnotations(inputs, call),
    };
  }

  async #beginWrite(isPreview: boolean, call: Call): Promise<void> {
    const { deployment, children } = this.dependencies;
    deployment.recordWrite(call.urn, isPreview);
    if (isPreview) for (const callbacks of children.getCallbacks(call.urn)) callbacks.onPreviewWrite?.(call);
    else await children.beforeWrite(call);
  }

  /** Returns the resource's new state. Throws `PartialFailureError` with it if the object is not ready. */
  async #record(
    { state, error }: WriteResult,
    inputs: Properties,
    ignoreChanges: readonly Path[],
    call: Call,
  ): Promise<ResourceState> {
    if (this.ownsObject && isCrd(state.object)) this.dependencies.schemas.registerWrittenCrd(inputs.data);
    await this.afterWrite({ inputs: inputs.data, state, ignoreChanges }, call).catch((cause: unknown) => {
      error ??=
        cause instanceof ProviderError
          ? cause
          : new ProviderError(getErrorMessage(cause), { code: "InternalError", cause });
    });
    const recorded = {
      id: getQualifiedName(getObjectRef(state.object)),
      inputs,
      outputs: toOutputs(state, inputs, this.dependencies),
    };
    if (error) throw new PartialFailureError(error, { ...recorded, inputs: toPlainProperties({}) });
    return recorded;
  }
}
