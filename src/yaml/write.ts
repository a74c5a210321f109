import type { Json } from "../util/json.ts";
import { formatFloat, parseInteger, resolvePlainScalar } from "./scalars.ts";

/** A longer key is written on a line of its own, after `?`. */
const MAX_SIMPLE_KEY_BYTES = 128;
const LETTER = /^\p{L}/u;
/** Lines are folded at the first space beyond this column. */
const FOLD_COLUMN = 80;

/** Characters that must be escaped, including tabs and all beyond the Basic Multilingual Plane. */
const UNPRINTABLE = /[^\n\x20-\x7e\xa0-\u2027\u202a-\ud7ff\ue000-\ufefe\uff00-\ufffd]/u;
const ESCAPED = new RegExp(`${UNPRINTABLE.source}|[\n"\\\\]`, "gu");
const ESCAPES = new Map(
  [...'\0\x07\b\t\n\v\f\r\x1b"\\\x85\u2028\u2029'].map((character, i) => [character, '0abtnvfre"\\NLP'[i]]),
);
const REQUIRES_QUOTES = /^(?:---|\.\.\.|[ #,[\]{}&*!|>'"%@`]|[?-](?: |$))|:(?: |$)| #| $/;
const BASE_60 = /^[-+]?\d[\d_]*(?::[0-5]?\d)+(?:\.[\d_]*)?$/;
const TIME = String.raw`(?:[01]?\d|2[0-3])(?::[0-5]?\d){2}(?:[.,]\d+)?`;
const ZONE = String.raw`(?:Z|[-+](?:[01]\d|2[0-4]):(?:[0-5]\d|60))`;
const TIMESTAMP = new RegExp(String.raw`^(\d{4})-(\d\d?)-(\d\d?)(?:[Tt]${TIME}${ZONE}| +${TIME})?$`);

interface Layout {
  /** The column at which the first line starts. */
  column: number;
  /** The indentation of the continuation lines. */
  indent: number;
}

/** Serializes one document, byte for byte as `kubectl -o yaml` and the Go provider's render mode do. */
export function writeYaml(value: Json): string {
  return `${formatValue(value, { column: 0, indent: isBlock(value) ? 0 : 2 })}\n`;
}

function isBlock(value: Json): boolean {
  return typeof value === "object" && value !== null && Object.keys(value).length > 0;
}

/** Formats `value` without the indentation of its first line, which may follow a dash. */
function formatValue(value: Json, layout: Layout): string {
  if (typeof value === "string") return formatString(value, layout);
  if (typeof value === "number") return parseInteger(String(value)) === undefined ? formatFloat(value) : String(value);
  if (typeof value !== "object" || value === null || !isBlock(value)) return JSON.stringify(value);
  const { indent } = layout;
  const entries = Array.isArray(value)
    ? value.map((item) => `- ${formatValue(item, getLayoutAfterIndicator(indent))}`)
    : Object.keys(value)
        .sort()
        .sort(compareKeys)
        .map((key) => formatEntry(key, value[key] as Json, indent));
  return entries.join(formatLineBreak(indent));
}

function formatEntry(key: string, value: Json, indent: number): string {
  if (Buffer.byteLength(key) > MAX_SIMPLE_KEY_BYTES || /[\r\n\x85\u2028\u2029]/.test(key)) {
    const layout = getLayoutAfterIndicator(indent);
    return `? ${formatString(key, layout)}${formatLineBreak(indent)}: ${formatValue(value, layout)}`;
  }
  // An unquoted `<<` would be parsed as a merge key.
  const label = `${key === "<<" ? '"<<"' : formatString(key)}:`;
  if (!isBlock(value)) {
    return `${label} ${formatValue(value, { column: indent + label.length + 1, indent: indent + 2 })}`;
  }
  const childIndent = Array.isArray(value) ? indent : indent + 2;
  return label + formatLineBreak(childIndent) + formatValue(value, { column: childIndent, indent: childIndent });
}

function getLayoutAfterIndicator(indent: number): Layout {
  return { column: indent + 2, indent: indent + 2 };
}

function formatLineBreak(indent: number): string {
  return `\n${" ".repeat(indent)}`;
}

/** Orders keys as Kubernetes' YAML output does: letters after other characters, and digit sequences numerically. */
function compareKeys(a: string, b: string): number {
  let prefixLength = 0;
  while (prefixLength < a.length && a.codePointAt(prefixLength) === b.codePointAt(prefixLength)) prefixLength++;
  const [suffixA, suffixB] = [a.slice(prefixLength), b.slice(prefixLength)];
  if (!suffixA || !suffixB) return a.length - b.length;
  const codePointOrder = (suffixA.codePointAt(0) ?? 0) - (suffixB.codePointAt(0) ?? 0);
  const [isLetterA, isLetterB] = [LETTER.test(suffixA), LETTER.test(suffixB)];
  if (isLetterA || isLetterB) return Number(isLetterA) - Number(isLetterB) || codePointOrder;
  // A zero is significant if it continues a number in the common prefix.
  const continuesNumber = (suffixA[0] === "0" || suffixB[0] === "0") && /[1-9]0*$/.test(a.slice(0, prefixLength));
  const [digitsA = "", digitsB = ""] = [suffixA, suffixB].map((suffix) => /^\d*/.exec(suffix)?.[0]);
  const parseDigits = (digits: string): bigint => BigInt.asIntN(64, BigInt(`${continuesNumber ? 1 : 0}${digits}`));
  return Number(parseDigits(digitsA) - parseDigits(digitsB)) || digitsA.length - digitsB.length || codePointOrder;
}

/** Serializes `value` as JSON for a YAML parser, escaping the characters that YAML forbids or treats as line breaks. */
export function toYamlSafeJson(value: unknown): string {
  const escapeCharacter = (character: string): string => `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`;
  return JSON.stringify(value).replace(/[\u007f-\u009f\u2028\u2029\ufeff\ufffe\uffff]/g, escapeCharacter);
}

/** Formats `text` in the simplest scalar style that preserves it. Without `layout`, uses one line, as a key must. */
function formatString(text: string, layout?: Layout): string {
  if (UNPRINTABLE.test(text)) return formatDoubleQuoted(text, layout);
  if (text.includes("\n")) {
    return layout && !/ \n| $/.test(text) ? formatLiteralBlock(text, layout) : formatDoubleQuoted(text, layout);
  }
  if (resolvePlainScalar(text) !== text || BASE_60.test(text) || isTimestamp(text)) {
    return formatDoubleQuoted(text, layout);
  }
  if (!REQUIRES_QUOTES.test(text)) return foldLines(text, /(?<! ) (?! )/, layout);
  return foldLines(`'${text.replaceAll("'", "''")}'`, /(?<! |^') (?! |'$)/, layout);
}

function isTimestamp(text: string): boolean {
  const [, year, month, day] = TIMESTAMP.exec(text) ?? [];
  // The calendar repeats every 400 years, and `Date.UTC` maps years below 100 to the 20th century.
  const date = year && new Date(Date.UTC(2000 + (Number(year) % 400), Number(month) - 1, Number(day)));
  return !!date && date.getUTCMonth() + 1 === Number(month) && date.getUTCDate() === Number(day);
}

function formatLiteralBlock(text: string, { indent }: Layout): string {
  const indentation = /^[ \n]/.test(text) ? "2" : "";
  const chomping = !text.endsWith("\n") ? "-" : text === "\n" || text.endsWith("\n\n") ? "+" : "";
  const lines = text.replace(/\n$/, "").split("\n");
  return [`|${indentation}${chomping}`, ...lines.map((line) => line && " ".repeat(indent) + line)].join("\n");
}

function formatDoubleQuoted(text: string, layout: Layout | undefined): string {
  return foldLines(`"${text.replace(ESCAPED, escapeCharacter)}"`, /(?<! |^") (?!"$)/, layout);
}

function escapeCharacter(character: string): string {
  const codePoint = character.codePointAt(0) ?? 0;
  const [letter, length] = codePoint <= 0xff ? ["x", 2] : codePoint <= 0xffff ? ["u", 4] : ["U", 8];
  return `\\${ESCAPES.get(character) ?? letter + codePoint.toString(16).toUpperCase().padStart(length, "0")}`;
}

function foldLines(text: string, breakableSpace: RegExp, layout: Layout | undefined): string {
  if (!layout || layout.column + text.length <= FOLD_COLUMN) return text;
  const [first = "", ...words] = text.split(breakableSpace);
  let result = first;
  let column = layout.column + first.length;
  for (const word of words) {
    const startsNewLine = column > FOLD_COLUMN;
    // A parser strips the leading spaces of a line, unless the first is escaped.
    const chunk = startsNewLine ? " ".repeat(layout.indent) + word.replace(/^ /, "\\ ") : ` ${word}`;
    result += startsNewLine ? `\n${chunk}` : chunk;
    column = (startsNewLine ? 0 : column) + chunk.length;
  }
  return result;
}
