// Installs or upgrades a release: render, plan, lock, run, and record the result.

import { runHelm, serializeValues } from "../../helm/helm.ts";
import { mayCallLookup } from "../../helm/render.ts";
import type { TrackedRender } from "../../helm/taint-tracking.ts";
import { NAMESPACES } from "../../kube/api-resources.ts";
import { ApiError, hasReason, isRbacForbidden } from "../../kube/errors.ts";
import type { ResourceState } from "../../pulumi/resource.ts";
import { formatMessage, getErrorMessage, ProviderError } from "../../util/provider-error.ts";
import { mapConcurrently } from "./batches.ts";
import { applyCrds, type CrdPlan, planCrds } from "./crds.ts";
import { handleFailure } from "./failure.ts";
import { findAuxiliaryAdoptions, markAdopted } from "./handover.ts";
import { renderNotesAndTests } from "./notes.ts";
import { FIELD_MANAGER } from "./ownership.ts";
import { type PlanRequest, planRevision, type ReleasePlan } from "./plan.ts";
import { preserveFromRecord } from "./preserve-from-record.ts";
import { getHistory, type Revision } from "./records/history.ts";
import { getRevisionLabels, withAdoptionLabel } from "./records/lock.ts";
import type { ReleaseRecord } from "./records/record.ts";
import { buildRecord, getDeployedDescription, withNotesAndTests } from "./records/record-builder.ts";
import { supersedeRevisions } from "./records/revisions.ts";
import type { Release } from "./release.ts";
import { getEffectiveValues, getRevisionCapabilities, type PendingRevision, renderRevision } from "./render.ts";
import { hasPreHooks, RevisionRun } from "./revision-run.ts";

interface DeployOptions {
  /** The existing revisions. */
  revisions: Revision[];
  old: ResourceState | undefined;
  replaced: Release | undefined;
}

interface DeployResult {
  record: ReleaseRecord;
  /** The rendered objects, without hooks. */
  objects: TrackedRender["objects"];
  error?: ProviderError;
}

/** Returns the request that plans `pending`. The preview and the update both use it. */
export function buildPlanRequest(
  { release, operation, history = [] }: PendingRevision,
  rendered: TrackedRender["objects"],
  crdPlan: CrdPlan,
  replaced: Release | undefined,
): PlanRequest {
  const hooks = rendered.filter(({ origin }) => origin === "hook").map(({ object }) => object);
  const objects = rendered.filter(({ origin }) => origin === "template");
  const pendingCrds = crdPlan.steps.map(({ withoutSchemas }) => withoutSchemas);
  const hasPendingHooks = hasPreHooks(release, operation, hooks);
  return { release, operation, history, replaced, objects, pendingCrds, hasPendingHooks };
}

