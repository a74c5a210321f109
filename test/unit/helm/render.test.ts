import assert from "node:assert/strict";
import { readdirSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, test } from "node:test";
import * as fc from "fast-check";
import { createRenderer } from "../../../src/helm/render.ts";
import { getCacheDirectory } from "../../../src/system/files.ts";
import { buildChartSpec, buildConfigMapTemplate, writeChart } from "../../support/chart-files.ts";
import { useHelm } from "../../support/chart-helm.ts";

async function setUpRenderer(t, version: 3 | 4, files) {
  const helm = await useHelm(t, version);
  const path = writeChart(join(helm.directory, "web"), buildChartSpec(files));
  const render = (values = {}, options = {}) =>
    createRenderer(
      { releaseName: "shop", namespace: "sales", capabilities: {}, includeCrds: true, ...options },
      helm.context,
    )(path, values, { lookup: false });
  return { helm, render };
}

const buildManifest = (kind: string, name: string) => `{apiVersion: v1, kind: ${kind}, metadata: {name: ${name}}}`;
const createPostRendererOptions = (script: string) => ({
  postRenderer: { command: process.execPath, args: ["-e", script] },
});

for (const version of [3, 4] as const) {
  describe(`with Helm ${version}`, () => {
    test("each object has its source file, and its origin as a CRD, template or hook", async (t) => {
      const { render } = await setUpRenderer(t, version, {
        "crds/a.yaml": `\uFEFF# Two of them\r\n---\r\n${buildManifest("A", "one")}\r\n---\r\n${buildManifest("A", "two")}`,
        "charts/crds/Chart.yaml": { apiVersion: "v2", name: "crds", version: "1.0.0" },
        "charts/crds/templates/b.yaml": buildManifest("B", "three"),
        "templates/empty.yaml": "# Nothing\n",
        "templates/hook.yaml": buildConfigMapTemplate("hook", {}, { "helm.sh/hook": "pre-install" }),
      });
      const summarizeObjects = (objects) =>
        objects.map(({ object, source, origin }) => [object.metadata.name, source, origin]);
      const rest = [
        ["three", "web/charts/crds/templates/b.yaml", "template"],
        ["shop-hook", "web/templates/hook.yaml", "hook"],
      ];
      const crds = ["one", "two"].map((name) => [name, "web/crds/a.yaml", "crds"]);
      assert.deepEqual(summarizeObjects(await render()), [...crds, ...rest]);
      assert.deepEqual(summarizeObjects(await render({}, { includeCrds: false })), rest);
    });

    test("any string reaches a template unchanged, and is in no argument or file", async (t) => {
      const { helm, render } = await setUpRenderer(t, version, {
        "templates/a.yaml": buildConfigMapTemplate("a", { all: "toJson .Values | b64enc" }),
      });
      const edgeCases = [
        "--set=a=b",
        "yes",
        "0644",
        "~",
        "a\u0085b",
        "\u2028",
        "\u007f",
        "\uFEFF",
        "😀",
        "\0",
        "top-secret",
      ];
      const strings = [...edgeCases, ...(await fc.sample(fc.string({ unit: "binary" }), { seed: 6, numRuns: 300 }))];
      const values = { strings, "<<": { a: 1 }, numbers: [1e21, 0.1, -3, 2 ** 53] };
      const [{ object }] = await render(values);
      assert.deepEqual(JSON.parse(Buffer.from(object.data.all, "base64").toString()), values);
      assert.doesNotMatch(helm.commands() + helm.readRemainingFiles(), /top-secret/);
    });

    test("templates see the capabilities and namespace of the options, regardless of environment variables", async (t) => {
      const { render } = await setUpRenderer(t, version, {
        "templates/a.yaml": buildConfigMapTemplate("a", {
          minor: ".Capabilities.KubeVersion.Minor",
          has: '.Capabilities.APIVersions.Has "example.com/v1/Widget"',
          namespace: ".Release.Namespace",
        }),
      });
      Object.assign(process.env, { HELM_NAMESPACE: "other", HELM_KUBECONTEXT: "other", HELM_DEBUG: "true" });
      Object.assign(process.env, { HELM_DRIVER: "sql", HELM_DRIVER_SQL_CONNECTION_STRING: "invalid" });
      const capabilities = { kubeVersion: "v1.31.2", apiVersions: ["example.com/v1", "example.com/v1/Widget"] };
      const [{ object }] = await render({}, { capabilities });
      assert.deepEqual(object.data, { minor: "31", has: "true", namespace: "sales" });
    });

    test("a template's error gives its file and line", async (t) => {
      const { render } = await setUpRenderer(t, version, {
        "templates/a.yaml": 'a: 1\nb: {{ required "set the host" .Values.host }}\nc: {{ .Values.db.port }}',
      });
      await assert.rejects(render(), /web\/templates\/a\.yaml:2:\d+.*set the host/);
      await assert.rejects(render({ host: "h" }), /web\/templates\/a\.yaml:3:\d+[\s\S]*nil pointer/);
      await assert.rejects(render({ host: "a: b", db: {} }), ({ message }) => {
        assert.match(message, /YAML parse error on web\/templates\/a\.yaml.*line 2/);
        return !message.includes("--debug");
      });
      await assert.rejects(render({}, { releaseName: "--dry-run=server" }), /invalid release name/);
    });
  });
}

