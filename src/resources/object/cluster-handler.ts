import { planExpiredJob } from "../../apply/expired-jobs.ts";
import type { DataLossGuard } from "../../apply/guards/data-loss.ts";
import { guardPlan, type ObjectPlan, type ReplacementCheck } from "../../apply/plan.ts";
import { publishRestarts } from "../../apply/publish-plan.ts";
import { hasSameName } from "../../apply/replacement-rules.ts";
import { upsertsObjects } from "../../apply/settings.ts";
import { type ObjectState, requireState } from "../../apply/state.ts";
import type { CreateOptions, UpdateOptions, WriteResult } from "../../apply/store.ts";
import { expandPvcsBeforeReplacement } from "../../apply/volumes/pvcs.ts";
import type { ClusterDependencies } from "../../apply/writer.ts";
import { getAwaitAnnotation } from "../../await/annotations.ts";
import { getBuiltInKind } from "../../kinds/built-in.ts";
import { getObjectGroupKind, getObjectRef, type ObjectRef } from "../../kinds/object.ts";
import { type ComponentRegistry, isComponentChild, isConstructedChild } from "../../provider/component-registry.ts";
import type { ResourcePhase } from "../../provider/resource-phase.ts";
import type { Call } from "../../pulumi/call.ts";
import type { CheckRequest, DeleteRequest } from "../../pulumi/resource.ts";
import type { JsonObject } from "../../util/json.ts";
import type { Properties } from "../../util/properties.ts";
import type { PatchRegistry } from "../patch/registry.ts";
import { guardDeletion, guardDependent, reportDataLoss } from "./guards.ts";
import { type HandlerDependencies, ObjectHandler } from "./handler.ts";
import { returnAdoptedObject } from "./handover.ts";
import type { ObjectRestarts } from "./restarts.ts";
import { reportWorkloadPlan, withRollbackPolicy } from "./workload-plan.ts";

/** The state that an object's handler and its Patches' handler share on a cluster. */
export interface ClusterHandlerDependencies extends HandlerDependencies, ClusterDependencies {
  guard: DataLossGuard;
  components: ComponentRegistry;
  restarts: ObjectRestarts;
  patches: PatchRegistry;
}

/** Adds to the pipeline what only a cluster has: data to guard, Pods to restart, and Patches to apply again. */
export class ClusterObjectHandler extends ObjectHandler<ClusterHandlerDependencies> {
  override async check(request: CheckRequest, call: Call): Promise<Properties> {
    const inputs = await super.check(request, call);
    const { deployment, settings } = this.dependencies;
    const isNew = !request.oldInputs && deployment.getPhase(call.urn).name === "checked";
    if (isNew && upsertsObjects(settings)) deployment.handovers.addAdopter(call.urn, [getObjectRef(inputs.data)]);
    return inputs;
  }

  override async delete(request: DeleteRequest, call: Call): Promise<void> {
    if (!(await returnAdoptedObject(this.dependencies, requireState(request.old), call)))
      await super.delete(request, call);
  }

  protected override async prepareReplacement(
    existing: JsonObject,
    desired: JsonObject,
    phase: ResourcePhase,
    call: Call,
  ): Promise<ReplacementCheck | undefined> {
    const check = await super.prepareReplacement(existing, desired, phase, call);
    if (check?.isValidated) this.dependencies.patches.beginReplacement(getObjectRef(existing));
    reportDataLoss(existing, call);
    return check;
  }

  protected override async refinePlan(declared: ObjectPlan, options: UpdateOptions, call: Call): Promise<ObjectPlan> {
    const { settings, guard, restarts } = this.dependencies;
    const { state } = options;
    const guarded = withRollbackPolicy(
      await guardPlan(declared, guard, options, call.signal),
      options.inputs,
      settings,
    );
    reportWorkloadPlan(guarded, state.object, call);
    const plan = await planExpiredJob(this.dependencies, guarded, options, call);
    if (await this.#isUnreadyJob(options, call)) {
      const change = {
        path: ["status"],
        kind: "update",
        before: null,
        after: null,
        fromOutputs: true,
        replaces: true,
      } as const;
      return { ...plan, action: "replace", changes: [...plan.changes, change] };
    }
    return restarts.plan(plan, options, call);
  }

