import { existsSync } from "node:fs";
import { resolve } from "node:path";
import parseVersion from "semver/functions/parse.js";
import satisfies from "semver/functions/satisfies.js";
import parseRange from "semver/ranges/valid.js";
import type { Reporter } from "../pulumi/call.ts";
import { asArray, asObject, getField, isDeepEqual, type Json, type JsonObject } from "../util/json.ts";
import { getAt } from "../util/path.ts";
import { formatMessage, ProviderError } from "../util/provider-error.ts";
import { type ChartFiles, getScalarField, type LocalChart, parseChartYaml } from "./chart.ts";
import { computeChartDigest, readChartFiles, withChartDirectory } from "./chart-files.ts";
import { mergeMaps } from "./values.ts";

const REWRITTEN_BY_PACKAGING = /^(charts\/|(Chart|requirements)\.(yaml|lock)$)/;

/** Returns the names of the declared dependencies that are not in `charts/`. Like Helm, it ignores versions. */
export function findMissingDependencies(files: ChartFiles): string[] {
  const missing = listDependencies(files).filter((dependency) => findSubcharts(dependency, files).length === 0);
  return [...new Set(missing.map(getName))];
}

/** Throws if `files` lack a declared dependency. The error starts with `subject`, if that is set. */
export function assertDependenciesPresent(files: ChartFiles, subject?: string): void {
  const missing = findMissingDependencies(files);
  if (missing.length === 0) return;
  throw new ProviderError(`its charts/ directory lacks the dependencies ${missing.join(", ")}.`, {
    code: "InvalidChart",
    hint: "Run helm dependency update in the chart directory, or set dependencyUpdate on a Chart v4 or a Release.",
    subject,
  });
}

/**
 * Calls `use` with `chart`, without the missing dependencies that `values` disable: unlike `helm template`, Chart v3
 * does not require those. Throws if an enabled one is missing, because the subchart's objects would be deleted.
 */
export function withEnabledDependencies<T>(
  chart: LocalChart,
  values: JsonObject,
  use: (chart: LocalChart) => Promise<T>,
): Promise<T> {
  const missing = findMissingDependencies(chart.files);
  if (missing.length === 0) return use(chart);
  const merged = mergeMaps(parseChartYaml(chart.files, "values.yaml"), values);
  const dependencies = listDependencies(chart.files).filter(
    (dependency) => !missing.includes(getName(dependency)) || isEnabled(dependency, merged),
  );
  const fileName = getDependencyFileName(chart.files);
  const content = JSON.stringify({ ...parseChartYaml(chart.files, fileName), dependencies });
  const files = new Map(chart.files).set(fileName, Buffer.from(content));
  assertDependenciesPresent(files, `chart ${chart.path}`);
  return withChartDirectory(files, (path) => use({ ...chart, path, files }));
}

/** Whether Helm loads the file `name`. It does not if `values` disable a subchart that contains it. */
export function isFileEnabled(name: string, files: ChartFiles, values: JsonObject): boolean {
  const prefix = /^charts\/[^/]+\//.exec(name)?.[0];
  if (!prefix) return true;
  const subchartFiles = getSubchartFiles(files, prefix);
  const subchartName = getName(parseChartYaml(subchartFiles, "Chart.yaml"));
  const dependencies = listDependencies(files).filter((dependency) => getName(dependency) === subchartName);
  const merged = mergeMaps(parseChartYaml(files, "values.yaml"), values);
  const inherited = { global: asObject(merged.global), tags: asObject(merged.tags) };
  return (dependencies.length > 0 ? dependencies : [{}]).some((dependency) => {
    const key = getScalarField(dependency, "alias") || subchartName;
    const defaults = parseChartYaml(subchartFiles, "values.yaml");
    const subchartValues = [defaults, asObject(getField(merged, key)), inherited].reduce(mergeMaps);
    if (!isEnabled(dependency, { ...merged, [key]: subchartValues })) return false;
    return isFileEnabled(name.slice(prefix.length), subchartFiles, subchartValues);
  });
}

/** Whether `values` enable `dependency`. Its first condition that is a boolean decides, and otherwise its tags. */
function isEnabled(dependency: Json, values: JsonObject): boolean {
  const getList = (key: string): string[] => getScalarField(dependency, key).split(/\s*,\s*/);
  const conditions = getList("condition").map((path) => getAt(values, ...path.trim().split(".")));
  const tags = getList("tags").map((tag) => getAt(values, "tags", tag));
  return conditions.find((value) => typeof value === "boolean") ?? (tags.includes(true) || !tags.includes(false));
}

/** Warns of a deprecated chart, and of a dependency with another version in `charts/`, which Helm renders. */
export function reportChartWarnings({ metadata, files }: LocalChart, report: Reporter): void {
  if (metadata.deprecated) report.warn("Deprecated", `the chart ${metadata.name} is deprecated.`);
  for (const dependency of listDependencies(files)) {
    const version = findUnmetVersion(dependency, files);
    if (version === undefined) continue;
    const actualVersions = findSubcharts(dependency, files).map((subchart) => subchart.version);
    const summary = `the chart ${metadata.name} requires ${getName(dependency)} ${version}, but is rendered with the ${actualVersions.join(" and ")} in its charts/ directory.`;
    report.warn("HelmWarning", formatMessage(summary, "Run helm dependency update in the chart directory."));
  }
}

