// A pin is a directory of two launchers that download, verify and start one release. They hold its checksums.
import { join } from "node:path";
import { readBundledFile } from "../../system/installation.ts";
import { isUrl, readText } from "../../system/read-source.ts";
import { runProcess } from "../../system/subprocess.ts";
import { ProviderError } from "../../util/provider-error.ts";
import { showProgress } from "../output.ts";
import { LAUNCHER, PACKAGE_VERSION, PLUGIN_EXECUTABLE, RELEASE_URL } from "../package-info.ts";
import { createSetupError } from "../project.ts";
import { getChecksumsName, getCurrentPlatform, normalizeDownloadUrl, parseChecksums } from "./release-files.ts";

/** The release that a project's launchers download. */
export interface Pin {
  version: string;
  /** The URL of the directory with the archives, from `normalizeDownloadUrl`. Empty if the release has none. */
  url: string;
  /** The SHA-256 of each platform's archive. */
  checksums: ReadonlyMap<string, string>;
}

const CHECKSUMS_TIMEOUT_MS = 60_000;

/**
 * Returns the pin of this version, and the location that its checksums were read from. `from` is the value of `--from`.
 * Only a URL in `from` or in the build is recorded in the pin, because other locations are specific to this machine.
 */
export async function resolvePin(from: string | undefined): Promise<{ pin: Pin; location: string }> {
  const url = from && isUrl(from) ? normalizeDownloadUrl(from) : RELEASE_URL;
  const location = (from || process.env.EVENKEEL_DOWNLOAD_URL || url).replace(/(?<=.)\/+$/, "");
  const name = getChecksumsName(PACKAGE_VERSION);
  const hint = `Pass --from with the URL or directory that contains the release's archives and ${name}.`;
  if (!location) throw createSetupError("this build of Evenkeel has no download URL.", hint);
  const text = await readText(`${location}/${name}`, AbortSignal.timeout(CHECKSUMS_TIMEOUT_MS)).catch((cause) => {
    const summary = cause instanceof ProviderError ? cause.summary : `the download of ${name} timed out.`;
    throw new ProviderError(summary, { code: "DownloadFailed", hint, cause });
  });
  const checksums = parseChecksums(text, PACKAGE_VERSION);
  if (!checksums.has(getCurrentPlatform())) {
    throw createSetupError(`${name} lists no archive for ${getCurrentPlatform()}.`, hint);
  }
  return { pin: { version: PACKAGE_VERSION, url, checksums }, location };
}

/** Returns the content of each file of `pin`, by name. */
export function renderPinFiles(
  { version, url, checksums }: Pin,
  readTemplate = (name: string): string => readBundledFile(name).toString(),
): Record<string, string> {
  const variables: [string, string][] = [
    ["pin_version", version],
    ["pin_url", url],
    ...checksums
      .entries()
      .map(([platform, sha256]): [string, string] => [`pin_sha256_${platform.replace("-", "_")}`, sha256]),
  ];
  const renderLauncher = (template: string, assignments: string[], newline: string): string =>
    readTemplate(template)
      .replace("@PIN@", () => assignments.join("\n"))
      .replace(/\r?\n/g, newline);
  const shellAssignments = variables.map(([name, value]) => `${name}='${value}'`);
  const batchAssignments = variables.map(([name, value]) => `set "${name}=${value.replaceAll("%", "%%")}"`);
  return {
    [PLUGIN_EXECUTABLE]: renderLauncher("launcher.sh", shellAssignments, "\n"),
    [`${PLUGIN_EXECUTABLE}.cmd`]: renderLauncher("launcher.cmd", batchAssignments, "\r\n"),
    // A launcher with converted line endings does not run.
    ".gitattributes": "* -text\n",
  };
}

/** Runs the launcher in `directory`, so that its release is downloaded and verified. `location` overrides its URL. */
export async function downloadPinnedRelease(directory: string, location?: string): Promise<void> {
  showProgress("Downloading and verifying the release");
  const env = location ? { EVENKEEL_DOWNLOAD_URL: location } : {};
  const { exitCode, stderr } = await runProcess(join(directory, LAUNCHER), ["--download"], { env });
  if (exitCode === 0) return;
  const details = stderr.split(/\r?\n/).flatMap((line) => line.trim() || []);
  throw new ProviderError("the pinned release could not be installed.", { code: "DownloadFailed", details });
}
