import { type Encoding, JSON_STRING, PEM_PATTERN, URL_ENCODING } from "./encodings.ts";
import { PEM_PLACEHOLDER_PREFIX, PRINTABLE_PLACEHOLDER, STUB_TIME } from "./stubs.ts";

const SEPARATOR = "[-/._, ]{0,2}";
const YEAR = "(?:20)?09";
const MONTH = "(?:November|Nov|11)";
const DAY = "23";
/** The hour depends on the local time zone, and in a few zones so does the minute. */
const CLOCK = String.raw`\d{1,2}[-:._]?(?:47|17|32)(?:[-:._]?58(?:\.0+)?)?(?: ?[AP]M)?`;
const ZONE = String.raw`(?:Z| ?[-+]\d\d:?\d\d(?: (?:[A-Z]{3,5}|[-+]\d+)\b)?| (?:UTC|GMT|[A-Z]{1,3}[SDE]T)\b)`;
const DATE = [
  `${YEAR}${SEPARATOR}${MONTH}(?:${SEPARATOR}${DAY})?`,
  `${DAY}${SEPARATOR}${MONTH}${SEPARATOR}${YEAR}`,
  `${MONTH}${SEPARATOR}${DAY}(?:(?: ${CLOCK}${ZONE}?)?${SEPARATOR}${YEAR})?`,
  "2009",
].join("|");
const DATE_TIME = String.raw`(?:Mon(?:day)?,? )?(?:${DATE})(?:[-T_., ]{0,2}${CLOCK}${ZONE}?|[-T_]?\d\d(?!\d))?`;
/** Excludes three or four digits alone, which are more often a number. */
const TIME_OF_DAY = String.raw`(?!\d{3,4}\b)${CLOCK}${ZONE}?`;
/** Matches an unshifted `STUB_TIME` in the usual layouts. Short layouts occur in hashes, so they must be whole words. */
const STUB_TIME_PATTERN = [
  `${Date.parse(STUB_TIME) / 1000}(?:000)*`,
  `(?=2009${SEPARATOR}11${SEPARATOR}23)${DATE_TIME}`,
  `(?<![A-Za-z0-9])(?:${DATE_TIME}|${TIME_OF_DAY})(?![A-Za-z0-9])`,
].join("|");
const TIME_TOKEN = new RegExp(String.raw`((?<=(?:47|17|32|58|\.0+|M))${ZONE})|(\d+)|([A-Za-z]{2,})|( )|.`, "g");
const QUOTED_CHARACTER = String.raw`(?:\\u00[2-7][0-9a-f]|\\["\\]|[ !#-[\]-~])`;

/** The placeholder of a UUID has dashes. */
const buildRunPattern = (character: string): string => `(?:${character})+(?:-(?:${character})+)*`;

/** A placeholder that is recognizable without comparing the renders. */
export interface PlaceholderType {
  kind: "pem" | "saltedHash" | "ciphertext" | "random" | "time";
  pattern: string;
  /** Returns the formats that the actual value may have after `precedingText`, the most likely first. */
  getFormats(placeholder: string, precedingText: string): { pattern: string; encoding?: Encoding }[];
}

const PLACEHOLDER_TYPES: PlaceholderType[] = [
  {
    kind: "pem",
    pattern: String.raw`-----BEGIN [A-Z ]+-----[\s\\n]+${PEM_PLACEHOLDER_PREFIX}[\w+/=]*[\s\\][\s\\n]*-----END [A-Z ]+-----`,
    getFormats: () => [{ pattern: PEM_PATTERN }],
  },
  {
    kind: "saltedHash",
    pattern: String.raw`\$2[aby]\$<[0-9a-f]*>`,
    getFormats: () => [{ pattern: String.raw`\$2[aby]\$\d\d\$[./A-Za-z0-9]{53}` }],
  },
  {
    kind: "ciphertext",
    pattern: String.raw`\$aes\$<[\w+/=]*:[\w+/=]+>`,
    getFormats: () => [{ pattern: "[A-Za-z0-9+/]{43,}={0,2}" }],
  },
  {
    kind: "random",
    pattern: buildRunPattern(`\\${PRINTABLE_PLACEHOLDER}`),
    getFormats: ({ length }, precedingText) => [
      ...(endsInQuotes(precedingText) ? [{ pattern: `${QUOTED_CHARACTER}{${length}}`, encoding: JSON_STRING }] : []),
      { pattern: `[ -~]{${length}}` },
    ],
  },
  {
    kind: "random",
    pattern: buildRunPattern(URL_ENCODING.encode(PRINTABLE_PLACEHOLDER)),
    getFormats: (placeholder) => [
      { pattern: `(?:%[2-7][0-9A-F]|[\\w.~+-]){${URL_ENCODING.decode(placeholder).length}}`, encoding: URL_ENCODING },
    ],
  },
  { kind: "time", pattern: STUB_TIME_PATTERN, getFormats: (time) => [{ pattern: buildTimePattern(time) }] },
];
const ANY_PLACEHOLDER = new RegExp(PLACEHOLDER_TYPES.map(({ pattern }) => `(${pattern})`).join("|"), "g");

/** The maximum time between a render and its comparison with the deterministic one. */
const MAX_RENDER_AGE_MS = 600_000;
/** A smaller number, such as a count of years, has too few digits to be told from any other. */
const MIN_SCALED_TIME = 100;

/** Whether `actual` is the current Unix time in the unit in which `stubbed` is `STUB_TIME`, such as minutes or days. */
export function isScaledUnixTime(actual: number, stubbed: number): boolean {
  const toCurrent = (count: number, timeMs: number): number => (count * timeMs) / Date.parse(STUB_TIME);
  // Both numbers may have been rounded.
  const lowerBound = toCurrent(stubbed - 1, Date.now() - MAX_RENDER_AGE_MS) - 1;
  const upperBound = toCurrent(stubbed + 1, Date.now()) + 1;
  return stubbed >= MIN_SCALED_TIME && actual >= lowerBound && actual <= upperBound;
}

export type PlaceholderMatch = { type: PlaceholderType; start: number; end: number };

/** Returns the placeholders in `text`, a string of the deterministic render. */
export function findPlaceholders(text: string): PlaceholderMatch[] {
  return [...text.matchAll(ANY_PLACEHOLDER)].flatMap((match) => {
    const type = PLACEHOLDER_TYPES.find((_, index) => match[index + 1] !== undefined);
    return type ? { type, start: match.index, end: match.index + match[0].length } : [];
  });
}

function endsInQuotes(text: string): boolean {
  const line = text.slice(text.lastIndexOf("\n") + 1).replace(/\\./g, "");
  return line.split('"').length % 2 === 0;
}

/** Returns a pattern for any time in the layout of `placeholder`, in any zone. */
function buildTimePattern(placeholder: string): string {
  return placeholder.replace(TIME_TOKEN, (token, zone, digits, word, space) => {
    // An unformatted `now` also prints fractional seconds and the monotonic clock.
    if (zone) return String.raw`(?:\.\d+)?${ZONE}(?: m=[-+][\d.]+)?`;
    if (digits) return digits.length > 2 ? `\\d{${digits.length}}` : "\\d{1,2}";
    if (word) return "[A-Z][A-Za-z]+";
    return space ? " +" : `[${token}]`;
  });
}
