import { randomInt } from "node:crypto";
import { once } from "node:events";
import { type AddressInfo, createServer, type Server } from "node:net";

/** Starts `server` on an ephemeral loopback port, and returns the port. */
export async function listenOnLoopback(server: Server): Promise<number> {
  await once(server.listen(0, "127.0.0.1"), "listening");
  return (server.address() as AddressInfo).port;
}

const allocatedPorts = new Set<number>();

/** Returns a free port below the ephemeral range, so that no other socket is assigned it while its server restarts. */
export async function findFreePort(): Promise<number> {
  for (;;) {
    const port = randomInt(12_000, 30_000);
    const isFree = await new Promise<boolean>((resolve) => {
      const server = createServer().on("error", () => resolve(false));
      server.listen(port, "127.0.0.1", () => server.close(() => resolve(true)));
    });
    if (isFree && !allocatedPorts.has(port)) {
      allocatedPorts.add(port);
      return port;
    }
  }
}
