import { findSecretPaths } from "../secrets/secret-paths.ts";
import { SecretSet } from "../secrets/secret-set.ts";
import { asObject, getField, isObject, type Json, type JsonObject, mapFields } from "../util/json.ts";
import { forEachLeaf, getAt, withAt } from "../util/path.ts";
import { mapAtPaths } from "../util/path-tree.ts";
import { getSecretStrings, hasUnknown, UNKNOWN, UnknownInputError } from "../util/properties.ts";
import { findAffectedPaths } from "./affected-paths.ts";
import { type LocalChart, listTemplateTexts, parseChartYaml, type RenderedObject } from "./chart.ts";
import {
  type PreserveRequest,
  type PreserveResult,
  preserveGeneratedValues,
  renderDeterministically,
} from "./generated-values/preserve.ts";
import { HelmError } from "./helm.ts";
import type { Values } from "./values.ts";

/** Substitutes for unknown values consist of digits, which are valid as a string, a number and a version. */
const PRIMARY_DIGIT = 7;
const SECONDARY_DIGIT = 3;
const LEN_OUTSIDE_CONDITION = /\{\{(?!-?\s*(?:if|else|range|with|\/\*))[^{}]*\blen\b/;

type TrackedRenderRequest = Omit<PreserveRequest, "values"> & { values: Values };

export interface TrackedRender {
  objects: PreserveResult["objects"];
  /** False if unknown values had to be omitted, so that any field of any object may differ in the update. */
  tracksUnknowns: boolean;
}

/** Renders a chart with its generated values preserved, and marks the fields that derive from secrets or unknowns. */
export async function renderWithTaintTracking(request: TrackedRenderRequest): Promise<TrackedRender> {
  const { data, isIncomplete } = request.values;
  if (!hasUnknown(data) && !isIncomplete) {
    return { objects: (await renderWithSecretPaths(request, data)).objects, tracksUnknowns: true };
  }
  const unvalidated = withoutSchemaValidation(request);
  const defaults = parseChartYaml(request.chart.files, "values.yaml");
  try {
    const [{ objects, deterministicRender }, secondaryRender] = await Promise.all([
      renderWithSecretPaths(unvalidated, substituteUnknowns(data, defaults, PRIMARY_DIGIT)),
      renderDeterministically({ ...unvalidated, values: substituteUnknowns(data, defaults, SECONDARY_DIGIT) }),
    ]);
    const unknownPaths = findAffectedPaths(objects, deterministicRender ?? [], secondaryRender);
    const marked = objects.map((rendered, index) => ({
      ...rendered,
      object: (unknownPaths[index] ?? []).reduce((object, path) => withAt(object, path, UNKNOWN), rendered.object),
    }));
    return { objects: marked, tracksUnknowns: deterministicRender !== undefined && !isIncomplete };
  } catch (error) {
    if (!(error instanceof HelmError)) throw error;
  }
  try {
    return { objects: (await renderWithSecretPaths(unvalidated, omitUnknowns(data))).objects, tracksUnknowns: false };
  } catch (error) {
    if (!(error instanceof HelmError)) throw error;
    throw new UnknownInputError(`some values are not known yet, and without them Helm fails: ${error.summary}`);
  }
}

async function renderWithSecretPaths(request: TrackedRenderRequest, data: JsonObject): Promise<PreserveResult> {
  const values = { ...request.values, data };
  const substitutes = substituteSecrets(values, request.chart);
  if (!substitutes) return preserveGeneratedValues({ ...request, values: data });
  // A chart may reject the substitutes. Any other failure also occurs in the real render.
  const renderSubstitutes = (values: JsonObject): Promise<RenderedObject[] | undefined> =>
    renderDeterministically({ ...withoutSchemaValidation(request), values }).catch(() => undefined);
  const [{ objects, deterministicRender }, substitutedRender, lengthenedRender] = await Promise.all([
    preserveGeneratedValues({ ...request, values: data }),
    renderSubstitutes(substitutes),
    mayPrintLength(request.chart, data)
      ? renderSubstitutes(mapAtPaths(data, values.secrets, lengthenString))
      : undefined,
  ]);
  const affectedPaths = findAffectedPaths(objects, deterministicRender ?? [], substitutedRender ?? []);
  const lengthPaths = lengthenedRender ? findAffectedPaths(objects, deterministicRender ?? [], lengthenedRender) : [];
  // A secret that the chart reads with `lookup` is the same in both renders.
  const secretValues = new SecretSet(getSecretStrings(values));
  const marked = objects.map((rendered, index) => {
    if (rendered.origin === "crds") return rendered;
    // An object that either render lacks is secret as a whole.
    const paths = [
      ...(affectedPaths[index] ?? [[]]),
      ...(lengthPaths[index] ?? []),
      ...findSecretPaths(rendered.object, secretValues),
    ];
    return { ...rendered, secrets: [...rendered.secrets, ...paths] };
  });
  return { objects: marked, deterministicRender };
}

/** Whether a template may print a length, which a substitute of the same length would not reveal as secret. */
function mayPrintLength(chart: LocalChart, values: JsonObject): boolean {
  return [...listTemplateTexts(chart), JSON.stringify(values)].some((text) => LEN_OUTSIDE_CONDITION.test(text));
}

/** The suffix is valid in hexadecimal and in base64. An empty string stays empty, since it disables features. */
function lengthenString(value: Json): Json {
  return typeof value === "string" && value !== "" ? `${value}aaaa` : value;
}

function withoutSchemaValidation({ render, ...request }: TrackedRenderRequest): TrackedRenderRequest {
  return { ...request, render: (path, values, mode) => render(path, values, { ...mode, skipValuesSchema: true }) };
}

/** Replaces each unknown in `values` with a substitute made of `digit`, of the type that it has in `defaults`. */
function substituteUnknowns(values: JsonObject, defaults: Json | undefined, digit: number): JsonObject {
  const substitute = (value: Json, defaultValue: Json | undefined): Json => {
    if (value === UNKNOWN) return createSubstitute(defaultValue, digit);
    if (Array.isArray(value)) return value.map((item) => substitute(item, undefined));
    return isObject(value) ? substituteUnknowns(value, defaultValue, digit) : value;
  };
  return mapFields(values, (value, key) => substitute(value, getField(defaults, key)));
}

function createSubstitute(defaultValue: Json | undefined, digit: number): Json {
  // The primary render determines which objects the preview shows, so it enables features.
  if (typeof defaultValue === "boolean") return digit === PRIMARY_DIGIT;
  if (typeof defaultValue === "number") return digit;
  if (typeof defaultValue === "string") return String(digit).repeat(8);
  if (Array.isArray(defaultValue)) return [createSubstitute(defaultValue[0], digit)];
  // A single digit, because a template may use it as a loop count.
  if (!isObject(defaultValue)) return String(digit);
  if (Object.keys(defaultValue).length === 0) return { [`unknown${digit}`]: String(digit) };
  return mapFields(defaultValue, (child) => createSubstitute(child, digit));
}

/** Removes the unknowns from `values`, so that the chart's defaults apply. */
function omitUnknowns(values: JsonObject): JsonObject {
  return mapFields(values, (value) => (isObject(value) ? omitUnknowns(value) : hasUnknown(value) ? undefined : value));
}

/** Returns `values` with a substitute of the same format for each secret value and key, or `undefined` if none is. */
function substituteSecrets(values: Values, chart: LocalChart): JsonObject | undefined {
  const secretKeys = findSecretKeys(values, chart);
  if (secretKeys.size === 0 && getSecretStrings(values).every((secret) => secret === "")) return undefined;
  const substituted = mapAtPaths(values.data, values.secrets, substituteValue);
  return asObject(substituteKeys(substituted, secretKeys));
}

/**
 * Returns the user-defined keys at any depth of the secret values. A key that occurs in the chart or in a template
 * among `values`, such as `image`, is public, and the render depends on it.
 */
function findSecretKeys({ data, secrets, secretCollections = [] }: Values, chart: LocalChart): Set<string> {
  const keys = new Set([...secretCollections, ...secrets.map((path) => getAt(data, ...path))].flatMap(listKeys));
  if (keys.size === 0) return keys;
  const templates = listTemplateTexts(chart);
  forEachLeaf(data, (leaf) => {
    if (typeof leaf === "string" && leaf.includes("{{")) templates.push(leaf);
  });
  const source = templates.join("\n");
  const words = new Set(source.match(/\w+/g)).add("global");
  const isPublic = (key: string): boolean =>
    words.has(key) || ((key.match(/\w+/g) ?? []).every((word) => words.has(word)) && source.includes(key));
  return new Set(keys.values().filter((key) => !isPublic(key)));
}

function listKeys(value: Json | undefined): string[] {
  if (Array.isArray(value)) return value.flatMap(listKeys);
  return isObject(value) ? Object.entries(value).flatMap(([key, child]) => [key, ...listKeys(child)]) : [];
}

function substituteKeys(value: Json, keys: ReadonlySet<string>): Json {
  if (Array.isArray(value)) return value.map((item) => substituteKeys(item, keys));
  if (!isObject(value)) return value;
  const renameKey = (key: string): string => (keys.has(key) ? substituteString(key) : key);
  return Object.fromEntries(Object.entries(value).map(([key, child]) => [renameKey(key), substituteKeys(child, keys)]));
}

function substituteValue(value: Json): Json {
  if (typeof value === "number") return value + 1;
  if (typeof value === "string") return substituteString(value);
  if (Array.isArray(value)) return value.map(substituteValue);
  return isObject(value) ? mapFields(value, substituteValue) : value;
}

/** Returns a different string with the same length, alphabet, base64 encoding and `{{ }}` actions, for templates to use. */
function substituteString(value: string): string {
  const decoded = Buffer.from(value, "base64").toString();
  const encode = (plaintext: string): string => Buffer.from(plaintext).toString("base64");
  if (/^[\s -~]+$/.test(decoded) && encode(decoded) === value) return encode(substituteString(decoded));
  const shifted = value.replace(/\{\{[^{}]*\}\}|[\p{L}\p{N}]/gu, (match) => {
    if (match.startsWith("{")) return match;
    // Hexadecimal stays hexadecimal, and a number gains no leading zero.
    return /\w/.test(match) ? String.fromCharCode(match.charCodeAt(0) + (/[9fz]/i.test(match) ? -1 : 1)) : "x";
  });
  return shifted === value && value !== "" ? `x${value}x` : shifted;
}
