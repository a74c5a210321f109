// A password that the user supplied can have the length and alphabet of a generated one. So that it is not preserved
// after its removal from the values, the deployed object lists fingerprints of the supplied values in it. A value that
// is not listed counts as generated, so missing information never regenerates a password.
import { hash } from "node:crypto";
import { isSecret } from "../../kinds/config-maps-and-secrets.ts";
import { getAnnotation, getObjectRef } from "../../kinds/object.ts";
import { isCredentialKey } from "../../secrets/secret-set.ts";
import type { Json, JsonObject } from "../../util/json.ts";
import { forEachLeaf, type Path } from "../../util/path.ts";
import { findPemBlocks, fromBase64 } from "./encodings.ts";
import { findGeneratedFields, formatGeneratedField, toScalarString } from "./generated-fields.ts";
import { createWarning, decodeDeployed, type MergeState, type Occurrence } from "./merge-state.ts";
import { deriveScryptHash, getHashInput, hasRandomInput } from "./salted-hashes.ts";

export const SUPPLIED_VALUES_ANNOTATION = "pulumi.com/suppliedValues";
const FINGERPRINT_LENGTH = 12;
/** Per object. Each fingerprint costs a slow hash. */
const MAX_FINGERPRINT_COUNT = 32;
const MIN_VALUE_LENGTH = 4;
const SINGLE_WORD = /^[!-~]+$/;

/** A scalar of the user's values that may override a generated value. */
type Candidate = { path: Path; value: string };

export type ValueSources = { supplied: string[]; generated: Set<string> };

/** Returns the scalars that have a credential's key, then those that occur in a Secret among `objects`. */
export function findCandidates(values: JsonObject, objects: readonly JsonObject[]): Candidate[] {
  const secretData = objects.filter(isSecret).flatMap((secret) => [secret.data ?? {}, secret.stringData ?? {}]);
  const secretContent = toSearchableText(secretData);
  const [byKey, byContent]: [Candidate[], Candidate[]] = [[], []];
  forEachLeaf(values, (leaf, path) => {
    const value = toScalarString(leaf) ?? "";
    if (value.length < MIN_VALUE_LENGTH) return;
    if (isCredentialKey(path.at(-1))) byKey.push({ path: [...path], value });
    else if (secretContent.includes(value)) byContent.push({ path: [...path], value });
  });
  return [...byKey, ...byContent];
}

/** Returns the supplied and the generated values in `objects`. `deterministic` is rendered from the same values. */
export function classifyValues(
  candidates: readonly Candidate[],
  objects: readonly JsonObject[],
  deterministic: readonly JsonObject[],
): ValueSources {
  const segments = findGeneratedFields(objects, deterministic).flatMap(({ generatedSegments }) => generatedSegments);
  const saltedHashes = segments.filter(({ kind }) => kind === "saltedHash");
  const deterministicContent = candidates.length > 0 ? toSearchableText([...deterministic]) : "";
  const supplied = candidates.flatMap(({ value }) => {
    const derived = [fromBase64(value) ?? "", hash("sha256", value), hash("sha1", value)];
    const words = [value, ...derived].filter((text) => text.length >= MIN_VALUE_LENGTH && SINGLE_WORD.test(text));
    return [
      ...[...words, ...findPemBlocks(value)].filter((text) => deterministicContent.includes(text)),
      ...saltedHashes.filter((segment) => getHashInput(segment) === value).map(({ text }) => text),
    ];
  });
  const generated = segments.filter(({ kind }) => kind !== "saltedHash").map(({ value }) => value);
  return { supplied, generated: new Set(generated) };
}

/**
 * Returns the value of `SUPPLIED_VALUES_ANNOTATION` for `object`, or `undefined` if it holds no supplied value. A
 * generated value is never listed, even if the program also passes it to a chart.
 */
export async function fingerprintSuppliedValues(
  object: JsonObject,
  sources: readonly ValueSources[],
): Promise<string | undefined> {
  const supplied = new Set(sources.flatMap((source) => source.supplied));
  if (supplied.size === 0) return undefined;
  const content = toSearchableText(object);
  const values = supplied
    .values()
    .filter((value) => content.includes(value) && !sources.some(({ generated }) => generated.has(value)))
    .take(MAX_FINGERPRINT_COUNT);
  const fingerprints = await Promise.all(values.map((value) => computeFingerprint(value, object)));
  return fingerprints.sort().join() || undefined;
}

/** Discards the deployed values that the user supplied, and renews each generated value that has no other. */
export async function discardSuppliedValues({ values, deployed, warnings }: MergeState): Promise<void> {
  for (const value of values) {
    const isSupplied = await Promise.all(
      value.occurrences.map((occurrence) =>
        isSuppliedValue(occurrence, deployed.getObject(occurrence.field.objectIndex)),
      ),
    );
    const supplied = value.occurrences.filter((_, index) => isSupplied[index]);
    if (!supplied[0]) continue;
    for (const occurrence of supplied) occurrence.deployedText = undefined;
    value.deployedValue = value.occurrences.map(decodeDeployed).find(Boolean);
    if (value.deployedValue) continue;
    value.shouldRenew = true;
    const summary = `${formatGeneratedField(supplied[0].field)} is regenerated, because its deployed value was removed from the chart's values.`;
    const hint = "To retain that value, set it in the chart's values again before the update.";
    warnings.push(createWarning(supplied[0].field, summary, hint));
  }
}

async function isSuppliedValue(
  { segment, deployedText }: Occurrence,
  object: JsonObject | undefined,
): Promise<boolean> {
  const fingerprints = object && getAnnotation(object, SUPPLIED_VALUES_ANNOTATION);
  if (!fingerprints || deployedText === undefined || ["time", "unexplained"].includes(segment.kind)) return false;
  // A salted hash is verified against its input, unless that is random.
  if (segment.kind === "saltedHash" && !hasRandomInput(segment)) return false;
  return fingerprints.split(",").includes(await computeFingerprint(segment.encoding.decode(deployedText), object));
}

async function computeFingerprint(value: string, object: JsonObject): Promise<string> {
  const { kind, name } = getObjectRef(object);
  return (await deriveScryptHash(value, `${SUPPLIED_VALUES_ANNOTATION} ${kind} ${name}`)).slice(0, FINGERPRINT_LENGTH);
}

/** Joins every scalar of `root`, its base64-decoded forms, and every PEM block without its indentation. */
function toSearchableText(root: Json): string {
  const texts = [...findPemBlocks(root)];
  forEachLeaf(root, (leaf) => {
    for (let text = toScalarString(leaf); text; text = fromBase64(text)) texts.push(text);
  });
  return texts.join("\0");
}
