import assert from "node:assert/strict";
import { hash } from "node:crypto";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import * as k8s from "@pulumi/kubernetes";
import * as pulumi from "@pulumi/pulumi";
import { parseYaml } from "../../src/yaml/read.ts";
import { buildChartSpec, buildConfigMapTemplate } from "../support/chart-files.ts";
import { ROOT, Shell } from "../support/command.ts";
import { buildCrd, scenario } from "../support/index.ts";
import { readCodeBlock } from "../support/manual.ts";
import { assertValidReport, getReportedObject, listReportedObjects } from "../support/preview-report.ts";
import { buildObjectSchema, declareConfigMap, declareDeployment, STRING_SCHEMA } from "../support/programs.ts";
import { buildConfigMap, buildDeployment, buildPvc, writeObjectsChart } from "../support/release-objects.ts";
import { buildDeploymentTemplate, buildHookJobTemplate, declareRelease, writeLocalChart } from "../support/releases.ts";
import {
  buildClaimTemplates,
  buildWorkload,
  createBoundPvc,
  createStorageClass,
  declareObject,
} from "../support/workloads.ts";

const UP = "evenkeel run -- pulumi up --skip-preview";
const withAnnotations = (object, annotations) => ({ ...object, metadata: { ...object.metadata, annotations } });
const UNBOUND_PVC = { "pulumi.com/skipAwait": "true" };

function buildRole(resources: string[]) {
  const rules = [{ apiGroups: [""], resources, verbs: ["get"] }];
  return { apiVersion: "rbac.authorization.k8s.io/v1", kind: "Role", metadata: { name: "reader" }, rules };
}

