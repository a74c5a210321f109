import assert from "node:assert/strict";
import { test } from "node:test";
import { listBuiltInKinds } from "../../../src/kinds/built-in.ts";
import { findLifecycleIssue, isServed, parseKubernetesVersion } from "../../../src/kinds/lifecycle.ts";

const FLOW_CONTROL_KINDS = "FlowSchema PriorityLevelConfiguration";

/** Every removal in Kubernetes' Deprecated API Migration Guide: minor version, API version, kinds, replacement. */
const REMOVALS = [
  [32, "flowcontrol.apiserver.k8s.io/v1beta3", FLOW_CONTROL_KINDS, "flowcontrol.apiserver.k8s.io/v1"],
  [29, "flowcontrol.apiserver.k8s.io/v1beta2", FLOW_CONTROL_KINDS, "flowcontrol.apiserver.k8s.io/v1"],
  [27, "storage.k8s.io/v1beta1", "CSIStorageCapacity", "storage.k8s.io/v1"],
  // The guide names v1beta2, which the same release deprecates.
  [26, "flowcontrol.apiserver.k8s.io/v1beta1", FLOW_CONTROL_KINDS, "flowcontrol.apiserver.k8s.io/v1beta3"],
  [26, "autoscaling/v2beta2", "HorizontalPodAutoscaler", "autoscaling/v2"],
  [25, "batch/v1beta1", "CronJob", "batch/v1"],
  [25, "discovery.k8s.io/v1beta1", "EndpointSlice", "discovery.k8s.io/v1"],
  [25, "events.k8s.io/v1beta1", "Event", "events.k8s.io/v1"],
  [25, "autoscaling/v2beta1", "HorizontalPodAutoscaler", "autoscaling/v2"],
  [25, "policy/v1beta1", "PodDisruptionBudget", "policy/v1"],
  [25, "policy/v1beta1", "PodSecurityPolicy", undefined],
  [25, "node.k8s.io/v1beta1", "RuntimeClass", "node.k8s.io/v1"],
  [22, "admissionregistration.k8s.io/v1beta1", "MutatingWebhookConfiguration", "admissionregistration.k8s.io/v1"],
  [22, "admissionregistration.k8s.io/v1beta1", "ValidatingWebhookConfiguration", "admissionregistration.k8s.io/v1"],
  [22, "apiextensions.k8s.io/v1beta1", "CustomResourceDefinition", "apiextensions.k8s.io/v1"],
  [22, "apiregistration.k8s.io/v1beta1", "APIService", "apiregistration.k8s.io/v1"],
  [22, "authentication.k8s.io/v1beta1", "TokenReview", "authentication.k8s.io/v1"],
  [22, "authorization.k8s.io/v1beta1", "LocalSubjectAccessReview SubjectAccessReview", "authorization.k8s.io/v1"],
  [22, "authorization.k8s.io/v1beta1", "SelfSubjectAccessReview SelfSubjectRulesReview", "authorization.k8s.io/v1"],
  [22, "certificates.k8s.io/v1beta1", "CertificateSigningRequest", "certificates.k8s.io/v1"],
  [22, "coordination.k8s.io/v1beta1", "Lease", "coordination.k8s.io/v1"],
  [22, "extensions/v1beta1", "Ingress", "networking.k8s.io/v1"],
  [22, "networking.k8s.io/v1beta1", "Ingress IngressClass", "networking.k8s.io/v1"],
  [22, "rbac.authorization.k8s.io/v1beta1", "ClusterRole ClusterRoleBinding", "rbac.authorization.k8s.io/v1"],
  [22, "rbac.authorization.k8s.io/v1beta1", "Role RoleBinding", "rbac.authorization.k8s.io/v1"],
  [22, "scheduling.k8s.io/v1beta1", "PriorityClass", "scheduling.k8s.io/v1"],
  [22, "storage.k8s.io/v1beta1", "CSIDriver CSINode StorageClass VolumeAttachment", "storage.k8s.io/v1"],
  [16, "extensions/v1beta1", "NetworkPolicy", "networking.k8s.io/v1"],
  [16, "extensions/v1beta1", "DaemonSet Deployment ReplicaSet", "apps/v1"],
  [16, "apps/v1beta1", "Deployment StatefulSet", "apps/v1"],
  [16, "apps/v1beta2", "DaemonSet Deployment ReplicaSet StatefulSet", "apps/v1"],
  [16, "extensions/v1beta1", "PodSecurityPolicy", "policy/v1beta1"],
];

test("each removal in Kubernetes' deprecation guide has its release and its replacement", () => {
  for (const [minor, apiVersion, kinds, replacement] of REMOVALS) {
    for (const kind of kinds.split(" ")) {
      const issue = findLifecycleIssue({ apiVersion, kind }, minor);
      const actual = [kind, issue.status, issue.removedIn, issue.replacement?.apiVersion];
      assert.deepEqual(actual, [kind, "removed", `1.${minor}`, replacement]);
      assert.equal(findLifecycleIssue({ apiVersion, kind }, minor - 1).status, "deprecated", kind);
    }
  }
});

test("a replacement is always served by the target release", () => {
  for (let minor = 25; minor <= 37; minor++) {
    for (const kind of listBuiltInKinds()) {
      const replacement = findLifecycleIssue(kind, minor)?.replacement;
      if (replacement) assert.ok(isServed(replacement, minor), `${JSON.stringify(kind)} in 1.${minor}`);
    }
  }
});

test("the message names the release and the replacement", () => {
  const getMessage = (apiVersion, kind, minor) => findLifecycleIssue({ apiVersion, kind }, minor)?.message;
  assert.equal(getMessage("v1", "Endpoints", 32), undefined);
  assert.equal(getMessage("example.com/v1beta1", "Ingress", 37), undefined);
  assert.equal(
    getMessage("v1", "Endpoints", 33),
    "Endpoints in v1 is deprecated since Kubernetes 1.33. Use EndpointSlice in discovery.k8s.io/v1.",
  );
  assert.equal(
    getMessage("extensions/v1beta1", "PodSecurityPolicy", 25),
    "PodSecurityPolicy in extensions/v1beta1 was removed in Kubernetes 1.16. It has no replacement.",
  );
  assert.match(
    getMessage("flowcontrol.apiserver.k8s.io/v1", "FlowSchema", 28),
    /needs Kubernetes 1.29 or later. Use .*v1beta3/,
  );
  assert.match(getMessage("rbac.authorization.k8s.io/v1alpha1", "Role", 25), /removed in Kubernetes 1.23/);
});

test("a version is accepted as kubectl and cloud providers print it", () => {
  for (const text of ["1.30", "v1.30", "1.30.2", "v1.30.4-eks-a737599", "v1.30.1+k3s1"]) {
    assert.equal(parseKubernetesVersion(text), 30);
  }
  for (const text of ["", "1.3", "1.24", "2.30", "30", "latest", "1.30.x", "1.300"]) {
    assert.throws(() => parseKubernetesVersion(text), /not a supported Kubernetes version.*Pass 1.25 or later/s);
  }
});
