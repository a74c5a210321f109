import { isUtf8 } from "node:buffer";
import { getRelativeSecretPaths } from "../apply/documents.ts";
import { getListInput } from "../pulumi/inputs.ts";
import { redactor } from "../secrets/secret-set.ts";
import { decodeText } from "../system/files.ts";
import { readAsset } from "../system/read-source.ts";
import { getField, isObject, type Json, type JsonObject, mapFields, setField } from "../util/json.ts";
import { formatPath, getAt, type Path } from "../util/path.ts";
import {
  containsSecretAt,
  getSecretStrings,
  getTag,
  hasUnknown,
  type Properties,
  UNKNOWN,
} from "../util/properties.ts";
import { ProviderError } from "../util/provider-error.ts";
import { parseYaml } from "../yaml/read.ts";

export interface Values extends Properties {
  /** A whole file, or all of `values`, is unknown, so that any key may be missing from `data`. */
  readonly isIncomplete?: boolean;
  /** The maps and lists that are secret as a whole, and so have secret keys. `secrets` lists only their leaves. */
  readonly secretCollections?: readonly Json[];
}

/** The documents of one entry of `valueYamlFiles`. */
export type ValueFile = Properties[] | typeof UNKNOWN;

export function readValueFiles(inputs: Properties, signal: AbortSignal): Promise<ValueFile[]> {
  const readValueFile = async (file: Json, index: number): Promise<ValueFile> => {
    if (hasUnknown(file)) return UNKNOWN;
    if (file === null) return [];
    const path = ["valueYamlFiles", index];
    const { bytes, source } = await readAsset(file, formatPath(path), signal);
    return parseYaml(decodeText(bytes, source), source).map((data) => {
      if (isObject(data)) return { data, secrets: containsSecretAt(inputs, path) ? listLeafPaths(data, []) : [] };
      const hint = "Write it as lines of the form key: value.";
      throw new ProviderError(`${source} is not a map of values.`, { code: "InvalidInput", hint });
    });
  };
  return Promise.all(getListInput(inputs.data, "valueYamlFiles").map(readValueFile));
}

/**
 * Merges the `valueYamlFiles` and then the `values` of `inputs`. Assets are replaced by their content, and a secret path
 * is dropped if its value is overridden. `files` is the result of `readValueFiles`, if the caller needs it too.
 */
export async function mergeValues(
  inputs: Properties,
  signal: AbortSignal,
  files: Promise<ValueFile[]> = readValueFiles(inputs, signal),
): Promise<Values> {
  const [valueFiles, inlineValues] = await Promise.all([files, readInlineValues(inputs.data.values, signal)]);
  const documents = valueFiles.filter((file) => file !== UNKNOWN).flat();
  const inlineSecretPaths = getRelativeSecretPaths(inputs.secrets, ["values"]);
  const inlineSecrets = inlineSecretPaths.flatMap((path) => listLeafPaths(getAt(inlineValues, ...path), path));
  let merged: Properties = { data: {}, secrets: [] };
  for (const layer of inlineValues ? [...documents, { data: inlineValues, secrets: inlineSecrets }] : documents) {
    for (const secret of getSecretStrings(layer)) redactor.add(secret);
    const remainingSecrets = merged.secrets.filter((path) => !overridesPath(layer.data, path));
    merged = { data: mergeMaps(merged.data, layer.data), secrets: [...remainingSecrets, ...layer.secrets] };
  }
  const secretCollections = [
    ...documents.filter(({ secrets }) => secrets.length > 0).map(({ data }) => data),
    ...inlineSecretPaths.map((path) => getAt(inlineValues, ...path)),
  ].filter((value) => isObject(value) || Array.isArray(value));
  return { ...merged, secretCollections, isIncomplete: inputs.data.values === UNKNOWN || valueFiles.includes(UNKNOWN) };
}

/** Deep-merges the maps of `overrides` into `base`. A null is preserved, because it deletes a chart's default. */
export function mergeMaps(base: JsonObject, overrides: JsonObject): JsonObject {
  const result = mapFields(base, (value) => value);
  for (const [key, value] of Object.entries(overrides)) {
    const baseValue = getField(base, key);
    setField(result, key, isObject(baseValue) && isObject(value) ? mergeMaps(baseValue, value) : value);
  }
  return result;
}

function overridesPath(layer: Json | undefined, [step, ...rest]: Path): boolean {
  if (!isObject(layer)) return layer !== undefined;
  return step !== undefined && overridesPath(getField(layer, String(step)), rest);
}

async function readInlineValues(values: Json | undefined, signal: AbortSignal): Promise<JsonObject | undefined> {
  if (values === undefined || values === null || values === UNKNOWN) return undefined;
  if (isObject(values) && !getTag(values)) return (await readAssets(values, ["values"], signal)) as JsonObject;
  const hint = "A file of values goes into valueYamlFiles.";
  throw new ProviderError("values is not a map.", { code: "InvalidInput", hint });
}

/** Returns the paths of the non-map values in `value`. A secret map may be merged with one that is not secret. */
function listLeafPaths(value: Json | undefined, path: Path): Path[] {
  if (!isObject(value)) return [path];
  return Object.entries(value).flatMap(([key, child]) => listLeafPaths(child, [...path, key]));
}

async function readAssets(value: Json, path: Path, signal: AbortSignal): Promise<Json> {
  if (Array.isArray(value)) return Promise.all(value.map((item, i) => readAssets(item, [...path, i], signal)));
  if (!isObject(value)) return value;
  if (getTag(value) === "asset") {
    if (hasUnknown(value)) return UNKNOWN;
    const { bytes, source } = await readAsset(value, formatPath(path), signal);
    // As in the Go provider, UTF-8 content is passed unchanged, including a byte order mark.
    return isUtf8(bytes) ? bytes.toString() : decodeText(bytes, source);
  }
  if (getTag(value)) {
    throw new ProviderError(`${formatPath(path)} is an archive or a resource, which a chart cannot take as a value.`, {
      code: "InvalidInput",
      hint: "Give an asset, whose text becomes the value, or one of the resource's properties.",
    });
  }
  const result: JsonObject = {};
  for (const [key, child] of Object.entries(value)) {
    setField(result, key, await readAssets(child, [...path, key], signal));
  }
  return result;
}
