// The engine reaches a workload and the ConfigMaps and Secrets that it reads in any order, and maybe through different
// provider processes. So each side registers itself and then looks for the other, and the later one makes the restart.

import { setTimeout as sleep } from "node:timers/promises";
import { ANY_KEY, addDataWrite, type DataHistory, type DataWrite, type NamedTimes } from "../apply/change-times.ts";
import type { ConfigurationRead } from "../kinds/configuration-reads.ts";
import { getObjectKey, type ObjectRef } from "../kinds/object.ts";
import { type Cluster, type ClusterIdentity, compareClusters } from "../kube/cluster.ts";
import { SharedList } from "../system/shared-list.ts";
import { memoizeAsync } from "../util/async.ts";
import { ignoreProviderError } from "../util/provider-error.ts";
import { parseUrn } from "../util/urn.ts";
import { isComponentChild, isConstructedChild } from "./component-registry.ts";
import type { EngineActivity } from "./engine-activity.ts";
import { clampToRunStart } from "./run-start.ts";

/** Bounds the wait for a pending source, whose step may need the engine worker that the waiting step holds. */
const PENDING_SOURCE_TIMEOUT_MS = 5000;
const POLL_INTERVAL_MS = 25;

interface StackObject {
  /** The resource that owns the object. */
  readonly urn: string;
  readonly ref: ObjectRef;
  readonly uid?: string | undefined;
  readonly cluster?: ClusterIdentity | undefined;
}

/** A ConfigMap or Secret of the stack. */
export interface Source extends StackObject {
  /** Whether this run is still to write new data, has written it, or neither. */
  readonly status: "pending" | "changed" | "unchanged";
  readonly history: DataHistory;
  /** The kubelet never refreshes a volume of an immutable object. */
  readonly isImmutable: boolean;
}

/** A workload of the stack. */
export interface Consumer extends StackObject {
  readonly reads: readonly ConfigurationRead[];
  readonly rolloutTime: number;
  /** The value of `rolloutTime` before this run wrote the workload. */
  readonly previousRolloutTime?: number;
  /** The workload's own step is still to write it, and then makes any restart. */
  readonly isPending: boolean;
  /** For a workload of a Release, that resource's wait settings. */
  readonly releaseWait?: { readonly isEnabled: boolean; readonly timeoutSeconds: number };
  /** Whether the workload has the name or UID of `source` as text. Other processes lack this function. */
  readonly mentions?: (source: Source) => boolean;
}

/** A source with data that is newer than the Pods of a consumer. */
export interface RestartCause {
  readonly source: Source;
  readonly time: number;
}

/** A consumer that must restart. */
export interface Restart {
  readonly consumer: Consumer;
  readonly causes: readonly RestartCause[];
}

/** Returns when `source` last changed a key that `consumer` reads, or `undefined` if its Pods have that data. */
export function findStaleTime(consumer: Consumer, source: Source, takesOutputs = false): number | undefined {
  const { ref, history, isImmutable, status } = source;
  if (status === "pending" || history.keys.length === 0 || ref.namespace !== consumer.ref.namespace) return undefined;
  const readKeys = consumer.reads
    .filter((read) => isReadOf(read, source) && (!read.isRefreshed || isImmutable || takesOutputs))
    .map(({ key }) => key ?? ANY_KEY);
  if (takesOutputs && consumer.mentions?.(source)) readKeys.push(ANY_KEY);
  const isRead = (key: string): boolean => readKeys.some((read) => read === key || [read, key].includes(ANY_KEY));
  const time = Math.max(0, ...history.keys.filter(([key]) => isRead(key)).map(([, changeTime]) => changeTime));
  const upToDateTime = new Map(history.workloads).get(getObjectKey(consumer.ref)) ?? 0;
  return time > Math.max(consumer.rolloutTime, upToDateTime) ? time : undefined;
}

/** Whether `consumer` can take outputs of `source`. Objects that are rendered from text take none of one another. */
export function mayTakeOutputs(consumer: Consumer, source: Source): boolean {
  if (consumer.releaseWait || isConstructedChild(consumer.urn)) return false;
  if (parseUrn(source.urn).type.endsWith(":Release")) return false;
  return !(isComponentChild(consumer.urn) && isComponentChild(source.urn));
}

/** Whether `read`, of a workload in the namespace of `source`, refers to it. */
function isReadOf({ kind, name }: ConfigurationRead, { ref }: Source): boolean {
  return kind === ref.kind && name === ref.name;
}

