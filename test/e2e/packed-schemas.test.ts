import assert from "node:assert/strict";
import * as k8s from "@pulumi/kubernetes";
import { assertChanges, BACKGROUND_DELETION, buildCrd, scenario } from "../support/index.ts";
import { buildCrdWithLargeSchema, getFirstSchema } from "../support/large-schemas.ts";

const SCHEMA_PATH = "spec.versions[0].schema.openAPIV3Schema";
const FIELDS_PATH = `${SCHEMA_PATH}.properties.spec.properties`;
const OPT_OUT = { env: { PULUMI_K8S_PACK_SCHEMAS: "false" } };
const UPDATE = ["update CustomResourceDefinition Widget"];

const declareCrd = (t, kind, fields, options?) =>
  new k8s.apiextensions.v1.CustomResourceDefinition(kind, buildCrdWithLargeSchema(t.group, kind, fields), options);
const getLiveCrd = (t, kind = "Widget") => t.kube.get("CustomResourceDefinition", `${kind.toLowerCase()}s.${t.group}`);
const getLiveFields = async (t, kind?) => getFirstSchema(await getLiveCrd(t, kind)).properties.spec.properties;

function getStoredForms(stack) {
  const { inputs, outputs } = stack.getResource("Widget");
  const toForm = (crd) => (getFirstSchema(crd).properties ? "full" : "packed");
  return { inputs: toForm(inputs), outputs: toForm(outputs), format: outputs.__evenkeel.format };
}

scenario("state with full schemas is packed without a write, and unpacked by the opt-out", async (t) => {
  const stack = t.createStack();
  const program = () => void declareCrd(t, "Widget", { tags: { type: "object", "x-kubernetes-map-type": "atomic" } });
  await stack.up(program, OPT_OUT);
  assert.deepEqual(getStoredForms(stack), { inputs: "full", outputs: "full", format: 1 });
  const [fullOutputs, fullSize] = [stack.getResource("Widget").outputs, stack.readStateText().length];

  const unchanged = await stack.up(program);
  assertChanges(unchanged, []);
  assert.deepEqual(getStoredForms(stack), { inputs: "packed", outputs: "full", format: 1 });
  const refreshed = await stack.refresh();
  assertChanges(refreshed, []);
  assert.deepEqual([...unchanged.writes, ...refreshed.writes], []);
  assert.deepEqual(getStoredForms(stack), { inputs: "packed", outputs: "packed", format: 2 });
  assert.ok(stack.readStateText().length < fullSize / 10);
  await stack.assertNoChangesInPreview(program);

  const unpacked = await stack.up(program, OPT_OUT);
  assert.match(unpacked.messages, /is unchanged\. Its state gets the unpacked schemas/);
  assert.deepEqual(stack.getResource("Widget").outputs.spec, fullOutputs.spec);
  assert.deepEqual(getStoredForms(stack), { inputs: "full", outputs: "full", format: 1 });
  assert.equal((await getLiveCrd(t)).metadata.resourceVersion, fullOutputs.metadata.resourceVersion);
});

scenario("a change in a packed schema is shown by field, and its drift is repaired", async (t) => {
  const stack = t.createStack();
  const transformedFields: string[] = [];
  const createProgram = (fields) => () => {
    const recordFields = ({ props }) => {
      if (props.spec) transformedFields.push(...Object.keys(getFirstSchema(props).properties.spec.properties));
    };
    const objs = [buildCrdWithLargeSchema(t.group, "Widget", fields)];
    new k8s.yaml.v2.ConfigGroup("crds", { objs }, { transforms: [recordFields] });
  };
  await stack.up(createProgram({ size: { type: "integer" }, color: { type: "string" } }));
  assert.ok(transformedFields.includes("color"));

  const edited = createProgram({ size: { type: "integer", default: 3 }, shape: { type: "string" } });
  const { messages, output } = await stack.up(edited);
  assert.match(messages, /removed fields: v1 spec\.color\n.*added fields: v1 spec\.shape\n.*v1 spec\.size \(default\)/);
  assert.doesNotMatch(output, /evenkeel-packed-schema|filler/);
  assert.equal((await getLiveFields(t)).size.default, 3);

  const live = await getLiveCrd(t);
  getFirstSchema(live).properties.spec.properties.size.default = 4;
  await t.kubectl("replace", "-f", t.writeFile("edited.json", JSON.stringify(live)));
  const repaired = await stack.up(edited, { refresh: true, env: { PULUMI_K8S_ENABLE_PATCH_FORCE: "true" } });
  assert.equal(repaired.drift.length, 1, repaired.output);
  assert.match(repaired.messages, /changed fields: v1 spec\.size \(default\)/);
  assert.equal((await getLiveFields(t)).size.default, 3);
});

