import { SharedList } from "../system/shared-list.ts";
import { ignoreProviderError } from "../util/provider-error.ts";

let runStartTime: number | undefined;

/** Returns `time`, from an earlier run, limited to the start of this one, since another clock may have been ahead. */
export function clampToRunStart(time: number): number {
  runStartTime ??= resolveRunStartTime();
  return Math.min(time, runStartTime);
}

/** The processes of a run use the start time of the first one that asks, so that their clamped times are equal. */
function resolveRunStartTime(): number {
  const shared = new SharedList<number>("run-start");
  const [time = Math.floor(performance.timeOrigin)] = shared.readOthers();
  try {
    shared.add(time);
    shared.publish();
  } catch (error) {
    // Without a writable temporary directory, no process sees the times of another.
    ignoreProviderError(error);
  }
  return time;
}
