import { existsSync, mkdirSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import type { LifecycleTable } from "./lifecycle.ts";
import { type Table, toFileName } from "./report.ts";

/** The measurements of one workload, and the conditions of the run. */
export interface Result extends Table, Partial<Pick<LifecycleTable, "operations">> {
  workload: string;
  /** Descriptions of the non-default options of the run. */
  variant: string[];
  machine: string;
  repeat: number;
}

/**
 * Writes `result` to `directory`.
 * The file name is its title, which identifies the workload, its input and its variant.
 */
export function saveResult(directory: string, result: Result): void {
  mkdirSync(directory, { recursive: true });
  writeFileSync(join(directory, `${toFileName(result.title)}.json`), `${JSON.stringify(result, undefined, 2)}\n`);
}

/** Reads the results in `directory`, sorted in the order of `workloads`. */
export function loadResults(directory: string, workloads: string[]): Result[] {
  return (existsSync(directory) ? readdirSync(directory) : [])
    .filter((name) => name.endsWith(".json"))
    .map((name): Result => JSON.parse(readFileSync(join(directory, name), "utf8"), (_, value) => value ?? Number.NaN))
    .sort((a, b) => workloads.indexOf(a.workload) - workloads.indexOf(b.workload) || a.title.localeCompare(b.title));
}

/** Returns the results of `workload` that were measured with the default options. */
export function getDefaultResults(results: Result[], workload: string): Result[] {
  return results.filter((result) => result.workload === workload && result.variant.length === 0);
}
