import assert from "node:assert/strict";
import { join } from "node:path";
import * as k8s from "@pulumi/kubernetes";
import { buildChartSpec, writeChart } from "../support/chart-files.ts";
import { scenario } from "../support/index.ts";

const buildIngress = (name: string, host: string) => ({
  apiVersion: "networking.k8s.io/v1" as const,
  kind: "Ingress" as const,
  metadata: { name, annotations: { "pulumi.com/skipAwait": "true" } },
  spec: { rules: [{ host }] },
});
const getHost = (ingress) => ingress.spec.rules[0].host;

scenario("a host moves to another Ingress under a webhook that requires it to be unique", async (t) => {
  await t.addWebhook({ resources: ["ingresses"] }, async (ingress) => {
    const isConflict = (other) => other.metadata.name !== ingress.metadata.name && getHost(other) === getHost(ingress);
    if ((await t.kube.list("Ingress")).some(isConflict)) throw new Error(`host ${getHost(ingress)} is in use`);
  });
  const getTemplate = (name: string, host: string) => JSON.stringify(buildIngress(`release-${name}`, host));
  const files = {
    "templates/new.yaml": `{{ if .Values.isMoved }}\n${getTemplate("new", "api.test")}\n{{ end }}`,
    "templates/old.yaml": getTemplate("old", "{{ if .Values.isMoved }}old.{{ end }}api.test"),
  };
  const chart = writeChart(join(t.directory, "web"), buildChartSpec(files));
  const createProgram = (oldHost: string, newHost?: string) => () => {
    const old = new k8s.networking.v1.Ingress("old", buildIngress("old", oldHost));
    if (newHost) new k8s.networking.v1.Ingress("new", buildIngress("new", newHost), { dependsOn: old });
    new k8s.helm.v3.Release("web", { name: "web", chart, values: { isMoved: newHost !== undefined } });
  };
  const stack = t.createStack();
  await stack.up(createProgram("shop.test"));

  // No update releases this host, so the denial is certain.
  const duplicate = await stack.preview(createProgram("shop.test", "shop.test"), { expectFailure: true });
  assert.match(duplicate.messages, /^error: .*host shop.test is in use/m);

  const moved = createProgram("old.shop.test", "shop.test");
  const { messages } = await stack.preview(moved);
  assert.match(messages, /^warning: .*Ingress \S+\/new is denied, unless .*\s+.*host shop.test is in use/m);
  assert.match(messages, /^warning: .*Ingress \S+\/release-new is denied, unless .*\s+.*host api.test is in use/m);
  await stack.up(moved);
  assert.equal(getHost(await t.kube.get("Ingress", "new")), "shop.test");
  assert.equal(getHost(await t.kube.get("Ingress", "release-new")), "api.test");
});
