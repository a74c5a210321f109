import { cpSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { basename, join } from "node:path";
import * as k8s from "@pulumi/kubernetes";
import { dump, load } from "js-yaml";
import type { Json } from "../../sandbox/api.ts";
import { createTemporaryDirectory } from "../../sandbox/processes.ts";
import { buildLargeCrd } from "../large-crd.ts";
import { measureLifecycle } from "../lifecycle.ts";
import { prerenderForBaseline } from "../prerender.ts";
import type { BenchmarkStack } from "../stack.ts";
import { mapRange, type Settings, type Workload } from "../workload.ts";

export const SMALL_CHART_PATH = join(import.meta.dirname, "../chart");

type ChartSize = "small" | "large";

/** Copies the small chart, with 18 components and 8 CRDs (80 objects, 3 MB of CRDs), and returns the path. */
export function generateLargeChart({ scaleCount }: Settings): string {
  const directory = createTemporaryDirectory("evenkeel-chart-");
  cpSync(SMALL_CHART_PATH, directory, { recursive: true });
  const valuesFile = join(directory, "values.yaml");
  writeFileSync(valuesFile, dump({ ...(load(readFileSync(valuesFile, "utf8")) as Json), components: scaleCount(18) }));
  mkdirSync(join(directory, "crds"));
  mapRange(scaleCount(8), (index) =>
    writeFileSync(join(directory, `crds/${index}.yaml`), dump(buildLargeCrd(`Part${index}`, scaleCount(375_000)))),
  );
  return directory;
}

function selectChart(size: ChartSize, settings: Settings): { title: string; path: string; editedValues: Json } {
  const userChart = size === "large" ? settings.chart : undefined;
  const [key = "", value = ""] = ((userChart && settings.chartEdit) || "replicaCount=2").split("=");
  return {
    title: userChart ? basename(userChart) : `A ${size} chart`,
    path: userChart ?? (size === "large" ? generateLargeChart(settings) : SMALL_CHART_PATH),
    editedValues: key.split(".").reduceRight((inner, name) => ({ [name]: inner }), load(value)),
  };
}

/** Returns a workload that deploys the chart of `size` as a Chart of `version`. */
export const createChartWorkload =
  (size: ChartSize, version: "v3" | "v4" = "v4"): Workload =>
  (settings) => {
    const { title, path, editedValues } = selectChart(size, settings);
    return measureLifecycle(`${title} as Chart ${version}`, settings, async (stack, isEdited) => {
      const values = isEdited ? editedValues : {};
      // No operator runs in the sandbox, so a real chart's Services may never have endpoints.
      const args = { values, namespace: stack.kube.namespace, skipAwait: path === settings.chart };
      return {
        env: await prerenderForBaseline(stack, () => renderChart(stack, path, values)),
        program() {
          if (version === "v3") new k8s.helm.v3.Chart("bench", { ...args, path });
          else new k8s.helm.v4.Chart("bench", { ...args, name: "bench", chart: path });
        },
      };
    });
  };

/** Returns a workload that deploys the chart of `size` as a Release. */
export const createReleaseWorkload =
  (size: ChartSize): Workload =>
  (settings) => {
    const { title, path, editedValues } = selectChart(size, settings);
    return measureLifecycle(`${title} as a Release`, settings, async (_, isEdited) => ({
      program: () =>
        void new k8s.helm.v3.Release("bench", { name: "bench", chart: path, values: isEdited ? editedValues : {} }),
    }));
  };

function renderChart(stack: BenchmarkStack, path: string, values: Json): Promise<string> {
  const file = join(stack.directory, "values.json");
  writeFileSync(file, JSON.stringify(values));
  return stack.runHelm("template", "bench", path, "--include-crds", "--no-hooks", `--values=${file}`);
}
