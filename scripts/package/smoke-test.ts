// node scripts/package/smoke-test.ts [DIRECTORY]
// Tests this platform's archive in DIRECTORY, by default release/. It needs neither Pulumi nor a cluster, so that it
// runs on every platform.
import assert from "node:assert/strict";
import { mkdir, mkdtempDisposable, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { extract } from "tar";
import { getArchiveName, getCurrentPlatform } from "../../src/cli/install/release-files.ts";
import { getPluginPath, PACKAGE_VERSION } from "../../src/cli/package-info.ts";
import { BUNDLED_PROGRAMS_DIRECTORY, PACKAGE_ROOT } from "../../src/system/installation.ts";
import { runProcess } from "../../src/system/subprocess.ts";
import { startAndStopPlugin } from "./executable.ts";

const releaseDirectory = resolve(process.argv[2] ?? join(PACKAGE_ROOT, "release"));
await using directory = await mkdtempDisposable(join(tmpdir(), "evenkeel smoke test "));
const [installation, project] = [join(directory.path, "installation"), join(directory.path, "project")];
for (const path of [installation, project]) await mkdir(path);
const env = {
  ...process.env,
  PULUMI_HOME: join(directory.path, "home"),
  EVENKEEL_CACHE_DIR: join(directory.path, "cache"),
};

async function runCommand(program: string, ...args: string[]): Promise<string> {
  const { exitCode, stdout, stderr } = await runProcess(program, args, { cwd: project, env });
  assert.equal(exitCode, 0, `${program} ${args.join(" ")} failed:\n${stdout}${stderr}`);
  return stdout.trim();
}

await extract({
  file: join(releaseDirectory, getArchiveName(PACKAGE_VERSION, getCurrentPlatform())),
  cwd: installation,
});
await startAndStopPlugin(getPluginPath(installation), env);
assert.match(await runCommand(join(installation, BUNDLED_PROGRAMS_DIRECTORY, "kustomize"), "version"), /^v5\./);

const evenkeel = join(installation, "bin", "evenkeel");
const chart = join(PACKAGE_ROOT, "examples/release/chart");
assert.match(await runCommand(evenkeel, "check", "--offline", chart), /Checked 1 object offline: 0 errors/);

await writeFile(join(project, "Pulumi.yaml"), "name: smoke-test\nruntime: yaml\n");
await runCommand(evenkeel, "install", "--from", releaseDirectory);
assert.equal(await runCommand(getPluginPath(join(project, ".evenkeel")), "evenkeel", "--version"), PACKAGE_VERSION);
console.log(`The archive for ${getCurrentPlatform()} works.`);
