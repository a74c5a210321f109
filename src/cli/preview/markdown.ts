// The pull request comment. Its summary has the reason why the command fails, if any, and a row for each kind of impact.

import { pluralize, truncateText } from "../../util/format.ts";
import { formatDiffLines } from "../report/field-diff.ts";
import { createHalvedForms, type FoldableBlock, foldToFit } from "../report/fold.ts";
import { formatCode, formatCodeBlock, formatDetails, formatHtmlCode, formatTable } from "../report/markdown.ts";
import type { ImpactSection } from "./impact-section.ts";
import { buildImpactSections, formatResource, summarizeAbsences, summarizeActions } from "./impact-sections.ts";
import { describeFailure, formatMessages, type MessageGroup } from "./messages.ts";
import { buildDiffGroups, type DiffGroup } from "./object-diffs.ts";
import type { PreviewReport } from "./report.ts";
import { buildResourceRows } from "./resource-rows.ts";

/** The blocks with the lowest priority are folded first. Impact sections follow these, the most important last. */
const PRIORITY = { diffs: 0, notes: 1, impact: 2, errors: 100 } as const;
/** The summary lists at most this many characters in a table cell, and this many in one item. */
const MAX_CELL_LENGTH = 420;
const MAX_HIGHLIGHT_LENGTH = 160;
const MAX_LINE_LENGTH = 1000;
const MAX_LISTED_RESOURCES = 8;
const MAX_ERROR_LINES = 30;
const MAX_DIFF_GROUPS = 30;
const MAX_OWNER_LENGTH = 80;
/** The lines for each object, and their length, in the successive forms of a diff. */
const DIFF_LIMITS = [
  { maxLineCount: Infinity, maxLength: MAX_LINE_LENGTH },
  { maxLineCount: 40, maxLength: 240 },
  { maxLineCount: 16, maxLength: 200 },
  { maxLineCount: 8, maxLength: 160 },
  { maxLineCount: 4, maxLength: 160 },
  { maxLineCount: 2, maxLength: 160 },
];
const OMISSION_HINT = "`--format json` has all of them";

/** Returns `report` as GitHub Flavored Markdown that fits in a comment. */
export function formatMarkdown(report: PreviewReport): string {
  const allSections = buildImpactSections(report);
  const sections = allSections.filter(({ rows }) => rows.length > 0);
  const messages = formatMessages(report);
  const failure = describeFailure(report);
  const groups = buildDiffGroups(report.objects);
  const resources = report.resources.map(formatResource);
  const resourceRows = buildResourceRows(report, groups);
  return foldToFit([
    `### Preview${report.stack ? ` of ${formatCode(report.stack)}` : ""}`,
    failure ? `> [!CAUTION]\n> **${failure}**` : "",
    ...messages.filter(({ severity }) => severity === "error").map(formatMessageBlock),
    [`**${summarizeActions(report)}**`, summarizeAbsences(report, allSections)].filter(Boolean).join(" "),
    formatImpactTable(sections, report),
    formatResourceTable(resourceRows),
    ...sections.map((section, index) => formatImpactBlock(section, PRIORITY.impact + sections.length - index)),
    resourceRows.length > MAX_LISTED_RESOURCES ? formatLinesBlock(`Resources (${resources.length})`, resources) : "",
    ...messages.filter(({ severity }) => severity !== "error").map(formatMessageBlock),
    ...formatDiffBlocks(groups),
  ]);
}

function formatImpactTable(sections: readonly ImpactSection[], { messages }: PreviewReport): string {
  const warnings = messages.flatMap(({ severity, text }) => (severity === "warning" ? text.replace(/\n.*/s, "") : []));
  const warningRow = { title: "Warnings", count: pluralize(warnings.length, "message"), highlights: warnings };
  const rows = [...sections, ...(warnings.length > 0 ? [warningRow] : [])].map(({ title, count, highlights }) => [
    `**${title}**`,
    `${count}: ${formatCell(highlights)}`,
  ]);
  return rows.length > 0 ? formatTable(["Impact", "What"], rows) : "";
}

function formatResourceTable(rows: readonly (readonly [subject: string, change: string])[]): string {
  const shown = rows.slice(0, MAX_LISTED_RESOURCES);
  const cells = shown.map((row) => row.map((text) => formatCode(truncateText(text, MAX_HIGHLIGHT_LENGTH))));
  if (rows.length > shown.length) cells.push([`and ${rows.length - shown.length} more`, ""]);
  return rows.length > 0 ? formatTable(["Resource", "Change"], cells) : "";
}

