// Completes and reverts the adoption of an existing object, by rewriting its ownership metadata.

import { CLIENT_SIDE_MANAGER } from "../diff/field-managers.ts";
import { LiveField } from "../diff/live-field.ts";
import { extractOwnedValue, getManagedFields, transferSharedFields } from "../diff/managed-fields.ts";
import { formatObject, getMetadataString, getObjectRef, getUid } from "../kinds/object.ts";
import { getReleaseNames } from "../kinds/release-labels.ts";
import type { Cluster } from "../kube/cluster.ts";
import { hasReason } from "../kube/errors.ts";
import type { Call } from "../pulumi/call.ts";
import { asObject, type JsonObject } from "../util/json.ts";
import { getAt, withAt } from "../util/path.ts";
import { parseUrn } from "../util/urn.ts";
import {
  findPreviousManagers,
  getHeldBy,
  getReleaseId,
  HELD_BY_ANNOTATION,
  MANAGED_BY_LABEL,
  RELEASE_ANNOTATIONS,
  RELEASE_NAME_ANNOTATION,
  RELEASE_NAMESPACE_ANNOTATION,
} from "./takeover.ts";
import { type ClusterDependencies, getUidPrecondition, ObjectWriter } from "./writer.ts";

/** How often a patch is sent again because the object changed concurrently. */
const MAX_ATTEMPT_COUNT = 10;

interface Adoption {
  writer: ObjectWriter;
  /** The object after the new owner's first write. */
  object: JsonObject;
  /** What the new owner declares. */
  inputs: JsonObject;
  manager: string;
  /** The value of `pulumi.com/heldBy`. Default: `manager`. */
  heldBy?: string;
  predecessors: readonly string[];
  /** The new owner has applied no fields, so `predecessors` lose all of theirs. */
  removesPredecessors?: boolean;
}

/**
 * Marks the object with its new owner, so that no previous owner deletes it. The same patch removes Helm's ownership
 * metadata unless `inputs` declares it, and ends the share of `predecessors` in the fields of `manager`.
 */
export function completeAdoption(cluster: Cluster, adoption: Adoption): Promise<JsonObject> {
  const { writer, inputs, manager, heldBy = manager, predecessors, removesPredecessors } = adoption;
  return patchOwnership(cluster, writer, adoption.object, (live) => {
    const labelPaths = getAt(live, ...MANAGED_BY_LABEL) === "Helm" ? [MANAGED_BY_LABEL] : [];
    const removedPaths = [...RELEASE_ANNOTATIONS, ...labelPaths].filter((path) => getAt(inputs, ...path) === undefined);
    const removedManagers = removesPredecessors ? predecessors.filter((name) => name !== manager) : [];
    const managedFields = withoutManagers(transferSharedFields(live, manager, predecessors), removedManagers);
    const marked = withAt({ metadata: { managedFields } }, HELD_BY_ANNOTATION, heldBy);
    return removedPaths.reduce((patch, path) => withAt(patch, path, null), marked);
  });
}

interface Reversal {
  /** The field manager of the owner that gives the object up. */
  manager: string;
  /** The URN of the previous owner. */
  urn: string;
  /** Set if the object returns to the manifest of a Release. */
  release?: { name: string; namespace: string } | undefined;
}

/** Returns `object` to its previous owner. Only its ownership metadata changes. */
export async function revertAdoption(
  dependencies: ClusterDependencies,
  object: JsonObject,
  { manager, urn, release }: Reversal,
  call: Call,
): Promise<void> {
  const writer = await ObjectWriter.create(
    dependencies,
    getObjectRef(object),
    { dryRun: false, isStrict: false },
    call,
  );
  await patchOwnership(dependencies.cluster, writer, object, (live) => {
    const annotations = {
      [RELEASE_NAME_ANNOTATION]: release?.name ?? null,
      [RELEASE_NAMESPACE_ANNOTATION]: release?.namespace ?? null,
    };
    const managedFields = withoutManagers(getManagedFields(live), [manager]);
    const patch = withAt({ metadata: { annotations, managedFields } }, HELD_BY_ANNOTATION, null);
    return release ? withAt(patch, MANAGED_BY_LABEL, "Helm") : patch;
  });
  call.report.info(
    "Handover",
    `${formatObject(object)} is retained, and returns to the resource "${parseUrn(urn).name}".`,
  );
}

function withoutManagers(managedFields: JsonObject[], managers: readonly string[]): JsonObject[] {
  return managedFields.filter(({ manager }) => !managers.includes(String(manager)));
}

/** Sends the result of `buildPatch` for the current form of `object`. It replaces `managedFields`, so it is conditional. */
async function patchOwnership(
  cluster: Cluster,
  writer: ObjectWriter,
  object: JsonObject,
  buildPatch: (live: JsonObject) => JsonObject,
): Promise<JsonObject> {
  for (let attempt = 1, live = object; ; attempt++) {
    const resourceVersion = getMetadataString(live, "resourceVersion") ?? null;
    try {
      return await writer.patchOwnMetadata(buildPatch(live), { ...getUidPrecondition(live), resourceVersion });
    } catch (error) {
      const current = hasReason(error, "Conflict") && attempt < MAX_ATTEMPT_COUNT && (await cluster.get(writer.ref));
      if (!current || getUid(current) !== getUid(live)) throw error;
      live = current;
    }
  }
}

/** Whether a Helm release or a Pulumi resource has written `live`. */
export function hasPreviousOwner(live: JsonObject): boolean {
  return getReleaseId(live) !== undefined || findPreviousManagers(live) !== undefined;
}

/**
 * Returns the field managers of the Pulumi resources that wrote `live` in another API version than that of `inputs`.
 * There are none if `live` belongs to a Helm release, or has a release name in its labels that `inputs` lack.
 */
export function findOtherVersionManagers(live: JsonObject, inputs: JsonObject): string[] {
  const releaseNames = getReleaseNames(inputs);
  if (getReleaseId(live) !== undefined || getReleaseNames(live).some((name) => !releaseNames.includes(name))) return [];
  const heldBy = getHeldBy(live);
  const owners = heldBy ? [heldBy] : [CLIENT_SIDE_MANAGER, ...(findPreviousManagers(live) ?? [])];
  const entries = getManagedFields(live).filter((entry) => entry.apiVersion !== inputs.apiVersion);
  return owners.filter((owner) => entries.some(({ manager }) => manager === owner));
}

/**
 * Returns the inputs to regard as last applied when `inputs` adopt `live`, or `undefined` if it had no owner.
 *
 * After a change of API version they are the fields of the previous version, so that those that `inputs` lack are
 * removed. Otherwise they are `inputs`, so that a field that a controller took, such as `replicas`, stays with it.
 */
export function inferPreviousInputs(live: JsonObject, inputs: JsonObject): JsonObject | undefined {
  const [manager, ...others] = findOtherVersionManagers(live, inputs);
  // The fields of a client-side write include the API server's defaults, and a second manager may be a Patch.
  if (manager && manager !== CLIENT_SIDE_MANAGER && others.length === 0)
    return asObject(extractOwnedValue(LiveField.fromObject(live, undefined), manager));
  return hasPreviousOwner(live) ? inputs : undefined;
}
