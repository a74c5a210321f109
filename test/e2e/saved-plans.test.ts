import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import * as k8s from "@pulumi/kubernetes";
import { buildChartSpec, buildConfigMapTemplate, writeChart } from "../support/chart-files.ts";
import { assertNoPlaintext, decodeBase64 } from "../support/generated.ts";
import { buildSecretTemplate } from "../support/generated-chart.ts";
import { buildWorkloadSpec, scenario } from "../support/index.ts";

const TEMPLATE = `{{ $password := randAlphaNum 20 }}{{ $ca := genSelfSignedCert "web" nil nil 365 }}
${buildConfigMapTemplate("settings", { url: 'printf "db://web:%s@%s" $password .Values.host', ca: "$ca.Cert" })}
${buildSecretTemplate("{{ .Release.Name }}", { password: "$password", key: "$ca.Key", sealed: 'encryptAES "key" $password' })}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .Release.Name }}
  annotations:
    checksum/password: {{ printf "%s:%s" $password .Values.host | sha256sum }}
spec:
  minReadySeconds: {{ .Values.minReadySeconds }}
  selector: { matchLabels: { app: {{ .Release.Name }} } }
  template:
    metadata:
      labels: { app: {{ .Release.Name }} }
      annotations:
        rollme: {{ randAlphaNum 5 | quote }}
        period: {{ div (now | unixEpoch) 2 | quote }}
    spec: ${JSON.stringify(buildWorkloadSpec("web").template.spec)}
`;

scenario("a saved plan applies although charts generate new values", async (t) => {
  const chart = writeChart(join(t.directory, "web"), buildChartSpec({ "templates/all.yaml": TEMPLATE }));
  const createProgram =
    (host: string, minReadySeconds = 0) =>
    () => {
      const values = { host, minReadySeconds };
      new k8s.helm.v4.Chart("v4", { chart, values });
      new k8s.helm.v3.Chart("v3", { path: chart, namespace: t.namespace, values });
      new k8s.helm.v3.Release("release", { name: "release", chart, values: { host, minReadySeconds: 0 } });
    };
  const readPasswords = () =>
    Promise.all(["v4", "v3", "release"].map(async (name) => (await t.kube.get("Secret", name)).data.password));
  const planPath = join(t.directory, "plan.json");
  const stack = t.createStack({ env: { PULUMI_EXPERIMENTAL: "true" } });
  const applyPlan = async (program) => {
    await stack.preview(program, { args: ["--save-plan", planPath] });
    await stack.up(program, { args: ["--plan", planPath] });
  };

  // An object with a new value still gets its dry run.
  const invalid = await stack.preview(createProgram("db1", -1), { expectFailure: true });
  assert.match(invalid.messages, /Deployment \S+\/v[34]: the API server rejected the object[\s\S]*minReadySeconds/);

  await applyPlan(createProgram("db1"));
  const passwords = await readPasswords();
  // The new host regenerates the rollout annotations, and preserves the passwords.
  await applyPlan(createProgram("db2"));
  assert.deepEqual(await readPasswords(), passwords);
  assertNoPlaintext(t, decodeBase64(passwords[0]), readFileSync(planPath, "utf8"));
  await stack.assertNoChangesInPreview(createProgram("db2"));
});
