import { hash } from "node:crypto";
import { retryOnUnavailableWebhook } from "../../apply/retry.ts";
import { getFieldManagerNames } from "../../apply/takeover.ts";
import { getTimeoutSeconds, hasSkipAwait } from "../../await/annotations.ts";
import { getFinalizers } from "../../await/diagnostics/deletion.ts";
import { isTerminating } from "../../await/rules/fields.ts";
import { selectHookRule } from "../../await/rules/helm.ts";
import { toReady } from "../../await/rules/status.ts";
import { isJobComplete } from "../../await/rules/workloads.ts";
import type { Waiter } from "../../await/waiter.ts";
import { getBuiltInKind } from "../../kinds/built-in.ts";
import { getObjectGroupKind, getObjectRef, getUid, isCrd, type ObjectRef } from "../../kinds/object.ts";
import type { ApiResource, Cluster } from "../../kube/cluster.ts";
import { ApiError, hasReason } from "../../kube/errors.ts";
import type { Call } from "../../pulumi/call.ts";
import type { JsonObject } from "../../util/json.ts";
import { getAt } from "../../util/path.ts";
import { formatMessage, getErrorMessage, ProviderError } from "../../util/provider-error.ts";
import { hasKnownName } from "../manifest.ts";
import { formatHook, getHooksForEvent, type HookEvent, hasDeletePolicy } from "./hook.ts";

/** The field manager name records a Chart's event or a Release's ID, so the object needs no annotation. */
const FIELD_MANAGER_PREFIX = "pulumi-kubernetes-hook-";
/** Helm counts a deletion as success, and some hooks delete themselves. */
const DELETED_HOOK_STATUS = toReady("was deleted before it completed");

export interface HookRun {
  phase: "Succeeded" | "Failed";
  startedAt: string;
  completedAt: string;
}

/** The settings for the hooks of a Release, on which `pulumi.com/*` annotations have no effect. */
interface ReleaseSettings {
  id: string;
  /** Applies to each wait. */
  timeoutSeconds: number;
  /** Returns the objects of `hook`, which may be a List, with their namespaces set. */
  resolveObjects(hook: JsonObject): Promise<JsonObject[]>;
  onRun(hook: JsonObject, run: HookRun): void;
}

/** Runs hooks as Helm does: each is recreated and awaited, and none is in the stack's state. */
export class HookRunner {
  readonly #cluster: Cluster;
  readonly #waiter: Waiter;
  readonly #call: Call;
  readonly #release: ReleaseSettings | undefined;

  constructor(cluster: Cluster, waiter: Waiter, call: Call, release?: ReleaseSettings) {
    this.#cluster = cluster;
    this.#waiter = waiter;
    this.#call = call;
    this.#release = release;
  }

  /** Runs those of `hooks` that have `event`. `hint` tells the user what a failure means for the chart. */
  async runHooks(event: HookEvent, hooks: readonly JsonObject[], hint?: string): Promise<void> {
    const eventHooks = getHooksForEvent(event, hooks);
    if (eventHooks.length === 0) return;
    const objectsToDelete: JsonObject[] = [];
    try {
      for (const hook of eventHooks) {
        const liveObjects = await this.#runHook(event, hook, hint);
        if (hasDeletePolicy(hook, "hook-succeeded")) objectsToDelete.unshift(...liveObjects);
      }
    } finally {
      // Deleted last, because a later hook may need an earlier one, such as its ServiceAccount.
      await this.#tryDeleteObjects(objectsToDelete);
      this.#call.report.status("");
    }
  }

