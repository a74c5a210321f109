import { writeFileSync } from "node:fs";
import { availableParallelism, cpus } from "node:os";
import { join, resolve } from "node:path";
import { parseArgs } from "node:util";
import { runMain } from "../sandbox/entry-point.ts";
import { resolveTool } from "../sandbox/toolchain.ts";
import { DEFAULT_KUBERNETES_VERSION, optimizedTools } from "../sandbox/tools.ts";
import { buildOverviewTables } from "./overview.ts";
import { PROVIDER_NAMES, prepareProvider } from "./providers.ts";
import { renderRatioChart } from "./ratio-chart.ts";
import { toMarkdown } from "./report.ts";
import { loadResults, saveResult } from "./results.ts";
import { buildScalingTables } from "./scaling-goals.ts";
import type { Settings, Workload } from "./workload.ts";
import {
  createApplicationsWorkload,
  measureExplicitProviders,
  measureNewVersion,
  measureRenderMode,
} from "./workloads/applications.ts";
import { createChartWorkload, createReleaseWorkload } from "./workloads/charts.ts";
import { measureCommands } from "./workloads/commands.ts";
import { measureCustomResources } from "./workloads/custom-resources.ts";
import { measureDrift } from "./workloads/drift.ts";
import { measureBundle, measureOverlay } from "./workloads/manifests.ts";
import { measurePackageAdd, measureYamlProgram } from "./workloads/package-schema.ts";
import { measurePreviewReport } from "./workloads/preview-report.ts";
import { measureReleases } from "./workloads/releases.ts";
import { measureStartup } from "./workloads/startup.ts";
import { measureWaitLatency } from "./workloads/wait-latency.ts";
import { measureWaitScale } from "./workloads/wait-scale.ts";

const WORKLOADS: Record<string, Workload> = {
  "start-up": measureStartup,
  commands: measureCommands,
  "one-app": createApplicationsWorkload(1),
  "yaml-program": measureYamlProgram,
  "package-add": measurePackageAdd,
  "small-chart": createChartWorkload("small"),
  "small-chart-v3": createChartWorkload("small", "v3"),
  "small-release": createReleaseWorkload("small"),
  "wait-latency": measureWaitLatency,
  "large-chart": createChartWorkload("large"),
  "large-chart-v3": createChartWorkload("large", "v3"),
  "large-release": createReleaseWorkload("large"),
  releases: measureReleases,
  "preview-report": measurePreviewReport,
  drift: measureDrift,
  bundle: measureBundle,
  overlay: measureOverlay,
  "new-version": measureNewVersion,
  "render-mode": measureRenderMode,
  "ten-providers": measureExplicitProviders,
  "custom-resources": measureCustomResources,
  "wait-scale": measureWaitScale,
  "many-apps": createApplicationsWorkload(100),
  "most-apps": createApplicationsWorkload(1000),
};

/** Runs only if it is named, because it is ten times the size of the next largest workload. */
const OPT_IN_WORKLOAD = "most-apps";

const USAGE = `Usage: npm run bench -- [WORKLOAD...] [OPTION...]

Workloads (default: all but ${OPT_IN_WORKLOAD}): ${Object.keys(WORKLOADS).join(", ")}

  --repeat N              Report the median of N runs (default: 1)
  --scale F               Multiply every count by F, such as 0.05 for a quick check (default: 1)
  --providers LIST        Any of ${PROVIDER_NAMES.join(",")} (default: all)
  --chart PATH            The large chart (default: a generated one)
  --chart-edit KEY=VALUE  The value that its edit sets (default: replicaCount=2)
  --bundle FILE           The manifest bundle (default: a generated one)
  --latency MS            Add latency to each round trip to the cluster, such as 40 (default: 0)
  --crds N                Install this many unrelated CRDs first, such as 500 (default: 0)
  --journaling            Imitate a journaling backend, by skipping intermediate checkpoints
  --parallel N            Run the engine with this --parallel (default: the engine's own)
  --profile               Save CPU profiles of the engine and the provider with the results
  --out DIRECTORY         Output directory for the results and the chart (default: bench/results)
  --report                Print the saved tables and regenerate the chart, without measuring

Each table is printed to stdout when its workload finishes. Progress is printed to stderr.`;

