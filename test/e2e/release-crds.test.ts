import assert from "node:assert/strict";
import * as k8s from "@pulumi/kubernetes";
import { dump } from "js-yaml";
import { buildChartSpec, writeChart } from "../support/chart-files.ts";
import { BACKGROUND_DELETION, buildCrd, type Scenario, scenario } from "../support/index.ts";
import { buildObjectSchema, STRING_SCHEMA } from "../support/programs.ts";
import { declareRelease, writeLocalChart } from "../support/releases.ts";

const CRD = "apiextensions.k8s.io/v1/CustomResourceDefinition";
const OLD_FIELDS = { size: STRING_SCHEMA };
const NEW_FIELDS = { size: STRING_SCHEMA, colour: STRING_SCHEMA };

const buildFieldsCrd = (t: Scenario, kind: string, fields: object) =>
  buildCrd(t.group, kind, buildObjectSchema(fields));
const getCrd = (t: Scenario, plural: string) => t.kube.get(CRD, `${plural}.${t.group}`);
const getFields = async (t: Scenario, plural: string) =>
  (await getCrd(t, plural)).spec.versions[0].schema.openAPIV3Schema.properties.spec.properties;
const getCrdWrites = ({ writes }) => writes.filter((write) => write.includes("customresourcedefinitions")).sort();

scenario("a chart version that adds a CRD and a field can use both in one update", async (t) => {
  const stack = t.createStack();
  const buildResource = (kind: string, spec: object) => ({
    apiVersion: `${t.group}/v1`,
    kind,
    metadata: { name: "w" },
    spec,
  });
  const chart = writeLocalChart(
    t,
    buildChartSpec({
      "crds/widget.yaml": dump(buildFieldsCrd(t, "Widget", OLD_FIELDS)),
      "crds/unchanged.yaml": dump(buildFieldsCrd(t, "Bolt", OLD_FIELDS)),
      "crds/other.yaml": { apiVersion: "v1", kind: "ConfigMap", metadata: { name: "from-crds" } },
      "templates/widget.yaml": buildResource("Widget", { size: "S" }),
    }),
  );
  await stack.up(() => void declareRelease({ chart }));
  const { metadata } = await getCrd(t, "widgets");
  assert.deepEqual([metadata.labels, Object.keys(metadata.annotations)], [undefined, ["pulumi.com/crdSource"]]);
  assert.deepEqual(metadata.managedFields.map(({ manager }) => manager).sort(), ["helm", "kube-apiserver"]);
  await t.kube.delete("ConfigMap", "from-crds");

  const files = {
    "crds/widget.yaml": dump(buildFieldsCrd(t, "Widget", NEW_FIELDS)),
    "crds/gadget.yaml": dump(buildFieldsCrd(t, "Gadget", OLD_FIELDS)),
    "templates/widget.yaml": buildResource("Widget", { size: "S", colour: "red" }),
    "templates/gadget.yaml": buildResource("Gadget", { size: "M" }),
  };
  writeChart(chart, buildChartSpec(files, { version: "1.1.0" }));
  const dependentMetadata = { name: "dependent", annotations: BACKGROUND_DELETION };
  const dependent = { ...buildResource("Widget", { colour: "blue" }), metadata: dependentMetadata };
  const program = () =>
    void new k8s.apiextensions.CustomResource("dependent", dependent, { dependsOn: declareRelease({ chart }) });
  const preview = await stack.preview(program);
  assert.match(preview.messages, /CustomResourceDefinition widgets\S+\s[^~+]*adds spec\.colour/);
  assert.match(preview.messages, /\+ CustomResourceDefinition gadgets/);
  assert.deepEqual(preview.writes, []);
  assert.deepEqual(getCrdWrites(await stack.up(program)), [
    `create customresourcedefinitions/gadgets.${t.group}`,
    `patch customresourcedefinitions/widgets.${t.group}`,
  ]);
  assert.deepEqual((await t.kube.get(`${t.group}/v1/Widget`, "w")).spec, { size: "S", colour: "red" });
  assert.deepEqual((await t.kube.get(`${t.group}/v1/Gadget`, "w")).spec, { size: "M" });
  assert.deepEqual((await t.kube.get(`${t.group}/v1/Widget`, "dependent")).spec, { colour: "blue" });
  assert.equal(await t.kube.find("ConfigMap", "from-crds"), undefined);
  assert.deepEqual(getCrdWrites(await stack.destroy()), []);
});

