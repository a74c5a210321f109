import { once } from "node:events";
import { createServer as createHttpServer } from "node:http";
import { createServer as createHttpsServer } from "node:https";
import { connect, createServer, type Server, type Socket } from "node:net";
import { listenOnLoopback } from "../../sandbox/ports.ts";
import type { Scenario } from "./scenario.ts";

/** A kubeconfig cluster whose host name does not resolve, so that only a tunnel can reach it. */
export const UNRESOLVABLE_CLUSTER = { server: "https://cluster.invalid:6443", "tls-server-name": "localhost" };

const USER = "deploy";
export const PROXY_PASSWORD = "p@ss:w/rd#100%";

export interface Tunnel {
  /** Includes the user name and the percent-encoded password. */
  url: string;
  /** The targets that clients requested, as `host:port`. */
  targets: string[];
}

/** Starts a proxy that requires a password, and forwards every target to the scenario's cluster. */
export async function startTunnel(t: Scenario, scheme: "http" | "https" | "socks5"): Promise<Tunnel> {
  const targets: string[] = [];
  const forward = (client: Socket, target: string) => {
    targets.push(target);
    const cluster = connect({ host: "127.0.0.1", port: Number(new URL(t.access.server).port), noDelay: true });
    client.on("close", () => cluster.destroy()).pipe(cluster);
    cluster.on("error", () => client.destroy()).pipe(client);
  };
  const server = scheme === "socks5" ? createSocksServer(forward) : createConnectServer(t, scheme, forward);
  const sockets: Socket[] = [];
  server.on("connection", (socket) => sockets.push(socket.on("error", () => {})));
  t.after(() => {
    server.close();
    for (const socket of sockets) socket.destroy();
  });
  return {
    url: `${scheme}://${USER}:${encodeURIComponent(PROXY_PASSWORD)}@127.0.0.1:${await listenOnLoopback(server)}`,
    targets,
  };
}

type Forward = (client: Socket, target: string) => void;

function createConnectServer(t: Scenario, scheme: string, forward: Forward): Server {
  const server: Server = scheme === "https" ? createHttpsServer(t.access.serverCertificate) : createHttpServer();
  return server.on("connect", ({ url, headers }, client: Socket) => {
    client.on("error", () => {});
    if (headers["proxy-authorization"] !== `Basic ${btoa(`${USER}:${PROXY_PASSWORD}`)}`) {
      client.end("HTTP/1.1 407 Proxy Authentication Required\r\n\r\n");
      return;
    }
    client.write("HTTP/1.1 200 OK\r\n\r\n");
    forward(client, url);
  });
}

/** Returns a SOCKS5 server (RFC 1928) with password authentication (RFC 1929), for domain name targets. */
function createSocksServer(forward: Forward): Server {
  const authRequest = Buffer.from([
    1,
    USER.length,
    ...Buffer.from(USER),
    PROXY_PASSWORD.length,
    ...Buffer.from(PROXY_PASSWORD),
  ]);
  const handshake = async (client: Socket) => {
    await once(client, "data");
    client.write(Buffer.from([5, 2]));
    if (!authRequest.equals((await once(client, "data"))[0])) return void client.end(Buffer.from([1, 1]));
    client.write(Buffer.from([1, 0]));
    const [connectRequest] = await once(client, "data");
    client.write(Buffer.from([5, 0, 0, 1, 0, 0, 0, 0, 0, 0]));
    forward(client, `${connectRequest.subarray(5, -2)}:${connectRequest.readUInt16BE(connectRequest.length - 2)}`);
  };
  return createServer((client) => handshake(client).catch(() => client.destroy()));
}
