import { accessSync, existsSync } from "node:fs";
import { delimiter, dirname, join, resolve } from "node:path";
import { isObject, type Json, type JsonObject } from "../../util/json.ts";
import type { ProviderError } from "../../util/provider-error.ts";
import { InvalidYamlError, parseYaml } from "../../yaml/read.ts";
import type { AccessSettings } from "../client.ts";
import { ClusterNotFoundError, createKubeconfigError, NoKubeconfigError } from "../errors.ts";
import { expandHome, type Origin, readConfigFile, Section } from "./section.ts";

/** The selected kubeconfig entries. Their fields are read and validated on first use. */
interface Selection {
  cluster: Section;
  user: Section | undefined;
  namespace: string | undefined;
}

const CONFIGURE_HINT = "Set the provider's kubeconfig, or the environment variable KUBECONFIG, to a kubeconfig file.";
const DEFAULT_KUBECONFIG_PATH = "~/.kube/config";

/** A longer value that names no file is probably a credential, so error messages do not quote it. */
const MAX_QUOTED_PATH_LENGTH = 260;
/** All but the first also result from using a kubeconfig's content as a path. */
const NO_SUCH_FILE_CODES = ["ENOENT", "ENOTDIR", "ENAMETOOLONG", "EINVAL", "ERR_INVALID_ARG_VALUE"];
const SERVICE_ACCOUNT_DIRECTORY = "/var/run/secrets/kubernetes.io/serviceaccount";
const TOP_LEVEL_KEYS = "apiVersion kind preferences clusters contexts users current-context extensions".split(" ");

/**
 * Loads the kubeconfigs and returns the entries that `settings` or `current-context` select. Throws
 * `ClusterNotFoundError` if the file, the context or the cluster does not exist.
 */
export async function selectContext(settings: AccessSettings): Promise<Selection> {
  const files = await readKubeconfigs(settings.kubeconfig);
  const clusters = mergeEntries(files, "cluster");
  const contexts = mergeEntries(files, "context");
  const contextName = settings.context || files.map((file) => file.getString("current-context")).find(Boolean);
  const [firstFile] = files;

  // An explicit kubeconfig, context or cluster never falls back to the in-cluster configuration.
  const isAmbient = !settings.kubeconfig || settings.kubeconfig === process.env.KUBECONFIG;
  if (clusters.size === 0 && isAmbient && !settings.context && !settings.cluster) {
    const inCluster = await readInClusterConfig();
    if (inCluster) {
      const namespace = contexts.get(contextName ?? "")?.getString("namespace") ?? inCluster.namespace;
      return { ...inCluster, namespace };
    }
  }
  if (!firstFile) {
    const reason = `there is no kubeconfig setting, no KUBECONFIG and no ${DEFAULT_KUBECONFIG_PATH}`;
    throw createKubeconfigError(`no cluster is configured: ${reason}.`, CONFIGURE_HINT, NoKubeconfigError);
  }
  // An entry may be absent only because a file is not a kubeconfig, or has a misspelled key.
  const isWellFormed = files.every((file) => file.getKeys().every((key) => TOP_LEVEL_KEYS.includes(key)));
  const createNotFoundError = (reason: string, hint: string): ProviderError =>
    firstFile.createError(reason, hint, isWellFormed ? ClusterNotFoundError : undefined);
  if (clusters.size === 0) throw createNotFoundError("it defines no cluster.", CONFIGURE_HINT);

  const getEntry = (entries: Map<string, Section>, entryType: string, name: string): Section => {
    const entry = entries.get(name);
    if (entry) return entry;
    const reason = `there is no ${entryType} ${JSON.stringify(name)}.`;
    const hint = formatAvailableNames(entries, entryType);
    throw entryType === "user" ? firstFile.createError(reason, hint) : createNotFoundError(reason, hint);
  };
  const context = contextName ? getEntry(contexts, "context", contextName) : undefined;
  const clusterName = settings.cluster || context?.getString("cluster");
  if (!clusterName) {
    if (context) throw context.createError("it names no cluster.", formatAvailableNames(clusters, "cluster"));
    const hint = `Set the provider's context. ${formatAvailableNames(contexts, "context")}`;
    throw createNotFoundError("it has no current-context.", hint);
  }
  const userName = context?.getString("user");
  const cluster = getEntry(clusters, "cluster", clusterName);
  // Over plain HTTP, as with `kubectl proxy`, no credentials are sent, so the user entry may be missing.
  const needsUser = userName && !cluster.getString("server")?.startsWith("http://");
  return {
    cluster,
    user: needsUser ? getEntry(mergeEntries(files, "user"), "user", userName) : undefined,
    namespace: context?.getString("namespace"),
  };
}

/** Returns the users of KUBECONFIG, or else of the default kubeconfig. */
export async function listAmbientUsers(): Promise<Section[]> {
  return [...mergeEntries(await readKubeconfigs(undefined), "user").values()];
}

/** Returns the entries of `entryType` by name. The first file that defines a name provides the whole entry. */
function mergeEntries(files: Section[], entryType: "cluster" | "context" | "user"): Map<string, Section> {
  const merged = new Map<string, Section>();
  for (const file of files) {
    const namesInFile = new Set<string>();
    for (const item of file.getSections(`${entryType}s`)) {
      const name = item.getString("name") ?? "";
      const location = `${entryType} ${JSON.stringify(name)}`;
      if (namesInFile.has(name)) {
        throw file.createError(`it defines the ${location} twice.`, "Remove or rename one of them.");
      }
      namesInFile.add(name);
      if (!merged.has(name))
        merged.set(name, item.getSection(entryType, location, { ...file.origin, entryName: name }));
    }
  }
  return merged;
}