scenario(
  "preview reports the impact on plain resources, components and Releases, as the update makes it",
  async (t) => {
    const shell = await Shell.open(t);
    const objectsChart = writeObjectsChart(t);
    const [oldChart, newChart] = ["1.0.0", "2.0.0"].map((version, index) => {
      const fields = index === 0 ? { size: STRING_SCHEMA } : { size: STRING_SCHEMA, color: STRING_SCHEMA };
      const files = {
        "crds/widgets.yaml": buildCrd(t.group, "Widget", buildObjectSchema(fields)),
        "templates/deployment.yaml": buildDeploymentTemplate(),
        "templates/migrate.yaml": buildHookJobTemplate("migrate", "pre-upgrade"),
        "templates/role.yaml": buildRole(index === 0 ? ["pods"] : ["pods", "secrets"]),
        ...(index === 0 && { "templates/pruned.yaml": buildConfigMap("pruned") }),
      };
      return writeLocalChart(t, buildChartSpec(files, { version }), version);
    });
    const childChart = writeLocalChart(
      t,
      buildChartSpec({
        "templates/settings.yaml": buildConfigMapTemplate("settings", { level: ".Values.level" }),
        "templates/notify.yaml": buildHookJobTemplate("notify", "post-upgrade"),
      }),
      "child",
    );
    const crdChart = writeLocalChart(
      t,
      buildChartSpec({
        "crds/gadgets.yaml": buildCrd(t.group, "Gadget"),
        "templates/adopted.yaml": buildConfigMap("adopted"),
      }),
      "crd",
    );
    const className = await createStorageClass(t, true);
    await createBoundPvc(t.kube, "data-db-0", className);
    let isEdited = false;
    await shell.writeProject(() => {
      declareRelease({
        chart: isEdited ? newChart : oldChart,
        values: { replicas: 2, image: isEdited ? "app:2" : "app:1" },
      });
      new k8s.helm.v4.Chart("child", {
        chart: childChart,
        values: { level: isEdited ? "debug" : "info" },
        includeHooks: true,
      });
      declareDeployment("api", { image: isEdited ? "api:2" : "api:1" });
      declareConfigMap("frozen", { immutable: true, data: { edited: String(isEdited) } });
      declareConfigMap("forced", { data: { edited: String(isEdited) } }, { replaceOnChanges: ["data"] });
      declareConfigMap("unchanged");
      const flags = declareConfigMap("flags", { data: { EDITED: String(isEdited) } });
      declareDeployment("worker", { envFrom: [{ configMapRef: { name: "flags" } }] }, {}, { dependsOn: flags });
      declareObject(buildWorkload("StatefulSet", "db", {}, buildClaimTemplates(isEdited ? "2Gi" : "1Gi", className)));
      const reinstalled = {
        chart: objectsChart,
        description: String(isEdited),
        values: { objects: [buildPvc("cache")] },
      };
      declareRelease(reinstalled, { replaceOnChanges: ["description"], deleteBeforeReplace: true }, "reinstalled");
      if (isEdited) declareRelease({ chart: crdChart, takeOwnership: true }, {}, "successor");
      else new k8s.helm.v4.Chart("successor", { chart: crdChart });
      if (isEdited) {
        const added = declareConfigMap("added");
        declareConfigMap("dependent", { data: { uid: added.metadata.uid } });
        const provider = new k8s.Provider("upsert", { upsertExistingObjects: true });
        new k8s.core.v1.PersistentVolumeClaim("moved", withAnnotations(buildPvc("moved"), UNBOUND_PVC), { provider });
        return;
      }
      new k8s.core.v1.PersistentVolumeClaim("data", withAnnotations(buildPvc("data"), UNBOUND_PVC));
      declareConfigMap("retained", {}, { retainOnDelete: true });
      declareConfigMap("gone");
      const kept = withAnnotations(buildConfigMap("kept"), { "helm.sh/resource-policy": "keep" });
      declareRelease({ chart: objectsChart, values: { objects: [buildPvc("moved")] } }, {}, "previous");
      const hook = withAnnotations(buildConfigMap("cleanup"), { "helm.sh/hook": "pre-delete" });
      declareRelease({ chart: objectsChart, values: { objects: [buildPvc("logs"), kept, hook] } }, {}, "removed");
    });
    await shell.createStack("production");
    await shell.run(UP);
    await t.kubectl("delete", "configmap", "gone");
    await t.kubectl("scale", "deployment", "api", "--replicas=3");
    await t.kube.waitFor("Deployment", "api", ({ status }) => status.replicas === 3);

    isEdited = true;
    const getRequests = t.recordRequests();
    const report = assertValidReport(await shell.json("evenkeel preview --format json --fail-on data-loss,replace", 1));
    assert.deepEqual(
      (await getRequests()).filter(({ verb, dryRun }) => !/get|list|watch/.test(verb) && !dryRun),
      [],
    );
    assert.deepEqual(listReportedObjects(report), [
      "create ConfigMap added",
      "create ConfigMap dependent: unconfirmed",
      "delete ConfigMap pruned: delete",
      "delete PersistentVolumeClaim data: data-loss, delete",
      "delete PersistentVolumeClaim logs: data-loss, delete",
      "replace ConfigMap forced: replace",
      "replace ConfigMap frozen: replace",
      "replace PersistentVolumeClaim cache: data-loss, replace, unconfirmed",
      "retain ConfigMap kept",
      "retain ConfigMap retained",
      `retain CustomResourceDefinition gadgets.${t.group}`,
      "run ConfigMap cleanup: hook",
      "run Job child-notify: hook",
      "run Job web-migrate: hook",
      "update ConfigMap adopted",
      "update ConfigMap child-settings",
      "update ConfigMap flags",
      `update CustomResourceDefinition widgets.${t.group}`,
      "update Deployment api: image, restart",
      "update Deployment web: image, restart",
      "update Deployment worker: restart",
      "update PersistentVolumeClaim moved",
      "update Role reader: rbac",
      "update StatefulSet db",
    ]);
    assert.deepEqual([report.stack, report.complete, report.failedOn], ["production", true, ["data-loss", "replace"]]);
    const web = getReportedObject(report, "web");
    assert.deepEqual([web.namespace, web.owner.type], [t.namespace, "kubernetes:helm.sh/v3:Release"]);
    assert.deepEqual(web.changes, [
      { path: "spec.template.spec.containers[0].image", action: "update", before: "app:1", after: "app:2" },
    ]);
    assert.deepEqual(getReportedObject(report, "api").impact, [
      { type: "image", container: "app", before: "api:1", after: "api:2" },
      { type: "restart", reason: "its Pod template changes", podCount: 3 },
    ]);
    assert.match(getReportedObject(report, "worker").impact[0].reason, /ConfigMap \S+flags/);
    assert.match(getReportedObject(report, "db").notes[0], /from 1Gi to 2Gi/);
    assert.equal(getReportedObject(report, "child-settings").owner.component.name, "child");
    assert.deepEqual(getReportedObject(report, `widgets.${t.group}`).crd.addedFields, ["v1 spec.color"]);
    assert.deepEqual(getReportedObject(report, "moved").notes, ["passes from the resource previous to moved"]);
    assert.deepEqual(getReportedObject(report, "dependent").changes.at(-1), {
      path: "data.uid",
      action: "add",
      unknown: true,
    });
    assert.deepEqual(report.resources.find(({ name }) => name === "web").chart, {
      name: "web",
      before: "1.0.0",
      after: "2.0.0",
    });

    const getUids = async () => {
      const kinds = "configmaps,persistentvolumeclaims,deployments,roles";
      const { items } = JSON.parse(await t.kubectl("get", kinds, "-o", "json"));
      return new Map(
        items.map(({ kind, metadata }) => [
          `${kind} ${metadata.name}`,
          metadata.deletionTimestamp ? undefined : metadata.uid,
        ]),
      );
    };
    const oldUids = await getUids();
    await shell.run(UP);
    const newUids = await getUids();
    const listByActions = (...actions) =>
      report.objects.flatMap(({ action, kind, name }) => (actions.includes(action) ? `${kind} ${name}` : [])).sort();
    const removedObjects = [...oldUids.keys()].filter((key) => newUids.get(key) !== oldUids.get(key));
    assert.deepEqual(removedObjects.sort(), listByActions("delete", "replace"));
    assert.equal((await shell.run("evenkeel preview")).stdout, "No Kubernetes object changes.\n");
  },
);

