// Describes the plan of a revision for its preview.

import { ROLLBACK_NOTE } from "../../../apply/rollback/policy.ts";
import { describeVolumeExpansion } from "../../../apply/volumes/plan.ts";
import { formatObjectRef } from "../../../kinds/object.ts";
import { formatTruncatedList } from "../../../util/format.ts";
import { formatPath, isWithin } from "../../../util/path.ts";
import type { ObjectStep } from "../object-planner.ts";
import type { ReleasePlan } from "../plan.ts";
import type { Release } from "../release.ts";
import { rollsBackWorkload } from "../workload-rollback.ts";
import type { ReleasePreview } from "./report.ts";

const MAX_LISTED_FIELDS = 10;

/** Returns the objects that `plan` writes or deletes, and a note for each one that it retains. */
export function describePlan(
  release: Release,
  { steps, removals }: ReleasePlan,
): Required<Pick<ReleasePreview, "objects" | "oldObjects" | "notes">> {
  const writes = steps.filter(({ action }) => action !== "none");
  const objects = writes.map((step) => ({
    object: step.object,
    secrets: step.secrets,
    notes: [...describeUndeclaredChanges(step), ...describeWorkloadSteps(release, step)],
    ...(step.action === "replace" && { replacement: step.forcingChange }),
  }));
  const updated = writes.filter(({ action }) => action !== "create");
  const { deleted = [], retained = [] } = Object.groupBy(removals, ({ retainReason }) =>
    retainReason ? "retained" : "deleted",
  );
  return {
    objects,
    oldObjects: [
      ...updated.flatMap(({ previous, object }) => previous?.versions ?? [object]),
      ...deleted.map(({ object }) => object),
    ],
    notes: retained.map(
      ({ ref, retainReason }) =>
        `${formatObjectRef(ref)} leaves the release and is retained in the cluster: ${retainReason}`,
    ),
  };
}

/** Describes what `step` changes beyond the difference of two manifests. It names no value, since any may be secret. */
function describeUndeclaredChanges(step: ObjectStep): string[] {
  if (step.action === "create")
    return step.previous ? ["(an earlier revision has it, but it is not in the cluster)"] : [];
  if (step.action === "replace") return [];
  const { undeclaredPaths, secrets, previous } = step;
  const paths = undeclaredPaths.map((path) => secrets.find((secret) => isWithin(path, secret)) ?? path);
  const fields = formatTruncatedList([...new Set(paths.map(formatPath))], MAX_LISTED_FIELDS);
  if (!previous) return [`adopts the existing object${paths.length > 0 ? `, and changes ${fields}` : ""}`];
  return paths.length > 0 ? [`repairs drift: ${fields}`] : [];
}

/** Describes the volume expansion and the rollback policy of `step`. */
function describeWorkloadSteps(release: Release, { action, options, volumeExpansion }: ObjectStep): string[] {
  const lines = volumeExpansion ? describeVolumeExpansion(volumeExpansion, action === "replace") : [];
  return action === "update" && rollsBackWorkload(release, options.inputs) ? [...lines, ROLLBACK_NOTE] : lines;
}
