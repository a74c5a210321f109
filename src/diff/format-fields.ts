// Formats changed fields as lines of text, for the engine's log and for the reports of the `evenkeel` command.

import { MASK } from "../secrets/secret-set.ts";
import { pluralize, truncateText } from "../util/format.ts";
import type { Json, JsonObject } from "../util/json.ts";
import { type FieldChange, splitChange } from "./field-changes.ts";
import { type MaskedChange, maskChange, type Redaction, UNKNOWN_TEXT } from "./masked-change.ts";
import { diffSequences } from "./sequence.ts";

const MAX_VALUE_LENGTH = 160;
const MAX_TEXT_LINES = 40;
/** The number of characters that precede the first difference between two long values. */
const CONTEXT_LENGTH = 40;
const HIDDEN = "(old value hidden)";
const SYMBOLS = { add: "+", remove: "-", update: "~", reorder: "~" } as const;

/** Returns whether `value` is too long for one line. Pass it to `maskChange`. */
export function isLongValue(value: Json): boolean {
  return JSON.stringify(value).length > MAX_VALUE_LENGTH;
}

/** Returns the lines of each of `changes`, without secrets. Only a multi-line string has several. */
export function formatFieldChanges(changes: FieldChange[], redaction: Redaction): string[][] {
  return changes.flatMap((change) => maskChange(change, redaction, isLongValue)).map(formatMaskedChange);
}

/** Returns one line for each scalar of the new object `body`. A multi-line string is reduced to its line count. */
export function formatNewFields(body: JsonObject, redaction: Redaction): string[] {
  return splitChange({ before: undefined, after: body, oldPath: [], newPath: [] })
    .flatMap((change) => maskChange(change, redaction, () => true))
    .flatMap((change) => {
      const { path, after = null } = change;
      if (!isMultiline(after)) return formatMaskedChange(change);
      return `+ ${path}: (${pluralize(after.trimEnd().split("\n").length, "line")})`;
    });
}

/** Returns a line such as `~ spec.replicas: 1 => 2`. The hunks of a multi-line string follow it, indented. */
export function formatMaskedChange(change: MaskedChange): string[] {
  const { path, action, before, after, masked, unknown } = change;
  const prefix = `${SYMBOLS[action]} ${path}:`;
  const [oldText, newText] = [before ?? "", after ?? ""];
  const areStrings = typeof oldText === "string" && typeof newText === "string";
  if (areStrings && !unknown && [oldText, newText].some(isMultiline)) {
    const hunks = formatTextDiff(oldText, masked ? newText.trimEnd() : newText, masked === undefined);
    return [prefix, ...hunks.map((line) => `    ${line}`)];
  }
  return [`${prefix} ${formatValues(change).join(" => ")}`];
}

/** Returns the old and the new value of `change`, each on one truncated line, or one string that describes both. */
export function formatValues({ action, before, after, masked, unknown }: MaskedChange): string[] {
  if (masked === "both") return [MASK];
  if (action === "reorder") return ["(reordered)"];
  const oldText = masked ? HIDDEN : JSON.stringify(before ?? null);
  const newText = unknown ? UNKNOWN_TEXT : JSON.stringify(after ?? null);
  if (action === "update") return truncatePair(oldText, newText);
  return [truncateText(action === "add" ? newText : oldText, MAX_VALUE_LENGTH)];
}

function isMultiline(value: Json): value is string {
  return typeof value === "string" && value.trimEnd().includes("\n");
}

/** Returns the hunks of a unified diff without context. Unless `showsOld`, returns all of `after`. */
function formatTextDiff(before: string, after: string, showsOld: boolean): string[] {
  const [oldLines = [], newLines = []] = [before, after].map((text) => (text ? text.split("\n") : []));
  const lines = diffSequences(oldLines, newLines).flatMap(({ removed, added }) => {
    const getPair = (index: number): string[] =>
      truncatePair(oldLines[removed[index] ?? -1] ?? "", newLines[added[index] ?? -1] ?? "");
    return [
      `@@ line ${(added[0] ?? removed[0] ?? 0) + 1}`,
      ...(showsOld ? removed.map((_, index) => `- ${getPair(index)[0]}`) : [`- ${HIDDEN}`]),
      ...added.map((_, index) => `+ ${getPair(index)[1]}`),
    ];
  });
  if (lines.length === 0) return [MASK];
  const shown = lines.slice(0, MAX_TEXT_LINES).map((line) => line.replace(/\p{Cc}/gu, " "));
  return lines.length > shown.length ? [...shown, `and ${pluralize(lines.length - shown.length, "more line")}`] : shown;
}

/** Truncates both strings so that their first difference remains visible. */
function truncatePair(before: string, after: string): string[] {
  let index = 0;
  while (index < before.length && before[index] === after[index]) index++;
  const start = index > MAX_VALUE_LENGTH - CONTEXT_LENGTH ? index - CONTEXT_LENGTH : 0;
  return [before, after].map((text) => truncateText(start > 0 ? `...${text.slice(start)}` : text, MAX_VALUE_LENGTH));
}
