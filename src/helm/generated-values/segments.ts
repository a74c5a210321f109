import { createPemEncoding, type Encoding, fromBase64, IDENTITY, toBase64 } from "./encodings.ts";
import { findPlaceholders, isScaledUnixTime, type PlaceholderMatch } from "./placeholders.ts";
import { ALPHANUMERIC_PLACEHOLDER, withoutStubs } from "./stubs.ts";

/** A `digest` is a hash of random input. An `unexplained` segment differs between the renders for an unknown reason. */
export type SegmentKind = "random" | "number" | "pem" | "saltedHash" | "ciphertext" | "time" | "digest" | "unexplained";

/** A substring that is `text` in the actual render and `placeholder` in the deterministic render. */
export interface GeneratedSegment {
  kind: SegmentKind;
  text: string;
  /** `text`, decoded. */
  value: string;
  placeholder: string;
  /** Matches the segment in any render. Sticky. It must not depend on `text`, or a deployed value could be missed. */
  pattern: RegExp;
  encoding: Encoding;
}

export type Base64Segment = { kind: "base64"; segments: Segment[]; pattern: RegExp };

/** A string is static text. */
export type Segment = string | GeneratedSegment | Base64Segment;

/** `start` and `end` are offsets in the deterministic string. */
type SegmentMatch = { segment: GeneratedSegment | Base64Segment; start: number; end: number; actualLength: number };

const BASE64 = /[A-Za-z0-9+/]+={0,2}/y;
const WHOLE_NUMBER = /\d+(?![A-Za-z0-9])/y;
const REST_OF_LINE = /[^\n]*/y;
/** Matches the base64 of a placeholder, also after `trunc`, `lower` or `nospace`. */
const ENCODED_PLACEHOLDER = new RegExp(`^(?:${toBase64(ALPHANUMERIC_PLACEHOLDER.repeat(3))}){2}`, "i");

/** Splits `actual` into static and generated segments by comparing it with `deterministic`. */
export function findGeneratedSegments(actual: string, deterministic: string): Segment[] {
  return new SegmentParser(actual, withoutStubs(deterministic)).parse();
}

/** Returns the generated segments among `segments`, including those inside base64. */
export function listGeneratedSegments(segments: readonly Segment[]): GeneratedSegment[] {
  return segments
    .filter((segment) => typeof segment !== "string")
    .flatMap((segment) => (segment.kind === "base64" ? listGeneratedSegments(segment.segments) : segment));
}

/** Concatenates `segments`, with the text in `replacements` for those that have one. */
export function joinSegments(segments: readonly Segment[], replacements: Map<GeneratedSegment, string>): string {
  const getText = (segment: Segment): string => {
    if (typeof segment === "string") return segment;
    if (segment.kind === "base64") return toBase64(joinSegments(segment.segments, replacements));
    return replacements.get(segment) ?? segment.text;
  };
  return segments.map(getText).join("");
}

export function matchAt(stickyPattern: RegExp, text: string, offset: number): string | undefined {
  stickyPattern.lastIndex = offset;
  return stickyPattern.exec(text)?.[0];
}

/** Scans both strings, and classifies each difference. All offsets refer to the deterministic string. */
class SegmentParser {
  readonly #actual: string;
  readonly #deterministic: string;
  readonly #placeholderStack: PlaceholderMatch[];
  /** Added to an offset, gives the corresponding offset in the actual string. */
  #shift = 0;
  /** The end of the previous generated segment. The next one may start anywhere from here to the next difference. */
  #previousEnd = 0;

  constructor(actual: string, deterministic: string) {
    this.#actual = actual;
    this.#deterministic = deterministic;
    this.#placeholderStack = findPlaceholders(deterministic).reverse();
  }

