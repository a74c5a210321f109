import type { LogCode } from "../util/codes.ts";

/** Logs messages about one resource. Each is masked by the redactor, and reaches the engine before the response. */
export interface Reporter {
  /** Sets the ephemeral status line of the resource. An empty `text` clears it. */
  status(text: string): void;
  /** Logs `text`, once per resource. */
  info(code: LogCode, text: string): void;
  warn(code: LogCode, text: string): void;
  /** Logs `text` once per run for each `key`, whichever resource reports it first. `key` defaults to `text`. */
  infoOnce(code: LogCode, text: string, key?: string): void;
  warnOnce(code: LogCode, text: string, key?: string): void;
  debug(text: string): void;
}

/** The context of one request from the engine. */
export interface Call {
  /** Empty for invokes. */
  readonly urn: string;
  /** Aborted when the user cancels the run. */
  readonly signal: AbortSignal;
  readonly report: Reporter;
  /** Set for an invoke during a preview, by engines that send it. */
  readonly isPreview?: boolean;
}
