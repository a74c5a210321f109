// The wording of a report's impact, for the text and Markdown formats. Each string is plain text.
import type { Impact } from "../../diff/impact/object-change.ts";
import { formatObjectRef } from "../../kinds/object.ts";
import { formatTruncatedList, pluralize } from "../../util/format.ts";
import type { ImpactSection } from "./impact-section.ts";
import { getGroupOwner, type ObjectRecord } from "./objects.ts";
import { getForeignImpact, type PreviewReport, type ResourceRecord } from "./report.ts";
import { buildUpgradeSection } from "./upgrade-section.ts";

type Finding<Type extends Impact["type"]> = Extract<Impact, { type: Type }> & { object: ObjectRecord; subject: string };

const ACTIONS = ["create", "update", "replace", "delete", "retain"] as const;
const MAX_LISTED_NAMES = 3;

/** Returns the sections of `report` in the order of their importance, including empty ones. */
export function buildImpactSections({ objects, resources, upgrade }: PreviewReport): ImpactSection[] {
  const getFindings = <Type extends Impact["type"]>(type: Type): Finding<Type>[] =>
    objects.flatMap((object) =>
      object.impact
        .filter((impact): impact is Extract<Impact, { type: Type }> => impact.type === type)
        .map((impact) => ({ ...impact, object, subject: formatObjectRef(object) })),
    );
  const buildRemovalSection = (title: string, type: "delete" | "replace"): ImpactSection => {
    const own = getFindings(type).map((it) => ({ ...it, detail: it.type === "replace" ? it.reason : formatOwner(it) }));
    const foreign = resources
      .filter((resource) => getForeignImpact(resource) === type)
      .map(({ type, name }) => ({ subject: `${type} ${name}`, detail: "a resource of another provider" }));
    return buildSection(title, [...foreign, ...own], ({ detail }) => detail);
  };
  return [
    {
      ...buildSection("Data loss", getFindings("data-loss"), ({ description }) => `deletes ${description}`),
      // Whether a resource of another provider holds data is not known.
      ...(!resources.some(getForeignImpact) && { absence: "no data loss" }),
    },
    { ...buildRemovalSection("Deleted", "delete"), absence: "no deletion" },
    { ...buildRemovalSection("Replaced", "replace"), absence: "no replacement" },
    ...(upgrade ? [buildUpgradeSection(upgrade)] : []),
    buildRestartSection(getFindings("restart")),
    buildImageSection(getFindings("image")),
    buildHookSection(getFindings("hook")),
    buildRbacSection(getFindings("rbac")),
    buildCrdSection(objects),
    buildUnconfirmedSection(getFindings("unconfirmed"), resources),
    buildCreationSection(objects),
  ];
}

/** Returns a sentence such as `3 objects to create, 95 to update.` */
export function summarizeActions(report: PreviewReport): string {
  const { objects } = report;
  const counts = ACTIONS.map((action) => ({ action, count: objects.filter((it) => it.action === action).length }))
    .filter(({ count }) => count > 0)
    .map(({ action, count }, index) => `${index === 0 ? pluralize(count, "object") : count} to ${action}`);
  if (counts.length > 0) return `${counts.join(", ")}.`;
  return mayLackChanges(report) ? "No object change is known." : "No Kubernetes object changes.";
}

function mayLackChanges({ complete, resources }: PreviewReport): boolean {
  return !complete || resources.some(({ incomplete }) => incomplete);
}

/** Returns a sentence such as `No data loss, no deletion.`, unless `report` may lack changes. */
export function summarizeAbsences(report: PreviewReport, sections: readonly ImpactSection[]): string | undefined {
  if (mayLackChanges(report)) return undefined;
  // Without a change, only the upgrade check has anything to rule out.
  const upgradeSections = report.upgrade ? [buildUpgradeSection(report.upgrade)] : [];
  const absences = (report.objects.length > 0 ? sections : upgradeSections).flatMap(
    ({ rows, absence }) => (rows.length === 0 && absence) || [],
  );
  return absences.length > 0 ? `${absences.join(", ").replace(/^n/, "N")}.` : undefined;
}

