import assert from "node:assert/strict";
import { renameSync } from "node:fs";
import { join } from "node:path";
import * as k8s from "@pulumi/kubernetes";
import * as pulumi from "@pulumi/pulumi";
import { buildConfigMapTemplate, writeChart } from "../support/chart-files.ts";
import { startChartRegistry, startChartRepository } from "../support/chart-servers.ts";
import { assertChanges, scenario } from "../support/index.ts";
import { declareConfigMap, snapshotUids } from "../support/programs.ts";
import {
  buildHookJobTemplate,
  buildWebChart,
  declareRelease,
  getRevisionStatuses,
  recordHelmCalls,
  writeLocalChart,
} from "../support/releases.ts";

const UPDATED = ["update Release web"];

for (const helm of [3, 4] as const) {
  scenario(`a local chart is installed, upgraded and uninstalled, with Helm ${helm}`, { helm }, async (t) => {
    const helmCalls = recordHelmCalls(t);
    const stack = t.createStack({ env: helmCalls.env });
    await t.kube.create({ apiVersion: "v1", kind: "ConfigMap", metadata: { name: "found" }, data: { by: "lookup" } });
    const buildTemplate = (extraValues = {}) =>
      buildConfigMapTemplate("rendered", {
        seen: '(lookup "v1" "ConfigMap" .Release.Namespace "found").data.by',
        labels: "keys .Values.labels | sortAlpha | toJson",
        revision: ".Release.Revision",
        ...extraValues,
      });
    let chart = writeLocalChart(
      t,
      buildWebChart({
        "values.yaml": "level: info\nlabels: { team: shop, tier: front }\n",
        "templates/rendered.yaml": buildTemplate(),
        "templates/migrate.yaml": buildHookJobTemplate("migrate", "pre-install,pre-upgrade"),
        "templates/test.yaml": buildHookJobTemplate("test", "test"),
      }),
    );
    let args: object = { values: { labels: { tier: null } }, description: "first" };
    const program = () => {
      const { status, resourceNames } = declareRelease({ chart, skipAwait: false, ...args });
      return { status, resourceNames };
    };
    const getData = async () => (await t.kube.get("ConfigMap", "web-rendered")).data;

    const preview = await stack.preview(program);
    assert.deepEqual(preview.writes, []);
    assert.match(preview.messages, /install as revision 1, 3 objects to create/);
    assert.match(preview.messages, /\+ ConfigMap \S+\/web-rendered\n(.*\n)*? +\+ data.seen: "lookup"/);
    assert.match(preview.messages, /runs the pre-install hook Job web-migrate/);
    assert.doesNotMatch(preview.messages, /web-test/);

    const { outputs } = await stack.up(program);
    assert.deepEqual(outputs, {
      status: {
        name: "web",
        namespace: t.namespace,
        revision: 1,
        status: "deployed",
        chart: "web",
        version: "1.0.0",
        appVersion: "",
      },
      resourceNames: { "ConfigMap/v1": ["web-rendered", "web-settings"], "Deployment.apps/apps/v1": ["web"] },
    });
    assert.deepEqual(await getData(), { seen: "lookup", labels: '["team"]', revision: "1" });
    assert.equal((await t.kube.get("Deployment", "web")).status.readyReplicas, 1);
    assert.equal((await t.kube.get("Job", "web-migrate")).status.succeeded, 1);
    assert.match(await t.helm("history", "web"), /deployed.*first/);

    helmCalls.take();
    assert.deepEqual((await stack.assertNoChangesInPreview(program)).requests, []);
    await stack.assertNoChangesInPreview(program, { refresh: true });
    assert.deepEqual(helmCalls.take(), []);

    renameSync(chart, join(t.directory, "moved"));
    chart = writeChart(join(t.directory, "moved"), {
      "README.md": "Nothing reads this.",
      "Chart.lock": "digest: new",
    });
    await stack.assertNoChanges(program);

    writeChart(chart, {
      "templates/rendered.yaml": buildTemplate({ added: '"yes"' }),
      "templates/settings.yaml": "",
    });
    const changePreview = await stack.preview(program);
    assertChanges(changePreview, UPDATED);
    assert.deepEqual(changePreview.getStep("web").diff, { checksum: "update" });
    assert.match(changePreview.messages, /upgrade as revision 2, 1 object to change, 1 to delete/);
    assert.match(
      changePreview.messages,
      /~ data.revision: "1" => "2"\n +\+ data.added: "yes"\n +- ConfigMap \S+\/web-settings/,
    );
    assert.match(changePreview.messages, /runs the pre-upgrade hook Job web-migrate/);

    args = { disableWebhooks: true, maxHistory: 1 };
    const assertSameHookUid = await snapshotUids(t, "Job web-migrate");
    assertChanges(await stack.up(program), UPDATED);
    assert.deepEqual(await getData(), { seen: "lookup", labels: '["team","tier"]', revision: "2", added: "yes" });
    await assertSameHookUid();

    args = { ...args, timeout: 77 };
    const stateOnlyUpdate = await stack.up(program);
    assertChanges(stateOnlyUpdate, UPDATED);
    assert.deepEqual(stateOnlyUpdate.writes, []);
    assert.equal(stack.getResource("web").outputs.timeout, 77);
    await stack.assertNoChangesInPreview(program, { refresh: true });

    await stack.destroy();
    assert.deepEqual(await getRevisionStatuses(t), []);
    assert.equal(await t.kube.find("Deployment", "web"), undefined);
  });
}

