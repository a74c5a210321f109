import type { ObjectState } from "../../apply/state.ts";
import type { UpdateOptions } from "../../apply/store.ts";
import { getFieldManagerNames } from "../../apply/takeover.ts";
import type { ClusterDependencies } from "../../apply/writer.ts";
import type { ObjectRef } from "../../kinds/object.ts";
import { getObjectKey, getObjectRef } from "../../kinds/object.ts";
import type { EngineActivity } from "../../provider/engine-activity.ts";
import type { Call } from "../../pulumi/call.ts";
import type { JsonObject } from "../../util/json.ts";
import { ignoreProviderError } from "../../util/provider-error.ts";
import { parseUrn } from "../../util/urn.ts";
import { PatchStore } from "./store.ts";

/** Keeps a Patch's fields live after every run that succeeds, whatever else the run does to the Patch's target. */
export class PatchRegistry {
  readonly store: PatchStore;
  readonly #activity: EngineActivity;
  /** The Patches in the program, by the key of their target and then by URN. */
  readonly #patches = new Map<string, Map<string, UpdateOptions>>();
  readonly #previewedObjects = new Map<string, JsonObject>();
  readonly #replacements = new Map<string, "pending" | "done">();

  constructor(dependencies: ClusterDependencies, activity: EngineActivity) {
    this.store = new PatchStore(dependencies, (target) => this.#replacements.get(getObjectKey(target)) === "pending");
    this.#activity = activity;
  }

  /** Records `patch`, of the resource `urn`. */
  add(urn: string, patch: UpdateOptions): void {
    this.#patches.getOrInsert(getObjectKey(getObjectRef(patch.state.object)), new Map()).set(urn, patch);
  }

  /** Forgets the Patch `urn` if it is still as its Diff saw it in `state`, rather than created again since. */
  remove(urn: string, state: ObjectState | undefined): void {
    for (const patches of this.#patches.values()) if (state && patches.get(urn)?.state === state) patches.delete(urn);
  }

  /** Records `object`, the result of a previewed update. Only a dry run's result tells who owns its fields. */
  addPreviewedObject(object: JsonObject): void {
    if (getFieldManagerNames(object).length > 0) this.#previewedObjects.set(getObjectKey(getObjectRef(object)), object);
  }

  beginReplacement(target: ObjectRef): void {
    this.#replacements.set(getObjectKey(target), "pending");
  }

  /** Ends the pending replacement of `target`, if any, once the Patches that do not depend on it have been diffed. */
  async finishReplacement(target: ObjectRef, call: Call): Promise<void> {
    const key = getObjectKey(target);
    if (this.#replacements.get(key) !== "pending") return;
    await this.#activity.waitUntilIdle();
    this.#replacements.set(key, "done");
    for (const urn of this.#patches.get(key)?.keys() ?? []) reportReapply(urn, call);
  }

  /** Whether `patch` must be applied in a step of its own although it is unchanged. False if its target is unreadable. */
  async needsReapply(patch: UpdateOptions, { signal }: Call): Promise<boolean> {
    const target = getObjectRef(patch.state.object);
    const replacement = this.#replacements.get(getObjectKey(target));
    // The create of a pending replacement applies the Patch.
    if (replacement) return replacement === "done";
    const isMissing = async (): Promise<boolean> => {
      const live = this.#previewedObjects.get(getObjectKey(target)) ?? (await this.store.get(target, signal));
      return !live || !(await this.store.isApplied(patch, live));
    };
    return (await isMissing().catch(ignoreProviderError)) ?? false;
  }

  /** Applies again each Patch of `target` whose fields the step `call` has removed. */
  async reapply(target: ObjectRef, call: Call): Promise<void> {
    for (const [urn, patch] of this.#patches.get(getObjectKey(target)) ?? []) {
      const live = await this.store.get(target, call.signal);
      if (!live || (await this.store.isApplied(patch, live))) continue;
      reportReapply(urn, call);
      const { error } = await this.store.update(patch, { ...call, urn });
      if (error) throw error;
    }
  }
}

function reportReapply(patchUrn: string, { report }: Call): void {
  report.info("PatchReapplied", `The Patch "${parseUrn(patchUrn).name}" is applied again.`);
}
