// The field changes of a report as lines of a diff, for the text and Markdown formats.

import { type CrdChanges, formatCrdChanges } from "../../diff/crd-changes.ts";
import { formatMaskedChange } from "../../diff/format-fields.ts";
import type { MaskedChange } from "../../diff/masked-change.ts";
import { formatObjectRef, parseTypeToken, RELEASE_TYPE } from "../../kinds/object.ts";
import { formatTruncatedList, pluralize } from "../../util/format.ts";
import { getGroupOwner, type ObjectRecord } from "./objects.ts";

/** The objects of one Release or component, or all plain resources. */
export interface DiffGroup {
  /** Absent for plain resources. */
  owner: string | undefined;
  /** The URN of `owner`. */
  urn: string | undefined;
  records: ObjectRecord[];
  /** One line for each change that many objects share. */
  commonLines: string[];
  objects: { heading: string; record: ObjectRecord; changes: MaskedChange[]; notes: string[] }[];
}

const MIN_COMMON_COUNT = 3;
const MAX_LISTED_OBJECTS = 3;
const MAX_NEW_FIELDS = 15;

/** Groups `records` by owner. An object that has only common changes is not listed on its own. */
export function buildDiffGroups(records: readonly ObjectRecord[]): DiffGroup[] {
  const changed = records.filter(({ action }) => action !== "run");
  return [...Map.groupBy(changed, getGroupUrn)].map(([urn, group]) => {
    const occurrences = group
      .filter(({ action }) => action === "update")
      .flatMap((record) => record.changes.map((change) => ({ record, change })));
    const common = [...Map.groupBy(occurrences, ({ change }) => JSON.stringify(change)).values()]
      .filter((same) => new Set(same.map(({ record }) => record)).size >= MIN_COMMON_COUNT)
      .sort((a, b) => b.length - a.length);
    const commonChanges = new Set(common.flat().map(({ change }) => change));
    const objects = group.map((record) => describeObject(record, commonChanges));
    return {
      owner: group[0] && formatOwner(group[0]),
      urn,
      records: group,
      commonLines: common.flatMap((same) => formatCommonChange(same)),
      objects: objects.filter(
        ({ record, changes, notes }) =>
          record.action !== "update" || record.changes.length === 0 || changes.length + notes.length > 0,
      ),
    };
  });
}

function getGroupUrn(record: ObjectRecord): string | undefined {
  return formatOwner(record) && getGroupOwner(record).urn;
}

function formatOwner(record: ObjectRecord): string | undefined {
  const { type, name } = getGroupOwner(record);
  const isGroup = record.owner.component || type === RELEASE_TYPE;
  return isGroup ? `${parseTypeToken(type).kind} ${name}` : undefined;
}

function formatCommonChange(occurrences: { record: ObjectRecord; change: MaskedChange }[]): string[] {
  const [{ change }] = occurrences as [(typeof occurrences)[number]];
  const [line, ...hunks] = formatMaskedChange({ ...change, path: change.path.replaceAll("\n", " ") });
  const names = occurrences.map(({ record }) => record.name);
  const isLabel = change.path.includes("metadata.labels");
  const objects = isLabel ? "" : `: ${formatTruncatedList(names, MAX_LISTED_OBJECTS)}`;
  return [`${line} (${pluralize(names.length, "object")}${objects})`, ...hunks];
}

function formatCrdNotes(crd: CrdChanges): string[] {
  const count = crd.redescribedFields.length;
  const descriptions = count > 0 ? [`changed descriptions: ${pluralize(count, "field")}`] : [];
  return [...formatCrdChanges({ ...crd, redescribedFields: [] }), ...descriptions];
}

function describeObject(record: ObjectRecord, commonChanges: ReadonlySet<MaskedChange>): DiffGroup["objects"][number] {
  const heading = `${record.action} ${formatObjectRef(record)}`;
  const notes = [...(record.crd ? formatCrdNotes(record.crd) : []), ...record.notes];
  if (record.action !== "create") {
    return { heading, record, changes: record.changes.filter((change) => !commonChanges.has(change)), notes };
  }
  const fields = record.changes.filter(({ path }) => !path.startsWith("metadata."));
  const omittedCount = fields.length - MAX_NEW_FIELDS;
  if (omittedCount > 0) notes.unshift(`and ${pluralize(omittedCount, "more field")}`);
  return { heading, record, changes: fields.slice(0, MAX_NEW_FIELDS), notes };
}