test("a post-renderer receives all objects except hooks, and its failure or empty output is an error", async (t) => {
  const { render } = await setUpRenderer(t, 3, {
    "templates/a.yaml": buildConfigMapTemplate("a", {}),
    "templates/hook.yaml": buildConfigMapTemplate("hook", {}, { "helm.sh/hook": "pre-install" }),
  });
  const rename = createPostRendererOptions(
    'console.log(fs.readFileSync(0, "utf8").replace(/#.*\\n/g, "").replaceAll("shop-", "new-"))',
  );
  const objects = await render({}, rename);
  assert.deepEqual(
    objects.map(({ object, origin }) => `${origin} ${object.metadata.name}`),
    ["template new-a", "hook shop-hook"],
  );
  await assert.rejects(render({}, createPostRendererOptions("")), /printed nothing/);
  await assert.rejects(render({}, createPostRendererOptions('console.log("# Nothing")')), /printed nothing/);
  await assert.rejects(
    render({}, createPostRendererOptions('console.error("no patch"); process.exit(3)')),
    /exit code 3\.\n +no patch/,
  );
  await assert.rejects(render({}, { postRenderer: { command: "./absent", args: [] } }), /absent was not found/);
});

test("Helm collects garbage less often only for a small chart, and the user's GOGC takes precedence", async (t) => {
  const { helm, render } = await setUpRenderer(t, 3, {});
  const script = "#!/bin/sh\ncat >/dev/null\necho \"{kind: Environment, gogc: '$GOGC'}\"\n";
  writeFileSync(join(helm.directory, "bin/helm"), script);
  const readGogc = async (byteCount) => {
    const [{ object }] = await render({}, { chart: { files: new Map([["values.yaml", Buffer.alloc(byteCount)]]) } });
    return object.gogc;
  };
  delete process.env.GOGC;
  assert.deepEqual([await readGogc(10_000), await readGogc(1_000_000)], ["400", ""]);
  process.env.GOGC = "50";
  assert.deepEqual([await readGogc(10_000), await readGogc(1_000_000)], ["50", "50"]);
});

test("a large CRD is parsed once across runs, and nothing else is cached", async (t) => {
  const buildLargeCrd = (character: string) =>
    `{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, text: ${character.repeat(40_000)}}`;
  const { helm, render } = await setUpRenderer(t, 3, {
    "crds/a.yaml": buildLargeCrd("a"),
    "templates/b.yaml": buildLargeCrd("b"),
  });
  const first = await render(
    {},
    createPostRendererOptions('console.log(fs.readFileSync(0, "utf8").replace("aaa", "edited"))'),
  );
  assert.match(first[0].object.text, /^edited/);
  const entry = readdirSync(getCacheDirectory()).find((name) => name.endsWith(".json"));
  assert.doesNotMatch(helm.readRemainingFiles(), /bbb|edited/);

  const { ino } = statSync(join(getCacheDirectory(), entry));
  assert.match((await render())[0].object.text, /^a+$/);
  assert.equal(statSync(join(getCacheDirectory(), entry)).ino, ino, "A cache hit does not rewrite the entry.");
  writeChart(join(helm.directory, "web"), { "crds/a.yaml": buildLargeCrd("c").slice(0, 200).concat("}") });
  assert.match((await render())[0].object.text, /^c+$/);
});

test("with no cluster, templates see Kubernetes 1.20 unless kubeVersion or Chart.yaml overrides it", async (t) => {
  const files = { "templates/a.yaml": buildConfigMapTemplate("a", { minor: ".Capabilities.KubeVersion.Minor" }) };
  const getMinorVersion = async (chartFiles, kubeVersion?: string) => {
    const { render } = await setUpRenderer(t, 3, chartFiles);
    const [{ object }] = await render({}, { capabilities: { isOffline: true, kubeVersion } });
    return Number(object.data.minor);
  };
  assert.equal(await getMinorVersion(files), 20);
  assert.equal(await getMinorVersion(files, "1.27"), 27);
  assert.ok((await getMinorVersion(buildChartSpec(files, { kubeVersion: ">=1.25.0-0" }))) >= 25);
});
