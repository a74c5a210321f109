import { createReadStream, readFileSync, statSync } from "node:fs";
import { asManifests, flattenLists } from "../../apply/documents.ts";
import { decodeText } from "../../system/files.ts";
import { memoizeAsync } from "../../util/async.ts";
import { asArray, getField, type Json, type JsonObject } from "../../util/json.ts";
import type { Path } from "../../util/path.ts";
import { createInputTooLargeError, MAX_TEXT_LENGTH, parseDocuments } from "../../yaml/read.ts";
import { type Source, type SourceObject, STDIN_PATH } from "./sources.ts";

/** Returns the objects in a YAML or JSON file. An error about one of its documents has a `line` property. */
export async function readManifestFile({ path: file, isExplicit }: Source): Promise<SourceObject[]> {
  const text = await readLimitedText(file);
  // A directory may contain other JSON, such as a tsconfig.json with comments.
  if (!isExplicit && /\.json$/i.test(file) && !text.includes('"apiVersion"')) return [];
  const documents = parseDocuments(text, file);
  const isManifest = (value: Json): boolean => (getField(value, "apiVersion") ?? getField(value, "kind")) !== undefined;
  if (!isExplicit && !documents.some(({ value }) => isManifest(value))) return [];

  const getLines = memoizeAsync(async () => text.split(/\r\n?|\n/));
  return documents.flatMap(({ value, line }, index) => {
    const endLine = documents[index + 1]?.line ?? Infinity;
    const getLocator = memoizeAsync(async () => createLineLocator((await getLines()).slice(line - 1, endLine - 1)));
    const toSourceObject = ({ object }: { object: JsonObject }): SourceObject => ({
      object,
      file,
      getLine: async (path) => line + (await getLocator())([...(findItemPath(object, value) ?? []), ...path]),
    });
    try {
      return asManifests(value, `${file}, line ${line}`).flatMap(flattenLists).map(toSourceObject);
    } catch (error) {
      throw Object.assign(error as Error, { line });
    }
  });
}

async function readLimitedText(path: string): Promise<string> {
  const stats = path === STDIN_PATH ? undefined : statSync(path);
  // For a thousand small files, sequential asynchronous reads would take longer than parsing.
  if (stats?.isFile() && stats.size <= MAX_TEXT_LENGTH) return decodeText(readFileSync(path), path);

  const chunks: Buffer[] = [];
  let byteCount = 0;
  for await (const chunk of stats ? createReadStream(path) : process.stdin) {
    byteCount += chunk.length;
    if (byteCount > MAX_TEXT_LENGTH) throw createInputTooLargeError(path);
    chunks.push(chunk);
  }
  return decodeText(Buffer.concat(chunks), path);
}

/** Returns the path of `object` in `value`, which is that object or a possibly nested List. */
function findItemPath(object: JsonObject, value: Json): Path | undefined {
  if (value === object) return [];
  for (const [index, item] of asArray(getField(value, "items")).entries()) {
    const path = findItemPath(object, item);
    if (path) return ["items", index, ...path];
  }
  return undefined;
}

/**
 * Returns a function that finds the index in `lines`, one YAML document, of a field or its nearest ancestor. The parser
 * that records positions is slow, so it is loaded only for a document with a diagnostic.
 */
async function createLineLocator(lines: string[]): Promise<(path: Path) => number> {
  // In the bundle, a dynamically imported CommonJS package has only a default export.
  const { isAlias, isMap, isNode, isScalar, isSeq, LineCounter, parseDocument } = (await import("yaml")).default;
  const lineCounter = new LineCounter();
  // Reads every key as a string and logs no warnings: the document has already been validated.
  const options = { lineCounter, schema: "failsafe", uniqueKeys: false, logLevel: "error" } as const;
  const document = parseDocument(lines.join("\n"), options);
  return (path) => {
    let node: unknown = document.contents;
    let offset = 0;
    for (const segment of path) {
      if (isAlias(node)) node = node.resolve(document);
      // The last of two duplicate keys takes precedence.
      const pair = isMap(node) ? node.items.findLast(({ key }) => isScalar(key) && key.value === segment) : undefined;
      const child = isSeq(node) ? node.items[Number(segment)] : pair?.key;
      if (!isNode(child)) break;
      offset = child.range?.[0] ?? offset;
      node = pair ? pair.value : child;
    }
    return lineCounter.linePos(offset).line - 1;
  };
}
