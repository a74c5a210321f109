import { existsSync } from "node:fs";
import { join } from "node:path";
import { HelmError, runHelm } from "../../helm/helm.ts";
import { mergeMaps } from "../../helm/values.ts";
import type { Session } from "../../provider/session.ts";
import type { Call } from "../../pulumi/call.ts";
import type { ResourceState } from "../../pulumi/resource.ts";
import { SecretSet } from "../../secrets/secret-set.ts";
import { asArray, getField, isDeepEqual, isObject, type JsonObject, mapFields } from "../../util/json.ts";
import { findStringPaths, type Properties, toPlainProperties } from "../../util/properties.ts";
import { formatMessage, ProviderError } from "../../util/provider-error.ts";
import { isEmptyValue } from "./diff.ts";
import { findReleaseDrift } from "./drift.ts";
import { EXTERNAL_CHANGE_CHECKSUM, validateReleaseName, withDefaults } from "./inputs.ts";
import { getHistory, readLatestRecord } from "./records/history.ts";
import type { ReleaseRecord } from "./records/record.ts";
import { findRevisions } from "./records/revisions.ts";
import { Release } from "./release.ts";
import { copyRestartState } from "./restart-state.ts";
import { buildRecordOutputs, findExternalValuePaths, getStoredStatus, withoutValueFiles } from "./state.ts";

/** Returns the state of the release `id`, which is `[NAMESPACE/]NAME`, or `undefined` if it does not exist. */
export async function importRelease(id: string, session: Session, call: Call): Promise<ResourceState | undefined> {
  const [name = "", namespace = await session.getDefaultNamespace(), ...rest] = id.split("/").reverse();
  if (rest.length > 0)
    throw new ProviderError(`${id} is not a valid release ID.`, { code: "InvalidInput", hint: "Use NAMESPACE/NAME." });
  validateReleaseName(name);
  const release = new Release(toPlainProperties({ name, namespace }), session, call);
  const record = await readLatestRecord(release);
  if (!record) return undefined;
  const { values, chartMetadata } = record;
  const chart = await inferChartSource(release, record);
  // A value is secret if the chart has copied it into a Secret.
  const secretData = record.getSecretStrings().join("\n");
  const secrets = findStringPaths({ values }, (value) => new SecretSet([value]).occursIn(secretData));
  const inputs = { data: withDefaults({ name, namespace, chart, version: chartMetadata.version, values }), secrets };
  const outputs = buildRecordOutputs(inputs, record, await session.clusterGuard.getIdentity());
  // The program may declare any value secret, and an import without changes never rewrites the outputs.
  return { id: release.id, inputs, outputs: { ...outputs, secrets: [...outputs.secrets, ["values"]] } };
}

/** Looks for the chart in the working directory, then in the Helm repositories. `record` does not store its source. */
async function inferChartSource({ helmOptions }: Release, record: ReleaseRecord): Promise<string> {
  const { name, version } = record.chartMetadata;
  const isChart = (path: string): boolean => existsSync(path.endsWith(".tgz") ? path : join(path, "Chart.yaml"));
  const localPath = [`${name}-${version}`, `${name}-${version}.tgz`, name, `${name}.tgz`].find(isChart);
  if (localPath) return localPath;
  try {
    const command = { subcommand: ["search", "repo"], flags: { version, output: "json" }, operands: [name] };
    const results = asArray(JSON.parse(await runHelm(command, helmOptions)));
    return results.map((result) => String(getField(result, "name"))).find((ref) => ref.endsWith(`/${name}`)) ?? name;
  } catch (error) {
    if (error instanceof HelmError && error.summary.includes("no repositories")) return name;
    throw error;
  }
}

/** Returns `old` updated from the latest revision and its live objects, or `undefined` if `release` is uninstalled. */
export async function refreshRelease(release: Release, old: ResourceState): Promise<ResourceState | undefined> {
  const { report } = release.call;
  const { revisions, isReinstalled } = await findRevisions(release, old);
  const record = await readLatestRecord(release, revisions);
  if (!record) return undefined;
  if (isReinstalled) {
    const summary = `${release.label} was adopted by another resource, or someone else has installed it again.`;
    report.warn("Drift", formatMessage(summary, "The resource leaves the state. To manage that release, import it."));
    return undefined;
  }
  const { status } = record;
  const [isExternal, drift] = await Promise.all([
    isExternalRevision(release, old, record),
    status === "deployed" ? findReleaseDrift(release, record) : [],
  ]);
  const subject = `${release.label}: revision ${record.revision}`;
  if (status !== "deployed") report.warn("NotReady", `${subject} is ${status}. The next \`pulumi up\` upgrades it.`);
  else if (isExternal)
    report.info("Drift", `${subject} (${record.getInfo("description")}) is not the one that this stack deployed.`);
  for (const message of drift) report.info("Drift", message);

  const cluster = await release.session.clusterGuard.getIdentity();
  const { data, secrets } = buildRecordOutputs(release.inputs, record, cluster, drift);
  const outputs = {
    // The inputs may contain an ignored edit of a file, which was never deployed.
    data: { ...data, values: mergeMaps(getEmptyValues(release.values), record.values) },
    // Values that a previous refresh or an import marked as secret remain secret.
    secrets: [...secrets, ...old.outputs.secrets.filter(([key]) => key === "values")],
  };
  if (isExternal) return { id: old.id, inputs: inferInputs(release, record), outputs };
  return { id: old.id, inputs: release.inputs, outputs: copyRestartState(outputs, old) };
}

/** Returns the nulls and empty lists of `values`, which a record written by the Go provider may lack. */
function getEmptyValues(values: JsonObject): JsonObject {
  return mapFields(values, (value) => {
    if (isEmptyValue(value)) return value;
    const emptyValues = isObject(value) ? getEmptyValues(value) : {};
    return isDeepEqual(emptyValues, {}) ? undefined : emptyValues;
  });
}

/** Returns whether `record` differs from the revision in `old`. An atomic rollback has a new number, same content. */
export async function isExternalRevision(
  release: Release,
  old: ResourceState,
  record: ReleaseRecord,
): Promise<boolean> {
  const { revision, deployedAt = record.getInfo("last_deployed") } = getStoredStatus(old);
  if (revision === record.revision) return deployedAt !== record.getInfo("last_deployed");
  const oldRecord = await getHistory(release).read(revision);
  const getContent = ({ json, values, chart }: ReleaseRecord) => [json.manifest ?? "", values, chart.metadata ?? {}];
  return !oldRecord || !isDeepEqual(getContent(oldRecord), getContent(record));
}

/** Returns the inputs that would have produced `record`, so that the next preview shows how it is reverted. */
function inferInputs({ inputs, reusesValues }: Release, record: ReleaseRecord): Properties {
  // An empty list would mean that none of the record's values comes from a file.
  const oldData = isDeepEqual(inputs.data.valueYamlFiles, []) ? withoutValueFiles(inputs.data) : inputs.data;
  const data = { ...oldData, version: record.chartMetadata.version, checksum: EXTERNAL_CHANGE_CHECKSUM };
  if (reusesValues) return { ...inputs, data };
  const secrets = [...inputs.secrets, ...findExternalValuePaths(record, inputs)];
  return { data: { ...data, values: record.values }, secrets };
}
