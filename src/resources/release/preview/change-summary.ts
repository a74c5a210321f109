// Lists the objects that a preview creates, changes, replaces and deletes.

import { findFieldChanges } from "../../../diff/field-changes.ts";
import { formatFieldChanges, formatNewFields } from "../../../diff/format-fields.ts";
import type { Redaction } from "../../../diff/masked-change.ts";
import { getResourcePolicy } from "../../../helm/manifest.ts";
import { formatObjectRef } from "../../../kinds/object.ts";
import type { ResourceState } from "../../../pulumi/resource.ts";
import { getBuiltInSchema } from "../../../schema/built-in.ts";
import { deduplicateBy } from "../../../util/collections.ts";
import { pluralize } from "../../../util/format.ts";
import { isDeepEqual, type JsonObject, omit } from "../../../util/json.ts";
import type { ReleaseRecord } from "../records/record.ts";
import type { Release, ReleaseResource } from "../release.ts";
import type { TaintedObject } from "../secret-fields.ts";
import { createRedactionFactory } from "./redaction.ts";

const MAX_FIELDS_PER_CHANGED_OBJECT = 100;
/** Divided among all new objects, so that the preview of a large install remains readable. */
const MAX_NEW_FIELDS = 100;
const KINDS_WITH_DATA = ["CustomResourceDefinition", "Namespace", "PersistentVolume", "PersistentVolumeClaim"];

export interface DisplayedObject extends TaintedObject {
  /** Why the object is replaced, such as `changing spec.selector`. */
  replacement?: string | undefined;
  /** Lines to print under the object. They must not contain a secret. */
  notes?: readonly string[] | undefined;
  /** For a CRD in `crds/` that is upgraded, both versions with their schemas. `object` has none. */
  specVersions?: { before: JsonObject; after: JsonObject } | undefined;
}

/** A rendered object, with its versions in earlier revisions. */
export interface ObjectPair extends ReleaseResource {
  displayed: DisplayedObject;
  /** Oldest first. Absent for a new object. */
  versions: JsonObject[] | undefined;
  getRedaction(version: JsonObject | undefined): Redaction;
}

/** The rendered objects of a release, matched with its old ones. */
export interface ObjectPairs {
  pairs: ObjectPair[];
  /** The last version of each old object that is not rendered. */
  removed: ReleaseResource[];
}

/**
 * Matches `oldObjects`, which may have several versions of an object, with `rendered`. `history` has the records that
 * they come from, oldest first: the secret paths in `old` apply only if they are those of the last one.
 */
export async function pairObjects(
  release: Release,
  oldObjects: JsonObject[],
  rendered: readonly DisplayedObject[],
  old: ResourceState | undefined,
  history: readonly ReleaseRecord[] = [],
): Promise<ObjectPairs> {
  const [before, after] = await Promise.all([
    release.resolveResources(oldObjects),
    release.resolveResources(rendered.map(({ object }) => object)),
  ]);
  const getKey = ({ ref }: ReleaseResource): string => release.getResourceKey(ref);
  const oldByKey = Map.groupBy(before, getKey);
  const getRedaction = createRedactionFactory(release, oldObjects, old, history);
  const pairs = after.map((resource, index): ObjectPair => {
    const displayed = rendered[index] as DisplayedObject;
    const versions = oldByKey.get(getKey(resource))?.map(({ object }) => object);
    return { ...resource, displayed, versions, getRedaction: (version) => getRedaction(version, displayed) };
  });
  for (const resource of after) oldByKey.delete(getKey(resource));
  return { pairs, removed: [...oldByKey.values()].flatMap((versions) => versions.slice(-1)) };
}

/**
 * Compares the objects that `pairObjects` matches for the same arguments. Returns a `summary` such as
 * `1 object to create, 2 to change`, and `lines` that list each object with its fields.
 */
export async function summarizeChanges(
  ...args: Parameters<typeof pairObjects>
): Promise<{ summary: string; lines: string[] }> {
  const { pairs, removed } = await pairObjects(...args);
  const maxNewFields = MAX_NEW_FIELDS / pairs.filter(({ versions }) => !versions).length;
  const sections: Record<"create" | "change" | "replace", string[][]> = { create: [], change: [], replace: [] };
  for (const resource of pairs) {
    const { displayed, versions, getRedaction } = resource;
    const { replacement, notes = [] } = displayed;
    const fields = versions
      ? await formatChangedObject(versions, resource, getRedaction)
      : formatNewObject(resource, getRedaction(undefined), maxNewFields);
    const details = [...fields, ...notes].map((line) => `    ${line}`);
    const name = formatObjectRef(resource.ref);
    if (replacement) sections.replace.push([`+- ${name} (replaced: ${replacement})`, ...details]);
    else if (!versions) sections.create.push([`+ ${name}`, ...details]);
    else if (details.length > 0) sections.change.push([`~ ${name}`, ...details]);
  }
  const byVerb = { ...sections, delete: removed.map(formatDeletedObject) };
  const counts = Object.entries(byVerb)
    .filter(([, { length }]) => length > 0)
    .map(([verb, { length }], index) => `${index === 0 ? pluralize(length, "object") : length} to ${verb}`);
  return { summary: counts.join(", ") || "no object changes", lines: Object.values(byVerb).flat(2) };
}

/** An object with more than `maxFields` fields is reduced to its images. */
function formatNewObject({ object, ref }: ReleaseResource, redaction: Redaction, maxFields: number): string[] {
  if (ref.kind === "CustomResourceDefinition") return [];
  const lines = formatNewFields(omit(object, ["apiVersion", "kind", "metadata"]), redaction);
  return lines.length > maxFields ? lines.filter((line) => /^\S+ \S+\.image: /.test(line)) : lines;
}

/** Lists the changes from each of `versions`, because after a failed revision any of them may be live. */
async function formatChangedObject(
  versions: JsonObject[],
  { object, ref }: ReleaseResource,
  getRedaction: (version: JsonObject) => Redaction,
): Promise<string[]> {
  const differing = versions.filter((version) => !isDeepEqual(version, object));
  const schema = differing.length > 0 ? await getBuiltInSchema(ref) : undefined;
  const changes = differing.flatMap((version) =>
    formatFieldChanges(findFieldChanges(version, object, schema), getRedaction(version)),
  );
  const fields = deduplicateBy(changes, (lines) => lines.join("\n"));
  const overflowCount = fields.length - MAX_FIELDS_PER_CHANGED_OBJECT;
  const overflow = overflowCount > 0 ? [`and ${pluralize(overflowCount, "more field")}`] : [];
  return [...fields.slice(0, MAX_FIELDS_PER_CHANGED_OBJECT).flat(), ...overflow];
}

function formatDeletedObject({ object, ref }: ReleaseResource): string {
  const title = `- ${formatObjectRef(ref)}`;
  if (getResourcePolicy(object) === "keep") return `${title} (removed from the release, retained in the cluster)`;
  return KINDS_WITH_DATA.includes(ref.kind) ? `${title} (with all of its data)` : title;
}
