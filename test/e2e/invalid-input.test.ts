import assert from "node:assert/strict";
import { createServer } from "node:net";
import { join } from "node:path";
import * as k8s from "@pulumi/kubernetes";
import * as pulumi from "@pulumi/pulumi";
import { assertChanges, listenOnLoopback, type Result, scenario } from "../support/index.ts";
import { declareConfigMap, declareDeployment, declareResource } from "../support/programs.ts";

function assertValidationError({ messages, writes }: Result, ...patterns: RegExp[]): void {
  for (const pattern of patterns) assert.match(messages, pattern);
  assert.doesNotMatch(messages, /unexpectedly|\[InternalError\]|\.c?js:\d+/);
  assert.deepEqual(writes, []);
}

scenario("an invalid input is reported with its field, and nothing is written", async (t) => {
  const stack = t.createStack();
  const runFailingUp = (program: () => unknown) => stack.up(() => void program(), { expectFailure: true });
  assertValidationError(
    await runFailingUp(() => declareDeployment("web", {}, { spec: { replicas: "three" } })),
    /Deployment \S+web: spec.replicas must be/,
    /Correct/,
  );
  assertValidationError(
    await runFailingUp(() => declareConfigMap("c", { data: { port: 80 } })),
    /ConfigMap \S+c: data.port must be/,
  );
  assertValidationError(
    await runFailingUp(() => declareConfigMap("c", { metadata: { name: 7 } })),
    /metadata.name must be a string/,
  );
  assertValidationError(await runFailingUp(() => declareConfigMap("a/b")), /"a\/b" is not a valid Kubernetes name/);
  assertValidationError(
    await runFailingUp(() => new k8s.core.v1.ConfigMapList("list", { items: [] })),
    /List is not an object/,
  );
  const removedVersion = await runFailingUp(() => declareResource("extensions/v1beta1", "Ingress", "old"));
  assert.match(removedVersion.messages, /Ingress \S+old: the API server does not serve.*Use networking.k8s.io\/v1/s);
  assert.deepEqual(
    stack.getResources().filter(({ type }) => type.startsWith("kubernetes:")),
    [],
  );
});

scenario("a rejection names the field, and masks the secret that the API server quotes", async (t) => {
  const stack = t.createStack();
  const notBase64 = await stack.up(() => void new k8s.core.v1.Secret("s", { data: { key: "plain canary!" } }), {
    expectFailure: true,
  });
  assertValidationError(notBase64, /data.key.*base64/);

  const key = pulumi.secret('quoted "canary"\\ <x>');
  const program = () =>
    void declareDeployment("web", { env: [{ name: "A", valueFrom: { secretKeyRef: { name: "s", key } } }] });
  const results = [
    await stack.preview(program, { expectFailure: true }),
    await stack.up(program, { expectFailure: true }),
  ];
  for (const { messages } of results) assert.match(messages, /secretKeyRef\.key: Invalid value: "\[secret\]"/);
  for (const { output } of [notBase64, ...results]) assert.doesNotMatch(output + stack.readStateText(), /canary/);
});

scenario(
  "a missing kubeconfig or an unreachable cluster keeps a resource in the state, and a deleted object removes it",
  async (t) => {
    const stack = t.createStack();
    const program = (level: string) => () =>
      void declareConfigMap("settings", { metadata: { namespace: t.namespace, labels: { level } } });
    await stack.up(program("info"));
    const before = stack.getResource("settings").outputs;

    const closedServer = createServer();
    const server = `https://127.0.0.1:${await listenOnLoopback(closedServer)}`;
    closedServer.close();
    const unreachableEnv = { KUBECONFIG: t.writeFile("unreachable", t.buildKubeconfig({ cluster: { server } })) };
    assertValidationError(
      await stack.refresh({ env: unreachableEnv, expectFailure: true }),
      /ConfigMap \S+settings/,
      new RegExp(server),
    );
    assertValidationError(
      await stack.up(program("debug"), { env: unreachableEnv, expectFailure: true }),
      /ConfigMap \S+settings/,
      new RegExp(server),
    );
    const offline = await stack.preview(program("debug"), { env: unreachableEnv });
    assertChanges(offline, ["update ConfigMap settings"]);
    assert.match(offline.messages, /Server-side dry run skipped/);

    const missingKubeconfigEnv = { KUBECONFIG: join(t.directory, "absent") };
    assertValidationError(
      await stack.up(program("debug"), { env: missingKubeconfigEnv, expectFailure: true }),
      /ConfigMap \S+settings.*absent/s,
    );
    assert.deepEqual(stack.getResource("settings").outputs, before);

    await t.kube.delete("ConfigMap", "settings");
    assertChanges(await stack.refresh(), ["delete ConfigMap settings"]);
  },
);

scenario("conflicting provider settings are rejected", async (t) => {
  const assertConfigRejected = async (config: object, pattern: RegExp) =>
    assertValidationError(
      await t.createStack({ config }).preview(() => void declareConfigMap("c"), { expectFailure: true }),
      pattern,
    );
  await assertConfigRejected({ "kubernetes:alwaysRender": true }, /alwaysRender works only in render mode/);
  await assertConfigRejected(
    { "kubernetes:renderYamlToDirectory": t.directory, "kubernetes:context": "x" },
    /renderYamlToDirectory conflicts with context/,
  );
  await assertConfigRejected({ "kubernetes:strictMode": true }, /strictMode forbids the default provider/);
});
