import { redactor } from "../../secrets/secret-set.ts";
import { deduplicateBy } from "../../util/collections.ts";
import { isDeepEqual, type JsonObject } from "../../util/json.ts";
import { UNKNOWN } from "../../util/properties.ts";
import { preserveCertificates } from "./certificates.ts";
import { isChecksumCurrent, resolveChecksum } from "./checksums.ts";
import { preserveCiphertexts } from "./ciphertexts.ts";
import { DeployedObjects, type ReadDeployed } from "./deployed-objects.ts";
import {
  findGeneratedFields,
  formatGeneratedField,
  type GeneratedField,
  getFieldKey,
  getSecretValues,
  isChecksumField,
  isSecretField,
} from "./generated-fields.ts";
import {
  createWarning,
  decodeDeployed,
  type GeneratedValue,
  listFields,
  MergeState,
  type Warning,
  withFieldValues,
} from "./merge-state.ts";
import { findNewValues, type NewValue } from "./new-values.ts";
import {
  findDigestAlgorithm,
  preserveRandomValues,
  preserveTimestamps,
  renewNumbersBelowRange,
} from "./random-values.ts";
import { findRenewal } from "./renewal.ts";
import { applyRolloutTriggers, findRolloutTriggers, type RolloutRenders } from "./rollout-triggers.ts";
import { getHashInput, preserveSaltedHashes } from "./salted-hashes.ts";
import { getPlaceholderCipherInputs } from "./stubs.ts";
import { discardSuppliedValues } from "./supplied-values.ts";
import { getLookupWarnings, getUnmatchedValueWarnings, getUnstableFieldWarnings } from "./warnings.ts";

export interface Renders extends RolloutRenders {
  /** Set if the actual render could use `lookup`. Called only if that render differs from what is deployed. */
  renderDeterministicWithLookup: (() => Promise<readonly JsonObject[]>) | undefined;
  renderLowerBounds: () => Promise<readonly JsonObject[]>;
  values: JsonObject;
  /** The objects that are known not to become resources, and so are never checked. */
  unregisteredIndexes: ReadonlySet<number>;
}

export interface MergeResult {
  /** The actual render in its order, with the preserved values. */
  objects: JsonObject[];
  fields: GeneratedField[];
  secretFields: GeneratedField[];
  rolloutTriggers: GeneratedField[];
  newValues: NewValue[];
  /** Each `field` whose deployed value is overwritten because `source` is not deployed, or has another value. */
  overwrites: { field: GeneratedField; source: GeneratedField }[];
  warnings: Warning[];
  /** The user renews a value that the chart's `lookup` preserves, which requires a render without `lookup`. */
  renewsLookupValue: boolean;
}

/**
 * Merges the deployed generated values into `renders.actual`, and adds the secret ones to the redactor.
 * Throws `GeneratedValueUnreadable` if `read` fails.
 */
export async function mergeGeneratedValues(renders: Renders, read: ReadDeployed): Promise<MergeResult> {
  const { actual, values } = renders;
  const { fields: generated, nameFields } = findPreservableFields(actual, renders.deterministic);
  const deployed = new DeployedObjects(actual, read);
  await deployed.load(generated.map(({ objectIndex }) => objectIndex));
  const volatileFields = await findVolatileFields(renders, generated, deployed);
  await deployed.load(volatileFields.map(({ objectIndex }) => objectIndex));
  const lookupFields = excludeFields(generated, volatileFields);
  const fields = [...volatileFields, ...lookupFields];
  const checksumFields = fields.filter(isChecksumField);
  const renewal = await findRenewal(excludeFields(fields, checksumFields), deployed);

  const valueFields = excludeFields(volatileFields, checksumFields);
  const state = new MergeState(valueFields, deployed, (field) => renewal.fields.has(field));
  await discardSuppliedValues(state);
  await renewNumbersBelowRange(state, actual, renders.renderLowerBounds);
  const unstableValues = [
    ...preserveRandomValues(state),
    ...(await preserveSaltedHashes(state)),
    ...preserveCiphertexts(state),
  ];
  preserveCertificates(state, actual, values);
  await preserveTimestamps(state, actual);

  const render = { objects: state.applyTo(actual), generated, deployed };
  const checksums = await Promise.all(
    checksumFields.map((field) => resolveChecksum(field, volatileFields.includes(field), render)),
  );
  render.objects = withFieldValues(render.objects, checksumFields, (_, index) => checksums[index] ?? "");
  const rolloutTriggers = findRolloutTriggers(generated, renders);
  render.objects = await applyRolloutTriggers(rolloutTriggers, renders, render);

  const unstableFields = [
    ...listFields(unstableValues),
    ...valueFields.filter(({ segments }) => segments.length === 0),
  ];
  const randomName = "is different in each render, so each update creates a new object.";
  return {
    objects: render.objects,
    fields,
    secretFields: redactSecrets(render.objects, excludeFields([...generated, ...volatileFields], rolloutTriggers)),
    rolloutTriggers,
    newValues: findNewValues(state, { checksumFields, rolloutTriggers }, render),
    overwrites: findOverwrites(state),
    warnings: [
      ...renewal.warnings,
      ...nameFields.map((field) => createWarning(field, `${formatGeneratedField(field)} ${randomName}`)),
      ...state.warnings,
      ...getUnmatchedValueWarnings(state),
      ...unstableFields.flatMap((field) => getUnstableFieldWarnings(field, render)),
      ...lookupFields.flatMap((field) => getLookupWarnings(field, values)),
    ],
    renewsLookupValue: lookupFields.some((field) => renewal.fields.has(field)),
  };
}

