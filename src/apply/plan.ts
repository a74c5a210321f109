// The plan stage: turns the desired, last applied and live objects, plus a dry run, into one `ObjectPlan`.

import { type Change, diffObjects } from "../diff/compare.ts";
import { formatObject, getObjectRef, type ObjectRef } from "../kinds/object.ts";
import { mayHoldData } from "../kinds/replacement.ts";
import { isTemplateSizePath } from "../kinds/volume-claim-templates.ts";
import type { Call } from "../pulumi/call.ts";
import type { UpdateReason } from "../pulumi/resource.ts";
import type { Schema } from "../schema/schema.ts";
import { isDeepEqual, type JsonObject } from "../util/json.ts";
import { formatPath, getAt, isWithinAny, pathsOverlap } from "../util/path.ts";
import { containsSecretAt, hasUnknown, isSecretAt, type Properties } from "../util/properties.ts";
import type { ProviderError } from "../util/provider-error.ts";
import { type DeclaredChange, isDefiniteChange, isLabelChange } from "./changes.ts";
import type { DataLossGuard } from "./guards/data-loss.ts";
import { equalsIgnoringZeroValues, withoutServerFields, withoutZeroValues } from "./normalize-inputs.ts";
import { hasSameName, type ReplacementRules } from "./replacement-rules.ts";
import type { ObjectState, StoredState } from "./state.ts";
import { type DryRunResult, type ObjectStore, reportSkippedDryRun, type UpdateOptions } from "./store.ts";
import type { VolumeExpansion } from "./volumes/types.ts";

export type PlannedChange = Readonly<DeclaredChange & { replaces: boolean }>;

/** What Diff decided for one object. The preview and the update both read it, and nothing modifies it. */
export interface ObjectPlan {
  /** `record` rewrites the state and leaves the object unchanged. */
  readonly action: "none" | "record" | "update" | "replace";
  readonly changes: readonly PlannedChange[];
  /** What the preview shows if `changes` is empty. */
  readonly reason?: UpdateReason;
  /** The dry run of an update, for Update to reuse. */
  readonly dryRun?: DryRunResult | undefined;
  readonly replacementCheck?: ReplacementCheck | undefined;
  /** Describes the change that forces the replacement. Absent if only a resource option asks for one. */
  readonly forcingChange?: string;
  /** Why the data loss guard forbids the replacement. Update throws it. */
  readonly dataLossError?: ProviderError;
  /** The workloads that this step restarts: the object itself or, for a ConfigMap or Secret, workloads that read it. */
  readonly restarts?: readonly PlannedRestart[];
  /** The StatefulSet's volumes are resized. */
  readonly volumeExpansion?: VolumeExpansion;
  /** The workload returns to its last ready spec if the update leaves it unready. */
  readonly rollsBackOnFailure?: boolean;
}

/** A restart of Pods whose template does not change. */
export interface PlannedRestart {
  readonly workload: ObjectRef;
  /** The ConfigMaps and Secrets whose data is newer than the Pods. */
  readonly causes: readonly ObjectRef[];
}

export interface ReplacementCheck {
  /** The new object has been through a dry run, as far as one is possible. */
  readonly isValidated: boolean;
  /** Why a dry run failed in a way that the real create would too. The old object is then not deleted. */
  readonly error?: ProviderError | undefined;
}

export const NO_OP_PLAN: ObjectPlan = { action: "none", changes: [] };

export interface Planner {
  store: Pick<ObjectStore, "dryRunCreate" | "dryRunUpdate" | "planVolumeExpansion">;
  rules: ReplacementRules;
  schema: Schema | undefined;
}

/** Plans `changes`, the declared differences in `options`. Makes a dry run only if they may be no-ops or replace. */
export async function planChanges(
  { store, rules, schema }: Planner,
  changes: DeclaredChange[],
  options: UpdateOptions,
  call: Call,
): Promise<ObjectPlan> {
  if (changes.length === 0) return NO_OP_PLAN;
  const definite = rules.getDefiniteReplacements(changes, options);
  const volumeExpansion = definite.length === 0 ? await store.planVolumeExpansion?.(options, call) : undefined;
  const toPlan = (replacing: Change[], details: Partial<ObjectPlan> = {}): ObjectPlan => {
    const action = replacing.length > 0 ? "replace" : "update";
    const planned = changes.map((change) => ({ ...change, replaces: replacing.includes(change) }));
    return withVolumeExpansion({ action, changes: planned, ...details }, volumeExpansion, options);
  };
  const isResize = ({ path }: Change): boolean => store.planVolumeExpansion !== undefined && isTemplateSizePath(path);
  const likely = rules.getLikelyReplacements(changes, options).filter((change) => !isResize(change));
  const canReplace = likely.length > 0 || rules.canReplaceOnRejection(options.state.object);
  const mayBeNoOp = !volumeExpansion && !changes.some((change) => isDefiniteChange(change, options.state));
  // A chart's new version relabels every object. Those dry runs are left to Update, which the engine runs in parallel.
  const mayReplace = canReplace && !changes.every(isLabelChange);
  const needsDryRun = mayBeNoOp || mayReplace || volumeExpansion !== undefined;
  if (definite.length > 0 || !needsDryRun) return toPlan(definite);

  const dryRun = await store.dryRunUpdate(options, call);
  reportSkippedDryRun(dryRun, call);
  if (dryRun.outcome === "accepted" && mayBeNoOp && isNoOp(dryRun, changes, options.state, schema)) return NO_OP_PLAN;
  if (dryRun.outcome === "skipped" && likely.length > 0) {
    return toPlan(likely, { replacementCheck: { isValidated: false, error: dryRun.writeError } });
  }
  const immutablePaths = dryRun.outcome === "rejected" && canReplace ? dryRun.immutablePaths : undefined;
  if (!immutablePaths) return toPlan([], { dryRun });
  // The API server also calls a field immutable if its new value is invalid.
  const replacementCheck = await validateReplacement(store, options.inputs, undefined, call);
  const named = changes.filter(({ path }) => immutablePaths.some((field) => pathsOverlap(path, field)));
  return toPlan([likely, named].find((candidates) => candidates.length > 0) ?? changes, { replacementCheck });
}

