import type { JsonObject } from "../util/json.ts";
import { forEachLeaf, getAt, type Path } from "../util/path.ts";
import { getGroupKind, getObjectRef } from "./object.ts";

const ROLLING_KINDS = ["Deployment.apps", "StatefulSet.apps", "DaemonSet.apps"];
const NON_ROLLING_KINDS = ["Pod", "Job.batch", "ReplicaSet.apps", "ReplicationController"];

/** Returns whether a change to the Pod template restarts the Pods. */
export function rollsOutOnTemplateChange(object: JsonObject): boolean {
  return ROLLING_KINDS.includes(getGroupKind(getObjectRef(object)));
}

/** Returns whether the controller of `workload` updates a Pod only when that Pod is deleted. */
export function hasOnDeleteStrategy(workload: JsonObject): boolean {
  return getAt(workload, "spec", "updateStrategy", "type") === "OnDelete";
}

/** Returns whether the Pods restart only if `object` is replaced. */
export function requiresReplacementToRestart(object: JsonObject): boolean {
  return NON_ROLLING_KINDS.includes(getGroupKind(getObjectRef(object)));
}

/** Returns whether the Pods of `workload` refer to any ConfigMap or Secret, and to any PersistentVolumeClaim. */
export function getPodReferences(workload: JsonObject): { hasConfigMapOrSecretRef: boolean; hasPvcRef: boolean } {
  const references = { hasConfigMapOrSecretRef: false, hasPvcRef: false };
  forEachLeaf(workload.spec ?? null, (_, path) => {
    const parent = String(path.at(-2));
    references.hasConfigMapOrSecretRef ||= /^(configMap|secret)(Ref|KeyRef)?$/.test(parent);
    references.hasPvcRef ||= parent === "persistentVolumeClaim";
  });
  return references;
}

/** Returns the `rollingUpdate` defaults that the API server rejects together with the strategy type in `declared`. */
export function getStaleStrategyDefaults(declared: JsonObject): Path[] {
  if (!rollsOutOnTemplateChange(declared)) return [];
  return ["strategy", "updateStrategy"]
    .filter((name) => ["Recreate", "OnDelete"].includes(String(getAt(declared, "spec", name, "type"))))
    .map((name) => ["spec", name, "rollingUpdate"])
    .filter((path) => getAt(declared, ...path) === undefined);
}
