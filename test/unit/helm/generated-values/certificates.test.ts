import assert from "node:assert/strict";
import { X509Certificate } from "node:crypto";
import { test } from "node:test";
import { buildSecretTemplate, createChartDeployer } from "../../../support/generated-chart.ts";

const DAY_MS = 86_400_000;
/** ECDSA keys are fast to generate. */
const KEY = '(genPrivateKey "ecdsa")';
const buildCa = (name) => `genCAWithKey "${name}" 3650 ${KEY}`;
const buildLeaf = (ca, names = '"a"', days = 90) =>
  `genSignedCertWithKey "web" nil (list ${names}) ${days} ${ca} ${KEY}`;
const buildKeyPairSecret = (name, expression, extraEntries = {}) =>
  `{{ $${name} := ${expression} }}\n${buildSecretTemplate(name, { crt: `$${name}.Cert`, key: `$${name}.Key`, ...extraEntries })}`;
const buildSignedSecret = (name, ...settings) =>
  buildKeyPairSecret(name, buildLeaf("$ca", ...settings), { ca: "$ca.Cert" });
const CA = `{{ $ca := ${buildCa("root")} }}\n`;

function assertSigned({ stringData }, ca = stringData.ca) {
  assert.ok(new X509Certificate(stringData.crt).verify(new X509Certificate(ca).publicKey));
}

test("changed names, a changed lifetime or a new member renew the whole set, and no other set", async (t) => {
  const { deploy } = await createChartDeployer(t);
  const other = buildKeyPairSecret("other", buildCa("other"));
  let before = (await deploy(other + CA + buildSignedSecret("a") + buildSignedSecret("b"))).objects;
  for (const [members, reason] of [
    [
      buildSignedSecret("a") + buildSignedSecret("b", '"a" "b"'),
      /the names of Secret b, stringData\.crt must change from \(DNS:a\) to \(DNS:a, DNS:b\)/,
    ],
    [buildSignedSecret("a") + buildSignedSecret("b", '"b" "a"', 30), /the lifetime of Secret b/],
    [
      buildSignedSecret("a") + buildSignedSecret("b", '"b" "a"', 30) + buildSignedSecret("c"),
      /Secret c, stringData\.\w+ is not deployed/,
    ],
  ]) {
    const { objects, warnings } = await deploy(other + CA + members);
    assert.match(warnings, reason);
    assert.notEqual(objects.a.stringData.key, before.a.stringData.key);
    assertSigned(objects.a, objects.b.stringData.ca);
    assert.deepEqual(objects.other, before.other);
    before = objects;
  }
});

test("a new copy of the CA certificate gets the preserved one, and only keys are secret", async (t) => {
  const { deploy } = await createChartDeployer(t);
  const first = await deploy(CA + buildSignedSecret("a"));
  const copies = buildSecretTemplate("b", { indented: "$ca.Cert | indent 4", json: "toJson $ca.Cert" });
  const { objects, secrets } = await deploy(CA + buildSignedSecret("a") + copies);
  const { ca } = first.objects.a.stringData;
  assert.deepEqual(objects.b.stringData, { indented: ca.replace(/^/gm, "    "), json: JSON.stringify(ca) });
  assert.deepEqual(secrets, { a: ["stringData.key"], b: [] });
});

test("a certificate that does not match its key is renewed", async (t) => {
  const { deploy, store } = await createChartDeployer(t);
  const template = CA + buildSignedSecret("a") + buildSignedSecret("b");
  await deploy(template);
  store.get("a").stringData.key = store.get("b").stringData.key;
  const { objects, warnings } = await deploy(template);
  assert.match(warnings, /does not match its private key or CA/);
  assert.notEqual(objects.a.stringData.key, objects.b.stringData.key);
});

test("a set is renewed in the last 30 days, or the last third of a shorter lifetime", async (t) => {
  const { deploy } = await createChartDeployer(t);
  const start = Date.now();
  let now = start;
  t.mock.method(Date, "now", () => now);
  for (const [days, preservedDays, renewedDays] of [
    [365, 334, 336],
    [9, 5, 7],
  ]) {
    const template = CA + buildSignedSecret("a", '"a"', days);
    now = start;
    const { objects } = await deploy(template);
    now = start + preservedDays * DAY_MS;
    assert.deepEqual((await deploy(template)).objects, objects);
    now = start + renewedDays * DAY_MS;
    const late = await deploy(template);
    assert.match(late.warnings, /because Secret a, stringData\.crt expires on \d{4}-\d\d-\d\d/);
    assert.notEqual(late.objects.a.stringData.ca, objects.a.stringData.ca);
    assertSigned(late.objects.a);
  }
});

test("a supplied CA and key take precedence, even if the CA itself is not rendered", async (t) => {
  const { deploy } = await createChartDeployer(t);
  const { one, two } = (
    await deploy(buildKeyPairSecret("one", buildCa("root")) + buildKeyPairSecret("two", buildCa("root")))
  ).objects;
  const ca = "(buildCustomCert (b64enc .Values.ca.crt) (b64enc .Values.ca.key))";
  const template =
    buildKeyPairSecret("a", buildLeaf(ca)) +
    buildKeyPairSecret("b", 'genSelfSignedCertWithKey "b" nil nil 90 .Values.ca.key');
  const first = await deploy(template, { ca: one.stringData });
  assert.deepEqual((await deploy(template, { ca: one.stringData })).objects, first.objects);
  const { objects } = await deploy(template, { ca: two.stringData });
  assertSigned(objects.a, two.stringData.crt);
  assertSigned(objects.b, two.stringData.crt);
  assert.equal(objects.b.stringData.key, two.stringData.key);
});
