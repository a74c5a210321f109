import assert from "node:assert/strict";
import { join } from "node:path";
import { test } from "node:test";
import { locateChart } from "../../../src/helm/locate.ts";
import { renderChart } from "../../../src/helm/render.ts";
import { readChartSource } from "../../../src/helm/source.ts";
import { ChildRegistry } from "../../../src/provider/child-registry.ts";
import { formatPath } from "../../../src/util/path.ts";
import { findStringPaths, UNKNOWN, UnknownInputError } from "../../../src/util/properties.ts";
import { buildChartSpec, buildConfigMapTemplate, writeChart } from "../../support/chart-files.ts";
import { useHelm } from "../../support/chart-helm.ts";

/** Renders one ConfigMap as a first deployment. */
async function renderConfigMap(t, expressions, data, { secrets = [], files = {} } = {}) {
  const { directory, context, commands } = await useHelm(t, 3);
  const spec = buildChartSpec({ "templates/a.yaml": buildConfigMapTemplate("a", expressions), ...files });
  const chart = await locateChart(
    await readChartSource({ chart: writeChart(join(directory, "web"), spec) }, t.signal),
    context,
  );
  const { objects, tracksUnknowns } = await renderChart({
    chart,
    helm: context,
    values: { data, secrets },
    releaseName: "web",
    namespace: "shop",
    capabilities: {},
    includeCrds: true,
    allowsLookup: false,
    preservation: {
      session: {
        settings: {},
        children: new ChildRegistry(),
        getLiveObject: async () => undefined,
        isNamespaced: async () => true,
      },
      namespace: "shop",
      call: { urn: "", signal: t.signal, report: { info() {}, warn() {} } },
      preview: true,
    },
  });
  const [{ object, secrets: secretPaths }] = objects;
  return {
    secret: [...new Set(secretPaths.map(formatPath))].sort(),
    unknown: findStringPaths(object, (text) => text === UNKNOWN).map(formatPath),
    tracksUnknowns,
    renderCount: commands().length,
  };
}

test("a plain chart is rendered once", async (t) => {
  assert.equal((await renderConfigMap(t, { a: ".Values.a" }, { a: "b" })).renderCount, 1);
});

test("exactly the fields that derive from a secret are secret, even if it is short or transformed", async (t) => {
  const expressions = {
    decoded: ".Values.encoded | b64dec | substr 1 5",
    hash: ".Values.pin | sha1sum",
    open: ".Values.open",
    run: "tpl .Values.text . | sha1sum",
    symbols: ".Values.symbols | sha1sum",
    sum: "add .Values.number 1",
  };
  const secret = { pin: "42", number: 7, encoded: btoa("some text"), text: "{{ .Release.Name }}-pw", symbols: "!?" };
  const files = { "values.schema.json": { properties: { pin: { const: "42" } } } };
  const secrets = Object.keys(secret).map((key) => [key]);
  const result = await renderConfigMap(t, expressions, { ...secret, open: "42" }, { secrets, files });
  assert.deepEqual(result.secret, ["data.decoded", "data.hash", "data.run", "data.sum", "data.symbols"]);
  assert.equal(result.renderCount, 2);
});

test("a secret that becomes a key makes its map secret", async (t) => {
  const files = { "templates/a.yaml": "{apiVersion: v1, kind: A, metadata: {name: a}, data: { {{ .Values.k }}: b}}" };
  assert.deepEqual((await renderConfigMap(t, {}, { k: "ab" }, { secrets: [["k"]], files })).secret, ["data"]);
});

test("if the chart rejects the substitute value, the whole object is secret", async (t) => {
  const expressions = { a: 'required "no" (get (dict "on" "1") .Values.mode)' };
  assert.deepEqual((await renderConfigMap(t, expressions, { mode: "on" }, { secrets: [["mode"]] })).secret, [""]);
});

test("fields that derive from an unknown are unknown, and substitutes have the type of the chart's default", async (t) => {
  const expressions = {
    timestamp: "now | unixEpoch",
    flag: '.Values.enabled | ternary "on" "off"',
    hash: ".Values.host | sha256sum",
    known: ".Values.known",
    list: "until (int .Values.count)",
    map: ".Values.image.tag",
  };
  const files = { "values.yaml": { enabled: false, image: { tag: "1" }, count: 1 } };
  const values = { enabled: UNKNOWN, host: UNKNOWN, count: UNKNOWN, image: UNKNOWN, known: "7" };
  const result = await renderConfigMap(t, expressions, values, { files });
  assert.deepEqual(result.unknown, ["data.flag", "data.hash", "data.list", "data.map"]);
  assert.equal(result.tracksUnknowns, true);
});

test("a chart that rejects the substitutes is rendered without the unknowns, or fails with UnknownInputError", async (t) => {
  assert.equal(
    (await renderConfigMap(t, { a: "(.Values.db | default dict).port" }, { db: UNKNOWN })).tracksUnknowns,
    false,
  );
  await assert.rejects(renderConfigMap(t, { a: ".Values.db.port" }, { db: UNKNOWN }), UnknownInputError);
});
