import { existsSync, readFileSync, realpathSync, rmSync } from "node:fs";
import { delimiter, dirname, join } from "node:path";
import * as k8s from "@pulumi/kubernetes";
import type * as pulumi from "@pulumi/pulumi";
import type { Json } from "../../sandbox/api.ts";
import { buildChartSpec, buildConfigMapTemplate, type ChartSpec, writeChart } from "./chart-files.ts";
import type { Scenario } from "./scenario.ts";

/** Declares a Release. `skipAwait` defaults to true, because most scenarios do not test the wait. */
export function declareRelease(args: Json, options?: pulumi.CustomResourceOptions, name = "web"): k8s.helm.v3.Release {
  return new k8s.helm.v3.Release(name, { name, skipAwait: true, ...args }, options);
}

export function buildDeploymentTemplate(podAnnotations = "{}", container = ""): string {
  return `apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .Release.Name }}
spec:
  replicas: {{ .Values.replicas | default 1 }}
  selector:
    matchLabels: { app: {{ .Release.Name }} }
  template:
    metadata:
      labels: { app: {{ .Release.Name }} }
      annotations: ${podAnnotations}
    spec:
      containers:
        - name: app
          image: {{ .Values.image | default "app:1" | quote }}
          ${container}
`;
}

export function buildHookJobTemplate(name: string, events: string, image = '"app:1"'): string {
  return `apiVersion: batch/v1
kind: Job
metadata:
  name: {{ .Release.Name }}-${name}
  annotations: { helm.sh/hook: "${events}" }
spec:
  backoffLimit: 0
  template:
    spec:
      restartPolicy: Never
      containers: [{ name: job, image: {{ ${image} | quote }} }]
`;
}

/** Returns a chart with a Deployment, and a ConfigMap `RELEASE-settings` that contains the value `level`. */
export function buildWebChart(extraFiles: ChartSpec = {}, metadata: Json = {}): ChartSpec {
  return buildChartSpec(
    {
      "values.yaml": "level: info\n",
      "templates/deployment.yaml": buildDeploymentTemplate(),
      "templates/settings.yaml": buildConfigMapTemplate("settings", { level: ".Values.level" }),
      ...extraFiles,
    },
    metadata,
  );
}

export function writeLocalChart(t: Scenario, files: ChartSpec, directory = "chart"): string {
  return writeChart(join(t.directory, directory), files);
}

/** Returns the status of each revision of the release `name`, oldest first. */
export async function getRevisionStatuses(t: Scenario, name = "web", namespace = t.namespace): Promise<string[]> {
  const records = await t.kube.withNamespace(namespace).list("Secret", `owner=helm,name=${name}`);
  const labels = records.map(({ metadata }) => metadata.labels);
  return labels.sort((a, b) => a.version - b.version).map(({ status }) => status);
}

/** Records the `helm` processes of a stack that uses `env`. `take` returns and clears their PIDs and arguments. */
export function recordHelmCalls(t: Scenario): { env: NodeJS.ProcessEnv; take(): string[] } {
  const helmPath = realpathSync(join(t.env.PATH.split(delimiter)[0] ?? "", "helm"));
  const log = join(t.directory, "helm.log");
  const script = t.writeFile("wrappers/helm", `#!/bin/sh\necho $$ $* >> '${log}'\nexec '${helmPath}' "$@"\n`, 0o755);
  return {
    env: { PATH: dirname(script) + delimiter + t.env.PATH },
    take() {
      const lines = existsSync(log) ? readFileSync(log, "utf8").trimEnd().split("\n") : [];
      rmSync(log, { force: true });
      return lines;
    },
  };
}
