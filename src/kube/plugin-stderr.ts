import { stripVTControlCharacters } from "node:util";
import { redactor } from "../secrets/secret-set.ts";
import { processLog } from "../system/process-log.ts";

/** A plugin that exits within this time has returned its credential, which is then masked in its standard error. */
const FLUSH_DELAY_MS = 500;

/**
 * Forwards a credential plugin's standard error to the log. A plugin may print a device code or a login URL there, and
 * wait for the user. Disposing it discards the text that is not forwarded yet.
 */
export class StderrForwarder {
  #pendingText = "";
  #timer: NodeJS.Timeout | undefined;

  readonly append = (text: string): void => {
    this.#pendingText += text;
    this.#timer ??= setTimeout(() => this.flush(), FLUSH_DELAY_MS);
  };

  /** Logs the pending text as one line, since the engine's progress display shows only a message's first line. */
  flush(): void {
    const text = redactor.mask(stripVTControlCharacters(this.#pendingText)).trim().replace(/\s+/g, " ");
    this[Symbol.dispose]();
    if (text) processLog.info("Credential", `credential plugin: ${text}`);
  }

  [Symbol.dispose](): void {
    clearTimeout(this.#timer);
    this.#timer = undefined;
    this.#pendingText = "";
  }
}
