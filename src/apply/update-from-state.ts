import { getObjectRef } from "../kinds/object.ts";
import type { Call } from "../pulumi/call.ts";
import type { JsonObject } from "../util/json.ts";
import { completeAdoption } from "./adoption.ts";
import type { CreateObjectResult } from "./create.ts";
import { equalsIgnoringZeroValues } from "./normalize-inputs.ts";
import type { ObjectState } from "./state.ts";
import type { UpdateOptions } from "./store.ts";
import { getHeldBy, HELD_BY_ANNOTATION } from "./takeover.ts";
import { type UpdateObjectOptions, updateObject } from "./update.ts";
import { allowsUnknownFields } from "./validate.ts";
import { resizeVolumes } from "./volumes/expand.ts";
import { type ClusterDependencies, getUidPrecondition, ObjectWriter } from "./writer.ts";

interface WriteSettings {
  manager: string;
  dryRun: boolean;
  /** Returns `live` if an update of `state` may write to it, and otherwise throws. */
  requireLiveObject(live: JsonObject | undefined, state: ObjectState): JsonObject;
}

/** Updates the object of `request.state` to `request.inputs`, and completes a pending adoption or change of manager. */
export async function updateFromState(
  dependencies: ClusterDependencies,
  request: UpdateOptions,
  { manager, dryRun, requireLiveObject }: WriteSettings,
  call: Call,
): Promise<CreateObjectResult> {
  const options = await resizeVolumes(dependencies, request, dryRun, call);
  const { clusterGuard, settings, ownsObject } = dependencies;
  const { state, inputs } = options;
  const { name, namespace } = getObjectRef(state.object);
  const ref = { ...getObjectRef(inputs), name, namespace };
  // Inputs that were written before may have a field that the API server has always pruned.
  const isStrict =
    !allowsUnknownFields(inputs, call.urn, settings) && !(await equalsIgnoringZeroValues(inputs, state.applied));
  const writer = await ObjectWriter.create(dependencies, ref, { dryRun, isStrict }, call);

  // The engine diffs one resource at a time, so the most likely dry run is sent concurrently with the read.
  const isLikelyPlain = dryRun && ownsObject && settings.enableServerSideApply && state.origin === "written";
  const speculativeApply = isLikelyPlain
    ? writer.apply(await writer.buildBody(inputs), manager, getUidPrecondition(state.object))
    : undefined;
  speculativeApply?.catch(() => {});

  const formerManager = state.fieldManager !== manager ? state.fieldManager : undefined;
  const update: UpdateObjectOptions = {
    ...options,
    writer,
    manager,
    previous: state.applied,
    previousMayLackZeroValues: !state.zeroValues,
    predecessors: [...(state.predecessors ?? []), ...(formerManager ? [formerManager] : [])],
    readLiveObject: async () => requireLiveObject(await clusterGuard.findLiveObject(state, call, { ref }), state),
    speculativeApply,
  };
  let { live, result } = await updateObject(dependencies, update, call);
  if (dryRun) return { live, result };
  // An import writes nothing, so the first update after it completes the adoption.
  if (state.origin === "imported" && state.predecessors) {
    const adoption = { writer, object: result, inputs, manager, predecessors: state.predecessors };
    result = await completeAdoption(dependencies.cluster, adoption);
  }
  if (formerManager) {
    result = await writer.relinquishFields(formerManager, result);
    if (getHeldBy(result) === formerManager) result = await writer.setAnnotation(HELD_BY_ANNOTATION, manager, result);
  }
  return { live, result };
}
