import { formatObjectRef, getObjectKey, type ObjectRef } from "../kinds/object.ts";
import { getReleaseNames } from "../kinds/release-labels.ts";
import type { Call } from "../pulumi/call.ts";
import type { JsonObject } from "../util/json.ts";
import { ProviderError } from "../util/provider-error.ts";
import { parseUrn } from "../util/urn.ts";
import { isComponentChild } from "./component-registry.ts";
import { EngineActivity } from "./engine-activity.ts";

/** A resource that had an object before another one adopted it. */
export interface PreviousOwner {
  urn: string;
  /** Set if the object is in the manifest of a Release, and therefore has Helm's ownership metadata. */
  release?: { name: string; namespace: string };
}

/** A Release that is in the state and stays in the program. */
export interface RemainingRelease {
  urn: string;
  /** Returns the release as the owner of `object`, if it has deployed it. The first call reads its records. */
  findOwner(object: JsonObject, call: Call): Promise<PreviousOwner | undefined>;
}

/**
 * The adoptions that this run intends. A completed adoption is marked on the live object. Until then, only this registry
 * stops the previous owner from deleting the object: a Release prunes concurrently with other resources' creates, and
 * `--continue-on-error` deletes resources after a create has failed.
 */
export class HandoverRegistry {
  readonly #engineActivity: EngineActivity;
  readonly #renderActivity = new EngineActivity();
  /** By `getObjectKey`, the URN of the resource that is going to adopt the object if it exists. */
  readonly #adopterUrns = new Map<string, string>();
  /** The same for components, whose children may not have been checked yet. */
  readonly #componentUrns = new Map<string, string>();
  /** By release ID, the URN of each Release with `takeOwnership`. */
  readonly #adoptingReleaseUrns = new Map<string, string>();
  /** By `getObjectKey`, the label of the Release whose previewed revision deletes the object. */
  readonly #deletingReleases = new Map<string, string>();
  readonly #remainingReleases: RemainingRelease[] = [];

  constructor(engineActivity: EngineActivity) {
    this.#engineActivity = engineActivity;
  }

  /** Records that the resource `urn` adopts the objects `refs`. */
  addAdopter(urn: string, refs: readonly ObjectRef[]): void {
    for (const ref of refs) this.#adopterUrns.set(getObjectKey(ref), urn);
  }

  /** Records that the children of the component `urn` adopt the objects `refs`. */
  addComponent(urn: string, refs: readonly ObjectRef[]): void {
    for (const ref of refs) this.#componentUrns.set(getObjectKey(ref), urn);
  }

  /** Records that the Release `urn`, with the release ID `id`, has `takeOwnership`. */
  addAdoptingRelease(urn: string, id: string): void {
    this.#adoptingReleaseUrns.set(id, urn);
  }

  /** Records a Release to which objects return if the resources that adopted them are deleted. */
  addRemainingRelease(release: RemainingRelease): void {
    this.#remainingReleases.push(release);
  }

  /** Returns the Release, other than the resource of `call`, that stays in the program and has deployed `object`. */
  async findRemainingRelease(object: JsonObject, call: Call): Promise<PreviousOwner | undefined> {
    const releases = this.#remainingReleases.filter(({ urn }) => urn !== call.urn);
    const owners = await Promise.all(releases.map((release) => release.findOwner(object, call)));
    return owners.find(Boolean);
  }

  /** Records that the previewed revision of the Release `releaseLabel` deletes the object `ref`. */
  addPreviewedDeletion(releaseLabel: string, ref: ObjectRef): void {
    this.#deletingReleases.set(getObjectKey(ref), releaseLabel);
  }

  /** Returns the URN of the resource that adopts the object `ref`. */
  findAdopter(ref: ObjectRef): string | undefined {
    return this.#adopterUrns.get(getObjectKey(ref));
  }

  /** Returns the URN of the component that has the object `ref` among its children. */
  findComponent(ref: ObjectRef): string | undefined {
    return this.#componentUrns.get(getObjectKey(ref));
  }

  /** Whether this run has checked a Release with `takeOwnership` and the release ID `id`. */
  isAdoptingRelease(id: string): boolean {
    return this.#adoptingReleaseUrns.has(id);
  }

  /** Whether a Release with `takeOwnership` has the name of the component or release of the child `urn` with `object`. */
  hasSuccessorRelease(urn: string, object: JsonObject): boolean {
    if (!isComponentChild(urn)) return false;
    const names = [parseUrn(urn).name.split(":")[0], ...getReleaseNames(object)];
    return this.#adoptingReleaseUrns
      .entries()
      .some(([id, releaseUrn]) => names.includes(id.split("/")[1]) || names.includes(parseUrn(releaseUrn).name));
  }

  /** Returns the error for an adoption of `ref` that this preview has reached only after a Release deleted the object. */
  findOrderError(ref: ObjectRef): ProviderError | undefined {
    const releaseLabel = this.#deletingReleases.get(getObjectKey(ref));
    if (releaseLabel === undefined) return undefined;
    return new ProviderError(`the upgrade of ${releaseLabel} would delete it before this resource adopts it.`, {
      code: "WriteBlocked",
      subject: formatObjectRef(ref),
      hint:
        "Make that Release depend on this resource with `dependsOn`. " +
        "If this resource must depend on the Release, annotate the live object with helm.sh/resource-policy: keep.",
    });
  }

  /** Runs `render`, which loads or renders a chart or manifest whose objects may be adopted. */
  trackRender<T>(render: () => Promise<T>): Promise<T> {
    return this.#renderActivity.track(render);
  }

  /** Resolves when each resource that the program has declared so far has recorded its adoptions. */
  async waitForAdopters(): Promise<void> {
    await this.#engineActivity.waitUntilIdle();
    await this.#renderActivity.waitUntilIdle();
    // The children of a rendered chart are checked next.
    await this.#engineActivity.waitUntilIdle();
  }
}
