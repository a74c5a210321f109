// Writes and removes the directories that `evenkeel install` owns: a copy of Evenkeel, or a pin.

import { existsSync, realpathSync } from "node:fs";
import { chmod, cp, mkdtempDisposable, rename, rm, writeFile } from "node:fs/promises";
import { basename, join } from "node:path";
import { BUNDLED_PROGRAMS_DIRECTORY, IS_STANDALONE, NOTICES_FILE, PACKAGE_ROOT } from "../../system/installation.ts";
import { formatRelativePath } from "../output.ts";
import { getEvenkeelVersion, getPluginPath, PACKAGE_VERSION, PLUGIN_EXECUTABLE } from "../package-info.ts";
import { createSetupError } from "../project.ts";
import { downloadPinnedRelease, renderPinFiles, resolvePin } from "./pin.ts";

const GENERATED_FILES = {
  // Many projects ignore every `bin` or `dist` directory.
  ".gitignore": "!*\n",
  // A launcher with converted line endings does not run.
  ".gitattributes": "* -text linguist-generated\n",
  "package.json": `${JSON.stringify({ name: "evenkeel", version: PACKAGE_VERSION, private: true, type: "module" }, undefined, 2)}\n`,
};
const ARCHIVE_ENTRIES = [basename(process.execPath), BUNDLED_PROGRAMS_DIRECTORY, NOTICES_FILE];
const COPIED_ENTRIES = ["bin", "dist", "LICENSE", ...(IS_STANDALONE ? ARCHIVE_ENTRIES : [])];

/** Returns false for a source checkout, which is never replaced or removed. */
function isCopy(directory: string): boolean {
  const hasPlugin = [directory, join(directory, "bin")].some((parent) => getEvenkeelVersion(getPluginPath(parent)));
  return hasPlugin && !existsSync(join(directory, "src"));
}

/** Replaces `directory` with the files that `writeFiles` writes, completely or not at all. Throws if it is no copy. */
async function replaceCopy(directory: string, writeFiles: (staging: string) => Promise<void>): Promise<void> {
  if (existsSync(directory) && !isCopy(directory)) {
    throw createSetupError(`${formatRelativePath(directory)} exists, and is not a copy of Evenkeel.`, "Move it away.");
  }
  await using staging = await mkdtempDisposable(`${directory}-`);
  await writeFiles(staging.path);
  await chmod(staging.path, 0o755);
  await rm(directory, { recursive: true, force: true });
  await rename(staging.path, directory);
}

/** Copies this installation of Evenkeel to `directory`. */
export async function writeCopy(directory: string): Promise<void> {
  if (existsSync(directory) && realpathSync(directory) === PACKAGE_ROOT) return;
  await replaceCopy(directory, async (staging) => {
    // The npm package's V8 code cache is specific to one machine's Node.
    const filter = (path: string): boolean => IS_STANDALONE || path !== join(PACKAGE_ROOT, "dist", "cache");
    for (const name of COPIED_ENTRIES) {
      await cp(join(PACKAGE_ROOT, name), join(staging, name), { recursive: true, filter });
    }
    for (const [name, content] of Object.entries(GENERATED_FILES)) await writeFile(join(staging, name), content);
  });
}

/** Writes a pin of this version to `directory`, once it has started to work. `from` is the value of `--from`. */
export async function writePin(directory: string, from: string | undefined): Promise<{ url: string }> {
  const { pin, location } = await resolvePin(from);
  await replaceCopy(directory, async (staging) => {
    for (const [name, content] of Object.entries(renderPinFiles(pin))) await writeFile(join(staging, name), content);
    await chmod(join(staging, PLUGIN_EXECUTABLE), 0o755);
    await downloadPinnedRelease(staging, location === pin.url ? undefined : location);
  });
  return pin;
}

/** Removes `directory` if it is a copy or a pin of Evenkeel, and returns whether it was. */
export async function removeCopy(directory: string): Promise<boolean> {
  if (!isCopy(directory)) return false;
  await rm(directory, { recursive: true, force: true });
  return true;
}
