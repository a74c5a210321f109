import assert from "node:assert/strict";
import { hash } from "node:crypto";
import { readFileSync } from "node:fs";
import * as pulumi from "@pulumi/pulumi";
import { resolveTool } from "../../sandbox/toolchain.ts";
import { helm3, helm4 } from "../../sandbox/tools.ts";
import { buildChartSpec, buildConfigMapTemplate, type ChartSpec, writeChart } from "../support/chart-files.ts";
import { startChartRepository } from "../support/chart-servers.ts";
import { assertChanges, buildCrd, getFixturePath, type Scenario, scenario } from "../support/index.ts";
import { parseManifest } from "../support/release-snapshot.ts";
import {
  buildHookJobTemplate,
  buildWebChart,
  declareRelease,
  getRevisionStatuses,
  writeLocalChart,
} from "../support/releases.ts";
import { DIRECTIONS, switchProviders } from "../support/switching.ts";

const UPDATED = ["update Release remote", "update Release web"];

/**
 * Returns templates whose fields, list items and objects depend on the value `step`. Step N renders the items N and
 * N + 1, so each step removes an item that one client created and the next client retained.
 */
function buildItemTemplates(group: string): ChartSpec {
  const forEachItem = (text: string) => `{{ range list .Values.step (add1 .Values.step) }}${text}{{ end }}`;
  const fields = `{ ${forEachItem('item-{{ . }}: "on", ')} }`;
  return {
    "crds/widget.yaml": buildCrd(group, "Widget"),
    "templates/items.yaml": `apiVersion: apps/v1
kind: Deployment
metadata: { name: {{ .Release.Name }}-items, annotations: ${fields} }
spec:
  replicas: 0
  selector: { matchLabels: { app: items } }
  template:
    metadata: { labels: { app: items } }
    spec:
      nodeSelector: ${fields}
      containers:
        - { name: app, image: "app:1", env: [${forEachItem('{ name: item-{{ . }}, value: "on" }, ')}] }
        ${forEachItem('\n        - { name: item-{{ . }}, image: "app:1" }')}
---
apiVersion: v1
kind: Service
metadata: { name: {{ .Release.Name }}-items }
spec: { ports: [${forEachItem("{ name: item-{{ . }}, port: {{ add 80 . }} }, ")}] }
---
apiVersion: ${group}/v1
kind: Widget
metadata: { name: {{ .Release.Name }}-items }
spec: ${fields}
${forEachItem(`
---
apiVersion: v1
kind: ConfigMap
metadata: { name: {{ $.Release.Name }}-item-{{ . }}, labels: { items: {{ $.Release.Name }} } }
`)}`,
  };
}

/** Asserts that the live objects of the release `name` have the items of `step`, and no others. */
async function assertItems(t: Scenario, name: string, step: number): Promise<void> {
  const { metadata, spec } = await t.kube.get("Deployment", `${name}-items`);
  const { nodeSelector, containers } = spec.template.spec;
  const locations = {
    annotations: metadata.annotations,
    nodeSelector,
    containers: containers.map((container) => container.name),
    env: containers.find((container) => container.name === "app").env,
    ports: (await t.kube.get("Service", `${name}-items`)).spec.ports,
    customResource: (await t.kube.get(`${t.group}/v1/Widget`, `${name}-items`)).spec,
    objects: (await t.kube.list("ConfigMap", `items=${name}`)).map((object) => object.metadata.name),
  };
  for (const [location, value] of Object.entries(locations)) {
    const items = JSON.stringify(value)
      .match(/item-\d+/g)
      ?.sort();
    assert.deepEqual(
      items,
      [`item-${step}`, `item-${step + 1}`],
      `${name} has ${items} in ${location} at step ${step}`,
    );
  }
}

