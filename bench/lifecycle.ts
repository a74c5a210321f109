import { join } from "node:path";
import { ignoreStatusCodes } from "../sandbox/api.ts";
import type { Invocation, OperationKind } from "../sandbox/pulumi/project.ts";
import { waitUntil } from "../sandbox/wait-until.ts";
import { COMPONENTS, getOverhead } from "./attribution.ts";
import {
  type BenchmarkEnvironment,
  CRDS_PATH,
  UNRELATED_LABEL,
  waitUntilIdle,
  withEnvironments,
} from "./environment.ts";
import { getSpeedup } from "./goals.ts";
import { PROVIDER_NAMES, PROVIDER_TITLES, type ProviderName, type ProviderUnderTest } from "./providers.ts";
import { createTable, formatNumber, getMedian, type Table, toFileName } from "./report.ts";
import { BenchmarkStack, type Measurement } from "./stack.ts";
import type { Settings } from "./workload.ts";

/** Returns the workload's program before or after its edit, according to `isEdited`. The call is not timed. */
export type PrepareProgram = (
  stack: BenchmarkStack,
  isEdited: boolean,
) => Promise<Pick<Invocation, "program" | "env" | "args">>;

/** The median measurements of one operation, by provider. They are NaN for a provider that did not run. */
export type OperationResult = Record<ProviderName, Measurement>;

export interface LifecycleTable extends Table {
  /** Keyed by operation title. */
  operations: Record<string, OperationResult>;
}

interface PreparedStack {
  stack: BenchmarkStack;
  programs: Record<"first" | "edited", Awaited<ReturnType<PrepareProgram>>>;
}

interface Operation {
  title: string;
  kind: OperationKind;
  program?: "first" | "edited";
  expectsChanges: boolean;
}

interface Run extends Measurement {
  operation: Operation;
  provider: ProviderName;
}

const OPERATIONS: Operation[] = [
  { title: "First preview", kind: "preview", program: "first", expectsChanges: true },
  { title: "First up", kind: "up", program: "first", expectsChanges: true },
  { title: "Unchanged preview", kind: "preview", program: "first", expectsChanges: false },
  { title: "Unchanged up", kind: "up", program: "first", expectsChanges: false },
  { title: "Up with one edit", kind: "up", program: "edited", expectsChanges: true },
  { title: "Refresh", kind: "refresh", expectsChanges: false },
  { title: "Destroy", kind: "destroy", expectsChanges: true },
];

const HEADER = [
  ...["Operation", "Evenkeel (s)", "Go (s)", "Floor (s)", "Speed-up"],
  `Above the floor (s): ${COMPONENTS.join(" + ")}`,
  ...["Memory (MiB)", "Helm, Kustomize (MiB)", "Requests", "State (KiB)"],
];

const METRICS = [
  "seconds",
  "memoryMiB",
  "helpersMiB",
  "providerCpu",
  "helpersCpu",
  "engineCpu",
  "serverCpu",
  "programCpu",
  "requests",
  "watches",
  "stateKiB",
  "changes",
] as const;

/** Measures all `OPERATIONS` with each provider, on a separate cluster for each, and returns the table of medians. */
export async function measureLifecycle(
  title: string,
  settings: Settings,
  prepare: PrepareProgram,
  beforeDestroy?: (stack: BenchmarkStack) => Promise<void>,
): Promise<LifecycleTable> {
  const runs: Run[] = [];
  await withEnvironments(settings, settings.providers.length, async (environments) => {
    const createStacks = () => prepareStacks(environments, settings.providers, prepare);
    // Warm-up with stacks that are discarded: the first command loads the SDK and fills the API server's caches.
    for (const { stack, programs } of await createStacks()) await stack.measure("preview", programs.first);
    for (let round = 0; round < settings.repeat; round++) {
      const stacks = await createStacks();
      for (const [index, operation] of OPERATIONS.entries()) {
        if (operation.kind === "destroy") await Promise.all(stacks.map(({ stack }) => beforeDestroy?.(stack)));
        runs.push(
          ...(await measureOperation(title, operation, rotateLeft(stacks, round + index), environments, settings)),
        );
      }
      await Promise.all(stacks.map(({ stack }) => deleteWorkloadCrds(stack)));
    }
  });

  const operations = Object.fromEntries(
    OPERATIONS.map((operation) => [operation.title, computeMedians(runs.filter((run) => run.operation === operation))]),
  );
  const warnings = runs
    .filter(({ operation, changes }) => operation.expectsChanges !== changes > 0)
    .map(
      ({ operation, provider, changes }) =>
        `${operation.title}: ${PROVIDER_TITLES[provider]} reported ${changes} changes.`,
    );
  return {
    ...createTable(title, HEADER, Object.entries(operations).map(formatRow), [...new Set(warnings)]),
    operations,
  };
}

