// Joins the engine's steps and the provider's plans into one record for each Kubernetes object.

import { createObjectChange, markReplaced, type ObjectChange } from "../../diff/impact/object-change.ts";
import { getObjectKey, getObjectRef, parseTypeToken, RELEASE_TYPE } from "../../kinds/object.ts";
import { isComponentChild } from "../../provider/component-registry.ts";
import type { PlanRecord } from "../../system/plan-channel.ts";
import type { JsonObject } from "../../util/json.ts";
import { parseUrn } from "../../util/urn.ts";
import type { EngineEvents, Step } from "./engine-events.ts";
import type { EngineRun } from "./run-engine.ts";

/** Why a change is unconfirmed if the provider published no record for its step. */
export const NO_PLAN_REASON = "the provider sent no plan. It may be an older Evenkeel, or the step failed.";
const REPLACEMENT_REASON = "a resource option, --replace, or a change of its provider or of a dependency";

/** A resource's URN, and the type and the name in it. */
export interface ResourceId {
  urn: string;
  type: string;
  name: string;
}

/** The change of an object, with the resource that manages it. */
export interface ObjectRecord extends ObjectChange {
  /** `component` is the chart, manifest or Kustomize directory that the resource is a child of. */
  owner: ResourceId & { component?: ResourceId | undefined };
}

/** The record of an object, with the UID that identifies it across resources and clusters. */
export interface IdentifiedChange {
  object: ObjectChange;
  uid?: string | undefined;
  /** For a deletion, the object as last seen. */
  live?: JsonObject | undefined;
}

/** What the deletion of each resource does, including that of a Release that is replaced. */
export type RemovalsByStep = ReadonlyMap<Step, readonly IdentifiedChange[]>;

type Entry = IdentifiedChange & { step: Step };

/** Returns whether the resource of a step is a Helm Release. */
export function isRelease({ urn }: Step): boolean {
  return parseUrn(urn).type === RELEASE_TYPE;
}

/** Returns whether the resource of `step` is one Kubernetes object, or a Patch of one. */
export function isObjectStep(step: Step, events: EngineEvents): boolean {
  const isProvider = parseUrn(step.urn).type.startsWith("pulumi:providers:");
  return step.isCustom && events.isKubernetesUrn(step.urn) && !isProvider && !isRelease(step);
}

/** Returns whether the resource of a step is a Patch. A custom kind whose own name ends in `Patch` is not. */
export function isPatch({ urn, oldInputs, newInputs }: Step): boolean {
  const { kind } = parseTypeToken(parseUrn(urn).type);
  return kind.endsWith("Patch") && kind !== (newInputs.kind ?? oldInputs.kind);
}

/** Returns whether `step`, for which the provider sent `records`, updates the Pulumi state and no object. */
export function isStateOnly({ operation }: Step, records: readonly PlanRecord[] = []): boolean {
  return operation === "update" && records.some(({ type }) => type === "state-only");
}

/** Returns the objects that `run` changes, sorted by owner and object. */
export function collectObjects(run: EngineRun, removals: RemovalsByStep): ObjectRecord[] {
  const { events, plansByUrn } = run;
  const getRecords = ({ urn, operation }: Step): readonly PlanRecord[] =>
    operation === "delete" || operation === "import" ? [] : (plansByUrn.get(urn) ?? []);
  const entries = events.steps.flatMap((step) => {
    const changes = isObjectStep(step, events)
      ? describeObjectStep(step, getRecords(step))
      : listObjects(getRecords(step));
    return changes.map((change) => ({ ...change, step }));
  });
  for (const step of events.steps) {
    for (const record of getRecords(step)) if (record.type === "restart") addRestartEntry(entries, { ...record, step });
  }
  const ownersByUid = findOwners(run);
  for (const [step, changes] of removals) {
    for (const change of changes) addRemovalEntry(entries, { ...change, step }, ownersByUid);
  }
  const getSortKey = (record: ObjectRecord): string => `${getGroupOwner(record).urn} ${getObjectKey(record)}`;
  return entries
    .map(({ object, step }) => ({ ...object, owner: getOwner(step) }))
    .sort((a, b) => getSortKey(a).localeCompare(getSortKey(b), "en"));
}

/** Returns the Release or component that `record` belongs to, else its own resource. */
export function getGroupOwner({ owner }: ObjectRecord): ResourceId {
  return owner.component ?? owner;
}

function getOwner({ urn, parentUrn }: Step): ObjectRecord["owner"] {
  const toId = (it: string): ResourceId => ({ urn: it, type: parseUrn(it).type, name: parseUrn(it).name });
  return { ...toId(urn), component: parentUrn && isComponentChild(urn) ? toId(parentUrn) : undefined };
}