function formatCell(highlights: readonly string[]): string {
  const shown: string[] = [];
  for (const highlight of highlights) {
    const text = truncateText(highlight, MAX_HIGHLIGHT_LENGTH);
    if (shown.join("").length + text.length > MAX_CELL_LENGTH) break;
    shown.push(text);
  }
  const omittedCount = highlights.length - shown.length;
  return shown.map(formatCode).join(", ") + (omittedCount > 0 ? ` and ${omittedCount} more` : "");
}

const formatOmission = (count: number, noun: string): string =>
  count > 0 ? `\n\n${pluralize(count, `more ${noun}`)} did not fit: ${OMISSION_HINT}.` : "";

/** A table folds to a list of its subjects, and only then loses rows, which the summary still counts. */
function formatImpactBlock({ title, count, rows }: ImpactSection, priority: number): FoldableBlock {
  const summary = `${title}: ${count}`;
  const cells = rows.map(({ subject, detail }) =>
    [subject, detail].map((text) => formatCode(truncateText(text, MAX_LINE_LENGTH))),
  );
  const subjects = [...new Set(rows.map(({ subject }) => truncateText(subject, MAX_LINE_LENGTH)))];
  const lists = createHalvedForms(subjects, (shown, omittedCount) =>
    formatDetails(summary, formatCodeBlock(shown, "text") + formatOmission(omittedCount, "row")),
  );
  return { forms: [formatDetails(summary, formatTable(["Subject", "Detail"], cells)), ...lists], priority };
}

function formatLinesBlock(summary: string, lines: readonly string[]): FoldableBlock {
  const forms = createHalvedForms(lines, (shown, omittedCount) =>
    formatDetails(summary, formatLines(shown, omittedCount)),
  );
  return { forms, priority: PRIORITY.notes };
}

function formatLines(lines: readonly string[], omittedCount: number): string {
  const truncated = lines.map((line) => truncateText(line, MAX_LINE_LENGTH));
  return formatCodeBlock(truncated, "text") + formatOmission(omittedCount, "line");
}

function formatMessageBlock({ severity, title, count, lines }: MessageGroup): FoldableBlock {
  if (severity !== "error") return formatLinesBlock(`${title} (${count})`, lines);
  // Errors are never collapsed, so only the first of them outrank the impact.
  const shownLines = lines.slice(0, MAX_ERROR_LINES);
  const forms = createHalvedForms(shownLines, (shown) => formatLines(shown, lines.length - shown.length));
  return { forms, priority: PRIORITY.errors };
}

/** Returns a heading and a block for each group. The groups beyond `MAX_DIFF_GROUPS` fold together, down to a count. */
function formatDiffBlocks(groups: readonly DiffGroup[]): (FoldableBlock | string)[] {
  const forms = groups.map(formatDiffForms);
  const further = forms.splice(MAX_DIFF_GROUPS);
  if (further.length > 0) {
    const joined = [...DIFF_LIMITS.keys()].map((index) => further.map((it) => it[index]).join("\n\n"));
    forms.push([...joined, formatOmission(further.length, "diff").trim()]);
  }
  return [groups.length > 0 ? "#### Changes" : "", ...forms.map((it) => ({ forms: it, priority: PRIORITY.diffs }))];
}

/** A diff folds to fewer and shorter lines for each object, then to the objects' names, and then to ever fewer names. */
function formatDiffForms({ owner, records, commonLines, objects }: DiffGroup): string[] {
  const name = owner ? formatHtmlCode(truncateText(owner, MAX_OWNER_LENGTH)) : "Plain resources";
  const formatBody = (lines: readonly string[], maxLength: number, suffix = ""): string => {
    const shortened = lines.map((line) => truncateText(line.replace(/^~/, "!"), maxLength));
    return formatDetails(
      `${name}: ${pluralize(records.length, "object")}`,
      formatCodeBlock(shortened, "diff") + suffix,
    );
  };
  const detailedForms = DIFF_LIMITS.map(({ maxLineCount, maxLength }) => {
    const lines = objects.flatMap(({ heading, changes, notes }) => {
      const details = [...notes.map((note) => `# ${note}`), ...changes.flatMap(formatDiffLines)];
      const omittedCount = details.length - maxLineCount;
      const omission = omittedCount > 0 ? [`# and ${pluralize(omittedCount, "more line")}`] : [];
      return [`@@ ${heading} @@`, ...details.slice(0, maxLineCount), ...omission];
    });
    return formatBody([...commonLines, ...lines], maxLength);
  });
  const headings = [...commonLines, ...objects.map(({ heading }) => `@@ ${heading} @@`)];
  const shortForms = createHalvedForms(headings, (shown, omittedCount) => {
    const omitted = omittedCount > 0 ? "The fields and further objects" : "The fields";
    return formatBody(shown, MAX_HIGHLIGHT_LENGTH, `\n\n${omitted} did not fit: ${OMISSION_HINT}.`);
  });
  return [...detailedForms, ...shortForms];
}
