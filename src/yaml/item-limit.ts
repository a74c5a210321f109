// The parsers allocate about 200 bytes per item, so the limit on the input's length alone would allow gigabytes.
import { FLOW_TOKEN, findBlockEnd, readLineStart } from "./tokens.ts";

/** The maximum number of lines and items in one document. */
export const MAX_DOCUMENT_ITEM_COUNT = 1_000_000;
/** The maximum number of lines and items in all documents of one input. */
export const MAX_INPUT_ITEM_COUNT = 4_000_000;

/** Returns false if `text` is certainly within both limits. It is faster than `countItems`, but also counts scalars' content. */
export function mayExceedItemLimit(text: string): boolean {
  if (text.length <= MAX_DOCUMENT_ITEM_COUNT) return false;
  return countMatches(text, /[\n,[{]|[-?] /g) > MAX_DOCUMENT_ITEM_COUNT;
}

/**
 * Counts the lines and the collection items of one YAML or JSON document, without parsing it. Punctuation in a scalar or
 * a comment does not count. Counting stops above `MAX_DOCUMENT_ITEM_COUNT`.
 */
export function countItems(documentText: string): number {
  // Millions of escape sequences in one string would overflow the backtracking stack of `FLOW_TOKEN`.
  const text = documentText.replace(/(?:\\[\w"\\]){1,100}/g, "_");
  let count = countMatches(text, /\n/g);
  let parentColumn = -1;
  for (let offset = 0; offset < text.length && count <= MAX_DOCUMENT_ITEM_COUNT;) {
    const lineStart = readLineStart(text, offset, parentColumn);
    parentColumn = lineStart.parentColumn;
    count += countMatches(lineStart.indicators, /\S/g);
    offset += lineStart.text.length;
    const character = text.charAt(offset);
    if ("\"'[{".includes(character)) {
      const flowLine = countFlowItems(text, offset);
      count += flowLine.count;
      offset = flowLine.end;
      continue;
    }
    const lineEnd = text.indexOf("\n", offset) + 1 || text.length;
    const startsScalar = parentColumn >= 0 && !"#\n".includes(character);
    offset = startsScalar ? findBlockEnd(text, lineEnd, parentColumn) : lineEnd;
  }
  return count;
}

/** Counts from the quoted scalar or flow collection at `start` to the first line break outside of one. */
function countFlowItems(text: string, start: number): { count: number; end: number } {
  let [count, depth, offset] = [0, 0, start];
  while (offset < text.length && count <= MAX_DOCUMENT_ITEM_COUNT) {
    FLOW_TOKEN.lastIndex = offset;
    // An unclosed quote matches no token. The parser reports it.
    const [token = text.slice(offset)] = FLOW_TOKEN.exec(text) ?? [];
    if (depth <= 0 && /^\s*\n/.test(token)) return { count, end: offset + token.lastIndexOf("\n") + 1 };
    if (token === "[" || token === "{") depth++;
    if (token === "]" || token === "}") depth--;
    if (token === "[" || token === "{" || token === ",") count++;
    offset += token.length;
  }
  return { count, end: offset };
}

function countMatches(text: string, pattern: RegExp): number {
  let count = 0;
  while (count <= MAX_DOCUMENT_ITEM_COUNT && pattern.test(text)) count++;
  return count;
}
