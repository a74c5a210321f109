import { PrefixIndex } from "./prefix-index.ts";
import { type PublicNames, publicNames } from "./public-names.ts";

export const MASK = "[secret]";

/** Shorter secrets (`1`, `yes`) occur in unrelated strings, so they are tracked by path only. */
const MIN_LENGTH = 4;
/** A shorter secret matches only as a whole word: `admin` is not found in `administrator`. */
const MIN_SUBSTRING_LENGTH = 8;

/** Secrets tracked by value, since paths do not survive Helm, a reordered list or an error message. */
export class SecretSet {
  readonly #values = new Set<string>();
  /** Indexed by prefix, so that a search takes one pass for any number of secrets. */
  readonly #encodings = new PrefixIndex(MIN_LENGTH);

  readonly #publicNames: PublicNames | undefined;

  /** `mask` leaves a secret as it is where it is one of `names` in an object's label. */
  constructor(values: Iterable<string> = [], names?: PublicNames) {
    this.#publicNames = names;
    for (const value of values) this.add(value);
  }

  get isEmpty(): boolean {
    return this.#encodings.isEmpty;
  }

  add(value: string): void {
    if (value.length < MIN_LENGTH || this.#values.has(value)) return;
    this.#values.add(value);
    for (const encoded of getEncodings(value).filter(({ length }) => length >= MIN_LENGTH)) {
      this.#encodings.add(encoded);
    }
  }

  occursIn(text: string): boolean {
    if (this.isEmpty) return false;
    for (let index = 0; index + MIN_LENGTH <= text.length; index++) if (this.#getMatchLength(text, index)) return true;
    return false;
  }

  /** Returns `text` with each secret, or run of overlapping secrets, replaced by `MASK`. */
  mask(text: string): string {
    if (this.isEmpty) return text;
    let result = "";
    let maskEnd = 0;
    for (let index = 0; index < text.length; index++) {
      let length = this.#getMatchLength(text, index);
      if (length > 0 && this.#publicNames?.isNameAt(text, index, length)) length = 0;
      if (index >= maskEnd) result += length > 0 ? MASK : text[index];
      maskEnd = Math.max(maskEnd, index + length);
    }
    return result;
  }

  /** Returns the length of the longest secret that starts at `index` in `text`, or 0. */
  #getMatchLength(text: string, index: number): number {
    return this.#encodings.getMatchLength(text, index, isSignificantMatch);
  }
}

/** Returns whether the `length` characters at `index` in `text` are a whole word, or long enough to match inside one. */
function isSignificantMatch(text: string, index: number, length: number): boolean {
  return length >= MIN_SUBSTRING_LENGTH || !/[\p{L}\p{N}]/u.test(text.charAt(index - 1) + text.charAt(index + length));
}

/**
 * Every secret that this process has read. It masks each log message and error before the engine receives it.
 * Secret inputs are added when they are decoded. Add credentials and generated values where they are read.
 */
export const redactor: SecretSet = new SecretSet([], publicNames);

/** Returns whether a map key such as `adminPassword` or `api-token` suggests that its value is a credential. */
export function isCredentialKey(key: string | number | undefined): boolean {
  return /pass|pwd|secret|token|key|credential|salt|cookie/i.test(String(key));
}

/** Returns the forms in which servers and templates output `value`. */
function getEncodings(value: string): string[] {
  const json = JSON.stringify(value).slice(1, -1);
  const goJson = json.replace(/[<>&]/g, (character) => `\\u00${character.charCodeAt(0).toString(16)}`);
  const urlEncoded = new URLSearchParams({ "": value }).toString().slice(1);
  const plain = [value, value.trim(), value.toUpperCase(), value.toLowerCase()];
  const escaped = [json, goJson, JSON.stringify(json).slice(1, -1), urlEncoded, urlEncoded.replaceAll("+", "%20")];
  return [...plain, ...escaped, Buffer.from(value).toString("base64"), ...getBase64Fragments(value)];
}

/** Returns, for each byte alignment, the substring that `value` produces in the base64 of a longer string. */
function getBase64Fragments(value: string): string[] {
  return [0, 1, 2]
    .map((offset) => {
      const bytes = Buffer.concat([Buffer.alloc(offset), Buffer.from(value)]);
      return bytes.toString("base64").slice(Math.ceil((offset * 4) / 3), Math.floor((bytes.length * 4) / 3));
    })
    .filter((fragment) => fragment.length >= MIN_SUBSTRING_LENGTH);
}
