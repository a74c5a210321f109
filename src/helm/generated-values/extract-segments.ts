import { fromBase64 } from "./encodings.ts";
import { type GeneratedSegment, matchAt, type Segment } from "./segments.ts";

type DynamicSegment = Exclude<Segment, string>;

/** A substring of the deployed text that may be the value of `segment`. */
interface Candidate {
  segment: DynamicSegment;
  offset: number;
  text: string;
  /** The length of the static text around `segment` that also surrounds `text`: within its record, and in total. */
  recordScore: number;
  totalScore: number;
}

/** Separates list entries, sections and braced blocks. */
const RECORD_SEPARATOR = /\n[ \t]*(?:- |\[|\n)|[{}]/;
/** Long enough to distinguish segments, and keeps the cost per candidate constant. */
const MAX_CONTEXT_LENGTH = 400;

/**
 * Returns the text that `deployed` has for each generated segment that can be located in it. If `deployed` does not
 * match as a whole, searches `searchText`, which for a list item holds all items because they may have moved.
 */
export function extractSegmentValues(
  segments: readonly Segment[],
  deployed: string,
  searchText: string = deployed,
): Map<GeneratedSegment, string> {
  const matches = matchExactly(segments, deployed) ?? matchByContext(segments, searchText);
  return new Map(
    matches.entries().flatMap(([segment, text]): Iterable<[GeneratedSegment, string]> => {
      return segment.kind === "base64"
        ? extractSegmentValues(segment.segments, fromBase64(text) ?? "")
        : [[segment, text]];
    }),
  );
}

function matchExactly(segments: readonly Segment[], deployed: string): Map<DynamicSegment, string> | undefined {
  const matches = new Map<DynamicSegment, string>();
  let offset = 0;
  for (const segment of segments) {
    const text = typeof segment === "string" ? segment : matchAt(segment.pattern, deployed, offset);
    if (text === undefined || !deployed.startsWith(text, offset)) return undefined;
    if (typeof segment !== "string") matches.set(segment, text);
    offset += text.length;
  }
  return offset === deployed.length ? matches : undefined;
}

/** Assigns each candidate to the segment with the highest scores, and in order if the scores are equal. */
function matchByContext(segments: readonly Segment[], deployed: string): Map<DynamicSegment, string> {
  const matches = new Map<DynamicSegment, string>();
  if (segments.length === 1) return matches;
  const staticText = segments.filter((segment) => typeof segment === "string").join("\0");
  const getStaticText = (segment: Segment | undefined): string => (typeof segment === "string" ? segment : "");
  const candidates = segments.flatMap((segment, index) => {
    if (typeof segment === "string" || segment.kind === "unexplained") return [];
    const isFirst = index === 0 || (index === 1 && typeof segments[0] === "string");
    const before = ((isFirst ? "\n" : "") + getStaticText(segments[index - 1])).slice(-MAX_CONTEXT_LENGTH);
    const after = getStaticText(segments[index + 1]).slice(0, MAX_CONTEXT_LENGTH);
    return findCandidates(segment, { before, after, staticText }, `\n${deployed}`);
  });
  candidates.sort((a, b) => b.recordScore - a.recordScore || b.totalScore - a.totalScore);
  const usedOffsets = new Set<number>();
  for (const { segment, offset, text } of candidates) {
    if (matches.has(segment) || usedOffsets.has(offset)) continue;
    matches.set(segment, text);
    usedOffsets.add(offset);
  }
  return matches;
}

/** Returns the matches of `segment.pattern` that follow the same word as `segment`, or like it are a URL's password. */
function findCandidates(
  segment: DynamicSegment,
  { before, after, staticText }: Record<"before" | "after" | "staticText", string>,
  deployed: string,
): Candidate[] {
  const isInUrl = before.endsWith(":") && after.startsWith("@");
  const prefix = isInUrl ? ":" : (/\w*\W*$/.exec(before)?.[0] ?? "");
  if (prefix === "") return [];
  const startsWord = /^\w/.test(prefix) && prefix !== before;
  const [recordBefore = "", recordAfter = ""] = [
    before.split(RECORD_SEPARATOR).at(-1),
    after.split(RECORD_SEPARATOR)[0],
  ];
  const candidates: Candidate[] = [];
  for (let start = deployed.indexOf(prefix); start >= 0; start = deployed.indexOf(prefix, start + 1)) {
    const offset = start + prefix.length;
    const text = matchAt(segment.pattern, deployed, offset);
    if (!text || (startsWord && /\w/.test(deployed.charAt(start - 1)))) continue;
    const end = offset + text.length;
    const isDelimited = deployed.charAt(end) === after[0] || (!isInUrl && /^[\s"',;]?$/.test(deployed.charAt(end)));
    // A match that the static text also contains is another setting with the same key.
    if (!isDelimited || staticText.includes(prefix + text)) continue;
    let [beforeLength, afterLength] = [0, 0];
    while (beforeLength < before.length && before.at(-1 - beforeLength) === deployed[offset - 1 - beforeLength])
      beforeLength++;
    while (afterLength < after.length && after[afterLength] === deployed[end + afterLength]) afterLength++;
    const recordScore = Math.min(beforeLength, recordBefore.length) + Math.min(afterLength, recordAfter.length);
    candidates.push({ segment, offset, text, recordScore, totalScore: beforeLength + afterLength });
  }
  return candidates;
}
