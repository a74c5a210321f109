// npm run package [-- --download-url URL --output DIRECTORY --compression-level N]
// Writes this platform's release archive from dist/, and the checksums of the archives in the output directory.
import { hash } from "node:crypto";
import { existsSync } from "node:fs";
import { mkdir, mkdtempDisposable, readdir, readFile, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { parseArgs } from "node:util";
import { create as createTar } from "tar";
import { runMain } from "../../sandbox/entry-point.ts";
import {
  getArchiveName,
  getChecksumsName,
  getCurrentPlatform,
  normalizeDownloadUrl,
  PLATFORMS,
} from "../../src/cli/install/release-files.ts";
import { PACKAGE_VERSION } from "../../src/cli/package-info.ts";
import { PACKAGE_ROOT } from "../../src/system/installation.ts";
import { writeArchiveContents } from "./contents.ts";

async function writeChecksums(outputDirectory: string): Promise<void> {
  const names = PLATFORMS.map((platform) => getArchiveName(PACKAGE_VERSION, platform));
  const lines = await Array.fromAsync(
    names.filter((name) => existsSync(join(outputDirectory, name))),
    async (name) => `${hash("sha256", await readFile(join(outputDirectory, name)))}  ${name}\n`,
  );
  await writeFile(join(outputDirectory, getChecksumsName(PACKAGE_VERSION)), lines.join(""));
}

await runMain(async () => {
  const { values } = parseArgs({
    options: {
      "download-url": { type: "string" },
      output: { type: "string", default: join(PACKAGE_ROOT, "release") },
      "compression-level": { type: "string", default: "6" },
    },
  });
  const platform = getCurrentPlatform();
  if (!PLATFORMS.includes(platform)) throw new Error(`${platform} is not one of ${PLATFORMS.join(", ")}.`);
  const downloadUrl = values["download-url"] && normalizeDownloadUrl(values["download-url"]);

  await using staging = await mkdtempDisposable(join(tmpdir(), "evenkeel-package-"));
  await writeArchiveContents(staging.path, downloadUrl);
  await mkdir(values.output, { recursive: true });
  const file = resolve(values.output, getArchiveName(PACKAGE_VERSION, platform));
  const gzip = { level: Number(values["compression-level"]) };
  // `portable` omits the owner, and the write permission of other users, which would invalidate the code cache.
  await createTar({ file, cwd: staging.path, gzip, portable: true }, await readdir(staging.path));
  await writeChecksums(values.output);
  console.log(file);
});