scenario("an unchanged pinned chart from an added repository needs no helm process and no download", async (t) => {
  const helmCalls = recordHelmCalls(t);
  const stack = t.createStack({ env: helmCalls.env });
  const repository = await startChartRepository(t);
  repository.publish(buildWebChart());
  await t.helm("repo", "add", "shop", repository.url);
  const namespace = t.getUniqueName("created");
  const program = (version: string) => () => {
    declareRelease({ chart: "shop/web", version, namespace, createNamespace: true });
    declareRelease({ chart: "web", version, repositoryOpts: { repo: repository.url }, name: undefined }, {}, "auto");
  };
  await stack.up(program("1.0.0"));
  assert.match(stack.getResource("auto").outputs.name, /^auto-[0-9a-f]{8}$/);

  helmCalls.take();
  repository.requests.length = 0;
  await stack.assertNoChanges(program("1.0.0"), { refresh: true });
  assert.deepEqual([helmCalls.take(), repository.requests], [[], []]);
  assert.deepEqual(await getRevisionStatuses(t, "web", namespace), ["deployed"]);

  repository.publish(buildWebChart({ "values.yaml": "level: debug" }, { version: "1.1.0" }));
  assertChanges(await stack.up(program("1.1.0")), ["update Release auto", ...UPDATED]);
  assert.equal((await t.kube.withNamespace(namespace).get("ConfigMap", "web-settings")).data.level, "debug");

  const missing = await stack.preview(program("9.9.9"), { expectFailure: true });
  assert.match(missing.messages, /chart (shop\/)?web 9\.9\.9/);
});

scenario("secrets appear in no output, state, command line or remaining file", async (t) => {
  const helmCalls = recordHelmCalls(t);
  const stack = t.createStack({ env: helmCalls.env });
  const credentials = { username: "robot", password: "registry-Pa55word" };
  const registry = await startChartRegistry(t, { credentials: credentials, tls: t.access.serverCertificate });
  const derived = {
    url: 'printf "db://%s@host" .Values.password',
    hash: ".Values.password | sha256sum",
    key: ".Values.key | b64enc",
  };
  const chart = registry.publish(
    buildWebChart({ "templates/derived.yaml": buildConfigMapTemplate("derived", derived) }),
  );
  const program =
    (password: string, image: string, extraValues = {}) =>
    () => {
      const provider = new k8s.Provider("cluster", { kubeconfig: pulumi.secret(t.buildKubeconfig()) });
      const valueYamlFiles = [pulumi.secret(new pulumi.asset.StringAsset("key: from-a-secret-file"))];
      const repositoryOpts = { ...credentials, caFile: t.writeFile("ca.pem", t.access.ca) };
      const values = { password: pulumi.secret(password), image, ...extraValues };
      declareRelease(
        { chart, version: "1.0.0", repositoryOpts, valueYamlFiles, values, description: pulumi.secret(password) },
        { provider },
      );
    };
  const created = await stack.up(program("first-Secret-1", "app:1"));
  const { data } = await t.kube.get("ConfigMap", "web-derived");
  assert.equal(data.url, "db://first-Secret-1@host");

  const preview = await stack.preview(program("second-Secret-2", "app:2"));
  assert.deepEqual(preview.writes, []);
  assert.match(
    preview.messages,
    /~ Deployment t\w+\/web\n +~ spec.template.spec.containers\[0\].image: "app:1" => "app:2"/,
  );
  assert.match(preview.messages, /~ data.hash: \[secret\]/);

  const failed = await stack.up(program("second-Secret-2", "app:2", { replicas: -1 }), { expectFailure: true });
  assert.match(failed.messages, /spec.replicas: Invalid value/);

  const allOutput = [created.output, preview.output, failed.output, stack.readStateText(), ...helmCalls.take()].join(
    "\n",
  );
  const basicAuth = Buffer.from(`${credentials.username}:${credentials.password}`).toString("base64");
  for (const secret of [
    "first-Secret-1",
    "second-Secret-2",
    "from-a-secret-file",
    data.hash,
    data.key,
    basicAuth,
    t.token,
  ]) {
    assert.ok(!allOutput.includes(secret), `${secret} is in:\n${allOutput}`);
    assert.deepEqual(t.findFilesContaining(secret), []);
  }
  assert.ok(!allOutput.includes(credentials.password));
  assert.deepEqual(t.findFilesContaining(credentials.password), []);
});

