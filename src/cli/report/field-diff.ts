// Renders field changes. `findFieldChanges` finds them, and `maskChange` turns them into records without secrets.
import { formatMaskedChange, formatValues } from "../../diff/format-fields.ts";
import type { MaskedChange } from "../../diff/masked-change.ts";

/** Returns the lines of `change` for a `diff` block, which colors a line only if `+`, `-` or `!` starts it. */
export function formatDiffLines(change: MaskedChange): string[] {
  const path = change.path.replaceAll("\n", " ");
  const [line = "", ...hunks] = formatMaskedChange({ ...change, path });
  if (hunks.length > 0) return [`  ${path}:`, ...hunks.map((hunk) => hunk.trimStart().replace(/^[-+]/, "$&  "))];
  const [before, after] = formatValues(change);
  return after === undefined ? [line.replace(/^~/, "!")] : [`- ${path}: ${before}`, `+ ${path}: ${after}`];
}
