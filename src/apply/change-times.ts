// Pods are stale if a key that they read changed after their last rollout. This file computes those two times, in epoch
// milliseconds, so that the state needs no digest of the data. The times of a write that a killed provider did not
// record are recovered from `managedFields`.

import { CLIENT_SIDE_MANAGER } from "../diff/field-managers.ts";
import { LiveField } from "../diff/live-field.ts";
import { getManagedFields } from "../diff/managed-fields.ts";
import { getDataEntries, isConfigMapOrSecret, isSecret } from "../kinds/config-maps-and-secrets.ts";
import { getMetadataString } from "../kinds/object.ts";
import { rollsOutOnTemplateChange } from "../kinds/workloads.ts";
import { asString, getField, isDeepEqual, type Json, type JsonObject } from "../util/json.ts";
import { getAt, type Path } from "../util/path.ts";
import { isSecretAt } from "../util/properties.ts";

/** The Pod template annotation with which Evenkeel restarts a workload. */
export const RESTARTED_AT_ANNOTATION = "pulumi.com/restartedAt";
const KUBECTL_RESTARTED_AT_ANNOTATION = "kubectl.kubernetes.io/restartedAt";
/** The path of the annotations of a workload's Pod template. */
export const TEMPLATE_ANNOTATIONS: Path = ["spec", "template", "metadata", "annotations"];
/** Recorded in place of a key whose name is secret. It is not a valid key. */
export const ANY_KEY = "*";
const DATA_FIELDS = ["data", "binaryData"];
/** The API server truncates the times in `managedFields` to seconds. */
const MAX_TRUNCATION_MS = 999;

/** Names with a time. It is a list because the engine drops some object keys. */
export type NamedTimes = readonly (readonly [name: string, time: number])[];

/** What the state of a ConfigMap or Secret records of its data. */
export interface DataHistory {
  /** When each key last changed. A key that has not changed since the object's creation is absent. */
  readonly keys: NamedTimes;
  /** By object key, the workloads that need no restart for the changes up to a time, which their own state lacks. */
  readonly workloads: NamedTimes;
}

/** The history of an object whose data has never changed. */
export const EMPTY_HISTORY: DataHistory = { keys: [], workloads: [] };

/** Returns `times` with `time` for each of `names`. */
export function withTimes(times: NamedTimes, names: readonly string[], time: number): NamedTimes {
  return [...new Map([...times, ...names.map((name) => [name, time] as const)])];
}

/** Returns the keys whose value in `object` differs from that in every one of `baselines`. */
export function findChangedKeys(object: JsonObject, ...baselines: JsonObject[]): string[] {
  const [entries, baselineEntries] = [getDataEntries(object), baselines.map(getDataEntries)];
  const keys = new Set([entries, ...baselineEntries].flatMap((each) => [...each.keys()]));
  return [...keys].filter((key) => baselineEntries.every((baseline) => baseline.get(key) !== entries.get(key)));
}

/** One write of a ConfigMap or Secret. */
export interface DataWrite {
  /** The declared object. */
  readonly object: JsonObject;
  readonly secretPaths: readonly Path[];
  /** The keys that differ from the previous declaration. */
  readonly keys: readonly string[];
  /** The live object before the write, if it was read. */
  readonly live?: JsonObject | undefined;
}

/** Returns `history` after a write that has just completed. Data that was live already is dated by its own write. */
export function addDataWrite(history: DataHistory, { object, secretPaths, keys, live }: DataWrite): DataHistory {
  const isAlreadyLive = live && !findChangedKeys(object, live).some((key) => keys.includes(key));
  const time = (isAlreadyLive && getDataWriteTime(live)) || Date.now();
  // A Secret's keys are public by convention.
  const hasSecretKeys =
    !isSecret(object) && DATA_FIELDS.some((field) => isSecretAt({ data: object, secrets: secretPaths }, [field]));
  return { ...history, keys: withTimes(history.keys, hasSecretKeys ? [ANY_KEY] : keys, time) };
}

