import { once } from "node:events";
import { dirname } from "node:path";
import { text } from "node:stream/consumers";
import { spawn } from "cross-spawn";
import which from "which";
import { type AccessSettings, type Cluster, openCluster } from "../kube/cluster.ts";
import { NoKubeconfigError } from "../kube/errors.ts";
import { redactor } from "../secrets/secret-set.ts";
import {
  type BundledProgram,
  getConfiguredProgram,
  getMissingProgramHint,
  IS_STANDALONE,
  PROGRAM_ENV_VARS,
} from "../system/installation.ts";
import { runProcess } from "../system/subprocess.ts";
import { indentLines } from "../util/format.ts";
import { getErrorMessage, ProviderError } from "../util/provider-error.ts";
import { downloadPinnedRelease } from "./install/pin.ts";
import { type CommandResult, colorize, EXIT_CODE, showProgress } from "./output.ts";
import { identifyInstallation } from "./package-info.ts";
import { findProject } from "./project.ts";
import { PULUMI_INSTALL_HINT, withTemporaryHome } from "./pulumi-cli.ts";
import { formatResolvedProvider, type ResolvedProvider, resolveProvider } from "./resolve-provider.ts";

/** This is part of the `--json` output. */
interface CheckResult {
  /** A warning concerns a prerequisite that only some stacks have. */
  status: "ok" | "warning" | "failed";
  detail: string;
  remedy?: string | undefined;
}

const STATUS_COLORS = { ok: "green", warning: "yellow", failed: "red" } as const;
/** The engine's timeout for a plugin to print its port. */
const START_TIMEOUT_MS = 10_000;
const REQUEST_TIMEOUT_SECONDS = 10;

/** A program with `neededBy` is optional. */
const PROGRAMS = {
  pulumi: { args: ["version"], minVersion: "3.125", remedy: PULUMI_INSTALL_HINT },
  // The plugin's Node may differ from the one that runs this command.
  node: {
    args: ["--version"],
    minVersion: "26.0",
    remedy: "Put Node 26 or later first on PATH, or set EVENKEEL_NODE.",
  },
  helm: {
    args: ["version", "--short"],
    minVersion: "3.0",
    neededBy: "charts and releases need it",
    remedy: "Install Helm 3 or 4: https://helm.sh/docs/intro/install/",
  },
  kustomize: {
    args: ["version"],
    minVersion: "4.0",
    neededBy: "Kustomize directories need it, or kubectl",
    remedy: "Install it: https://kubectl.docs.kubernetes.io/installation/kustomize/",
  },
};

/** Implements `evenkeel doctor`: checks the provider, the programs that it runs, and access to the cluster. */
export async function runDoctor({ kubeconfig, context }: AccessSettings): Promise<CommandResult> {
  showProgress("Checking the provider, its programs and the cluster");
  const cluster = openCluster({ kubeconfig, context, timeoutSeconds: REQUEST_TIMEOUT_SECONDS });
  const provider = Promise.try(() => resolveProvider(findProject(".")));
  const kubeconfigResult = checkKubeconfig(cluster).catch(toErrorResult);
  // The prerequisites are those of the Evenkeel that Pulumi starts, which may not be this one.
  const { executable = "" } = await provider.catch(() => ({ executable: "" }));
  const form = identifyInstallation(executable)?.form;
  const isStandalone = form ? form !== "npm" : IS_STANDALONE;
  const results: Record<string, Promise<CheckResult>> = {
    provider: provider.then(checkProvider),
    pulumi: withTemporaryHome((env) => checkProgram("pulumi", "pulumi", env)),
    ...(!isStandalone && { node: checkProgram("node", process.env.EVENKEEL_NODE || "node") }),
    helm: checkBundledProgram("helm", isStandalone),
    kustomize: checkBundledProgram("kustomize", isStandalone),
    kubeconfig: kubeconfigResult,
    cluster: kubeconfigResult.then(({ status }) =>
      status === "ok"
        ? checkCluster(cluster)
        : { status: "warning", detail: "skipped, because there is no usable kubeconfig" },
    ),
  };
  const checks = await Promise.all(
    Object.entries(results).map(async ([name, result]) => ({ name, ...(await result.catch(toErrorResult)) })),
  );
  const lines = checks.flatMap(({ name, status, detail, remedy }) => [
    `${colorize(STATUS_COLORS[status], status.padEnd(8))}${name.padEnd(12)}${detail}`,
    ...(remedy ? [indentLines(remedy, 20)] : []),
  ]);
  const exitCode = checks.some(({ status }) => status === "failed") ? EXIT_CODE.checkFailed : EXIT_CODE.success;
  return { exitCode, text: lines.join("\n"), json: { provider: await provider.catch(() => undefined), checks } };
}

