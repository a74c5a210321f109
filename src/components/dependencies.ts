import { findConfigurationReads } from "../kinds/configuration-reads.ts";
import {
  CRD_GROUP_KIND,
  formatObjectRef,
  getAnnotation,
  getApiGroup,
  getGroupKind,
  getObjectKey,
  type ObjectRef,
} from "../kinds/object.ts";
import { rollsOutOnTemplateChange } from "../kinds/workloads.ts";
import { getCrdGroupKind } from "../schema/open-api-schema.ts";
import { asString } from "../util/json.ts";
import { getAt } from "../util/path.ts";
import { UNKNOWN } from "../util/properties.ts";
import { ProviderError } from "../util/provider-error.ts";
import { parseYaml } from "../yaml/read.ts";
import type { Child } from "./component.ts";

const DEPENDS_ON = "config.kubernetes.io/depends-on";
const MUTATION = "config.kubernetes.io/apply-time-mutation";

const OTHER_KINDS = "*";
const KIND_ORDER = [
  "Namespace",
  "ResourceQuota",
  "StorageClass.storage.k8s.io",
  CRD_GROUP_KIND,
  "MutatingWebhookConfiguration.admissionregistration.k8s.io",
  "ServiceAccount",
  "PodSecurityPolicy.extensions",
  "PodSecurityPolicy.policy",
  "Role.rbac.authorization.k8s.io",
  "ClusterRole.rbac.authorization.k8s.io",
  "RoleBinding.rbac.authorization.k8s.io",
  "ClusterRoleBinding.rbac.authorization.k8s.io",
  "ConfigMap",
  "Secret",
  "Service",
  "LimitRange",
  "PriorityClass.scheduling.k8s.io",
  "Deployment.extensions",
  "Deployment.apps",
  "StatefulSet.apps",
  "CronJob.batch",
  "PodDisruptionBudget.policy",
  OTHER_KINDS,
  "ValidatingWebhookConfiguration.admissionregistration.k8s.io",
];

/**
 * Returns the siblings that each child depends on: its Namespace, its CRD, and those in its annotations. Throws if an
 * annotation refers to no sibling, unless `isComplete` is false because of unknown inputs.
 */
export function findDependencies(children: readonly Child[], isComplete: boolean): Map<Child, Child[]> {
  const childrenByKey = new Map(children.map((child) => [getObjectKey(child.ref), child]));
  const crds = new Map(
    children.filter(({ ref }) => getGroupKind(ref) === CRD_GROUP_KIND).map((crd) => [getCrdGroupKind(crd.object), crd]),
  );
  const findSibling = (child: Child, key: string, ref: ObjectRef): Child | undefined => {
    const sibling = childrenByKey.get(getObjectKey(ref));
    if (sibling || !isComplete) return sibling;
    const hint = "Check its group and namespace. For an object elsewhere, use the component's dependsOn option.";
    throw createError(child, key, `names ${formatObjectRef(ref)}, which is not in this component`, hint);
  };
  const findChildDependencies = (child: Child): Child[] => {
    const candidates = new Set([
      crds.get(getGroupKind(child.ref)),
      childrenByKey.get(getObjectKey({ apiVersion: "v1", kind: "Namespace", name: child.ref.namespace ?? "" })),
      ...parseDependsOn(child).map((ref) => findSibling(child, DEPENDS_ON, ref)),
      ...parseMutationSources(child).map((ref) => findSibling(child, MUTATION, ref)),
    ]);
    return [...candidates].filter((other) => other !== undefined);
  };
  return new Map(children.map((child) => [child, findChildDependencies(child)]));
}

/** Returns the object keys of the ConfigMaps and Secrets whose new data may restart `child`. */
export function findSourceKeys({ object, ref: { namespace } }: Child): string[] {
  const reads = rollsOutOnTemplateChange(object) ? findConfigurationReads(object) : [];
  return reads.map(({ kind, name }) => getObjectKey({ apiVersion: "v1", kind, name, namespace }));
}

