import { asObject, getField, type Json, type JsonObject } from "../util/json.ts";
import { parseYaml } from "../yaml/read.ts";

/**
 * A chart's files as Helm loads them, by their `/`-separated path from its root. Ignored files are omitted, and a packed
 * subchart is a directory under `charts/`.
 */
export type ChartFiles = ReadonlyMap<string, Buffer>;

/** A chart on the local file system, with all its dependencies. */
export interface LocalChart {
  /** The absolute path of a directory or an archive, to pass to Helm. */
  path: string;
  metadata: { name: string; version: string; appVersion: string; deprecated: boolean };
  files: ChartFiles;
  /** The SHA-256 of `files`, in hex. It does not depend on `path`. */
  digest: string;
}

export interface RenderedObject {
  /** The object without a default namespace. Renders may share it, so it must not be mutated. */
  object: JsonObject;
  /** Its template, such as `web/templates/service.yaml`. Empty if a post-renderer removed the `# Source:` comment. */
  source: string;
  origin: "crds" | "template" | "hook";
}

/**
 * Renders the chart at `path` for one release, through its post-renderer if it has one. Two renders list their objects
 * in the same order only if they have the same `mode.lookup`.
 */
export type Render = (path: string, values: JsonObject, mode: RenderMode) => Promise<RenderedObject[]>;

interface RenderMode {
  lookup: boolean;
  /** Skips `values.schema.json`, which may reject substitute values. */
  skipValuesSchema?: boolean;
  /** The caller already has the objects of `crds/`, so they may be omitted. */
  hasCrds?: boolean;
}

/** Whether the file `name` is in the `crds/` of the chart or of a subchart, which may itself be named `crds`. */
export function isInCrds(name: string): boolean {
  return /^(charts\/[^/]+\/)*crds\//.test(name);
}

/** Whether the file `name` is in the `templates/` of the chart or of a subchart. */
export function isInTemplates(name: string): boolean {
  return /^(charts\/[^/]+\/)*templates\//.test(name);
}

/** Whether Helm may execute the file `name` as a template. Through `tpl`, that is nearly any file. */
export function mayBeTemplate(name: string): boolean {
  return !isInCrds(name) && !/^(charts\/[^/]+\/)*README\.md$/.test(name);
}

/** Returns the text of each file of a chart that may be a template. */
export function listTemplateTexts({ files }: Pick<LocalChart, "files">): string[] {
  return [...files].filter(([name]) => mayBeTemplate(name)).map(([, file]) => file.toString());
}

/** Whether one of `words` occurs in `values` or in a file that may be a template. */
export function templatesContain(chart: Pick<LocalChart, "files">, values: JsonObject, ...words: string[]): boolean {
  const hasWord = (content: Buffer | string): boolean => words.some((word) => content.includes(word));
  return (
    [...chart.files].some(([name, file]) => mayBeTemplate(name) && hasWord(file)) || hasWord(JSON.stringify(values))
  );
}

const parsedFiles = new WeakMap<Buffer, JsonObject>();

/** Parses the YAML file `name`, or returns an empty object if it does not exist. Callers share the result. */
export function parseChartYaml(files: ChartFiles, name: string): JsonObject {
  const content = files.get(name);
  return content ? parsedFiles.getOrInsertComputed(content, () => asObject(parseYaml(String(content), name)[0])) : {};
}

/** Returns the field `key` of a Chart.yaml `entry` as a string. Helm reads an unquoted `1.5` as a string too. */
export function getScalarField(entry: Json, key: string): string {
  return String(getField(entry, key) ?? "");
}
