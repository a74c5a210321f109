import assert from "node:assert/strict";
import { assertChanges, scenario } from "../support/index.ts";
import {
  assertDiagnostic,
  buildConfigMap,
  buildDeployment,
  findUid,
  listObjectWrites,
  listPreviewedObjects,
  writeObjectsChart,
} from "../support/release-objects.ts";
import { declareRelease, getRevisionStatuses } from "../support/releases.ts";

const createProgramFactory = (t) => {
  const chart = writeObjectsChart(t);
  return (...objects) =>
    () =>
      void declareRelease({ chart, values: { objects } });
};

scenario("an invalid value and an admission denial fail the preview of a release", async (t) => {
  const stack = t.createStack();
  const createProgram = createProgramFactory(t);
  const buildService = (port) => ({
    apiVersion: "v1",
    kind: "Service",
    metadata: { name: "web" },
    spec: { ports: [{ port }] },
  });
  const invalid = await stack.preview(createProgram(buildService(99999)), { expectFailure: true });
  assert.match(assertDiagnostic(invalid, "error", "InvalidObject"), /Service \S+\/web.*spec\.ports\[0\]\.port/s);

  await stack.up(createProgram(buildService(80), buildConfigMap("settings")));
  await t.addWebhook({ resources: ["configmaps"] }, ({ data }) => {
    if (data?.level === "debug") throw new Error("the level debug is not allowed");
  });
  const deniedProgram = createProgram(buildService(81), buildConfigMap("settings", { level: "debug" }));
  for (const operation of ["preview", "up"]) {
    const denied = await stack[operation](deniedProgram, { expectFailure: true });
    assert.match(denied.messages, /ConfigMap \S+\/settings.*the level debug is not allowed/s);
    assert.equal((await t.kube.get("Service", "web")).spec.ports[0].port, 80);
  }
});

scenario("the preview of a release warns about an unknown field, and shows a replacement", async (t) => {
  const stack = t.createStack();
  const createProgram = createProgramFactory(t);
  await stack.up(createProgram(buildDeployment("web")));
  const uid = await findUid(t.kube, "Deployment", "web");

  const misspelled = await stack.preview(createProgram(buildDeployment("web", { resources: { limit: { cpu: "1" } } })));
  assert.match(assertDiagnostic(misspelled, "warning", "UnknownField"), /resources\.limit\b/);

  const program = createProgram({ ...buildDeployment("other"), metadata: { name: "web" } });
  assert.match(assertDiagnostic(await stack.preview(program), "info", "ReleaseChange"), /replace.*spec\.selector/s);
  await stack.up(program);
  const { metadata, spec } = await t.kube.get("Deployment", "web");
  assert.notEqual(metadata.uid, uid);
  assert.deepEqual(spec.selector.matchLabels, { app: "other" });
});

scenario("an upgrade writes only the changed objects, and retains an autoscaler's replicas", async (t) => {
  const stack = t.createStack();
  const createProgram = createProgramFactory(t);
  const buildObjects = (image, level) => [
    buildDeployment("web", { image }),
    ...Array.from({ length: 20 }, (_, index) => buildConfigMap(`settings-${index}`, index === 7 ? { level } : {})),
  ];
  await stack.up(createProgram(...buildObjects("app:1", "info")));
  const scaleOptions = { manager: "kube-controller-manager", subresource: "scale" };
  await t.kube.patch("Deployment", "web", { spec: { replicas: 5 } }, scaleOptions);

  const configMapUpdate = await stack.up(createProgram(...buildObjects("app:1", "debug")));
  assert.deepEqual(listObjectWrites(configMapUpdate), ["patch configmaps/settings-7"]);

  const program = createProgram(...buildObjects("app:2", "debug"));
  const preview = await stack.preview(program);
  assert.deepEqual(listPreviewedObjects(preview), ["~ Deployment web"]);
  assert.doesNotMatch(assertDiagnostic(preview, "info", "ReleaseChange"), /spec\.replicas: /);
  await stack.up(program);
  const { spec } = await t.kube.get("Deployment", "web");
  assert.deepEqual([spec.replicas, spec.template.spec.containers[0].image], [5, "app:2"]);
});

scenario("without write permission, the preview of a release compares locally and warns", async (t) => {
  const stack = t.createStack();
  const createProgram = createProgramFactory(t);
  await stack.up(createProgram(buildConfigMap("changed"), buildConfigMap("unchanged"), buildConfigMap("removed")));
  const clusterRules = [{ apiGroups: ["*"], resources: ["*"], verbs: ["get", "list", "watch"] }];
  const KUBECONFIG = t.writeFile("read-only.json", await t.createRestrictedKubeconfig({ clusterRules }));

  const objects = [buildConfigMap("changed", { level: "debug" }), buildConfigMap("unchanged"), buildConfigMap("added")];
  const preview = await stack.preview(createProgram(...objects), { env: { KUBECONFIG } });
  assertChanges(preview, ["update Release web"]);
  assertDiagnostic(preview, "warning", "DryRunSkipped");
  assert.deepEqual(listPreviewedObjects(preview), ["+ ConfigMap added", "- ConfigMap removed", "~ ConfigMap changed"]);
  assert.match(assertDiagnostic(preview, "info", "ReleaseChange"), /data\.level: "info" => "debug"/);
  assert.deepEqual(await getRevisionStatuses(t), ["deployed"]);
});
