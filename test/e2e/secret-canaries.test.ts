// Puts a canary secret in every kind of input, and searches for it in all output and remaining files.
import assert from "node:assert/strict";
import { readdirSync, readFileSync } from "node:fs";
import { delimiter, dirname, join } from "node:path";
import * as k8s from "@pulumi/kubernetes";
import * as pulumi from "@pulumi/pulumi";
import { buildChartSpec, buildConfigMapTemplate, writeChart } from "../support/chart-files.ts";
import { startChartRepository } from "../support/chart-servers.ts";
import { buildCrd, type Result, type Scenario, type Stack, scenario } from "../support/index.ts";
import { buildConfigMap, joinDocuments } from "../support/manifests.ts";
import { declareConfigMap, declareDeployment, declareWidget } from "../support/programs.ts";

/** The prefix of every canary. The rest of a canary identifies its input. */
const CANARY_PREFIX = "goldfinch";
const buildCanary = (location: string, revision = 0) => `${CANARY_PREFIX}-${location}-${revision}`;

/** Returns a pattern that matches any of `texts`, case-insensitively, in plaintext or in base64 at any alignment. */
function buildLeakPattern(...texts: string[]): RegExp {
  const toBase64Variants = (text: string) => ["", " ", "  "].map((pad) => btoa(pad + text).slice(pad ? 4 : 0, -4));
  const variants = texts
    .flatMap((text) => [text, ...toBase64Variants(text)])
    .map((variant) => variant.replace(/\W/g, "\\$&"));
  return new RegExp(`.{0,80}(?:${variants.join("|")}).{0,60}`, "gi");
}

/** Returns a stack that logs the arguments of `helm` and `kustomize`, and an assertion that no canary leaked. */
function createRecordedStack(t: Scenario): {
  stack: Stack;
  readCommands(): string;
  assertNoLeaks(result: Result): void;
} {
  const log = t.writeFile("commands", "");
  const programs = ["helm", "kustomize"].map((name) => {
    const programPath = join(t.env.PATH.split(delimiter)[0], name);
    return t.writeFile(`bin/${name}`, `#!/bin/sh\necho "${name} $*" >> '${log}'\nexec '${programPath}' "$@"\n`, 0o755);
  });
  const stack = t.createStack({ env: { PATH: dirname(programs[0]) + delimiter + t.env.PATH, HELM_DEBUG: "1" } });
  const canaryPattern = buildLeakPattern(CANARY_PREFIX, t.token);
  const assertNoLeaks = ({ output }: Result) => {
    // The engine's state, history and event logs are beside the project.
    const files = [t.env.HOME, t.env.TMPDIR, stack.directory, `${stack.directory}.pulumi`]
      .flatMap((directory) => readdirSync(directory, { recursive: true, withFileTypes: true }))
      .filter((entry) => entry.isFile())
      .map((entry) => join(entry.parentPath, entry.name));
    assert.ok(files.some((file) => readFileSync(file, "utf8") === stack.readStateText()));
    const contents = [["output", output], ...[log, ...files].map((file) => [file, readFileSync(file, "latin1")])];
    const leaks = contents.flatMap(([location, text]) =>
      (text.replace(SDK_TRACE, "").match(canaryPattern) ?? []).map((found) => `${location}: ${found}`),
    );
    assert.ok(leaks.length === 0, [...new Set(leaks)].join("\n"));
  };
  return { stack, readCommands: () => readFileSync(log, "utf8"), assertNoLeaks };
}

const VERBOSE = { args: ["--debug", "--logtostderr", "--logflow", "--verbose=5"] };
/** With `--debug`, the program's own SDK prints what it exchanges with the engine, secrets included. */
const SDK_TRACE = /(?:(?:RegisterResource|Invoke) RPC \w+:|, obj=).*/g;

const secretTemplate = `apiVersion: v1
kind: Secret
metadata:
  name: {{ .Release.Name }}-login
stringData:
  password: {{ .Values.password | quote }}
`;
const settingsTemplate = buildConfigMapTemplate("settings", {
  url: 'printf "pg://user:%s@db" .Values.password',
  encoded: ".Values.fromFile | b64enc",
  uppercase: ".Values.password | upper",
});

