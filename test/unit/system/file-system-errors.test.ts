import assert from "node:assert/strict";
import { readFile } from "node:fs/promises";
import { join } from "node:path";
import { test } from "node:test";
import { createTemporaryDirectory, runProcess } from "../../../sandbox/processes.ts";
import { formatError } from "../../../src/pulumi/server.ts";

test("a write to a full temporary directory fails with the directory's path", async () => {
  const directory = createTemporaryDirectory("evenkeel-full-");
  const moduleUrl = import.meta.resolve("../../../src/helm/chart-files.ts");
  const script = `const { withChartDirectory } = await import(${JSON.stringify(moduleUrl)});
    const files = new Map([["Chart.yaml", Buffer.from("name: web")]]);
    await withChartDirectory(files, async () => {}).catch((error) => console.log(error.code, error.message));`;
  // With a file size limit of 0, every write fails without a path in its error, as on a full disk.
  const args = ["-c", 'ulimit -f 0; exec "$@"', "sh", process.execPath, "-e", script];
  const output = await runProcess("/bin/sh", args, { env: { ...process.env, TMPDIR: directory } });
  assert.ok(output.startsWith(`FileSystemError the temporary directory ${directory} cannot be written`), output);
});

test("any other failed file operation is reported with its path, and not as a bug", async () => {
  const path = join(import.meta.filename, "child");
  const message = formatError(await readFile(path).catch((error) => error));
  assert.ok(message.endsWith(`'${path}' [FileSystemError]`), message);
});
