// Attributes an operation's overhead, relative to the baseline provider, to the components that cause it.
import type { OperationResult } from "./lifecycle.ts";

export const COMPONENTS = ["provider", "Helm", "engine", "server", "idle"] as const;
export type Component = (typeof COMPONENTS)[number];

/**
 * Returns each component's CPU seconds above the baseline.
 * `idle` is the remaining wall time, such as network latency.
 */
export function getOverhead({ evenkeel, floor: baseline }: OperationResult): Record<Component, number> {
  const getExcess = (key: keyof typeof baseline): number => evenkeel[key] - baseline[key];
  const cpuSeconds = {
    provider: getExcess("providerCpu"),
    Helm: getExcess("helpersCpu"),
    // The program's SDK decodes whatever the engine returns.
    engine: getExcess("engineCpu") + getExcess("programCpu"),
    server: getExcess("serverCpu"),
  };
  const totalCpuSeconds = Object.values(cpuSeconds).reduce((sum, seconds) => sum + Math.max(seconds, 0), 0);
  return { ...cpuSeconds, idle: Math.max(getExcess("seconds") - totalCpuSeconds, 0) };
}

/**
 * Returns the component that causes a missed time goal, or `undefined` if it is met or the floor did not run.
 * That is `provider` if the goal would be met without its overhead, and otherwise the other component with
 * the largest overhead.
 */
export function findCauseOfMiss(medians: OperationResult, goalSeconds: number): Component | undefined {
  const excessSeconds = medians.evenkeel.seconds - goalSeconds;
  if (!(excessSeconds > 0 && medians.floor.seconds > 0)) return undefined;
  const overhead = getOverhead(medians);
  const otherComponents = COMPONENTS.filter((component) => component !== "provider").sort(
    (a, b) => overhead[b] - overhead[a],
  );
  return overhead.provider >= excessSeconds ? "provider" : otherComponents[0];
}
