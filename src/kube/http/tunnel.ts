import { once } from "node:events";
import { type IncomingMessage, request } from "node:http";
import type { Socket } from "node:net";
import { unescape as percentDecode } from "node:querystring";
import { SocksClient } from "socks";
import { createConnectionError } from "../errors.ts";
import { getHost, getPort } from "./proxy.ts";

/** The proxy responded that it cannot connect to the API server. */
export class ProxyUpstreamError extends Error {}

const CHECK_CREDENTIALS_HINT =
  "Check the user name and password in the proxy's URL; special characters are percent-encoded.";

/** Opens a tunnel to `server` over `socket`, which is connected to `proxy`, with SOCKS or HTTP CONNECT. */
export async function openTunnel(socket: Socket, proxy: URL, server: URL): Promise<void> {
  if (proxy.protocol.startsWith("socks")) return openSocksTunnel(socket, proxy, server);
  const target = `${server.hostname}:${getPort(server)}`;
  const credentials = Buffer.from(`${percentDecode(proxy.username)}:${percentDecode(proxy.password)}`).toBase64();
  const headers = { host: target, ...(proxy.username && { "proxy-authorization": `Basic ${credentials}` }) };
  const connectRequest = request({ method: "CONNECT", path: target, headers, createConnection: () => socket });
  connectRequest.removeHeader("connection");
  const [{ statusCode = 0, statusMessage }] = (await once(connectRequest.end(), "connect")) as [IncomingMessage];
  if (statusCode === 200) return;
  const summary = `the proxy ${proxy.host} returned ${statusCode} ${statusMessage}`;
  if (statusCode >= 500) throw new ProxyUpstreamError(summary);
  const hint =
    statusCode === 407 ? CHECK_CREDENTIALS_HINT : "Have the proxy allow this address, or list it in NO_PROXY.";
  throw createConnectionError(`${summary} for CONNECT ${target}.`, hint);
}

async function openSocksTunnel(socket: Socket, proxy: URL, server: URL): Promise<void> {
  const credentials = { userId: percentDecode(proxy.username), password: percentDecode(proxy.password) };
  await SocksClient.createConnection({
    command: "connect",
    existing_socket: socket,
    proxy: { type: 5, host: getHost(proxy), port: getPort(proxy), ...credentials },
    destination: { host: getHost(server), port: getPort(server) },
  }).catch(({ message }: Error) => {
    // The library's error is not kept as the cause, since it contains the password.
    const summary = `the proxy ${proxy.host} returned "${message}"`;
    if (/auth|NotAllowed/i.test(message)) throw createConnectionError(`${summary}.`, CHECK_CREDENTIALS_HINT);
    throw /rejected connection/.test(message) ? new ProxyUpstreamError(summary) : new Error(message);
  });
}
