// Runs the plugin's bundle from a V8 code cache. The engine starts a process for every command, and compiling takes
// longer than most commands' own work. `module.enableCompileCache()` caches only top-level code, and so costs 20% more
// CPU time per start.

import { join } from "node:path";
import { Script } from "node:vm";
import { getDataDirectory } from "../system/files.ts";
import { DIST_DIRECTORY, readBundledFile } from "../system/installation.ts";
import { isReadOnlyMode } from "../system/process.ts";
import { readCodeCache, writeCodeCache } from "./code-cache.ts";
import type { main } from "./main.ts";

const BUNDLE_NAME = "plugin.cjs";

/** Starts the plugin. `requireModule` loads Node's built-in modules, and the lazy bundles relative to dist/. */
export function runPluginBundle(requireModule: (id: string) => unknown): void {
  const cacheDirectories = listCacheDirectories();
  const { script, cachedRequestTypes } = compileBundle(cacheDirectories);
  const plugin: { main: typeof main } = script.runInThisContext()(requireModule, import.meta.dirname);
  plugin.main((requestTypes) => {
    if (isReadOnlyMode() || requestTypes.isSubsetOf(cachedRequestTypes)) return;
    for (const type of requestTypes) cachedRequestTypes.add(type);
    writeCodeCache(cacheDirectories, { requestTypes: [...cachedRequestTypes], code: script.createCachedData() });
  });
}

function listCacheDirectories(): string[] {
  const directories = [join(DIST_DIRECTORY, "cache")];
  try {
    // The fallback for a read-only installation.
    directories.push(join(getDataDirectory(), "code-cache"));
  } catch {
    // The user has no home directory.
  }
  return directories;
}

function compileBundle(cacheDirectories: string[]): { script: Script; cachedRequestTypes: Set<string> } {
  const cache = readCodeCache(cacheDirectories);
  // The bundle is ASCII, and is one function expression.
  const source = readBundledFile(BUNDLE_NAME).toString("latin1");
  const script = new Script(source, { filename: join(DIST_DIRECTORY, BUNDLE_NAME), cachedData: cache?.code });
  return { script, cachedRequestTypes: new Set(script.cachedDataRejected ? [] : cache?.requestTypes) };
}
