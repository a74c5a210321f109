import assert from "node:assert/strict";
import { hash } from "node:crypto";
import * as pulumi from "@pulumi/pulumi";
import { buildChartSpec, buildConfigMapTemplate } from "../support/chart-files.ts";
import { scenario } from "../support/index.ts";
import { declareRelease, writeLocalChart } from "../support/releases.ts";

const PASSWORD = "goldfinch-password";

const roleTemplate = `apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ .Release.Namespace }}
rules:
{{- range .Values.resources }}
  - { apiGroups: [""], resources: [{{ . }}], verbs: [get] }
{{- end }}
`;
const deploymentTemplate = `apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
spec:
  replicas: 0
  selector: { matchLabels: { app: web } }
  template:
    metadata: { labels: { app: web } }
    spec:
      containers:
        - name: web
          image: web:{{ .Chart.Version }}
          args: {{ toJson .Values.args }}
          env:
            {{- if .Values.hasDigest }}
            - { name: DIGEST, value: "{{ sha256sum .Values.password | trunc 12 }}" }
            {{- end }}
            - { name: LEVEL, value: info }
`;
const templates = {
  "templates/role.yaml": roleTemplate,
  "templates/web.yaml": deploymentTemplate,
  "templates/settings.yaml": buildConfigMapTemplate("settings", { url: 'printf "pg://%s@db" .Values.password' }),
};

scenario("a Release's preview shows inserted and removed items, and old values that are not secret", async (t) => {
  const stack = t.createStack();
  const createProgram = (version: string, values: object) => {
    const chart = writeLocalChart(t, buildChartSpec(templates, { version }));
    return () => void declareRelease({ chart, values: { password: pulumi.secret(PASSWORD), ...values } });
  };
  await stack.up(
    createProgram("1.0.0", { resources: ["pods", "services"], args: ["-a", "-b", "-c"], hasDigest: true }),
  );
  await stack.refresh();

  const preview = await stack.preview(
    createProgram("1.1.0", { resources: ["nodes", "pods", "services"], args: ["-a", "-c"] }),
  );
  const container = "spec.template.spec.containers[0]";
  assert.deepEqual(
    preview.messages.match(/(?<=^ {4,})[-+~] \S+: .*/gm)?.toSorted(),
    [
      '+ rules[0]: {"apiGroups":[""],"resources":["nodes"],"verbs":["get"]}',
      `- ${container}.args[1]: "-b"`,
      `- ${container}.env[0].name: "DIGEST"`,
      `- ${container}.env[0].value: [secret]`,
      `~ ${container}.image: "web:1.0.0" => "web:1.1.0"`,
    ],
    preview.messages,
  );
  for (const secret of [PASSWORD, hash("sha256", PASSWORD).slice(0, 12)])
    assert.ok(!(preview.output + stack.readStateText()).includes(secret));
});
