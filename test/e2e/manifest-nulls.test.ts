import assert from "node:assert/strict";
import * as k8s from "@pulumi/kubernetes";
import { assertChanges, buildCrd, scenario } from "../support/index.ts";
import { joinDocuments } from "../support/manifests.ts";

const SPEC_SCHEMA = {
  type: "object",
  properties: {
    limit: { type: "integer", nullable: true },
    size: { type: "integer" },
    values: { type: "object", "x-kubernetes-preserve-unknown-fields": true },
  },
};

async function installCrd(t, specSchema: object) {
  await t.kubectl("apply", "-f", t.writeFile("crd.json", JSON.stringify(buildCrd(t.group, "Widget", specSchema))));
  await t.kubectl("wait", "--for=condition=Established", `crd/widgets.${t.group}`);
}

function createProgram(t, spec: object) {
  const writeWidget = (name: string) =>
    t.writeFile(
      `${name}.yaml`,
      joinDocuments({ apiVersion: `${t.group}/v1`, kind: "Widget", metadata: { name, labels: null }, spec }),
    );
  return () => {
    new k8s.yaml.ConfigFile("one", { file: writeWidget("one") });
    new k8s.yaml.v2.ConfigFile("two", { file: writeWidget("two") });
  };
}

async function assertSpecs(t, expected: object) {
  for (const name of ["one", "two"]) assert.deepEqual((await t.kube.get(`${t.group}/v1/Widget`, name)).spec, expected);
}

scenario("a manifest's custom resource stores the nulls that its schema allows", async (t) => {
  await installCrd(t, SPEC_SCHEMA);
  const stack = t.createStack();
  await stack.up(createProgram(t, { size: null, values: { cpu: null } }));
  await assertSpecs(t, { values: { cpu: null } });

  const updatedProgram = createProgram(t, { limit: null, size: null, values: { cpu: null } });
  assertChanges(await stack.up(updatedProgram), ["update Widget one", `update Widget two:${t.namespace}/two`]);
  await assertSpecs(t, { limit: null, values: { cpu: null } });
  await stack.assertNoChangesInPreview(updatedProgram, { refresh: true });
});

scenario("nulls that the Go provider dropped from an immutable spec cause no diff after the switch", async (t) => {
  await installCrd(t, { ...SPEC_SCHEMA, "x-kubernetes-validations": [{ rule: "self == oldSelf" }] });
  const stack = t.createStack();
  const program = createProgram(t, { limit: null, size: 1, values: { cpu: null } });
  await stack.up(program, { provider: "go" });
  for (const _ of [1, 2]) assertChanges(await stack.up(program), []);
  await assertSpecs(t, { size: 1, values: {} });
});
