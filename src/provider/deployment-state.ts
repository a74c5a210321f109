import type { ObjectRef } from "../kinds/object.ts";
import { getObjectRef, getUid } from "../kinds/object.ts";
import type { Call } from "../pulumi/call.ts";
import type { JsonObject } from "../util/json.ts";
import { EngineActivity } from "./engine-activity.ts";
import { HandoverRegistry, type PreviousOwner } from "./handover-registry.ts";
import type { ResourceEvent, ResourcePhase } from "./resource-phase.ts";
import { getExisting, getNextPhase, INITIAL_PHASE, isReplaced } from "./resource-phase.ts";

interface OwningResource {
  urn: string;
  /** The resource has created the object, or taken it over, in this run. */
  isNew: boolean;
}

/** What this process has seen of the run. The engine starts a new process for the preview and for the update. */
export class DeploymentState {
  readonly activity = new EngineActivity();
  readonly handovers = new HandoverRegistry(this.activity);
  readonly #phases = new Map<string, ResourcePhase>();
  /** By `ObjectStore.getObjectKey`. */
  readonly #owners = new Map<string | undefined, OwningResource>();
  #lastCheck: { urn: string; replacedRef: ObjectRef | undefined } | undefined;
  #hasPreviewedWrite = false;

  getPhase(urn: string): ResourcePhase {
    return this.#phases.get(urn) ?? INITIAL_PHASE;
  }

  /** Moves the resource `urn` to its next phase. */
  dispatch(urn: string, event: ResourceEvent): void {
    const previous = this.getPhase(urn);
    const phase = getNextPhase(previous, event);
    this.#phases.set(urn, phase);
    if (event.type !== "check") return;
    const replaced = phase.name === "replacing" ? getExisting(previous) : undefined;
    this.#lastCheck = { urn, replacedRef: replaced && getObjectRef(replaced) };
  }

  /** Records the start of a create, update or delete of `urn`. */
  recordWrite(urn: string, isPreview: boolean): void {
    this.#hasPreviewedWrite ||= isPreview;
    if (this.#lastCheck?.urn === urn) this.#lastCheck = { urn, replacedRef: undefined };
  }

  /** The engine checks one resource at a time. This is `undefined` in a destroy, which checks none. */
  get lastCheckedUrn(): string | undefined {
    return this.#lastCheck?.urn;
  }

  /** The object whose dependents the engine diffs now: after its second Check, and before its first write. */
  get replacedRef(): ObjectRef | undefined {
    return this.#lastCheck?.replacedRef;
  }

  /** The provider is not told that a run is a preview until its first create or update. */
  get hasPreviewedWrite(): boolean {
    return this.#hasPreviewedWrite;
  }

  setOwner(objectKey: string | undefined, owner: OwningResource): void {
    if (objectKey !== undefined) this.#owners.set(objectKey, owner);
  }

  /** Returns the resource that has diffed or created the object in this run. After an alias, Delete has another URN. */
  getOwner(objectKey: string | undefined): OwningResource | undefined {
    return this.#owners.get(objectKey);
  }

  /** Returns another resource than that of `call` that had `object` before this run, and stays in the program. */
  async findPreviousOwner(object: JsonObject, call: Call): Promise<PreviousOwner | undefined> {
    const owner = this.getOwner(getUid(object));
    if (owner) return owner.isNew || isReplaced(this.getPhase(owner.urn)) ? undefined : { urn: owner.urn };
    return this.handovers.findRemainingRelease(object, call);
  }
}
