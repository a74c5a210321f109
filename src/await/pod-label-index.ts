import { getField, type Json, type JsonObject } from "../util/json.ts";

/** The Pod labels of workloads, indexed so that a lookup does not scan every workload of a namespace. */
export class PodLabelIndex {
  /** Keyed by a namespace and one label. */
  readonly #labelSets = new Map<string, JsonObject[]>();

  add(namespace: string | undefined, labels: JsonObject): void {
    for (const label of Object.entries(labels)) this.#labelSets.getOrInsert(toKey(namespace, label), []).push(labels);
  }

  /** Returns whether `selector` matches the labels of a workload in `namespace`. An empty one matches none. */
  hasMatch(namespace: string | undefined, selector: JsonObject): boolean {
    const requirements = Object.entries(selector);
    const [candidates = []] = requirements
      .map((label) => this.#labelSets.get(toKey(namespace, label)) ?? [])
      .sort((a, b) => a.length - b.length);
    return candidates.some((labels) => requirements.every(([key, value]) => getField(labels, key) === value));
  }
}

function toKey(namespace: string | undefined, label: [key: string, value: Json]): string {
  return JSON.stringify([namespace, label]);
}
