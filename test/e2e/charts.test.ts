import assert from "node:assert/strict";
import { createHash } from "node:crypto";
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import * as k8s from "@pulumi/kubernetes";
import * as pulumi from "@pulumi/pulumi";
import { buildChartSpec, buildConfigMapTemplate, writeChart } from "../support/chart-files.ts";
import { startChartRegistry, startChartRepository } from "../support/chart-servers.ts";
import { FaultProxy } from "../support/fault-proxy.ts";
import { assertChanges, buildCrd, buildWorkloadSpec, scenario } from "../support/index.ts";

const { v3, v4 } = k8s.helm;
const writeWebChart = (t, files, metadata = {}) =>
  writeChart(join(t.directory, "web"), buildChartSpec(files, metadata));
const getConfigMapData = async (t, name: string) => (await t.kube.get("ConfigMap", name)).data;
const buildWidget = (t) => ({
  apiVersion: `${t.group}/v1`,
  kind: "Widget",
  metadata: { name: "one" },
  spec: { size: 1 },
});
const DEPLOYMENT_TEMPLATE = JSON.stringify({
  apiVersion: "apps/v1",
  kind: "Deployment",
  metadata: { name: "{{ .Release.Name }}" },
  spec: buildWorkloadSpec("web", { image: "app:{{ .Values.tag }}" }),
});

for (const helm of [3, 4] as const) {
  scenario(`Chart v3 and v4 handle lookup and null values, with Helm ${helm}`, { helm }, async (t) => {
    await t.kube.create({ apiVersion: "v1", kind: "ConfigMap", metadata: { name: "found" }, data: { a: "seen" } });
    const chart = writeWebChart(t, {
      "values.yaml": { limits: { cpu: 1, memory: 2 } },
      "crds/widget.yaml": buildCrd(t.group, "Widget"),
      "templates/widget.yaml": `{{ if eq .Release.Name "new" }}${JSON.stringify(buildWidget(t))}{{ end }}`,
      "templates/map.yaml": buildConfigMapTemplate("map", {
        found: 'lookup "v1" "ConfigMap" .Release.Namespace "found" | dig "data" "a" "nothing"',
        limits: "toJson .Values.limits",
      }),
    });
    const program = (values) => () => {
      new v3.Chart("old", { path: chart, namespace: t.namespace, values, skipCRDRendering: true });
      new v4.Chart("new", { chart, values });
    };
    // Helm would use other credentials, another context or another namespace if it inherited these.
    const stack = t.createStack({
      env: { HELM_KUBETOKEN: "wrong", HELM_KUBECONTEXT: "absent", HELM_NAMESPACE: "absent" },
    });
    const programWithNull = program({ limits: { cpu: null } });

    const preview = await stack.preview(programWithNull);
    assert.equal(preview.getStep(`new:${t.namespace}/new-map`).new.inputs.data.found, "seen");
    assert.deepEqual(preview.writes, []);
    await stack.up(programWithNull);
    assert.deepEqual(await getConfigMapData(t, "new-map"), { found: "seen", limits: '{"memory":2}' });
    assert.deepEqual(await getConfigMapData(t, "old-map"), { found: "nothing", limits: '{"memory":2}' });
    await stack.assertNoChangesInPreview(programWithNull);
    await stack.up(program({}));
    for (const name of ["new-map", "old-map"])
      assert.equal((await getConfigMapData(t, name)).limits, '{"cpu":1,"memory":2}');
  });
}

