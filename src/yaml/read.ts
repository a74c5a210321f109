import { type Json, MAX_DEPTH } from "../util/json.ts";
import { ProviderError } from "../util/provider-error.ts";
import { MAX_ALIAS_EXPANSION_LENGTH, ValueBuilder } from "./build.ts";
import { countItems, MAX_DOCUMENT_ITEM_COUNT, MAX_INPUT_ITEM_COUNT, mayExceedItemLimit } from "./item-limit.ts";
import { createDepthError, getLineIndex, parseLeniently, YamlSyntaxError } from "./syntax.ts";

/** The maximum input length. The largest real CRD bundles are about a third of this. */
export const MAX_TEXT_LENGTH = 64 * 1024 * 1024;

export interface Document {
  value: Json;
  /** The one-based line on which the content starts. */
  line: number;
}

/** A `YamlSyntaxError` as it is reported to the user, at the one-based `line` of `source`. */
export class InvalidYamlError extends ProviderError {
  readonly line: number;

  constructor(source: string, line: number, { message, hint }: YamlSyntaxError) {
    super(`${source}, line ${line}: ${message}.`, { code: "InvalidYaml", hint });
    this.line = line;
  }
}

/** Parses the non-empty documents of YAML or JSON `text` as kubectl does. `source` names the input in errors. */
export function parseYaml(text: string, source: string): Json[] {
  return parseDocuments(text, source).map(({ value }) => value);
}

/** Returns the cached values for one document's `text`, or else calls `parse`. */
export type DocumentCache = (text: string, parse: () => Json[]) => Json[];

/** Like `parseYaml`, but also returns the line of each document. */
export function parseDocuments(text: string, source: string, cache: DocumentCache = (_, parse) => parse()): Document[] {
  if (text.length > MAX_TEXT_LENGTH) throw createInputTooLargeError(source);
  const aliasBudget = { remainingLength: MAX_ALIAS_EXPANSION_LENGTH };
  const documents: Document[] = [];
  let line = 1;
  // Concatenated files keep their byte order marks. As in kubectl, `---` ends a document even inside quotes. The
  // lookbehinds follow a literal, since a leading lookbehind would be evaluated at every character.
  const normalized = text.replace(/\r\n?/g, "\n").replace(/\uFEFF(?<=(?:^|\n).)/g, "");
  // Each document counts as at least one line, so more of them exceed the limit.
  const documentTexts = normalized.split(/---(?<=(?:^|\n)---)(?=[\s#]|$)/, MAX_INPUT_ITEM_COUNT + 2);
  if (mayExceedItemLimit(normalized)) assertItemLimits(documentTexts, source);
  for (const documentText of documentTexts) {
    try {
      const startLine = line + getLineIndex(documentText, documentText.search(/^[ \t]*[^\s#]/m));
      const parse = (): Json[] => parseJsonStream(documentText) ?? parseYamlDocument(documentText, aliasBudget);
      for (const value of cache(documentText, parse)) {
        if (value !== null) documents.push({ value, line: startLine });
      }
    } catch (error) {
      if (!(error instanceof YamlSyntaxError)) throw error;
      throw new InvalidYamlError(source, line + error.lineIndex, error);
    }
    line += getLineIndex(documentText, documentText.length);
  }
  return documents;
}

/** Returns the error for an input, named by `source`, that exceeds `MAX_TEXT_LENGTH`. */
export function createInputTooLargeError(source: string): ProviderError {
  const summary = `${source} is larger than ${MAX_TEXT_LENGTH / 2 ** 20} MiB.`;
  return new ProviderError(summary, { code: "LimitExceeded", hint: "Split it." });
}

/** Throws if one of `documentTexts`, or all of them together, have too many lines and items. */
function assertItemLimits(documentTexts: readonly string[], source: string): void {
  const createError = (subject: string, limit: number): ProviderError =>
    new ProviderError(`${subject} has more than ${limit / 1e6} million lines and items.`, {
      code: "LimitExceeded",
      hint: "Split it.",
    });
  let totalCount = 0;
  let line = 1;
  for (const text of documentTexts) {
    const count = countItems(text);
    if (count > MAX_DOCUMENT_ITEM_COUNT)
      throw createError(`${source}, line ${line}: the document`, MAX_DOCUMENT_ITEM_COUNT);
    totalCount += count;
    if (totalCount > MAX_INPUT_ITEM_COUNT) throw createError(source, MAX_INPUT_ITEM_COUNT);
    line += getLineIndex(text, text.length);
  }
}

function parseYamlDocument(text: string, aliasBudget: { remainingLength: number }): Json[] {
  const separatorOffset = text.search(/---(?<=(?:^|\n)---)/);
  if (separatorOffset !== -1) {
    const lineIndex = getLineIndex(text, separatorOffset);
    throw new YamlSyntaxError("text follows --- directly", lineIndex, "Put --- on a line of its own.");
  }
  const body = text.replace(/^%YAML .*$/m, "");
  return new ValueBuilder(parseLeniently(body.endsWith("\n") ? body : `${body}\n`), aliasBudget).buildDocuments();
}

/** Parses concatenated JSON objects, as `jq` prints them. Returns undefined for other input, which may be YAML. */
function parseJsonStream(text: string): Json[] | undefined {
  if (!/^\s*\{\s*["}]/.test(text)) return undefined;
  const values: Json[] = [];
  let [start, depth, isInString] = [0, 0, false];
  for (let offset = 0; offset < text.length; offset++) {
    const character = text[offset];
    if (character === '"') isInString = !isInString;
    else if (isInString) offset += character === "\\" ? 1 : 0;
    else if (character === "{" || character === "[") {
      if (++depth > MAX_DEPTH) throw createDepthError(getLineIndex(text, offset));
    } else if ((character === "}" || character === "]") && --depth === 0) {
      try {
        values.push(JSON.parse(text.slice(start, offset + 1)));
      } catch {
        return undefined;
      }
      start = offset + 1;
    }
  }
  return text.slice(start).trim() === "" ? values : undefined;
}
