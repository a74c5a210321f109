import { createReadStream } from "node:fs";
import { homedir } from "node:os";
import { join, resolve } from "node:path";
import { buffer } from "node:stream/consumers";
import { decodeText } from "../../system/files.ts";
import { getField, isObject, type Json, type JsonObject } from "../../util/json.ts";
import { getErrorMessage, ProviderError } from "../../util/provider-error.ts";
import { createKubeconfigError } from "../errors.ts";

const MAX_FILE_MIB = 16;

const REASON_BY_ERROR_CODE: Record<string, string> = {
  ENOENT: "does not exist",
  EISDIR: "is a directory, not a file",
  EACCES: "cannot be read: permission denied",
};

/** Reads a kubeconfig, or a file that it references. `description` names the file in error messages. */
export async function readConfigFile(file: string, description: string): Promise<string> {
  const hint = "Correct the path or the file.";
  const maxBytes = MAX_FILE_MIB * 2 ** 20;
  const bytes = await buffer(createReadStream(file, { end: maxBytes })).catch((cause: NodeJS.ErrnoException) => {
    const reason = REASON_BY_ERROR_CODE[cause.code ?? ""] ?? `cannot be read: ${getErrorMessage(cause)}`;
    throw new ProviderError(`${description} ${file} ${reason}.`, { code: "InvalidKubeconfig", hint, cause });
  });
  if (bytes.length > maxBytes) {
    throw new ProviderError(`${description} ${file} is larger than ${MAX_FILE_MIB} MiB.`, {
      code: "LimitExceeded",
      hint,
    });
  }
  return decodeText(bytes, `${description} ${file}`);
}

export interface Origin {
  /** The name in error messages, such as `the kubeconfig /home/me/.kube/config`. */
  label: string;
  /** The directory against which relative paths are resolved. */
  baseDirectory: string;
  /** The absolute path of the kubeconfig, unless it is inline. */
  file?: string;
  /** The name of the cluster, context or user entry that contains the section. */
  entryName?: string;
}

/** Replaces a leading `~` in `path` with the home directory. */
export function expandHome(path: string): string {
  return /^~($|[/\\])/.test(path) ? join(homedir(), path.slice(1)) : path;
}

/** Typed access to one map of a kubeconfig. Errors name the key but never the value, which may be a credential. */
export class Section {
  readonly #data: JsonObject;
  readonly origin: Origin;
  /** The map's location in error messages, such as `user "ci"`. Empty for the top level. */
  readonly #location: string;

  constructor(data: JsonObject, origin: Origin, location = "") {
    this.#data = data;
    this.origin = origin;
    this.#location = location;
  }

  /** Returns an `errorClass` error whose message names this section's file and location. */
  createError(reason: string, hint = "Correct the kubeconfig.", errorClass = ProviderError): ProviderError {
    const location = this.#location && `, ${this.#location}`;
    return createKubeconfigError(`${this.origin.label}${location}: ${reason}`, hint, errorClass);
  }

  /** Returns the value of `key`, or undefined for null or an empty string. Throws if `key` has the wrong case. */
  getValue(key: string): Json | undefined {
    const value = getField(this.#data, key);
    // Ignoring `Namespace: shop` would deploy to the wrong namespace.
    const miscasedKey =
      value === undefined && this.getKeys().find((other) => other.toLowerCase() === key.toLowerCase());
    if (miscasedKey) throw this.createError(`${miscasedKey} has the wrong letter case.`, `Write it as ${key}.`);
    return value === null || value === "" ? undefined : value;
  }

  getKeys(): string[] {
    return Object.keys(this.#data);
  }

  getString(key: string): string | undefined {
    const value = this.getValue(key);
    if (value === undefined || typeof value === "string") return value;
    throw this.createError(`${key} must be a string.`, "Put its value in quotes.");
  }

  getBoolean(key: string): boolean {
    const value = this.getValue(key) ?? false;
    if (typeof value === "boolean") return value;
    throw this.createError(`${key} must be true or false, without quotes.`);
  }

  /** Returns the path under `key`, resolved against the kubeconfig's directory. */
  getPath(key: string): string | undefined {
    const path = this.getString(key);
    return path && resolve(this.origin.baseDirectory, expandHome(path));
  }

  /** Returns the PEM data under `${key}-data`, or else the content of the file whose path is under `key`. */
  async readPem(key: string): Promise<string | undefined> {
    const data = this.getString(`${key}-data`);
    if (data !== undefined) {
      const pem = Buffer.from(data, "base64").toString();
      if (pem.includes("-----BEGIN ")) return pem;
      throw this.createError(`${key}-data is not base64-encoded PEM.`, "Encode the whole PEM file in base64, once.");
    }
    if (this.getString(key)?.match(/-----BEGIN |^LS0tLS1CRUdJTi/)) {
      throw this.createError(`${key} must be a path.`, `Put the content, in base64, under ${key}-data.`);
    }
    const file = this.getPath(key);
    if (file === undefined) return undefined;
    const pem = await readConfigFile(file, `the ${key} file`);
    if (pem.includes("-----BEGIN ")) return pem;
    throw this.createError(`the ${key} file ${file} is not in PEM format.`);
  }

  getStrings(key: string): string[] {
    const items = this.#getArray(key);
    if (items.every((item) => typeof item === "string")) return items;
    throw this.createError(`each item of ${key} must be a string.`, "Put them in quotes.");
  }

  /** Returns the map under `key`, or an empty section if the kubeconfig omits it. */
  getSection(key: string, location = `${this.#location}, ${key}`, origin = this.origin): Section {
    const value = this.getValue(key) ?? {};
    if (isObject(value)) return new Section(value, origin, location);
    throw this.createError(`${key} must be a map.`);
  }

  getSections(key: string): Section[] {
    const prefix = this.#location && `${this.#location}, `;
    return this.#getArray(key).map((item, index) => {
      if (!isObject(item)) throw this.createError(`each item of ${key} must be a map.`);
      return new Section(item, this.origin, `${prefix}${key}[${index}]`);
    });
  }

  #getArray(key: string): Json[] {
    const value = this.getValue(key) ?? [];
    if (Array.isArray(value)) return value;
    throw this.createError(`${key} must be a list.`);
  }
}
