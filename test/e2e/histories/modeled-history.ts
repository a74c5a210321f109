import type { Kube } from "../../support/index.ts";
import { DATA_KINDS, DataObject } from "./data-object.ts";
import type { Model, ModelContext, RoundPlan } from "./model.ts";
import { createPicker, type PickRandom } from "./random.ts";
import { listSharedKinds, SharedObject } from "./shared-object.ts";

/** Chosen so that the default seed generates every required situation. */
const SEED_SUFFIX = 31;

interface ModeledHistoryOptions {
  seed: string;
  /** The scenario's ID, which is also its namespace. */
  id: string;
  group: string;
  supportsPatch: boolean;
}

/** The objects whose steps and live state a model predicts: shared objects, and objects that hold data. */
export class ModeledHistory {
  /** The situations of the current round. */
  readonly log: string[] = [];
  /** The situations of all rounds. */
  readonly situations = new Set<string>();
  readonly #pick: PickRandom;
  readonly #dataObjects: DataObject[];
  readonly #models: Model[];
  #roundCount = 0;

  constructor({ seed, id, group, supportsPatch }: ModeledHistoryOptions) {
    this.#pick = createPicker(`${seed} ${SEED_SUFFIX}`);
    const context: ModelContext = {
      pick: this.#pick,
      id,
      record: (name, situation) => {
        this.log.push(`${name}: ${situation}`);
        this.situations.add(situation);
      },
    };
    this.#dataObjects = DATA_KINDS.map((kind) => new DataObject(context, kind));
    const sharedObjects = listSharedKinds(group).map((kind) => new SharedObject(context, kind, supportsPatch));
    this.#models = [...sharedObjects, ...this.#dataObjects];
  }

  declareResources(): void {
    for (const model of this.#models) model.declareResources();
  }

  generateRound(): RoundPlan {
    this.log.length = 0;
    this.#roundCount++;
    const plans = this.#models.map((model) => model.generateRound());
    return { changes: plans.flatMap((it) => it.changes), externalWrites: plans.flatMap((it) => it.externalWrites) };
  }

  /** Affects one object, since the engine stops at the first error, and only every second round, to bound the run time. */
  generateUnrequestedDeletion(): ReturnType<DataObject["generateUnrequestedDeletion"]> | undefined {
    const candidates = this.#dataObjects.filter((object) => object.isProtected());
    if (this.#roundCount % 2 === 0 || candidates.length === 0) return undefined;
    return this.#pick(candidates).generateUnrequestedDeletion();
  }

  async assertLiveState(kube: Kube): Promise<void> {
    await Promise.all(this.#models.map((model) => model.assertLiveState(kube)));
  }
}
