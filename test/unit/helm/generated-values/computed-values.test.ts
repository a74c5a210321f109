import assert from "node:assert/strict";
import { test } from "node:test";
import { findGeneratedSegments, listGeneratedSegments } from "../../../../src/helm/generated-values/segments.ts";
import {
  buildSecretTemplate,
  buildWorkloadTemplate,
  createChartDeployer,
  getPodAnnotations,
} from "../../../support/generated-chart.ts";

test("a divided Unix time is preserved until another object changes", async (t) => {
  const { deploy, store } = await createChartDeployer(t);
  const template =
    buildSecretTemplate("a", { level: ".Values.level" }) +
    buildWorkloadTemplate({ tens: "div (now | unixEpoch) 10", days: "div (now | unixEpoch) 86400" });
  await deploy(template, { level: "info" });
  // The deployed values are from an earlier period.
  const deployed = store.get("web").spec.template.metadata.annotations;
  for (const key of ["tens", "days"]) deployed[key] = String(deployed[key] - 2);

  const unchanged = await deploy(template, { level: "info" });
  assert.deepEqual(getPodAnnotations(unchanged), deployed);
  assert.equal(unchanged.warnings, "");
  assert.notEqual(getPodAnnotations(await deploy(template, { level: "debug" })).tens, deployed.tens);
});

test("two numbers that are not in the ratio of the times are not a timestamp", () => {
  assert.equal(listGeneratedSegments(findGeneratedSegments("port 9090", "port 8080"))[0].kind, "unexplained");
});

test("the result of encryptAES is preserved until its key or its plaintext changes", async (t) => {
  const { deploy } = await createChartDeployer(t);
  const template = `{{ $password := randAlphaNum 20 }}{{ $key := randAlphaNum 32 }}\n${buildSecretTemplate("a", {
    supplied: "encryptAES .Values.key .Values.text",
    password: "$password",
    key: "$key",
    generated: "$password | encryptAES $key | b64enc",
    hidden: "randAlphaNum 12 | encryptAES .Values.key",
    roundTrip: '.Values.text | encryptAES "other" | decryptAES "other"',
  })}`;
  const render = async (key: string, text: string, extraTemplate = "") => {
    const { objects, warnings, secrets } = await deploy(template + extraTemplate, { key, text });
    assert.equal(warnings, "");
    assert.ok(secrets.a.includes("stringData.supplied"));
    return objects.a.stringData;
  };
  const first = await render("k1", "t1");
  assert.deepEqual(await render("k1", "t1"), first);
  const withNewText = await render("k1", "t2");
  assert.notEqual(withNewText.supplied, first.supplied);
  assert.deepEqual(withNewText, { ...first, supplied: withNewText.supplied, roundTrip: "t2" });

  // A new field encrypts the preserved password with the preserved key.
  const withNewKey = await render("k2", "t2", "  added: {{ encryptAES $key $password | quote }}\n");
  assert.notEqual(withNewKey.supplied, withNewText.supplied);
  assert.notEqual(withNewKey.hidden, first.hidden);
  const decrypted = await deploy(
    buildSecretTemplate("b", { text: "decryptAES .Values.key .Values.added" }),
    withNewKey,
  );
  assert.equal(decrypted.objects.b.stringData.text, first.password);
});

test("a ciphertext whose random key is rendered nowhere is not preserved", async (t) => {
  const { deploy } = await createChartDeployer(t);
  const template = buildSecretTemplate("a", { sealed: 'encryptAES (randAlphaNum 32) "text"' });
  await deploy(template);
  assert.match((await deploy(template)).warnings, /stringData\.sealed differs in each render/);
});
