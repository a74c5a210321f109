import { getBuiltInKind } from "../kinds/built-in.ts";
import { formatObject, formatObjectRef, getAnnotation, getObjectRef } from "../kinds/object.ts";
import type { Call } from "../pulumi/call.ts";
import { type FieldError, findTypeErrors, findUnknownFields, type UnknownField } from "../schema/field-errors.ts";
import type { Schema } from "../schema/schema.ts";
import type { JsonObject } from "../util/json.ts";
import { formatPath, withAt } from "../util/path.ts";
import { formatMessage, ProviderError } from "../util/provider-error.ts";
import { parseUrn } from "../util/urn.ts";
import type { SchemaRegistry } from "./schema-registry.ts";
import type { Settings } from "./settings.ts";

const ALLOW_ANNOTATION = "pulumi.com/allowUnknownFields";

export interface SchemaViolations {
  errors: FieldError[];
  /** The fields that the API server would prune. */
  unknownFields: UnknownField[];
  /** The CRD's rules that cannot be evaluated locally. */
  unchecked: string[];
}

/** Whether an unknown field in `object` is only a warning, as it is in a chart's output, which the user cannot edit. */
export function allowsUnknownFields(object: JsonObject, urn: string, settings: Settings): boolean {
  const { parentTypes, type } = parseUrn(urn);
  const isFromChart = [type, parentTypes.at(-1)].some((token) => token?.startsWith("kubernetes:helm.sh/"));
  return isFromChart || settings.allowUnknownFields || getAnnotation(object, ALLOW_ANNOTATION) === "true";
}

/** Validates `object` locally: its types if its kind is built in, and the rules of `crd`, with `old` as `oldSelf`. */
export async function findSchemaViolations(
  object: JsonObject,
  { schema, crd, old }: { schema: Schema | undefined; crd?: JsonObject | undefined; old?: JsonObject | undefined },
): Promise<SchemaViolations> {
  const unknownFields = schema ? findUnknownFields(object, schema) : [];
  if (schema && getBuiltInKind(getObjectRef(object)))
    return { errors: findTypeErrors(object, schema), unknownFields, unchecked: [] };
  if (!crd) return { errors: [], unknownFields, unchecked: [] };
  const { validateCustomResource } = await import("../schema/custom-resource.ts");
  const { errors, unchecked } = await validateCustomResource(object, crd, old);
  // A required field that is missing because it is misspelled is reported as the misspelling.
  const suggestions = unknownFields.flatMap(({ suggestion }) => (suggestion ? formatPath(suggestion) : []));
  const isExplained = ({ path }: FieldError): boolean => suggestions.some((it) => it.startsWith(formatPath(path)));
  return { errors: errors.filter((error) => !isExplained(error)), unknownFields, unchecked };
}

export interface ValidateOptions {
  schemas: SchemaRegistry;
  old: JsonObject | undefined;
  /** Makes a violation of a pending CRD's rules a warning. */
  isLenient: boolean;
  /** `object` is a fragment, which cannot satisfy a CRD's rules by itself. */
  isPartial: boolean;
}

/** Throws if `object` is invalid. Returns the fields that the API server would prune. */
export async function validateObject(
  object: JsonObject,
  options: ValidateOptions,
  { report }: Call,
): Promise<UnknownField[]> {
  const { schemas, old, isLenient, isPartial } = options;
  const ref = getObjectRef(object);
  const { schema, pendingCrd } = (await schemas.getSchema(ref)) ?? {};
  if (!schema) return [];
  const crd = isPartial ? undefined : pendingCrd;
  const { errors, unknownFields, unchecked } = await findSchemaViolations(object, { schema, crd, old });

  const [summary, ...details] = errors.map(({ path, message }) => `${formatPath(path) || "the object"} ${message}.`);
  if (summary && crd && isLenient)
    report.warn("InvalidObject", formatMessage(`${formatObjectRef(ref)}: ${summary}`, ...details));
  else if (summary) {
    const crdHint = `Correct the object, or the CRD that this run deploys. If a webhook fills this in, annotate the object with ${ALLOW_ANNOTATION}: "true".`;
    throw new ProviderError(summary, { code: "InvalidObject", details, hint: crd ? crdHint : "Correct the value." });
  }
  if (unchecked.length > 0) {
    const text = formatMessage(`${ref.kind}: these rules of its new CRD are unchecked until the update:`, ...unchecked);
    report.infoOnce("PreviewIncomplete", text);
  }
  // The API server may be newer than the built-in tables, or its CRD newer than the cached one.
  const served = unknownFields.length > 0 && !pendingCrd ? await schemas.fetchServerSchema(ref) : undefined;
  return served ? findUnknownFields(object, served) : unknownFields;
}

export function withoutFields(object: JsonObject, fields: readonly UnknownField[]): JsonObject {
  return fields.reduce((rest, { path }) => withAt(rest, path, undefined), object);
}

/** Returns a summary of `fields`, followed by a line for each suggested spelling. */
function formatUnknownFields(fields: readonly UnknownField[], verb: string): [string, ...string[]] {
  const isPlural = fields.length > 1;
  const names = fields.map(({ path }) => formatPath(path)).join(", ");
  const suggestions = fields.flatMap(({ path, suggestion }) =>
    suggestion ? `Did you mean ${formatPath(suggestion)}${isPlural ? ` for ${formatPath(path)}` : ""}?` : [],
  );
  return [
    `unknown field${isPlural ? "s" : ""} ${names}. The API server ${verb} ${isPlural ? "them" : "it"}.`,
    ...suggestions,
  ];
}

export function createUnknownFieldsError(fields: readonly UnknownField[]): ProviderError {
  const [summary, ...details] = formatUnknownFields(fields, "would prune");
  const hint =
    `Correct or remove it. To omit it with a warning, annotate the object with ${ALLOW_ANNOTATION}: "true", ` +
    "or set PULUMI_K8S_ALLOW_UNKNOWN_FIELDS=true.";
  return new ProviderError(summary, { code: "UnknownField", details, hint });
}

export function reportUnknownFields(
  object: JsonObject,
  fields: readonly UnknownField[],
  call: Call,
  hint?: string,
): void {
  const [summary, ...details] = formatUnknownFields(fields, "prunes");
  call.report.warn("UnknownField", formatMessage(`${formatObject(object)}: ${summary}`, ...details, hint));
}
