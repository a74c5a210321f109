// A killed provider cannot update the state, and the Diff of an unchanged release sends no request. So an empty file
// marks each state from which an operation has begun and not ended.
import { hash } from "node:crypto";
import { existsSync, mkdirSync, rmSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import type { ResourceState } from "../../pulumi/resource.ts";
import { getDataDirectory } from "../../system/files.ts";
import { getStoredCluster, getStoredStatus } from "./state.ts";

function getMarkerPath(old: ResourceState): string {
  const key = JSON.stringify([old.id, getStoredStatus(old), getStoredCluster(old)?.server]);
  return join(getDataDirectory(), "unfinished-releases", hash("sha256", key));
}

/** Returns whether an upgrade or uninstall from `old` was killed on this machine. */
export function wasInterrupted(old: ResourceState): boolean {
  return existsSync(getMarkerPath(old));
}

/** Marks `old` while `operation` changes its release. An earlier marker is removed only if `operation` succeeds. */
export async function withMarker<T>(old: ResourceState, operation: () => Promise<T>): Promise<T> {
  const path = getMarkerPath(old);
  const wasPresent = existsSync(path);
  try {
    mkdirSync(dirname(path), { recursive: true });
    writeFileSync(path, "");
  } catch {
    // With a read-only Pulumi home, only a refresh finds the interrupted revision.
    return operation();
  }
  try {
    const result = await operation();
    rmSync(path, { force: true });
    return result;
  } catch (error) {
    if (!wasPresent) rmSync(path, { force: true });
    throw error;
  }
}
