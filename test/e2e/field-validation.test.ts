import assert from "node:assert/strict";
import { assertChanges, buildCrd, scenario } from "../support/index.ts";
import {
  buildObjectSchema,
  declareCrd,
  declareDeployment,
  declareResource,
  declareWidget,
  getFirstContainer,
  STRING_SCHEMA,
} from "../support/programs.ts";

const NESTED_SCHEMA = buildObjectSchema({
  kubeSpec: buildObjectSchema({ service: buildObjectSchema({ type: STRING_SCHEMA }) }),
  size: { type: "integer" },
});

for (const isServerSide of [true, false]) {
  const config = { "kubernetes:enableServerSideApply": isServerSide };

  scenario(
    `a misplaced or misspelled field fails the operation (enableServerSideApply: ${isServerSide})`,
    async (t) => {
      await t.kube.create(buildCrd(t.group, "Widget", NESTED_SCHEMA));
      await t.kube.list(`${t.group}/v1/Widget`);
      const stack = t.createStack({ config });
      const misplaced = await stack.preview(() => void declareWidget(t, "w", { service: { type: "x" } }), {
        expectFailure: true,
      });
      assert.match(
        misplaced.messages,
        /Widget \S+w: unknown field spec\.service\. The API server would prune it.*Did you mean spec\.kubeSpec\.service\?/s,
      );

      for (const verb of ["preview", "up"] as const) {
        const { messages, writes } = await stack[verb](
          () => void declareDeployment("web", { readynessProbe: { tcpSocket: { port: 80 } } }),
          { expectFailure: true },
        );
        assert.match(messages, /containers\[0\]\.readynessProbe.*containers\[0\]\.readinessProbe/s);
        assert.deepEqual(writes, []);
      }
    },
  );
}

scenario("a field that admission removes is reported, and each API server warning is logged once", async (t) => {
  await t.kube.create(buildCrd(t.group, "Widget"));
  await t.addWebhook({ resources: ["widgets"] }, ({ spec }) => delete spec.service);
  const stack = t.createStack();
  const program = (size: number) => () => {
    declareWidget(t, "w", { service: { type: "x" }, size });
    declareDeployment("web", {}, { metadata: { name: "dotted.name", labels: { size: `${size}` } } });
  };
  const created = await stack.up(program(1));
  assert.match(created.messages, /Widget \S+w: the API server did not store spec\.service/);
  assert.equal(created.messages.match(/DNS label is recommended/g)?.length, 1);
  await stack.assertNoChangesInPreview(program(1), { refresh: true });
  assert.match((await stack.up(program(2))).messages, /did not store spec\.service/);
});

scenario("a custom resource is validated against the CRD that the same update creates or changes", async (t) => {
  const stack = t.createStack();
  const rules = { "x-kubernetes-validations": [{ rule: "self.size < 10", message: "size must stay below ten" }] };
  const program =
    (spec: object, extraProperties = {}) =>
    () => {
      const schema = buildObjectSchema(
        { size: { type: "integer" }, color: { ...STRING_SCHEMA, enum: ["red"] }, ...extraProperties },
        { required: ["size"], ...rules },
      );
      declareWidget(t, "w", spec, { dependsOn: declareCrd(buildCrd(t.group, "Widget", schema)) });
    };
  const getPreviewErrors = async (...args: Parameters<typeof program>) => {
    const { messages, writes } = await stack.preview(program(...args), { expectFailure: true });
    assert.deepEqual(writes, []);
    return messages;
  };
  assert.match(await getPreviewErrors({ sise: 1 }), /spec\.sise.*Did you mean spec\.size/s);
  assert.match(await getPreviewErrors({ size: 1, color: "blue" }), /spec\.color must be/);
  assert.match(await getPreviewErrors({ size: 12 }), /size must stay below ten/);

  await stack.preview(program({ size: 1 }));
  await stack.up(program({ size: 1 }));

  const extendedProgram = program({ size: 1, shape: "round" }, { shape: STRING_SCHEMA });
  assertChanges(await stack.preview(extendedProgram), ["update CustomResourceDefinition widgets", "update Widget w"]);
  await stack.up(extendedProgram);
  assert.deepEqual((await t.kube.get(`${t.group}/v1/Widget`, "w")).spec, { size: 1, shape: "round" });
  assert.match(
    await getPreviewErrors({ size: 1, shape: "round" }),
    /unknown field spec\.shape\. The API server would prune/,
  );
});

