// Generates the tables of built-in kinds and types from Kubernetes' Go modules. Unlike OpenAPI, the Go types show which
// zero values the API server omits. For a new Kubernetes release, raise NEWEST_SUPPORTED_MINOR and run, with Go:
//   node scripts/generate-built-ins/main.ts
import { mkdirSync, rmSync, writeFileSync } from "node:fs";
import type { BuiltInKind } from "../../src/kinds/built-in.ts";
import { getMinorVersion, isStable, NEWEST_SUPPORTED_MINOR } from "../../src/kinds/lifecycle.ts";
import { type BuiltInType, getElementType, getTypeGroup } from "../../src/schema/built-in.ts";
import { findSuccessor, type GoKind, listKinds } from "./kinds.ts";
import { downloadRelease } from "./modules.ts";
import { addType } from "./types.ts";

const MIN_MINOR_VERSION = 17;
const META_PACKAGE = "k8s.io/apimachinery/pkg/apis/meta/v1";
/** Alpha APIs whose Go types declare no lifecycle and outlived their endpoints. Kubernetes' changelogs give the release. */
const UNDECLARED_REMOVALS: [goName: RegExp, removedIn: string][] = [
  [/\/rbac\/v1alpha1\./, "1.23"],
  [/\/scheduling\/v1alpha1\.PriorityClass$/, "1.23"],
  [/\/node\/v1alpha1\.RuntimeClass$/, "1.24"],
];

const kinds = new Map<string, GoKind>();
const types = new Map<string, BuiltInType>();

// Old programs and clusters are supported, so kinds and fields that a later release removed are retained.
for (let minor = MIN_MINOR_VERSION; minor <= NEWEST_SUPPORTED_MINOR; minor++) {
  const release = downloadRelease(minor);
  const currentKinds = new Map([...listKinds(release)].map((goKind) => [goKind.goName, goKind]));
  for (const { goName, metadata } of kinds.values()) {
    const isRemoved = !currentKinds.has(goName) && getMinorVersion(metadata.removedIn ?? `1.${minor}`) >= minor;
    if (isRemoved) metadata.removedIn = `1.${minor}`;
  }
  for (const [goName, goKind] of currentKinds) {
    const isNew = minor > MIN_MINOR_VERSION && !kinds.has(goName);
    goKind.metadata.introducedIn = isNew ? `1.${minor}` : kinds.get(goName)?.metadata.introducedIn;
    goKind.metadata.removedIn ??= UNDECLARED_REMOVALS.find(([pattern]) => pattern.test(goName))?.[1];
    kinds.set(goName, goKind);
  }

  const currentTypes = new Map<string, BuiltInType>();
  for (const goName of [...currentKinds.keys(), `${META_PACKAGE}.ListMeta`, `${META_PACKAGE}.Status`])
    addType(release, goName, currentTypes);
  for (const [name, type] of currentTypes) types.set(name, mergeTypes(types.get(name), type));
}

/** Merges two releases of a type. A field is required only if both require it, so no valid object is rejected. */
function mergeTypes(older: BuiltInType | undefined, newer: BuiltInType): BuiltInType {
  const fields = Object.entries({ ...older, ...newer }).map(([name, { required, ...field }]) => {
    const isAlwaysRequired = required && newer[name] && (!older || older[name]?.required);
    return [name, isAlwaysRequired ? { ...field, required } : field];
  });
  return Object.fromEntries(fields);
}

function toBuiltInKind(goKind: GoKind): BuiltInKind {
  const { plural, namespaced, introducedIn, deprecatedIn, removedIn, replacementKind } = goKind.metadata;
  if (isStable(goKind.apiVersion)) return { plural, namespaced, introducedIn, deprecatedIn, replacementKind };
  const wasDeprecated = deprecatedIn && removedIn && getMinorVersion(deprecatedIn) <= getMinorVersion(removedIn);
  const successor = findSuccessor(goKind, [...kinds.values()]);
  return {
    plural,
    namespaced,
    introducedIn,
    deprecatedIn: wasDeprecated ? deprecatedIn : undefined,
    removedIn,
    replacementApiVersion: successor,
  };
}

/** Formats `entries` as a JSON object with one sorted entry per line, so that a new release gives a readable diff. */
function formatEntries(entries: [string, unknown][]): string {
  const lines = entries.map(([key, value]) => `${JSON.stringify(key)}:${JSON.stringify(value)}`);
  return `{\n${lines.sort().join(",\n")}\n}`;
}

const sourceDirectory = new URL("../../src/", import.meta.url);
const kindEntries = [...kinds.values()].map((goKind): [string, unknown] => [
  `${goKind.apiVersion} ${goKind.kind}`,
  toBuiltInKind(goKind),
]);
writeFileSync(new URL("kinds/built-in.generated.json", sourceDirectory), `${formatEntries(kindEntries)}\n`);

const outputDirectory = new URL("schema/built-in/", sourceDirectory);
rmSync(outputDirectory, { recursive: true, force: true });
mkdirSync(outputDirectory);
for (const group of new Set([...types.keys()].map(getTypeGroup))) {
  const groupTypes = [...types].filter(([name]) => getTypeGroup(name) === group);
  const referencedTypes = groupTypes.flatMap(([, type]) =>
    Object.values(type).map((field) => getElementType(field.type)),
  );
  const uses = [...new Set(referencedTypes.filter((name) => types.has(name)).map(getTypeGroup))].filter(
    (usedGroup) => usedGroup !== group,
  );
  const text = `{"uses":${JSON.stringify(uses.sort())},"types":${formatEntries(groupTypes)}}\n`;
  writeFileSync(new URL(`${group}.generated.json`, outputDirectory), text);
}
