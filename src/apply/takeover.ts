// An object can pass to another Pulumi resource or to a Helm release while its first resource is still in a state.

import { randomBytes } from "node:crypto";
import { CLIENT_SIDE_MANAGER } from "../diff/field-managers.ts";
import { LiveField } from "../diff/live-field.ts";
import { getAnnotation } from "../kinds/object.ts";
import type { JsonObject } from "../util/json.ts";
import { asString } from "../util/json.ts";
import { getAt } from "../util/path.ts";
import type { Settings } from "./settings.ts";
import type { ObjectState } from "./state.ts";

/** Identifies the resource that took the object over, by its field manager. No other resource deletes the object. */
export const HELD_BY_ANNOTATION = ["metadata", "annotations", "pulumi.com/heldBy"];
/** The path of the label that has the value `Helm` on the objects of a release. */
export const MANAGED_BY_LABEL = ["metadata", "labels", "app.kubernetes.io/managed-by"];
/** The key of Helm's annotation with the name of an object's release. */
export const RELEASE_NAME_ANNOTATION = "meta.helm.sh/release-name";
/** The key of Helm's annotation with the namespace of an object's release. */
export const RELEASE_NAMESPACE_ANNOTATION = "meta.helm.sh/release-namespace";
/** The paths of the annotations by which an object names its Helm release. */
export const RELEASE_ANNOTATIONS = [RELEASE_NAME_ANNOTATION, RELEASE_NAMESPACE_ANNOTATION].map((key) => [
  "metadata",
  "annotations",
  key,
]);
const RELEASE_HOLDER_PREFIX = "helm-release-";
/** The field managers of tools that deploy whole objects. An import transfers their fields to the resource. */
const DEPLOYMENT_TOOLS = /^(terraform.*|argocd-controller|(helm|kustomize)-controller|kapp|skaffold)$/i;

export function getHeldBy(object: JsonObject): string | undefined {
  return asString(getAt(object, ...HELD_BY_ANNOTATION));
}

/**
 * Returns a value of `pulumi.com/heldBy` for an adoption by a Release. It is unique, because a resource that imports the
 * object inherits it, and must recognize a later adoption.
 */
export function createReleaseHolder(): string {
  return RELEASE_HOLDER_PREFIX + randomBytes(4).toString("hex");
}

/** Whether a Pulumi resource other than a Release has taken `live` over. */
export function isHeldByResource(live: JsonObject): boolean {
  const heldBy = getHeldBy(live);
  // A holder that has applied fields is a resource that imported the object.
  return !!heldBy && (!heldBy.startsWith(RELEASE_HOLDER_PREFIX) || getFieldManagerNames(live).includes(heldBy));
}

/** Returns the ID of the Helm release that the annotations of `live` name, if any. */
export function getReleaseId(live: JsonObject): string | undefined {
  const name = getAnnotation(live, RELEASE_NAME_ANNOTATION);
  return name && `${getAnnotation(live, RELEASE_NAMESPACE_ANNOTATION)}/${name}`;
}

/** Returns the field manager for writing `inputs`. `stored` is the one in the resource's state. */
export function getFieldManager(inputs: JsonObject, stored: string | undefined, settings: Settings): string {
  if (!settings.enableServerSideApply) return stored ?? CLIENT_SIDE_MANAGER;
  const declared = getAnnotation(inputs, "pulumi.com/patchFieldManager");
  return declared || stored || `${CLIENT_SIDE_MANAGER}-${randomBytes(4).toString("hex")}`;
}

export function getFieldManagerNames(live: JsonObject): string[] {
  return LiveField.fromObject(live, undefined).managers.map(({ name }) => name);
}

/** Returns the field managers that other Pulumi resources have left on `live`, if any. */
export function findPreviousManagers(live: JsonObject): string[] | undefined {
  const isResource = (name: string): boolean =>
    /^pulumi-kubernetes-[0-9a-f]{8}$/.test(name) || name === getHeldBy(live);
  const names = new Set(getFieldManagerNames(live).filter(isResource));
  return names.size > 0 ? [...names] : undefined;
}

/** Returns the field managers whose fields a new owner of `live` inherits: those of Pulumi resources and of Helm. */
export function findPredecessors(live: JsonObject): string[] {
  // Helm's field manager is the name of whichever program ran it.
  const annotations = LiveField.fromObject(live, undefined).getField("metadata").getField("annotations");
  const helmManagers = [
    ...annotations.getField(RELEASE_NAME_ANNOTATION).managers.map(({ name }) => name),
    ...getFieldManagerNames(live).filter((name) => name === "helm"),
  ];
  return [...new Set([...helmManagers, ...(findPreviousManagers(live) ?? [])])];
}

/** Returns the field managers whose fields a resource inherits if it imports `live`, if any. */
export function findImportPredecessors(live: JsonObject): string[] | undefined {
  const tools = getFieldManagerNames(live).filter((name) => DEPLOYMENT_TOOLS.test(name));
  const names = new Set([...findPredecessors(live), ...tools]);
  return names.size > 0 ? [...names] : undefined;
}

/** Returns the name of the Helm release that has adopted `live` since `state` was written, if any. */
export function findAdoptingRelease(state: ObjectState, live: JsonObject): string | undefined {
  const [recorded, current] = [state.object, live].map((object) => getAnnotation(object, RELEASE_NAME_ANNOTATION));
  return current !== recorded || current === state.release ? current : undefined;
}

/** Describes the resource or Helm release that has taken `live` over from the resource that records `state`. */
export function findOtherOwner(state: ObjectState, live: JsonObject): string | undefined {
  const release = findAdoptingRelease(state, live);
  if (release) return `the Helm release ${release}`;
  return (getHeldBy(live) ?? state.fieldManager) !== state.fieldManager ? "another resource" : undefined;
}
