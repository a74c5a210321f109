import assert from "node:assert/strict";
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import * as k8s from "@pulumi/kubernetes";
import * as pulumi from "@pulumi/pulumi";
import { assertChanges, buildCrd, buildWorkloadSpec, scenario } from "../support/index.ts";
import { DIRECTIONS, formatUpdate, switchProviders } from "../support/switching.ts";

for (const { creator, direction } of DIRECTIONS) {
  scenario(`Patches of built-in and custom kinds, two of them on one object, switch ${direction}`, async (t) => {
    const widget = { apiVersion: `${t.group}/v1`, kind: "Widget", metadata: { name: "shared" } };
    const operatorOptions = { manager: "operator" };
    await t.kube.create(buildCrd(t.group, "Widget"));
    await t.kube.apply({ ...widget, spec: { theirs: "kept" } }, operatorOptions);
    await t.kube.apply(
      {
        apiVersion: "v1",
        kind: "ServiceAccount",
        metadata: { name: "shared", labels: { theirs: "kept", taken: "old" } },
      },
      operatorOptions,
    );

    const program = (revision) => () => {
      const labels = { first: String(revision), ...(revision < 1 && { dropped: "soon" }) };
      new k8s.core.v1.ServiceAccountPatch("first", { metadata: { name: "shared", labels } });
      const annotations = { "pulumi.com/patchForce": "true", "pulumi.com/patchFieldManager": "second" };
      new k8s.core.v1.ServiceAccountPatch("second", {
        metadata: { name: "shared", annotations, labels: { taken: String(revision) } },
      });
      new k8s.apiextensions.CustomResourcePatch("third", { ...widget, spec: { ours: revision } });
    };
    const getLiveFields = async () => [
      (await t.kube.get("ServiceAccount", "shared")).metadata.labels,
      (await t.kube.get(`${t.group}/v1/Widget`, "shared")).spec,
    ];

    const changes = ["ServiceAccountPatch first", "ServiceAccountPatch second", "WidgetPatch third"].map(formatUpdate);
    await switchProviders(t, {
      creator,
      program,
      expectedChanges: [changes, changes],
      async inspect(revision) {
        const labels = {
          theirs: "kept",
          taken: String(revision),
          first: String(revision),
          ...(revision < 1 && { dropped: "soon" }),
        };
        assert.deepEqual(await getLiveFields(), [labels, { theirs: "kept", ours: revision }]);
      },
    });
    assert.deepEqual(await getLiveFields(), [{ theirs: "kept" }, { theirs: "kept" }]);
  });

  scenario(`Secrets, and secret values in a ConfigMap, an annotation and env, switch ${direction}`, async (t) => {
    const stack = t.createStack({ config: { "kubernetes:enableConfigMapMutable": true } });
    const buildPassword = (revision) => `hunter-of-revision-${revision}`;
    const program = (revision) => () => {
      const secret = pulumi.secret(buildPassword(revision));
      new k8s.core.v1.Secret("typed", { stringData: { password: buildPassword(revision) } });
      new k8s.core.v1.Secret("encoded", {
        metadata: { name: "encoded", labels: { revision: String(revision) } },
        data: { key: btoa(buildPassword(0)) },
      });
      new k8s.core.v1.ConfigMap("settings", {
        metadata: { name: "settings" },
        data: { plain: "visible", password: secret },
      });
      new k8s.apps.v1.Deployment("web", {
        metadata: { name: "web", annotations: { token: secret } },
        spec: buildWorkloadSpec("web", {
          env: [
            { name: "PLAIN", value: "visible" },
            { name: "PASSWORD", value: secret },
          ],
        }),
      });
    };

    const assertNoPlaintext = (text) => assert.doesNotMatch(text, new RegExp(`hunter-of|${btoa("hunter-of")}`));
    const changes = [
      "replace Secret typed",
      ...["Secret encoded", "ConfigMap settings", "Deployment web"].map(formatUpdate),
    ];
    await switchProviders(t, {
      creator,
      stack,
      program,
      expectedChanges: [changes, changes],
      afterEach: ({ output }) => assertNoPlaintext(stack.readStateText() + output),
      async inspect(revision) {
        const { spec } = await t.kube.get("Deployment", "web");
        assert.equal(spec.template.spec.containers[0].env[1].value, buildPassword(revision));
      },
    });
  });

  scenario(`auto-named objects keep their names and references when they switch ${direction}`, async (t) => {
    const program = (revision) => () => {
      const settings = new k8s.core.v1.ConfigMap("settings", { data: { revision: String(revision) } });
      const envFrom = [{ configMapRef: { name: settings.metadata.name } }];
      const web = new k8s.apps.v1.Deployment("web", { spec: buildWorkloadSpec("web", { envFrom }) });
      return { settings: settings.metadata.name, web: web.metadata.name };
    };

    const [settingsNames, webNames] = [new Set(), new Set()];
    const changes = ["replace ConfigMap settings", "update Deployment web"];
    await switchProviders(t, {
      creator,
      program,
      expectedChanges: [changes, changes],
      async inspect(revision, { outputs }) {
        assert.match(outputs.settings, /^settings-[0-9a-f]{8}$/);
        assert.deepEqual([settingsNames.add(outputs.settings).size, webNames.add(outputs.web).size], [revision + 1, 1]);
        const { spec } = await t.kube.get("Deployment", outputs.web);
        assert.equal(spec.template.spec.containers[0].envFrom[0].configMapRef.name, outputs.settings);
      },
    });
  });

  scenario(`default and explicit providers, and a resource that moves between them, switch ${direction}`, async (t) => {
    const path = t.writeFile("kubeconfig", t.buildKubeconfig());
    const program = (revision) => () => {
      const shared = { namespace: t.namespace, enableConfigMapMutable: true };
      const contentProvider = new k8s.Provider("text", {
        ...shared,
        kubeconfig: pulumi.secret(t.buildKubeconfig()),
        kubeClientSettings: { qps: 100 + revision },
      });
      const pathProvider = new k8s.Provider("path", { ...shared, kubeconfig: path, clusterIdentifier: "sandbox" });
      const declareConfigMap = (name, provider, data = {}) =>
        new k8s.core.v1.ConfigMap(name, { metadata: { name }, data: { name, ...data } }, { provider });
      declareConfigMap("ambient", undefined);
      declareConfigMap("text", contentProvider);
      declareConfigMap("path", pathProvider, { revision: String(revision) });
      declareConfigMap("moves", revision === 1 ? pathProvider : contentProvider);
    };

    const stack = t.createStack();
    const changes = ["Provider text", "ConfigMap path"].map(formatUpdate);
    await switchProviders(t, {
      creator,
      stack,
      program,
      expectedChanges: [changes, changes],
      afterEach: () => assert.ok(!stack.readStateText().includes(t.token)),
      inspect: (revision) =>
        assert.match(stack.getResource("moves").provider, revision === 1 ? /::path::/ : /::text::/),
    });
  });

  scenario(`an object with generateName and client-side apply switches ${direction}`, async (t) => {
    const stack = t.createStack({ config: { "kubernetes:enableServerSideApply": false } });
    const program = (revision) => () => {
      const labels = { revision: String(revision), ...(revision < 1 && { dropped: "soon" }) };
      const web = new k8s.apps.v1.Deployment("web", {
        metadata: { generateName: "web-", labels },
        spec: buildWorkloadSpec("web", { image: `app:${revision}` }),
      });
      return { name: web.metadata.name };
    };

    let name: string | undefined;
    await switchProviders(t, {
      creator,
      stack,
      program,
      expectedChanges: [["update Deployment web"], ["update Deployment web"]],
      async inspect(revision, { outputs }) {
        name ??= outputs.name;
        assert.equal(outputs.name, name);
        if (revision === 0) await t.kube.patch("Deployment", name, { metadata: { labels: { theirs: "kept" } } });
        assert.deepEqual((await t.kube.get("Deployment", name)).metadata.labels, {
          "app.kubernetes.io/managed-by": "pulumi",
          theirs: "kept",
          revision: String(revision),
          ...(revision < 1 && { dropped: "soon" }),
        });
      },
    });
  });

  scenario(`rendered files are identical after a switch ${direction}`, async (t) => {
    const directory = join(t.directory, "rendered");
    const stack = t.createStack({ config: { "kubernetes:renderYamlToDirectory": directory } });
    const program = (revision) => () => {
      const buildMetadata = (name) => ({ name, labels: { revision: `revision-${revision}` } });
      const data = {
        k10: "on",
        k9: "010",
        Z: "",
        time: "12:30",
        date: "2024-01-02",
        clash: "a: b",
        star: "*",
        tab: "a\tb",
        emoji: "ok 🙂",
        block: "one\ntwo\n",
        unended: "one\ntwo",
        long: "a line that goes on ".repeat(9).trim(),
      };
      new k8s.core.v1.ConfigMap("settings", { metadata: buildMetadata("settings"), data });
      new k8s.core.v1.Secret("token", { metadata: buildMetadata("token"), stringData: { token: "abc" } });
      const container = {
        args: [],
        env: [{ name: "BLANK", value: "" }],
        resources: { limits: { cpu: "0.5", memory: "1024Mi" } },
      };
      new k8s.apps.v1.Deployment("web", {
        metadata: buildMetadata("web"),
        spec: {
          replicas: 0,
          paused: false,
          ...buildWorkloadSpec("web", container, { hostNetwork: false, volumes: [{ name: "v", emptyDir: {} }] }),
        },
      });
      new k8s.rbac.v1.ClusterRole("reader", {
        metadata: buildMetadata("system:reader"),
        rules: [{ apiGroups: [""], resources: ["*"], verbs: ["get"] }],
      });
      const { spec } = buildCrd("example.com", "Widget", {
        type: "object",
        properties: { size: { x_kubernetes_int_or_string: true } },
      });
      new k8s.apiextensions.v1.CustomResourceDefinition("widgets", {
        metadata: buildMetadata("widgets.example.com"),
        spec,
      });
      new k8s.apiextensions.CustomResource("widget", {
        apiVersion: "example.com/v1",
        kind: "Widget",
        metadata: buildMetadata("widget"),
        spec: { size: 1e6 },
      });
    };
    const readFiles = () =>
      readdirSync(directory, { recursive: true, encoding: "utf8" })
        .filter((name) => name.endsWith(".yaml"))
        .sort()
        .map((name) => `${name}\n${readFileSync(join(directory, name), "utf8")}`)
        .join("---\n");

    let original: string | undefined;
    const changes = [
      "ConfigMap settings",
      "Secret token",
      "Deployment web",
      "ClusterRole reader",
      "CustomResourceDefinition widgets",
      "Widget widget",
    ].map(formatUpdate);
    await switchProviders(t, {
      creator,
      stack,
      refresh: false,
      program,
      expectedChanges: [changes, changes],
      inspect(revision) {
        original ??= readFiles();
        assert.equal(readFiles(), original.replaceAll("revision-0", `revision-${revision}`));
      },
    });
    assert.equal(readFiles(), "");
  });

  scenario(`an imported object and an object read with get switch ${direction}`, async (t) => {
    const buildMetadata = (name, labels = {}) => ({ name, namespace: t.namespace, labels: { team: "a", ...labels } });
    const kubectlOptions = { manager: "kubectl-create" };
    await t.kube.create(
      {
        apiVersion: "apps/v1",
        kind: "Deployment",
        metadata: buildMetadata("web", { dropped: "soon" }),
        spec: buildWorkloadSpec("web", { image: "app:0" }),
      },
      kubectlOptions,
    );
    await t.kube.create(
      { apiVersion: "v1", kind: "ConfigMap", metadata: buildMetadata("theirs"), data: { region: "north" } },
      kubectlOptions,
    );
    const program = (revision) => () => {
      new k8s.apps.v1.Deployment(
        "web",
        {
          metadata: buildMetadata("web", revision < 1 && { dropped: "soon" }),
          spec: buildWorkloadSpec("web", { image: `app:${revision}` }),
        },
        { import: revision < 1 ? `${t.namespace}/web` : undefined },
      );
      return { region: k8s.core.v1.ConfigMap.get("theirs", `${t.namespace}/theirs`).data.region };
    };

    await switchProviders(t, {
      creator,
      // The Go provider's refresh reports a change for every object that is read with `get`.
      refresh: creator === "go",
      program,
      expectedChanges: [["update Deployment web"], ["update Deployment web"]],
      async inspect(revision, { outputs }) {
        const { metadata, spec } = await t.kube.get("Deployment", "web");
        assert.deepEqual([outputs.region, spec.template.spec.containers[0].image], ["north", `app:${revision}`]);
        assert.equal("dropped" in metadata.labels, revision < 1);
      },
    });
    await t.kube.get("ConfigMap", "theirs");
  });
}

