// A StatefulSet's `volumeClaimTemplates`, and the PersistentVolumeClaims (PVCs) that are created from them.

import { asArray, asString, type Json, type JsonObject } from "../util/json.ts";
import { getAt, isWithin, type Path } from "../util/path.ts";
import { getAnnotation, getObjectGroupKind, getObjectRef, getUid } from "./object.ts";

/** The path of the requested size, in a PVC and in a template. */
export const STORAGE_REQUEST: Path = ["spec", "resources", "requests", "storage"];
/** Lists the UIDs that a StatefulSet had before volume expansions recreated it, oldest first. */
export const PREVIOUS_UIDS_ANNOTATION = "pulumi.com/previousUids";
const TEMPLATES: Path = ["spec", "volumeClaimTemplates"];

/** The storage request of the volumeClaimTemplate `name`. */
export interface TemplateSize {
  name: string;
  /** The path of `size` in the StatefulSet. */
  path: Path;
  size: Json | undefined;
}

/** Returns the requested size of each template of `object`. The list is empty for any kind but a StatefulSet. */
export function getTemplateSizes(object: JsonObject): TemplateSize[] {
  if (getObjectGroupKind(object) !== "StatefulSet.apps") return [];
  return asArray(getAt(object, ...TEMPLATES)).map((template, index) => ({
    name: asString(getAt(template, "metadata", "name")) ?? "",
    path: [...TEMPLATES, index, ...STORAGE_REQUEST],
    size: getAt(template, ...STORAGE_REQUEST),
  }));
}

/** Returns whether `object` is a StatefulSet with at least one template. */
export function hasClaimTemplates(object: JsonObject): boolean {
  return getTemplateSizes(object).length > 0;
}

/** Returns whether `path` is that of a template's requested size. */
export function isTemplateSizePath(path: Path): boolean {
  return isWithin(path, [...TEMPLATES, "*", ...STORAGE_REQUEST]);
}

/** Returns whether `statefulSet` uses `pvc` for the template `templateName` at any ordinal, even one that is scaled down. */
export function isPvcOfTemplate(pvc: JsonObject, statefulSet: JsonObject, templateName: string): boolean {
  const prefix = `${templateName}-${getObjectRef(statefulSet).name}-`;
  const { name } = getObjectRef(pvc);
  return name.startsWith(prefix) && /^(0|[1-9]\d*)$/.test(name.slice(prefix.length));
}

/** Returns the UIDs in `PREVIOUS_UIDS_ANNOTATION`. */
export function getPreviousUids(object: JsonObject): string[] {
  return getAnnotation(object, PREVIOUS_UIDS_ANNOTATION)?.split(",") ?? [];
}

/** Returns whether `live` is `recorded`, or the StatefulSet that a volume expansion has recreated from it. */
export function isSameOrRecreated(live: JsonObject, recorded: JsonObject): boolean {
  const uid = getUid(recorded);
  return getUid(live) === uid || (uid !== undefined && getPreviousUids(live).includes(uid));
}