/** The latest entry for each object, of this process and of the other processes of the run. */
class ObjectTable<T extends StackObject> {
  readonly own = new Map<string, T>();
  /** The keys of the entries that can cause or need a restart. Most ConfigMaps of a large stack never change. */
  readonly #activeKeys = new Set<string>();
  readonly #shared: SharedList<T>;

  constructor(name: string) {
    this.#shared = new SharedList(name);
  }

  set(entry: T, isActive: boolean): void {
    this.own.set(getObjectKey(entry.ref), entry);
    if (!isActive) return;
    this.#activeKeys.add(getObjectKey(entry.ref));
    try {
      this.#shared.publish();
      this.#shared.add(entry);
    } catch (error) {
      // Without a writable temporary directory, only restarts across providers are lost.
      ignoreProviderError(error);
    }
  }

  /** Returns the active entries of this process, and those of other processes on `cluster`, if that is known. */
  list(cluster: ClusterIdentity | undefined): T[] {
    const others = this.#shared
      .readOthers()
      .filter((entry) => !cluster || !entry.cluster || compareClusters(entry.cluster, cluster) === "same");
    const latest = new Map(others.map((entry) => [`${entry.urn} ${getObjectKey(entry.ref)}`, entry]));
    return [...[...this.#activeKeys].flatMap((key) => this.own.get(key) ?? []), ...latest.values()];
  }
}

/** The workloads, ConfigMaps and Secrets that the engine has reached in this run. */
export class RestartRegistry {
  readonly #sources = new ObjectTable<Source>("restart-sources");
  readonly #consumers = new ObjectTable<Consumer>("restart-consumers");
  /** By workload UID and generation, which a restart raises. */
  readonly #listedRestarts = new Map<string, Source>();
  readonly #loaders: (() => Promise<void>)[] = [];
  readonly #activity: EngineActivity;
  readonly #cluster: Cluster;

  constructor(activity: EngineActivity, cluster: Cluster) {
    this.#activity = activity;
    this.#cluster = cluster;
  }

  /** Returns `recorded`, or else the address of this provider's cluster, since the Go provider records no identity. */
  async resolveCluster(recorded: ClusterIdentity | undefined): Promise<ClusterIdentity | undefined> {
    return recorded ?? this.#cluster.getAddress().catch(ignoreProviderError);
  }

  /** Returns `known` if it has a UID, or else the identity that this provider's cluster reports. */
  async #readCluster(known: ClusterIdentity | undefined): Promise<ClusterIdentity | undefined> {
    return known?.uid ? known : ((await this.#cluster.getIdentity().catch(ignoreProviderError)) ?? known);
  }

  /** Adds or replaces the entry of `source`. */
  setSource(source: Source): void {
    this.#sources.set(source, source.status !== "unchanged" || source.history.keys.length > 0);
  }

  /** Adds `stored`, whose history comes from the state. Returns its entry. */
  restoreSource(stored: Source): Source {
    const clamp = (times: NamedTimes): NamedTimes => times.map(([name, time]) => [name, clampToRunStart(time)]);
    const { keys, workloads } = stored.history;
    const source = { ...stored, history: { keys: clamp(keys), workloads: clamp(workloads) } };
    this.setSource(source);
    return source;
  }

  /** Adds the `entries` of `ObjectState.restarts`, from the state of `source`. */
  addListedRestarts(source: Source, entries: readonly string[]): void {
    for (const entry of entries) this.#listedRestarts.set(entry, source);
  }

  /** Returns the source whose state lists `consumer` at `generation`, if there is one. */
  findListedCauses(consumer: Consumer, generation: number): RestartCause[] {
    const source = this.#listedRestarts.get(`${consumer.uid}@${generation}`);
    return source && mayTakeOutputs(consumer, source) ? [{ source, time: Date.now() }] : [];
  }

  /** Adds or replaces the entry of `consumer`. */
  setConsumer(consumer: Consumer): void {
    this.#consumers.set(consumer, true);
  }

  /** Records that the workload `ref` has been rolled back, which may keep the Pods that it had before this run. */
  revertRollout(ref: ObjectRef): void {
    const consumer = this.getConsumer(ref);
    if (consumer) this.setConsumer({ ...consumer, rolloutTime: consumer.previousRolloutTime ?? consumer.rolloutTime });
  }

  /** Returns `source` after `write`, which has just completed. */
  async withDataWrite(source: Source, write: DataWrite): Promise<Source> {
    const history = addDataWrite(source.history, write);
    return { ...source, status: "changed", history, cluster: await this.#readCluster(source.cluster) };
  }

  /** Returns this provider's entry of the ConfigMap or Secret `ref`. */
  getSource(ref: ObjectRef): Source | undefined {
    return this.#sources.own.get(getObjectKey(ref));
  }

  /** Returns this provider's entry of the workload `ref`. */
  getConsumer(ref: ObjectRef): Consumer | undefined {
    return this.#consumers.own.get(getObjectKey(ref));
  }

  /** Returns the entries of the resource `urn`. */
  getEntries(urn: string): { sources: Source[]; consumers: Consumer[] } {
    const isOwned = (entry: StackObject): boolean => entry.urn === urn;
    return {
      sources: this.#sources.own.values().filter(isOwned).toArray(),
      consumers: this.#consumers.own.values().filter(isOwned).toArray(),
    };
  }

  /** Removes the entries of the resource `urn`, except those of the objects `objectKeys`. */
  retainEntries(urn: string, objectKeys: ReadonlySet<string>): void {
    for (const { own } of [this.#sources, this.#consumers]) {
      for (const [key, entry] of own) if (entry.urn === urn && !objectKeys.has(key)) own.delete(key);
    }
  }

  /** Runs `load`, which sends requests to register consumers, only once this run has changed a source. */
  async addConsumerLoader(load: () => Promise<void>): Promise<void> {
    const loadOnce = memoizeAsync(load);
    this.#loaders.push(loadOnce);
    if (this.#sources.list(undefined).some(({ status }) => status === "changed")) await loadOnce();
  }

  /** Returns the consumers in the namespace of `source`. */
  async listConsumers(source: Source): Promise<Consumer[]> {
    if (source.status === "changed") await Promise.all(this.#loaders.map((load) => load()));
    return this.#consumers.list(source.cluster).filter(({ ref }) => ref.namespace === source.ref.namespace);
  }

  /** Returns the sources for which `consumer` must restart. `takesOutputs` tells which ones it depends on. */
  async findCauses(consumer: Consumer, takesOutputs?: (source: Source) => boolean): Promise<RestartCause[]> {
    const findOnCluster = (cluster: ClusterIdentity | undefined): RestartCause[] =>
      this.#sources.list(cluster).flatMap((source) => {
        const time = findStaleTime(consumer, source, takesOutputs?.(source));
        return time === undefined ? [] : [{ source, time }];
      });
    // Another cluster may have objects with the same names, and reading the UID of this one may cost a request.
    return findOnCluster(undefined).length > 0 ? findOnCluster(await this.#readCluster(consumer.cluster)) : [];
  }

  /** Returns the consumers that must restart for `sources`, and that the engine has passed. */
  async findRestarts(sources: readonly Source[]): Promise<Restart[]> {
    const restarts = new Map<string, { consumer: Consumer; causes: RestartCause[] }>();
    for (const source of sources.filter(({ history }) => history.keys.length > 0)) {
      for (const consumer of await this.listConsumers(source)) {
        const time = consumer.isPending ? undefined : findStaleTime(consumer, source);
        if (time === undefined) continue;
        const key = `${consumer.urn} ${getObjectKey(consumer.ref)}`;
        restarts.getOrInsert(key, { consumer, causes: [] }).causes.push({ source, time });
      }
    }
    return [...restarts.values()];
  }

  /**
   * Resolves once the sources that `consumer` reads have their new data, so that one rollout covers them all. With
   * `includesUnreached`, that also holds for the sources that the engine is about to reach.
   */
  async waitForSources({ ref: { namespace }, reads, cluster }: Consumer, includesUnreached: boolean): Promise<void> {
    if (reads.length === 0) return;
    const isReached = ({ kind, name }: ConfigurationRead): boolean =>
      this.getSource({ apiVersion: "v1", kind, name, namespace }) !== undefined;
    if (includesUnreached && !reads.every(isReached)) await this.#activity.waitUntilIdle();
    const isPending = (source: Source): boolean =>
      source.status === "pending" && source.ref.namespace === namespace && reads.some((read) => isReadOf(read, source));
    const deadline = performance.now() + PENDING_SOURCE_TIMEOUT_MS;
    while (this.#sources.list(cluster).some(isPending) && performance.now() < deadline) await sleep(POLL_INTERVAL_MS);
  }
}
