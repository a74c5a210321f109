import { type ApiClient, ignoreStatusCodes, type Json, MERGE_PATCH_HEADERS } from "../api.ts";
import { type ContainerImage, type PodSimulation, simulatePod } from "./pod-status.ts";
import type { Reconciler } from "./reconcile.ts";

interface PodRecord {
  /** In epoch milliseconds. `creationTimestamp` has whole seconds, which is too coarse for the simulation. */
  startTime: number;
  lastStatusJson?: string;
  /** The messages of the Warning Events recorded so far. */
  warnings: Set<string>;
  /** Keyed by container name. */
  images: Map<string, ContainerImage>;
  /** The time at which the containers whose image has changed restart. */
  restartTime?: number;
}

export const KUBELET_PORT = 10250;
const NODE_NAME = "sandbox";
const NODE_CAPACITY = { cpu: "1000", memory: "4Ti", pods: "10000" };
const NODE_LABELS: Record<string, string> = {
  "kubernetes.io/hostname": NODE_NAME,
  "kubernetes.io/os": "linux",
  "kubernetes.io/arch": "amd64",
};
/** A kubelet reports the new generation with the old container's status while it stops that container. */
const RESTART_DELAY_MS = 1200;

/** Keyed by Pod UID. */
const records = new Map<string, PodRecord>();

function getRecord({ metadata, spec }: Json): PodRecord {
  return records.getOrInsertComputed(metadata.uid, () => ({
    startTime: spec.nodeName ? Date.parse(metadata.creationTimestamp) : Date.now(),
    warnings: new Set(),
    images: new Map(),
  }));
}

function getAgeSeconds(pod: Json): number {
  return (Date.now() - getRecord(pod).startTime) / 1000;
}

/** Simulates `pod` at its current age. */
export function getSimulation(pod: Json, configError?: string): PodSimulation {
  return simulatePod(pod, getAgeSeconds(pod), getRecord(pod).images, configError);
}

/** Creates the only Node, unless it exists. */
export async function registerNode(api: ApiClient): Promise<void> {
  const status = {
    capacity: NODE_CAPACITY,
    allocatable: NODE_CAPACITY,
    addresses: [{ type: "InternalIP", address: "127.0.0.1" }],
    daemonEndpoints: { kubeletEndpoint: { Port: KUBELET_PORT } },
    conditions: [{ type: "Ready", status: "True", reason: "KubeletReady" }],
  };
  const node = { metadata: { name: NODE_NAME, labels: NODE_LABELS }, status };
  await api.request("POST", "/api/v1/nodes", node).catch(ignoreStatusCodes(409));
}

/** Schedules `pod`, reports its simulated status, or completes its deletion. */
export const reconcilePod: Reconciler = async (api, pod, path) => {
  const { metadata, spec, status } = pod;
  if (metadata.deletionTimestamp) return completeDeletion(api, pod, path);
  if (!spec.nodeName) return spec.schedulerName === "default-scheduler" ? schedulePod(api, pod, path) : undefined;
  if (["Succeeded", "Failed"].includes(status.phase)) return undefined;

  const configError = status.phase === "Pending" ? await findConfigError(api, pod) : undefined;
  const restartDelayMs = syncImages(pod);
  const simulation = getSimulation(pod, configError);
  await writeStatus(api, pod, path, simulation.status);
  const containers = [...simulation.containers.values()];
  for (const { warning } of containers) if (warning) await recordWarning(api, pod, warning.reason, warning.message);
  if (restartDelayMs !== undefined) return restartDelayMs;
  const nextAgeSeconds = Math.min(...containers.map(({ transitionAgeSeconds = Infinity }) => transitionAgeSeconds));
  return nextAgeSeconds === Infinity ? undefined : Math.max(0, nextAgeSeconds - getAgeSeconds(pod)) * 1000 + 5;
};

