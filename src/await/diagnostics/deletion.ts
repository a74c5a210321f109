import { getBuiltInKind } from "../../kinds/built-in.ts";
import { CRD_GROUP_KIND, getApiGroup, getGroupKind, getObjectRef, getQualifiedName } from "../../kinds/object.ts";
import { PODS } from "../../kube/api-resources.ts";
import type { ApiResource, Cluster } from "../../kube/cluster.ts";
import { raceAbortSignal } from "../../util/async.ts";
import { pluralize } from "../../util/format.ts";
import { asArray, type JsonObject } from "../../util/json.ts";
import { getAt } from "../../util/path.ts";
import { getPvcNames, listPods, tryList } from "../queries.ts";
import { findCondition, formatReason, getObjectsAt, getStringAt, isTerminating } from "../rules/fields.ts";
import type { Diagnostic } from "./diagnostic.ts";

const MAX_BLOCKER_COUNT = 10;
/** The Namespace conditions that only count its remaining objects. */
const SUMMARY_CONDITIONS = new Set(["NamespaceContentRemaining", "NamespaceFinalizersRemaining"]);
const FINALIZER_HINT =
  "A finalizer is removed by the controller that set it: check that this controller is running. " +
  "Removing the finalizer manually skips its cleanup.";

interface DeletionOptions {
  cluster: Cluster;
  /** Allows a list request for every kind in a Namespace. It is expensive, so only the final error sets it. */
  listAllKinds: boolean;
  signal: AbortSignal;
}

export function getFinalizers(object: JsonObject): string[] {
  return asArray(getAt(object, "metadata", "finalizers")).map(String);
}

/** Formats `finalizers` as `the finalizer a` or `the finalizers a, b`. */
function formatFinalizers(finalizers: string[]): string {
  return `the finalizer${finalizers.length === 1 ? "" : "s"} ${finalizers.join(", ")}`;
}

/** Returns why the terminating object `live` still exists, based only on its own fields. */
export function diagnoseOwnFinalizers(live: JsonObject): { reason: string; hints?: (string | undefined)[] } {
  const finalizers = getFinalizers(live);
  const foregroundHint = finalizers.includes("foregroundDeletion") ? getForegroundHint(live) : undefined;
  if (finalizers.some((name) => name !== "foregroundDeletion")) {
    return { reason: `it is blocked by ${formatFinalizers(finalizers)}`, hints: [FINALIZER_HINT, foregroundHint] };
  }
  if (live.kind === "Namespace") return { reason: "it is not yet empty" };
  if (finalizers.length === 0) return { reason: "it is still terminating" };
  return { reason: "its dependents must be deleted first (foregroundDeletion)", hints: [foregroundHint] };
}

/** Returns how to end the foreground deletion of a custom resource. Built-in controllers do not prolong one. */
function getForegroundHint(live: JsonObject): string | undefined {
  const ref = getObjectRef(live);
  if (getBuiltInKind(ref)) return undefined;
  const target = [getGroupKind(ref), ref.name, ...(ref.namespace ? ["--namespace", ref.namespace] : [])].join(" ");
  return (
    "A foreground deletion never ends if the operator recreates the dependents. " +
    `To end this one, run \`kubectl delete ${target} --cascade=background\`. ` +
    'To prevent it, annotate such objects with pulumi.com/deletionPropagationPolicy: "background".'
  );
}

/** Returns a diagnostic for each object and Namespace condition that blocks the deletion of `live`. */
export async function diagnoseDeletion(live: JsonObject, options: DeletionOptions): Promise<Diagnostic[]> {
  const blockers = await listBlockers(live, options);
  blockers.sort((a, b) => getFinalizers(b).length - getFinalizers(a).length);
  const diagnostics = blockers.slice(0, MAX_BLOCKER_COUNT).map((blocker) => diagnoseBlocker(blocker, live));
  if (blockers.length > MAX_BLOCKER_COUNT) {
    diagnostics.push({ message: `And at least ${pluralize(blockers.length - MAX_BLOCKER_COUNT, "more object")}.` });
  }
  for (const condition of live.kind === "Namespace" ? getObjectsAt(live, "status", "conditions") : []) {
    if (condition.status !== "True" || (blockers.length > 0 && SUMMARY_CONDITIONS.has(String(condition.type))))
      continue;
    const hint = condition.type === "NamespaceFinalizersRemaining" ? FINALIZER_HINT : undefined;
    diagnostics.push({ message: `${formatReason(condition)}.`, hint });
  }
  return diagnostics;
}

function diagnoseBlocker(blocker: JsonObject, deleting: JsonObject): Diagnostic {
  const ref = getObjectRef(blocker);
  const label = `${ref.kind} ${deleting.kind === "CustomResourceDefinition" ? getQualifiedName(ref) : ref.name}`;
  const finalizers = getFinalizers(blocker);
  if (deleting.kind === "PersistentVolumeClaim") return { message: `${label} still uses it.` };
  if (finalizers.length > 0)
    return { message: `${label} is blocked by ${formatFinalizers(finalizers)}.`, hint: FINALIZER_HINT };
  return { message: `${label} ${isTerminating(blocker) ? "is still terminating" : "still exists"}.` };
}

async function listBlockers(live: JsonObject, options: DeletionOptions): Promise<JsonObject[]> {
  const ref = getObjectRef(live);
  const { cluster, signal } = options;
  const listMetadata = async (resource: ApiResource, namespace?: string): Promise<JsonObject[]> =>
    (await tryList(cluster, resource, { namespace, limit: 50, metadataOnly: true, signal })) ?? [];
  switch (getGroupKind(ref)) {
    case "Namespace": {
      const resources = await findRemainingResources(live, options);
      return (await Promise.all(resources.map((resource) => listMetadata(resource, ref.name)))).flat();
    }
    case CRD_GROUP_KIND: {
      const version = getObjectsAt(live, "spec", "versions").find(({ served }) => served === true);
      const apiVersion = `${getStringAt(live, "spec", "group")}/${getStringAt(version, "name")}`;
      const resource = await cluster.findResource({ apiVersion, kind: getStringAt(live, "spec", "names", "kind") });
      return resource ? listMetadata(resource) : [];
    }
    case "PersistentVolumeClaim": {
      const pods = (await tryList(cluster, PODS, { namespace: ref.namespace, signal })) ?? [];
      return pods.filter((pod) => getPvcNames(pod).includes(ref.name));
    }
    case "Pod":
    case "Service":
      return [];
    default:
      return (await listPods(cluster, live, signal)) ?? [];
  }
}

/**
 * Returns the API resources that may still have objects in `namespace`. The namespace controller names them in a
 * condition after its first pass (`configmaps. has 1 resource instances`). Until then, every resource is a candidate.
 */
async function findRemainingResources(namespace: JsonObject, options: DeletionOptions): Promise<ApiResource[]> {
  const message = getStringAt(findCondition(namespace, "NamespaceContentRemaining"), "message");
  if (!message && !options.listAllKinds) return [];
  const resources = new Map<string, ApiResource>();
  for (const resource of await raceAbortSignal(options.cluster.listResources(), options.signal)) {
    const name = `${resource.plural}.${getApiGroup(resource.apiVersion)}`;
    const isDeletable = resource.verbs.includes("delete") && resource.kind !== "Event";
    if (resource.namespaced && (message ? message.includes(` ${name} `) : isDeletable))
      resources.getOrInsert(name, resource);
  }
  return [...resources.values()];
}
