import { SecretSet } from "../../secrets/secret-set.ts";
import { isDeepEqual, type JsonObject } from "../../util/json.ts";
import { forEachLeaf, formatPath, getAt } from "../../util/path.ts";
import { getCertificateProblem } from "./certificates.ts";
import type { MergedRender } from "./checksums.ts";
import { formatGeneratedField, type GeneratedField, getFieldValue, toScalarString } from "./generated-fields.ts";
import { createWarning, type MergeState, type Warning } from "./merge-state.ts";
import { RENEW_ENV_VAR } from "./renewal.ts";

/** Warns of each new random value that replaces a deployed field from which no value could be extracted. */
export function getUnmatchedValueWarnings(state: MergeState): Warning[] {
  return state.getValues("random").flatMap(({ shouldRenew, deployedValue, newValue, occurrences }) => {
    if (shouldRenew || deployedValue !== undefined || state.getFinalValue(occurrences[0]) !== newValue) return [];
    const field = occurrences.find((occurrence) => state.deployed.getValue(occurrence.field) !== undefined)?.field;
    if (!field) return [];
    const summary = `${formatGeneratedField(field)} gets a newly generated value: the deployed field has no value of that length and alphabet.`;
    return createWarning(field, summary, "To preserve the deployed value, set it in the chart's values.");
  });
}

/** Warns if `field`, which cannot be preserved, differs from its deployed value. */
export function getUnstableFieldWarnings(field: GeneratedField, { objects, deployed }: MergedRender): Warning[] {
  const deployedValue = deployed.getValue(field);
  if (deployedValue === undefined || isDeepEqual(deployedValue, getFieldValue(objects, field))) return [];
  const summary = `${formatGeneratedField(field)} differs in each render, and cannot be preserved.`;
  const cause = field.generatedSegments.some(({ kind }) => kind === "digest" || kind === "saltedHash")
    ? "The chart hashes a random value together with other input, so preserving the hash could hide a change."
    : "The likely cause is map order (keys or values without sortAlpha), or a computation on the time or a random value.";
  return [createWarning(field, summary, cause, "To make it constant, set it in the chart's values.")];
}

/** Warns if the chart's `lookup` preserves an outdated certificate in `field`, or overrides one of `values`. */
export function getLookupWarnings(field: GeneratedField, values: JsonObject): Warning[] {
  const label = formatGeneratedField(field);
  const problem = field.generatedSegments.map(getCertificateProblem).find(Boolean);
  if (problem) {
    const hint = `To renew it, run with ${RENEW_ENV_VAR}=${getAt(field.object, "metadata", "name")}.`;
    return [createWarning(field, `${label} ${problem}, but the chart's lookup reuses the deployed value.`, hint)];
  }
  if (!field.generatedSegments.some(({ kind }) => kind === "unexplained")) return [];
  const [withLookup = "", withoutLookup = ""] = [field.actualValue, field.deterministicValue].map(toScalarString);
  const ignoredPaths: string[] = [];
  forEachLeaf(values, (leaf, path) => {
    const value = new SecretSet([toScalarString(leaf) ?? ""]);
    if (value.occursIn(withoutLookup) && !value.occursIn(withLookup)) ignoredPaths.push(formatPath(path));
  });
  if (ignoredPaths.length === 0) return [];
  const summary = `The value of ${ignoredPaths.join(" or ")} does not reach ${label}: the chart's lookup reuses the deployed value.`;
  const hint = "To apply it, change or delete that field on the cluster, as the chart's own documentation describes.";
  return [createWarning(field, summary, hint)];
}
