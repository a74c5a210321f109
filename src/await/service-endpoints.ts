import { toEndpointSlicesRef } from "../kinds/endpoint-slices.ts";
import { getObjectRef, type ObjectRef } from "../kinds/object.ts";
import type { Cluster } from "../kube/cluster.ts";
import { isRbacForbidden } from "../kube/errors.ts";
import type { ReadAhead } from "../kube/read-ahead.ts";
import type { JsonObject } from "../util/json.ts";
import { getAt } from "../util/path.ts";
import { readEndpointSlices, readObject } from "./queries.ts";
import { getObjectsAt, getPhase, getStringAt, isTerminating } from "./rules/fields.ts";
import type { ServiceEndpoints } from "./rules/status.ts";
import type { WatchEvent } from "./shared-watch.ts";

/** What reading the endpoints of a Service needs. */
export interface EndpointsContext {
  cluster: Cluster;
  /** The namespaces in which RBAC denies `list` on EndpointSlices, so that the deprecated Endpoints are read. */
  slicesForbiddenIn: Set<string | undefined>;
}

/** Returns the reference to the Endpoints object of `service`. */
export function toEndpointsRef(service: ObjectRef): ObjectRef {
  return { ...service, kind: "Endpoints" };
}

/** Reads the endpoints of `service` once, for a refresh. */
export async function readServiceEndpoints(
  { cluster, slicesForbiddenIn }: EndpointsContext,
  service: ObjectRef,
  readAhead: ReadAhead,
  signal: AbortSignal,
): Promise<ServiceEndpoints> {
  if (!slicesForbiddenIn.has(service.namespace)) {
    const ref = toEndpointSlicesRef(service);
    try {
      const list =
        (await readAhead.takeEndpointSlices(ref, signal)) ?? (await readEndpointSlices(cluster, ref, signal));
      return summarizeEndpoints(getObjectsAt(list, "items"));
    } catch (error) {
      if (!isRbacForbidden(error)) throw error;
      slicesForbiddenIn.add(service.namespace);
    }
  }
  const ref = toEndpointsRef(service);
  const endpoints = (await readAhead.takeObject(ref, signal)) ?? (await readObject(cluster, ref, signal));
  return summarizeEndpoints(endpoints ? [endpoints] : []);
}

/** Returns `sources`, a Service's EndpointSlices or its Endpoints object, after `event`. */
export function applyEndpointsEvent(sources: JsonObject[], { isDeleted, object }: WatchEvent): JsonObject[] {
  if (!object) return [];
  if (object.kind === "List") return getObjectsAt(object, "items");
  const others = sources.filter((source) => getObjectRef(source).name !== getObjectRef(object).name);
  return isDeleted ? others : [...others, object];
}

/** Returns the targets in `sources`, which are EndpointSlices or an Endpoints object. Omits terminating Pods. */
export function summarizeEndpoints(sources: JsonObject[]): ServiceEndpoints {
  const endpoints = sources
    .flatMap((slice) => getObjectsAt(slice, "endpoints"))
    .filter((endpoint) => getAt(endpoint, "conditions", "terminating") !== true);
  const subsets = sources.flatMap((source) => getObjectsAt(source, "subsets"));
  const getAddresses = (key: string): JsonObject[] => subsets.flatMap((subset) => getObjectsAt(subset, key));
  // The API defines an unset `ready` as true.
  const readyEntries = [
    ...endpoints.filter((endpoint) => getAt(endpoint, "conditions", "ready") !== false),
    ...getAddresses("addresses"),
  ];
  const allEntries = [...endpoints, ...getAddresses("addresses"), ...getAddresses("notReadyAddresses")];
  return { readyTargets: new Set(readyEntries.map(getTargetName)), allTargets: new Set(allEntries.map(getTargetName)) };
}

/** Returns the Pod name, which is the same in each address family and for each port, or else the IP address. */
function getTargetName(entry: JsonObject): string {
  return getStringAt(entry, "targetRef", "name") || getStringAt(entry, "addresses", 0) || getStringAt(entry, "ip");
}

/** Returns whether `allTargets` has exactly those of `pods` that are active and have an IP address. */
export function matchesPods({ allTargets }: ServiceEndpoints, pods: JsonObject[]): boolean {
  const activePods = pods.filter(
    (pod) =>
      getStringAt(pod, "status", "podIP") && !isTerminating(pod) && !["Succeeded", "Failed"].includes(getPhase(pod)),
  );
  return activePods.length === allTargets.size && activePods.every((pod) => allTargets.has(getObjectRef(pod).name));
}
