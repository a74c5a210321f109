import assert from "node:assert/strict";
import { createPrivateKey, X509Certificate } from "node:crypto";
import * as k8s from "@pulumi/kubernetes";
import type { Json } from "../../sandbox/api.ts";
import { getFixturePath, type Scenario } from "./index.ts";

export const decodeBase64 = (base64: string): string => Buffer.from(base64, "base64").toString();

/** Returns a program with one Chart, `web`. `chart` is a path or a name under test/fixtures/generated. */
export function createChartProgram(
  t: Scenario,
  version: "v3" | "v4",
  chart: string,
  values: Json = {},
  options: Json = {},
) {
  const path = /[\\/]/.test(chart) ? chart : getFixturePath(`generated/${chart}`);
  const { transformations, ...resourceOptions } = options;
  return () => {
    const { namespace } = t;
    if (version === "v3") new k8s.helm.v3.Chart("web", { path, namespace, values, transformations }, resourceOptions);
    else new k8s.helm.v4.Chart("web", { chart: path, namespace, values }, resourceOptions);
  };
}

/** Expands `changes`, such as `update Deployment web`, to the `assertChanges` entries for a change of values. */
export function buildChildChanges(t: Scenario, version: "v3" | "v4", ...changes: string[]): string[] {
  const prefix = version === "v4" ? "web:" : "";
  const children = changes.map((change) => {
    const [op, kind = "", name] = change.split(" ");
    return `${op} ${kind} ${prefix}${kind.endsWith("WebhookConfiguration") ? "" : `${t.namespace}/`}${name}`;
  });
  // The SDK records the values of a Chart v3 as the component's inputs.
  return version === "v3" ? ["update Chart web", ...children] : children;
}

/** Returns the password and the checksum that the `shop` chart deployed. */
export async function readShopValues(t: Scenario, { prefix = "", kube = t.kube } = {}) {
  const password = decodeBase64((await kube.get("Secret", `${prefix}web-auth`)).data.password);
  const { data } = await kube.get("ConfigMap", `${prefix}web-settings`);
  assert.equal(data.url, `postgres://shop:${password}@db/shop`);
  const { annotations } = (await kube.get("Deployment", `${prefix}web`)).spec.template.metadata;
  return { password, checksum: annotations["checksum/config"] };
}

/** Returns the certificates that the `webhook` chart deployed, and asserts that they are consistent. */
export async function readCertificates(t: Scenario, secret = "web-tls") {
  const { data } = await t.kube.get("Secret", secret);
  const [ca = "", cert = "", key = ""] = ["ca.crt", "tls.crt", "tls.key"].map((name) => decodeBase64(data[name]));
  const certificate = new X509Certificate(cert);
  assert.ok(certificate.verify(new X509Certificate(ca).publicKey), "The CA did not sign the certificate.");
  assert.ok(certificate.checkPrivateKey(createPrivateKey(key)), "The private key does not match the certificate.");
  for (const kind of ["MutatingWebhookConfiguration", "ValidatingWebhookConfiguration"]) {
    assert.equal(decodeBase64((await t.kube.get(kind, `web-${t.namespace}`)).webhooks[0].clientConfig.caBundle), ca);
  }
  const trust = (await t.kube.get("ConfigMap", "web-trust")).data["client.yaml"];
  assert.ok(trust.replace(/^ +/gm, "").includes(ca.trim()), "The ConfigMap contains a different CA.");
  return { ca, cert, key, names: certificate.subjectAltName ?? "" };
}

/** Asserts that neither `texts` nor a file in HOME or TMPDIR contains `secret`, in plaintext or base64. */
export function assertNoPlaintext(t: Scenario, secret: string, ...texts: string[]): void {
  for (const encoded of [secret, Buffer.from(secret).toString("base64")]) {
    for (const text of texts) assert.ok(!text.includes(encoded), `The secret is in plaintext in:\n${text}`);
    assert.deepEqual(t.findFilesContaining(encoded), []);
  }
}
