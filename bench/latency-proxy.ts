// Usage: node latency-proxy.ts PORT ROUND_TRIP_MS
// A TCP proxy that adds latency to a loopback port, and prints its own port. It is a separate process because the
// Pulumi program blocks the benchmark's event loop.
import { connect, createServer, type Socket } from "node:net";
import { setTimeout as sleep } from "node:timers/promises";
import { listenOnLoopback } from "../sandbox/ports.ts";

const [port, roundTripMs] = process.argv.slice(2).map(Number) as [number, number];

/** Forwards data after half a round trip. Timers of equal duration fire in order, so chunks are not reordered. */
function forwardWithDelay(from: Socket, to: Socket): void {
  const runAfterDelay = (action: () => void) => setTimeout(action, roundTripMs / 2);
  from.on("data", (chunk) => runAfterDelay(() => to.write(chunk)));
  from.on("close", () => runAfterDelay(() => to.end()));
  from.on("error", () => from.destroy());
}

const server = createServer({ noDelay: true, pauseOnConnect: true }, async (client) => {
  // Simulates the TCP handshake.
  await sleep(roundTripMs);
  const upstream = connect({ host: "127.0.0.1", port, noDelay: true });
  forwardWithDelay(client.resume(), upstream);
  forwardWithDelay(upstream, client);
});
console.log(await listenOnLoopback(server));
