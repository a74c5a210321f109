import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import * as k8s from "@pulumi/kubernetes";
import { assertChanges, buildCrd, buildWorkloadSpec, type Scenario, scenario } from "../support/index.ts";

/** Returns the fields of one object of each kind, by SDK module. None of them affects another scenario. */
function buildObjects(t: Scenario, certificateRequest: string) {
  const unmatchedSelector = { matchLabels: { nobody: t.id } };
  const jobTemplate = buildWorkloadSpec("finite", {}, { restartPolicy: "Never" }).template;
  const webhook = {
    name: "none.example.com",
    admissionReviewVersions: ["v1"],
    sideEffects: "None",
    clientConfig: { url: "https://localhost/" },
  };
  const buildRoleRef = (kind) => ({ apiGroup: "rbac.authorization.k8s.io", kind, name: t.id });
  const subjects = [{ kind: "User", name: t.id }];
  const rules = [{ apiGroups: [""], resources: ["pods"], verbs: ["get"] }];
  const storage = { storageClassName: t.id, accessModes: ["ReadWriteOnce"] };
  const regarding = { kind: "Pod", name: "some", namespace: t.namespace };
  const devices = { requests: [{ name: "gpu", exactly: { deviceClassName: t.id } }] };
  const { metadata, spec } = buildCrd(t.group, "Widget");
  const address = `2001:db8::1${t.id.slice(1, 4)}:1${t.id.slice(4, 7)}`;
  return {
    "core.v1": {
      ConfigMap: { data: { a: "" }, binaryData: { b: "AAEC" } },
      Endpoints: { subsets: [{ addresses: [{ ip: "192.0.2.9" }, { ip: "192.0.2.1" }], ports: [{ port: 80 }] }] },
      Event: { involvedObject: regarding, reason: "Tested", firstTimestamp: "2024-01-02T03:04:05+02:00" },
      LimitRange: { spec: { limits: [{ type: "PersistentVolumeClaim", max: { storage: "1024Gi" } }] } },
      Namespace: { metadata: { name: t.getUniqueName("more") } },
      PersistentVolume: { spec: { ...storage, capacity: { storage: "1024Mi" }, hostPath: { path: "/data" } } },
      PersistentVolumeClaim: { spec: { ...storage, resources: { requests: { storage: "0.5Gi" } } } },
      Pod: {
        spec: buildWorkloadSpec(
          "pod",
          { resources: { limits: { cpu: "0.1" } } },
          { tolerations: [{ operator: "Exists", key: "a" }] },
        ).template.spec,
      },
      PodTemplate: { template: jobTemplate },
      ReplicationController: { spec: { replicas: 1, template: buildWorkloadSpec("controller").template } },
      ResourceQuota: { spec: { hard: { "requests.storage": "2048Gi" } } },
      Secret: { stringData: { a: "one secret" } },
      Service: {
        metadata: { name: "dns" },
        spec: {
          selector: { app: "deployment" },
          ports: ["TCP", "UDP"].map((protocol) => ({ name: protocol.toLowerCase(), port: 53, protocol })),
        },
      },
      ServiceAccount: { imagePullSecrets: [{ name: "registry" }] },
    },
    "admissionregistration.v1": {
      MutatingWebhookConfiguration: { webhooks: [webhook] },
      ValidatingWebhookConfiguration: { webhooks: [webhook] },
      ValidatingAdmissionPolicy: {
        spec: {
          matchConstraints: {
            resourceRules: [
              { apiGroups: [t.group], apiVersions: ["v1"], operations: ["CREATE"], resources: ["widgets"] },
            ],
          },
          validations: [{ expression: "true" }],
        },
      },
      ValidatingAdmissionPolicyBinding: { spec: { policyName: t.id, validationActions: ["Warn"] } },
    },
    "apiextensions.v1": { CustomResourceDefinition: { metadata, spec } },
    "apiregistration.v1": {
      APIService: {
        metadata: { name: `v1.local.${t.group}` },
        spec: { group: `local.${t.group}`, version: "v1", groupPriorityMinimum: 100, versionPriority: 1 },
      },
    },
    "apps.v1": {
      ControllerRevision: { revision: 1, data: { any: ["thing"] } },
      DaemonSet: { spec: buildWorkloadSpec("daemon") },
      Deployment: { spec: buildWorkloadSpec("deployment") },
      ReplicaSet: { spec: buildWorkloadSpec("replicas") },
      StatefulSet: { spec: { serviceName: "none", ...buildWorkloadSpec("stateful") } },
    },
    "autoscaling.v1": {
      HorizontalPodAutoscaler: {
        metadata: { name: "old" },
        spec: {
          scaleTargetRef: { apiVersion: "apps/v1", kind: "Deployment", name: "none" },
          maxReplicas: 2,
          targetCPUUtilizationPercentage: 50,
        },
      },
    },
    "autoscaling.v2": {
      HorizontalPodAutoscaler: {
        spec: { scaleTargetRef: { apiVersion: "apps/v1", kind: "Deployment", name: "none" }, maxReplicas: 2 },
      },
    },
    "batch.v1": {
      CronJob: { spec: { schedule: "@yearly", suspend: true, jobTemplate: { spec: { template: jobTemplate } } } },
      Job: { spec: { template: jobTemplate } },
    },
    "certificates.v1": {
      CertificateSigningRequest: {
        spec: { request: btoa(certificateRequest), signerName: "example.com/nobody", usages: ["client auth"] },
      },
    },
    "coordination.v1": { Lease: { spec: { holderIdentity: "a", renewTime: "2024-01-02T03:04:05.000000+02:00" } } },
    "discovery.v1": {
      EndpointSlice: { addressType: "IPv4", endpoints: [{ addresses: ["192.0.2.1"] }], ports: [{ port: 80 }] },
    },
    "events.v1": {
      Event: {
        metadata: { name: "newer" },
        regarding,
        eventTime: "2024-01-02T03:04:05.000000Z",
        type: "Normal",
        reason: "Tested",
        action: "Test",
        reportingController: "example.com/test",
        reportingInstance: "one",
      },
    },
    "flowcontrol.v1": {
      FlowSchema: { spec: { priorityLevelConfiguration: { name: t.id } } },
      PriorityLevelConfiguration: {
        spec: { type: "Limited", limited: { nominalConcurrencyShares: 0, limitResponse: { type: "Reject" } } },
      },
    },
    "networking.v1": {
      IPAddress: {
        metadata: { name: address },
        spec: { parentRef: { group: t.group, resource: "widgets", name: "a" } },
      },
      Ingress: { spec: { defaultBackend: { service: { name: "dns", port: { number: 53 } } } } },
      IngressClass: { spec: { controller: "example.com/ingress" } },
      NetworkPolicy: { spec: { podSelector: {}, egress: [{}] } },
    },
    "node.v1": { RuntimeClass: { handler: "runc", overhead: { podFixed: { cpu: "0.25" } } } },
    "policy.v1": { PodDisruptionBudget: { spec: { minAvailable: 0, selector: unmatchedSelector } } },
    "rbac.v1": {
      ClusterRole: { rules },
      ClusterRoleBinding: { roleRef: buildRoleRef("ClusterRole"), subjects },
      Role: { rules },
      RoleBinding: { roleRef: buildRoleRef("Role"), subjects },
    },
    "resource.v1": {
      DeviceClass: { spec: {} },
      ResourceClaim: { spec: { devices } },
      ResourceClaimTemplate: { spec: { spec: { devices } } },
    },
    "scheduling.v1": { PriorityClass: { value: 0, globalDefault: false } },
    "storage.v1": {
      CSIDriver: { spec: { attachRequired: false } },
      CSINode: { spec: { drivers: [{ name: "disk.example.com", nodeID: "one" }] } },
      CSIStorageCapacity: { storageClassName: t.id, capacity: "1024Gi", nodeTopology: unmatchedSelector },
      StorageClass: { provisioner: "kubernetes.io/no-provisioner" },
      VolumeAttributesClass: { driverName: "disk.example.com", parameters: { iops: "100" } },
    },
  };
}

