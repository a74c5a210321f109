import type { Path } from "../util/path.ts";
import type { Properties } from "../util/properties.ts";
import { ProviderError } from "../util/provider-error.ts";
import type { Call } from "./call.ts";

export interface CheckRequest {
  /** Absent for a new resource, and in the second Check of a replacement. */
  oldInputs: Properties | undefined;
  inputs: Properties;
  randomSeed: Uint8Array;
  autonaming: { mode: "propose" | "enforce" | "disable"; proposedName: string } | undefined;
}

/** A resource as stored in the stack's state. */
export interface ResourceState {
  id: string;
  /** Empty in the Read of an import. */
  inputs: Properties;
  outputs: Properties;
}

export interface DiffRequest {
  old: ResourceState;
  inputs: Properties;
  ignoreChanges: readonly Path[];
}

export interface ChangedProperty {
  path: Path;
  kind: "add" | "delete" | "update";
  replaces?: boolean;
  /** The engine shows the old value from the old inputs, unless this is set. */
  fromOutputs?: boolean;
}

/**
 * What an update changes if no input does. The engine shows it in place of a property name, as `[diff: ~release status]`.
 * Each has a space, so that it names no real property, whose value the engine would print.
 */
export type UpdateReason =
  | "declared fields"
  | "drifted objects"
  | "generated values"
  | "newly secret values"
  | "patched fields"
  | "Pod restart"
  | "release status"
  | "rendered files"
  | "stored state";

export interface DiffResult {
  /** May be true with no `properties`: an update that the inputs do not explain. */
  changed: boolean;
  properties: readonly ChangedProperty[];
  /** Shown if `properties` is empty. Default: "stored state". */
  reason?: UpdateReason | undefined;
  /** Other paths for the same changes, as written in the program. `replaceOnChanges` matches them. Not displayed. */
  aliasPaths?: readonly Path[];
  deleteBeforeReplace?: boolean;
}

export const NO_CHANGE: DiffResult = { changed: false, properties: [] };

export interface CreateRequest {
  inputs: Properties;
  preview: boolean;
  /** From the `customTimeouts` option. */
  timeoutSeconds: number | undefined;
}

export interface UpdateRequest extends CreateRequest, DiffRequest {}

export interface DeleteRequest {
  old: ResourceState;
  timeoutSeconds: number | undefined;
}

/** Handles one family of resource types. The engine does not restore secretness, so results list their secret paths. */
export interface ResourceHandler {
  /** Returns the inputs to store. A thrown `ProviderError` is shown as the check's failure. */
  check(request: CheckRequest, call: Call): Promise<Properties>;
  diff(request: DiffRequest, call: Call): Promise<DiffResult>;
  create(request: CreateRequest, call: Call): Promise<Pick<ResourceState, "id" | "outputs">>;
  /** Returns `undefined` if the resource does not exist. */
  read(old: ResourceState, call: Call): Promise<ResourceState | undefined>;
  /** Returns the outputs. */
  update(request: UpdateRequest, call: Call): Promise<Properties>;
  delete(request: DeleteRequest, call: Call): Promise<void>;
}

/** The resource exists but its operation failed. The engine saves `state`, and updates the resource on the next run. */
export class PartialFailureError extends ProviderError {
  readonly state: ResourceState;

  constructor(cause: ProviderError, state: ResourceState) {
    super(cause.summary, { code: cause.code, details: cause.details, hint: cause.hint, cause });
    this.state = state;
  }
}
