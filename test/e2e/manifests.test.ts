import assert from "node:assert/strict";
import { readdirSync, readFileSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import * as k8s from "@pulumi/kubernetes";
import * as pulumi from "@pulumi/pulumi";
import { assertChanges, buildCrd, getFixturePath, listenOnLoopback, scenario } from "../support/index.ts";
import {
  buildConfigMap,
  buildDeployment,
  formatUrn,
  getResourceIds,
  joinDocuments,
  listChildren,
  writeOverlay,
} from "../support/manifests.ts";

const { ConfigFile, ConfigGroup } = k8s.yaml.v2;

scenario("both ConfigFiles parse a file with a BOM and CRLF as kubectl does, and LF causes no diff", async (t) => {
  await t.kube.create(buildCrd(t.group, "Sample"));
  await t.kube.list(`${t.group}/v1/Sample`);
  const template = readFileSync(getFixturePath("manifests/dialect.yaml"), "utf8").replace("GROUP", t.group);
  const writeManifests = (encode: (text: string) => string) =>
    ["one", "two", "kubectl"].map((name) => t.writeFile(`${name}.yaml`, encode(template.replace("NAME", name))));
  const [one, two, reference] = writeManifests((text) => `\uFEFF${text.replaceAll("\n", "\r\n")}`);
  const program = () => {
    // For skipAwait, the SDK writes to `annotations`, which is null in the file.
    new k8s.yaml.ConfigFile("v1", { file: one, skipAwait: true });
    new ConfigFile("v2", { file: two });
  };
  const stack = t.createStack();
  await stack.up(program);
  await t.kubectl("create", "--validate=false", "--filename", reference);

  const getSpec = async (name: string) => (await t.kube.get(`${t.group}/v1/Sample`, name)).spec;
  const expected = await getSpec("kubectl");
  assert.deepEqual(expected.numbers, [438, 288, 31, 1000, 1000]);
  assert.deepEqual(expected.texts, ["2001-12-14", "12:30:45", "="]);
  assert.deepEqual([await getSpec("one"), await getSpec("two")], [expected, expected]);

  await stack.assertNoChangesInPreview(program);
  writeManifests((text) => text);
  await stack.assertNoChanges(program);
});

scenario("a ConfigGroup's children have the Go provider's types, names, dependencies and order", async (t) => {
  const [otherNamespace, defaultNamespace, crdName] = [t.getUniqueName("own"), t.namespace, `widgets.${t.group}`];
  const widget = { apiVersion: `${t.group}/v1`, kind: "Widget", metadata: { name: "w" }, spec: { size: 1 } };
  const annotations = {
    "config.kubernetes.io/depends-on": `/namespaces/${otherNamespace}/ConfigMap/inside, /Namespace/${otherNamespace}`,
  };
  const buildList = (...items: unknown[]) => ({ apiVersion: "v1", kind: "List", items });
  t.writeFile("a.yaml", joinDocuments(widget, buildConfigMap("late", {}, { annotations })));
  t.writeFile(
    "b.yaml",
    joinDocuments(
      buildList(buildList(buildConfigMap("inside", {}, { namespace: otherNamespace })), buildCrd(t.group, "Widget")),
    ),
  );
  t.writeFile("c.txt", joinDocuments(buildConfigMap("unmatched")));
  const program = () => {
    const group = new ConfigGroup("app", {
      files: [join(t.directory, "*.yaml")],
      yaml: joinDocuments({
        apiVersion: "core/v1",
        kind: "Secret",
        metadata: { name: "s" },
        stringData: { a: "hunter2" },
      }),
      objs: [{ apiVersion: "v1", kind: "Namespace", metadata: { name: otherNamespace } }],
    });
    new ConfigGroup("set", { resourcePrefix: "x", objs: [buildConfigMap("prefixed")] });
    new ConfigGroup("empty", { resourcePrefix: "", objs: [buildConfigMap("bare")] });
    return { order: getResourceIds(group) };
  };
  const stack = t.createStack();
  const { outputs } = await stack.up(program);

  const namespace = `core/v1:Namespace app:${otherNamespace}`;
  const crd = `apiextensions.k8s.io/v1:CustomResourceDefinition app:${crdName}`;
  const inside = `core/v1:ConfigMap app:${otherNamespace}/inside`;
  const dependencies = {
    [namespace]: [],
    [crd]: [],
    [`core/v1:Secret app:${defaultNamespace}/s`]: [],
    [inside]: [namespace],
    [`${t.group}/v1:Widget app:${defaultNamespace}/w`]: [crd],
    [`core/v1:ConfigMap app:${defaultNamespace}/late`]: [inside, namespace],
  };
  const otherChildren = [
    `core/v1:ConfigMap x:${defaultNamespace}/prefixed`,
    `core/v1:ConfigMap ${defaultNamespace}/bare`,
  ];
  assert.deepEqual(
    outputs.order,
    Object.keys(dependencies).map((child) => child.split(" app:")[1]),
  );
  assert.deepEqual(listChildren(stack), [...Object.keys(dependencies), ...otherChildren].sort());
  for (const [child, expected] of Object.entries(dependencies)) {
    assert.deepEqual((stack.getResource(child.split(" ")[1]).dependencies ?? []).map(formatUrn).sort(), expected);
  }
  assert.doesNotMatch(stack.readStateText(), /hunter2|aHVudGVyMg/);
  await stack.assertNoChanges(program);
});

scenario("invalid input fails with its cause, and writes nothing", async (t) => {
  let stubResponse = [200, joinDocuments(buildConfigMap("remote"))];
  const server = createServer((_, response) => response.writeHead(stubResponse[0]).end(stubResponse[1]));
  const url = `http://127.0.0.1:${await listenOnLoopback(server)}/app.yaml`;
  t.after(() => server.close());
  const anchors = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: local, labels: &l {a: b}}\ndata: *l\n";
  const file = t.writeFile("in/app.yaml", anchors);
  const program =
    (...extraFiles: string[]) =>
    () => {
      new ConfigGroup("app", { files: [join(t.directory, "in/*.yaml"), url, ...extraFiles] });
    };
  const stack = t.createStack();
  await stack.up(program());
  assert.deepEqual((await t.kube.get("ConfigMap", "local")).data, { a: "b" });
  const before = listChildren(stack);
  assert.equal(before.length, 2);
  const expectRejection = async (invalidProgram: () => void) => {
    const result = await stack.up(invalidProgram, { expectFailure: true });
    assert.deepEqual(result.writes, []);
    assert.deepEqual(listChildren(stack), before);
    return result.messages;
  };

  const unmatched = await expectRejection(program(join(t.directory, "missing/*.yml")));
  assert.match(unmatched, /missing\/\*\.yml matches no file/);
  assert.doesNotMatch(unmatched, /in\/\*\.yaml/);

  const levels = Array.from({ length: 12 }, (_, i) => `l${i + 1}: &l${i + 1} [${Array(9).fill(`*l${i}`)}]`);
  t.writeFile("in/app.yaml", `${anchors}l0: &l0 x\n${levels.join("\n")}`);
  assert.match(await expectRejection(program()), /app\.yaml, line \d+: aliases expand/);

  t.writeFile("in/app.yaml", anchors);
  const deep = t.writeFile("deep.yaml", `${anchors}deep: ${"[".repeat(10_000)}${"]".repeat(10_000)}`);
  const withVersion1 = () => {
    program()();
    new k8s.yaml.ConfigFile("deep", { file: deep });
  };
  assert.match(await expectRejection(withVersion1), /line 5: values are nested more than 200 levels deep/);

  stubResponse = [404, ""];
  const notFound = await expectRejection(program(file));
  assert.ok(notFound.includes(`${url} returned 404`), notFound);
});