scenario("unknown values delete nothing, and the preview shows the fields that they affect", async (t) => {
  const chart = writeWebChart(t, {
    "values.yaml": { tag: "1", note: "none" },
    "values.schema.json": { properties: { tag: { enum: ["1", "2"] } } },
    "templates/deployment.yaml": DEPLOYMENT_TEMPLATE,
    "templates/map.yaml": buildConfigMapTemplate("map", {
      note: ".Values.note",
      port: "(.Values.db | default dict).port",
    }),
  });
  const program = (args?) => () => {
    const unknownId = args && new k8s.core.v1.ConfigMap("source", {}).id;
    new v4.Chart("web", { chart, ...args?.(unknownId) });
  };
  const stack = t.createStack();
  await stack.up(program());
  const [web, map] = [`Deployment web:${t.namespace}/web`, `ConfigMap web:${t.namespace}/web-map`];

  const unknownTag = await stack.preview(program((unknownId) => ({ values: { tag: unknownId } })));
  assertChanges(unknownTag, ["create ConfigMap source", `update ${web}`]);
  assert.deepEqual(Object.keys(unknownTag.getStep(web).diff), ["spec.template.spec.containers[0].image"]);
  assert.doesNotMatch(unknownTag.output, /7777/);

  for (const args of [(unknownId) => ({ values: { db: unknownId } }), (unknownId) => ({ values: unknownId })]) {
    const unknownStructure = await stack.preview(program(args));
    assertChanges(unknownStructure, ["create ConfigMap source", `update ${web}`, `update ${map}`]);
    assert.match(unknownStructure.messages, /cannot tell how the chart's objects change/);
  }
  const unknownVersion = await stack.preview(program((unknownId) => ({ version: unknownId })));
  assert.match(unknownVersion.messages, /version is not known yet[\s\S]*missing only for that reason/);
});

scenario("a secret value stays secret in every derived form", async (t) => {
  const chart = writeWebChart(t, {
    "templates/forms.yaml": buildConfigMapTemplate("forms", {
      url: 'printf "postgres://app:%s@db" .Values.password',
      encoded: ".Values.password | b64enc",
      upper: ".Values.password | upper",
      hashed: ".Values.password | sha256sum",
      truncated: ".Values.password | trunc 9",
      token: ".Values.token",
      plain: '"not a secret"',
    }),
    "templates/plain.yaml": buildConfigMapTemplate("plain", { level: ".Values.level" }),
  });
  const program = (password: string, level: string) => () => {
    const valueYamlFiles = [pulumi.secret(new pulumi.asset.StringAsset("token: tk-from-a-file"))];
    new v4.Chart("web", { chart, valueYamlFiles, values: { password: pulumi.secret(password), level } });
  };
  const stack = t.createStack();
  const [first, second] = ["first-hunter-2", "second-hunter-3"];
  const created = await stack.up(program(first, "info"));
  const createdState = stack.readStateText();
  assert.match(createdState, /not a secret/);
  const unchanged = await stack.assertNoChangesInPreview(program(first, "info"));
  const changed = await stack.up(program(second, "debug"));
  assert.match(changed.output, /"info" => "debug"/);
  assert.equal((await getConfigMapData(t, "web-forms")).upper, second.toUpperCase());

  const outputAndState = [created.output, unchanged.output, changed.output, createdState, stack.readStateText()].join();
  const forms = [first, second].flatMap((text) => [
    text.slice(0, 9),
    text.toUpperCase(),
    btoa(text),
    createHash("sha256").update(text).digest("hex"),
  ]);
  for (const form of [...forms, "tk-from-a-file"]) {
    assert.ok(!outputAndState.includes(form), `${form} is shown or stored`);
    assert.deepEqual(t.findFilesContaining(form), []);
  }
});

scenario(
  "a registry's credentials authenticate the pull, and appear in no output, state or file",
  { helm: 4 },
  async (t) => {
    const credentials = { username: "reader", password: "open-sesame-42" };
    const registry = await startChartRegistry(t, { credentials });
    const chart = registry.publish(
      buildChartSpec({ "templates/map.yaml": buildConfigMapTemplate("map", { a: '"b"' }) }),
    );
    const program = (password: string) => () => {
      new v4.Chart("web", { chart, version: "1.0.0", plainHttp: true, repositoryOpts: { ...credentials, password } });
    };
    const stack = t.createStack();
    const rejected = await stack.up(program("wrong-sesame-41"), { expectFailure: true });
    assert.match(rejected.output, /401/);
    const created = await stack.up(program(credentials.password));
    assert.deepEqual(await getConfigMapData(t, "web-map"), { a: "b" });
    for (const text of ["sesame", btoa("reader:open-sesame-42"), btoa("reader:wrong-sesame-41")]) {
      assert.ok(!(rejected.output + created.output + stack.readStateText()).includes(text));
      assert.deepEqual(t.findFilesContaining(text), []);
    }
  },
);

scenario("a chart with a pinned version is downloaded once, for Chart v3 and v4", async (t) => {
  const repository = await startChartRepository(t);
  const files = { "templates/map.yaml": buildConfigMapTemplate("map", { version: ".Chart.Version" }) };
  repository.publish(buildChartSpec(files));
  await t.helm("repo", "add", "shop", repository.url);
  const program = (version: string) => () => {
    new v3.Chart("old", { chart: "web", version, fetchOpts: { repo: repository.url } });
    new v3.Chart("added", { chart: "web", version, repo: "shop" });
    new v4.Chart("new", { chart: "web", version, repositoryOpts: { repo: repository.url } });
  };
  const stack = t.createStack();
  await stack.up(program("1.0.0"));
  repository.requests.length = 0;
  await stack.assertNoChangesInPreview(program("1.0.0"));
  assert.deepEqual(repository.requests, []);

  repository.publish(buildChartSpec(files, { version: "1.1.0" }));
  await stack.up(program("1.1.0"));
  for (const name of ["old", "added", "new"])
    assert.deepEqual(await getConfigMapData(t, `${name}-map`), { version: "1.1.0" });
});

scenario("Chart v3 and v4 render to files without a cluster", async (t) => {
  const chart = writeWebChart(t, {
    "crds/widget.yaml": buildCrd(t.group, "Widget"),
    "templates/widget.yaml": `{{ if eq .Release.Name "web" }}${JSON.stringify(buildWidget(t))}{{ end }}`,
    "templates/deployment.yaml": DEPLOYMENT_TEMPLATE,
    "templates/hook.yaml": buildConfigMapTemplate(
      "hook",
      { a: 'lookup "v1" "Pod" "" "" | len' },
      { "helm.sh/hook": "post-delete" },
    ),
    "templates/test.yaml": buildConfigMapTemplate("test", {}, { "helm.sh/hook": "test" }),
  });
  const outputDirectory = join(t.directory, "rendered");
  const program = (tag: string) => () => {
    const provider = new k8s.Provider("files", { renderYamlToDirectory: outputDirectory });
    new v4.Chart("web", { chart, namespace: "shop", includeHooks: true, values: { tag } }, { provider });
    new v3.Chart("old", { path: chart, namespace: "shop", skipCRDRendering: true, values: { tag: "1" } }, { provider });
  };
  const stack = t.createStack({ env: { KUBECONFIG: undefined } });
  const created = await stack.up(program("1"));
  assert.deepEqual([created.requests, created.messages.match(/warning: (?!using pulumi-resource).*/g)], [[], null]);
  assert.deepEqual(readdirSync(join(outputDirectory, "0-crd")), [
    `apiextensions.k8s.io_v1-customresourcedefinition-default-widgets.${t.group}.yaml`,
  ]);
  assert.deepEqual(readdirSync(join(outputDirectory, "1-manifest")), [
    "apps_v1-deployment-shop-old.yaml",
    "apps_v1-deployment-shop-web.yaml",
    `${t.group}_v1-widget-shop-one.yaml`,
    "v1-configmap-shop-old-hook.yaml",
    "v1-configmap-shop-web-hook.yaml",
  ]);
  assertChanges(await stack.up(program("2")), ["update Deployment web:shop/web"]);
  assert.match(
    readFileSync(join(outputDirectory, "1-manifest/apps_v1-deployment-shop-web.yaml"), "utf8"),
    /image: app:2/,
  );
});

scenario(
  "resource-policy keep retains an object, a post-renderer applies, and a template error deletes nothing",
  async (t) => {
    const files = {
      "templates/kept.yaml": buildConfigMapTemplate("kept", { a: '"before"' }, { "helm.sh/resource-policy": "keep" }),
      "templates/other.yaml": buildConfigMapTemplate("other", {}, { "helm.sh/resource-policy": "forever" }),
    };
    const chart = writeWebChart(t, files, { deprecated: true, dependencies: [{ name: "db", version: "2.0.0" }] });
    writeChart(join(chart, "charts/db"), buildChartSpec({}, { name: "db" }));
    const args = ["-e", 'console.log(fs.readFileSync(0, "utf8").replace("before", "after"))'];
    const program = () => void new v4.Chart("web", { chart, postRenderer: { command: "node", args } });
    const stack = t.createStack();
    const { messages } = await stack.up(program);
    assert.match(messages, /requires db 2\.0\.0, but is rendered with the 1\.0\.0/);
    assert.match(messages, /chart web is deprecated/);
    assert.match(messages, /web-other: helm\.sh\/resource-policy is "forever"/);

    writeChart(chart, { "templates/kept.yaml": files["templates/kept.yaml"].replace("before", "before and later") });
    await stack.up(program);

    writeChart(chart, { "templates/broken.yaml": "\n{{ nonsense }}" });
    const failed = await stack.up(program, { expectFailure: true });
    assert.match(failed.output, /web\/templates\/broken\.yaml:2/);
    assertChanges(failed, []);

    await stack.destroy();
    assert.deepEqual(await getConfigMapData(t, "web-kept"), { a: "after and later" });
    assert.equal(await t.kube.find("ConfigMap", "web-other"), undefined);
  },
);

scenario("a Chart v3 rendered during an outage deletes nothing", async (t) => {
  await t.kube.create(buildCrd(t.group, "Widget"));
  await t.kube.list(`${t.group}/v1/Widget`);
  const chart = writeWebChart(t, {
    "templates/map.yaml": `{{ if .Capabilities.APIVersions.Has "${t.group}/v1" }}${buildConfigMapTemplate("map", {})}{{ end }}`,
  });
  const proxy = await FaultProxy.start(t);
  const stack = t.createStack({ env: proxy.buildEnv() });
  const program = () => void new v3.Chart("web", { path: chart }).ready.apply(() => endOutage());
  let endOutage = () => {};
  assertChanges(await stack.up(program), ["create Chart web", "create ConfigMap web-map"]);

  endOutage = proxy.inject(/./, "cut-before", Number.POSITIVE_INFINITY).remove;
  const { messages } = await stack.up(program, { expectFailure: true });
  assert.match(messages, /default capabilities[\s\S]*rendered while the cluster was unreachable/);
  assert.ok(await t.kube.find("ConfigMap", "web-map"));
});

scenario("a Chart v3 requires only its enabled dependencies, and its failure deletes nothing", async (t) => {
  const dependencies = [
    { name: "db", version: "1.0.0", condition: "db.absent, db.enabled" },
    { name: "cache", version: "1.0.0", tags: ["extras"] },
  ];
  const defaults = { db: { enabled: false }, tags: { extras: false } };
  const path = writeWebChart(
    t,
    { "values.yaml": defaults, "templates/map.yaml": buildConfigMapTemplate("map", {}) },
    { dependencies },
  );
  const program = (values) => () => void new v3.Chart("web", { path, values });
  const stack = t.createStack();
  assertChanges(await stack.up(program({})), ["create Chart web", "create ConfigMap web-map"]);
  const { output, writes } = await stack.up(program({ db: { enabled: true } }), { expectFailure: true });
  assert.match(output, /lacks the dependencies db\./);
  assert.deepEqual(writes, []);
});
