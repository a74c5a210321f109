import { getRolloutTime } from "../../apply/change-times.ts";
import type { ObjectPlan, PlannedRestart } from "../../apply/plan.ts";
import type { ObjectState } from "../../apply/state.ts";
import type { CreateOptions, UpdateOptions, WriteResult } from "../../apply/store.ts";
import { mentionsSource, skipsRestart } from "../../kinds/configuration-reads.ts";
import { formatObject, formatObjectRef, getObjectRef, getUid } from "../../kinds/object.ts";
import {
  finishWorkloadWrite,
  getLatestTime,
  getRestartReads,
  previewWorkloadWrite,
  type RestartDependencies,
  reportRestarts,
} from "../../provider/restart-pods.ts";
import { type Consumer, mayTakeOutputs, type RestartCause, type Source } from "../../provider/restart-registry.ts";
import { clampToRunStart } from "../../provider/run-start.ts";
import type { Call } from "../../pulumi/call.ts";
import { getAt, pathsOverlap } from "../../util/path.ts";
import { formatMessage } from "../../util/provider-error.ts";

/** The part of a workload's steps that restarts its Pods for the ConfigMaps and Secrets that the engine reached earlier. */
export class WorkloadRestarts {
  readonly #dependencies: RestartDependencies;
  /** By URN, the causes that Diff found. Only the time of Diff tells whose outputs the workload takes. */
  readonly #plannedCauses = new Map<string, RestartCause[]>();

  constructor(dependencies: RestartDependencies) {
    this.#dependencies = dependencies;
  }

  /** Registers the workload. Returns `plan`, with a restart if its Pods are stale and their template does not change. */
  async plan(plan: ObjectPlan, options: UpdateOptions, call: Call): Promise<ObjectPlan> {
    const { restarts: registry } = this.#dependencies;
    const consumer = await this.#toConsumer(options, call);
    registry.setConsumer({ ...consumer, isPending: plan.action !== "none" });
    if (plan.action === "replace") return plan;
    const generation = Number(getAt(options.state.object, "metadata", "generation"));
    const causes = await registry.findCauses(consumer, (source) => mayTakeOutputs(consumer, source));
    if (causes.length === 0 && !skipsRestart(options.inputs))
      causes.push(...registry.findListedCauses(consumer, generation));
    this.#plannedCauses.set(call.urn, causes);
    if (causes.length === 0 || changesTemplate(plan)) return plan;
    registry.setConsumer({ ...consumer, isPending: true });
    return { ...plan, action: "update", restarts: reportRestarts([{ consumer, causes }], call) };
  }

  /** Warns if the Job or Pod of `options`, which runs once, does not get the data that this run has written. */
  async reportSkippedRestart(options: UpdateOptions, call: Call): Promise<void> {
    const consumer = await this.#toConsumer(options, call);
    const causes = await this.#dependencies.restarts.findCauses(consumer, () => true);
    const cause = causes.find(({ source }) => source.status === "changed" && mayTakeOutputs(consumer, source));
    if (!cause) return;
    const summary = `${formatObject(options.state.object)} is not restarted, although ${formatObjectRef(cause.source.ref)} changes.`;
    // Under `--replace` the engine does not call Diff, so it creates first unless the option says otherwise.
    const hint =
      "To run it again, set its option `deleteBeforeReplace: true`, and pass its URN to `pulumi up --replace`.";
    call.report.warn("RestartSkipped", formatMessage(summary, hint));
  }

  /** Returns the restart that the update `options` would make: that of `plan`, or one whose cause came after Diff. */
  async preview(options: UpdateOptions, plan: ObjectPlan, call: Call): Promise<PlannedRestart[]> {
    const isRolledOut = changesTemplate(plan) || plan.restarts !== undefined;
    const consumer = await this.#toConsumer(options, call);
    const restarts = await previewWorkloadWrite(this.#dependencies.restarts, consumer, isRolledOut);
    return [...(plan.restarts ?? []), ...reportRestarts(restarts, call)];
  }

  /** Runs `write` with `options` once the workload's sources are written. Returns its result with the rollout time. */
  async write<Options extends WorkloadOptions>(
    options: Options,
    write: (options: Options) => Promise<WriteResult>,
    call: Call,
  ): Promise<WriteResult> {
    const planned = await this.#toConsumer(options, call);
    const previous = options.state?.object;
    await this.#dependencies.restarts.waitForSources(planned, previous !== undefined);
    const plannedTime = getLatestTime(this.#plannedCauses.get(call.urn) ?? []);
    const startTime = Date.now();
    let { rolloutTime } = planned;
    const beforeWait: CreateOptions["beforeWait"] = async (result, live) => {
      const workloadWrite = { consumer: planned, previous, live, result, startTime, plannedTime };
      const finished = await finishWorkloadWrite(this.#dependencies, workloadWrite, call);
      rolloutTime = finished.rolloutTime;
      return finished.object;
    };
    const { state, error } = await write({ ...options, beforeWait });
    // A rollback keeps the old Pods.
    const isRolledBack = state.applied !== options.inputs;
    // The recorded time never decreases, since the times of the sources may come from a clock that was ahead.
    const recordedTime = options.state ? getRolloutTime(options.state.object, options.state.rolloutTime) : 0;
    return { state: { ...state, rolloutTime: Math.max(recordedTime, isRolledBack ? 0 : rolloutTime) }, error };
  }

  async #toConsumer({ inputs, state }: WorkloadOptions, { urn }: Call): Promise<Consumer> {
    return {
      urn,
      ref: getObjectRef(state?.object ?? inputs),
      uid: state && getUid(state.object),
      cluster: await this.#dependencies.restarts.resolveCluster(state?.cluster),
      reads: getRestartReads(inputs),
      rolloutTime: state ? clampToRunStart(getRolloutTime(state.object, state.rolloutTime)) : 0,
      isPending: false,
      mentions: (source: Source) => !skipsRestart(inputs) && mentionsSource(inputs, source.ref, source.uid),
    };
  }
}

type WorkloadOptions = CreateOptions & { state?: ObjectState };

function changesTemplate({ changes }: ObjectPlan): boolean {
  return changes.some(({ path }) => pathsOverlap(path, ["spec", "template"]));
}
