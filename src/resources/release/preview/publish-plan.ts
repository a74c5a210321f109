// Turns the plan of a Release into records for `evenkeel preview`.

import { publishRestarts } from "../../../apply/publish-plan.ts";
import { withDigestPaths } from "../../../diff/impact/comparison.ts";
import { findImageChanges } from "../../../diff/impact/images.ts";
import {
  addRestart,
  compareObjects,
  createObjectChange,
  describeRemoval,
  markReplaced,
  type ObjectChange,
  TEMPLATE_CHANGE,
} from "../../../diff/impact/object-change.ts";
import { rollsOut } from "../../../diff/impact/rollout.ts";
import { maskChange, type Redaction } from "../../../diff/masked-change.ts";
import type { LocalChart } from "../../../helm/chart.ts";
import { getBuiltInKind } from "../../../kinds/built-in.ts";
import { getObjectRef, getUid, isCrd } from "../../../kinds/object.ts";
import { getBuiltInSchema } from "../../../schema/built-in.ts";
import { redactor } from "../../../secrets/secret-set.ts";
import { type PlanRecord, publishPlan } from "../../../system/plan-channel.ts";
import { isDeepEqual } from "../../../util/json.ts";
import { getAt, isWithin, withAt } from "../../../util/path.ts";
import type { ObjectStep } from "../object-planner.ts";
import type { ReleasePlan } from "../plan.ts";
import type { Release } from "../release.ts";
import type { TaintedObject } from "../secret-fields.ts";
import type { ObjectPair, ObjectPairs } from "./change-summary.ts";

const NAMESPACE_PATH = ["metadata", "namespace"];

/** Publishes the objects in `pairs`. Without a `plan`, they come from a comparison of two manifests alone. */
export async function publishReleasePlan(
  release: Release,
  { metadata }: LocalChart,
  { pairs, removed }: ObjectPairs,
  plan: ReleasePlan | undefined,
): Promise<void> {
  const stepsByObject = new Map(plan?.steps.map((step) => [step.object, step]));
  const written = await Promise.all(pairs.map((pair) => describeWrite(release, pair, stepsByObject.get(pair.object))));
  const removals =
    plan?.removals ??
    removed.map(({ object, ref }) => ({ live: withAt(object, NAMESPACE_PATH, ref.namespace), retainReason: "" }));
  const uids = plan?.steps.flatMap(({ live }) => (live && getUid(live)) || []) ?? [];
  publishPlan(
    release.call.urn,
    { type: "release", chartName: metadata.name, chartVersion: metadata.version },
    { type: "owned", uids },
    ...written.flat(),
    ...removals.map(({ live, retainReason }): PlanRecord => {
      return { type: "object", object: describeRemoval(live, retainReason), uid: getUid(live) };
    }),
  );
  await publishRestarts(plan?.restarts, release.session.store, release.call);
}

/** Publishes the API version of each built-in object in `rendered`, for `--kubernetes-version`. */
export async function publishRenderedObjects(release: Release, rendered: readonly TaintedObject[]): Promise<void> {
  const builtIns = rendered.filter(({ object }) => getBuiltInKind(getObjectRef(object)));
  const resources = await release.resolveResources(builtIns.map(({ object }) => object));
  const refs = resources.map(({ ref }, index) => {
    const { apiVersion, kind, namespace, name } = createObjectChange(ref, "update", builtIns[index]?.secrets);
    return { apiVersion, kind, namespace, name };
  });
  publishPlan(release.call.urn, { type: "rendered", refs });
}

async function describeWrite(release: Release, pair: ObjectPair, step: ObjectStep | undefined): Promise<PlanRecord[]> {
  const { ref, displayed, versions, getRedaction } = pair;
  // After a failed revision, the oldest version that differs is the one that was last deployed.
  const deployed = versions?.find((version) => !isDeepEqual(version, pair.object)) ?? versions?.at(-1);
  const { before, after } = displayed.specVersions ?? { before: deployed, after: pair.object };
  const comparison = { before, after, redaction: getRedaction(before), schema: await getBuiltInSchema(ref) };
  const object = compareObjects(ref, comparison, step?.live);
  object.notes = (displayed.specVersions ? [] : (displayed.notes ?? [])).map((note) => redactor.mask(note));
  if (!step && before && isDeepEqual(before, after)) return [];

  if (!step && !isCrd(after)) object.impact.push({ type: "unconfirmed", reason: "it was only compared locally." });
  if (step?.error) object.impact.push({ type: "unconfirmed", reason: redactor.mask(step.error.summary) });
  if (step?.action === "replace") markReplaced(object, step.live, step.forcingChange);
  if (step?.action === "update") {
    addUndeclaredChanges(object, step, comparison.redaction);
    if (release.isEnabled("recreatePods")) addRestart(object, step.live, "the Release sets recreatePods");
  }
  return [{ type: "object", object, uid: step?.live && getUid(step.live) }];
}

/** Adds the fields that `step` overwrites in an adopted or drifted object. A live value may be secret, so it is hidden. */
function addUndeclaredChanges(
  record: ObjectChange,
  { undeclaredPaths, live, options }: ObjectStep & { action: "update" | "none" },
  declared: Redaction,
): void {
  if (undeclaredPaths.length === 0) return;
  const newPaths = [...declared.newPaths, ...(options.secretPaths ?? [])];
  const comparison = { before: live, after: options.inputs, redaction: { oldPaths: [], newPaths } };
  const redaction = { ...withDigestPaths(comparison), canShowOldValue: () => false };
  const listedPaths = new Set(record.changes.map(({ path }) => path));
  const changes = undeclaredPaths.flatMap((path) => {
    const [before, after] = [getAt(live, ...path), getAt(options.inputs, ...path)];
    return before === undefined && after === undefined
      ? []
      : maskChange({ before, after, oldPath: path, newPath: path }, redaction);
  });
  record.changes.push(...changes.filter(({ path }) => !listedPaths.has(path)));
  if (undeclaredPaths.some((path) => path.at(-1) === "image") && !record.impact.some(({ type }) => type === "image")) {
    record.impact.push(...findImageChanges({ ...comparison, redaction }));
  }
  const changesTemplate = undeclaredPaths.some((path) => isWithin(path, ["spec", "template"]));
  if (changesTemplate && rollsOut(live)) addRestart(record, live, TEMPLATE_CHANGE);
}
