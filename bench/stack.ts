import { mkdirSync, statSync } from "node:fs";
import { dirname, join } from "node:path";
import { buildKubeconfig } from "../sandbox/access.ts";
import { ignoreStatusCodes } from "../sandbox/api.ts";
import { recordRequests } from "../sandbox/audit.ts";
import { KubeClient } from "../sandbox/kube.ts";
import { createTemporaryDirectory, runProcess, waitForExit } from "../sandbox/processes.ts";
import { createIsolatedEnvironment } from "../sandbox/pulumi/environment.ts";
import { EVENKEEL_PROVIDER_PATH, type Invocation, type OperationKind, Project } from "../sandbox/pulumi/project.ts";
import { resolveTool } from "../sandbox/toolchain.ts";
import { helm3, kustomize, optimizedTools } from "../sandbox/tools.ts";
import type { BenchmarkEnvironment } from "./environment.ts";
import type { ProviderName, ProviderUnderTest } from "./providers.ts";
import { startUsageSampling, type Usage } from "./usage.ts";

export interface Measurement extends Usage {
  seconds: number;
  requests: number;
  watches: number;
  stateKiB: number;
  /** The number of steps that changed a resource, or would change one in a preview. */
  changes: number;
}

/** The `evenkeel` command. */
export const CLI_PATH = join(dirname(EVENKEEL_PROVIDER_PATH), "evenkeel");
const PROFILER_WRAPPER = join(import.meta.dirname, "profiled/pulumi-resource-kubernetes");

let stackCount = 0;

/** A new stack for one provider, with an empty home directory and, by default, a new namespace. */
export class BenchmarkStack {
  readonly provider: ProviderName;
  readonly kube: KubeClient;
  readonly directory: string;
  readonly project: Project;
  readonly #environment: BenchmarkEnvironment;
  readonly #executable: string;
  readonly #env: NodeJS.ProcessEnv;

  static async create(
    environment: BenchmarkEnvironment,
    provider: ProviderUnderTest,
    namespace = `stack-${++stackCount}`,
  ): Promise<BenchmarkStack> {
    const kube = new KubeClient(environment, namespace);
    await kube
      .create({ apiVersion: "v1", kind: "Namespace", metadata: { name: namespace } })
      .catch(ignoreStatusCodes(409));
    await kube.waitFor("ServiceAccount", "default");
    const engine = await resolveTool(optimizedTools.engine);
    return new BenchmarkStack(environment, provider, kube, engine, [
      await resolveTool(helm3),
      await resolveTool(kustomize),
    ]);
  }

  private constructor(
    environment: BenchmarkEnvironment,
    provider: ProviderUnderTest,
    kube: KubeClient,
    engine: string,
    executables: string[],
  ) {
    this.provider = provider.name;
    this.kube = kube;
    this.directory = createTemporaryDirectory("evenkeel-bench-");
    this.#environment = environment;
    this.#executable = provider.executable;
    const kubeconfigOptions = { namespace: kube.namespace, cluster: { server: environment.providerUrl } };
    this.#env = createIsolatedEnvironment(this.directory, buildKubeconfig(environment, kubeconfigOptions), executables);
    this.project = new Project({
      directory: join(this.directory, "project"),
      engine,
      env: this.#env,
      announceSdk: true,
    });
  }

  /** Runs `program` in the stack's directory and environment, and returns its stdout. */
  runProgram(program: string, ...args: string[]): Promise<string> {
    return runProcess(program, args, { cwd: this.directory, env: this.#env });
  }

  runHelm(...args: string[]): Promise<string> {
    return this.runProgram("helm", ...args);
  }

  /** Returns the seconds that `command` takes with `args` on this stack. Throws if it fails. */
  async timeCommand(command: "pulumi" | "evenkeel", args: string[]): Promise<number> {
    const invocation = { provider: this.#executable, args };
    const child = await (command === "pulumi"
      ? this.project.spawn(invocation)
      : this.project.spawnCommand(CLI_PATH, invocation));
    const startTime = performance.now();
    const { exitCode, output } = await waitForExit(child);
    if (exitCode !== 0) throw new Error(`${command} ${args[0]} failed:\n${output.slice(-4000)}`);
    return (performance.now() - startTime) / 1000;
  }

  /** Measures one `pulumi` command, and writes CPU profiles to `profileDirectory` if it is set. Throws if it fails. */
  async measure(
    kind: OperationKind,
    invocation: Omit<Invocation, "provider"> = {},
    profileDirectory?: string,
  ): Promise<Measurement> {
    const readRequests = recordRequests(this.#environment);
    const { skipsCheckpoints, parallelism } = this.#environment;
    const fullInvocation = {
      ...invocation,
      args: [...(invocation.args ?? []), ...(parallelism ? [`--parallel=${parallelism}`] : [])],
      env: { ...invocation.env, ...(skipsCheckpoints && { PULUMI_SKIP_CHECKPOINTS: "true" }) },
      provider: this.#executable,
      withoutEvents: true,
    };
    const operation = await this.project.start(
      kind,
      profileDirectory ? withProfiling(fullInvocation, profileDirectory, this.provider !== "go") : fullInvocation,
    );
    const startTime = performance.now();
    let seconds = Number.NaN;
    operation.engine.once("exit", () => {
      seconds = (performance.now() - startTime) / 1000;
    });
    const stopSampling = startUsageSampling(operation.engine.pid ?? 0, this.#environment.pids);
    const { exitCode, output } = await operation.completion;
    const usage = stopSampling();
    if (exitCode !== 0) throw new Error(`pulumi ${kind} failed with ${this.provider}:\n${output.slice(-4000)}`);
    const requests = await readRequests();
    return {
      seconds,
      ...usage,
      requests: requests.length,
      watches: requests.filter((request) => request.verb === "watch").length,
      stateKiB: statSync(this.project.stateFile).size / 1024,
      changes: countChanges(output),
    };
  }
}

/**
 * Returns `invocation` changed so that the engine, and a provider that runs on Node, write CPU profiles to `directory`.
 */
function withProfiling(invocation: Invocation, directory: string, runsOnNode: boolean): Invocation {
  mkdirSync(directory, { recursive: true });
  return {
    ...invocation,
    args: [...(invocation.args ?? []), `--profiling=${join(directory, "engine")}`],
    env: { ...invocation.env, PROFILE_DIRECTORY: directory, PROFILED_PROVIDER: invocation.provider },
    provider: runsOnNode ? PROFILER_WRAPPER : invocation.provider,
  };
}

/** Sums the counts in the summary at the end of the engine's `output`, such as `+ 3 created` and `~ 1 to update`. */
function countChanges(output: string): number {
  const summary = output.slice(output.lastIndexOf("Resources:"));
  return [...summary.matchAll(/^\s+[-+~]+ ?(\d+) /gm)].reduce((sum, [, count]) => sum + Number(count), 0);
}
