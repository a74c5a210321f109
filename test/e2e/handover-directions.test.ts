import assert from "node:assert/strict";
import { buildChartSpec } from "../support/chart-files.ts";
import { OWNER_TYPES, snapshotObjects, UPSERT_CONFIG } from "../support/handover.ts";
import { scenario, waitUntil } from "../support/index.ts";
import { assertDiagnostic, buildConfigMap, buildDeployment, listReleaseNames } from "../support/release-objects.ts";
import { buildDeploymentTemplate, writeLocalChart } from "../support/releases.ts";

const KINDS = ["Deployment", "Pod", "ConfigMap", "Secret"];
const POD_ANNOTATIONS = `
        rollme: {{ randAlphaNum 5 | quote }}
        checksum/secret: {{ include (print $.Template.BasePath "/secret.yaml") . | sha256sum }}`;
const CHART = buildChartSpec({
  "templates/objects.yaml": "{{ range .Values.objects }}\n---\n{{ toYaml . }}\n{{ end }}\n",
  "templates/deployment.yaml": `{{ if .Values.generates }}\n${buildDeploymentTemplate(POD_ANNOTATIONS)}{{ end }}`,
  "templates/secret.yaml": `{{ if .Values.generates }}
apiVersion: v1
kind: Secret
metadata: { name: {{ .Release.Name }} }
data: { password: {{ randAlphaNum 24 | b64enc | quote }} }
{{ end }}`,
});
const TYPES = Object.keys(OWNER_TYPES);
const PAIRS = TYPES.flatMap((first, index) => TYPES.slice(index + 1).map((second) => [first, second]));
const getName = (pair) => pair.join("-").toLowerCase();

scenario("objects move between every two resource types with their UIDs, Pods and generated values", async (t) => {
  const chart = writeLocalChart(t, CHART);
  const stack = t.createStack({ config: UPSERT_CONFIG });
  const createProgram =
    (side, level = "info") =>
    () => {
      for (const pair of PAIRS) {
        const name = getName(pair);
        const generates = !pair.includes("manifest") && !pair.includes("plain");
        const objects = [buildConfigMap(`${name}-settings`, { level }), ...(generates ? [] : [buildDeployment(name)])];
        OWNER_TYPES[pair[side]]({ name, chart, namespace: t.namespace, values: { generates, objects } });
      }
    };
  await stack.up(createProgram(0));
  await waitUntil("each Deployment's Pod", async () => (await t.kube.list("Pod")).length === PAIRS.length);
  const original = await snapshotObjects(t, ...KINDS);
  const releaseNames = await listReleaseNames(t.kube);

  for (const side of [1, 0]) {
    const preview = await stack.preview(createProgram(side));
    assert.deepEqual(preview.writes, []);
    const announcement = assertDiagnostic(preview, "info", "Handover");
    assert.match(announcement, /Objects of other Pulumi resources are adopted in place/);
    if (side === 1) assert.match(announcement, /Objects of the Helm release \S+release-chartv4 are adopted in place/);
    else assert.match(assertDiagnostic(preview, "info", "ReleaseChange"), /adopts the existing object/);
    assert.doesNotMatch(preview.messages, /spec\.template|data\.password/);

    await stack.up(createProgram(side));
    assert.deepEqual(await snapshotObjects(t, ...KINDS), original);
    assert.equal((await t.kube.list("ReplicaSet")).length, PAIRS.length);
    assert.deepEqual(await listReleaseNames(t.kube), side === 0 ? releaseNames : []);
    for (const { metadata } of await t.kube.list("Deployment")) {
      const isInRelease = side === 0 && releaseNames.includes(metadata.name);
      assert.equal("meta.helm.sh/release-name" in metadata.annotations, isInRelease, metadata.name);
      const applyManagers = metadata.managedFields.filter(({ operation }) => operation === "Apply");
      assert.equal(applyManagers.length, 1, JSON.stringify(metadata));
    }
    await stack.assertNoChangesInPreview(createProgram(side), { refresh: true });
  }

  await stack.up(createProgram(0, "debug"));
  for (const pair of PAIRS)
    assert.equal((await t.kube.get("ConfigMap", `${getName(pair)}-settings`)).data.level, "debug");
  await stack.destroy();
  assert.deepEqual(await snapshotObjects(t, "Deployment", "ConfigMap", "Secret"), {});
});
