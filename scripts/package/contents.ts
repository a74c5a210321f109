import { chmod, copyFile, mkdir, readFile, writeFile } from "node:fs/promises";
import { basename, join } from "node:path";
import { helm3, kustomize, readProgramNotices } from "../../sandbox/bundled-programs.ts";
import { resolveTool } from "../../sandbox/toolchain.ts";
import { PACKAGE_VERSION, PLUGIN_EXECUTABLE } from "../../src/cli/package-info.ts";
import {
  BUNDLED_PROGRAMS_DIRECTORY,
  DIST_DIRECTORY,
  NOTICES_FILE,
  PACKAGE_ROOT,
  toExecutableName,
} from "../../src/system/installation.ts";
import { joinNotices } from "../license-notices.ts";
import { buildExecutable, warmCodeCache } from "./executable.ts";
import { readNodeLicense } from "./node-license.ts";

/**
 * The `evenkeel` command has its own directory, because a plugin on PATH would switch every project. It is a script,
 * because a link in an archive is not portable.
 */
const COMMAND_SCRIPT =
  process.platform === "win32"
    ? { name: "evenkeel.cmd", text: `@"%~dp0..\\${PLUGIN_EXECUTABLE}.exe" evenkeel %*\r\n` }
    : {
        name: "evenkeel",
        text: `#!/bin/sh
script=$0
[ ! -L "$script" ] || script=$(readlink -f "$script")
case $script in */*) ;; *) script=./$script ;; esac
exec "\${script%/*}/../${PLUGIN_EXECUTABLE}" evenkeel "$@"
`,
      };

/** Writes the files of a release archive to the empty `directory`. `evenkeel install` pins `downloadUrl` by default. */
export async function writeArchiveContents(directory: string, downloadUrl: string | undefined): Promise<void> {
  const programs = await Promise.all([helm3, kustomize].map(resolveTool));
  for (const name of ["bin", BUNDLED_PROGRAMS_DIRECTORY]) await mkdir(join(directory, name));
  for (const program of programs)
    await copyFile(program, join(directory, BUNDLED_PROGRAMS_DIRECTORY, basename(program)));
  await writeFile(join(directory, "bin", COMMAND_SCRIPT.name), COMMAND_SCRIPT.text);
  await chmod(join(directory, "bin", COMMAND_SCRIPT.name), 0o755);

  const manifest = { name: "evenkeel", version: PACKAGE_VERSION, private: true, downloadUrl };
  await writeFile(join(directory, "package.json"), `${JSON.stringify(manifest, undefined, 2)}\n`);
  await copyFile(join(PACKAGE_ROOT, "LICENSE"), join(directory, "LICENSE"));
  const notices = await Promise.all([
    readNodeLicense(),
    readFile(join(DIST_DIRECTORY, NOTICES_FILE), "utf8"),
    ...programs.map(readProgramNotices),
  ]);
  await writeFile(join(directory, NOTICES_FILE), joinNotices(notices));

  const executable = join(directory, toExecutableName(PLUGIN_EXECUTABLE));
  await buildExecutable(executable);
  await warmCodeCache(executable);
}
