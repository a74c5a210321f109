import type { Json } from "../util/json.ts";

const DECIMAL_SUFFIXES = ["n", "u", "m", "", "k", "M", "G", "T", "P", "E"];
const BINARY_SUFFIXES = ["", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];
const QUANTITY_PATTERN = /^([+-]?)(\d*)(?:\.(\d*))?(?:([KMGTPE]i)|([numkMGTPE]?)|[eE]([+-]?\d{1,9}))$/;
/** Real quantities have under thirty characters. */
const MAX_LENGTH = 1000;
/** Amounts are rounded up to a multiple of 10^-9. */
const MIN_EXPONENT = -9;
const MAX_BINARY_AMOUNT: Amount = { digits: 2n ** 63n - 1n, exponent: 0 };

/** The value `digits` × 10^`exponent`, where `digits` has no trailing zero. 10^`exponent` is never computed. */
export interface Amount {
  digits: bigint;
  exponent: number;
}

interface Quantity extends Amount {
  notation: "decimal" | "binary" | "exponent";
  /** The input string, if Kubernetes treats it as canonical and stores it unchanged. */
  original: string | undefined;
}

/** Returns the canonical form of `value` (`0.5` is `500m`, `1024Mi` is `1Gi`), or `undefined` if it is no quantity. */
export function normalizeQuantity(value: Json): string | undefined {
  const quantity = parseQuantity(value);
  return quantity && (quantity.original ?? formatQuantity(quantity));
}

/** Returns whether `a` and `b` are quantities with the same amount, in any notation. */
export function isSameQuantity(a: Json | undefined, b: Json | undefined): boolean {
  const [first, second] = [parseQuantity(a), parseQuantity(b)];
  return first !== undefined && second !== undefined && compareAmounts(first, second) === 0;
}

export function compareAmounts(a: Amount, b: Amount): -1 | 0 | 1 {
  // Beyond this difference, the larger exponent determines the result for any digits.
  const exponentDelta = Math.max(-2 * MAX_LENGTH, Math.min(2 * MAX_LENGTH, a.exponent - b.exponent));
  const difference =
    a.digits * 10n ** BigInt(Math.max(exponentDelta, 0)) - b.digits * 10n ** BigInt(Math.max(-exponentDelta, 0));
  return difference === 0n ? 0 : difference < 0n ? -1 : 1;
}

/** Parses `value` as `resource.ParseQuantity` does. Returns `undefined` if it is invalid. */
export function parseQuantity(value: Json | undefined): Quantity | undefined {
  const text = typeof value === "number" || typeof value === "string" ? String(value).trim() : "";
  const match = text !== "" && text.length <= MAX_LENGTH ? QUANTITY_PATTERN.exec(text) : null;
  if (!match) return undefined;
  const [, sign, integerPart = "", fraction = "", binary, decimal = "", power] = match;
  const significantPart = integerPart.replace(/^0+/, "") || "0";
  const digits = BigInt(significantPart + fraction);
  const bits = binary ? 10 * BINARY_SUFFIXES.indexOf(binary) : 0;
  const exponent = (power ? Number(power) : 3 * DECIMAL_SUFFIXES.indexOf(decimal) + MIN_EXPONENT) - fraction.length;

  // Kubernetes parses values that fit in 64 bits on a fast path. Only that path accepts a quantity without digits, and
  // only it can retain the input string.
  const isFastPath = binary
    ? fraction === "" && significantPart.length + (bits * 3) / 10 <= 14
    : significantPart.length + fraction.length <= 18 && exponent >= MIN_EXPONENT;
  if (!isFastPath && integerPart + fraction === "") return undefined;
  const looksCanonical = binary
    ? digits % 8n !== 0n
    : exponent % 3 === 0 && significantPart !== "0" && digits % 1000n !== 0n;

  let amount = roundUp(digits << BigInt(bits), exponent);
  if (binary && compareAmounts(amount, MAX_BINARY_AMOUNT) > 0) amount = MAX_BINARY_AMOUNT;
  return {
    digits: sign === "-" ? -amount.digits : amount.digits,
    exponent: amount.exponent,
    notation: binary ? "binary" : power ? "exponent" : "decimal",
    original: isFastPath && looksCanonical ? text : undefined,
  };
}

function roundUp(digits: bigint, exponent: number): Amount {
  if (digits === 0n) return { digits, exponent: 0 };
  if (exponent < MIN_EXPONENT) {
    const unit = 10n ** BigInt(Math.min(MIN_EXPONENT - exponent, 2 * MAX_LENGTH));
    return roundUp((digits + unit - 1n) / unit, MIN_EXPONENT);
  }
  return digits % 10n === 0n ? roundUp(digits / 10n, exponent + 1) : { digits, exponent };
}

function formatQuantity({ digits, exponent, notation }: Quantity): string {
  if (notation === "binary" && exponent >= 0) {
    let mantissa = digits * 10n ** BigInt(exponent);
    if (mantissa >= 1024n || mantissa <= -1024n) {
      let power = 0;
      for (; mantissa % 1024n === 0n; power++) mantissa /= 1024n;
      return `${mantissa}${BINARY_SUFFIXES[power]}`;
    }
  }
  const power = 3 * Math.floor(exponent / 3);
  const mantissa = digits * 10n ** BigInt(exponent - power);
  if (notation === "exponent") return power === 0 ? `${mantissa}` : `${mantissa}e${power}`;
  // Kubernetes prints no suffix above `E`, so the API server stores `1000E` as `1`.
  return `${mantissa}${DECIMAL_SUFFIXES[(power - MIN_EXPONENT) / 3] ?? ""}`;
}