/** Returns a line such as `update Release web: nginx 1.2.0 → 1.3.0`, or `create aws:s3/bucket:Bucket logs`. */
export function formatResource(resource: ResourceRecord): string {
  const { operation, chart, stateOnly } = resource;
  const subject = `${operation} ${formatResourceName(resource)}`;
  if (stateOnly) return `${subject}: only the Pulumi state changes`;
  return chart ? `${subject}: ${formatChart(chart)}` : subject;
}

/** Returns the type and the name of a resource, such as `Release web`. */
export function formatResourceName({ type, name }: ResourceRecord): string {
  return `${type.replace("kubernetes:helm.sh/v3:", "")} ${name}`;
}

/** Returns a chart's name and versions, such as `nginx 1.2.0 → 1.3.0`. */
export function formatChart({ name, before, after }: NonNullable<ResourceRecord["chart"]>): string {
  return `${name} ${[...new Set([before, after].filter(Boolean))].join(" → ")}`;
}

/** Returns each distinct one of `items`, the most frequent first, with its count if that is above 1. */
function formatItemCounts(items: readonly string[]): string[] {
  const groups = [...Map.groupBy(items, (item) => item)].sort(([, a], [, b]) => b.length - a.length);
  return groups.map(([item, { length }]) => formatCounted(item, length));
}

const formatCounted = (text: string, count: number): string => (count === 1 ? text : `${text} ×${count}`);

function buildCreationSection(objects: readonly ObjectRecord[]): ImpactSection {
  const created = objects.filter(({ action }) => action === "create");
  const findings = created.map((object) => ({ object, subject: formatObjectRef(object) }));
  return {
    ...buildSection("Created", findings, formatOwner),
    highlights: formatItemCounts(created.map(({ kind }) => kind)),
  };
}

const formatOwner = ({ object }: { object: ObjectRecord }): string => `managed by ${getGroupOwner(object).name}`;

function buildSection<Item extends { subject: string }>(
  title: string,
  findings: readonly Item[],
  describe: (finding: Item) => string,
): ImpactSection {
  const subjects = [...new Set(findings.map(({ subject }) => subject))];
  const rows = findings.map((finding) => ({ subject: finding.subject, detail: describe(finding) }));
  return { title, count: pluralize(subjects.length, "object"), rows, highlights: subjects };
}

function buildRestartSection(findings: Finding<"restart">[]): ImpactSection {
  // A StatefulSet is usually the workload whose restart matters most.
  const getRank = ({ object }: Finding<"restart">): number => Number(object.kind === "StatefulSet");
  const sorted = findings.toSorted((a, b) => getRank(b) - getRank(a) || b.podCount - a.podCount);
  const podCount = findings.reduce((sum, finding) => sum + finding.podCount, 0);
  return {
    ...buildSection("Restarts", sorted, (it) => `${pluralize(it.podCount, "Pod")}, because ${it.reason}`),
    count: `${pluralize(findings.length, "workload")}, ${pluralize(podCount, "Pod")}`,
    highlights: sorted.map(({ object, podCount }) => formatCounted(object.name, podCount)),
    absence: "no restart",
  };
}

function buildImageSection(findings: Finding<"image">[]): ImpactSection {
  // An image from another repository matters more than a new tag.
  const getRank = (finding: Finding<"image">): number => Number(getCommonRepository(finding) !== "");
  const sorted = findings.toSorted((a, b) => getRank(a) - getRank(b));
  const rows = [...Map.groupBy(sorted, formatImageChange)].map(([subject, group]) => {
    const users = [...new Set(group.map((finding) => finding.subject))];
    return { subject, detail: formatTruncatedList(users, MAX_LISTED_NAMES) };
  });
  const withoutRegistry = (finding: Finding<"image">): string =>
    formatImageChange(finding).slice(getCommonRepository(finding).lastIndexOf("/") + 1);
  const highlights = [...new Set(sorted.map(withoutRegistry))];
  return { title: "Images", count: pluralize(rows.length, "image"), rows, highlights };
}

/** Returns what precedes the tag or digest in both images, or an empty string if that differs. */
function getCommonRepository({ before = "", after }: Finding<"image">): string {
  const repository = /^[^@]+?[:@](?=[^/]+$)/.exec(before)?.[0] ?? "";
  return after.startsWith(repository) ? repository : "";
}

