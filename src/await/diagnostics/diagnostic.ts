import { stripVTControlCharacters } from "node:util";
import type { Cluster } from "../../kube/cluster.ts";
import { redactor } from "../../secrets/secret-set.ts";
import type { ErrorCode } from "../../util/codes.ts";
import { ProviderError } from "../../util/provider-error.ts";

/** One reason why an object is not ready, or not deleted. */
export interface Diagnostic {
  /** Complete sentences that name the object they describe. */
  message: string;
  /** If set, the diagnostic is logged as a warning during the wait, once for each key. */
  deduplicationKey?: string | undefined;
  hint?: string | undefined;
}

export interface DiagnoseOptions {
  cluster: Cluster;
  /** The start of the wait, in epoch milliseconds. Earlier failures may have been resolved. */
  since: number;
  /** Whether to include container logs, which only the final error does. */
  withLog: boolean;
  signal: AbortSignal;
}

interface WaitErrorOptions {
  code: ErrorCode;
  diagnostics: Diagnostic[];
  readErrors?: string[];
  hints: (string | undefined)[];
}

const MAX_LINE_LENGTH = 500;

/** Builds an error that has `summary`, then the diagnostics and read errors, then each distinct hint. */
export function createWaitError(summary: string, options: WaitErrorOptions): ProviderError {
  const { code, diagnostics, readErrors = [], hints } = options;
  const distinctHints = new Set([...diagnostics.map(({ hint }) => hint), ...hints].filter(Boolean));
  const details = [...diagnostics.map((diagnostic) => diagnostic.message), ...readErrors];
  return new ProviderError(summary, { code, details, hint: [...distinctHints].join("\n") });
}

/**
 * Splits `output` from the cluster into printable lines. Secrets are redacted first, by the redactor and by `mask`,
 * because a truncated or re-indented secret would no longer match.
 */
export function sanitizeOutput(output: string, mask: (value: string) => string = (value) => value): string[] {
  const redact = (value: string): string => mask(redactor.mask(value));
  return redact(stripVTControlCharacters(redact(output)))
    .split(/[\r\n]+/)
    .map((line) => line.replace(/(?!\t)\p{Cc}/gu, "").trimEnd())
    .filter(Boolean)
    .map((line) => (line.length > MAX_LINE_LENGTH ? `${line.slice(0, MAX_LINE_LENGTH)}...` : line));
}

/** Formats `seconds` as `45s`, `2m` or `2m30s`. */
export function formatDuration(seconds: number): string {
  const total = Math.round(seconds);
  return total < 60 ? `${total}s` : `${Math.floor(total / 60)}m${total % 60 ? `${total % 60}s` : ""}`;
}
