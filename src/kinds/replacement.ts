import { asArray, type JsonObject } from "../util/json.ts";
import { getAt, type Path, parsePath } from "../util/path.ts";
import { isConfigMapOrSecret } from "./config-maps-and-secrets.ts";
import { CRD_GROUP_KIND, getGroupKind, getObjectRef } from "./object.ts";

const CONTAINER_FIELDS = `args command env image imagePullPolicy lifecycle livenessProbe ports readinessProbe resources
  securityContext stdin stdinOnce terminationMessagePath terminationMessagePolicy tty volumeDevices volumeMounts
  workingDir`;
const POD_FIELDS = `affinity automountServiceAccountToken dnsConfig dnsPolicy enableServiceLinks hostAliases hostIPC
  hostNetwork hostPID hostname imagePullSecrets nodeName nodeSelector overhead preemptionPolicy priority
  priorityClassName readinessGates restartPolicy runtimeClassName schedulerName securityContext serviceAccount
  serviceAccountName shareProcessNamespace subdomain terminationGracePeriodSeconds volumes`;
const VOLUME_SOURCE_FIELDS = `awsElasticBlockStore azureDisk azureFile cephfs cinder csi fc flexVolume flocker
  gcePersistentDisk glusterfs hostPath iscsi local nfs photonPersistentDisk portworxVolume quobyte rbd scaleIO storageos
  vsphereVolume`;

/** Returns the path of each of the whitespace-separated `names` under each of `prefixes`. */
function parsePaths(names: string, prefixes = ["spec."]): Path[] {
  return prefixes.flatMap((prefix) => names.split(/\s+/).map((name) => parsePath(prefix + name)));
}

/** Immutable in some or all Kubernetes versions. A change replaces the object, unless the API server accepts it. */
const IMMUTABLE_FIELDS = new Map<string, Path[]>([
  ["Deployment.apps", parsePaths("selector")],
  ["DaemonSet.apps", parsePaths("selector")],
  [
    "StatefulSet.apps",
    parsePaths("podManagementPolicy revisionHistoryLimit selector serviceName volumeClaimTemplates"),
  ],
  ["Job.batch", parsePaths("completions parallelism selector template")],
  ["Service", parsePaths("clusterIP")],
  ["PersistentVolumeClaim", parsePaths("accessModes selector storageClassName volumeName")],
  ["PersistentVolume", parsePaths(VOLUME_SOURCE_FIELDS)],
  [
    "Pod",
    parsePaths(POD_FIELDS).concat(parsePaths(CONTAINER_FIELDS, ["spec.containers.*.", "spec.initContainers.*."])),
  ],
  ["ResourceQuota", parsePaths("scopes")],
  ["RoleBinding.rbac.authorization.k8s.io", [["roleRef"]]],
  ["ClusterRoleBinding.rbac.authorization.k8s.io", [["roleRef"]]],
  ["StorageClass.storage.k8s.io", [["parameters"], ["provisioner"]]],
  ["Secret", [["type"]]],
]);

export function getImmutableFields(object: JsonObject): readonly Path[] {
  return IMMUTABLE_FIELDS.get(getGroupKind(getObjectRef(object))) ?? [];
}

/** Returns the fields that hold the data of a ConfigMap or Secret. */
export function getDataFields(object: JsonObject): readonly Path[] {
  return isConfigMapOrSecret(object) ? [["data"], ["binaryData"]] : [];
}

/** Returns whether the API server ignores the removal of `path`: a Service stays headless without `clusterIP: None`. */
export function ignoresRemoval(object: JsonObject, path: Path): boolean {
  const isService = getGroupKind(getObjectRef(object)) === "Service";
  return isService && path[1] === "clusterIP" && getAt(object, ...path) === "None";
}

/** Kinds whose objects can be recreated from their manifest without loss. */
const STATELESS_KINDS = new Set(
  `ConfigMap Pod ReplicationController ResourceQuota Secret Service DaemonSet.apps Deployment.apps ReplicaSet.apps
  StatefulSet.apps Job.batch EndpointSlice.discovery.k8s.io IngressClass.networking.k8s.io RuntimeClass.node.k8s.io
  ClusterRoleBinding.rbac.authorization.k8s.io RoleBinding.rbac.authorization.k8s.io PriorityClass.scheduling.k8s.io
  CSIDriver.storage.k8s.io StorageClass.storage.k8s.io PodDisruptionBudget.policy`.split(/\s+/),
);

/** Returns whether an immutable-field error from the API server is sufficient reason to replace `object`. */
export function isStateless(object: JsonObject): boolean {
  return STATELESS_KINDS.has(getGroupKind(getObjectRef(object))) && !mayHoldData(object);
}

/** Describes the data that deleting `object` destroys. Returns `undefined` for an object that holds none. */
export function describeHeldData(object: JsonObject): string | undefined {
  switch (getGroupKind(getObjectRef(object))) {
    case "PersistentVolumeClaim":
    case "PersistentVolume":
      return "its data";
    case "Namespace":
      return "every object in it";
    case CRD_GROUP_KIND:
      return "every object of its kind";
    case "StatefulSet.apps": {
      const policy = getAt(object, "spec", "persistentVolumeClaimRetentionPolicy", "whenDeleted");
      const hasPvcs = asArray(getAt(object, "spec", "volumeClaimTemplates")).length > 0;
      return policy === "Delete" && hasPvcs ? "its PersistentVolumeClaims and their data" : undefined;
    }
    default:
      return undefined;
  }
}

/** Returns whether `object` is of a kind that holds data. A Namespace or a CRD may still be empty. */
export function mayHoldData(object: JsonObject): boolean {
  return describeHeldData(object) !== undefined;
}
