// `encryptAES` returns the base64 of a random initialization vector and of the AES-256-CBC ciphertext. Its key is the
// password, padded with zeros or truncated.
import { createCipheriv, createDecipheriv } from "node:crypto";
import type { GeneratedValue, MergeState } from "./merge-state.ts";
import { ALPHANUMERIC_PLACEHOLDER, getPlaceholderCipherInputs, PRINTABLE_PLACEHOLDER } from "./stubs.ts";

const ALGORITHM = "aes-256-cbc";
const KEY_LENGTH = 32;
const IV_LENGTH = 16;

/** Preserves each ciphertext that still decrypts to its plaintext. Returns those whose key is unknown. */
export function preserveCiphertexts(state: MergeState): GeneratedValue[] {
  return state.getValues("ciphertext").filter((ciphertext) => !preserveCiphertext(ciphertext, state));
}

function preserveCiphertext(ciphertext: GeneratedValue, state: MergeState): boolean {
  const { newValue, deployedValue = "", shouldRenew, occurrences } = ciphertext;
  const stubbed = getPlaceholderCipherInputs(ciphertext.placeholder);
  const fitsStub = (text: string | undefined): boolean => text !== undefined && matchesStub(text, stubbed.plaintext);
  const key = state.listExpansions(stubbed.key).find(({ rendered }) => fitsStub(decrypt(rendered, newValue)));
  if (!key) return false;

  const rendered = decrypt(key.rendered, newValue) ?? "";
  const plaintext = state.listExpansions(stubbed.plaintext).find((versions) => versions.rendered === rendered);
  const deployedPlaintext = shouldRenew ? undefined : decrypt(key.final, deployedValue);
  // A random plaintext that is rendered nowhere else exists only as its ciphertext.
  const isCurrent = plaintext ? deployedPlaintext === plaintext.final : fitsStub(deployedPlaintext);
  if (isCurrent) state.setValue(occurrences, deployedValue);
  else state.setValue(occurrences, encrypt(key.final, plaintext?.final ?? rendered, newValue));
  return true;
}

/** Whether `text` equals `stubbed`, in which a placeholder stands for any character. */
function matchesStub(text: string, stubbed: string): boolean {
  const placeholders = [ALPHANUMERIC_PLACEHOLDER, PRINTABLE_PLACEHOLDER];
  const matchesAt = (character: string, index: number): boolean =>
    placeholders.includes(character) || character === text[index];
  return text.length === stubbed.length && stubbed.split("").every(matchesAt);
}

/** Returns `undefined` if `ciphertext` is malformed, or was not encrypted with `password`. */
function decrypt(password: string, ciphertext: string): string | undefined {
  const bytes = Buffer.from(ciphertext, "base64");
  try {
    const decipher = createDecipheriv(ALGORITHM, toKey(password), bytes.subarray(0, IV_LENGTH));
    return Buffer.concat([decipher.update(bytes.subarray(IV_LENGTH)), decipher.final()]).toString();
  } catch {
    return undefined;
  }
}

/** Encrypts `plaintext` with the initialization vector of `otherCiphertext`, which is not deployed. */
function encrypt(password: string, plaintext: string, otherCiphertext: string): string {
  const iv = Buffer.from(otherCiphertext, "base64").subarray(0, IV_LENGTH);
  const cipher = createCipheriv(ALGORITHM, toKey(password), iv);
  return Buffer.concat([iv, cipher.update(plaintext), cipher.final()]).toString("base64");
}

function toKey(password: string): Buffer {
  return Buffer.concat([Buffer.from(password)], KEY_LENGTH);
}
