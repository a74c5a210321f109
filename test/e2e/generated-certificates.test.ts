import assert from "node:assert/strict";
import { assertNoPlaintext, buildChildChanges, createChartProgram, readCertificates } from "../support/generated.ts";
import { assertChanges, scenario } from "../support/index.ts";

for (const version of ["v3", "v4"] as const) {
  scenario(`Chart ${version} preserves certificates, and renews them together for a new DNS name`, async (t) => {
    const program = (values = {}) => createChartProgram(t, version, "webhook", values);
    const stack = t.createStack();

    await stack.up(program());
    const first = await readCertificates(t);
    await stack.assertNoChangesInPreview(program());
    const scaled = await stack.up(program({ replicas: 2 }));
    assertChanges(scaled, buildChildChanges(t, version, "update Deployment web"));
    assert.deepEqual(Object.keys(scaled.getStep(scaled.changes.at(-1)?.replace("update ", "") ?? "").diff), [
      "spec.replicas",
    ]);
    assert.deepEqual(await readCertificates(t), first);

    const values = { replicas: 2, domain: "example.test" };
    const renewed = await stack.up(program(values));
    const webhooks = ["Mutating", "Validating"].map(
      (prefix) => `update ${prefix}WebhookConfiguration web-${t.namespace}`,
    );
    assertChanges(
      renewed,
      buildChildChanges(t, version, "update Secret web-tls", "update ConfigMap web-trust", ...webhooks),
    );
    assert.match(
      renewed.messages,
      /renewed together, because the names of Secret .*web-tls.* must change .*example\.test/,
    );
    const second = await readCertificates(t);
    assert.match(second.names, /example\.test/);
    assert.notEqual(second.ca, first.ca);
    assertNoPlaintext(t, second.key.split("\n")[2] ?? "", stack.readStateText(), renewed.output);
    await stack.assertNoChangesInPreview(program(values));
  });
}

scenario("an expired certificate is renewed with its related values, and the preview gives the reason", async (t) => {
  const program = createChartProgram(t, "v4", "webhook", { days: 0 });
  const stack = t.createStack();
  await stack.up(program);
  const preview = await stack.preview(program);
  assert.match(preview.messages, /renewed together, because Secret web-tls, data\["tls\.crt"\] expired on \d{4}-/);
  assert.equal(preview.changes.length, 4);
});

scenario(
  "a certificate that the chart reads with lookup is preserved for a new DNS name, with a warning on how to renew it",
  async (t) => {
    const stack = t.createStack();
    await stack.up(createChartProgram(t, "v4", "webhook", { lookup: true }));
    const program = createChartProgram(t, "v4", "webhook", { lookup: true, domain: "example.test" });

    const { messages } = await stack.assertNoChangesInPreview(program, { env: { EVENKEEL_RENEW: "web-tls" } });
    assert.match(
      messages,
      /tls\.crt"\] lacks the name \S+example\.test, but the chart's lookup reuses the deployed value/,
    );
    await stack.up(program, { env: { EVENKEEL_RENEW: /EVENKEEL_RENEW=(web-tls@\w+)/.exec(messages)?.[1] } });
    assert.match((await readCertificates(t)).names, /example\.test/);
    assert.doesNotMatch((await stack.assertNoChangesInPreview(program)).messages, /lookup/);
  },
);
