import type { Json } from "../api.ts";
import { type Fate, fateOf } from "./fates.ts";

export interface PodOutcome {
  status: Json;
  /** By container name. */
  fates: Map<string, Fate>;
}

const INITIALIZING: Fate = { state: { waiting: { reason: "PodInitializing" } } };

/** The image that a container runs, which follows the spec after a delay, and how often it has changed. */
export interface ContainerImage {
  image: string;
  changeCount: number;
}

/** Qualifies `image` as containerd does: `app` becomes `docker.io/library/app:latest`. */
function qualifyImage(image: string): string {
  const hasRegistry = /^(localhost|[^/]*[.:][^/]*)\//.test(image);
  const prefix = hasRegistry ? "" : image.includes("/") ? "docker.io/" : "docker.io/library/";
  return `${prefix}${image}${/:[^/]*$/.test(image) ? "" : ":latest"}`;
}

/** The status that a kubelet would report for a Pod of this age. `missing` is a setting that it cannot find. */
export function podOutcome(pod: Json, age: number, images: Map<string, ContainerImage>, missing?: string): PodOutcome {
  const { restartPolicy } = pod.spec;
  const withRunningImage = (container: Json): Json => ({ ...container, ...images.get(container.name) });
  const initContainers = (pod.spec.initContainers ?? []).map(withRunningImage);
  const containers = pod.spec.containers.map(withRunningImage);
  const observedGeneration = pod.metadata.generation;
  const startedAt = pod.metadata.creationTimestamp;
  const fates = new Map<string, Fate>();
  const decide = (container: Json, runsToCompletion: boolean): Fate =>
    missing
      ? {
          state: { waiting: { reason: "CreateContainerConfigError", message: missing } },
          warning: { reason: "Failed", message: `Error: ${missing}` },
          changesAt: age + Math.min(1 + age / 10, 60),
        }
      : fateOf(container, { age, startedAt, runsToCompletion, restartsOnFailure: restartPolicy !== "Never" });
  const report = ({ name, image, changeCount = 0 }: Json, fate: Fate) => {
    fates.set(name, fate);
    const { state, lastState = {}, ready = false, restartCount = 0 } = fate;
    return {
      name,
      image: state.waiting ? image : qualifyImage(image),
      imageID: "",
      state,
      lastState,
      ready,
      restartCount: restartCount + changeCount,
      started: "running" in state,
    };
  };

  let initialized = true;
  const initContainerStatuses = initContainers.map((container: Json) => {
    const isSidecar = container.restartPolicy === "Always";
    const fate = initialized ? decide(container, !isSidecar) : INITIALIZING;
    initialized = isSidecar ? "running" in fate.state : fate.state.terminated?.exitCode === 0;
    return report(container, { ...fate, ready: initialized });
  });
  const containerStatuses = containers.map((container: Json) =>
    report(container, initialized ? decide(container, restartPolicy !== "Always") : INITIALIZING),
  );

  const phase = phaseOf(initContainerStatuses, containerStatuses, restartPolicy);
  const ready = containerStatuses.every((container: Json) => container.ready);
  const notReady = phase === "Succeeded" ? "PodCompleted" : phase === "Failed" ? "PodFailed" : "ContainersNotReady";
  const condition = (type: string, holds: boolean, reason?: string) => ({
    type,
    status: holds ? "True" : "False",
    observedGeneration,
    lastTransitionTime: startedAt,
    ...(holds ? {} : { reason }),
  });
  const podIP = `10.${[...Buffer.from(pod.metadata.uid.slice(0, 6), "hex")].join(".")}`;
  const status = {
    phase,
    observedGeneration,
    startTime: startedAt,
    hostIP: "127.0.0.1",
    podIP,
    podIPs: [{ ip: podIP }],
    conditions: [
      condition("PodScheduled", true),
      condition("Initialized", initialized, "ContainersNotInitialized"),
      condition("ContainersReady", ready, notReady),
      condition("Ready", ready, notReady),
    ],
    initContainerStatuses,
    containerStatuses,
  };
  return { status, fates };
}

function phaseOf(initContainers: Json[], containers: Json[], restartPolicy: string): string {
  const failed = ({ state }: Json) => state.terminated?.exitCode > 0;
  if (initContainers.some(failed)) return "Failed";
  if (containers.some(({ state, restartCount }) => state.waiting && restartCount === 0)) return "Pending";
  if (restartPolicy === "Always" || !containers.every(({ state }) => state.terminated)) return "Running";
  return containers.some(failed) ? "Failed" : "Succeeded";
}
