import type { ChildProcess } from "node:child_process";
import { once } from "node:events";
import { closeSync, openSync } from "node:fs";
import { constants } from "node:os";
import { parse } from "node:path";
import { spawn } from "cross-spawn";
import { getErrorMessage, ProviderError } from "../util/provider-error.ts";
import { findProject } from "./project.ts";
import { getWorkingDirectory } from "./pulumi-cli.ts";
import { buildPathWithEvenkeel } from "./resolve-provider.ts";

const FORWARDED_SIGNALS = ["SIGINT", "SIGTERM", "SIGHUP"] as const;

/** Implements `evenkeel run`: runs `program` with Evenkeel first on PATH, and returns its exit code. */
export function runWithEvenkeel(program: string, args: string[]): Promise<number> {
  const project = findProject(getWorkingDirectory(parse(program).name === "pulumi" ? args : []));
  process.env.PATH = buildPathWithEvenkeel(project);
  return waitForExit(spawn(program, args, { stdio: "inherit" }), program);
}

/** Returns the exit code of `child`, and forwards signals to it meanwhile: Pulumi must finish its current step. */
export async function waitForExit(child: ChildProcess, program: string): Promise<number> {
  const forwardSignal = (signal: NodeJS.Signals): void => {
    // A terminal also sends SIGINT to the child, and a second one makes Pulumi terminate immediately.
    if (signal !== "SIGINT" || !hasTerminal()) child.kill(signal);
  };
  for (const signal of FORWARDED_SIGNALS) process.on(signal, forwardSignal);
  try {
    await once(child, "close");
    return child.exitCode ?? 128 + constants.signals[child.signalCode ?? "SIGKILL"];
  } catch (cause) {
    if ((cause as NodeJS.ErrnoException).code === "ENOENT") {
      const hint = "Check its name, and PATH.";
      throw new ProviderError(`the program ${program} was not found.`, { code: "ProgramNotFound", hint });
    }
    throw new ProviderError(`${program} could not be run: ${getErrorMessage(cause)}`, { code: "ProgramFailed", cause });
  } finally {
    for (const signal of FORWARDED_SIGNALS) process.off(signal, forwardSignal);
  }
}

function hasTerminal(): boolean {
  try {
    closeSync(openSync("/dev/tty", "r"));
    return true;
  } catch {
    return process.platform === "win32";
  }
}
