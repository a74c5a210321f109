import { formatMaskedChange } from "../../diff/format-fields.ts";
import { pluralize } from "../../util/format.ts";
import { colorize } from "../output.ts";
import { colorizeDiffLine, formatSection, stripControlCharacters } from "../report/terminal.ts";
import { buildImpactSections, formatResource, summarizeAbsences, summarizeActions } from "./impact-sections.ts";
import { describeFailure, formatMessages } from "./messages.ts";
import { buildDiffGroups, type DiffGroup } from "./object-diffs.ts";
import type { PreviewReport } from "./report.ts";

/** Returns `report` for a terminal. The summary is last, where it stays visible. */
export function formatText(report: PreviewReport): string {
  const sections = buildImpactSections(report);
  const failure = describeFailure(report);
  const summary = [
    colorize("bold", summarizeActions(report)),
    summarizeAbsences(report, sections),
    failure && colorize(["bold", "red"], failure),
  ];
  return [
    ...formatImpact(report),
    ...formatSection("Resources", report.resources.map(formatResource).map(stripControlCharacters)),
    ...buildDiffGroups(report.objects).flatMap(formatDiffGroup),
    ...formatMessages(report).flatMap(({ title, lines }) => formatSection(title, lines.map(stripControlCharacters))),
    summary.filter(Boolean).join("\n"),
  ].join("\n\n");
}

/** Returns a paragraph for each kind of impact that `report` has. */
export function formatImpact(report: PreviewReport): string[] {
  return buildImpactSections(report).flatMap(({ title, count, rows }) =>
    formatSection(
      `${title} (${count})`,
      rows.map(({ subject, detail }) => stripControlCharacters(`${subject}: ${detail}`)),
    ),
  );
}

function formatDiffGroup({ owner, records, commonLines, objects }: DiffGroup): string[] {
  const lines = objects.flatMap(({ heading, changes, notes }) => [
    heading,
    ...[...changes.flatMap(formatMaskedChange), ...notes].map((line) => `    ${line}`),
  ]);
  const title = stripControlCharacters(`${owner ?? "Plain resources"} (${pluralize(records.length, "object")})`);
  return formatSection(title, [...commonLines, ...lines].map(colorizeDiffLine));
}
