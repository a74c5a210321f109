import assert from "node:assert/strict";
import * as pulumi from "@pulumi/pulumi";
import { EVENKEEL_PROVIDER_PATH } from "../../sandbox/pulumi/project.ts";
import { buildCrdDefinitions, encodeParameter } from "../../src/plugin/package-schema/crd-definitions.ts";
import { Shell, snapshotDirectory } from "../support/command.ts";
import { buildCrd, scenario } from "../support/index.ts";
import { createStackForRuntime } from "../support/languages.ts";
import { buildObjectSchema, declareResource, STRING_SCHEMA, snapshotUids } from "../support/programs.ts";

function createCrd(t, properties = { size: { type: "integer" }, "log.mode": STRING_SCHEMA }) {
  const crd = buildCrd(t.group, "Widget");
  crd.spec.versions[0].schema.openAPIV3Schema = buildObjectSchema({ spec: buildObjectSchema(properties) });
  return crd;
}

/** Registers a Widget as a generated SDK does. */
function createTypedWidget(t, name, spec, options = {}) {
  const packageRef = pulumi.runtime.registerPackage({
    baseProviderName: "kubernetes",
    baseProviderVersion: "4.34.2",
    baseProviderDownloadUrl: "",
    packageName: "widgets",
    packageVersion: "1.0.0",
    base64Parameter: Buffer.from(encodeParameter(buildCrdDefinitions([createCrd(t)]))).toString("base64"),
    extension: true,
  });
  const inputs = { apiVersion: `${t.group}/v1`, kind: "Widget", metadata: { name }, spec };
  new pulumi.CustomResource(`widgets:${t.group}/v1:Widget`, name, inputs, options, false, packageRef);
}

const getChanges = ({ changes }) => changes.filter((change) => !change.startsWith("extend-parameterize"));

scenario("resource options match a typed package's renamed field", async (t) => {
  await t.kube.create(createCrd(t));
  const stack = t.createStack();
  const createProgram = (mode, size) => () => {
    createTypedWidget(t, "ignored", { size, log_mode: pulumi.secret(mode) }, { ignoreChanges: ["spec.log_mode"] });
    createTypedWidget(t, "replaced", { log_mode: mode.slice(0, 3) }, { replaceOnChanges: ["spec.log_mode"] });
  };
  await stack.up(createProgram("first-canary", 1));
  assert.deepEqual(getChanges(await stack.up(createProgram("first-canary", 1))), []);
  assert.deepEqual(getChanges(await stack.preview(createProgram("second-canary", 1))), ["replace Widget replaced"]);
  await stack.up(createProgram("first-edited-canary", 2));
  assert.deepEqual((await t.kube.get(`${t.group}/v1/Widget`, "ignored")).spec, { size: 2, "log.mode": "first-canary" });
  assert.doesNotMatch(stack.readStateText(), /canary/);

  // The steps that docs/custom-resources.md gives for switching back.
  const untypedProgram = () => {
    const aliases = [{ type: `widgets:${t.group}/v1:Widget` }];
    const specs = { ignored: { size: 2, "log.mode": pulumi.secret("first-canary") }, replaced: { "log.mode": "fir" } };
    for (const [name, spec] of Object.entries(specs))
      declareResource(`${t.group}/v1`, "Widget", name, { spec }, { aliases });
  };
  const assertSameUids = await snapshotUids(t, `${t.group}/v1/Widget ignored`, `${t.group}/v1/Widget replaced`);
  await stack.up(untypedProgram);
  await assertSameUids();
  await stack.assertNoChangesInPreview(untypedProgram, { provider: "go" });
});

scenario("try reports a typed custom resource's pending change and its deletion", async (t) => {
  await t.kube.create(createCrd(t));
  const shell = await Shell.open(t);
  let size = 1;
  await shell.writeProject(() => {
    createTypedWidget(t, "web", { size });
    createTypedWidget(t, "deleted", { size: 1 });
  });
  await shell.createStack("dev");
  await shell.run("evenkeel run -- pulumi up --skip-preview");
  await t.kubectl("delete", `widgets.${t.group}`, "deleted");

  size = 2;
  const { noOp, changes, otherChanges, drift } = await shell.json("evenkeel try --json", 1);
  assert.deepEqual([noOp, otherChanges], [false, 0]);
  const getName = ({ urn }) => urn.split("::").at(-1);
  assert.deepEqual(
    changes.map((change) => [change.operation, getName(change), change.fields]),
    [["update", "web", ["spec.size"]]],
  );
  assert.deepEqual(drift.map(getName), ["deleted"]);
});

scenario("uninstall names a typed package's field that the Go provider cannot set", async (t) => {
  const shell = await Shell.open(t);
  const stack = await createStackForRuntime(t, "yaml");
  shell.directory = stack.directory;
  const addPackage = (name, crd) => {
    const file = t.writeFile(`${name}.json`, JSON.stringify(crd));
    return stack.pulumi(["package", "add", EVENKEEL_PROVIDER_PATH, "--extension", `crd-manifest=${file}`]);
  };
  await addPackage("compatible", createCrd(t, { size: STRING_SCHEMA }));
  await shell.run("evenkeel install && evenkeel uninstall");

  await addPackage("widgets", createCrd(t));
  await shell.run("evenkeel install");
  const before = snapshotDirectory(stack.directory);
  const { output } = await shell.run("evenkeel uninstall", 2);
  assert.match(output, /v1:WidgetSpec: log\.mode is log_mode in the SDK\n.*CustomResource.*--force/);
  assert.deepEqual(snapshotDirectory(stack.directory), before);
  assert.match((await shell.run("evenkeel uninstall --force")).stdout, /now starts the Go provider/);
});
