import assert from "node:assert/strict";
import * as k8s from "@pulumi/kubernetes";
import { BACKGROUND_DELETION, buildCrd, buildWorkloadSpec, scenario } from "../support/index.ts";
import { DIRECTIONS, formatUpdate, switchProviders } from "../support/switching.ts";

for (const { creator, direction } of DIRECTIONS) {
  scenario(`a Namespace, RBAC objects and namespace policies switch ${direction}`, async (t) => {
    const namespace = t.getUniqueName("team");
    const aggregationLabels = { [t.getUniqueName("aggregate")]: "true" };
    const program = (revision) => () => {
      const team = new k8s.core.v1.Namespace("team", {
        metadata: { name: namespace, labels: revision < 1 ? { tier: "gold", owner: "a" } : { tier: "gold" } },
      });
      const buildMetadata = (name) => ({ name, namespace: team.metadata.name });
      const account = new k8s.core.v1.ServiceAccount("robot", {
        metadata: buildMetadata("robot"),
        automountServiceAccountToken: false,
      });
      const role = new k8s.rbac.v1.Role("reader", {
        metadata: buildMetadata("reader"),
        rules: [
          { apiGroups: [""], resources: ["pods"], verbs: [["get", "list"], ["get"], ["get", "watch"]][revision] },
        ],
      });
      new k8s.rbac.v1.RoleBinding("reader", {
        metadata: buildMetadata("reader"),
        roleRef: { apiGroup: "rbac.authorization.k8s.io", kind: "Role", name: role.metadata.name },
        subjects: [{ kind: "ServiceAccount", name: account.metadata.name, namespace }],
      });
      const sourceRole = new k8s.rbac.v1.ClusterRole("part", {
        metadata: { name: t.getUniqueName("part"), labels: aggregationLabels },
        rules: [{ apiGroups: ["apps"], resources: ["deployments"], verbs: ["get"] }],
      });
      // If both were deleted concurrently, the aggregation controller could recreate this ClusterRole.
      new k8s.rbac.v1.ClusterRole(
        "aggregated",
        {
          metadata: { name: t.getUniqueName("aggregated"), labels: { revision: String(revision) } },
          aggregationRule: { clusterRoleSelectors: [{ matchLabels: aggregationLabels }] },
        },
        { dependsOn: sourceRole },
      );
      new k8s.core.v1.ResourceQuota("quota", {
        metadata: buildMetadata("quota"),
        spec: { hard: { "limits.memory": "8192Mi", "limits.cpu": "4000m", ...(revision < 2 && { pods: "20" }) } },
      });
      new k8s.core.v1.LimitRange("limits", {
        metadata: buildMetadata("limits"),
        spec: { limits: [{ type: "Container", default: { cpu: revision < 1 ? "0.5" : "0.25", memory: "1024Mi" } }] },
      });
      new k8s.networking.v1.NetworkPolicy("deny", {
        metadata: buildMetadata("deny"),
        spec: { podSelector: {}, ingress: [] },
      });
      new k8s.networking.v1.NetworkPolicy("allow", {
        metadata: buildMetadata("allow"),
        spec: {
          podSelector: revision < 1 ? { matchLabels: { app: "a", tier: "b" } } : { matchLabels: { app: "a" } },
          ingress: [{}],
        },
      });
      return { uid: team.metadata.uid, phase: team.status.phase, account: account.id };
    };

    const kube = t.kube.withNamespace(namespace);
    await switchProviders(t, {
      creator,
      isCreatedByPost: creator === "go",
      program,
      expectedChanges: [
        ["Namespace team", "Role reader", "ClusterRole aggregated", "LimitRange limits", "NetworkPolicy allow"].map(
          formatUpdate,
        ),
        ["Role reader", "ClusterRole aggregated", "ResourceQuota quota"].map(formatUpdate),
      ],
      async inspect(revision) {
        await kube.waitFor("ClusterRole", t.getUniqueName("aggregated"), ({ rules }) => rules?.length === 1);
        assert.equal("owner" in (await kube.get("Namespace", namespace)).metadata.labels, revision < 1);
        assert.equal("tier" in (await kube.get("NetworkPolicy", "allow")).spec.podSelector.matchLabels, revision < 1);
        assert.equal("pods" in (await kube.get("ResourceQuota", "quota")).spec.hard, revision < 2);
      },
    });
  });

  scenario(`a StatefulSet, Services, a PersistentVolume and a PVC switch ${direction}`, async (t) => {
    const storageClassName = t.getUniqueName("manual");
    const program = (revision) => () => {
      const volume = new k8s.core.v1.PersistentVolume("disk", {
        metadata: { name: t.getUniqueName("disk"), labels: revision < 1 ? { zone: "a", rack: "1" } : { zone: "a" } },
        spec: {
          storageClassName,
          capacity: { storage: "1024Mi" },
          accessModes: ["ReadWriteOnce"],
          hostPath: { path: "/data" },
        },
      });
      const pvc = new k8s.core.v1.PersistentVolumeClaim(
        "data",
        {
          metadata: { name: "data", labels: { revision: String(revision) } },
          spec: { storageClassName, accessModes: ["ReadWriteOnce"], resources: { requests: { storage: "1Gi" } } },
        },
        { dependsOn: volume },
      );
      const ports = [{ name: "sql", port: 5432 }];
      new k8s.core.v1.Service("peers", {
        metadata: { name: "peers" },
        spec: { clusterIP: "None", selector: { app: "db" }, ports },
      });
      const service = new k8s.core.v1.Service("public", {
        metadata: { name: "public", annotations: revision < 1 ? { a: "1", b: "2" } : { a: String(revision) } },
        spec: { type: "LoadBalancer", selector: { app: "db" }, ports },
      });
      const container = {
        image: ["db:1", "slow:1", "db:3"][revision],
        volumeMounts: [{ name: "data", mountPath: "/data" }],
      };
      const volumes = [{ name: "data", persistentVolumeClaim: { claimName: pvc.metadata.name } }];
      new k8s.apps.v1.StatefulSet("db", {
        metadata: { name: "db" },
        spec: { serviceName: "peers", replicas: 2, ...buildWorkloadSpec("db", container, { volumes }) },
      });
      const { spec, status } = service;
      return { ip: spec.clusterIP, nodePort: spec.ports[0].nodePort, address: status.loadBalancer.ingress[0].ip };
    };

    let allocated: unknown;
    await switchProviders(t, {
      creator,
      isCreatedByPost: creator === "go",
      program,
      expectedChanges: [
        ["PersistentVolume disk", "PersistentVolumeClaim data", "Service public", "StatefulSet db"].map(formatUpdate),
        ["PersistentVolumeClaim data", "Service public", "StatefulSet db"].map(formatUpdate),
      ],
      async inspect(_, { outputs }) {
        const { status } = await t.kube.get("StatefulSet", "db");
        assert.deepEqual([status.updatedReplicas, status.readyReplicas], [2, 2]);
        const { spec } = await t.kube.get("Service", "public");
        allocated ??= { ip: spec.clusterIP, nodePort: spec.ports[0].nodePort, address: outputs.address };
        assert.deepEqual(outputs, allocated);
        assert.equal((await t.kube.get("PersistentVolumeClaim", "data")).spec.volumeName, t.getUniqueName("disk"));
      },
    });
  });

  scenario(`a CRD with x_kubernetes_ keys and defaults, and its custom resources, switch ${direction}`, async (t) => {
    const edgeCaseValues = { off: false, blank: "", none: [], big: 9_007_199_254_740_991, "a.b/c": { "d.e": 0.5 } };
    const program = (revision) => () => {
      const { metadata, spec } = buildCrd(t.group, "Widget", {
        type: "object",
        properties: {
          size: { x_kubernetes_int_or_string: true },
          mode: { type: "string", default: "auto" },
          tags: { type: "array", x_kubernetes_list_type: "set", items: { type: "string" } },
          free: { type: "object", x_kubernetes_preserve_unknown_fields: true },
          ...(revision > 0 && { added: { type: "boolean", description: `Since revision ${revision}` } }),
        },
      });
      spec.versions[0].schema.openAPIV3Schema.properties.status = { type: "object" };
      const widgets = new k8s.apiextensions.v1.CustomResourceDefinition("widgets", { metadata, spec });
      const declareWidget = (name, fields) =>
        new k8s.apiextensions.CustomResource(
          name,
          {
            apiVersion: `${t.group}/v1`,
            kind: "Widget",
            metadata: { name, annotations: BACKGROUND_DELETION },
            spec: fields,
          },
          { dependsOn: widgets },
        );
      declareWidget("plain", { size: "50%" });
      declareWidget("odd", { size: revision, free: edgeCaseValues, ...(revision < 1 && { tags: ["a", "b"] }) });
      return { schema: widgets.spec.versions[0].schema.openAPIV3Schema.properties.spec.properties };
    };

    const changes = ["CustomResourceDefinition widgets", "Widget odd"].map(formatUpdate);
    await switchProviders(t, {
      creator,
      isCreatedByPost: creator === "go",
      program,
      expectedChanges: [changes, changes],
      async inspect(revision, { outputs }) {
        assert.deepEqual(outputs.schema.size, { x_kubernetes_int_or_string: true });
        const { spec } = await t.kube.get(`${t.group}/v1/Widget`, "odd");
        assert.deepEqual(spec, {
          size: revision,
          mode: "auto",
          free: edgeCaseValues,
          ...(revision < 1 && { tags: ["a", "b"] }),
        });
      },
    });
  });
}

