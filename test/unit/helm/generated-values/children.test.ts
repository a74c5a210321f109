import assert from "node:assert/strict";
import { test } from "node:test";
import { ChildRegistry } from "../../../../src/provider/child-registry.ts";
import { buildSecretTemplate, createChartDeployer } from "../../../support/generated-chart.ts";

const KEY = '(genPrivateKey "ecdsa")';
const buildCertificateTemplate = (dnsName = "a") =>
  `{{ $ca := genCAWithKey "ca" 365 ${KEY} }}{{ $leaf := genSignedCertWithKey "web" nil (list "${dnsName}") 365 $ca ${KEY} }}\n` +
  buildSecretTemplate("ca", { crt: "$ca.Cert" }) +
  buildSecretTemplate("leaf", { crt: "$leaf.Cert" });
const PASSWORD_TEMPLATE =
  "{{ $p := randAlphaNum 16 }}\n" +
  buildSecretTemplate("source", { p: "$p" }) +
  buildSecretTemplate("copy", { url: 'print "db://u:" $p "@" .Values.host' });

/** Deploys `template`. `startUpdate` renders again, and returns functions that act as the engine's calls. */
async function deployChart(t, template) {
  const { deploy, store, session } = await createChartDeployer(t);
  const { objects: oldObjects } = await deploy(template, { host: "old" });
  const timeout = new AbortController();
  const startUpdate = async (newTemplate = template, values = { host: "old" }) => {
    const deployed = structuredClone(store);
    session.getLiveObject = async ({ name }) => deployed.get(name);
    session.children = new ChildRegistry();
    const { objects } = await deploy(newTemplate, values, { registersChildren: true });
    t.mock.method(AbortSignal, "timeout", () => timeout.signal);
    const createCall = (name, signal = t.signal) => ({
      urn: `urn:pulumi:s::p::kubernetes:helm.sh/v4:Chart$kubernetes:core/v1:Secret::${name}`,
      signal,
      report: { warn() {} },
    });
    const check = async (name, newName = name) => {
      const toInputs = (object) => ({ data: { ...object, metadata: { name: newName } }, secrets: [] });
      const call = createCall(name);
      const [callbacks] = session.children.getCallbacks(call.urn);
      return (await callbacks.adjustInputs(toInputs(objects[name]), toInputs(oldObjects[name]), call)).data;
    };
    return { check, write: (name, signal) => session.children.beforeWrite(createCall(name, signal)) };
  };
  return { store, startUpdate, expireTimeout: () => timeout.abort() };
}

function renameObject(store, name, newName) {
  store.set(newName, store.get(name));
  store.delete(name);
}

test("a write that overwrites a certificate fails if a missing member of its set is never checked", async (t) => {
  const { store, startUpdate, expireTimeout } = await deployChart(t, buildCertificateTemplate());
  renameObject(store, "leaf", "renamed");
  const { check, write } = await startUpdate();
  await check("ca");
  const pendingWrite = write("ca");
  expireTimeout();
  await assert.rejects(pendingWrite, {
    code: "WriteBlocked",
    message: /value in Secret ca, .*depends on Secret leaf, .*--target.*EVENKEEL_RENEW=ca/s,
  });
});

test("a write fails without a timeout if a later Check finds the renamed member", async (t) => {
  const { store, startUpdate } = await deployChart(t, buildCertificateTemplate());
  renameObject(store, "leaf", "renamed");
  const { check, write } = await startUpdate();
  await check("ca");
  const expected = /Secret renamed holds generated values/;
  await Promise.all([assert.rejects(write("ca"), expected), assert.rejects(check("leaf", "renamed"), expected)]);
});

test("a value from an unchecked sibling overwrites a deployed one only after that sibling's Check", async (t) => {
  const { store, startUpdate, expireTimeout } = await deployChart(t, PASSWORD_TEMPLATE);
  store.get("source").stringData.p = "x".repeat(16);
  const complete = await startUpdate();
  await complete.check("copy");
  await Promise.all([complete.write("copy"), complete.check("source")]);

  store.get("source").stringData.p = "y".repeat(16);
  const targeted = await startUpdate();
  await targeted.check("copy");
  expireTimeout();
  await assert.rejects(targeted.write("copy"), { code: "WriteBlocked" });
});

test("a change of static text is written although a sibling is missing and never checked", async (t) => {
  const { store, startUpdate, expireTimeout } = await deployChart(t, PASSWORD_TEMPLATE);
  const { p } = store.get("source").stringData;
  store.delete("source");
  const { check, write } = await startUpdate(PASSWORD_TEMPLATE, { host: "new" });
  assert.equal((await check("copy")).stringData.url, `db://u:${p}@new`);
  expireTimeout();
  await write("copy");
});

test("a set whose members are all deployed is renewed although a sibling is never checked", async (t) => {
  const { startUpdate, expireTimeout } = await deployChart(t, buildCertificateTemplate());
  const { check, write } = await startUpdate(buildCertificateTemplate("b"));
  await check("ca");
  await assert.rejects(write("ca", AbortSignal.abort()), { name: "AbortError" });
  expireTimeout();
  await write("ca");
});
