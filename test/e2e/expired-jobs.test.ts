import assert from "node:assert/strict";
import { join } from "node:path";
import * as k8s from "@pulumi/kubernetes";
import { buildChartSpec, writeChart } from "../support/chart-files.ts";
import { assertChanges, scenario, waitUntil } from "../support/index.ts";
import { declareConfigMap } from "../support/programs.ts";

const buildJobSpec = (container, fields = {}) => ({
  backoffLimit: 0,
  template: { spec: { restartPolicy: "Never", containers: [{ name: "main", image: "app:1", ...container }] } },
  ...fields,
});
const buildExpiringJob = (name, version, image) => ({
  apiVersion: "batch/v1" as const,
  kind: "Job" as const,
  metadata: { name, labels: { version } },
  spec: buildJobSpec({ image }, { ttlSecondsAfterFinished: 0 }),
});
const listJobWrites = ({ writes }) => writes.filter((write) => write.startsWith("patch jobs/")).toSorted();
const waitForExpiry = (t) =>
  waitUntil("the TTL controller to delete each Job", async () => (await t.kube.list("Job")).length === 0);

scenario("an expired Job is not drift, and runs again only if its spec changes", async (t) => {
  const template = buildExpiringJob("{{ .Release.Name }}", "{{ .Values.version }}", "{{ .Values.image }}");
  const chart = writeChart(join(t.directory, "web"), buildChartSpec({ "templates/job.yaml": template }));
  const createProgram = (version: string, image: string) => () => {
    new k8s.batch.v1.Job("plain", buildExpiringJob("plain", version, image));
    new k8s.helm.v4.Chart("chart", { chart, values: { version, image } });
    new k8s.helm.v3.Release("release", { name: "release", chart, values: { version, image }, waitForJobs: true });
  };
  const allJobWrites = ["patch jobs/chart", "patch jobs/plain", "patch jobs/release"];
  const child = `Job chart:${t.namespace}/chart`;
  const stack = t.createStack();
  assert.deepEqual(listJobWrites(await stack.up(createProgram("v1", "app:1"))), allJobWrites);
  await waitForExpiry(t);

  const relabeled = createProgram("v2", "app:1");
  const preview = await stack.preview(relabeled, { refresh: true });
  assert.deepEqual(preview.drift, []);
  assertChanges(preview, ["update Job plain", `update ${child}`, "update Release release"]);
  assert.deepEqual(listJobWrites(await stack.up(relabeled)), []);
  await stack.assertNoChangesInPreview(relabeled, { refresh: true });

  const rerun = await stack.up(createProgram("v2", "app:2"));
  assertChanges(rerun, ["replace Job plain", `replace ${child}`, "update Release release"]);
  assert.deepEqual(listJobWrites(rerun), allJobWrites);
});

scenario("a failed Job that its TTL deleted runs again once its Pod template is corrected", async (t) => {
  const createProgram =
    (image: string, options = {}) =>
    () =>
      void new k8s.batch.v1.Job("migrate", buildExpiringJob("migrate", "v1", image), options);
  const stack = t.createStack();
  const failed = await stack.up(createProgram("crash"), { expectFailure: true });
  assert.match(failed.messages, /change its Pod template/);
  await waitForExpiry(t);
  assert.deepEqual(listJobWrites(await stack.up(createProgram("app:1"))), ["patch jobs/migrate"]);

  // Completed and expired, it runs again on request.
  await waitForExpiry(t);
  const args = ["--replace", stack.getResource("migrate").urn];
  const replaced = await stack.up(createProgram("app:1", { deleteBeforeReplace: true }), { args });
  assert.deepEqual(listJobWrites(replaced), ["patch jobs/migrate"]);
});

scenario("the hint to run a named Job again with --replace works", async (t) => {
  const createProgram =
    (level: string, options = {}) =>
    () => {
      const settings = declareConfigMap("settings", { data: { level } });
      const spec = buildJobSpec({ envFrom: [{ configMapRef: { name: settings.metadata.name } }] });
      new k8s.batch.v1.Job("migrate", { metadata: { name: "migrate" }, spec }, options);
    };
  const getUid = async () => (await t.kube.get("Job", "migrate")).metadata.uid;
  const stack = t.createStack();
  await stack.up(createProgram("info"));
  const originalUid = await getUid();
  const { messages } = await stack.up(createProgram("debug"));
  assert.match(messages, /\[RestartSkipped\]\s+To run it again, set .*deleteBeforeReplace: true.*--replace/);

  const args = ["--replace", stack.getResource("migrate").urn];
  const withoutOption = await stack.up(createProgram("debug"), { args, expectFailure: true });
  assert.match(withoutOption.messages, /\[AlreadyExists\][\s\S]*With `--replace`, set .*deleteBeforeReplace: true/);
  assert.equal(await getUid(), originalUid);
  const replaced = await stack.up(createProgram("debug", { deleteBeforeReplace: true }), { args });
  assertChanges(replaced, ["replace Job migrate"]);
  assert.notEqual(await getUid(), originalUid);
});
