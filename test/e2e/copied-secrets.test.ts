// A secret stays secret wherever a chart or a manifest copies it.
import assert from "node:assert/strict";
import * as k8s from "@pulumi/kubernetes";
import * as pulumi from "@pulumi/pulumi";
import { buildChartSpec } from "../support/chart-files.ts";
import { assertNoPlaintext, createChartProgram } from "../support/generated.ts";
import { scenario } from "../support/index.ts";
import { buildConfigMap, joinDocuments } from "../support/manifests.ts";
import { buildDeploymentTemplate, writeLocalChart } from "../support/releases.ts";

const CHART = buildChartSpec({
  "templates/secret.yaml": `apiVersion: v1
kind: Secret
metadata: { name: login }
stringData: { url: "db://app:{{ .Values.password }}@db" }
`,
  "templates/deployment.yaml": buildDeploymentTemplate(
    "{}",
    "env: [{ name: PASSWORD, value: {{ .Values.password }} }]",
  ),
});

scenario("a Chart v3 value that is in a Secret is secret in an env value too", async (t) => {
  const chart = writeLocalChart(t, CHART);
  const createChart = (password: string, image: string) =>
    createChartProgram(t, "v3", chart, { password: pulumi.secret(password), image });
  const stack = t.createStack();
  const created = await stack.up(createChart("first-password", "app:1"));
  assertNoPlaintext(t, "first-password", stack.readStateText(), created.output);
  const updated = await stack.up(createChart("second-password", "app:2"));
  for (const password of ["first-password", "second-password"]) {
    assertNoPlaintext(t, password, stack.readStateText(), updated.output);
  }
  assert.match(updated.output, /"app:1" => "app:2"/);
});

scenario("switching a Chart v3 with a copied secret is a no-op, and its next update encrypts the copy", async (t) => {
  const chart = writeLocalChart(t, CHART);
  const createChart = (image: string) =>
    createChartProgram(t, "v3", chart, { password: pulumi.secret("go-password"), image });
  const stack = t.createStack();
  await stack.up(createChart("app:1"), { provider: "go" });
  await stack.assertNoChangesInPreview(createChart("app:1"));
  await stack.up(createChart("app:2"));
  assertNoPlaintext(t, "go-password", stack.readStateText());
  await stack.assertNoChangesInPreview(createChart("app:2"), { provider: "go" });
});

scenario("a Secret's entry is secret in the other objects of a version 1 ConfigGroup", async (t) => {
  const password = "manifest-password";
  const secret = { apiVersion: "v1", kind: "Secret", metadata: { name: "login" }, stringData: { password } };
  const file = t.writeFile(
    "app.yaml",
    joinDocuments(buildConfigMap("settings", { url: `db://app:${password}@db` }), secret),
  );
  const stack = t.createStack();
  const { output } = await stack.up(() => void new k8s.yaml.ConfigGroup("group", { files: [file] }));
  assertNoPlaintext(t, password, stack.readStateText(), output);
});

scenario("the keys of a secret map in a Chart v4's values are secret in its objects", async (t) => {
  const env =
    "env: [{{ range $key, $value := .Values.users }}{ name: {{ upper $key }}, value: {{ $value }} },{{ end }}]";
  const chart = writeLocalChart(
    t,
    buildChartSpec({
      "templates/deployment.yaml": buildDeploymentTemplate("{}", env),
      "templates/users.yaml":
        "{ apiVersion: v1, kind: ConfigMap, metadata: { name: users }, data: {{ toJson .Values.users }} }",
    }),
  );
  const createChart = (user: string, image: string) =>
    createChartProgram(t, "v4", chart, { users: pulumi.secret({ [user]: "value" }), image });
  const stack = t.createStack();
  const created = await stack.up(createChart("first_customer", "app:1"));
  const createdState = stack.readStateText();
  const updated = await stack.up(createChart("second_customer", "app:2"));
  for (const text of [created.output, createdState, updated.output, stack.readStateText()]) {
    assert.doesNotMatch(text, /(first|second)_customer/i);
  }
  assert.match(updated.output, /"app:1" => "app:2"/);
});
