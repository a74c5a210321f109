import { CLIENT_SIDE_MANAGER } from "../diff/field-managers.ts";
import {
  formatObjectRef,
  getMetadataString,
  getQualifiedName,
  getUid,
  isCrd,
  type ObjectRef,
} from "../kinds/object.ts";
import { ApiError, hasReason, isRbacForbidden } from "../kube/errors.ts";
import type { Call } from "../pulumi/call.ts";
import type { JsonObject } from "../util/json.ts";
import { formatMessage, type ProviderError } from "../util/provider-error.ts";
import { completeAdoption, findOtherVersionManagers, inferPreviousInputs } from "./adoption.ts";
import { DependencyNotFoundError, isAdmissionDenial, isApplyUnsupported, PreconditionError } from "./api-errors.ts";
import { adoptEarlyCrd, EARLY_CRD_MANAGER, isEarlyCrd } from "./early-crd.ts";
import { type Settings, upsertsObjects } from "./settings.ts";
import type { CreateOptions } from "./store.ts";
import { findPredecessors, getFieldManagerNames } from "./takeover.ts";
import { reportDroppedFields, type UpdateObjectOptions, updateObject } from "./update.ts";
import type { ClusterDependencies, ObjectWriter } from "./writer.ts";

/** No stored object has this version, and a create ignores it. So an apply with it creates, and never adopts. */
const ONLY_IF_ABSENT = { resourceVersion: "1" };
/** `creationTimestamp` is in whole seconds, and by the API server's clock. */
const MAX_CLOCK_SKEW_MS = 2000;
const DELETE_FIRST_HINT =
  "To replace it, set the option `deleteBeforeReplace: true`, in any transform too, and remove `retainOnDelete`.";

export interface CreateObjectOptions extends Pick<CreateOptions, "inputs" | "replaces" | "adoptsOtherVersion"> {
  writer: ObjectWriter;
  manager: string;
  /** An existing object with this name is going to be deleted first, so it must not be taken over. */
  isDeleteBeforeReplace: boolean;
}

export interface CreateObjectResult {
  result: JsonObject;
  /** The object before the write, if it existed. */
  live?: JsonObject;
  predecessors?: string[] | undefined;
}

/**
 * Creates the object. Takes an existing one over only for an upsert, for a change of API version, or if it is the one
 * that `options` replaces.
 */
export async function createObject(
  dependencies: ClusterDependencies,
  options: CreateObjectOptions,
  call: Call,
): Promise<CreateObjectResult> {
  const { settings, schemas } = dependencies;
  const { writer, inputs, replaces, manager, isDeleteBeforeReplace } = options;
  const body = await writer.buildBody(inputs);
  const startTime = Date.now();
  try {
    const result = await sendCreate(settings, options, body);
    reportDroppedFields(body, result, await schemas.getCachedSchema(writer.ref), call);
    return { result };
  } catch (error) {
    const isConflict = error instanceof ApiError && error.statusCode === 409;
    if (!isConflict || isAdmissionDenial(error) || !writer.ref.name) throw error;
    const isUpsert = upsertsObjects(settings) && !isDeleteBeforeReplace;
    const mayChangeVersion = options.adoptsOtherVersion && !isDeleteBeforeReplace;
    const mayBeEarlyCrd = isCrd(inputs) && !isDeleteBeforeReplace && manager !== EARLY_CRD_MANAGER;
    const mayAdopt = isUpsert || mayChangeVersion || mayBeEarlyCrd;
    if (writer.dryRun && !mayAdopt) throw createAlreadyExistsError(writer.ref);

    const live = await readExisting(dependencies, writer);
    if (mayBeEarlyCrd && isEarlyCrd(live)) return { result: await adoptEarlyCrd(writer, body, manager, live) };
    if (error.repeated && wasCreatedByRetriedRequest(live, manager, startTime)) return { result: live };
    // Failing here would leave the replaced object in no state. `heldBy` needs a new manager to tell old from new.
    const replaced = replaces && getUid(replaces.object) === getUid(live) ? replaces : undefined;
    const replacesInPlace = replaced && replaced.fieldManager !== manager;
    const changesVersion =
      mayChangeVersion && findOtherVersionManagers(live, inputs).some((other) => other !== manager);
    if (!isUpsert && !replacesInPlace && !changesVersion) throw createAlreadyExistsError(writer.ref);
    return takeOver(dependencies, { ...options, replaces: replaced }, live, call);
  }
}

