import type { IncomingMessage } from "node:http";
import { Agent, request } from "node:https";
import { createInterface } from "node:readline";
import { text } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import type { Access } from "./access.ts";

// biome-ignore lint/suspicious/noExplicitAny: the sandbox reads a few fields of many kinds, and the server validates them.
export type Json = any;

export const MERGE_PATCH_HEADERS = { "content-type": "application/merge-patch+json" };
const RELIST_DELAY_MS = 500;

export class ApiError extends Error {
  readonly status: number;

  constructor(status: number, message: string) {
    super(message);
    this.status = status;
  }
}

/** Returns a `.catch()` handler that ignores an `ApiError` with one of `statusCodes`, and rethrows any other error. */
export function ignoreStatusCodes(...statusCodes: number[]): (error: unknown) => undefined {
  return (error) => {
    if (error instanceof ApiError && statusCodes.includes(error.status)) return undefined;
    throw error;
  };
}

/** A minimal HTTP client with administrator credentials. It shares no code with the provider that it verifies. */
export class ApiClient {
  readonly #access: Access;
  readonly #agent: Agent;

  constructor(access: Access) {
    this.#access = access;
    this.#agent = new Agent({ ca: access.ca, keepAlive: true, maxSockets: 16 });
  }

  /**
   * Sends a request and returns the response body, parsed if it is JSON.
   * Throws `ApiError` for a status of 300 or more.
   */
  async request(method: string, path: string, body?: unknown, headers: Record<string, string> = {}): Promise<Json> {
    const response = await this.#send(method, path, body, headers);
    const content = await text(response);
    const status = response.statusCode ?? 0;
    if (status >= 300) throw new ApiError(status, `${method} ${path}: ${status} ${content}`);
    return response.headers["content-type"]?.includes("json") ? JSON.parse(content) : content;
  }

  /** Lists and watches the collection at `path` until the process exits. Calls `onEvent` for each object and change. */
  async watch(path: string, onEvent: (object: Json, isDeleted: boolean) => void): Promise<never> {
    for (; ; await sleep(RELIST_DELAY_MS)) {
      try {
        const list = await this.request("GET", path);
        for (const object of list.items) onEvent(object, false);
        const events = await this.#send("GET", `${path}?watch=1&resourceVersion=${list.metadata.resourceVersion}`);
        for await (const line of createInterface({ input: events })) {
          const { type, object } = JSON.parse(line);
          if (type !== "ERROR") onEvent(object, type === "DELETED");
        }
      } catch (error) {
        console.error(`Watch of ${path} failed, relisting: ${error}`);
      }
    }
  }

  #send(method: string, path: string, body?: unknown, headers: Record<string, string> = {}): Promise<IncomingMessage> {
    const { server, unauditedToken } = this.#access;
    const content = body === undefined ? "" : JSON.stringify(body);
    const allHeaders = {
      authorization: `Bearer ${unauditedToken}`,
      "content-type": "application/json",
      "content-length": Buffer.byteLength(content),
      "user-agent": "sandbox",
      ...headers,
    };
    return new Promise((resolve, reject) => {
      request(server + path, { method, agent: this.#agent, headers: allHeaders }, resolve)
        .on("error", reject)
        .end(content);
    });
  }
}