scenario("workloads whose controllers set fields switch to the Go provider and back", async (t) => {
  const program = (revision) => () => {
    const container = {
      image: `app:${revision}`,
      env: [{ name: "A", value: "1" }, ...(revision < 1 ? [{ name: "B", value: "2" }] : [])],
    };
    const resources = { limits: { cpu: "1000m", memory: "2048Mi" } };
    const web = new k8s.apps.v1.Deployment("web", {
      metadata: { name: "web" },
      spec: buildWorkloadSpec("web", { ...container, resources }),
    });
    new k8s.autoscaling.v2.HorizontalPodAutoscaler("web", {
      metadata: { name: "web" },
      spec: {
        scaleTargetRef: { apiVersion: "apps/v1", kind: "Deployment", name: web.metadata.name },
        minReplicas: 3,
        maxReplicas: 5,
      },
    });
    new k8s.policy.v1.PodDisruptionBudget("web", {
      spec: { maxUnavailable: "50%", selector: { matchLabels: { app: "web" } } },
    });
    new k8s.apps.v1.DaemonSet("agent", { spec: buildWorkloadSpec("agent", container) });
    const { template } = buildWorkloadSpec("task", {}, { restartPolicy: "Never" });
    new k8s.batch.v1.Job("migrate", { spec: { template } });
    new k8s.batch.v1.CronJob("nightly", {
      spec: { schedule: `${revision} 3 1 1 *`, suspend: true, jobTemplate: { spec: { template } } },
    });
  };

  const changes = ["Deployment web", "DaemonSet agent", "CronJob nightly"].map(formatUpdate);
  await switchProviders(t, {
    creator: "evenkeel",
    program,
    expectedChanges: [changes, changes],
    async inspect(revision) {
      if (revision === 0)
        await t.kube.patch(
          "Deployment",
          "web",
          { spec: { replicas: 3 } },
          { manager: "autoscaler", subresource: "scale" },
        );
      const { spec } = await t.kube.waitFor("Deployment", "web", ({ status }) => status.readyReplicas === 3);
      assert.equal(spec.replicas, 3);
      assert.equal(spec.template.spec.containers[0].env.length, revision < 1 ? 2 : 1);
    },
  });
});

