import { hash } from "node:crypto";
import { getUid, type ObjectRef } from "../kinds/object.ts";
import { memoizeAsync, raceAbortSignal } from "../util/async.ts";
import { asNumber, asObject, asString, isObject, type JsonObject } from "../util/json.ts";
import type { ApiResource } from "./api-resources.ts";
import {
  type AccessSettings,
  type ApiRequest,
  type ApiResponse,
  buildApiVersionPath,
  buildResourcePath,
  KubeClient,
  type ListOptions,
} from "./client.ts";
import { DiscoveryClient } from "./discovery.ts";
import { ApiError, hasReason, isNotFound, NoKubeconfigError } from "./errors.ts";
import { asStatus, createUnexpectedResponseError, parseObject } from "./http/response.ts";
import type { User } from "./kubeconfig/entries.ts";

/** The server-side timeout of a watch, so that none outlives a disconnected client. */
const WATCH_TIMEOUT_SECONDS = "600";
const EVENT_TYPES = ["ADDED", "MODIFIED", "DELETED", "BOOKMARK"] as const;

const importSelect = () => import("./kubeconfig/select.ts");
const importEntries = () => import("./kubeconfig/entries.ts");

interface WatchTarget extends Pick<ListOptions, "namespace" | "labelSelector" | "fieldSelector"> {
  resource: ApiResource;
}

/** Identifies a cluster. It is stored in the state, so it contains no secret. */
export interface ClusterIdentity {
  server: string;
  /** The SHA-256 hash of the CA certificate, if the kubeconfig has one. */
  ca?: string;
  /** The UID of the `kube-system` Namespace, if RBAC allows reading it. */
  uid?: string;
}

/**
 * Access to one cluster as one user. The kubeconfig is read, and credentials are fetched, on first use. Methods throw
 * `ApiError` for an HTTP error status, `ClusterUnreachableError` if no server responds, `ClusterNotFoundError` if the
 * kubeconfig lacks the cluster, and a plain `ProviderError` for an invalid configuration or credential.
 */
class ApiCluster extends DiscoveryClient {
  readonly client = new KubeClient((request) => this.request(request));
  readonly #settings: AccessSettings;
  readonly #getSelection = memoizeAsync(async () => (await importSelect()).selectContext(this.#settings));
  readonly #getEndpoint = memoizeAsync(async () =>
    (await importEntries()).readEndpoint((await this.#getSelection()).cluster),
  );
  readonly #getUser = memoizeAsync(async (): Promise<User> => {
    const [{ user }, { server }] = await Promise.all([this.#getSelection(), this.#getEndpoint()]);
    // As in client-go, no credential is sent without TLS.
    return user && server.startsWith("https:") ? (await importEntries()).readUser(user) : {};
  });
  readonly #getHttpClient = memoizeAsync(async () => {
    const { HttpClient } = await import("./http/http-client.ts");
    return new HttpClient(await this.#getEndpoint(), await this.#getUser(), this.#settings);
  });
  readonly #openApiLoaders = new Map<string, () => Promise<JsonObject | undefined>>();

  constructor(settings: AccessSettings) {
    super();
    this.#settings = settings;
  }

  protected async getJson(path: string, retryOn5xx = true): Promise<JsonObject> {
    return parseObject((await this.request({ method: "GET", path, retryOn5xx })).text, path);
  }

