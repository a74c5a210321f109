import assert from "node:assert/strict";
import { gunzipSync, gzipSync } from "node:zlib";
import type { Json } from "../../sandbox/api.ts";
import type { KubeClient } from "../../sandbox/kube.ts";
import { type LogCode, parseCode } from "../../src/util/codes.ts";
import { buildChartSpec } from "./chart-files.ts";
import { buildWorkloadSpec } from "./objects.ts";
import { writeLocalChart } from "./releases.ts";
import type { Result } from "./result.ts";
import type { Scenario } from "./scenario.ts";

/** Writes a chart that renders each item of the value `objects` as one document, and returns its path. */
export function writeObjectsChart(t: Scenario): string {
  const template = "{{ range .Values.objects }}\n---\n{{ toYaml . }}\n{{ end }}\n";
  return writeLocalChart(t, buildChartSpec({ "templates/objects.yaml": template }), "objects-chart");
}

export function buildConfigMap(name: string, data: Json = { level: "info" }): Json {
  return { apiVersion: "v1", kind: "ConfigMap", metadata: { name }, data };
}

export function buildDeployment(name: string, container: Json = {}, podSpec: Json = {}): Json {
  const spec = { replicas: 1, ...buildWorkloadSpec(name, container, podSpec) };
  return { apiVersion: "apps/v1", kind: "Deployment", metadata: { name }, spec };
}

export function buildPvc(name: string): Json {
  const spec = { accessModes: ["ReadWriteOnce"], resources: { requests: { storage: "1Gi" } } };
  return { apiVersion: "v1", kind: "PersistentVolumeClaim", metadata: { name }, spec };
}

/** Creates a namespace in which Pods can be created at once, and returns a client for it. */
export async function createNamespace(t: Scenario, prefix: string): Promise<KubeClient> {
  const kube = t.kube.withNamespace(t.getUniqueName(prefix));
  await kube.create({ apiVersion: "v1", kind: "Namespace", metadata: { name: kube.namespace } });
  await kube.apply({ apiVersion: "v1", kind: "ServiceAccount", metadata: { name: "default" } });
  return kube;
}

/** Returns the UID of the object, or `undefined` if it is absent or terminating. */
export async function findUid(kube: KubeClient, kind: string, name: string): Promise<string | undefined> {
  const { uid, deletionTimestamp } = (await kube.find(kind, name))?.metadata ?? {};
  return deletionTimestamp ? undefined : uid;
}

/** Returns the sorted names of the releases that have a record in the namespace of `kube`. */
export async function listReleaseNames(kube: KubeClient): Promise<string[]> {
  const records = await kube.list("Secret", "owner=helm");
  return [...new Set<string>(records.map(({ metadata }) => metadata.labels.name))].sort();
}

/** Asserts that `result` has a diagnostic with `severity` and `code`. Returns the text of all such diagnostics. */
export function assertDiagnostic(result: Result, severity: "error" | "warning" | "info", code: LogCode): string {
  const matches = result.diagnostics.filter((it) => it.severity === severity && parseCode(it.text) === code);
  assert.notDeepEqual(matches, [], `No ${severity} has the code ${code}:\n${result.output}`);
  return matches.map(({ text }) => text).join("\n");
}

/** Returns the objects that the preview of a Release lists, sorted, as in `~ Deployment web`. */
export function listPreviewedObjects({ diagnostics }: Result): string[] {
  return diagnostics
    .filter(({ text }) => parseCode(text) === "ReleaseChange")
    .flatMap(({ text }) => [...text.matchAll(/^ {4}([-+~]{1,2} [A-Z]\w+) (?:\S+\/)?(\S+)/gm)])
    .map(([, action, name]) => `${action} ${name}`)
    .sort();
}

/** Returns `result.writes` without the writes of release records. */
export function listObjectWrites({ writes }: Result): string[] {
  return writes.filter((write) => !/ secrets\/(sh\.helm\.release\.|$)/.test(write));
}

/** Applies `edit` to the decoded record of `revision` of the release `name`, and stores the result. */
export async function editRecord(
  t: Scenario,
  name: string,
  revision: number,
  edit: (record: Json) => unknown,
): Promise<void> {
  const secretName = `sh.helm.release.v1.${name}.v${revision}`;
  const { data } = await t.kube.get("Secret", secretName);
  const record = JSON.parse(gunzipSync(Buffer.from(atob(data.release), "base64")).toString());
  edit(record);
  const release = btoa(gzipSync(JSON.stringify(record)).toString("base64"));
  await t.kube.patch("Secret", secretName, { metadata: { labels: { status: record.info.status } }, data: { release } });
}
