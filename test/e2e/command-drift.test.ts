import assert from "node:assert/strict";
import { hash } from "node:crypto";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import * as k8s from "@pulumi/kubernetes";
import * as pulumi from "@pulumi/pulumi";
import { resolveTool } from "../../sandbox/toolchain.ts";
import { python } from "../../sandbox/tools.ts";
import { parseYaml } from "../../src/yaml/read.ts";
import { ROOT, Shell, snapshotDirectory } from "../support/command.ts";
import { buildKubeconfig, KubeClient, scenario, waitUntil } from "../support/index.ts";
import { readCodeBlock } from "../support/manual.ts";

const EDIT = { manager: "kubectl-edit" };
const POD_SPEC = "/spec/template/spec";
const CANARIES = {
  env: "canary-declared-env-1f",
  secret: "canary-declared-secret-2e",
  chartValue: "canary-chart-value-3d",
  overEnv: "canary-written-over-env-4c",
  overSecret: "canary-written-over-secret-5b",
  intoSecret: "canary-written-into-secret-6a",
  overChartSecret: "canary-written-over-chart-secret-7z",
  overChecksum: "canary-written-over-checksum-8y",
  addedPassword: "canary-added-password-9x",
};

const CHART_TEMPLATE = `apiVersion: v1
kind: Secret
metadata: { name: db }
stringData: { password: {{ .Values.password | quote }} }
---
apiVersion: v1
kind: Service
metadata: { name: db }
spec: { clusterIP: "", ports: [{ port: 5432 }] }
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: db
  labels: { tier: data, mutated: declared, pruned: declared }
spec:
  replicas: {{ .Values.replicas | default 1 }}
  selector: { matchLabels: { app: db } }
  template:
    metadata:
      labels: { app: db }
      annotations: { checksum: {{ .Values.password | sha256sum }} }
    spec:
      automountServiceAccountToken: false
      hostPID: false
      containers: [{ name: db, image: "db:1", resources: { limits: { memory: 2048Mi } } }]
`;

/** Returns one line for each event and each field in the JSON `report`, sorted. */
function listFindings({ objects }) {
  const formatField = ({ category, path, masked, before, after, managers }) => {
    const values = masked ? "[secret]" : `${JSON.stringify(before)} => ${JSON.stringify(after)}`;
    return `${category} ${path}: ${values} (${managers.map(({ name }) => name)})`;
  };
  return objects
    .flatMap(({ kind, name, event, fields, error }) =>
      [event, error?.code, ...fields.map(formatField)].filter(Boolean).map((text) => `${kind} ${name}: ${text}`),
    )
    .sort();
}

function assertNoCanary(output) {
  for (const canary of Object.values(CANARIES)) {
    for (const text of [canary, btoa(canary), hash("sha256", canary)]) assert.ok(!output.includes(text), output);
  }
}

