import { type Event, parseEvents, YAMLException } from "js-yaml";
import { MAX_DEPTH } from "../util/json.ts";
import { FLOW_TOKEN, findBlockEnd, readLineStart } from "./tokens.ts";

/** An error at the zero-based `lineIndex` of one document. It never quotes the input, which may be secret. */
export class YamlSyntaxError extends Error {
  readonly lineIndex: number;
  readonly hint: string;

  constructor(reason: string, lineIndex: number, hint: string) {
    super(reason);
    this.lineIndex = lineIndex;
    this.hint = hint;
  }
}

export function createDepthError(lineIndex: number): YamlSyntaxError {
  return new YamlSyntaxError(`values are nested more than ${MAX_DEPTH} levels deep`, lineIndex, "Flatten them.");
}

/** Returns the zero-based index of the line of `text` that contains `offset`. */
export function getLineIndex(text: string, offset: number): number {
  let lineIndex = 0;
  for (let end = text.indexOf("\n"); end !== -1 && end < offset; end = text.indexOf("\n", end + 1)) lineIndex++;
  return lineIndex;
}

export interface EventStream {
  /** The text that the events' offsets refer to. It has the same line numbers as the input. */
  text: string;
  events: Event[];
}

/** Parses one document into events, as leniently as Kubernetes does. `text` must end with a line break. */
export function parseLeniently(text: string): EventStream {
  const strict = tryParseEvents(text);
  if (!(strict instanceof YAMLException)) return strict;
  const mayLackWhitespace = strict.reason === "deficient indentation" || text[strict.mark?.position ?? -1] === "#";
  const lenient = mayLackWhitespace ? tryParseEvents(normalizeWhitespace(text)) : strict;
  if (lenient instanceof YAMLException) throw translateParserError(lenient, text);
  return lenient;
}

function tryParseEvents(text: string): EventStream | YAMLException {
  try {
    // The parser counts a key as a nesting level. `ValueBuilder` enforces the exact limit.
    return { text, events: parseEvents(text, { maxDepth: MAX_DEPTH + 3 }) };
  } catch (error) {
    if (error instanceof YAMLException) return error;
    throw error;
  }
}

/** Common paste and merge artifacts. The parser reports them as bad indentation, on the same line or the next. */
const PASTE_ARTIFACTS: readonly [RegExp, summary: string, hint: string][] = [
  [/^```/, "a Markdown fence surrounds the document", "Remove it."],
  [/^(?:<{7}|={7}|>{7})/, "a merge conflict is not resolved", "Resolve it."],
  [/^\s*\/[/*]/, "a comment is written as in JavaScript", "Remove it, or start it with #."],
  [/^ *\u00a0|^[^:]*:\u00a0/, "a no-break space is used instead of a space", "Type an ordinary space."],
  [/^\s*\{\{/, "this is a {{ template }}", "Render it first."],
];

function translateParserError({ reason, mark }: YAMLException, text: string): YamlSyntaxError {
  const lineIndex = mark?.line ?? 0;
  if (reason.startsWith("nesting exceeded")) return createDepthError(lineIndex);
  if (reason.startsWith("tab characters")) {
    return new YamlSyntaxError("a tab is used to indent", lineIndex, "Indent with spaces.");
  }
  if (reason.startsWith("null byte")) {
    return new YamlSyntaxError("the input contains a NUL byte", lineIndex, "Save it as UTF-8.");
  }
  const lines = text.split("\n", lineIndex + 1);
  for (const [pattern, summary, hint] of PASTE_ARTIFACTS) {
    const matchIndex = [lineIndex, lineIndex - 1].find((index) => pattern.test(lines[index] ?? ""));
    if (matchIndex !== undefined) return new YamlSyntaxError(summary, matchIndex, hint);
  }
  // The parser's messages about tags and directives end with an excerpt of the input, which may be secret.
  const summary = /\btag\b|directive/.test(reason) ? reason.replace(/:? ".*|: .*/s, "") : reason;
  return new YamlSyntaxError(
    summary,
    lineIndex,
    'Check the indentation and quotes up to there, and quote any value that contains ": " or starts with a symbol.',
  );
}

/** The maximum number of spaces that are added to one document. */
const MAX_PADDING_LENGTH = 64_000_000;

/**
 * Adds the whitespace that YAML 1.2 requires and Kubernetes does not: indentation for the continuation lines of a
 * quoted scalar or flow collection, and a space before a comment that follows one. Real manifests omit both. No value
 * or line number changes. `text` must end with a line break.
 */
function normalizeWhitespace(text: string): string {
  const chunks: string[] = [];
  let parentColumn = -1;
  let paddingLength = 0;
  for (let offset = 0; offset < text.length;) {
    const lineStart = readLineStart(text, offset, parentColumn);
    parentColumn = lineStart.parentColumn;
    chunks.push(lineStart.text);
    offset += lineStart.text.length;
    const character = text.charAt(offset);
    if ("\"'[{".includes(character)) {
      const { normalized, end } = scanFlowNode(text, offset);
      paddingLength += getLineIndex(normalized, normalized.length) * (parentColumn + 1);
      if (paddingLength > MAX_PADDING_LENGTH) return text;
      chunks.push(normalized.replace(/\n(?=.)/g, `\n${" ".repeat(parentColumn + 1)}`), " ");
      offset = end;
    }
    const lineEnd = text.indexOf("\n", offset) + 1;
    // Copy a block or plain scalar unchanged: its lines may resemble any syntax.
    const end = "\"'[{#\n".includes(character) ? lineEnd : findBlockEnd(text, lineEnd, parentColumn);
    chunks.push(text.slice(offset, end).replace(/^([|>][-+\d]*)#/, "$1 #"));
    offset = end;
  }
  return chunks.join("");
}

/** Returns the quoted scalar or flow collection at `start` with a space before each comment, and its end offset. */
function scanFlowNode(text: string, start: number): { normalized: string; end: number } {
  let normalized = "";
  let depth = 0;
  FLOW_TOKEN.lastIndex = start;
  do {
    const [token] = FLOW_TOKEN.exec(text) ?? [];
    if (token === undefined) {
      throw new YamlSyntaxError("a quote or bracket is never closed", getLineIndex(text, start), "Close it.");
    }
    if (token === "[" || token === "{") depth++;
    if (token === "]" || token === "}") depth--;
    normalized += token.startsWith("#") ? ` ${token}` : token;
  } while (depth > 0);
  return { normalized, end: FLOW_TOKEN.lastIndex };
}
