import { getObjectGroupKind } from "../../kinds/object.ts";
import { hasOnDeleteStrategy, rollsOutOnTemplateChange } from "../../kinds/workloads.ts";
import { asNumber, isDeepEqual, type JsonObject } from "../../util/json.ts";
import { formatPath, getAt, isWithin, type Path } from "../../util/path.ts";
import { UNKNOWN } from "../../util/properties.ts";
import type { FieldChange } from "../field-changes.ts";

/** Returns whether a change of the Pod template makes the controller of `workload` replace its Pods. */
export function rollsOut(workload: JsonObject): boolean {
  if (!rollsOutOnTemplateChange(workload) || getAt(workload, "spec", "paused") === true) return false;
  return !hasOnDeleteStrategy(workload);
}

/** A Patch may add or remove a whole `spec` that has no template. An unknown `spec` may have any. */
export function changesPodTemplate({ newPath, before, after }: FieldChange): boolean {
  if (formatPath(newPath) !== "spec") return isWithin(newPath, ["spec", "template"]);
  return after === UNKNOWN || !isDeepEqual(getAt(before, "template"), getAt(after, "template"));
}

/** Returns the number of long-running Pods of `live`, or `undefined` for a kind that has none. */
export function getPodCount(live: JsonObject): number | undefined {
  const getCount = (...path: Path): number | undefined => asNumber(getAt(live, ...path));
  switch (getObjectGroupKind(live)) {
    case "Pod":
      return 1;
    case "DaemonSet.apps":
      return getCount("status", "currentNumberScheduled") ?? 0;
    case "Deployment.apps":
    case "StatefulSet.apps":
    case "ReplicaSet.apps":
    case "ReplicationController":
      return getCount("status", "replicas") ?? getCount("spec", "replicas") ?? 1;
    default:
      return undefined;
  }
}
