import { DependencyNotFoundError, getStatusCauses } from "../../apply/api-errors.ts";
import { ClusterStore } from "../../apply/cluster-store.ts";
import {
  type CreateObjectOptions,
  type CreateObjectResult,
  createAlreadyExistsError,
  updateExisting,
} from "../../apply/create.ts";
import { detectDrift } from "../../apply/drift.ts";
import type { ObjectState } from "../../apply/state.ts";
import type { UpdateOptions, WriteResult } from "../../apply/store.ts";
import { getFieldManagerNames } from "../../apply/takeover.ts";
import { type ClusterDependencies, ObjectWriter } from "../../apply/writer.ts";
import { diffObjects } from "../../diff/compare.ts";
import { getObjectRef, getUid, type ObjectRef } from "../../kinds/object.ts";
import { hasReason } from "../../kube/errors.ts";
import type { Call } from "../../pulumi/call.ts";
import type { JsonObject } from "../../util/json.ts";
import { isWithinAny } from "../../util/path.ts";
import { ProviderError } from "../../util/provider-error.ts";

/** Applies a Patch's fields to an existing object on a cluster, and never creates or deletes that object. */
export class PatchStore extends ClusterStore {
  readonly #isBeingReplaced: (target: ObjectRef) => boolean;

  /** `isBeingReplaced` tells whether this run is between the deletion and the creation of a target. */
  constructor(dependencies: ClusterDependencies, isBeingReplaced: (target: ObjectRef) => boolean) {
    super({ ...dependencies, ownsObject: false });
    this.#isBeingReplaced = isBeingReplaced;
  }

  /** On a new target, every field counts as changed, so that a conflict fails instead of omitting the field. */
  override async update(options: UpdateOptions, call: Call): Promise<WriteResult> {
    const live = await this.get(getObjectRef(options.state.object), call.signal);
    const state =
      live && isNewTarget(options.state, live) ? { ...options.state, object: live, applied: {} } : options.state;
    return super.update({ ...options, state, cachedLiveObject: undefined }, call);
  }

  /** Whether `live` has the fields of the Patch `options`, other than those that a controller has taken over. */
  async isApplied({ state, inputs, ignoreChanges }: UpdateOptions, live: JsonObject): Promise<boolean> {
    if (isNewTarget(state, live)) return false;
    const { declared } = await detectDrift(this.dependencies, state, inputs, live);
    return diffObjects(inputs, declared, undefined).every(({ path }) => isWithinAny(path, ignoreChanges));
  }

  protected override async createObject(options: CreateObjectOptions, call: Call): Promise<CreateObjectResult> {
    if (options.isDeleteBeforeReplace) throw createAlreadyExistsError(options.writer.ref);
    return updateExisting(this.dependencies, options, call);
  }

  protected override requireLiveObject(live: JsonObject | undefined, state: ObjectState): JsonObject {
    if (live || !this.#isBeingReplaced(getObjectRef(state.object))) return live ?? super.requireLiveObject(live, state);
    throw new DependencyNotFoundError("it is being replaced.", {
      code: "DependencyNotFound",
      hint: "Run `pulumi up` again.",
    });
  }

  /** Removes the Patch's fields from the object. */
  protected override async deleteObject(
    state: ObjectState,
    _timeoutSeconds: number | undefined,
    call: Call,
  ): Promise<void> {
    const live = await this.dependencies.clusterGuard.findLiveObject(state, call);
    const { fieldManager } = state;
    if (!live || !fieldManager || !getFieldManagerNames(live).includes(fieldManager)) return;
    const writer = await ObjectWriter.create(
      this.dependencies,
      getObjectRef(live),
      { dryRun: false, isStrict: false },
      call,
    );
    await writer.relinquishFields(fieldManager, live).catch((error: unknown) => {
      if (hasReason(error, "NotFound")) return;
      if (!hasReason(error, "Invalid")) throw error;
      throw new ProviderError(
        "the Patch cannot be reverted, since the object requires fields that only the Patch sets.",
        {
          code: "InvalidObject",
          details: getStatusCauses(error).map(({ field, message }) => `${field}: ${message}`),
          hint: "Have the object's owner set them. Or give the Patch the `retainOnDelete` option, to keep its values.",
        },
      );
    });
  }
}

function isNewTarget(state: ObjectState, live: JsonObject): boolean {
  return getUid(live) !== getUid(state.object) && !getFieldManagerNames(live).includes(state.fieldManager ?? "");
}
