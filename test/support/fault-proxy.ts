import { once } from "node:events";
import type { IncomingHttpHeaders } from "node:http";
import { createSecureServer, type Http2ServerRequest, type Http2ServerResponse, type Http2Session } from "node:http2";
import { Agent, createServer as createHttpsServer, request } from "node:https";
import { type AddressInfo, connect, createServer, type Server, type Socket } from "node:net";
import { buffer } from "node:stream/consumers";
import type { TLSSocket } from "node:tls";
import type { KubeconfigOptions } from "../../sandbox/access.ts";
import { listenOnLoopback } from "../../sandbox/ports.ts";
import type { Scenario } from "./scenario.ts";

export interface ProxyOptions {
  http1Only?: boolean;
  /** Such as `/k8s/clusters/c-1`. Any other path gets an HTML 404. */
  prefix?: string;
  /** Added in each direction. */
  latencyMs?: number;
  maxStreams?: number;
  /** Default: 127.0.0.1. */
  host?: "127.0.0.1" | "::1";
  /** Default: the scenario's cluster. */
  upstream?: Scenario["access"];
}

/** A request that the proxy received. */
export interface ProxiedRequest {
  method: string;
  /** With the query, without the prefix. */
  path: string;
  headers: IncomingHttpHeaders;
  isWatch: boolean;
  /** Neither a GET nor a dry run. */
  isWrite: boolean;
  /** The common name of the client's certificate. */
  certificate: string | undefined;
  timestampMs: number;
}

export interface StubResponse {
  status: number;
  headers?: Record<string, string>;
  /** An object is sent as JSON. */
  body?: string | object;
}

/**
 * - `cut-before`: the connection is closed before the API server receives the request.
 * - `cut-after`: the API server executes the request, and the connection is closed before the response.
 * - `cut-during`: the same, in the middle of the response body.
 * - `hang`: the connection stays open, and no response is sent.
 * - `hang-after`: the same, but the API server executes the request.
 */
export type Fault = "cut-before" | "cut-during" | "cut-after" | "hang" | "hang-after" | StubResponse;

/** A RegExp is matched against `METHOD path`. */
export type RequestMatcher = RegExp | ((request: ProxiedRequest) => unknown);

export interface Injection {
  hits: ProxiedRequest[];
  remove(): void;
}

export const HTML_404: StubResponse = {
  status: 404,
  headers: { "content-type": "text/html" },
  body: "<html><body><h1>404 Not Found</h1></body></html>",
};

/** Returns an error response whose body is a Kubernetes Status. */
export function buildStatusResponse(code: number, reason: string, headers: Record<string, string> = {}): StubResponse {
  const body = { kind: "Status", apiVersion: "v1", status: "Failure", code, reason, message: `injected ${reason}` };
  return { status: code, headers, body };
}

/** The response to a watch whose resourceVersion has expired. */
export const EXPIRED_WATCH: StubResponse = {
  status: 200,
  headers: { "content-type": "application/json" },
  body: `${JSON.stringify({ type: "ERROR", object: buildStatusResponse(410, "Expired").body })}\n`,
};

const HOP_BY_HOP_HEADER = /^(:|host$|connection$|keep-alive$|transfer-encoding$)/;
const omitHopByHopHeaders = (headers: IncomingHttpHeaders) =>
  Object.fromEntries(Object.entries(headers).filter(([name]) => !HOP_BY_HOP_HEADER.test(name)));

/** A fault-injecting reverse proxy for the sandbox. It terminates TLS, so clients authenticate by token. */
export class FaultProxy {
  readonly requests: ProxiedRequest[] = [];
  /** The number of connections accepted. */
  connectionCount = 0;
  readonly #t: Scenario;
  readonly #options: ProxyOptions;
  readonly #agent: Agent;
  /** Accepts client connections and relays their bytes to the HTTP server, unless they are stalled. */
  readonly #tcpRelay = createServer({ noDelay: true }, (socket) => this.#relayConnection(socket));
  readonly #server: Server;
  readonly #sockets = new Set<Socket>();
  readonly #stalledSockets = new WeakSet<Socket>();
  readonly #sessions = new Set<Http2Session>();
  readonly #rules = new Set<{ match: RequestMatcher; fault: Fault; times: number; hits: ProxiedRequest[] }>();
  #port = 0;

