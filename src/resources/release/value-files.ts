// The engine applies `ignoreChanges` and `replaceOnChanges` to checked inputs, so those include `valueYamlFiles`.
// Check merges the files into `values` without knowing `ignoreChanges`, so Diff and Update restore the ignored values.
import { hash } from "node:crypto";
import { truncateAtFirstList } from "../../apply/secret-paths.ts";
import { mergeMaps, type ValueFile } from "../../helm/values.ts";
import type { ChangedProperty, DiffRequest } from "../../pulumi/resource.ts";
import { asArray, asObject, isDeepEqual, isObject, type Json, type JsonObject, mapFields } from "../../util/json.ts";
import { expandPathPattern, forEachLeaf, getAt, isWithinAny, type Path, withAt } from "../../util/path.ts";
import { mapAtPaths } from "../../util/path-tree.ts";
import { asAsset, containsSecretAt, isSecretAt, type Properties, TAG, UNKNOWN } from "../../util/properties.ts";
import { writeYaml } from "../../yaml/write.ts";
import { getStoredFileValues, getStoredInputs } from "./state.ts";

/**
 * Returns the checked `valueYamlFiles`: one text asset per file, with its parsed values. A path or a URL would be read
 * again after the engine has restored it for `ignoreChanges`. A plaintext file omits the values at `secretPaths`.
 */
export function snapshotValueFiles(inputs: Properties, files: ValueFile[], secretPaths: readonly Path[]): Properties {
  const secrets: Path[] = [];
  const valueYamlFiles = files.map((documents, index): Json => {
    if (documents === UNKNOWN) return UNKNOWN;
    const isSecret = containsSecretAt(inputs, ["valueYamlFiles", index]);
    if (isSecret) secrets.push(["valueYamlFiles", index]);
    const texts = documents.map(({ data }) => writeYaml(isSecret ? data : withoutPaths(data, secretPaths)));
    const text = texts.join("---\n") || "{}\n";
    return { [TAG]: "asset", hash: hash("sha256", text), text };
  });
  return { data: { valueYamlFiles }, secrets };
}

/** Omits each of `paths`, or the whole list that contains it, because lists are not merged by index. */
function withoutPaths(values: JsonObject, paths: readonly Path[]): JsonObject {
  return mapAtPaths(values, paths.map(truncateAtFirstList), () => undefined);
}

/**
 * Returns the changes of `valueYamlFiles`, given the `changes` of the other inputs. An edit that does not affect the
 * merged values is no change. `programValues` is the `values` input before the merge, if Check has run.
 */
export function diffValueFiles(
  { old, inputs }: DiffRequest,
  changes: readonly ChangedProperty[],
  programValues: Json | undefined,
): ChangedProperty[] {
  const valueChanges = changes.filter(({ path }) => path[0] === "values");
  if (valueChanges.length === 0) return [];
  const getHashes = (files: Json | undefined): Json[] => asArray(files).map((file) => asAsset(file)?.hash ?? file);
  const oldFiles = getStoredInputs(old).data.valueYamlFiles;
  const [oldHashes, newHashes] = [getHashes(oldFiles), getHashes(inputs.data.valueYamlFiles)];
  if (oldFiles === undefined) {
    // The state has no snapshot. A new value that `values` does not set comes from a file.
    const isFromFile = ({ path, kind, fromOutputs }: ChangedProperty): boolean =>
      kind !== "delete" && !fromOutputs && getAt(programValues, ...path.slice(1)) === undefined;
    const hasChanged = programValues !== undefined && newHashes.length > 0 && valueChanges.some(isFromFile);
    return hasChanged ? [{ path: ["valueYamlFiles"], kind: "add" }] : [];
  }
  return [...Array(Math.max(oldHashes.length, newHashes.length)).keys()]
    .filter((index) => !isDeepEqual(oldHashes[index], newHashes[index]))
    .map((index) => ({
      path: ["valueYamlFiles", index],
      kind: index >= oldHashes.length ? "add" : index >= newHashes.length ? "delete" : "update",
    }));
}

