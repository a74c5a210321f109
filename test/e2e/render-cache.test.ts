import assert from "node:assert/strict";
import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import * as k8s from "@pulumi/kubernetes";
import * as pulumi from "@pulumi/pulumi";
import { assertChanges, scenario } from "../support/index.ts";

const buildTemplate = (kind, value) =>
  `apiVersion: v1\nkind: ${kind}\nmetadata:\n  name: {{ .Release.Name }}\n${kind === "Secret" ? "stringData" : "data"}:\n  key: ${value}\n`;

function writeSingleTemplateChart(t, name, template) {
  t.writeFile(`${name}/templates/object.yaml`, template);
  return dirname(t.writeFile(`${name}/Chart.yaml`, `apiVersion: v2\nname: ${name}\nversion: 1.0.0\n`));
}

function listCacheEntries(stack) {
  const directory = `${stack.directory}.pulumi/home/evenkeel/charts`;
  return readdirSync(directory).map((name) => join(directory, name));
}

scenario("only a deterministic render without secrets is cached, and each edit is rendered again", async (t) => {
  const stack = t.createStack();
  const templates = {
    plain: buildTemplate("ConfigMap", "{{ .Values.text }}"),
    "secret-kind": buildTemplate("Secret", "{{ .Values.text }}"),
    random: buildTemplate("ConfigMap", "x{{ randAlphaNum 8 }}"),
    clock: buildTemplate("ConfigMap", 'x{{ date "2006" "" }}'),
    lookup: buildTemplate("ConfigMap", 'x{{ len (lookup "v1" "Secret" .Release.Namespace "absent") }}'),
  };
  const charts = Object.entries(templates).map(([name, template]) => [
    name,
    writeSingleTemplateChart(t, name, template),
  ]);
  const createProgram = (text) => () => {
    const values = { text, a: 1, b: 2, c: 3 };
    for (const [name, chart] of charts) new k8s.helm.v4.Chart(name, { chart, values });
    new k8s.helm.v4.Chart("secret-value", { chart: charts[0][1], values: { text: pulumi.secret("cache-canary") } });
  };
  await stack.up(createProgram("first"));
  await stack.assertNoChangesInPreview(createProgram("first"));
  const [entry, ...otherEntries] = listCacheEntries(stack);
  assert.deepEqual(otherEntries, []);
  const content = readFileSync(entry, "utf8");
  assert.match(content, /"key":"first"/);

  writeFileSync(entry, content.replace("first", "wrong"));
  await stack.assertNoChangesInPreview(createProgram("first"));
  assert.equal(readFileSync(entry, "utf8"), content);

  const getUpdate = (kind, name) => `update ${kind} ${name}:${t.namespace}/${name}`;
  const newValues = await stack.preview(createProgram("second"));
  assertChanges(newValues, [getUpdate("ConfigMap", "plain"), getUpdate("Secret", "secret-kind")]);
  writeSingleTemplateChart(t, "plain", buildTemplate("ConfigMap", "{{ .Values.text }}-edited"));
  const newTemplate = await stack.preview(createProgram("first"));
  assertChanges(newTemplate, [getUpdate("ConfigMap", "plain"), getUpdate("ConfigMap", "secret-value")]);
});
