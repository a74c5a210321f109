// A rollout trigger is a random value or a timestamp in the metadata of a Pod template, such as
// `rollme: {{ randAlphaNum 5 }}`. Helm restarts those Pods on every upgrade. Here the value is regenerated when another
// object of the chart changes, so that an unchanged program stays a no-op.
import { hash } from "node:crypto";
import { formatObjectRef, getAnnotation, getGroupKind, getObjectRef } from "../../kinds/object.ts";
import { isDeepEqual, type JsonObject } from "../../util/json.ts";
import { getAt, withAt } from "../../util/path.ts";
import type { MergedRender } from "./checksums.ts";
import {
  type GeneratedField,
  getFieldValue,
  isChecksumField,
  pairObjects,
  toScalarString,
} from "./generated-fields.ts";
import { findDigestAlgorithm, isPlaceholderDigest } from "./random-values.ts";
import { deriveScryptHash } from "./salted-hashes.ts";
import type { GeneratedSegment } from "./segments.ts";

/**
 * On the workload, a digest of the chart's other objects when its triggers were last generated. It is written together
 * with them, so an update that stops before the workload still leads to a rollout in the next one.
 */
const DIGEST_ANNOTATION = "pulumi.com/rolloutDigest";
const DIGEST_LENGTH = 32;
const POD_METADATA_PATH = /(?:(?:template\.metadata|podMetadata)\.(?:annotations|labels)|podAnnotations)$/;
/** Shorter random values are equal by coincidence, so their placeholders are compared instead. */
const MIN_DISTINCTIVE_LENGTH = 5;

export interface RolloutRenders {
  actual: readonly JsonObject[];
  /** Without `lookup`, so it also shows the generated values that the chart itself preserves. In any order. */
  deterministic: readonly JsonObject[];
  /** The objects of both renders that are hooks or come from `crds/`. They neither have nor cause rollouts. */
  auxiliaryObjects: ReadonlySet<JsonObject>;
  /** In a Release, a random annotation does not rerun a Job. */
  isRelease: boolean;
}

/** Returns the generated fields in Pod metadata whose values the chart uses nowhere else. */
export function findRolloutTriggers(generated: readonly GeneratedField[], renders: RolloutRenders): GeneratedField[] {
  const isInPodMetadata = ({ path }: GeneratedField): boolean => POD_METADATA_PATH.test(path.slice(0, -1).join("."));
  const otherSegments = generated
    .filter((field) => !isInPodMetadata(field))
    .flatMap(({ generatedSegments }) => generatedSegments);
  const isTriggerSegment = (segment: GeneratedSegment, field: GeneratedField): boolean => {
    if (segment.kind === "time") return true;
    const isRandom =
      segment.kind === "random" ||
      segment.kind === "number" ||
      (isChecksumField(field) && isPlaceholderDigest(segment.placeholder));
    return isRandom && !otherSegments.some((other) => sharesValue(segment, other));
  };
  return generated.filter(
    (field) =>
      isInPodMetadata(field) &&
      !renders.auxiliaryObjects.has(field.object) &&
      !(renders.isRelease && getGroupKind(getObjectRef(field.object)) === "Job.batch") &&
      field.generatedSegments.length > 0 &&
      field.generatedSegments.every((segment) => isTriggerSegment(segment, field)),
  );
}

function sharesValue(segment: GeneratedSegment, other: GeneratedSegment): boolean {
  const [value, otherValue] = [segment.value, other.value];
  if (segment.kind === "digest") return value === otherValue || findDigestAlgorithm(value, otherValue) !== undefined;
  if (segment.kind !== other.kind) return false;
  if (segment.kind === "number" || Math.min(value.length, otherValue.length) < MIN_DISTINCTIVE_LENGTH) {
    return segment.placeholder === other.placeholder;
  }
  return value.includes(otherValue) || otherValue.includes(value);
}

/** Returns `render.objects` with the `triggers` that are due regenerated, and with each workload's digest. */
export async function applyRolloutTriggers(
  triggers: GeneratedField[],
  renders: RolloutRenders,
  render: MergedRender,
): Promise<JsonObject[]> {
  const { deployed, generated } = render;
  const objects = [...render.objects];
  // The digest does not cover renewed values or the results of `lookup`.
  const replacedFields = generated.filter((field) => {
    if (renders.auxiliaryObjects.has(field.object) || triggers.includes(field) || isChecksumField(field)) return false;
    const deployedValue = toScalarString(deployed.getValue(field));
    return deployedValue !== undefined && deployedValue !== toScalarString(getFieldValue(objects, field));
  });
  for (const [index, fields] of Map.groupBy(triggers, (field) => field.objectIndex)) {
    const deployedWorkload = deployed.getObject(index);
    const deployedDigest = deployedWorkload && getAnnotation(deployedWorkload, DIGEST_ANNOTATION);
    const digest = await computeDigest(index, renders);
    // Without a digest only ConfigMaps and Secrets can be compared, because the API server normalizes other kinds.
    const isDue =
      deployedWorkload !== undefined &&
      (replacedFields.some(({ objectIndex }) => objectIndex !== index) ||
        (deployedDigest === undefined
          ? await deployed.changesConfigMapOrSecret(render.objects, renders.auxiliaryObjects)
          : deployedDigest !== digest));
    let workload = objects[index] ?? {};
    for (const field of fields) {
      const checksum = isChecksumField(field) ? String(field.actualValue) : undefined;
      const deployedValue = toScalarString(deployed.getValue(field));
      if (isDue) {
        // The chart's own checksum may be a fast hash of a password that it looked up.
        const slowHash = checksum && (await deriveScryptHash(checksum, digest)).repeat(2).slice(0, checksum.length);
        workload = withAt(workload, field.path, slowHash ?? field.actualValue);
      } else if (checksum && checksum.length === deployedValue?.length) {
        // Other triggers are already preserved, as random values and timestamps.
        workload = withAt(workload, field.path, deployedValue);
      }
    }
    // Adding the digest to an unchanged workload would make a switch from the Go provider an update.
    const needsDigest = isDue || deployedDigest !== undefined || deployedWorkload === undefined;
    objects[index] = needsDigest ? withDigest(workload, digest) : workload;
  }
  return objects;
}

/** Returns `inputs` with the digest that `workload` has, or without one if it has none. */
export function copyRolloutDigest(workload: JsonObject, inputs: JsonObject): JsonObject {
  const digest = getAnnotation(workload, DIGEST_ANNOTATION);
  const result = withDigest(inputs, digest);
  const path = ["metadata", "annotations"];
  const hasEmptyAnnotations = result !== inputs && isDeepEqual(getAt(result, ...path), {});
  return hasEmptyAnnotations ? withAt(result, path, undefined) : result;
}

function withDigest(workload: JsonObject, digest: string | undefined): JsonObject {
  return withAt(workload, ["metadata", "annotations", DIGEST_ANNOTATION], digest);
}

/** Hashes the objects other than the workload at `index`. They hold the user's secrets, hence the slow hash. */
async function computeDigest(index: number, renders: RolloutRenders): Promise<string> {
  const { actual, deterministic, auxiliaryObjects } = renders;
  const workload = pairObjects(actual, deterministic)[index];
  const objectDigests = deterministic
    .filter((object) => object !== workload && !auxiliaryObjects.has(object))
    .map((object) => hash("sha256", JSON.stringify(object)));
  const digest = await deriveScryptHash(objectDigests.sort().join(), formatObjectRef(getObjectRef(workload ?? {})));
  return digest.slice(0, DIGEST_LENGTH);
}
