// A child's type token contains its API version, so without an alias the engine deletes a child whose version changes.
// The candidates are enumerated, because discovery would cost every run a request and omits versions that were removed.

import { getBuiltInKind, listBuiltInKinds } from "../kinds/built-in.ts";
import { getApiGroup, type KindRef, toTypeToken } from "../kinds/object.ts";

const MAX_PRERELEASE_NUMBER = 3;
/** How far the major version may change in either direction. */
const MAX_MAJOR_DISTANCE = 2;

let builtInVersionsByKind: Map<string, KindRef[]> | undefined;

/** Returns the type tokens of the other API versions that an object of `kind` may have had in an earlier run. */
export function getVersionAliasTypes(kind: KindRef): string[] {
  builtInVersionsByKind ??= Map.groupBy(listBuiltInKinds(), (builtIn) => builtIn.kind);
  const versions = getBuiltInKind(kind) ? (builtInVersionsByKind.get(kind.kind) ?? []) : listCustomVersions(kind);
  return versions.filter(({ apiVersion }) => apiVersion !== kind.apiVersion).map(toTypeToken);
}

function listCustomVersions({ apiVersion, kind }: KindRef): KindRef[] {
  const major = Number(/\/v(\d+)/.exec(apiVersion)?.[1] ?? 1);
  const suffixes = ["alpha", "beta"].flatMap((level) => listNumbers(1, MAX_PRERELEASE_NUMBER).map((n) => level + n));
  return listNumbers(Math.max(1, major - MAX_MAJOR_DISTANCE), major + MAX_MAJOR_DISTANCE).flatMap((number) =>
    ["", ...suffixes].map((suffix) => ({ apiVersion: `${getApiGroup(apiVersion)}/v${number}${suffix}`, kind })),
  );
}

function listNumbers(first: number, last: number): number[] {
  return Array.from({ length: last - first + 1 }, (_, index) => first + index);
}
