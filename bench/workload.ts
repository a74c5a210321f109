import type { EnvironmentOptions } from "./environment.ts";
import type { ProviderName, ProviderUnderTest } from "./providers.ts";
import type { Table } from "./report.ts";

export interface Settings extends EnvironmentOptions {
  providers: ProviderUnderTest[];
  repeat: number;
  /** Returns `count` multiplied by `--scale`, rounded up. */
  scaleCount(count: number): number;
  /** The path of the large chart. */
  chart?: string;
  /** The value that the edit of the large chart sets, such as `a.b=2`. */
  chartEdit?: string;
  /** The path of the manifest bundle. */
  bundle?: string;
  /** The output directory for CPU profiles. Profiling is disabled if it is undefined. */
  profileDirectory?: string;
}

/** Runs a workload, and returns its table for the report. */
export type Workload = (settings: Settings) => Promise<Table>;

/** Calls `measure` `repeat` times for each provider, interleaved so that changes in machine load affect all equally. */
export async function measureInterleaved<T>(
  { providers, repeat }: Pick<Settings, "providers" | "repeat">,
  measure: (provider: ProviderUnderTest) => Promise<T>,
): Promise<Partial<Record<ProviderName, T[]>>> {
  const results: Partial<Record<ProviderName, T[]>> = {};
  for (let round = 0; round < repeat; round++) {
    for (const provider of providers) {
      results[provider.name] = [...(results[provider.name] ?? []), await measure(provider)];
    }
  }
  return results;
}

/** Returns the results of calling `create` with each index from 0 to `count` - 1. */
export const mapRange = <T>(count: number, create: (index: number) => T): T[] =>
  Array.from({ length: count }, (_, index) => create(index));
