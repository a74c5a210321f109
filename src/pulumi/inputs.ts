// The inputs of the components and of Release. The package schema and the check for unknown inputs both read them.
import { asObject, getField, type Json, type JsonObject } from "../util/json.ts";
import { formatPath, type Path } from "../util/path.ts";
import { UNKNOWN, UnknownInputError } from "../util/properties.ts";
import { ProviderError } from "../util/provider-error.ts";

/** Input names and their types, in the notation of the package schema's `Field`. */
type InputTypes = Readonly<Record<string, string>>;

export const CHART_V4 = "kubernetes:helm.sh/v4:Chart";

function withType(type: string, names: readonly string[]): InputTypes {
  return Object.fromEntries(names.map((name) => [name, type]));
}

const COMMON_INPUTS = { resourcePrefix: "string", skipAwait: "boolean" };

const CHART_SOURCE_INPUTS = {
  chart: "string!",
  ...withType("string", ["name", "namespace", "version"]),
  ...withType("boolean", ["dependencyUpdate", "devel", "skipCrds", "verify"]),
  valueYamlFiles: "[]asset",
  values: "{}any",
};

/** By the type token of each component that Construct serves. */
export const COMPONENT_INPUTS: Readonly<Record<string, InputTypes>> = {
  [CHART_V4]: {
    ...CHART_SOURCE_INPUTS,
    ...withType("boolean", ["includeHooks", "plainHttp", "skipSchemaValidation"]),
    keyring: "asset",
    kubeVersion: "string",
    postRenderer: "helm.sh/v4:PostRenderer",
    repositoryOpts: "helm.sh/v4:RepositoryOpts",
    ...COMMON_INPUTS,
  },
  "kubernetes:kustomize/v2:Directory": { directory: "string!", namespace: "string", ...COMMON_INPUTS },
  "kubernetes:yaml/v2:ConfigFile": { file: "string!", ...COMMON_INPUTS },
  "kubernetes:yaml/v2:ConfigGroup": { files: "[]string", objs: "[]any", yaml: "string", ...COMMON_INPUTS },
};

export const RELEASE_INPUTS: InputTypes = {
  ...CHART_SOURCE_INPUTS,
  ...withType("boolean", [
    "allowNullValues",
    "atomic",
    "cleanupOnFail",
    "createNamespace",
    "disableCRDHooks",
    "disableOpenapiValidation",
    "disableWebhooks",
    "forceUpdate",
    "lint",
    "recreatePods",
    "renderSubchartNotes",
    "replace",
    "resetValues",
    "reuseValues",
    "skipAwait",
    "takeOwnership",
    "waitForJobs",
  ]),
  ...withType("string", ["description", "keyring", "postrender"]),
  ...withType("int32", ["maxHistory", "timeout"]),
  manifest: "{}any",
  repositoryOpts: "helm.sh/v3:RepositoryOpts",
  resourceNames: "{}[]string",
};

function getRepositoryInputs(fileType: string): InputTypes {
  return {
    ...withType(fileType, ["caFile", "certFile", "keyFile"]),
    ...withType("string", ["repo", "username", "password"]),
  };
}

/** The object types that the inputs above refer to. */
export const NESTED_INPUTS: Readonly<Record<string, InputTypes>> = {
  "helm.sh/v3:RepositoryOpts": getRepositoryInputs("string"),
  "helm.sh/v4:PostRenderer": { command: "string!", args: "[]string" },
  "helm.sh/v4:RepositoryOpts": getRepositoryInputs("asset"),
};

export function getNamesOfType(inputTypes: InputTypes, type: string): string[] {
  return Object.keys(inputTypes).filter((name) => inputTypes[name]?.replace(/!$/, "") === type);
}

/** Throws if `inputs` sets anything that `inputTypes` lacks, such as an input that a newer SDK added. */
export function assertKnownInputs(inputs: JsonObject, inputTypes: InputTypes): void {
  const names = findUnknownInputs(inputs, inputTypes).map(formatPath).sort();
  if (names.length === 0) return;
  throw new ProviderError(`unknown ${names.length === 1 ? "input" : "inputs"} ${names.join(", ")}.`, {
    code: "UnknownInput",
    hint: "Check the spelling. For an input that a newer Kubernetes SDK added, upgrade Evenkeel.",
  });
}

/** A null input is unset, and a name that starts with two underscores is the engine's. */
function findUnknownInputs(inputs: JsonObject, inputTypes: InputTypes): Path[] {
  return Object.entries(inputs).flatMap(([name, value]): Path[] => {
    if (value === null || name.startsWith("__")) return [];
    if (!Object.hasOwn(inputTypes, name)) return [[name]];
    const nestedTypes = NESTED_INPUTS[inputTypes[name] ?? ""];
    return nestedTypes ? findUnknownInputs(asObject(value), nestedTypes).map((path) => [name, ...path]) : [];
  });
}

/** Returns the optional input `key`, which may be unknown. Throws if `hasType` rejects it. */
function getInput<T extends Json>(inputs: JsonObject, key: string, type: string, hasType: (value: Json) => value is T) {
  const value = getField(inputs, key) ?? undefined;
  if (value === undefined || value === UNKNOWN || hasType(value)) return value as T | typeof UNKNOWN | undefined;
  throw new ProviderError(`${key} must be ${type}.`, { code: "InvalidInput", hint: "Correct it in the program." });
}

export function getStringInput(inputs: JsonObject, key: string): string | undefined {
  return getInput(inputs, key, "a string", (value) => typeof value === "string");
}

export function getBooleanInput(inputs: JsonObject, key: string): boolean | typeof UNKNOWN {
  return getInput(inputs, key, "true or false", (value) => typeof value === "boolean") ?? false;
}

/** Returns the list `key`. An unknown list is returned as a list of one unknown item. */
export function getListInput(inputs: JsonObject, key: string): Json[] {
  const list = getInput(inputs, key, "a list", (value) => Array.isArray(value)) ?? [];
  return list === UNKNOWN ? [UNKNOWN] : list;
}

/** Returns the non-empty string `key`. Throws `UnknownInputError` if it is unknown, since no object can be named. */
export function getRequiredStringInput(inputs: JsonObject, key: string): string {
  const value = getStringInput(inputs, key);
  if (value === UNKNOWN) throw new UnknownInputError(`${key} is not known yet`);
  if (value) return value;
  throw new ProviderError(`${key} is missing or empty.`, { code: "InvalidInput", hint: "Set it in the program." });
}
