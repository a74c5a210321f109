import assert from "node:assert/strict";
import * as pulumi from "@pulumi/pulumi";
import { FaultProxy } from "../support/fault-proxy.ts";
import { assertChanges, scenario } from "../support/index.ts";
import { killAtWrites } from "../support/kill-points.ts";
import { getFirstContainer } from "../support/programs.ts";
import { createNamespace, writeObjectsChart } from "../support/release-objects.ts";
import { getRevisionStatuses } from "../support/releases.ts";
import { buildWorkload, declareChild, declareObject, declareObjectsRelease } from "../support/workloads.ts";

const FAILURE = { expectFailure: true, args: ["--continue-on-error"] };
/** A StatefulSet and a DaemonSet fail only by a timeout, within which their rollback must complete too. */
const TIMEOUT_SECONDS = 5;
const OPT_IN = { "pulumi.com/rollbackOnFailure": "true" };

const getImage = async (kube, kind: string, name: string) => getFirstContainer(await kube.get(kind, name)).image;
const getTimeoutSeconds = (image: string) => (image.startsWith("crash") ? TIMEOUT_SECONDS : 60);

function buildAwaitedWorkload(kind: string, name: string, container, annotations = {}, namespace?: string) {
  const timeout = { "pulumi.com/timeoutSeconds": String(getTimeoutSeconds(container.image)) };
  return buildWorkload(kind, name, container, {}, { namespace, annotations: { ...annotations, ...timeout } });
}

scenario("a failed update rolls each workload back to its last ready spec", async (t) => {
  const chart = writeObjectsChart(t);
  const workloads = [
    ["Deployment", "web"],
    ["StatefulSet", "db"],
    ["DaemonSet", "agent"],
    ["Deployment", "child"],
    ["Deployment", "release-web"],
    ["StatefulSet", "release-db"],
  ];
  const buildProgram =
    (image: string, annotations = {}) =>
    () => {
      const objects = workloads.map(([kind, name]) => buildAwaitedWorkload(kind, name, { image }, annotations));
      // Only the ready spec has the secret.
      if (image === "app:1")
        getFirstContainer(objects[0]).env = [{ name: "TOKEN", value: pulumi.secret("first-token") }];
      for (const object of objects.slice(0, 3)) declareObject(object);
      declareChild(objects[3]);
      declareObjectsRelease(chart, "release", objects.slice(4), { timeout: getTimeoutSeconds(image) });
      declareObject(
        buildAwaitedWorkload("Deployment", "opted-out", { image }, { "pulumi.com/rollbackOnFailure": "false" }),
      );
    };
  const stack = t.createStack();
  await stack.up(buildProgram("app:1"));
  await stack.up(buildProgram("crash:1"), FAILURE);
  assert.equal(await getImage(t.kube, "Deployment", "web"), "crash:1");
  assert.doesNotMatch(stack.readStateText(), /first-token/);

  const program = buildProgram("crash:2", OPT_IN);
  const { messages } = await stack.up(program, { ...FAILURE, env: { PULUMI_K8S_ROLLBACK_ON_FAILURE: "true" } });
  assert.match(messages, /DATABASE_URL is not set/);
  for (const [kind, name] of workloads) {
    assert.match(messages, new RegExp(`${kind} \\S+/${name} was rolled back to its last ready spec, and is ready`));
    assert.equal(await getImage(t.kube, kind, name), "app:1");
  }
  assert.match(messages, /Pod \S+\/db-0 is deleted: it is not ready/);
  assert.equal(await getImage(t.kube, "Deployment", "opted-out"), "crash:2");
  assert.deepEqual(await getRevisionStatuses(t, "release"), ["deployed", "failed", "failed"]);
  const { outputs } = stack.getResource("web");
  assert.deepEqual(outputs.spec, (await t.kube.get("Deployment", "web")).spec);
  assert.equal(getFirstContainer(outputs.__inputs).image, "app:1");
  assert.doesNotMatch(stack.readStateText() + messages, /first-token/);

  const preview = await stack.preview(program, { refresh: true });
  assertChanges(preview, [
    ...["Deployment web", "StatefulSet db", "DaemonSet agent", "Deployment opted-out"].map((it) => `update ${it}`),
    `update Deployment child:${t.namespace}/child`,
    "update Release release",
  ]);
  assert.equal(preview.getStep("web").diff["spec.template.spec.containers[0].image"], "update");
  assert.equal(preview.messages.match(/rolls back to the last ready spec/g).length, workloads.length, preview.messages);

  await stack.up(buildProgram("app:2", OPT_IN));
  for (const [kind, name] of workloads) assert.equal(await getImage(t.kube, kind, name), "app:2");
  assert.equal(stack.getResource("web").outputs.__evenkeel.lastReady, undefined);
});

scenario("the next run completes a rollback whose provider was killed", async (t) => {
  const chart = writeObjectsChart(t);
  // The writes are the update, the rollback and the deletion of the stuck Pod. A Release first writes its record.
  const killPoints = await Promise.all(
    [1, 2, 3].flatMap((count) =>
      [false, true].map(async (isRelease) => {
        const name = `${isRelease ? "release" : "plain"}-${count}`;
        return { name, isRelease, kube: await createNamespace(t, name), writeCount: count + Number(isRelease) };
      }),
    ),
  );
  const buildProgram = (image: string) => () => {
    for (const {
      name,
      isRelease,
      kube: { namespace },
    } of killPoints) {
      const object = buildAwaitedWorkload("StatefulSet", "db", { image }, OPT_IN, namespace);
      if (isRelease) declareObjectsRelease(chart, name, [object], { namespace, timeout: getTimeoutSeconds(image) });
      else declareObject(object, undefined, name);
    }
  };
  const proxy = await FaultProxy.start(t);
  const stack = t.createStack({ env: proxy.buildEnv() });
  await stack.up(buildProgram("app:1"));
  await killAtWrites(stack, proxy, "up", buildProgram("crash"), killPoints);

  const { messages } = await stack.up(buildProgram("crash"), { ...FAILURE, refresh: true });
  assert.equal(messages.match(/was rolled back to its last ready spec/g)?.length, killPoints.length, messages);
  for (const { name, kube } of killPoints) {
    assert.equal(await getImage(kube, "StatefulSet", "db"), "app:1", name);
    assert.equal((await kube.get("Pod", "db-0")).spec.containers[0].image, "app:1", name);
  }
});
