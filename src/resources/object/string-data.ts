// Check merges a Secret's `stringData` into `data`, but the engine evaluates `ignoreChanges` and `replaceOnChanges`
// against the checked inputs. So those also carry `stringData`, which the inner handler never sees.

import { readState } from "../../apply/state.ts";
import { getDataEntries, isSecret } from "../../kinds/config-maps-and-secrets.ts";
import type { DiffRequest, DiffResult, ResourceHandler, ResourceState } from "../../pulumi/resource.ts";
import type { Json, JsonObject } from "../../util/json.ts";
import { asObject, getField, isObject, mapFields, omit } from "../../util/json.ts";
import type { Path } from "../../util/path.ts";
import { isWithinAny, pathsOverlap } from "../../util/path.ts";
import type { Properties } from "../../util/properties.ts";
import { UNKNOWN } from "../../util/properties.ts";
import { ignorePaths } from "./renamed-fields.ts";

/** Makes `ignoreChanges` and `replaceOnChanges` work on a Secret's `stringData`. Other kinds pass through. */
export function withStringData(inner: ResourceHandler): ResourceHandler {
  return {
    async check(request, call) {
      const { inputs, oldInputs } = request;
      if (!isSecret(inputs.data)) return inner.check(request, call);
      const checked = await inner.check({ ...request, oldInputs: oldInputs && removeStringData(oldInputs) }, call);
      return addStringData(checked, getCheckedStringData(inputs.data, checked.data, oldInputs?.data));
    },
    async diff(request, call) {
      if (!isSecret(request.inputs.data)) return inner.diff(request, call);
      const diff = await inner.diff(translateRequest(request), call);
      return { ...diff, aliasPaths: getChangedStringDataPaths(diff, request) };
    },
    create: (request, call) =>
      inner.create(
        isSecret(request.inputs.data) ? { ...request, inputs: removeStringData(request.inputs) } : request,
        call,
      ),
    async read(old, call) {
      const { stringData } = old.inputs.data;
      if (!isSecret(old.inputs.data) || stringData === undefined) return inner.read(old, call);
      const found = await inner.read({ ...old, inputs: toCanonicalInputs(old.inputs, getKeys(stringData), old) }, call);
      return found && { ...found, inputs: addStringData(found.inputs, stringData) };
    },
    update: (request, call) => inner.update(isSecret(request.inputs.data) ? translateRequest(request) : request, call),
    delete: (request, call) => inner.delete(request, call),
  };
}

function getKeys(map: Json | undefined): string[] {
  return Object.keys(asObject(map));
}

function removeStringData({ data, secrets }: Properties): Properties {
  return { data: omit(data, ["stringData"]), secrets };
}

function addStringData(inputs: Properties, stringData: Json | undefined): Properties {
  if (stringData === undefined) return inputs;
  return { data: { ...inputs.data, stringData }, secrets: [...inputs.secrets, ["stringData"]] };
}

/** Decodes the values from `checked.data`, since Check may have replaced a chart's generated value with the live one. */
function getCheckedStringData(given: JsonObject, checked: JsonObject, old: JsonObject | undefined): Json | undefined {
  if (!isObject(given.stringData)) {
    if (given.stringData === UNKNOWN) return UNKNOWN;
    // The engine may have deleted an ignored `stringData`. An empty map tells later runs that `data` excludes its keys.
    const hasLostKeys = getKeys(old?.data).some((key) => getField(checked.data, key) === undefined);
    return hasLostKeys && old?.stringData === undefined ? {} : undefined;
  }
  if (checked.data === UNKNOWN) return given.stringData;
  return mapFields(given.stringData, (_, key) => {
    const value = getField(checked.data, key);
    return typeof value === "string" && value !== UNKNOWN ? Buffer.from(value, "base64").toString() : value;
  });
}

/**
 * Removes `stringData` from stored inputs, and gives `data` the last seen value of each of `declaredKeys` that it lacks.
 * Early versions of the Go provider stored such keys in `stringData` alone, and the engine deletes ignored ones.
 */
function toCanonicalInputs(
  inputs: Properties,
  declaredKeys: readonly string[],
  { outputs }: ResourceState,
): Properties {
  const entries = inputs.data.data;
  const missing = mapFields(asObject(outputs.data.data), (value, key) =>
    declaredKeys.includes(key) && getField(entries, key) === undefined ? value : undefined,
  );
  if (entries === UNKNOWN || getKeys(missing).length === 0) return removeStringData(inputs);
  return removeStringData(withEntries(inputs, { ...missing, ...asObject(entries) }));
}

function withEntries({ data, secrets }: Properties, entries: Json): Properties {
  return { data: { ...data, data: entries }, secrets: [...secrets, ["data"]] };
}

function translateRequest<Request extends DiffRequest>(request: Request): Request {
  const { old, inputs } = request;
  const appliedEntries = Object.fromEntries(getDataEntries(readState(old.outputs)?.applied ?? {}));
  const oldKeys = [...getKeys(old.inputs.data.stringData), ...getKeys(appliedEntries)];
  const ignoredKeys = getIgnoredKeys(request, getKeys(appliedEntries));
  const needsEntries = ignoredKeys.some((key) => Object.hasOwn(appliedEntries, key));
  const convert = (stored: Properties, declaredKeys: string[]): Properties => {
    const result = toCanonicalInputs(stored, declaredKeys, old);
    return needsEntries ? withEntries(result, result.data.data ?? {}) : result;
  };
  return ignorePaths(
    {
      ...request,
      old: { ...old, inputs: convert(old.inputs, oldKeys) },
      inputs: convert(inputs, getKeys(inputs.data.stringData)),
    },
    ignoredKeys.map((key) => ["data", key]),
    { data: { data: appliedEntries }, secrets: [["data"]] },
  );
}

/** Returns the keys that come from `stringData` and that `ignoreChanges` covers, under either field's name. */
function getIgnoredKeys({ old, inputs, ignoreChanges }: DiffRequest, appliedKeys: readonly string[]): string[] {
  const declaredKeys = [old.inputs, inputs].flatMap(({ data }) => getKeys(data.stringData));
  // If the old inputs have no `stringData`, an applied key that the new inputs lack may have come from it.
  const remainingEntries = (old.inputs.data.stringData === undefined ? inputs : old.inputs).data.data;
  const deletedKeys = appliedKeys.filter((key) => getField(remainingEntries, key) === undefined);
  const namedKeys = ignoreChanges.flatMap(([name, key]) =>
    name === "stringData" && typeof key === "string" && key !== "*" ? key : [],
  );
  return [
    ...[...declaredKeys, ...deletedKeys, ...namedKeys].filter((key) => isWithinAny(["stringData", key], ignoreChanges)),
    ...declaredKeys.filter((key) => isWithinAny(["data", key], ignoreChanges)),
  ];
}

function getChangedStringDataPaths({ properties }: DiffResult, { old, inputs }: DiffRequest): Path[] {
  const isChanged = (path: Path): boolean => properties.some((property) => pathsOverlap(property.path, path));
  const paths = [old.inputs, inputs]
    .flatMap(({ data }) => getKeys(data.stringData))
    .filter((key) => isChanged(["data", key]))
    .map((key) => ["stringData", key]);
  return inputs.data.stringData === UNKNOWN && isChanged(["data"]) ? [["stringData"], ...paths] : paths;
}
