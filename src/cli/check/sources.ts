import { existsSync, readdirSync, realpathSync, statSync } from "node:fs";
import { join } from "node:path";
import { deduplicateBy } from "../../util/collections.ts";
import type { JsonObject } from "../../util/json.ts";
import type { Path } from "../../util/path.ts";
import { ProviderError } from "../../util/provider-error.ts";

export interface Source {
  path: string;
  type: "file" | "chart";
  /** False for a file that was found in a directory, and so need not be a manifest. */
  isExplicit?: boolean;
}

export interface SourceObject {
  object: JsonObject;
  file: string;
  /** Returns the line of the field at `path`, or of its nearest ancestor that is in the file. */
  getLine(path: Path): Promise<number | undefined>;
}

/** This is part of the `--json` output. */
export interface Diagnostic {
  /** `generated` is informational: it lists a value that a chart regenerates in each render. */
  severity: "error" | "warning" | "generated";
  file: string;
  line?: number | undefined;
  object?: string;
  field?: string | undefined;
  message: string;
}

export interface SourceContent {
  objects: SourceObject[];
  diagnostics: Diagnostic[];
}

export const STDIN_PATH = "-";

/** Returns the distinct files and charts at `paths`, searching directories recursively. */
export function findSources(paths: readonly string[]): Source[] {
  const visited = new Set<string>();
  const searchDirectory = (directory: string): Source[] => {
    // A symbolic link may form a cycle.
    const realPath = realpathSync(directory);
    if (visited.has(realPath)) return [];
    visited.add(realPath);
    if (existsSync(join(directory, "Chart.yaml"))) return [{ path: directory, type: "chart" }];
    return readdirSync(directory, { withFileTypes: true })
      .filter(({ name }) => !name.startsWith(".") && name !== "node_modules")
      .sort((a, b) => (a.name < b.name ? -1 : 1))
      .flatMap((entry): Source[] => {
        const path = join(directory, entry.name);
        const target = entry.isSymbolicLink() ? statSync(path, { throwIfNoEntry: false }) : entry;
        if (target?.isDirectory()) return searchDirectory(path);
        return target?.isFile() && /\.(ya?ml|json)$/i.test(path) ? [{ path, type: "file" }] : [];
      });
  };
  const sources = paths.flatMap((path): Source[] => {
    if (path === STDIN_PATH) return [{ path, type: "file", isExplicit: true }];
    if (!existsSync(path)) throw createInputError(`there is no file or directory ${path}.`, "Check the path.");
    if (statSync(path).isDirectory()) return searchDirectory(path);
    return [{ path: join(path), type: /\.(tgz|tar\.gz)$/i.test(path) ? "chart" : "file", isExplicit: true }];
  });
  return deduplicateBy(sources, ({ path }) => path);
}

export function createInputError(summary: string, hint: string): ProviderError {
  return new ProviderError(summary, { code: "InvalidInput", hint });
}
