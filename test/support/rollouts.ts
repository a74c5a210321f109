import assert from "node:assert/strict";
import type { Json } from "../../sandbox/api.ts";
import type { Scenario } from "./scenario.ts";

/** Returns the container fields that read every key of the ConfigMap `name` into the environment, if it exists. */
export const buildEnvFrom = (name: Json): Json => ({ envFrom: [{ configMapRef: { name, optional: true } }] });

/**
 * Asserts how many rollouts each Deployment of the scenario has had since its creation, once the controller has seen
 * them all. A Deployment that `expected` omits has had none.
 */
export async function assertRolloutCounts(t: Scenario, expected: Record<string, number>): Promise<void> {
  const counts: Record<string, number> = {};
  for (const { metadata } of await t.kube.list("Deployment")) {
    const isObserved = (live: Json): boolean => live.status?.observedGeneration === live.metadata.generation;
    const { annotations } = (await t.kube.waitFor("Deployment", metadata.name, isObserved)).metadata;
    const rolloutCount = Number(annotations["deployment.kubernetes.io/revision"]) - 1;
    if (rolloutCount !== 0) counts[metadata.name] = rolloutCount;
  }
  assert.deepEqual(counts, expected);
}

/** Returns `WORKLOAD: CAUSE` for each restart that `messages` announce, sorted, without kinds and namespaces. */
export function findAnnouncedRestarts(messages: string): string[] {
  const pattern = /Deployment \S+\/(\S+) restarts its Pods, because the data of (.+?) changed/g;
  const restarts = [...messages.matchAll(pattern)].flatMap(([, workload, causes = ""]) =>
    causes.split(" and ").map((cause) => `${workload}: ${cause.replace(/.*\//, "")}`),
  );
  return [...new Set(restarts)].sort();
}
