import { isObject, type Json } from "../util/json.ts";
import type { Path } from "../util/path.ts";
import type { SecretSet } from "./secret-set.ts";

export interface SecretSearchOptions {
  /** Whether numbers are searched too. Default: false. */
  numbers?: boolean;
  /** Whether a map below the root is secret as a whole if one of its keys contains a secret. Default: false. */
  keys?: boolean;
}

/** Returns the paths of the strings in `root` that contain one of `secrets`. */
export function findSecretPaths(root: Json, secrets: SecretSet, options: SecretSearchOptions = {}): Path[] {
  function* search(value: Json, path: Path): Generator<Path> {
    if (typeof value === "string" || (options.numbers && typeof value === "number")) {
      if (secrets.occursIn(String(value))) yield path;
    } else if (Array.isArray(value)) {
      for (const [index, item] of value.entries()) yield* search(item, [...path, index]);
    } else if (isObject(value)) {
      if (options.keys && path.length > 0 && Object.keys(value).some((key) => secrets.occursIn(key))) yield path;
      else for (const [key, item] of Object.entries(value)) yield* search(item, [...path, key]);
    }
  }
  return secrets.isEmpty ? [] : [...search(root, [])];
}
