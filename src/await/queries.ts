import { SERVICE_NAME_LABEL } from "../kinds/endpoint-slices.ts";
import { getGroupKind, getObjectGroupKind, getObjectRef, type ObjectRef } from "../kinds/object.ts";
import { rollsOutOnTemplateChange } from "../kinds/workloads.ts";
import { ENDPOINT_SLICES, PODS } from "../kube/api-resources.ts";
import type { ListOptions } from "../kube/client.ts";
import type { ApiResource, Cluster } from "../kube/cluster.ts";
import { isRbacForbidden } from "../kube/errors.ts";
import { asArray, asObject, type Json, type JsonObject } from "../util/json.ts";
import { getAt } from "../util/path.ts";
import { getObjectsAt, getStringAt } from "./rules/fields.ts";

export function buildNameSelector(name: string): string {
  return `metadata.name=${name.replace(/[\\,=]/g, "\\$&")}`;
}

/** Lists only the first page, to bound time and memory in a large namespace. Returns undefined on any error. */
export async function tryList(
  cluster: Cluster,
  resource: ApiResource,
  options: ListOptions,
): Promise<JsonObject[] | undefined> {
  const page = await cluster.client.list(resource, { limit: 500, retryOn5xx: false, ...options }).catch(() => {});
  return page?.items;
}

/** Gets `ref`, or lists it by name if RBAC denies `get`: a Role for the Go provider may grant only `list` and `watch`. */
export async function readObject(
  cluster: Cluster,
  ref: ObjectRef,
  signal: AbortSignal,
): Promise<JsonObject | undefined> {
  try {
    return await cluster.get(ref, signal);
  } catch (error) {
    const resource = isRbacForbidden(error) && (await cluster.findResource(ref));
    const options = { namespace: ref.namespace, fieldSelector: buildNameSelector(ref.name), signal };
    const items = resource && (await tryList(cluster, resource, options));
    if (!items) throw error;
    return items[0];
  }
}

/** Returns a `List` of the EndpointSlices of the Service that `ref` names. */
export async function readEndpointSlices(cluster: Cluster, ref: ObjectRef, signal: AbortSignal): Promise<JsonObject> {
  const options = { namespace: ref.namespace, labelSelector: `${SERVICE_NAME_LABEL}=${ref.name}`, signal };
  const { items, resourceVersion = "" } = await cluster.client.list(ENDPOINT_SLICES, options);
  return { kind: "List", metadata: { resourceVersion }, items };
}

/** The kinds whose `spec.selector` is a map of labels. */
const MAP_SELECTOR_KINDS = new Set(["Service", "ReplicationController"]);
/** The kinds, besides rolling workloads, whose `spec.selector` is a `LabelSelector`. */
const LABEL_SELECTOR_KINDS = new Set(["ReplicaSet.apps", "Job.batch"]);

/** Returns the label selector for the Pods of `live` in query syntax, or "" if it has none. */
export function formatPodSelector(live: JsonObject): string {
  const kind = getObjectGroupKind(live);
  const selector = getAt(live, "spec", "selector");
  if (MAP_SELECTOR_KINDS.has(kind)) return formatLabels(selector).join(",");
  if (!rollsOutOnTemplateChange(live) && !LABEL_SELECTOR_KINDS.has(kind)) return "";
  const expressions = getObjectsAt(selector, "matchExpressions").map(({ key, operator, values }) => {
    if (operator === "Exists") return `${key}`;
    if (operator === "DoesNotExist") return `!${key}`;
    return `${key} ${String(operator).toLowerCase()} (${asArray(values).join(",")})`;
  });
  return [...formatLabels(getAt(selector, "matchLabels")), ...expressions].join(",");
}

function formatLabels(labels: Json | undefined): string[] {
  return Object.entries(asObject(labels)).map(([key, value]) => `${key}=${value}`);
}

/** Returns the Pods that `live` selects, or `live` itself if it is a Pod. Returns undefined if the list fails. */
export async function listPods(
  cluster: Cluster,
  live: JsonObject,
  signal: AbortSignal,
): Promise<JsonObject[] | undefined> {
  const ref = getObjectRef(live);
  if (getGroupKind(ref) === "Pod") return [live];
  const labelSelector = formatPodSelector(live);
  return labelSelector ? tryList(cluster, PODS, { namespace: ref.namespace, labelSelector, signal }) : [];
}

export function getPvcNames(pod: JsonObject): string[] {
  const volumes = getObjectsAt(pod, "spec", "volumes");
  return volumes.map((volume) => getStringAt(volume, "persistentVolumeClaim", "claimName")).filter(Boolean);
}
