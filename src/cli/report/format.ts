// The `--format` option of the commands that print a report. `--json` is short for `--format json`.
import { type Command, Option } from "commander";

const REPORT_FORMATS = ["text", "markdown", "json"] as const;
/** A value of `--format`. */
export type ReportFormat = (typeof REPORT_FORMATS)[number];

/** Returns the `--format` option, for `Command.addOption`. */
export function createFormatOption(): Option {
  return new Option("--format <format>", "default: text").choices(REPORT_FORMATS);
}

/** Returns the format that the options of `command` select. Exits with a usage error if they contradict each other. */
export function getReportFormat(command: Command): ReportFormat {
  const { json, format } = command.optsWithGlobals<{ json?: boolean; format?: ReportFormat }>();
  if (json && format && format !== "json") command.error(`error: --json cannot be used with --format ${format}.`);
  return json ? "json" : (format ?? "text");
}
