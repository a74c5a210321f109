import { getPreviewCapabilities } from "../../../helm/capabilities.ts";
import type { LocalChart } from "../../../helm/chart.ts";
import { mayGenerateValues } from "../../../helm/generated-values/preserve.ts";
import { describeHooks } from "../../../helm/hooks/describe-hooks.ts";
import { getHooksForEvent, type HookEvent, type Operation } from "../../../helm/hooks/hook.ts";
import type { TrackedRender } from "../../../helm/taint-tracking.ts";
import { formatObject, getUid, isCrd } from "../../../kinds/object.ts";
import type { ResourceState } from "../../../pulumi/resource.ts";
import { isPlanChannelOpen, publishPlan } from "../../../system/plan-channel.ts";
import type { JsonObject } from "../../../util/json.ts";
import { getErrorMessage } from "../../../util/provider-error.ts";
import { planCrds } from "../crds.ts";
import { buildPlanRequest } from "../deploy.ts";
import { findAuxiliaryAdoptions } from "../handover.ts";
import { planRevision } from "../plan.ts";
import { preserveFromRecord } from "../preserve-from-record.ts";
import { findLockError } from "../records/lock.ts";
import { createPendingRevision, findRevisions, getNameInUseError } from "../records/revisions.ts";
import type { Release } from "../release.ts";
import { getEffectiveValues, getRevisionCapabilities, type PendingRevision, renderRevision } from "../render.ts";
import { describePlan } from "./describe-plan.ts";
import { reportPreview } from "./report.ts";

interface PreviewOptions {
  old?: ResourceState;
  /** The release that this one replaces because `name` or `namespace` changed. */
  replaced?: Release | undefined;
  /** An existing release with the same name is uninstalled first. */
  isDeletedFirst?: boolean;
}

/** Logs what an install, or an upgrade from `old`, would change. Throws if the plan shows that it would fail. */
export function previewRevision(
  release: Release,
  checkedChart: LocalChart | undefined,
  { old, replaced, isDeletedFirst }: PreviewOptions,
): Promise<void> {
  return reportPreview(release, checkedChart, old, async (chart) => {
    const [{ revisions, isReinstalled }, clusterCapabilities] = await Promise.all([
      findRevisions(release, old),
      getPreviewCapabilities(release.session.cluster),
    ]);
    const isNew = !old || isReinstalled;
    const nameError = isNew ? getNameInUseError(release, revisions) : undefined;
    // Only a warning, because the conflict may be resolved before this step of the update.
    const conflict = isDeletedFirst ? undefined : (nameError ?? (await findLockError(release, revisions)));
    if (conflict) release.call.report.warn(conflict.code, conflict.message);
    const ignoresLiveRelease = revisions.length > 0 && (isDeletedFirst || nameError !== undefined);
    const pending = await createPendingRevision(release, chart, ignoresLiveRelease ? [] : revisions, isNew);
    const { operation, revision, baseline } = pending;
    const capabilities = await getRevisionCapabilities(pending, clusterCapabilities);
    const [{ objects, tracksUnknowns }, crdPlan] = await Promise.all([
      renderRevision(pending, { ...preserveFromRecord(pending, replaced), capabilities, preview: true }),
      planCrds(release, chart, getEffectiveValues(pending), operation),
    ]);
    const request = buildPlanRequest(pending, objects, crdPlan, replaced);
    const plan = ignoresLiveRelease || !tracksUnknowns ? undefined : await planRevision({ ...request, preview: true });
    const changes = plan
      ? describePlan(release, plan)
      : { objects: [...request.objects], oldObjects: baseline?.objects ?? [], notes: [] };
    // Other resources may use the new kinds and fields, which the API server cannot validate yet.
    for (const { withoutSchemas, getFullCrd } of crdPlan.steps) {
      if (isCrd(withoutSchemas)) release.session.schemas.registerCrd(withoutSchemas, "pending", getFullCrd);
    }
    const crds = crdPlan.steps.map(({ action, withoutSchemas: object, summary, specVersions }) => ({
      object,
      secrets: [],
      origin: "crds" as const,
      notes: action === "upgrade" ? [summary] : [],
      specVersions,
    }));
    if (isPlanChannelOpen()) {
      const uids = (await findAuxiliaryAdoptions(pending, getHooks(objects))).flatMap((live) => getUid(live) ?? []);
      publishPlan(release.call.urn, { type: "owned", uids });
    }
    const upgradedCrds = crds.filter(({ notes }) => notes.length > 0).map(({ object }) => object);
    return {
      title: `${pending.adoptsRelease ? "adopt the existing release, and " : ""}${operation} as revision ${revision}`,
      objects: [...crds, ...changes.objects],
      oldObjects: [...upgradedCrds, ...changes.oldObjects],
      history: pending.history,
      notes: [...changes.notes, ...formatHooks(pending, objects)],
      tracksUnknowns,
      plan,
      hooks: release.runsHooks(operation)
        ? describeHooks(getOperationEvents(operation).map((event) => [event, getHooks(objects)]))
        : [],
    };
  });
}

function getHooks(objects: TrackedRender["objects"]): JsonObject[] {
  return objects.filter(({ origin }) => origin === "hook").map(({ object }) => object);
}

function getOperationEvents(operation: Operation): HookEvent[] {
  return [`pre-${operation}`, `post-${operation}`];
}

function formatHooks({ release, operation }: PendingRevision, objects: TrackedRender["objects"]): string[] {
  const hooks = getHooks(objects);
  const verb = release.runsHooks(operation) ? "runs" : "skips";
  return getOperationEvents(operation).flatMap((event) =>
    getHooksForEvent(event, hooks).map((hook) => `${verb} the ${event} hook ${formatObject(hook)}`),
  );
}

/** Renders an unchanged release for `evenkeel try`, because a render logs the values that `chart` generates. */
export async function reportGeneratedValues(release: Release, chart: LocalChart, old: ResourceState): Promise<void> {
  try {
    if (!mayGenerateValues(chart, release.values)) return;
    const pending = await createPendingRevision(release, chart, (await findRevisions(release, old)).revisions, false);
    const capabilities = await getRevisionCapabilities(pending);
    await renderRevision(pending, { ...preserveFromRecord(pending), capabilities, preview: true });
  } catch (error) {
    const message = `its chart was not searched for generated values: ${getErrorMessage(error)}`;
    release.call.report.warn("GeneratedValue", message);
  }
}
