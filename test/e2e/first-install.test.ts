import assert from "node:assert/strict";
import { join } from "node:path";
import * as k8s from "@pulumi/kubernetes";
import * as pulumi from "@pulumi/pulumi";
import { buildChartSpec, writeChart } from "../support/chart-files.ts";
import { buildCrd, scenario } from "../support/index.ts";
import { declareConfigMap, snapshotUids } from "../support/programs.ts";

const buildObject = (kind: string, name: string, annotations = {}) => ({
  apiVersion: "v1",
  kind,
  metadata: { name, annotations },
});
const buildHookPod = (name: string, events: string, spec = {}) => ({
  ...buildObject("Pod", name, { "helm.sh/hook": events }),
  spec: { restartPolicy: "Never", containers: [{ name: "main", image: "app:1" }], ...spec },
});
const writeObjects = (t, chartName: string, objects: object[]) => {
  const template = objects.map((object) => JSON.stringify(object)).join("\n---\n");
  return writeChart(join(t.directory, chartName), buildChartSpec({ "templates/all.yaml": template }));
};

scenario("a Chart v3 installs although its custom resources use up --parallel before their CRDs", async (t) => {
  const kinds = ["Widget", "Gadget", "Gizmo"];
  const crds = kinds.map((kind) => buildCrd(t.group, kind));
  for (const { metadata } of crds) metadata.labels = { rendered: "true" };
  const customResources = Array.from({ length: 60 }, (_, index) => ({
    apiVersion: `${t.group}/v1`,
    kind: kinds[index % kinds.length],
    metadata: { name: `item-${index}`, namespace: t.namespace },
  }));
  const path = writeObjects(t, "web", [...crds, ...customResources]);
  const program = () => {
    // The SDK takes longest to serialize a large CRD. An input that resolves late has the same effect.
    const lastItem = Promise.withResolvers<void>();
    const delayCrd = (object) => {
      if (object.metadata.name === "item-59") setTimeout(lastItem.resolve, 300);
      if (object.kind !== "CustomResourceDefinition") return;
      object.metadata.labels = { transformed: pulumi.output(lastItem.promise.then(() => "true")) };
    };
    new k8s.helm.v3.Chart("web", { path, transformations: [delayCrd] });
  };
  const stack = t.createStack();
  const { messages } = await stack.up(program, { args: ["--parallel", "8"] });
  assert.match(messages, /CustomResourceDefinition \S+ is created ahead of its resource/);
  assert.equal(stack.getResources().filter(({ type }) => type.includes(t.group)).length, 60);
  for (const { metadata } of crds) {
    const live = await t.kube.get("CustomResourceDefinition", metadata.name);
    assert.deepEqual(live.metadata.labels, { transformed: "true" });
  }
  await stack.assertNoChangesInPreview(program, { refresh: true });
});

scenario("writes are retried while a fail-closed webhook is starting", async (t) => {
  // One more than the attempts that the HTTP client makes for any 5xx response.
  const failureCount = 9;
  const remainingFailures = new Map(
    ["plain", "child", "in-release", "hook", "sh.helm.release.v1.recorded.v1"].map((name) => [name, failureCount]),
  );
  await t.addWebhook({ resources: ["configmaps", "secrets"], operations: ["CREATE"] }, (_, { name, dryRun }) => {
    const remainingCount = remainingFailures.get(name) ?? 0;
    if (dryRun || remainingCount === 0) return;
    remainingFailures.set(name, remainingCount - 1);
    throw Object.assign(new Error("starting"), { httpStatus: 503 });
  });
  const hook = buildObject("ConfigMap", "hook", { "helm.sh/hook": "pre-install" });
  const hookChart = writeObjects(t, "hooked", [hook, buildObject("ServiceAccount", "hooked")]);
  const releaseChart = writeObjects(t, "release", [buildObject("ConfigMap", "in-release")]);
  const recordedChart = writeObjects(t, "recorded", [buildObject("ServiceAccount", "recorded")]);
  const { statuses } = await t.createStack().up(() => {
    declareConfigMap("plain");
    new k8s.yaml.v2.ConfigGroup("group", { objs: [buildObject("ConfigMap", "child")] });
    new k8s.helm.v4.Chart("hooked", { chart: hookChart, includeHooks: true });
    new k8s.helm.v3.Release("release", { chart: releaseChart });
    new k8s.helm.v3.Release("recorded", { name: "recorded", chart: recordedChart });
  });
  assert.deepEqual(new Set(remainingFailures.values()), new Set([0]));
  assert.match(statuses.join("\n"), /Retrying: .*failed calling webhook/);
  for (const name of ["plain", "child", "in-release", "hook"]) assert.ok(await t.kube.get("ConfigMap", name));
});

