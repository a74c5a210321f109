import assert from "node:assert/strict";
import { join } from "node:path";
import * as k8s from "@pulumi/kubernetes";
import { buildChartSpec, buildConfigMapTemplate, writeChart } from "../support/chart-files.ts";
import { assertChanges, buildCrd, scenario } from "../support/index.ts";

const buildHookAnnotations = (events: string, weight = 0, policy?: string) => ({
  "helm.sh/hook": events,
  "helm.sh/hook-weight": String(weight),
  ...(policy && { "helm.sh/hook-delete-policy": policy }),
});
const buildPodSpec = (image: string) => ({ restartPolicy: "Never", containers: [{ name: "main", image }] });
const buildJob = (name: string, annotations, image = "app") => ({
  apiVersion: "batch/v1",
  kind: "Job",
  metadata: { name, annotations },
  spec: { backoffLimit: 0, template: { spec: buildPodSpec(image) } },
});
const buildPod = (name: string, annotations, image = "app") => ({
  apiVersion: "v1",
  kind: "Pod",
  metadata: { name, annotations },
  spec: buildPodSpec(image),
});

const withShortMarkerName = (writes: string[]) =>
  writes.map((write) => write.replace(/pulumi-pending-install-\w+/, "marker"));

function createProgramFactory(t, hooks: object[], extraFiles = {}) {
  const files = Object.fromEntries(hooks.map((hook, index) => [`templates/hook-${index}.yaml`, hook]));
  const serviceAccount =
    '{apiVersion: v1, kind: ServiceAccount, metadata: {name: app, labels: {level: "{{ .Values.level }}"}}}';
  const chart = writeChart(
    join(t.directory, "web"),
    buildChartSpec({ ...files, ...extraFiles, "templates/app.yaml": serviceAccount }),
  );
  return (values = {}, includeHooks = true) =>
    () =>
      void new k8s.helm.v4.Chart("web", { chart, includeHooks, values: { level: "info", ...values } });
}

scenario(
  "hooks run in weight order before and after the chart's objects, and only if an object is written",
  async (t) => {
    const widgetMetadata = { name: "needs-crd", annotations: buildHookAnnotations("pre-install", 11) };
    const program = createProgramFactory(
      t,
      [
        buildJob("second", buildHookAnnotations("pre-install", 10)),
        buildJob("first", buildHookAnnotations("pre-install, pre-upgrade", 9, "hook-succeeded"), "slow:1"),
        { apiVersion: `${t.group}/v1`, kind: "Widget", metadata: widgetMetadata },
        buildPod("after", buildHookAnnotations("post-install,post-upgrade", -1)),
        buildPod("test", buildHookAnnotations("test")),
        buildJob("cleanup", buildHookAnnotations("pre-delete")),
      ],
      { "crds/widget.yaml": buildCrd(t.group, "Widget") },
    );
    const stack = t.createStack();
    const buildOrderPattern = (...hooks: string[]) =>
      new RegExp(`in this order: \\[Hook\\]${hooks.map((hook) => `\\s+${hook}`).join("")}$`, "m");

    const preview = await stack.preview(program());
    assert.deepEqual(preview.writes, []);
    assert.match(
      preview.messages,
      buildOrderPattern(
        "pre-install: Job .*/first",
        "pre-install: Job .*/second",
        ".*needs-crd",
        "post-install: Pod .*/after",
      ),
    );
    assert.match(preview.messages, /skipped: \[Hook\]\s+Job .*\/cleanup \(pre-delete\)\s+A Chart runs only/);

    const installed = await stack.up(program(), { args: ["--parallel=1"] });
    assert.deepEqual(withShortMarkerName(installed.writes), [
      `patch customresourcedefinitions/widgets.${t.group}`,
      "create jobs/first",
      "create jobs/second",
      "create widgets/needs-crd",
      "delete jobs/first",
      "create configmaps/marker",
      "patch serviceaccounts/app",
      "create pods/after",
      "delete configmaps/marker",
    ]);
    assert.equal((await t.kube.get("Job", "second")).status.succeeded, 1);
    assert.equal((await t.kube.get("Pod", "after")).status.phase, "Succeeded");
    assert.doesNotMatch((await stack.assertNoChanges(program())).messages, /will run/);

    const updatedProgram = program({ level: "debug" });
    assert.match(
      (await stack.preview(updatedProgram)).messages,
      buildOrderPattern("pre-upgrade: Job .*/first", "post-upgrade: Pod .*/after"),
    );
    assert.deepEqual((await stack.up(updatedProgram)).writes, [
      "create jobs/first",
      "delete jobs/first",
      "patch serviceaccounts/app",
      "delete pods/after",
      "create pods/after",
    ]);
  },
);