/** Deploys `pending`. Throws only if no revision was recorded, or if it was undone. */
export async function deployRevision(pending: PendingRevision, options: DeployOptions): Promise<DeployResult> {
  const { release, chart, operation, revision } = pending;
  const { revisions, old, replaced } = options;
  const values = getEffectiveValues(pending);
  if (operation === "upgrade" && release.isEnabled("lint")) await lintChart(pending);
  const plannedCrds = planCrds(release, chart, values, operation);
  // As with Helm, the `lookup` calls of an install can read the kinds in `crds/`.
  const earlyCrds =
    operation === "install" && mayCallLookup(chart, values) && plannedCrds.then((plan) => applyCrds(release, plan));
  const capabilities = getRevisionCapabilities(pending);
  const render = async (): Promise<TrackedRender> => {
    await earlyCrds;
    const preservation = preserveFromRecord(pending, replaced);
    return renderRevision(pending, { ...preservation, capabilities: await capabilities, preview: false });
  };
  const [{ objects }, crdPlan] = await Promise.all([render(), plannedCrds, capabilities]);
  // Only the final record needs these, so they are rendered while the objects are applied.
  const notesAndTests = renderNotesAndTests(pending, await capabilities).catch((error) => {
    if (!release.call.signal.aborted)
      release.call.report.warn("HelmWarning", `its notes and tests were not recorded: ${getErrorMessage(error)}`);
  });
  const request = buildPlanRequest(pending, objects, crdPlan, replaced);
  const plan = await planRevision(request);

  const run = new RevisionRun(buildRecord(pending, objects));
  // A CRD or a hook may fail before any object is applied.
  run.recordAdoptions(plan);
  const isPlanOutdated = operation === "install" && (await createNamespace(release, plan));
  const labels = getRevisionLabels(release, revisions, revision, old === undefined);
  await createRecord(release, run.record, pending.adoptsRelease ? withAdoptionLabel(labels, revision) : labels);
  const result = (error?: ProviderError): DeployResult => ({
    record: run.record,
    objects: objects.filter(({ origin }) => origin === "template"),
    ...(error && { error }),
  });
  const execute = async (): Promise<void> => {
    await (earlyCrds || applyCrds(release, crdPlan));
    await run.execute(request, isPlanOutdated ? undefined : plan);
    const hooks = run.record.hooks.map(({ object }) => object);
    await mapConcurrently(await findAuxiliaryAdoptions(pending, hooks), (live) => markAdopted(release, live));
  };
  const [outcome] = await Promise.allSettled([execute()]);
  const extras = await notesAndTests;
  if (extras) run.record = withNotesAndTests(run.record, extras);
  if (outcome.status === "rejected") return result(await handleFailure(run, request, revisions, outcome.reason));

  const uncancelled = release.withoutCancellation();
  try {
    await run.setStatus(uncancelled, "deployed", getDeployedDescription(release, operation));
  } catch (cause) {
    const summary = `${release.label}: its objects are deployed, but that could not be recorded. Revision ${revision} is still ${run.record.status}.`;
    const hint = "The next `pulumi up` clears that and upgrades it again.";
    return result(new ProviderError(summary, { code: "ApiError", details: [getErrorMessage(cause)], hint, cause }));
  }
  await supersedeRevisions(uncancelled, revisions, pending.baseline).catch((error) => {
    const summary = `${release.label} is deployed, but the records of its earlier revisions could not be updated.`;
    release.call.report.warn("ApiError", formatMessage(summary, getErrorMessage(error)));
  });
  return result();
}

async function lintChart({ release, chart }: PendingRevision): Promise<void> {
  const flags = { namespace: release.namespace, values: "-", quiet: true };
  const input = serializeValues(release.values);
  await runHelm({ subcommand: ["lint"], flags, operands: [chart.path], input }, release.helmOptions);
}

/** Creates the release's namespace if `createNamespace` is set. Returns true if `plan` was going to create it too. */
async function createNamespace(release: Release, { steps, store }: ReleasePlan): Promise<boolean> {
  if (!release.isEnabled("createNamespace")) return false;
  const name = release.namespace;
  const step = steps.find(({ ref }) => ref.kind === "Namespace" && ref.name === name);
  if (step?.action === "create") return Boolean(await store.create(step.options));
  const body = { apiVersion: "v1", kind: "Namespace", metadata: { name, labels: { name } } };
  await release.session.cluster.client.create(NAMESPACES, undefined, body, { fieldManager: FIELD_MANAGER }).catch(
    // If RBAC denies this and the namespace is missing, the next write reports that.
    (error) => hasReason(error, "AlreadyExists") || isRbacForbidden(error) || Promise.reject(error),
  );
  return false;
}

async function createRecord(release: Release, record: ReleaseRecord, labels: Record<string, string>): Promise<void> {
  release.call.signal.throwIfAborted();
  try {
    await getHistory(release).create(record, labels);
  } catch (cause) {
    if (!(cause instanceof ApiError && cause.statusCode === 404)) throw cause;
    const hint = "Create the namespace first, or set createNamespace.";
    throw new ProviderError(cause.summary, { code: "DependencyNotFound", hint, cause });
  }
}
