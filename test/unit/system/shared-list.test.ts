import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempDisposableSync, readdirSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { test } from "node:test";

const PROGRAM = `
import { SharedList } from "${new URL("../../../src/system/shared-list.ts", import.meta.url)}";
const { createInterface } = await import("node:readline");
const lists = new Map();
for await (const line of createInterface({ input: process.stdin })) {
  const [name, method, item] = JSON.parse(line);
  try {
    console.log(JSON.stringify(lists.getOrInsert(name, new SharedList(name))[method](item) ?? null));
  } catch ({ code, hint }) {
    console.log(JSON.stringify({ code, hint }));
  }
}`;

function createDirectory(t) {
  const { path, remove } = mkdtempDisposableSync(join(tmpdir(), "evenkeel-test-"));
  t.after(() => remove());
  return path;
}

/** Starts a process with `engineAddress` as its last argument. `call` runs a method of its list `name`. */
function startProvider(t, directory, engineAddress = "engine-1") {
  const env = { ...process.env, TMPDIR: directory };
  const child = spawn(process.execPath, ["--input-type=module", "--eval", PROGRAM, engineAddress], { env });
  t.after(() => child.stdin.end());
  const lines = createInterface({ input: child.stdout })[Symbol.asyncIterator]();
  return {
    async call(name, method, item) {
      child.stdin.write(`${JSON.stringify([name, method, item])}\n`);
      return JSON.parse((await lines.next()).value);
    },
    async stop() {
      child.stdin.end();
      await once(child, "exit");
    },
  };
}

test("other processes of the run read the items after publish, including those added later", async (t) => {
  const directory = createDirectory(t);
  const [writer, reader] = [startProvider(t, directory), startProvider(t, directory)];
  await writer.call("list", "add", { id: 1 });
  assert.deepEqual(await reader.call("list", "readOthers"), []);
  assert.deepEqual(readdirSync(directory), []);

  await writer.call("list", "publish");
  assert.deepEqual(await reader.call("list", "readOthers"), [{ id: 1 }]);
  await writer.call("list", "add", { id: 2 });
  assert.deepEqual(await reader.call("list", "readOthers"), [{ id: 1 }, { id: 2 }]);
});

test("readOthers excludes the process's own items, other lists and other runs", async (t) => {
  const directory = createDirectory(t);
  const writer = startProvider(t, directory);
  await writer.call("list", "add", 1);
  await writer.call("list", "publish");
  assert.deepEqual(await writer.call("list", "readOthers"), []);
  assert.deepEqual(await startProvider(t, directory).call("other", "readOthers"), []);
  assert.deepEqual(await startProvider(t, directory, "engine-2").call("list", "readOthers"), []);
});

test("each process removes its file on exit, and the last one removes the directory", async (t) => {
  const directory = createDirectory(t);
  const [first, second] = [startProvider(t, directory), startProvider(t, directory)];
  for (const provider of [first, second]) await provider.call("list", "publish");
  await first.call("list", "add", 1);
  await first.stop();
  assert.deepEqual(await second.call("list", "readOthers"), []);
  assert.equal(readdirSync(directory).length, 1);
  await second.stop();
  assert.deepEqual(readdirSync(directory), []);
});

test("publish throws a FileSystemError if TMPDIR is not a directory", async (t) => {
  const file = join(createDirectory(t), "file");
  writeFileSync(file, "");
  const { code, hint } = await startProvider(t, file).call("list", "publish");
  assert.equal(code, "FileSystemError");
  assert.match(hint, /TMPDIR/);
});
