import { createRequire } from "node:module";
import { delimiter, dirname } from "node:path";
import { spawnSupervised, waitForExit } from "../../sandbox/processes.ts";
import { installPlugin } from "../../sandbox/pulumi/environment.ts";
import { startLanguageHost } from "../../sandbox/pulumi/inline-program.ts";
import { EVENKEEL_PROVIDER_PATH } from "../../sandbox/pulumi/project.ts";
import { resolveTool } from "../../sandbox/toolchain.ts";
import { python, pythonHost, yamlHost } from "../../sandbox/tools.ts";
import type { Scenario } from "./scenario.ts";
import type { RunOptions, Stack } from "./stack.ts";

/**
 * Returns a stack whose program is in its directory or in `manifest`. `pulumi package` and `pulumi do` can resolve
 * `PACKAGE_SPEC` in it.
 */
export async function createStackForRuntime(
  t: Scenario,
  runtime: string,
  manifest: Record<string, unknown> = {},
): Promise<Stack> {
  const programs = await Promise.all(
    ({ python: [python, pythonHost], yaml: [yamlHost] }[runtime] ?? []).map(resolveTool),
  );
  const PATH = [...programs.map(dirname), t.env.PATH].join(delimiter);
  return t.createStack({
    manifest: { ...manifest, runtime },
    env: { PATH, ...installPlugin(t.directory, EVENKEEL_PROVIDER_PATH) },
  });
}

/** Emulates the Go and Node language hosts: runs the command from `buildCommand` in a child process. */
async function startProcessHost(
  t: Scenario,
  buildCommand: (settings: Record<string, string>) => [string[], object],
): Promise<RunOptions> {
  const host = await startLanguageHost(async (request) => {
    const [[program, ...args], extraEnv] = buildCommand({
      organization: request.getOrganization(),
      project: request.getProject(),
      stack: request.getStack(),
      parallel: String(request.getParallel()),
      monitor: request.getMonitorAddress(),
      engine: request.getArgsList()[0],
      "dry-run": String(request.getDryrun()),
    });
    const PULUMI_CONFIG = JSON.stringify(Object.fromEntries(request.getConfigMap().entries()));
    const env = { ...t.env, PULUMI_CONFIG, ...extraEnv };
    const { exitCode, output } = await waitForExit(spawnSupervised(program, args, { cwd: request.getPwd(), env }));
    return exitCode === 0 ? "" : `The program failed:\n${output}`;
  });
  t.after(() => host.close());
  return { args: [`--client=${host.address}`] };
}

/** Returns the options that make an operation run the compiled Go program `executable`. */
export function prepareGoProgram(t: Scenario, executable: string): Promise<RunOptions> {
  const toEnvEntry = ([name, value]) => [`PULUMI_${name.replace("-", "_").toUpperCase()}`, value];
  return startProcessHost(t, (settings) => [
    [executable],
    Object.fromEntries(Object.entries(settings).map(toEnvEntry)),
  ]);
}

/** Returns the options that make an operation run the JavaScript `file` with the Pulumi SDK that it imports. */
export function prepareNodeProgram(t: Scenario, file: string): Promise<RunOptions> {
  const runner = createRequire(file).resolve("@pulumi/pulumi/cmd/run");
  const toFlag = ([name, value]) => `--${name}=${value}`;
  return startProcessHost(t, (settings) => [
    [process.execPath, runner, ...Object.entries(settings).map(toFlag), file],
    {},
  ]);
}
