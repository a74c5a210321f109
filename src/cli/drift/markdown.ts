import { pluralize } from "../../util/format.ts";
import { formatDiffLines } from "../report/field-diff.ts";
import { createHalvedForms, type FoldableBlock, foldToFit } from "../report/fold.ts";
import { formatCode, formatCodeBlock } from "../report/markdown.ts";
import type { DriftReport } from "./report.ts";
import { type Entry, formatSummary, groupByManagers, listSections, type Section } from "./sections.ts";

/** Returns `report` as GitHub Flavored Markdown that fits in a comment. */
export function formatMarkdown(report: DriftReport): string {
  const title = `## Drift check of stack ${formatCode(report.stack)}`;
  const sections = listSections(report).map((section, index) => toBlock(section, -index));
  return foldToFit([title, formatSummary(report), ...sections]);
}

/** Returns a block that folds by omitting first the details of its objects, and then their names. */
function toBlock({ title, entries }: Section, priority: number): FoldableBlock {
  const heading = `### ${title}`;
  const formatNames = (shown: readonly Entry[]): string =>
    shown.map(({ subject }) => `- ${formatCode(subject)}`).join("\n");
  const detailedForms = createHalvedForms(entries, (shown) =>
    [heading, ...shown.map(formatEntry), formatNames(entries.slice(shown.length))].filter(Boolean).join("\n\n"),
  );
  const nameForms = createHalvedForms(entries, (shown, omittedCount) => {
    const omitted = omittedCount > 0 ? `, and ${pluralize(omittedCount, "more object")}` : "";
    const note = `The JSON format has the details${omitted}.`;
    return [heading, formatNames(shown), note].filter(Boolean).join("\n\n");
  });
  return { forms: [...detailedForms, ...nameForms], priority };
}

function formatEntry({ subject, notes, fields }: Entry): string {
  const fieldLines = [...groupByManagers(fields)].flatMap(([heading, group]) => [
    `# ${heading.replaceAll("\n", " ")}`,
    ...group.flatMap(formatDiffLines),
  ]);
  const blocks = [
    ...(notes.length > 0 ? [formatCodeBlock(notes, "text")] : []),
    ...(fields.length > 0 ? [formatCodeBlock(fieldLines, "diff")] : []),
  ];
  return [`**${formatCode(subject)}**`, ...blocks].join("\n\n");
}
