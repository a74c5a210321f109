import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, mkdirSync, readdirSync, rmSync, utimesSync } from "node:fs";
import { basename, join } from "node:path";
import { test } from "node:test";
import { createTemporaryDirectory } from "../../../sandbox/processes.ts";
import { waitUntil } from "../../../sandbox/wait-until.ts";

const PROGRAM = `
import { withTemporaryDirectory } from "${new URL("../../../src/system/temporary-directory.ts", import.meta.url)}";
await withTemporaryDirectory(async (path) => {
  process.stdout.write(path);
  await process.stdin.toArray();
});`;

/** Starts a process that uses a temporary directory until its standard input ends. */
async function startOwner(t, parentDirectory) {
  const env = { ...process.env, TMPDIR: parentDirectory };
  const child = spawn(process.execPath, ["--input-type=module", "--eval", PROGRAM], { env, detached: true });
  t.after(() => child.stdin.end());
  const [path] = await once(child.stdout, "data");
  return { child, path: String(path) };
}

async function stopOwner({ child }) {
  child.stdin.end();
  await once(child, "exit");
}

function createParentDirectory(t) {
  const directory = createTemporaryDirectory("evenkeel-test 'quoted' *");
  t.after(() => rmSync(directory, { recursive: true, force: true }));
  return directory;
}

test("SIGKILL to the process group deletes that process's temporary directories and no others", async (t) => {
  const parentDirectory = createParentDirectory(t);
  const [killed, running] = await Promise.all([startOwner(t, parentDirectory), startOwner(t, parentDirectory)]);
  process.kill(-killed.child.pid, "SIGKILL");
  await waitUntil("the deletion", () => !existsSync(killed.path), 10_000);
  mkdirSync(killed.path);
  await waitUntil("the deletion of a recreated directory", () => !existsSync(killed.path), 20_000);
  assert.ok(existsSync(running.path));
});

test("a process deletes the directories of dead processes, and old ones from other hosts", async (t) => {
  const parentDirectory = createParentDirectory(t);
  const exited = await startOwner(t, parentDirectory);
  await stopOwner(exited);
  const [, hostId] = basename(exited.path).split("-");
  const retained = [
    `evenkeel-${hostId}-${process.pid}-00000000-active`,
    "evenkeel-00000000-1-00000000-recent",
    "other",
  ];
  const stale = [`evenkeel-${hostId}-${exited.child.pid}-00000000-exited`, "evenkeel-00000000-1-00000000-oldest"];
  for (const name of [...retained, ...stale]) mkdirSync(join(parentDirectory, name));
  for (const name of [retained[0], retained[2], stale[1]]) utimesSync(join(parentDirectory, name), 0, 0);

  await stopOwner(await startOwner(t, parentDirectory));
  assert.deepEqual(readdirSync(parentDirectory).sort(), retained.sort());
});
