import { setTimeout as sleep } from "node:timers/promises";
import * as k8s from "@pulumi/kubernetes";
import { waitUntil } from "../../sandbox/wait-until.ts";
import { withEnvironment } from "../environment.ts";
import { PROVIDER_TITLES } from "../providers.ts";
import { createTable, formatGoalStatus, formatNumber, getMedian } from "../report.ts";
import { BenchmarkStack } from "../stack.ts";
import { mapRange, measureInterleaved, type Workload } from "../workload.ts";

/** No scheduler has this name, so the fake kubelet ignores these Pods. */
export const UNSCHEDULED_POD_SPEC = { schedulerName: "nobody", containers: [{ name: "app", image: "app:1" }] };

const MAX_LATENCY_MS = 100;

const READY_STATUS = {
  phase: "Running",
  conditions: ["PodScheduled", "Initialized", "ContainersReady", "Ready"].map((type) => ({ type, status: "True" })),
};

/**
 * Marks `count` awaited Pods ready in turn.
 * Returns the ms from each status update until the program receives the Pod.
 */
async function measureLatencies(stack: BenchmarkStack, count: number): Promise<number[]> {
  const names = mapRange(count, (index) => `pod-${index}`);
  const resolvedAt = new Map<string, number>();
  const program = () => {
    for (const name of names) {
      new k8s.core.v1.Pod(name, { metadata: { name }, spec: UNSCHEDULED_POD_SPEC }).id.apply(() =>
        resolvedAt.set(name, performance.now()),
      );
    }
  };
  async function markPodsReady(): Promise<number[]> {
    for (const name of names) await stack.kube.waitFor("Pod", name);
    // Lets the provider establish its watches, so that their setup is not measured.
    await sleep(1500);
    const latenciesMs = [];
    for (const name of names) {
      await stack.kube.patchStatus("Pod", name, READY_STATUS);
      const readyAt = performance.now();
      latenciesMs.push((await waitUntil(`the wait for ${name} to end`, () => resolvedAt.get(name))) - readyAt);
    }
    return latenciesMs;
  }
  const [latenciesMs] = await Promise.all([
    markPodsReady(),
    stack.measure("up", { program, args: [`--parallel=${count + 1}`] }),
  ]);
  return latenciesMs;
}

export const measureWaitLatency: Workload = async (settings) => {
  const providers = settings.providers.filter(({ name }) => name !== "floor");
  const results = await withEnvironment(settings, (environment) =>
    measureInterleaved({ ...settings, providers }, async (provider) =>
      measureLatencies(await BenchmarkStack.create(environment, provider), settings.scaleCount(20)),
    ),
  );
  const rows = providers.map(({ name }) => {
    const samplesMs = results[name]?.flat() ?? [];
    const maxMs = Math.max(...samplesMs);
    return [
      PROVIDER_TITLES[name],
      formatNumber(getMedian(samplesMs)),
      formatNumber(maxMs),
      name === "evenkeel" ? formatGoalStatus(maxMs, MAX_LATENCY_MS) : "",
    ];
  });
  return createTable(
    "From the event to the end of the wait",
    ["Provider", "Median (ms)", "Worst (ms)", `Goal of ${MAX_LATENCY_MS} ms`],
    rows,
  );
};
