import { buildNameSelector } from "../await/queries.ts";
import { getObjectRef, getQualifiedName, parseTypeToken } from "../kinds/object.ts";
import type { ListOptions } from "../kube/client.ts";
import type { ApiResource, Cluster } from "../kube/cluster.ts";
import { ListRequest, ListResponse } from "../pulumi/messages.ts";
import { InvalidArgumentError } from "../pulumi/server.ts";
import type { JsonObject } from "../util/json.ts";
import { getAt } from "../util/path.ts";
import { hasUnknown } from "../util/properties.ts";

function createArgumentError(summary: string, hint: string): InvalidArgumentError {
  return new InvalidArgumentError(summary, { code: "InvalidInput", hint });
}

/** Handles the `ListRequest` in `bytes`. Returns one page of the objects of a kind, with their import IDs. */
export async function listResources(bytes: Uint8Array, cluster: Cluster, signal: AbortSignal): Promise<Uint8Array[]> {
  const { token, query, limit, pageSize, continuationToken } = ListRequest.decode(bytes);
  if (hasUnknown(query.data)) return [ListResponse.encode({ computed: {} })];
  const resource = await resolveResource(token, cluster);
  const selectors = parseQuery(query.data, resource);

  // `limit` spans all pages, so the continuation token carries the remaining count.
  const [, remainingCount = limit, continueToken] = /^(\d+):(.+)$/s.exec(continuationToken) ?? [];
  if (continuationToken && !continueToken) {
    throw createArgumentError("The continuation token was not issued by this provider.", "List from the first page.");
  }
  const maxCount = Number(remainingCount) > 0 ? Number(remainingCount) : Infinity;
  const pageLimit = Math.min(maxCount, pageSize > 0 ? pageSize : Infinity);
  const paging = { limit: pageLimit < Infinity ? pageLimit : undefined, continueToken };
  const page = await cluster.client.list(resource, { ...selectors, ...paging, metadataOnly: true, signal });

  const refs = page.items.slice(0, maxCount).map(getObjectRef);
  const results = refs.map((ref) => ListResponse.encode({ result: { id: getQualifiedName(ref), name: ref.name } }));
  if (!page.continueToken || refs.length === maxCount) return results;
  const continuation = { token: `${maxCount < Infinity ? maxCount - refs.length : 0}:${page.continueToken}` };
  return [...results, ListResponse.encode({ continuation })];
}

/** Returns the API resource of the type `token`. For a Patch, that is the resource that it patches. */
async function resolveResource(token: string, cluster: Cluster): Promise<ApiResource> {
  const { apiVersion, kind } = parseTypeToken(token);
  for (const candidate of new Set([kind, kind.replace(/Patch$/, "")])) {
    const resource = apiVersion && (await cluster.findResource({ apiVersion, kind: candidate }));
    if (resource) return resource;
  }
  const hint = "Specify the type of a Kubernetes object, such as kubernetes:apps/v1:Deployment.";
  throw createArgumentError(`${token} cannot be listed: the cluster serves no such kind.`, hint);
}

function parseQuery(query: JsonObject, resource: ApiResource): ListOptions {
  const getString = (...path: string[]): string | undefined => {
    const value = getAt(query, ...path) ?? "";
    if (typeof value === "string") return value || undefined;
    throw createArgumentError(`The query's ${path.join(".")} must be a string.`, "Quote the value.");
  };
  const namespace = getString("namespace") ?? getString("metadata", "namespace");
  if (namespace && !resource.namespaced) {
    throw createArgumentError(`${resource.kind} is cluster-scoped.`, "Remove the namespace from the query.");
  }
  const name = getString("name") ?? getString("metadata", "name");
  const fieldSelector = [getString("fieldSelector"), name && buildNameSelector(name)].filter(Boolean).join(",");
  return { namespace, labelSelector: getString("labelSelector"), fieldSelector: fieldSelector || undefined };
}
