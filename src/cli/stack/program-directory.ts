import { existsSync, statSync } from "node:fs";
import { dirname, resolve } from "node:path";
import { asString } from "../../util/json.ts";
import { findProject } from "../project.ts";

/** Returns whether `path` exists and is a directory. */
export function isDirectory(path: string): boolean {
  return statSync(path, { throwIfNoEntry: false })?.isDirectory() === true;
}

/** Returns where the engine starts providers for the project in `directory`. A relative kubeconfig path starts there. */
export function getProgramDirectory(directory: string): string {
  const project = findProject(directory);
  if (!project) return directory;
  const main = resolve(project.root, asString(project.settings.main) ?? ".");
  if (!existsSync(main)) return project.root;
  return isDirectory(main) ? main : dirname(main);
}
