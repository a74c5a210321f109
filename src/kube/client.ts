import type { ObjectRef } from "../kinds/object.ts";
import { asArray, asObject, asString, type JsonObject } from "../util/json.ts";
import { getAt } from "../util/path.ts";
import { ProviderError } from "../util/provider-error.ts";
import { type ApiResource, PODS } from "./api-resources.ts";
import { parseObject } from "./http/response.ts";

// A server that does not support the first media type falls back to plain JSON.
const ACCEPT_METADATA_ONLY = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json";
const ACCEPT_AGGREGATED = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList,application/json";

/** The provider settings that select a cluster and configure the client. */
export interface AccessSettings {
  /** A path, a list of paths, or the content. Default: the ambient configuration. */
  kubeconfig?: string | undefined;
  context?: string | undefined;
  cluster?: string | undefined;
  qps?: number | undefined;
  burst?: number | undefined;
  timeoutSeconds?: number | undefined;
}

export interface ApiRequest extends RequestOptions {
  method: "GET" | "POST" | "PUT" | "PATCH" | "DELETE";
  /** Relative to the server's URL, and already escaped: see `buildResourcePath`. */
  path: string;
  query?: Record<string, string | undefined> | undefined;
  /** Sent as JSON. */
  body?: unknown;
  /** Default: `application/json`. */
  contentType?: string | undefined;
  accept?: string | undefined;
}

export interface ApiResponse {
  status: number;
  text: string;
  /** The messages of the response's `Warning` headers. */
  warnings: string[];
  /** Whether an earlier attempt, whose response was lost, may have reached the server. */
  repeated: boolean;
}

/** `namespace` is ignored for a cluster-scoped resource. An `ObjectRef` is assignable to this type. */
type NameRef = Pick<ObjectRef, "namespace" | "name">;

interface RequestOptions {
  /** If false, a 5xx response is thrown at once. Default: true. */
  retryOn5xx?: boolean | undefined;
  /** A larger response is an error. Default: 256 MiB. */
  maxBytes?: number | undefined;
  signal?: AbortSignal | undefined;
}

export interface ListOptions extends RequestOptions {
  /** Default: all namespaces. */
  namespace?: string | undefined;
  labelSelector?: string | undefined;
  fieldSelector?: string | undefined;
  /** The page size. Default: unlimited. */
  limit?: number | undefined;
  /** The `continueToken` of the previous page. */
  continueToken?: string | undefined;
  /** Requests only the `metadata` of each object. */
  metadataOnly?: boolean | undefined;
}

interface ListPage {
  /** Each has the `apiVersion` and `kind` of the listed resource, which the API server omits for built-in kinds. */
  items: JsonObject[];
  resourceVersion: string | undefined;
  /** Undefined on the last page. */
  continueToken: string | undefined;
}

export interface WriteOptions extends RequestOptions {
  fieldManager?: string | undefined;
  fieldValidation?: "Strict" | "Warn" | undefined;
  dryRun?: boolean | undefined;
}

interface ApplyOptions extends WriteOptions {
  fieldManager: string;
  /** Takes ownership of conflicting fields. */
  force?: boolean | undefined;
}

export interface WriteResult {
  object: JsonObject;
  /** The messages of the response's `Warning` headers. */
  warnings: string[];
}

interface DeleteOptions extends RequestOptions {
  /** A `uid`, a `resourceVersion` or both. The API server returns 409 Conflict if one does not match. */
  preconditions?: JsonObject | undefined;
  /** `Foreground`, `Background` or `Orphan`. */
  propagationPolicy?: string | undefined;
}

interface PodLogOptions extends RequestOptions {
  container: string;
  /** Reads the log of the container's previous instance. */
  previous: boolean;
  tailLines: number;
  limitBytes: number;
}

/** A typed Kubernetes client. Each method sends one request, and throws `ApiError` for any error status, even 404. */
export class KubeClient {
  readonly #send: (request: ApiRequest) => Promise<ApiResponse>;

  constructor(send: (request: ApiRequest) => Promise<ApiResponse>) {
    this.#send = send;
  }

