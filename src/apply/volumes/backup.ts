// While a volume expansion recreates a StatefulSet, a Secret holds the object to create, so that any later run can resume.
// It is a Secret because a Pod template may contain secret values.

import { isTerminating } from "../../await/rules/fields.ts";
import { getObjectKey, getObjectRef, getUid, type ObjectRef } from "../../kinds/object.ts";
import { getPreviousUids, hasClaimTemplates } from "../../kinds/volume-claim-templates.ts";
import { SECRETS } from "../../kube/api-resources.ts";
import type { Cluster } from "../../kube/cluster.ts";
import { ignoreRbacForbidden } from "../../kube/errors.ts";
import { tryParseObject } from "../../kube/http/response.ts";
import { asString, type JsonObject } from "../../util/json.ts";
import { getAt } from "../../util/path.ts";
import { sendDelete } from "../delete.ts";
import { PROVIDER_MANAGER } from "../writer.ts";

const BACKUP_TYPE = "evenkeel/volume-expansion";

/** A StatefulSet as the cluster has it, or will have it once an interrupted volume expansion is resumed. */
export interface StatefulSetLookup {
  live: JsonObject | undefined;
  /** Set if an expansion was interrupted: the deleted StatefulSet, with its UID and the new sizes. */
  backup: JsonObject | undefined;
  /** `backup` until the StatefulSet has been created again, and otherwise `live`. */
  current: JsonObject | undefined;
}

function getBackupRef({ name, namespace }: ObjectRef): ObjectRef {
  return { apiVersion: "v1", kind: "Secret", name: `volume-expansion.${name}`, namespace };
}

/** Stores `statefulSet` as the backup for its name. */
export async function writeBackup(cluster: Cluster, statefulSet: JsonObject): Promise<void> {
  const ref = getBackupRef(getObjectRef(statefulSet));
  const data = { statefulSet: Buffer.from(JSON.stringify(statefulSet)).toString("base64") };
  const body = { apiVersion: "v1", kind: "Secret", metadata: { name: ref.name }, type: BACKUP_TYPE, data };
  // `type` is immutable, so this cannot overwrite an unrelated Secret.
  await cluster.client.apply(SECRETS, ref, body, { fieldManager: PROVIDER_MANAGER, force: true });
}

/** Deletes the backup of the StatefulSet `ref`. */
export async function deleteBackup(cluster: Cluster, ref: ObjectRef): Promise<void> {
  await sendDelete(cluster, getBackupRef(ref), { preconditions: {}, propagationPolicy: undefined });
}

/** Deletes the backup of the StatefulSet `ref` if it has one. Unlike `deleteBackup`, it needs no access to Secrets. */
export async function deleteBackupIfPresent(cluster: Cluster, ref: ObjectRef): Promise<void> {
  if (await readBackup(cluster, ref)) await deleteBackup(cluster, ref);
}

async function readBackup(cluster: Cluster, ref: ObjectRef, signal?: AbortSignal): Promise<JsonObject | undefined> {
  // An account without access to Secrets cannot have begun an expansion.
  const secret = await cluster.get(getBackupRef(ref), signal).catch(ignoreRbacForbidden);
  const encoded = secret?.type === BACKUP_TYPE && asString(getAt(secret, "data", "statefulSet"));
  const backup = encoded ? parseBackup(encoded) : {};
  // The right to write a Secret must not let anyone make the provider create some other object.
  return getObjectKey(getObjectRef(backup)) === getObjectKey(ref) ? backup : undefined;
}

function parseBackup(encoded: string): JsonObject {
  return tryParseObject(Buffer.from(encoded, "base64").toString()) ?? {};
}

/** Looks for the backup of the StatefulSet `ref`, whose live object is `live`. Sends no request if there can be none. */
export async function lookUpBackup(
  cluster: Cluster,
  ref: ObjectRef,
  live: JsonObject | undefined,
  signal?: AbortSignal,
): Promise<StatefulSetLookup> {
  const withoutBackup = { live, backup: undefined, current: live };
  if (live && !isTerminating(live) && getPreviousUids(live).length === 0) return withoutBackup;
  const backup = await readBackup(cluster, ref, signal);
  if (!backup) return withoutBackup;
  if (!live || (isTerminating(live) && getUid(live) === getUid(backup))) return { live, backup, current: backup };
  return getPreviousUids(live).at(-1) === getUid(backup) ? { live, backup, current: live } : withoutBackup;
}

/** Reads the StatefulSet `ref`, and its backup if it can have one. */
export async function lookUpStatefulSet(
  cluster: Cluster,
  ref: ObjectRef,
  signal?: AbortSignal,
): Promise<StatefulSetLookup> {
  return lookUpBackup(cluster, ref, await cluster.get(ref, signal), signal);
}

/** Reads the object `recorded`, of any kind. A StatefulSet that is being recreated counts as present. */
export async function getCurrentObject(
  cluster: Cluster,
  recorded: JsonObject,
  signal: AbortSignal,
  ref: ObjectRef = getObjectRef(recorded),
): Promise<JsonObject | undefined> {
  if (!hasClaimTemplates(recorded)) return cluster.get(ref, signal);
  return (await lookUpStatefulSet(cluster, ref, signal)).current;
}
