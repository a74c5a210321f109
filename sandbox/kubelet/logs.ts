import { rmSync } from "node:fs";
import { createServer as createProxy } from "node:http";
import { createServer } from "node:https";
import { type Access, getEgressSocketPath } from "../access.ts";
import type { ApiClient } from "../api.ts";
import { getSimulation, KUBELET_PORT } from "./pods.ts";

/**
 * Listens on the API server's egress socket, and serves container logs on CONNECT tunnels to the kubelet's port.
 * Returns 503 for any other destination, such as a webhook's Service.
 */
export function serveLogs(api: ApiClient, access: Access): void {
  const kubelet = createServer(access.serverCertificate, async (request, response) => {
    const [, namespace, name, container = ""] = /^\/containerLogs\/(.+?)\/(.+?)\/([^?]+)/.exec(request.url ?? "") ?? [];
    const pod = await api.request("GET", `/api/v1/namespaces/${namespace}/pods/${name}`).catch(() => undefined);
    const log = pod && getSimulation(pod).containers.get(container)?.log;
    response.writeHead(log ? 200 : 400).end(log ?? `container "${container}" is waiting to start`);
  });
  const socketPath = getEgressSocketPath(access.directory);
  rmSync(socketPath, { force: true });
  createProxy()
    .on("connect", (request, socket) => {
      socket.on("error", () => socket.destroy());
      if (request.url !== `127.0.0.1:${KUBELET_PORT}`)
        return void socket.end("HTTP/1.1 503 Service Unavailable\r\n\r\n");
      socket.write("HTTP/1.1 200 OK\r\n\r\n");
      kubelet.emit("connection", socket);
    })
    .listen(socketPath);
}
