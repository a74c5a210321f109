// Helm's ownership metadata, by which a live object names the release that it belongs to.
import { withoutUnsetFields } from "../../apply/documents.ts";
import { normalizeInputs } from "../../apply/normalize-inputs.ts";
import {
  findPreviousManagers,
  getFieldManagerNames,
  getReleaseId,
  HELD_BY_ANNOTATION,
  isHeldByResource,
  MANAGED_BY_LABEL,
  RELEASE_ANNOTATIONS,
  RELEASE_NAME_ANNOTATION,
  RELEASE_NAMESPACE_ANNOTATION,
} from "../../apply/takeover.ts";
import { getUidPrecondition, ObjectWriter } from "../../apply/writer.ts";
import { getObjectRef } from "../../kinds/object.ts";
import type { JsonObject } from "../../util/json.ts";
import { getAt, type Path, withAt } from "../../util/path.ts";
import { hasUnknown } from "../../util/properties.ts";
import type { Release, ReleaseResource } from "./release.ts";

export const FIELD_MANAGER = "helm";
/** The field manager of the Helm library in the Go provider. */
const GO_PROVIDER_MANAGER = "pulumi-resource-kubernetes";

/** Returns the body to write for `object`: normalized, in its namespace, and with the ownership metadata of `release`. */
export function buildInputs(release: Release, { object, ref }: ReleaseResource): Promise<JsonObject> {
  const fields: [Path, string | undefined][] = [
    [["namespace"], ref.namespace],
    [["labels", "app.kubernetes.io/managed-by"], "Helm"],
    [["annotations", RELEASE_NAME_ANNOTATION], release.name],
    [["annotations", RELEASE_NAMESPACE_ANNOTATION], release.namespace],
  ];
  const declared = withoutUnsetFields(object);
  if (hasUnknown(declared.metadata)) return normalizeInputs(declared);
  return normalizeInputs(fields.reduce((body, [path, value]) => withAt(body, ["metadata", ...path], value), declared));
}

/** Returns `adopted`, a live object as it was before `release` adopted it, to its previous owner, if it had one. */
export async function restoreOwner({ id, session, call }: Release, adopted: JsonObject): Promise<void> {
  if (getReleaseId(adopted) === id && !findPreviousManagers(adopted)) return;
  const paths = [...RELEASE_ANNOTATIONS, HELD_BY_ANNOTATION, MANAGED_BY_LABEL];
  // A Pulumi resource's next update would conflict with the fields that the release has applied.
  if (findPreviousManagers(adopted)) paths.push(["metadata", "managedFields"]);
  const patch = paths.reduce((body, path) => withAt(body, path, getAt(adopted, ...path) ?? null), {});
  const options = { dryRun: false, isStrict: false, patchManager: FIELD_MANAGER };
  const writer = await ObjectWriter.create(session, getObjectRef(adopted), options, call);
  await writer.patch(patch, getUidPrecondition(adopted));
}

/**
 * Describes who `live` belongs to, or returns `undefined` if that is `release`. `isRecorded` is whether a record of
 * `release` lists the object, which may then have lost its annotations.
 */
export function describeOtherOwner(release: Release, live: JsonObject, isRecorded: boolean): string | undefined {
  const ownerId = getReleaseId(live);
  if (ownerId && ownerId !== release.id) return `it belongs to the release ${ownerId}`;
  if (isHeldByResource(live)) return "another Pulumi resource manages it";
  const wasWrittenByHelm = (): boolean =>
    getFieldManagerNames(live).some((name) => name === FIELD_MANAGER || name === GO_PROVIDER_MANAGER);
  return ownerId || (isRecorded && wasWrittenByHelm()) ? undefined : "it was not created by this release";
}
