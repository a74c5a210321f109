import { execFileSync } from "node:child_process";
import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { createTemporaryDirectory, runProcess } from "../../sandbox/processes.ts";
import { createIsolatedEnvironment } from "../../sandbox/pulumi/environment.ts";
import { resolveTool } from "../../sandbox/toolchain.ts";
import { helm3 } from "../../sandbox/tools.ts";
import { readCpuSeconds } from "../procfs.ts";
import { buildBaseline } from "../providers.ts";
import { createTable, formatGoalStatus, formatNumber, getMedian } from "../report.ts";
import { CLI_PATH } from "../stack.ts";
import { mapRange, type Workload } from "../workload.ts";
import { SMALL_CHART_PATH } from "./charts.ts";

const RUN_COUNT = 15;
const MAX_TIME_RATIO = 3;

/** Returns the CPU time of this process's exited children, which machine load affects less than wall time. */
const getChildrenCpuMs = (): number => (readCpuSeconds(process.pid)?.exitedChildren ?? Number.NaN) * 1000;

/** Compares `evenkeel` commands with minimal Node programs that serve as their baselines. */
export const measureCommands: Workload = async ({ repeat, scaleCount }) => {
  const directory = createTemporaryDirectory("evenkeel-bench-");
  const env = createIsolatedEnvironment(directory, "", [await resolveTool(helm3)]);
  const manifestDirectory = join(directory, "manifests");
  mkdirSync(manifestDirectory);
  const rendered = await runProcess(
    "helm",
    ["template", "bench", SMALL_CHART_PATH, `--set=components=${scaleCount(250)}`],
    {
      env,
    },
  );
  const documents = rendered.split(/^---\n/m).filter(Boolean);
  for (const [index, text] of documents.entries()) writeFileSync(join(manifestDirectory, `${index}.yaml`), text);

  function timeCommand([program = "", ...args]: string[]): { wallMs: number; cpuMs: number } {
    const [startTime, startCpuMs] = [performance.now(), getChildrenCpuMs()];
    execFileSync(program, args, { env });
    return { wallMs: performance.now() - startTime, cpuMs: getChildrenCpuMs() - startCpuMs };
  }

  function measureRow(title: string, command: string[], baselineTitle: string, baselineCommand: string[]): string[] {
    const runs = mapRange(scaleCount(RUN_COUNT) * repeat, () => ({
      evenkeel: timeCommand(command),
      baseline: timeCommand(baselineCommand),
    }));
    const getWallMs = (key: "evenkeel" | "baseline") => getMedian(runs.map((pair) => pair[key].wallMs));
    const getCpuMs = (key: "evenkeel" | "baseline") => runs.reduce((sum, pair) => sum + pair[key].cpuMs, 0);
    const ratio = getWallMs("evenkeel") / getWallMs("baseline");
    return [
      title,
      baselineTitle,
      `${formatNumber(getWallMs("evenkeel"))} / ${formatNumber(getWallMs("baseline"))}`,
      formatNumber(ratio, 1),
      formatNumber(getCpuMs("evenkeel") / getCpuMs("baseline"), 1),
      formatGoalStatus(ratio, MAX_TIME_RATIO),
    ];
  }

  const checkCommand = [CLI_PATH, "check", "--offline", manifestDirectory];
  const parseCommand = [await buildBaseline("parse.ts", "parse"), manifestDirectory];
  return createTable(
    "The command",
    ["Command", "Against", "Time (ms)", "Ratio", "Ratio of processor time", `Goal of ${MAX_TIME_RATIO}`],
    [
      measureRow("`evenkeel --help`", [CLI_PATH, "--help"], "`node -e 0`", [process.execPath, "-e", "0"]),
      measureRow(
        `\`evenkeel check --offline\`, ${documents.length} files`,
        checkCommand,
        "Only parsing them",
        parseCommand,
      ),
    ],
  );
};
