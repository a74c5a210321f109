import { setTimeout as sleep } from "node:timers/promises";
import { getSliceServiceName } from "../kinds/endpoint-slices.ts";
import { getMetadataString, getObjectRef, getQualifiedName, getUid, type ObjectRef } from "../kinds/object.ts";
import type { ApiResource, Cluster } from "../kube/cluster.ts";
import { ApiError } from "../kube/errors.ts";
import type { JsonObject } from "../util/json.ts";
import { buildNameSelector, readEndpointSlices, readObject } from "./queries.ts";

/** A deletion has the object's final state if it came from a watch, and no object if it came from a 404. */
export type WatchEvent = { isDeleted: false; object: JsonObject } | { isDeleted: true; object?: JsonObject };

export interface Subscriber {
  ref: ObjectRef;
  /** Whether `ref` stands for all EndpointSlices of the Service `ref.name`. A read then delivers a `List` of them. */
  isByServiceName?: boolean;
  /** The resourceVersion of the write that started the wait. */
  sinceVersion: string | undefined;
  /** Also delivers the current state, not only the changes after `sinceVersion`. */
  needsInitialState?: boolean;
  /** Also reads the object at this interval, because a proxy can keep a broken watch open. */
  resyncIntervalMs?: number;
  /** Ends the subscription. */
  signal: AbortSignal;
  onEvent(event: WatchEvent): void;
  /** Called when a read fails. The read is retried. */
  onError(error: unknown): void;
}

interface Subscription {
  subscriber: Subscriber;
  /** The latest resourceVersion that the subscriber has. */
  version: string | undefined;
  eventCount: number;
}

// An event can arrive before the response to the write that caused it, so recent events are buffered.
const MAX_BUFFERED_EVENTS = 128;
const MAX_BUFFER_AGE_MS = 1000;
const POLL_INTERVAL_MS = 500;
/** Limits polling to 50 requests per second. */
const POLL_INTERVAL_MS_PER_OBJECT = 20;
/** The engine runs a few steps at a time, so an idle watch is likely to be needed again soon. */
const IDLE_TIMEOUT_MS = 5000;
/** One cluster-wide watch serves any further namespaces. */
const MAX_NAMESPACES_PER_KIND = 8;

/**
 * One watch on a kind, in one namespace or in all, that every wait there shares. It starts from the resourceVersion
 * of a write instead of a list, so its cost does not depend on the number of other objects.
 */
class SharedWatch {
  readonly #cluster: Cluster;
  readonly #target: { resource: ApiResource; namespace: string | undefined };
  readonly #controller = new AbortController();
  /** Aborts when the watch closes, which it also does when it is idle. */
  readonly closed = this.#controller.signal;
  readonly #subscriptions = new Map<string, Set<Subscription>>();
  readonly #buffer = new Map<string, { isDeleted: boolean; object: JsonObject; keys: string[]; time: number }>();
  /** The resourceVersion that the next watch request starts from. */
  #resumeVersion: string | undefined;
  /** Every change after this resourceVersion is in `#buffer` or has not arrived yet. */
  #bufferStartVersion: string | undefined;
  readonly #idleTimer = setTimeout(() => this.#subscriptions.size === 0 && this.close(), IDLE_TIMEOUT_MS).unref();

  constructor(cluster: Cluster, resource: ApiResource, namespace: string | undefined, version: string | undefined) {
    this.#cluster = cluster;
    this.#target = { resource, namespace };
    this.#resumeVersion = this.#bufferStartVersion = version;
    // The loop handles request errors, so it rejects only after `close`.
    this.#runLoop().catch(() => {});
  }

  close(): void {
    this.#controller.abort();
  }

