export type Scalar = null | boolean | number | string;

const KEYWORDS = new Map<string, Scalar>(
  (
    [
      [true, "y Y yes Yes YES true True TRUE on On ON"],
      [false, "n N no No NO false False FALSE off Off OFF"],
      [null, " ~ null Null NULL"],
      [Number.NaN, ".nan .NaN .NAN"],
      [Number.POSITIVE_INFINITY, ".inf .Inf .INF +.inf +.Inf +.INF"],
      [Number.NEGATIVE_INFINITY, "-.inf -.Inf -.INF"],
    ] as const
  ).flatMap(([value, keywords]) => keywords.split(" ").map((keyword) => [keyword, value] as const)),
);

const INTEGER = /^([-+]?)(0x[\da-f]+|0o[0-7]+|0b[01]+|0[0-7]*|[1-9]\d*)$/i;
const DECIMAL = /^[-+]?(?:\.\d+|\d+(?:\.\d*)?)(?:e[-+]?\d+)?$/i;
const FRACTION = /^\.\d+(?:_\d+)*(?:e[-+]?\d+(?:_\d+)*)?$/i;

/** Resolves an unquoted scalar as Kubernetes does: YAML 1.1 keywords and Go numbers. Dates and `12:30` are strings. */
export function resolvePlainScalar(text: string): Scalar {
  const keyword = text.length <= 5 ? KEYWORDS.get(text) : undefined;
  if (keyword !== undefined) return keyword;
  if (!/^[-+.\d]/.test(text)) return text;
  const digits = text.replaceAll("_", "");
  const integer = parseInteger(text);
  if (integer !== undefined) return Number(integer);
  const isDecimal = text.startsWith(".") ? FRACTION.test(text) : DECIMAL.test(digits);
  return isDecimal && Number.isFinite(Number(digits)) ? Number(digits) : text;
}

/** Parses an integer in any of Go's notations. Returns undefined unless it fits in 64 bits. */
export function parseInteger(text: string): bigint | undefined {
  const digits = text.replaceAll("_", "").replace(/^0b([-+])/, "$10b");
  const [, sign, magnitude] = INTEGER.exec(digits) ?? [];
  if (magnitude === undefined || magnitude.length > 1000) return undefined;
  const absolute = BigInt(magnitude.replace(/^0(?=\d)/, "0o"));
  if (sign === "-") return absolute <= 2n ** 63n ? -absolute : undefined;
  return absolute < 2n ** (sign === "+" ? 63n : 64n) ? absolute : undefined;
}

/** Formats `value` in Go's shortest form, which switches to an exponent earlier than JavaScript's. */
export function formatFloat(value: number): string {
  const [digits, exponent] = value.toExponential().split("e");
  const power = Number(exponent);
  if (power >= -4 && power < 6) return Object.is(value, -0) ? "-0" : String(value);
  return `${digits}e${power < 0 ? "-" : "+"}${String(Math.abs(power)).padStart(2, "0")}`;
}

/** Returns the JSON key for an unquoted key: `true` for `on`, `16` for `0x10`, and undefined for null. */
export function resolvePlainKey(text: string): string | undefined {
  const value = resolvePlainScalar(text);
  if (typeof value !== "number") return value === null ? undefined : String(value);
  const integer = parseInteger(text);
  if (integer !== undefined) return String(integer);
  // Kubernetes rounds a float key to single precision.
  const float32 = Math.fround(value);
  if (!Number.isFinite(float32)) return Number.isNaN(float32) ? ".nan" : float32 < 0 ? "-.inf" : ".inf";
  for (let precision = 1; ; precision++) {
    const rounded = float32 === 0 ? float32 : Number(float32.toPrecision(precision));
    if (Math.fround(rounded) === float32) return formatFloat(rounded);
  }
}
