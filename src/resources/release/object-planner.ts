// Plans one object of a release from its rendered, previous and live forms, with the planner of plain objects.

import { hasPreviousOwner } from "../../apply/adoption.ts";
import { createNoKindMatchError } from "../../apply/api-errors.ts";
import { type DeclaredChange, getDeclaredChanges } from "../../apply/changes.ts";
import { getChildSecretPaths } from "../../apply/documents.ts";
import { DataLossGuard } from "../../apply/guards/data-loss.ts";
import { guardPlan, planChanges, validateReplacement } from "../../apply/plan.ts";
import { createObjectRules, type ReplacementRules } from "../../apply/replacement-rules.ts";
import { type CreateOptions, type DryRunResult, reportSkippedDryRun, type UpdateOptions } from "../../apply/store.ts";
import { findPreviousManagers, getReleaseId, isHeldByResource } from "../../apply/takeover.ts";
import { getCurrentObject } from "../../apply/volumes/backup.ts";
import { planVolumeExpansion } from "../../apply/volumes/plan.ts";
import type { VolumeExpansion } from "../../apply/volumes/types.ts";
import { type Change, diffObjects } from "../../diff/compare.ts";
import { getResourcePolicy, hasKnownName } from "../../helm/manifest.ts";
import { formatObjectRef, getGroupKind, getMetadataString, type ObjectRef } from "../../kinds/object.ts";
import { isRbacForbidden } from "../../kube/errors.ts";
import { SecretSet } from "../../secrets/secret-set.ts";
import { memoizeAsync } from "../../util/async.ts";
import { isDeepEqual, type JsonObject } from "../../util/json.ts";
import { getAt, type Path } from "../../util/path.ts";
import { hasUnknown } from "../../util/properties.ts";
import { formatMessage, ProviderError } from "../../util/provider-error.ts";
import { isAutonameOf } from "./inputs.ts";
import type { ReleaseObjectStore } from "./object-store.ts";
import { buildInputs, describeOtherOwner } from "./ownership.ts";
import type { PreviousResource } from "./records/previous-state.ts";
import type { Release, ReleaseResource } from "./release.ts";

const NEVER_REPLACE: ReplacementRules = {
  getDefiniteReplacements: () => [],
  getLikelyReplacements: () => [],
  canReplaceOnRejection: () => false,
};

export interface DesiredResource extends ReleaseResource {
  /** The paths in `object` that derive from secrets. */
  secrets: Path[];
}

export type ObjectStep = DesiredResource & {
  previous: PreviousResource | undefined;
  /** The object exists, and passes to the release from another owner or from none. */
  isAdoption?: boolean;
  /** Why the step would fail. */
  error?: ProviderError | undefined;
  volumeExpansion?: VolumeExpansion | undefined;
} & (
    | { action: "create"; options: CreateOptions /** An object with this name is terminating. */; live?: JsonObject }
    /** In a preview that cannot read the object, `live` is its previous form. */
    | { action: "update" | "none"; options: UpdateOptions; live: JsonObject; undeclaredPaths: Path[] }
    | { action: "replace"; options: UpdateOptions; live: JsonObject; forcingChange: string }
  );

export interface PlannerContext {
  release: Release;
  store: ReleaseObjectStore;
  /** A preview dry-runs every write. An update dry-runs only to decide between no write, an update and a replacement. */
  preview: boolean;
  /** The objects are those of an earlier revision. */
  isRollback: boolean;
  /** Whether the kind `groupKind` may become served before the objects are applied. */
  mayBecomeServed(groupKind: string): boolean;
  /** The ID of the release that this one replaces. Its cluster-scoped objects move to this one. */
  replacedId: string | undefined;
  /** Whether no revision has been deployed yet. */
  isFirstDeployment: boolean;
}

