import { once } from "node:events";
import { connect, isIP, type Socket } from "node:net";
import tls from "node:tls";
import { getSystemCertificates } from "../../system/certificates.ts";
import { raceAbortSignal } from "../../util/async.ts";
import { getErrorMessage, ProviderError } from "../../util/provider-error.ts";
import { createConnectionError, createUnreachableError } from "../errors.ts";
import type { ClientCertificate, Endpoint } from "../kubeconfig/entries.ts";
import { type Channel, Http1Channel, Http2Channel, RetryableDialError } from "./channel.ts";
import { getHost, getPort, selectProxy } from "./proxy.ts";
import { formatNetworkError, getErrorCode, RequestInterruptedError } from "./response.ts";

/** How long to retry before the first successful connection. It is short, so that a wrong address fails fast. */
const INITIAL_CONNECT_TIMEOUT_MS = 1000;
/** How long to retry after that: long enough for an API server to restart. */
const RECONNECT_TIMEOUT_MS = 30_000;
const DIAL_TIMEOUT_MS = 10_000;
const CHECK_PROXY_HINT = "Check the kubeconfig's proxy-url, or the environment variable HTTPS_PROXY.";
const TCP_OPTIONS = {
  noDelay: true,
  keepAlive: true,
  keepAliveInitialDelay: 15_000,
  // Node's default of 250 ms is too short for the first address of a distant server.
  autoSelectFamilyAttemptTimeout: 2000,
};

/** The connection pool for one server. It has one connection, unless that reaches its stream limit or uses HTTP/1.1. */
export class Transport {
  readonly #endpoint: Endpoint;
  readonly #dialTimeoutMs: number;
  #channels: Channel[] = [];
  #pendingOpen: Promise<void> | undefined;
  #certificate: ClientCertificate | undefined;
  #connectTimeoutMs = INITIAL_CONNECT_TIMEOUT_MS;
  /** When the current outage began. All requests share it, so that only the first ones wait for the timeout. */
  #outageStartMs: number | undefined;
  /** The last dial error. Later requests get it without dialing, for three times as long as that dial took. */
  #cachedFailure: { error: unknown; expiresAtMs: number } | undefined;

  constructor(endpoint: Endpoint, timeoutMs: number) {
    this.#endpoint = endpoint;
    this.#dialTimeoutMs = Math.min(DIAL_TIMEOUT_MS, timeoutMs);
  }

  /**
   * Calls `send` with a channel that has capacity and uses `certificate`. Throws `RetryableDialError` until the retries
   * time out, and then its `cause`.
   */
  async withChannel<T>(
    certificate: ClientCertificate | undefined,
    signal: AbortSignal | undefined,
    send: (channel: Channel) => Promise<T>,
  ): Promise<T> {
    // The client certificate of an open connection cannot change.
    if (certificate?.cert !== this.#certificate?.cert) {
      this.#certificate = certificate;
      for (const channel of this.#channels) channel.close();
    }
    for (let hasDialed = false; ; hasDialed = true) {
      this.#channels = this.#channels.filter((channel) => channel.isOpen);
      const channel = this.#channels.find((candidate) => candidate.hasCapacity);
      if (channel) return send(channel);
      if (hasDialed && this.#channels.length === 0) {
        throw new RequestInterruptedError("the connection was reset", false);
      }
      this.#pendingOpen ??= this.#openChannel().finally(() => {
        this.#pendingOpen = undefined;
      });
      await raceAbortSignal(this.#pendingOpen, signal);
    }
  }

  async #openChannel(): Promise<void> {
    const { origin } = new URL(this.#endpoint.server);
    const socket = await this.#dial(["h2", "http/1.1"]);
    if ((socket as tls.TLSSocket).alpnProtocol === "h2") {
      this.#channels.push(new Http2Channel(origin, socket));
    } else {
      this.#channels.push(new Http1Channel(origin, socket, () => this.#dial(["http/1.1"])));
    }
  }

