// The entry point of the single executable. With the first argument `evenkeel` it is the command, else the plugin.
import { join } from "node:path";
import { getAssetKeys } from "node:sea";
import { pathToFileURL } from "node:url";
import { DIST_DIRECTORY, readBundledFile } from "../system/installation.ts";
import { runPluginBundle } from "./run-bundle.ts";

let requireEmbedded: NodeJS.Require | undefined;

/** Makes Node load the embedded modules as if they were files in `DIST_DIRECTORY`, and returns a `require` for them. */
function mountEmbeddedModules(): NodeJS.Require {
  const { createRequire, registerHooks } = process.getBuiltinModule("node:module");
  const baseUrl = pathToFileURL(join(DIST_DIRECTORY, "start.cjs")).href;
  const namesByUrl = new Map(getAssetKeys().map((name) => [new URL(name, baseUrl).href, name]));
  registerHooks({
    resolve(specifier, context, nextResolve) {
      const url = specifier.startsWith(".") ? new URL(specifier, context.parentURL).href : specifier;
      return namesByUrl.has(url) ? { url, shortCircuit: true } : nextResolve(specifier, context);
    },
    load(url, context, nextLoad) {
      const name = namesByUrl.get(url);
      if (!name) return nextLoad(url, context);
      const format = name.endsWith(".cjs") ? "commonjs" : "module";
      return { format, source: readBundledFile(name).toString(), shortCircuit: true };
    },
  });
  return createRequire(baseUrl);
}

/** The hooks are registered on first use, because most runs of the plugin need only built-in modules. */
function requireModule(id: string): unknown {
  if (!id.startsWith(".")) return require(id);
  requireEmbedded ??= mountEmbeddedModules();
  return requireEmbedded(id);
}

if (process.argv[2] === "evenkeel") {
  process.argv.splice(2, 1);
  requireModule("./cli/start.cjs");
} else {
  runPluginBundle(requireModule);
}
