import { readFile } from "node:fs/promises";
import { createServer } from "node:http";
import { basename, join } from "node:path";
import * as k8s from "@pulumi/kubernetes";
import { listenOnLoopback } from "../../sandbox/ports.ts";
import { createTemporaryDirectory } from "../../sandbox/processes.ts";
import { measureLifecycle } from "../lifecycle.ts";
import { mapRange, type Workload } from "../workload.ts";
import { SMALL_CHART_PATH } from "./charts.ts";

/** Releases of a pinned version of the small chart, from a loopback repository. The edit changes one Release. */
export const measureReleases: Workload = async (settings) => {
  const count = settings.scaleCount(20);
  const directory = createTemporaryDirectory("evenkeel-repository-");
  const repository = createServer((request, response) => {
    readFile(join(directory, basename(request.url ?? ""))).then(
      (content) => response.end(content),
      () => response.writeHead(404).end(),
    );
  }).unref();
  const source = {
    chart: "bench",
    version: "1.0.0",
    repositoryOpts: { repo: `http://127.0.0.1:${await listenOnLoopback(repository)}` },
  };
  return measureLifecycle(`${count} Releases from a repository`, settings, async (stack, isEdited) => {
    await stack.runHelm("package", SMALL_CHART_PATH, `--destination=${directory}`);
    await stack.runHelm("repo", "index", directory);
    return {
      program() {
        mapRange(count, (index) => {
          const [name, replicaCount] = [`release-${index}`, isEdited && index === 0 ? 2 : 1];
          return new k8s.helm.v3.Release(name, { ...source, name, values: { replicaCount } });
        });
      },
    };
  });
};
