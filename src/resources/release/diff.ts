import { resolve } from "node:path";
import { type Change, diffObjects } from "../../diff/compare.ts";
import type { LocalChart } from "../../helm/chart.ts";
import { RENEW_ENV_VAR } from "../../helm/generated-values/renewal.ts";
import type { ChangedProperty, DiffRequest, DiffResult, ResourceState, UpdateReason } from "../../pulumi/resource.ts";
import { asArray, asObject, getField, isDeepEqual, isObject, type Json } from "../../util/json.ts";
import { getAt, isWithinAny } from "../../util/path.ts";
import { isSecretAt, type Properties, UNKNOWN } from "../../util/properties.ts";
import { parseYaml } from "../../yaml/read.ts";
import { EXTERNAL_CHANGE_CHECKSUM, isAutonameOf, withDefaults } from "./inputs.ts";
import { wasInterrupted } from "./interruption-marker.ts";
import { readLatestRecord } from "./records/history.ts";
import type { ReleaseRecord } from "./records/record.ts";
import type { Release } from "./release.ts";
import { getStoredDrift, getStoredInputs, getStoredStatus } from "./state.ts";

/** The inputs that determine the content of a revision. The others only control how the next one is deployed. */
const CONTENT_INPUT = /^(checksum|description|postrender|renderSubchartNotes|resetValues|reuseValues|values|version)$/;

export interface ReleaseDiff {
  changes: ChangedProperty[];
  /** `updateState` changes only the stored state, and creates no revision. */
  action: "none" | "updateState" | "upgrade";
  /** Why the action is needed, apart from `changes`. */
  reason?: UpdateReason | undefined;
}

/** Returns what an update must do. `chart` is undefined in the Diff of a refresh, which reads only the state. */
export async function diffRelease(request: DiffRequest, release: Release, chart?: LocalChart): Promise<ReleaseDiff> {
  const { old, inputs } = request;
  const oldChecksum = getStoredInputs(old).data.checksum;
  const [inputChanges, chartChanges] = [diffReleaseInputs(request), diffChart(request)];
  const repairReason = getRepairReason(old, chart);
  const changesContent = ({ path }: ChangedProperty): boolean => CONTENT_INPUT.test(String(path[0]));
  let changes = [...inputChanges, ...chartChanges];

  // The Go provider, an import and a manual upgrade store no checksum, so compare the chart with Helm's record.
  if (chart && chartChanges.length > 0 && !String(oldChecksum).startsWith("sha256:")) {
    const otherChanges = inputChanges.filter(
      ({ path, kind }) => !(path[0] === "values" && kind === "add" && isEmptyValue(getAt(inputs.data, ...path))),
    );
    const mustRender = oldChecksum === EXTERNAL_CHANGE_CHECKSUM || otherChanges.length < inputChanges.length;
    // The comparison is unnecessary if a new revision is required for another reason.
    if (repairReason || otherChanges.some((change) => changesContent(change) || change.replaces))
      changes = inputChanges;
    else if (await isChartDeployed(old, release, chart, mustRender)) changes = otherChanges;
  }
  if (repairReason || changes.some(changesContent)) return { changes, action: "upgrade", reason: repairReason };
  if (chart && (await needsRenewal(old, release, chart)))
    return { changes, action: "upgrade", reason: "generated values" };
  if (exposesSecret(old.outputs, inputs)) return { changes, action: "updateState", reason: "newly secret values" };
  return { changes, action: changes.length > 0 ? "updateState" : "none" };
}

/** Returns why the release in the state `old` needs a new revision even if its inputs are unchanged. */
function getRepairReason(old: ResourceState, chart: LocalChart | undefined): UpdateReason | undefined {
  if (getStoredStatus(old).status !== "deployed") return "release status";
  if (getStoredDrift(old).length > 0) return "drifted objects";
  return chart && wasInterrupted(old) ? "release status" : undefined;
}

/** Returns whether the latest revision has the content of `chart`. With `mustRender`, only a render confirms that. */
async function isChartDeployed(
  old: ResourceState,
  release: Release,
  chart: LocalChart,
  mustRender: boolean,
): Promise<boolean> {
  const [before, after] = [getStoredInputs(old).data, release.inputs.data];
  const isSameSource = before.chart === after.chart && isDeepEqual(before.repositoryOpts, after.repositoryOpts);
  // A published version is immutable. A chart is local if it was read from the path in the `chart` input.
  if (!mustRender && isSameSource && chart.path !== resolve(String(after.chart))) return true;
  const record = await readLatestRecord(release);
  if (!record || !hasSameTemplates(chart, record)) return false;
  if (!mustRender && !after.postrender && isSelfContained(chart, record)) return true;
  return (await import("./preview/compare-render.ts")).rendersAsRecorded(release, chart, record);
}

/** Returns whether the chart's name, versions and own templates equal those in `record`. */
function hasSameTemplates({ files, metadata }: LocalChart, record: ReleaseRecord): boolean {
  // Helm strips a byte order mark when it loads a file.
  const toText = (content: Buffer): string => String(content).replace(/^\ufeff/, "");
  const recorded = new Map(
    asArray(record.chart.templates).map((file) => [getField(file, "name"), getField(file, "data") ?? ""]),
  );
  const isRecorded = ([name, content]: [string, Buffer]): boolean =>
    recorded.has(name) && toText(Buffer.from(String(recorded.get(name)), "base64")) === toText(content);
  const templates = [...files].filter(([name]) => name.startsWith("templates/"));
  const { name, version, appVersion } = metadata;
  const hasSameMetadata = isDeepEqual({ name, version, appVersion }, record.chartMetadata);
  return hasSameMetadata && templates.length === recorded.size && templates.every(isRecorded);
}

