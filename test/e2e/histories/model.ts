import type { Kube } from "../../support/index.ts";
import type { PickRandom } from "./random.ts";

/** What the models of one history share. Generation never reads the cluster, so it also runs without one. */
export interface ModelContext {
  readonly pick: PickRandom;
  /** The suffix of cluster-scoped names. */
  readonly id: string;
  /** Records that the object `name` is in a situation that the next run checks. */
  record(name: string, situation: string): void;
}

/** The prediction for one round of one object. */
export interface RoundPlan {
  /** The expected steps, in the form of `Result.changes`. */
  changes: string[];
  /** The writes of other field managers, to be sent before the preview. */
  externalWrites: ((kube: Kube) => Promise<unknown>)[];
}

/** Generates edits of one object, and predicts their result from the documented rules alone. */
export interface Model {
  declareResources(): void;
  generateRound(): RoundPlan;
  /** Compares the live object with the prediction. Must be called after each update. */
  assertLiveState(kube: Kube): Promise<void>;
}
