import { isCrd } from "../kinds/object.ts";
import { asObject, type Json } from "../util/json.ts";
import { getCacheEntryPath, readCacheEntry, writeCacheEntry } from "./disk-cache.ts";

const MIN_TEXT_LENGTH = 20_000;
/** Alias expansion counts against a limit that only the parser enforces, so YAML with anchors is not cached. */
const ANCHOR = /\s&\w/;

/**
 * Returns the result of `parse`, cached on disk if `text` is large and contains only CRDs. Parsing an operator's CRDs
 * otherwise dominates the provider's run time. `text` must come from a file: a program or a template may add secrets.
 */
export function parseWithDiskCache(text: string, parse: () => Json[]): Json[] {
  if (text.length < MIN_TEXT_LENGTH) return parse();
  const file = getCacheEntryPath(text);
  const cached = readCacheEntry(file);
  if (cached) return cached;
  const documents = parse();
  if (documents.map(asObject).every(isCrd) && !ANCHOR.test(text)) writeCacheEntry(file, documents);
  return documents;
}
