// The stored state of a Release. The Go provider reads it too, and ignores unknown keys.
import { mergeMaps } from "../../helm/values.ts";
import { getGroupKind, getObjectRef, getQualifiedName } from "../../kinds/object.ts";
import type { ClusterIdentity } from "../../kube/cluster.ts";
import type { ResourceState } from "../../pulumi/resource.ts";
import { asArray, asObject, asString, isObject, type Json, type JsonObject, mapFields, omit } from "../../util/json.ts";
import { forEachLeaf, getAt, type Path } from "../../util/path.ts";
import { type Properties, toPlainProperties, UNKNOWN } from "../../util/properties.ts";
import type { ReleaseRecord } from "./records/record.ts";

/** The drift that a refresh found, as one message per object. */
export const DRIFT_KEY = "__drift";
/** Distinguishes a revision from one with the same number in a reinstalled release. */
const DEPLOYED_AT_KEY = "__deployedAt";
const CLUSTER_KEY = "__cluster";
/** The result of `getIgnoredFileValues` as a secret JSON string. It cannot be inferred after a failed upgrade. */
const FILE_VALUES_KEY = "__fileValues";

/** Returns the outputs that derive from `inputs`, merged with `overrides`. */
export function buildOutputs(inputs: Properties, overrides: Properties): Properties {
  const { secrets } = inputs;
  const data = withoutValueFiles(inputs.data);
  // Older Go providers drop `takeOwnership` and empty lists from a program's inputs, and would diff them as removed.
  const compatibleInputs = data.takeOwnership === false ? omit(data, ["takeOwnership"]) : data;
  const storedInputs = { ...compatibleInputs, values: withoutEmptyLists(data.values ?? {}) };
  return {
    data: { ...omit(data, ["checksum"]), __inputs: storedInputs, ...overrides.data },
    secrets: [...secrets, ["__inputs"], ...secrets.map((path) => ["__inputs", ...path]), ...overrides.secrets],
  };
}

/** Omits `valueYamlFiles`, which is already merged into `values`. The Go provider would diff the key as removed. */
export function withoutValueFiles(inputs: JsonObject): JsonObject {
  return omit(inputs, ["valueYamlFiles"]);
}

function withoutEmptyLists(value: Json): Json {
  if (Array.isArray(value)) return value.map(withoutEmptyLists);
  if (!isObject(value)) return value;
  return mapFields(value, (item) => (Array.isArray(item) && item.length === 0 ? undefined : withoutEmptyLists(item)));
}

export function buildPreviewOutputs(inputs: Properties): Properties {
  return buildOutputs(inputs, toPlainProperties({ status: UNKNOWN, resourceNames: UNKNOWN }));
}

/** Returns the outputs for `record`. Without a record the status is `unknown`, so the next update upgrades. */
export function buildRecordOutputs(
  inputs: Properties,
  record: ReleaseRecord | undefined,
  cluster: ClusterIdentity | undefined,
  drift: string[] = [],
): Properties {
  const extra = { ...(cluster && { [CLUSTER_KEY]: { ...cluster } }), ...(drift.length > 0 && { [DRIFT_KEY]: drift }) };
  const { name = "", namespace = "" } = inputs.data;
  if (!record)
    return buildOutputs(inputs, toPlainProperties({ status: { name, namespace, status: "unknown" }, ...extra }));
  const { name: chart, version, appVersion } = record.chartMetadata;
  const data = {
    values: mergeMaps(asObject(inputs.data.values), record.values),
    version,
    status: { name, namespace, revision: record.revision, status: record.status, chart, version, appVersion },
    resourceNames: getResourceNames(record.objects),
    [DEPLOYED_AT_KEY]: record.getInfo("last_deployed"),
    ...extra,
  };
  return buildOutputs(inputs, { data, secrets: findExternalValuePaths(record, inputs) });
}

/** Returns the old outputs with new `inputs`, for an update that creates no revision. */
export function withNewInputs(inputs: Properties, { data, secrets }: Properties): Properties {
  const isRetained = (key: unknown): boolean => /^(values|status|resourceNames|__(?!inputs$).*)$/.test(String(key));
  const retained = mapFields(data, (value, key) => (isRetained(key) ? value : undefined));
  return buildOutputs(inputs, { data: retained, secrets: secrets.filter(([key]) => isRetained(key)) });
}

export function withStoredFileValues({ data, secrets }: Properties, values: JsonObject | undefined): Properties {
  if (!values) return { data: omit(data, [FILE_VALUES_KEY]), secrets };
  return { data: { ...data, [FILE_VALUES_KEY]: JSON.stringify(values) }, secrets: [...secrets, [FILE_VALUES_KEY]] };
}

/** Returns the paths of the strings in the values of `record` that are not from `inputs`. Any may be a secret. */
export function findExternalValuePaths(record: ReleaseRecord, inputs: Properties): Path[] {
  const paths: Path[] = [];
  forEachLeaf(record.values, (leaf, path) => {
    // With `reuseValues`, a secret number remains in the release after it is removed from the program.
    const mayBeSecret = typeof leaf === "string" || (typeof leaf === "number" && inputs.data.reuseValues === true);
    if (mayBeSecret && leaf !== getAt(inputs.data.values, ...path)) paths.push(["values", ...path]);
  });
  return paths;
}

/** Returns the `resourceNames` output: the sorted names of `objects`, by kind and API version. */
export function getResourceNames(objects: readonly JsonObject[]): JsonObject {
  const byKind = Map.groupBy(objects.map(getObjectRef), (ref) => `${getGroupKind(ref)}/${ref.apiVersion}`);
  return Object.fromEntries([...byKind].map(([key, refs]) => [key, [...new Set(refs.map(getQualifiedName))].sort()]));
}

/** Returns the old inputs. Prefers the engine's copy to `__inputs`: it is saved even if Diff finds no change. */
export function getStoredInputs({ inputs, outputs }: ResourceState): Properties {
  if (inputs.data.name) return inputs;
  return { data: asObject(outputs.data.__inputs), secrets: outputs.secrets.filter(([key]) => key !== "__inputs") };
}

export function getStoredCluster({ outputs }: ResourceState): ClusterIdentity | undefined {
  return outputs.data[CLUSTER_KEY] as ClusterIdentity | undefined;
}

export function getStoredStatus({ outputs }: Pick<ResourceState, "outputs">): {
  revision: number;
  status: string;
  deployedAt?: string;
} {
  const { revision, status } = asObject(outputs.data.status);
  const deployedAt = asString(outputs.data[DEPLOYED_AT_KEY]);
  return { revision: Number(revision), status: String(status), ...(deployedAt && { deployedAt }) };
}

export function getStoredDrift({ outputs }: ResourceState): string[] {
  return asArray(outputs.data[DRIFT_KEY]).map(String);
}

export function getStoredFileValues({ outputs }: ResourceState): JsonObject | undefined {
  const json = outputs.data[FILE_VALUES_KEY];
  return typeof json === "string" ? JSON.parse(json) : undefined;
}
