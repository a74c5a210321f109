import type { FieldManager, LiveField } from "./live-field.ts";

/** The manager of client-side writes, ours and the Go provider's. */
export const CLIENT_SIDE_MANAGER = "pulumi-kubernetes";

/** The managers under which a resource's own previous writes are recorded. */
const PREVIOUS_MANAGERS = [CLIENT_SIDE_MANAGER, "pulumi-resource-kubernetes", "before-first-apply"];

/** Tools for manual edits. Web consoles appear as `Mozilla`, and Lens as `node-fetch`. */
const MANUAL_TOOLS = /^(kubectl|(oc|k9s|dashboard|headlamp|mozilla|node-fetch|lens|openlens|freelens|kubenav)$)/i;

/** Returns whether the field manager `name` is a tool with which a person edits objects. */
export function isManualTool(name: string): boolean {
  return MANUAL_TOOLS.test(name);
}

/**
 * - `self`: this resource's applies
 * - `previous`: its writes under other names
 * - `manual`: a person, whose edits are drift
 * - `controller`: any other manager, which keeps the fields that it owns
 */
export type ManagerCategory = "self" | "previous" | "manual" | "controller";

/** A formatted field path and its other managers. */
export interface FieldOwners {
  field: string;
  managers: string[];
}

/** Classifies an object's field managers, relative to the resource whose manager is `ownManager`. */
export class FieldManagerClassifier {
  readonly #ownManager: string | undefined;
  readonly #previousManagers: readonly string[];

  constructor(ownManager: string | undefined, predecessors: readonly string[] = []) {
    this.#ownManager = ownManager;
    this.#previousManagers = [...PREVIOUS_MANAGERS, ...predecessors];
  }

  classify({ name, isApplyOperation }: FieldManager): ManagerCategory {
    if (name === this.#ownManager) return isApplyOperation ? "self" : "previous";
    if (this.#previousManagers.includes(name)) return "previous";
    return isManualTool(name) ? "manual" : "controller";
  }

  /** Returns the names of the managers of `field` that are in one of `categories`. */
  getManagerNames(field: LiveField, ...categories: ManagerCategory[]): string[] {
    const managers = field.managers.filter((manager) => categories.includes(this.classify(manager)));
    return [...new Set(managers.map(({ name }) => name))];
  }

  /** Returns whether another manager owns `field` atomically, so that its parts have no separate owners. */
  isOwnedAtomicallyByOthers(field: LiveField): boolean {
    return field.isAtomic && this.getManagerNames(field, "manual", "controller").length > 0;
  }
}