scenario("drift reports edits of objects, children, Patches and Releases with only reads, and no secret", async (t) => {
  const shell = await Shell.open(t);
  t.writeFile("chart/Chart.yaml", "apiVersion: v2\nname: db\nversion: 1.0.0\n");
  t.writeFile("chart/templates/db.yaml", CHART_TEMPLATE);
  await t.kube.create({ apiVersion: "v1", kind: "ConfigMap", metadata: { name: "foreign" }, data: { own: "1" } });
  await t.addWebhook({ resources: ["deployments"] }, ({ metadata }) => {
    metadata.labels = { ...metadata.labels, mutated: "by-webhook", pruned: undefined };
  });
  await shell.writeProject(() => {
    const labels = { app: "web" };
    const container = { name: "web", image: "web:1", env: [{ name: "DSN", value: pulumi.secret(CANARIES.env) }] };
    const spec = {
      replicas: 1,
      selector: { matchLabels: labels },
      template: { metadata: { labels }, spec: { containers: [container] } },
    };
    const metadata = { name: "web", labels: { mutated: "declared", ignored: "declared" } };
    new k8s.apps.v1.Deployment("web", { metadata, spec }, { ignoreChanges: ["metadata.labels.ignored"] });
    new k8s.core.v1.Secret("login", { metadata: { name: "login" }, stringData: { pin: CANARIES.secret } });
    const objs = ["child", "deleted"].map((name) => ({
      apiVersion: "v1",
      kind: "ConfigMap",
      metadata: { name },
      data: { a: "1", b: "1" },
    }));
    const group = new k8s.yaml.v2.ConfigGroup("group", { objs });
    const forced = { name: "child", annotations: { "pulumi.com/patchForce": "true" } };
    new k8s.core.v1.ConfigMapPatch("own", { metadata: forced, data: { b: "2" } }, { dependsOn: group });
    new k8s.core.v1.ConfigMapPatch("foreign", { metadata: { name: "foreign" }, data: { patched: "1" } });
    const values = { password: pulumi.secret(CANARIES.chartValue) };
    new k8s.helm.v3.Release("db", { name: "db", chart: join(t.directory, "chart"), values });
  });
  await shell.createStack("production");
  await shell.run("evenkeel run -- pulumi up --skip-preview");

  const role = parseYaml(readCodeBlock("docs/drift.md", "Permissions", "yaml"), "")[0];
  const readOnlyKubeconfig = await t.createRestrictedKubeconfig({ clusterRules: role.rules });
  const readOnly = { KUBECONFIG: t.writeFile("read-only.json", readOnlyKubeconfig) };
  await t.kubectl("rollout", "restart", "deployment", "web");
  await t.kube.patch("Deployment", "web", { metadata: { labels: { ignored: "edited" } } }, EDIT);
  assert.deepEqual(listFindings(await shell.json("evenkeel drift --strict --json", 0, readOnly)), []);

  // Neither an added field nor a controller's change is drift by default.
  await t.kube.patch("Deployment", "web", [{ op: "add", path: `${POD_SPEC}/hostNetwork`, value: true }], EDIT);
  await t.kube.patch("Deployment", "web", { spec: { replicas: 2 } }, { manager: "autoscaler" });
  const strictFindings = [
    "Deployment web: added spec.template.spec.hostNetwork: undefined => true (kubectl-edit)",
    "Deployment web: controller spec.replicas: 1 => 2 (autoscaler)",
  ];
  assert.deepEqual(listFindings(await shell.json("evenkeel drift --format json", 0, readOnly)), strictFindings);

  const editedEnv = [
    { name: "DSN", value: CANARIES.overEnv },
    { name: "DB_PASSWORD", value: CANARIES.addedPassword },
  ];
  const webEdits = [
    { op: "replace", path: `${POD_SPEC}/containers/0/image`, value: "unpullable" },
    { op: "replace", path: `${POD_SPEC}/containers/0/env`, value: editedEnv },
  ];
  await t.kube.patch("Deployment", "web", webEdits, EDIT);
  await t.kube.patch("Secret", "login", { stringData: { pin: CANARIES.overSecret, extra: CANARIES.intoSecret } }, EDIT);
  await t.kube.patch("ConfigMap", "child", { data: { a: null, copy: `url://${CANARIES.intoSecret}` } }, EDIT);
  await t.kube.delete("ConfigMap", "deleted");
  await t.kube.patch("ConfigMap", "foreign", { data: { own: "2", patched: "2", other: "2" } }, EDIT);
  await t.kube.patch("Secret", "db", { stringData: { password: CANARIES.overChartSecret } }, EDIT);
  await t.kube.delete("Service", "db");
  const template = {
    metadata: { annotations: { checksum: CANARIES.overChecksum } },
    spec: { automountServiceAccountToken: null, hostPID: true },
  };
  await t.kube.patch("Deployment", "db", { metadata: { labels: { tier: "cache" } }, spec: { template } }, EDIT);
  await waitUntil("a Pod of web to fail", async () =>
    JSON.stringify(await t.kube.list("Pod")).match(/ErrImagePull|ImagePullBackOff/),
  );

  const backend = join(t.directory, "../backend");
  const [stateBefore, getRequests] = [snapshotDirectory(backend, { times: true }), t.recordRequests()];
  const report = await shell.json("evenkeel drift --json", 1, readOnly);
  const findings = [
    "ConfigMap child: added data.copy: [secret] (kubectl-edit)",
    'ConfigMap child: declared data.a: "1" => undefined ()',
    "ConfigMap deleted: deleted",
    'ConfigMap foreign: declared data.patched: "1" => "2" (kubectl-edit)',
    'Deployment db: declared metadata.labels.tier: "data" => "cache" (kubectl-edit)',
    "Deployment db: declared spec.template.metadata.annotations.checksum: [secret] (kubectl-edit)",
    "Deployment db: declared spec.template.spec.automountServiceAccountToken: false => undefined ()",
    "Deployment db: declared spec.template.spec.hostPID: false => true (kubectl-edit)",
    'Deployment web: added spec.template.spec.containers[0].env[1].name: undefined => "DB_PASSWORD" (kubectl-edit)',
    "Deployment web: added spec.template.spec.containers[0].env[1].value: [secret] (kubectl-edit)",
    ...strictFindings,
    "Deployment web: declared spec.template.spec.containers[0].env[0].value: [secret] (kubectl-edit)",
    'Deployment web: declared spec.template.spec.containers[0].image: "web:1" => "unpullable" (kubectl-edit)',
    "Secret db: declared data.password: [secret] (kubectl-edit)",
    "Secret login: added data.extra: [secret] (kubectl-edit)",
    "Secret login: declared data.pin: [secret] (kubectl-edit)",
    "Service db: deleted",
  ];
  assert.deepEqual(listFindings(report), findings);
  const web = report.objects.find(({ name }) => name === "web");
  const { managedFields } = (await t.kube.get("Deployment", "web")).metadata;
  const { time } = managedFields.find(({ manager }) => manager === "kubectl-edit");
  assert.deepEqual(web.fields.find(({ path }) => path.endsWith(".image")).managers, [{ name: "kubectl-edit", time }]);
  assert.match(web.health.details.join(), /ErrImagePull|ImagePullBackOff/);
  assertNoCanary(JSON.stringify(report));

  const { output: text } = await shell.run("evenkeel drift", 1, readOnly);
  assert.doesNotMatch(text, /Checked \d+ of/);
  assert.match(
    text,
    /By kubectl-edit at \d.*image: "web:1" => "unpullable".*^Unhealthy$.*^Drift only with --strict$/ms,
  );
  assertNoCanary(text);

  // The steps of the example workflow, after its installation of Evenkeel, which standalone-archive.test.ts covers.
  const [workflow] = parseYaml(readFileSync(join(ROOT, "examples/github-actions/drift.yml"), "utf8"), "");
  const getStep = (name) => workflow.jobs.drift.steps.find((step) => step.name === name);
  const [writeStep, checkStep] = [getStep("Write the kubeconfig"), getStep("Check for drift")];
  const runner = { ...workflow.jobs.drift.env, RUNNER_TEMP: t.directory, GITHUB_STEP_SUMMARY: "summary.md" };
  await shell.run(writeStep.run, 0, { ...runner, KUBECONFIG_CONTENT: readOnlyKubeconfig });
  await shell.run(checkStep.run, 1, {
    ...runner,
    KUBECONFIG: checkStep.env.KUBECONFIG.replace(/\$\{\{.*\}\}/, t.directory),
  });
  const markdown = readFileSync(join(t.directory, "summary.md"), "utf8");
  assert.match(markdown, /^### Drift$.*^\+ spec.template.spec.hostNetwork: true$.*^### Unhealthy$/ms);
  assertNoCanary(markdown);

  const requests = await getRequests();
  assert.deepEqual(new Set(requests.map(({ verb }) => verb)), new Set(["get", "list"]));
  assert.deepEqual(
    requests.filter(({ user, status }) => !user.includes("restricted") || status === 403),
    [],
  );
  assert.deepEqual(snapshotDirectory(backend, { times: true }), stateBefore);

  // A refresh records the edits in the state, and they still differ from the last update.
  await t.kube.patch(
    "Deployment",
    "web",
    [{ op: "replace", path: `${POD_SPEC}/containers/0/image`, value: "web:2" }],
    EDIT,
  );
  await t.kubectl("rollout", "status", "deployment", "web");
  await shell.run("evenkeel run -- pulumi refresh --skip-preview");
  const refreshed = await shell.json("evenkeel drift --json", 1, readOnly);
  const remaining = findings.filter((it) => it !== "ConfigMap deleted: deleted");
  assert.deepEqual(
    listFindings(refreshed),
    remaining.map((it) => it.replace("unpullable", "web:2")),
  );
  assertNoCanary(JSON.stringify(refreshed));

  // An update repairs the declared fields, and keeps the added ones.
  await shell.run("evenkeel run -- pulumi up --skip-preview");
  const repaired = await shell.json("evenkeel drift --strict --stack production --format json", 1);
  assert.deepEqual(
    listFindings(repaired),
    findings.filter((it) => /: (added|controller) /.test(it)),
  );

  await t.helm("upgrade", "db", "chart", "--set", `password=${CANARIES.overChartSecret},replicas=3`);
  const revised = await shell.json("evenkeel drift --json", 1, readOnly);
  assert.deepEqual(
    listFindings(revised).filter((it) => it.includes(" db: ")),
    [
      "Deployment db: declared spec.replicas: [secret] ()",
      "Deployment db: declared spec.template.metadata.annotations.checksum: [secret] ()",
      "Release db: revised",
      "Secret db: declared data.password: [secret] ()",
    ],
  );
  assertNoCanary(JSON.stringify(revised));
});

scenario("drift checks each provider's own cluster, and exits with code 2 if it cannot check an object", async (t) => {
  const shell = await Shell.open(t);
  const second = await t.startSecondCluster();
  const secondKubeconfig = buildKubeconfig(second.access);
  await shell.writeProject(() => {
    const createSettings = (name, provider) =>
      new k8s.core.v1.ConfigMap(name, { metadata: { name }, data: { CURRENCY: "EUR" } }, { provider });
    createSettings("local");
    createSettings("settings", new k8s.Provider("remote", { kubeconfig: secondKubeconfig }));
    createSettings("rendered", new k8s.Provider("files", { renderYamlToDirectory: join(t.directory, "out") }));
    new k8s.core.v1.Secret("login", { metadata: { name: "login" } });
    k8s.core.v1.Namespace.get("read", t.namespace);
  });
  await shell.createStack("dev");
  assert.match((await shell.run("evenkeel drift", 2)).output, /no resource on a Kubernetes cluster/);
  await shell.run("evenkeel run -- pulumi up --skip-preview");
  await new KubeClient(second.access).patch("ConfigMap", "settings", { data: { CURRENCY: "USD" } }, EDIT);
  const remoteFinding = 'ConfigMap settings: declared data.CURRENCY: "EUR" => "USD" (kubectl-edit)';

  // The ambient kubeconfig selects the wrong cluster, on which the default provider's objects do not exist.
  const mismatched = await shell.json("evenkeel drift --json", 2, {
    KUBECONFIG: t.writeFile("second.json", secondKubeconfig),
  });
  assert.deepEqual(listFindings(mismatched), [
    "ConfigMap local: ClusterMismatch",
    remoteFinding,
    "Secret login: ClusterMismatch",
  ]);
  assert.deepEqual(mismatched.summary, { total: 3, drifted: 1, unhealthy: 0, unchecked: 2, rendered: 1 });

  const rules = [{ apiGroups: [""], resources: ["configmaps"], verbs: ["get"] }];
  t.writeFile("restricted.json", await t.createRestrictedKubeconfig({ rules }));
  const restricted = await shell.json("evenkeel drift --json --kubeconfig restricted.json", 2);
  assert.deepEqual(listFindings(restricted), ["ConfigMap settings: Forbidden", "Secret login: Forbidden"]);

  await t.kube.delete("Secret", "login");
  await t.kube.create({ apiVersion: "v1", kind: "Secret", metadata: { name: "login" } });
  assert.deepEqual(listFindings(await shell.json(`cd / && evenkeel drift --json --cwd "${t.directory}" -s dev`, 1)), [
    remoteFinding,
    "Secret login: recreated",
  ]);
  const runInTerminal = `"${await resolveTool(python)}" -c "import pty, sys; pty.spawn(sys.argv[1:])"`;
  const { stdout } = await shell.run(`${runInTerminal} evenkeel drift < /dev/null`);
  assert.match(stdout, /Reading the stack's state.*Checked 3 of 3 resources.*Stack dev, 3 objects: 2 drifted/s);
  assert.match((await shell.json("evenkeel drift --format json --stack missing", 2)).error, /no stack named 'missing'/);
});

scenario("drift does not pass a Release whose last revision failed, until an update completes it", async (t) => {
  const shell = await Shell.open(t);
  t.writeFile("chart/Chart.yaml", "apiVersion: v2\nname: db\nversion: 1.0.0\n");
  const pod =
    "apiVersion: v1\nkind: Pod\nmetadata: { name: db }\nspec: { containers: [{ name: db, image: unpullable }] }\n";
  t.writeFile("chart/templates/pod.yaml", pod);
  let options = { timeout: 1, skipAwait: false };
  await shell.writeProject(
    () => void new k8s.helm.v3.Release("db", { name: "db", chart: join(t.directory, "chart"), ...options }),
  );
  await shell.createStack("dev");
  await shell.run("! evenkeel run -- pulumi up --skip-preview");
  assert.match(
    (await shell.run("evenkeel drift", 2)).stdout,
    /Release \w+\/db\n.*revision 1 is failed.*\n.*`pulumi up`/,
  );

  options = { timeout: 300, skipAwait: true };
  await shell.run("evenkeel run -- pulumi up --skip-preview");
  // An unhealthy object is listed, and does not fail the check.
  const { summary } = await shell.json("evenkeel drift --json");
  assert.deepEqual(summary, { total: 2, drifted: 0, unhealthy: 1, unchecked: 0, rendered: 0 });
});