  /** Reads one object. Use `Cluster.get` to distinguish a deleted object from other causes of a 404. */
  async get(resource: ApiResource, ref: NameRef, options: RequestOptions = {}): Promise<JsonObject> {
    return this.#requestObject({
      ...options,
      method: "GET",
      path: buildResourcePath(resource, ref.namespace, ref.name),
    });
  }

  /** Returns one page of the objects of `resource`. */
  async list(resource: ApiResource, options: ListOptions = {}): Promise<ListPage> {
    const { apiVersion, kind } = resource;
    const { namespace, labelSelector, fieldSelector, limit, continueToken, metadataOnly } = options;
    const path = buildResourcePath(resource, namespace);
    const query = { labelSelector, fieldSelector, limit: limit?.toString(), continue: continueToken };
    const accept = metadataOnly ? ACCEPT_METADATA_ONLY : undefined;
    const list = await this.#requestObject({ ...options, method: "GET", path, query, accept });
    return {
      items: asArray(list.items).map((item) => ({ ...asObject(item), apiVersion, kind })),
      resourceVersion: asString(getAt(list, "metadata", "resourceVersion")),
      continueToken: asString(getAt(list, "metadata", "continue")) || undefined,
    };
  }

  /** Creates `body` in `namespace`, with POST. */
  async create(
    resource: ApiResource,
    namespace: string | undefined,
    body: JsonObject,
    options?: WriteOptions,
  ): Promise<WriteResult> {
    return this.#write({ method: "POST", path: buildResourcePath(resource, namespace), body }, options);
  }

  /** Replaces an object with `body`, with PUT. */
  async update(resource: ApiResource, ref: NameRef, body: JsonObject, options?: WriteOptions): Promise<WriteResult> {
    return this.#write({ method: "PUT", path: buildResourcePath(resource, ref.namespace, ref.name), body }, options);
  }

  /** Sends `body` as a server-side apply. A `uid` or `resourceVersion` in its metadata is a precondition. */
  async apply(resource: ApiResource, ref: NameRef, body: JsonObject, options: ApplyOptions): Promise<WriteResult> {
    const path = buildResourcePath(resource, ref.namespace, ref.name);
    const query = { force: options.force ? "true" : undefined };
    return this.#write({ method: "PATCH", path, query, contentType: "application/apply-patch+yaml", body }, options);
  }

  /** Sends `body` as a JSON merge patch (RFC 7386). A `uid` or `resourceVersion` in its metadata is a precondition. */
  async mergePatch(
    resource: ApiResource,
    ref: NameRef,
    body: JsonObject,
    options?: WriteOptions,
  ): Promise<WriteResult> {
    const path = buildResourcePath(resource, ref.namespace, ref.name);
    return this.#write({ method: "PATCH", path, contentType: "application/merge-patch+json", body }, options);
  }

  /** Requests an object's deletion. Returns the object or, for some kinds if it was deleted at once, a `Status`. */
  async delete(resource: ApiResource, { namespace, name }: NameRef, options: DeleteOptions = {}): Promise<JsonObject> {
    const { preconditions, propagationPolicy } = options;
    const body = preconditions || propagationPolicy ? { preconditions, propagationPolicy } : undefined;
    return this.#requestObject({
      ...options,
      method: "DELETE",
      path: buildResourcePath(resource, namespace, name),
      body,
    });
  }

  /** Returns the last `tailLines` lines of a container's log, truncated after `limitBytes`. */
  async getPodLog({ namespace, name }: NameRef, options: PodLogOptions): Promise<string> {
    const { container, previous, tailLines, limitBytes } = options;
    const query = { container, previous: `${previous}`, tailLines: `${tailLines}`, limitBytes: `${limitBytes}` };
    const path = `${buildResourcePath(PODS, namespace, name)}/log`;
    return (await this.#send({ ...options, method: "GET", path, query })).text;
  }

  /**
   * Returns the discovery document of the core group (`/api`) or of all other groups (`/apis`). With `aggregated`,
   * Kubernetes 1.30 and later return an `APIGroupDiscoveryList`, which includes the resources.
   */
  getDiscovery(path: "/api" | "/apis", options: RequestOptions & { aggregated?: boolean } = {}): Promise<JsonObject> {
    const accept = options.aggregated ? ACCEPT_AGGREGATED : undefined;
    return this.#requestObject({ ...options, method: "GET", path, accept });
  }

  async #write(request: ApiRequest, options: WriteOptions = {}): Promise<WriteResult> {
    const { fieldManager, fieldValidation, dryRun } = options;
    const query = { fieldManager, fieldValidation, dryRun: dryRun ? "All" : undefined, ...request.query };
    const { text, warnings } = await this.#send({ ...options, ...request, query });
    return { object: parseObject(text, request.path), warnings };
  }

  async #requestObject(request: ApiRequest): Promise<JsonObject> {
    return parseObject((await this.#send(request)).text, request.path);
  }
}

/** Returns the path of an API version, such as `/api/v1` or `/apis/apps/v1`. */
export function buildApiVersionPath(apiVersion: string): string {
  const path = apiVersion.split("/").map(encodePathSegment).join("/");
  return apiVersion.includes("/") ? `/apis/${path}` : `/api/${path}`;
}

/** Returns the path of a collection or, with `name`, of one object. */
export function buildResourcePath(resource: ApiResource, namespace?: string, name?: string): string {
  const scope = resource.namespaced && namespace ? `/namespaces/${encodePathSegment(namespace)}` : "";
  const collectionPath = `${buildApiVersionPath(resource.apiVersion)}${scope}/${resource.plural}`;
  return name === undefined ? collectionPath : `${collectionPath}/${encodePathSegment(name)}`;
}

/** Escapes a path segment. Throws for a value that servers or proxies would resolve to another path even if escaped. */
function encodePathSegment(value: string): string {
  if (!["", ".", ".."].includes(value) && !/[/%]/.test(value)) return encodeURIComponent(value);
  const hint = 'A name may not be empty, "." or "..", nor contain "/" or "%".';
  throw new ProviderError(`${JSON.stringify(value)} is not a valid Kubernetes name.`, { code: "InvalidInput", hint });
}
