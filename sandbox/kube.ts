import type { Access } from "./access.ts";
import { ApiClient, ignoreStatusCodes, type Json, MERGE_PATCH_HEADERS } from "./api.ts";
import { waitUntil } from "./wait-until.ts";

/** `ConfigMap` or `Deployment` for a built-in kind; `example.com/v1/Widget` for any kind. */
export type Kind = string;

export interface WriteOptions {
  /** The field manager. Default: `sandbox`. */
  manager?: string;
  subresource?: string;
}

const BUILT_IN_API_VERSIONS = [
  "v1",
  ...["apps", "batch", "policy"].map((group) => `${group}/v1`),
  "autoscaling/v2",
  ...["networking", "rbac.authorization", "apiextensions", "admissionregistration", "apiregistration"]
    .concat("storage", "coordination", "discovery", "scheduling", "node", "certificates", "flowcontrol.apiserver")
    .map((group) => `${group}.k8s.io/v1`),
];

const getApiPrefix = (apiVersion: string): string => (apiVersion === "v1" ? "/api/v1" : `/apis/${apiVersion}`);
const getQualifiedKind = ({ apiVersion, kind }: Json): Kind => `${apiVersion}/${kind}`;

/** Reads and writes objects by kind and name, as an administrator whose requests are excluded from the audit log. */
export class KubeClient {
  readonly api: ApiClient;
  readonly namespace: string;
  readonly #access: Access;
  readonly #resources = new Map<string, Json[]>();

  constructor(access: Access, namespace = "default") {
    this.#access = access;
    this.api = new ApiClient(access);
    this.namespace = namespace;
  }

  /** Returns a client for the same cluster that uses `namespace`. */
  withNamespace(namespace: string): KubeClient {
    return new KubeClient(this.#access, namespace);
  }

  /** Returns the object. Throws if it does not exist. */
  async get(kind: Kind, name: string): Promise<Json> {
    return this.api.request("GET", await this.#buildPath(kind, name));
  }

  /** Returns the object, or `undefined` if it or its kind does not exist. */
  async find(kind: Kind, name: string): Promise<Json> {
    if (!(await this.#discover(kind))) return undefined;
    return this.get(kind, name).catch(ignoreStatusCodes(404));
  }

  /** Retries a 429, with which the API server rejects a list until it has filled the cache of a new kind. */
  async list(kind: Kind, labelSelector = ""): Promise<Json[]> {
    const path = `${await this.#buildPath(kind)}?${new URLSearchParams({ labelSelector })}`;
    const tryList = (): Promise<Json> => this.api.request("GET", path).catch(ignoreStatusCodes(429));
    return (await waitUntil(`the API server to list ${kind}`, tryList)).items;
  }

  /** Creates `object` with a POST. Waits until its kind is served, so it can be called right after creating the CRD. */
  async create(object: Json, { manager = "sandbox" }: WriteOptions = {}): Promise<Json> {
    const path = await this.#buildPath(getQualifiedKind(object), undefined, object.metadata.namespace);
    return this.api.request("POST", `${path}?fieldManager=${manager}`, object);
  }

  /** Writes `object` with a forced server-side apply. */
  async apply(object: Json, options: WriteOptions = {}): Promise<Json> {
    const path = await this.#buildPath(getQualifiedKind(object), object.metadata.name, object.metadata.namespace);
    const headers = { "content-type": "application/apply-patch+yaml" };
    return this.api.request("PATCH", `${withWriteOptions(path, options)}&force=true`, object, headers);
  }

  /** Sends `patch` as a JSON Patch if it is an array, and as a JSON merge patch otherwise. */
  async patch(kind: Kind, name: string, patch: Json, options: WriteOptions = {}): Promise<Json> {
    const headers = Array.isArray(patch) ? { "content-type": "application/json-patch+json" } : MERGE_PATCH_HEADERS;
    return this.api.request("PATCH", withWriteOptions(await this.#buildPath(kind, name), options), patch, headers);
  }

  patchStatus(kind: Kind, name: string, status: Json, options: WriteOptions = {}): Promise<Json> {
    return this.patch(kind, name, { status }, { ...options, subresource: "status" });
  }

  /** Deletes the object with background propagation and, unless `wait` is false, waits until it no longer exists. */
  async delete(kind: Kind, name: string, { wait = true } = {}): Promise<void> {
    await this.api.request("DELETE", await this.#buildPath(kind, name), { propagationPolicy: "Background" });
    if (wait) await waitUntil(`${kind} ${name} to be deleted`, async () => !(await this.find(kind, name)));
  }

  /** Waits until the object exists and satisfies `predicate`, and returns it. */
  waitFor(kind: Kind, name: string, predicate: (object: Json) => unknown = () => true): Promise<Json> {
    return waitUntil(`${kind} ${name} to satisfy ${predicate}`, async () => {
      const object = await this.find(kind, name);
      return object && predicate(object) && object;
    });
  }

  async #buildPath(kind: Kind, name?: string, namespace = this.namespace): Promise<string> {
    const { prefix, resource } = await waitUntil(`the API server to serve ${kind}`, () => this.#discover(kind), 30_000);
    const collection = `${prefix}${resource.namespaced ? `/namespaces/${namespace}` : ""}/${resource.name}`;
    return name === undefined ? collection : `${collection}/${encodeURIComponent(name)}`;
  }

  /** Runs discovery for one group version at a time, so that an unavailable aggregated API causes no error. */
  async #discover(kind: Kind): Promise<{ prefix: string; resource: Json } | undefined> {
    const slashIndex = kind.lastIndexOf("/");
    const isBuiltIn = slashIndex < 0;
    const isMatch = (resource: Json) => resource.kind === kind.slice(slashIndex + 1) && !resource.name.includes("/");
    for (const apiVersion of isBuiltIn ? BUILT_IN_API_VERSIONS : [kind.slice(0, slashIndex)]) {
      const prefix = getApiPrefix(apiVersion);
      const cachedResources = this.#resources.get(apiVersion);
      if (!cachedResources || (!isBuiltIn && !cachedResources.some(isMatch))) {
        this.#resources.set(
          apiVersion,
          (await this.api.request("GET", prefix).catch(ignoreStatusCodes(404)))?.resources ?? [],
        );
      }
      const resource = this.#resources.get(apiVersion)?.find(isMatch);
      if (resource) return { prefix, resource };
    }
    if (isBuiltIn) throw new Error(`${kind} is not a built-in kind. Write it as group/version/${kind}.`);
    return undefined;
  }
}

function withWriteOptions(path: string, { manager = "sandbox", subresource }: WriteOptions): string {
  return `${path}${subresource ? `/${subresource}` : ""}?fieldManager=${manager}`;
}
