// A cache of JSON documents in the Pulumi home. An entry must hold no secret, and neither may its key.

import { hash } from "node:crypto";
import { readdirSync, readFileSync, rmSync, statSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import type { Json } from "../util/json.ts";
import { getCacheDirectory, writeFileAtomically } from "./files.ts";

const MAX_AGE_MS = 30 * 24 * 3_600_000;
const prunedDirectories = new Set<string>();

/** Returns the path of the entry for `key`. The build ID invalidates all entries when Evenkeel changes. */
export function getCacheEntryPath(key: string): string {
  return join(getCacheDirectory(), `${hash("sha256", process.env.EVENKEEL_BUILD + hash("sha256", key))}.json`);
}

/** Returns `undefined` if the entry `file` is missing, unreadable or corrupt. */
export function readCacheEntry(file: string): Json[] | undefined {
  try {
    const content = readFileSync(file);
    const lineEnd = content.indexOf("\n");
    const json = content.subarray(lineEnd + 1);
    const isValid = content.toString("utf8", 0, lineEnd) === computeChecksum(file, json);
    return isValid ? JSON.parse(json.toString()) : undefined;
  } catch {
    return undefined;
  }
}

/** Writes the entry `file`, and deletes the expired entries once per process. */
export function writeCacheEntry(file: string, documents: readonly unknown[]): void {
  const json = JSON.stringify(documents);
  try {
    writeFileAtomically(file, `${computeChecksum(file, json)}\n${json}`);
    deleteExpiredEntries(dirname(file));
  } catch {
    // A failed write only makes the next run slower.
  }
}

/** An entry is two lines: this checksum, then `json`. It covers the file name, so it also rejects another key's entry. */
function computeChecksum(file: string, json: string | Buffer): string {
  return hash("sha256", basename(file) + hash("sha256", json));
}

function deleteExpiredEntries(directory: string): void {
  if (prunedDirectories.has(directory)) return;
  prunedDirectories.add(directory);
  for (const name of readdirSync(directory).filter((name) => name.endsWith(".json"))) {
    if (statSync(join(directory, name)).mtimeMs < Date.now() - MAX_AGE_MS) rmSync(join(directory, name));
  }
}