function toErrorResult(error: unknown): CheckResult {
  if (!(error instanceof ProviderError)) return { status: "failed", detail: redactor.mask(getErrorMessage(error)) };
  const remedy = redactor.mask([...error.details, error.hint ?? []].flat().join("\n"));
  // A Pulumi program may supply its own kubeconfig.
  const status = error instanceof NoKubeconfigError ? "warning" : "failed";
  return { status, detail: redactor.mask(error.summary), remedy: remedy || undefined };
}

/** Checks the program `name` of an installation, which includes that program if it `isStandalone`. */
async function checkBundledProgram(name: BundledProgram, isStandalone: boolean): Promise<CheckResult> {
  const isOverridden = Boolean(process.env[PROGRAM_ENV_VARS[name]]);
  if (!isStandalone && !isOverridden) return checkProgram(name, name);
  const command = getConfiguredProgram(name);
  if (!command) return { status: "ok", detail: "included in the release" };
  if (which.sync(command, { nothrow: true })) return checkProgram(name, command);
  return { status: "failed", detail: `${command} was not found`, remedy: getMissingProgramHint(name) };
}

async function checkProgram(
  name: keyof typeof PROGRAMS,
  command: string,
  env?: Record<string, string>,
): Promise<CheckResult> {
  const { args, minVersion, remedy, neededBy } = { neededBy: "", ...PROGRAMS[name] };
  const toFailure = (detail: string): CheckResult =>
    neededBy ? { status: "warning", detail: `${detail}; ${neededBy}`, remedy } : { status: "failed", detail, remedy };
  const path = which.sync(command, { nothrow: true });
  if (!path) {
    const kubectl = name === "kustomize" && which.sync("kubectl", { nothrow: true });
    if (kubectl) return { status: "ok", detail: `not on PATH, so ${kubectl} builds instead` };
    return toFailure(command === name ? "not on PATH" : `${command} was not found`);
  }
  const version = /\d+\.\d+\.\d+/.exec((await runProcess(path, args, { env })).stdout)?.[0];
  if (!version) return toFailure(`${path} does not print its version`);
  const isTooOld = version.localeCompare(minVersion, "en", { numeric: true }) < 0;
  return isTooOld ? toFailure(`${path} is ${version}, too old`) : { status: "ok", detail: `${version} at ${path}` };
}

async function checkProvider(provider: ResolvedProvider): Promise<CheckResult> {
  const { evenkeel, executable, obstacle = "Run `evenkeel install`, or use `evenkeel run -- pulumi up`." } = provider;
  const detail = formatResolvedProvider(provider);
  if (provider.cachedSdkVersions) {
    const remedy =
      "For another SDK version, Pulumi downloads the Go provider. `evenkeel install` covers every version.";
    return { status: "warning", detail, remedy };
  }
  if (!evenkeel || !executable) return { status: "failed", detail, remedy: obstacle };
  // The first download may take longer than the start timeout.
  if (identifyInstallation(executable)?.form === "pin") await downloadPinnedRelease(dirname(executable));
  const startError = await findStartError(executable).catch(getErrorMessage);
  if (startError === undefined) return { status: "ok", detail };
  const remedy = `Check that ${executable} is executable, or run \`evenkeel install\` again.`;
  return { status: "failed", detail: `${detail}, but it does not start: ${startError}`, remedy };
}

/** Starts the plugin `executable` as the engine does. Returns its error message if it prints no port. */
async function findStartError(executable: string): Promise<string | undefined> {
  const child = spawn(executable, []);
  // The timer of spawn's `timeout` option outlives a child that failed to start, and would keep this process alive.
  setTimeout(() => child.kill(), START_TIMEOUT_MS).unref();
  let hasPort = false;
  child.stdout?.once("data", (output) => {
    hasPort = /^\d+\r?\n/.test(String(output));
    // On Windows the launcher is a shell, whose child must be killed too.
    if (process.platform === "win32") spawn("taskkill", ["/pid", String(child.pid), "/t", "/f"]);
    else child.kill();
  });
  const [stderr] = await Promise.all([child.stderr ? text(child.stderr) : "", once(child, "close")]);
  return hasPort ? undefined : (/^.*error.*/im.exec(stderr)?.[0] ?? (stderr.trim() || "it printed no port"));
}

async function checkKubeconfig(cluster: Cluster): Promise<CheckResult> {
  const [{ server }, namespace = "default"] = await Promise.all([cluster.getAddress(), cluster.getContextNamespace()]);
  return { status: "ok", detail: `${server}, namespace ${namespace}` };
}

async function checkCluster(cluster: Cluster): Promise<CheckResult> {
  // /version allows anonymous requests, so it would not verify the credentials.
  await cluster.client.getDiscovery("/api", { retryOn5xx: false });
  const [version, { uid }] = await Promise.all([cluster.getServerVersion(), cluster.getIdentity()]);
  if (uid) return { status: "ok", detail: `Kubernetes ${version}` };
  const remedy = "Grant that permission, so that Evenkeel can distinguish a recreated cluster from a new endpoint.";
  return { status: "warning", detail: `Kubernetes ${version}; RBAC denies get on Namespace kube-system`, remedy };
}
