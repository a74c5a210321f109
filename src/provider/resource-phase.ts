// The engine does not tell a provider why it makes a call, so the order of the calls for one URN must. For example, a
// Diff that follows no Check belongs to a refresh or to another resource's replacement, and a second Check without old
// inputs announces a replacement.

import type { ObjectPlan, ReplacementCheck } from "../apply/plan.ts";
import type { ObjectState } from "../apply/state.ts";
import type { Cluster } from "../kube/cluster.ts";
import type { UnknownField } from "../schema/field-errors.ts";
import type { JsonObject } from "../util/json.ts";
import { mapFields } from "../util/json.ts";

export type ResourcePhase =
  /** No Check since the start of the run, or since the last Read. */
  | { readonly name: "unchecked"; readonly isImported: boolean }
  /** The engine deletes the object ahead of an object that it depends on, and checks it afterwards. */
  | { readonly name: "deleted-as-dependent"; readonly recorded: JsonObject }
  | ({ readonly name: "checked" } & CheckedResource)
  /** `state` is absent for a no-op. */
  | ({ readonly name: "planned"; readonly plan: ObjectPlan; readonly state: ObjectState | undefined } & CheckedResource)
  | ({ readonly name: "replacing"; readonly plan?: ObjectPlan; readonly state?: ObjectState | undefined } & Replacement)
  | { readonly name: "updated" };

interface CheckedResource {
  /** The old inputs, if there are any, without what a replacement does not need. */
  readonly existing: JsonObject | undefined;
  /** This run has read the object in order to import it. */
  readonly isImported: boolean;
  /** Unknown fields in inputs that are otherwise unchanged. Diff has the state, and decides whether they are errors. */
  readonly unknownFields?: readonly UnknownField[] | undefined;
  /** The cluster of the resource's previous provider, if the change of provider replaces the resource. */
  readonly formerCluster?: Cluster;
}

interface Replacement {
  /** The metadata of the new object. */
  readonly desired: JsonObject;
  readonly check?: ReplacementCheck | undefined;
}

export type ResourceEvent =
  | { readonly type: "read"; readonly isImport: boolean }
  /** A Diff without a Check has answered that the object, with the inputs `recorded`, is replaced. */
  | { readonly type: "dependent-diff"; readonly recorded: JsonObject }
  | ({ readonly type: "check" } & Pick<CheckedResource, "existing" | "unknownFields"> & Replacement)
  | { readonly type: "provider-change"; readonly formerCluster: Cluster }
  | { readonly type: "diff"; readonly plan: ObjectPlan; readonly state: ObjectState }
  | { readonly type: "update" };

export const INITIAL_PHASE: ResourcePhase = { name: "unchecked", isImported: false };

/** Returns the phase of a resource after `event`. Create and Delete change no phase, as they come in either order. */
export function getNextPhase(phase: ResourcePhase, event: ResourceEvent): ResourcePhase {
  switch (event.type) {
    case "read":
      return { name: "unchecked", isImported: event.isImport };
    case "dependent-diff":
      return { name: "deleted-as-dependent", recorded: event.recorded };
    case "check": {
      const { existing, unknownFields, desired, check } = event;
      if (!existing && (getExisting(phase) || phase.name === "deleted-as-dependent")) {
        return {
          name: "replacing",
          desired,
          check,
          ...(phase.name === "planned" && { plan: phase.plan, state: phase.state }),
        };
      }
      return { name: "checked", existing, unknownFields, isImported: "isImported" in phase && phase.isImported };
    }
    case "provider-change":
      return phase.name === "checked" ? { ...phase, formerCluster: event.formerCluster } : phase;
    case "diff": {
      if (phase.name !== "checked" && phase.name !== "planned") return phase;
      const { plan, state } = event;
      return { ...phase, name: "planned", plan, state: plan.action === "none" ? undefined : state };
    }
    case "update":
      return { name: "updated" };
  }
}

/** Returns the old inputs of the first Check. If there are any, a Check without old inputs announces a replacement. */
export function getExisting(phase: ResourcePhase): JsonObject | undefined {
  return "existing" in phase ? phase.existing : undefined;
}

/** Whether a Diff in `phase` plans an update of the resource. */
export function isChecked({ name }: ResourcePhase): boolean {
  return name !== "unchecked" && name !== "deleted-as-dependent";
}

export function isReplaced({ name }: ResourcePhase): boolean {
  return name === "replacing" || name === "deleted-as-dependent";
}

/** Returns the inputs whose namespace a replacement keeps. Only a move to another cluster starts afresh. */
export function getRecordedInputs(phase: ResourcePhase): JsonObject | undefined {
  if (phase.name === "deleted-as-dependent") return phase.recorded;
  return "formerCluster" in phase ? undefined : getExisting(phase);
}

/** Returns the part of `object` that guards need. It is kept for the whole run, and a CRD's schema is megabytes. */
export function toIdentity(object: JsonObject): JsonObject {
  const keys = ["apiVersion", "kind", "metadata", ...(object.kind === "StatefulSet" ? ["spec"] : [])];
  return mapFields(object, (value, key) => (keys.includes(key) ? value : undefined));
}