/** Returns the step for `desired`. A step that would fail has an `error`; any other error is thrown. */
export async function planObject(
  context: PlannerContext,
  desired: DesiredResource,
  previous: PreviousResource | undefined,
): Promise<ObjectStep> {
  const { release, preview } = context;
  const { ref, object, secrets } = desired;
  const inputs = await buildInputs(release, desired);
  const secretPaths = getChildSecretPaths({ object: inputs, secrets, source: "" }, new SecretSet());
  const base = { ...desired, previous };
  const creation = { ...base, action: "create", options: { inputs, secretPaths } } as const;
  if (preview && !hasKnownName(object)) return creation;
  // A release that depends on another may create the objects that the other one's revision deletes.
  const orderError = preview && release.session.deployment.handovers.findOrderError(ref);
  if (orderError) return release.isEnabled("takeOwnership") ? { ...creation, error: orderError } : creation;

  const applied = await buildInputs(release, { ref, object: previous?.object ?? getIdentity(ref) });
  const toOptions = (live: JsonObject, lastApplied = applied): UpdateOptions => ({
    inputs,
    secretPaths,
    ignoreChanges: [],
    isRollback: context.isRollback,
    state: { object: live, applied: lastApplied, origin: "written", zeroValues: true },
  });
  let live: JsonObject | undefined;
  try {
    live = await getCurrentObject(release.session.cluster, object, release.call.signal, ref);
  } catch (error) {
    if (!preview || !isRbacForbidden(error)) throw error;
    reportSkippedDryRun({ outcome: "skipped", reason: error.summary, writeError: error }, release.call, ref);
    if (!previous) return creation;
    const action = isDeepEqual(applied, inputs) ? "none" : "update";
    return { ...base, action, options: toOptions(applied), live: applied, undeclaredPaths: [] };
  }
  if (!live) return { ...creation, error: withSubject(await checkCreation(context, creation.options, ref), ref) };
  if (getMetadataString(live, "deletionTimestamp")) return { ...creation, live };

  const otherOwner = describeOtherOwner(release, live, previous !== undefined);
  const ownerId = getReleaseId(live);
  const isMoved = ref.namespace === undefined && ownerId !== undefined && ownerId === context.replacedId;
  // A resource that upserts an object of the manifest removes its annotations.
  const isOwn = ownerId ? ownerId === release.id : previous !== undefined && isHeldByResource(live);
  if (otherOwner && !isOwn && !isMoved && !release.isEnabled("takeOwnership")) {
    // The engine does not tell the provider of `deleteBeforeReplace`, with which the owner is uninstalled first.
    if (preview && ownerId && isReplacedRelease(ownerId, context)) {
      const summary = `${formatObjectRef(ref)} already exists, and ${otherOwner}.`;
      const hint = "The update fails, unless the Release has takeOwnership or the option deleteBeforeReplace.";
      release.call.report.warn("AlreadyExists", formatMessage(summary, hint));
      return creation;
    }
    const hint = "Give the object another name in the chart. If the release is meant to adopt it, set takeOwnership.";
    const error = new ProviderError(`it already exists, and ${otherOwner}.`, { code: "AlreadyExists", hint });
    return { ...creation, error: withSubject(error, ref) };
  }
  const canReplace = previous !== undefined && !otherOwner && getResourcePolicy(live) !== "keep";
  // An interrupted install may have recorded the object before it completed the adoption.
  const isIncomplete = context.isFirstDeployment && findPreviousManagers(live) !== undefined;
  const isReclaimed = otherOwner !== undefined && (isMoved || release.isEnabled("takeOwnership"));
  const isAdoption = !previous || isIncomplete || isReclaimed;
  // A field that a controller took from the previous owner, such as `replicas`, stays with that controller.
  const options = toOptions(live, !previous && hasPreviousOwner(live) ? inputs : applied);
  return { ...(await planUpdate(context, base, options, canReplace)), isAdoption };
}

