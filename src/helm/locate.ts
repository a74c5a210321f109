import { hash } from "node:crypto";
import { existsSync, statSync } from "node:fs";
import { readFile, writeFile } from "node:fs/promises";
import { isAbsolute, join, resolve } from "node:path";
import { getCacheDirectory, writeFileAtomically } from "../system/files.ts";
import { isReadOnlyMode } from "../system/process.ts";
import { formatSourceName, isUrl } from "../system/read-source.ts";
import { ProgramNotFoundError } from "../system/subprocess.ts";
import { withTemporaryDirectory } from "../system/temporary-directory.ts";
import { asString } from "../util/json.ts";
import { getErrorMessage, ProviderError } from "../util/provider-error.ts";
import { type ChartFiles, getScalarField, type LocalChart, parseChartYaml } from "./chart.ts";
import { computeChartDigest, readChartFiles } from "./chart-files.ts";
import { assertDependenciesPresent, findMissingDependencies, hasStaleDependency } from "./dependencies.ts";
import { downloadDependencies } from "./dependency-download.ts";
import { retryHelmDownload } from "./download-retry.ts";
import { type HelmOptions, runHelm } from "./helm.ts";
import { type ChartSource, downloadChart, readRepositoryEntry } from "./source.ts";

/** Wider than SemVer: Helm accepts leading zeros, and an OCI tag has `_` in place of `+`. */
const VERSION = String.raw`v?\d+\.\d+\.\d+(?:[-+_][\w.+-]+)?`;
const EXACT_VERSION = new RegExp(`^=?${VERSION}$`);
const PINNED_REFERENCE = new RegExp(`(?::${VERSION}|@sha256:[0-9a-f]{64})$`);
const VERSIONED_ARCHIVE = new RegExp(String.raw`-${VERSION}\.tgz$`);

/** Concurrent requests for one chart share the work, so they never write to its `charts/` at the same time. */
const inFlight = new Map<string, Promise<LocalChart>>();
/** The unpacked archives by path, which contains the digest, so that the releases of one chart share its files. */
const unpackedCharts = new Map<string, WeakRef<LocalChart>>();

/** Returns the chart of `source`. It is downloaded unless it is local, or pinned and cached. */
export function locateChart(source: ChartSource, helm: HelmOptions): Promise<LocalChart> {
  const key = JSON.stringify([source, helm.settings]);
  return inFlight.getOrInsertComputed(key, () => loadChart(source, helm).finally(() => inFlight.delete(key)));
}

async function loadChart(source: ChartSource, helm: HelmOptions): Promise<LocalChart> {
  try {
    const chart = await (isLocal(source) ? readLocalChart : fetchChart)(source, helm);
    if (!source.allowsMissingDependencies) assertDependenciesPresent(chart.files);
    return chart;
  } catch (cause) {
    if (cause instanceof ProgramNotFoundError || helm.signal?.aborted) throw cause;
    const subject = `chart ${formatSourceName(source.chart)}${source.version ? ` ${source.version}` : ""}`;
    if (cause instanceof ProviderError) throw cause.withPrefix(subject);
    throw new ProviderError(getErrorMessage(cause), { code: "FileSystemError", cause, subject });
  }
}

/** Whether `chart` is a path. `a/b` is a repository's chart unless a chart exists at that path. */
function isLocal({ chart, mayBeLocal }: ChartSource): boolean {
  if (!mayBeLocal) return false;
  if (isAbsolute(chart) || chart.startsWith(".") || !chart.includes("/")) return true;
  return existsSync(chart) && (statSync(chart).isFile() || existsSync(join(chart, "Chart.yaml")));
}

async function readLocalChart(source: ChartSource, helm: HelmOptions): Promise<LocalChart> {
  const { keyring, dependencyUpdate } = source;
  const path = resolve(source.chart);
  if (!existsSync(path)) {
    const hint = "Correct the path, or specify the chart's repository.";
    throw new ProviderError(`there is no file or directory ${path}.`, { code: "InvalidChart", hint });
  }
  if (keyring) {
    await withTemporaryDirectory(async (directory) => {
      const flags = { keyring: join(directory, "keyring") };
      await writeFile(flags.keyring, keyring);
      await runHelm({ subcommand: ["verify"], flags, operands: [path] }, helm);
    });
  }
  const files = await readChartFiles(path);
  const mayWrite = !isReadOnlyMode() && !source.allowsMissingDependencies && statSync(path).isDirectory();
  const mayFetch = mayWrite && (dependencyUpdate || files.has("Chart.lock") || files.has("requirements.lock"));
  if (!mayFetch) return toLocalChart(path, files);
  const isMissing = findMissingDependencies(files).length > 0;
  if (!isMissing && !(dependencyUpdate && (await hasStaleDependency(files, path)))) return toLocalChart(path, files);
  await downloadDependencies(path, files, source, helm);
  return toLocalChart(path, await readChartFiles(path));
}

