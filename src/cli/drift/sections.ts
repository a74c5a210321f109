// What the text and the Markdown form of a drift report have in common.
import { formatObjectRef } from "../../kinds/object.ts";
import { formatTruncatedList, pluralize } from "../../util/format.ts";
import type { DriftedField, DriftReport, ObjectReport } from "./report.ts";

const MAX_LISTED_OBJECTS = 5;
const EVENT_DESCRIPTIONS = {
  deleted: "It was deleted.",
  recreated: "It was deleted, and created again outside the stack.",
};

/** A heading, and the objects under it. */
export interface Section {
  title: string;
  entries: Entry[];
}

/** What a section reports about one object. */
export interface Entry {
  /** The name of the object, or of all objects that have the same error. */
  subject: string;
  /** Lines of text about the object as a whole. */
  notes: string[];
  fields: DriftedField[];
}

/** Returns the sections of `report` that have an entry, the most urgent first. */
export function listSections({ objects }: DriftReport): Section[] {
  const listEntries = (getContent: (object: ObjectReport) => Partial<Entry>): Entry[] =>
    objects
      .map((object) => ({ subject: formatObjectRef(object), notes: [], fields: [], ...getContent(object) }))
      .filter(({ notes, fields }) => notes.length + fields.length > 0);
  const drifted = listEntries((it) => ({ notes: describeEvent(it), fields: it.fields.filter(({ drift }) => drift) }));
  const tolerated = listEntries(({ fields }) => ({ fields: fields.filter(({ drift }) => !drift) }));
  const unhealthy = listEntries(({ health }) => {
    const outcome = health?.state === "failed" ? "has failed" : "is not ready";
    return { notes: health ? [`It ${outcome}: ${health.reason}.`, ...health.details] : [] };
  });
  return [
    { title: "Not checked", entries: listErrors(objects) },
    { title: "Drift", entries: drifted },
    { title: "Unhealthy", entries: unhealthy },
    { title: "Drift only with --strict", entries: tolerated },
  ].filter(({ entries }) => entries.length > 0);
}

function describeEvent({ event, message = "" }: ObjectReport): string[] {
  if (!event) return [];
  return [event === "revised" ? message : EVENT_DESCRIPTIONS[event]];
}

/** Returns one entry for each distinct error, since an unreachable cluster fails all of its objects. */
function listErrors(objects: readonly ObjectReport[]): Entry[] {
  const failed = objects.filter(({ error }) => error);
  return [...Map.groupBy(failed, ({ error }) => error?.message ?? "")].map(([message, group]) => {
    const [firstLine, ...otherLines] = message.split("\n");
    return {
      subject: formatTruncatedList(group.map(formatObjectRef), MAX_LISTED_OBJECTS),
      notes: [`${firstLine} [${group[0]?.error?.code}]`, ...otherLines],
      fields: [],
    };
  });
}

/** Groups `fields` by a line that says who wrote them, such as `By kubectl-edit at 2027-01-08T09:30:00Z:`. */
export function groupByManagers(fields: readonly DriftedField[]): Map<string, DriftedField[]> {
  return Map.groupBy(fields, ({ managers }) => {
    const descriptions = managers.map(({ name, time }) => (time ? `${name} at ${time}` : name));
    return `By ${descriptions.join(" and ") || "an unrecorded field manager"}:`;
  });
}

/** Returns the totals of `report` as one sentence. */
export function formatSummary({ summary }: DriftReport): string {
  const { total, drifted, unhealthy, unchecked, rendered } = summary;
  const counts = [`${drifted} drifted`, `${unhealthy} unhealthy`];
  if (unchecked > 0) counts.push(`${unchecked} not checked`);
  const note = rendered > 0 ? ` Skipped ${pluralize(rendered, "resource")} in render mode.` : "";
  return `${pluralize(total, "object")}: ${counts.join(", ")}.${note}`;
}