function formatAvailableNames(entries: Map<string, Section>, entryType: string): string {
  const names = [...entries.keys()];
  if (names.length === 0) return `It defines no ${entryType}.`;
  return `Its ${entryType}s are: ${names.slice(0, 20).join(", ")}${names.length > 20 ? ", and more" : ""}.`;
}

/** Returns the in-cluster configuration from the ServiceAccount files in `directory`, or undefined outside a Pod. */
export async function readInClusterConfig(directory = SERVICE_ACCOUNT_DIRECTORY): Promise<Selection | undefined> {
  const { KUBERNETES_SERVICE_HOST: host, KUBERNETES_SERVICE_PORT: port, POD_NAMESPACE } = process.env;
  const findFile = (name: string): string | null => (existsSync(join(directory, name)) ? join(directory, name) : null);
  if (!host || !port || !findFile("token")) return undefined;

  const origin = { label: "the Pod's service account", baseDirectory: directory };
  const server = `https://${host.includes(":") ? `[${host}]` : host}:${port}`;
  const namespaceFile = findFile("namespace");
  return {
    cluster: new Section({ server, "certificate-authority": findFile("ca.crt") }, origin),
    user: new Section({ tokenFile: "token" }, origin),
    namespace:
      POD_NAMESPACE || (namespaceFile && (await readConfigFile(namespaceFile, "the file")).trim()) || undefined,
  };
}

/**
 * Returns the kubeconfigs in order of precedence, from `setting`, KUBECONFIG or the default path. The result is empty
 * only if neither is set and the default file does not exist.
 */
async function readKubeconfigs(setting: string | undefined): Promise<Section[]> {
  const envValue = process.env.KUBECONFIG;
  // Some SDKs pass KUBECONFIG as the setting, even when it is empty.
  if (setting === undefined || setting === envValue) {
    if (envValue) return readSetting(envValue, "the environment variable KUBECONFIG");
    return mayExist(DEFAULT_KUBECONFIG_PATH) ? [await readKubeconfigFile(DEFAULT_KUBECONFIG_PATH)] : [];
  }
  return readSetting(setting, "the provider's kubeconfig setting");
}

/** Reads `value`, which is a path, a list of paths or a kubeconfig's content. `label` names its source in errors. */
async function readSetting(value: string, label: string): Promise<Section[]> {
  const trimmed = value.trim();
  if (trimmed === "") throw createKubeconfigError(`${label} is empty.`, "Give it a path, or a kubeconfig's content.");
  if (mayExist(trimmed)) return [await readKubeconfigFile(trimmed)];
  if (/^\{|:\s|\n/.test(trimmed)) return [parseKubeconfig(value, { label, baseDirectory: process.cwd() })];

  const paths = [...new Set(trimmed.split(delimiter))].filter((path) => path !== "");
  const existingPaths = paths.filter(mayExist);
  if (existingPaths.length > 0) return Promise.all(existingPaths.map(readKubeconfigFile));
  if (Buffer.from(trimmed, "base64").includes("clusters")) {
    throw createKubeconfigError(`${label} contains a kubeconfig in base64.`, "Decode it first.");
  }
  if (paths.length === 0 || paths.some((path) => path.length > MAX_QUOTED_PATH_LENGTH)) {
    throw createKubeconfigError(`${label} is neither a kubeconfig nor the path of one.`, CONFIGURE_HINT);
  }
  const files = paths.map((path) => resolve(expandHome(path))).join(", ");
  const summary = paths.length === 1 ? `file ${files} does not exist` : `files ${files} do not exist`;
  throw createKubeconfigError(`the kubeconfig ${summary}.`, `Correct the path in ${label}.`, ClusterNotFoundError);
}

/** Returns false only if `path` names no file. `existsSync` also returns false if a directory denies access. */
function mayExist(path: string): boolean {
  try {
    accessSync(expandHome(path));
    return true;
  } catch (error) {
    return !NO_SUCH_FILE_CODES.includes((error as NodeJS.ErrnoException).code ?? "");
  }
}

async function readKubeconfigFile(path: string): Promise<Section> {
  const file = resolve(expandHome(path));
  const origin = { label: `the kubeconfig ${file}`, baseDirectory: dirname(file), file };
  return parseKubeconfig(await readConfigFile(file, "the kubeconfig"), origin);
}

function parseKubeconfig(content: string, origin: Origin): Section {
  return new Section(parseKubeconfigDocument(content, origin.label), origin);
}

/** Parses a kubeconfig's `content`, which `label` names in errors. No error quotes the content. */
export function parseKubeconfigDocument(content: string, label: string): JsonObject {
  let documents: Json[];
  try {
    documents = parseYaml(content, "kubeconfig");
  } catch (error) {
    // The parser's message is dropped, since it may quote a credential.
    const location = error instanceof InvalidYamlError ? `, at line ${error.line}` : "";
    throw createKubeconfigError(
      `${label} is not valid YAML or JSON${location}.`,
      "Check its indentation (spaces, not tabs) and quotes, and that its line breaks were kept.",
    );
  }
  const document = documents.find((candidate) => candidate !== null) ?? {};
  if (isObject(document)) return document;
  throw createKubeconfigError(`${label} is not a YAML or JSON map of clusters, contexts and users.`, CONFIGURE_HINT);
}
