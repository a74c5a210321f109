import { pluralize } from "../../util/format.ts";
import { formatChart, formatResourceName } from "./impact-sections.ts";
import type { DiffGroup } from "./object-diffs.ts";
import type { PreviewReport } from "./report.ts";

const CHART_LABEL_PATH = 'metadata.labels["helm.sh/chart"]';

/** Returns a name and a summary for each changed Release, component and resource of another provider, in plain text. */
export function buildResourceRows({ resources }: PreviewReport, groups: readonly DiffGroup[]): [string, string][] {
  const countObjects = (urn: string | undefined): string | undefined => {
    const group = groups.find((candidate) => candidate.urn === urn);
    return group && pluralize(group.records.length, "object");
  };
  const joinParts = (...parts: (string | false | undefined)[]): string => parts.filter(Boolean).join(", ");
  const resourceRows = resources.map((resource): [string, string] => {
    const { urn, operation, chart, stateOnly } = resource;
    const change = stateOnly ? "only the Pulumi state" : operation;
    return [formatResourceName(resource), joinParts(change, chart && formatChart(chart), countObjects(urn))];
  });
  const componentRows = groups.flatMap((group): [string, string][] => {
    if (!group.owner || resources.some(({ urn }) => urn === group.urn)) return [];
    return [[group.owner, joinParts(findChartLabelChange(group), countObjects(group.urn))]];
  });
  return [...resourceRows, ...componentRows];
}

/** The engine does not report a Chart's version, but most charts put it in a label. Subcharts make that ambiguous. */
function findChartLabelChange({ records }: DiffGroup): string | undefined {
  const changes = records
    .flatMap((record) => record.changes)
    .filter(({ path, before, after }) => path === CHART_LABEL_PATH && before && after);
  const texts = new Set(changes.map(({ before, after }) => `${before} → ${after}`));
  return texts.size === 1 ? [...texts][0] : undefined;
}
