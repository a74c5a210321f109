import { asArray, asObject, getField, isObject, type Json, type JsonObject, omit, setField } from "./json.ts";
import { matchPatterns } from "./path-tree.ts";
import { ProviderError } from "./provider-error.ts";

/** Map keys and list indexes, from the root down. */
export type Path = readonly (string | number)[];

/** Formats `path` as a Pulumi property path: `spec.ports[0].name`, `metadata.labels["a.b/c"]`. */
export function formatPath(path: Path): string {
  let text = "";
  for (const segment of path) {
    if (typeof segment === "number") text += `[${segment}]`;
    else if (segment === "" || /[."[\]]/.test(segment)) text += `["${segment.replaceAll('"', '\\"')}"]`;
    else text += text === "" ? segment : `.${segment}`;
  }
  return text;
}

/** Parses the output of `formatPath`. `[*]` and `.*` both give the segment `"*"`. */
export function parsePath(text: string): Path {
  const segmentPattern = /\.?\[(?:(\d+)|"((?:\\"|[^"])*)"|(\*))\]|(?:^|\.)([^.[]+)/y;
  const path: (string | number)[] = [];
  while (segmentPattern.lastIndex < text.length) {
    const match = segmentPattern.exec(text);
    const hint = 'Write it like spec.ports[0]["a.b"].';
    if (!match) throw new ProviderError(`${text} is not a property path.`, { code: "InvalidInput", hint });
    const [, index, quoted, wildcard, plain] = match;
    path.push(index === undefined ? (quoted?.replaceAll('\\"', '"') ?? wildcard ?? plain ?? "") : Number(index));
  }
  return path;
}

/** Returns whether `path` is at or below `pattern`, in which `"*"` matches any segment. */
export function isWithin(path: Path, pattern: Path): boolean {
  return pattern.length <= path.length && pattern.every((segment, i) => segment === "*" || segment === path[i]);
}

export function isWithinAny(path: Path, patterns: readonly Path[]): boolean {
  return matchPatterns(path, patterns).enclosingLength !== undefined;
}

/** Returns whether `path` is at, below or above one of `patterns`. */
export function overlapsAny(path: Path, patterns: readonly Path[]): boolean {
  return matchPatterns(path, patterns).overlaps;
}

/** Returns whether `path` is at, below or above `pattern`. */
export function pathsOverlap(path: Path, pattern: Path): boolean {
  return isWithin(path, pattern.slice(0, path.length));
}

export function getAt(root: Json | undefined, ...path: Path): Json | undefined {
  let value = root;
  for (const segment of path) value = typeof segment === "number" ? asArray(value)[segment] : getField(value, segment);
  return value;
}

/** Returns a copy of `root` with `value` at `path`. `undefined` removes the entry. Other subtrees are shared. */
export function withAt(root: JsonObject, path: Path, value: Json | undefined): JsonObject {
  if (value === undefined && getAt(root, ...path) === undefined) return root;
  return asObject(replaceAt(root, path, value));
}

function replaceAt(parent: Json | undefined, [segment, ...rest]: Path, value: Json | undefined): Json | undefined {
  if (segment === undefined) return value;
  const child = replaceAt(getAt(parent, segment), rest, value);
  if (typeof segment === "number")
    return asArray(parent).toSpliced(segment, 1, ...(child === undefined ? [] : [child]));
  if (child === undefined) return omit(asObject(parent), [segment]);
  const copy = { ...asObject(parent) };
  setField(copy, segment, child);
  return copy;
}

/** Returns the paths in `root` that match `pattern`. */
export function expandPathPattern(root: Json | undefined, pattern: Path, base: Path = []): Path[] {
  if (root === undefined) return [];
  const [segment, ...rest] = pattern;
  if (segment === undefined) return [base];
  const segments = segment === "*" ? listChildSegments(root) : [segment];
  return segments.flatMap((next) => expandPathPattern(getAt(root, next), rest, [...base, next]));
}

function listChildSegments(parent: Json): Path {
  return isObject(parent) ? Object.keys(parent) : [...asArray(parent).keys()];
}

/** Calls `visit` for every scalar in `root`. The `path` array is reused between calls: copy it to keep it. */
export function forEachLeaf(root: Json, visit: (leaf: null | boolean | number | string, path: Path) => void): void {
  const path: (string | number)[] = [];
  const walk = (value: Json): void => {
    if (typeof value !== "object" || value === null) {
      visit(value, path);
      return;
    }
    for (const [segment, child] of Array.isArray(value) ? value.entries() : Object.entries(value)) {
      path.push(segment);
      walk(child);
      path.pop();
    }
  };
  walk(root);
}