for (const { creator, direction } of DIRECTIONS) {
  scenario(`a Release switches ${direction}`, async (t) => {
    const stack = t.createStack();
    const subchart = buildChartSpec(
      { "templates/cache.yaml": buildConfigMapTemplate("cache", { size: ".Values.size" }) },
      { name: "cache" },
    );
    const chart = writeLocalChart(
      t,
      buildWebChart({
        ...buildItemTemplates(t.group),
        "templates/rendered.yaml": buildConfigMapTemplate("rendered", {
          type: "typeOf .Values.count",
          kube: ".Capabilities.KubeVersion.Minor",
        }),
        "templates/migrate.yaml": buildHookJobTemplate("migrate", "pre-install,pre-upgrade"),
        "templates/test.yaml": buildHookJobTemplate("test", "test"),
      }),
    );
    writeChart(`${chart}/charts/cache`, subchart);
    const repository = await startChartRepository(t);
    repository.publish(buildWebChart());
    const renderedValues: unknown[] = [];

    await switchProviders(t, {
      creator,
      stack,
      program: (revision) => () => {
        const values = {
          step: revision,
          level: `level-${revision}`,
          count: 3,
          none: [],
          token: pulumi.secret("switched-Secret"),
        };
        const valueYamlFiles = [new pulumi.asset.StringAsset("cache: { size: 5 }")];
        const { status, resourceNames } = declareRelease({ chart, values, valueYamlFiles, maxHistory: 5 });
        declareRelease(
          { chart: "web", repositoryOpts: { repo: repository.url }, values, name: undefined },
          {},
          "remote",
        );
        return { status, resourceNames };
      },
      expectedChanges: [UPDATED, UPDATED],
      async inspect(revision) {
        assert.equal((await getRevisionStatuses(t)).length, revision + 1);
        assert.equal((await t.kube.get("ConfigMap", "web-settings")).data.level, `level-${revision}`);
        await assertItems(t, "web", revision);
        renderedValues.push((await t.kube.get("ConfigMap", "web-rendered")).data);
        assert.deepEqual(renderedValues.at(-1), renderedValues[0]);
        assert.equal(await t.kube.find("Job", "web-test"), undefined);
        assert.ok(!stack.readStateText().includes("switched-Secret"));
      },
    });
    assert.deepEqual(await getRevisionStatuses(t), []);
  });
}

scenario("a chart change that the Go provider missed is deployed, and its refresh preserves secrets", async (t) => {
  const stack = t.createStack();
  const chart = writeLocalChart(t, buildWebChart());
  const program = () => void declareRelease({ chart, values: { token: pulumi.secret("switched-Secret") } });
  await stack.up(program, { provider: "go" });
  writeChart(chart, { "values.yaml": "level: debug" });
  assertChanges(await stack.up(program), ["update Release web"]);
  assert.equal((await t.kube.get("ConfigMap", "web-settings")).data.level, "debug");
  await stack.refresh({ provider: "go" });
  assert.ok(!stack.readStateText().includes("switched-Secret"));
});

/** Each client has its own release, of the same name. `flags` select how it applies objects. */
const HELM_CLIENTS = [
  { name: "helm3", tool: helm3, flags: [] },
  { name: "helm4-server-side", tool: helm4, flags: ["--server-side=true"] },
  { name: "helm4-client-side", tool: helm4, flags: ["--server-side=false"] },
];

interface HelmClient {
  name: string;
  /** Runs the subcommand `command`, such as `get values`, on the client's release. */
  run(command: string, ...args: string[]): Promise<string>;
}

async function forEachHelmClient(t: Scenario, action: (client: HelmClient) => Promise<unknown>): Promise<void> {
  await Promise.all(
    HELM_CLIENTS.map(async ({ name, tool, flags }) => {
      const helm = await resolveTool(tool);
      const run = (command: string, ...args: string[]) =>
        t.run(
          helm,
          ...command.split(" "),
          name,
          ...args,
          ...(/^(install|upgrade|rollback)$/.test(command) ? flags : []),
        );
      await action({ name, run });
    }),
  );
}

function writeItemChart(t: Scenario): string {
  const files = {
    ...buildItemTemplates(t.group),
    "templates/NOTES.txt": "Step {{ .Values.step }} is revision {{ .Release.Revision }}.",
    "templates/hook.yaml": buildConfigMapTemplate(
      "hook",
      { step: ".Values.step" },
      { "helm.sh/hook": "pre-upgrade,pre-rollback" },
    ),
    "templates/test.yaml": buildHookJobTemplate("test", "test"),
  };
  return writeLocalChart(t, buildChartSpec(files, { appVersion: "2.0" }));
}

