import { getBuiltInKind } from "../kinds/built-in.ts";
import { getApiGroup, type KindRef } from "../kinds/object.ts";
import { asArray, asString, getField, type Json, type JsonObject } from "../util/json.ts";
import { getAt } from "../util/path.ts";
import type { ApiResource } from "./api-resources.ts";
import { buildApiVersionPath } from "./client.ts";
import { ApiError, isNotFound } from "./errors.ts";
import { createUnexpectedResponseError } from "./http/response.ts";

interface DiscoveredResource extends ApiResource {
  verbs: string[];
  subresourceKinds: string[];
}

/** Discovers the served kinds, with one request per API version. */
export abstract class DiscoveryClient {
  readonly #resourcesByApiVersion = new Map<string, DiscoveredResource[]>();
  readonly #inFlight = new Map<string, Promise<JsonObject>>();

  protected abstract getJson(path: string, retryOn5xx: boolean): Promise<JsonObject>;

  /**
   * Returns the API resource of `kind`, without a request for a built-in kind. Returns undefined only if the API server
   * confirms that it does not serve `kind`. That result is not cached, since a CRD may be created at any time.
   */
  async findResource({ apiVersion, kind }: KindRef): Promise<ApiResource | undefined> {
    const hasKind = (resource: ApiResource): boolean => resource.kind === kind;
    const cached = getBuiltInKind({ apiVersion, kind }) ?? this.#resourcesByApiVersion.get(apiVersion)?.find(hasKind);
    const found = cached ?? (await this.#fetchResources(apiVersion)).find(hasKind);
    return found && { apiVersion, kind, plural: found.plural, namespaced: found.namespaced };
  }

  /** Returns the API resource of `kind` in any served version, preferably its own. Always queries discovery. */
  async findServedVersion({ apiVersion, kind }: KindRef): Promise<ApiResource | undefined> {
    const group = getApiGroup(apiVersion);
    const versions = (await this.#fetchApiVersions(group === "")).filter((other) => getApiGroup(other) === group);
    if (!versions.includes(apiVersion)) this.#resourcesByApiVersion.delete(apiVersion);
    for (const version of new Set(versions.includes(apiVersion) ? [apiVersion, ...versions] : versions)) {
      const found = (await this.#fetchResources(version)).find((resource) => resource.kind === kind);
      if (found) return { apiVersion: version, kind, plural: found.plural, namespaced: found.namespaced };
    }
    return undefined;
  }

  /** Returns every served kind and version. Omits API groups whose discovery fails. */
  async listResources(): Promise<DiscoveredResource[]> {
    const versions = (await Promise.all([this.#fetchApiVersions(true), this.#fetchApiVersions(false)])).flat();
    const lists = versions.map((version) =>
      this.#fetchResources(version, false).catch((error: unknown) => {
        if (error instanceof ApiError) return [];
        throw error;
      }),
    );
    return (await Promise.all(lists)).flat();
  }

  async #fetchResources(apiVersion: string, retryOn5xx = true): Promise<DiscoveredResource[]> {
    let served: DiscoveredResource[] = [];
    try {
      const list = await this.#fetchDocument(buildApiVersionPath(apiVersion), "resources", retryOn5xx);
      served = parseResourceList(apiVersion, list);
    } catch (error) {
      if (!isNotFound(error)) throw error;
      // Gateways also return 404, so confirm that the API server responds. It lists a version shortly before and after
      // it serves it; in that case its own 404 is recognized by the body.
      const isListed = (await this.#fetchApiVersions(getApiGroup(apiVersion) === "")).includes(apiVersion);
      if (isListed && error.status.reason === "" && error.status.message !== "404 page not found") throw error;
    }
    this.#resourcesByApiVersion.set(apiVersion, served);
    return served;
  }

  /** Returns the API versions of the core group if `isCore`, else of all other groups, preferred versions first. */
  async #fetchApiVersions(isCore: boolean): Promise<string[]> {
    const document = isCore ? this.#fetchDocument("/api", "versions") : this.#fetchDocument("/apis", "groups");
    return parseApiVersions(await document);
  }

  /** Fetches `path`, sharing one request among concurrent callers. Throws if the response lacks `requiredKey`. */
  async #fetchDocument(path: string, requiredKey: string, retryOn5xx = true): Promise<JsonObject> {
    const document = await this.#inFlight.getOrInsertComputed(`${retryOn5xx} ${path}`, (id) =>
      this.getJson(path, retryOn5xx).finally(() => this.#inFlight.delete(id)),
    );
    if (getAt(document, requiredKey) === undefined) throw createUnexpectedResponseError(path);
    return document;
  }
}

/** Returns the API versions in `list`, the response to `/api` or `/apis`. */
export function parseApiVersions(list: Json): string[] {
  const grouped = asArray(getField(list, "groups"))
    .flatMap((group) => [getField(group, "preferredVersion"), ...asArray(getField(group, "versions"))])
    .map((version) => getField(version, "groupVersion"));
  const versions = [...asArray(getField(list, "versions")), ...grouped];
  return [...new Set(versions.filter((version) => typeof version === "string"))];
}

function parseResourceList(apiVersion: string, list: JsonObject): DiscoveredResource[] {
  const resources = asArray(list.resources).map((resource) => ({
    apiVersion,
    kind: asString(getField(resource, "kind")) ?? "",
    plural: asString(getField(resource, "name")) ?? "",
    namespaced: getField(resource, "namespaced") === true,
    verbs: asArray(getField(resource, "verbs")).map(String),
  }));
  const getSubresourceKinds = (parent: string): string[] =>
    resources.filter(({ plural }) => plural.startsWith(`${parent}/`)).map(({ kind }) => kind);
  return resources
    .filter(({ plural }) => !plural.includes("/"))
    .map((resource) => ({ ...resource, subresourceKinds: getSubresourceKinds(resource.plural) }));
}
