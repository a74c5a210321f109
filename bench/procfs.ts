// Reads process statistics from Linux's /proc. Results are empty on other systems, and for a process that has exited.
import { readdirSync, readFileSync } from "node:fs";

const TICKS_PER_SECOND = 100;

function tryRead<T>(read: () => T): T | undefined {
  try {
    return read();
  } catch {
    return undefined;
  }
}

const readProc = (path: string): string => tryRead(() => readFileSync(`/proc/${path}`, "utf8")) ?? "";

export const listChildPids = (pid: number): number[] =>
  (tryRead(() => readdirSync(`/proc/${pid}/task`)) ?? [])
    .flatMap((thread) => readProc(`${pid}/task/${thread}/children`).split(" "))
    .filter(Boolean)
    .map(Number);

export const listDescendantPids = (pid: number): number[] =>
  listChildPids(pid).flatMap((child) => [child, ...listDescendantPids(child)]);

export const readCommandLine = (pid: number): string => readProc(`${pid}/cmdline`);

/** Returns the current (`VmRSS`) or peak (`VmHWM`) resident set size of `pid`. */
export function readResidentMiB(pid: number, field: "VmRSS" | "VmHWM"): number {
  return Number(new RegExp(`${field}:\\s*(\\d+)`).exec(readProc(`${pid}/status`))?.[1] ?? 0) / 1024;
}

export interface CpuSeconds {
  own: number;
  /** The total of all descendants that have exited. */
  exitedChildren: number;
}

/** Returns the user plus system CPU time of `pid`. */
export function readCpuSeconds(pid: number): CpuSeconds | undefined {
  const stat = readProc(`${pid}/stat`);
  // The command name, in parentheses, may contain spaces.
  const fields = stat.slice(stat.lastIndexOf(")")).split(" ");
  const sumUserAndSystem = (index: number): number =>
    (Number(fields[index]) + Number(fields[index + 1])) / TICKS_PER_SECOND;
  return stat ? { own: sumUserAndSystem(12), exitedChildren: sumUserAndSystem(14) } : undefined;
}

/** Returns the total CPU seconds of `pids`, excluding their children, or NaN if one of them cannot be read. */
export function sumCpuSeconds(pids: number[]): number {
  return pids.reduce((sum, pid) => sum + (readCpuSeconds(pid)?.own ?? Number.NaN), 0);
}
