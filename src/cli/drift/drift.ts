import { resolve } from "node:path";
import { type CommandResult, EXIT_CODE, showProgress } from "../output.ts";
import { createSetupError } from "../project.ts";
import type { ReportFormat } from "../report/format.ts";
import { getProgramDirectory, isDirectory } from "../stack/program-directory.ts";
import { exportStack } from "../stack/state.ts";
import type { DriftReport } from "./report.ts";

interface DriftOptions {
  stack?: string;
  cwd?: string;
  kubeconfig?: string;
  strict?: boolean;
}

/** Implements `evenkeel drift`: reports how a stack's objects differ from its last update, and writes nothing. */
export async function runDrift(options: DriftOptions, format: ReportFormat): Promise<CommandResult> {
  const directory = resolve(options.cwd ?? ".");
  if (!isDirectory(directory)) throw createSetupError(`there is no directory ${directory}.`, "Correct --cwd.");
  // An unset shell variable must not select the current stack.
  if (options.stack === "") throw createSetupError("--stack is empty.", "Pass the name of a stack.");
  const kubeconfig = options.kubeconfig && resolve(options.kubeconfig);
  showProgress("Reading the stack's state");
  // The provider's modules load while Pulumi runs.
  const [resources, { compareStack }] = await Promise.all([
    exportStack(options.stack, directory),
    import("./compare-stack.ts"),
  ]);
  process.chdir(getProgramDirectory(directory));
  const report = await compareStack(resources, { strict: options.strict === true, kubeconfig });
  const text =
    format === "markdown"
      ? (await import("./markdown.ts")).formatMarkdown(report)
      : (await import("./text.ts")).formatText(report);
  return { exitCode: getExitCode(report), text, json: report };
}

/** An object that could not be checked takes precedence, since the report may then lack drift. */
function getExitCode({ summary }: DriftReport): number {
  if (summary.unchecked > 0) return EXIT_CODE.error;
  return summary.drifted > 0 ? EXIT_CODE.checkFailed : EXIT_CODE.success;
}
