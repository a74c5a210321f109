// Runs the same operations with Helm 3 and with Evenkeel, each in its own namespace, and compares the results.
import assert from "node:assert/strict";
import type { Json } from "../../sandbox/api.ts";
import { buildChartSpec, buildConfigMapTemplate, type ChartSpec } from "../support/chart-files.ts";
import { buildCrd, type Scenario, scenario } from "../support/index.ts";
import {
  type Difference,
  findDifferences,
  getHookOrder,
  parseManifest,
  readLiveObjects,
  readRecords,
} from "../support/release-snapshot.ts";
import { buildDeploymentTemplate, buildHookJobTemplate, declareRelease, writeLocalChart } from "../support/releases.ts";

/** The only permitted differences. Each must occur, unless it is intermittent. `expected` is Helm's value. */
const KNOWN_DIFFERENCES: { reason: string; isIntermittent?: true; matches(difference: Difference): boolean }[] = [
  {
    reason: "After an event's last hook, Evenkeel deletes the hook-succeeded ones concurrently, and Helm in reverse.",
    isIntermittent: true,
    matches: ({ path, expected, actual }) =>
      path.endsWith(".hookOrder") &&
      expected === actual.replaceAll(/(delete \S+-first), (delete \S+-second)/g, "$2, $1"),
  },
  {
    reason: "Evenkeel labels its records, to distinguish its own interrupted revision from another client's lock.",
    matches: ({ path, expected }) => /\.labels\.evenkeel\//.test(path) && expected === undefined,
  },
  {
    reason: "Helm drops the label createdAt when it updates a record, and never reads it.",
    matches: ({ path, expected }) => path.endsWith(".labels.createdAt") && expected === undefined,
  },
  {
    reason:
      "Helm stores the default delete policy of a hook that it has run. It reads an absent policy as that default.",
    matches: ({ path, expected, actual }) =>
      path.endsWith(".delete_policies") && String(expected) === "before-hook-creation" && actual === undefined,
  },
  {
    reason: "Evenkeel records each item of a List as a document, in the install order of its kind.",
    matches: ({ path, expected, actual }) =>
      path.endsWith(".record.manifest") && withoutKind(expected, "List") === withoutKind(actual, "ServiceAccount"),
  },
  {
    reason: "Evenkeel annotates a CRD from crds/ with its release and chart version, in order to upgrade it safely.",
    matches: ({ path, expected, actual }) =>
      /\.CustomResourceDefinition\/.*\.annotations$/.test(path) &&
      String(Object.keys({ ...expected, ...actual })) === "pulumi.com/crdSource",
  },
  {
    reason: "The description of a failed revision is each client's own error message.",
    matches: ({ path, expected, actual }) =>
      path.endsWith(".info.description") && [expected, actual].every((text) => /web-verify failed/.test(text)),
  },
];

function withoutKind(manifest: string, kind: string): string {
  const documents = manifest.split("---\n");
  return documents.filter((document) => !document.includes(`\nkind: ${kind}\n`)).join("---\n");
}

const EVENTS = ["install", "upgrade", "rollback", "delete"];

function buildHookTemplate(name: string, events: string[], annotations: Record<string, string> = {}): string {
  const helmAnnotations = Object.entries(annotations).map(([key, value]) => [`helm.sh/hook-${key}`, value]);
  return buildConfigMapTemplate(
    name,
    { revision: ".Release.Revision" },
    { "helm.sh/hook": events.join(), ...Object.fromEntries(helmAnnotations) },
  );
}

