import assert from "node:assert/strict";
import * as k8s from "@pulumi/kubernetes";
import * as pulumi from "@pulumi/pulumi";
import { assertChanges, buildCrd, buildWorkloadSpec, isSecret, scenario } from "../support/index.ts";
import {
  buildObjectSchema,
  declareConfigMap,
  declareCrd,
  declareDeployment,
  declareWidget,
  getFirstContainer,
  STRING_SCHEMA,
  snapshotUids,
} from "../support/programs.ts";
import { WIDGET_SCHEMA } from "./histories/kinds.ts";

scenario("an equivalent quantity is no change, and a different quantity is an update", async (t) => {
  const stack = t.createStack();
  const program = (memory: string, cpu: string) => () => {
    declareDeployment("web", { resources: { limits: { memory, cpu }, requests: { cpu: 0.5 } } });
    const pvc = {
      metadata: { name: "data" },
      spec: { accessModes: ["ReadWriteOnce"], resources: { requests: { storage: "2048Mi" } } },
    };
    new k8s.apps.v1.StatefulSet("db", {
      metadata: { name: "db" },
      spec: { ...buildWorkloadSpec("db"), replicas: 0, serviceName: "db", volumeClaimTemplates: [pvc] },
    });
  };
  await stack.up(program("2048Mi", "1000m"));
  await stack.assertNoChanges(program("2048Mi", "1000m"), { refresh: true });
  await stack.assertNoChangesInPreview(program("2Gi", "1"));

  const update = await stack.up(program("2G", "1"));
  assertChanges(update, ["update Deployment web"]);
  assert.deepEqual(update.getStep("web").diff, {
    "spec.template.spec.containers[0].resources.limits.memory": "update",
  });
  assert.equal(getFirstContainer(await t.kube.get("Deployment", "web")).resources.limits.memory, "2G");
});

scenario("a label change sends one dry run in the preview, and none in the update", async (t) => {
  await t.addWebhook({ resources: ["configmaps"] }, ({ metadata: { labels } }) => {
    if (labels?.team) labels.team = labels.team.toLowerCase();
  });
  const stack = t.createStack();
  const program =
    (version: string, team = "Shop") =>
    () =>
      void declareConfigMap("web", { metadata: { labels: { version, team } } });
  const countDryRuns = ({ requests }) => requests.filter(({ dryRun }) => dryRun).length;
  await stack.up(program("1"));
  await stack.assertNoChangesInPreview(program("1", "SHOP"));

  const preview = await stack.preview(program("2"));
  assertChanges(preview, ["update ConfigMap web"]);
  assert.deepEqual([countDryRuns(preview), countDryRuns(await stack.up(program("2")))], [1, 0]);
  assert.equal((await t.kube.get("ConfigMap", "web")).metadata.labels.version, "2");
  const { messages } = await stack.preview(program("no spaces"), { expectFailure: true });
  assert.match(messages, /metadata\.labels: Invalid value/);
});

scenario(
  "a value that admission normalizes, a CRD defaults or another field manager reapplies is no change",
  async (t) => {
    const ports = {
      type: "array",
      items: buildObjectSchema({ port: { type: "integer" }, protocol: { ...STRING_SCHEMA, default: "TCP" } }),
    };
    await t.kube.create(buildCrd(t.group, "Widget", buildObjectSchema({ memory: STRING_SCHEMA, ports })));
    await t.addWebhook({ resources: ["widgets"] }, ({ spec }) => {
      if (spec.memory === "2048Mi") spec.memory = "2Gi";
    });
    const kind = `${t.group}/v1/Widget`;
    const stack = t.createStack();
    const program =
      (memory: string, port: object = {}) =>
      () =>
        void declareWidget(t, "w", { memory, ports: [{ port: 80, ...port }] });

    await stack.up(program("2048Mi"));
    const { apiVersion, spec } = await t.kube.get(kind, "w");
    assert.deepEqual(spec, { memory: "2Gi", ports: [{ port: 80, protocol: "TCP" }] });
    await t.kube.apply({ apiVersion, kind: "Widget", metadata: { name: "w" }, spec }, { manager: "operator" });
    await t.kube.patchStatus(kind, "w", { phase: "Ready" }, { manager: "operator" });
    await stack.assertNoChanges(program("2048Mi"), { refresh: true });
    await stack.assertNoChangesInPreview(program("2Gi"));
    await t.kube.apply({ apiVersion, kind: "Widget", metadata: { name: "w" } }, { manager: "operator" });

    const update = await stack.up(program("3Gi", { protocol: "UDP" }));
    assertChanges(update, ["update Widget w"]);
    assert.deepEqual((await t.kube.get(kind, "w")).spec, { memory: "3Gi", ports: [{ port: 80, protocol: "UDP" }] });

    await t.kube.delete(kind, "w");
    assertChanges(await stack.up(program("3Gi"), { refresh: true }), ["create Widget w"]);
  },
);