  async #dial(protocols: string[]): Promise<Socket> {
    const startMs = performance.now();
    if (this.#cachedFailure && startMs < this.#cachedFailure.expiresAtMs) throw this.#cachedFailure.error;
    try {
      const socket = await dial(this.#endpoint, this.#certificate, protocols, this.#dialTimeoutMs);
      this.#connectTimeoutMs = RECONNECT_TIMEOUT_MS;
      this.#outageStartMs = undefined;
      return socket;
    } catch (error) {
      if (!(error instanceof RetryableDialError)) throw error;
      const nowMs = performance.now();
      this.#outageStartMs ??= startMs;
      if (nowMs - this.#outageStartMs < this.#connectTimeoutMs) throw error;
      this.#cachedFailure = { error: error.cause, expiresAtMs: nowMs + 3 * (nowMs - startMs) };
      throw error.cause;
    }
  }
}

/** Opens a verified connection that offers the ALPN `protocols`. Throws `RetryableDialError` if a retry may succeed. */
async function dial(
  endpoint: Endpoint,
  certificate: ClientCertificate | undefined,
  protocols: string[],
  timeoutMs: number,
): Promise<Socket> {
  const server = new URL(endpoint.server);
  const proxy = selectProxy(endpoint);
  const tunnel = proxy && (await import("./tunnel.ts"));
  const secureContext = server.protocol === "https:" ? createSecureContext(endpoint.ca, certificate) : undefined;

  let socket = connect({ host: getHost(proxy ?? server), port: getPort(proxy ?? server), ...TCP_OPTIONS });
  const timer = setTimeout(
    () => socket.destroy(new Error(`the connection timed out after ${timeoutMs / 1000} s`)),
    timeoutMs,
  );
  /** Set until the tunnel is open: a failure before that is the proxy's. */
  let pendingProxy = proxy;
  const startTls = async (name: string, options: tls.ConnectionOptions): Promise<void> => {
    const identity = { host: name, ...(!isIP(name) && { servername: name }) };
    socket = tls.connect({ socket, ...identity, rejectUnauthorized: !endpoint.insecure, ...options });
    await once(socket, "secureConnect");
  };
  try {
    await once(socket, "connect");
    if (proxy?.protocol === "https:") {
      // Go verifies a proxy against the cluster's CA, so kubeconfigs list the proxy's CA there too.
      await startTls(getHost(proxy), { secureContext: createSecureContext(endpoint.ca, undefined) });
    }
    if (proxy) await tunnel?.openTunnel(socket, proxy, server);
    pendingProxy = undefined;
    if (secureContext) {
      await startTls(endpoint.serverName ?? getHost(server), { secureContext, ALPNProtocols: protocols });
    }
    return socket;
  } catch (cause) {
    socket.destroy();
    if (cause instanceof ProviderError) throw cause;
    if (tunnel && cause instanceof tunnel.ProxyUpstreamError) pendingProxy = undefined;
    const peer = pendingProxy ? `the proxy ${pendingProxy.host}` : `the cluster at ${endpoint.server}`;
    if (isTlsError(cause) || (socket as tls.TLSSocket).authorizationError) throw createTlsError(peer, cause);
    const summary = `${peer} cannot be reached: ${formatNetworkError(cause)}.`;
    // A proxy failure is not `ClusterUnreachableError`, or `deleteUnreachable` would remove live resources from the
    // state.
    throw new RetryableDialError(summary, {
      cause: pendingProxy
        ? createConnectionError(summary, CHECK_PROXY_HINT, cause)
        : createUnreachableError(summary, cause),
    });
  } finally {
    clearTimeout(timer);
  }
}

function createSecureContext(ca: string | undefined, certificate: ClientCertificate | undefined): tls.SecureContext {
  try {
    const trustedCas = ca ?? getSystemCertificates();
    // As in Go, an intermediate CA is trusted without its root.
    return tls.createSecureContext({ ca: trustedCas, allowPartialTrustChain: true, ...certificate });
  } catch (cause) {
    throw new ProviderError(`the client certificate and its key cannot be used: ${getTlsReason(cause)}.`, {
      code: "InvalidKubeconfig",
      hint: "Check that they belong together, and that the key has no passphrase.",
      cause,
    });
  }
}

export function isTlsError(error: unknown): boolean {
  return /^ERR_(SSL|TLS)_/.test(getErrorCode(error));
}

/** Returns the error for a failed TLS handshake with `peer`, the API server or a proxy. */
export function createTlsError(peer: string, cause: unknown): ProviderError {
  const summary = `the TLS handshake with ${peer} failed: ${getTlsReason(cause)}.`;
  return createConnectionError(summary, getTlsHint(getErrorCode(cause)), cause);
}

function getTlsReason(error: unknown): string {
  return ((error as { reason?: string }).reason ?? getErrorMessage(error)).replace(/[.\s]+$/, "");
}

function getTlsHint(code: string): string {
  if (code === "ERR_TLS_CERT_ALTNAME_INVALID") return "Use a name that the certificate has, or set tls-server-name.";
  if (/WRONG_VERSION|PACKET_LENGTH/.test(code)) {
    return "Check the port and the scheme: the server does not use TLS on this port.";
  }
  if (code.includes("ALERT")) return "Check the client certificate in the kubeconfig.";
  return "Check the kubeconfig's certificate-authority; if the cluster was rebuilt, get a new kubeconfig.";
}