  subscribe(subscriber: Subscriber): void {
    const { ref, sinceVersion, needsInitialState, resyncIntervalMs, signal } = subscriber;
    const key = subscriber.isByServiceName ? toServiceKey(ref) : getQualifiedName(ref);
    const subscription = { subscriber, version: needsInitialState ? undefined : sinceVersion, eventCount: 0 };
    const subscriptions = this.#subscriptions.getOrInsert(key, new Set()).add(subscription);
    const resyncTimer = resyncIntervalMs && setInterval(() => this.#pollObject(subscription), resyncIntervalMs);
    signal.addEventListener("abort", () => {
      clearInterval(resyncTimer);
      this.#idleTimer.refresh();
      subscriptions.delete(subscription);
      if (subscriptions.size === 0) this.#subscriptions.delete(key);
    });

    const isBufferComplete = isVersionAtMost(this.#bufferStartVersion, sinceVersion);
    if (needsInitialState || !isBufferComplete) {
      void this.#pollUntilSuccess(subscription);
      return;
    }
    for (const event of this.#buffer.values()) if (event.keys.includes(key)) deliverEvent(subscription, event);
  }

  async #runLoop(): Promise<void> {
    let canWatch = true;
    for (let shortWatchCount = 0; !this.closed.aborted;) {
      const startTime = performance.now();
      try {
        if (canWatch) await this.#runWatch();
      } catch (error) {
        const statusCode = error instanceof ApiError ? error.statusCode : undefined;
        if (statusCode === 403 || statusCode === 405) canWatch = false;
        if (statusCode === 410) this.#resumeVersion = undefined;
      }
      // Reconnect at once after the first disconnect. Poll for as long as watches keep failing.
      shortWatchCount = performance.now() - startTime < 2 * POLL_INTERVAL_MS ? shortWatchCount + 1 : 0;
      if (canWatch && shortWatchCount <= 1) continue;
      await Promise.all(this.#listSubscriptions().map((subscription) => this.#pollObject(subscription)));
      const delayMs = Math.max(POLL_INTERVAL_MS, this.#subscriptions.size * POLL_INTERVAL_MS_PER_OBJECT);
      await sleep(delayMs, undefined, { signal: this.closed, ref: false });
    }
  }

  async #runWatch(): Promise<void> {
    if (this.#resumeVersion === undefined) {
      const { resource, namespace } = this.#target;
      const options = { namespace, limit: 1, metadataOnly: true, retryOn5xx: false, signal: this.closed };
      const page = await this.#cluster.client.list(resource, options);
      this.#resumeVersion = this.#bufferStartVersion = page.resourceVersion ?? "";
      this.#buffer.clear();
      for (const subscription of this.#listSubscriptions()) void this.#pollUntilSuccess(subscription);
    }
    await this.#cluster.watch(this.#target, this.#resumeVersion, this.#handleEvent.bind(this), this.closed);
  }

  #handleEvent(type: string, object: JsonObject): void {
    this.#resumeVersion = getResourceVersion(object) ?? this.#resumeVersion;
    if (type === "BOOKMARK") return;
    const ref = getObjectRef(object);
    const key = getQualifiedName(ref);
    const serviceName = getSliceServiceName(object);
    const keys = serviceName === undefined ? [key] : [key, toServiceKey({ ...ref, name: serviceName })];
    const event = { isDeleted: type === "DELETED", object, keys, time: performance.now() };
    this.#buffer.delete(key);
    this.#buffer.set(key, event);
    for (const [oldestKey, oldest] of this.#buffer) {
      if (this.#buffer.size <= MAX_BUFFERED_EVENTS && event.time - oldest.time < MAX_BUFFER_AGE_MS) break;
      this.#buffer.delete(oldestKey);
      this.#bufferStartVersion = getResourceVersion(oldest.object);
    }
    const subscriptions = keys.flatMap((subscriptionKey) => [...(this.#subscriptions.get(subscriptionKey) ?? [])]);
    for (const subscription of subscriptions) deliverEvent(subscription, event);
  }

  #listSubscriptions(): Subscription[] {
    return [...this.#subscriptions.values()].flatMap((subscriptions) => [...subscriptions]);
  }

  /** Reads a state that the watch will not deliver, and retries until the read succeeds. */
  async #pollUntilSuccess(subscription: Subscription): Promise<void> {
    while (!subscription.subscriber.signal.aborted && !(await this.#pollObject(subscription))) {
      await sleep(POLL_INTERVAL_MS, undefined, { ref: false });
    }
  }

  /** Reads the object of `subscription` and delivers it. Returns false if the read must be repeated. */
  async #pollObject(subscription: Subscription): Promise<boolean> {
    const { subscriber, eventCount } = subscription;
    try {
      const read = subscriber.isByServiceName ? readEndpointSlices : readObject;
      const object = await read(this.#cluster, subscriber.ref, subscriber.signal);
      // A 404 cannot be ordered against an event that arrived during the read, and one event does not replace a list.
      if ((!object || subscriber.isByServiceName) && subscription.eventCount !== eventCount) return false;
      deliverEvent(subscription, toWatchEvent(object));
      return true;
    } catch (error) {
      if (!subscriber.signal.aborted) subscriber.onError(error);
      return false;
    }
  }
}

function toServiceKey(service: ObjectRef): string {
  return `Service ${getQualifiedName(service)}`;
}

function deliverEvent(subscription: Subscription, event: WatchEvent): void {
  const version = event.object && getResourceVersion(event.object);
  // Some servers give a deletion the resourceVersion of the object's last change, and a list has that of its last item.
  const addsInformation = version === subscription.version && (event.isDeleted || event.object.kind === "List");
  if (isVersionAtMost(version, subscription.version) && !addsInformation) return;
  if (subscription.subscriber.signal.aborted) return;
  subscription.version = version ?? subscription.version;
  subscription.eventCount++;
  subscription.subscriber.onEvent(event);
}

/** Converts the result of a read, which is undefined for a 404, to an event. */
export function toWatchEvent(object: JsonObject | undefined): WatchEvent {
  return object ? { isDeleted: false, object } : { isDeleted: true };
}

export function getResourceVersion(object: JsonObject): string | undefined {
  return getMetadataString(object, "resourceVersion");
}

/** Returns whether resourceVersion `a` is known to be at most `b`. An aggregated API may use unordered versions. */
export function isVersionAtMost(a: string | undefined, b: string | undefined): boolean {
  if (a === undefined || b === undefined) return false;
  return a === b || (/^\d+$/.test(a + b) && (a.length === b.length ? a < b : a.length < b.length));
}

/** The watches of one provider: at most nine for each kind, however many objects are awaited. */
export class WatchPool {
  readonly #cluster: Cluster;
  /** Keyed by resource, then by namespace. */
  readonly #entries = new Map<string, Map<string | undefined, SharedWatch>>();

  constructor(cluster: Cluster) {
    this.#cluster = cluster;
  }

  /** Delivers each change of `subscriber.ref`, in order, until `subscriber.signal` aborts. */
  async subscribe(subscriber: Subscriber): Promise<void> {
    const resource = await this.#cluster.findResource(subscriber.ref);
    if (subscriber.signal.aborted) return;
    if (!resource) return subscriber.onEvent({ isDeleted: true });
    this.#getOrStartWatch(resource, subscriber).subscribe(subscriber);
  }

  /** Returns the final state of a deleted object, if the API server still has its events since `lastKnown`. */
  async fetchFinalState(lastKnown: JsonObject, signal: AbortSignal): Promise<JsonObject | undefined> {
    const ref = getObjectRef(lastKnown);
    const resource = await this.#cluster.findResource(ref);
    const version = getResourceVersion(lastKnown);
    if (!resource || version === undefined) return undefined;
    const controller = new AbortController();
    let finalState: JsonObject | undefined;
    const onEvent = (type: string, object: JsonObject): void => {
      if (type !== "DELETED" || getUid(object) !== getUid(lastKnown)) return;
      finalState = object;
      controller.abort();
    };
    const target = { resource, namespace: ref.namespace, fieldSelector: buildNameSelector(ref.name) };
    await this.#cluster.watch(target, version, onEvent, AbortSignal.any([signal, controller.signal])).catch(() => {});
    return finalState;
  }

  close(): void {
    for (const entries of this.#entries.values()) for (const watch of entries.values()) watch.close();
    this.#entries.clear();
  }

  #getOrStartWatch(resource: ApiResource, { ref, sinceVersion }: Subscriber): SharedWatch {
    const entries = this.#entries.getOrInsert(`${resource.apiVersion}/${resource.plural}`, new Map());
    const namespace = entries.has(ref.namespace) || entries.size < MAX_NAMESPACES_PER_KIND ? ref.namespace : undefined;
    return entries.getOrInsertComputed(namespace, () => {
      const watch = new SharedWatch(this.#cluster, resource, namespace, sinceVersion);
      watch.closed.addEventListener("abort", () => entries.delete(namespace));
      return watch;
    });
  }
}