async function takeOver(
  dependencies: ClusterDependencies,
  options: CreateObjectOptions,
  live: JsonObject,
  call: Call,
): Promise<CreateObjectResult> {
  const { writer, inputs, replaces, manager } = options;
  const predecessors = findPredecessors(live);
  const previous = replaces?.applied ?? inferPreviousInputs(live, inputs);
  const update = { ...options, previous, predecessors, cachedLiveObject: live };
  const written = await updateExisting(dependencies, update, call).catch((cause: unknown) => {
    if (!replaces || !hasReason(cause, "Invalid")) throw cause;
    const summary = "it cannot be updated in place, and the old object was not deleted first.";
    throw new PreconditionError(summary, { code: "ImmutableField", hint: DELETE_FIRST_HINT, cause });
  });
  if (replaces) {
    const summary = `${formatObjectRef(writer.ref)} was not deleted first, so it is updated in place.`;
    call.report.warn("AlreadyExists", formatMessage(summary, DELETE_FIRST_HINT));
  }
  const adoption = { writer, object: written.result, inputs, manager, predecessors };
  const result = writer.dryRun ? written.result : await completeAdoption(dependencies.cluster, adoption);
  return { ...written, result, predecessors: predecessors.length > 0 ? predecessors : undefined };
}

/** Writes to an object that exists before its resource does. Throws `DependencyNotFoundError` if it does not. */
export function updateExisting(
  dependencies: ClusterDependencies,
  options: Omit<UpdateObjectOptions, "readLiveObject">,
  call: Call,
): Promise<CreateObjectResult> {
  return updateObject(
    dependencies,
    { ...options, readLiveObject: () => readExisting(dependencies, options.writer) },
    call,
  );
}

async function readExisting({ cluster }: ClusterDependencies, { ref, dryRun }: ObjectWriter): Promise<JsonObject> {
  const live = await cluster.get(ref);
  if (live && (dryRun || !getMetadataString(live, "deletionTimestamp"))) return live;
  throw new DependencyNotFoundError(live ? "an object with this name is still terminating." : "it does not exist.", {
    code: "DependencyNotFound",
    hint: live ? "Check its finalizers." : "A Patch edits an existing object. Make it depend on what creates that.",
  });
}

async function sendCreate(settings: Settings, options: CreateObjectOptions, body: JsonObject): Promise<JsonObject> {
  const { writer, manager, isDeleteBeforeReplace } = options;
  // An apply fails at once on an existing name, whereas a POST validates the object first.
  if (!settings.enableServerSideApply || isDeleteBeforeReplace) return writer.post(body, manager);
  return writer.apply(body, manager, ONLY_IF_ABSENT).catch((error: unknown) => {
    const canPost = isApplyUnsupported(error) || isRbacForbidden(error) || hasReason(error, "MethodNotAllowed");
    return canPost ? writer.post(body, manager) : Promise.reject(error);
  });
}

/** Whether `live` was created by an earlier attempt of this request, whose response was lost. */
function wasCreatedByRetriedRequest(live: JsonObject, manager: string, startTime: number): boolean {
  if (!getFieldManagerNames(live).includes(manager)) return false;
  const isUnique = manager.startsWith(`${CLIENT_SIDE_MANAGER}-`);
  return isUnique || Date.parse(getMetadataString(live, "creationTimestamp") ?? "") >= startTime - MAX_CLOCK_SKEW_MS;
}

export function createAlreadyExistsError(ref: ObjectRef): ProviderError {
  return new PreconditionError("it already exists, and was not modified.", {
    code: "AlreadyExists",
    hint:
      "If you have renamed or moved the resource, give it an alias. To adopt the object, also from a chart or a Helm " +
      `release, set upsertExistingObjects or add the option \`import: "${getQualifiedName(ref)}"\`. ` +
      "To edit only some of its fields, use a Patch. With `--replace`, set the option `deleteBeforeReplace: true`.",
  });
}
