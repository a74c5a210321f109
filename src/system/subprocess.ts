import type { ChildProcessWithoutNullStreams } from "node:child_process";
import { once } from "node:events";
import { text } from "node:stream/consumers";
import { spawn } from "cross-spawn";
import { getErrorMessage, ProviderError } from "../util/provider-error.ts";
import { registerExitCleanup } from "./process.ts";

export interface ProcessOptions {
  /** Standard input. Secrets go here or in a private file, never in the arguments. */
  input?: string | undefined;
  /** Added to this process's environment; `undefined` removes a variable. */
  env?: Record<string, string | undefined> | undefined;
  cwd?: string | undefined;
  signal?: AbortSignal | undefined;
  /** The hint of the error if the program is not installed. */
  installHint?: string | undefined;
  /** Receives the standard error as it is written. The result still contains all of it. */
  onStderr?: ((text: string) => void) | undefined;
}

export interface ProcessResult {
  /** `null` if a signal terminated the process. */
  exitCode: number | null;
  stdout: string;
  stderr: string;
}

export class ProgramNotFoundError extends ProviderError {}

/** The time between SIGTERM and SIGKILL for a cancelled process. */
const GRACE_PERIOD_MS = 3000;

/** Runs `program` without a shell and waits for it to exit, even if cancelled. A nonzero exit code is not an error. */
export async function runProcess(
  program: string,
  args: readonly string[],
  options: ProcessOptions = {},
): Promise<ProcessResult> {
  const { input, env, cwd, signal, installHint, onStderr } = options;
  signal?.throwIfAborted();
  // Node's own spawn cannot start `.cmd` files, such as `gcloud` and `az` on Windows.
  const spawnOptions = { cwd, env: { ...process.env, ...env }, windowsHide: true };
  const child = spawn(program, args, spawnOptions) as ChildProcessWithoutNullStreams;
  const kill = (): boolean => child.kill("SIGKILL");
  const cancel = (): void => {
    child.kill();
    setTimeout(kill, GRACE_PERIOD_MS).unref();
  };
  signal?.addEventListener("abort", cancel);
  const unregisterCleanup = registerExitCleanup(kill);
  // A program may exit without reading its input; its exit code reports any failure.
  child.stdin.on("error", () => {}).end(input);
  if (onStderr) child.stderr.setEncoding("utf8").on("data", onStderr);
  try {
    const [stdout, stderr] = await Promise.all([text(child.stdout), text(child.stderr), once(child, "close")]);
    signal?.throwIfAborted();
    return { exitCode: child.exitCode, stdout, stderr };
  } catch (cause) {
    signal?.throwIfAborted();
    if ((cause as NodeJS.ErrnoException).code === "ENOENT") {
      const errorOptions = { code: "ProgramNotFound", hint: installHint, cause } as const;
      throw new ProgramNotFoundError(`the program ${program} was not found.`, errorOptions);
    }
    const summary = `the program ${program} could not be run: ${getErrorMessage(cause)}`;
    throw new ProviderError(summary, { code: "ProgramFailed", cause });
  } finally {
    signal?.removeEventListener("abort", cancel);
    unregisterCleanup();
  }
}
