import { ignoreStatusCodes, type Json } from "../../sandbox/api.ts";
import type { KubeClient } from "../../sandbox/kube.ts";
import { waitUntil } from "../../sandbox/wait-until.ts";

const RBAC_GROUP = "rbac.authorization.k8s.io";
const ADMIN_NAMESPACE = "scenario-administrators";

/** Returns a cluster-admin token whose user name ends in `name`, which identifies the scenario in the audit log. */
export async function createAdminToken(kube: KubeClient, name: string): Promise<string> {
  const group = { kind: "Group", name: `system:serviceaccounts:${ADMIN_NAMESPACE}` };
  await kube
    .create({ apiVersion: "v1", kind: "Namespace", metadata: { name: ADMIN_NAMESPACE } })
    .catch(ignoreStatusCodes(409));
  await kube.create(buildBinding("ClusterRole", "cluster-admin", ADMIN_NAMESPACE, group)).catch(ignoreStatusCodes(409));
  return createServiceAccountToken(kube.withNamespace(ADMIN_NAMESPACE), name);
}

export interface RbacRules {
  /** The rules of a Role in the scenario's namespace. */
  rules?: Json[];
  /** The rules of a ClusterRole. */
  clusterRules?: Json[];
}

/** Returns the token of a new ServiceAccount `name`, once the API server enforces `rbacRules` for it. */
export async function createRestrictedToken(kube: KubeClient, name: string, rbacRules: RbacRules): Promise<string> {
  const token = await createServiceAccountToken(kube, name);
  const { namespace } = kube;
  for (const [kind, rules] of [["Role", rbacRules.rules] as const, ["ClusterRole", rbacRules.clusterRules] as const]) {
    if (!rules?.length) continue;
    await kube.create({ apiVersion: `${RBAC_GROUP}/v1`, kind, metadata: { name }, rules });
    await kube.create(buildBinding(kind, name, name, { kind: "ServiceAccount", name, namespace }));
    const [{ verbs, apiGroups, resources, resourceNames }] = rules;
    if (!resources) continue;
    const spec = {
      user: `system:serviceaccount:${namespace}:${name}`,
      resourceAttributes: {
        namespace,
        verb: verbs[0],
        group: apiGroups[0],
        resource: resources[0],
        name: resourceNames?.[0],
      },
    };
    const review = { apiVersion: "authorization.k8s.io/v1", kind: "SubjectAccessReview", metadata: {}, spec };
    await waitUntil(`the RBAC rules of ${name} to take effect`, async () => (await kube.create(review)).status.allowed);
  }
  return token;
}

async function createServiceAccountToken(kube: KubeClient, name: string): Promise<string> {
  await kube.create({ apiVersion: "v1", kind: "ServiceAccount", metadata: { name } });
  const path = `/api/v1/namespaces/${kube.namespace}/serviceaccounts/${name}/token`;
  return (await kube.api.request("POST", path, { spec: {} })).status.token;
}

function buildBinding(kind: string, role: string, name: string, subject: Json): Json {
  const roleRef = { apiGroup: RBAC_GROUP, kind, name: role };
  return { apiVersion: `${RBAC_GROUP}/v1`, kind: `${kind}Binding`, metadata: { name }, roleRef, subjects: [subject] };
}
