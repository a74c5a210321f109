// Adjusts V8's flags to the workload. With one fixed semi-space flag instead, 300 objects need 15% more memory.
import { RELEASE_TYPE } from "../kinds/object.ts";
import type { Method, Methods } from "../pulumi/server.ts";
import { parseUrn } from "../util/urn.ts";

/** Saves V8's code cache, unless it already covers all of `requestTypes`. */
export type SaveCodeCache = (requestTypes: ReadonlySet<string>) => void;

/** A later V8 may lack these flags, and would print a warning in the user's terminal. */
export const MAX_TUNED_NODE_VERSION = 26;
/** A larger semi-space costs up to 40 MiB and saves no time. For small requests, nor do the optimizing compilers. */
export const LOW_MEMORY_FLAGS = "--semi-space-growth-factor=1 --no-turbofan --no-maglev";
export const OPTIMIZING_FLAGS = "--semi-space-growth-factor=1 --turbofan --maglev";

const LIGHT_METHODS = new Set(["Check", "Diff", "Create", "Read", "Update", "Delete"]);
const RENDERING_METHODS = new Set(["Construct", "Invoke"]);
const LARGE_REQUEST_BYTES = 32 * 1024;
/** A shorter run ends before the heap grows, and a flag change would make Node recompile its built-in modules. */
const MAX_SHORT_RUN_REQUESTS = 20;
/** The requests for a chart are small whatever its size. One that takes longer may receive megabytes from Helm. */
const MAX_SHORT_RENDER_MS = 250;
/** In a longer run, the optimizing compilers save more time than they cost. */
const MIN_LONG_RUN_REQUESTS = 1000;

export class V8FlagManager {
  /** Each method that has completed, alone and with each resource type. */
  readonly #requestTypes = new Set(["start"]);
  readonly #heavyRequests = new Set<Uint8Array>();
  readonly #saveCodeCache: SaveCodeCache;
  /** Undefined while V8 has its default flags. */
  #flags: string | undefined;
  #requestCount = 0;

  constructor(saveCodeCache: SaveCodeCache) {
    this.#saveCodeCache = saveCodeCache;
  }

  /** Returns `methods`, with each unary one instrumented to update the flags. */
  instrumentMethods(methods: Methods): Methods {
    const entries = Object.entries(methods);
    return Object.fromEntries(
      entries.map(([name, method]) => [name, "streamed" in method ? method : this.#instrumentMethod(name, method)]),
    );
  }

  /** Does nothing after a flag change, because the next process would reject that cache. */
  saveCodeCache(): void {
    if (!this.#flags) this.#saveCodeCache(this.#requestTypes);
  }

  #instrumentMethod(name: string, method: Method): Method {
    return async (request, createCall) => {
      const requestTypes = [name];
      let renderTimer: NodeJS.Timeout | undefined;
      const isLarge = request.length > LARGE_REQUEST_BYTES;
      if (isLarge || !LIGHT_METHODS.has(name)) this.#heavyRequests.add(request);
      if (++this.#requestCount > MAX_SHORT_RUN_REQUESTS || isLarge || this.#flags) this.#updateFlags();
      try {
        return await method(request, (urn) => {
          const { type } = parseUrn(urn);
          requestTypes.push(`${name} ${type}`);
          if (type === RELEASE_TYPE) this.#heavyRequests.add(request);
          if (type === RELEASE_TYPE || RENDERING_METHODS.has(name)) {
            renderTimer ??= setTimeout(() => this.#updateFlags(), MAX_SHORT_RENDER_MS);
          }
          if (this.#flags) this.#updateFlags();
          return createCall(urn);
        });
      } finally {
        clearTimeout(renderTimer);
        this.#heavyRequests.delete(request);
        for (const type of requestTypes) this.#requestTypes.add(type);
      }
    };
  }

  #updateFlags(): void {
    const shouldOptimize = this.#heavyRequests.size > 0 || this.#requestCount > MIN_LONG_RUN_REQUESTS;
    const flags = shouldOptimize ? OPTIMIZING_FLAGS : LOW_MEMORY_FLAGS;
    if (flags === this.#flags || Number.parseInt(process.versions.node, 10) > MAX_TUNED_NODE_VERSION) return;
    this.saveCodeCache();
    process.getBuiltinModule("node:v8").setFlagsFromString(flags);
    this.#flags = flags;
  }
}
