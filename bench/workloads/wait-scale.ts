import { KubeClient } from "../../sandbox/kube.ts";
import { type BenchmarkEnvironment, withEnvironment } from "../environment.ts";
import { createTable, formatGoalStatus, formatNumber, getMedian } from "../report.ts";
import { BenchmarkStack, type Measurement } from "../stack.ts";
import { mapRange, measureInterleaved, type Settings, type Workload } from "../workload.ts";
import { createDeployment } from "./applications.ts";
import { UNSCHEDULED_POD_SPEC } from "./wait-latency.ts";

const MEMORY_GOAL_MIB = 150;

/** Measures an `up` of `count` Deployments whose Pods take several seconds to start, so that all waits overlap. */
async function measureRow(
  title: string,
  environment: BenchmarkEnvironment,
  settings: Settings,
  count: number,
  namespace?: string,
): Promise<string[]> {
  const providers = settings.providers.filter(({ name }) => name !== "floor");
  const image = `slow:${Math.ceil(1 + count / 40)}`;
  const results = await measureInterleaved({ ...settings, providers }, async (provider) => {
    const stack = await BenchmarkStack.create(environment, provider, namespace);
    const program = () => void mapRange(count, (index) => createDeployment(`${provider.name}-${index}`, { image }));
    return stack.measure("up", { program, args: [`--parallel=${count + 1}`] });
  });
  const getMetric = (provider: "evenkeel" | "go", key: keyof Measurement) =>
    getMedian(results[provider]?.map((run) => run[key]));
  const formatPair = (key: keyof Measurement, digits = 0) =>
    `${formatNumber(getMetric("evenkeel", key), digits)} / ${formatNumber(getMetric("go", key), digits)}`;
  const goalStatus = formatGoalStatus(getMetric("evenkeel", "memoryMiB"), MEMORY_GOAL_MIB);
  return [
    title,
    formatPair("seconds", 1),
    formatPair("watches"),
    formatPair("requests"),
    formatPair("memoryMiB"),
    goalStatus,
  ];
}

async function addUnrelatedPods(kube: KubeClient, count: number): Promise<void> {
  const buildPod = (index: number) => ({ metadata: { name: `unrelated-${index}` }, spec: UNSCHEDULED_POD_SPEC });
  const path = `/api/v1/namespaces/${kube.namespace}/pods`;
  await Promise.all(mapRange(count, (index) => kube.api.request("POST", path, buildPod(index))));
}

export const measureWaitScale: Workload = (settings) =>
  withEnvironment(settings, async (environment) => {
    const rows = [];
    for (const count of [20, 200].map(settings.scaleCount)) {
      rows.push(await measureRow(`${count} Deployments`, environment, settings, count));
    }
    const unrelatedCount = settings.scaleCount(5000);
    await addUnrelatedPods(new KubeClient(environment), unrelatedCount);
    rows.push(await measureRow(`One Deployment among ${unrelatedCount} Pods`, environment, settings, 1, "default"));
    const header = ["Waiting for", "Time (s)", "Watches", "Requests", "Memory (MiB)", `Goal of ${MEMORY_GOAL_MIB} MiB`];
    return createTable("Waiting at scale", header, rows);
  });