function parseDependsOn(child: Child): ObjectRef[] {
  const text = getAnnotation(child.object, DEPENDS_ON);
  if (text === undefined || text === UNKNOWN) return [];
  const entries = text.split(",").map((entry) => entry.trim());
  if (new Set(entries).size < entries.length) {
    throw createError(child, DEPENDS_ON, "names an object twice", "Remove the duplicate.");
  }
  return entries.map((entry, index) => {
    const [, group, namespace, kind, name] = /^([^/]*)\/(?:namespaces\/([^/]*)\/)?([^/]+)\/([^/]+)$/.exec(entry) ?? [];
    if (kind && name) return { apiVersion: `${group}/`, kind, name, namespace };
    const hint = "Write GROUP/KIND/NAME or GROUP/namespaces/NAMESPACE/KIND/NAME; the core group is empty.";
    throw createError(child, DEPENDS_ON, `is malformed in entry ${index + 1}`, hint);
  });
}

function parseMutationSources(child: Child): ObjectRef[] {
  const text = getAnnotation(child.object, MUTATION);
  if (text === undefined || text === UNKNOWN) return [];
  const [substitutions = []] = parseYaml(text, `${child.source}, annotation ${MUTATION}`);
  if (!Array.isArray(substitutions)) {
    throw createError(child, MUTATION, "is not a list", "Give a list of entries, each with a sourceRef.");
  }
  return substitutions.map((substitution) => {
    const getRefField = (key: string): string => asString(getAt(substitution, "sourceRef", key)) ?? "";
    const apiVersion = getRefField("group") ? `${getRefField("group")}/` : getRefField("apiVersion");
    return { apiVersion, kind: getRefField("kind"), name: getRefField("name"), namespace: getRefField("namespace") };
  });
}

function createError({ ref, source }: Child, key: string, reason: string, hint: string): ProviderError {
  const summary = `${source}: the annotation ${key} of ${formatObjectRef(ref)} ${reason}.`;
  return new ProviderError(summary, { code: "InvalidManifest", hint });
}

/** Sorts topologically, and by kind within each layer. This is the order of `resources`, which programs index into. */
export function sortChildren(dependencies: ReadonlyMap<Child, readonly Child[]>): Child[] {
  const pending = new Map(dependencies.entries().map(([child, required]) => [child, new Set(required)]));
  const dependents = new Map<Child, Child[]>();
  for (const [child, required] of pending) for (const other of required) dependents.getOrInsert(other, []).push(child);

  const ordered: Child[] = [];
  let layer = [...pending.keys()].filter((child) => pending.get(child)?.size === 0);
  while (layer.length > 0) {
    layer = sortByKind(layer).flatMap((child) => {
      ordered.push(child);
      pending.delete(child);
      const isUnblocked = (other: Child) => pending.get(other)?.delete(child) && pending.get(other)?.size === 0;
      return dependents.get(child)?.filter(isUnblocked) ?? [];
    });
  }
  if (pending.size > 0) throw createCycleError(pending);
  return ordered;
}

function sortByKind(layer: readonly Child[]): Child[] {
  const keyed = layer.map((child) => {
    const { ref } = child;
    const rank = KIND_ORDER.indexOf(KIND_ORDER.includes(getGroupKind(ref)) ? getGroupKind(ref) : OTHER_KINDS);
    return { child, rank, key: [getApiGroup(ref.apiVersion), ref.kind, ref.namespace ?? "", ref.name].join("\0") };
  });
  return keyed.sort((a, b) => a.rank - b.rank || (a.key < b.key ? -1 : 1)).map(({ child }) => child);
}

function createCycleError(pending: ReadonlyMap<Child, ReadonlySet<Child>>): ProviderError {
  const visited = new Set<Child>();
  let [child] = pending.keys();
  while (child && !visited.has(child)) {
    visited.add(child);
    [child] = pending.get(child) ?? [];
  }
  const cycle = [...visited].slice([...visited].indexOf(child as Child));
  return new ProviderError("these objects form a dependency cycle:", {
    code: "InvalidManifest",
    details: cycle.map(({ ref, source }) => `${formatObjectRef(ref)} (${source})`),
    hint: "Remove one of their config.kubernetes.io/depends-on entries.",
  });
}