scenario("a version 1 ConfigFile that no longer parses deletes none of its objects", async (t) => {
  const file = t.writeFile("app.yaml", joinDocuments(buildConfigMap("kept")));
  const program = () => void new k8s.yaml.ConfigFile("app", { file });
  const stack = t.createStack();
  await stack.up(program);
  t.writeFile("app.yaml", "kind: [");
  const { writes, output } = await stack.up(program, { expectFailure: true });
  assert.match(output, /line 1: a quote or bracket is never closed/);
  assert.deepEqual(writes, []);
  assert.deepEqual(listChildren(stack), ["core/v1:ConfigMap kept"]);
});

scenario("a manifest bundle is deployed, has no diff with or without a refresh, and is destroyed", async (t) => {
  const program = () => void new ConfigFile("shop", { file: getFixturePath("manifests/bookshop.yaml") });
  const stack = t.createStack();
  const creations = ["Deployment", "Service", "ServiceAccount"].flatMap((kind) =>
    ["storefront", "stock"].map((name) => `create ${kind} shop:${t.namespace}/${name}`),
  );
  assertChanges(await stack.preview(program), ["create ConfigFile shop", ...creations]);
  await stack.up(program);
  assert.equal((await t.kube.get("Deployment", "storefront")).status.availableReplicas, 1);
  assert.deepEqual((await stack.assertNoChangesInPreview(program)).requests, []);
  await stack.assertNoChanges(program, { refresh: true });
  await stack.destroy();
  assert.deepEqual([...(await t.kube.list("Deployment")), ...(await t.kube.list("Service"))], []);
});

