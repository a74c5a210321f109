// Passes the plans of a preview from the provider processes to `evenkeel preview`. The engine has no structured channel
// for that, so each process appends JSON lines to a file in the command's temporary directory. None may have a secret.
import { appendFileSync, readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import type { ObjectChange } from "../diff/impact/object-change.ts";
import type { ObjectRef } from "../kinds/object.ts";
import { createTemporaryDirectoryError } from "./temporary-directory.ts";

/** Set by `evenkeel preview` and `evenkeel try`. */
export const PLAN_DIRECTORY_ENV_VAR = "EVENKEEL_PLAN_DIRECTORY";

/** One fact about the plan of a resource. */
export type PlanRecord =
  /** `uid` is that of the live object, if there is one. */
  | { type: "object"; object: ObjectChange; uid?: string | undefined }
  /** The resource restarts the workload `object`, which may belong to another resource. */
  | { type: "restart"; object: ObjectChange; uid: string | undefined }
  /** The resource writes no object. */
  | { type: "state-only" }
  | { type: "release"; chartName: string; chartVersion: string }
  /** Live objects that the Release manages after the update, changed or not. */
  | { type: "owned"; uids: string[] }
  /** The built-in objects and hooks of the Release after the update, changed or not. */
  | { type: "rendered"; refs: ObjectRef[] }
  /** The Release may change objects that have no record. */
  | { type: "incomplete"; reason: string }
  /** `objectKey` selects one of a Release's objects. */
  | { type: "unconfirmed"; reason: string; objectKey?: string | undefined }
  /** The number of Pods that the dry run of an update found. */
  | { type: "pods"; podCount: number | undefined };

/** Returns whether the command waits for plans. Callers test this before they compute a record. */
export function isPlanChannelOpen(): boolean {
  return Boolean(process.env[PLAN_DIRECTORY_ENV_VAR]);
}

/** Sends the `records` of the resource `urn`, if the channel is open. A failure to write fails the preview. */
export function publishPlan(urn: string, ...records: PlanRecord[]): void {
  const directory = process.env[PLAN_DIRECTORY_ENV_VAR];
  if (!directory) return;
  const line = `${JSON.stringify({ urn, records })}\n`;
  try {
    appendFileSync(join(directory, `${process.pid}.jsonl`), line, { mode: 0o600 });
  } catch (cause) {
    throw createTemporaryDirectoryError(cause);
  }
}

/** Like `publishPlan`, for `hooks`, which have no live object. */
export function publishHooks(urn: string, hooks: readonly ObjectChange[]): void {
  publishPlan(urn, ...hooks.map((object): PlanRecord => ({ type: "object", object })));
}

/** Returns the records in `directory` by URN, in the order of their publication. */
export function readPlans(directory: string): Map<string, PlanRecord[]> {
  const recordsByUrn = new Map<string, PlanRecord[]>();
  for (const name of readdirSync(directory)) {
    // The text after the last line feed is empty, or was cut off when its process was killed.
    for (const line of readFileSync(join(directory, name), "utf8").split("\n").slice(0, -1)) {
      const { urn, records }: { urn: string; records: PlanRecord[] } = JSON.parse(line);
      recordsByUrn.getOrInsert(urn, []).push(...records);
    }
  }
  return recordsByUrn;
}
