import { existsSync } from "node:fs";
import { devNull } from "node:os";
import { join, resolve } from "node:path";
import { unescape as percentDecode } from "node:querystring";
import { getObjectsWithKind, type Manifest, parseManifests } from "../apply/documents.ts";
import type { Call } from "../pulumi/call.ts";
import { getRequiredStringInput, getStringInput } from "../pulumi/inputs.ts";
import { getConfiguredProgram, getMissingProgramHint } from "../system/installation.ts";
import { formatSourceName, isUrl, redactUrl, splitCredentials } from "../system/read-source.ts";
import { type ProcessOptions, type ProcessResult, ProgramNotFoundError, runProcess } from "../system/subprocess.ts";
import { withTemporaryDirectory } from "../system/temporary-directory.ts";
import { ProviderError } from "../util/provider-error.ts";
import type { Component, Invoke } from "./component.ts";

/** Returns the flags that enable plugins, and charts with the same Helm as Evenkeel's own. */
function getPluginFlags(): string[] {
  return ["--enable-alpha-plugins", "--enable-helm", `--helm-command=${getConfiguredProgram("helm") ?? "helm"}`];
}

/** Loads a version 2 Directory. It may read files outside the directory, and Kustomize fetches a remote one. */
export const loadKustomizeDirectory: Component = async ({ inputs, call }) => {
  const location = getRequiredStringInput(inputs.data, "directory");
  const isLocal = existsSync(location);
  const isRemote = isUrl(location) || /^(?:git::|github\.com[/:]|\w[\w.-]*@)/i.test(location);
  if (!isLocal && !isRemote) throw createNotFoundError(location);
  const { url, env } = getGitAccess(location);
  const args = [isLocal ? resolve(location) : url, "--load-restrictor=LoadRestrictionsNone", ...getPluginFlags()];
  const manifests = await buildManifests(location, args, call, env);
  return { manifests, namespace: getStringInput(inputs.data, "namespace") };
};

/** Builds a version 1 Directory. It reads only files inside the directory. A remote one is given by its web URL. */
export const invokeKustomizeDirectory: Invoke = async ({ data }, _session, call) => {
  const location = getRequiredStringInput(data, "directory");
  const flags = /^(?:1|true)$/i.test(process.env.PULUMI_K8S_KUSTOMIZE_HELM ?? "") ? getPluginFlags() : [];
  const build = async (path: string) =>
    getObjectsWithKind(await buildManifests(location, [path, ...flags], call), call);
  if (existsSync(location)) return build(resolve(location));
  if (!parseGitUrl(location)) throw createNotFoundError(location);
  if (location.includes("?")) {
    const summary = `${formatSourceName(location)}: the query string is ignored.`;
    call.report.warn("InvalidInput", `${summary} Name a branch or tag as /tree/REF/DIRECTORY.`);
  }
  return withTemporaryDirectory(async (clone) => build(await checkOutRepository(location, clone, call.signal)));
};

function createNotFoundError(location: string): ProviderError {
  return new ProviderError(`the directory ${formatSourceName(location)} does not exist.`, {
    code: "FileSystemError",
    hint: `Give a Git URL, or a path; a relative one starts at ${resolve()}.`,
  });
}

async function buildManifests(location: string, args: string[], call: Call, env = {}): Promise<Manifest[]> {
  const name = formatSourceName(location);
  const { exitCode, stdout, stderr } = await runKustomize(args, { env, signal: call.signal });
  if (exitCode !== 0) {
    throw new ProviderError(`Kustomize could not build ${name}.`, {
      code: "ProgramFailed",
      details: stderr.split("\n").filter((line) => line.trim() !== "" && !line.startsWith("# Warning")),
      hint: "Correct the kustomization; `kustomize build` shows the same error.",
    });
  }
  if (stderr) call.report.debug(stderr);
  return parseManifests(stdout, `the output of Kustomize for ${name}`);
}

/** Runs `kustomize build`, or `kubectl kustomize` if no Kustomize is configured or on PATH. */
async function runKustomize(args: string[], options: ProcessOptions): Promise<ProcessResult> {
  const program = getConfiguredProgram("kustomize");
  if (program) {
    return runProcess(program, ["build", ...args], { ...options, installHint: getMissingProgramHint("kustomize") });
  }
  // Building needs no cluster, and some builds of kubectl would contact the current one.
  const kubectlOptions = { ...options, env: { ...options.env, KUBECONFIG: devNull } };
  const result =
    (await runProcess("kustomize", ["build", ...args], options).catch(ignoreNotFound)) ??
    (await runProcess("kubectl", ["kustomize", ...args], kubectlOptions).catch(ignoreNotFound));
  if (result) return result;
  throw new ProviderError("a Kustomize directory needs the program kustomize or kubectl, and neither is on PATH.", {
    code: "ProgramNotFound",
    hint: "Install one: https://kubectl.docs.kubernetes.io/installation/kustomize/",
  });
}