scenario("secret yaml is applied but never printed, and its children have their usual names", async (t) => {
  const buildEncodings = (password: string) => ({
    url: `pg://u:${password}@db`,
    base64: btoa(password),
    [password.toUpperCase()]: "key",
  });
  const program = (password: string, level: string) => () => {
    const web = buildDeployment("web", { env: [{ name: "PASSWORD", value: password }] });
    new ConfigGroup("app", {
      yaml: pulumi.secret(
        joinDocuments(buildConfigMap("hidden", buildEncodings(password), { annotations: { password } }), web),
      ),
      objs: [buildConfigMap("mixed", { password: pulumi.secret(password) }, { labels: { level } })],
    });
  };
  const stack = t.createStack();
  const getChildName = (name: string) => `app:${t.namespace}/${name}`;
  const results = [
    await stack.up(program("marzipan-7", "info")),
    await stack.assertNoChangesInPreview(program("marzipan-7", "info")),
  ];
  const states = [stack.readStateText()];
  results.push(await stack.preview(program("liquorice-8", "debug")), await stack.up(program("liquorice-8", "debug")));

  assertChanges(results[3], [
    `update ConfigMap ${getChildName("hidden")}`,
    `update ConfigMap ${getChildName("mixed")}`,
    `update Deployment ${getChildName("web")}`,
  ]);
  assert.match(results[2].output, /"info" => "debug"/);
  assert.deepEqual((await t.kube.get("ConfigMap", "hidden")).data, buildEncodings("liquorice-8"));
  const allOutput = [...results.map(({ output }) => output), ...states, stack.readStateText()].join("\n");
  for (const encoded of ["marzipan-7", "liquorice-8"].flatMap((password) => [
    password,
    password.toUpperCase(),
    btoa(password),
  ])) {
    assert.ok(
      !allOutput.includes(encoded),
      `${encoded} is in plaintext: ${allOutput.split("\n").filter((line) => line.includes(encoded))}`,
    );
    assert.deepEqual(t.findFilesContaining(encoded), []);
  }
});

