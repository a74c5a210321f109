import { asString, type Json, type JsonObject } from "../util/json.ts";
import { getAt } from "../util/path.ts";
import { UNKNOWN } from "../util/properties.ts";

export interface KindRef {
  readonly apiVersion: string;
  readonly kind: string;
}

export interface ObjectRef extends KindRef {
  readonly name: string;
  /** Absent for cluster-scoped objects. */
  readonly namespace?: string | undefined;
}

export function getMetadataString(object: JsonObject, key: string): string | undefined {
  return asString(getAt(object, "metadata", key)) || undefined;
}

export function getAnnotation(object: JsonObject, key: string): string | undefined {
  return asString(getAt(object, "metadata", "annotations", key));
}

export function getObjectRef(object: JsonObject): ObjectRef {
  return {
    apiVersion: asString(object.apiVersion) ?? "",
    kind: asString(object.kind) ?? "",
    name: getMetadataString(object, "name") ?? "",
    namespace: getMetadataString(object, "namespace"),
  };
}

/** Returns the group of `apiVersion`, which is empty for the core group. */
export function getApiGroup(apiVersion: string): string {
  return apiVersion.slice(0, Math.max(0, apiVersion.indexOf("/")));
}

/** Returns the version-independent name of a kind: `Deployment.apps`, `Service`. */
export function getGroupKind({ apiVersion, kind }: KindRef): string {
  const group = getApiGroup(apiVersion);
  return group ? `${kind}.${group}` : kind;
}

export const CRD_GROUP_KIND = "CustomResourceDefinition.apiextensions.k8s.io";

/** Returns `namespace/name` or `name`, which is also the resource's ID. */
export function getQualifiedName({ namespace, name }: ObjectRef): string {
  return namespace ? `${namespace}/${name}` : name;
}

/** Formats `ref` for messages: `Deployment shop/web`. */
export function formatObjectRef(ref: ObjectRef): string {
  return `${ref.kind} ${getQualifiedName(ref)}`.replaceAll(UNKNOWN, "(unknown)").trim();
}

/** Returns a key that is equal for two references to one object, whichever API version each has. */
export function getObjectKey(ref: ObjectRef): string {
  return `${getGroupKind(ref)} ${getQualifiedName(ref)}`;
}

/** Returns the Pulumi type token, such as `kubernetes:apps/v1:Deployment`. The core group is written `core`. */
export function toTypeToken({ apiVersion, kind }: KindRef): string {
  return `kubernetes:${apiVersion === "v1" ? "core/v1" : apiVersion}:${kind}`;
}

export function parseTypeToken(token: string): KindRef {
  const [, module = "", kind = ""] = token.split(":");
  return { apiVersion: module.replace(/^core\//, ""), kind };
}

/** Whether the type `token` is that of a Patch of `kind`. A custom kind whose own name ends in `Patch` is no Patch. */
export function isPatchType(token: string, kind: Json | undefined): boolean {
  return parseTypeToken(token).kind === `${kind}Patch`;
}

/** The type token of a Helm Release. */
export const RELEASE_TYPE = "kubernetes:helm.sh/v3:Release";

/** Returns the name of `object` as messages show it, such as `Deployment shop/web`. */
export function formatObject(object: JsonObject): string {
  return formatObjectRef(getObjectRef(object));
}

export function getObjectGroupKind(object: JsonObject): string {
  return getGroupKind(getObjectRef(object));
}

export function isCrd(object: JsonObject): boolean {
  return getObjectGroupKind(object) === CRD_GROUP_KIND;
}

export function getUid(object: JsonObject): string | undefined {
  return getMetadataString(object, "uid");
}
