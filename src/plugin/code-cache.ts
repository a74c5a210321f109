import { hash } from "node:crypto";
import { mkdirSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { writeFileAtomically } from "../system/files.ts";

export interface CodeCache {
  /** V8 compiles a function at its first call, so `code` covers only the requests of these types. */
  requestTypes: string[];
  code: Buffer;
}

const FILE_NAME = `${process.version}-${process.arch}`;

/** V8 verifies only the length of the source, and crashes on corrupt `code`. */
const computeChecksum = (code: Buffer): string => `${process.env.EVENKEEL_BUILD} ${hash("sha1", code)}`;

/** Returns whether only this user and root can write to `directory`. Windows has no such permission bits. */
function isTrusted(directory: string): boolean {
  const { uid, mode } = statSync(directory);
  return process.platform === "win32" || ((uid === 0 || uid === process.geteuid?.()) && (mode & 0o022) === 0);
}

/** Returns the valid cache of this build from the last of `directories` that has one. */
export function readCodeCache(directories: string[]): CodeCache | undefined {
  for (const directory of directories.toReversed()) {
    try {
      if (!isTrusted(directory)) continue;
      const bytes = readFileSync(join(directory, FILE_NAME));
      const headerLength = bytes.indexOf("\n") + 1;
      const [checksum, ...requestTypes]: string[] = JSON.parse(bytes.toString("utf8", 0, headerLength));
      const code = bytes.subarray(headerLength);
      if (checksum === computeChecksum(code)) return { requestTypes, code };
    } catch {
      // The cache is missing, or its header is corrupt.
    }
  }
  return undefined;
}

/** Writes a cache to the first of `directories` that is writable and trusted, if there is one. */
export function writeCodeCache(directories: string[], { requestTypes, code }: CodeCache): void {
  const header = Buffer.from(`${JSON.stringify([computeChecksum(code), ...requestTypes])}\n`);
  for (const directory of directories) {
    try {
      mkdirSync(directory, { recursive: true, mode: 0o755 });
      if (!isTrusted(directory)) continue;
      writeFileSync(join(directory, ".gitignore"), "*\n");
      writeFileAtomically(join(directory, FILE_NAME), Buffer.concat([header, code]), 0o644);
      return;
    } catch {
      // The directory is read-only.
    }
  }
}
