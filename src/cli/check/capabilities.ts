import { type Capabilities, fetchCapabilities } from "../../helm/capabilities.ts";
import { isServed, listDefaultKinds, NEWEST_SUPPORTED_MINOR } from "../../kinds/lifecycle.ts";
import type { KindRef } from "../../kinds/object.ts";
import type { Cluster } from "../../kube/cluster.ts";

/**
 * Returns the capabilities for which `check` renders charts, which often select API versions by them: those of
 * `cluster` after an upgrade to Kubernetes 1.`minor`. Without either, they are those of the newest supported release.
 */
export async function getCapabilities(cluster: Cluster | undefined, minor: number | undefined): Promise<Capabilities> {
  const current = cluster && (await fetchCapabilities(cluster));
  if (current && minor === undefined) return current;
  const target = minor ?? NEWEST_SUPPORTED_MINOR;
  const retainedKinds = (current?.apiVersions ?? []).flatMap(parseKindEntry).filter((kind) => isServed(kind, target));
  const kinds = [...listDefaultKinds(target), ...retainedKinds];
  const apiVersions = kinds.flatMap(({ apiVersion, kind }) => [apiVersion, `${apiVersion}/${kind}`]);
  return { kubeVersion: `v1.${target}.0`, apiVersions: [...new Set(apiVersions)].sort() };
}

/** Returns the kind in a `GROUP/VERSION/Kind` entry, and none for a `GROUP/VERSION` entry. */
function parseKindEntry(entry: string): KindRef[] {
  const [, apiVersion, kind] = /^(.+)\/([A-Z]\w*)$/.exec(entry) ?? [];
  return apiVersion && kind ? [{ apiVersion, kind }] : [];
}