/** Returns the actual render with each generated value unknown, for a preview that cannot read the deployed objects. */
export function withGeneratedUnknown({ actual, deterministic }: Renders): MergeResult {
  const fields = findPreservableFields(actual, deterministic).fields.filter(({ segments }) => segments.length > 0);
  const objects = withFieldValues(actual, fields, () => UNKNOWN);
  const noDecisions = {
    rolloutTriggers: [],
    newValues: [],
    overwrites: [],
    warnings: [],
    renewsLookupValue: false,
  };
  return { objects, fields, secretFields: redactSecrets(actual, fields), ...noDecisions };
}

/** Returns the fields that random functions set in this render, as opposed to the chart's `lookup`. */
async function findVolatileFields(renders: Renders, generated: GeneratedField[], deployed: DeployedObjects) {
  const { actual, renderDeterministicWithLookup } = renders;
  if (!renderDeterministicWithLookup) return generated;
  const isDeployed = async (field: GeneratedField): Promise<boolean> =>
    isDeepEqual(field.actualValue, deployed.getValue(field)) ||
    (isChecksumField(field) && isChecksumCurrent(field, { objects: actual, generated, deployed }));
  if ((await Promise.all(generated.map(isDeployed))).every(Boolean)) return [];
  return findPreservableFields(actual, await renderDeterministicWithLookup()).fields;
}

/** Excludes values that are part of an object's name: they are not secret, and the deployed object cannot be found. */
function findPreservableFields(actual: readonly JsonObject[], deterministic: readonly JsonObject[]) {
  const allFields = findGeneratedFields(actual, deterministic);
  const nameFields = allFields.filter(
    ({ path, generatedSegments }) =>
      path.join(".") === "metadata.name" && generatedSegments.some(({ kind }) => kind !== "unexplained"),
  );
  const nameTexts = new Set(nameFields.flatMap(({ generatedSegments }) => generatedSegments.map(({ text }) => text)));
  const fields = allFields.filter(
    ({ generatedSegments }) =>
      generatedSegments.length === 0 || generatedSegments.some(({ text }) => !nameTexts.has(text)),
  );
  return { fields, nameFields };
}

function findOverwrites(state: MergeState): MergeResult["overwrites"] {
  const values = state
    .getValues("random", "number", "pem", "saltedHash", "ciphertext", "digest")
    .filter((value) => !value.shouldRenew);
  const missingValues = values.filter(({ deployedValue }) => deployedValue === undefined);
  return values.flatMap((value) =>
    value.occurrences.flatMap((occurrence) => {
      const oldValue = decodeDeployed(occurrence);
      if (oldValue === undefined || oldValue === state.getFinalValue(occurrence)) return [];
      const sources = listFields(missingValues.filter((other) => mayDependOn(value, other)));
      const preferred = value.occurrences.find(({ deployedText }) => deployedText);
      if (preferred && oldValue !== value.deployedValue) sources.push(preferred.field);
      return sources.map((source) => ({ field: occurrence.field, source }));
    }),
  );
}

/** Returns whether regenerating `other` may change `value`. */
function mayDependOn(value: GeneratedValue, other: GeneratedValue): boolean {
  if (value.kind === "saltedHash") return other.kind === "random" && getHashInput(value).includes(other.placeholder);
  if (value.kind === "ciphertext") {
    const inputs = Object.values(getPlaceholderCipherInputs(value.placeholder));
    return other.kind === "random" && inputs.some((input) => input.includes(other.placeholder));
  }
  if (value.kind === "digest") return findDigestAlgorithm(value.newValue, other.newValue) !== undefined;
  return value.kind === "pem" && other.kind === "pem";
}

/** Compares by key, since `fields` and `excluded` may come from different deterministic renders. */
export function excludeFields(fields: GeneratedField[], excluded: GeneratedField[]): GeneratedField[] {
  const excludedKeys = new Set(excluded.map(getFieldKey));
  return fields.filter((field) => !excludedKeys.has(getFieldKey(field)));
}

/** Adds the generated secrets in `fields` to the redactor, and returns the fields that hold them. */
function redactSecrets(objects: readonly JsonObject[], fields: readonly GeneratedField[]): GeneratedField[] {
  const secretFields = deduplicateBy(fields.filter(isSecretField), getFieldKey);
  for (const secret of secretFields.flatMap((field) => getSecretValues(objects, field))) redactor.add(secret);
  return secretFields;
}
