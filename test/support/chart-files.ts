import { mkdirSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { createSync, WriteEntry } from "tar";

/** A chart's files by path. Content that is not a string or a Buffer is written as JSON. */
export type ChartSpec = Record<string, unknown>;

/** Returns `files` with a Chart.yaml for `web` 1.0.0. `metadata` overrides its fields. */
export function buildChartSpec(files: ChartSpec, metadata: Record<string, unknown> = {}): ChartSpec {
  return { "Chart.yaml": { apiVersion: "v2", name: "web", version: "1.0.0", ...metadata }, ...files };
}

/** Returns the template of a ConfigMap `RELEASE-NAME`. The values of `data` are template expressions. */
export function buildConfigMapTemplate(name: string, data: Record<string, string>, annotations = {}): string {
  const entries = Object.entries(data).map(([key, expression]) => `  ${key}: {{ ${expression} | quote }}\n`);
  return `apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}-${name}
${Object.keys(annotations).length > 0 ? `  annotations: ${JSON.stringify(annotations)}\n` : ""}data:
${entries.join("")}`;
}

function toBuffer(content: unknown): Buffer {
  if (Buffer.isBuffer(content)) return content;
  return Buffer.from(typeof content === "string" ? content : JSON.stringify(content));
}

/** Writes `files` under `directory`, and returns `directory`. */
export function writeChart(directory: string, files: ChartSpec): string {
  for (const [name, content] of Object.entries(files)) {
    mkdirSync(dirname(join(directory, name)), { recursive: true });
    writeFileSync(join(directory, name), toBuffer(content));
  }
  return directory;
}

/** Returns a gzipped tar of `files`. Unlike `helm package`, it starts no process and accepts any path. */
export function packChart(files: ChartSpec, rootDirectory = "chart"): Buffer {
  const entries = Object.entries(files).map(
    ([name, content]) => new WriteEntry({ path: `${rootDirectory}/${name}`, mode: 0o644 }, toBuffer(content)),
  );
  return Buffer.concat([...createSync({ gzip: true, preservePaths: true }, entries)]);
}
