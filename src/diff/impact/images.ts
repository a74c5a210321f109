import { isCrd } from "../../kinds/object.ts";
import { MASK, redactor } from "../../secrets/secret-set.ts";
import { asString, type JsonObject } from "../../util/json.ts";
import { forEachLeaf, getAt, isWithinAny, type Path } from "../../util/path.ts";
import { maskChange, UNKNOWN_TEXT } from "../masked-change.ts";
import type { Comparison } from "./comparison.ts";

/** A container image that is new or has changed. */
export interface ImageChange {
  type: "image";
  /** Absent for an image outside a named list item, such as the `spec.image` of a custom resource. */
  container?: string | undefined;
  /** Absent for a new container. */
  before?: string | undefined;
  after: string;
}

interface ImageField {
  path: Path;
  image: string;
  container: string | undefined;
}

/** Returns the new and changed `image` fields under `spec`, in built-in workloads and in custom resources. */
export function findImageChanges({ before, after, redaction }: Comparison): ImageChange[] {
  const oldFields = findImageFields(before);
  return [...findImageFields(after)].flatMap(([key, { path, image, container }]) => {
    const old = oldFields.get(key);
    if (old?.image === image) return [];
    const [change] = maskChange(
      { before: old?.image, after: image, oldPath: old?.path ?? [], newPath: path },
      redaction,
    );
    const isSecretName = isWithinAny([...path.slice(0, -1), "name"], redaction.newPaths);
    return {
      type: "image" as const,
      container: container && (isSecretName ? MASK : redactor.mask(container)),
      before: old && (asString(change?.before) ?? MASK),
      after: asString(change?.after) ?? (change?.unknown ? UNKNOWN_TEXT : MASK),
    };
  });
}

/** The keys have names in place of list indexes, so that a container that moves is still matched. */
function findImageFields(object: JsonObject | undefined): Map<string, ImageField> {
  const fields = new Map<string, ImageField>();
  if (!object || isCrd(object)) return fields;
  forEachLeaf(object.spec ?? null, (image, specPath) => {
    if (specPath.at(-1) !== "image" || typeof image !== "string") return;
    const path = ["spec", ...specPath];
    const getItemName = (index: number): string | undefined =>
      typeof path[index] === "number" ? asString(getAt(object, ...path.slice(0, index + 1), "name")) : undefined;
    const key = JSON.stringify(path.map((segment, index) => getItemName(index) ?? segment));
    fields.set(key, { path, image, container: getItemName(path.length - 2) });
  });
  return fields;
}
