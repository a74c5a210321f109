import type { ObjectPlan, PlannedRestart } from "../../apply/plan.ts";
import type { CreateOptions, UpdateOptions, WriteResult } from "../../apply/store.ts";
import { isConfigMapOrSecret } from "../../kinds/config-maps-and-secrets.ts";
import { requiresReplacementToRestart, rollsOutOnTemplateChange } from "../../kinds/workloads.ts";
import type { Call } from "../../pulumi/call.ts";
import { type SourceDependencies, SourceRestarts } from "./source-restarts.ts";
import { WorkloadRestarts } from "./workload-restarts.ts";

/** Passes each step of an object to the restart logic of its kind, if there is any. */
export class ObjectRestarts {
  readonly #sources: SourceRestarts;
  readonly #workloads: WorkloadRestarts;

  constructor(dependencies: SourceDependencies) {
    this.#sources = new SourceRestarts(dependencies);
    this.#workloads = new WorkloadRestarts(dependencies);
  }

  /** Returns `plan` with the restarts that Diff can tell. */
  async plan(plan: ObjectPlan, options: UpdateOptions, call: Call): Promise<ObjectPlan> {
    const { object } = options.state;
    if (isConfigMapOrSecret(object)) return this.#sources.plan(plan, options, call);
    if (rollsOutOnTemplateChange(object)) return this.#workloads.plan(plan, options, call);
    if (requiresReplacementToRestart(object) && plan.action !== "replace")
      await this.#workloads.reportSkippedRestart(options, call);
    return plan;
  }

  /** Returns and logs the restarts that the create `options` would make. */
  async previewCreate(options: CreateOptions, call: Call): Promise<PlannedRestart[]> {
    return isConfigMapOrSecret(options.inputs) ? this.#sources.preview(options, call) : [];
  }

  /** Returns and logs the restarts that the update `options` would make. */
  async previewUpdate(options: UpdateOptions, plan: ObjectPlan, call: Call): Promise<PlannedRestart[]> {
    if (rollsOutOnTemplateChange(options.inputs)) return this.#workloads.preview(options, plan, call);
    return this.previewCreate(options, call);
  }

  /** Runs `write`, a create or an update, with `options`, and makes the restarts that belong to it. */
  write<Options extends CreateOptions>(
    options: Options,
    write: (options: Options) => Promise<WriteResult>,
    call: Call,
  ): Promise<WriteResult> {
    if (isConfigMapOrSecret(options.inputs)) return this.#sources.write(options, write, call);
    if (rollsOutOnTemplateChange(options.inputs)) return this.#workloads.write(options, write, call);
    return write(options);
  }
}
