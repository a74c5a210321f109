import { COMPONENTS, findCauseOfMiss, getOverhead } from "./attribution.ts";
import { GEOMETRIC_MEAN_GOAL, getGeometricMean, getMemoryRatio, getSpeedup, getTimeGoal } from "./goals.ts";
import type { OperationResult } from "./lifecycle.ts";
import { createTable, formatNumber, type Table } from "./report.ts";
import type { Result } from "./results.ts";

type LifecycleResult = Required<Pick<Result, "workload" | "title" | "operations">>;

const formatRatio = (ratio: number): string => formatNumber(ratio, ratio < 1.2 ? 2 : 1);

/** Returns the table of ratios in docs/performance.md, and the attribution of each missed goal. */
export function buildOverviewTables(results: Result[]): Table[] {
  const lifecycles = results.filter(hasSpeedups);
  if (!lifecycles[0]) return [];
  const speedups = lifecycles.flatMap(({ operations }) => Object.values(operations).map(getSpeedup));
  const mean = formatNumber(getGeometricMean(speedups), 2);
  return [
    createTable(
      "Times as fast as the Go provider, and times less memory",
      ["Workload", ...Object.keys(lifecycles[0].operations), "Memory", "With Helm"],
      lifecycles.map(formatRatioRow),
      [`The geometric mean of the ${speedups.length} speed ratios is ${mean}. The goal is ${GEOMETRIC_MEAN_GOAL}.`],
    ),
    createTable(
      "Missed goals: seconds, and CPU seconds above the floor",
      ["Operation", "Evenkeel", "Go provider", "Floor", ...COMPONENTS, "Cause"],
      lifecycles.flatMap(formatMissRows),
    ),
  ];
}

/** Whether `result` is of a lifecycle workload that ran with both Evenkeel and the Go provider. */
function hasSpeedups(result: Result): result is Result & LifecycleResult {
  return Object.values(result.operations ?? {}).some((medians) => Number.isFinite(getSpeedup(medians)));
}

function missesGoal(workload: string, { evenkeel, go }: OperationResult): boolean {
  return evenkeel.seconds > getTimeGoal(workload, go.seconds);
}

/** A ratio that misses its goal is bold. */
function formatRatioRow({ workload, title, operations }: LifecycleResult): string[] {
  const results = Object.values(operations);
  const speedCells = results.map((medians) => {
    const text = formatRatio(getSpeedup(medians));
    return missesGoal(workload, medians) ? `**${text}**` : text;
  });
  const memoryRatios = [getMemoryRatio(results), getMemoryRatio(results, { includesSubprocesses: true })];
  return [title, ...speedCells, ...memoryRatios.map(formatRatio)];
}

function formatMissRows({ workload, title, operations }: LifecycleResult): string[][] {
  return Object.entries(operations)
    .filter(([, medians]) => missesGoal(workload, medians))
    .map(([operation, medians]) => {
      const totals = [medians.evenkeel, medians.go, medians.floor].map(({ seconds }) => seconds);
      const overheads = COMPONENTS.map((component) => getOverhead(medians)[component]);
      return [
        `${title}: ${operation.toLowerCase()}`,
        ...[...totals, ...overheads].map((seconds) => formatNumber(seconds, 2)),
        findCauseOfMiss(medians, getTimeGoal(workload, medians.go.seconds)) ?? "-",
      ];
    });
}
