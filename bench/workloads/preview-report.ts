import * as k8s from "@pulumi/kubernetes";
import { type Program, serveProgram } from "../../sandbox/pulumi/inline-program.ts";
import { EVENKEEL_PROVIDER_PATH } from "../../sandbox/pulumi/project.ts";
import { withEnvironment } from "../environment.ts";
import { createTable, formatGoalStatus, formatNumber, getMedian } from "../report.ts";
import { BenchmarkStack } from "../stack.ts";
import { mapRange, type Settings, type Workload } from "../workload.ts";
import { createApplication } from "./applications.ts";
import { generateLargeChart, SMALL_CHART_PATH } from "./charts.ts";

const MAX_TIME_RATIO = 1.15;
const RUN_COUNT = 5;

/** Returns the programs to preview, by title. Each is deployed first with `isEdited` false. */
function createPrograms(settings: Settings): Record<string, (isEdited: boolean) => Program> {
  const [applicationCount, releaseCount] = [settings.scaleCount(100), settings.scaleCount(10)];
  const largeChart = settings.chart ?? generateLargeChart(settings);
  const getValues = (isEdited: boolean): Record<string, number> => (isEdited ? { replicaCount: 2 } : {});
  return {
    [`${applicationCount * 3} plain objects, one edited`]: (isEdited) => () =>
      void mapRange(applicationCount, (index) => createApplication(index, isEdited)),
    [`${releaseCount} Releases, all edited`]: (isEdited) => () =>
      void mapRange(releaseCount, (index) => {
        const name = `release-${index}`;
        return new k8s.helm.v3.Release(name, { name, chart: SMALL_CHART_PATH, values: getValues(isEdited) });
      }),
    "A large chart as Chart v4, edited": (isEdited) => () =>
      void new k8s.helm.v4.Chart("bench", { chart: largeChart, values: getValues(isEdited), skipAwait: true }),
  };
}

/** Compares `evenkeel preview` with `pulumi preview`, both with Evenkeel as the provider, in alternating runs. */
export const measurePreviewReport: Workload = async (settings) => {
  const rows: string[][] = [];
  for (const [title, createProgram] of Object.entries(createPrograms(settings))) {
    const runs = await withEnvironment(settings, async (environment) => {
      const stack = await BenchmarkStack.create(environment, { name: "evenkeel", executable: EVENKEEL_PROVIDER_PATH });
      await stack.measure("up", { program: createProgram(false) });
      const pairs: { pulumi: number; evenkeel: number }[] = [];
      for (let round = 0; round < RUN_COUNT * settings.repeat; round++) {
        const pulumi = await timePreview(stack, createProgram(true), "pulumi");
        pairs.push({ pulumi, evenkeel: await timePreview(stack, createProgram(true), "evenkeel") });
      }
      return pairs;
    });
    const [evenkeel, pulumi] = [getMedian(runs.map((it) => it.evenkeel)), getMedian(runs.map((it) => it.pulumi))];
    const [times, ratio] = [`${formatNumber(evenkeel, 2)} / ${formatNumber(pulumi, 2)}`, evenkeel / pulumi];
    rows.push([title, times, formatNumber(ratio, 2), formatGoalStatus(ratio, MAX_TIME_RATIO)]);
  }
  const headers = ["Program", "Time (s)", "Ratio", `Goal of ${MAX_TIME_RATIO}`];
  return createTable("`evenkeel preview` against `pulumi preview`", headers, rows);
};

/** Returns the seconds that the `preview` of `command` takes for `program`. Throws if it fails. */
async function timePreview(stack: BenchmarkStack, program: Program, command: "pulumi" | "evenkeel"): Promise<number> {
  const host = await serveProgram(program, true);
  const args = ["preview", `--client=${host.address}`, "--exec-kind=auto.inline"];
  try {
    return await stack.timeCommand(command, command === "evenkeel" ? [...args, "--format=markdown"] : args);
  } finally {
    await host.close();
  }
}
