import { indentLines } from "../../util/format.ts";
import { colorize } from "../output.ts";

/** Replaces the characters that move the cursor or reorder text, except line feeds, with spaces. */
export function stripControlCharacters(text: string): string {
  return text.replace(/[^\P{Cc}\n]|[\u2028-\u202e\u2066-\u2069]/gu, " ");
}

/** Returns a line of a diff without control characters, in the color of its leading `+`, `-` or `~`. */
export function colorizeDiffLine(line: string): string {
  const text = stripControlCharacters(line);
  const color = ({ "+": "green", "-": "red", "~": "yellow" } as const)[text.trimStart().charAt(0)];
  return color ? colorize(color, text) : text;
}

/** Returns a paragraph of `items`, indented under a bold `title`, or none if there are no items. */
export function formatSection(title: string, items: readonly string[]): string[] {
  return items.length > 0 ? [`${colorize("bold", title)}\n${indentLines(items.join("\n"), 2)}`] : [];
}
