// The other tests rely on the harness to detect changes, writes and failures. These tests verify that with the Go
// provider, so that a bug in Evenkeel cannot mask a bug in the harness.
import assert from "node:assert/strict";
import * as k8s from "@pulumi/kubernetes";
import * as pulumi from "@pulumi/pulumi";
import { assertChanges, buildCrd, encryptConfigValue, scenario } from "../support/index.ts";

scenario("the harness reports steps, writes, drift, secrets and failures", async (t) => {
  const stack = t.createStack({ provider: "go", config: { "test:password": encryptConfigValue("hunter2") } });
  const program = (level: string) => () => {
    const password = new pulumi.Config().requireSecret("password");
    new k8s.core.v1.ConfigMap("settings", { metadata: { name: "settings", labels: { level } } });
    return { password };
  };

  const created = await stack.up(program("info"));
  assertChanges(created, ["create ConfigMap settings"]);
  assert.deepEqual(created.writes, ["patch configmaps/settings"]);
  assert.equal(created.outputs.password, "hunter2");
  assert.doesNotMatch(stack.readStateText(), /hunter2/);

  await stack.assertNoChangesInPreview(program("info"));
  await assert.rejects(stack.assertNoChangesInPreview(program("debug")), /update ConfigMap settings/);

  await t.addWebhook({ resources: ["configmaps"] }, ({ metadata }) => assert.notEqual(metadata.labels?.level, "trace"));
  const rejected = await stack.up(program("trace"), { expectFailure: true });
  assert.match(rejected.messages, /denied the request/);
  assert.deepEqual(rejected.getStep("settings").diff, { "metadata.labels.level": "update" });

  await t.kube.patch("ConfigMap", "settings", { metadata: { labels: { level: "warn" } } });
  assert.deepEqual((await stack.preview(program("warn"), { refresh: true })).drift, ["update ConfigMap settings"]);
  await t.kube.delete("ConfigMap", "settings");
  assertChanges(await stack.refresh(), ["delete ConfigMap settings"]);
});

scenario("a webhook mutates objects, and RBAC applies to a restricted kubeconfig", async (t) => {
  await t.kube.create(buildCrd(t.group, "Widget"));
  await t.addWebhook({ resources: ["widgets"] }, (widget) => delete widget.spec.color);
  const widget = {
    apiVersion: `${t.group}/v1`,
    kind: "Widget",
    metadata: { name: "a" },
    spec: { color: "red", size: 1 },
  };
  assert.deepEqual((await t.kube.create(widget)).spec, { size: 1 });

  const rules = [{ apiGroups: [""], resources: ["configmaps"], verbs: ["list"] }];
  const kubeconfigOption = `--kubeconfig=${t.writeFile("reader", await t.createRestrictedKubeconfig({ rules }))}`;
  await t.kubectl(kubeconfigOption, "get", "configmaps");
  await assert.rejects(t.kubectl(kubeconfigOption, "get", "secrets"), /Forbidden/);
});
