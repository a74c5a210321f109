import assert from "node:assert/strict";
import { readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import * as k8s from "@pulumi/kubernetes";
import { dump } from "js-yaml";
import { writeChart } from "../support/chart-files.ts";
import { assertChanges, buildCrd, buildKubeconfig, KubeClient, type Scenario, scenario } from "../support/index.ts";
import { buildObjectSchema, STRING_SCHEMA } from "../support/programs.ts";
import {
  buildDeploymentTemplate,
  buildHookJobTemplate,
  buildWebChart,
  declareRelease,
  getRevisionStatuses,
  writeLocalChart,
} from "../support/releases.ts";

const UPDATED = ["update Release web"];
const KUBECTL_EDIT = { manager: "kubectl-edit" };

const buildWidget = (t: Scenario, spec: object) => ({
  apiVersion: `${t.group}/v1`,
  kind: "Widget",
  metadata: { name: "w" },
  spec,
});

for (const helm of [3, 4] as const) {
  scenario(`a refresh detects drift in a release's objects, with Helm ${helm}`, { helm }, async (t) => {
    const stack = t.createStack();
    const chart = writeLocalChart(
      t,
      buildWebChart({
        "crds/widget.yaml": buildCrd(
          t.group,
          "Widget",
          buildObjectSchema({
            size: STRING_SCHEMA,
            parts: {
              type: "array",
              items: buildObjectSchema({ name: STRING_SCHEMA, count: { type: "integer", default: 1 } }),
            },
          }),
        ),
        "templates/widget.yaml": buildWidget(t, { size: "S", parts: [{ name: "lid" }] }),
        "templates/deployment.yaml": buildDeploymentTemplate(
          "null",
          'resources: { limits: { memory: 2048Mi, cpu: 0.5 } }\n          env: [{ name: A, value: "" }, { name: B, value: b }]',
        ),
        "templates/secret.yaml": {
          apiVersion: "v1",
          kind: "Secret",
          metadata: { name: "login" },
          stringData: { user: "shop-user" },
        },
        "templates/service.yaml": {
          apiVersion: "v1",
          kind: "Service",
          metadata: { name: "web" },
          spec: { clusterIP: "", ports: [{ port: 80 }] },
        },
      }),
    );
    const program = () => void declareRelease({ chart });
    await stack.up(program);
    await t.kube.patch("Deployment", "web", { spec: { replicas: 2 } }, { manager: "autoscaler" });
    const unchanged = await stack.assertNoChangesInPreview(program, { refresh: true });
    assert.match(unchanged.messages, /spec.replicas is managed by autoscaler/);

    await t.kube.delete("Service", "web");
    await t.kube.patch("ConfigMap", "web-settings", { data: { level: "trace", extra: "mine" } }, KUBECTL_EDIT);
    await t.kube.patch("Secret", "login", { data: { user: null } }, KUBECTL_EDIT);
    await t.kube.patch(`${t.group}/v1/Widget`, "w", { spec: { size: "XL" } }, KUBECTL_EDIT);
    const refreshed = await stack.refresh();
    assertChanges(refreshed, UPDATED);
    assert.match(refreshed.messages, /Service \S+ has been deleted/);
    assert.match(refreshed.messages, /web-settings was changed by kubectl-edit: data.level\./);
    assert.match(refreshed.messages, /data.extra was added by kubectl-edit, and is kept/);
    assert.match(refreshed.messages, /Secret \S+ was changed: data/);
    assert.match(refreshed.messages, /Widget \S+ was changed by kubectl-edit: spec.size\./);

    const preview = await stack.preview(program);
    assertChanges(preview, UPDATED);
    assert.match(preview.messages, /\+ Service \S+\n[^~]*it is not in the cluster/);
    assert.match(preview.messages, /~ ConfigMap \S+\n\s+repairs drift: data.level/);
    await stack.up(program);
    await t.kube.get("Service", "web");
    assert.deepEqual((await t.kube.get("ConfigMap", "web-settings")).data, { level: "info", extra: "mine" });
    assert.equal((await t.kube.get("Secret", "login")).data.user, btoa("shop-user"));
    assert.equal((await t.kube.get(`${t.group}/v1/Widget`, "w")).spec.size, "S");
    await stack.assertNoChangesInPreview(program, { refresh: true });
  });
}

scenario("a refresh detects a manual rollback, upgrade and uninstall", async (t) => {
  const stack = t.createStack();
  const chart = writeLocalChart(t, buildWebChart());
  const program = () => void declareRelease({ chart, values: { image: "app:1" } });
  const getLevel = async () => (await t.kube.get("ConfigMap", "web-settings")).data.level;
  await stack.up(program);
  writeChart(chart, { "values.yaml": "level: debug" });
  await stack.up(program);

  await t.helm("rollback", "web", "1");
  const restored = await stack.up(program, { refresh: true });
  assert.deepEqual([restored.drift, restored.changes], [UPDATED, UPDATED]);
  assert.match(restored.messages, /revision 3 \(Rollback to 1\) is not the one that this stack deployed/);
  assert.equal(await getLevel(), "debug");

  await t.helm("upgrade", "web", chart, "--reuse-values", "--set=token=manual-token");
  const refreshed = await stack.refresh();
  assert.ok(!(refreshed.output + stack.readStateText()).includes("manual-token"));
  assert.equal((await stack.up(program)).getStep("web").diff["values.token"], "delete");
  assert.deepEqual(JSON.parse(await t.helm("get", "values", "web", "--output=json")), { image: "app:1" });

  await t.helm("upgrade", "web", chart, "--reuse-values");
  await stack.assertNoChangesInPreview(program, { refresh: true });

  await t.helm("uninstall", "web", "--keep-history");
  assertChanges(await stack.up(program, { refresh: true }), ["create Release web"]);
  await t.helm("uninstall", "web");
  await stack.destroy();
});

scenario("on another cluster, a release is not treated as deleted, and no release is uninstalled", async (t) => {
  const stack = t.createStack();
  const chart = writeLocalChart(t, buildWebChart());
  await stack.up(() => void declareRelease({ chart }));
  const otherCluster = await t.startSecondCluster();
  await new KubeClient(otherCluster.access).create({
    apiVersion: "v1",
    kind: "Namespace",
    metadata: { name: t.namespace },
  });
  const env = { KUBECONFIG: t.writeFile("other", buildKubeconfig(otherCluster.access, { namespace: t.namespace })) };

  assert.match((await stack.refresh({ env, expectFailure: true })).messages, /Release \S+: .*\[ClusterMismatch\]/);
  await t.helm("install", "web", chart, `--kubeconfig=${env.KUBECONFIG}`);
  assert.match((await stack.destroy({ env, expectFailure: true })).messages, /\[ClusterMismatch\]/);
  assert.match(await t.helm("list", `--kubeconfig=${env.KUBECONFIG}`), /web.*deployed/);

  await otherCluster.stop();
  await stack.destroy({ env, expectFailure: true });
  const destroyed = await stack.destroy({ env: { ...env, PULUMI_K8S_DELETE_UNREACHABLE: "true" } });
  assert.match(destroyed.messages, /is removed from the state/);
  assert.deepEqual(await getRevisionStatuses(t), ["deployed"]);
});

for (const helm of [3, 4] as const) {
  scenario(
    `a release's CRDs validate dependents, and warn if they cannot be upgraded, with Helm ${helm}`,
    { helm },
    async (t) => {
      const stack = t.createStack();
      const chart = writeLocalChart(
        t,
        buildWebChart({
          "crds/widget.yaml": dump(buildCrd(t.group, "Widget", buildObjectSchema({ size: STRING_SCHEMA }))),
        }),
      );
      const misspelled = { ...buildWidget(t, { sise: "S" }), metadata: { name: "mine" } };
      const invalidProgram = () =>
        void new k8s.yaml.v2.ConfigGroup("more", { objs: [misspelled] }, { dependsOn: declareRelease({ chart }) });
      assert.match((await stack.preview(invalidProgram, { expectFailure: true })).messages, /Did you mean spec\.size/);
      const file = t.writeFile(
        "widget.yaml",
        JSON.stringify({ ...buildWidget(t, { size: "S" }), metadata: { name: "mine" } }),
      );
      const program = () => void new k8s.yaml.v2.ConfigFile("more", { file }, { dependsOn: declareRelease({ chart }) });
      const created = ["create ConfigFile more", "create Release web", `create Widget more:${t.namespace}/mine`];
      assertChanges(await stack.preview(program), created);
      assertChanges(await stack.up(program), created);
      await stack.assertNoChangesInPreview(program);

      writeChart(chart, {
        "crds/widget.yaml": buildCrd(
          t.group,
          "Widget",
          buildObjectSchema({ size: STRING_SCHEMA, colour: STRING_SCHEMA }),
        ),
        "templates/widget.yaml": buildWidget(t, { colour: "red" }),
      });
      const manualEdit = {
        spec: buildCrd(t.group, "Widget", buildObjectSchema({ size: { type: "string", minLength: 1 } })).spec,
      };
      await t.kube.patch(
        "apiextensions.k8s.io/v1/CustomResourceDefinition",
        `widgets.${t.group}`,
        manualEdit,
        KUBECTL_EDIT,
      );
      const outdated = new RegExp(`CRD widgets.${t.group} is older.*\n.*lacks spec.colour`);
      assert.match((await stack.preview(program)).messages, outdated);
      const { messages } = await stack.up(program);
      assert.match(messages, outdated);
      assert.match(messages, /Widget \S+: unknown field "spec.colour" \[ServerWarning\]/);
    },
  );
}

for (const hasCluster of [true, false]) {
  scenario(`render mode writes a release as files, ${hasCluster ? "with" : "without"} a cluster`, async (t) => {
    const directory = join(t.directory, "rendered");
    const stack = t.createStack({
      config: { "kubernetes:renderYamlToDirectory": directory },
      env: hasCluster ? {} : { KUBECONFIG: undefined },
    });
    const chart = writeLocalChart(
      t,
      buildWebChart({
        "crds/widget.yaml": buildCrd(t.group, "Widget"),
        "templates/migrate.yaml": buildHookJobTemplate("migrate", "pre-install"),
        "templates/test.yaml": buildHookJobTemplate("test", "test"),
        "templates/secret.yaml":
          "apiVersion: v1\nkind: Secret\nmetadata: { name: login }\nstringData: { password: {{ randAlphaNum 20 | quote }} }",
      }),
    );
    const program = (image: string) => () => void declareRelease({ chart, namespace: "shop", values: { image } });
    const listFiles = () => readdirSync(join(directory, "1-manifest")).sort();
    const [deployment, secret] = ["apps_v1-deployment-shop-web.yaml", "v1-secret-shop-login.yaml"].map((name) =>
      join(directory, "1-manifest", name),
    );

    assert.deepEqual((await stack.up(program("app:1"))).writes, []);
    const names = [
      "apps_v1-deployment-shop-web",
      "batch_v1-job-shop-web-migrate",
      "v1-configmap-shop-web-settings",
      "v1-secret-shop-login",
    ];
    assert.deepEqual(
      listFiles(),
      names.map((name) => `${name}.yaml`),
    );
    assert.equal(readdirSync(join(directory, "0-crd")).length, 1);
    const password = readFileSync(secret, "utf8");
    await stack.assertNoChangesInPreview(program("app:1"), { refresh: true });

    rmSync(join(chart, "templates/settings.yaml"));
    const preview = await stack.preview(program("app:2"));
    assert.match(preview.messages, /1 object to change, 1 to delete/);
    await stack.up(program("app:2"));
    const written = readFileSync(deployment, "utf8");
    assert.match(written, /image: app:2/);
    assert.deepEqual([listFiles().length, readFileSync(secret, "utf8")], [3, password]);

    writeFileSync(deployment, "edited: [");
    assertChanges(await stack.up(program("app:2"), { refresh: true }), UPDATED);
    assert.equal(readFileSync(deployment, "utf8"), written);

    await stack.destroy();
    assert.deepEqual([listFiles(), readdirSync(join(directory, "0-crd"))], [[], []]);
  });
}
