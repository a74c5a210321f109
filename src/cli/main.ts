import { Command, CommanderError, Option } from "commander";
import { withCode } from "../util/codes.ts";
import { ProviderError } from "../util/provider-error.ts";
import { type CommandResult, colorize, EXIT_CODE, showProgress } from "./output.ts";
import { PACKAGE_VERSION } from "./package-info.ts";
import { createFailOnOption } from "./preview/fail-on.ts";
import { createFormatOption, getReportFormat } from "./report/format.ts";

const EXIT_CODE_HELP = `
Exit codes:
  0  success
  1  switching would change something, --fail-on matched, the stack has drifted, or a check failed
  2  the command could not complete`;

let isJsonOutput = false;
const program = new Command("evenkeel")
  .description("A drop-in Kubernetes provider for Pulumi whose preview tells the truth.")
  .version(PACKAGE_VERSION)
  .option("--json", "print the result as JSON")
  .enablePositionalOptions()
  .showHelpAfterError("Run it with --help for its usage.")
  .addHelpText("after", EXIT_CODE_HELP)
  .exitOverride()
  .hook("preAction", (_, command) => {
    isJsonOutput = getReportFormat(command) === "json";
  });

function addCommand(name: string, description: string): Command {
  return program.command(name).description(description).option("--json", "print the result as JSON");
}

function addClusterCommand(name: string, description: string): Command {
  return addCommand(name, description)
    .option("--kubeconfig <file>", "default: KUBECONFIG, then ~/.kube/config")
    .option("--context <name>", "default: the kubeconfig's current context");
}

function createKubernetesVersionOption(): Option {
  return new Option(
    "--kubernetes-version <version>",
    "report the API versions that this release deprecates or removes",
  );
}

const appendValue = (value: string, previous: string[] = []): string[] => [...previous, value];

function printResult({ exitCode, text, json }: CommandResult): void {
  showProgress("");
  console.log(isJsonOutput ? JSON.stringify(json, undefined, 2) : text);
  process.exitCode = exitCode;
}

function printError(error: unknown): void {
  const isExpected = error instanceof ProviderError || (error instanceof Error && "syscall" in error);
  const message = isExpected ? error.message : String((error as Error).stack ?? error);
  if (isJsonOutput) console.log(JSON.stringify({ error: message }, undefined, 2));
  const text = error instanceof ProviderError ? withCode(message, error.code) : message;
  console.error(`${colorize("red", "error:", process.stderr)} ${text}`);
}

// Commands are loaded on demand, so that --help loads none of them.
addCommand("try", "preview the current stack with Evenkeel, and change nothing")
  .usage("[--json] [pulumi options]")
  .argument("[pulumi-options...]", "passed to `pulumi preview`, such as --stack prod")
  .allowUnknownOption()
  .action(async (args) => printResult(await (await import("./try/try.ts")).runTry(args)));

addCommand("preview", "run `pulumi preview`, and report its impact and changes by Kubernetes object")
  .usage("[--format <format>] [--fail-on <impacts>] [--kubernetes-version <version>] [pulumi options]")
  .addOption(createFormatOption())
  .addOption(createFailOnOption())
  .addOption(createKubernetesVersionOption())
  .argument("[pulumi-options...]", "passed to `pulumi preview`, such as --stack prod")
  .allowUnknownOption()
  .action(async (args, options, command) =>
    printResult(await (await import("./preview/preview.ts")).runPreview(args, getReportFormat(command), options)),
  );

addCommand("drift", "report how the cluster differs from the stack's last update, and change nothing")
  .addOption(createFormatOption())
  .option("--strict", "also fail on manually added fields, and on declared fields that a controller changed")
  .option("-s, --stack <name>", "default: the selected stack")
  .option("-C, --cwd <directory>", "the Pulumi project; default: the working directory")
  .option("--kubeconfig <file>", "replaces the kubeconfig of every provider in the stack")
  .action(async (options, command) =>
    printResult(await (await import("./drift/drift.ts")).runDrift(options, getReportFormat(command))),
  );

addCommand("install", "switch this project to Evenkeel")
  .option("--user", "switch every project of this user instead")
  .addOption(new Option("--from <location>", "the URL or directory of the release to pin").conflicts("user"))
  .action(async (options) => printResult(await (await import("./install/install.ts")).runInstall(options)));

addCommand("uninstall", "undo install")
  .option("--user", "undo install --user")
  .option("--force", "proceed although a typed package has fields that the Go provider cannot set")
  .action(async (options) => printResult(await (await import("./install/install.ts")).runUninstall(options)));

program
  .command("run <command> [arguments...]")
  .description("use Evenkeel for one command, as in: evenkeel run -- pulumi up")
  .passThroughOptions()
  .action(async (name, args) => {
    process.exitCode = await (await import("./child-process.ts")).runWithEvenkeel(name, args);
  });

addClusterCommand("doctor", "show which provider Pulumi would start here, and check the prerequisites").action(
  async (options) => printResult(await (await import("./doctor.ts")).runDoctor(options)),
);

addClusterCommand("check", "find unknown fields and CRD validation errors in manifests and charts")
  .argument("<path...>", "a file, a directory, a chart, or - for standard input")
  .addOption(new Option("--offline", "validate without a cluster").conflicts(["kubeconfig", "context"]))
  .addOption(createKubernetesVersionOption())
  .option("--crds <path>", "a file, directory or chart with CRDs to validate against (repeatable)", appendValue)
  .option("-f, --values <file>", "values for the charts (repeatable)", appendValue)
  .action(async (paths, options) => printResult(await (await import("./check/check.ts")).runCheck(paths, options)));

// A reader such as `head` may close the pipe early.
process.stdout.on("error", (error: NodeJS.ErrnoException) => {
  if (error.code !== "EPIPE") throw error;
});

try {
  await program.parseAsync();
} catch (error) {
  showProgress("");
  process.exitCode = error instanceof CommanderError && error.exitCode === 0 ? EXIT_CODE.success : EXIT_CODE.error;
  if (!(error instanceof CommanderError)) printError(error);
}