function ignoreNotFound(error: unknown): undefined {
  if (!(error instanceof ProgramNotFoundError)) throw error;
}

/** Splits `location` into a `url` without credentials, and an `env` that passes them to Git and disables its prompts. */
function getGitAccess(location: string): { url: string; env: Record<string, string> } {
  const { url, authorization } = splitCredentials(location);
  const env: Record<string, string> = { GIT_TERMINAL_PROMPT: "0" };
  if (authorization) {
    const index = Number(process.env.GIT_CONFIG_COUNT ?? 0);
    env.GIT_CONFIG_COUNT = String(index + 1);
    env[`GIT_CONFIG_KEY_${index}`] = `http.${/^.*?\/\/[^/]*/.exec(url)}/.extraHeader`;
    env[`GIT_CONFIG_VALUE_${index}`] = `Authorization: ${authorization}`;
  }
  return { url, env };
}

/**
 * Splits the web URL of a directory into the repository and the `path` after it: `tree/REF/DIRECTORY` or `DIRECTORY`.
 * Returns `undefined` if `url` is not a Git URL.
 */
export function parseGitUrl(url: string): { repository: string; path: string } | undefined {
  const [, host, path] = /^((?:https?|ssh|file):\/\/[^/]*\/|\w[\w.-]*@\w[\w.-]*:)([^?#]+)/.exec(url) ?? [];
  if (host === undefined || path === undefined) return undefined;
  if (host.endsWith("//dev.azure.com/")) return { repository: host + path, path: "" };
  if (host.endsWith("//gist.github.com/")) return { repository: host + path.replace(/^[^/]*\//, ""), path: "" };
  const [, repository, rest = ""] =
    /^(.*\.git)(?:\/(.*))?$/.exec(path) ?? /^([^/]+\/[^/]+)(?:\/(.*))?$/.exec(path) ?? [];
  if (repository === undefined) return undefined;
  const subpath = percentDecode(rest).replace(/^\/+|\/+$/g, "");
  return { repository: `${host}${repository.replace(/\.git$/, "")}.git`, path: subpath };
}

/** Checks out one commit into the empty directory `cwd`, and returns the subdirectory that `location` refers to. */
async function checkOutRepository(location: string, cwd: string, signal: AbortSignal): Promise<string> {
  const { url, env } = getGitAccess(location);
  const { repository = "", path = "" } = parseGitUrl(url) ?? {};
  const createError = (reason: string, hint: string, details?: string[]): ProviderError =>
    new ProviderError(redactUrl(location) + reason, { code: "DownloadFailed", hint, details });
  // Under a Git hook these variables point at the user's own repository.
  const gitEnv = { ...env, GIT_DIR: join(cwd, ".git"), GIT_WORK_TREE: undefined, GIT_INDEX_FILE: undefined };
  const runGit = async (...args: string[]): Promise<string> => {
    const result = await runProcess("git", args, { cwd, env: gitEnv, signal, installHint: "Install Git." });
    if (result.exitCode === 0) return result.stdout;
    const hint = "Check the URL, and that Git can read it without a password prompt.";
    throw createError(" could not be cloned.", hint, result.stderr.trim().split("\n"));
  };
  await runGit("init", "--quiet");
  const refs = (await runGit("ls-remote", "--heads", "--tags", "--refs", "--", repository)).match(/refs\/\S+/g) ?? [];
  const target = resolveRef(path, refs);
  if (!target) throw createError(" names no branch, tag or commit of its repository.", "Check what follows /tree/.");
  await runGit("fetch", "--quiet", "--depth=1", "--", repository, target.ref);
  // The same commit must give the same objects on every machine.
  await runGit("-c", "core.autocrlf=false", "checkout", "--quiet", "FETCH_HEAD");
  const directory = join(cwd, target.directory);
  if (target.directory.split(/[\\/]/).includes("..") || !existsSync(directory)) {
    throw createError(`: the repository has no directory ${target.directory}.`, "Check the URL.");
  }
  return directory;
}

/** Splits `path` into a ref and a directory. A ref name may contain slashes, so the longest match in `refs` wins. */
function resolveRef(path: string, refs: readonly string[]): { ref: string; directory: string } | undefined {
  const [first, ...rest] = path.split("/");
  if (first !== "tree") {
    // The Go provider uses this order regardless of the default branch.
    const ref = ["refs/heads/master", "refs/heads/main"].find((candidate) => refs.includes(candidate)) ?? "HEAD";
    return { ref, directory: path };
  }
  if (/^[\da-f]{40}$/i.test(rest[0] ?? "")) return { ref: rest[0] as string, directory: rest.slice(1).join("/") };
  for (let length = rest.length; length > 0; length--) {
    const name = rest.slice(0, length).join("/");
    const ref = [`refs/heads/${name}`, `refs/tags/${name}`].find((candidate) => refs.includes(candidate));
    if (ref) return { ref, directory: rest.slice(length).join("/") };
  }
  return undefined;
}
