// The speed goals of the lifecycle workloads, relative to the Go provider.
import type { OperationResult } from "./lifecycle.ts";

/** The goal for the geometric mean of all speedups. */
export const GEOMETRIC_MEAN_GOAL = 2.5;
/** A difference of up to this fraction counts as noise. */
const NOISE_RATIO = 0.05;
const SPEEDUP_GOALS: Record<string, number> = { "large-chart": 5, bundle: 5 };

/** Returns how many times as fast as the Go provider Evenkeel is. */
export function getSpeedup({ evenkeel, go }: OperationResult): number {
  return go.seconds / evenkeel.seconds;
}

/** Returns the most seconds that Evenkeel may take for an operation of `workload`. */
export function getTimeGoal(workload: string, goSeconds: number): number {
  const speedup = SPEEDUP_GOALS[workload];
  return speedup ? goSeconds / speedup : goSeconds * (1 + NOISE_RATIO);
}

/** Returns the Go provider's peak memory over `operations`, divided by Evenkeel's. */
export function getMemoryRatio(operations: OperationResult[], { includesSubprocesses = false } = {}): number {
  const getPeak = (provider: "evenkeel" | "go"): number =>
    Math.max(...operations.map(({ [provider]: it }) => it.memoryMiB + (includesSubprocesses ? it.helpersMiB : 0)));
  return getPeak("go") / getPeak("evenkeel");
}

/** Returns the geometric mean of `values`. */
export function getGeometricMean(values: number[]): number {
  return Math.exp(values.reduce((sum, value) => sum + Math.log(value), 0) / values.length);
}
