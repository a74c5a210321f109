import { randomUUID } from "node:crypto";
import { readFileSync } from "node:fs";
import type { Json } from "../../sandbox/api.ts";
import { getFixturePath } from "./objects.ts";
import type { Scenario } from "./scenario.ts";

/** Returns a kubeconfig user whose exec plugin returns `statuses` in order, and a function that lists its runs. */
export function createCredentialPlugin(t: Scenario, statuses: Json[], lifetimeMs?: number) {
  const log = t.writeFile(`plugin runs ${randomUUID()}`, "");
  const exec = {
    apiVersion: "client.authentication.k8s.io/v1",
    command: process.execPath,
    args: [getFixturePath("cluster/credential-plugin.cjs"), log],
    env: [
      { name: "STATUSES", value: JSON.stringify(statuses) },
      { name: "LIFETIME_MS", value: String(lifetimeMs ?? "") },
    ],
    provideClusterInfo: true,
    interactiveMode: "Never",
  };
  const listRuns = (): { info: Json; expires: number }[] =>
    readFileSync(log, "utf8")
      .split("\n")
      .slice(0, -1)
      .map((line) => JSON.parse(line));
  return { user: { exec }, runs: listRuns };
}
