// Helpers for the tests of release archives.
import { createReadStream, existsSync, mkdirSync, statSync, symlinkSync } from "node:fs";
import { createServer } from "node:http";
import { basename, join } from "node:path";
import which from "which";
import { listenOnLoopback } from "../../sandbox/ports.ts";

/** The system programs that a pin's launcher needs, besides curl or wget. */
export const LAUNCHER_PROGRAMS = ["uname", "mkdir", "mktemp", "cp", "mv", "rm", "tar", "gzip", "shasum", "sha256sum"];

/** Serves each file in `directory` on loopback, under any path that ends with its name. `requests` lists the paths. */
export async function serveDirectory(directory: string) {
  const requests: string[] = [];
  const server = createServer(({ url = "" }, response) => {
    requests.push(url);
    const file = join(directory, basename(url));
    if (!existsSync(file)) return void response.writeHead(404).end();
    // Pulumi rejects a download without a Content-Length.
    createReadStream(file).pipe(response.writeHead(200, { "content-length": statSync(file).size }));
  });
  const url = `http://127.0.0.1:${await listenOnLoopback(server)}`;
  server.unref();
  return { url, requests };
}

/** Creates `directory` with a link to each of `programs` (names or paths) that exists, for use as the whole PATH. */
export function createPathDirectory(directory: string, programs: string[]): string {
  mkdirSync(directory, { recursive: true });
  for (const path of programs.flatMap((program) => which.sync(program, { nothrow: true }) ?? [])) {
    symlinkSync(path, join(directory, basename(path)));
  }
  return directory;
}
