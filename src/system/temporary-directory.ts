// Temporary directories hold credentials and secret values, and SIGKILL runs no exit handler. A watchdog process deletes
// them when this process dies. If the watchdog is killed too, or there is no shell to run it, the next process does.
import { spawn } from "node:child_process";
import { hash, randomBytes } from "node:crypto";
import { existsSync, mkdtempDisposableSync, readlinkSync } from "node:fs";
import { lstat, readdir, rm } from "node:fs/promises";
import { hostname, tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { getErrorMessage, ProviderError } from "../util/provider-error.ts";
import { registerExitCleanup } from "./process.ts";

const DIRECTORY_NAME = /^evenkeel-(?<hostId>[0-9a-f]{8})-(?<pid>\d+)-[0-9a-f]{8}-\w{6}$/;
/** A PID from another host or container cannot be checked, so its directories are stale after this time. */
const MAX_FOREIGN_AGE_MS = 24 * 60 * 60 * 1000;
const PID_NAMESPACE_LINK = "/proc/self/ns/pid";
/** Node reports these for a write without the path of the file. */
const STORAGE_ERROR_CODES = ["ENOSPC", "EDQUOT", "EFBIG"];

/**
 * `read` returns when the provider's end of the pipe closes. The deletion is repeated because a Helm process that
 * outlives the provider recreates its output directory.
 */
const WATCHDOG_SCRIPT = `read -r _
prefix=$1
set -- "$prefix"*
[ -e "$1" ] || exit 0
rm -rf -- "$@"
for delay in 1 2 4 8 16; do sleep $delay; rm -rf -- "$prefix"*; done`;

const prefixByParent = new Map<string, string>();

/** A reference-counted directory that only this user can read. It exists while any call of `use` is in progress. */
export class TemporaryDirectory {
  #directory: { path: string; remove(): void } | undefined;
  #referenceCount = 0;

  async use<T>(callback: (path: string) => Promise<T>): Promise<T> {
    this.#directory ??= createDirectory();
    const { path, remove } = this.#directory;
    const unregisterCleanup = registerExitCleanup(() => remove());
    this.#referenceCount++;
    try {
      return await callback(path);
    } catch (error) {
      const isFull = STORAGE_ERROR_CODES.includes((error as NodeJS.ErrnoException | undefined)?.code ?? "");
      throw isFull ? createTemporaryDirectoryError(error) : error;
    } finally {
      if (--this.#referenceCount === 0) {
        this.#directory = undefined;
        remove();
      }
      unregisterCleanup();
    }
  }
}

export function withTemporaryDirectory<T>(callback: (path: string) => Promise<T>): Promise<T> {
  return new TemporaryDirectory().use(callback);
}

/** Returns the error for a write to the system's temporary directory that failed with `cause`. */
export function createTemporaryDirectoryError(cause: unknown): ProviderError {
  return new ProviderError(`the temporary directory ${tmpdir()} cannot be written: ${getErrorMessage(cause)}`, {
    code: "FileSystemError",
    hint: "Set the environment variable TMPDIR to a writable directory with free space.",
    cause,
  });
}

function createDirectory(): { path: string; remove(): void } {
  try {
    return mkdtempDisposableSync(getTemporaryDirectoryPrefix());
  } catch (cause) {
    throw createTemporaryDirectoryError(cause);
  }
}

/** Returns a prefix for `mkdtemp`. Directories that have it are deleted even if this process is killed. */
function getTemporaryDirectoryPrefix(): string {
  const parentDirectory = resolve(tmpdir());
  return prefixByParent.getOrInsertComputed(parentDirectory, () => {
    const hostId = getHostId();
    const prefix = join(parentDirectory, `evenkeel-${hostId}-${process.pid}-${randomBytes(4).toString("hex")}-`);
    if (process.platform !== "win32") startWatchdog(prefix);
    void deleteStaleDirectories(parentDirectory, hostId);
    return prefix;
  });
}

/** The watchdog has its own session, so that a signal to this process's group does not reach it. */
function startWatchdog(prefix: string): void {
  const watchdog = spawn("/bin/sh", ["-c", WATCHDOG_SCRIPT, "evenkeel-watchdog", prefix], {
    detached: true,
    cwd: "/",
    env: { PATH: process.env.PATH },
    stdio: ["pipe", "ignore", "ignore"],
  });
  // Without a shell, `deleteStaleDirectories` is the fallback.
  watchdog.on("error", () => {}).unref();
}

/** Identifies the set of processes among which a PID is unique. Containers may share a temporary directory. */
function getHostId(): string {
  const pidNamespace = existsSync(PID_NAMESPACE_LINK) ? readlinkSync(PID_NAMESPACE_LINK) : "";
  return hash("sha256", hostname() + pidNamespace).slice(0, 8);
}

/** Never rejects: a directory that cannot be deleted must not fail this run. */
async function deleteStaleDirectories(parentDirectory: string, ownHostId: string): Promise<void> {
  const names = await readdir(parentDirectory).catch(() => []);
  await Promise.allSettled(
    names.map(async (name) => {
      const owner = DIRECTORY_NAME.exec(name)?.groups;
      if (!owner) return;
      const path = join(parentDirectory, name);
      const { uid, mtimeMs } = await lstat(path);
      const isStale =
        owner.hostId === ownHostId ? !isProcessRunning(Number(owner.pid)) : Date.now() - mtimeMs > MAX_FOREIGN_AGE_MS;
      if (isStale && uid === (process.getuid?.() ?? uid)) await rm(path, { recursive: true, force: true });
    }),
  );
}

function isProcessRunning(pid: number): boolean {
  try {
    return process.kill(pid, 0);
  } catch (error) {
    return (error as NodeJS.ErrnoException).code !== "ESRCH";
  }
}