/** Returns the latest time at which a field manager of `live` that owns one of `fields` wrote to it, or 0. */
function getManagedFieldsTime(live: JsonObject, ...fields: string[][]): number {
  const ownsField = (entry: Json): boolean =>
    fields.some((path) => getAt(entry, "fieldsV1", ...path.map((name) => `f:${name}`)) !== undefined);
  const entries = getManagedFields(live).filter(ownsField);
  return Math.max(0, ...entries.map((entry) => parseTime(getField(entry, "time"))));
}

function getDataWriteTime(live: JsonObject): number {
  return getManagedFieldsTime(live, ...DATA_FIELDS.map((field) => [field]));
}

function parseTime(value: Json | undefined): number {
  return Date.parse(asString(value) ?? "") || 0;
}

/** Whether the workloads `a` and `b` have the same Pod template. */
export function hasSameTemplate(a: JsonObject, b: JsonObject): boolean {
  return isDeepEqual(getAt(a, "spec", "template"), getAt(b, "spec", "template"));
}

/** Returns the times at which Evenkeel and `kubectl rollout restart` last restarted `workload`, or 0 for each. */
export function getRestartTimes(workload: JsonObject): number[] {
  return [RESTARTED_AT_ANNOTATION, KUBECTL_RESTARTED_AT_ANNOTATION].map((name) =>
    parseTime(getAt(workload, ...TEMPLATE_ANNOTATIONS, name)),
  );
}

/** Returns the latest time at which the Pod template of `live` may have changed, or 0 without `managedFields`. */
export function getTemplateWriteTime(live: JsonObject): number {
  const time = getManagedFieldsTime(live, ["spec", "template"]);
  return time && time + MAX_TRUNCATION_MS;
}

/** Returns when the Pods of `workload` last started. `recordedTime` is absent if Evenkeel has not recorded one. */
export function getRolloutTime(workload: JsonObject, recordedTime: number | undefined): number {
  const creationTime = parseTime(getMetadataString(workload, "creationTimestamp"));
  return Math.max(recordedTime ?? (getTemplateWriteTime(workload) || creationTime), ...getRestartTimes(workload));
}

/** The times in the state of one object. */
export interface ChangeTimes {
  /** For a ConfigMap or Secret whose data has changed. */
  dataHistory?: DataHistory | undefined;
  /** For a Deployment, StatefulSet or DaemonSet, when its Pod template last changed. */
  rolloutTime?: number | undefined;
}

interface RecordedObject extends ChangeTimes {
  object: JsonObject;
  applied: JsonObject;
  fieldManager?: string | undefined;
  secrets: { applied: readonly Path[] };
}

/** Returns the times for `state` once it records `live`, which may show a write that `state` lacks. */
export function refreshChangeTimes(state: RecordedObject, live: JsonObject): ChangeTimes {
  if (rollsOutOnTemplateChange(live)) {
    // The Go provider records no time, but it keeps `managedFields`.
    const recordedTime = state.rolloutTime ?? getTemplateWriteTime(state.object);
    const liveTime = hasSameTemplate(state.object, live) ? 0 : getTemplateWriteTime(live);
    return { rolloutTime: Math.max(recordedTime, liveTime) || undefined };
  }
  if (!isConfigMapOrSecret(live)) return {};
  const root = LiveField.fromObject(live, undefined);
  const isOwnKey = (key: string): boolean =>
    DATA_FIELDS.flatMap((field) => root.getField(field).getField(key).managers).some(
      ({ name }) => name === state.fieldManager || name === CLIENT_SIDE_MANAGER,
    );
  const keys = findChangedKeys(live, state.object, state.applied).filter(isOwnKey);
  if (keys.length === 0) return {};
  const secretPaths = state.secrets.applied;
  return { dataHistory: addDataWrite(state.dataHistory ?? EMPTY_HISTORY, { object: live, secretPaths, keys, live }) };
}