  /** Whether a Job or Pod that an earlier run created for `event` has not succeeded. No diff records such a failure. */
  async isEventUnfinished(event: HookEvent, hooks: readonly JsonObject[]): Promise<boolean> {
    const workloads = getHooksForEvent(event, hooks).filter(isJobOrPod);
    const liveObjects = await Promise.all(workloads.map((hook) => this.#getLiveHook(hook)));
    return liveObjects.some((live) => live && getCreationEvent(live) === event && !hasSucceeded(live));
  }

  /** Creates and awaits the objects of `hook`, and returns them. */
  async #runHook(event: HookEvent, hook: JsonObject, hint: string | undefined): Promise<JsonObject[]> {
    const startedAt = new Date().toISOString();
    const recordRun = (phase: HookRun["phase"]): void =>
      this.#release?.onRun(hook, { phase, startedAt, completedAt: new Date().toISOString() });
    const objects = (await this.#release?.resolveObjects(hook)) ?? [hook];
    const name = `${event} hook ${objects.map(formatHook).join(", ")}`;
    this.#call.report.status(`running the ${name}`);
    const liveObjects: JsonObject[] = [];
    try {
      for (const object of objects) liveObjects.push(await this.#createOrReplace(event, hook, object));
      for (const live of liveObjects) await this.#waitForCompletion(hook, live);
    } catch (cause) {
      recordRun("Failed");
      if (hasDeletePolicy(hook, "hook-failed")) await this.#tryDeleteObjects(liveObjects);
      this.#call.signal.throwIfAborted();
      const error = cause instanceof ProviderError ? cause : undefined;
      const details = error ? [error.summary, ...error.details] : [getErrorMessage(cause)];
      const options = { code: "HookFailed", details, hint: hint ?? (error?.hint || undefined), cause } as const;
      throw new ProviderError(`the ${name} failed.`, options);
    }
    recordRun("Succeeded");
    return liveObjects;
  }

  /** Creates `object`, which is `hook` or one of its items, and replaces an existing one if that is allowed. */
  async #createOrReplace(event: HookEvent, hook: JsonObject, object: JsonObject): Promise<JsonObject> {
    if (!hasKnownName(object)) return this.#createObject(event, object);
    const isReplaceable = hasDeletePolicy(hook, "before-hook-creation") && !isCrd(object);
    const isTemporary = hasDeletePolicy(hook, "hook-succeeded");
    // A Release saves the read: it starts with the request that is likely to succeed.
    let rejection: ApiError | undefined;
    if (this.#release && isReplaceable && !isTemporary && !event.endsWith("-install")) {
      await this.#deleteObject(object);
      return this.#createObject(event, object);
    }
    if (this.#release) {
      try {
        return await this.#createObject(event, object);
      } catch (error) {
        // Not only AlreadyExists: the existing object may hold a quota or a node port, which are checked first.
        if (!(error instanceof ApiError)) throw error;
        rejection = error;
      }
    }

    const existing = await this.#getLiveHook(object).catch((error) => Promise.reject(rejection ?? error));
    if (existing && isCrd(object)) return existing;
    if (existing && (isReplaceable || this.#isOwnObject(event, existing))) {
      if (!isReplaceable && !isTemporary && !isJobOrPod(object) && !isTerminating(existing)) {
        // The chart never deletes this object, which may hold data or a password.
        this.#call.report.warn(
          "Hook",
          `the hook ${formatHook(object)} exists from an earlier run, and is not updated.`,
        );
        return existing;
      }
      await this.#deleteObject(existing);
    } else if (rejection && (existing || !hasReason(rejection, "AlreadyExists"))) {
      throw rejection;
    }
    return this.#createObject(event, object);
  }

  /** Whether `live` is from this provider's previous attempt, and therefore must not block the next one. */
  #isOwnObject(event: HookEvent, live: JsonObject): boolean {
    if (this.#release) return getFieldManagerNames(live).includes(this.#getFieldManager(event));
    return isJobOrPod(live) && getCreationEvent(live) !== undefined;
  }

  #getFieldManager(event: HookEvent): string {
    return FIELD_MANAGER_PREFIX + (this.#release ? hash("sha256", this.#release.id).slice(0, 12) : event);
  }

  async #createObject(event: HookEvent, object: JsonObject): Promise<JsonObject> {
    const { signal, report } = this.#call;
    const ref = getObjectRef(object);
    const options = { fieldManager: this.#getFieldManager(event), signal };
    const resource = await this.#getResource(ref);
    const timeoutSeconds = getTimeoutSeconds(object, this.#release?.timeoutSeconds);
    const created = await retryOnUnavailableWebhook(timeoutSeconds, this.#call, () =>
      this.#cluster.client.create(resource, ref.namespace, object, options),
    );
    for (const warning of created.warnings) report.warn("ServerWarning", `${formatHook(object)}: ${warning}`);
    return created.object;
  }

  async #waitForCompletion(hook: JsonObject, live: JsonObject): Promise<void> {
    const rule = selectHookRule(live);
    if (!rule || (!this.#release && hasSkipAwait(hook))) return;
    const settings = this.#release
      ? { inputs: {}, timeoutSeconds: this.#release.timeoutSeconds, rule, statusIfDeleted: DELETED_HOOK_STATUS }
      : { inputs: hook, timeoutSeconds: undefined, rule: live.kind === "Pod" ? rule : undefined };
    const { error } = await this.#waiter.waitForReady(live, settings, this.#call);
    if (error) throw error;
  }

  async #getLiveHook(hook: JsonObject): Promise<JsonObject | undefined> {
    return hasKnownName(hook) ? this.#cluster.get(getObjectRef(hook), this.#call.signal) : undefined;
  }

  /** Deletes `object`, with its UID as a precondition if it has one, and waits. Returns whether it existed. */
  async #deleteObject(object: JsonObject): Promise<boolean> {
    const ref = getObjectRef(object);
    const uid = getUid(object);
    const options = {
      propagationPolicy: "Background",
      preconditions: uid ? { uid } : undefined,
      signal: this.#call.signal,
    };
    let response: JsonObject;
    try {
      response = await this.#cluster.client.delete(await this.#getResource(ref), ref, options);
    } catch (error) {
      if (hasReason(error, "NotFound")) return false;
      throw error;
    }
    const settings = { inputs: {}, timeoutSeconds: this.#release?.timeoutSeconds };
    if (isTerminating(response)) await this.#waiter.waitForDeletion(response, settings, this.#call);
    return true;
  }

  /** Deletes `liveObjects`, and only warns of a failure, which must not hide the result of the hook. */
  async #tryDeleteObjects(liveObjects: JsonObject[]): Promise<void> {
    const tryDelete = async (live: JsonObject): Promise<void> => {
      // As in Helm, a CRD is never deleted, because that cascades to its objects.
      if (this.#call.signal.aborted || isCrd(live)) return;
      await this.#deleteObject(live).catch((error) => {
        const reason =
          error instanceof ProviderError ? formatMessage(error.summary, ...error.details) : getErrorMessage(error);
        this.#call.report.warn("Hook", `the hook ${formatHook(live)} could not be deleted: ${reason}`);
      });
    };
    // The order matters only if a finalizer may need another hook, such as its controller.
    const mayHaveFinalizer = (live: JsonObject): boolean =>
      getFinalizers(live).length > 0 || !getBuiltInKind(getObjectRef(live));
    if (liveObjects.some(mayHaveFinalizer)) for (const live of liveObjects) await tryDelete(live);
    else await Promise.all(liveObjects.map(tryDelete));
  }

  async #getResource(ref: ObjectRef): Promise<ApiResource> {
    const resource = await this.#cluster.findResource(ref);
    if (resource) return resource;
    throw new ProviderError(`The cluster does not serve ${ref.kind} in ${ref.apiVersion}.`, { code: "NoKindMatch" });
  }
}

function isJobOrPod(object: JsonObject): boolean {
  return ["Job.batch", "Pod"].includes(getObjectGroupKind(object));
}

function hasSucceeded(jobOrPod: JsonObject): boolean {
  return isJobComplete(jobOrPod) || getAt(jobOrPod, "status", "phase") === "Succeeded";
}

/** Returns the hook event for which this provider created `live`, if it did. */
export function getCreationEvent(live: JsonObject): string | undefined {
  const manager = getFieldManagerNames(live).find((name) => name.startsWith(FIELD_MANAGER_PREFIX));
  return manager?.slice(FIELD_MANAGER_PREFIX.length);
}
