import assert from "node:assert/strict";
import { readFileSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import * as k8s from "@pulumi/kubernetes";
import * as pulumi from "@pulumi/pulumi";
import { PACKAGE_SPEC } from "../../sandbox/pulumi/environment.ts";
import { EVENKEEL_PROVIDER_PATH } from "../../sandbox/pulumi/project.ts";
import { resolveTool } from "../../sandbox/toolchain.ts";
import { sdkGenerator } from "../../sandbox/tools.ts";
import { parseYaml } from "../../src/yaml/read.ts";
import { ROOT } from "../support/command.ts";
import { assertChanges, getFixturePath, scenario } from "../support/index.ts";
import { createStackForRuntime, prepareNodeProgram } from "../support/languages.ts";
import { readCodeBlock } from "../support/manual.ts";

/** Returns the changes without the parameterization step, which the engine reports in every operation. */
const getChanges = ({ changes }) => changes.filter((change) => !change.startsWith("extend-parameterize"));

/** Installs the fixture's CRD in an API group that is unique to the scenario. */
async function installWidgetCrd(t) {
  const group = `shop.${t.group}`;
  const text = readFileSync(getFixturePath("typed-crds/widgets.yaml"), "utf8").replaceAll("GROUP", group);
  await t.kube.create(parseYaml(text, "widgets.yaml")[1]);
  return {
    group,
    file: t.writeFile("widgets.yaml", text),
    getWidget: (name) => t.kube.get(`${group}/v1/Widget`, name),
  };
}

scenario("pulumi import generates a program that has no diff", async (t) => {
  const spec = { selector: { app: "web" }, ports: [{ port: 80, targetPort: "http" }] };
  await t.kube.create({ apiVersion: "v1", kind: "Service", metadata: { name: "web" }, spec });
  const stack = await createStackForRuntime(t, "yaml");
  const outputPath = join(t.directory, "imported.yaml");
  await stack.pulumi([
    "import",
    "kubernetes:core/v1:Service",
    "web",
    `${t.namespace}/web`,
    "--yes",
    "--out",
    outputPath,
  ]);

  const [program] = parseYaml(readFileSync(outputPath, "utf8"), outputPath);
  assert.equal(program.resources.web.properties.spec.ports[0].targetPort, "http");
  Object.assign(stack.manifest, program);
  await stack.assertNoChangesInPreview();
});

scenario("pulumi package add records a package, or names the file that contains no CRD", async (t) => {
  const { group, file } = await installWidgetCrd(t);
  const stack = await createStackForRuntime(t, "yaml");
  await stack.pulumi(["package", "add", EVENKEEL_PROVIDER_PATH, "--extension", `version=2.0.0 crd-manifest=${file}`]);
  const [record] = parseYaml(
    readFileSync(join(stack.directory, "sdks/widgets/widgets-2.0.0.yaml"), "utf8"),
    "the record",
  );
  assert.deepEqual([record.name, record.version, record.extension.name], ["kubernetes", "4.35.1", "widgets"]);
  const { definitions } = JSON.parse(Buffer.from(record.extension.value, "base64").toString());
  assert.ok(definitions[`${group.split(".").reverse().join(".")}.v1.WidgetSpec`]);

  const empty = t.writeFile("notes.yaml", "apiVersion: v1\nkind: ConfigMap\n");
  const addArgs = ["package", "add", PACKAGE_SPEC, "--extension", `crd-manifest=${empty}`];
  const { output } = await stack.pulumi(addArgs, { expectFailure: true });
  assert.match(output, /notes\.yaml contains no CustomResourceDefinition, only ConfigMap/);
});

scenario("generated SDKs preserve a CRD's types, and the API server receives the original field names", async (t) => {
  const { group, file, getWidget } = await installWidgetCrd(t);
  const stack = await createStackForRuntime(t, "nodejs");
  const writeSchema = async (name, ...args) =>
    t.writeFile(name, (await stack.pulumi(["package", "get-schema", PACKAGE_SPEC, ...args])).stdout);
  const schemas = [
    await writeSchema("widgets.json", "--extension", `crd-manifest=${file}`),
    await writeSchema("base.json"),
  ];
  const generatorPath = await resolveTool(sdkGenerator);

  await t.run(generatorPath, "python", ...schemas, "python");
  const python = readFileSync(join(t.directory, "python/pulumi_widgets/shop/v1/_inputs.py"), "utf8");
  assert.match(python, /pools: .*Mapping\[str, pulumi\.Input\['WidgetSpecPoolsArgs'\]\]/);

  await t.run(generatorPath, "nodejs", ...schemas, "sdk");
  symlinkSync(join(ROOT, "node_modules"), join(t.directory, "node_modules"));
  t.writeFile("program.ts", readFileSync(getFixturePath("typed-crds/program.ts")));
  const example = readCodeBlock("docs/custom-resources.md", "Typed packages", "ts");
  t.writeFile("example.ts", `import * as widgets from "./sdk";\n${example}`);
  await t.run(
    join(ROOT, "node_modules/.bin/tsc"),
    "--strict",
    "--skipLibCheck",
    "--target",
    "es2022",
    "--module",
    "commonjs",
    "--types",
    "node",
    "program.ts",
    "example.ts",
  );
  const program = await prepareNodeProgram(t, join(t.directory, "program.js"));

  // The typed resource adopts the object that an untyped resource deployed.
  const untyped = { apiVersion: `${group}/v1`, kind: "Widget", metadata: { name: "web" } };
  await stack.up(() => void new k8s.apiextensions.CustomResource("web", untyped));
  const { uid } = (await getWidget("web")).metadata;
  const typed = await stack.up(undefined, program);
  assert.deepEqual(getChanges(typed), ["update Widget web"]);
  assert.deepEqual(typed.outputs, { size: 1, renamed: ["first", "info", "hunter2"] });
  const { id, metadata, spec } = await getWidget("web");
  assert.deepEqual([id, metadata.uid], ["first", uid]);
  assert.deepEqual(spec, {
    size: 1,
    source: { git: { url: "https://example.com/web.git" } },
    pools: { blue: { maxSize: 3 } },
    port: "http",
    values: { anything: { at: ["all"] } },
    provider: { pulumi: { token: "hunter2" } },
    "security-labels": ["public"],
    "log.level": "info",
    class: "small",
  });
  assert.doesNotMatch(stack.readStateText(), /hunter2/);
  assert.deepEqual(getChanges(await stack.preview(undefined, program)), []);

  // A refresh and a destroy run no program, so they use the copy of the package in the state.
  assert.deepEqual(getChanges(await stack.refresh()), []);
  assert.equal(stack.getResource("web").outputs.spec.log_level, "info");
  assert.doesNotMatch(stack.readStateText(), /hunter2/);
  assert.deepEqual(getChanges(await stack.destroy()), ["delete Widget web"]);
});

scenario("a crd2pulumi SDK works with any provider version, and its fields are validated", async (t) => {
  const { group, getWidget } = await installWidgetCrd(t);
  // Registers a resource as such an SDK does. `version` is crd2pulumi's pin or, in Python, the generated package's.
  const registerResource = (type, name, spec, options) => {
    const inputs = { apiVersion: `${group}/v1`, kind: "Widget", metadata: { name: "web" }, spec, status: undefined };
    return new pulumi.CustomResource(`kubernetes:${group}/v1:${type}`, name, inputs, options);
  };
  const program = (version, extraSpec) => () => {
    const dependsOn = registerResource("Widget", "web", { source: { image: { tag: "1" } }, ...extraSpec }, { version });
    registerResource("WidgetPatch", "labels", { "security-labels": ["public"] }, { version: "4.23.0", dependsOn });
  };
  const stack = t.createStack();
  await stack.up(program("4.5.5"));
  const { spec } = await getWidget("web");
  assert.deepEqual(spec, { size: 1, source: { image: { tag: "1" } }, "security-labels": ["public"] });

  const repinned = await stack.up(program("1.14.0"));
  assertChanges(repinned, []);
  assert.deepEqual(repinned.writes, []);
  const { messages } = await stack.preview(program("0.0.0-dev", { tag: "2" }), { expectFailure: true });
  assert.match(messages, /unknown field spec\.tag.*Did you mean spec\.source\.image\.tag/s);
});

scenario("pulumi do lists objects by their import IDs", async (t) => {
  for (const [name, tier] of [
    ["a", "web"],
    ["b", "db"],
    ["c", "web"],
  ]) {
    await t.kube.create({ apiVersion: "v1", kind: "Secret", metadata: { name, labels: { tier } } });
  }
  const stack = await createStackForRuntime(t, "yaml");
  const buildListArgs = (kind, ...flags) => [
    "do",
    `--package=${PACKAGE_SPEC}`,
    `kubernetes:core/v1:${kind}`,
    "list",
    ...flags,
  ];
  const { stdout } = await stack.pulumi(
    buildListArgs("Secret", "--namespace", t.namespace, "--label-selector", "tier=web"),
  );
  assert.deepEqual(stdout.match(/t\w+\/\w/g), [`${t.namespace}/a`, `${t.namespace}/c`]);
  const { output } = await stack.pulumi(buildListArgs("Secret", "--label-selector", "a b"), { expectFailure: true });
  assert.match(output, /unable to parse requirement/);
});

scenario("the Terraform mapping has each block's name and cardinality", async (t) => {
  const stack = await createStackForRuntime(t, "yaml");
  const outputPath = join(t.directory, "mapping.json");
  await stack.pulumi(["package", "get-mapping", "terraform", PACKAGE_SPEC, "--out", outputPath]);
  const { kubernetes_service_v1: service } = JSON.parse(readFileSync(outputPath, "utf8")).resources;
  assert.equal(service.tok, "kubernetes:core/v1:Service");
  const { maxItemsOne, fields } = service.fields.spec;
  assert.deepEqual([maxItemsOne, fields.port.name, fields.cluster_ip.name], [true, "ports", "clusterIP"]);
});
