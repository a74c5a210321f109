import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, globSync, statSync } from "node:fs";
import { mkdtempDisposable, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { dirname, join, sep } from "node:path";
import { DIST_DIRECTORY, NOTICES_FILE } from "../../src/system/installation.ts";

const ENTRY_POINT = "start-executable.cjs";
const UNEMBEDDED_FILES = ["cache", ENTRY_POINT, "start.cjs", NOTICES_FILE];

/** Writes a copy of this Node to `output`, with the bundles and every other file in dist/ embedded as assets. */
export async function buildExecutable(output: string): Promise<void> {
  const assets = globSync("**", { cwd: DIST_DIRECTORY })
    .filter((name) => !UNEMBEDDED_FILES.includes(name.split(sep)[0] ?? ""))
    .filter((name) => statSync(join(DIST_DIRECTORY, name)).isFile())
    .map((name) => [name.replaceAll(sep, "/"), join(DIST_DIRECTORY, name)]);
  const config = {
    // A relative path, because the executable records it.
    main: ENTRY_POINT,
    output,
    assets: Object.fromEntries(assets),
    useCodeCache: true,
    disableExperimentalSEAWarning: true,
    // NODE_OPTIONS is meant for the user's program, and may preload its TypeScript loader or limit its heap.
    execArgvExtension: "none",
  };
  await using directory = await mkdtempDisposable(join(tmpdir(), "evenkeel-sea-"));
  const configFile = join(directory.path, "config.json");
  await writeFile(configFile, JSON.stringify(config));
  execFileSync(process.execPath, ["--build-sea", configFile], { cwd: DIST_DIRECTORY });
  // The injection invalidates Node's signature, and macOS runs no unsigned arm64 code.
  if (process.platform === "darwin") execFileSync("codesign", ["--force", "--sign", "-", output]);
}

/** Starts the plugin `executable` without an engine, and stops it once it prints its port. */
export async function startAndStopPlugin(executable: string, env = process.env): Promise<void> {
  const child = spawn(executable, [], { env, stdio: ["ignore", "pipe", "inherit"] });
  const closed = once(child, "close");
  const [output] = await Promise.race([once(child.stdout, "data"), closed]);
  child.kill();
  await closed;
  if (!/^\d+\n$/.test(String(output))) throw new Error(`${executable} printed no port.`);
}

/** Makes `executable` save its code cache beside itself, so that its first start on a user's machine is fast. */
export async function warmCodeCache(executable: string): Promise<void> {
  // With a valid cache in the user's Pulumi home, the plugin would write none.
  await using home = await mkdtempDisposable(join(tmpdir(), "evenkeel-home-"));
  await startAndStopPlugin(executable, { ...process.env, PULUMI_HOME: home.path });
  const cacheDirectory = join(dirname(executable), "dist", "cache");
  if (!existsSync(cacheDirectory)) throw new Error(`${executable} wrote no code cache to ${cacheDirectory}.`);
}