/** Restarts the containers whose image has changed. Returns the milliseconds until a restart that is still pending. */
function syncImages(pod: Json): number | undefined {
  const record = getRecord(pod);
  const { containers, initContainers = [] } = pod.spec;
  const changedContainers = [...initContainers, ...containers].filter(
    ({ name, image }) => record.images.getOrInsert(name, { image, changeCount: 0 }).image !== image,
  );
  if (changedContainers.length > 0) {
    record.restartTime ??= Date.now() + RESTART_DELAY_MS;
    if (Date.now() < record.restartTime) return record.restartTime - Date.now();
  }
  record.restartTime = undefined;
  for (const { name, image } of changedContainers) {
    record.images.set(name, { image, changeCount: (record.images.get(name)?.changeCount ?? 0) + 1 });
  }
  return undefined;
}

async function completeDeletion(api: ApiClient, pod: Json, path: string): Promise<undefined> {
  const { uid, deletionGracePeriodSeconds } = pod.metadata;
  records.delete(uid);
  if (deletionGracePeriodSeconds === 0) return;
  await api.request("DELETE", path, { gracePeriodSeconds: 0, preconditions: { uid } });
}

async function schedulePod(api: ApiClient, pod: Json, path: string): Promise<undefined> {
  const { name, uid } = pod.metadata;
  // Records the start time before the Pod has a nodeName.
  getRecord(pod);
  if (Object.entries(pod.spec.nodeSelector ?? {}).every(([key, value]) => NODE_LABELS[key] === value)) {
    await api.request("POST", `${path}/binding`, {
      metadata: { name, uid },
      target: { kind: "Node", name: NODE_NAME },
    });
    return;
  }
  const message = "0/1 nodes are available: 1 node(s) didn't match Pod's node affinity/selector.";
  const conditions = [{ type: "PodScheduled", status: "False", reason: "Unschedulable", message }];
  await writeStatus(api, pod, path, { conditions });
  await recordWarning(api, pod, "FailedScheduling", message);
}

/** Returns the kubelet's message for the first missing ConfigMap or Secret that `env` or `envFrom` requires. */
async function findConfigError(api: ApiClient, { metadata, spec }: Json): Promise<string | undefined> {
  for (const { env = [], envFrom = [] } of [...(spec.initContainers ?? []), ...spec.containers]) {
    for (const source of [...envFrom, ...env.map((variable: Json) => variable.valueFrom ?? {})]) {
      const configMap = source.configMapRef ?? source.configMapKeyRef;
      const reference = configMap ?? source.secretRef ?? source.secretKeyRef;
      if (!reference || reference.optional) continue;
      const kind = configMap ? "configmap" : "secret";
      const path = `/api/v1/namespaces/${metadata.namespace}/${kind}s/${reference.name}`;
      if (!(await api.request("GET", path).catch(ignoreStatusCodes(404))))
        return `${kind} "${reference.name}" not found`;
    }
  }
  return undefined;
}

/** Writes `status` only if it differs from the last write, so that a status that a test has patched is preserved. */
async function writeStatus(api: ApiClient, pod: Json, path: string, status: Json): Promise<void> {
  const record = getRecord(pod);
  const statusJson = JSON.stringify(status);
  if (record.lastStatusJson === statusJson) return;
  await api.request("PATCH", `${path}/status`, { metadata: { uid: pod.metadata.uid }, status }, MERGE_PATCH_HEADERS);
  record.lastStatusJson = statusJson;
}

/** Creates a Warning Event for `pod`, once for each `message`. */
async function recordWarning(api: ApiClient, pod: Json, reason: string, message: string): Promise<void> {
  const { warnings } = getRecord(pod);
  if (warnings.has(message)) return;
  warnings.add(message);
  const { name, namespace, uid } = pod.metadata;
  const now = new Date().toISOString();
  await api.request("POST", `/api/v1/namespaces/${namespace}/events`, {
    metadata: { generateName: `${name}.` },
    involvedObject: { apiVersion: "v1", kind: "Pod", name, namespace, uid },
    type: "Warning",
    reason,
    message,
    count: 1,
    firstTimestamp: now,
    lastTimestamp: now,
    source: { component: "kubelet" },
  });
}
