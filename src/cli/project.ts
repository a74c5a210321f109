import { existsSync, readFileSync, statSync } from "node:fs";
import { dirname, join, resolve } from "node:path";
import { decodeText } from "../system/files.ts";
import { asArray, asString, getField, isObject, type JsonObject } from "../util/json.ts";
import { getAt } from "../util/path.ts";
import { ProviderError } from "../util/provider-error.ts";
import { parseYaml } from "../yaml/read.ts";
import { formatRelativePath } from "./output.ts";

/** In the engine's order of precedence. */
const PROJECT_FILE_NAMES = ["Pulumi.json", "Pulumi.yaml", "Pulumi.yml"];

export interface Project {
  root: string;
  file: string;
  /** The name of `file` in messages. */
  label: string;
  bytes: Buffer;
  text: string;
  settings: JsonObject;
}

/** A `kubernetes` plugin that the project file lists. */
export interface ProjectPlugin {
  section: "plugins.providers" | "packages";
  /** As written in the project file. */
  path: string;
  directory: string;
  version?: string | undefined;
}

/** Returns an error about the project, its stack or the installation. */
export function createSetupError(summary: string, hint: string): ProviderError {
  return new ProviderError(summary, { code: "InvalidConfiguration", hint });
}

/** Returns `directory` and its ancestors, nearest first. */
export function getAncestorDirectories(directory: string): string[] {
  return dirname(directory) === directory ? [directory] : [directory, ...getAncestorDirectories(dirname(directory))];
}

/** Returns the project that the engine would find from `directory`. Throws if its project file is invalid. */
export function findProject(directory: string): Project | undefined {
  const file = getAncestorDirectories(resolve(directory))
    .flatMap((root) => PROJECT_FILE_NAMES.map((name) => join(root, name)))
    .find((path) => existsSync(path) && statSync(path).isFile());
  if (!file) return undefined;
  const label = formatRelativePath(file);
  const bytes = readFileSync(file);
  const text = decodeText(bytes, label);
  const [settings] = parseYaml(text, label);
  if (!isObject(settings) || !settings.name) {
    throw createSetupError(`${label} has no name.`, "A project file is a map with at least name and runtime.");
  }
  const { plugins = {} } = settings;
  if (!isObject(plugins) || (plugins.providers !== undefined && !Array.isArray(plugins.providers))) {
    const hint = "Correct the section, or remove it if it is empty.";
    throw createSetupError(`${label}: plugins must be a map, and plugins.providers a list.`, hint);
  }
  return { root: dirname(file), file, label, bytes, text, settings };
}

/** Like `findProject`, but throws if there is no project. */
export function requireProject(directory: string): Project {
  const project = findProject(directory);
  if (project) return project;
  throw createSetupError(
    `there is no Pulumi.yaml in ${resolve(directory)} or above it.`,
    "Run this in a Pulumi project.",
  );
}

/** Returns the project's local `kubernetes` plugins, in the engine's order of precedence. */
export function getProjectPlugins({ root, settings }: Project): ProjectPlugin[] {
  const plugins = asArray(getAt(settings, "plugins", "providers"))
    .filter((entry) => getField(entry, "name") === "kubernetes")
    .map((entry): ProjectPlugin => {
      const path = asString(getField(entry, "path")) ?? "";
      const version = getField(entry, "version")?.toString();
      return { section: "plugins.providers", path, directory: resolve(root, path), version };
    });
  const entry = getAt(settings, "packages", "kubernetes");
  const path = asString(entry) ?? asString(getField(entry, "source")) ?? "";
  const isLocalPath = /^(\.|\/|\\|[a-z]:[\\/])/i.test(path);
  return isLocalPath ? [...plugins, { section: "packages", path, directory: resolve(root, path) }] : plugins;
}
