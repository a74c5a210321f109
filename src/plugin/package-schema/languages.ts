import type { JsonObject } from "../../util/json.ts";
import { capitalize } from "./specs.ts";

/** The namespaces of the published C# SDK that are not simply capitalized. It misspells `AuditRegistraion`. */
const CSHARP_NAMESPACES = new Map([
  ...["AdmissionRegistration", "ApiExtensions", "ApiRegistration", "FlowControl", "StorageMigration"].map(
    (name) => [name.toLowerCase(), name] as const,
  ),
  ["auditregistration", "AuditRegistraion"],
]);

/**
 * Returns the schema's `language` section, which maps the module of each of `tokens` to a package. As in the published
 * SDKs, `rbac.authorization.k8s.io/v1` becomes `rbac/v1`. API groups with the same first label keep their full names.
 */
export function buildLanguageSettings(tokens: readonly string[], goImportPath: string): Record<string, JsonObject> {
  const modules = [...new Set(tokens.map((token) => token.split(":")[1] ?? ""))].filter((name) => name !== "index");
  const groups = [...new Set(modules.map((name) => name.split("/")[0] ?? ""))];
  const getFirstLabel = (group: string): string => group.split(".")[0] ?? "";
  const packages = modules.map((name): [string, string[]] => {
    const [group = "", ...version] = name.split("/");
    const isUnique = groups.every((other) => other === group || getFirstLabel(other) !== getFirstLabel(group));
    return [name, [isUnique ? getFirstLabel(group) : group, ...version].map((part) => part.replace(/\W/g, "_"))];
  });
  const mapModules = (format: (parts: string[]) => string): JsonObject =>
    Object.fromEntries(packages.map(([name, parts]) => [name, format(parts)]));
  const paths = mapModules((parts) => parts.join("/"));
  const goAliases = packages.map(([, parts]) => [[goImportPath, ...parts].join("/"), parts.join("")]);
  const common = { respectSchemaVersion: true, compatibility: "kubernetes20" };
  return {
    nodejs: { ...common, moduleToPackage: paths },
    python: {
      ...common,
      moduleNameOverrides: paths,
      usesIOClasses: true,
      inputTypes: "classes-and-dicts",
      pyproject: { enabled: true },
    },
    go: {
      respectSchemaVersion: true,
      importBasePath: goImportPath,
      moduleToPackage: paths,
      packageImportAliases: Object.fromEntries(goAliases),
      generateResourceContainerTypes: true,
      generateExtraInputTypes: true,
      internalModuleName: "utilities",
    },
    csharp: {
      ...common,
      namespaces: mapModules((parts) => parts.map(toCsharpNamespace).join(".")),
      dictionaryConstructors: true,
      packageReferences: { Pulumi: "3.*" },
    },
    java: { packages: mapModules((parts) => parts.join(".")) },
  };
}

function toCsharpNamespace(part: string): string {
  return CSHARP_NAMESPACES.get(part) ?? capitalize(part).replace(/(?<=\d)[a-z]/g, capitalize);
}