  protected override guardDependent(object: JsonObject, cause: ObjectRef | undefined, call: Call): Promise<boolean> {
    return guardDependent(object, cause, this.dependencies.guard, call);
  }

  protected override async guardDeletion(state: ObjectState, phase: ResourcePhase, call: Call): Promise<boolean> {
    if (!(await guardDeletion(this.dependencies, state, phase, call))) return false;
    const keepsPvcs = phase.name === "replacing" && hasSameName(phase.desired, state.object);
    const expansion = keepsPvcs ? phase.plan?.volumeExpansion : undefined;
    if (expansion && !expansion.error)
      await expandPvcsBeforeReplacement(this.dependencies.cluster, state.object, expansion.resizes, call.signal);
    return true;
  }

  protected override async previewCreate(
    options: CreateOptions,
    phase: ResourcePhase,
    call: Call,
  ): Promise<JsonObject> {
    const { deployment, settings } = this.dependencies;
    const orderError = upsertsObjects(settings) && deployment.handovers.findOrderError(getObjectRef(options.inputs));
    if (orderError) throw orderError;
    const object = await super.previewCreate(withVersionAdoption(options, call), phase, call);
    await publishRestarts(await this.dependencies.restarts.previewCreate(options, call), this.dependencies.store, call);
    await this.dependencies.patches.finishReplacement(getObjectRef(options.inputs), call);
    return object;
  }

  protected override async previewUpdate(options: UpdateOptions, plan: ObjectPlan, call: Call): Promise<JsonObject> {
    const object = await super.previewUpdate(options, plan, call);
    const restarts = await this.dependencies.restarts.previewUpdate(options, plan, call);
    await publishRestarts(restarts, this.dependencies.store, call);
    this.dependencies.patches.addPreviewedObject(object);
    return object;
  }

  protected override async writeNew(options: CreateOptions, call: Call): Promise<WriteResult> {
    const write = (request: CreateOptions): Promise<WriteResult> => super.writeNew(request, call);
    const result = await this.dependencies.restarts.write(withVersionAdoption(options, call), write, call);
    await this.dependencies.patches.finishReplacement(getObjectRef(options.inputs), call);
    return result;
  }

  protected override writeUpdate(options: UpdateOptions, plan: ObjectPlan, call: Call): Promise<WriteResult> {
    return this.dependencies.restarts.write(options, (request) => super.writeUpdate(request, plan, call), call);
  }

  protected override afterWrite({ state }: UpdateOptions, call: Call): Promise<void> {
    return this.dependencies.patches.reapply(getObjectRef(state.object), call);
  }

  /** Whether `pulumi.com/replaceUnready` replaces the object, a Job that is not complete. */
  async #isUnreadyJob({ inputs, state }: UpdateOptions, call: Call): Promise<boolean> {
    if (getAwaitAnnotation(inputs, "replaceUnready") !== "true" || getObjectGroupKind(inputs) !== "Job.batch")
      return false;
    const [live, { isJobComplete }] = await Promise.all([
      this.dependencies.store.get(getObjectRef(state.object), call.signal),
      import("../../await/rules/workloads.ts"),
    ]);
    // A finished Job may have been deleted by its TTL, and then the state tells how it ended.
    return !isJobComplete(live ?? state.object);
  }
}

/** The SDK registers the children of a Chart v3 or a version 1 manifest, and gives a custom kind no version aliases. */
function withVersionAdoption(options: CreateOptions, { urn }: Call): CreateOptions {
  const isSdkChild = isComponentChild(urn) && !isConstructedChild(urn);
  return { ...options, adoptsOtherVersion: isSdkChild && !getBuiltInKind(getObjectRef(options.inputs)) };
}