scenario("state in the {inputs, live} format from before 4.0 is rejected until a refresh converts it", async (t) => {
  const stack = t.createStack({ provider: "go", config: { "kubernetes:enableServerSideApply": false } });
  const program = (image) => () =>
    void new k8s.apps.v1.Deployment("web", { metadata: { name: "web" }, spec: buildWorkloadSpec("web", { image }) });
  await stack.up(program("app:1"));
  const state = stack.readState();
  const web = state.resources.find(({ urn }) => urn.endsWith("::web"));
  const { __inputs: inputs, __initialApiVersion, __fieldManager, ...live } = web.outputs;
  web.outputs = { inputs, live };
  stack.importState(state);

  stack.provider = "evenkeel";
  const options = { expectFailure: true };
  for (const { messages, writes } of [await stack.up(program("app:2"), options), await stack.destroy(options)]) {
    assert.match(messages, /\[InvalidState\]/);
    assert.deepEqual(writes, []);
  }

  await stack.refresh();
  assertChanges(await stack.up(program("app:2")), ["update Deployment web"]);
  const { metadata, spec } = await t.kube.get("Deployment", "web");
  assert.deepEqual([metadata.uid, spec.template.spec.containers[0].image], [live.metadata.uid, "app:2"]);
  await stack.destroy();
  assert.equal(await t.kube.find("Deployment", "web"), undefined);
});
