import { waitUntilIdle, withEnvironment } from "../environment.ts";
import { createTable, formatGoalStatus, formatNumber, getMedian } from "../report.ts";
import { BenchmarkStack } from "../stack.ts";
import { mapRange, measureInterleaved, type Workload } from "../workload.ts";
import { createApplication } from "./applications.ts";

const MAX_TIME_RATIO = 0.1;

/** Compares `evenkeel drift` with the Go provider's `pulumi refresh --preview-only`, each on a stack that it deployed. */
export const measureDrift: Workload = async (settings) => {
  const count = settings.scaleCount(100);
  const providers = settings.providers.filter(({ name }) => name === "evenkeel" || name === "go");
  const results = await measureInterleaved({ ...settings, providers }, (provider) =>
    withEnvironment(settings, async (environment) => {
      const stack = await BenchmarkStack.create(environment, provider);
      await stack.measure("up", { program: () => void mapRange(count, (index) => createApplication(index, false)) });
      await waitUntilIdle([environment]);
      return provider.name === "go"
        ? stack.timeCommand("pulumi", ["refresh", "--preview-only"])
        : stack.timeCommand("evenkeel", ["drift"]);
    }),
  );
  const [evenkeel = Number.NaN, go = Number.NaN] = [results.evenkeel, results.go].map((runs) => getMedian(runs));
  const ratio = evenkeel / go;
  return createTable(
    `Drift in ${count * 3} plain objects`,
    ["`evenkeel drift` (s)", "The Go provider's `refresh --preview-only` (s)", "Ratio", `Goal of ${MAX_TIME_RATIO}`],
    [[formatNumber(evenkeel, 2), formatNumber(go, 2), formatNumber(ratio, 2), formatGoalStatus(ratio, MAX_TIME_RATIO)]],
  );
};
