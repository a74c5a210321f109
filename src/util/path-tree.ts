// A secret values file has one secret path per key, so a scan of all paths for each field would take quadratic time.
import { isObject, type Json, type JsonObject, mapFields } from "./json.ts";

type Segments = readonly (string | number)[];

/** A set of paths as a trie. */
export interface PathTree {
  /** Whether one of the paths ends at this node. */
  isTerminal: boolean;
  children: Map<string | number, PathTree>;
}

/** Builds the trie of `paths`. */
export function buildPathTree(paths: readonly Segments[]): PathTree {
  const createNode = (): PathTree => ({ isTerminal: false, children: new Map() });
  const root = createNode();
  for (const path of paths) {
    path.reduce((node, segment) => node.children.getOrInsertComputed(segment, createNode), root).isTerminal = true;
  }
  return root;
}

const treesByPatterns = new WeakMap<readonly Segments[], { patternCount: number; tree: PathTree }>();

/** How a path relates to a list of patterns. */
interface PatternMatch {
  /** The length of the shortest pattern that the path is at or below, if there is one. */
  enclosingLength?: number;
  /** Whether the path is at, below or above a pattern. */
  overlaps: boolean;
}

/**
 * Matches `path` against `patterns`, in which `"*"` matches any segment. The trie is cached per array, so `patterns` may
 * later be appended to, but not otherwise modified.
 */
export function matchPatterns(path: Segments, patterns: readonly Segments[]): PatternMatch {
  if (patterns.length === 0) return { overlaps: false };
  let cached = treesByPatterns.get(patterns);
  if (cached?.patternCount !== patterns.length) {
    cached = { patternCount: patterns.length, tree: buildPathTree(patterns) };
    treesByPatterns.set(patterns, cached);
  }
  let nodes = [cached.tree];
  for (let depth = 0; nodes.length > 0; depth++) {
    if (nodes.some(({ isTerminal }) => isTerminal)) return { enclosingLength: depth, overlaps: true };
    const segment = path[depth];
    if (segment === undefined) return { overlaps: true };
    const keys = segment === "*" ? [segment] : [segment, "*"];
    nodes = nodes.flatMap(({ children }) => keys.flatMap((key) => children.get(key) ?? []));
  }
  return { overlaps: false };
}

/** Returns a copy of `root` with `map` applied to the outermost values at `paths`. A result of `undefined` removes one. */
export function mapAtPaths(
  root: JsonObject,
  paths: readonly Segments[],
  map: (value: Json) => Json | undefined,
): JsonObject {
  const visit = (value: Json, tree: PathTree | undefined): Json | undefined => {
    if (!tree) return value;
    if (tree.isTerminal) return map(value);
    if (isObject(value)) return mapFields(value, (child, key) => visit(child, tree.children.get(key)));
    if (!Array.isArray(value)) return value;
    return value.map((item, index) => visit(item, tree.children.get(index))).filter((item) => item !== undefined);
  };
  const result = visit(root, buildPathTree(paths));
  return isObject(result) ? result : {};
}