  static async start(t: Scenario, options: ProxyOptions = {}): Promise<FaultProxy> {
    const proxy = new FaultProxy(t, options);
    await listenOnLoopback(proxy.#server);
    await proxy.resume();
    t.after(() => {
      proxy.stop();
      proxy.#server.close();
      proxy.#agent.destroy();
    });
    return proxy;
  }

  private constructor(t: Scenario, options: ProxyOptions) {
    this.#t = t;
    this.#options = options;
    this.#agent = new Agent({ keepAlive: true, ca: (options.upstream ?? t.access).ca });
    const tls = { ...t.access.serverCertificate, requestCert: true, rejectUnauthorized: false, noDelay: true };
    const settings = { maxConcurrentStreams: options.maxStreams ?? 250 };
    this.#server = options.http1Only
      ? createHttpsServer(tls)
      : createSecureServer({ ...tls, settings, allowHTTP1: true, maxSessionMemory: 1024 });
    this.#server
      .on("session", (session) => this.#sessions.add(session.on("close", () => this.#sessions.delete(session))))
      .on("request", (incoming, response) => this.#handleRequest(incoming, response).catch(() => response.destroy()));
  }

  get url(): string {
    return `https://${this.#options.host === "::1" ? "[::1]" : "127.0.0.1"}:${this.#port}${this.#options.prefix ?? ""}`;
  }

  /** Returns the scenario's kubeconfig with this proxy as its server. */
  buildKubeconfig(options: KubeconfigOptions = {}): string {
    return this.#t.buildKubeconfig({ ...options, cluster: { server: this.url, ...options.cluster } });
  }

  /** Returns the environment that makes this proxy a stack's default cluster: `t.createStack({ env })`. */
  buildEnv(options?: KubeconfigOptions): { KUBECONFIG: string } {
    return { KUBECONFIG: this.#t.writeFile(`proxy-${this.#port}.json`, this.buildKubeconfig(options)) };
  }

  /** Injects `fault` into the next `times` requests that satisfy `match`. The earliest injection takes precedence. */
  inject(match: RequestMatcher, fault: Fault, times = 1): Injection {
    const rule = { match, fault, times, hits: [] };
    this.#rules.add(rule);
    return { hits: rule.hits, remove: () => void this.#rules.delete(rule) };
  }

  /** Closes every open connection. */
  dropConnections(): void {
    for (const socket of this.#sockets) socket.destroy();
  }

  /** Discards all further data on the open connections, without closing them. New connections work. */
  stallConnections(): void {
    for (const socket of this.#sockets) this.#stalledSockets.add(socket);
  }

  /** Sends GOAWAY, and lets running requests finish. */
  sendGoAway(): void {
    for (const session of this.#sessions) session.close();
  }

  /** Closes every connection, and refuses new ones until `resume`. */
  stop(): void {
    this.#tcpRelay.close();
    this.dropConnections();
  }

  async resume(): Promise<void> {
    await once(this.#tcpRelay.listen(this.#port, this.#options.host ?? "127.0.0.1"), "listening");
    this.#port = (this.#tcpRelay.address() as AddressInfo).port;
  }

  #relayConnection(client: Socket): void {
    this.connectionCount++;
    this.#sockets.add(client.on("close", () => this.#sockets.delete(client)));
    const backend = connect({ host: "127.0.0.1", port: (this.#server.address() as AddressInfo).port, noDelay: true });
    const { latencyMs } = this.#options;
    const runAfterLatency = (action: () => void) => (latencyMs ? setTimeout(action, latencyMs) : action());
    const relay = (from: Socket, to: Socket) =>
      from
        .on("data", (chunk) => this.#stalledSockets.has(client) || runAfterLatency(() => to.write(chunk)))
        .on("close", () => runAfterLatency(() => to.end()))
        .on("error", () => {});
    relay(client, backend);
    relay(backend, client);
  }

  async #handleRequest(incoming: Http2ServerRequest, response: Http2ServerResponse): Promise<void> {
    const { prefix = "", upstream = this.#t.access } = this.#options;
    if (!incoming.url.startsWith(`${prefix}/`)) return sendStubResponse(response, HTML_404);
    const { method, headers } = incoming;
    const path = incoming.url.slice(prefix.length);
    const certificate = (incoming.socket as TLSSocket).getPeerCertificate().subject?.CN as string | undefined;
    const isWatch = /[?&]watch=(true|1)/.test(path);
    const isWrite = method !== "GET" && !/[?&]dryRun=/.test(path);
    const body = await buffer(incoming);
    const fault = this.#findFault({ method, path, headers, isWatch, isWrite, certificate, timestampMs: Date.now() });
    if (fault === "hang") return;
    if (fault === "cut-before") return this.dropConnections();
    if (typeof fault === "object") return sendStubResponse(response, fault);

    const length = { "content-length": body.length };
    const upstreamRequest = request(upstream.server + path, {
      method,
      headers: { ...omitHopByHopHeaders(headers), ...length },
      agent: this.#agent,
    });
    if (isWatch) response.on("close", () => upstreamRequest.destroy());
    const [upstreamResponse] = await once(upstreamRequest.on("error", () => {}).end(body), "response");
    upstreamResponse.on("error", () => response.destroy());
    if (!fault) {
      response.writeHead(upstreamResponse.statusCode, omitHopByHopHeaders(upstreamResponse.headers));
      if (this.#options.http1Only) (response as unknown as { flushHeaders(): void }).flushHeaders();
      return void upstreamResponse.pipe(response);
    }
    if (fault === "hang-after") return void upstreamResponse.resume();
    const [firstChunk] = await once(upstreamResponse, "data");
    if (fault === "cut-after") return this.dropConnections();
    response.writeHead(upstreamResponse.statusCode, { "content-type": "application/json" });
    response.write(firstChunk.subarray(0, firstChunk.length >> 1), () => setTimeout(() => this.dropConnections(), 20));
  }

  #findFault(proxied: ProxiedRequest): Fault | undefined {
    this.requests.push(proxied);
    const rule = [...this.#rules].find(
      ({ match, times, hits }) =>
        hits.length < times &&
        (match instanceof RegExp ? match.test(`${proxied.method} ${proxied.path}`) : match(proxied)),
    );
    rule?.hits.push(proxied);
    return rule?.fault;
  }
}

function sendStubResponse(response: Http2ServerResponse, { status, headers, body = "" }: StubResponse): void {
  const isString = typeof body === "string";
  response.writeHead(status, { "content-type": isString ? "text/plain" : "application/json", ...headers });
  response.end(isString ? body : JSON.stringify(body));
}