/**
 * Whether an archive in `charts/` no longer matches its dependency's version, repository, lock entry or `file://`
 * directory. `directory` is the path of the chart.
 */
export async function hasStaleDependency(files: ChartFiles, directory: string): Promise<boolean> {
  for (const dependency of listDependencies(files)) {
    const repository = getScalarField(dependency, "repository");
    const subcharts = findSubcharts(dependency, files);
    // `helm dependency update` does not replace a directory.
    if (!repository || !subcharts.every(({ prefix }) => prefix.endsWith("-unpacked/"))) continue;
    if (findUnmetVersion(dependency, files) !== undefined) return true;
    const lockedRepositories = findLockEntries(dependency, files).map((entry) => getScalarField(entry, "repository"));
    // The lock has the URL of a repository that the dependency refers to by name.
    if (repository.includes("://") && lockedRepositories.length > 0 && !lockedRepositories.includes(repository))
      return true;
    const sourcePath = repository.startsWith("file://") && resolve(directory, repository.slice("file://".length));
    if (!sourcePath || !existsSync(sourcePath)) continue;
    const sourceFiles = await readChartFiles(sourcePath);
    if (!subcharts.some(({ prefix }) => isPackageOf(getSubchartFiles(files, prefix), sourceFiles))) return true;
  }
  return false;
}

/** Whether `helm package` made `packed` from `source`. It reformats the metadata files and the subcharts' paths. */
function isPackageOf(packed: ChartFiles, source: ChartFiles): boolean {
  const computeDigest = (files: ChartFiles): string =>
    computeChartDigest(new Map([...files].filter(([name]) => !REWRITTEN_BY_PACKAGING.test(name))));
  const getVersions = (files: ChartFiles): string[] =>
    ["version", "appVersion"].map((key) => getScalarField(parseChartYaml(files, "Chart.yaml"), key));
  return isDeepEqual(getVersions(packed), getVersions(source)) && computeDigest(packed) === computeDigest(source);
}

/** Returns the version range of `dependency`, or else its locked version, if no subchart has it. */
function findUnmetVersion(dependency: Json, files: ChartFiles): string | undefined {
  const subcharts = findSubcharts(dependency, files);
  const range = getScalarField(dependency, "version");
  const lockedVersion = findLockEntries(dependency, files)
    .map((entry) => getScalarField(entry, "version"))
    .find((version) => isInRange(version, range));
  return [range, lockedVersion].find(
    (required) => required && subcharts.length > 0 && !subcharts.some(({ version }) => isInRange(version, required)),
  );
}

/** Whether `version` satisfies Helm's constraint `range`. True if either has a syntax that only Helm accepts. */
function isInRange(version: string, range: string): boolean {
  // In Helm, a comma means "and", and one prerelease in a constraint admits every prerelease.
  const options = { loose: true, includePrerelease: /\w-\w/.test(range) };
  const parsedRange = range.includes("!=") ? null : parseRange(range.replaceAll(",", " "), options);
  return parsedRange === null || !parseVersion(version, options) || satisfies(version, parsedRange, options);
}

function findLockEntries(dependency: Json, files: ChartFiles): Json[] {
  const lock = parseChartYaml(files, files.has("Chart.lock") ? "Chart.lock" : "requirements.lock");
  return asArray(lock.dependencies).filter((entry) => getName(entry) === getName(dependency));
}

/** Returns the direct subcharts that have the name of `dependency`. `prefix` is the start of their file names. */
function findSubcharts(dependency: Json, files: ChartFiles): { prefix: string; version: string }[] {
  return [...files.keys()].flatMap((name) => {
    const prefix = /^(charts\/[^/_.][^/]*\/)Chart\.yaml$/.exec(name)?.[1];
    if (!prefix || getName(parseChartYaml(files, name)) !== getName(dependency)) return [];
    return { prefix, version: getScalarField(parseChartYaml(files, name), "version") };
  });
}

function getSubchartFiles(files: ChartFiles, prefix: string): ChartFiles {
  return new Map(
    [...files].filter(([path]) => path.startsWith(prefix)).map(([path, bytes]) => [path.slice(prefix.length), bytes]),
  );
}

/** Returns the dependencies that the chart with `files` declares. */
export function listDependencies(files: ChartFiles): Json[] {
  return asArray(parseChartYaml(files, getDependencyFileName(files)).dependencies);
}

function getDependencyFileName(files: ChartFiles): string {
  return parseChartYaml(files, "requirements.yaml").dependencies ? "requirements.yaml" : "Chart.yaml";
}

function getName(entry: Json): string {
  return getScalarField(entry, "name");
}
