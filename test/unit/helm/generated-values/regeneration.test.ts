import assert from "node:assert/strict";
import { generateKeyPairSync } from "node:crypto";
import { test } from "node:test";
import {
  classifyValues,
  findCandidates,
  fingerprintSuppliedValues,
  SUPPLIED_VALUES_ANNOTATION,
} from "../../../../src/helm/generated-values/supplied-values.ts";
import {
  buildSecretTemplate,
  buildWorkloadTemplate,
  createChartDeployer,
  getPodAnnotations,
} from "../../../support/generated-chart.ts";

const SERVICE = "---\n{apiVersion: v1, kind: Service, metadata: {name: svc}, spec: {port: {{ .Values.port }} }}\n";
const TRIGGERS = {
  alphanumeric: "randAlphaNum 5",
  lowercase: "randAlpha 8 | lower",
  uuid: "uuidv4",
  number: "randInt 0 1000000000",
  timestamp: "now.UnixNano",
  hashed: "randAlphaNum 32 | sha256sum",
};

test("each type of rollout trigger changes with another object, and a shared value does not", async (t) => {
  const { deploy } = await createChartDeployer(t);
  const workload = buildWorkloadTemplate({ ...TRIGGERS, shared: "$token", checksum: "sha256sum $token" });
  const template = `{{ $token := randAlphaNum 16 }}\n${buildSecretTemplate("a", { token: "$token" })}${SERVICE}${workload}`;
  const first = await deploy(template, { port: 80 });
  assert.deepEqual((await deploy(template, { port: 80 })).objects, first.objects);
  const second = await deploy(template, { port: 81 });
  const [before, after] = [first, second].map(getPodAnnotations);
  assert.deepEqual(
    Object.keys(after).filter((key) => after[key] !== before[key]),
    Object.keys(TRIGGERS),
  );
  assert.deepEqual((await deploy(template, { port: 81 })).objects, second.objects);
});

test("a rollout trigger changes when an object is removed or a generated value is replaced", async (t) => {
  const { deploy, store } = await createChartDeployer(t);
  const template =
    buildSecretTemplate("a", { p: "randAlphaNum 16" }) + buildWorkloadTemplate({ rollme: "randAlphaNum 5" });
  const first = getPodAnnotations(await deploy(template + SERVICE, { port: 80 }));
  const second = getPodAnnotations(await deploy(template));
  assert.notEqual(second.rollme, first.rollme);
  store.get("a").stringData.p = "short";
  assert.notEqual(getPodAnnotations(await deploy(template)).rollme, second.rollme);
});

test("the Pod template of a release's Job is preserved, since Helm cannot replace a Job", async (t) => {
  const { deploy } = await createChartDeployer(t);
  const job = buildWorkloadTemplate({ rollme: "randAlphaNum 5" })
    .replace("apps/v1", "batch/v1")
    .replace("Deployment", "Job");
  const first = await deploy(job + SERVICE, { port: 80 });
  assert.deepEqual((await deploy(job + SERVICE, { port: 81 })).objects.web, first.objects.web);
});

/** Deploys `template`, and annotates each stored object as a write of it does. */
async function deployWithFingerprints({ deploy, store }, template, values) {
  const { objects, result } = await deploy(template, values);
  const rendered = Object.values(objects);
  const deterministic = result.deterministicRender.map(({ object }) => object);
  const sources = classifyValues(findCandidates(values, rendered), rendered, deterministic);
  for (const object of store.values()) {
    object.metadata.annotations = { [SUPPLIED_VALUES_ANNOTATION]: await fingerprintSuppliedValues(object, [sources]) };
  }
  return objects;
}

test("a removed value is regenerated in each form, and generated values beside it are preserved", async (t) => {
  const chart = await createChartDeployer(t);
  const template = buildSecretTemplate("a", {
    plain: ".Values.plain | default (randAlphaNum 16)",
    file: 'printf "a=%s\\nb=%s" (.Values.inFile | default (randAlphaNum 8)) (randAlphaNum 8) | b64enc',
    encoded: ".Values.encoded | default (randAlphaNum 9 | b64enc)",
    digest: ".Values.digestPassword | default (randAlphaNum 9) | sha256sum",
    salted: ".Values.saltedPassword | default (randAlphaNum 9) | bcrypt",
    key: '.Values.key | default (genPrivateKey "ed25519")',
    generated: "randAlphaNum 16",
  });
  const values = {
    plain: "q7Rk2mXw9Lp4Zt8B",
    inFile: "Xw9Lp4Zt",
    encoded: btoa("ninechars"),
    digestPassword: "any length",
    saltedPassword: "any other length",
    key: generateKeyPairSync("ed25519").privateKey.export({ type: "pkcs8", format: "pem" }),
  };
  const before = (await deployWithFingerprints(chart, template, values)).a.stringData;
  assert.deepEqual((await deployWithFingerprints(chart, template, values)).a.stringData, before);
  const { objects, warnings } = await chart.deploy(template);
  const after = objects.a.stringData;
  assert.deepEqual(
    Object.keys(after).filter((key) => after[key] === before[key]),
    ["generated"],
  );
  assert.equal(atob(after.file).split("\n")[1], atob(before.file).split("\n")[1]);
  assert.match(warnings, /stringData\.plain is regenerated, because its deployed value was removed/);
});

test("a generated password that the user copies into another value is never regenerated", async (t) => {
  const chart = await createChartDeployer(t);
  const template = buildSecretTemplate("a", { password: "randAlphaNum 16", copy: '.Values.copy | default "none"' });
  const { password } = (await chart.deploy(template)).objects.a.stringData;
  await deployWithFingerprints(chart, template, { copy: password });
  assert.equal((await chart.deploy(template)).objects.a.stringData.password, password);
});

test("a random number is regenerated only if it is outside the new range", async (t) => {
  const { deploy } = await createChartDeployer(t);
  const template = buildSecretTemplate("a", { port: 'printf "port=%d" (randInt (int .Values.min) (int .Values.max))' });
  const getPort = async (min, max) => (await deploy(template, { min, max })).objects.a.stringData.port;
  assert.equal(await getPort(10, 11), "port=10");
  assert.equal(await getPort(10, 900000), "port=10");
  assert.equal(await getPort(20, 21), "port=20");
});
