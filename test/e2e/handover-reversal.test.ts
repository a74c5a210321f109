import assert from "node:assert/strict";
import { buildChartSpec, buildConfigMapTemplate } from "../support/chart-files.ts";
import { OWNER_TYPES, snapshotObjects, UPSERT_CONFIG } from "../support/handover.ts";
import { buildCrd, scenario, waitUntil } from "../support/index.ts";
import { assertDiagnostic, buildConfigMap, findUid } from "../support/release-objects.ts";
import { declareRelease, writeLocalChart } from "../support/releases.ts";

const FILES = { "templates/objects.yaml": "{{ range .Values.objects }}\n---\n{{ toYaml . }}\n{{ end }}\n" };
const PAIRS = [
  ["release", "chartV4"],
  ["chartV4", "release"],
  ["release", "release"],
  ["manifest", "chartV4"],
];

scenario("reverting a failed handover returns the adopted objects to their previous owners", async (t) => {
  const crd = buildCrd(t.group, "Widget");
  const chart = writeLocalChart(t, buildChartSpec(FILES));
  const chartWithCrd = writeLocalChart(t, buildChartSpec({ ...FILES, "crds/widget.yaml": crd }), "with-crd");
  const stack = t.createStack({ config: UPSERT_CONFIG });
  const createProgram =
    (side, level = "info") =>
    () => {
      for (const [index, pair] of PAIRS.entries()) {
        const name = `owner-${index}-${side}`;
        const service = { apiVersion: "v1", kind: "Service", metadata: { name }, spec: { ports: [{ port: 80 }] } };
        const objects = [buildConfigMap(`settings-${index}`, { level }), ...(side === 1 ? [service] : [])];
        const source = index === 0 ? chartWithCrd : chart;
        OWNER_TYPES[pair[side]]({ name, chart: source, namespace: t.namespace, values: { objects } });
      }
    };
  const getSnapshot = async () => ({
    ...(await snapshotObjects(t, "ConfigMap")),
    crd: await findUid(t.kube, "CustomResourceDefinition", crd.metadata.name),
  });
  const countAdoptedObjects = async () => {
    const objects = [
      ...(await t.kube.list("ConfigMap")),
      await t.kube.get("CustomResourceDefinition", crd.metadata.name),
    ];
    return objects.filter(({ metadata }) => metadata.annotations?.["pulumi.com/heldBy"]).length;
  };
  await stack.up(createProgram(0));
  const original = await getSnapshot();

  // The Services are denied only after every ConfigMap and the CRD have been adopted.
  await t.addWebhook({ resources: ["services"] }, async (_, { dryRun }) => {
    if (!dryRun) await waitUntil("the adoptions", async () => (await countAdoptedObjects()) === PAIRS.length + 1);
    assert.ok(dryRun);
  });
  await stack.up(createProgram(1), { expectFailure: true, args: ["--parallel=32"] });

  const reverted = await stack.up(createProgram(0));
  assert.equal(assertDiagnostic(reverted, "info", "Handover").match(/returns to the resource/g).length, 5);
  assert.deepEqual(await getSnapshot(), original);
  await stack.up(createProgram(0, "debug"));
  await stack.destroy();
  assert.deepEqual(await snapshotObjects(t, "ConfigMap"), {});
});

scenario("a Release keeps the hook objects of the Chart v3 that it replaces, and their generated values", async (t) => {
  const hook = buildConfigMapTemplate("token", { token: "randAlphaNum 24" }, { "helm.sh/hook": "pre-install" });
  const chart = writeLocalChart(t, buildChartSpec({ "templates/hook.yaml": hook }));
  const stack = t.createStack();
  const args = { chart, namespace: t.namespace, values: {} };
  const listTokens = async () => (await t.kube.list("ConfigMap")).flatMap(({ data }) => data.token ?? []);
  await stack.up(() => {
    for (const name of ["runs", "skips"]) OWNER_TYPES.chartV3({ ...args, name });
  });
  const tokens = await listTokens();
  await stack.up(() => {
    for (const name of ["runs", "skips"])
      declareRelease({ ...args, takeOwnership: true, disableWebhooks: name === "skips" }, {}, name);
  });
  assert.deepEqual([tokens.length, await listTokens()], [2, tokens]);
});
