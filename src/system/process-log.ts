// The log for messages that belong to no resource. The engine hides a provider's standard error unless it crashes.
import { redactor } from "../secrets/secret-set.ts";
import { type LogCode, withCode } from "../util/codes.ts";

type ProcessLog = Record<"info" | "warn", (code: LogCode, text: string) => void>;

const printMessage = (code: LogCode, text: string): void => console.error(withCode(redactor.mask(text), code));

/** Writes to standard error, as the `evenkeel` command needs. The plugin replaces both methods with the engine's log. */
export const processLog: ProcessLog = { info: printMessage, warn: printMessage };