scenario("an update after a switch swaps mutually exclusive fields, and retains duplicate env entries", async (t) => {
  const program = (revision) => () => {
    const container =
      revision < 1
        ? { env: [{ name: "NODE", value: "fixed" }], readinessProbe: { httpGet: { path: "/", port: 80 } } }
        : {
            env: [{ name: "NODE", valueFrom: { fieldRef: { fieldPath: "spec.nodeName" } } }],
            readinessProbe: { tcpSocket: { port: 80 } },
          };
    new k8s.apps.v1.Deployment("web", {
      metadata: { name: "web", labels: { revision: String(revision) } },
      spec: { ...buildWorkloadSpec("web", container), ...(revision > 0 && { strategy: { type: "Recreate" } }) },
    });
    new k8s.core.v1.Service("web", {
      metadata: { name: "web", annotations: { "pulumi.com/skipAwait": "true" } },
      spec: {
        type: revision < 1 ? "NodePort" : "ClusterIP",
        selector: { app: "web" },
        ports: [{ port: revision < 1 ? 80 : 8080 }],
      },
    });
    const env = ["first", "second"].map((value) => ({ name: "MODE", value }));
    new k8s.apps.v1.Deployment("duplicates", {
      metadata: { name: "duplicates" },
      spec: buildWorkloadSpec("duplicates", { env }),
    });
  };

  await switchProviders(t, {
    creator: "go",
    isCreatedByPost: true,
    program,
    expectedChanges: [["Deployment web", "Service web"].map(formatUpdate), [formatUpdate("Deployment web")]],
    async inspect(revision) {
      assert.equal((await t.kube.get("Deployment", "duplicates")).spec.template.spec.containers[0].env.length, 2);
      if (revision === 0) return;
      const { strategy, template } = (await t.kube.get("Deployment", "web")).spec;
      const [{ env, readinessProbe }] = template.spec.containers;
      assert.deepEqual(strategy, { type: "Recreate" });
      assert.deepEqual([Object.keys(env[0]), "httpGet" in readinessProbe], [["name", "valueFrom"], false]);
      const { type, ports } = (await t.kube.get("Service", "web")).spec;
      assert.deepEqual([type, ports], ["ClusterIP", [{ port: 8080, targetPort: 8080, protocol: "TCP" }]]);
    },
  });
});
