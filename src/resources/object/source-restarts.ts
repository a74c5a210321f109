import { EMPTY_HISTORY, findChangedKeys, withTimes } from "../../apply/change-times.ts";
import type { ObjectPlan, PlannedRestart } from "../../apply/plan.ts";
import { getDataChanges, hasSameName } from "../../apply/replacement-rules.ts";
import type { CreateOptions, UpdateOptions, WriteResult } from "../../apply/store.ts";
import { getObjectKey, getObjectRef, getUid } from "../../kinds/object.ts";
import type { DeploymentState } from "../../provider/deployment-state.ts";
import {
  causesRestarts,
  performRestarts,
  type RestartDependencies,
  reportRestarts,
  toPlannedRestart,
} from "../../provider/restart-pods.ts";
import { findStaleTime, mayTakeOutputs, type Restart, type Source } from "../../provider/restart-registry.ts";
import type { Call } from "../../pulumi/call.ts";
import type { JsonObject } from "../../util/json.ts";

/** What the restarts for a ConfigMap or Secret need of a configured provider. */
export type SourceDependencies = RestartDependencies & { readonly deployment: DeploymentState };

/** The part of a ConfigMap's or Secret's steps that dates its changes, and restarts workloads that the engine has passed. */
export class SourceRestarts {
  readonly #dependencies: SourceDependencies;
  /** By URN, the keys that Diff found changed. */
  readonly #changedKeys = new Map<string, string[]>();

  constructor(dependencies: SourceDependencies) {
    this.#dependencies = dependencies;
  }

  /** Registers the object. Returns `plan`, as an update if a workload lacks data that an earlier run wrote. */
  async plan(plan: ObjectPlan, options: UpdateOptions, { urn }: Call): Promise<ObjectPlan> {
    const { restarts: registry, settings } = this.#dependencies;
    const { inputs, state } = options;
    const isEnabled = causesRestarts(inputs, settings);
    // A new name changes the Pod template.
    const keepsName = plan.action !== "replace" || hasSameName(inputs, state.object);
    const hasNewData = isEnabled && keepsName && getDataChanges(plan.changes, options).length > 0;
    const keys = hasNewData ? findChangedKeys(inputs, state.object, state.applied) : [];
    this.#changedKeys.set(urn, keys);
    const source = registry.restoreSource({
      urn,
      ref: getObjectRef(state.object),
      uid: getUid(state.object),
      cluster: state.cluster,
      status: keys.length > 0 ? "pending" : "unchanged",
      history: (isEnabled && state.dataHistory) || EMPTY_HISTORY,
      isImmutable: state.object.immutable === true,
    });
    if (isEnabled) registry.addListedRestarts(source, state.restarts ?? []);
    const restarts = plan.action === "none" ? await registry.findRestarts([source]) : [];
    return restarts.length > 0 ? { ...plan, action: "update", restarts: restarts.map(toPlannedRestart) } : plan;
  }

  /** Returns the restarts that the create or update `options` would make. */
  async preview(options: CreateOptions, call: Call): Promise<PlannedRestart[]> {
    return reportRestarts(await this.#recordWrite(options, undefined, call), call);
  }

  /** Runs `write` with `options`, and then the restarts. Returns its result with the new history. */
  async write<Options extends CreateOptions>(
    options: Options,
    write: (options: Options) => Promise<WriteResult>,
    call: Call,
  ): Promise<WriteResult> {
    let restarts: Restart[] = [];
    const beforeWait = async (result: JsonObject, live: JsonObject | undefined): Promise<JsonObject> => {
      restarts = await this.#recordWrite(options, live, call);
      return result;
    };
    const { state, error } = await write({ ...options, beforeWait });
    reportRestarts(restarts, call);
    const restartError = await performRestarts(this.#dependencies, restarts, call);
    const history = this.#dependencies.restarts.getSource(getObjectRef(state.object))?.history;
    return {
      state: { ...state, dataHistory: history?.keys.length ? history : undefined },
      error: error ?? restartError,
    };
  }

  /** Registers the write of `options` over `live`. Returns the restarts that are left to this step. */
  async #recordWrite(options: CreateOptions, live: JsonObject | undefined, call: Call): Promise<Restart[]> {
    const { restarts: registry } = this.#dependencies;
    const ref = getObjectRef(options.inputs);
    // A new object, or a replacement under another name, has no entry from Diff.
    const planned = registry.getSource(ref) ?? {
      urn: call.urn,
      ref,
      status: "unchanged",
      history: EMPTY_HISTORY,
      isImmutable: false,
    };
    const source = planned.status === "pending" ? await this.#addChange(planned, options, live) : planned;
    registry.setSource(source);
    return registry.findRestarts([source]);
  }

  /**
   * The engine does not tell a provider who takes a resource's outputs, but it reaches those workloads only after this
   * step. So each workload that it has reached once it is idle takes none, and is exempt from the restarts for outputs.
   */
  async #addChange(planned: Source, options: CreateOptions, live: JsonObject | undefined): Promise<Source> {
    const { restarts: registry, deployment } = this.#dependencies;
    const keys = this.#changedKeys.get(planned.urn) ?? [];
    const { inputs: object, secretPaths = [] } = options;
    const source = await registry.withDataWrite(planned, { object, secretPaths, keys, live });
    const { history } = source;

    await deployment.activity.waitUntilIdle();
    const exemptKeys = (await registry.listConsumers(source))
      .filter((consumer) => mayTakeOutputs(consumer, source) && findStaleTime(consumer, source) === undefined)
      .filter((consumer) => !consumer.mentions || findStaleTime(consumer, source, true) !== undefined)
      .map(({ ref }) => getObjectKey(ref));
    return { ...source, history: { ...history, workloads: withTimes(history.workloads, exemptKeys, Date.now()) } };
  }
}