scenario("a field added to a CRD is one update, which the preview does not apply", async (t) => {
  const stack = t.createStack();
  const program = (properties: object) => () =>
    void declareCrd(buildCrd(t.group, "Widget", buildObjectSchema(properties)));
  const getFieldNames = async () => {
    const live = await t.kube.get("CustomResourceDefinition", `widgets.${t.group}`);
    return Object.keys(live.spec.versions[0].schema.openAPIV3Schema.properties.spec.properties);
  };
  await stack.up(program({ a: STRING_SCHEMA }));

  const preview = await stack.preview(program({ a: STRING_SCHEMA, b: STRING_SCHEMA }));
  assertChanges(preview, ["update CustomResourceDefinition widgets"]);
  assert.deepEqual([preview.writes, await getFieldNames()], [[], ["a"]]);
  await stack.up(program({ a: STRING_SCHEMA, b: STRING_SCHEMA }));
  assert.deepEqual(await getFieldNames(), ["a", "b"]);
});

scenario("an empty value is stored or causes no diff, and setting it is an update", async (t) => {
  const stack = t.createStack();
  const program = (ingress: object[], rules: k8s.types.input.rbac.v1.PolicyRule[]) => () => {
    new k8s.networking.v1.NetworkPolicy("policy", { metadata: { name: "policy" }, spec: { podSelector: {}, ingress } });
    new k8s.rbac.v1.Role("role", { metadata: { name: "role" }, rules });
    new k8s.core.v1.Secret("secret", { metadata: { labels: {}, annotations: {} }, stringData: {} });
    declareConfigMap("empty", { metadata: { labels: {}, annotations: {} }, data: {} });
  };
  const getIngressRules = async () => (await t.kube.get("NetworkPolicy", "policy")).spec.ingress;
  await stack.up(program([{}], []));
  assert.deepEqual(await getIngressRules(), [{}]);
  await stack.assertNoChanges(program([{}], []), { refresh: true });

  assertChanges(await stack.up(program([], [])), ["update NetworkPolicy policy"]);
  assert.equal(await getIngressRules(), undefined);
  const rule = { apiGroups: [""], resources: ["pods"], verbs: ["get"] };
  assertChanges(await stack.up(program([{}], [rule])), ["update NetworkPolicy policy", "update Role role"]);
  assert.deepEqual([await getIngressRules(), (await t.kube.get("Role", "role")).rules], [[{}], [rule]]);
});

scenario("a Secret is compared by its keys and decoded bytes, not by its base64 form", async (t) => {
  const stack = t.createStack({ config: { "kubernetes:enableSecretMutable": true } });
  const program = (key: string, encoded: string) => () => {
    new k8s.core.v1.Secret("s", {
      metadata: { name: "s" },
      stringData: { [key]: "open-sesame" },
      data: { blob: encoded },
    });
  };
  await stack.up(program("old", `${btoa("bytes")}\n`));
  const assertSameUids = await snapshotUids(t, "Secret s");
  await stack.assertNoChangesInPreview(program("old", `${btoa("bytes")}\n`), { refresh: true });
  await stack.assertNoChangesInPreview(program("old", btoa("bytes")));

  assertChanges(await stack.up(program("new", btoa("bytes"))), ["update Secret s"]);
  assert.deepEqual(Object.keys((await t.kube.get("Secret", "s")).data), ["blob", "new"]);
  assertChanges(await stack.up(program("new", btoa("bytes\n"))), ["update Secret s"]);
  await assertSameUids();
  for (const form of ["open-sesame", btoa("open-sesame")]) assert.ok(!stack.readStateText().includes(form));
});