scenario("a ServiceAccount that is both a hook and an ordinary object installs, and survives an upgrade", async (t) => {
  const name = "{{ .Release.Name }}";
  const hookAnnotations = { "helm.sh/hook": "pre-install,pre-upgrade", "helm.sh/hook-weight": "-1" };
  const chart = writeObjects(t, "web", [
    buildObject("ServiceAccount", name, { ...hookAnnotations, "helm.sh/hook-delete-policy": "{{ .Values.policy }}" }),
    buildObject("ServiceAccount", name, { role: "ordinary" }),
    buildObject("ConfigMap", name, { level: "{{ .Values.level }}" }),
  ]);
  const hookPod = JSON.stringify(buildHookPod(name, "pre-install,pre-upgrade", { serviceAccountName: name }));
  t.writeFile("web/templates/pod.yaml", `{{ if ne .Release.Name "v3" }}\n${hookPod}\n{{ end }}`);
  const createProgram = (level: string) => () => {
    const values = { level, policy: "before-hook-creation,hook-succeeded" };
    new k8s.helm.v3.Chart("v3", { path: chart, values });
    new k8s.helm.v4.Chart("v4", { chart, values, includeHooks: true });
    new k8s.helm.v3.Release("release", { name: "release", chart, values });
  };
  const stack = t.createStack();
  const { messages } = await stack.up(createProgram("info"));
  assert.match(messages, /hook ServiceAccount v3 is omitted/);
  const assertSameUids = await snapshotUids(t, "ServiceAccount v3", "ServiceAccount v4");

  assert.ok((await stack.up(createProgram("debug"))).writes.includes("create pods/v4"));
  await assertSameUids();
  for (const name of ["v3", "v4", "release"]) {
    assert.equal((await t.kube.get("ServiceAccount", name)).metadata.annotations.role, "ordinary");
  }
});

scenario("the post-install hook of a Chart v4 runs once, after a first update that failed or was killed", async (t) => {
  const objects = [
    buildObject("ServiceAccount", "app"),
    { ...buildObject("ConfigMap", "settings"), data: { "{{ .Values.key }}": "" } },
    buildHookPod("seed", "post-install"),
  ];
  const chart = writeObjects(t, "web", objects);
  const createProgram = (key: string) => () =>
    void new k8s.helm.v4.Chart("web", { chart, includeHooks: true, values: { key } });
  const stack = t.createStack();
  await stack.up(createProgram("invalid key"), { args: ["--continue-on-error"], expectFailure: true });
  assert.ok(await t.kube.get("ServiceAccount", "app"));

  // The provider is killed after the last object is written, and before the hook is stored.
  const hookRequested = Promise.withResolvers<void>();
  const providerKilled = Promise.withResolvers<void>();
  let isKilled = false;
  await t.addWebhook({ resources: ["pods"], operations: ["CREATE"] }, async () => {
    if (isKilled) return;
    hookRequested.resolve();
    await providerKilled.promise;
    throw new Error("interrupted");
  });
  const operation = await stack.start("up", createProgram("valid"), { expectFailure: true });
  await Promise.race([hookRequested.promise, operation.result]);
  await operation.killProvider();
  isKilled = true;
  providerKilled.resolve();
  await operation.result;

  assert.ok((await stack.up(createProgram("valid"))).writes.includes("create pods/seed"));
  assert.deepEqual((await stack.up(createProgram("valid"))).writes, []);
});
