import { asObject, type JsonObject } from "../../util/json.ts";
import { getAt } from "../../util/path.ts";
import { getObjectsAt, getStringAt } from "./fields.ts";
import { type ReadinessStatus, type RelatedObjects, toReady, toWaiting } from "./status.ts";
import { checkPodCount } from "./workloads.ts";

/** Short, because the missing Pods or Services may depend on the object that is waiting for them. */
const GRACE_PERIOD_SECONDS = 10;
export const NO_ADDRESS = "it has no load balancer address";
const SERVICE_HINT =
  'If this cluster has no load balancers, use another type, or annotate it with pulumi.com/skipAwait: "true".';
const INGRESS_HINT =
  "Check that an ingress controller serves its IngressClass. " +
  'If yours publishes no address, annotate the Ingress with pulumi.com/skipAwait: "true".';

export function getServiceStatus(live: JsonObject, { endpoints, expectsPods }: RelatedObjects): ReadinessStatus {
  const isLoadBalancer = getStringAt(live, "spec", "type") === "LoadBalancer";
  if (isLoadBalancer && !hasAddress(live)) return toWaiting(NO_ADDRESS, SERVICE_HINT);
  if (!dependsOnPods(live)) return toReady();
  const gracePeriod = { seconds: GRACE_PERIOD_SECONDS, result: toReady() };
  if (!endpoints) return { ...toWaiting("its endpoints have not been observed"), gracePeriod };
  // One ready Pod serves traffic. The others may be standbys, which stay unready until they become the leader.
  if (endpoints.readyTargets.size > 0) return toReady();
  const totalCount = endpoints.allTargets.size;
  if (totalCount === 0 && expectsPods) return { ...toWaiting("its Pods have not started"), gracePeriod };
  return checkPodCount(0, totalCount, "ready") ?? toReady();
}

export function getIngressStatus(live: JsonObject, { missingServices }: RelatedObjects): ReadinessStatus {
  if (!hasAddress(live)) return toWaiting(NO_ADDRESS, INGRESS_HINT);
  if (!missingServices?.size) return toReady();
  const warning = `routes to a Service that was not found: ${[...missingServices].join(", ")}`;
  return { ...toWaiting(`it ${warning}`), gracePeriod: { seconds: GRACE_PERIOD_SECONDS, result: toReady(warning) } };
}

export function getServiceSelector(service: JsonObject): JsonObject {
  return asObject(getAt(service, "spec", "selector"));
}

/** Returns whether the readiness of `service` depends on the Pods that it selects. */
export function dependsOnPods(service: JsonObject): boolean {
  return (
    getStringAt(service, "spec", "type") !== "ExternalName" &&
    getStringAt(service, "spec", "clusterIP") !== "None" &&
    Object.keys(getServiceSelector(service)).length > 0
  );
}

/** Returns the Services that the rules of `ingress` route to. For AWS's controller, `use-annotation` marks an action. */
export function getBackendServiceNames(ingress: JsonObject): Set<string> {
  const names = getObjectsAt(ingress, "spec", "rules")
    .flatMap((rule) => getObjectsAt(rule, "http", "paths"))
    .filter((path) => getStringAt(path, "backend", "service", "port", "name") !== "use-annotation")
    .map((path) => getStringAt(path, "backend", "service", "name"));
  return new Set(names.filter(Boolean));
}

export function hasAddress(live: JsonObject): boolean {
  return getObjectsAt(live, "status", "loadBalancer", "ingress").length > 0;
}
