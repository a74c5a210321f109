import { mkdirSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { delimiter, join } from "node:path";
import type { TestContext } from "node:test";
import { createTemporaryDirectory } from "../../sandbox/processes.ts";
import { resolveTool } from "../../sandbox/toolchain.ts";
import { helm3, helm4 } from "../../sandbox/tools.ts";

const originalEnv = { ...process.env };

/** Gives this process a `helm` that logs its arguments, and a temporary HOME and TMPDIR, until the test ends. */
export async function useHelm(context: TestContext, version: 3 | 4) {
  const helmPath = await resolveTool(version === 3 ? helm3 : helm4);
  const directory = createTemporaryDirectory("evenkeel-helm-");
  const [bin, home, tmp, log] = ["bin", "home", "tmp", "commands"].map((name) => join(directory, name));
  for (const path of [bin, home, tmp]) mkdirSync(path);
  writeFileSync(log, "");
  writeFileSync(join(bin, "helm"), `#!/bin/sh\necho "$*" >> '${log}'\nexec '${helmPath}' "$@"\n`, { mode: 0o755 });
  const isolatedEnv = { PATH: bin + delimiter + originalEnv.PATH, HOME: home, TMPDIR: tmp };
  const setEnvironment = (env: NodeJS.ProcessEnv) => {
    for (const name of Object.keys(process.env)) delete process.env[name];
    Object.assign(process.env, env);
  };
  setEnvironment(isolatedEnv);
  context.after(() => {
    setEnvironment(originalEnv);
    rmSync(directory, { recursive: true, force: true });
  });
  return {
    directory,
    /** The context argument for the functions under test. */
    context: { settings: {}, signal: context.signal },
    /** Returns the arguments of each `helm` process so far. */
    commands: () => readFileSync(log, "utf8").split("\n").filter(Boolean),
    /** Returns the concatenated content of all files in HOME and TMPDIR. */
    readRemainingFiles: () =>
      [home, tmp]
        .flatMap((path) => readdirSync(path, { recursive: true, withFileTypes: true }))
        .filter((entry) => entry.isFile())
        .map((entry) => readFileSync(join(entry.parentPath, entry.name), "latin1"))
        .join("\n"),
  };
}