/** Omits the second repository if it is the same, and the digests unless only they differ. */
function formatImageChange(finding: Finding<"image">): string {
  const { before, after } = finding;
  const withoutDigest = (image: string): string => image.replace(/(:[^/@]+)@sha256:[\da-f]+$/, "$1");
  if (before === undefined) return `${withoutDigest(after)} (new)`;
  const shorten = withoutDigest(before) === withoutDigest(after) ? (image: string): string => image : withoutDigest;
  return `${shorten(before)} → ${shorten(after).slice(getCommonRepository(finding).length)}`;
}

function buildHookSection(findings: Finding<"hook">[]): ImpactSection {
  const runsPods = ({ object }: Finding<"hook">): boolean => object.kind === "Job" || object.kind === "Pod";
  const [running, supporting] = [findings.filter(runsPods), findings.filter((finding) => !runsPods(finding))];
  const shown = running.length > 0 ? running : supporting;
  return {
    ...buildSection("Hooks", [...running, ...supporting], ({ event }) => event),
    count: pluralize(shown.length, running.length > 0 ? "run" : "object"),
    highlights: [...new Set(shown.map(({ object }) => object.name))],
  };
}

function buildRbacSection(findings: Finding<"rbac">[]): ImpactSection {
  const sorted = findings.toSorted((a, b) => Number(b.sensitive) - Number(a.sensitive));
  const sensitiveCount = findings.filter(({ sensitive }) => sensitive).length;
  return {
    ...buildSection("RBAC widens", sorted, (it) => `${it.description}${it.sensitive ? " (sensitive)" : ""}`),
    count: `${pluralize(findings.length, "grant")}, ${sensitiveCount || "none"} sensitive`,
    highlights: [
      ...new Set(
        sorted.map(({ object, description, sensitive }) =>
          sensitive ? `${object.name}: ${description}` : object.name,
        ),
      ),
    ],
    absence: "no wider RBAC",
  };
}

function buildCrdSection(objects: readonly ObjectRecord[]): ImpactSection {
  const findings = objects.flatMap(({ name, crd }) => {
    if (!crd) return [];
    const parts = [
      crd.removedVersions.length > 0 && `removes version ${crd.removedVersions.join(", ")}`,
      crd.removedFields.length > 0 && `removes ${pluralize(crd.removedFields.length, "field")}`,
      crd.addedVersions.length > 0 && `adds version ${crd.addedVersions.join(", ")}`,
      crd.addedFields.length > 0 && `adds ${pluralize(crd.addedFields.length, "field")}`,
      crd.changedFields.length > 0 && `changes ${pluralize(crd.changedFields.length, "field")}`,
    ].filter(Boolean);
    // CRDs that embed the same type lose the same field, at different depths.
    const fields = new Set(crd.removedFields.map((field) => field.replace(/^\S+ /, "").split(".").slice(-2).join(".")));
    const removals = [...crd.removedVersions.map((version) => `${name} ${version}`), ...fields];
    return parts.length > 0 ? { subject: name, detail: parts.join(", "), removals } : [];
  });
  const removing = findings.filter(({ removals }) => removals.length > 0);
  const others = findings.filter(({ removals }) => removals.length === 0);
  return {
    title: "CRD schemas",
    count: `${pluralize(findings.length, "CRD")}, ${removing.length || "none"} with removals`,
    rows: [...removing, ...others],
    highlights: [
      ...formatItemCounts(removing.flatMap(({ removals }) => removals.map((removal) => `removes ${removal}`))),
      ...formatItemCounts(findings.map(({ subject }) => subject.replace(/^[^.]*/, "*"))),
    ],
  };
}

function buildUnconfirmedSection(findings: Finding<"unconfirmed">[], resources: ResourceRecord[]): ImpactSection {
  const releases = resources.flatMap(({ name, incomplete }) =>
    incomplete ? { subject: `Release ${name}`, reason: `its objects are not all listed: ${incomplete}` } : [],
  );
  const counts = [
    releases.length > 0 && pluralize(releases.length, "Release"),
    findings.length > 0 && pluralize(findings.length, "object"),
  ];
  return {
    ...buildSection("No dry run", [...releases, ...findings], ({ reason }) => reason),
    count: counts.filter(Boolean).join(", "),
    highlights: [
      ...releases.map(({ subject }) => subject),
      ...formatItemCounts(findings.map(({ object }) => object.kind)),
    ],
  };
}
