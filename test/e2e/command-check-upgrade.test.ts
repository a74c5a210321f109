import assert from "node:assert/strict";
import { getBuiltInKind } from "../../src/kinds/built-in.ts";
import { listDefaultKinds } from "../../src/kinds/lifecycle.ts";
import { openCluster } from "../../src/kube/cluster.ts";
import { Shell } from "../support/command.ts";
import { scenario } from "../support/index.ts";
import { readCodeBlock } from "../support/manual.ts";

const buildManifest = (apiVersion, kind, name) =>
  `apiVersion: ${apiVersion}\nkind: ${kind}\nmetadata:\n  name: ${name}\n`;

scenario("check names each API version that a Kubernetes version deprecates or removes", async (t) => {
  const shell = await Shell.open(t);
  t.writeFile("manifests/endpoints.yaml", buildManifest("v1", "Endpoints", "database"));
  t.writeFile("manifests/flow.yaml", buildManifest("flowcontrol.apiserver.k8s.io/v1beta3", "FlowSchema", "batch"));
  await shell.run("evenkeel check --offline manifests");
  const { stdout } = await shell.run("evenkeel check --offline --kubernetes-version 1.33 manifests", 1);
  assert.equal(stdout, readCodeBlock("docs/command.md", "Before a Kubernetes upgrade", "text"));
  t.writeFile("manifests/flow.yaml", buildManifest("flowcontrol.apiserver.k8s.io/v1", "FlowSchema", "batch"));
  const newer = await shell.run("evenkeel check --kubernetes-version 1.60 manifests");
  assert.match(newer.stdout, /1.60 is checked only for the removals that .* had scheduled.\n.*0 errors, 1 warning/);

  t.writeFile("ingress.yaml", buildManifest("extensions/v1beta1", "Ingress", "web"));
  const { findings } = await shell.json("evenkeel check --offline --json ingress.yaml", 1);
  assert.deepEqual(
    findings.map(({ severity, line, message }) => [severity, line, message]),
    [["error", 1, "Ingress in extensions/v1beta1 was removed in Kubernetes 1.22. Use networking.k8s.io/v1."]],
  );
  assert.match((await shell.run("evenkeel check --kubernetes-version 1.3 manifests", 2)).output, /InvalidInput/);
});

scenario("check renders a chart with the capabilities of the target Kubernetes version", async (t) => {
  const shell = await Shell.open(t);
  t.writeFile("chart/Chart.yaml", "apiVersion: v2\nname: web\nversion: 1.0.0\n");
  const writeTemplate = (name, condition, manifest) =>
    t.writeFile(`chart/templates/${name}.yaml`, `{{ if ${condition} }}\n${manifest}{{ end }}\n`);
  const has = (entry) => `(.Capabilities.APIVersions.Has "${entry}")`;
  t.writeFile("chart/templates/settings.yaml", buildManifest("v1", "ConfigMap", "web"));
  writeTemplate("psp", has("policy/v1beta1"), buildManifest("policy/v1beta1", "PodSecurityPolicy", "web"));
  const oldBudget = buildManifest("policy/v1beta1", "PodDisruptionBudget", "web");
  writeTemplate("budget", `not ${has("policy/v1/PodDisruptionBudget")}`, oldBudget);
  const oldAutoscaler = buildManifest("autoscaling/v2beta2", "HorizontalPodAutoscaler", "web");
  writeTemplate("autoscaler", 'semverCompare "<1.28-0" .Capabilities.KubeVersion.Version', oldAutoscaler);

  assert.equal((await shell.json("evenkeel check --offline --json chart")).objects, 1);
  const { kubernetesVersion, findings } = await shell.json("evenkeel check --kubernetes-version 1.27 --json chart", 1);
  assert.deepEqual(
    [kubernetesVersion, findings.map(({ file }) => file)],
    ["1.27", ["chart/templates/autoscaler.yaml"]],
  );
});

scenario("the lifecycle table has the kinds that the API server serves by default", async (t) => {
  const cluster = openCluster({ kubeconfig: t.buildKubeconfig() });
  const minor = Number((await cluster.getServerVersion()).split(".")[1]);
  const formatKinds = (kinds) => kinds.map(({ apiVersion, kind }) => `${apiVersion} ${kind}`).sort();
  const servedKinds = (await cluster.listResources()).filter(getBuiltInKind);
  const expectedKinds = listDefaultKinds(minor);
  assert.deepEqual(formatKinds(servedKinds), formatKinds(expectedKinds));
});
