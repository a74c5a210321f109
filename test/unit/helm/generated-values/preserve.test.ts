import assert from "node:assert/strict";
import { createHash } from "node:crypto";
import { test } from "node:test";
import bcrypt from "bcryptjs";
import { redactor } from "../../../../src/secrets/secret-set.ts";
import { UNKNOWN } from "../../../../src/util/properties.ts";
import { ProviderError } from "../../../../src/util/provider-error.ts";
import {
  buildSecretTemplate,
  buildWorkloadTemplate,
  createChartDeployer,
  getPodAnnotations,
} from "../../../support/generated-chart.ts";

const sha256 = (text) => createHash("sha256").update(text).digest("hex");

const RANDOM_EXPRESSIONS = {
  alphanumeric: "randAlphaNum 20",
  piped: "12 | randAlpha | lower",
  short: "randNumeric 1",
  ascii: "randAscii 24",
  quoted: 'dict "password" (randAscii 200) "size" 3 | toJson',
  inUrl: 'printf "db://u:%s@h" (randAscii 20 | urlquery)',
  bytes: "randBytes 32",
  uuid: "uuidv4",
  bareUuid: 'uuidv4 | replace "-" "" | upper',
  twice: "randAlphaNum 32 | b64enc | b64enc",
  cut: "randAlphaNum 32 | b64enc | trunc 22",
  inline: 'printf "key = %s\\nsize = 3" (randAlphaNum 10 | b64enc)',
  shuffled: 'print "a_1_" (regexReplaceAllLiteral "\\\\W" (randAscii 12) "@") | shuffle',
  hex: 'include "hex" 32',
  hashed: "randAlphaNum 32 | sha256sum | trunc 40",
  schedule: 'printf "%d 3 * * *" (randInt 0 60)',
  key: 'genPrivateKey "ecdsa"',
  keyInJson: 'dict "key" (genPrivateKey "ed25519") | toJson',
  onlyHash: "bcrypt (randAlphaNum 9)",
  now: "now",
  utc: 'dateInZone "2006-01-02T15:04:05Z07:00" now "UTC"',
  compact: 'now | date "20060102150405"',
  words: 'now | date "Mon, 02 Jan 2006 15:04:05 MST"',
  nanoseconds: "now.UnixNano",
};
const HEX_TEMPLATE =
  '{{ define "hex" }}{{ range until . }}{{ mod (randNumeric 4 | atoi) 16 | printf "%x" }}{{ end }}{{ end }}\n';

for (const helm of [3, 4]) {
  test(`every type of generated value is preserved with Helm ${helm}`, async (t) => {
    const { deploy, store } = await createChartDeployer(t, helm);
    const template = HEX_TEMPLATE + buildSecretTemplate("a", RANDOM_EXPRESSIONS);
    await deploy(template);
    const old = { utc: "2020-02-29T01:02:03Z", compact: "20200229010203", words: "Sat, 29 Feb 2020 01:02:03 CET" };
    const first = structuredClone(Object.assign(store.get("a").stringData, old));
    const second = await deploy(template);
    assert.deepEqual(second.objects.a.stringData, first);
    assert.equal(second.warnings, "");
    assert.doesNotMatch(JSON.stringify(first), /____|\^{4}|2009-11/);
  });
}

test("a chart is rendered once if it calls no random function, and otherwise twice", async (t) => {
  const { deploy, commands } = await createChartDeployer(t);
  await deploy(buildSecretTemplate("a", { a: '"randAlphaNum"' }));
  assert.equal(commands().length, 1);
  await deploy(buildSecretTemplate("a", { a: "randAlphaNum 9" }));
  assert.equal(commands().length, 3);
});

test("new fields get the preserved value, whole, truncated, escaped or hashed, and are secret", async (t) => {
  const { deploy } = await createChartDeployer(t);
  const baseTemplate = `{{ $p := randAlphaNum 16 }}{{ $q := randAscii 60 }}\n${buildSecretTemplate("a", { p: "$p", q: "$q" })}`;
  const { p, q } = (await deploy(baseTemplate)).objects.a.stringData;
  const entries = {
    url: 'print "db://u:" $p "@h"',
    half: "trunc 8 $p",
    hash: "sha256sum $p",
    query: "urlquery $q",
    plain: '"x"',
  };
  const { objects, secrets } = await deploy(baseTemplate + buildSecretTemplate("b", entries));
  const { query, ...rest } = objects.b.stringData;
  assert.deepEqual(rest, { url: `db://u:${p}@h`, half: p.slice(0, 8), hash: sha256(p), plain: "x" });
  assert.equal(new URLSearchParams(`q=${query}`).get("q"), q);
  assert.deepEqual(secrets.b, ["stringData.url", "stringData.half", "stringData.hash", "stringData.query"]);
  assert.equal(redactor.mask(`it is ${p}`), "it is [secret]");
});

