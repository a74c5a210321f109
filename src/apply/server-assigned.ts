// A dry run assigns UIDs, addresses and ports that the real write assigns differently. A preview must not pass them on.

import { getObjectGroupKind, getUid } from "../kinds/object.ts";
import { asArray, isDeepEqual, type JsonObject, omit } from "../util/json.ts";
import { expandPathPattern, getAt, type Path, withAt } from "../util/path.ts";
import { findStringPaths, UNKNOWN } from "../util/properties.ts";

const TOKEN_VOLUME = /^kube-api-access-\w{5}$/;
export const REVISION_ANNOTATION = ["metadata", "annotations", "deployment.kubernetes.io/revision"];

/**
 * Returns `object`, the predicted result of writing `inputs`, with each value that the cluster will assign unknown.
 * `previous` is the recorded object, for an update.
 */
export function withUnknownAssignedValues(object: JsonObject, inputs: JsonObject, previous?: JsonObject): JsonObject {
  const metadataPaths = (previous ? ["resourceVersion"] : ["resourceVersion", "uid", "creationTimestamp"]).map(
    (key) => ["metadata", key],
  );
  const isUndeclared = (path: Path): boolean => !getAt(inputs, ...path);
  const isKept = (path: Path): boolean => {
    const value = getAt(previous, ...path);
    return value !== undefined && isDeepEqual(value, getAt(object, ...path));
  };
  const paths = [
    ...getAllocatedPaths(object).filter((path) => isUndeclared(path) && !isKept(path)),
    ...(previous ? getUpdatedPaths(object, previous) : getCreatedPaths(object).filter(isUndeclared)),
  ];
  // `apply` on `metadata` is skipped if any part of it is unknown. For a Namespace, that would make the namespace of
  // every object in it unknown, and the preview would show them all as replaced. So these values are left out instead.
  const isNamespace = getObjectGroupKind(object) === "Namespace";
  const withMetadata = metadataPaths.reduce(
    (it, path) => setIfKnown(it, path, isNamespace ? undefined : UNKNOWN),
    object,
  );
  return paths.reduce((it, path) => setIfKnown(it, path, UNKNOWN), withMetadata);
}

/** Sets the value at `path`, unless one of its parents is unknown. */
function setIfKnown(object: JsonObject, path: Path, value: typeof UNKNOWN | undefined): JsonObject {
  const hasUnknownParent = path.some((_, end) => getAt(object, ...path.slice(0, end)) === UNKNOWN);
  return hasUnknownParent ? object : withAt(object, path, value);
}

/** Returns the paths of the addresses and ports that the API server allocates to a Service. */
function getAllocatedPaths(object: JsonObject): Path[] {
  const type = getAt(object, "spec", "type") ?? "ClusterIP";
  if (getObjectGroupKind(object) !== "Service" || type === "ExternalName") return [];
  const hasNodePorts = type !== "ClusterIP" && getAt(object, "spec", "allocateLoadBalancerNodePorts") !== false;
  const ports = hasNodePorts ? asArray(getAt(object, "spec", "ports")) : [];
  const hasHealthCheck = type === "LoadBalancer" && getAt(object, "spec", "externalTrafficPolicy") === "Local";
  const keys = [
    ...(getAt(object, "spec", "clusterIP") === "None" ? [] : ["clusterIP", "clusterIPs"]),
    ...(hasHealthCheck ? ["healthCheckNodePort"] : []),
  ];
  return [...keys.map((key) => ["spec", key]), ...ports.map((_, index) => ["spec", "ports", index, "nodePort"])];
}

function getCreatedPaths(object: JsonObject): Path[] {
  const uid = getUid(object);
  const kind = getObjectGroupKind(object);
  const paths: Path[] = [["metadata", "name"]];
  // A Job's selector and labels repeat its UID, and admission adds a volume with a random name to a Pod.
  if (kind === "Job.batch")
    paths.push(
      ...findStringPaths(object, (text) => text === uid && text !== UNKNOWN).filter((path) => path[1] !== "uid"),
    );
  if (kind === "Pod") paths.push(["spec", "nodeName"], ...findStringPaths(object, (text) => TOKEN_VOLUME.test(text)));
  if (kind === "PersistentVolumeClaim") paths.push(["spec", "volumeName"]);
  if (kind === "Secret" && object.type === "kubernetes.io/service-account-token") paths.push(["data"]);
  return paths;
}

/** Returns the paths that a controller rewrites once the update has changed what it acts on. */
function getUpdatedPaths(object: JsonObject, previous: JsonObject): Path[] {
  const hasChanged = (...path: Path): boolean => !isDeepEqual(getAt(object, ...path), getAt(previous, ...path));
  const getContent = (it: JsonObject): JsonObject => omit(it, ["metadata", "status"]);
  const isGenerationStale =
    !hasChanged("metadata", "generation") && !isDeepEqual(getContent(object), getContent(previous));
  const paths = isGenerationStale ? expandPathPattern(object, ["metadata", "generation"]) : [];
  if (hasChanged("spec", "template")) paths.push(...expandPathPattern(object, REVISION_ANNOTATION));

  // The address of a load balancer, which DNS records are made from, outlives most edits.
  const statusCauses = new Map([
    ["Service", ["type", "loadBalancerClass", "loadBalancerIP"]],
    ["Ingress.networking.k8s.io", ["ingressClassName"]],
  ]).get(getObjectGroupKind(object));
  const changesStatus = statusCauses?.some((key) => hasChanged("spec", key)) ?? hasChanged("spec");
  return changesStatus ? [...paths, ...expandPathPattern(object, ["status"])] : paths;
}
