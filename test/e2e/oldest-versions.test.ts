import assert from "node:assert/strict";
import { join } from "node:path";
import * as k8s from "@pulumi/kubernetes";
import { buildChartSpec, buildConfigMapTemplate, writeChart } from "../support/chart-files.ts";
import { assertChanges, buildCrd, scenario } from "../support/index.ts";
import {
  buildObjectSchema,
  declareConfigMap,
  declareCrd,
  declareDeployment,
  declareResource,
  declareWidget,
  getFirstContainer,
  STRING_SCHEMA,
} from "../support/programs.ts";

scenario(
  "a stack is created, updated and destroyed on the oldest Kubernetes and engine versions",
  { usesOldestVersions: true },
  async (t) => {
    const stack = t.createStack();
    const program =
      (memory: string, spec: object = { colour: "red" }, envNames = ["A", "B"]) =>
      () => {
        declareDeployment("web", {
          resources: { limits: { memory } },
          env: envNames.map((name) => ({ name, value: "1" })),
        });
        declareResource("v1", "Service", "web", { spec: { selector: { app: "web" }, ports: [{ port: 80 }] } });
        declareWidget(t, "one", spec, {
          dependsOn: declareCrd(buildCrd(t.group, "Widget", buildObjectSchema({ colour: STRING_SCHEMA }))),
        });
      };
    assert.match((await t.kube.api.request("GET", "/version")).gitVersion, /^v1\.25\./);
    assert.match((await stack.pulumi(["version"])).stdout, /3\.125\./);

    await stack.up(program("2048Mi"));
    await stack.assertNoChanges(program("2Gi"), { refresh: true });
    assertChanges(await stack.up(program("2G")), ["update Deployment web"]);
    assertChanges(await stack.up(program("2G", undefined, ["B", "A"])), ["update Deployment web"]);
    assert.equal(getFirstContainer(await t.kube.get("Deployment", "web")).env[0].name, "B");
    const misspelled = await stack.preview(program("2G", { color: "red" }), { expectFailure: true });
    assert.match(misspelled.messages, /spec\.colour/);

    // To avoid adopting an existing object, a create relies on how the API server handles an apply with a
    // resourceVersion.
    await t.kube.create({
      apiVersion: "v1",
      kind: "ConfigMap",
      metadata: { name: "unmanaged" },
      data: { owner: "them" },
    });
    const conflictingProgram = () => {
      program("2G")();
      declareConfigMap("unmanaged", { data: { added: "by us" } });
    };
    assert.match((await stack.up(conflictingProgram, { expectFailure: true })).messages, /already exists/);

    await stack.destroy();
    assert.equal(await t.kube.find("Deployment", "web"), undefined);
    assert.deepEqual((await t.kube.get("ConfigMap", "unmanaged")).data, { owner: "them" });
  },
);

scenario(
  "a chart's Capabilities include subresource kinds, and its hooks run",
  { usesOldestVersions: true },
  async (t) => {
    const buildHasExpression = (name: string) => `(.Capabilities.APIVersions.Has "${name}")`;
    const capabilities = buildConfigMapTemplate("capabilities", {
      apis: `list ${["apps/v1/Scale", "v1/Pod", "v1/Absent"].map(buildHasExpression).join(" ")}`,
    });
    const hook = buildConfigMapTemplate("hook", {}, { "helm.sh/hook": "pre-install" });
    const chart = writeChart(
      join(t.directory, "chart"),
      buildChartSpec({ "templates/all.yaml": `${capabilities}\n---\n${hook}` }),
    );
    await t.createStack().up(() => void new k8s.helm.v4.Chart("web", { chart, includeHooks: true }));
    assert.ok(await t.kube.find("ConfigMap", "web-hook"));
    assert.deepEqual((await t.kube.get("ConfigMap", "web-capabilities")).data, { apis: "[true true false]" });
  },
);
