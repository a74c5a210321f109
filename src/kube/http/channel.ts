import { Agent, type IncomingMessage, type OutgoingHttpHeaders, request } from "node:http";
import { type ClientHttp2Session, type ClientHttp2Stream, connect, constants } from "node:http2";
import type { Socket } from "node:net";
import { ProviderError } from "../../util/provider-error.ts";
import { type HttpResponse, RequestInterruptedError } from "./response.ts";

interface HttpRequest {
  method: string;
  /** Includes the server's path prefix and the query string. */
  path: string;
  headers: OutgoingHttpHeaders;
  body: Buffer | undefined;
  signal: AbortSignal;
}

/** One HTTP/2 connection, or a pool of HTTP/1.1 connections. */
export interface Channel {
  readonly isOpen: boolean;
  readonly hasCapacity: boolean;
  send(request: HttpRequest): Promise<HttpResponse>;
  /** Closes the channel after in-flight requests have finished. */
  close(): void;
}

/** A connection attempt failed for a reason that may be transient. `cause` is thrown if the retries time out. */
export class RetryableDialError extends Error {}

/** HTTP/1.1 has no ping. The API server times out a request after 60 s, and sends a watch bookmark every 60 s. */
const IDLE_TIMEOUT_MS = 75_000;
/** The default flow-control windows would cost a round trip for each 64 kB of a large response. */
const STREAM_WINDOW_BYTES = 4 * 2 ** 20;
const CONNECTION_WINDOW_BYTES = 16 * 2 ** 20;
/** The minimum that RFC 9113 recommends. It applies until the server's SETTINGS frame arrives. */
const DEFAULT_STREAM_LIMIT = 100;
/** A busy connection that receives no data is pinged after one interval, and destroyed after `MAX_IDLE_INTERVALS`. */
const PING_INTERVAL_MS = 3000;
const MAX_IDLE_INTERVALS = 4;

export class Http2Channel implements Channel {
  readonly #session: ClientHttp2Session;
  #streamLimit = DEFAULT_STREAM_LIMIT;
  #streamCount = 0;
  #sessionError: unknown;

  constructor(origin: string, socket: Socket) {
    this.#session = connect(origin, {
      createConnection: () => socket,
      settings: { initialWindowSize: STREAM_WINDOW_BYTES, enablePush: false },
      // In megabytes. With the default of 10, Node resets streams when a dozen large objects are sent at once.
      maxSessionMemory: 1024,
    })
      .on("connect", (session) => session.destroyed || session.setLocalWindowSize(CONNECTION_WINDOW_BYTES))
      .on("remoteSettings", ({ maxConcurrentStreams }) => {
        this.#streamLimit = maxConcurrentStreams || DEFAULT_STREAM_LIMIT;
      })
      .on("error", (error) => {
        this.#sessionError = error;
      });
    this.#session.unref();
    this.#startHealthCheck(socket);
  }

  get isOpen(): boolean {
    return !this.#session.closed && !this.#session.destroyed;
  }

  /** A request beyond the server's stream limit would be queued, possibly behind long-running watches. */
  get hasCapacity(): boolean {
    return this.#streamCount < this.#streamLimit;
  }

  send({ method, path, headers, body, signal }: HttpRequest): Promise<HttpResponse> {
    const requestHeaders = { ":method": method, ":path": path, ...headers };
    const stream = this.#session.request(requestHeaders, { endStream: body === undefined, signal });
    if (this.#streamCount++ === 0) this.#session.ref();
    if (body) stream.end(body);
    return new Promise((resolve, reject) => {
      const onInterrupted = (error?: unknown): void => reject(this.#createInterruptedError(stream, error));
      stream
        .on("response", (headers) => {
          stream.off("close", onInterrupted);
          resolve({ statusCode: headers[":status"] ?? 0, headers, body: this.#readBody(stream) });
        })
        .on("error", onInterrupted)
        .on("close", onInterrupted)
        .on("close", () => {
          if (--this.#streamCount === 0) this.#session.unref();
        });
    });
  }

  close(): void {
    this.#session.close();
  }

  async *#readBody(stream: ClientHttp2Stream): AsyncIterable<Buffer> {
    try {
      yield* stream;
    } catch (error) {
      throw this.#createInterruptedError(stream, error);
    }
    // If the connection closes, the stream ends without an error, and only `rstCode` shows the truncation.
    if (stream.rstCode) throw this.#createInterruptedError(stream);
  }

  #createInterruptedError(stream: ClientHttp2Stream, error?: unknown): RequestInterruptedError {
    // The server has not processed a stream beyond its limit, or beyond the last stream ID of its GOAWAY.
    const isRefused = stream.rstCode === constants.NGHTTP2_REFUSED_STREAM;
    return new RequestInterruptedError(this.#sessionError ?? error ?? "the connection was reset", !isRefused);
  }

  /** Counts intervals instead of elapsed time, so that a busy or suspended process does not cause a false timeout. */
  #startHealthCheck(socket: Socket): void {
    let lastBytesRead = 0;
    let idleIntervals = 0;
    const timer = setInterval(() => {
      if (this.#session.destroyed) return;
      idleIntervals = this.#streamCount > 0 && socket.bytesRead === lastBytesRead ? idleIntervals + 1 : 0;
      lastBytesRead = socket.bytesRead;
      if (idleIntervals === 1) this.#session.ping(() => {});
      if (idleIntervals < MAX_IDLE_INTERVALS) return;
      this.#session.destroy(new Error("the connection stopped responding"));
      socket.destroy();
    }, PING_INTERVAL_MS).unref();
    this.#session.on("close", () => clearInterval(timer));
  }
}

/** A pool with one connection per in-flight request, for plain HTTP and for gateways without HTTP/2. */
export class Http1Channel implements Channel {
  isOpen = true;
  readonly hasCapacity = true;
  readonly #host: string;
  readonly #agent = new Agent({ keepAlive: true });

  /** `initialSocket` is the connection on which the server negotiated HTTP/1.1. */
  constructor(origin: string, initialSocket: Socket, dial: () => Promise<Socket>) {
    this.#host = new URL(origin).host;
    const unusedSockets = [initialSocket.unref().on("error", () => {})];
    const createConnection = (_options: unknown, callback: (error: unknown, socket?: Socket) => void): void => {
      const socket = unusedSockets.pop();
      if (socket?.writable) callback(null, socket.ref());
      else dial().then((newSocket) => callback(null, newSocket), callback);
    };
    Object.assign(this.#agent, { createConnection });
  }

  send({ method, path, headers, body, signal }: HttpRequest): Promise<HttpResponse> {
    return new Promise((resolve, reject) => {
      const options = { agent: this.#agent, method, path, signal, timeout: IDLE_TIMEOUT_MS };
      const clientRequest = request({ ...options, headers: { host: this.#host, ...headers } });
      clientRequest
        .on("response", (response) =>
          resolve({ statusCode: response.statusCode ?? 0, headers: response.headers, body: readBody(response) }),
        )
        .on("timeout", () => clientRequest.destroy(new Error("the connection stopped responding")))
        .on("error", (error) => {
          const isDialError = error instanceof RetryableDialError || error instanceof ProviderError;
          reject(isDialError ? error : new RequestInterruptedError(error));
        })
        .end(body);
    });
  }

  close(): void {
    this.isOpen = false;
    this.#agent.maxFreeSockets = 0;
    for (const socket of Object.values(this.#agent.freeSockets).flat()) socket?.destroy();
  }
}

async function* readBody(response: IncomingMessage): AsyncIterable<Buffer> {
  try {
    yield* response;
  } catch (error) {
    throw new RequestInterruptedError(error);
  }
}