test("values are read from a live Secret's data, and from lists to which the API server added items", async (t) => {
  const { deploy, store } = await createChartDeployer(t);
  const pod =
    "---\napiVersion: v1\nkind: Pod\nmetadata: {name: p}\nspec:\n  containers:\n  - name: app\n    args: [--token={{ randAlpha 9 }}]\n";
  const template = buildSecretTemplate("a", { p: "randAlphaNum 16" }) + pod;
  const first = await deploy(template);
  store.set("a", { ...store.get("a"), stringData: undefined, data: { p: btoa(first.objects.a.stringData.p) } });
  store.get("p").spec.containers[0].args.unshift("--verbose");
  store.get("p").spec.containers.unshift({ name: "sidecar", args: ["--token=notthisit"] });
  assert.deepEqual((await deploy(template)).objects, first.objects);
});

test("a changed length regenerates the value, with a warning", async (t) => {
  const { deploy } = await createChartDeployer(t);
  await deploy(buildSecretTemplate("a", { p: "randAlphaNum 16" }));
  const { objects, warnings } = await deploy(buildSecretTemplate("a", { p: "randAlphaNum 32" }));
  assert.equal(objects.a.stringData.p.length, 32);
  assert.match(warnings, /Secret a, stringData\.p gets a newly generated value/);
});

test("a salted hash is preserved only while it matches the password", async (t) => {
  const { deploy } = await createChartDeployer(t);
  const baseTemplate = `{{ $p := randAlphaNum 12 }}\n${buildSecretTemplate("a", { p: "$p", user: 'htpasswd "ann" .Values.password' })}`;
  const first = (await deploy(baseTemplate, { password: "first_one" })).objects.a.stringData;
  const template = baseTemplate + buildSecretTemplate("b", { hash: "bcrypt $p" });
  const second = await deploy(template, { password: "first_one" });
  assert.deepEqual(second.objects.a.stringData, first);
  assert.ok(bcrypt.compareSync(first.p, second.objects.b.stringData.hash));
  const third = await deploy(template, { password: "other_one" });
  assert.deepEqual(third.objects.b, second.objects.b);
  assert.ok(bcrypt.compareSync("other_one", third.objects.a.stringData.user.replace("ann:", "")));
});

test("a timestamp changes with its Secret's data, but not with keys that a controller adds", async (t) => {
  const { deploy, store } = await createChartDeployer(t);
  const template = buildSecretTemplate("a", { p: ".Values.p", at: 'print "v1.11-" (now | date "2006-01-02")' });
  await deploy(template, { p: "one" });
  Object.assign(store.get("a").stringData, { at: "v1.11-2020-02-29", added: "x" });
  store.get("a").metadata.managedFields = [{ manager: "server", fieldsV1: { "f:data": { "f:added": {} } } }];
  assert.equal((await deploy(template, { p: "one" })).objects.a.stringData.at, "v1.11-2020-02-29");
  assert.doesNotMatch((await deploy(template, { p: "two" })).objects.a.stringData.at, /2020/);
});

test("a value derived from random and other input is not preserved, which could hide a change", async (t) => {
  const { deploy } = await createChartDeployer(t);
  const template = buildSecretTemplate("a", {
    mixed: "print .Values.salt (randAlphaNum 9) | sha256sum",
    expiry: 'now | dateModify .Values.ttl | date "2006-01-02"',
  });
  const first = (await deploy(template, { salt: "a", ttl: "48h" })).objects.a.stringData;
  const { objects, warnings } = await deploy(template, { salt: "b", ttl: "96h" });
  assert.notEqual(objects.a.stringData.mixed, first.mixed);
  assert.notEqual(objects.a.stringData.expiry, first.expiry);
  assert.match(warnings, /stringData\.mixed differs in each render, and cannot be preserved/);
});

test("unevaluated template text next to a preserved value is unchanged", async (t) => {
  const { deploy } = await createChartDeployer(t);
  const template = buildSecretTemplate("a", { file: 'print .Values.alert " token=" (randAlphaNum 9) | b64enc' });
  const first = await deploy(template, { alert: "at {{ now }}" });
  assert.match(atob(first.objects.a.stringData.file), /^at \{\{ now \}\} token=/);
  assert.deepEqual(await deploy(template, { alert: "at {{ now }}" }), first);
});

