import assert from "node:assert/strict";
import { join } from "node:path";
import * as k8s from "@pulumi/kubernetes";
import { Shell } from "../support/command.ts";
import { scenario } from "../support/index.ts";

const ENDPOINTS = "apiVersion: v1\nkind: Endpoints\nmetadata: { name: {{ .Values.name }} }\n";
const DELETE_HOOK = `apiVersion: policy/v1beta1
kind: PodDisruptionBudget
metadata: { name: drain, annotations: { helm.sh/hook: pre-delete } }
`;

const listFindings = ({ upgrade }) =>
  upgrade.objects
    .map(({ apiVersion, name, status, sources }) => `${apiVersion} ${name}: ${status} in ${sources}`)
    .sort();

scenario("preview names the API versions in the program, the state and Helm's records", async (t) => {
  const shell = await Shell.open(t);
  t.writeFile("chart/Chart.yaml", "apiVersion: v2\nname: db\nversion: 1.0.0\n");
  t.writeFile("chart/templates/endpoints.yaml", ENDPOINTS);
  t.writeFile("chart/templates/hook.yaml", `{{ if .Values.hook }}\n${DELETE_HOOK}{{ end }}\n`);
  let values = { name: "old", hook: true };
  let flowVersion = "v1beta3";
  await shell.writeProject(() => {
    new k8s.core.v1.Endpoints("unchanged", { metadata: { name: "unchanged" } });
    new k8s.helm.v3.Release("db", { name: "db", chart: join(t.directory, "chart"), values });
    // No cluster that the sandbox runs by default serves a version that a supported release removes.
    const provider = new k8s.Provider("files", { renderYamlToDirectory: join(t.directory, "out") });
    const flow = {
      apiVersion: `flowcontrol.apiserver.k8s.io/${flowVersion}`,
      kind: "FlowSchema",
      metadata: { name: "batch" },
    };
    new k8s.apiextensions.CustomResource("flow", flow, { provider });
  });
  await shell.createStack("dev");
  await shell.run("evenkeel run -- pulumi up --skip-preview");

  const { stdout } = await shell.run("evenkeel preview --kubernetes-version 1.33", 1);
  assert.match(stdout, /^API versions in Kubernetes 1.33 \(4 objects\)$/m);
  assert.match(
    stdout,
    /FlowSchema batch: .* removed in Kubernetes 1.32. Use .*\/v1. Found in the program and the stack's state.$/m,
  );
  assert.match(stdout, /PodDisruptionBudget \w+\/drain: .* Use policy\/v1. Found in the program and Helm's record.$/m);
  assert.match(stdout, /^Blocked by --kubernetes-version/m);

  // An update that fixes the versions passes, and the deployed objects are still listed.
  values = { name: "new", hook: false };
  flowVersion = "v1";
  assert.deepEqual(listFindings(await shell.json("evenkeel preview --json --kubernetes-version v1.33.1")), [
    "flowcontrol.apiserver.k8s.io/v1beta3 batch: removed in state",
    "policy/v1beta1 drain: removed in helm-record",
    "v1 new: deprecated in program",
    "v1 old: deprecated in helm-record",
    "v1 unchanged: deprecated in program,state",
  ]);
  await shell.run("evenkeel run -- pulumi up --skip-preview");
  const fixed = await shell.run("evenkeel preview --format markdown --kubernetes-version 1.32");
  assert.match(fixed.stdout, /No API version that Kubernetes 1.32 deprecates or lacks/);
});
