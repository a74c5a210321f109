import { existsSync, readFileSync, realpathSync, statSync } from "node:fs";
import { dirname, join } from "node:path";
import { IS_STANDALONE, PACKAGE_ROOT } from "../system/installation.ts";

const manifest = JSON.parse(readFileSync(join(PACKAGE_ROOT, "package.json"), "utf8"));

export const PACKAGE_VERSION: string = manifest.version;
/** The URL of the directory with this release's archives. Empty unless `npm run package` was given one. */
export const RELEASE_URL: string = manifest.downloadUrl ?? "";

export const PLUGIN_EXECUTABLE = "pulumi-resource-kubernetes";
/** The name of a script that starts the plugin. */
export const LAUNCHER: string = process.platform === "win32" ? `${PLUGIN_EXECUTABLE}.cmd` : PLUGIN_EXECUTABLE;
/** The directory with this installation's plugin, relative to `PACKAGE_ROOT`. */
export const PLUGIN_SUBDIRECTORY: string = IS_STANDALONE ? "." : "bin";

const MAX_LAUNCHER_BYTES = 64 * 1024;

/** An installation of Evenkeel: the npm package or a copy of it, an extracted release archive, or a project's pin. */
export interface Installation {
  form: "npm" | "archive" | "pin";
  version: string;
}

/** Returns the path of the plugin that the engine would start from `directory`. It may not exist. */
export function getPluginPath(directory: string): string {
  const windowsExecutable = join(directory, `${PLUGIN_EXECUTABLE}.exe`);
  return process.platform === "win32" && existsSync(windowsExecutable) ? windowsExecutable : join(directory, LAUNCHER);
}

/** Returns a Windows batch script that forwards its arguments to `launcher`. */
export const buildWindowsShim = (launcher: string): string => `@"${launcher.replaceAll("%", "%%")}" %*\r\n`;

/** Returns the installation that `launcher` starts, or `undefined` if it is missing or another program. */
export function identifyInstallation(launcher: string): Installation | undefined {
  try {
    const shim = /\.cmd$/i.test(launcher) ? /^@"(.+)" %\*/.exec(readFileSync(launcher, "utf8")) : null;
    const target = realpathSync(shim?.[1]?.replaceAll("%%", "%") ?? launcher);
    const isScript = statSync(target).size <= MAX_LAUNCHER_BYTES;
    const pinnedVersion = isScript && /^(?:set ")?pin_version='?([^'"]+)/m.exec(readFileSync(target, "utf8"))?.[1];
    if (pinnedVersion) return { form: "pin", version: pinnedVersion };
    const root = isScript ? dirname(dirname(target)) : dirname(target);
    const { name, version } = JSON.parse(readFileSync(join(root, "package.json"), "utf8"));
    if (name !== "evenkeel") return undefined;
    return { form: isScript ? "npm" : "archive", version };
  } catch {
    return undefined;
  }
}

/** Returns the version of Evenkeel that `launcher` starts, or `undefined` if it is missing or another program. */
export const getEvenkeelVersion = (launcher: string): string | undefined => identifyInstallation(launcher)?.version;