/** Returns the objects in the `records` of a Release or a component. */
function listObjects(records: readonly PlanRecord[]): IdentifiedChange[] {
  const unconfirmed = records.filter((record) => record.type === "unconfirmed");
  const reasonsByKey = new Map(unconfirmed.map(({ objectKey, reason }) => [objectKey, reason]));
  return records
    .filter((record) => record.type === "object")
    .map(({ object, uid }) => {
      const reason = reasonsByKey.get(getObjectKey(object));
      if (reason && object.action !== "run") object.impact.push({ type: "unconfirmed", reason });
      return { object, uid };
    });
}

function describeObjectStep(step: Step, records: readonly PlanRecord[]): IdentifiedChange[] {
  if (["same", "delete", "import"].includes(step.operation) || isStateOnly(step, records)) return [];
  // The plan of Diff, or of an overwrite, precedes the record of a Create.
  const { object, uid } = records.find((record) => record.type === "object") ?? describeWithoutPlan(step, records);
  if (isPatch(step) && object.action === "create") object.action = "update";
  if (step.operation === "replace" && object.action !== "replace" && !isPatch(step)) {
    markReplaced(object, step.oldOutputs, REPLACEMENT_REASON);
  }
  if (step.operation === "replace" && step.retainsOnDelete) {
    object.impact = object.impact.filter(({ type }) => type !== "data-loss");
    object.notes.push("the old object stays in the cluster, since the resource has retainOnDelete");
  }
  const podCount = records.find((record) => record.type === "pods")?.podCount;
  for (const impact of object.impact) if (impact.type === "restart") impact.podCount = podCount ?? impact.podCount;
  const reason = records.find((record) => record.type === "unconfirmed")?.reason;
  if (reason) object.impact.push({ type: "unconfirmed", reason });
  return [{ object, uid: uid ?? step.uid }];
}

function describeWithoutPlan(step: Step, records: readonly PlanRecord[]): IdentifiedChange {
  const isNew = step.operation === "create";
  const object = createObjectChange(
    getObjectRef(isNew ? step.newInputs : step.oldOutputs),
    isNew ? "create" : "update",
  );
  if (records.length === 0) {
    object.changes = step.fields.map((path) => ({ path, action: "update", masked: "both" }));
    object.impact.push({ type: "unconfirmed", reason: NO_PLAN_REASON });
  }
  return { object };
}

/** Adds a restart to the entry of its workload, which another resource may have planned. */
function addRestartEntry(entries: Entry[], restart: Entry): void {
  const isSame = ({ uid, object }: Entry): boolean =>
    restart.uid ? uid === restart.uid : getObjectKey(object) === getObjectKey(restart.object);
  const impact = entries.find(isSame)?.object.impact;
  if (!impact) entries.push(restart);
  else if (!impact.some(({ type }) => type === "restart")) impact.push(...restart.object.impact);
}

/** Returns the step that manages each live object after the update, by UID. */
export function findOwners({ events, plansByUrn }: EngineRun): Map<string | undefined, Step> {
  const owners = new Map<string | undefined, Step>();
  for (const step of events.steps.filter((it) => it.operation !== "delete" && !isPatch(it))) {
    if (step.operation !== "replace" && isObjectStep(step, events)) owners.set(step.uid, step);
    for (const record of plansByUrn.get(step.urn) ?? []) {
      if (record.type === "owned") for (const uid of record.uids) owners.set(uid, step);
      else if (record.type === "object" && record.object.action === "update") owners.set(record.uid, step);
    }
  }
  owners.delete(undefined);
  return owners;
}

function addRemovalEntry(entries: Entry[], removal: Entry, ownersByUid: ReadonlyMap<string | undefined, Step>): void {
  const { object, step, uid } = removal;
  const newOwner = isPatch(step) ? undefined : ownersByUid.get(uid);
  if (newOwner) {
    const [oldName, newName] = [step, newOwner].map(({ urn }) => parseUrn(urn).name);
    const note = newOwner === step ? "passes to the new release" : `passes from the resource ${oldName} to ${newName}`;
    const adoption = entries.find((entry) => entry.uid === uid && entry.step === newOwner);
    if (adoption) adoption.object.notes.push(note);
    else entries.push({ ...removal, object: { ...object, action: "retain", impact: [], notes: [note] } });
    return;
  }
  const isRecreation = (entry: Entry): boolean =>
    entry.step === step && entry.object.action === "create" && getObjectKey(entry.object) === getObjectKey(object);
  const recreated = object.action === "delete" ? entries.find(isRecreation)?.object : undefined;
  if (recreated && removal.live) markReplaced(recreated, removal.live, "the replacement of its Release");
  else entries.push(removal);
}
