// The provider's representation of Pulumi property values: secrets, unknowns, assets and resource references.
import { asString, getField, isObject, type Json, type JsonObject } from "./json.ts";
import { forEachLeaf, getAt, isWithinAny, overlapsAny, type Path } from "./path.ts";

/** A property bag whose secrets are unwrapped and listed by path. A path that is absent from `data` has no effect. */
export interface Properties {
  readonly data: JsonObject;
  readonly secrets: readonly Path[];
}

export function toPlainProperties(data: JsonObject): Properties {
  return { data, secrets: [] };
}

export function isSecretAt({ secrets }: Properties, path: Path): boolean {
  return isWithinAny(path, secrets);
}

/** Returns whether the value at `path` is, or contains, a secret. */
export function containsSecretAt({ secrets }: Properties, path: Path): boolean {
  return overlapsAny(path, secrets);
}

/** Returns every secret string and number, as strings. */
export function getSecretStrings({ data, secrets }: Properties): string[] {
  const strings: string[] = [];
  for (const path of secrets) {
    forEachLeaf(getAt(data, ...path) ?? null, (leaf) => {
      if (typeof leaf === "number" || (typeof leaf === "string" && leaf !== UNKNOWN)) strings.push(String(leaf));
    });
  }
  return strings;
}

/** Returns the paths of the strings in `root` that `matches` accepts. */
export function findStringPaths(root: Json, matches: (text: string) => boolean): Path[] {
  const paths: Path[] = [];
  forEachLeaf(root, (leaf, path) => {
    if (typeof leaf === "string" && matches(leaf)) paths.push([...path]);
  });
  return paths;
}

/** The sentinel for a value of any type that the engine knows only during the update. It may replace any subtree. */
export const UNKNOWN = "\0unknown";

export function hasUnknown(value: Json | undefined): boolean {
  if (Array.isArray(value)) return value.some(hasUnknown);
  return isObject(value) ? Object.values(value).some(hasUnknown) : value === UNKNOWN;
}

/** Thrown in a preview when an unknown input prevents naming any object. The preview continues with a warning. */
export class UnknownInputError extends Error {}

/** The key that holds the type of an asset, an archive or a resource reference. */
export const TAG = "\0tag";
export type Tag = "asset" | "archive" | "resource";

export function getTag(value: Json | undefined): Tag | undefined {
  return getField(value, TAG) as Tag | undefined;
}

/** One of `text`, `path` and `uri` is set, except in old values, which the engine reduces to their `hash`. */
export type Asset = Record<"hash" | "text" | "path" | "uri", string | undefined>;

export function asAsset(value: Json | undefined): Asset | undefined {
  if (getTag(value) !== "asset") return undefined;
  const [hash, text, path, uri] = ["hash", "text", "path", "uri"].map((key) => asString(getField(value, key)));
  return { hash, text, path: path || undefined, uri: uri || undefined };
}
