import { once } from "node:events";
import { join } from "node:path";
import { promisify } from "node:util";
import { Server, ServerCredentials } from "@grpc/grpc-js";
import { createTemporaryDirectory, killProcess, spawnSupervised } from "../../sandbox/processes.ts";
import { createIsolatedEnvironment } from "../../sandbox/pulumi/environment.ts";
import { buildExecutable, warmCodeCache } from "../../scripts/package/executable.ts";
import { readResidentMiB } from "../procfs.ts";
import { PROVIDER_TITLES, type ProviderUnderTest } from "../providers.ts";
import { createTable, formatGoalStatus, formatNumber, getMedian } from "../report.ts";
import type { Workload } from "../workload.ts";

const RUN_COUNT = 15;
const MAX_NPM_TIME_RATIO = 3;
const MAX_EXECUTABLE_TIME_RATIO = 2;

interface Program {
  title: string;
  executable: string;
  /** Default: the engine's address. */
  args?: string[];
  maxTimeRatio?: number;
}

interface Sample {
  elapsedMs: number;
  peakMiB: number;
}

/** Returns the programs for `provider`. Evenkeel has two: the npm package and the single executable. */
async function preparePrograms({ name, executable }: ProviderUnderTest): Promise<Program[]> {
  const title = PROVIDER_TITLES[name];
  if (name !== "evenkeel") return [{ title, executable }];
  const singleExecutable = join(createTemporaryDirectory("evenkeel-bench-"), "pulumi-resource-kubernetes");
  await buildExecutable(singleExecutable);
  await warmCodeCache(singleExecutable);
  return [
    { title: `${title}, npm package`, executable, maxTimeRatio: MAX_NPM_TIME_RATIO },
    { title: `${title}, single executable`, executable: singleExecutable, maxTimeRatio: MAX_EXECUTABLE_TIME_RATIO },
  ];
}

async function measureProgram(executable: string, args: string[], env: NodeJS.ProcessEnv): Promise<Sample> {
  const startTime = performance.now();
  const child = spawnSupervised(executable, args, { env });
  await Promise.race([once(child, "exit"), child.stdout && once(child.stdout, "data")]);
  const sample = { elapsedMs: performance.now() - startTime, peakMiB: readResidentMiB(child.pid ?? 0, "VmHWM") };
  if (child.exitCode) throw new Error(`${executable} exited with code ${child.exitCode}.`);
  await killProcess(child);
  return sample;
}

/** Measures each provider's time and peak memory until it prints its port, and compares the time with `node -e 0`. */
export const measureStartup: Workload = async ({ providers, repeat, scaleCount }) => {
  const env = createIsolatedEnvironment(createTemporaryDirectory("evenkeel-bench-"), "", []);
  const baseline: Program = { title: "`node -e 0`", executable: process.execPath, args: ["-e", "0"] };
  const programs = [baseline, ...(await Array.fromAsync(providers, preparePrograms)).flat()];
  const engine = new Server();
  const port = await promisify(engine.bindAsync.bind(engine))("127.0.0.1:0", ServerCredentials.createInsecure());
  const samples = new Map<Program, Sample[]>();
  for (let round = 0; round < scaleCount(RUN_COUNT) * repeat; round++) {
    for (const program of programs) {
      const { executable, args = [`127.0.0.1:${port}`] } = program;
      samples.getOrInsert(program, []).push(await measureProgram(executable, args, env));
    }
  }
  engine.forceShutdown();

  const getSampleMedian = (program: Program, key: keyof Sample): number =>
    getMedian(samples.get(program)?.map((sample) => sample[key]) ?? []);
  const rows = programs.map((program) => {
    const { title, maxTimeRatio } = program;
    const elapsedMs = getSampleMedian(program, "elapsedMs");
    const ratio = elapsedMs / getSampleMedian(baseline, "elapsedMs");
    const peakMiB = getSampleMedian(program, "peakMiB");
    const goal = maxTimeRatio ? `${maxTimeRatio}: ${formatGoalStatus(ratio, maxTimeRatio)}` : "";
    return [title, formatNumber(elapsedMs), formatNumber(ratio, 1), goal, peakMiB ? formatNumber(peakMiB, 1) : ""];
  });
  return createTable("Start-up", ["Program", "Time (ms)", "Times `node -e 0`", "Goal", "Peak memory (MiB)"], rows);
};