/** Whether the release `id` is one that the Release resource of `context` replaces. */
function isReplacedRelease(id: string, { release, replacedId }: PlannerContext): boolean {
  return id === replacedId || isAutonameOf(id.replace(/.*\//, ""), release.call.urn);
}

function getIdentity({ apiVersion, kind, name }: ObjectRef): JsonObject {
  return { apiVersion, kind, metadata: { name } };
}

async function checkCreation(
  { release, store, preview, mayBecomeServed }: PlannerContext,
  options: CreateOptions,
  ref: ObjectRef,
): Promise<ProviderError | undefined> {
  if (!preview) {
    const isServed = mayBecomeServed(getGroupKind(ref)) || (await release.session.cluster.findResource(ref));
    return isServed ? undefined : createNoKindMatchError(ref);
  }
  const dryRun = await store.dryRunCreate(options, false);
  reportSkippedDryRun(dryRun, release.call, ref);
  return dryRun.outcome === "rejected" ? dryRun.error : undefined;
}

async function planUpdate(
  { release, store, preview }: PlannerContext,
  base: DesiredResource & { previous: PreviousResource | undefined },
  options: UpdateOptions,
  canReplace: boolean,
): Promise<ObjectStep> {
  const { session, call } = release;
  const { ref, previous } = base;
  const live = options.state.object;
  const schema = await session.schemas.getCachedSchema(ref);
  const changes = await findDeclaredChanges(release, base, options);
  const dryRunUpdate = memoizeAsync(() => store.dryRunUpdate(options));
  const rules = canReplace ? createObjectRules(session.settings) : NEVER_REPLACE;
  const plannerStore = {
    dryRunUpdate,
    dryRunCreate: store.dryRunCreate.bind(store),
    planVolumeExpansion: () => planVolumeExpansion(session.cluster, options, call),
  };
  const planner = { store: plannerStore, rules, schema };
  const update = { ...base, action: "update", options, live, undeclaredPaths: [] as Path[] } as const;
  try {
    const guard = new DataLossGuard(session.cluster, session.settings.allowDataLoss);
    const unguarded = await planChanges(planner, changes, options, call);
    // Any previous value may derive from a secret, so the message names only the field.
    const plan = await guardPlan(unguarded, guard, { ...options, secretPaths: [[]] }, call.signal);
    if (plan.dataLossError) return { ...update, error: plan.dataLossError };
    const { volumeExpansion } = plan;
    if (volumeExpansion?.error) throw volumeExpansion.error;
    if (plan.action === "replace") {
      const { error } = await validateReplacement(planner.store, options.inputs, plan.replacementCheck, call);
      if (error && !preview) throw error;
      return {
        ...base,
        action: "replace",
        options,
        live,
        volumeExpansion,
        forcingChange: plan.forcingChange ?? "an unknown value",
      };
    }
    if (volumeExpansion && plan.dryRun?.outcome !== "rejected") return { ...update, volumeExpansion };
    if (!preview && plan.action === "update" && !plan.dryRun) return update;
  } catch (error) {
    if (!(error instanceof ProviderError)) throw error;
    return { ...update, error: withSubject(error, ref) };
  }

  const dryRun: DryRunResult = await dryRunUpdate();
  if (dryRun.outcome === "skipped") {
    if (preview) reportSkippedDryRun(dryRun, call, ref);
    return preview && changes.length === 0 && !hasUnknown(options.inputs) ? { ...update, action: "none" } : update;
  }
  if (dryRun.outcome !== "accepted") return { ...update, error: withSubject(dryRun.error, ref) };
  const effects = diffObjects(dryRun.live ?? live, dryRun.result, schema).filter(isContentChange);
  if (effects.length === 0) return { ...update, action: "none" };
  const isUndeclared = (effect: Change): boolean =>
    !previous || changes.length === 0 || revertsDrift(effect, options, release.isEnabled("forceUpdate"));
  return { ...update, undeclaredPaths: effects.filter(isUndeclared).map(({ path }) => path) };
}

/** Returns the differences from the oldest previous version that has any. A failed revision may not have been written. */
async function findDeclaredChanges(
  release: Release,
  { ref, object, previous }: DesiredResource & { previous: PreviousResource | undefined },
  options: UpdateOptions,
): Promise<DeclaredChange[]> {
  const version = previous ? previous.versions.find((each) => !isDeepEqual(each, object)) : getIdentity(ref);
  if (!version) return [];
  const applied = await buildInputs(release, { ref, object: { ...version, apiVersion: ref.apiVersion } });
  const schema = await release.session.schemas.getCachedSchema(ref);
  return getDeclaredChanges(applied, { ...options, state: { ...options.state, applied } }, schema);
}

function isContentChange({ path: [first, second] }: Change): boolean {
  const isServerMetadata = ["managedFields", "resourceVersion", "generation"].includes(String(second));
  return first !== "status" && !(first === "metadata" && isServerMetadata);
}

/** Whether `effect` overwrites a live value that differs from the one that the release last declared. */
function revertsDrift({ path, kind, before }: Change, { state, inputs }: UpdateOptions, usesPut: boolean): boolean {
  const declared = getAt(state.applied, ...path);
  // Only `forceUpdate` removes a field that the release has never declared.
  if (declared === undefined) return usesPut && kind === "delete";
  if (isDeepEqual(declared, before)) return false;
  // The API server may have rewritten a string, such as a quantity.
  return typeof before === "number" || isDeepEqual(declared, getAt(inputs, ...path));
}

/** Prefixes `error` with `ref`, and replaces a hint about resource options, which do not reach into a release. */
export function withSubject(error: ProviderError, ref: ObjectRef): ProviderError;
export function withSubject(error: ProviderError | undefined, ref: ObjectRef): ProviderError | undefined;
export function withSubject(error: ProviderError | undefined, ref: ObjectRef): ProviderError | undefined {
  if (!error) return undefined;
  const hints: Partial<Record<ProviderError["code"], string>> = {
    ImmutableField: "Revert the change. If the object may be recreated, delete it first.",
    InvalidObject: "Correct the chart or its values.",
  };
  const { summary, code, details, hint } = error;
  return new ProviderError(summary, {
    code,
    details,
    hint: hints[code] ?? hint,
    cause: error,
    subject: formatObjectRef(ref),
  });
}