scenario("a failed pre-install hook fails the chart, and skipped hooks are listed", { helm: 4 }, async (t) => {
  const program = createProgramFactory(
    t,
    [buildJob("migrate", buildHookAnnotations("pre-install", 0, "hook-failed"), "crash")],
    {
      "templates/map.yaml": buildConfigMapTemplate("map", {}),
    },
  );
  const stack = t.createStack();
  const failed = await stack.up(program(), { expectFailure: true });
  assert.match(failed.messages, /pre-install hook Job .*\/migrate failed[\s\S]*DATABASE_URL is not set/);
  assert.equal(failed.messages.match(/^error: .*migrate failed/gm).length, 1);
  assert.deepEqual(failed.writes, ["create jobs/migrate", "delete jobs/migrate"]);

  assert.match(
    (await stack.preview(program({}, false))).messages,
    /skipped: \[Hook\]\s+Job .*\/migrate \(pre-install\)/,
  );
  stack.config["kubernetes:suppressHelmHookWarnings"] = true;
  const withoutHooks = await stack.up(program({}, false));
  assert.deepEqual(withoutHooks.writes.toSorted(), ["patch configmaps/web-map", "patch serviceaccounts/app"]);
  assert.doesNotMatch(withoutHooks.messages, /migrate/);
});

scenario("a failed post-install hook reruns in the next up, and in no other operation", async (t) => {
  const program = createProgramFactory(
    t,
    [buildPod("seed", buildHookAnnotations("post-install"), "{{ .Values.image }}")],
    {
      "templates/before.yaml": buildConfigMapTemplate("before", {}, buildHookAnnotations("pre-install,pre-upgrade")),
    },
  );
  const stack = t.createStack();
  const failed = await stack.up(program({ image: "crash" }), { expectFailure: true });
  assert.match(failed.output, /post-install hook Pod .*\/seed failed[\s\S]*DATABASE_URL is not set/);

  const fixedProgram = program({ image: "app" });
  const updatedProgram = program({ image: "app", level: "debug" });
  const provider = stack.getResources().find(({ type }) => type.startsWith("pulumi:providers:"));
  assert.deepEqual((await stack.up(updatedProgram, { args: ["--target", provider.urn] })).writes, []);
  assert.deepEqual(
    (await (await stack.start("refresh", updatedProgram, { args: ["--run-program"] })).result).writes,
    [],
  );

  const preview = await stack.preview(fixedProgram);
  assertChanges(preview, []);
  assert.match(preview.messages, /in this order: \[Hook\]\s+post-install: Pod .*\/seed$/m);
  assert.deepEqual(withShortMarkerName((await stack.up(fixedProgram)).writes), [
    "delete pods/seed",
    "create pods/seed",
    "delete configmaps/marker",
  ]);

  await t.kube.patchStatus("Pod", "seed", { phase: "Failed" });
  const { writes } = await (await stack.start("destroy", updatedProgram, { args: ["--run-program"] })).result;
  assert.deepEqual(writes, ["delete serviceaccounts/app"]);
});
