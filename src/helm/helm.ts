import { writeFile } from "node:fs/promises";
import { availableParallelism } from "node:os";
import { join } from "node:path";
import pLimit from "p-limit";
import type { HelmSettings } from "../apply/settings.ts";
import { getConfiguredProgram, getMissingProgramHint } from "../system/installation.ts";
import { type ProcessResult, runProcess } from "../system/subprocess.ts";
import { TemporaryDirectory, withTemporaryDirectory } from "../system/temporary-directory.ts";
import type { JsonObject } from "../util/json.ts";
import { ProviderError } from "../util/provider-error.ts";
import { toYamlSafeJson } from "../yaml/write.ts";

export interface HelmOptions {
  settings: HelmSettings;
  signal?: AbortSignal | undefined;
}

/** `true` is a boolean flag, a list repeats the flag, and `undefined`, `false` and `""` omit it. */
export type Flags = Record<string, string | number | boolean | readonly string[] | undefined>;

export interface HelmCommand {
  /** Constant arguments, such as `["dependency", "build"]`. */
  subcommand: readonly string[];
  flags?: Flags;
  /** Names, paths and URLs. They follow `--`, so Helm cannot parse them as flags. */
  operands?: readonly string[];
  /** The standard input. Secrets are passed here, never as arguments. */
  input?: string | undefined;
  /** From `Cluster.exportKubeconfig`. Without it, Helm has no cluster. */
  kubeconfig?: string | undefined;
  /** Whether the command allocates so little that Helm may collect garbage less often. */
  hasSmallHeap?: boolean | undefined;
}

/** A failed Helm command. The summary and the details are Helm's error output. */
export class HelmError extends ProviderError {
  readonly stdout: string;

  constructor(summary: string, details: readonly string[] = [], stdout = "") {
    super(summary, { code: "HelmFailed", details });
    this.stdout = stdout;
  }
}

const INSTALL_HINT =
  "Charts and releases need Helm 3 or 4 on PATH. Install it as https://helm.sh/docs/intro/install/ describes.";

/**
 * Environment variables that would override the provider's cluster, user or namespace, or make Helm print values or
 * open a database of release records.
 */
const UNSET_ENV_VARS = [
  "HELM_DEBUG",
  "HELM_DRIVER",
  "HELM_KUBEAPISERVER",
  "HELM_KUBEASGROUPS",
  "HELM_KUBEASUSER",
  "HELM_KUBECAFILE",
  "HELM_KUBECONTEXT",
  "HELM_KUBEINSECURE_SKIP_TLS_VERIFY",
  "HELM_KUBETLS_SERVER_NAME",
  "HELM_KUBETOKEN",
  "HELM_NAMESPACE",
  "KUBERNETES_MASTER",
  "KUBERNETES_SERVICE_HOST",
];

/** Saves a quarter of Helm's CPU time on a small chart, for 2 MiB. On a large chart it would cost 30 MiB. */
const SMALL_HEAP_GOGC = "400";

/** Each process uses about 50 MB, so a stack with many charts must not start them all at once. */
const limitConcurrency = pLimit(Math.max(4, availableParallelism()));

/** Concurrent commands share the discovery cache, as they would in the user's home directory. */
const discoveryCache = new TemporaryDirectory();

/** Runs `helm` and returns its standard output. Throws `HelmError` if the exit code is not 0. */
export async function runHelm(command: HelmCommand, { settings, signal }: HelmOptions): Promise<string> {
  const args = [...command.subcommand, ...formatFlags(command.flags ?? {}), "--", ...(command.operands ?? [])];
  const runCommand = async (directory: string, cacheDirectory: string): Promise<string> => {
    const kubeconfig = join(directory, "kubeconfig");
    await writeFile(kubeconfig, command.kubeconfig ?? "", { mode: 0o600 });
    const env = {
      ...buildEnvironment(settings),
      KUBECONFIG: kubeconfig,
      KUBECACHEDIR: cacheDirectory,
      GOGC: process.env.GOGC ?? (command.hasSmallHeap ? SMALL_HEAP_GOGC : undefined),
    };
    const program = getConfiguredProgram("helm");
    const installHint = program ? getMissingProgramHint("helm") : INSTALL_HINT;
    const result = await runProcess(program ?? "helm", args, { input: command.input, env, signal, installHint });
    if (result.exitCode !== 0) throw toHelmError(result, command.subcommand);
    return result.stdout;
  };
  return discoveryCache.use((cache) =>
    limitConcurrency(() => withTemporaryDirectory((directory) => runCommand(directory, cache))),
  );
}

export function serializeValues(values: JsonObject): string {
  return `${toYamlSafeJson(values)}\n`;
}

function formatFlags(flags: Flags): string[] {
  return Object.entries(flags).flatMap(([name, value]) => {
    if (value === undefined || value === false || value === "") return [];
    return value === true ? [`--${name}`] : [value].flat().map((item) => `--${name}=${item}`);
  });
}

function buildEnvironment(settings: HelmSettings): Record<string, string | undefined> {
  const variables = {
    HELM_PLUGINS: settings.pluginsPath,
    HELM_REGISTRY_CONFIG: settings.registryConfigPath,
    HELM_REPOSITORY_CONFIG: settings.repositoryConfigPath,
    HELM_REPOSITORY_CACHE: settings.repositoryCache,
  };
  const configured = Object.entries(variables).filter(([, value]) => value);
  return Object.fromEntries([...UNSET_ENV_VARS.map((name) => [name, undefined]), ...configured]);
}

/** Parses `stderr`, without Helm's leading warnings and its advice about `--debug`, which users cannot pass. */
function toHelmError({ stderr, stdout }: ProcessResult, subcommand: readonly string[]): HelmError {
  const [summary, ...details] = stderr
    .slice(Math.max(0, stderr.search(/^Error: /m)))
    .replace(/^Error: /, "")
    .split(/\r?\n/)
    .filter((line) => line.trim() !== "" && !line.startsWith("Use --debug flag"));
  return new HelmError(summary ?? `helm ${subcommand.join(" ")} failed with no error message.`, details, stdout);
}
