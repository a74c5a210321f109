import assert from "node:assert/strict";
import { hash } from "node:crypto";
import { mkdirSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { create as createTar } from "tar";
import which from "which";
import { createTemporaryDirectory, spawnSupervised, waitForExit } from "../../../sandbox/processes.ts";
import { renderPinFiles } from "../../../src/cli/install/pin.ts";
import {
  getArchiveName,
  getCurrentPlatform,
  normalizeDownloadUrl,
  parseChecksums,
} from "../../../src/cli/install/release-files.ts";
import { identifyInstallation } from "../../../src/cli/package-info.ts";
import { createPathDirectory, LAUNCHER_PROGRAMS, serveDirectory } from "../../support/downloads.ts";

const VERSION = "1.2.3";
const ARCHIVE = getArchiveName(VERSION, getCurrentPlatform());
const TEMPLATE_DIRECTORY = join(import.meta.dirname, "../../../src/cli/install/launchers");

/** Returns a directory with an archive whose plugin prints `label` and its arguments, and the archive's checksum. */
async function createRelease(label: string) {
  const directory = createTemporaryDirectory("evenkeel test-");
  const plugin = "pulumi-resource-kubernetes";
  writeFileSync(join(directory, plugin), `#!/bin/sh\nprintf '%s|' ${label} "$@"\n`, { mode: 0o755 });
  await createTar({ file: join(directory, ARCHIVE), cwd: directory, gzip: true }, [plugin]);
  return { directory, sha256: hash("sha256", readFileSync(join(directory, ARCHIVE))) };
}

const release = await createRelease("pinned");

function createPin({ url = "", platform = getCurrentPlatform(), downloader = "curl" } = {}) {
  const directory = createTemporaryDirectory("evenkeel test-");
  // A checkout on Windows may convert the templates' line endings.
  const readTemplate = (name) => readFileSync(join(TEMPLATE_DIRECTORY, name), "utf8").replace(/\r?\n/g, "\r\n");
  const files = renderPinFiles(
    { version: VERSION, url, checksums: new Map([[platform, release.sha256]]) },
    readTemplate,
  );
  for (const [name, text] of Object.entries(files)) writeFileSync(join(directory, name), text, { mode: 0o755 });
  const launcher = join(directory, "pulumi-resource-kubernetes");
  const PATH = createPathDirectory(join(directory, "path"), [...LAUNCHER_PROGRAMS, downloader]);
  const run = (env = {}, args = ["an argument"]) =>
    waitForExit(spawnSupervised(launcher, args, { env: { PATH, HOME: directory, ...env } }));
  return { launcher, files, run, cacheDirectory: join(directory, ".cache/evenkeel") };
}

function assertStarted({ exitCode, stdout, output }) {
  assert.deepEqual([exitCode, stdout], [0, "pinned|an argument|"], output);
}

function assertFailed({ exitCode, stdout, output }, pattern: RegExp) {
  assert.deepEqual([exitCode, stdout], [2, ""], output);
  assert.match(output, pattern);
}

test("a launcher downloads its release once, with curl or wget, and passes its arguments", async () => {
  for (const downloader of ["curl", "wget"].filter((name) => which.sync(name, { nothrow: true }))) {
    const server = await serveDirectory(release.directory);
    const pin = createPin({ url: normalizeDownloadUrl(`${server.url}/it's $(id) [a]/`), downloader });
    assertStarted(await pin.run());
    assertStarted(await pin.run());
    assert.deepEqual(server.requests.map(decodeURIComponent), [`/it's $(id) [a]/${ARCHIVE}`]);
    assert.equal((await pin.run({}, ["--download"])).stdout, `${pin.cacheDirectory}/${release.sha256}/bin\n`);
  }
});

test("concurrent launchers all start, and leave one cache entry", async () => {
  const pin = createPin({ url: (await serveDirectory(release.directory)).url });
  for (const result of await Promise.all([pin.run(), pin.run(), pin.run()])) assertStarted(result);
  assert.deepEqual(readdirSync(pin.cacheDirectory), [release.sha256]);
});

test("an archive with another checksum is neither run nor cached, and a mirror replaces it", async () => {
  const other = await createRelease("other");
  const pin = createPin({ url: (await serveDirectory(other.directory)).url });
  assertFailed(await pin.run(), new RegExp(`SHA-256 ${other.sha256}, but .* pins ${release.sha256}. .DownloadFailed`));
  assertFailed(await pin.run({ EVENKEEL_DOWNLOAD_URL: other.directory }), /from EVENKEEL_DOWNLOAD_URL has the SHA-256/);
  assert.deepEqual(readdirSync(pin.cacheDirectory), []);
  assertStarted(await pin.run({ EVENKEEL_DOWNLOAD_URL: release.directory }));
});

test("a failed download names the next step, and not the mirror's password", async () => {
  const pin = createPin();
  assertFailed(await pin.run(), /has no download URL\. \[DownloadFailed\]\n +Set EVENKEEL_DOWNLOAD_URL/);
  const addPassword = ({ url }) => ({ EVENKEEL_DOWNLOAD_URL: url.replace("//", "//user:canary@") });
  const result = await pin.run(addPassword(await serveDirectory(createTemporaryDirectory("evenkeel-test-"))));
  assertFailed(result, /could not be downloaded from EVENKEEL_DOWNLOAD_URL/);
  assert.doesNotMatch(result.output, /canary/);
  const mirror = addPassword(await serveDirectory(release.directory));
  assertFailed(await createPin({ downloader: "no-downloader" }).run(mirror), /needs curl or wget/);
  assertStarted(await pin.run(mirror));
});

test("an unpinned platform, an unwritable cache and an incomplete cache entry are reported", async () => {
  const env = { EVENKEEL_DOWNLOAD_URL: release.directory };
  assertFailed(await createPin({ platform: "windows-amd64" }).run(env), /pins no archive of Evenkeel 1.2.3 for \w+-/);
  const pin = createPin();
  assertFailed(await pin.run({ ...env, HOME: pin.launcher }), /not writable.*\n +Set EVENKEEL_CACHE_DIR/);
  assertStarted(await pin.run({ ...env, HOME: pin.launcher, EVENKEEL_CACHE_DIR: `${pin.launcher}-cache` }));
  const entry = join(pin.cacheDirectory, release.sha256);
  mkdirSync(join(entry, "libexec"), { recursive: true });
  assertFailed(await pin.run(env), /is incomplete.*\n +Remove that directory/);
  rmSync(entry, { recursive: true });
  assertStarted(await pin.run(env));
});

test("both launchers identify their version, and the batch file escapes its URL", () => {
  const { launcher, files } = createPin({ url: "https://example.com/a%20b" });
  for (const path of [launcher, `${launcher}.cmd`]) {
    assert.deepEqual(identifyInstallation(path), { form: "pin", version: VERSION });
  }
  assert.ok(files["pulumi-resource-kubernetes.cmd"].includes('\r\nset "pin_url=https://example.com/a%%20b"\r\n'));
});

test("a checksums file may have CRLF, binary markers and other versions", () => {
  const text = [
    `${"A".repeat(64)} *${getArchiveName(VERSION, "windows-amd64")}`,
    `${"b".repeat(64)}  ${getArchiveName("1.2.4", "linux-amd64")}`,
    `${"c".repeat(64)}  ${getArchiveName(VERSION, "linux-arm64")}`,
  ].join("\r\n");
  const expected = { "linux-arm64": "c".repeat(64), "windows-amd64": "a".repeat(64) };
  assert.deepEqual(Object.fromEntries(parseChecksums(text, VERSION)), expected);
});

test("a download URL that may hold a credential is rejected without being printed", () => {
  for (const url of ["https://user:canary@example.com", "https://example.com/?token=canary", "ftp://example.com"]) {
    assert.throws(
      () => normalizeDownloadUrl(url),
      ({ code, message }) => code === "InvalidInput" && !message.includes("canary"),
    );
  }
});