scenario("no secret input is in state, output, command lines or files, from preview to destroy", async (t) => {
  await t.kube.create(buildCrd(t.group, "Widget"));
  await t.kube.create(buildConfigMap("foreign"));
  const credentials = { username: "robot", password: buildCanary("repository") };
  const repository = await startChartRepository(t, { credentials: credentials });
  const templates = { "templates/login.yaml": secretTemplate };
  repository.publish(
    buildChartSpec({
      ...templates,
      "templates/settings.yaml": settingsTemplate,
      "templates/NOTES.txt": "{{ .Values.password }}",
    }),
  );
  repository.files.set("app.yaml", joinDocuments(buildConfigMap("fetched")));
  const onlySecrets = writeChart(join(t.directory, "chart"), buildChartSpec(templates));

  const program = (revision: number) => () => {
    const buildPlaintext = (location: string) => buildCanary(location, revision);
    const buildSecret = (location: string) => pulumi.secret(buildPlaintext(location));
    const options = { provider: new k8s.Provider("own", { kubeconfig: pulumi.secret(t.buildKubeconfig()) }) };
    const level = { name: "LEVEL", value: `level-${revision}` };
    const writeManifest = (name: string) =>
      t.writeFile(
        `${name}.yaml`,
        joinDocuments({
          apiVersion: "v1",
          kind: "Secret",
          metadata: { name },
          stringData: { a: buildPlaintext(name) },
        }),
      );

    new k8s.core.v1.Secret(
      "typed",
      { stringData: { a: buildPlaintext("stringData") }, data: { b: btoa(buildPlaintext("data")) } },
      options,
    );
    declareConfigMap(
      "value",
      { data: { a: buildSecret("value") }, metadata: { annotations: { a: buildSecret("annotation") } } },
      options,
    );
    declareConfigMap("map", { data: pulumi.secret({ a: buildPlaintext("map") }) }, options);
    declareDeployment(
      "web",
      { env: [{ name: "A", value: buildSecret("env") }, level], args: [buildSecret("argument")] },
      {},
      options,
    );
    declareWidget(t, "whole", pulumi.secret({ nested: [{ a: buildPlaintext("spec") }] }), options);
    new k8s.core.v1.ConfigMapPatch(
      "patch",
      { metadata: { name: "foreign", labels: { a: buildSecret("patch") } } },
      options,
    );

    new k8s.yaml.ConfigFile("file-1", { file: writeManifest("file-1") }, options);
    const group = {
      files: [
        writeManifest("file-2"),
        pulumi.secret(`${repository.url.replace("//", `//robot:${credentials.password}@`)}/app.yaml`),
      ],
      yaml: pulumi.secret(joinDocuments(buildConfigMap("text", { a: buildPlaintext("yaml") }))),
      objs: [buildConfigMap("object", { a: buildSecret("objs") })],
    };
    new k8s.yaml.v2.ConfigGroup("group", group, options);
    const generator = `secretGenerator: [{name: generated, literals: [a=${buildPlaintext("kustomize")}]}]`;
    new k8s.kustomize.v2.Directory(
      "overlay",
      { directory: dirname(t.writeFile("overlay/kustomization.yaml", generator)) },
      options,
    );

    new k8s.helm.v3.Chart("chart-3", { path: onlySecrets, values: { password: buildSecret("chart-3") } }, options);
    const buildChartArgs = (location: string) => ({
      chart: "web",
      name: location,
      repositoryOpts: {
        repo: repository.url,
        username: credentials.username,
        password: pulumi.secret(credentials.password),
      },
      values: { password: buildSecret(location) },
      valueYamlFiles: [pulumi.secret(new pulumi.asset.StringAsset(`fromFile: ${buildPlaintext(`${location}-file`)}`))],
    });
    new k8s.helm.v4.Chart("chart-4", buildChartArgs("chart-4"), options);
    new k8s.helm.v3.Release("release", buildChartArgs("release"), options);
  };

  const { stack, readCommands, assertNoLeaks } = createRecordedStack(t);
  assertNoLeaks(await stack.up(program(0), VERBOSE));
  assert.equal((await t.kube.get("ConfigMap", "release-settings")).data.encoded, btoa(buildCanary("release-file")));
  assert.match(readCommands(), /^helm /m);
  assert.match(readCommands(), /^kustomize /m);

  const preview = await stack.preview(program(1), VERBOSE);
  assertNoLeaks(preview);
  assert.match(preview.output, /"level-0" => "level-1"/);
  assertNoLeaks(await stack.up(program(1), VERBOSE));

  const kubectlOptions = { manager: "kubectl-edit" };
  for (const name of ["value", "map", "object", "chart-4-settings", "release-settings"]) {
    const { data } = await t.kube.get("ConfigMap", name);
    const modifiedData = Object.fromEntries(Object.keys(data).map((key) => [key, buildCanary(`edit-of-${name}`)]));
    await t.kube.patch("ConfigMap", name, { data: modifiedData }, kubectlOptions);
  }
  const insertEnvEntry = {
    op: "add",
    path: "/spec/template/spec/containers/0/env/0",
    value: { name: "FIRST", value: "x" },
  };
  await t.kube.patch("Deployment", "web", [insertEnvEntry], kubectlOptions);
  const refresh = await stack.refresh(VERBOSE);
  assertNoLeaks(refresh);
  assert.ok(refresh.changes.includes("update ConfigMap value"), refresh.output);
  assertNoLeaks(await stack.up(program(1), VERBOSE));
  assertNoLeaks(await stack.destroy(VERBOSE));
});

scenario("no error message contains a secret input", async (t) => {
  await t.kube.create(
    buildCrd(t.group, "Widget", { type: "object", properties: { mode: { type: "string", enum: ["a"] } } }),
  );
  await t.addWebhook({ resources: ["secrets"] }, ({ metadata, data }) =>
    assert.ok(metadata.name !== "denied", atob(data?.a ?? "")),
  );
  const buildSecret = (location: string) => pulumi.secret(`"${buildCanary(location)}" <&>`);
  const buildChartArgs = (name: string, template: string) => ({
    chart: writeChart(join(t.directory, name), buildChartSpec({ "templates/a.yaml": template })),
    values: { password: buildSecret(name) },
  });
  const labelTemplate =
    "{apiVersion: v1, kind: ConfigMap, metadata: {name: a, labels: {a: {{ .Values.password | quote }} }}}";
  const { stack, assertNoLeaks } = createRecordedStack(t);
  const assertFailure = async (expected: RegExp[], program: () => unknown) => {
    const args = [...VERBOSE.args, "--continue-on-error"];
    const result = await stack.up(() => void program(), { args, expectFailure: true });
    for (const pattern of expected) assert.match(result.messages, pattern);
    assertNoLeaks(result);
  };

  await assertFailure([/ConfigMap \S+label/, /Secret \S+denied/, /Deployment \S+stuck/, /Release \S+rejected/], () => {
    declareConfigMap("label", { metadata: { labels: { a: buildSecret("label") } } });
    new k8s.core.v1.Secret("denied", { metadata: { name: "denied" }, stringData: { a: buildCanary("webhook") } });
    const metadata = { annotations: { "pulumi.com/timeoutSeconds": "2" } };
    declareDeployment("stuck", { image: pulumi.secret(`${buildCanary("image")}/unpullable`) }, { metadata });
    new k8s.helm.v3.Release("rejected", buildChartArgs("rejected", labelTemplate));
  });
  await assertFailure([/spec\.mode/], () => declareWidget(t, "mode", { mode: buildSecret("enum") }));
  await assertFailure([/spec\.replicas/], () =>
    declareDeployment("type", {}, { spec: { replicas: buildSecret("type") } }),
  );
  await assertFailure(
    [/yaml, line 1/],
    () => new k8s.yaml.v2.ConfigGroup("text", { yaml: pulumi.secret(`a: *${buildCanary("yaml")}`) }),
  );
  await assertFailure(
    [/a\.yaml/],
    () => new k8s.helm.v4.Chart("failing", buildChartArgs("failing", "{{ fail .Values.password }}")),
  );
  await assertFailure(
    [/a\.yaml/],
    () => new k8s.helm.v4.Chart("unquoted", buildChartArgs("unquoted", "a: {{ .Values.password }}")),
  );
  await assertFailure(
    [/a\.yaml/],
    () => new k8s.helm.v3.Release("broken", buildChartArgs("broken", "a: {{ .Values.password }}")),
  );
  await assertFailure([/kubeconfig/], () => {
    const provider = new k8s.Provider("own", { kubeconfig: pulumi.secret(`users: ${buildCanary("kubeconfig")}: x`) });
    declareConfigMap("unreached", {}, { provider });
  });
});

scenario("the keys of a map that is secret as a whole are secret too", async (t) => {
  const { stack, assertNoLeaks } = createRecordedStack(t);
  const program = (revision: number) => () =>
    void declareConfigMap("keyed", { metadata: { labels: pulumi.secret({ [buildCanary("key", revision)]: "a" }) } });
  await stack.up(program(0));
  const edit = await stack.up(program(1));
  assert.deepEqual(edit.changes, ["update ConfigMap keyed"]);
  assertNoLeaks(edit);

  await t.kubectl("label", "--overwrite", "configmap", "keyed", `${buildCanary("key", 1)}=b`);
  const refresh = await stack.refresh();
  assert.match(refresh.messages, /has drifted/);
  assertNoLeaks(refresh);
});
