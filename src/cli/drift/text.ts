import { formatMaskedChange } from "../../diff/format-fields.ts";
import { indentLines } from "../../util/format.ts";
import { colorizeDiffLine, formatSection, stripControlCharacters } from "../report/terminal.ts";
import type { DriftReport } from "./report.ts";
import { type Entry, formatSummary, groupByManagers, listSections } from "./sections.ts";

const indent = (text: string): string => indentLines(text, 2);

/** Returns `report` for a terminal. */
export function formatText(report: DriftReport): string {
  const sections = listSections(report).flatMap(({ title, entries }) =>
    formatSection(title, entries.flatMap(formatEntry)),
  );
  return [...sections, `Stack ${report.stack}, ${formatSummary(report)}`].join("\n\n");
}

function formatEntry({ subject, notes, fields }: Entry): string[] {
  const fieldLines = [...groupByManagers(fields)].flatMap(([heading, group]) => [
    stripControlCharacters(heading),
    ...group.flatMap(formatMaskedChange).map(colorizeDiffLine).map(indent),
  ]);
  return [stripControlCharacters(subject), ...[...notes.map(stripControlCharacters), ...fieldLines].map(indent)];
}
