import { deleteStuckPods } from "../../apply/rollback/stuck-pods.ts";
import { getHooksForEvent, type HookEvent } from "../../helm/hooks/hook.ts";
import { getObjectKey, getObjectRef } from "../../kinds/object.ts";
import type { JsonObject } from "../../util/json.ts";
import { applyPlan } from "./apply.ts";
import { runReleaseHooks } from "./hooks.ts";
import { type PlanRequest, planRevision, type ReleasePlan } from "./plan.ts";
import { recreatePods, waitForRelease } from "./readiness.ts";
import { getHistory } from "./records/history.ts";
import type { ReleaseRecord } from "./records/record.ts";
import type { Release } from "./release.ts";
import type { RevisionEffects } from "./removal.ts";
import { rollBackWorkloads } from "./workload-rollback.ts";

/** Runs the steps of one revision, and tracks them in its record. */
export class RevisionRun {
  record: ReleaseRecord;
  readonly effects: RevisionEffects = { createdKeys: new Set(), adoptedObjects: new Map() };

  constructor(record: ReleaseRecord) {
    this.record = record;
  }

  /** Runs hooks, applies and waits. `plan` is the result of `request`, unless that is outdated. */
  async execute(request: PlanRequest, plan: ReleasePlan | undefined): Promise<void> {
    const { release, operation } = request;
    const runsHooks = release.runsHooks(operation);
    if (runsHooks) await this.runHooks(release, `pre-${operation}`);
    // A hook may have created, changed or deleted any object.
    const current =
      plan && !request.hasPendingHooks ? plan : await planRevision({ ...request, hasPendingHooks: false });
    this.recordAdoptions(current);
    const liveObjects = await applyPlan(release, current, this.effects);
    if (operation !== "install" && release.isEnabled("recreatePods")) {
      const isExisting = (live: JsonObject): boolean => !this.effects.createdKeys.has(getObjectKey(getObjectRef(live)));
      await recreatePods(release, liveObjects.filter(isExisting));
    }
    if (operation === "rollback") {
      for (const live of liveObjects)
        await deleteStuckPods(release.session, live, release.timeoutSeconds, release.call);
    }
    if (release.shouldWait) {
      await waitForRelease(release, liveObjects).catch(async (error: unknown) => {
        throw await rollBackWorkloads(request, current, error);
      });
    }
    if (runsHooks) await this.runHooks(release, `post-${operation}`);
  }

  /** Adds to `effects` the objects of `plan` that exist and are new to the release. */
  recordAdoptions({ steps }: ReleasePlan): void {
    for (const { ref, live, previous, action } of steps)
      if (live && !previous && action !== "create") this.effects.adoptedObjects.set(getObjectKey(ref), live);
  }

  runHooks(release: Release, event: HookEvent): Promise<void> {
    const hooks = this.record.hooks.map(({ object }) => object);
    return runReleaseHooks(release, event, hooks, (hook, run) => {
      this.record = this.record.withHookRun(hook, run);
    });
  }

  /** Stores the record with `status`. `record` changes only if that succeeds. */
  async setStatus(release: Release, status: string, description?: string): Promise<void> {
    const record = this.record.withStatus(status, description);
    await getHistory(release).update(record);
    this.record = record;
  }
}

/** Returns whether `operation` runs any of `hooks` before it applies objects. */
export function hasPreHooks(release: Release, operation: PlanRequest["operation"], hooks: JsonObject[]): boolean {
  return release.runsHooks(operation) && getHooksForEvent(`pre-${operation}`, hooks).length > 0;
}
