import type { BuiltInKind } from "../../src/kinds/built-in.ts";
import { isStable } from "../../src/kinds/lifecycle.ts";
import type { GoPackage } from "./go-source.ts";
import { getModuleName, type KubernetesRelease } from "./modules.ts";

export interface GoKind {
  goName: string;
  apiVersion: string;
  kind: string;
  metadata: BuiltInKind;
}

/** Yields the kinds in `release` that have their own API endpoint. */
export function* listKinds(release: KubernetesRelease): Generator<GoKind> {
  for (const [importPath, goPackage] of release) {
    const apiVersion = getModuleName(importPath, goPackage).replace(/^core\//, "");
    for (const [kind, type] of goPackage.types) {
      const hasClient = type.markers.includes("genclient") && !type.markers.includes("genclient:noVerbs");
      if (!hasClient && `${apiVersion} ${kind}` !== "v1 Binding") continue;
      const namespaced = !type.markers.includes("genclient:nonNamespaced");
      const metadata = { plural: getPluralName(kind), namespaced, ...getLifecycle(goPackage, kind) };
      yield { goName: `${importPath}.${kind}`, apiVersion, kind, metadata };
    }
  }
}

function getPluralName(kind: string): string {
  const name = kind.toLowerCase();
  if (/(ss|us)$/.test(name)) return `${name}es`;
  return name.endsWith("s") ? name : `${name.replace(/y$/, "ie")}s`;
}

/** Reads the `APILifecycle` methods of `kind`, from which the API server decides to warn of it and to stop serving it. */
function getLifecycle({ lifecycles }: GoPackage, kind: string): Partial<BuiltInKind> {
  const getRelease = (method: string): string | undefined => lifecycles.get(`${kind}.${method}`)?.replace(", ", ".");
  const replacement = /Group: "(.*)", Version: "(.*)", Kind: "(.*)"/.exec(lifecycles.get(`${kind}.Replacement`) ?? "");
  const [, group, version, otherKind = kind] = replacement ?? [];
  const apiVersion = group ? `${group}/${version}` : version;
  return {
    deprecatedIn: getRelease("Deprecated"),
    removedIn: getRelease("Removed"),
    replacementApiVersion: apiVersion,
    replacementKind: apiVersion && otherKind !== kind ? { apiVersion, kind: otherKind } : undefined,
  };
}

/**
 * Returns the apiVersion that replaces `goKind`: the last in its replacement chain, or its group's newest stable one.
 */
export function findSuccessor(goKind: GoKind, allKinds: readonly GoKind[]): string | undefined {
  const otherVersions = allKinds.filter(
    ({ kind, apiVersion }) => kind === goKind.kind && apiVersion !== goKind.apiVersion,
  );
  const replacement = otherVersions.find(({ apiVersion }) => apiVersion === goKind.metadata.replacementApiVersion);
  if (replacement)
    return isStable(replacement.apiVersion)
      ? replacement.apiVersion
      : (findSuccessor(replacement, otherVersions) ?? replacement.apiVersion);
  const group = goKind.apiVersion.split("/")[0];
  const versions = otherVersions.map(({ apiVersion }) => apiVersion);
  return versions.sort().findLast((apiVersion) => isStable(apiVersion) && apiVersion.startsWith(`${group}/`));
}
