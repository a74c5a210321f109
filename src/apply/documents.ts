import { getBuiltInKind } from "../kinds/built-in.ts";
import { isSecret } from "../kinds/config-maps-and-secrets.ts";
import { getObjectRef } from "../kinds/object.ts";
import type { Call } from "../pulumi/call.ts";
import { findSecretPaths } from "../secrets/secret-paths.ts";
import type { SecretSet } from "../secrets/secret-set.ts";
import { asObject, asString, isObject, type Json, type JsonObject, omit, withoutNulls } from "../util/json.ts";
import { getAt, isWithin, isWithinAny, type Path, withAt } from "../util/path.ts";
import { UNKNOWN } from "../util/properties.ts";
import { ProviderError } from "../util/provider-error.ts";
import { type DocumentCache, parseDocuments } from "../yaml/read.ts";

/** One object, or one list of objects, as written in its source. */
export interface Manifest {
  /** May contain unknowns. It is never mutated. */
  object: JsonObject;
  /** The location for messages, such as `app.yaml, line 12`. */
  source: string;
  /** Secret paths in addition to those that `getChildSecretPaths` finds. */
  secrets?: readonly Path[] | undefined;
  /** The user cannot edit the source, so a duplicate definition wins with a warning instead of failing. */
  isThirdParty?: boolean | undefined;
  retainOnDelete?: boolean | undefined;
  /** The other children wait for this one, although the state records no dependency. */
  isRegisteredFirst?: boolean | undefined;
}

/** These fields are part of a child's URN and ID, which cannot be secret. */
export const IDENTITY_PATHS: readonly Path[] = [
  ["apiVersion"],
  ["kind"],
  ["metadata", "name"],
  ["metadata", "namespace"],
];

/** Returns the non-empty documents of the YAML or JSON `text`. */
export function parseManifests(text: string, source: string, cache?: DocumentCache): Manifest[] {
  return parseDocuments(text, source, cache).flatMap(({ value, line }) =>
    asManifests(value, `${source}, line ${line}`),
  );
}

/** Returns one manifest, or none if `value` is empty. An unknown `value` gives a manifest of unknown kind. */
export function asManifests(value: Json, source: string, secrets?: readonly Path[]): Manifest[] {
  if (value === UNKNOWN) return [{ object: { kind: UNKNOWN }, source }];
  if (value === null) return [];
  if (isObject(value)) return Object.keys(value).length > 0 ? [{ object: value, source, secrets }] : [];
  throw new ProviderError(
    `${source}: this is a ${Array.isArray(value) ? "list" : "scalar"}, not a Kubernetes object.`,
    {
      code: "InvalidManifest",
      hint: "Give each object as a map with apiVersion, kind and metadata, and separate objects by a line of ---.",
    },
  );
}

/** Returns the objects in `manifest`. As in kubectl, any object with an `items` array is a list. */
export function flattenLists(manifest: Manifest): Manifest[] {
  const { object, source, secrets = [] } = manifest;
  const isUnnamedList = String(object.kind).endsWith("List") && getAt(object, "metadata", "name") === undefined;
  const items = isUnnamedList && object.items !== undefined ? [object.items].flat() : object.items;
  if (!Array.isArray(items)) return [manifest];
  return items
    .flatMap((item, i) => asManifests(item, `${source}, item ${i + 1}`, getRelativeSecretPaths(secrets, ["items", i])))
    .flatMap((item) => flattenLists({ ...manifest, ...item }));
}

/**
 * Drops the null map entries that mean "unset": all of a built-in kind's, and those of any `metadata`. A custom
 * resource keeps the others, since its schema decides at the write whether they are stored.
 */
export function withoutUnsetFields(object: JsonObject): JsonObject {
  const { items, metadata } = object;
  if (Array.isArray(items)) {
    const list = asObject(withoutNulls(omit(object, ["items"])));
    return { ...list, items: items.map((item) => (isObject(item) ? withoutUnsetFields(item) : item)) };
  }
  const ref = getObjectRef(object);
  const isEmptyList = ref.kind.endsWith("List") && items === null;
  if (getBuiltInKind(ref) || ref.apiVersion === "core/v1" || isEmptyList) return asObject(withoutNulls(object));
  return withAt(object, ["metadata"], withoutNulls(metadata ?? null) ?? undefined);
}

/**
 * Returns the objects for a version 1 component, which has always skipped documents without `apiVersion` or `kind`.
 * Unset fields are dropped because the SDK's own transformations fail on a null in `metadata`.
 */
export function getObjectsWithKind(manifests: readonly Manifest[], { report }: Call): JsonObject[] {
  return manifests.flatMap(({ object, source }) => {
    if (asString(object.apiVersion) && asString(object.kind)) return [withoutUnsetFields(object)];
    const summary = `${source}: this document is skipped, since it lacks apiVersion or kind.`;
    report.warn("InvalidManifest", `${summary} Add them, or remove it.`);
    return [];
  });
}

/** Returns the `secretPaths` that are at or below `base`, relative to `base`. */
export function getRelativeSecretPaths(secretPaths: readonly Path[], base: Path): Path[] {
  if (isWithinAny(base, secretPaths)) return [[]];
  return secretPaths.filter((path) => isWithin(path, base)).map((path) => path.slice(base.length));
}

/** Returns the manifest's own secret paths, those of a Secret's data, and those that contain one of `secretInputs`. */
export function getChildSecretPaths({ object, secrets = [] }: Manifest, secretInputs: SecretSet): Path[] {
  const dataPaths = isSecret(object) ? [["data"], ["stringData"]] : [];
  const copyPaths = findSecretPaths(object, secretInputs, { numbers: true, keys: true });
  return [...secrets, ...dataPaths, ...copyPaths].flatMap((path) => excludeIdentity(object, path));
}

/** Returns paths that cover everything at `path` in `object` except `IDENTITY_PATHS`. */
function excludeIdentity(object: JsonObject, path: Path): Path[] {
  if (!IDENTITY_PATHS.some((identityPath) => isWithin(identityPath, path))) return [path];
  if (isWithinAny(path, IDENTITY_PATHS)) return [];
  return Object.keys(asObject(getAt(object, ...path))).flatMap((key) => excludeIdentity(object, [...path, key]));
}
