// Installs a launcher on PATH, which serves every provider version. The plugin cache would need a directory for each.
import { existsSync, lstatSync, readFileSync } from "node:fs";
import { mkdir, rm, rmdir, symlink, writeFile } from "node:fs/promises";
import { homedir } from "node:os";
import { delimiter, dirname, join, resolve } from "node:path";
import { buildWindowsShim, getEvenkeelVersion, getPluginPath, LAUNCHER, PLUGIN_SUBDIRECTORY } from "../package-info.ts";
import { createSetupError, getAncestorDirectories } from "../project.ts";
import { getPulumiHome } from "../pulumi-cli.ts";
import { removeCopy, writeCopy } from "./copy.ts";

/** The stored record of what `install` created, which `uninstall` reads. */
interface InstallRecord {
  launcher: string;
  /** The created directories, deepest first. */
  folders: string[];
}

const COPY_DIRECTORY = join(getPulumiHome(), "evenkeel", "plugin");
const RECORD_FILE = `${COPY_DIRECTORY}.json`;

const readRecord = (): InstallRecord | undefined =>
  existsSync(RECORD_FILE) ? JSON.parse(readFileSync(RECORD_FILE, "utf8")) : undefined;
const isOnPath = (directory: string): boolean =>
  (process.env.PATH ?? "").split(delimiter).some((entry) => resolve(entry) === directory);
/** Also true for a dangling link, whose copy has been removed. */
const isEvenkeelLauncher = (path: string): boolean => !existsSync(path) || getEvenkeelVersion(path) !== undefined;

/** Installs Evenkeel for all projects of this user. Returns a sentence for each action. */
export async function installForUser(): Promise<string[]> {
  const previous = readRecord();
  // Pulumi's installer empties its own bin directory at each upgrade, so that one is the second choice.
  const localBin = join(homedir(), ".local", "bin");
  const binDirectory = [localBin, join(getPulumiHome(), "bin")].find(isOnPath) ?? localBin;
  const launcher = previous?.launcher ?? join(binDirectory, LAUNCHER);
  if (lstatSync(launcher, { throwIfNoEntry: false }) && !(previous && isEvenkeelLauncher(launcher))) {
    throw createSetupError(`${launcher} already exists.`, "It was not changed. Move it away first.");
  }
  const parents = [dirname(launcher), dirname(COPY_DIRECTORY)];
  const missing = parents.flatMap(getAncestorDirectories).filter((directory) => !existsSync(directory));
  const directories = [...new Set([...(previous?.folders ?? []), ...missing])].sort((a, b) => b.length - a.length);
  for (const directory of parents) await mkdir(directory, { recursive: true });
  await writeFile(RECORD_FILE, JSON.stringify({ launcher, folders: directories } satisfies InstallRecord));
  // The target is a copy, because a dangling launcher would silently switch every stack back to the Go provider.
  await writeCopy(COPY_DIRECTORY);
  const target = getPluginPath(join(COPY_DIRECTORY, PLUGIN_SUBDIRECTORY));
  await rm(launcher, { force: true });
  await (process.platform === "win32" ? writeFile(launcher, buildWindowsShim(target)) : symlink(target, launcher));
  return [
    `${launcher} starts a copy of Evenkeel in ${COPY_DIRECTORY}.`,
    ...(isOnPath(dirname(launcher)) ? [] : [`Add ${dirname(launcher)} to PATH, or Pulumi will not find it.`]),
  ];
}

/** Reverts `installForUser`. Returns a sentence for each action. */
export async function uninstallForUser(): Promise<string[]> {
  const record = readRecord();
  if (!record) return ["Evenkeel is not installed for this user."];
  if (isEvenkeelLauncher(record.launcher)) await rm(record.launcher, { force: true });
  await removeCopy(COPY_DIRECTORY);
  await rm(RECORD_FILE);
  // A directory that is not empty is retained.
  for (const directory of record.folders) await rmdir(directory).catch(() => {});
  return ["Evenkeel is no longer installed for this user."];
}