scenario("Helm 3 and 4 read, test, roll back, upgrade and uninstall a release that Evenkeel wrote", async (t) => {
  const stack = t.createStack();
  const chart = writeItemChart(t);
  const createProgram = (step: number) => () => {
    for (const { name } of HELM_CLIENTS) declareRelease({ chart, values: { step } }, {}, name);
  };
  for (const step of [0, 1, 2]) await stack.up(createProgram(step));

  await forEachHelmClient(t, async ({ name, run }) => {
    const history = JSON.parse(await run("history", "--output=json"));
    assert.deepEqual(
      history.map((entry) => [entry.revision, entry.status, entry.chart, entry.app_version, entry.description]),
      [
        [1, "superseded", "web-1.0.0", "2.0", "Install complete"],
        [2, "superseded", "web-1.0.0", "2.0", "Upgrade complete"],
        [3, "deployed", "web-1.0.0", "2.0", "Upgrade complete"],
      ],
    );
    assert.deepEqual(JSON.parse(await run("get values", "--output=json")), { step: 2 });
    assert.match(await run("get notes"), /Step 2 is revision 3\./);
    const getNames = async (command: string) =>
      parseManifest(await run(command)).map(({ metadata }) => metadata.name.slice(name.length + 1));
    assert.deepEqual(await getNames("get manifest"), ["item-2", "item-3", "items", "items", "items"]);
    assert.deepEqual(await getNames("get hooks"), ["hook", "test"]);
    assert.match(await run("test"), /TEST SUITE: +\S+-test\n.*\n.*\nPhase: +Succeeded/);

    await run("rollback", "2");
    await assertItems(t, name, 1);
    assert.equal((await t.kube.get("ConfigMap", `${name}-hook`)).data.step, "1");
  });

  await stack.up(createProgram(2), { refresh: true });
  await forEachHelmClient(t, async ({ name, run }) => {
    await assertItems(t, name, 2);
    await run("upgrade", chart, "--set=step=3");
    await assertItems(t, name, 3);
    await run("uninstall");
    assert.deepEqual(await getRevisionStatuses(t, name), []);
  });
  for (const kind of ["Deployment", "Service", `${t.group}/v1/Widget`]) assert.deepEqual(await t.kube.list(kind), []);
});

scenario("Evenkeel continues a release that Helm 3 or 4 wrote, and Helm continues it again", { helm: 4 }, async (t) => {
  const stack = t.createStack();
  const chart = writeItemChart(t);
  const createProgram = (step: number) => () => {
    for (const { name } of HELM_CLIENTS)
      declareRelease({ chart, values: { step }, skipAwait: false }, { import: `${t.namespace}/${name}` }, name);
  };
  await t.kube.create(buildCrd(t.group, "Widget"));
  await t.kube.list(`${t.group}/v1/Widget`);
  await forEachHelmClient(t, ({ run }) => run("install", chart, "--skip-crds", "--set=step=0"));

  assert.deepEqual((await stack.up(createProgram(0))).writes, []);
  for (const step of [1, 2]) {
    await stack.up(createProgram(step));
    await forEachHelmClient(t, ({ name }) => assertItems(t, name, step));
  }

  await forEachHelmClient(t, async ({ name, run }) => {
    await run("upgrade", chart, "--set=step=3");
    await assertItems(t, name, 3);
    assert.deepEqual(await getRevisionStatuses(t, name), ["superseded", "superseded", "superseded", "deployed"]);
  });
  await stack.destroy();
  for (const kind of ["Deployment", "Secret", `${t.group}/v1/Widget`]) assert.deepEqual(await t.kube.list(kind), []);
});

scenario("a release that an earlier Evenkeel installed with `helm install` is continued", async (t) => {
  const stack = t.createStack();
  // The state has this chart's checksum. Both are as that version left them, so edit neither.
  const chart = getFixturePath("charts/settings");
  const stateTemplate = readFileSync(getFixturePath("states/helm-install.json"), "utf8");
  const values = { data: { retained: "a", removed: "b" }, ports: [80, 81] };
  const labels = "evenkeel/resource=08687c4eae330f37ddd14fc3b9a125c3,evenkeel/revision=1,evenkeel/atomic=false";
  const valuesFile = t.writeFile("values.json", JSON.stringify(values));
  const installed = await t.helm("install", "web", chart, "--values", valuesFile, "--labels", labels, "--output=json");
  const variables = {
    NAMESPACE: t.namespace,
    CHART: chart,
    SERVER: t.access.server,
    CA: hash("sha256", t.access.ca.replace(/\s/g, "")),
    CLUSTER_UID: (await t.kube.get("Namespace", "kube-system")).metadata.uid,
    DEPLOYED_AT: JSON.parse(installed).info.last_deployed,
  };
  stack.importState(JSON.parse(stateTemplate.replace(/\$([A-Z_]+)/g, (_, name) => variables[name])));

  const switched = await stack.up(() => void declareRelease({ chart, values }), { refresh: true });
  assert.deepEqual([switched.changes, switched.drift, switched.writes], [[], [], []]);

  await stack.up(() => void declareRelease({ chart, values: { data: { retained: "a" }, ports: [81] } }));
  assert.deepEqual(await getRevisionStatuses(t), ["superseded", "deployed"]);
  assert.deepEqual((await t.kube.get("ConfigMap", "web")).data, { retained: "a" });
  assert.deepEqual(
    (await t.kube.get("Service", "web")).spec.ports.map(({ port }) => port),
    [81],
  );

  await stack.destroy();
  for (const kind of ["Service", "Secret"]) assert.deepEqual(await t.kube.list(kind), []);
});
