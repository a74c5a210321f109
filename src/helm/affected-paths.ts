// A template may hash, truncate or encode a value, so the output does not show which fields derive from it. The chart
// is therefore rendered again with a substitute value: the fields that differ derive from it.
import { getObjectRef } from "../kinds/object.ts";
import { getField, getKeyUnion, isDeepEqual, isObject, type Json } from "../util/json.ts";
import type { Path } from "../util/path.ts";
import type { RenderedObject } from "./chart.ts";

type RenderedObjects = readonly RenderedObject[];

/** Returns, for each of `objects`, the corresponding object in `otherRender`, if there is one. */
function matchRenderedObjects(objects: RenderedObjects, otherRender: RenderedObjects): (RenderedObject | undefined)[] {
  const byName = new Map(otherRender.map((other) => [getNameKey(other), other]));
  const matches = objects.map((object) => byName.get(getNameKey(object)));
  // The remaining objects have different names in the two renders. They are paired in their order within a template.
  const matched = new Set(matches);
  const unmatched = Map.groupBy(otherRender.filter((other) => !matched.has(other)).reverse(), getTemplateKey);
  return objects.map((object, index) => matches[index] ?? unmatched.get(getTemplateKey(object))?.pop());
}

function getTemplateKey({ source, object }: RenderedObject): string {
  return `${source} ${object.apiVersion} ${object.kind}`;
}

function getNameKey(rendered: RenderedObject): string {
  const { namespace, name } = getObjectRef(rendered.object);
  return `${getTemplateKey(rendered)} ${namespace} ${name}`;
}

/** Returns the deepest paths that differ. A map with other keys, or a list of another length, differs as a whole. */
function findDifferingPaths(a: Json | undefined, b: Json | undefined, path: Path = []): Path[] {
  if (isDeepEqual(a, b)) return [];
  if (Array.isArray(a) && Array.isArray(b) && a.length === b.length) {
    return a.flatMap((item, index) => findDifferingPaths(item, b[index], [...path, index]));
  }
  if (!isObject(a) || !isObject(b)) return [path];
  const keys = getKeyUnion(a, b);
  const hasSameKeys = keys.every((key) => Object.hasOwn(a, key) && Object.hasOwn(b, key));
  // The root and `metadata` are always compared by key, because they contain the object's identity.
  const containsIdentity = path.length === 0 || (path.length === 1 && path[0] === "metadata");
  if (!hasSameKeys && !containsIdentity) return [path];
  return keys.flatMap((key) => findDifferingPaths(getField(a, key), getField(b, key), [...path, key]));
}

/** Returns, for each of `objects`, the paths that differ between two deterministic renders, if both have the object. */
export function findAffectedPaths(
  objects: RenderedObjects,
  firstRender: RenderedObjects,
  secondRender: RenderedObjects,
): (Path[] | undefined)[] {
  const matches = matchRenderedObjects(firstRender, secondRender);
  const pairs = new Map(firstRender.map((rendered, index) => [rendered, matches[index]]));
  return matchRenderedObjects(objects, firstRender).map((first) => {
    const second = first && pairs.get(first);
    return second && findDifferingPaths(first.object, second.object);
  });
}
