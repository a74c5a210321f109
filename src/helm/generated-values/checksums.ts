// A chart's checksum of generated values often covers a second, independent random value, so it cannot be recomputed.
// It is replaced by a checksum that changes exactly when the covered text or a generated value does. The checksum of
// the deterministic render is never written, because it is a fast hash of the user's secrets and known text.
import { hash } from "node:crypto";
import { isConfigMapOrSecret } from "../../kinds/config-maps-and-secrets.ts";
import { formatObjectRef, getObjectRef } from "../../kinds/object.ts";
import { asString, type JsonObject } from "../../util/json.ts";
import { type DeployedObjects, findReferencedIndexes } from "./deployed-objects.ts";
import { type GeneratedField, getFieldKey, getMergedSegments, isChecksumField } from "./generated-fields.ts";
import { deriveScryptHash } from "./salted-hashes.ts";

export interface MergedRender {
  /** The actual render, with its generated values preserved. */
  objects: readonly JsonObject[];
  /** The differences from the deterministic render without `lookup`, which are the same in every run. */
  generated: readonly GeneratedField[];
  deployed: DeployedObjects;
}

/** Returns the value for the checksum annotation `field`. `isVolatile` is false if `lookup` makes it constant. */
export async function resolveChecksum(
  field: GeneratedField,
  isVolatile: boolean,
  render: MergedRender,
): Promise<string> {
  const checksum = asString(render.deployed.getValue(field));
  if (checksum !== undefined && (await isChecksumCurrent(field, render))) return checksum;
  if (!isVolatile) return computeChecksum(field, String(field.actualValue));
  // The input of another tool's checksum is unknown, so it is preserved only while every possible input is unchanged.
  const isForeign = checksum?.length === String(field.actualValue).length && !hasMarker(checksum);
  if (isForeign && !(await render.deployed.changesConfigMapOrSecret(render.objects))) return checksum;
  return computeChecksum(field, getDeterministicInput(field, render));
}

/** Returns whether `render` reproduces the checksum that is deployed in `field`. */
export async function isChecksumCurrent(field: GeneratedField, render: MergedRender): Promise<boolean> {
  const checksum = asString(render.deployed.getValue(field));
  if (checksum === field.actualValue) return true;
  if (checksum === undefined || !hasMarker(checksum)) return false;
  return (
    checksum === (await computeChecksum(field, getDeterministicInput(field, render))) ||
    checksum === (await computeChecksum(field, String(field.actualValue)))
  );
}

/** Serializes the deterministic checksum with the generated values that the workload reads, or else with all. */
function getDeterministicInput(field: GeneratedField, { objects, generated }: MergedRender): string {
  const dataFields = generated.filter((other) => isConfigMapOrSecret(other.object) && !isChecksumField(other));
  const referencedIndexes = findReferencedIndexes(field.object, objects);
  const referencedFields = dataFields.filter(({ objectIndex }) => referencedIndexes.includes(objectIndex));
  const values = (referencedFields.length > 0 ? referencedFields : dataFields)
    .flatMap((other) => getMergedSegments(objects, other))
    .map(({ value }) => value);
  const withoutLookup = generated.find((other) => getFieldKey(other) === getFieldKey(field));
  return JSON.stringify([withoutLookup?.deterministicValue ?? field.deterministicValue, [...new Set(values)].sort()]);
}

async function computeChecksum({ object, actualValue }: GeneratedField, input: string): Promise<string> {
  const digest = await deriveScryptHash(input, formatObjectRef(getObjectRef(object)));
  return withMarker(digest.repeat(2), String(actualValue).length);
}

/** Returns `length` characters: three quarters from `digest`, and a marker that identifies Evenkeel's checksums. */
function withMarker(digest: string, length: number): string {
  const body = digest.slice(0, Math.floor(length * 0.75));
  return (body + hash("sha256", `evenkeel ${body}`)).slice(0, length);
}

function hasMarker(checksum: string): boolean {
  return checksum === withMarker(checksum, checksum.length);
}