scenario("concurrent releases of two chart versions end with the newer CRD, and neither writes it again", async (t) => {
  const stack = t.createStack();
  const newFields = { size: { ...STRING_SCHEMA, maxLength: 3 } };
  const charts = Object.entries({ "1.9.0": OLD_FIELDS, "1.10.0": newFields }).map(([version, fields]) =>
    writeLocalChart(
      t,
      buildChartSpec({ "crds/widget.yaml": buildFieldsCrd(t, "Widget", fields) }, { version }),
      version,
    ),
  );
  const program = (values: object) => () => {
    for (const [index, chart] of charts.entries()) declareRelease({ chart, values }, {}, `web${index}`);
  };
  await stack.up(program({}));
  assert.deepEqual(await getFields(t, "widgets"), newFields);
  const updated = await stack.up(program({ level: "debug" }));
  assert.deepEqual(getCrdWrites(updated), []);
  assert.doesNotMatch(updated.messages, /OutdatedCrd/);
});

scenario(
  "a CRD is not upgraded if another tool manages it or a field is removed, and keeps its caBundle",
  async (t) => {
    const withWebhook = (crd) => {
      const webhook = {
        conversionReviewVersions: ["v1"],
        clientConfig: { service: { namespace: t.namespace, name: "web" } },
      };
      return { ...crd, spec: { ...crd.spec, conversion: { strategy: "Webhook", webhook } } };
    };
    await t.kube.create(buildFieldsCrd(t, "Widget", OLD_FIELDS), { manager: "argocd-controller" });
    await t.kube.create(buildFieldsCrd(t, "Gadget", { weight: STRING_SCHEMA }), { manager: "helm" });
    await t.kube.create(withWebhook(buildFieldsCrd(t, "Bolt", OLD_FIELDS)), { manager: "pulumi-resource-kubernetes" });
    const caBundle = btoa(t.access.ca);
    const injection = { spec: { conversion: { webhook: { clientConfig: { caBundle } } } } };
    await t.kube.patch(CRD, `bolts.${t.group}`, injection, { manager: "cainjector" });
    const chart = writeLocalChart(
      t,
      buildChartSpec({
        "crds/widget.yaml": buildFieldsCrd(t, "Widget", NEW_FIELDS),
        "crds/gadget.yaml": buildFieldsCrd(t, "Gadget", NEW_FIELDS),
        "crds/bolt.yaml": withWebhook(buildFieldsCrd(t, "Bolt", NEW_FIELDS)),
      }),
    );
    const result = await t.createStack().up(() => void declareRelease({ chart }));
    assert.match(result.messages, /CRD widgets\S+ is older .* argocd-controller.*\n.*lacks spec\.colour/);
    assert.match(result.messages, /CRD gadgets\S+ is older .* removes spec\.weight/);
    assert.deepEqual(getCrdWrites(result), [`patch customresourcedefinitions/bolts.${t.group}`]);
    assert.deepEqual(await getFields(t, "bolts"), NEW_FIELDS);
    assert.equal((await getCrd(t, "bolts")).spec.conversion.webhook.clientConfig.caBundle, caBundle);
  },
);

scenario("RBAC denials for CRDs fail only an install that must create one", async (t) => {
  for (const kind of ["Widget", "Bolt"]) await t.kube.create(buildFieldsCrd(t, kind, OLD_FIELDS), { manager: "helm" });
  const kubeconfig = await t.createRestrictedKubeconfig({
    rules: [{ verbs: ["*"], apiGroups: [""], resources: ["secrets"] }],
    clusterRules: [
      {
        verbs: ["get"],
        apiGroups: ["apiextensions.k8s.io"],
        resources: ["customresourcedefinitions"],
        resourceNames: [`widgets.${t.group}`],
      },
    ],
  });
  const stack = t.createStack({ env: { KUBECONFIG: t.writeFile("restricted", kubeconfig) } });
  const chart = writeLocalChart(
    t,
    buildChartSpec({
      "crds/widget.yaml": buildFieldsCrd(t, "Widget", NEW_FIELDS),
      "crds/bolt.yaml": buildFieldsCrd(t, "Bolt", NEW_FIELDS),
    }),
  );
  const { messages } = await stack.up(() => void declareRelease({ chart }));
  assert.match(messages, /widgets\S+ was not upgraded: .*cannot patch.*\n.*adds spec\.colour/);
  assert.match(messages, /RBAC denies get on CRD bolts/);

  writeChart(chart, { "crds/gadget.yaml": buildFieldsCrd(t, "Gadget", OLD_FIELDS) });
  const program = () => void declareRelease({ chart }, { dependsOn: declareRelease({ chart }) }, "second");
  const failed = await stack.up(program, { expectFailure: true });
  assert.match(failed.messages, /Release \S+\/web: \S+ gadgets\S+ was not created: .*cannot create/);
  assert.match(failed.messages, /Release \S+\/second.* gadgets\S+: .*cannot create.*\[Forbidden\]/);
});
