import assert from "node:assert/strict";
import { appendFileSync, existsSync, readdirSync, readFileSync, rmSync, statSync, writeFileSync } from "node:fs";
import { join, relative } from "node:path";
import * as k8s from "@pulumi/kubernetes";
import { assertChanges, buildCrd, type Scenario, scenario } from "../support/index.ts";
import { declareConfigMap, declareCrd, declareDeployment, declareResource } from "../support/programs.ts";

function createRenderStack(t: Scenario, name: string, config = {}, hasCluster = false) {
  const directory = join(t.directory, name);
  const stack = t.createStack({
    config: { "kubernetes:renderYamlToDirectory": directory, ...config },
    env: hasCluster ? {} : { KUBECONFIG: undefined },
  });
  const readFiles = (): Record<string, string> => {
    const entries = existsSync(directory) ? readdirSync(directory, { recursive: true, withFileTypes: true }) : [];
    const paths = entries.filter((entry) => entry.isFile()).map((entry) => join(entry.parentPath, entry.name));
    return Object.fromEntries(paths.map((path) => [relative(directory, path), readFileSync(path, "utf8")]));
  };
  return { stack, directory, readFiles };
}

const createProgram = (version: string) => () => {
  declareDeployment("web", { image: `app:${version}` });
  declareConfigMap("settings", { data: { version } });
};
const [DEPLOYMENT_FILE, CONFIG_MAP_FILE] = [
  "apps_v1-deployment-default-web.yaml",
  "v1-configmap-default-settings.yaml",
].map((name) => `1-manifest/${name}`);

scenario("render mode writes and records an update without a cluster", async (t) => {
  const { stack, directory, readFiles } = createRenderStack(t, "out", { "kubernetes:enableConfigMapMutable": true });
  await stack.preview(createProgram("1"));
  assert.deepEqual(readFiles(), {});
  await stack.up(createProgram("1"));
  assert.equal(statSync(join(directory, DEPLOYMENT_FILE)).mode & 0o777, 0o600);

  assertChanges(await stack.up(createProgram("2")), ["update ConfigMap settings", "update Deployment web"]);
  assert.match(readFiles()[DEPLOYMENT_FILE], /image: app:2/);
  assert.match(readFiles()[CONFIG_MAP_FILE], /version: "2"/);
  await stack.assertNoChanges(createProgram("2"));
  await stack.destroy();
  assert.deepEqual(readFiles(), {});
});

for (const hasCluster of [false, true]) {
  scenario(`a refresh detects missing and modified files, ${hasCluster ? "with" : "without"} a cluster`, async (t) => {
    const { stack, directory, readFiles } = createRenderStack(
      t,
      "out",
      { "kubernetes:namespace": "default" },
      hasCluster,
    );
    await stack.up(createProgram("1"));
    const written = readFiles();

    rmSync(join(directory, CONFIG_MAP_FILE));
    appendFileSync(join(directory, DEPLOYMENT_FILE), "# a note\n");
    const repair = await stack.up(createProgram("1"), { refresh: true });
    assertChanges(repair, ["create ConfigMap settings", "update Deployment web"]);
    assert.deepEqual([readFiles(), repair.requests], [written, []]);

    writeFileSync(join(directory, CONFIG_MAP_FILE), "not: [yaml");
    assertChanges(await stack.up(createProgram("1"), { refresh: true }), ["update ConfigMap settings"]);
    rmSync(directory, { recursive: true });
    await stack.up(createProgram("1"), { refresh: true });
    assert.deepEqual(readFiles(), written);
    await stack.assertNoChangesInPreview(createProgram("1"), { refresh: true });
  });
}

scenario("alwaysRender writes every file on each up, and none in a preview", async (t) => {
  const { stack, directory, readFiles } = createRenderStack(t, "out", { "kubernetes:alwaysRender": true });
  await stack.up(createProgram("1"));
  const written = readFiles();
  rmSync(directory, { recursive: true });
  assertChanges(await stack.preview(createProgram("1")), ["update ConfigMap settings", "update Deployment web"]);
  assert.deepEqual(readFiles(), {});
  await stack.up(createProgram("1"));
  assert.deepEqual(readFiles(), written);
});

scenario("rendered files equal the Go provider's, and kubectl parses the same strings from them", async (t) => {
  const ambiguousStrings = [
    "yes",
    "y",
    "~",
    "0o17",
    "1_000",
    "1e3",
    "12:30:45",
    "=",
    "<<",
    "2024-01-02",
    " edge ",
    "a\r\nb\r\n",
  ];
  const data = Object.fromEntries(
    ambiguousStrings.flatMap((value, i) => [[`k${i}`, value], ...(value === "<<" ? [] : [[value, "v"]])]),
  );
  const program = () => {
    declareConfigMap("ambiguous", { data });
    declareDeployment(
      "web",
      { args: [], resources: { limits: { cpu: 0.5, memory: "1024Mi" } } },
      { spec: { paused: false } },
    );
    new k8s.core.v1.Secret("s", { metadata: { name: "s" }, stringData: { key: "value" } });
    new k8s.rbac.v1.ClusterRole("role", { metadata: { name: "system:role" }, rules: [] });
    declareCrd(buildCrd(t.group, "Widget"));
    declareResource(`${t.group}/v1`, "Widget", "w", {
      metadata: { namespace: "x" },
      spec: { big: 1e21, list: [] },
    });
  };
  const [evenkeel, goProvider] = [createRenderStack(t, "evenkeel"), createRenderStack(t, "go")];
  await evenkeel.stack.up(program);
  await goProvider.stack.up(program, { provider: "go" });
  assert.deepEqual(evenkeel.readFiles(), goProvider.readFiles());

  const mergeKey = createRenderStack(t, "merge-key");
  await mergeKey.stack.up(() => void declareConfigMap("ambiguous", { data: { ...data, "<<": "v" } }));
  const file = join(mergeKey.directory, "1-manifest/v1-configmap-default-ambiguous.yaml");
  const parsed = JSON.parse(await t.kubectl("label", "--local", "-f", file, "a=b", "-o", "json"));
  assert.deepEqual(parsed.data, { ...data, "<<": "v" });
});

scenario("a rename or a new apiVersion leaves one file, and a name cannot escape the output directory", async (t) => {
  const { stack, readFiles } = createRenderStack(t, "out");
  const program =
    (resourceName: string, version: string, name = "w") =>
    () =>
      void declareResource(
        `example.com/${version}`,
        "Widget",
        resourceName,
        { metadata: { name } },
        { aliases: [{ type: "kubernetes:example.com/v1:Widget" }] },
      );
  await stack.up(program("old", "v1"));
  await stack.up(program("new", "v1"));
  assert.deepEqual(Object.keys(readFiles()), ["1-manifest/example.com_v1-widget-default-w.yaml"]);
  await stack.up(program("new", "v2"));
  assert.deepEqual(Object.keys(readFiles()), ["1-manifest/example.com_v2-widget-default-w.yaml"]);

  const { messages } = await stack.up(program("new", "v2", "/../../../escape"), { expectFailure: true });
  assert.match(messages, /slash/);
  assert.deepEqual(readdirSync(t.directory), ["out"]);
  assert.equal(Object.keys(readFiles()).length, 1);
});