  parse(): Segment[] {
    const segments: Segment[] = [];
    const { length } = this.#deterministic;
    for (let offset = 0; ; offset = this.#previousEnd) {
      while (offset < length && this.#deterministic[offset] === this.#actual[offset + this.#shift]) offset++;
      const isEnd = offset === length && offset + this.#shift === this.#actual.length;
      const match = isEnd
        ? undefined
        : (this.#matchAlphanumeric(offset) ??
          this.#matchPlaceholder(offset) ??
          this.#matchScaledTime(offset) ??
          this.#matchBase64(offset) ??
          this.#matchRepeatedCharacter(offset) ??
          this.#matchDigestOrNumber(offset) ??
          this.#matchUnexplained(offset));
      const staticText = this.#deterministic.slice(this.#previousEnd, match?.start);
      if (staticText) segments.push(staticText);
      if (!match) return segments;
      segments.push(match.segment);
      this.#shift += match.actualLength - (match.end - match.start);
      this.#previousEnd = match.end;
    }
  }

  /** An underscore that both strings have is static text. */
  #matchAlphanumeric(start: number): SegmentMatch | undefined {
    const isAlphanumeric = (offset: number): boolean => /[A-Za-z0-9]/.test(this.#actual.charAt(offset + this.#shift));
    let end = start;
    while (this.#deterministic[end] === ALPHANUMERIC_PLACEHOLDER && isAlphanumeric(end)) end++;
    return end > start ? this.#match("random", start, end - start, `[A-Za-z0-9]{${end - start}}`) : undefined;
  }

  #matchPlaceholder(offset: number): SegmentMatch | undefined {
    while ((this.#placeholderStack.at(-1)?.end ?? Infinity) <= offset) this.#placeholderStack.pop();
    const next = this.#placeholderStack.at(-1);
    if (!next || next.start > offset || next.start < this.#previousEnd) return undefined;
    const { type, start, end } = next;
    const precedingText = this.#deterministic.slice(Math.max(0, start - 1000), start);
    return type
      .getFormats(this.#deterministic.slice(start, end), precedingText)
      .map(({ pattern, encoding }) => this.#match(type.kind, start, end - start, pattern, encoding))
      .find(Boolean);
  }

  /** Matches a Unix time that the template has divided or truncated. */
  #matchScaledTime(offset: number): SegmentMatch | undefined {
    const start = this.#findRunStart(offset, (character) => /[A-Za-z0-9]/.test(character));
    const stubbed = matchAt(WHOLE_NUMBER, this.#deterministic, start) ?? "";
    const actual = matchAt(WHOLE_NUMBER, this.#actual, start + this.#shift) ?? "";
    if (!isScaledUnixTime(Number(actual), Number(stubbed))) return undefined;
    return this.#match("time", start, stubbed.length, `\\d{${actual.length}}`);
  }

  #matchBase64(offset: number): SegmentMatch | undefined {
    const start = this.#findRunStart(offset, (character) => /[A-Za-z0-9+/]/.test(character));
    const word = matchAt(BASE64, this.#deterministic, start) ?? "";
    const actualWord = matchAt(BASE64, this.#actual, start + this.#shift) ?? "";
    if (/^[0-9a-f]*$/.test(word) || actualWord === word || actualWord === "") return undefined;
    const [actual, deterministic] = [fromBase64(actualWord), fromBase64(word)];
    if (actual === undefined || deterministic === undefined) {
      if (!ENCODED_PLACEHOLDER.test(word)) return undefined;
      return this.#match("random", start, word.length, `[\\w+/=-]{${word.length}}`);
    }
    const segment = {
      kind: "base64",
      segments: findGeneratedSegments(actual, deterministic),
      pattern: BASE64,
    } as const;
    return { segment, start, end: start + word.length, actualLength: actualWord.length };
  }

  /** A template that generates each character with a separate call repeats one character when stubbed. */
  #matchRepeatedCharacter(offset: number): SegmentMatch | undefined {
    const character = this.#deterministic.charAt(offset);
    if (character === ALPHANUMERIC_PLACEHOLDER) return undefined;
    const start = this.#findRunStart(offset, (other) => other === character);
    const run = matchAt(/([!-~])\1{7,}/y, this.#deterministic, start);
    return run ? this.#match("random", start, run.length, `[ -~]{${run.length}}`) : undefined;
  }

  #matchDigestOrNumber(offset: number): SegmentMatch | undefined {
    const start = this.#findRunStart(offset, (character) => /[A-Za-z0-9]/.test(character));
    const word = matchAt(/[A-Za-z0-9]+/y, this.#deterministic, start) ?? "";
    if (start + word.length <= offset) return undefined;
    if (/^[0-9a-f]{8,}$/.test(word) && !/^\d{1,12}$/.test(word)) {
      return this.#match("digest", start, word.length, `[0-9a-f]{${word.length}}`);
    }
    // `word` is the upper bound of `randInt`, unless the line only has its numbers in another order.
    if (!/^\d+$/.test(word) || !(Number(matchAt(/\d+/y, this.#actual, start + this.#shift)) < Number(word))) return;
    const isReordered = new RegExp(`\\b${word}\\b`).test(
      matchAt(REST_OF_LINE, this.#actual, offset + this.#shift) ?? "",
    );
    return isReordered ? undefined : this.#match("number", start, word.length, "\\d+");
  }

  /** Skips the rest of the line, since the next line may be equal again. Always matches. */
  #matchUnexplained(start: number): SegmentMatch | undefined {
    const isEitherAtEnd = start === this.#deterministic.length || start + this.#shift === this.#actual.length;
    const pattern = isEitherAtEnd ? /.*/sy : REST_OF_LINE;
    return this.#match("unexplained", start, matchAt(pattern, this.#deterministic, start)?.length ?? 0, pattern);
  }

  /** Matches `source` in the actual string, where the deterministic string has a placeholder of `length`. */
  #match(kind: SegmentKind, start: number, length: number, source: string | RegExp, encoding = IDENTITY) {
    const pattern = typeof source === "string" ? new RegExp(source, "y") : source;
    const placeholder = this.#deterministic.slice(start, start + length);
    const text = matchAt(pattern, this.#actual, start + this.#shift);
    if (text === undefined || text === placeholder) return undefined;
    if (kind === "pem") encoding = createPemEncoding(text);
    const segment = { kind, text, value: encoding.decode(text), placeholder, pattern, encoding };
    return { segment, start, end: start + length, actualLength: text.length } satisfies SegmentMatch;
  }

  #findRunStart(offset: number, isInRun: (character: string) => boolean): number {
    let start = offset;
    while (start > this.#previousEnd && isInRun(this.#deterministic.charAt(start - 1))) start--;
    return start;
  }
}
