// Plans and describes the expansion of a StatefulSet's volumes.

import { getStringAt } from "../../await/rules/fields.ts";
import { formatObject, getObjectRef } from "../../kinds/object.ts";
import { getPreviousUids, hasClaimTemplates, isSameOrRecreated } from "../../kinds/volume-claim-templates.ts";
import type { Cluster } from "../../kube/cluster.ts";
import type { Call } from "../../pulumi/call.ts";
import { formatTruncatedList } from "../../util/format.ts";
import type { JsonObject } from "../../util/json.ts";
import { expandPathPattern, getAt, withAt } from "../../util/path.ts";
import { UNKNOWN } from "../../util/properties.ts";
import { formatMessage, ProviderError } from "../../util/provider-error.ts";
import { PreconditionError } from "../api-errors.ts";
import { reportSkippedDryRun, type UpdateOptions } from "../store.ts";
import { lookUpStatefulSet } from "./backup.ts";
import { expandPvcs, findPvcExpansions } from "./pvcs.ts";
import { compareSizes, withDesiredSizes } from "./sizes.ts";
import type { PvcExpansion, VolumeExpansion } from "./types.ts";

const MAX_LISTED_PVCS = 10;

/** Returns the expansion that the update `options` needs, if any. Each PVC's expansion is validated by a dry run. */
export async function planVolumeExpansion(
  cluster: Cluster,
  options: UpdateOptions,
  call: Call,
): Promise<VolumeExpansion | undefined> {
  const recorded = options.state.object;
  if (!hasClaimTemplates(recorded)) return undefined;
  const { signal } = call;
  let sizes = compareSizes(options, recorded);
  const hasSameSizes = sizes.resizes.length === 0 && sizes.retained.length === 0;
  if (hasSameSizes && getPreviousUids(recorded).length === 0) return undefined;
  let pvcs: PvcExpansion[] = [];
  let isResumed = false;
  try {
    const { current, backup } = await lookUpStatefulSet(cluster, getObjectRef(recorded), signal);
    if (!current || !isSameOrRecreated(current, recorded)) return undefined;
    sizes = compareSizes(options, current);
    isResumed = backup !== undefined;
    if (sizes.resizes.length > 0) reportPartitionedRollout(current, call);
    pvcs = await findPvcExpansions(cluster, current, sizes.resizes, signal);
    await expandPvcs(cluster, pvcs, { dryRun: true, signal });
  } catch (error) {
    if (!(error instanceof ProviderError)) throw error;
    if (error instanceof PreconditionError) return { resizes: sizes.resizes, pvcs, isResumed, error };
    // The update repeats these checks before its first write.
    reportSkippedDryRun({ outcome: "skipped", reason: error.summary, writeError: error }, call);
  }
  for (const { templateName, liveSize } of sizes.retained) {
    const summary = `${formatObject(recorded)}: the volumeClaimTemplate "${templateName}" keeps its live size, since volumes cannot shrink.`;
    call.report.warn("FieldRetained", formatMessage(summary, `Declare ${liveSize} to match it.`));
  }
  return sizes.resizes.length > 0 || isResumed ? { resizes: sizes.resizes, pvcs, isResumed } : undefined;
}

/** Only a StatefulSet's status tells the revision of the Pods below its partition, and the recreation resets it. */
function reportPartitionedRollout(live: JsonObject, { report }: Call): void {
  const partition = getAt(live, "spec", "updateStrategy", "rollingUpdate", "partition");
  const isRollingOut = getStringAt(live, "status", "currentRevision") !== getStringAt(live, "status", "updateRevision");
  if (!partition || !isRollingOut) return;
  const summary = `${formatObject(live)} has an incomplete rollout with the partition ${partition}.`;
  const effect =
    "Once it is recreated, a Pod below the partition gets the latest revision if it is deleted or evicted.";
  report.warn("VolumeExpansion", formatMessage(summary, effect));
}

/** Returns `predicted`, the StatefulSet that an update at its live sizes gives, as it is after `expansion`. */
export function predictVolumeExpansion(predicted: JsonObject, expansion: VolumeExpansion): JsonObject {
  const paths = ["uid", "creationTimestamp", "generation"].map((key) => ["metadata", key]);
  const resized = withDesiredSizes(predicted, expansion.resizes);
  return paths
    .flatMap((path) => expandPathPattern(resized, path))
    .reduce((it, path) => withAt(it, path, UNKNOWN), resized);
}

/** Returns the lines that a preview prints for `expansion`. `isReplaced` if another change replaces the StatefulSet. */
export function describeVolumeExpansion({ resizes, pvcs, isResumed }: VolumeExpansion, isReplaced: boolean): string[] {
  const lines = resizes.map((resize) => {
    const names = pvcs.filter((it) => it.resize === resize).map(({ pvc }) => getObjectRef(pvc).name);
    const expanded = names.length > 0 ? `, and expands the PVCs ${formatTruncatedList(names, MAX_LISTED_PVCS)}` : "";
    return `resizes the volumeClaimTemplate "${resize.templateName}" from ${resize.liveSize} to ${resize.desiredSize}${expanded}`;
  });
  if (isResumed) lines.unshift("resumes an interrupted volume expansion");
  return isReplaced
    ? lines
    : [...lines, "recreates the StatefulSet with its Pods orphaned, which restarts none of them"];
}
