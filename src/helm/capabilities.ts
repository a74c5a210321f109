import type { Settings } from "../apply/settings.ts";
import type { Cluster } from "../kube/cluster.ts";
import { parseApiVersions } from "../kube/discovery.ts";
import { ClusterNotFoundError, ClusterUnreachableError, NoKubeconfigError } from "../kube/errors.ts";
import type { Call } from "../pulumi/call.ts";
import { memoizeAsync } from "../util/async.ts";
import { asArray, getField, type Json } from "../util/json.ts";
import { getAt } from "../util/path.ts";
import { ProviderError } from "../util/provider-error.ts";

/** The `.Capabilities` of templates. Helm adds its built-in API versions, and has a default `kubeVersion`. */
export interface Capabilities {
  kubeVersion?: string | undefined;
  apiVersions?: readonly string[] | undefined;
  /** The `apiVersions` of CRDs that are not created yet. */
  pendingApiVersions?: readonly string[] | undefined;
  /** Set in render mode without a cluster. `kubeVersion` then defaults to the Go provider's, instead of Helm's. */
  isOffline?: boolean;
}

interface ClusterAccess {
  cluster: Cluster;
  settings: Pick<Settings, "deleteUnreachable" | "skipUpdateUnreachable">;
}

/** Fetches from `cluster` the capabilities that `overrides` does not set. */
export async function fetchCapabilities(cluster: Cluster, overrides: Capabilities = {}): Promise<Capabilities> {
  const [kubeVersion, apiVersions] = await Promise.all([
    overrides.kubeVersion ?? cluster.getServerVersion(),
    overrides.apiVersions ?? fetchApiVersions(cluster),
  ]);
  return { kubeVersion, apiVersions };
}

const previewLoaders = new WeakMap<Cluster, () => Promise<Capabilities>>();

/** Fetches the capabilities once per `cluster`. A preview installs no CRD, so all its charts share the result. */
export function getPreviewCapabilities(cluster: Cluster): Promise<Capabilities> {
  return previewLoaders.getOrInsertComputed(cluster, () => memoizeAsync(() => fetchCapabilities(cluster)))();
}

/** Fetches the capabilities for render mode. Returns `overrides` with `isOffline` if that fails. */
export function fetchRenderModeCapabilities(
  { cluster }: ClusterAccess,
  call: Call,
  overrides: Capabilities = {},
): Promise<Capabilities> {
  return fetchCapabilities(cluster, overrides).catch((error) => {
    if (!(error instanceof ProviderError)) throw error;
    if (!(error instanceof NoKubeconfigError)) reportDefaultCapabilities(error, call);
    return { ...overrides, isOffline: true };
  });
}

/**
 * Fetches the capabilities, or returns `undefined` if the cluster is unreachable. Throws any other error, because a
 * chart rendered with default capabilities may lack objects that are deployed.
 */
export function tryFetchCapabilities(
  { cluster, settings }: ClusterAccess,
  call: Call,
  overrides: Capabilities,
): Promise<Capabilities | undefined> {
  const allowsRemovedCluster = settings.deleteUnreachable || settings.skipUpdateUnreachable;
  return fetchCapabilities(cluster, overrides).catch((error) => {
    const isAbsent = error instanceof (allowsRemovedCluster ? ClusterNotFoundError : NoKubeconfigError);
    if (!isAbsent && !(error instanceof ClusterUnreachableError)) throw error;
    reportDefaultCapabilities(error, call);
    return undefined;
  });
}

function reportDefaultCapabilities({ code, summary }: ProviderError, { report }: Call): void {
  report.warnOnce(code, `charts are rendered for Helm's default capabilities: ${summary}`, "capabilities");
}

/**
 * Returns every `GROUP/VERSION` and `GROUP/VERSION/Kind`, including the kinds of subresources, as Helm does. An
 * unavailable aggregated API is included, so that the objects that a chart renders for it are not deleted meanwhile.
 */
async function fetchApiVersions(cluster: Cluster): Promise<string[]> {
  const paths = ["/api", "/apis"] as const;
  const lists = await Promise.all(paths.map((path) => cluster.client.getDiscovery(path, { aggregated: true })));
  if (lists.every(({ kind }) => kind === "APIGroupDiscoveryList")) {
    return [...new Set(lists.flatMap(({ items }) => asArray(items).flatMap(parseAggregatedGroup)))].sort();
  }
  const kinds = (await cluster.listResources()).flatMap(({ apiVersion, kind, subresourceKinds }) =>
    [kind, ...subresourceKinds].map((name) => `${apiVersion}/${name}`),
  );
  return [...new Set([...lists.flatMap(parseApiVersions), ...kinds])].sort();
}

function parseAggregatedGroup(group: Json): string[] {
  return asArray(getField(group, "versions")).flatMap((version) => {
    const apiVersion = [getAt(group, "metadata", "name"), getField(version, "version")].filter(Boolean).join("/");
    const kinds = asArray(getField(version, "resources"))
      .flatMap((resource) => [resource, ...asArray(getField(resource, "subresources"))])
      .map((resource) => getAt(resource, "responseKind", "kind"))
      .filter(Boolean);
    return [apiVersion, ...kinds.map((kind) => `${apiVersion}/${kind}`)];
  });
}
