// The objects that the API server deletes together with a Namespace or a CRD.

import { getAnnotation, getGroupKind, getMetadataString, getObjectRef } from "../../kinds/object.ts";
import type { ApiResource, Cluster } from "../../kube/cluster.ts";
import { hasReason } from "../../kube/errors.ts";
import type { JsonObject } from "../../util/json.ts";
import { asArray, getField } from "../../util/json.ts";
import { getAt } from "../../util/path.ts";

const PAGE_SIZE = 500;
const EVENT_KINDS = ["Event", "Event.events.k8s.io"];
/** Controllers create these in every Namespace, as `KIND/NAME`. */
const DEFAULT_OBJECTS = [
  "ServiceAccount/default",
  "ConfigMap/kube-root-ca.crt",
  "ConfigMap/istio-ca-root-cert",
  "ConfigMap/openshift-service-ca.crt",
];

export function hasOwner(object: JsonObject): boolean {
  return asArray(getAt(object, "metadata", "ownerReferences")).length > 0;
}

/** Lists the metadata of the objects in `namespace`, except those that a controller creates or owns. */
export async function listNamespaceContents(
  cluster: Cluster,
  namespace: string,
  signal: AbortSignal,
): Promise<JsonObject[]> {
  const served = (await cluster.listResources()).filter(
    (resource) => resource.namespaced && ["list", "delete"].every((verb) => resource.verbs.includes(verb)),
  );
  // Reversed, so that the first version of each kind is the one that stays in the map.
  const resources = new Map(served.toReversed().map((resource) => [getGroupKind(resource), resource]));
  for (const kind of EVENT_KINDS) resources.delete(kind);
  const lists = await Promise.all(resources.values().map((it) => listLiveObjects(cluster, it, namespace, signal)));
  return lists.flat().filter((object) => {
    if (object.kind === "PersistentVolumeClaim") return true;
    const isDefaultToken = getAnnotation(object, "kubernetes.io/service-account.name") === "default";
    return (
      !hasOwner(object) && !isDefaultToken && !DEFAULT_OBJECTS.includes(`${object.kind}/${getObjectRef(object).name}`)
    );
  });
}

/** Lists the metadata of the custom resources that `crd` defines, in all namespaces. */
export async function listCustomResources(
  cluster: Cluster,
  crd: JsonObject,
  signal: AbortSignal,
): Promise<JsonObject[]> {
  const served = asArray(getAt(crd, "spec", "versions")).filter((version) => getField(version, "served") === true);
  // The storage version needs no conversion webhook, which may have been deleted already.
  const version = served.find((it) => getField(it, "storage") === true) ?? served[0];
  const resource = {
    apiVersion: `${getAt(crd, "spec", "group")}/${getField(version, "name")}`,
    kind: String(getAt(crd, "spec", "names", "kind")),
    plural: String(getAt(crd, "spec", "names", "plural")),
    namespaced: false,
  };
  return listLiveObjects(cluster, resource, undefined, signal);
}

/** Lists the metadata of the objects of `resource` that are not terminating. */
async function listLiveObjects(
  cluster: Cluster,
  resource: ApiResource,
  namespace: string | undefined,
  signal: AbortSignal,
): Promise<JsonObject[]> {
  const objects: JsonObject[] = [];
  let continueToken: string | undefined;
  do {
    const page = await cluster.client
      .list(resource, { namespace, limit: PAGE_SIZE, continueToken, metadataOnly: true, signal })
      .catch((error: unknown) => (hasReason(error, "NotFound") ? undefined : Promise.reject(error)));
    objects.push(...(page?.items ?? []));
    continueToken = page?.continueToken;
  } while (continueToken);
  return objects.filter((object) => !getMetadataString(object, "deletionTimestamp"));
}
