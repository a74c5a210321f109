import assert from "node:assert/strict";
import { join } from "node:path";
import * as k8s from "@pulumi/kubernetes";
import { assertChanges, scenario } from "../support/index.ts";
import { createStackForRuntime } from "../support/languages.ts";
import { declareConfigMap } from "../support/programs.ts";

scenario("a saved plan applies, including auto-generated names", async (t) => {
  const stack = t.createStack({ env: { PULUMI_EXPERIMENTAL: "true" } });
  const plan = join(t.directory, "plan.json");
  const program = () => ({ name: new k8s.core.v1.ConfigMap("planned", { data: { a: "1" } }).metadata.name });
  const { outputs } = await stack.preview(program, { args: ["--save-plan", plan] });
  assert.match(outputs.name, /^planned-/);
  assert.equal((await stack.up(program, { args: ["--plan", plan] })).outputs.name, outputs.name);
});

scenario("--target, --replace and protect work as with any provider", async (t) => {
  const stack = t.createStack();
  const program =
    (level: string, value = "1") =>
    () => {
      declareConfigMap("free", { metadata: { labels: { level } } }, { deleteBeforeReplace: true });
      declareConfigMap(
        "guarded",
        { metadata: { labels: { level } }, data: { value }, immutable: true },
        { protect: true },
      );
    };
  await stack.up(program("1"));
  const { urn, outputs } = stack.getResource("free");
  assertChanges(await stack.up(program("2"), { args: ["--target", urn] }), ["update ConfigMap free"]);
  assertChanges(await stack.up(program("2"), { args: ["--replace", urn] }), [
    "replace ConfigMap free",
    "update ConfigMap guarded",
  ]);
  assert.notEqual((await t.kube.get("ConfigMap", "free")).metadata.uid, outputs.metadata.uid);

  assert.match((await stack.up(program("2", "2"), { expectFailure: true })).messages, /protect/);
  assert.deepEqual((await t.kube.get("ConfigMap", "guarded")).data, { value: "1" });
});

scenario("transforms and transformations apply to a component's children", async (t) => {
  const yaml = JSON.stringify({ apiVersion: "v1", kind: "ConfigMap", metadata: { name: "child" } });
  const withNameAndLabel = (props, source: string) => ({
    ...props,
    metadata: { ...props.metadata, name: source, labels: { by: source } },
  });
  await t.createStack().up(() => {
    const transforms = [
      ({ type, props, opts }) =>
        type.endsWith(":ConfigMap") ? { props: withNameAndLabel(props, "transform"), opts } : undefined,
    ];
    new k8s.yaml.v2.ConfigGroup("new", { yaml }, { transforms });
    new k8s.yaml.ConfigGroup("old", {
      yaml,
      transformations: [(object) => Object.assign(object, withNameAndLabel(object, "transformation"))],
    });
  });
  for (const source of ["transform", "transformation"])
    assert.deepEqual((await t.kube.get("ConfigMap", source)).metadata.labels, { by: source });
});

const POLICIES = `
from pulumi_policy import EnforcementLevel, PolicyPack, ResourceValidationPolicy

def validate(args, report):
    if args.props.get("kind") == "ConfigMap" and "owner" not in args.props["metadata"].get("labels", {}):
        report(args.props["metadata"]["name"] + " has no owner")

PolicyPack("owners", [ResourceValidationPolicy("owner", "Each has an owner", validate)], EnforcementLevel.MANDATORY)
`;

// The Python language host is as old as the oldest engine, and cannot start a policy pack for a newer one.
scenario(
  "a policy pack validates plain objects and a component's children",
  { usesOldestVersions: true },
  async (t) => {
    const stack = await createStackForRuntime(t, "python");
    t.writeFile("policies/PulumiPolicy.yaml", "runtime: python\n");
    t.writeFile("policies/__main__.py", POLICIES);
    const args = ["--policy-pack", join(t.directory, "policies")];
    const program = (labels) => () => {
      declareConfigMap("plain", { metadata: { name: "plain", labels } });
      const objs = [{ apiVersion: "v1", kind: "ConfigMap", metadata: { name: "child", labels } }];
      new k8s.yaml.v2.ConfigGroup("group", { objs });
    };
    const { output } = await stack.preview(program({}), { args, expectFailure: true });
    for (const name of ["plain", "child"]) assert.match(output, new RegExp(`${name} has no owner`));
    assert.deepEqual((await stack.up(program({}), { args, expectFailure: true })).writes, []);
    await stack.up(program({ owner: "shop" }), { args });
    await stack.assertNoChanges(program({ owner: "shop" }), { args });
  },
);
