import { parseKubernetesVersion } from "../../kinds/lifecycle.ts";
import { type CommandResult, EXIT_CODE } from "../output.ts";
import { createSetupError, requireProject } from "../project.ts";
import { getOptionValue, getWorkingDirectory } from "../pulumi-cli.ts";
import type { ReportFormat } from "../report/format.ts";
import { buildPathWithEvenkeel } from "../resolve-provider.ts";
import type { ImpactType } from "./fail-on.ts";
import type { PreviewReport } from "./report.ts";
import { type EngineRun, runEngine } from "./run-engine.ts";

/** Implements `evenkeel preview`: runs `pulumi preview` once with `args`, and reports by Kubernetes object. */
export async function runPreview(
  args: string[],
  format: ReportFormat,
  { failOn = [], kubernetesVersion }: { failOn?: ImpactType[]; kubernetesVersion?: string },
): Promise<CommandResult> {
  const minor = kubernetesVersion === undefined ? undefined : parseKubernetesVersion(kubernetesVersion);
  if (getOptionValue(args, "--remote") !== undefined) {
    throw createSetupError("--remote runs on another machine, without this Evenkeel.", "Remove it.");
  }
  process.env.PATH = buildPathWithEvenkeel(requireProject(getWorkingDirectory(args)));
  const [result, formatReport] = await Promise.all([
    runPreviewReport("Previewing the stack", args, {}, failOn),
    loadFormatter(format),
  ]);
  const report =
    minor && result.report.complete
      ? await (await import("./upgrade-check.ts")).withUpgradeCheck(result, args, minor)
      : result.report;
  return { exitCode: getExitCode(report), text: formatReport?.(report) ?? "", json: report };
}

/** Returns `undefined` for JSON, which is the report itself. */
async function loadFormatter(format: ReportFormat): Promise<((report: PreviewReport) => string) | undefined> {
  if (format === "markdown") return (await import("./markdown.ts")).formatMarkdown;
  return format === "text" ? (await import("./text.ts")).formatText : undefined;
}

/** Runs `pulumi preview` as `runEngine` does, plans its deletions, and returns the report. */
export async function runPreviewReport(
  title: string,
  args: string[],
  env: Record<string, string>,
  failOn: readonly ImpactType[] = [],
): Promise<EngineRun & { report: PreviewReport }> {
  // These modules load while Pulumi runs.
  const [run, { planRemovalSteps }, { buildPreviewReport }] = await Promise.all([
    runEngine(title, args, env),
    import("./removals.ts"),
    import("./report.ts"),
  ]);
  const removals = await planRemovalSteps(run, args, env);
  return { ...run, report: buildPreviewReport(run, removals, failOn) };
}

function getExitCode({ complete, failedOn, upgrade }: PreviewReport): number {
  if (!complete) return EXIT_CODE.error;
  return failedOn.length > 0 || upgrade?.failed ? EXIT_CODE.checkFailed : EXIT_CODE.success;
}