scenario("a Service's assigned clusterIP and nodePort are preserved by an update and its preview", async (t) => {
  const stack = t.createStack();
  const program = (annotations: Record<string, pulumi.Input<string>>) => () => {
    const service = new k8s.core.v1.Service("web", {
      metadata: { name: "web", annotations },
      spec: { type: "NodePort", ports: [{ port: 80 }] },
    });
    const address = pulumi.interpolate`${service.spec.clusterIP}:${service.spec.ports[0].nodePort}`;
    declareConfigMap("address", { data: { address } });
    return { address };
  };
  const { outputs } = await stack.up(program({}));
  assert.match(outputs.address, /^[\d.]+:\d+$/);

  assertChanges(await stack.preview(program({ note: "x" })), ["update Service web"]);
  const withUnknown = () => program({ note: declareConfigMap("fresh").id })();
  assertChanges(await stack.preview(withUnknown), ["create ConfigMap fresh", "update Service web"]);
  const update = await stack.up(program({ note: "x" }));
  assertChanges(update, ["update Service web"]);
  assert.deepEqual(update.outputs, outputs);
});

scenario(
  "list changes are diffed by item, an invalid value changes nothing, and a preview requests only changed objects",
  async (t) => {
    await t.kube.create(buildCrd(t.group, "Widget"));
    const stack = t.createStack();
    const program =
      (names: string, container: object = {}) =>
      () => {
        declareDeployment("web", { env: [...names].map((name) => ({ name, value: name })), ...container });
        declareConfigMap("other");
        declareWidget(t, "w", { size: 1 });
      };
    const getLiveEnvNames = async () =>
      getFirstContainer(await t.kube.get("Deployment", "web"))
        .env.map(({ name }) => name)
        .join("");
    await stack.up(program("AB"));
    assert.deepEqual((await stack.assertNoChangesInPreview(program("AB"))).requests, []);

    assertChanges(await stack.up(program("BA")), ["update Deployment web"]);
    assert.equal(await getLiveEnvNames(), "BA");

    const insertion = await stack.preview(program("NBA"));
    assert.deepEqual(insertion.getStep("web").diff, { "spec.template.spec.containers[0].env[0]": "add" });
    assert.deepEqual([...new Set(insertion.requests.map(({ name }) => name))], ["web"]);

    const [state, { generation }] = [stack.getResource("web"), (await t.kube.get("Deployment", "web")).metadata];
    for (const verb of ["preview", "up"] as const) {
      const { messages } = await stack[verb](program("BA", { imagePullPolicy: "Allways" }), { expectFailure: true });
      assert.match(messages, /Deployment \S+\/web.*containers\[0\]\.imagePullPolicy/s);
    }
    assert.deepEqual(stack.getResource("web"), state);
    assert.equal((await t.kube.get("Deployment", "web")).metadata.generation, generation);
    await stack.assertNoChangesInPreview(program("BA"));
  },
);

scenario(
  "a change next to a secret is shown in plaintext, and a value that becomes secret is encrypted in the state",
  async (t) => {
    const stack = t.createStack();
    const program = (level: string, wrap: (value: string) => pulumi.Input<string>) => () => {
      const env = [
        { name: "TOKEN", value: pulumi.secret("first-canary") },
        { name: "LEVEL", value: level },
      ];
      declareDeployment("web", { env });
      declareConfigMap("settings", { data: { key: wrap("second-canary") } });
    };
    await stack.up(program("info", String));
    const update = await stack.up(program("debug", String));
    assertChanges(update, ["update Deployment web"]);
    assert.match(update.output, /"info" => "debug"/);
    assert.doesNotMatch(update.output + stack.readStateText(), /first-canary/);

    const encrypted = await stack.up(program("debug", pulumi.secret));
    assertChanges(encrypted, ["update ConfigMap settings"]);
    assert.deepEqual(encrypted.writes, []);
    assert.doesNotMatch(encrypted.output + stack.readStateText(), /-canary/);
    assert.ok(isSecret(stack.getResources().find(({ urn }) => urn.endsWith("::settings")).outputs.data.key));
    await stack.assertNoChangesInPreview(program("debug", pulumi.secret), { refresh: true });
    assertChanges(await stack.destroy(), ["delete ConfigMap settings", "delete Deployment web"]);
  },
);

scenario("an emptied map or list of a custom resource is stored empty", async (t) => {
  await t.kube.create(buildCrd(t.group, "Widget", WIDGET_SCHEMA));
  const stack = t.createStack();
  for (const spec of [{ tags: { a: "1" }, members: [{ name: "a" }] }, { tags: {}, members: [] }, {}]) {
    await stack.up(() => void declareWidget(t, "w", spec));
    assert.deepEqual((await t.kube.get(`${t.group}/v1/Widget`, "w")).spec, spec);
  }
});