/**
 * Returns the chart from the cache, or downloads it. The cache has `DIGEST.tgz` archives, and a `.pin` file with the
 * digest for each pinned source. Writes are atomic and reads are verified, so concurrent runs need no lock.
 */
async function fetchChart(source: ChartSource, helm: HelmOptions): Promise<LocalChart> {
  const { chart, version, repositoryUrl, keyring } = source;
  const hasRepositoryName = !repositoryUrl && !isUrl(chart);
  const entry = hasRepositoryName ? readRepositoryEntry(chart.slice(0, chart.indexOf("/")), helm) : undefined;
  // The key includes the keyring, so a cache hit means that this keyring has verified the archive.
  const cacheKey = [asString(entry?.url) ?? repositoryUrl, chart, version, keyring && hash("sha256", keyring)];
  const pinName = isPinned(source) && `${hash("sha256", JSON.stringify(cacheKey))}.pin`;
  const pinnedDigest = pinName && (await readCacheFile(pinName))?.toString();
  if (pinnedDigest && (await isArchiveCached(pinnedDigest))) return readCachedChart(pinnedDigest);

  const archive = await retryHelmDownload(() => downloadChart(source, entry, helm), helm);
  const digest = hash("sha256", archive);
  if (!(await isArchiveCached(digest))) writeCacheFile(`${digest}.tgz`, archive);
  const localChart = await readCachedChart(digest);
  // Pinned only after it has been parsed, because the download may be an error page.
  if (pinName) writeCacheFile(pinName, digest);
  return localChart;
}

function isPinned({ chart, version = "" }: ChartSource): boolean {
  if (chart.startsWith("oci://")) return PINNED_REFERENCE.test(chart) || EXACT_VERSION.test(version);
  return isUrl(chart) ? VERSIONED_ARCHIVE.test(chart) : EXACT_VERSION.test(version);
}

async function readCachedChart(digest: string): Promise<LocalChart> {
  const path = join(getCacheDirectory(), `${digest}.tgz`);
  const chart = unpackedCharts.get(path)?.deref() ?? toLocalChart(path, await readChartFiles(path));
  unpackedCharts.set(path, new WeakRef(chart));
  return chart;
}

async function isArchiveCached(digest: string): Promise<boolean> {
  const archive = await readCacheFile(`${digest}.tgz`);
  return archive !== undefined && hash("sha256", archive) === digest;
}

function readCacheFile(name: string): Promise<Buffer | undefined> {
  return readFile(join(getCacheDirectory(), name)).catch(() => undefined);
}

function writeCacheFile(name: string, content: string | Buffer): void {
  try {
    writeFileAtomically(join(getCacheDirectory(), name), content);
  } catch (cause) {
    const summary = `it cannot be saved in ${getCacheDirectory()}: ${getErrorMessage(cause)}`;
    const hint = "Make that directory writable, or set the environment variable PULUMI_HOME to one that is.";
    throw new ProviderError(summary, { code: "FileSystemError", hint, cause });
  }
}

function toLocalChart(path: string, files: ChartFiles): LocalChart {
  if (!files.has("Chart.yaml")) {
    const hint = "Specify the directory that contains the chart's Chart.yaml.";
    throw new ProviderError("it has no Chart.yaml.", { code: "InvalidChart", hint });
  }
  const chartYaml = parseChartYaml(files, "Chart.yaml");
  if (chartYaml.type === "library") {
    const hint = "Use a chart that depends on it.";
    throw new ProviderError("it is a library chart, which has no objects.", { code: "InvalidChart", hint });
  }
  const metadata = {
    name: getScalarField(chartYaml, "name"),
    version: getScalarField(chartYaml, "version"),
    appVersion: getScalarField(chartYaml, "appVersion"),
    deprecated: chartYaml.deprecated === true,
  };
  return { path, metadata, files, digest: computeChartDigest(files) };
}
