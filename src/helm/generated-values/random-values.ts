import { hash } from "node:crypto";
import { isConfigMapOrSecret } from "../../kinds/config-maps-and-secrets.ts";
import type { JsonObject } from "../../util/json.ts";
import { getAt } from "../../util/path.ts";
import { findReferencedIndexes } from "./deployed-objects.ts";
import { extractSegmentValues } from "./extract-segments.ts";
import { pairObjects, toScalarString } from "./generated-fields.ts";
import { decodeDeployed, type GeneratedValue, type MergeState } from "./merge-state.ts";
import { ALPHANUMERIC_PLACEHOLDER, KEY_PLACEHOLDER, PRINTABLE_PLACEHOLDER, UUID_PLACEHOLDER } from "./stubs.ts";

/** Shorter values can be equal, or contain one another, by coincidence. */
const MIN_DISTINCTIVE_LENGTH = 6;
const MAX_HASHED_PLACEHOLDER_LENGTH = 256;
const DIGEST_ALGORITHMS = ["sha256", "sha1", "sha512"];

/** Preserves passwords, tokens, numbers and what is derived only from them. Returns the values it cannot preserve. */
export function preserveRandomValues(state: MergeState): GeneratedValue[] {
  const randomValues = state.getValues("random", "number");
  const undeployed = randomValues.filter((value) => !value.shouldRenew && !preserveValue(value, state));
  const preserved = randomValues
    .map(({ newValue, occurrences }) => ({ newValue, finalValue: state.getFinalValue(occurrences[0]) }))
    .filter(({ newValue, finalValue }) => newValue !== finalValue && newValue.length >= MIN_DISTINCTIVE_LENGTH);
  const substitutePreserved = (text: string): string =>
    preserved.reduce((result, { newValue, finalValue }) => result.replaceAll(newValue, () => finalValue), text);
  // A new field may hold a substring of a preserved value, or several preserved values.
  for (const { newValue: text, occurrences } of undeployed) {
    const whole = text.length >= MIN_DISTINCTIVE_LENGTH && preserved.find(({ newValue }) => newValue.includes(text));
    const value = whole
      ? whole.finalValue.substr(whole.newValue.indexOf(text), text.length)
      : substitutePreserved(text);
    state.setValue(occurrences, value);
  }
  const unexplained = state.getValues("unexplained");
  for (const { newValue, occurrences } of unexplained) state.setValue(occurrences, substitutePreserved(newValue));
  return [...unexplained, ...state.getValues("digest").filter((digest) => !preserveDigest(digest, state))];
}

/** Returns whether a deployed value was found for the first occurrence. */
function preserveValue({ occurrences, newValue, deployedValue }: GeneratedValue, state: MergeState): boolean {
  for (const occurrence of occurrences) {
    const value = (newValue.length < MIN_DISTINCTIVE_LENGTH && decodeDeployed(occurrence)) || deployedValue;
    const isAboveRange =
      occurrence.segment.kind === "number" && Number(value) >= Number(occurrence.segment.placeholder);
    if (value !== undefined && !isAboveRange) state.setValue([occurrence], value);
  }
  return state.replacements.has(occurrences[0].segment);
}

/** Recomputes the digest of a rendered value, or preserves one of purely random input. Otherwise returns false. */
function preserveDigest(digest: GeneratedValue, state: MergeState): boolean {
  for (const { newValue, occurrences } of state.getValues("random", "number")) {
    const algorithm = findDigestAlgorithm(digest.newValue, newValue);
    if (!algorithm) continue;
    const finalDigest = hash(algorithm, state.getFinalValue(occurrences[0]));
    state.setValue(digest.occurrences, finalDigest.slice(0, digest.newValue.length));
    return true;
  }
  if (!isPlaceholderDigest(digest.placeholder)) return false;
  if (!digest.shouldRenew) preserveValue(digest, state);
  return true;
}

/** Returns the algorithm by which `digest` is the hash of `input`, or a prefix of that hash. */
export function findDigestAlgorithm(digest: string, input: string): string | undefined {
  return DIGEST_ALGORITHMS.find((algorithm) => hash(algorithm, input).startsWith(digest));
}

let placeholderDigests: string[] | undefined;

/** Returns whether `digest` is the hash of a placeholder alone, or a prefix of that hash. */
export function isPlaceholderDigest(digest: string): boolean {
  placeholderDigests ??= [ALPHANUMERIC_PLACEHOLDER, PRINTABLE_PLACEHOLDER]
    .flatMap((character) => Array.from({ length: MAX_HASHED_PLACEHOLDER_LENGTH }, (_, i) => character.repeat(i + 1)))
    .concat(KEY_PLACEHOLDER, UUID_PLACEHOLDER)
    .flatMap((placeholder) => DIGEST_ALGORITHMS.map((algorithm) => hash(algorithm, placeholder)));
  return placeholderDigests.some((fullDigest) => fullDigest.startsWith(digest));
}

/** Replaces each deployed result of `randInt` that is below the function's lower bound with the new value. */
export async function renewNumbersBelowRange(
  state: MergeState,
  actual: readonly JsonObject[],
  renderLowerBounds: () => Promise<readonly JsonObject[]>,
): Promise<void> {
  for (const value of state.getValues("number")) {
    for (const occurrence of value.occurrences) {
      const { field, segment, deployedText } = occurrence;
      // A number that is at least the new value is not below the bound, which saves the render.
      if (deployedText === undefined || Number(deployedText) >= Number(value.newValue)) continue;
      const object = pairObjects(actual, await renderLowerBounds())[field.objectIndex];
      const lowerBounds = extractSegmentValues(field.segments, toScalarString(getAt(object, ...field.path)) ?? "");
      if (Number(deployedText) < Number(lowerBounds.get(segment)))
        occurrence.deployedText = value.deployedValue = value.newValue;
    }
  }
}

/** Preserves each timestamp unless the data changes in its ConfigMap or Secret, or in one that its workload uses. */
export async function preserveTimestamps(state: MergeState, actual: readonly JsonObject[]): Promise<void> {
  const timestamps = state.getValues("time").filter((value) => value.deployedValue !== undefined && !value.shouldRenew);
  if (timestamps.length === 0) return;
  for (const { occurrences, deployedValue = "" } of timestamps) state.setValue(occurrences, deployedValue);
  // A timestamp in a ConfigMap or Secret changes only if that object has another change, so one pass suffices.
  const objects = state.applyTo(actual);
  const renewIfDataChanges = async ({ occurrences: [{ field, segment }] }: GeneratedValue): Promise<void> => {
    const indexes = isConfigMapOrSecret(field.object)
      ? [field.objectIndex]
      : findReferencedIndexes(field.object, objects);
    await state.deployed.load(indexes);
    if (indexes.some((index) => state.deployed.changesData(objects, index))) state.replacements.delete(segment);
  };
  await Promise.all(timestamps.map(renewIfDataChanges));
}
