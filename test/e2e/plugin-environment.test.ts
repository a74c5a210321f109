import assert from "node:assert/strict";
import { mkdirSync, readFileSync, rmSync } from "node:fs";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { text } from "node:stream/consumers";
import { status } from "@grpc/grpc-js";
import { toPlainProperties } from "../../src/util/properties.ts";
import { buildChartSpec, buildConfigMapTemplate, writeChart } from "../support/chart-files.ts";
import { startChartRepository } from "../support/chart-servers.ts";
import { Shell } from "../support/command.ts";
import { scenario } from "../support/index.ts";
import { buildConfigMap } from "../support/manifests.ts";
import { startMockEngine, startPlugin } from "../support/mock-engine.ts";
import { startIssuer } from "../support/oidc-issuer.ts";
import { declareConfigMap } from "../support/programs.ts";

const RELEASE_URN = "urn:pulumi:dev::test::kubernetes:helm.sh/v3:Release::web";
const CHART = buildChartSpec({ "templates/a.yaml": buildConfigMapTemplate("a", { level: "1" }) });

async function installRelease(call, inputs) {
  const checked = await call("Check", { urn: RELEASE_URN, news: toPlainProperties({ name: "web", ...inputs }) });
  if (checked.failures.length > 0) throw new Error(checked.failures[0].reason);
  return call("Create", { urn: RELEASE_URN, properties: checked.inputs });
}

scenario("an expired OIDC token is refreshed, and the rotated refresh token is saved", async (t) => {
  const tls = { ...t.access.serverCertificate, ca: t.access.ca };
  const { state, buildUser } = await startIssuer(t, tls, { createIdToken: () => t.token });
  const kubeconfig = t.writeFile("oidc/config", t.buildKubeconfig({ user: buildUser() }));
  const stack = t.createStack({ env: { KUBECONFIG: kubeconfig } });
  await stack.up(() => void declareConfigMap("c", { metadata: { name: "c" } }));
  assert.ok(await t.kube.get("ConfigMap", "c"));
  assert.ok(state.grantCount > 0);
  assert.ok(readFileSync(kubeconfig, "utf8").includes(state.refreshToken));
});

scenario("a credential plugin's device code is shown while it waits, and its token is masked", async (t) => {
  const apiVersion = "client.authentication.k8s.io/v1";
  const script = `printf 'Open the login page.\\nEnter the code WDJB-MJHT' >&2
    until [ -e "$0" ]; do sleep 0.1; done
    echo "Received $BEARER" >&2
    echo "{\\"apiVersion\\": \\"${apiVersion}\\", \\"status\\": {\\"token\\": \\"$BEARER\\"}}"`;
  const approvalFile = join(t.directory, "approved");
  const args = ["-c", script, approvalFile];
  const exec = { apiVersion, command: "/bin/sh", args, env: [{ name: "BEARER", value: t.token }] };
  const kubeconfig = t.writeFile("exec/config", t.buildKubeconfig({ user: { exec } }));
  const stack = t.createStack({ env: { KUBECONFIG: kubeconfig } });
  const preview = await stack.start("preview", () => void declareConfigMap("c"));
  await preview.waitFor(/login page. Enter the code WDJB-MJHT/);
  t.writeFile("approved", "");
  assert.match((await preview.result).output, /Received \[secret\]/);

  rmSync(approvalFile);
  const shell = await Shell.open(t);
  shell.env.KUBECONFIG = kubeconfig;
  await shell.writeProject(() => void declareConfigMap("c"));
  await shell.createStack("dev");
  const command = shell.start("evenkeel preview");
  const report = text(command.stdout);
  for await (const line of createInterface(command.stderr)) {
    if (line.includes("Enter the code WDJB-MJHT")) t.writeFile("approved", "");
  }
  assert.match(await report, /ConfigMap/);
  assert.doesNotMatch(await report, /WDJB/);
});

scenario("with PULUMI_GRPC_AUTH=require, components and warnings work, and a call needs the run token", async (t) => {
  const token = "run-token";
  const engine = await startMockEngine(t, token);
  const call = await startPlugin(t, [engine.address], { PULUMI_GRPC_AUTH: "require", PULUMI_RPC_TOKEN: token });
  for (const invalidToken of [undefined, "other-token"]) {
    await assert.rejects(call("Configure", {}, invalidToken), { code: status.UNAUTHENTICATED });
  }
  await call("Configure", {}, token);
  const inputs = toPlainProperties({ objs: [buildConfigMap("a")], files: [t.writeFile("empty.yaml", "")] });
  const component = { type: "kubernetes:yaml/v2:ConfigGroup", name: "app", inputs };
  await call("Construct", { ...component, monitorEndpoint: engine.address }, token);
  assert.match(engine.resources.at(-1).urn, /ConfigMap::app:.*a$/);
  assert.match(engine.logs.join("\n"), /empty.yaml is empty/);
});

scenario("an attached plugin that is configured again deploys Releases with the new configuration", async (t) => {
  const call = await startPlugin(t);
  const chart = writeChart(join(t.directory, "chart"), CHART);
  const namespaces = [t.namespace, t.getUniqueName("second")];
  await t.kube.create({ apiVersion: "v1", kind: "Namespace", metadata: { name: namespaces[1] } });
  for (const namespace of namespaces) {
    await call("Configure", { args: toPlainProperties({ kubeconfig: t.buildKubeconfig({ namespace }) }) });
    assert.equal((await installRelease(call, { chart })).id, `${namespace}/web`);
  }
});

scenario("an unusable temporary directory or chart cache is named in the error", async (t) => {
  // Permissions do not restrict root, so a file takes the place of each directory.
  const env = { TMPDIR: t.writeFile("temporary", ""), PULUMI_HOME: t.writeFile("pulumi-home", "") };
  const call = await startPlugin(t, [], env);
  const chart = (await startChartRepository(t)).publish(CHART);
  await call("Configure", {});
  for (const [variable, path] of Object.entries(env)) {
    const message = new RegExp(`${RegExp.escape(path)}.*\\[FileSystemError\\]\n.*${variable}`);
    await assert.rejects(installRelease(call, { chart }), { message });
    rmSync(path);
    mkdirSync(path);
  }
  assert.equal((await installRelease(call, { chart })).id, `${t.namespace}/web`);
});
