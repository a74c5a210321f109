import assert from "node:assert/strict";
import { readdirSync, readFileSync, statSync } from "node:fs";
import { join } from "node:path";
import * as k8s from "@pulumi/kubernetes";
import * as pulumi from "@pulumi/pulumi";
import { parseYaml } from "../../src/yaml/read.ts";
import { assertChanges, scenario } from "../support/index.ts";
import { declareConfigMap, declareDeployment } from "../support/programs.ts";

function createRenderStack(t) {
  const directory = join(t.directory, "out/1-manifest");
  const config = { "kubernetes:renderYamlToDirectory": join(t.directory, "out") };
  const listFiles = () => readdirSync(directory).map((name) => join(directory, name));
  const listObjects = () =>
    listFiles()
      .map((path) => parseYaml(readFileSync(path, "utf8"), path)[0].metadata)
      .map(({ namespace, name }) => `${namespace}/${name}`)
      .sort();
  return { stack: t.createStack({ config, env: { KUBECONFIG: undefined } }), listFiles, listObjects };
}

const createProgram = (ids) => () => {
  for (const id of ids) {
    const [namespace, name] = id.split("/");
    new k8s.rbac.v1.Role(id, { metadata: { namespace, name } });
  }
};

scenario("render mode writes objects with colliding file names to separate files", async (t) => {
  const { stack, listFiles, listObjects } = createRenderStack(t);
  const first = ["shop/Admin", "shop/api-config"];
  const second = ["shop-api/config", "shop/admin", "a/b-c", "a-b/c"];
  await stack.up(createProgram(first));
  await stack.up(createProgram([...first, ...second]));
  assert.deepEqual(listObjects(), [...first, ...second].sort());
  assert.equal(new Set(listFiles().map((path) => path.toLowerCase())).size, 6);

  const remaining = ["shop-api/config", "shop/Admin", "a/b-c"];
  assert.deepEqual((await stack.up(createProgram(remaining), { refresh: true })).drift, []);
  assert.deepEqual(listObjects(), remaining.toSorted());
  await stack.destroy();
  assert.deepEqual(listFiles(), []);
});

scenario("two objects that the Go provider rendered to one file are detected, and a refresh repairs it", async (t) => {
  const { stack, listObjects } = createRenderStack(t);
  const ids = ["shop-api/config", "shop/api-config"];
  await stack.up(createProgram(ids), { provider: "go" });
  const { messages } = await stack.preview(createProgram(ids), { expectFailure: true });
  assert.match(messages, /Role shop\S+: it shares the file \S+ with Role shop.*--refresh/s);
  await stack.up(createProgram(ids), { refresh: true });
  assert.deepEqual(listObjects(), ids);
  assertChanges(await stack.preview(createProgram(ids)), []);
});

scenario("render mode warns of a secret value in any kind, and writes the file with mode 0600", async (t) => {
  const { stack, listFiles } = createRenderStack(t);
  t.writeFile("chart/Chart.yaml", "apiVersion: v2\nname: app\nversion: 1.0.0\n");
  const template =
    "{apiVersion: v1, kind: ConfigMap, metadata: {name: chart}, data: {url: 'db://{{ .Values.key }}@db'}}";
  t.writeFile("chart/templates/config.yaml", template);
  const { messages, output } = await stack.up(() => {
    declareDeployment("web", { args: [pulumi.secret("first-canary")] });
    declareConfigMap("public", { data: { key: "value" } });
    const values = { key: pulumi.secret("second-canary") };
    new k8s.helm.v3.Release("app", { chart: join(t.directory, "chart"), values });
  });
  const warnings = messages.matchAll(
    /^warning: (\w+) (?:default\/)?(\w+) has secret values.*plaintext.*\n.*mode 0600/gm,
  );
  assert.deepEqual([...warnings].map(([, kind, name]) => `${kind} ${name}`).sort(), [
    "ConfigMap chart",
    "Deployment web",
  ]);
  assert.deepEqual(new Set(listFiles().map((path) => statSync(path).mode & 0o777)), new Set([0o600]));
  assert.doesNotMatch(output, /canary/);
});
