// The names and the checksum format of a release's files, which scripts/package/ writes and `evenkeel install` reads.
import { ProviderError } from "../../util/provider-error.ts";

/** A release's platforms, in Go's notation, which Pulumi uses. Node has no single executables for Intel Macs. */
export const PLATFORMS: readonly string[] = ["darwin-arm64", "linux-amd64", "linux-arm64", "windows-amd64"];

/** Returns the element of `PLATFORMS` for this process, if it has one. */
export function getCurrentPlatform(): string {
  return `${process.platform.replace("win32", "windows")}-${process.arch.replace("x64", "amd64")}`;
}

/** Returns the archive's name in Pulumi's convention for plugins. */
export const getArchiveName = (version: string, platform: string): string =>
  `pulumi-resource-kubernetes-v${version}-${platform}.tar.gz`;

/** Returns the name of the file that lists the archives' checksums, in the format of `sha256sum`. */
export const getChecksumsName = (version: string): string => `pulumi-resource-kubernetes-v${version}-checksums.txt`;

/** Returns the SHA-256 of each platform's archive of `version` that the checksums file `text` lists. */
export function parseChecksums(text: string, version: string): Map<string, string> {
  const lines = text.matchAll(/^([\da-f]{64}) [ *](\S+)\s*$/gim);
  const checksumsByName = new Map(lines.map(([, checksum = "", name]) => [name, checksum.toLowerCase()]));
  return new Map(
    PLATFORMS.flatMap((platform) => {
      const checksum = checksumsByName.get(getArchiveName(version, platform));
      return checksum ? [[platform, checksum]] : [];
    }),
  );
}

/** Returns the download URL `text` without a trailing slash. Throws unless it can be committed and have a name appended. */
export function normalizeDownloadUrl(text: string): string {
  const url = URL.parse(text);
  if (url && /^https?:$/.test(url.protocol) && url.href === url.origin + url.pathname) {
    return url.href.replace(/\/+$/, "").replaceAll("'", "%27");
  }
  throw new ProviderError("the download URL must be an HTTP or HTTPS URL without credentials, a query or a fragment.", {
    code: "InvalidInput",
    hint: "It is committed with the project. Set EVENKEEL_DOWNLOAD_URL to a URL that contains credentials.",
  });
}
