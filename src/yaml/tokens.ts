// The lexical structure of YAML, for the scans that run before the parser.

const QUOTED = String.raw`"[^"\\]*(?:\\[^][^"\\]*)*"|'[^']*(?:''[^']*)*'`;
const PROPERTIES = String.raw`(?:[&!]\S*(?:[ \t]+|(?=\n)))*`;
const PLAIN_KEY = String.raw`[^\s"'[{#|>&!](?:(?![ \t]#).)*?`;
/** Matches a line up to its value: the indentation and indicators, then the key if there is one. */
const LINE_START = new RegExp(
  String.raw`( *(?:[-?:](?: +|(?=\n)))*)(${PROPERTIES}(?:(?:${QUOTED})[ \t]*|${PLAIN_KEY}):(?=\s))?[ \t]*${PROPERTIES}`,
  "y",
);
/** Matches one token of a flow collection, at its `lastIndex`. */
export const FLOW_TOKEN = new RegExp(
  String.raw`\s+|#.*|${QUOTED}|[[\]{},:]|[&!][^\s[\]{},]*|(?!["'])(?:[^\s[\]{},:]+|:(?!\s)|[ \t]+(?=[^\s#])){1,1000}`,
  "y",
);

interface LineStart {
  /** The line up to its value. */
  text: string;
  /** The indentation, with any `-`, `?` and `:` indicators. */
  indicators: string;
  /** The column of the key or dash that is the parent of the next value. */
  parentColumn: number;
}

/** Reads the line at `offset` up to its value. `parentColumn` is that of the previous line, or -1. */
export function readLineStart(text: string, offset: number, parentColumn: number): LineStart {
  LINE_START.lastIndex = offset;
  const [start = "", indicators = "", key] = LINE_START.exec(text) ?? [];
  const column = key ? indicators.length : indicators.trimEnd().length - 1;
  return { text: start, indicators, parentColumn: column < 0 ? parentColumn : column };
}

/** Returns the offset of the first non-blank line, at or after `offset`, that is not indented beyond `column`. */
export function findBlockEnd(text: string, offset: number, column: number): number {
  if (column < 0) return text.length;
  const dedentedLine = new RegExp(`(?<=\n) {0,${column}}[^ \n]`, "g");
  dedentedLine.lastIndex = offset;
  return dedentedLine.exec(text)?.index ?? text.length;
}
