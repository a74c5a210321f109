import assert from "node:assert/strict";
import { join } from "node:path";
import * as k8s from "@pulumi/kubernetes";
import * as pulumi from "@pulumi/pulumi";
import { buildChartSpec, buildConfigMapTemplate, writeChart } from "../support/chart-files.ts";
import { scenario } from "../support/index.ts";
import { buildAwaitedConfigMap, buildJob, READY_PATCH, withAnnotations } from "../support/waiting.ts";

const SKIPPED_HOOKS = /hooks of the chart are skipped/g;

scenario("skipped hooks are listed only when the chart changes, and an update shows its reason", async (t) => {
  const chart = writeChart(
    join(t.directory, "web"),
    buildChartSpec({
      "templates/a.yaml": buildConfigMapTemplate("a", { level: ".Values.level" }),
      "templates/b.yaml": buildConfigMapTemplate("b", { level: ".Values.level" }),
      "templates/hook.yaml": withAnnotations(buildJob("migrate"), { "helm.sh/hook": "pre-upgrade" }),
    }),
  );
  const createProgram = (level: string, token: pulumi.Input<string>) => () => {
    new k8s.helm.v4.Chart("web", { chart, values: { level } });
    new k8s.core.v1.ConfigMap("settings", { data: { token } });
  };
  const stack = t.createStack();
  const token = "plaintext-at-first";
  assert.equal((await stack.up(createProgram("info", token))).messages.match(SKIPPED_HOOKS).length, 1);
  assert.equal((await stack.preview(createProgram("debug", token))).messages.match(SKIPPED_HOOKS).length, 1);

  const secretProgram = () => createProgram("info", pulumi.secret(token))();
  const summary = await stack.preview(secretProgram, { args: ["--diff=false"] });
  assert.doesNotMatch(summary.messages, SKIPPED_HOOKS);
  assert.match(summary.output, /settings update \[diff: ~newly secret values\]/);
  const { output } = await stack.up(secretProgram);
  assert.doesNotMatch(output, SKIPPED_HOOKS);
  assert.ok(!output.includes(token), output);
});

scenario("a failure beside a chart is the only error, and names its object despite a Secret's value", async (t) => {
  const chart = writeChart(
    join(t.directory, "web"),
    buildChartSpec({ "templates/a.yaml": buildAwaitedConfigMap("last") }),
  );
  const invalidData = Promise.withResolvers<Record<string, string>>();
  let hasChartReturned = false;
  const program = () => {
    new k8s.helm.v4.Chart("web", { chart }).urn.apply(() => {
      hasChartReturned = true;
    });
    const secret = new k8s.core.v1.Secret("login", { stringData: { username: t.namespace } });
    const inputs = { metadata: { name: "invalid" }, data: invalidData.promise };
    new k8s.core.v1.ConfigMap("invalid", inputs, { dependsOn: secret });
  };
  const running = await t.createStack().start("up", program, { expectFailure: true });
  await t.kube.waitFor("ConfigMap", "last", Boolean);
  invalidData.resolve({ [`${t.namespace} key`]: "a" });
  await running.waitFor(/InvalidObject/);
  // The chart's last step now ends at the moment when the engine starts to shut down.
  await t.kube.patch("ConfigMap", "last", READY_PATCH);

  const { messages } = await running.result;
  assert.equal(hasChartReturned, false);
  assert.deepEqual(messages.match(/^error: [^:\n]*/gm), [
    `error: ConfigMap ${t.namespace}/invalid`,
    "error: update failed",
  ]);
  assert.match(messages, /Invalid value: "\[secret\] key"/);
});