/** Returns whether a render depends only on the chart's templates and on default values equal to those in `record`. */
function isSelfContained({ files }: LocalChart, record: ReleaseRecord): boolean {
  const usesOtherFiles = [...files].some(([name, content]) => name.startsWith("charts/") || content.includes(".Files"));
  const [defaults] = parseYaml(String(files.get("values.yaml") ?? ""), "the chart's values.yaml");
  return !usesOtherFiles && isDeepEqual(asObject(defaults), asObject(record.chart.values));
}

/** Returns whether the requested renewal of generated values changes an object of `release`. */
async function needsRenewal(old: ResourceState, release: Release, chart: LocalChart): Promise<boolean> {
  if (!isRenewalRequested(old) || release.inputs.data.values === UNKNOWN) return false;
  const record = await readLatestRecord(release);
  return (
    record !== undefined &&
    !(await (await import("./preview/compare-render.ts")).rendersAsRecorded(release, chart, record))
  );
}

/** Returns whether the environment variable `RENEW_ENV_VAR` contains the name of an object in `resourceNames`. */
export function isRenewalRequested({ outputs }: ResourceState): boolean {
  const requests = process.env[RENEW_ENV_VAR];
  const names = Object.values(asObject(outputs.data.resourceNames)).flatMap(asArray);
  return !!requests && names.some((name) => requests.includes(String(name).replace(/.*\//, "")));
}

const isEmptyList = (value: Json | undefined): boolean => isDeepEqual(value, []);

/** Returns the inputs that differ from the deployed ones, except for the chart, which `diffChart` compares. */
export function diffReleaseInputs({ old, inputs, ignoreChanges }: DiffRequest): ChangedProperty[] {
  const newInputs = withDefaults(inputs.data);
  const oldInputs = withDefaults({ ...getStoredInputs(old).data, chart: newInputs.chart ?? "" });
  // A refresh by the Go provider leaves empty lists only in the outputs.
  const isDeployedEmptyList = ({ path, kind, after }: Change): boolean =>
    kind === "add" && path[0] === "values" && [after, getAt(old.outputs.data, ...path)].every(isEmptyList);
  const inputChanges = diffObjects(oldInputs, newInputs, undefined)
    .filter((change) => !isDeployedEmptyList(change))
    .map(({ path, kind }) => ({ path, kind, replaces: path[0] === "name" || path[0] === "namespace" }));
  // After a refresh by the Go provider, or one with `reuseValues`, only the outputs show a manual upgrade.
  const { values = {}, version = "" } = old.outputs.data;
  const desired = { values: asObject(newInputs.values), version: newInputs.version ?? "" };
  const outputChanges = diffObjects({ values, version }, desired, undefined)
    .filter(({ path, kind, after }) => (kind === "delete" ? typeof path.at(-1) === "number" : !isEmptyValue(after)))
    .filter(({ path }) => !inputChanges.some((change) => change.path[0] === path[0]))
    .map(({ path, kind }) => ({ path, kind, fromOutputs: true }));
  return [...inputChanges, ...outputChanges].filter(({ path }) => !isWithinAny(path, ignoreChanges));
}

/** Returns the changes of `checksum` and `chart`. A new chart path with the same content is no change. */
export function diffChart({ old, inputs, ignoreChanges }: DiffRequest): ChangedProperty[] {
  const { checksum, chart } = getStoredInputs(old).data;
  if (checksum === inputs.data.checksum || isWithinAny(["checksum"], ignoreChanges)) return [];
  const change: ChangedProperty = { path: ["checksum"], kind: checksum === undefined ? "add" : "update" };
  return chart === inputs.data.chart ? [change] : [change, { path: ["chart"], kind: "update" }];
}

/** Returns whether `value` has only nulls and empty lists, which some versions of the Go provider omit. */
export function isEmptyValue(value: Json | undefined): boolean {
  if (isObject(value)) return Object.values(value).every(isEmptyValue);
  return value === null || isEmptyList(value);
}

/** Returns whether the stored `outputs` have a plaintext value that is now a secret in `inputs`. */
export function exposesSecret(outputs: Properties, inputs: Properties): boolean {
  return inputs.secrets.some((path) => getAt(outputs.data, ...path) !== undefined && !isSecretAt(outputs, path));
}

/** Returns the response to Diff. A `reason` requests an update even if `changes` is empty. */
export function toDiffResult(
  changes: ChangedProperty[],
  reason: UpdateReason | undefined,
  inputs: Properties,
  urn: string,
): DiffResult {
  const isAutonamed = isAutonameOf(String(inputs.data.name), urn);
  // `replaceOnChanges` may turn any change into a replacement, and two releases cannot have the same name.
  const deleteBeforeReplace = !isAutonamed && !changes.some(({ replaces }) => replaces);
  return { changed: reason !== undefined || changes.length > 0, properties: changes, reason, deleteBeforeReplace };
}
