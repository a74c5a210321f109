import { existsSync } from "node:fs";
import { chmod, mkdir, mkdtemp, readFile, rm, symlink, writeFile } from "node:fs/promises";
import { homedir } from "node:os";
import { dirname, join } from "node:path";
import which from "which";
import { runProcess } from "./processes.ts";
import { waitUntil } from "./wait-until.ts";

export interface Tool {
  /** The name of the executable. */
  program: string;
  /** The name of the tool's directory in the cache. It must change whenever `install` does. */
  release: string;
  /** The directory that contains `release`. Default: `TOOLS_DIRECTORY`. */
  cacheDirectory?: string;
  /** An executable on PATH is used instead if its output for `args` matches `pattern`. */
  versionCheck?: { args: string[]; pattern: RegExp };
  /** Executables that can install the tool. `install` receives the first one that is on PATH. */
  installers: string[];
  /** Installs the executable in `directory`/bin. */
  install(installer: string, directory: string): Promise<void>;
}

/** A tool could not be installed. The message says why, so it is printed without a stack trace. */
export class ToolInstallError extends Error {}

export const TOOLS_DIRECTORY =
  process.env.EVENKEEL_TOOLS ?? join(process.env.XDG_CACHE_HOME ?? join(homedir(), ".cache"), "evenkeel-tools");
const LOCK_TIMEOUT_MS = 3_600_000;
const PROGRESS_INTERVAL_MS = 30_000;

const getInstallPath = ({ cacheDirectory = TOOLS_DIRECTORY, release }: Tool): string => join(cacheDirectory, release);

const resolvedPaths = new Map<string, Promise<string>>();

/** Returns the path of the executable of `tool`, from the cache or from PATH. Installs it if neither has it. */
export function resolveTool(tool: Tool): Promise<string> {
  const executable = join(getInstallPath(tool), "bin", tool.program);
  return resolvedPaths.getOrInsertComputed(executable, () => findOrInstall(tool, executable));
}

async function findOrInstall(tool: Tool, executable: string): Promise<string> {
  if (existsSync(executable)) return executable;
  const executableOnPath = findOnPath(tool.program);
  if (executableOnPath && tool.versionCheck) {
    const output = await runProcess(executableOnPath, tool.versionCheck.args).catch(() => "");
    if (tool.versionCheck.pattern.test(output)) return executableOnPath;
  }
  await installWithLock(tool);
  return executable;
}

function findOnPath(program: string): string | undefined {
  return which.sync(program, { nothrow: true }) ?? undefined;
}

async function installWithLock(tool: Tool): Promise<void> {
  const installer = tool.installers.map(findOnPath).find(Boolean);
  if (!installer) {
    throw new ToolInstallError(
      `${tool.program} (${tool.release}) is required, but no installer for it is on PATH. ` +
        `Install ${tool.installers.join(" or ")}, then run this again.`,
    );
  }
  const linkPath = getInstallPath(tool);
  const lockPath = `${linkPath}.lock`;
  await mkdir(dirname(linkPath), { recursive: true });
  await waitUntil(`another process to install ${tool.release}`, () => tryAcquireLock(lockPath), LOCK_TIMEOUT_MS);
  try {
    if (!existsSync(linkPath)) await installAtomically(tool, installer, linkPath);
  } finally {
    await rm(lockPath, { force: true });
  }
}

/** Installs `tool` in a new directory and then creates the symlink `linkPath`, so a partial install is never used. */
async function installAtomically(tool: Tool, installer: string, linkPath: string): Promise<void> {
  const directory = await mkdtemp(`${linkPath}.`);
  const startTime = Date.now();
  const logProgress = (state: string) =>
    console.error(`${tool.release}: ${state} (${Math.round((Date.now() - startTime) / 1000)} s)`);
  console.error(`${tool.release}: installing into ${dirname(linkPath)}`);
  const progressTimer = setInterval(logProgress, PROGRESS_INTERVAL_MS, "still installing");
  try {
    await tool.install(installer, join(directory, "files"));
    // `mkdtemp` allows only the owner, but a tool may run as another user.
    await chmod(directory, 0o755);
    await symlink(join(directory, "files"), linkPath, "junction");
    logProgress("installed");
  } catch (error) {
    await rm(directory, { recursive: true, force: true });
    if (existsSync(linkPath)) return;
    throw new ToolInstallError(`${tool.program} (${tool.release}) could not be installed. ${(error as Error).message}`);
  } finally {
    clearInterval(progressTimer);
  }
}

/** Tries to create `lockPath`, which prevents concurrent installs. Removes a stale lock whose owner has exited. */
async function tryAcquireLock(lockPath: string): Promise<boolean> {
  try {
    await writeFile(lockPath, String(process.pid), { flag: "wx" });
    return true;
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code !== "EEXIST") throw error;
  }
  const ownerPid = Number(await readFile(lockPath, "utf8").catch(() => ""));
  if (ownerPid && !isRunning(ownerPid)) await rm(lockPath, { force: true });
  return false;
}

function isRunning(pid: number): boolean {
  try {
    return process.kill(pid, 0);
  } catch {
    return false;
  }
}
