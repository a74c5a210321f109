import { asNumber, type JsonObject } from "../../util/json.ts";
import { getAt } from "../../util/path.ts";
import { appendReason, findCondition, getObjectsAt, getPhase, getStringAt, isStaleGeneration } from "./fields.ts";
import { type ReadinessRule, type ReadinessStatus, STALE_GENERATION, toFailed, toReady, toWaiting } from "./status.ts";

/** Time allowed for the kubelet to pull an image, in addition to the Pod's termination grace period. */
const IMAGE_PULL_SECONDS = 30;

interface OutdatedContainer {
  name: string;
  desiredImage: string;
  /** The container's entry in the Pod's status. */
  status: JsonObject;
}

export function getPodStatus(live: JsonObject): ReadinessStatus {
  const phase = getPhase(live);
  if (phase === "Failed") {
    return toFailed(appendReason("its phase is Failed", live.status), "A failed Pod does not restart: replace it.");
  }
  if (phase === "Succeeded") return toReady();
  const ready = findCondition(live, "Ready");
  // Not `status.observedGeneration`: the scheduler sets that too, and a kubelet before 1.34 never advances it.
  if (ready) return isStaleGeneration(live, ready.observedGeneration) ? STALE_GENERATION : toReady();
  if (!getStringAt(live, "spec", "nodeName")) return toWaiting("it is not scheduled");
  if (findCondition(live, "Initialized", "False")) return toWaiting("it is not initialized");
  return toWaiting("its containers are not ready");
}

/**
 * Wraps `rule` so that a Pod is not ready while its status still describes the images from before the write.
 * `observedGeneration` cannot show that: the kubelet advances it before it stops the old container.
 */
export function withImageCheck(rule: ReadinessRule): ReadinessRule {
  return (live, related) => {
    const result = rule(live, related);
    const { written } = related;
    if (result.state !== "ready" || !written) return result;
    const containers = findOutdatedContainers(written);
    const [container] = containers;
    // The kubelet handles all changed containers in one sync, so one restart shows that it has handled the write.
    if (!container || containers.some((candidate) => hasRestarted(live, candidate))) return result;

    const { name, desiredImage, status } = container;
    const mismatch = `container ${name} reports image ${getStringAt(status, "image")}, not ${desiredImage}`;
    // Without a new generation, the runtime may only be reporting another name of the same image.
    const readyCondition = findCondition(written, "Ready") ?? findCondition(written, "Ready", "False");
    const hasSpecChanged = isStaleGeneration(written, readyCondition?.observedGeneration);
    const assumedReady = toReady(`may not have run its current image: ${mismatch}`);
    if (getPhase(live) === "Succeeded") {
      const hint = "To run the new image, delete the Pod and run `pulumi up --refresh`.";
      return hasSpecChanged ? toFailed(`a completed Pod does not restart, and ${mismatch}`, hint) : assumedReady;
    }
    if (hasSpecChanged) return toWaiting(mismatch);
    const terminationSeconds = asNumber(getAt(live, "spec", "terminationGracePeriodSeconds")) ?? 30;
    return {
      ...toWaiting(mismatch),
      gracePeriod: { seconds: terminationSeconds + IMAGE_PULL_SECONDS, result: assumedReady },
    };
  };
}

/** Returns whether the only restarts between `written` and `live` are those that an image change causes. */
export function hasOnlyImageRestarts(written: JsonObject, live: JsonObject): boolean {
  const changedNames = new Set(findOutdatedContainers(written).map(({ name }) => name));
  const isExpected = (status: JsonObject): boolean => {
    const name = getStringAt(status, "name");
    const newRestartCount = getRestartCount(status) - getRestartCount(findContainerStatus(written, name));
    return newRestartCount <= Number(changedNames.has(name));
  };
  return changedNames.size > 0 && getContainerStatuses(live).every(isExpected);
}

/** Returns the containers and sidecars of `pod` whose status names another image than their spec. */
function findOutdatedContainers(pod: JsonObject): OutdatedContainer[] {
  if (getAt(pod, "metadata", "generation") === 1) return [];
  const sidecars = getObjectsAt(pod, "spec", "initContainers").filter(
    ({ restartPolicy }) => restartPolicy === "Always",
  );
  return [...getObjectsAt(pod, "spec", "containers"), ...sidecars].flatMap((container) => {
    const name = getStringAt(container, "name");
    const desiredImage = getStringAt(container, "image");
    const status = findContainerStatus(pod, name);
    return status && !reportsImage(status, desiredImage) ? [{ name, desiredImage, status }] : [];
  });
}

function hasRestarted(live: JsonObject, { name, status: previous }: OutdatedContainer): boolean {
  const current = findContainerStatus(live, name);
  return (
    getRestartCount(current) > getRestartCount(previous) ||
    normalizeImage(getStringAt(current, "image")) !== normalizeImage(getStringAt(previous, "image"))
  );
}

function reportsImage(status: JsonObject, image: string): boolean {
  const [, digest] = image.split("@");
  if (digest)
    return [getStringAt(status, "image"), getStringAt(status, "imageID")].some((name) => name.endsWith(digest));
  return normalizeImage(getStringAt(status, "image")) === normalizeImage(image);
}

/** Removes the defaults that a container runtime adds: `docker.io/library/nginx:latest` becomes `nginx`. */
function normalizeImage(image: string): string {
  return image.replace(/^((index\.)?docker\.io\/)?(library\/)?|:latest$/g, "");
}

function getContainerStatuses(pod: JsonObject): JsonObject[] {
  return [...getObjectsAt(pod, "status", "containerStatuses"), ...getObjectsAt(pod, "status", "initContainerStatuses")];
}

function findContainerStatus(pod: JsonObject, containerName: string): JsonObject | undefined {
  return getContainerStatuses(pod).find(({ name }) => name === containerName);
}

export function getRestartCount(status: JsonObject | undefined): number {
  return asNumber(status?.restartCount) ?? 0;
}