/** Returns the median of each metric in `runs`, by provider. */
function computeMedians(runs: Run[]): OperationResult {
  const entries = PROVIDER_NAMES.map((provider) => {
    const providerRuns = runs.filter((run) => run.provider === provider);
    return [provider, Object.fromEntries(METRICS.map((key) => [key, getMedian(providerRuns.map((run) => run[key]))]))];
  });
  return Object.fromEntries(entries);
}

/**
 * Measures `operation` on each of `stacks` consecutively, so that changes in machine load affect all providers equally.
 */
async function measureOperation(
  title: string,
  operation: Operation,
  stacks: PreparedStack[],
  environments: BenchmarkEnvironment[],
  { profileDirectory }: Settings,
): Promise<Run[]> {
  const runs: Run[] = [];
  for (const { stack, programs } of stacks) {
    await waitUntilIdle(environments);
    const outputDirectory =
      profileDirectory && join(profileDirectory, toFileName(title), toFileName(operation.title), stack.provider);
    const measurement = await stack.measure(
      operation.kind,
      operation.program && programs[operation.program],
      outputDirectory,
    );
    console.error(
      `${title}, ${PROVIDER_TITLES[stack.provider]}: ${operation.title}, ${formatNumber(measurement.seconds, 2)} s`,
    );
    runs.push({ ...measurement, operation, provider: stack.provider });
  }
  return runs;
}

/** Rotates `items` left by `offset`. The first provider to run pays for warming up the program, so the order varies. */
function rotateLeft<T>(items: T[], offset: number): T[] {
  return [...items.slice(offset % items.length), ...items.slice(0, offset % items.length)];
}

/** Creates a stack for each provider. It does so sequentially, because `prepare` may write shared files. */
async function prepareStacks(
  environments: BenchmarkEnvironment[],
  providers: ProviderUnderTest[],
  prepare: PrepareProgram,
): Promise<PreparedStack[]> {
  const stacks: PreparedStack[] = [];
  for (const [index, provider] of providers.entries()) {
    const stack = await BenchmarkStack.create(environments[index] as BenchmarkEnvironment, provider);
    stacks.push({ stack, programs: { first: await prepare(stack, false), edited: await prepare(stack, true) } });
  }
  return stacks;
}

function formatRow([title, medians]: [string, OperationResult]): string[] {
  const { evenkeel, go, floor: baseline } = medians;
  const formatPair = (key: keyof Measurement) => `${formatNumber(evenkeel[key])} / ${formatNumber(go[key])}`;
  return [
    title,
    ...[evenkeel, go, baseline].map(({ seconds }) => formatNumber(seconds, 2)),
    formatNumber(getSpeedup(medians), 1),
    COMPONENTS.map((component) => formatNumber(getOverhead(medians)[component], 2)).join(" + "),
    `${formatPair("memoryMiB")} / ${formatNumber(baseline.memoryMiB)}`,
    formatNumber(evenkeel.helpersMiB),
    formatPair("requests"),
    formatPair("stateKiB"),
  ];
}

/** Deletes the workload's CRDs, which Helm never uninstalls, so that the next round has to create them again. */
async function deleteWorkloadCrds({ kube }: BenchmarkStack): Promise<void> {
  const path = `${CRDS_PATH}?labelSelector=!${UNRELATED_LABEL}`;
  await kube.api.request("DELETE", path).catch(ignoreStatusCodes(404));
  await waitUntil("the CRDs to be deleted", async () => (await kube.api.request("GET", path)).items.length === 0);
}
