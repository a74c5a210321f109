import assert from "node:assert/strict";
import * as k8s from "@pulumi/kubernetes";
import { OWNER_TYPES, snapshotObjects } from "../support/handover.ts";
import { BACKGROUND_DELETION, buildCrd, scenario } from "../support/index.ts";
import { declareCrd } from "../support/programs.ts";
import { assertDiagnostic, writeObjectsChart } from "../support/release-objects.ts";

const { plain: _, ...COMPONENT_TYPES } = OWNER_TYPES;
const TYPES = {
  ...COMPONENT_TYPES,
  manifestV1: ({ name, values }, options) => new k8s.yaml.ConfigGroup(name, { objs: values.objects }, options),
};

function buildAutoscaler(name, version) {
  const spec = { maxReplicas: 2, scaleTargetRef: { apiVersion: "apps/v1", kind: "Deployment", name } };
  return { apiVersion: `autoscaling/${version}`, kind: "HorizontalPodAutoscaler", metadata: { name }, spec };
}

scenario("a change of API version in a chart or manifest updates the object in place, without an alias", async (t) => {
  const chart = writeObjectsChart(t);
  const stack = t.createStack();
  const createProgram = (version, spec) => () => {
    const crd = buildCrd(t.group, "Widget");
    if (version === "v2") crd.spec.versions.push({ ...crd.spec.versions[0], name: "v2", storage: false });
    const dependsOn = declareCrd(crd);
    for (const [type, declare] of Object.entries(TYPES)) {
      const name = type.toLowerCase();
      const metadata = { name, annotations: BACKGROUND_DELETION };
      const widget = { apiVersion: `${t.group}/${version}`, kind: "Widget", metadata, spec };
      const objects = [widget, buildAutoscaler(name, version)];
      declare({ name, chart, namespace: t.namespace, values: { objects } }, { dependsOn });
    }
  };
  const kinds = [`${t.group}/v1/Widget`, "autoscaling/v2/HorizontalPodAutoscaler"];
  await stack.up(createProgram("v1", { size: 1, legacy: true }));
  const original = await snapshotObjects(t, ...kinds);

  const program = createProgram("v2", { size: 2 });
  const preview = await stack.preview(program);
  for (const name of ["chartv4", "manifest"])
    assert.equal(preview.getStep(`Widget ${name}:${t.namespace}/${name}`).op, "update");
  // The SDK registers these children, so the engine shows a create and a delete.
  assert.match(
    assertDiagnostic(preview, "info", "FieldOverwritten"),
    /Widget \S+\/chartv3 already exists.*spec\.size/s,
  );

  await stack.up(program);
  assert.deepEqual(await snapshotObjects(t, ...kinds), original);
  for (const { metadata, spec } of await t.kube.list(kinds[0])) assert.deepEqual(spec, { size: 2 }, metadata.name);
  await stack.assertNoChangesInPreview(program, { refresh: true });
});
