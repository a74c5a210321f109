import { existsSync, readdirSync } from "node:fs";
import { delimiter, join } from "node:path";
import which from "which";
import { PACKAGE_ROOT } from "../system/installation.ts";
import { formatRelativePath } from "./output.ts";
import { getEvenkeelVersion, getPluginPath, PLUGIN_EXECUTABLE, PLUGIN_SUBDIRECTORY } from "./package-info.ts";
import { createSetupError, getProjectPlugins, type Project, type ProjectPlugin } from "./project.ts";
import { getPulumiHome } from "./pulumi-cli.ts";

/** The provider that the engine starts. This is part of the `--json` output. */
export interface ResolvedProvider {
  source: "debug" | "project" | "path" | "cache" | "download";
  /** A clause that says why the engine selects it. */
  reason: string;
  executable?: string;
  /** Its version, if it is Evenkeel. */
  evenkeel?: string | undefined;
  /** The SDK versions for which the plugin cache holds Evenkeel, if it holds no other Kubernetes provider. */
  cachedSdkVersions?: string[] | undefined;
  /** How to remove the setting that takes precedence over an Evenkeel on PATH. */
  obstacle?: string | undefined;
}

/** Repeats the engine's plugin search for `project`, with `path` as PATH. */
export function resolveProvider(project: Project | undefined, path: string = process.env.PATH ?? ""): ResolvedProvider {
  if (/(^|,)\s*kubernetes:/.test(process.env.PULUMI_DEBUG_PROVIDERS ?? "")) {
    const reason = "PULUMI_DEBUG_PROVIDERS names a provider that is already running";
    return { source: "debug", reason, obstacle: "Unset PULUMI_DEBUG_PROVIDERS." };
  }
  const [plugin] = project ? getProjectPlugins(project) : [];
  if (project && plugin) return resolveProjectPlugin(project.label, plugin);

  const ignoresPath = /^(1|true)$/i.test(process.env.PULUMI_IGNORE_AMBIENT_PLUGINS ?? "");
  const executable = ignoresPath ? null : which.sync(PLUGIN_EXECUTABLE, { path, nothrow: true });
  if (executable) {
    const reason = `${executable} is the first ${PLUGIN_EXECUTABLE} on PATH`;
    return { source: "path", reason, executable, evenkeel: getEvenkeelVersion(executable) };
  }
  const obstacle = ignoresPath ? "Unset PULUMI_IGNORE_AMBIENT_PLUGINS, or run `evenkeel install`." : undefined;
  const cause = `no project file lists one, ${ignoresPath ? "PULUMI_IGNORE_AMBIENT_PLUGINS is set" : "none is on PATH"}`;
  const cacheDirectory = join(getPulumiHome(), "plugins");
  const versions = (existsSync(cacheDirectory) ? readdirSync(cacheDirectory) : [])
    .filter((name) => !existsSync(join(cacheDirectory, `${name}.partial`)))
    .flatMap((name) => /^resource-kubernetes-v(.*\d)$/.exec(name)?.[1] ?? []);
  if (versions.length === 0) return { source: "download", reason: `${cause}, so Pulumi downloads its own`, obstacle };
  const getCachedVersion = (sdkVersion: string): string | undefined =>
    getEvenkeelVersion(getPluginPath(join(cacheDirectory, `resource-kubernetes-v${sdkVersion}`)));
  const labels = versions.map((version) => (getCachedVersion(version) ? `${version} (Evenkeel)` : version));
  const reason = `${cause}, and ${cacheDirectory} holds ${labels.join(", ")}`;
  const cachedSdkVersions = versions.every(getCachedVersion) ? versions : undefined;
  return { source: "cache", reason, obstacle, cachedSdkVersions };
}

function resolveProjectPlugin(label: string, { section, path, directory, version }: ProjectPlugin): ResolvedProvider {
  const executable = getPluginPath(directory);
  const evenkeel = getEvenkeelVersion(executable);
  const reason = `${label} lists ${path} under ${section}`;
  if (!existsSync(directory)) {
    const hint = path.includes("node_modules")
      ? "Install the project's packages, as with `npm ci`."
      : "Restore that directory or remove the entry. If it held Evenkeel, `evenkeel install` restores it.";
    throw createSetupError(`${reason}, but ${formatRelativePath(directory)} does not exist, so Pulumi fails.`, hint);
  }
  if (evenkeel && version) {
    // The engine silently skips such an entry for every other version.
    const obstacle = `Remove version from that entry in ${label}.`;
    return { source: "project", reason: `${reason} for version ${version} of the SDK only`, obstacle };
  }
  return { source: "project", reason, executable, evenkeel, obstacle: `Remove that entry from ${label}.` };
}

/** Returns a PATH with which the engine starts Evenkeel for `project`. Throws if another provider would still run. */
export function buildPathWithEvenkeel(project: Project | undefined): string {
  const pluginDirectory = join(PACKAGE_ROOT, PLUGIN_SUBDIRECTORY);
  const path = [pluginDirectory, process.env.PATH].filter(Boolean).join(delimiter);
  const { evenkeel, reason, obstacle } = resolveProvider(project, path);
  if (evenkeel) return path;
  const hint = obstacle ?? `Make ${getPluginPath(pluginDirectory)} executable.`;
  throw createSetupError(`Pulumi would not start Evenkeel here: ${reason}.`, hint);
}

/** Returns a description such as `Evenkeel 0.1.0: Pulumi.yaml lists …`. */
export function formatResolvedProvider({ evenkeel, source, reason, cachedSdkVersions }: ResolvedProvider): string {
  if (cachedSdkVersions) return `Evenkeel for only SDK ${cachedSdkVersions.join(", ")}: ${reason}`;
  const otherName = source === "cache" || source === "download" ? "the Go provider" : "another provider";
  return `${evenkeel ? `Evenkeel ${evenkeel}` : otherName}: ${reason}`;
}