test("a checksum differs from the deterministic one, and changes with its input even after an interrupted update", async (t) => {
  const { deploy, store } = await createChartDeployer(t);
  const template =
    buildSecretTemplate("a", { p: "randAlphaNum 4", s: ".Values.s" }) +
    buildWorkloadTemplate({ sum: "print .Values.s (randAlphaNum 4) | sha256sum" });
  const first = await deploy(template, { s: "one" });
  assert.match(getPodAnnotations(first).sum, /^[0-9a-f]{64}$/);
  assert.notEqual(getPodAnnotations(first).sum, sha256("one____"));
  assert.deepEqual(first.secrets.web, []);
  const second = await deploy(template, { s: "two" });
  assert.notEqual(getPodAnnotations(second).sum, getPodAnnotations(first).sum);
  store.set("web", first.objects.web);
  assert.deepEqual((await deploy(template, { s: "two" })).objects, second.objects);
});

test("another tool's checksum is preserved until a Secret or ConfigMap changes", async (t) => {
  const { deploy, store } = await createChartDeployer(t);
  const template =
    buildSecretTemplate("a", { p: "randAlphaNum 9" }) +
    buildSecretTemplate("b", { s: ".Values.s" }) +
    buildWorkloadTemplate({ sum: 'print "p: " (randAlphaNum 9) | sha256sum' });
  const ownChecksum = getPodAnnotations(await deploy(template, { s: "one" })).sum;
  store.get("web").spec.template.metadata.annotations.sum = sha256("foreign");
  assert.equal(getPodAnnotations(await deploy(template, { s: "one" })).sum, sha256("foreign"));
  assert.equal(getPodAnnotations(await deploy(template, { s: "two" })).sum, ownChecksum);
});

test("a failed read stops an update, and makes a preview's values unknown", async (t) => {
  const { deploy, session } = await createChartDeployer(t);
  session.getLiveObject = () => Promise.reject(new ProviderError("403 Forbidden", { code: "Forbidden" }));
  const template = buildSecretTemplate("a", { p: "randAlphaNum 9", s: '"fixed"' });
  await assert.rejects(deploy(template), /Secret a cannot be read.*403/s);
  await assert.rejects(deploy(template, {}, { preview: undefined }), /cannot be read/);
  assert.deepEqual((await deploy(template, {}, { preview: true })).objects.a.stringData, { p: UNKNOWN, s: "fixed" });
});

test("the deployed objects are read concurrently", async (t) => {
  const { deploy, session } = await createChartDeployer(t);
  const resolvers = [];
  session.getLiveObject = () =>
    new Promise((resolve) => {
      if (resolvers.push(resolve) === 3) for (const resolveRead of resolvers) resolveRead(undefined);
    });
  await deploy(["a", "b", "c"].map((name) => buildSecretTemplate(name, { p: "randAlphaNum 9" })).join(""));
  assert.equal(resolvers.length, 3);
});

test("if the deterministic render fails, the generated fields are secret and a warning lists them", async (t) => {
  const { deploy } = await createChartDeployer(t);
  const guard = '{{ $p := randAlpha 9 }}{{ if contains "_" $p }}{{ fail "weak" }}{{ end }}\n';
  const { objects, secrets, warnings } = await deploy(guard + buildSecretTemplate("a", { p: "$p" }));
  assert.match(objects.a.stringData.p, /^[A-Za-z]{9}$/);
  assert.deepEqual(secrets.a, ["stringData.p"]);
  assert.match(warnings, /each update renews them:\s+Secret a, stringData\.p.*weak/s);
});

test("a random name and the references to it are regenerated in each render", async (t) => {
  const { deploy } = await createChartDeployer(t);
  const template = `{{ $n := print "s-" (randAlpha 8 | lower) }}\n${buildSecretTemplate("{{ $n }}", { s: '"x"' })}${buildWorkloadTemplate({ a: '"b"' }, "{{ $n }}")}`;
  await deploy(template);
  const { objects, secrets, warnings } = await deploy(template);
  assert.ok(objects[objects.web.spec.template.spec.volumes[0].secret.secretName]);
  assert.deepEqual(Object.values(secrets).flat(), []);
  assert.match(warnings, /each update creates a new object/);
});

test("a token renews the named key, once", async (t) => {
  const { deploy } = await createChartDeployer(t);
  t.after(() => delete process.env.EVENKEEL_RENEW);
  const deployWithRenewal = async (request) => {
    process.env.EVENKEEL_RENEW = request;
    const { objects, warnings } = await deploy(buildSecretTemplate("a", { p: "randAlphaNum 9", q: "randAlphaNum 9" }));
    return { data: objects.a.stringData, warnings };
  };
  const { data } = await deployWithRenewal("");
  const unconfirmed = await deployWithRenewal("other, a:p");
  assert.deepEqual(unconfirmed.data, data);
  const confirmed = /EVENKEEL_RENEW=(a:p@\w+)/.exec(unconfirmed.warnings)[1];
  const renewed = await deployWithRenewal(confirmed);
  assert.notEqual(renewed.data.p, data.p);
  assert.equal(renewed.data.q, data.q);
  assert.deepEqual((await deployWithRenewal(confirmed)).data, renewed.data);
});
