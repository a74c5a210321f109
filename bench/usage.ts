import {
  type CpuSeconds,
  listChildPids,
  listDescendantPids,
  readCommandLine,
  readCpuSeconds,
  readResidentMiB,
  sumCpuSeconds,
} from "./procfs.ts";

const SAMPLE_INTERVAL_MS = 20;

/** The resource usage of one `pulumi` command. Values are NaN without /proc. The keys are stored in result files. */
export interface Usage {
  /** The peak total resident memory of the provider processes. */
  memoryMiB: number;
  /** The peak total resident memory of their subprocesses, such as Helm. */
  helpersMiB: number;
  /** CPU seconds, summed over all threads, as are the fields below. */
  providerCpu: number;
  helpersCpu: number;
  engineCpu: number;
  serverCpu: number;
  /** The CPU seconds of this process, which runs the Pulumi program. */
  programCpu: number;
}

const isProvider = (pid: number): boolean => readCommandLine(pid).includes("pulumi-resource-kubernetes");

/**
 * Lists the provider's descendants, except those between fork and exec, which still report its command line and memory.
 */
const listSubprocesses = (providerPid: number): number[] =>
  listDescendantPids(providerPid).filter((pid) => !isProvider(pid));

const sum = (values: number[]): number => values.reduce((total, value) => total + value, 0);

/**
 * Returns the total RSS of `pids`, or the peak RSS of one of them if that is larger, to catch a peak between samples.
 */
function measureMemoryMiB(pids: number[]): number {
  return Math.max(
    sum(pids.map((pid) => readResidentMiB(pid, "VmRSS"))),
    ...pids.map((pid) => readResidentMiB(pid, "VmHWM")),
  );
}

/** Starts sampling the newly spawned engine `enginePid`. Call the returned function after the engine exits. */
export function startUsageSampling(enginePid: number, serverPids: number[] = []): () => Usage {
  const readCpuTotals = (): { commands: number; program: number; server: number } => ({
    commands: readCpuSeconds(process.pid)?.exitedChildren ?? Number.NaN,
    program: sumCpuSeconds([process.pid]),
    server: sumCpuSeconds(serverPids),
  });
  const before = readCpuTotals();
  const lastSamples = new Map<number, CpuSeconds>();
  let [memoryMiB, helpersMiB] = [0, 0];
  const timer = setInterval(() => {
    const providers = new Map(
      listChildPids(enginePid)
        .filter(isProvider)
        .map((pid) => [pid, listSubprocesses(pid)]),
    );
    for (const [pid, subprocessPids] of providers) {
      const seconds = readCpuSeconds(pid);
      if (!seconds) continue;
      // The provider may exit right after its last subprocess, before the next sample, so running ones count too.
      const runningSeconds = sum(subprocessPids.map((subprocessPid) => readCpuSeconds(subprocessPid)?.own ?? 0));
      lastSamples.set(pid, {
        ...seconds,
        exitedChildren: Math.max(seconds.exitedChildren + runningSeconds, lastSamples.get(pid)?.exitedChildren ?? 0),
      });
    }
    memoryMiB = Math.max(memoryMiB, measureMemoryMiB([...providers.keys()]));
    helpersMiB = Math.max(helpersMiB, measureMemoryMiB([...providers.values()].flat()));
  }, SAMPLE_INTERVAL_MS);

  return () => {
    clearInterval(timer);
    const after = readCpuTotals();
    const providerCpu = sum([...lastSamples.values()].map(({ own }) => own));
    const helpersCpu = sum([...lastSamples.values()].map(({ exitedChildren }) => exitedChildren));
    return {
      memoryMiB: memoryMiB || Number.NaN,
      helpersMiB,
      providerCpu,
      helpersCpu,
      engineCpu: after.commands - before.commands - providerCpu - helpersCpu,
      programCpu: after.program - before.program,
      serverCpu: after.server - before.server,
    };
  };
}