scenario("the example workflow comments on a pull request, and a terminal shows progress", async (t) => {
  const shell = await Shell.open(t);
  const chart = writeObjectsChart(t);
  let [isEdited, port] = [false, 8080];
  await shell.writeProject(() => {
    const deployment = buildDeployment("web", {
      image: `shop/web:${isEdited ? "1.5" : "1.4"}`,
      ports: [{ containerPort: port }],
    });
    const objects = [deployment, buildRole(isEdited ? ["pods", "secrets"] : ["pods"])];
    declareRelease({ chart, values: { objects } });
    if (!isEdited) new k8s.core.v1.PersistentVolumeClaim("uploads", withAnnotations(buildPvc("uploads"), UNBOUND_PVC));
  });
  await shell.createStack("production");
  await shell.run(UP);
  isEdited = true;

  const [workflow] = parseYaml(readFileSync(join(ROOT, "examples/github-actions/preview.yml"), "utf8"), "");
  const getStep = (name: string) => workflow.jobs.preview.steps.find((step) => step.name === name);
  t.writeFile("../shell/gh", '#!/bin/sh\necho "$1 $2 $3 $4 $5 $6"\ncat "$7"\n', 0o755);
  const runner = { ...workflow.jobs.preview.env, RUNNER_TEMP: t.directory, PULL_REQUEST_URL: "URL" };
  assert.match((await shell.run(getStep("Comment").run, 0, runner)).stdout, /The preview did not run/);
  await shell.run(getStep("Write the kubeconfig").run, 0, { ...runner, KUBECONFIG_CONTENT: t.buildKubeconfig() });
  const kubeconfig = getStep("Preview").env.KUBECONFIG.replace(/\$\{\{.*\}\}/, t.directory);
  await shell.run(getStep("Preview").run, 1, { ...runner, KUBECONFIG: kubeconfig });
  const { stdout: comment } = await shell.run(getStep("Comment").run, 0, runner);
  assert.match(comment, /^pr comment URL --edit-last --create-if-none --body-file\n### Preview of `production`/);
  const example = /^> ### Preview of.*?\n\n/ms.exec(readFileSync(join(ROOT, "README.md"), "utf8"))[0];
  assert.ok(
    comment
      .replaceAll(t.namespace, "shop")
      .replace("> [!CAUTION]\n", "")
      .includes(example.replace(/^> ?/gm, "").trim()),
    comment,
  );

  const script = 'import os, pty; exit(os.waitstatus_to_exitcode(pty.spawn(["evenkeel", "preview"])))';
  const env = { PATH: `${shell.env.PATH}:${process.env.PATH}`, NO_COLOR: "1", TERM: "xterm" };
  const { stdout: screen } = await shell.run(`python3 -c '${script}' < /dev/null`, 0, env);
  assert.match(screen, /Previewing the stack: 2 resources.*Checking 1 deletion/s);
  const text = screen.slice(screen.lastIndexOf("\x1b[0K") + 4).replaceAll("\r", "");
  assert.equal(text.replaceAll(t.namespace, "shop"), readCodeBlock("docs/review.md", "Text", "text"));

  port = 99_999;
  const { stdout: failure } = await shell.run("evenkeel preview --format markdown --stack production", 2);
  assert.match(failure, /The preview failed.*```text\nweb: .*containerPort/s);
  assert.doesNotMatch(failure, /No data loss|No Kubernetes object changes/i);
  assert.match((await shell.run("evenkeel preview --fail-on deletion", 2)).output, /"deletion" is none of data-loss/);
  assert.match((await shell.run("evenkeel preview --json --format text", 2)).output, /--json cannot be used with/);
});

scenario("no format of preview has a secret, its length or its hash", async (t) => {
  const shell = await Shell.open(t);
  const secretTemplate = `apiVersion: v1
kind: Secret
metadata: { name: "{{ .Release.Name }}-login" }
stringData: { password: {{ .Values.password | quote }} }`;
  const chart = writeLocalChart(
    t,
    buildChartSpec({
      "templates/secret.yaml": secretTemplate,
      "templates/settings.yaml": buildConfigMapTemplate("settings", {
        url: 'printf "pg://user:%s@db" .Values.password',
        encoded: ".Values.password | b64enc",
        digest: ".Values.password | sha256sum",
        size: "len .Values.password",
        script: 'printf "login\\n%s\\nlogout" .Values.password',
      }),
      "templates/deployment.yaml": buildDeploymentTemplate('{ checksum/secret: "{{ .Values.password | sha256sum }}" }'),
    }),
  );
  const checksumChart = writeLocalChart(
    t,
    buildChartSpec({
      "templates/secret.yaml": secretTemplate,
      "templates/deployment.yaml": buildDeploymentTemplate('{ checksum/secret: "{{ .Values.password | sha256sum }}" }'),
    }),
    "checksum",
  );
  // The lengths are numbers that occur nowhere else in a report.
  const passwords = [7919, 7927].map((length, index) => `goldfinch-${index}-`.padEnd(length, "x"));
  let revision = 0;
  await shell.writeProject(() => {
    const canary = (location: string) => pulumi.secret(`goldfinch-${location}-${revision}`);
    const values = { password: pulumi.secret(passwords[revision]), image: canary("image") };
    declareRelease({ chart, values });
    new k8s.helm.v4.Chart("child", { chart, values });
    // A Secret's data is masked, with its checksum, even if the program does not mark it.
    declareRelease({ chart: checksumChart, values: { password: passwords[revision] } }, {}, "unmarked");
    declareRelease({ chart, values }, {}, `release-${revision}`);
    new k8s.core.v1.Secret("login", { metadata: { name: "login" }, stringData: { password: `goldfinch-${revision}` } });
    declareConfigMap("map", { data: pulumi.secret({ [`goldfinch-key-${revision}`]: "a" }) });
    declareConfigMap(`renamed-${revision}`, { data: { token: canary("token"), pin: pulumi.secret(`${revision}71`) } });
    declareDeployment("api", { image: canary("image"), env: [{ name: "TOKEN", value: canary("env") }] });
    const subjects = [{ kind: "User", name: canary("user") }];
    const roleRef = { apiGroup: "rbac.authorization.k8s.io", kind: "Role", name: "reader" };
    new k8s.rbac.v1.RoleBinding("binding", { metadata: { name: "binding" }, subjects, roleRef });
    const patch = { metadata: { name: "default", annotations: { [`note-${revision}`]: canary("patch") } } };
    new k8s.core.v1.ServiceAccountPatch(`patch-${revision}`, patch);
  });
  await shell.createStack("production");
  await shell.run(UP);

  revision = 1;
  const canaries = [
    ...["", " ", "  "].map((pad) => btoa(`${pad}goldfinch`).slice(pad ? 4 : 0, -4)),
    ...passwords.flatMap((password) => [`\\b${password.length}\\b`, hash("sha256", password).slice(0, 12)]),
    "goldfinch|xxxxxxxx|eHh4eHh4|\\b[01]71\\b",
  ];
  const leakPattern = new RegExp(`.{0,80}(?:${canaries.join("|")}).{0,40}`, "gi");
  for (const format of ["text", "markdown", "json"]) {
    const { stdout, output } = await shell.run(`evenkeel preview --format ${format} --show-secrets`);
    assert.deepEqual(output.match(leakPattern), null);
    assert.match(stdout, /data\.password.*checksum\/secret|checksum\/secret.*data\.password/s);
    if (format === "json") assertValidReport(JSON.parse(stdout));
  }
});
