import { once } from "node:events";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import type { Access } from "../sandbox/access.ts";
import { KubeClient } from "../sandbox/kube.ts";
import { killProcess, spawnSupervised } from "../sandbox/processes.ts";
import { Sandbox } from "../sandbox/sandbox.ts";
import { waitUntil } from "../sandbox/wait-until.ts";
import { buildLargeCrd } from "./large-crd.ts";
import { sumCpuSeconds } from "./procfs.ts";

/** The command-line options that configure the cluster and the engine. */
export interface EnvironmentOptions {
  /** Added to each round trip. */
  latencyMs: number;
  unrelatedCrdCount: number;
  /** Whether the engine saves the state once instead of after each step, which imitates a journaling backend. */
  skipsCheckpoints: boolean;
  /** The engine's `--parallel`. Default: the engine's own. */
  parallelism: number | undefined;
}

/** A running sandbox, configured for the benchmark. */
export interface BenchmarkEnvironment extends Access, Pick<EnvironmentOptions, "skipsCheckpoints" | "parallelism"> {
  /**
   * The URL that providers use, which may be the latency proxy's.
   * The benchmark's own requests go directly to `server`.
   */
  providerUrl: string;
  /** The PIDs of the control plane. */
  pids: number[];
}

export const CRDS_PATH = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions";
/** The label of the CRDs that belong to no workload. */
export const UNRELATED_LABEL = "unrelated";

const CRDS_PER_GROUP = 10;
const CRD_BYTES = 20_000;
const IDLE_POLL_INTERVAL_SECONDS = 0.15;
const MAX_IDLE_POLL_COUNT = 60;
/** The control planes are idle if they use no more than this fraction of one core. */
const MAX_IDLE_CPU_LOAD = 0.25;
const GARBAGE_COLLECTOR_TIMEOUT_MS = 300_000;

/** Calls `measure` with a new cluster, so that earlier workloads do not affect it, and then stops the cluster. */
export async function withEnvironment<T>(
  options: EnvironmentOptions,
  measure: (environment: BenchmarkEnvironment) => Promise<T>,
): Promise<T> {
  const sandbox = await Sandbox.start();
  const { access } = sandbox;
  const args = [join(import.meta.dirname, "latency-proxy.ts"), new URL(access.server).port, String(options.latencyMs)];
  const proxy = options.latencyMs > 0 ? spawnSupervised(process.execPath, args) : undefined;
  try {
    const [port] = proxy?.stdout ? await once(proxy.stdout, "data") : [];
    await installUnrelatedCrds(new KubeClient(access), options.unrelatedCrdCount);
    const providerUrl = port ? `https://127.0.0.1:${Number(port)}` : access.server;
    return await measure({
      ...access,
      providerUrl,
      skipsCheckpoints: options.skipsCheckpoints,
      parallelism: options.parallelism,
      pids: Object.values(sandbox.pids).map(Number),
    });
  } finally {
    await Promise.all([sandbox.stop(), proxy && killProcess(proxy)]);
  }
}

/** Calls `measure` with `count` new clusters, and then stops them. */
export function withEnvironments<T>(
  options: EnvironmentOptions,
  count: number,
  measure: (environments: BenchmarkEnvironment[]) => Promise<T>,
): Promise<T> {
  if (count === 0) return measure([]);
  return withEnvironment(options, (environment) =>
    withEnvironments(options, count - 1, (others) => measure([environment, ...others])),
  );
}

/**
 * Waits until the control planes are idle, so that background work from one command does not slow the next.
 * Returns after `MAX_IDLE_POLL_COUNT` polls in any case, because a control plane may never become idle.
 */
export async function waitUntilIdle(environments: BenchmarkEnvironment[]): Promise<void> {
  const getUsedSeconds = (): number => sumCpuSeconds(environments.flatMap(({ pids }) => pids));
  for (let pollCount = 0; pollCount < MAX_IDLE_POLL_COUNT; pollCount++) {
    const before = getUsedSeconds();
    await sleep(IDLE_POLL_INTERVAL_SECONDS * 1000);
    if (!(getUsedSeconds() - before > IDLE_POLL_INTERVAL_SECONDS * MAX_IDLE_CPU_LOAD)) return;
  }
}

async function installUnrelatedCrds(kube: KubeClient, count: number): Promise<void> {
  let lastType: { apiVersion: string; kind: string } | undefined;
  for (let index = 0; index < count; index++) {
    const [kind, group] = [`Other${index}`, `operator${Math.floor(index / CRDS_PER_GROUP)}.example.com`];
    const crd = buildLargeCrd(kind, CRD_BYTES, group);
    await kube.api.request("POST", CRDS_PATH, {
      ...crd,
      metadata: { ...crd.metadata, labels: { [UNRELATED_LABEL]: "" } },
    });
    lastType = { apiVersion: `${group}/v1`, kind };
  }
  // Keeps the control plane's processing of the new CRDs out of the measurements.
  if (lastType) await waitForGarbageCollector(kube, lastType);
}

/**
 * Waits until the garbage collector has discovered `type`. It runs discovery every 30 seconds, and until then a
 * foreground deletion blocks with any provider.
 */
export async function waitForGarbageCollector(
  kube: KubeClient,
  type: { apiVersion: string; kind: string },
): Promise<void> {
  await kube.create({ ...type, metadata: { name: "gc-check" } });
  const path = `/apis/${type.apiVersion}/namespaces/${kube.namespace}/${type.kind.toLowerCase()}s/gc-check`;
  await kube.api.request("DELETE", path, { propagationPolicy: "Foreground" });
  const isDeleted = async () => !(await kube.find(`${type.apiVersion}/${type.kind}`, "gc-check"));
  await waitUntil("the garbage collector", isDeleted, GARBAGE_COLLECTOR_TIMEOUT_MS);
}
