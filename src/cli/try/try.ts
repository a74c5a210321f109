import { existsSync } from "node:fs";
import { copyFile } from "node:fs/promises";
import { extname, join, resolve } from "node:path";
import { READ_ONLY_MODE_ENV_VAR } from "../../system/process.ts";
import { runProcess } from "../../system/subprocess.ts";
import { asString } from "../../util/json.ts";
import { ProviderError } from "../../util/provider-error.ts";
import type { CommandResult } from "../output.ts";
import { runPreviewReport } from "../preview/preview.ts";
import { parseEngineErrors, runEngine } from "../preview/run-engine.ts";
import { createSetupError, type Project, requireProject } from "../project.ts";
import * as pulumi from "../pulumi-cli.ts";
import { buildPathWithEvenkeel } from "../resolve-provider.ts";
import { buildReport } from "./report.ts";

interface Stack {
  name: string;
  current: boolean;
  /** Set only for a stack in Pulumi Cloud. */
  url?: string;
}

const FILE_OPTIONS = ["--save-plan", "--import-file", "--event-log", "--profiling", "--tracing", "--otel-traces"];

const getShortName = (stackName: string): string => stackName.slice(stackName.lastIndexOf("/") + 1);

/** Implements `evenkeel try`: runs `pulumi preview` with Evenkeel and `args`, and writes nothing. */
export async function runTry(args: string[]): Promise<CommandResult> {
  const option = [...FILE_OPTIONS, "--remote"].find((name) => pulumi.getOptionValue(args, name) !== undefined);
  if (option) {
    const name = args.some((arg) => arg.startsWith(option)) ? option : pulumi.getOptionEnvVar(option);
    const reason = option === "--remote" ? "runs on another machine, without this Evenkeel" : "writes a file";
    throw createSetupError(`${name} ${reason}.`, "Remove it, or use `evenkeel run -- pulumi preview`.");
  }
  const project = requireProject(pulumi.getWorkingDirectory(args));
  process.env.PATH = buildPathWithEvenkeel(project);

  return pulumi.withTemporaryHome(async (homeEnv, directory) => {
    const env = { ...homeEnv, [READ_ONLY_MODE_ENV_VAR]: "true", PYTHONDONTWRITEBYTECODE: "1" };
    const stack = await selectStack(project, args, env);
    // If the last of `args` lacks its value, it consumes the next argument, which must not be --config-file.
    const options = [...args, "--expect-no-changes=false", ...(await copyStackConfig(project, stack, args, directory))];
    // The refresh is a second preview, because reverting drift would look like an effect of switching.
    const title = `Previewing stack ${stack.name} with Evenkeel`;
    const { report, events } = await runPreviewReport(title, [...options, "--refresh=false"], env);
    if (!report.complete) return buildReport(stack.name, report, events);
    const refreshed = await runEngine("Detecting drift", [...options, "--refresh=true"], env);
    return buildReport(stack.name, report, events, refreshed.events);
  });
}

/** Returns the stack that the engine would preview with `args`. */
async function selectStack(project: Project, args: string[], env: Record<string, string>): Promise<Stack> {
  const options = { cwd: project.root, env, installHint: pulumi.PULUMI_INSTALL_HINT };
  const result = await runProcess("pulumi", ["stack", "ls", "--json", "--non-interactive"], options);
  if (result.exitCode !== 0) {
    const details = parseEngineErrors(result.stderr);
    throw new ProviderError("Pulumi cannot list this project's stacks.", { code: "ProgramFailed", details });
  }
  const stacks: Stack[] = JSON.parse(result.stdout);
  const requested = pulumi.getStackOption(args) || process.env.PULUMI_STACK;
  const stack = stacks.find(({ name, current }) =>
    requested ? getShortName(name) === getShortName(requested) : current,
  );
  if (stack) return { ...stack, name: requested || stack.name };
  if (stacks.length === 0) {
    const hint = "Log in to its backend with `pulumi login`, or create a stack with `pulumi stack init`.";
    throw createSetupError(`the project ${project.settings.name} has no stack.`, hint);
  }
  const hint = `Select one with --stack. The stacks are: ${stacks.map(({ name }) => name).join(", ")}.`;
  throw createSetupError(requested ? `there is no stack ${requested}.` : "no stack is selected.", hint);
}

/**
 * Copies the configuration file of `stack` to `directory`, and returns the options that select the copy. A preview
 * writes `--config` values and a new encryption salt to that file.
 */
async function copyStackConfig(project: Project, stack: Stack, args: string[], directory: string): Promise<string[]> {
  const explicitFile = pulumi.getOptionValue(args, "--config-file");
  const configDirectory = asString(project.settings.stackConfigDir) ?? asString(project.settings.config) ?? ".";
  const file = explicitFile
    ? resolve(pulumi.getWorkingDirectory(args), explicitFile)
    : resolve(project.root, configDirectory, `Pulumi.${getShortName(stack.name)}${extname(project.file)}`);
  const copy = join(directory, `settings${extname(file)}`);
  if (existsSync(file)) await copyFile(file, copy);
  else if (explicitFile) throw createSetupError(`the file ${file} does not exist.`, "Correct --config-file.");
  else if (stack.url) {
    // Pulumi Cloud may store the configuration, and a file would override it.
    if (pulumi.getOptionValue(args, "--config", "-c") === undefined) return [];
    throw createSetupError(
      "--config would be saved, because this stack has no configuration file to copy.",
      "Remove it.",
    );
  }
  return [`--config-file=${copy}`];
}