/** Returns `plan` with `volumeExpansion`, where the StatefulSet's PVCs outlive the plan's action. */
function withVolumeExpansion(
  plan: ObjectPlan,
  volumeExpansion: VolumeExpansion | undefined,
  { inputs, state }: UpdateOptions,
): ObjectPlan {
  if (!volumeExpansion) return plan;
  const getsNewPvcs = mayHoldData(state.object) || !hasSameName(inputs, state.object);
  if (plan.action === "replace" && getsNewPvcs) return plan;
  if (!volumeExpansion.error) return { ...plan, volumeExpansion };
  // As in `guardPlan`, the engine may still turn this update into a replacement that the user asked for.
  const changes = plan.changes.map((change) => ({ ...change, replaces: false }));
  return { ...plan, action: "update", changes, volumeExpansion };
}

/** Dry-runs the creation of `inputs`, unless `previous` has. Throws if the API server rejects them. */
export async function validateReplacement(
  store: Planner["store"],
  inputs: JsonObject,
  previous: ReplacementCheck | undefined,
  call: Call,
): Promise<ReplacementCheck> {
  if (previous?.isValidated) return previous;
  const dryRun = await store.dryRunCreate({ inputs }, true, call);
  if (dryRun.outcome === "rejected") throw dryRun.error;
  reportSkippedDryRun(dryRun, call, getObjectRef(inputs));
  return {
    isValidated: true,
    error: previous?.error ?? (dryRun.outcome === "skipped" ? dryRun.writeError : undefined),
  };
}

/** The result must equal the live object and, at the changed fields, the stored outputs that dependents read. */
function isNoOp(
  { result, live }: { result: JsonObject; live?: JsonObject },
  changes: Change[],
  state: ObjectState,
  schema: Schema | undefined,
): boolean {
  if (!live || !isDeepEqual(withoutServerFields(result), withoutServerFields(live))) return false;
  const changedRoots = changes.map(({ path }) => path.slice(0, path[0] === "metadata" ? 3 : 1));
  return !diffObjects(state.object, result, schema).some(({ path }) => isWithinAny(path, changedRoots));
}

/**
 * Returns `plan`, as an update with a `dataLossError` if `guard` forbids its replacement. The provider is not told of
 * `replaceOnChanges`, so the engine must get the chance to turn that update into a replacement that the user asked for.
 */
export async function guardPlan(
  plan: ObjectPlan,
  guard: Pick<DataLossGuard, "checkPlan">,
  { state, inputs, secretPaths = [] }: UpdateOptions,
  signal: AbortSignal,
): Promise<ObjectPlan> {
  // An unknown value may turn out unchanged. The update decides with the real one.
  const forcing = plan.changes.find(({ replaces, after }) => replaces && !hasUnknown(after));
  if (!forcing) return plan;
  const { path, before, after } = forcing;
  const areScalars = [before, after].every((value) => value !== undefined && typeof value !== "object");
  const showsValues = areScalars && !containsSecretAt({ data: {}, secrets: secretPaths }, path);
  const values = showsValues ? ` from ${JSON.stringify(before)} to ${JSON.stringify(after)}` : "";
  const change = `changing ${formatPath(path)}${values}`;

  const deletion = { object: state.object, cause: { type: "replacement", change }, desired: inputs } as const;
  const dataLossError = await guard.checkPlan(deletion, signal);
  if (!dataLossError) return { ...plan, forcingChange: change };
  return { ...plan, action: "update", changes: plan.changes.map((it) => ({ ...it, replaces: false })), dataLossError };
}

/** Returns the plan for an object that needs no write: `record` if its state must be rewritten, else a no-op. */
export async function planStateUpdate(inputs: Properties, state: StoredState, { report }: Call): Promise<ObjectPlan> {
  const storedInputs = inputs.secrets.length > 0 ? await withoutZeroValues(inputs.data) : {};
  const applied = { data: state.applied, secrets: state.secrets.applied };
  // A value that has become secret is in plaintext in the stored outputs until they are rewritten.
  const newSecrets = inputs.secrets.filter(
    (path) => getAt(storedInputs, ...path) !== undefined && !isSecretAt(applied, path),
  );
  const subject = formatObject(inputs.data);
  if (newSecrets.length > 0) {
    const fields = newSecrets.map(formatPath).join(", ");
    report.info(
      "StateUpdated",
      `${subject}: ${fields} has become secret. The state is encrypted; the object is unchanged.`,
    );
  } else if (state.origin === "imported" && !(await equalsIgnoringZeroValues(state.applied, inputs.data))) {
    // An import records the whole object as declared, and its defaults would make the Go provider replace it.
    report.info("StateUpdated", `${subject} is unchanged. Its state records which fields the program declares.`);
  } else return NO_OP_PLAN;
  return { action: "record", changes: [], reason: newSecrets.length > 0 ? "newly secret values" : "declared fields" };
}
