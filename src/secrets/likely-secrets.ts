import { getField, type JsonObject } from "../util/json.ts";
import { forEachLeaf, getAt, type Path } from "../util/path.ts";
import { isCredentialKey } from "./secret-set.ts";

/** A hexadecimal digest other than that of an image. */
const DIGEST_PATTERN = /(?<!@sha256:|[\da-f])[\da-f]{32}/;

/** Returns the paths of the strings in `object` that look like a credential, by their key, or like a checksum of one. */
export function findLikelySecretPaths(object: JsonObject): Path[] {
  const paths: Path[] = [];
  forEachLeaf(object, (leaf, path) => {
    const key = path.at(-1) === "value" ? getField(getAt(object, ...path.slice(0, -1)), "name") : path.at(-1);
    if (typeof leaf === "string" && (isCredentialKey(String(key)) || DIGEST_PATTERN.test(leaf))) paths.push([...path]);
  });
  return paths;
}
