import assert from "node:assert/strict";
import * as k8s from "@pulumi/kubernetes";
import type { Json } from "../../sandbox/api.ts";
import {
  assertNoPlaintext,
  buildChildChanges,
  createChartProgram,
  readCertificates,
  readShopValues,
} from "../support/generated.ts";
import { assertChanges, type Scenario, scenario } from "../support/index.ts";

/** Returns the options that apply `mutate` to each of a chart's objects. */
function buildTransformOptions(version: "v3" | "v4", mutate: (object: Json, opts?: Json) => void): Json {
  if (version === "v3") return { transformations: [mutate] };
  const transform = ({ type, props, opts }: Json) => {
    if (!type.endsWith(":Chart")) mutate(props);
    // The SDK would return `false`, which overrides the provider's choice.
    return { props, opts: { ...opts, deleteBeforeReplace: undefined } };
  };
  return { transforms: [transform] };
}

async function createSecondNamespace(t: Scenario): Promise<string> {
  const name = t.getUniqueName("moved");
  await t.kube.create({ apiVersion: "v1", kind: "Namespace", metadata: { name } });
  return name;
}

for (const version of ["v3", "v4"] as const) {
  scenario(`Chart ${version} preserves values when a transform changes its objects' names and namespace`, async (t) => {
    const namespace = await createSecondNamespace(t);
    const options = buildTransformOptions(version, ({ metadata, spec }) => {
      Object.assign(metadata, { name: `team-${metadata.name}`, namespace });
      for (const source of spec?.template.spec.containers[0].envFrom ?? []) {
        const reference = source.secretRef ?? source.configMapRef;
        reference.name = `team-${reference.name}`;
      }
    });
    const program = (values = {}) => createChartProgram(t, version, "shop", values, options);
    const readDeployedValues = () => readShopValues(t, { prefix: "team-", kube: t.kube.withNamespace(namespace) });
    const stack = t.createStack();

    await stack.up(program());
    const first = await readDeployedValues();
    // Another installation's Secret, with the name and namespace that the chart renders before the transform.
    const unrelatedMetadata = { name: "web-auth" };
    await stack.assertNoChangesInPreview(program());
    await t.kube.create({
      apiVersion: "v1",
      kind: "Secret",
      metadata: unrelatedMetadata,
      stringData: { password: "x".repeat(16) },
    });
    const update = await stack.up(program({ level: "debug", binding: true }));
    const second = await readDeployedValues();
    assert.equal(second.password, first.password);
    assert.notEqual(second.checksum, first.checksum);
    const { data } = await t.kube.withNamespace(namespace).get("Secret", "team-web-binding");
    assert.equal(atob(data.uri), `redis://:${first.password}@cache:6379`);
    assertNoPlaintext(t, first.password, stack.readStateText(), update.output);
  });
}

scenario("certificates are preserved when a transform renames only their Secret", async (t) => {
  const options = buildTransformOptions("v4", ({ kind, metadata, spec }) => {
    if (kind === "Secret") metadata.name = "serving";
    if (kind === "Deployment") spec.template.spec.volumes[0].secret.secretName = "serving";
  });
  const stack = t.createStack();
  await stack.up(createChartProgram(t, "v4", "webhook", {}, options));
  const { messages } = await stack.assertNoChanges(createChartProgram(t, "v4", "webhook", {}, options));
  assert.doesNotMatch(messages, /renewed/);
});

scenario("an update fails with no write if a renamed Secret is registered too late", async (t) => {
  const options = buildTransformOptions("v3", (object, opts) => {
    // No object references the Secret, and it is registered last.
    if (object.kind === "Deployment") Object.assign(object, { apiVersion: "v1", kind: "List" });
    if (object.kind !== "Secret") return;
    object.metadata.name = "serving";
    opts.dependsOn = [new k8s.core.v1.ServiceAccount("first", { metadata: { name: "first" } })];
  });
  const program = createChartProgram(t, "v3", "webhook", {}, options);
  const stack = t.createStack();
  await stack.up(program);
  const first = await readCertificates(t, "serving");

  const failed = await stack.up(program, { expectFailure: true });
  assert.match(failed.output, /Secret .*serving holds generated values that this update would replace/);
  assert.deepEqual(failed.writes, []);
  assert.deepEqual(await readCertificates(t, "serving"), first);
});

for (const version of ["v3", "v4"] as const) {
  scenario(`Chart ${version} does not treat a Secret as absent when RBAC denies reading it`, async (t) => {
    const program = (values = {}) => createChartProgram(t, version, "shop", values);
    const stack = t.createStack();
    await stack.up(program());
    const first = await readShopValues(t);
    const rules = [
      { apiGroups: ["", "apps"], resources: ["configmaps", "deployments", "replicasets", "pods"], verbs: ["*"] },
      { apiGroups: [""], resources: ["secrets"], verbs: ["create", "patch", "delete"] },
    ];
    const env = { KUBECONFIG: t.writeFile("restricted", await t.createRestrictedKubeconfig({ rules })) };

    const preview = await stack.preview(program({ image: "app:2" }), { env });
    assert.match(preview.messages, /warning: Secret .*web-auth cannot be read.*shows them as unknown/s);
    assert.match(preview.output, /checksum\/config.*=> (\[unknown\]|output<string>)/);
    const up = await stack.up(program({ image: "app:2" }), { env, expectFailure: true });
    assert.match(up.output, /Secret .*web-auth cannot be read/);
    assert.deepEqual(up.writes, []);
    assert.deepEqual(await readShopValues(t), first);
  });
}

scenario("EVENKEEL_RENEW with a token renews a value once, even one that the chart reads with lookup", async (t) => {
  const program = createChartProgram(t, "v4", "shop", { lookup: true });
  const stack = t.createStack();
  await stack.up(program);
  const first = await readShopValues(t);

  const requested = await stack.assertNoChangesInPreview(program, { env: { EVENKEEL_RENEW: "web-auth:password" } });
  const env = { EVENKEEL_RENEW: /EVENKEEL_RENEW=(\S+@\w+)/.exec(requested.messages)?.[1] };
  const renewed = await stack.up(program, { env });
  const updated = ["update Secret web-auth", "update ConfigMap web-settings"];
  assertChanges(renewed, buildChildChanges(t, "v4", ...updated, "update Deployment web"));
  assert.notEqual((await readShopValues(t)).password, first.password);
  assert.match((await stack.assertNoChangesInPreview(program, { env })).messages, /is already used or invalid/);
});

scenario("values that the Go provider deployed are preserved, and switching writes nothing", async (t) => {
  const program =
    (values = {}) =>
    () => {
      createChartProgram(t, "v4", "shop", { configFile: true, ...values })();
      createChartProgram(t, "v3", "webhook", {}, { transformations: [dropDeployment] })();
    };
  const dropDeployment = (object: Json) => {
    if (object.kind === "Deployment") Object.assign(object, { apiVersion: "v1", kind: "List" });
  };
  const readPassword = async () =>
    /password: "(\w+)"/.exec(atob((await t.kube.get("Secret", "web-auth")).data["server.conf"]))?.[1];
  const stack = t.createStack();
  await stack.up(program(), { provider: "go" });
  const before = [await readPassword(), await readCertificates(t)];

  await stack.assertNoChanges(program());
  const update = await stack.up(program({ level: "debug" }));
  assertChanges(update, buildChildChanges(t, "v4", "update Secret web-auth", "update Deployment web"));
  assert.deepEqual([await readPassword(), await readCertificates(t)], before);
});
