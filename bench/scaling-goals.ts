import type { OperationResult } from "./lifecycle.ts";
import { createTable, formatGoalStatus, formatNumber, type Table } from "./report.ts";
import type { Result } from "./results.ts";

/** The number of objects in `most-apps`, relative to `many-apps`. */
const SCALE_FACTOR = 10;

/** Returns tables of the growth from `many-apps` to `most-apps`. */
export function buildScalingTables(results: Result[]): Table[] {
  return results
    .filter(({ workload }) => workload === "most-apps")
    .flatMap(({ operations: large, variant }) => {
      const sameVariant = results.find(
        (other) => other.workload === "many-apps" && String(other.variant) === String(variant),
      );
      return large && sameVariant?.operations ? [buildGrowthTable(sameVariant.operations, large)] : [];
    });
}

function buildGrowthTable(small: Record<string, OperationResult>, large: Record<string, OperationResult>): Table {
  const rows = Object.entries(small).map(([title, { evenkeel: before }]) => {
    const after = (large[title] as OperationResult).evenkeel;
    return [
      title,
      `${formatNumber(before.providerCpu, 2)} to ${formatNumber(after.providerCpu, 2)}`,
      formatGoalStatus(after.providerCpu, before.providerCpu * SCALE_FACTOR),
      `${formatNumber(before.memoryMiB)} to ${formatNumber(after.memoryMiB)}`,
      formatGoalStatus(after.memoryMiB, before.memoryMiB * SCALE_FACTOR),
    ];
  });
  const header = ["Operation", "Provider CPU time (s)", "At most tenfold", "Memory (MiB)", "At most tenfold"];
  return createTable("From 300 to 3,000 objects", header, rows);
}