scenario("a release previews unknown values, and marking a value as secret updates only the state", async (t) => {
  const stack = t.createStack();
  const chart = writeLocalChart(t, buildWebChart());
  await stack.up(() => void declareRelease({ chart, values: { level: "plain-for-now" } }));

  const unknown = await stack.preview(
    () => void declareRelease({ chart, values: { level: declareConfigMap("other").id } }),
  );
  assertChanges(unknown, ["create ConfigMap other", ...UPDATED]);
  assert.match(unknown.messages, /~ data.level: "plain-for-now" => \(not known yet\)/);

  const secretUpdate = await stack.up(
    () => void declareRelease({ chart, values: { level: pulumi.secret("plain-for-now") } }),
  );
  assertChanges(secretUpdate, UPDATED);
  assert.deepEqual(secretUpdate.writes, []);
  assert.ok(!stack.readStateText().includes("plain-for-now"));

  const renamed = await stack.up(() => void declareRelease({ chart, name: "shop" }));
  assertChanges(renamed, ["replace Release web"]);
  assert.deepEqual([await getRevisionStatuses(t), await getRevisionStatuses(t, "shop")], [[], ["deployed"]]);

  await stack.up(
    () => void declareRelease({ chart, name: "shop", values: { level: "new" } }, { replaceOnChanges: ["values"] }),
  );
  assert.deepEqual(await getRevisionStatuses(t, "shop"), ["deployed"]);
  assert.equal((await t.kube.get("ConfigMap", "shop-settings")).data.level, "new");
});

scenario("a release that helm installed is imported", async (t) => {
  const stack = t.createStack();
  const secret =
    "apiVersion: v1\nkind: Secret\nmetadata: { name: login }\nstringData: { password: {{ .Values.password }} }";
  const chart = (await startChartRepository(t)).publish(buildWebChart({ "templates/secret.yaml": secret }));
  await t.helm("install", "web", chart, "--set=level=warn,password=imported-Secret");
  const program =
    (level: string, resource = "web") =>
    () =>
      void declareRelease(
        { chart, name: "web", skipAwait: false, values: { level, password: pulumi.secret("imported-Secret") } },
        { import: `${t.namespace}/web` },
        resource,
      );

  const imported = await stack.up(program("warn"));
  assertChanges(imported, ["import Release web"]);
  assert.deepEqual(imported.writes, []);
  assert.ok(!(imported.output + stack.readStateText()).includes("imported-Secret"));
  await stack.assertNoChanges(program("warn"), { refresh: true });

  assertChanges(await stack.up(program("debug")), UPDATED);
  assert.equal((await t.kube.get("ConfigMap", "web-settings")).data.level, "debug");

  const moved = await stack.up(program("debug", "renamed"));
  assertChanges(moved, ["delete Release web", "import Release renamed"]);
  assert.deepEqual(moved.writes, []);

  await t.helm("repo", "add", "shop", chart.replace(/\/[^/]*$/, ""));
  const read = await t.createStack().up(() => ({ chart: k8s.helm.v3.Release.get("web", `${t.namespace}/web`).chart }));
  assert.equal(read.outputs.chart, "shop/web");
});

for (const helm of [3, 4] as const) {
  scenario(
    `postrender, takeOwnership, reuseValues, recreatePods and lint take effect, with Helm ${helm}`,
    { helm },
    async (t) => {
      const stack = t.createStack({ config: { "kubernetes:helmReleaseSettings": { driver: "configmap" } } });
      await t.kube.create({ apiVersion: "v1", kind: "ConfigMap", metadata: { name: "web-settings" } });
      const chart = writeLocalChart(t, buildWebChart());
      const postrender = t.writeFile("post-renderer", "#!/bin/sh\nsed s/original/REPLACED/\n", 0o755);
      const program = (args: object) => () => void declareRelease({ chart, postrender, skipAwait: false, ...args });

      const rejected = await stack.up(program({}), { expectFailure: true });
      assert.match(rejected.messages, /web-settings(.|\n)*set takeOwnership/);
      assert.equal(stack.getResource("web"), undefined);

      await stack.up(program({ takeOwnership: true, values: { level: "original" } }));
      const [pod] = await t.kube.list("Pod");
      const reuseProgram = program({ reuseValues: true, recreatePods: true, lint: true, values: { other: 1 } });
      await stack.up(reuseProgram);
      assert.equal((await t.kube.get("ConfigMap", "web-settings")).data.level, "REPLACED");
      assert.ok(
        (await t.kube.find("Pod", pod.metadata.name))?.metadata.deletionTimestamp ??
          !(await t.kube.find("Pod", pod.metadata.name)),
      );
      assert.equal((await t.kube.list("ConfigMap", "owner=helm")).length, 2);
      await stack.assertNoChangesInPreview(reuseProgram, { refresh: true });

      t.writeFile("post-renderer", "#!/bin/sh\ncat > /dev/null\n", 0o755);
      const emptyOutput = await stack.up(program({ values: { other: 2 } }), { expectFailure: true });
      assert.match(emptyOutput.messages, /printed nothing/);
      await t.kube.get("Deployment", "web");
    },
  );
}
