// Deployed objects and users' scripts hold these values. A change restarts Pods or regenerates passwords.
import assert from "node:assert/strict";
import { hash } from "node:crypto";
import { test } from "node:test";
import { stubRandomFunctions } from "../../../../src/helm/generated-values/stubs.ts";
import {
  fingerprintSuppliedValues,
  SUPPLIED_VALUES_ANNOTATION,
} from "../../../../src/helm/generated-values/supplied-values.ts";
import {
  buildSecretTemplate,
  buildWorkloadTemplate,
  createChartDeployer,
  getPodAnnotations,
} from "../../../support/generated-chart.ts";

const DEPLOYED_SECRET = { apiVersion: "v1", kind: "Secret", stringData: { p: "deployed" } };
const SECRET_TEMPLATE = buildSecretTemplate("a", { p: "randAlphaNum 8" });

test("the stubs, whose output is an input of checksums and digests, do not change", () => {
  const template = `randAlphaNum randAlpha randNumeric randAscii randBytes shuffle uuidv4 randInt htpasswd bcrypt now
    genPrivateKey genCA genCAWithKey genSignedCert genSignedCertWithKey genSelfSignedCert genSelfSignedCertWithKey
    encryptAES decryptAES`;
  const files = new Map([["templates/a.yaml", Buffer.from(template.replace(/\w+/g, "{{ $& }}"))]]);
  const content = [...stubRandomFunctions({ files, values: {} }).files].join("\n");
  assert.equal(hash("sha256", content), "7cdf96e732444cd3001c31e405e3818c925bb962b8e3a92f5e9af31257155efc");
});

test("the checksum formula does not change", async (t) => {
  const { deploy, store } = await createChartDeployer(t);
  store.set("a", DEPLOYED_SECRET);
  assert.equal(
    getPodAnnotations(await deploy(SECRET_TEMPLATE + buildWorkloadTemplate({ sum: "randAlphaNum 8 | sha256sum" }))).sum,
    "c39a1d5a3ec3da2b0c051043f34daf96c292fc4818ec294e79c2a270bb68014e",
  );
});

test("the rollout digest does not change", async (t) => {
  const { deploy } = await createChartDeployer(t);
  const { objects } = await deploy(SECRET_TEMPLATE + buildWorkloadTemplate({ rollme: "randAlphaNum 5" }));
  assert.deepEqual(objects.web.metadata.annotations, {
    "pulumi.com/rolloutDigest": "02d98e9a79b53fb8c08859d840759a17",
  });
});

test("the fingerprints of supplied values do not change", async () => {
  const secret = { ...DEPLOYED_SECRET, metadata: { name: "a" }, stringData: { p: "first", q: "second" } };
  const sources = [{ supplied: ["first", "second"], generated: new Set() }];
  assert.equal(SUPPLIED_VALUES_ANNOTATION, "pulumi.com/suppliedValues");
  assert.equal(await fingerprintSuppliedValues(secret, sources), "00ebc9c1b968,9c9d7f6a76c2");
});

test("the renewal token does not change", async (t) => {
  const { deploy, store } = await createChartDeployer(t);
  store.set("a", DEPLOYED_SECRET);
  process.env.EVENKEEL_RENEW = "a:p";
  t.after(() => delete process.env.EVENKEEL_RENEW);
  assert.equal(/EVENKEEL_RENEW=(\S+)/.exec((await deploy(SECRET_TEMPLATE)).warnings)[1], "a:p@14d8065b");
});
