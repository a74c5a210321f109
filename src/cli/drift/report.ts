// The drift report, without secrets. It is the JSON output of the command, and docs/drift.md describes its keys.

import pLimit from "p-limit";
import type { MaskedChange } from "../../diff/masked-change.ts";
import { formatObjectRef, type ObjectRef } from "../../kinds/object.ts";
import { redactor } from "../../secrets/secret-set.ts";
import { deduplicateBy } from "../../util/collections.ts";
import { type Comparison, type FieldComparison, getOtherManagers } from "./comparison.ts";
import { findHealthProblem, type HealthProblem } from "./health.ts";
import { createMasker, registerObjectSecrets } from "./redaction.ts";

const REPORT_VERSION = 1;
const MAX_CONCURRENT_DIAGNOSES = 16;
const CATEGORIES = { drifted: "declared", ownedByControllers: "controller", addedManually: "added" } as const;

/** A field that differs from the last update. `before` is the declared value, and `after` the live one. */
export interface DriftedField extends MaskedChange {
  /** `controller` and `added` are drift only with `--strict`. */
  category: "declared" | "controller" | "added";
  drift: boolean;
  managers: { name: string; time: string | undefined }[];
}

/** An object or a Helm release that differs from the last update, is unhealthy, or could not be checked. */
export interface ObjectReport extends ObjectRef, Pick<Comparison, "urn" | "event"> {
  drift: boolean;
  message: string | undefined;
  fields: DriftedField[];
  health: HealthProblem | undefined;
  error: { code: string; message: string } | undefined;
}

/** The result of `evenkeel drift`. `objects` omits those that are unchanged and healthy. */
export interface DriftReport {
  version: number;
  stack: string;
  strict: boolean;
  /** `rendered` counts the resources of providers in render mode, which are not on a cluster and not in `total`. */
  summary: Record<"total" | "drifted" | "unhealthy" | "unchecked" | "rendered", number>;
  objects: ObjectReport[];
}

/** Returns the report of `comparisons`, with the health of their objects. */
export async function buildReport(
  comparisons: readonly Comparison[],
  { stack, strict, renderedCount }: Pick<DriftReport, "stack" | "strict"> & { renderedCount: number },
): Promise<DriftReport> {
  // One object may contain the secret of another.
  for (const { fields } of comparisons) if (fields) registerObjectSecrets(fields);
  const reports = await pLimit(MAX_CONCURRENT_DIAGNOSES).map(comparisons, (it) => buildObjectReport(it, strict));
  const countReports = (key: "drift" | "health" | "error"): number => reports.filter((report) => report[key]).length;
  const summary = {
    total: reports.length,
    drifted: countReports("drift"),
    unhealthy: countReports("health"),
    unchecked: countReports("error"),
    rendered: renderedCount,
  };
  const objects = reports.filter(({ drift, fields, health, error }) => drift || fields.length > 0 || health || error);
  // The order of the state changes between updates.
  objects.sort((a, b) => formatObjectRef(a).localeCompare(formatObjectRef(b), "en"));
  return { version: REPORT_VERSION, stack, strict, summary, objects };
}

async function buildObjectReport(comparison: Comparison, strict: boolean): Promise<ObjectReport> {
  const { ref, urn, event, message, error } = comparison;
  const fields = comparison.fields?.differences.length ? listFields(comparison.fields, strict) : [];
  return {
    apiVersion: ref.apiVersion,
    kind: ref.kind,
    namespace: ref.namespace && redactor.mask(ref.namespace),
    name: redactor.mask(ref.name),
    urn: redactor.mask(urn),
    drift: event !== undefined || fields.some(({ drift }) => drift),
    event,
    message,
    fields,
    health: comparison.fields?.ownsObject ? await findHealthProblem(comparison.fields) : undefined,
    error: error && { code: error.code, message: redactor.mask(error.message) },
  };
}

function listFields(comparison: FieldComparison, strict: boolean): DriftedField[] {
  const maskDifference = createMasker(comparison);
  const fields = comparison.differences.flatMap((difference) => {
    const category = CATEGORIES[difference.category];
    const drift = strict || category === "declared";
    const managers = getOtherManagers(difference, comparison.classifier).map(({ name, time }) => ({
      name: redactor.mask(name),
      time,
    }));
    return maskDifference(difference).map((change) => ({ ...change, category, drift, managers }));
  });
  // The changes inside a secret map are all equal, and their number would show its size.
  return deduplicateBy(fields, (field) => JSON.stringify(field));
}
