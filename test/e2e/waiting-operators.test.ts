import assert from "node:assert/strict";
import { join } from "node:path";
import * as k8s from "@pulumi/kubernetes";
import { buildChartSpec, writeChart } from "../support/chart-files.ts";
import { buildCrd, scenario } from "../support/index.ts";
import { BACKGROUND_DELETION } from "../support/objects.ts";
import { buildManifest, DirectWaiter } from "../support/waiting.ts";

scenario("PULUMI_K8S_AWAIT_ALL waits for an operator's resource: plain, in a component and in a Release", async (t) => {
  const resourceType = `${t.group}/v1/Network`;
  await t.kube.create(buildCrd(t.group, "Network"));
  await t.kube.list(resourceType);
  // A Crossplane composite resource, whose API group can be unique to this scenario.
  const buildNetwork = (name: string) =>
    buildManifest("Network", name, { apiVersion: `${t.group}/v1`, spec: { crossplane: {} } });
  const chart = writeChart(join(t.directory, "web"), buildChartSpec({ "templates/a.yaml": buildNetwork("released") }));
  const program = () => {
    new k8s.apiextensions.CustomResource("plain", buildNetwork("plain"));
    new k8s.yaml.v2.ConfigGroup("group", { objs: [buildNetwork("child")] });
    new k8s.helm.v3.Release("web", { name: "web", chart });
  };
  const setStatus = (name: string, status: string) =>
    t.kube.patchStatus(resourceType, name, {
      conditions: [
        { type: "Synced", status: "True" },
        { type: "Ready", status, reason: `Reason-${name}` },
      ],
    });

  const stack = t.createStack();
  const running = await stack.start("up", program, { env: { PULUMI_K8S_AWAIT_ALL: "true" } });
  const names = ["plain", "child", "released"];
  for (const name of names) {
    await t.kube.waitFor(resourceType, name, Boolean);
    await setStatus(name, "False");
  }
  for (const name of names) {
    await running.waitFor(new RegExp(`its condition Ready is False \\(Reason-${name}\\)`));
    await setStatus(name, "True");
  }
  await running.result;
  assert.equal(stack.getResource("plain").outputs.status.conditions[1].status, "True");

  const defaultStack = t.createStack();
  await defaultStack.up(() => void new k8s.apiextensions.CustomResource("other", buildNetwork("other")));
  assert.equal(defaultStack.getResource("other").outputs.status, undefined);
});

scenario("a foreground deletion that dependents prolong names a command and an annotation that end it", async (t) => {
  const resourceType = `${t.group}/v1/Database`;
  await t.kube.create(buildCrd(t.group, "Database"));
  await t.kube.list(resourceType);
  const buildDatabase = (name: string, annotations = {}) =>
    buildManifest("Database", name, { apiVersion: `${t.group}/v1`, metadata: { annotations } });
  const addDependent = async (name: string) => {
    const { apiVersion, kind, metadata } = await t.kube.get(resourceType, name);
    const ownerReferences = [{ apiVersion, kind, name, uid: metadata.uid, blockOwnerDeletion: true }];
    // The finalizer keeps one dependent in existence, as an operator that recreates it would.
    await t.kube.create(buildManifest("ConfigMap", name, { metadata: { ownerReferences, finalizers: ["a.test/b"] } }));
    t.after(() => t.kube.patch("ConfigMap", name, { metadata: { finalizers: null } }).catch(() => {}));
  };
  await t.kube.create(buildDatabase("foreground"));
  await addDependent("foreground");
  const path = `/apis/${t.group}/v1/namespaces/${t.namespace}/databases/foreground`;
  const deleting = await t.kube.api.request("DELETE", path, { propagationPolicy: "Foreground" });
  const waiter = new DirectWaiter(t);
  const error = await waiter.waitForDeletion(deleting, 0.1).then(assert.fail, (cause) => cause);
  assert.match(error.message, /pulumi.com\/deletionPropagationPolicy: "background"/);
  const [, command] = /run `kubectl (.*?)`/.exec(error.message);
  await t.kubectl(...command.split(" "));
  await waiter.waitForDeletion(deleting);

  const stack = t.createStack();
  await stack.up(() => void new k8s.apiextensions.CustomResource("a", buildDatabase("annotated", BACKGROUND_DELETION)));
  await addDependent("annotated");
  await stack.destroy();
  assert.deepEqual(await t.kube.list(resourceType), []);
});
