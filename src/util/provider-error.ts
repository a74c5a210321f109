import type { ErrorCode } from "./codes.ts";

export interface ProviderErrorOptions {
  code: ErrorCode;
  /** The next step for the user, in whole sentences. */
  hint?: string | undefined;
  /** Lines to print between the summary and the hint. */
  details?: readonly string[] | undefined;
  cause?: unknown;
}

/** An error that the user can act on. It is printed without a stack trace. */
export class ProviderError extends Error {
  readonly code: ErrorCode;
  readonly summary: string;
  readonly details: readonly string[];
  readonly hint: string | undefined;
  /** The object or file that `summary` starts with, if `prefixError` has added one. */
  readonly subject: string | undefined;

  constructor(summary: string, options: ProviderErrorOptions & { subject?: string | undefined }) {
    const { code, hint, details = [], cause, subject } = options;
    const firstLine = subject === undefined ? summary : `${subject}: ${summary}`;
    super(formatMessage(firstLine, ...details, hint), { cause });
    this.code = code;
    this.summary = firstLine;
    this.details = details;
    this.hint = hint;
    this.subject = subject;
  }

  /** Returns a copy whose summary starts with `subject`, the object or file that it concerns. */
  withPrefix(subject: string): ProviderError {
    if (this.subject === subject) return this;
    const { code, details, hint } = this;
    return new ProviderError(this.summary, { code, details, hint, cause: this, subject });
  }
}

/** Returns `error`, prefixed with `subject` if it is a `ProviderError`. */
export function prefixError(subject: string, error: unknown): unknown {
  return error instanceof ProviderError ? error.withPrefix(subject) : error;
}

/** Rethrows `error` unless it is a `ProviderError`. Use it for optional lookups whose failure a later step reports. */
export function ignoreProviderError(error: unknown): undefined {
  if (error instanceof ProviderError) return undefined;
  throw error;
}

/** Returns `firstLine` with `otherLines` indented under it. */
export function formatMessage(firstLine: string, ...otherLines: (string | undefined)[]): string {
  return [firstLine, ...otherLines.flatMap((line) => line?.replace(/^/gm, "    ") ?? [])].join("\n");
}

export function getErrorMessage(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}
