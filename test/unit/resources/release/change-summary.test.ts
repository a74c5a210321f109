import assert from "node:assert/strict";
import { hash } from "node:crypto";
import { test } from "node:test";
import { summarizeChanges } from "../../../../src/resources/release/preview/change-summary.ts";
import { ReleaseRecord } from "../../../../src/resources/release/records/record.ts";
import { Release } from "../../../../src/resources/release/release.ts";
import { withRetainedSecretFields, withSecretFields } from "../../../../src/resources/release/secret-fields.ts";
import { buildRecordOutputs } from "../../../../src/resources/release/state.ts";

const PASSWORD = "canary-hunter2";
const DIGEST = hash("sha256", PASSWORD).slice(0, 10);

function createRelease(values = {}, secretKeys = []) {
  const inputs = {
    data: { name: "web", namespace: "shop", values },
    secrets: secretKeys.map((key) => ["values", key]),
  };
  return new Release(inputs, { isNamespaced: async () => false } as never, {} as never);
}

const withPassword = (values = {}) => createRelease({ password: PASSWORD, ...values }, ["password"]);
const createObject = (kind, body, apiVersion = "v1") => ({ apiVersion, kind, metadata: { name: "a" }, ...body });
const createConfigMap = (data) => createObject("ConfigMap", { data });
const createPod = (container) => createObject("Pod", { spec: { containers: [{ name: "app", ...container }] } });
const taint = (object, ...secrets) => ({ object, secrets });
const getEnvPath = (index) => ["spec", "containers", 0, "env", index, "value"];
const createRecord = (release, version, status = "deployed") =>
  new ReleaseRecord({ version, config: release.values, info: { status, last_deployed: `time-${version}` } });

/** Returns a state without secret paths, as the Go provider writes it. */
function createState(release, revision = 1, status = "deployed") {
  const outputs = buildRecordOutputs(release.inputs, createRecord(release, revision, status), undefined);
  return { id: release.id, inputs: release.inputs, outputs };
}

async function deploy(release, rendered, { old, revision = 1, status = "deployed" } = {}) {
  const state = createState(release, revision, status);
  return { ...state, outputs: await withSecretFields(state.outputs, release, rendered, old, status === "deployed") };
}

async function getFields(release, oldObject, rendered, old, history = []) {
  const { lines } = await summarizeChanges(release, [oldObject], [rendered], old, history);
  return lines.slice(1).map((line) => line.trim());
}

async function diffRevisions(before, after, oldRelease = withPassword(), release = oldRelease) {
  return getFields(release, before.object, after, await deploy(oldRelease, [before]));
}

const diffPlaintext = (before, after) => diffRevisions(taint(before), taint(after));

test("an inserted list item is one change, and a removed one shows its value", async () => {
  const createRole = (...names) =>
    createObject(
      "ClusterRole",
      { rules: names.map((name) => ({ resources: [name] })) },
      "rbac.authorization.k8s.io/v1",
    );
  assert.deepEqual(await diffPlaintext(createRole("a", "c", "d"), createRole("a", "b", "c", "d")), [
    '+ rules[1]: {"resources":["b"]}',
  ]);
  assert.deepEqual(
    await diffPlaintext(createPod({ args: ["a", "b", "c", "d"] }), createPod({ args: ["a", "c", "e"] })),
    ['- spec.containers[0].args[1]: "b"', '~ spec.containers[0].args[2]: "d" => "e"'],
  );
});

test("items with keys are compared by key, and a new order is reported", async () => {
  const createEnv = (entries) => createPod({ env: Object.entries(entries).map(([name, value]) => ({ name, value })) });
  assert.deepEqual(await diffPlaintext(createEnv({ A: "1", B: "2" }), createEnv({ C: "0", B: "3", A: "1" })), [
    "~ spec.containers[0].env: (reordered)",
    '+ spec.containers[0].env[0]: {"name":"C","value":"0"}',
    '~ spec.containers[0].env[1].value: "2" => "3"',
  ]);
});

test("null fields and equal quantities are not changes", async () => {
  const before = createPod({ resources: { limits: { cpu: "1000m" } }, args: null });
  assert.deepEqual(await diffPlaintext(before, createPod({ resources: { limits: { cpu: 1 } } })), []);
});