scenario("an unknown value previews as an update, and unknown yaml omits only its own objects", async (t) => {
  const program = (revision: string) => () => {
    const source = new k8s.core.v1.ConfigMap(`source-${revision}`, { data: { revision } });
    const from = source.id.apply((id) => id.split("/")[1]);
    new ConfigGroup("values", { objs: [buildConfigMap("a", {}, { labels: { from } }), buildConfigMap("b")] });
    new ConfigGroup("text", {
      yaml: from.apply((value) => joinDocuments(buildConfigMap("c", {}, { labels: { from: value } }))),
      objs: [buildConfigMap("d")],
    });
  };
  const stack = t.createStack();
  await stack.up(program("1"));
  const preview = await stack.preview(program("2"));
  const commonChanges = [
    "create ConfigMap source-2",
    "delete ConfigMap source-1",
    `update ConfigMap values:${t.namespace}/a`,
  ];
  assertChanges(preview, [...commonChanges, `delete ConfigMap text:${t.namespace}/c`]);
  const warnings = preview.diagnostics.filter(({ text }) => /cannot name all.*shows as deleted/s.test(text));
  assert.deepEqual(
    warnings.map(({ urn }) => urn.split("::").at(-1)),
    ["text"],
  );
  assertChanges(await stack.up(program("2")), [...commonChanges, `update ConfigMap text:${t.namespace}/c`]);
});

scenario("a component's children inherit its provider, transforms, aliases and protect", async (t) => {
  const program = (name: string, options: pulumi.ComponentResourceOptions) => () => {
    const provider = new k8s.Provider("own", { kubeconfig: t.buildKubeconfig() });
    const addData = ({ props, opts }) => props.metadata && { opts, props: { ...props, data: { added: "yes" } } };
    const args = { resourcePrefix: "app", objs: [buildConfigMap("a")] };
    new ConfigGroup(name, args, { provider, transforms: [addData], ...options });
  };
  const stack = t.createStack({ env: { KUBECONFIG: join(t.directory, "absent") } });
  await stack.up(program("before", {}));
  assert.deepEqual((await t.kube.get("ConfigMap", "a")).data, { added: "yes" });

  const renamed = await stack.up(program("after", { aliases: [{ name: "before" }], protect: true }));
  assert.deepEqual(renamed.writes, []);
  const child = stack.getResource(`app:${t.namespace}/a`);
  assert.match(child.parent, /::after$/);
  assert.match(child.provider, /::own::/);
  assert.equal(child.protect, true);
});

scenario("every component renders without a cluster, and a new CRD does not recreate its objects", async (t) => {
  const outputDirectory = join(t.directory, "rendered");
  const widget = { apiVersion: `${t.group}/v1`, kind: "Widget", metadata: { name: "w" } };
  const [file, one, two] = [
    t.writeFile("a.yaml", joinDocuments(buildConfigMap("a"))),
    writeOverlay(t, "one"),
    writeOverlay(t, "two"),
  ];
  const program = (objs: unknown[]) => () => {
    new k8s.yaml.ConfigFile("file", { file });
    new k8s.kustomize.Directory("one", { directory: one });
    new k8s.kustomize.v2.Directory("two", { directory: two, namespace: "shop" });
    new ConfigGroup("group", { objs });
  };
  const stack = t.createStack({
    config: { "kubernetes:renderYamlToDirectory": outputDirectory },
    env: { KUBECONFIG: undefined },
  });
  const first = await stack.up(program([widget]));
  assert.deepEqual(first.requests, []);
  assert.match(first.messages, /Widget\S+ is not a known kind/);
  const files = readdirSync(join(outputDirectory, "1-manifest"));
  for (const name of [
    "v1-configmap-default-a",
    "apps_v1-deployment-default-one-web",
    "apps_v1-deployment-shop-two-web",
  ]) {
    assert.ok(files.includes(`${name}.yaml`), `${name} is not among ${files}`);
  }
  await stack.assertNoChangesInPreview(program([widget]));

  const { steps } = await stack.preview(program([widget, buildCrd(t.group, "Widget")]));
  const operations = steps.filter(({ type }) => type.endsWith(":Widget")).map(({ op }) => op);
  assert.ok(operations.length > 0 && !operations.includes("delete") && !operations.includes("create"), `${operations}`);
});
