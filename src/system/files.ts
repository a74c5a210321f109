import { randomUUID } from "node:crypto";
import { mkdirSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { homedir } from "node:os";
import { dirname, join, resolve } from "node:path";
import { ProviderError } from "../util/provider-error.ts";

/** Decodes `bytes` as kubectl does: as UTF-8, or as UTF-16 with a byte order mark, which Windows PowerShell writes. */
export function decodeText(bytes: Buffer, source: string): string {
  const encoding = { fffe: "utf-16le", feff: "utf-16be" }[bytes.toString("hex", 0, 2)];
  try {
    return new TextDecoder(encoding, { fatal: true }).decode(bytes);
  } catch (cause) {
    throw new ProviderError(`${source} is not UTF-8 text.`, { code: "InvalidInput", hint: "Save it as UTF-8.", cause });
  }
}

/** Returns Evenkeel's directory in the Pulumi home. */
export function getDataDirectory(): string {
  return resolve(process.env.PULUMI_HOME || join(homedir(), ".pulumi"), "evenkeel");
}

/** Returns the directory for cached charts and parsed CRDs. It holds no secrets, and may be deleted at any time. */
export function getCacheDirectory(): string {
  return join(getDataDirectory(), "charts");
}

/** Writes `file` so that no reader sees partial content. With the default `mode`, only this user can read it. */
export function writeFileAtomically(file: string, content: string | Uint8Array, mode = 0o600): void {
  const temporaryFile = join(dirname(file), `.${randomUUID()}.tmp`);
  mkdirSync(dirname(file), { recursive: true, mode: 0o700 });
  try {
    writeFileSync(temporaryFile, content, { mode });
    renameSync(temporaryFile, file);
  } catch (error) {
    rmSync(temporaryFile, { force: true });
    throw error;
  }
}
