import { isUtf8 } from "node:buffer";
import type { Json } from "../../util/json.ts";
import { forEachLeaf } from "../../util/path.ts";

/** How a template escaped a value. */
export interface Encoding {
  decode(text: string): string;
  encode(value: string): string;
}

export const IDENTITY: Encoding = { decode: (text) => text, encode: (value) => value };

/** The encoding of `urlquery`. */
export const URL_ENCODING: Encoding = {
  decode: (text) => new URLSearchParams(`=${text}`).get("") ?? "",
  encode: (value) =>
    new URLSearchParams({ "": value }).toString().slice(1).replaceAll("*", "%2A").replaceAll("%7E", "~"),
};

/** The encoding of `quote` and `toJson`. */
export const JSON_STRING: Encoding = {
  decode: (text) => JSON.parse(`"${text}"`),
  encode: (value) => JSON.stringify(value).slice(1, -1),
};

/** Matches a PEM block that is plain, indented, or has escaped line breaks. */
export const PEM_PATTERN: string = String.raw`-----BEGIN [A-Z ]+-----[\sA-Za-z0-9+/=\\]+-----END [A-Z ]+-----`;

/** Returns the encoding that has the line breaks and the indentation of the PEM block `example`. */
export function createPemEncoding(example: string): Encoding {
  const lineBreak = /(?<=-----)(?:\s|\\+[rn])+/.exec(example)?.[0];
  return { decode: (pem) => normalizePem(pem), encode: (pem) => normalizePem(pem, lineBreak) };
}

function normalizePem(pem: string, lineBreak = "\n"): string {
  const [, begin, body = "", end] = /^(-----[A-Z ]+-----)(.*)(-----END [A-Z ]+-----)$/s.exec(pem) ?? [];
  return [begin, ...body.split(/(?:\s|\\+[rn])+/).filter(Boolean), end].join(lineBreak);
}

/** Returns every plain or base64-encoded PEM block in `root`, with plain line breaks. */
export function findPemBlocks(root: Json): Set<string> {
  const blocks = new Set<string>();
  const encodedPrefix = toBase64("-----BEGI");
  forEachLeaf(root, (leaf) => {
    if (typeof leaf !== "string") return;
    const text = leaf.startsWith(encodedPrefix) ? (fromBase64(leaf.replace(/\s/g, "")) ?? "") : leaf;
    for (const [block] of text.matchAll(new RegExp(PEM_PATTERN, "g"))) blocks.add(normalizePem(block));
  });
  return blocks;
}

export function toBase64(text: string): string {
  return Buffer.from(text).toString("base64");
}

/** Returns the UTF-8 string that `b64enc` encodes as exactly `encoded`, if there is one. */
export function fromBase64(encoded: string): string | undefined {
  const bytes = Buffer.from(encoded, "base64");
  return isUtf8(bytes) && bytes.toString("base64") === encoded ? bytes.toString() : undefined;
}