/** Returns a chart with a subchart, a CRD, notes, and hooks for every event, weight order and delete policy. */
function buildShopChart(group: string): ChartSpec {
  const [preEvents, postEvents] = ["pre", "post"].map((prefix) => EVENTS.map((event) => `${prefix}-${event}`));
  return buildChartSpec(
    {
      "values.yaml": "# The defaults.\nlevel: info\nports: [80, 81]\nremoved: default\ncache: { size: 1 }\n",
      "values.schema.json": { type: "object", properties: { level: { type: "string" } } },
      "README.md": "# Shop\n",
      "files/motd.txt": "Grüße <&>\n",
      "crds/widget.yaml": buildCrd(group, "Widget"),
      "templates/NOTES.txt": "Revision {{ .Release.Revision }} logs at {{ .Values.level }}.\n",
      "templates/_helpers.tpl": '{{- define "shop.name" }}{{ .Release.Name }}-shop{{ end }}',
      "templates/deployment.yaml": buildDeploymentTemplate("{ level: {{ .Values.level }} }"),
      "templates/settings.yaml": buildConfigMapTemplate("settings", {
        level: ".Values.level",
        removed: ".Values.removed",
        motd: '.Files.Get "files/motd.txt"',
        release: "list .Release.Revision .Release.IsInstall .Release.IsUpgrade .Release.Service",
        hasWidgets: `.Capabilities.APIVersions.Has "${group}/v1/Widget"`,
        previousLevel: 'dig "data" "level" "none" (lookup "v1" "ConfigMap" .Release.Namespace "web-settings")',
      }),
      "templates/objects.yaml": `# A comment before the first document.
apiVersion: v1
kind: Service
metadata:
  name: {{ include "shop.name" . }}
  labels: { app.kubernetes.io/managed-by: {{ .Release.Service }}, {{ .Values.level }}: "true" }
  annotations:
spec:
  selector: { app: web }
  ports: [{{ range .Values.ports }}{ name: port-{{ . }}, port: {{ . }} }, {{ end }}]
---
apiVersion: v1
kind: Secret
metadata: { name: web-credentials }
data: { {{ .Values.level }}: {{ .Values.level | b64enc }} }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: { name: {{ .Release.Namespace }} }
rules: [{ apiGroups: [""], resources: [pods], verbs: [get, {{ .Values.level }}] }]
---
apiVersion: ${group}/v1
kind: Widget
metadata: { name: web }
spec: { {{ .Values.level }}: true, ports: {{ toJson .Values.ports }} }
---
apiVersion: v1
kind: List
items:
  - { apiVersion: v1, kind: ServiceAccount, metadata: { name: web-{{ .Values.level }} } }
`,
      "templates/retained.yaml": buildConfigMapTemplate(
        "retained-{{ .Values.ports | len }}",
        { size: "1" },
        { "helm.sh/resource-policy": "keep" },
      ),
      "templates/hooks/a.yaml": buildHookTemplate("last", preEvents, { weight: "10" }),
      "templates/hooks/b.yaml": [
        buildHookTemplate("second", preEvents, { weight: "2", "delete-policy": "hook-succeeded" }),
        buildHookTemplate("first", preEvents, { weight: "-1", "delete-policy": "before-hook-creation,hook-succeeded" }),
        buildHookTemplate("after", postEvents),
      ].join("---\n"),
      "templates/hooks/verify.yaml": buildHookJobTemplate(
        "verify",
        "post-install,post-upgrade",
        '.Values.verifyImage | default "app:1"',
      ),
      "templates/tests/connection.yaml": buildHookJobTemplate("connection", "test"),
      "charts/cache/Chart.yaml": { apiVersion: "v2", name: "cache", version: "0.1.0" },
      "charts/cache/values.yaml": "size: 0\npolicy: lru\n",
      "charts/cache/templates/NOTES.txt": "Notes of the subchart.\n",
      "charts/cache/templates/cache.yaml": buildConfigMapTemplate("cache", {
        size: ".Values.size",
        policy: ".Values.policy",
      }),
    },
    { appVersion: "2.0", dependencies: [{ name: "cache", version: "0.1.0", condition: "cache.enabled" }] },
  );
}

