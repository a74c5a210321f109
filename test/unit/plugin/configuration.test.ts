import assert from "node:assert/strict";
import { test } from "node:test";
import { checkConfiguration, readSettings } from "../../../src/plugin/configuration.ts";
import { diffConfiguration, markKubeconfigSecret } from "../../../src/plugin/configuration-diff.ts";
import { isSecretAt, toPlainProperties, UNKNOWN } from "../../../src/util/properties.ts";

const buildUrn = (name: string) => `urn:pulumi:dev::test::pulumi:providers:kubernetes::${name}`;
const buildKubeconfig = (server: string, token: string) =>
  JSON.stringify({
    "current-context": "a",
    contexts: [{ name: "a", context: { cluster: "a", user: "a" } }],
    clusters: [{ name: "a", cluster: { server } }],
    users: [{ name: "a", user: { token } }],
  });
const getReplacingKeys = async (olds, news) =>
  (await diffConfiguration(olds, news)).properties.filter(({ replaces }) => replaces).map(({ path }) => path[0]);

test("a key takes precedence over its environment variable, and maps may be JSON strings", () => {
  const env = {
    PULUMI_K8S_ENABLE_SERVER_SIDE_APPLY: "false",
    PULUMI_K8S_ENABLE_PATCH_FORCE: "true",
    PULUMI_K8S_CLIENT_BURST: "9",
  };
  const settings = readSettings({ enablePatchForce: false, kubeClientSettings: '{"qps":5}' }, env);
  assert.deepEqual(
    [settings.enableServerSideApply, settings.enablePatchForce, settings.access.qps, settings.access.burst],
    [false, false, 5, 9],
  );
  assert.throws(
    () => readSettings({ kubeClientSettings: { qps: "fast" } }, {}),
    /kubeClientSettings.qps.*Set it to a number/s,
  );
});

test("checkConfiguration enforces the stack's strictMode, and rejects an SDK before version 4", () => {
  const env = { PULUMI_CONFIG: '{"strictMode":"true"}' };
  assert.throws(() => checkConfiguration(buildUrn("mine"), { kubeconfig: "k" }, env), /needs the provider's context/);
  checkConfiguration(buildUrn("mine"), { kubeconfig: "k", context: "c" }, env);
  assert.throws(() => checkConfiguration(buildUrn("mine"), { version: "3.30.2" }, {}), /Upgrade the SDK to version 4/);
});

test("an unknown kubeconfig or a new render directory replaces a provider, and new credentials do not", async () => {
  const original = { kubeconfig: buildKubeconfig("https://127.0.0.1:1", "old") };
  const rotated = { kubeconfig: buildKubeconfig("https://127.0.0.1:1", "new") };
  assert.deepEqual(
    [(await diffConfiguration(original, rotated)).changed, await getReplacingKeys(original, rotated)],
    [true, []],
  );
  assert.deepEqual(await getReplacingKeys(original, { kubeconfig: UNKNOWN }), ["kubeconfig"]);
  assert.deepEqual(
    await getReplacingKeys({ ...original, clusterIdentifier: "a" }, { kubeconfig: UNKNOWN, clusterIdentifier: "a" }),
    [],
  );
  assert.deepEqual(await getReplacingKeys({ renderYamlToDirectory: "out" }, { renderYamlToDirectory: "./out/" }), []);
  assert.deepEqual(await getReplacingKeys({ renderYamlToDirectory: "out" }, {}), ["renderYamlToDirectory"]);
});

test("a change between two unreachable endpoints is rejected unless clusterIdentifier is set", async () => {
  const [original, moved] = ["a", "b"].map((path) => ({
    kubeconfig: buildKubeconfig(`https://127.0.0.1:1/${path}`, "token"),
  }));
  await assert.rejects(diffConfiguration(original, moved), /Cannot determine.*clusterIdentifier/s);
  assert.deepEqual(await getReplacingKeys(original, { ...moved, clusterIdentifier: "a" }), []);
});

const isMarked = (kubeconfig) => isSecretAt(markKubeconfigSecret(toPlainProperties({ kubeconfig })), ["kubeconfig"]);

test("a kubeconfig's content is secret in any encoding, and its path is not", () => {
  const config = { users: [{ name: "ci", user: { token: "t".repeat(200) } }] };
  const contents = [config, JSON.stringify(config), "users:\n- name: ci", btoa(JSON.stringify(config))];
  assert.deepEqual(contents.map(isMarked), [true, true, true, true]);
  const paths = ["~/.kube/config", "/a/config:/b/config", "C:\\Users\\me\\config\n", "", UNKNOWN, undefined];
  assert.deepEqual(paths.filter(isMarked), []);
});

test("an explicit provider rejects an unknown input, and the default provider ignores the stack's own keys", () => {
  const config = { version: "4.35.1", kubeClientSettings: "{}", enableNewFeature: "true" };
  assert.throws(() => checkConfiguration(buildUrn("cluster"), config, {}), /unknown input enableNewFeature\./);
  assert.doesNotThrow(() => checkConfiguration(buildUrn("default"), config, {}));
});
