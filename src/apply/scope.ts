import { CRD_GROUP_KIND, getGroupKind, getObjectRef, type KindRef } from "../kinds/object.ts";
import type { JsonObject } from "../util/json.ts";
import { withAt } from "../util/path.ts";

/** The part of a session that knows which kinds are namespaced. */
export interface ScopeResolver {
  isNamespaced(kind: KindRef): Promise<boolean | undefined>;
  registerPendingCrd(crd: JsonObject): void;
}

/**
 * Returns a predicate that tells whether one of `objects` lacks a namespace that it needs, or `undefined` if its kind
 * is unknown. Registers the CRDs in `objects` first, and then looks each kind up once.
 */
export async function lookUpScopes(
  objects: readonly JsonObject[],
  resolver: ScopeResolver,
): Promise<(object: JsonObject) => boolean | undefined> {
  const getKey = ({ apiVersion, kind }: JsonObject): string => `${apiVersion} ${kind}`;
  const kinds = new Map<string, KindRef>();
  for (const object of objects) {
    const ref = getObjectRef(object);
    if (getGroupKind(ref) === CRD_GROUP_KIND) resolver.registerPendingCrd(object);
    if (!ref.namespace) kinds.set(getKey(object), ref);
  }
  const lookups = [...kinds].map(async ([key, kind]) => [key, await resolver.isNamespaced(kind)] as const);
  const scopes = new Map(await Promise.all(lookups));
  return (object) => (getObjectRef(object).namespace ? false : scopes.get(getKey(object)));
}

export function withNamespace(object: JsonObject, namespace: string): JsonObject {
  return withAt(object, ["metadata", "namespace"], namespace);
}

/** Sets `namespace` on the `objects` that have none, unless their kind is known to be cluster-scoped. */
export async function applyDefaultNamespace(
  objects: readonly JsonObject[],
  namespace: string,
  resolver: ScopeResolver,
): Promise<JsonObject[]> {
  const needsNamespace = await lookUpScopes(objects, resolver);
  return objects.map((object) => (needsNamespace(object) === false ? object : withNamespace(object, namespace)));
}