test("text is compared line by line, in order", async () => {
  assert.deepEqual(
    await diffPlaintext(createConfigMap({ c: "a\nb\nc\nd\n" }), createConfigMap({ c: "b\nc\na\nD\n" })),
    ["~ data.c:", "@@ line 1", "- a", "@@ line 3", "- d", "+ a", "+ D"],
  );
});

test("a truncated value shows its first difference", async () => {
  const prefix = "x".repeat(500);
  const [line] = await diffPlaintext(createConfigMap({ c: `${prefix}1` }), createConfigMap({ c: `${prefix}2` }));
  assert.match(line, /^~ data\.c: \.\.\.x{40}1" => \.\.\.x{40}2"$/);
});

test("a new object shows no script, and a large one only its images", async () => {
  const args = Array.from({ length: 200 }, String);
  const rendered = [taint(createConfigMap({ script: "a\nb\n" })), taint(createPod({ args, image: "app:1" }))];
  assert.deepEqual(await summarizeChanges(createRelease(), [], rendered, undefined), {
    summary: "2 objects to create",
    lines: ["+ ConfigMap a", "    + data.script: (2 lines)", "+ Pod a", '    + spec.containers[0].image: "app:1"'],
  });
});

test("an object with a replacement or notes is listed even if its manifest is unchanged", async () => {
  const [pod, configMap] = [createPod({}), createConfigMap({})];
  const secret = createObject("Secret", { stringData: { password: PASSWORD } });
  const rendered = [
    { ...taint(pod), replacement: "changing spec.selector" },
    { ...taint(configMap), notes: ["reverts data.a"] },
  ];
  assert.deepEqual(await summarizeChanges(createRelease(), [pod, configMap, secret], rendered, undefined), {
    summary: "1 object to change, 1 to replace, 1 to delete",
    lines: ["~ ConfigMap a", "    reverts data.a", "+- Pod a (replaced: changing spec.selector)", "- Secret a"],
  });
});

test("the retry of a failed revision shows the changes from each earlier version", async () => {
  const [deployed, failed] = [createConfigMap({ a: "1" }), createConfigMap({ a: "2", b: "x" })];
  const [release, rendered] = [createRelease(), [taint(createConfigMap({ a: "2" }))]];
  assert.deepEqual(await summarizeChanges(release, [deployed, failed], rendered, createState(release)), {
    summary: "1 object to change",
    lines: ["~ ConfigMap a", '    ~ data.a: "1" => "2"', '    - data.b: "x"'],
  });
});

test("only the old values that derive from a secret are masked", async () => {
  const before = createConfigMap({
    version: "1",
    gone: "x",
    digest: DIGEST,
    encoded: btoa(`u:${PASSWORD}`),
    b: DIGEST,
  });
  assert.deepEqual(
    await diffRevisions(
      taint(before, ["data", "digest"], ["data", "b"]),
      taint(createConfigMap({ version: "2", b: "none" })),
      withPassword(),
      createRelease(),
    ),
    [
      '~ data.version: "1" => "2"',
      '- data.gone: "x"',
      "- data.digest: [secret]",
      "- data.encoded: [secret]",
      "~ data.b: [secret]",
    ],
  );
});

test("a secret stays masked when its list item moves, or is removed with its parent", async () => {
  const token = { name: "TOKEN", value: DIGEST };
  const before = taint(createPod({ env: [{ name: "A", value: "1" }, token] }), getEnvPath(1));
  assert.deepEqual(await diffRevisions(before, taint(createPod({ env: [{ ...token, value: "none" }] }))), [
    '- spec.containers[0].env[0]: {"name":"A","value":"1"}',
    "~ spec.containers[0].env[0].value: [secret]",
  ]);
  assert.deepEqual(await diffRevisions(before, taint(createPod({}))), [
    '- spec.containers[0].env[0]: {"name":"A","value":"1"}',
    '- spec.containers[0].env[1].name: "TOKEN"',
    "- spec.containers[0].env[1].value: [secret]",
  ]);
  assert.deepEqual(await diffRevisions(before, taint(createPod({ env: "none" }))), [
    "~ spec.containers[0].env: [secret]",
  ]);
});