scenario("ignoreChanges and replaceOnChanges apply to paths inside a packed schema", async (t) => {
  const stack = t.createStack();
  const createProgram =
    (size, color, options, spec = {}) =>
    () => {
      const fields = { size: { type: "integer", maximum: size }, color: { type: "string", description: color } };
      const crd = declareCrd(t, "Widget", fields, options);
      const metadata = { name: "a", annotations: BACKGROUND_DELETION };
      const widget = { apiVersion: `${t.group}/v1`, kind: "Widget", metadata, spec: { size: 1, ...spec } };
      new k8s.apiextensions.CustomResource("a", widget, { dependsOn: crd });
    };
  await stack.up(createProgram(1, "red", {}));

  const ignoresSize = { ignoreChanges: [`${FIELDS_PATH}.size.maximum`] };
  await stack.assertNoChangesInPreview(createProgram(2, "red", ignoresSize));
  assertChanges(await stack.up(createProgram(2, "blue", ignoresSize)), UPDATE);
  const { size, color } = await getLiveFields(t);
  assert.deepEqual([size.maximum, color.description], [1, "blue"]);

  // The engine deletes this path from the new inputs, and replaces the next one by the packed text.
  for (const path of [`${SCHEMA_PATH}.properties`, "spec.versions"]) {
    const result = await stack.preview(createProgram(3, "green", { ignoreChanges: [path] }, { color: "red" }));
    assertChanges(result, ["update Widget a"]);
  }

  const replacesOnColor = { replaceOnChanges: [`${FIELDS_PATH}.color`] };
  const unignored = await stack.preview(createProgram(2, "blue", replacesOnColor));
  assertChanges(unignored, UPDATE);
  assert.match(unignored.messages, /changed fields: v1 spec\.size \(maximum\)/);
  const replaced = await stack.preview(createProgram(1, "green", replacesOnColor));
  assert.equal(replaced.getStep("CustomResourceDefinition Widget").op, "replace");
});

for (const isServerSide of [true, false]) {
  const mode = isServerSide ? "server-side" : "client-side";
  scenario(`the Go provider refreshes, updates and deletes packed CRDs with ${mode} apply`, async (t) => {
    const stack = t.createStack({ config: { "kubernetes:enableServerSideApply": isServerSide } });
    const original = () => {
      for (const kind of ["Widget", "Gadget", "Gizmo"]) declareCrd(t, kind, {});
    };
    await stack.up(original);
    const [packedState, before] = [stack.readState(), await getLiveCrd(t)];
    assert.equal(getStoredForms(stack).format, 2);

    stack.provider = "go";
    await stack.refresh();
    await stack.assertNoChangesInPreview(original);

    stack.importState(packedState);
    await stack.up(() => {
      declareCrd(t, "Widget", {});
      declareCrd(t, "Gadget", { size: { type: "integer" } });
    });
    const after = await getLiveCrd(t);
    assert.deepEqual(
      [after.metadata.uid, after.metadata.generation, after.spec],
      [before.metadata.uid, 1, before.spec],
    );
    assert.deepEqual((await getLiveFields(t, "Gadget")).size, { type: "integer" });
    assert.equal(await t.kube.find("CustomResourceDefinition", `gizmos.${t.group}`), undefined);
  });
}

scenario("the Go provider leaves another manager's key in a large field that the state stores once", async (t) => {
  await t.kube.create(buildCrd(t.group, "Widget"));
  const stack = t.createStack();
  const widget = { apiVersion: `${t.group}/v1`, kind: "Widget", metadata: { name: "a" } };
  const rules = Object.fromEntries(Array.from({ length: 100 }, (_, index) => [`rule${index}`, { level: index }]));
  const createProgram = (size) => () => {
    new k8s.apiextensions.CustomResource("a", { ...widget, spec: { size, rules } });
  };
  await stack.up(createProgram(1));
  assert.deepEqual(stack.getResource("a").outputs.__inputs.spec, { size: 1, rules: "(as in the outputs)" });
  await t.kube.apply({ ...widget, spec: { rules: { theirs: { level: 1 } } } }, { manager: "operator" });

  await stack.assertNoChangesInPreview(createProgram(1), { provider: "go" });
  await stack.assertNoChangesInPreview(createProgram(1), { provider: "go", refresh: true });
  await stack.up(createProgram(2), { provider: "go" });
  const { spec } = await t.kube.get(`${t.group}/v1/Widget`, "a");
  assert.deepEqual(spec, { size: 2, rules: { ...rules, theirs: { level: 1 } } });
});
