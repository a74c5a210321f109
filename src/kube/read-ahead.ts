import { getSliceServiceName } from "../kinds/endpoint-slices.ts";
import { CRD_GROUP_KIND, getGroupKind, getObjectRef, type ObjectRef } from "../kinds/object.ts";
import type { JsonObject } from "../util/json.ts";
import type { Cluster } from "./cluster.ts";

/** A collection is listed after this many single reads, and again each time that count has quadrupled. */
const INITIAL_LIST_THRESHOLD = 8;
/** Limits a list's size per single read so far, since the namespace may have many objects outside the stack. */
const MAX_ITEMS_PER_READ = 16;
const MAX_LIST_BYTES = 16 * 2 ** 20;
const LIST_TTL_MS = 10_000;
/** A list would fetch Secrets that are outside the stack, and CRDs are large. */
const EXCLUDED_KINDS = ["Secret", CRD_GROUP_KIND];

/** The objects of one kind in one namespace. */
interface Collection {
  readCount: number;
  listThreshold: number;
  /** The result of the last list request, by object name. */
  cachedList?: Promise<Map<string, JsonObject>> | undefined;
}

interface Listing {
  items: JsonObject[];
  isComplete: boolean;
}

/** Converts a list to cache entries, keyed by the name under which they are taken. */
type Indexer = (listing: Listing) => Map<string, JsonObject>;

/** Replaces many GET requests of a refresh with one list request. */
export class ReadAhead {
  readonly #cluster: Cluster;
  readonly #collections = new Map<string, Collection>();
  #isDisabled = false;

  constructor(cluster: Cluster) {
    this.#cluster = cluster;
  }

  /**
   * Removes the object `ref` from the cached list and returns it. On a cache miss, returns undefined: the object may
   * still exist, and the caller must read it.
   */
  takeObject(ref: ObjectRef, signal: AbortSignal): Promise<JsonObject | undefined> {
    return this.#takeEntry(ref, indexByName, signal);
  }

  /** Like `takeObject`, but returns a `List` of the EndpointSlices of the Service that `ref` names. */
  takeEndpointSlices(ref: ObjectRef, signal: AbortSignal): Promise<JsonObject | undefined> {
    return this.#takeEntry(ref, indexByServiceName, signal);
  }

  async #takeEntry(ref: ObjectRef, indexer: Indexer, signal: AbortSignal): Promise<JsonObject | undefined> {
    if (this.#isDisabled || EXCLUDED_KINDS.includes(getGroupKind(ref))) return undefined;
    const key = `${ref.apiVersion} ${ref.kind} ${ref.namespace} ${indexer === indexByName}`;
    const collection = this.#collections.getOrInsert(key, { readCount: 0, listThreshold: INITIAL_LIST_THRESHOLD });

    const { cachedList } = collection;
    const objects = cachedList && (await cachedList);
    const object = objects?.get(ref.name);
    if (objects?.delete(ref.name)) return object;
    if (collection.cachedList === cachedList) {
      if (++collection.readCount < collection.listThreshold) return undefined;
      this.#refreshList(collection, ref, indexer, signal);
    }
    return this.#takeEntry(ref, indexer, signal);
  }

  /** Disables the cache. Call it before any write, which would make the lists stale. */
  disable(): void {
    this.#isDisabled = true;
    this.#collections.clear();
  }

  #refreshList(collection: Collection, ref: ObjectRef, indexer: Indexer, signal: AbortSignal): void {
    // If the list fails, the single reads that follow either succeed or report the error.
    const cachedList = this.#listObjects(ref, collection.readCount * MAX_ITEMS_PER_READ, signal).then(
      indexer,
      () => new Map(),
    );
    collection.cachedList = cachedList;
    collection.listThreshold *= 4;
    setTimeout(() => {
      if (collection.cachedList === cachedList) collection.cachedList = undefined;
    }, LIST_TTL_MS).unref();
  }

  async #listObjects(ref: ObjectRef, limit: number, signal: AbortSignal): Promise<Listing> {
    const { namespace } = ref;
    const resource = await this.#cluster.findResource(ref);
    // Without a namespace, the list would span all namespaces, and names would not be unique.
    if (!resource || (resource.namespaced && !namespace)) return { items: [], isComplete: false };
    const options = { namespace, limit, maxBytes: MAX_LIST_BYTES, retryOn5xx: false, signal };
    const { items, continueToken } = await this.#cluster.client.list(resource, options);
    return { items, isComplete: continueToken === undefined };
  }
}

function indexByName({ items }: Listing): Map<string, JsonObject> {
  return new Map(items.map((object) => [getObjectRef(object).name, object]));
}

function indexByServiceName({ items, isComplete }: Listing): Map<string, JsonObject> {
  // An incomplete list may lack some slices of any Service.
  const groups = Map.groupBy(isComplete ? items : [], (slice) => getSliceServiceName(slice) ?? "");
  return new Map(groups.entries().map(([name, slices]) => [name, { kind: "List", items: slices }]));
}
