import { redactor } from "../secrets/secret-set.ts";
import { type LogCode, withCode } from "../util/codes.ts";
import type { Reporter } from "./call.ts";
import { type Channel, openChannel } from "./channel.ts";
import { LogRequest } from "./messages.ts";

interface LogEntry {
  severity: "debug" | "info" | "warning";
  text: string;
  code?: LogCode;
  ephemeral?: boolean;
}

export interface QueuedReporter extends Reporter {
  /** Resolves when the engine has received every message logged so far. */
  flush(): Promise<void>;
}

/** The client of the engine's log service. Most runs log nothing, so it connects on the first message. */
export class EngineLog {
  #address: string | undefined;
  #channel: Channel | undefined;
  readonly #loggedKeys = new Set<string>();

  attach(address: string): void {
    this.#channel?.close();
    this.#channel = undefined;
    this.#address = address;
    this.#loggedKeys.clear();
  }

  createReporter(urn: string): QueuedReporter {
    let queue = Promise.resolve();
    let status = "";
    const enqueue = (entry: LogEntry): void => {
      queue = queue.then(() => this.#send(urn, entry));
    };
    const enqueueOnce = (key: string, entry: LogEntry): void => {
      if (!this.#loggedKeys.has(key)) enqueue(entry);
      this.#loggedKeys.add(key);
    };
    return {
      status: (text) => {
        if (text !== status) enqueue({ severity: "info", text, ephemeral: true });
        status = text;
      },
      info: (code, text) => enqueueOnce(`${urn}\n${text}`, { severity: "info", code, text }),
      warn: (code, text) => enqueueOnce(`${urn}\n${text}`, { severity: "warning", code, text }),
      infoOnce: (code, text, key = text) => enqueueOnce(key, { severity: "info", code, text }),
      warnOnce: (code, text, key = text) => enqueueOnce(key, { severity: "warning", code, text }),
      debug: (text) => enqueue({ severity: "debug", text }),
      flush: () => queue,
    };
  }

  async #send(urn: string, { severity, text, code, ephemeral }: LogEntry): Promise<void> {
    if (this.#address === undefined) return;
    this.#channel ??= openChannel(this.#address);
    const masked = redactor.mask(text);
    const request = LogRequest.encode({ severity, urn, ephemeral, message: code ? withCode(masked, code) : masked });
    // The call fails only if the engine has exited. The current step must still finish.
    await this.#channel.call("/pulumirpc.Engine/Log", request).catch(() => {});
  }
}
