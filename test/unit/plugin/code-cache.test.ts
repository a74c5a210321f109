import assert from "node:assert/strict";
import { chmodSync, mkdtempDisposableSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { test } from "node:test";
import { readCodeCache, writeCodeCache } from "../../../src/plugin/code-cache.ts";

const CACHE = { requestTypes: ["start"], code: Buffer.from("compiled\ncode") };
const createDirectory = () => mkdtempDisposableSync(join(tmpdir(), "evenkeel-test-"));

test("a corrupt or truncated cache is ignored, and the next write replaces it", () => {
  using directory = createDirectory();
  writeCodeCache([directory.path], CACHE);
  const file = join(directory.path, `${process.version}-${process.arch}`);
  const content = readFileSync(file, "utf8");
  for (const corruptContent of [content.replace("compiled", "compilex"), content.slice(0, -1), "{", ""]) {
    writeFileSync(file, corruptContent);
    assert.equal(readCodeCache([directory.path]), undefined);
    writeCodeCache([directory.path], CACHE);
    assert.deepEqual(readCodeCache([directory.path]), CACHE);
  }
});

test("the cache falls back to the next directory if the first cannot be created", () => {
  using root = createDirectory();
  writeFileSync(join(root.path, "file"), "");
  const directories = [join(root.path, "file", "cache"), join(root.path, "fallback")];
  writeCodeCache(directories, CACHE);
  assert.deepEqual(readCodeCache(directories), CACHE);
});

test("a directory that other users can write to is neither read nor written", () => {
  using populated = createDirectory();
  using empty = createDirectory();
  writeCodeCache([populated.path], CACHE);
  for (const { path } of [populated, empty]) chmodSync(path, 0o777);
  assert.equal(readCodeCache([populated.path]), undefined);
  writeCodeCache([empty.path], CACHE);
  assert.deepEqual(readdirSync(empty.path), []);
});
