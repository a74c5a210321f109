import { type ChildProcess, type SpawnOptions, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, realpathSync } from "node:fs";
import type { Socket } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";

// Signal handlers do not run on SIGKILL, but the kernel always closes a dead process's pipes.
// So each script blocks on a pipe from this process, and cleans up at EOF.
const KILL_GROUP_ON_EOF_SCRIPT =
  'exec 3<&0; (trap "" INT; read _ <&3; kill -KILL 0) >&- 2>&- & exec "$@" </dev/null 3<&-';
const REMOVE_ON_EOF_SCRIPT = 'read _; rm -rf "$1" || { sleep 1; rm -rf "$1"; }';

type ProcessOptions = Pick<SpawnOptions, "cwd" | "env" | "uid" | "gid">;

/**
 * Spawns `command` in a new process group that is killed when this process exits, even on SIGKILL.
 * `options.output` is a file descriptor for stdout and stderr, which are pipes by default.
 */
export function spawnSupervised(
  command: string,
  args: readonly string[],
  options: ProcessOptions & { output?: number } = {},
): ChildProcess {
  const { output = "pipe", ...rest } = options;
  return spawn("/bin/sh", ["-c", KILL_GROUP_ON_EOF_SCRIPT, "sh", command, ...args], {
    ...rest,
    detached: true,
    stdio: ["pipe", output, output],
  });
}

export function hasExited(child: ChildProcess): boolean {
  return child.exitCode !== null || child.signalCode !== null;
}

/** Sends SIGKILL to `child` and waits until it has exited. */
export async function killProcess(child: ChildProcess): Promise<void> {
  if (hasExited(child)) return;
  child.kill("SIGKILL");
  await once(child, "exit");
}

/** Creates a private temporary directory that is removed when this process exits, even on SIGKILL. */
export function createTemporaryDirectory(prefix: string): string {
  const directory = realpathSync(mkdtempSync(join(tmpdir(), prefix)));
  const cleanupProcess = spawn("/bin/sh", ["-c", REMOVE_ON_EOF_SCRIPT, "sh", directory], {
    detached: true,
    stdio: ["pipe", "ignore", "ignore"],
  });
  cleanupProcess.unref();
  (cleanupProcess.stdin as Socket).unref();
  return directory;
}

export interface ProcessResult {
  /** Null if a signal terminated the process. */
  exitCode: number | null;
  stdout: string;
  /** Interleaved stdout and stderr. */
  output: string;
}

/** Waits until `child` exits, and returns its exit code and output. */
export async function waitForExit(child: ChildProcess): Promise<ProcessResult> {
  let stdout = "";
  let output = "";
  child.stdout?.setEncoding("utf8").on("data", (chunk: string) => {
    stdout += chunk;
    output += chunk;
  });
  child.stderr?.setEncoding("utf8").on("data", (chunk: string) => {
    output += chunk;
  });
  const [exitCode] = await once(child, "close");
  return { exitCode, stdout, output };
}

/** Runs `command` and returns its stdout. Throws an error with the end of its output if it fails. */
export async function runProcess(
  command: string,
  args: readonly string[],
  options: ProcessOptions = {},
): Promise<string> {
  const { exitCode, stdout, output } = await waitForExit(spawnSupervised(command, args, options));
  if (exitCode !== 0) throw new Error(`${command} ${args.join(" ")} failed:\n${output.slice(-4000)}`);
  return stdout;
}

/** Returns the PIDs of the provider processes that are children of `engine`. */
export async function listProviderPids(engine: ChildProcess): Promise<number[]> {
  const processTable = await runProcess("ps", ["-A", "-o", "pid=,ppid=,args="]);
  const rows = processTable.split("\n").filter((row) => row.includes("pulumi-resource-kubernetes"));
  return rows
    .map((row) => row.trim().split(/\s+/).map(Number))
    .flatMap(([pid, parentPid]) => (pid && parentPid === engine.pid ? [pid] : []));
}
