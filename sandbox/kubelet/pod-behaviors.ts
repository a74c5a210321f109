import type { Json } from "../api.ts";

/** The simulated state of one container at one point in time. */
export interface ContainerSimulation {
  state: Json;
  lastState?: Json;
  ready?: boolean;
  restartCount?: number;
  /** The Warning Event to record with this state. */
  warning?: { reason: string; message: string };
  log?: string;
  /** The age of the Pod at which the state changes next. */
  transitionAgeSeconds?: number;
}

interface SimulationOptions {
  ageSeconds: number;
  startedAt: string;
  /** Whether the container is expected to exit, as in a Job or an init container. */
  runsToCompletion: boolean;
  restartsOnFailure: boolean;
}

const CRASH_MESSAGE = "Error: DATABASE_URL is not set";
const CRASH_LOG = `Starting\n${CRASH_MESSAGE}\n`;
/** A crash loop stops at this count, so that leftover Pods cause no more writes. */
const MAX_RESTART_COUNT = 3;

/**
 * Returns the state of `container`. The last segment of its image name selects the behavior, and a numeric tag sets N:
 *
 * | Image         | Behavior                                                              |
 * |---------------|-----------------------------------------------------------------------|
 * | `slow:N`      | Starts after N seconds (default 3), then behaves as any other         |
 * | `crash`       | Exits with 1 and a termination message; restarts per `restartPolicy`  |
 * | `heals:N`     | Crashes N times (default 2), once per second, then runs               |
 * | `unpullable`  | ImagePullBackOff                                                      |
 * | `never-ready` | Runs, and fails its readiness probe                                   |
 * | `forever`     | Runs and is ready, even in a Job                                      |
 * | `exit:N`      | Exits with N (default 0); after a failure, restarts like `crash`      |
 * | any other     | Runs and is ready; in a Job or an init container, exits with 0        |
 */
export function simulateContainer(container: Json, options: SimulationOptions): ContainerSimulation {
  const { ageSeconds, startedAt, runsToCompletion, restartsOnFailure } = options;
  const [, name, tag] = /([^/:]*)(?::(\d+)|:[^/]*)?$/.exec(container.image) ?? [];
  const toTerminatedState = (exitCode: number): Json => ({
    terminated: {
      exitCode,
      startedAt,
      finishedAt: startedAt,
      ...(exitCode === 0 ? { reason: "Completed" } : { reason: "Error", message: CRASH_MESSAGE }),
    },
  });
  const running: ContainerSimulation = { state: { running: { startedAt } }, ready: true, log: "Listening\n" };
  const completed: ContainerSimulation = { state: toTerminatedState(0), log: "Done\n" };
  const healthy = runsToCompletion ? completed : running;
  const simulateCrash = (exitCode: number, maxRestartCount: number = MAX_RESTART_COUNT): ContainerSimulation => {
    if (!restartsOnFailure) return { state: toTerminatedState(exitCode), log: CRASH_LOG };
    const restartCount = Math.min(Math.floor(ageSeconds) + 1, maxRestartCount);
    const message = `Back-off restarting failed container ${container.name}`;
    return {
      state: { waiting: { reason: "CrashLoopBackOff", message } },
      lastState: toTerminatedState(exitCode),
      restartCount,
      warning: { reason: "BackOff", message },
      log: CRASH_LOG,
      transitionAgeSeconds: restartCount < maxRestartCount ? restartCount : undefined,
    };
  };

  switch (name) {
    case "slow": {
      const transitionAgeSeconds = Number(tag ?? 3);
      if (ageSeconds >= transitionAgeSeconds) return healthy;
      return { state: { waiting: { reason: "ContainerCreating" } }, transitionAgeSeconds };
    }
    case "crash":
      return simulateCrash(1);
    case "heals": {
      const restartCount = Number(tag ?? 2);
      if (ageSeconds >= restartCount) return { ...healthy, restartCount, lastState: toTerminatedState(1) };
      return { ...simulateCrash(1, restartCount), transitionAgeSeconds: Math.floor(ageSeconds) + 1 };
    }
    case "unpullable":
      return {
        state: { waiting: { reason: "ImagePullBackOff", message: `Back-off pulling image "${container.image}"` } },
        warning: { reason: "Failed", message: `Failed to pull image "${container.image}": not found` },
      };
    case "never-ready":
      return {
        ...running,
        ready: false,
        warning: { reason: "Unhealthy", message: "Readiness probe failed: connection refused" },
      };
    case "forever":
      return running;
    case "exit":
      return Number(tag ?? 0) === 0 ? completed : simulateCrash(Number(tag));
    default:
      return healthy;
  }
}