/** Creates a namespace and a chart for `client`. `capture` runs an operation and returns a snapshot of its result. */
async function createTarget(t: Scenario, client: string) {
  const namespace = t.getUniqueName(client);
  const kube = t.kube.withNamespace(namespace);
  const group = `${namespace}.example.com`;
  await kube.create({ apiVersion: "v1", kind: "Namespace", metadata: { name: namespace } });
  // These accumulate, so that each snapshot shows which objects of earlier revisions still exist.
  const objects: Json[] = [buildCrd(group, "Widget")];
  const hooks: Json[] = [];

  async function capture(runOperation: () => Promise<unknown>): Promise<Json> {
    const getRequests = t.recordRequests();
    await runOperation();
    const requests = (await getRequests()).filter((request) => request.namespace === namespace);
    const records = await readRecords(kube, "web");
    for (const { record } of Object.values(records)) {
      objects.push(...parseManifest(record.manifest).flatMap((object) => object.items ?? object));
      hooks.push(...record.hooks.flatMap(({ manifest }) => parseManifest(manifest)));
    }
    const snapshot = {
      records,
      objects: await readLiveObjects(kube, [...objects, ...hooks]),
      hookOrder: getHookOrder(requests, hooks, objects).join(", "),
    };
    return JSON.parse(JSON.stringify(snapshot).replaceAll(namespace, "NAMESPACE"));
  }

  return { namespace, chart: writeLocalChart(t, buildShopChart(group), client), capture };
}

scenario(
  "install, upgrade, rollback and uninstall give the same objects, hook order and records as Helm",
  async (t) => {
    const stack = t.createStack();
    const [helm, evenkeel] = await Promise.all([createTarget(t, "helm"), createTarget(t, "evenkeel")]);
    const differences: Difference[] = [];

    async function compare(operation: string, runHelm: () => Promise<unknown>, runEvenkeel: () => Promise<unknown>) {
      const [expected, actual] = await Promise.all([helm.capture(runHelm), evenkeel.capture(runEvenkeel)]);
      differences.push(...findDifferences(expected, actual, [operation]));
      return actual;
    }
    const runHelm = (command: string, values: Json, ...flags: string[]) => {
      const valuesFile = t.writeFile("values.json", JSON.stringify(values));
      return t.helm(command, "web", helm.chart, "--namespace", helm.namespace, "--values", valuesFile, ...flags);
    };
    const runEvenkeel = (values: Json, atomic = false) => {
      const { chart, namespace } = evenkeel;
      return stack.up(() => void declareRelease({ chart, namespace, values, atomic }), { expectFailure: atomic });
    };
    const getStatuses = ({ records }: Json) => Object.values<Json>(records).map(({ labels }) => labels.status);

    const installValues = { cache: { size: 5 }, ratio: 0.5 };
    const installed = await compare(
      "install",
      () => runHelm("install", installValues),
      () => runEvenkeel(installValues),
    );
    assert.match(installed.hookOrder, /^create ConfigMap\/web-first, .*write objects, .*create Job\/web-verify$/);

    const upgradeValues = { level: "debug", ports: [81, 82, 83], removed: null, cache: { enabled: false } };
    const upgraded = await compare(
      "upgrade",
      () => runHelm("upgrade", upgradeValues),
      () => runEvenkeel(upgradeValues),
    );
    assert.deepEqual(getStatuses(upgraded), ["superseded", "deployed"]);

    const failingValues = { level: "trace", ports: [81, 84, 85], verifyImage: "crash" };
    const rolledBack = await compare(
      "rollback",
      () => assert.rejects(runHelm("upgrade", failingValues, "--atomic"), /has been rolled back/),
      () => runEvenkeel(failingValues, true),
    );
    assert.deepEqual(getStatuses(rolledBack), ["superseded", "superseded", "failed", "deployed"]);
    assert.equal(rolledBack.objects["ConfigMap/web-settings"].data.level, "debug");

    const uninstalled = await compare(
      "uninstall",
      () => t.helm("uninstall", "web", "--namespace", helm.namespace),
      () => stack.destroy(),
    );
    assert.deepEqual(getStatuses(uninstalled), []);

    assert.deepEqual(
      differences.filter((difference) => !KNOWN_DIFFERENCES.some(({ matches }) => matches(difference))),
      [],
    );
    for (const { reason, matches } of KNOWN_DIFFERENCES.filter(({ isIntermittent }) => !isIntermittent))
      assert.ok(differences.some(matches), `This difference no longer occurs: ${reason}`);
  },
);