/** Returns `request` with the deployed value at every ignored path, in both its old and its new inputs. */
export function restoreIgnoredValues<Request extends DiffRequest>(request: Request): Request {
  const { old, inputs, ignoreChanges } = request;
  const fileValues = getIgnoredFileValues(request);
  // Without files, the engine has already copied each ignored path.
  const hasFiles = [inputs, old.inputs].some(({ data }) => asArray(data.valueYamlFiles).length > 0);
  const restoreValues = (properties: Properties): Properties => {
    const merged = fileValues ? withFileValues(properties, fileValues, old.outputs) : properties;
    return hasFiles ? withDeployedValues(merged, ignoreChanges, old.outputs) : merged;
  };
  return { ...request, inputs: restoreValues(inputs), old: { ...old, inputs: restoreValues(getStoredInputs(old)) } };
}

/**
 * Infers the content of an ignored `valueYamlFiles` that has no snapshot in the state, which the engine removes before
 * Check. Returns the deployed values that the `values` input does not set.
 */
export function getIgnoredFileValues({ old, inputs, ignoreChanges }: DiffRequest): JsonObject | undefined {
  if (!isWithinAny(["valueYamlFiles"], ignoreChanges) || !isDeepEqual(inputs.data.valueYamlFiles, [])) return undefined;
  const { values, valueYamlFiles } = getStoredInputs(old).data;
  const [oldValues, deployed] = [asObject(values), asObject(old.outputs.data.values)];
  // Old inputs that have no `valueYamlFiles` key may have files merged into their `values`.
  const candidates = valueYamlFiles === undefined ? mergeMaps(oldValues, deployed) : subtractMaps(deployed, oldValues);
  return getStoredFileValues(old) ?? subtractMaps(candidates, asObject(inputs.data.values));
}

function subtractMaps(values: JsonObject, overrides: JsonObject): JsonObject {
  return mapFields(values, (value, key) => {
    const override = getAt(overrides, key);
    if (override === undefined) return value;
    const remaining = isObject(value) && isObject(override) ? subtractMaps(value, override) : {};
    return isDeepEqual(remaining, {}) ? undefined : remaining;
  });
}

function withFileValues({ data, secrets }: Properties, fileValues: JsonObject, outputs: Properties): Properties {
  if (data.values === UNKNOWN) return { data, secrets };
  const secretPaths = [...secrets];
  forEachLeaf({ values: subtractMaps(fileValues, asObject(data.values)) }, (leaf, path) => {
    // A value that is not currently deployed has lost its secret flag, if it had one.
    if (isSecretAt(outputs, path) || getAt(outputs.data, ...path) !== leaf) secretPaths.push([...path]);
  });
  return { data: { ...data, values: mergeMaps(fileValues, asObject(data.values)) }, secrets: secretPaths };
}

function withDeployedValues(inputs: Properties, ignoreChanges: readonly Path[], outputs: Properties): Properties {
  let { data } = inputs;
  const secrets = [...inputs.secrets];
  const paths = ignoreChanges.flatMap((path) => [outputs.data, data].flatMap((root) => expandPathPattern(root, path)));
  for (const path of paths.filter(([key]) => key === "values")) {
    const deployed = getAt(outputs.data, ...path);
    if (isDeepEqual(deployed, getAt(data, ...path)) || !isAssignable(data, path, deployed === undefined)) continue;
    data = withAt(data, path, deployed);
    forEachLeaf(deployed ?? {}, (_, leafPath) => {
      if (isSecretAt(outputs, [...path, ...leafPath])) secrets.push([...path, ...leafPath]);
    });
  }
  return { data, secrets };
}

/** As in the engine, an ignored path neither resizes a list nor turns a scalar or an unknown into a map. */
function isAssignable(data: JsonObject, path: Path, isDeletion: boolean): boolean {
  if (isDeletion && typeof path.at(-1) === "number") return false;
  return path.every((step, depth) => {
    const parent = getAt(data, ...path.slice(0, depth));
    return typeof step === "number" ? step < asArray(parent).length : parent === undefined || isObject(parent);
  });
}