const { values, positionals } = parseArgs({
  allowPositionals: true,
  options: {
    repeat: { type: "string", default: "1" },
    scale: { type: "string", default: "1" },
    providers: { type: "string", default: PROVIDER_NAMES.join(",") },
    chart: { type: "string" },
    "chart-edit": { type: "string" },
    bundle: { type: "string" },
    latency: { type: "string", default: "0" },
    crds: { type: "string", default: "0" },
    out: { type: "string", default: join(import.meta.dirname, "results") },
    journaling: { type: "boolean", default: false },
    parallel: { type: "string" },
    profile: { type: "boolean", default: false },
    report: { type: "boolean" },
    help: { type: "boolean" },
  },
});
const [repeat, scale] = [Number(values.repeat), Number(values.scale)];
const [latencyMs, unrelatedCrdCount] = [Number(values.latency), Number(values.crds)];
const requestedNames = values.providers.split(",");
const providerNames = PROVIDER_NAMES.filter((name) => requestedNames.includes(name));
const isValid =
  positionals.every((name) => name in WORKLOADS) &&
  providerNames.length === requestedNames.length &&
  [repeat >= 1, scale > 0, latencyMs >= 0, unrelatedCrdCount >= 0].every(Boolean);
if (values.help || !isValid) {
  console.error(USAGE);
  process.exit(isValid ? 0 : 2);
}

const resolveUserPath = (path: string): string => resolve(process.env.INIT_CWD ?? ".", path);
const outputDirectory = resolveUserPath(values.out);
const printParagraph = (text: string): void => console.log(`${text}\n`);

async function runWorkloads(): Promise<void> {
  const [providers] = await Promise.all([
    Promise.all(providerNames.map(async (name) => ({ name, executable: await prepareProvider(name, values.profile) }))),
    resolveTool(optimizedTools.engine),
  ]);
  const settings: Settings = {
    providers,
    repeat,
    latencyMs,
    unrelatedCrdCount,
    skipsCheckpoints: values.journaling,
    parallelism: Number(values.parallel) || undefined,
    scaleCount: (count) => Math.ceil(count * scale),
    chart: values.chart && resolveUserPath(values.chart),
    chartEdit: values["chart-edit"],
    bundle: values.bundle && resolveUserPath(values.bundle),
    profileDirectory: values.profile ? outputDirectory : undefined,
  };
  const hardware = `${availableParallelism()} cores of ${cpus()[0]?.model}`;
  const machine = `${hardware}, Node ${process.versions.node}, Kubernetes ${DEFAULT_KUBERNETES_VERSION}`;
  const sampling = repeat === 1 ? "One run" : `Median of ${repeat} runs`;
  printParagraph(`${machine}. ${sampling}. Cells with slashes show Evenkeel / Go provider / floor.`);
  const variant = [
    scale !== 1 && `scale ${scale}`,
    latencyMs > 0 && `${latencyMs} ms away`,
    unrelatedCrdCount > 0 && `${unrelatedCrdCount} unrelated CRDs`,
    values.journaling && "journaling",
    values.parallel !== undefined && `--parallel ${values.parallel}`,
    values.profile && "profiled",
  ].filter((part) => part !== false);
  const defaultWorkloads = Object.keys(WORKLOADS).filter((name) => name !== OPT_IN_WORKLOAD);
  for (const workload of positionals.length > 0 ? positionals : defaultWorkloads) {
    try {
      const table = await (WORKLOADS[workload] as Workload)(settings);
      const result = { workload, variant, machine, repeat, ...table, title: [table.title, ...variant].join(", ") };
      saveResult(outputDirectory, result);
      printParagraph(toMarkdown(result));
    } catch (error) {
      // One failed workload does not abort a long run.
      console.error(`${workload} failed:`, error);
      process.exitCode = 1;
    }
  }
}

await runMain(async () => {
  if (!values.report) await runWorkloads();
  const results = loadResults(outputDirectory, Object.keys(WORKLOADS));
  if (values.report && results.length === 0) throw new Error(`${outputDirectory} contains no results.`);
  const savedTables = values.report ? [...results, ...buildOverviewTables(results)] : [];
  for (const table of [...savedTables, ...buildScalingTables(results)]) printParagraph(toMarkdown(table));
  const svg = renderRatioChart(results);
  if (svg) writeFileSync(join(outputDirectory, "ratios.svg"), svg);
});
