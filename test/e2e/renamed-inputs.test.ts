import assert from "node:assert/strict";
import * as k8s from "@pulumi/kubernetes";
import { assertChanges, buildCrd, scenario } from "../support/index.ts";
import { declareCrd } from "../support/programs.ts";

function createSecret(name, fields, options, labels) {
  new k8s.core.v1.Secret(name, { metadata: { name, labels }, ...fields }, options);
}

async function getEntries(t, name) {
  const { data = {} } = await t.kube.get("Secret", name);
  return Object.fromEntries(Object.entries(data).map(([key, value]) => [key, atob(value)]));
}

for (const provider of ["evenkeel", "go"]) {
  scenario(`ignoreChanges preserves a Secret's stringData, in state written by ${provider}`, async (t) => {
    const stack = t.createStack({ config: { "kubernetes:enableSecretMutable": true } });
    const createProgram = (password, labels, extraData) => () => {
      const stringData = { password, user: "admin" };
      createSecret("whole", { stringData }, { ignoreChanges: ["stringData"] }, labels);
      createSecret("key", { stringData }, { ignoreChanges: ["stringData.password"] }, labels);
      createSecret("data", { stringData }, { ignoreChanges: ["data"] }, labels);
      const data = { host: btoa("db"), ...extraData };
      createSecret("mixed", { stringData, data }, { ignoreChanges: ["stringData"] }, labels);
    };
    const assertNoWrites = (result) => {
      assertChanges(result, []);
      assert.deepEqual([result.writes, result.drift], [[], []]);
    };
    const port = { port: btoa("5432") };
    await stack.up(createProgram("first-canary", undefined, port), { provider });
    assertNoWrites(await stack.up(createProgram("first-canary", undefined, port)));

    await t.kubectl("patch", "secret", "whole", "key", "-p", '{"stringData":{"password":"rotated-canary"}}');
    assertNoWrites(await stack.up(createProgram("second-canary", undefined, port), { refresh: true }));

    assertChanges(
      await stack.up(createProgram("second-canary", { tier: "db" })),
      ["whole", "key", "data", "mixed"].map((name) => `update Secret ${name}`),
    );
    assert.deepEqual(await Promise.all(["whole", "key", "data", "mixed"].map((name) => getEntries(t, name))), [
      { password: "rotated-canary", user: "admin" },
      { password: "rotated-canary", user: "admin" },
      { password: "first-canary", user: "admin" },
      { password: "first-canary", user: "admin", host: "db" },
    ]);
    await stack.assertNoChangesInPreview(createProgram("third-canary", { tier: "db" }));
    assert.doesNotMatch(stack.readStateText(), /canary/);
  });
}

scenario("replaceOnChanges matches a Secret's key under stringData and under data", async (t) => {
  const stack = t.createStack({ config: { "kubernetes:enableSecretMutable": true } });
  const paths = { whole: "stringData", key: "stringData.password", data: "data", other: "stringData.user" };
  const createProgram = (password) => () => {
    for (const [name, path] of Object.entries(paths)) {
      createSecret(name, { stringData: { password, user: "admin" } }, { replaceOnChanges: [path] });
    }
  };
  await stack.up(createProgram("first"));
  const result = await stack.up(createProgram("second"));
  assertChanges(result, ["replace Secret whole", "replace Secret key", "replace Secret data", "update Secret other"]);
  assert.deepEqual(result.getStep("other").diff, { "data.password": "update" });
  await stack.assertNoChangesInPreview(createProgram("second"), { provider: "go", refresh: true });
});

scenario("resource options match a CRD's x_kubernetes keys by their names in the program", async (t) => {
  const stack = t.createStack();
  const path = "spec.versions[0].schema.openAPIV3Schema.x_kubernetes_validations";
  const createProgram = (rule, options, labels) => () => {
    const object = buildCrd(t.group, "Widget");
    object.metadata.labels = labels;
    object.spec.versions[0].schema.openAPIV3Schema.x_kubernetes_validations = [{ rule }];
    declareCrd(object, options);
  };
  await stack.up(createProgram("1 < 2", { ignoreChanges: [path] }));
  await stack.assertNoChangesInPreview(createProgram("1 < 3", { ignoreChanges: [path] }));
  const replacement = await stack.preview(createProgram("1 < 3", { replaceOnChanges: [path] }));
  assertChanges(replacement, ["replace CustomResourceDefinition widgets"]);

  await stack.up(createProgram("1 < 3", { ignoreChanges: [path] }, { tier: "db" }));
  const { spec } = await t.kube.get("CustomResourceDefinition", `widgets.${t.group}`);
  assert.deepEqual(spec.versions[0].schema.openAPIV3Schema["x-kubernetes-validations"], [{ rule: "1 < 2" }]);
  await stack.assertNoChangesInPreview(createProgram("1 < 2", {}, { tier: "db" }));
});
