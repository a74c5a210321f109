import { toEndpointSlicesRef } from "../kinds/endpoint-slices.ts";
import { formatObject, formatObjectRef, getObjectGroupKind, getObjectRef, type ObjectRef } from "../kinds/object.ts";
import { rollsOutOnTemplateChange } from "../kinds/workloads.ts";
import { isRbacForbidden } from "../kube/errors.ts";
import type { Call } from "../pulumi/call.ts";
import { asObject, type JsonObject } from "../util/json.ts";
import { getAt } from "../util/path.ts";
import type { PodLabelIndex } from "./pod-label-index.ts";
import { listPods } from "./queries.ts";
import { getStringAt } from "./rules/fields.ts";
import { dependsOnPods, getBackendServiceNames, getServiceSelector } from "./rules/network.ts";
import type { RelatedObjects, ServiceEndpoints } from "./rules/status.ts";
import { getDesiredReplicas } from "./rules/workloads.ts";
import {
  applyEndpointsEvent,
  type EndpointsContext,
  matchesPods,
  summarizeEndpoints,
  toEndpointsRef,
} from "./service-endpoints.ts";
import { getResourceVersion, isVersionAtMost, type Subscriber, type WatchPool } from "./shared-watch.ts";
import type { Wait } from "./wait.ts";

const RESYNC_INTERVAL_MS = 8000;
const STORAGE_CLASS_RETRY_MS = 1000;

export interface WriteContext extends EndpointsContext {
  watches: WatchPool;
  /** The Pod labels of each workload that this deployment has written. */
  expectedPodLabels: PodLabelIndex;
  written: JsonObject;
  /** Whether the write was a create, so that no earlier endpoints can belong to the object. */
  created?: boolean;
  call: Call;
}

interface WatchOptions extends WriteContext {
  /** Updated in place, before each call of `onChange`. */
  related: RelatedObjects;
  wait: Wait;
  onChange(): void;
}

/** Records the Pod labels of `written` if it is a workload, so that a Service that selects them waits for its Pods. */
export function recordPodLabels({ written, expectedPodLabels }: WriteContext): void {
  const isWorkload =
    rollsOutOnTemplateChange(written) || ["ReplicationController", "Pod"].includes(getObjectGroupKind(written));
  if (!isWorkload || getDesiredReplicas(written) === 0) return;
  const labels = asObject(getAt(getAt(written, "spec", "template") ?? written, "metadata", "labels"));
  expectedPodLabels.add(getObjectRef(written).namespace, labels);
}

/** Keeps `options.related` up to date for a Service, an Ingress or a PVC, until `options.wait` ends. */
export function watchRelatedObjects(options: WatchOptions): void {
  const kind = getObjectGroupKind(options.written);
  if (kind === "Service" && dependsOnPods(options.written)) watchEndpoints(options);
  else if (kind === "Ingress.networking.k8s.io") watchBackends(options);
  else if (kind === "PersistentVolumeClaim") void pollStorageClass(options);
}

/** Watches the Service's EndpointSlices, or its Endpoints if RBAC denies access to the slices. */
function watchEndpoints(options: WatchOptions): void {
  const { written, related, wait, onChange, slicesForbiddenIn } = options;
  const service = getObjectRef(written);
  const setEndpoints = (endpoints: ServiceEndpoints | undefined): void => {
    related.endpoints = endpoints;
    related.expectsPods = options.expectedPodLabels.hasMatch(service.namespace, getServiceSelector(written));
    onChange();
  };
  const predatesWrite = (source: JsonObject): boolean =>
    isVersionAtMost(getResourceVersion(source), getResourceVersion(written));
  const usesSlices = !slicesForbiddenIn.has(service.namespace);
  let latestSources: JsonObject[] = [];
  subscribeUnlessForbidden(options, {
    ref: usesSlices ? toEndpointSlicesRef(service) : toEndpointsRef(service),
    isByServiceName: usesSlices,
    needsInitialState: !options.created,
    async onEvent(event) {
      const sources = applyEndpointsEvent(latestSources, event);
      latestSources = sources;
      if (sources.length === 0) return setEndpoints(undefined);
      const endpoints = summarizeEndpoints(sources);
      if (related.endpoints || !sources.some(predatesWrite)) return setEndpoints(endpoints);
      // An object older than the write either needs no change, or still lists the Pods of the previous selector.
      const pods = await listPods(options.cluster, written, wait.signal);
      if (sources === latestSources && (!pods || matchesPods(endpoints, pods))) setEndpoints(endpoints);
    },
    onForbidden() {
      if (usesSlices) {
        slicesForbiddenIn.add(service.namespace);
        return watchEndpoints(options);
      }
      const message = "RBAC denies `list` on EndpointSlices and `get` on Endpoints, so the wait ignores its Pods.";
      options.call.report.warn("Forbidden", `${formatObject(written)}: ${message}`);
      related.endpoints = summarizeEndpoints([]);
      onChange();
    },
  });
}

function watchBackends(options: WatchOptions): void {
  const missingServices = getBackendServiceNames(options.written);
  options.related.missingServices = missingServices;
  for (const name of [...missingServices]) {
    const setMissing = (isMissing: boolean): void => {
      if (isMissing) missingServices.add(name);
      else missingServices.delete(name);
      options.onChange();
    };
    const ref = { apiVersion: "v1", kind: "Service", namespace: getObjectRef(options.written).namespace, name };
    subscribeUnlessForbidden(options, {
      ref,
      needsInitialState: true,
      onEvent: ({ isDeleted }) => setMissing(isDeleted),
      onForbidden() {
        warnForbidden(options, ref, "the wait ignores it");
        setMissing(false);
      },
    });
  }
}

async function pollStorageClass(options: WatchOptions): Promise<void> {
  const { written, related, wait, onChange } = options;
  const name = getStringAt(written, "spec", "storageClassName");
  if (!name) return;
  const ref = { apiVersion: "storage.k8s.io/v1", kind: "StorageClass", name };
  try {
    related.storageClass = await options.cluster.get(ref, wait.signal);
  } catch (error) {
    if (isRbacForbidden(error)) return warnForbidden(options, ref, "the wait continues until the PVC is bound");
  }
  if (related.storageClass) onChange();
  // The same deployment may be about to create the StorageClass.
  else wait.schedule(STORAGE_CLASS_RETRY_MS, () => pollStorageClass(options));
}

function subscribeUnlessForbidden(
  options: WatchOptions,
  subscriber: Pick<Subscriber, "ref" | "isByServiceName" | "needsInitialState" | "onEvent"> & { onForbidden(): void },
): void {
  const controller = new AbortController();
  const onError = (error: unknown): void => {
    if (!isRbacForbidden(error) || controller.signal.aborted) return;
    controller.abort();
    subscriber.onForbidden();
  };
  const signal = AbortSignal.any([options.wait.signal, controller.signal]);
  const sinceVersion = getResourceVersion(options.written);
  options.watches
    .subscribe({ ...subscriber, sinceVersion, resyncIntervalMs: RESYNC_INTERVAL_MS, signal, onError })
    .catch(onError);
}

function warnForbidden({ written, call }: WatchOptions, ref: ObjectRef, consequence: string): void {
  call.report.warn(
    "Forbidden",
    `${formatObject(written)}: RBAC denies \`get\` on ${formatObjectRef(ref)}, so ${consequence}.`,
  );
}