scenario("one object of each stable built-in kind has no diff, is updated in place and is destroyed", async (t) => {
  const certificateRequest = readFileSync(join(t.access.directory, "client.csr"), "utf8");
  const objects = Object.entries(buildObjects(t, certificateRequest)).flatMap(([module, kinds]) =>
    Object.entries(kinds).map(([kind, fields]) => ({ module, kind, fields })),
  );
  const modules = { ...k8s };
  const program = (labels) => () => {
    for (const { module, kind, fields } of objects) {
      const [group, version] = module.split(".");
      new modules[group][version][kind](module, { ...fields, metadata: { name: t.id, labels, ...fields.metadata } });
    }
  };
  const stack = t.createStack();
  const listStateOutputs = () => stack.getResources().flatMap(({ outputs }) => (outputs?.metadata ? [outputs] : []));
  const findLiveObject = ({ apiVersion, kind, metadata }) => t.kube.find(`${apiVersion}/${kind}`, metadata.name);

  const original = program({ kept: "yes", dropped: "soon" });
  await stack.up(original, { args: ["--parallel=64"] });
  const created = listStateOutputs();
  assert.equal(created.length, objects.length);
  await stack.assertNoChangesInPreview(original);
  assertChanges(await stack.refresh(), []);
  await stack.assertNoChanges(original);

  const updates = objects.map(({ module, kind }) => `update ${kind} ${module}`);
  assertChanges(await stack.preview(program({ kept: "yes" })), updates);
  assertChanges(await stack.up(program({ kept: "yes" })), updates);
  for (const object of created) {
    const { uid, labels } = (await findLiveObject(object)).metadata;
    assert.deepEqual([uid, labels.kept, labels.dropped], [object.metadata.uid, "yes", undefined], object.kind);
  }

  await stack.destroy();
  for (const object of created) assert.equal(await findLiveObject(object), undefined, object.kind);
});
