// What `evenkeel preview` reports about one object. It has no secret, so the provider may pass it to the command.

import { getObjectKey, getObjectRef, isCrd, type ObjectRef } from "../../kinds/object.ts";
import { describeHeldData } from "../../kinds/replacement.ts";
import { unpackSchemas } from "../../schema/packed-schemas.ts";
import { MASK, redactor } from "../../secrets/secret-set.ts";
import { deduplicateBy } from "../../util/collections.ts";
import { type JsonObject, omit } from "../../util/json.ts";
import { expandPathPattern, isWithinAny, overlapsAny, type Path, withAt } from "../../util/path.ts";
import { UNKNOWN } from "../../util/properties.ts";
import { type CrdChanges, summarizeCrdChanges } from "../crd-changes.ts";
import { type FieldChange, findFieldChanges, splitChange } from "../field-changes.ts";
import { isLongValue } from "../format-fields.ts";
import { type MaskedChange, maskChange, UNKNOWN_TEXT } from "../masked-change.ts";
import { type Comparison, withDigestPaths } from "./comparison.ts";
import { findImageChanges, type ImageChange } from "./images.ts";
import { findNewGrants, type Grant } from "./rbac.ts";
import { changesPodTemplate, getPodCount, rollsOut } from "./rollout.ts";

/** A consequence of a change that a reviewer must see. docs/preview.schema.json describes each. */
export type Impact =
  | { type: "data-loss"; description: string }
  | { type: "delete" }
  | { type: "replace"; reason: string }
  | { type: "restart"; reason: string; podCount: number }
  | ImageChange
  | { type: "hook"; event: string }
  | ({ type: "rbac" } & Grant)
  | { type: "unconfirmed"; reason: string };

/** Its keys are part of the JSON output of the command. */
export interface ObjectChange extends ObjectRef {
  /** `retain` leaves an object in the cluster that its owner no longer manages. `run` creates a hook. */
  action: "create" | "update" | "replace" | "delete" | "retain" | "run";
  changes: MaskedChange[];
  impact: Impact[];
  /** For a changed CRD. Its schemas are not in `changes`. */
  crd?: CrdChanges;
  notes: string[];
}

/** The reason for a restart that follows from the workload's own fields. */
export const TEMPLATE_CHANGE = "its Pod template changes";

/** Returns a record without changes. The name and namespace are masked if they are within `secretPaths`. */
export function createObjectChange(
  ref: ObjectRef,
  action: ObjectChange["action"],
  secretPaths: readonly Path[] = [],
): ObjectChange {
  const mask = (key: string, text: string): string =>
    isWithinAny(["metadata", key], secretPaths) ? MASK : redactor.mask(text).replaceAll(UNKNOWN, UNKNOWN_TEXT);
  const namespace = ref.namespace && mask("namespace", ref.namespace);
  const identity = { apiVersion: ref.apiVersion, kind: ref.kind, namespace, name: mask("name", ref.name) };
  return { ...identity, action, changes: [], impact: [], notes: [] };
}

/** Returns the `getObjectKey` of the record for `ref`. */
export function getMaskedKey(ref: ObjectRef): string {
  return getObjectKey(createObjectChange(ref, "update"));
}

/** Returns the record of the object `ref`. `live` provides the number of Pods, and defaults to the old version. */
export function compareObjects(ref: ObjectRef, comparison: Comparison, live?: JsonObject): ObjectChange {
  const [before, after] = [comparison.before && unpackSchemas(comparison.before), unpackSchemas(comparison.after)];
  const redaction = withDigestPaths(comparison);
  const record = createObjectChange(ref, before ? "update" : "create", redaction.newPaths);
  const fieldChanges = before
    ? findFieldChanges(withoutSchemas(before), withoutSchemas(after), comparison.schema)
    : listNewFields(withoutSchemas(after));
  const masked = fieldChanges.flatMap((change) => maskChange(change, redaction, isLongValue));
  // Each change inside a secret map has the path of that map, and their number must not show its size.
  record.changes = deduplicateBy(masked, (change) => (change.masked === "both" ? change.path : change));
  if (before && isCrd(after)) {
    const isSecret = overlapsAny(["spec", "versions"], [...redaction.oldPaths, ...redaction.newPaths]);
    if (isSecret) record.changes.push({ path: "spec.versions", action: "update", masked: "both" });
    else record.crd = summarizeCrdChanges(before, after);
  }
  const versions = { before, after, redaction };
  record.impact.push(
    ...findImageChanges(versions),
    ...findNewGrants(versions).map((grant) => ({ type: "rbac" as const, ...grant })),
  );
  if (before && rollsOut(after) && fieldChanges.some(changesPodTemplate))
    addRestart(record, live ?? before, TEMPLATE_CHANGE);
  return record;
}

/** Adds to `record` that the Pods of `live` restart, unless it says so already or its kind has none. */
export function addRestart(record: ObjectChange, live: JsonObject, reason: string): void {
  const podCount = getPodCount(live);
  if (podCount === undefined || record.impact.some(({ type }) => type === "restart")) return;
  record.impact.push({ type: "restart", reason, podCount });
}

/** Turns `record` into the replacement of `live`. `reason` is a phrase such as `changing spec.selector`. */
export function markReplaced(record: ObjectChange, live: JsonObject, reason: string): void {
  record.action = "replace";
  record.impact.unshift(...getDataLoss(live), { type: "replace", reason: redactor.mask(reason) });
  addRestart(record, live, "it is replaced");
}

/** Returns the record of an object that leaves its owner. With a `retainReason`, it stays in the cluster. */
export function describeRemoval(live: JsonObject, retainReason?: string, secretPaths?: readonly Path[]): ObjectChange {
  const record = createObjectChange(getObjectRef(live), retainReason ? "retain" : "delete", secretPaths);
  if (retainReason) record.notes.push(redactor.mask(retainReason));
  else record.impact.push(...getDataLoss(live), { type: "delete" });
  return record;
}

function getDataLoss(live: JsonObject): Impact[] {
  const description = describeHeldData(live);
  return description ? [{ type: "data-loss", description }] : [];
}

function withoutSchemas(object: JsonObject): JsonObject {
  const paths = isCrd(object) ? expandPathPattern(object, ["spec", "versions", "*", "schema"]) : [];
  return paths.reduce((result, path) => withAt(result, path, undefined), object);
}

function listNewFields(object: JsonObject): FieldChange[] {
  const { metadata } = object;
  const root = { before: undefined, after: omit(object, ["apiVersion", "kind", "metadata"]), oldPath: [], newPath: [] };
  const metadataChanges = splitChange({ ...root, after: metadata, newPath: ["metadata"] });
  const isIdentity = ({ newPath }: FieldChange): boolean => newPath[1] === "name" || newPath[1] === "namespace";
  return [...metadataChanges.filter((change) => !isIdentity(change)), ...splitChange(root)];
}
