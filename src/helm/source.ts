import { existsSync, mkdirSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { homedir } from "node:os";
import { join } from "node:path";
import { unescape as unescapeUrlPart } from "node:querystring";
import { redactor } from "../secrets/secret-set.ts";
import { isUrl, readAsset, readBytes } from "../system/read-source.ts";
import { withTemporaryDirectory } from "../system/temporary-directory.ts";
import { asArray, asObject, asString, getField, type Json, type JsonObject } from "../util/json.ts";
import { asAsset } from "../util/properties.ts";
import { ProviderError, prefixError } from "../util/provider-error.ts";
import { parseYaml } from "../yaml/read.ts";
import { type Flags, HelmError, type HelmOptions, runHelm } from "./helm.ts";

/** The location of a chart, and the credentials for it. */
export interface ChartSource {
  /** A path, a URL, an `oci://` reference, `repo/name`, or a name in `repositoryUrl`. */
  chart: string;
  /** False if a repository is specified, so that a directory with the same name cannot shadow its chart. */
  mayBeLocal: boolean;
  /** A version or a range. Default: the latest version that is not a prerelease. */
  version: string | undefined;
  repositoryUrl: string | undefined;
  credentials: { username: string; password: string } | undefined;
  tls: Partial<Record<(typeof TLS_FILE_KEYS)[number], Buffer>>;
  plainHttp: boolean;
  /** Present if the chart's signature must be verified. */
  keyring: Buffer | undefined;
  dependencyUpdate: boolean;
  /** Missing dependencies are neither fetched nor an error. */
  allowsMissingDependencies?: boolean;
}

const TLS_FILE_KEYS = ["caFile", "certFile", "keyFile"] as const;
const URL_USERINFO = /^([a-z][a-z\d+.-]+:\/\/)([^/?#:]*)(?::([^/?#]*))?@/i;

/** The inputs of Chart v4 and Release that `readChartSource` reads. */
export const SOURCE_INPUTS = [
  "chart",
  "version",
  "devel",
  "repositoryOpts",
  "plainHttp",
  "verify",
  "keyring",
  "dependencyUpdate",
];

/** Reads the `SOURCE_INPUTS`, none of which may be unknown. A file may be given by its path or as an asset. */
export async function readChartSource(inputs: JsonObject, signal: AbortSignal): Promise<ChartSource> {
  const options = asObject(inputs.repositoryOpts);
  const [name, repository] = [trimInput(inputs.chart), trimInput(options.repo)];
  if (!name) {
    throw new ProviderError("chart is not set.", {
      code: "InvalidInput",
      hint: "Set chart to a path, a URL, or a chart's name.",
    });
  }
  const [chart, repositoryUrl] = resolveReference(name, repository);
  const tls: ChartSource["tls"] = {};
  for (const key of TLS_FILE_KEYS) if (options[key]) tls[key] = await readFileInput(options[key], key, signal);
  const keyring = inputs.keyring || join(process.env.GNUPGHOME ?? join(homedir(), ".gnupg"), "pubring.gpg");
  return {
    chart: chart.replace(URL_USERINFO, "$1"),
    mayBeLocal: !isUrl(chart) && !repository,
    version: trimInput(inputs.version) ?? (inputs.devel === true ? ">0.0.0-0" : undefined),
    repositoryUrl: repositoryUrl?.replace(URL_USERINFO, "$1"),
    credentials: readCredentials(options, repositoryUrl ?? chart),
    tls,
    plainHttp: inputs.plainHttp === true,
    keyring: inputs.verify === true ? await readFileInput(keyring, "keyring", signal) : undefined,
    dependencyUpdate: inputs.dependencyUpdate === true,
  };
}

/** Combines `chart` with `repository`, which is a repository URL, an `oci://` URL or a name from `helm repo add`. */
function resolveReference(chart: string, repository: string | undefined): [chart: string, repositoryUrl?: string] {
  if (!repository || isUrl(chart)) return [chart];
  if (isUrl(repository) && !repository.startsWith("oci://")) return [chart, repository];
  const prefix = `${repository.replace(/\/$/, "")}/`;
  return [chart.startsWith(prefix) ? chart : prefix + chart];
}

function readCredentials(options: JsonObject, url: string): ChartSource["credentials"] {
  const [, , urlUsername = "", urlPassword = ""] = URL_USERINFO.exec(url) ?? [];
  const username = asString(options.username) || unescapeUrlPart(urlUsername);
  const password = asString(options.password) || unescapeUrlPart(urlPassword);
  if (!username && !password) return undefined;
  for (const secret of [urlPassword, password, `${username}:${password}`]) redactor.add(secret);
  return { username, password };
}

function trimInput(value: Json | undefined): string | undefined {
  return asString(value)?.trim() || undefined;
}

async function readFileInput(file: Json, inputName: string, signal: AbortSignal): Promise<Buffer> {
  try {
    return typeof file === "string" ? await readBytes(file, signal) : (await readAsset(file, inputName, signal)).bytes;
  } catch (error) {
    // The error for a value that is not an asset already names the input.
    throw typeof file === "string" || asAsset(file) ? prefixError(inputName, error) : error;
  }
}

/** The name of the only repository in a temporary `repositories.yaml`. */
const TEMPORARY_REPOSITORY = "repository";

/**
 * Downloads the archive of `source` with `helm pull`, and verifies it if `source` has a keyring. `repositoryEntry` is
 * set for a `repo/name` chart. Credentials go in temporary configuration files, Helm's only alternative to flags.
 */
export function downloadChart(
  source: ChartSource,
  repositoryEntry: JsonObject | undefined,
  helm: HelmOptions,
): Promise<Buffer> {
  const { chart, repositoryUrl, credentials } = source;
  return withTemporaryDirectory(async (directory) => {
    const writePrivateFile = (name: string, content: string | Buffer): string => {
      writeFileSync(join(directory, name), content, { mode: 0o600 });
      return join(directory, name);
    };
    const tls = Object.fromEntries(Object.entries(source.tls).map(([key, pem]) => [key, writePrivateFile(key, pem)]));
    const keyring = source.keyring && writePrivateFile("keyring", source.keyring);
    const destination = join(directory, "pulled");
    mkdirSync(destination);

    const pullChart = async (reference: string, extraFlags: Flags = {}): Promise<Buffer> => {
      const flags = {
        destination,
        version: source.version,
        "plain-http": source.plainHttp,
        "ca-file": tls.caFile,
        "cert-file": tls.certFile,
        "key-file": tls.keyFile,
        verify: keyring !== undefined,
        keyring,
        ...extraFlags,
      };
      await runHelm({ subcommand: ["pull"], flags, operands: [reference] }, helm);
      const archiveName = readdirSync(destination).find((name) => !name.endsWith(".prov"));
      if (!archiveName) throw new HelmError("helm pull succeeded, but wrote no archive.");
      return readFileSync(join(destination, archiveName));
    };
    const configureRepository = (entry: JsonObject): Flags => {
      const config = JSON.stringify({
        repositories: [{ ...entry, ...credentials, ...tls, name: TEMPORARY_REPOSITORY }],
      });
      return { "repository-config": writePrivateFile("repositories.yaml", config), "repository-cache": directory };
    };
    const pullWithNewIndex = async (entry: JsonObject, name: string): Promise<Buffer> => {
      const flags = configureRepository(entry);
      await updateIndex(flags, helm);
      return pullChart(`${TEMPORARY_REPOSITORY}/${name}`, flags);
    };
    // A signed URL has its token in the query.
    const isSecret = (url: string): boolean => credentials !== undefined || url.includes("?") || redactor.occursIn(url);

    if (chart.startsWith("oci://")) {
      const configFile = credentials && writePrivateFile("config.json", buildRegistryConfig(chart, credentials));
      return pullChart(chart, { "registry-config": configFile });
    }
    if (repositoryEntry) {
      // Like Helm, use the index of the last `helm repo update`. Unlike Helm, fetch a new one if the chart is not in it.
      try {
        if (!credentials) return await pullChart(chart);
      } catch (error) {
        if (!(error instanceof HelmError && error.message.includes("try 'helm repo update'"))) throw error;
      }
      return pullWithNewIndex(repositoryEntry, chart.slice(chart.indexOf("/") + 1));
    }
    if (isUrl(chart)) {
      if (!isSecret(chart)) return pullChart(chart);
      // An index that lists the URL keeps it off the command line.
      const entries = { chart: [{ apiVersion: "v2", name: "chart", version: "1.0.0", urls: [chart] }] };
      writePrivateFile(`${TEMPORARY_REPOSITORY}-index.yaml`, JSON.stringify({ apiVersion: "v1", entries }));
      return pullChart(`${TEMPORARY_REPOSITORY}/chart`, { ...configureRepository({ url: chart }), version: undefined });
    }
    if (repositoryUrl && isSecret(repositoryUrl)) return pullWithNewIndex({ url: repositoryUrl }, chart);
    // With the user's configuration, Helm would read the index of every added repository, and fail if one is missing.
    return pullChart(chart, { repo: repositoryUrl, "repository-config": join(directory, "none") });
  });
}

function buildRegistryConfig(reference: string, credentials: NonNullable<ChartSource["credentials"]>): string {
  const [host = ""] = reference.slice("oci://".length).split("/");
  const server = /^(registry-1\.)?docker\.io$/.test(host) ? "https://index.docker.io/v1/" : host;
  const auth = Buffer.from(`${credentials.username}:${credentials.password}`).toString("base64");
  return JSON.stringify({ auths: { [server]: { auth } } });
}

/** Runs `helm repo update`, which prints the cause of a failure, such as a 401, only to stdout. Helm 3 even exits 0. */
async function updateIndex(flags: Flags, helm: HelmOptions): Promise<void> {
  const command = { subcommand: ["repo", "update"], flags, operands: [TEMPORARY_REPOSITORY] };
  const result = await runHelm(command, helm).catch((error: unknown) => error);
  const stdout = result instanceof HelmError ? result.stdout : String(result);
  const reason = /Unable to get an update.*\n\s*(.+)/.exec(stdout)?.[1];
  if (reason) throw new HelmError(reason);
  if (typeof result !== "string") throw result;
}

/** Reads the repositories.yaml that `helm repo add` writes. It does not run Helm, so a cache hit needs no process. */
export function readRepositoryConfig({ settings }: HelmOptions): { file: string; entries: Json[] } {
  const file =
    settings.repositoryConfigPath || process.env.HELM_REPOSITORY_CONFIG || join(getConfigHome(), "repositories.yaml");
  const [config] = existsSync(file) ? parseYaml(readFileSync(file, "utf8"), file) : [];
  return { file, entries: asArray(getField(config, "repositories")) };
}

/** Returns the entry of repositories.yaml for `name`. Throws if there is none. */
export function readRepositoryEntry(name: string, helm: HelmOptions): JsonObject {
  const { file, entries } = readRepositoryConfig(helm);
  const entry = entries.find((repository) => getField(repository, "name") === name);
  if (!entry) {
    throw new ProviderError(`there is no such file or directory, and ${file} has no repository named ${name}.`, {
      code: "InvalidChart",
      hint: `Correct the path, give the repository's URL in the program, or run: helm repo add ${name} URL`,
    });
  }
  redactor.add(asString(getField(entry, "password")) ?? "");
  return asObject(entry);
}

/** Returns the directory that `helm env` reports as HELM_CONFIG_HOME. */
function getConfigHome(): string {
  const { HELM_CONFIG_HOME, XDG_CONFIG_HOME, APPDATA = "" } = process.env;
  const defaults: Record<string, string> = { darwin: join(homedir(), "Library", "Preferences"), win32: APPDATA };
  return HELM_CONFIG_HOME || join(XDG_CONFIG_HOME || defaults[process.platform] || join(homedir(), ".config"), "helm");
}