scenario(
  "an unknown field that is the only change fails, unless an annotation or an environment variable allows it",
  async (t) => {
    const stack = t.createStack();
    const program =
      (container: object, annotations = {}) =>
      () =>
        void declareDeployment("web", container, { metadata: { annotations } });
    await stack.up(program({}));
    assert.match(
      (await stack.preview(program({ comand: ["x"] }), { expectFailure: true })).messages,
      /comand.*allowUnknownFields/s,
    );

    const env = { PULUMI_K8S_ALLOW_UNKNOWN_FIELDS: "true" };
    assert.match(
      (await stack.assertNoChangesInPreview(program({ comand: ["x"] }), { env })).messages,
      /warning.*comand/,
    );
    const allowed = await stack.up(
      program({ comand: ["x"], image: "app:2" }, { "pulumi.com/allowUnknownFields": "true" }),
    );
    assert.match(allowed.messages, /warning.*comand/);
    assert.equal(getFirstContainer(await t.kube.get("Deployment", "web")).image, "app:2");
  },
);

scenario(
  "an unknown field that was deployed with the Go provider is a warning until the resource changes",
  async (t) => {
    await t.kube.create(buildCrd(t.group, "Widget", NESTED_SCHEMA));
    await t.kube.list(`${t.group}/v1/Widget`);
    const stack = t.createStack({ config: { "kubernetes:enableServerSideApply": false } });
    const program = (image: string, size: number) => () => {
      declareDeployment("web", { image, comand: ["x"] });
      declareWidget(t, "w", { size, service: { type: "x" } });
    };
    await stack.up(program("app:1", 1), { provider: "go" });
    for (const refresh of [false, true]) {
      const { messages } = await stack.assertNoChanges(program("app:1", 1), { refresh });
      assert.match(messages, /warning.*containers\[0\]\.comand/);
      assert.match(messages, /warning.*spec\.service/);
    }
    assert.match(
      (await stack.preview(program("app:2", 1), { expectFailure: true })).messages,
      /unknown field \S+comand\. The API server would prune/,
    );
    assert.match(
      (await stack.preview(program("app:1", 2), { expectFailure: true })).messages,
      /unknown field spec\.service\. The API server would prune/,
    );
  },
);

scenario(
  "a null is sent only for a nullable field, and unknown fields are detected without RBAC access to CRDs",
  async (t) => {
    await t.kube.create(
      buildCrd(
        t.group,
        "Widget",
        buildObjectSchema({
          size: { type: "integer" },
          note: { ...STRING_SCHEMA, nullable: true },
          kubeSpec: NESTED_SCHEMA.properties.kubeSpec,
        }),
      ),
    );
    await t.kube.list(`${t.group}/v1/Widget`);
    await t
      .createStack()
      .up(() => void declareResource(`${t.group}/v1`, "Widget", "w", { spec: { size: null, note: null } }));
    assert.deepEqual((await t.kube.get(`${t.group}/v1/Widget`, "w")).spec, { note: null });

    const rules = [{ apiGroups: [t.group], resources: ["widgets"], verbs: ["*"] }];
    const env = { KUBECONFIG: t.writeFile("restricted", await t.createRestrictedKubeconfig({ rules })) };
    const { messages } = await t
      .createStack({ env })
      .preview(() => void declareWidget(t, "x", { service: { type: "x" } }), { expectFailure: true });
    assert.match(messages, /spec\.service/);
  },
);

scenario("an admission denial fails the preview, unless the same update changes the policy", async (t) => {
  const stack = t.createStack();
  const namespace = t.getUniqueName("guarded");
  const program = (level: string, hasPod: boolean) => () => {
    const labels = { "pod-security.kubernetes.io/enforce": level };
    const dependsOn = declareResource("v1", "Namespace", "guarded", { metadata: { name: namespace, labels } });
    const spec = { hostNetwork: true, containers: [{ name: "app", image: "app:1" }] };
    if (hasPod) declareResource("v1", "Pod", "pod", { metadata: { namespace }, spec }, { dependsOn });
  };
  await stack.up(program("baseline", false));
  await t.kube.withNamespace(namespace).waitFor("ServiceAccount", "default");
  assert.match((await stack.preview(program("baseline", true), { expectFailure: true })).messages, /PodSecurity/);
  assert.match((await stack.preview(program("privileged", true))).messages, /warning.*unless another change/);
});
