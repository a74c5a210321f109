// GitHub Flavored Markdown in which users' text stays text. GitHub finds mentions, issue references and emoji after it
// has decoded entities, everywhere except in code. So names and values belong in `formatCode` or `formatCodeBlock`.
import { stripControlCharacters } from "./terminal.ts";

const toEntities = (text: string, pattern: RegExp): string =>
  text.replace(pattern, (character) => `&#${character.charCodeAt(0)};`);

const toSingleLine = (text: string): string => stripControlCharacters(text).replaceAll("\n", " ");

/** Returns `text` as inline code, for a paragraph or a table cell. */
export function formatCode(text: string): string {
  const line = toSingleLine(text);
  return /[`|\\]|^\s*$/.test(line) ? formatHtmlCode(line) : `\`${line}\``;
}

/** Returns `text` as inline code that is also valid where Markdown is not parsed, such as in a `<summary>`. */
export function formatHtmlCode(text: string): string {
  return `<code>${toEntities(toSingleLine(text), /[\\`*_~[\]<>&|$@:]|(?<=www)\./gi)}</code>`;
}

/** Returns a fenced block, with a fence that `lines` cannot close. With the language `diff`, `+` and `-` get colors. */
export function formatCodeBlock(lines: readonly string[], language: "diff" | "text"): string {
  const content = stripControlCharacters(lines.join("\n"));
  const longestRun = content.matchAll(/`+/g).reduce((length, [run]) => Math.max(length, run.length), 2);
  const fence = "`".repeat(longestRun + 1);
  return `${fence}${language}\n${content}\n${fence}`;
}

/** Returns a table. `headers` and the cells of `rows` are Markdown, so the caller has escaped them. */
export function formatTable(headers: readonly string[], rows: readonly (readonly string[])[]): string {
  return [headers, headers.map(() => "---"), ...rows].map((cells) => `| ${cells.join(" | ")} |`).join("\n");
}

/** Returns a collapsed section. `summary` is HTML, and `body` is Markdown. */
export function formatDetails(summary: string, body: string): string {
  return `<details><summary>${summary}</summary>\n\n${body}\n\n</details>`;
}