test("a Secret shows its keys unless they are tainted, and never its values", async () => {
  const [before, after] = [{ a: "MQ==", b: "Mg==" }, { b: "Mw==" }].map((data) => createObject("Secret", { data }));
  assert.deepEqual(await diffPlaintext(before, after), ["- data.a: [secret]", "~ data.b: [secret]"]);
  assert.deepEqual(await diffRevisions(taint(before, ["data"]), taint(after)), ["~ data: [secret]"]);
  assert.deepEqual(await diffRevisions(taint(before, []), taint(after)), ["~ data: [secret]"]);
});

test("a value that has become secret is masked, with what derives from it", async () => {
  const before = taint(createConfigMap({ copy: PASSWORD, digest: DIGEST }));
  const releases = [withPassword(), withPassword({ password: "other" }), createRelease({ moved: PASSWORD }, ["moved"])];
  for (const release of releases) {
    assert.deepEqual(
      await diffRevisions(before, taint(createConfigMap({})), createRelease({ password: PASSWORD }), release),
      ["- data.copy: [secret]", "- data.digest: (old value hidden)"],
    );
  }
});

test("after a failed revision, the paths of both revisions apply at any list index", async () => {
  const release = withPassword();
  const [first, second] = ["FIRST", "SECOND"].map((name) => ({ name, value: DIGEST }));
  const old = await deploy(release, [
    taint(createPod({ env: [first], workingDir: DIGEST }), ["spec", "containers", 0, "workingDir"], getEnvPath(0)),
  ]);
  const rendered = [taint(createPod({ env: [second] }), getEnvPath(0))];
  const union = createPod({ env: [first, second], workingDir: DIGEST, image: "app:1" });
  const getOutput = async (revision) => {
    const failed = await deploy(release, rendered, { old, revision, status: "failed" });
    return (await getFields(release, union, taint(createPod({})), failed)).join("\n");
  };
  assert.match(await getOutput(2), /image: "app:1"/);
  assert.match(await getOutput(3), /image: \(old value hidden\)/, "revision 2 has unknown paths");
  for (const revision of [2, 3]) assert.ok(!(await getOutput(revision)).includes(DIGEST));
});

test("the stored paths are secret, survive a refresh, and apply only to their revision", async () => {
  const release = withPassword();
  const before = createConfigMap({ a: "1" });
  const old = await deploy(release, [taint(before)]);
  const refresh = (revision) => ({
    ...old,
    outputs: withRetainedSecretFields(createState(release, revision).outputs, old),
  });
  const getLines = (state, history) => getFields(release, before, taint(createConfigMap({ a: "2" })), state, history);
  for (const { outputs } of [old, refresh(1)])
    assert.ok(outputs.secrets.some((path) => `${path}` === "__secretFields"));
  assert.deepEqual(await getLines(refresh(1), [createRecord(release, 1)]), ['~ data.a: "1" => "2"']);
  const hidden = ['~ data.a: (old value hidden) => "2"'];
  assert.deepEqual(await getLines(refresh(2), []), hidden);
  assert.deepEqual(await getLines(old, [createRecord(release, 2)]), hidden);
});

test("without stored paths, an old value is shown only if a plaintext value explains its change", async () => {
  const oldRelease = createRelease({ tag: "v1", users: { alice: PASSWORD } }, ["users"]);
  const before = createConfigMap({ digest: DIGEST, image: "app:v1", text: `a\n${DIGEST}\n`, alice: DIGEST });
  const after = taint(createConfigMap({ digest: "none", image: "app:v2", text: "a\nb\n" }));
  assert.deepEqual(await getFields(createRelease({ tag: "v2" }), before, after, createState(oldRelease)), [
    '~ data.digest: (old value hidden) => "none"',
    '~ data.image: "app:v1" => "app:v2"',
    "~ data.text:",
    "@@ line 1",
    "- (old value hidden)",
    "+ a",
    "+ b",
    "- data.[secret]: (old value hidden)",
  ]);
});

test("without stored paths or secret values, only what a chart may have generated is masked", async () => {
  const before = createConfigMap({ a: "1", apiToken: "r4nd0m", checksum: hash("sha256", "r4nd0m") });
  const release = createRelease();
  assert.deepEqual(await getFields(release, before, taint(createConfigMap({})), createState(release)), [
    '- data.a: "1"',
    "- data.apiToken: [secret]",
    "- data.checksum: [secret]",
  ]);
});
