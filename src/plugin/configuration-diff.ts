import { resolve } from "node:path";
import { type AccessSettings, type Cluster, compareClusters, formatCluster, openCluster } from "../kube/cluster.ts";
import type { ChangedProperty, DiffResult } from "../pulumi/resource.ts";
import { getKeyUnion, isDeepEqual, isObject, type Json, type JsonObject } from "../util/json.ts";
import { hasUnknown, type Properties } from "../util/properties.ts";
import { ignoreProviderError, ProviderError } from "../util/provider-error.ts";
import { readSettings } from "./configuration.ts";

const ACCESS_KEYS = ["kubeconfig", "context", "cluster"];
/** YAML, JSON, or either in base64. Base64 is rejected only after the provider's inputs are in the state. */
const INLINE_KUBECONFIG = /^\s*\{|:\s|\S\s*\n\s*\S|^\s*[A-Za-z\d+/=]{200,}\s*$/;

/** The results of `isDifferentCluster`. The engine repeats DiffConfig for each resource that changes its provider. */
const comparisonCache = new Map<string, Promise<boolean>>();

/**
 * Compares the provider configurations `olds` and `news`. Every changed key is reported, or the engine would keep the
 * old credentials. Replacing a provider replaces all its resources.
 */
export async function diffConfiguration(olds: JsonObject, news: JsonObject): Promise<DiffResult> {
  const keys = getKeyUnion(olds, news).filter((key) => !key.startsWith("__") && !isDeepEqual(olds[key], news[key]));
  const replacingKeys = await findReplacingKeys(olds, news, keys);
  const properties = keys.map((key): ChangedProperty => {
    const kind = olds[key] === undefined ? "add" : news[key] === undefined ? "delete" : "update";
    return { path: [key], kind, replaces: replacingKeys.includes(key) };
  });
  return { changed: keys.length > 0, properties };
}

/** Returns the cluster from which `diff`, a change of the provider configuration `olds`, deletes every object. */
export function getAbandonedCluster(olds: JsonObject, diff: DiffResult): Cluster | undefined {
  const { access, renderYamlToDirectory } = readSettings(olds);
  const isReplaced = diff.properties.some(({ replaces }) => replaces);
  return isReplaced && renderYamlToDirectory === undefined ? openCluster(access) : undefined;
}

async function findReplacingKeys(olds: JsonObject, news: JsonObject, changedKeys: string[]): Promise<string[]> {
  const [before, after] = [readSettings(olds), readSettings(news)];
  if (olds.clusterIdentifier && news.clusterIdentifier) return ["clusterIdentifier"];

  const [oldDirectory, newDirectory] = [before, after].map(({ renderYamlToDirectory: path }) => path && resolve(path));
  if (oldDirectory !== newDirectory || hasUnknown(news.renderYamlToDirectory)) return ["renderYamlToDirectory"];

  const accessKeys = changedKeys.filter((key) => ACCESS_KEYS.includes(key));
  if (accessKeys.length === 0 || newDirectory) return [];
  if (accessKeys.some((key) => hasUnknown(news[key]))) return accessKeys;

  const args = [before.access, after.access, Boolean(news.clusterIdentifier)] as const;
  const isDifferent = comparisonCache.getOrInsertComputed(JSON.stringify(args), () => isDifferentCluster(...args));
  return (await isDifferent) ? accessKeys : [];
}

/** Throws if the clusters can be neither matched nor distinguished, unless `hasId`: `clusterIdentifier` is set. */
async function isDifferentCluster(before: AccessSettings, after: AccessSettings, hasId: boolean): Promise<boolean> {
  const clusters = [openCluster(before), openCluster(after)];
  const [oldAddress, newAddress] = await Promise.all(
    clusters.map((cluster) => cluster.getAddress().catch(ignoreProviderError)),
  );
  // The old file or context may have been deleted. Each resource then verifies the cluster against its own state.
  if (!oldAddress || !newAddress) return false;
  if (oldAddress.server === newAddress.server && oldAddress.ca === newAddress.ca) return false;

  const [oldIdentity = oldAddress, newIdentity = newAddress] = await Promise.all(
    clusters.map((cluster) => cluster.getIdentity().catch(ignoreProviderError)),
  );
  const comparison = compareClusters(oldIdentity, newIdentity);
  if (comparison !== "unsure" || hasId) return comparison === "different";
  throw new ProviderError("Cannot determine whether the provider's new configuration targets the same cluster.", {
    code: "ClusterMismatch",
    details: [`Before: ${formatCluster(oldIdentity)}`, `Now:    ${formatCluster(newIdentity)}`],
    hint:
      "If it is the same cluster, set the provider's clusterIdentifier to any name. If it is another, set that too, " +
      "run `pulumi up` for the provider alone (`--target`), then `pulumi refresh` with PULUMI_K8S_TRUST_CLUSTER=true.",
  });
}

/** Returns whether `kubeconfig` is a kubeconfig's content, which usually includes credentials, and not a path. */
function isInline(kubeconfig: Json | undefined): boolean {
  return typeof kubeconfig === "string" ? INLINE_KUBECONFIG.test(kubeconfig) : isObject(kubeconfig);
}

/** Marks an inline kubeconfig in `inputs` secret. The engine then marks the output too, even if nothing has changed. */
export function markKubeconfigSecret(inputs: Properties): Properties {
  return isInline(inputs.data.kubeconfig) ? { ...inputs, secrets: [...inputs.secrets, ["kubeconfig"]] } : inputs;
}

/**
 * Returns `diff` with a change of an inline kubeconfig moved to a path that has no old value. The engine prints a
 * changed path's old value, which an older state has in plaintext, and does not tell the provider if it is secret.
 */
export function hideOldKubeconfig(diff: DiffResult, oldInputs: JsonObject): DiffResult {
  const change = diff.properties.find(({ path }) => path[0] === "kubeconfig");
  if (!change || !isInline(oldInputs.kubeconfig)) return diff;
  // For any path below a deleted property, the engine prints that whole property.
  const path = change.kind === "delete" ? ["inline kubeconfig"] : ["kubeconfig", "content"];
  const properties = diff.properties.map((property) => (property === change ? { ...change, path } : property));
  return { ...diff, properties, aliasPaths: [["kubeconfig"]] };
}