  /** Returns the context's namespace, or undefined if there is no kubeconfig at all. Sends no request. */
  async getContextNamespace(): Promise<string | undefined> {
    try {
      return (await this.#getSelection()).namespace ?? "default";
    } catch (error) {
      if (error instanceof NoKubeconfigError) return undefined;
      throw error;
    }
  }

  /** Sends a raw request, and retries it after a connection reset, a 429 or a 5xx if that is safe. */
  async request(request: ApiRequest): Promise<ApiResponse> {
    return (await this.#getHttpClient()).request(request);
  }

  /**
   * Reads an object. Returns undefined only if the API server confirms that the object or its kind does not exist. If
   * `ref.apiVersion` is no longer served, returns the object in a served version.
   */
  async get(ref: ObjectRef, signal?: AbortSignal): Promise<JsonObject | undefined> {
    const resource = await raceAbortSignal(this.findResource(ref), signal);
    try {
      if (resource) return await this.#getObject(resource, ref, signal);
    } catch (error) {
      if (!isNotFound(error)) throw error;
    }
    // The 404 is not about the object: its version is not served, or a gateway responded. Discovery shows which.
    const served = await raceAbortSignal(this.findServedVersion(ref), signal);
    return served && this.#getObject(served, ref, signal);
  }

  async #getObject(resource: ApiResource, ref: ObjectRef, signal?: AbortSignal): Promise<JsonObject | undefined> {
    try {
      const object = await this.client.get(resource, ref, { signal });
      if (isObject(object.metadata)) return object;
      throw createUnexpectedResponseError(buildResourcePath(resource, ref.namespace, ref.name));
    } catch (error) {
      if (!hasReason(error, "NotFound")) throw error;
      const { details, message } = error.status;
      if (details?.name === ref.name || message.includes(`"${ref.name}" not found`)) return undefined;
      throw error;
    }
  }

  /**
   * Runs one watch request from `resourceVersion`, with bookmarks. Resolves when the server or a network error ends it.
   * Rejects with an `ApiError` (410 if `resourceVersion` has expired), or with the reason of `signal`.
   */
  async watch(
    { resource, namespace, labelSelector, fieldSelector }: WatchTarget,
    resourceVersion: string,
    onEvent: (type: (typeof EVENT_TYPES)[number], object: JsonObject) => void,
    signal: AbortSignal,
  ): Promise<void> {
    const path = buildResourcePath(resource, namespace);
    const options = { watch: "true", allowWatchBookmarks: "true", timeoutSeconds: WATCH_TIMEOUT_SECONDS };
    const query = { ...options, resourceVersion, labelSelector, fieldSelector };
    for await (const line of (await this.#getHttpClient()).streamLines({ method: "GET", path, query, signal })) {
      signal.throwIfAborted();
      if (line.trim() === "") continue;
      const event = parseObject(line, path);
      const object = asObject(event.object);
      if (event.type === "ERROR") throw new ApiError(asNumber(object.code) ?? 500, asStatus(object));
      const type = EVENT_TYPES.find((eventType) => eventType === event.type);
      if (!type) throw createUnexpectedResponseError(path);
      onEvent(type, object);
    }
  }

  /** Returns the server's `gitVersion`, such as `v1.34.3`. The result is cached. */
  readonly getServerVersion = memoizeAsync(async () => {
    const version = asString((await this.getJson("/version")).gitVersion);
    if (version) return version;
    throw createUnexpectedResponseError("/version");
  });

  /** Returns the OpenAPI v3 document of `apiVersion`, if the server publishes one. `fresh` bypasses the cache. */
  getOpenApiDocument(apiVersion: string, { fresh = false } = {}): Promise<JsonObject | undefined> {
    if (fresh) this.#openApiLoaders.delete(apiVersion);
    const createLoader = () => memoizeAsync(() => this.#fetchOpenApi(apiVersion));
    return this.#openApiLoaders.getOrInsertComputed(apiVersion, createLoader)();
  }

  async #fetchOpenApi(apiVersion: string): Promise<JsonObject | undefined> {
    return this.getJson(`/openapi/v3${buildApiVersionPath(apiVersion)}`).catch((error: unknown) => {
      if (isNotFound(error)) return undefined;
      throw error;
    });
  }

  /** Returns the identity without its `uid`. Sends no request. */
  async getAddress(): Promise<ClusterIdentity> {
    const { server, ca } = await this.#getEndpoint();
    // Line endings and wrapping differ between copies of one certificate.
    return ca ? { server, ca: hash("sha256", ca.replace(/\s/g, "")) } : { server };
  }

  /** Returns the identity with its `uid`. The result is cached. */
  readonly getIdentity = memoizeAsync(async (): Promise<ClusterIdentity> => {
    const kubeSystem = await this.get({ apiVersion: "v1", kind: "Namespace", name: "kube-system" }).catch((error) => {
      if (error instanceof ApiError && error.statusCode === 403) return undefined;
      throw error;
    });
    const uid = kubeSystem && getUid(kubeSystem);
    return { ...(await this.getAddress()), ...(uid && { uid }) };
  });

  /** Returns a self-contained kubeconfig for a subprocess, for the same cluster and user. It contains credentials. */
  async exportKubeconfig(): Promise<string> {
    const { exportKubeconfig } = await importEntries();
    const user = await this.#getUser();
    // The subprocess gets no refresh token, since it would save a rotated one in this temporary kubeconfig.
    const { token } = user.oidc ? await (await import("./oidc/id-token.ts")).getIdToken(user.oidc) : user;
    return exportKubeconfig(await this.#getEndpoint(), { ...user, token }, (await this.#getSelection()).namespace);
  }
}

export type { AccessSettings, ApiResource };
/** Raw requests are internal: other directories use `client`. */
export type Cluster = Omit<ApiCluster, "request">;

/** Returns the cluster that `settings` select. No file is read, and no large module loaded, until a method is called. */
export function openCluster(settings: AccessSettings): Cluster {
  return new ApiCluster(settings);
}

/**
 * Compares two cluster identities. Only UIDs prove them different, since addresses change and CAs are rotated. Without
 * both UIDs, the same CA and URL path mean the same cluster: multi-cluster gateways route by path.
 */
export function compareClusters(a: ClusterIdentity, b: ClusterIdentity): "same" | "different" | "unsure" {
  if (a.uid && b.uid) return a.uid === b.uid ? "same" : "different";
  if (a.ca !== b.ca) return "unsure";
  // Public CAs sign certificates for any cluster, so without a private CA the whole URL must match.
  const getLocation = ({ server }: ClusterIdentity): string => (a.ca ? server.replace(/^\w+:\/\/[^/]*/, "") : server);
  return getLocation(a) === getLocation(b) ? "same" : "unsure";
}

/** Formats an identity for messages, as in `https://10.0.0.1:6443 (kube-system UID 7f3c…, CA 9a41c07e)`. */
export function formatCluster({ server, ca, uid }: ClusterIdentity): string {
  const details = [uid && `kube-system UID ${uid}`, ca && `CA ${ca.slice(0, 8)}`].filter(Boolean);
  return details.length > 0 ? `${server} (${details.join(", ")})` : server;
}
