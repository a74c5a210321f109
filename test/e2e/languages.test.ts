import assert from "node:assert/strict";
import { cpSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import * as k8s from "@pulumi/kubernetes";
import { resolveTool } from "../../sandbox/toolchain.ts";
import { goExample, OLD_PYTHON_SDK_VERSIONS, python } from "../../sandbox/tools.ts";
import { parseYaml } from "../../src/yaml/read.ts";
import { buildChartSpec, buildConfigMapTemplate } from "../support/chart-files.ts";
import { startChartRepository } from "../support/chart-servers.ts";
import { assertChanges, scenario } from "../support/index.ts";
import { createStackForRuntime, prepareGoProgram, prepareNodeProgram } from "../support/languages.ts";

const getExamplePath = (path) => fileURLToPath(new URL(`../../examples/${path}`, import.meta.url));

for (const [runtime, deployments] of [
  ["yaml", ["pages", "sessions", "web"]],
  ["python", ["images", "pages", "sessions", "web"]],
]) {
  scenario(
    `the ${runtime} example deploys, has no diff with either provider, and is updated and destroyed`,
    async (t) => {
      const [project] = parseYaml(readFileSync(getExamplePath(`${runtime}/Pulumi.yaml`), "utf8"), "Pulumi.yaml");
      const stack = await createStackForRuntime(t, runtime, project);
      cpSync(getExamplePath(runtime), stack.directory, { recursive: true });
      cpSync(getExamplePath("release/chart"), join(stack.directory, "../release/chart"), { recursive: true });
      const listDeploymentNames = async () =>
        (await t.kube.list("Deployment")).map(({ metadata }) => metadata.name.split("-")[0]);

      const preview = await stack.preview();
      const created = await stack.up();
      assertChanges(created, preview.changes);
      assert.deepEqual(created.outputs, { ready: 1, release: "deployed" });
      assert.deepEqual(await listDeploymentNames(), deployments);
      assert.equal((await t.kube.get("Deployment", "sessions")).spec.replicas, 3);
      assert.doesNotMatch(stack.readStateText(), /example-only|ZXhhbXBsZS1vbmx5/);

      await stack.assertNoChangesInPreview(undefined, { refresh: true });
      await stack.assertNoChangesInPreview(undefined, { provider: "go" });

      stack.config["tour:replicas"] = 2;
      const updated = await stack.up();
      assertChanges(updated, ["update Deployment web"]);
      assert.equal(updated.outputs.ready, 2);

      await stack.destroy();
      assert.deepEqual(await listDeploymentNames(), []);
    },
  );
}

scenario(
  "the Go example's Release from an added repository has no diff with up --refresh, until a value changes",
  async (t) => {
    const repository = await startChartRepository(t);
    const template = buildConfigMapTemplate("settings", { size: ".Values.size" });
    repository.publish(buildChartSpec({ "templates/settings.yaml": template }, { name: "cache" }));
    await t.helm("repo", "add", "shop", repository.url);
    const stack = await createStackForRuntime(t, "go", { name: "tour" });
    const options = { ...(await prepareGoProgram(t, await resolveTool(goExample))), refresh: true };

    const { outputs } = await stack.up(undefined, options);
    assert.deepEqual((await t.kube.get("Role", outputs.role)).rules[0].verbs, ["get", "list"]);
    assert.equal((await stack.assertNoChanges(undefined, options)).outputs.revision, 1);

    stack.config["tour:size"] = "large";
    const updated = await stack.up(undefined, options);
    assertChanges(updated, ["update Release sessions"]);
    assert.equal(updated.outputs.revision, 2);
    assert.equal((await t.kube.get("ConfigMap", "sessions-settings")).data.size, "large");

    await stack.destroy();
    assert.deepEqual(await t.kube.list("Secret"), []);
  },
);

scenario(
  "the JavaScript example deploys, has no diff, and replaces the ConfigMap of a running Deployment",
  async (t) => {
    const stack = await createStackForRuntime(t, "nodejs", { name: "tour" });
    const options = await prepareNodeProgram(t, getExamplePath("javascript/index.js"));
    assert.deepEqual((await stack.up(undefined, options)).outputs, { ready: 1 });
    await stack.assertNoChangesInPreview(undefined, { ...options, refresh: true });

    stack.config["tour:greeting"] = "Welcome";
    await stack.up(undefined, options);
    const [container] = (await t.kube.get("Deployment", "web")).spec.template.spec.containers;
    assert.equal((await t.kube.get("ConfigMap", container.envFrom[0].configMapRef.name)).data.GREETING, "Welcome");
  },
);

const PROGRAM = `
import pulumi, pulumi_kubernetes as k8s
k8s.core.v1.Secret("login", string_data={"password": "hunter2"})
k8s.core.v1.ServiceAccount("web", metadata={"name": "web", "labels": {"level": pulumi.Config().require("level")}})
k8s.yaml.ConfigGroup("settings", yaml=["{apiVersion: v1, kind: ConfigMap, metadata: {name: settings}}"])
`;

scenario("programs on SDKs 4.2 and 4.11 run, and upgrading the SDK changes no object", async (t) => {
  const stack = await createStackForRuntime(t, "python");
  writeFileSync(join(stack.directory, "__main__.py"), PROGRAM);
  const sdkDirectory = join(await resolveTool(python), "../..");
  const [oldest, older] = OLD_PYTHON_SDK_VERSIONS.map((version) => ({
    env: { PYTHONPATH: join(sdkDirectory, version) },
  }));

  stack.config["test:level"] = "a";
  assert.equal((await stack.up(undefined, oldest)).writes.length, 3);
  assert.match(stack.getResource("login").provider, /default_4_2_0/);

  stack.config["test:level"] = "b";
  assertChanges(await stack.up(undefined, older), ["update ServiceAccount web"]);
  assert.match(stack.getResource("login").provider, /default_4_11_0/);
  await stack.assertNoChangesInPreview();
});

scenario("an SDK of another major version is rejected with an upgrade hint, and nothing is written", async (t) => {
  const stack = t.createStack();
  for (const [program, expectedMessage] of [
    [() => void new k8s.core.v1.ConfigMap("a", {}, { version: "3.30.2" }), /3\.30\.2.*Upgrade the SDK to version 4/s],
    [() => void new k8s.helm.v3.Release("a", { chart: "." }, { version: "5.0.0" }), /5\.0\.0.*Upgrade Evenkeel/s],
  ]) {
    const { messages, writes } = await stack.up(program, { expectFailure: true });
    assert.match(messages, expectedMessage);
    assert.deepEqual(writes, []);
  }
});
