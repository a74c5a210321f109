// Stores refreshed tokens in the kubeconfig, as kubectl does. An issuer that rotates refresh tokens accepts each one once.
import { accessSync, constants, realpathSync, rmSync, statSync, writeFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { redactor } from "../../secrets/secret-set.ts";
import { writeFileAtomically } from "../../system/files.ts";
import { registerExitCleanup } from "../../system/process.ts";
import { asArray, asObject, asString, getField, isDeepEqual, type Json, type JsonObject } from "../../util/json.ts";
import { getAt, withAt } from "../../util/path.ts";
import { getErrorMessage, ProviderError } from "../../util/provider-error.ts";
import { writeYaml } from "../../yaml/write.ts";
import { readConfigFile } from "../kubeconfig/section.ts";
import { parseKubeconfigDocument } from "../kubeconfig/select.ts";
import type { OidcTokens } from "./config.ts";
import { ISSUER_TIMEOUT_MS } from "./issuer.ts";

const CONFIG_PATH = ["user", "auth-provider", "config"];
const LOCK_POLL_INTERVAL_MS = 50;
/** A holder sends at most two requests, so an older lock was left by a killed process. */
const MAX_LOCK_AGE_MS = 3 * ISSUER_TIMEOUT_MS;

/** The tokens of one user in a kubeconfig file. */
export class TokenStore {
  readonly #file: string;
  readonly #userName: string | undefined;

  constructor(file: string, userName: string | undefined) {
    this.#file = file;
    this.#userName = userName;
  }

  /** Returns the tokens that the file has now, if it still defines the user. */
  async readTokens(): Promise<OidcTokens | undefined> {
    const { document } = await this.#readFile();
    return getTokens(asArray(document.users).find((user) => getField(user, "name") === this.#userName));
  }

  /** Takes kubectl's lock on the file, and waits while another process holds it. Disposing the result releases it. */
  async acquireLock(): Promise<Disposable> {
    const lockFile = `${this.#file}.lock`;
    while (!this.#tryCreateLock(lockFile)) {
      const ageMs = Date.now() - (statSync(lockFile, { throwIfNoEntry: false })?.mtimeMs ?? Date.now());
      if (Math.abs(ageMs) > MAX_LOCK_AGE_MS) {
        const hint = "If no kubectl or Pulumi process is running, delete that file.";
        const summary = `the OIDC token cannot be refreshed, because the lock file ${lockFile} exists.`;
        throw new ProviderError(summary, { code: "FileSystemError", hint });
      }
      await sleep(LOCK_POLL_INTERVAL_MS);
    }
    const removeLock = (): void => rmSync(lockFile, { force: true });
    const unregisterCleanup = registerExitCleanup(removeLock);
    return {
      [Symbol.dispose]() {
        unregisterCleanup();
        removeLock();
      },
    };
  }

  /** Rewrites the file unchanged, so that a read-only or full file system fails before a refresh token is used. */
  async assertWritable(): Promise<void> {
    this.#writeFile((await this.#readFile()).text);
  }

  /** Stores `tokens` for every user whose refresh token is that of `oldTokens`. */
  async replaceTokens(oldTokens: OidcTokens, tokens: OidcTokens): Promise<void> {
    const { text, document } = await this.#readFile();
    const users = asArray(document.users).map((user) => {
      if (getTokens(user)?.refreshToken !== oldTokens.refreshToken) return user;
      const withIdToken = withAt(asObject(user), [...CONFIG_PATH, "id-token"], tokens.idToken);
      return withAt(withIdToken, [...CONFIG_PATH, "refresh-token"], tokens.refreshToken);
    });
    const expected = { ...document, users };
    // A textual replacement preserves comments and formatting. It is used only if it parses to the expected document.
    let edited = text.replaceAll(oldTokens.refreshToken, () => tokens.refreshToken);
    if (oldTokens.idToken) edited = edited.replaceAll(oldTokens.idToken, () => tokens.idToken ?? "");
    this.#writeFile(parsesTo(edited, expected) ? edited : writeYaml(expected));
  }

  async #readFile(): Promise<{ text: string; document: JsonObject }> {
    const text = await readConfigFile(this.#file, "the kubeconfig");
    return { text, document: parseKubeconfigDocument(text, `the kubeconfig ${this.#file}`) };
  }

  #writeFile(text: string): void {
    try {
      const target = realpathSync(this.#file);
      accessSync(target, constants.W_OK);
      replaceFileContent(target, text);
    } catch (cause) {
      throw this.#createWriteError(cause);
    }
  }

  #tryCreateLock(lockFile: string): boolean {
    try {
      writeFileSync(lockFile, "", { flag: "wx" });
      return true;
    } catch (cause) {
      if ((cause as NodeJS.ErrnoException).code === "EEXIST") return false;
      throw this.#createWriteError(cause);
    }
  }

  #createWriteError(cause: unknown): ProviderError {
    const summary = `a refreshed OIDC token cannot be saved in ${this.#file}: ${getErrorMessage(cause)}`;
    const hint = "Make the kubeconfig and its directory writable, or move it to a writable directory.";
    return new ProviderError(summary, { code: "FileSystemError", hint, cause });
  }
}

/** Returns the tokens of `user`, an item of a kubeconfig's `users`, and registers them with the redactor. */
function getTokens(user: Json | undefined): OidcTokens | undefined {
  const [idToken, refreshToken] = ["id-token", "refresh-token"].map((key) =>
    asString(getAt(user, ...CONFIG_PATH, key)),
  );
  for (const token of [idToken, refreshToken]) redactor.add(token ?? "");
  return refreshToken ? { idToken, refreshToken } : undefined;
}

function parsesTo(text: string, expected: JsonObject): boolean {
  try {
    return isDeepEqual(parseKubeconfigDocument(text, "the kubeconfig"), expected);
  } catch {
    return false;
  }
}

/** Replaces `file` atomically and keeps its mode. A mount point, or another user's file, is written in place. */
function replaceFileContent(file: string, text: string): void {
  const { mode, uid } = statSync(file);
  if (uid !== (process.getuid?.() ?? uid)) {
    writeFileSync(file, text);
    return;
  }
  try {
    writeFileAtomically(file, text, mode & 0o777);
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code !== "EBUSY") throw error;
    writeFileSync(file, text);
  }
}
