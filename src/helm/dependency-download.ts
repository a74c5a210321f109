import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { getSystemCertificates } from "../system/certificates.ts";
import { withTemporaryDirectory } from "../system/temporary-directory.ts";
import { asObject, asString, mapFields } from "../util/json.ts";
import { type ChartFiles, getScalarField } from "./chart.ts";
import { listDependencies } from "./dependencies.ts";
import { retryHelmDownload } from "./download-retry.ts";
import { type Flags, type HelmOptions, runHelm } from "./helm.ts";
import { type ChartSource, readRepositoryConfig } from "./source.ts";

/** Downloads the dependencies of the chart at `path`, which has `files`, into its `charts/` directory. */
export function downloadDependencies(
  path: string,
  files: ChartFiles,
  source: ChartSource,
  helm: HelmOptions,
): Promise<unknown> {
  return withTemporaryDirectory((directory) => {
    const hasTlsFiles = Object.keys(source.tls).length > 0;
    const command = {
      subcommand: ["dependency", source.dependencyUpdate ? "update" : "build"],
      flags: { "plain-http": source.plainHttp, ...(hasTlsFiles && configureTls(directory, files, source, helm)) },
      operands: [path],
    };
    return retryHelmDownload(() => runHelm(command, helm), helm);
  });
}

/**
 * Writes the TLS files of `source` to `directory`, and returns the flags that apply them. `helm dependency` uses its TLS
 * flags only for OCI registries, so each HTTPS repository gets an entry in a copy of the user's repositories.yaml.
 */
function configureTls(directory: string, files: ChartFiles, { tls }: ChartSource, helm: HelmOptions): Flags {
  const writePrivateFile = (name: string, content: string | Buffer): string => {
    writeFileSync(join(directory, name), content, { mode: 0o600 });
    return join(directory, name);
  };
  // Helm trusts only the CAs in the file, and other dependencies may come from public repositories.
  const caFile = tls.caFile && [tls.caFile, ...getSystemCertificates()].join("\n");
  const contents = Object.entries({ ...tls, ...(caFile && { caFile }) });
  const paths = Object.fromEntries(contents.map(([name, content]) => [name, writePrivateFile(name, content)]));

  const normalizeUrl = (url = ""): string => url.replace(/\/+$/, "");
  const userEntries = readRepositoryConfig(helm).entries.map(asObject);
  const urls = new Set(listDependencies(files).map((entry) => normalizeUrl(getScalarField(entry, "repository"))));
  const addedEntries = [...urls.difference(new Set(userEntries.map(({ url }) => normalizeUrl(asString(url)))))]
    .filter((url) => url.startsWith("https://"))
    .map((url, index) => ({ name: `evenkeel-dependency-${index}`, url }));
  // `helm repo add` writes an empty string for an unset file.
  const repositories = [...userEntries, ...addedEntries].map((entry) => ({
    ...paths,
    ...mapFields(entry, (value) => (value === "" ? undefined : value)),
  }));
  return {
    "ca-file": paths.caFile,
    "cert-file": paths.certFile,
    "key-file": paths.keyFile,
    "repository-config": writePrivateFile("repositories.yaml", JSON.stringify({ repositories })),
    "repository-cache": join(directory, "cache"),
  };
}
