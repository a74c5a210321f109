import type { Path } from "../util/path.ts";
import table from "./built-in.generated.json" with { type: "json" };
import { getApiGroup, getGroupKind, type KindRef } from "./object.ts";

export interface BuiltInKind {
  plural: string;
  namespaced: boolean;
  /** The first Kubernetes release that has the kind in this version, if that is later than 1.17. */
  introducedIn?: string | undefined;
  /** A Kubernetes release, like `1.22`. For a current alpha or beta version these two lie in the future. */
  deprecatedIn?: string | undefined;
  removedIn?: string | undefined;
  replacementApiVersion?: string | undefined;
  /** Another kind that supersedes this stable one. */
  replacementKind?: KindRef | undefined;
}

const KINDS: Readonly<Record<string, BuiltInKind>> = table;

/** Returns the table entry of a kind that any Kubernetes release serves without a CRD. */
export function getBuiltInKind({ apiVersion, kind }: KindRef): BuiltInKind | undefined {
  return KINDS[`${apiVersion} ${kind}`];
}

/** Returns whether this is `v1 List` or the list of a built-in kind, such as `apps/v1 DeploymentList`. */
export function isBuiltInList({ apiVersion, kind }: KindRef): boolean {
  if (kind === "List") return apiVersion === "v1";
  return kind.endsWith("List") && getBuiltInKind({ apiVersion, kind: kind.slice(0, -"List".length) }) !== undefined;
}

export function listBuiltInKinds(): KindRef[] {
  return Object.keys(KINDS).map((key) => {
    const [apiVersion = "", kind = ""] = key.split(" ");
    return { apiVersion, kind };
  });
}

const ADMISSION_GROUPS = ["rbac.authorization.k8s.io", "admissionregistration.k8s.io", "storage.k8s.io"];

/** Returns whether writing an object of `kind` can change the admission of others. A Namespace does so by its labels. */
export function affectsAdmission(kind: KindRef, exists: boolean): boolean {
  const groupKinds = ["LimitRange", "ResourceQuota", ...(exists ? ["Namespace"] : [])];
  return ADMISSION_GROUPS.includes(getApiGroup(kind.apiVersion)) || groupKinds.includes(getGroupKind(kind));
}

/** The API server replaces a zero value in these fields by a default or an allocation, or a controller injects one. */
const DEFAULTED_FIELDS = new Set(
  `apiGroup apiVersion caBundle clusterIP clusterIPs concurrencyPolicy dnsPolicy externalTrafficPolicy failureThreshold
  finalizers healthCheckNodePort imagePullPolicy ipFamilies nodePort path periodSeconds persistentVolumeReclaimPolicy
  podCIDR podCIDRs podManagementPolicy policyTypes protocol providerID restartPolicy schedulerName scheme serviceAccount
  sessionAffinity successThreshold terminationMessagePath terminationMessagePolicy timeoutSeconds type
  volumeName`.split(/\s+/),
);

/** By kind: fields that admission plugins and controllers fill in. In a Pod template they are ordinary fields. */
const DEFAULTED_FIELDS_BY_KIND = new Map([
  ["Pod", ["hostPort", "nodeName", "nodeSelector", "priorityClassName", "serviceAccountName", "tolerations"]],
  ["ServiceAccount", ["imagePullSecrets"]],
]);

/** Returns whether the cluster fills in the field at `path` of a built-in `kind` when it holds its zero value. */
export function isDefaultedField(kind: string, path: Path): boolean {
  const name = String(path.at(-1));
  return path[0] === "status" || DEFAULTED_FIELDS.has(name) || !!DEFAULTED_FIELDS_BY_KIND.get(kind)?.includes(name);
}
