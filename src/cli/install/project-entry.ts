// Edits a project file by splicing its text instead of serializing it, so that all other bytes are preserved.
import { isDeepStrictEqual } from "node:util";
import type { Node, Pair, YAMLMap, YAMLSeq } from "yaml";
import { isMap, isPair, isScalar, isSeq, parseAllDocuments } from "yaml";
import { asArray, asObject, getField, type Json, type JsonObject } from "../../util/json.ts";
import { getAt, withAt } from "../../util/path.ts";
import { ignoreProviderError } from "../../util/provider-error.ts";
import { parseYaml } from "../../yaml/read.ts";
import { createSetupError } from "../project.ts";

const PROVIDERS_PATH = ["plugins", "providers"] as const;
type Collection = YAMLMap | YAMLSeq;

const parseSettings = (text: string): JsonObject => asObject(parseYaml(text, "the project file")[0]);
const getProviders = (settings: JsonObject): Json[] => asArray(getAt(settings, ...PROVIDERS_PATH));
const getLineStart = (text: string, offset: number): number => text.slice(0, offset).lastIndexOf("\n") + 1;
const spliceText = (text: string, start: number, end: number, insertion = ""): string =>
  text.slice(0, start) + insertion + text.slice(end);

/** Returns a project file's `text` with a `kubernetes` provider at `path`. `withoutProviderEntry` is its inverse. */
export function withProviderEntry(text: string, path: string): string {
  const before = parseSettings(text);
  const expected = withAt(before, PROVIDERS_PATH, [{ name: "kubernetes", path }, ...getProviders(before)]);
  const isValid = (edit: string): boolean =>
    isDeepStrictEqual(parseSettings(edit), expected) && removeEntry(edit) === text;
  return selectEdit(
    listInsertions(text, path),
    isValid,
    `Add { name: kubernetes, path: ${path} } to plugins.providers.`,
  );
}

/** Returns `text` without its first `kubernetes` provider, and without the sections that were added for it. */
export function withoutProviderEntry(text: string): string {
  const before = parseSettings(text);
  const index = getProviders(before).findIndex((entry) => getField(entry, "name") === "kubernetes");
  const expected = withAt(before, PROVIDERS_PATH, getProviders(before).toSpliced(index, 1));
  const isValid = (edit: string): boolean => {
    const after = parseSettings(edit);
    return isDeepStrictEqual(withAt(after, PROVIDERS_PATH, getProviders(after)), expected);
  };
  return selectEdit([removeEntry(text)], isValid, "Remove the kubernetes entry from plugins.providers.");
}

/** Returns the first of `edits` that parses and satisfies `isValid`. Otherwise throws, with `instruction` as a hint. */
function selectEdit(edits: (string | undefined)[], isValid: (edit: string) => boolean, instruction: string): string {
  for (const edit of edits) {
    try {
      if (edit !== undefined && isValid(edit)) return edit;
    } catch (error) {
      ignoreProviderError(error);
    }
  }
  throw createSetupError("its layout cannot be edited safely.", `Edit it manually. ${instruction}`);
}

/** Returns the nodes of the top-level map, `plugins` and `providers`, as far as they exist in `text`. */
function parseLevels(text: string): Collection[] {
  const document = parseAllDocuments(text).find(({ contents }) => isMap(contents));
  const [error] = document?.errors ?? [];
  if (error) throw createSetupError(error.message.replace(/:\n.*/s, "."), "Correct that first.");
  const nodes = [document?.contents, document?.get("plugins", true), document?.getIn(PROVIDERS_PATH, true)];
  return nodes.filter((node) => isMap(node) || isSeq(node));
}

function getRange(item: unknown): [start: number, end: number] {
  const { key, value } = isPair(item) ? (item as Pair<Node, Node>) : { key: item as Node, value: item as Node };
  return [key.range?.[0] ?? 0, (value ?? key).range?.[1] ?? 0];
}

/** Returns the candidate edits of `text` that add a provider at `path`, in order of preference. */
function listInsertions(text: string, path: string): string[] {
  const levels = parseLevels(text);
  const target = levels.at(-1);
  if (!target) return [];
  const missingKeys = PROVIDERS_PATH.slice(levels.length - 1);
  const [start] = getRange(target);
  if (target.flow) {
    const entry = `{ "name": "kubernetes", "path": ${JSON.stringify(path)} }`;
    const item = [entry, `"providers": [ ${entry} ]`, `"plugins": { "providers": [ ${entry} ] }`][missingKeys.length];
    const whitespace = /^\s*/.exec(text.slice(start + 1))?.[0];
    return [spliceText(text, start + 1, start + 1, target.items.length > 0 ? `${whitespace}${item},` : item)];
  }

  const newline = text.includes("\r\n") ? "\r\n" : "\n";
  const margin = " ".repeat(start - getLineStart(text, start));
  const unit = /^(?: *)[^\s#].*:\s*\n( +)[^\s#-]/m.exec(text)?.[1]?.slice(levels.length === 1 ? margin.length : 0);
  const getIndent = (depth: number): string => margin + (unit || "  ").repeat(depth);
  const block = [
    ...missingKeys.map((key, depth) => `${getIndent(depth)}${key}:`),
    `${getIndent(missingKeys.length)}- name: kubernetes`,
    `${getIndent(missingKeys.length)}  path: ${/^[\w./-]+$/.test(path) ? path : JSON.stringify(path)}`,
  ].join(newline);
  const insertAbove = (offset: number): string =>
    spliceText(text, getLineStart(text, offset), getLineStart(text, offset), block + newline);
  if (levels.length > 1) return [insertAbove(start)];
  const appended = text.endsWith("\n") ? text + block + newline : text + newline + block;
  return [appended, insertAbove(getRange(target.items.at(-1))[0])];
}

function removeEntry(text: string): string | undefined {
  const [root, plugins, providers] = parseLevels(text);
  const entry = providers?.items.find((item) => isMap(item) && item.get("name") === "kubernetes");
  if (!root || !plugins || !providers || !entry) return undefined;
  // Pulumi rejects an empty section in block style. One in flow style is from `listInsertions` if it has that padding.
  const isRemovable = (level: Collection): boolean =>
    level.items.length === 1 && (!level.flow || /^. \S/.test(text.slice(getRange(level)[0])));
  const [parent, key] = isRemovable(plugins) ? [root, "plugins"] : [plugins, "providers"];
  const pair = parent.items.find((item) => isPair(item) && isScalar(item.key) && item.key.value === key);
  const [collection, item] = isRemovable(providers) ? [parent, pair] : [providers, entry];
  if (collection.flow) return removeFlowItem(text, collection, item);
  // The range of a block map includes the comments below it, which must be preserved.
  return removeLines(text, getRange(item)[0], getRange(isMap(entry) && !entry.flow ? entry.items.at(-1) : entry)[1]);
}

function removeFlowItem(text: string, { items }: Collection, item: unknown): string {
  const [start, end] = getRange(item);
  if (items.length === 1) return spliceText(text, start, end);
  const previousEnd = text.slice(0, start).trimEnd().length;
  if (item === items.at(-1)) return spliceText(text, previousEnd - 1, end);
  return spliceText(text, previousEnd, text.indexOf(",", end) + 1);
}

function removeLines(text: string, start: number, end: number): string {
  const lineEnd = text.indexOf("\n", text.slice(0, end).trimEnd().length);
  if (lineEnd !== -1) return spliceText(text, getLineStart(text, start), lineEnd + 1);
  return text.slice(0, getLineStart(text, start)).replace(/\r?\n$/, "");
}
