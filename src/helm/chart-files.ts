// A chart has hundreds of small files, which the synchronous calls read and write several times faster.

import { createHash } from "node:crypto";
import { existsSync, mkdirSync, readdirSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { dirname, join, posix } from "node:path";
import { promisify } from "node:util";
import { gunzip } from "node:zlib";
import { Minimatch } from "minimatch";
import { entries } from "tar/core/raw";
import { withTemporaryDirectory } from "../system/temporary-directory.ts";
import { getErrorMessage, ProviderError } from "../util/provider-error.ts";
import type { ChartFiles, LocalChart } from "./chart.ts";

/** Helm's limit for an unpacked chart. Here it includes the subcharts. */
export const MAX_CHART_BYTES = 100 * 1024 * 1024;
/** Real charts nest three or four levels deep. */
const MAX_SUBCHART_DEPTH = 20;
const IGNORE_FILE = ".helmignore";
const PACKED_SUBCHART = /^(?:charts\/[^/_.][^/]*\/)*charts\/[^/_.][^/]*\.tgz$/;
/** Disables the features that Go's `filepath.Match` lacks. */
const GLOB_OPTIONS = { dot: true, nobrace: true, noext: true, noglobstar: true, nonegate: true, nocomment: true };

type SizeBudget = { remainingBytes: number };

/** Reads the chart directory or archive at `path`, and unpacks its subcharts. */
export async function readChartFiles(path: string): Promise<ChartFiles> {
  const budget = { remainingBytes: MAX_CHART_BYTES };
  const stats = statSync(path);
  if (stats.size > MAX_CHART_BYTES) throw createTooLargeError();
  const files = stats.isDirectory() ? readDirectory(path, budget) : await unpackArchive(readFileSync(path), budget);
  for (const [name, archive] of files) {
    if (!PACKED_SUBCHART.test(name)) continue;
    if (name.split("/").length > 2 * MAX_SUBCHART_DEPTH) {
      const summary = `its subcharts are nested more than ${MAX_SUBCHART_DEPTH} deep.`;
      throw new ProviderError(summary, { code: "LimitExceeded", hint: "Flatten them." });
    }
    files.delete(name);
    // The loop also visits the new entries, and so unpacks nested subcharts.
    const directory = name.replace(/\.tgz$/, "-unpacked");
    for (const [file, content] of await unpackArchive(archive, budget)) files.set(`${directory}/${file}`, content);
  }
  return new Map([...files].sort(([a], [b]) => (a < b ? -1 : 1)));
}

function readDirectory(root: string, budget: SizeBudget): Map<string, Buffer> {
  const ignoreFile = join(root, IGNORE_FILE);
  const rules = parseHelmignore(existsSync(ignoreFile) ? readFileSync(ignoreFile, "utf8") : "");
  const files = new Map<string, Buffer>();
  const visit = (directory: string): void => {
    for (const name of readdirSync(join(root, directory))) {
      const path = directory + name;
      const stats = statSync(join(root, path), { throwIfNoEntry: false });
      if (!stats || rules.some((isIgnored) => isIgnored(path, stats.isDirectory()))) continue;
      if (stats.isDirectory()) visit(`${path}/`);
      if (!stats.isFile()) continue;
      budget.remainingBytes -= stats.size;
      if (budget.remainingBytes < 0) throw createTooLargeError();
      files.set(path, readFileSync(join(root, path)));
    }
  };
  visit("");
  return files;
}

/** Returns a predicate for each rule. Unlike in Git, a rule with `!` ignores every path that it does not match. */
function parseHelmignore(content: string): ((path: string, isDirectory: boolean) => boolean)[] {
  // Helm always ignores hidden templates.
  return [...content.split("\n"), "templates/.?*"]
    .map((line) => line.trim())
    .filter((line) => line !== "" && !line.startsWith("#"))
    .map((rule) => {
      const pattern = rule.replace(/^!|\/$/g, "");
      const glob = new Minimatch(pattern.replace(/^\//, ""), GLOB_OPTIONS);
      return (path, isDirectory) => {
        const target = pattern.includes("/") ? path : posix.basename(path);
        return ((isDirectory || !rule.endsWith("/")) && glob.match(target)) !== rule.startsWith("!");
      };
    });
}

/** Unpacks `archive` in memory, without following links. The paths are relative to its top-level directory. */
export async function unpackArchive(archive: Buffer, budget: SizeBudget): Promise<Map<string, Buffer>> {
  const files: [name: string, content: Buffer][] = [];
  try {
    const tar = await promisify(gunzip)(archive, { maxOutputLength: Math.max(1, budget.remainingBytes) });
    budget.remainingBytes -= tar.length;
    // The tar reader would decompress a second gzip layer without a size limit.
    if (tar[0] === 0x1f && tar[1] === 0x8b) throw new Error("it is compressed twice");
    for await (const entry of entries(tar, { strict: true })) {
      if (entry.type !== "Directory") files.push([entry.path, Buffer.from(await entry.arrayBuffer())]);
    }
  } catch (cause) {
    if ((cause as NodeJS.ErrnoException).code === "ERR_BUFFER_TOO_LARGE") throw createTooLargeError();
    const summary = `this is not a chart archive: ${getErrorMessage(cause)}.`;
    const hint = "Specify a chart directory, or a .tgz file created by helm package.";
    throw new ProviderError(summary, { code: "InvalidChart", hint, cause });
  }
  return new Map(files.map(([name, content]) => [toRelativePath(name), content]));
}

function toRelativePath(entryName: string): string {
  const path = posix.normalize(entryName.split(/[\\/]/).slice(1).join("/"));
  if (path !== "." && !/^(\.\.(\/|$)|\/|[a-z]:)/i.test(path)) return path;
  throw new ProviderError(`the archive entry ${JSON.stringify(entryName)} is outside the chart directory.`, {
    code: "InvalidChart",
    hint: "Do not use this archive; get one created by helm package.",
  });
}

function createTooLargeError(): ProviderError {
  return new ProviderError(`the chart is larger than ${MAX_CHART_BYTES / 2 ** 20} MiB when unpacked.`, {
    code: "LimitExceeded",
    hint: "List the files that it does not need in its .helmignore.",
  });
}

export function computeChartDigest(files: ChartFiles): string {
  const hash = createHash("sha256");
  for (const [name, content] of files) hash.update(`${name}\0${content.length}\0`).update(content);
  return hash.digest("hex");
}

/** Calls `use` with a temporary directory from which Helm loads exactly `files`. */
export function withChartDirectory<T>(files: ChartFiles, use: (directory: string) => Promise<T>): Promise<T> {
  return withTemporaryDirectory((directory) => {
    for (const [name, content] of files) {
      // Its rules are already applied, and would now also match the files of unpacked subcharts.
      if (name === IGNORE_FILE) continue;
      mkdirSync(dirname(join(directory, name)), { recursive: true });
      writeFileSync(join(directory, name), content);
    }
    return use(directory);
  });
}

/** Calls `use` with `chart` if `files` are its own, and else with a temporary copy of it that has `files`. */
export function withChartFiles<T>(
  chart: LocalChart,
  files: ChartFiles,
  use: (chart: LocalChart) => Promise<T>,
): Promise<T> {
  return files === chart.files ? use(chart) : withChartDirectory(files, (path) => use({ ...chart, path, files }));
}
