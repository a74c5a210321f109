import { getBuiltInKind } from "../kinds/built-in.ts";
import { getApiGroup, getGroupKind, type KindRef } from "../kinds/object.ts";
import type { ApiResource, Cluster } from "../kube/cluster.ts";
import { getBuiltInSchema } from "../schema/built-in.ts";
import { getCrdGroupKind, getCrdSchema, getOpenApiSchema } from "../schema/open-api-schema.ts";
import type { Schema } from "../schema/schema.ts";
import { asArray, asString, getField, type Json, type JsonObject } from "../util/json.ts";
import { getAt } from "../util/path.ts";
import { ignoreProviderError } from "../util/provider-error.ts";
import { ReleasedValues } from "./released-values.ts";

/**
 * - `expected`: a chart or manifest contains the CRD. The installed one, if any, takes precedence.
 * - `declared`: the program declares it as it is deployed.
 * - `pending`: this run is going to create or change it.
 */
type CrdStatus = "expected" | "declared" | "pending";

interface RegisteredCrd {
  scope: Json | undefined;
  /** Returns the CRD with its schemas. A chart's CRDs are parsed only if those are needed. */
  load(): JsonObject;
  status: CrdStatus;
}

export interface KindSchema {
  schema: Schema;
  /** Set if the API server does not have this CRD yet, so that no dry run is possible. */
  pendingCrd?: JsonObject;
}

/** How long the API server may keep using a CRD's previous schema. */
const SCHEMA_PROPAGATION_MS = 5000;
const DEFAULT_REPLICAS_PATH = "spec.replicas";

/** Looks up the scope and schema of kinds: in the built-in tables, in this run's CRDs, and last on the API server. */
export class SchemaRegistry {
  /** A preview has planned a write that may allow what admission forbids now. */
  hasPendingAdmissionChange = false;
  readonly releasedValues: ReleasedValues = new ReleasedValues();
  readonly #cluster: Cluster;
  readonly #isOffline: boolean;
  readonly #crds = new Map<string, RegisteredCrd>();
  readonly #writeTimes = new Map<string, number>();
  readonly #serverSchemas = new Map<string, Schema>();

  /** With `isOffline`, for render mode, the cluster supplies no schema and its errors are ignored. */
  constructor(cluster: Cluster, isOffline: boolean) {
    this.#cluster = cluster;
    this.#isOffline = isOffline;
  }

  registerCrd(crd: JsonObject, status: CrdStatus, load = (): JsonObject => crd): void {
    const key = getCrdGroupKind(crd);
    const known = this.#crds.get(key)?.status ?? "expected";
    if (status === "expected" && known !== "expected") return;
    this.#crds.set(key, { scope: getAt(crd, "spec", "scope"), load, status });
  }

  registerWrittenCrd(crd: JsonObject): void {
    this.registerCrd(crd, "declared");
    this.#writeTimes.set(getCrdGroupKind(crd), Date.now());
  }

  isPending(kind: KindRef): boolean {
    return this.#crds.get(getGroupKind(kind))?.status === "pending";
  }

  wasRecentlyUpdated(kind: KindRef): boolean {
    return Date.now() - (this.#writeTimes.get(getGroupKind(kind)) ?? 0) < SCHEMA_PROPAGATION_MS;
  }

  /** Returns the scope of `kind` if it is known without a request. */
  isNamespacedCached(kind: KindRef): boolean | undefined {
    const scope = this.#crds.get(getGroupKind(kind))?.scope;
    return (
      getBuiltInKind(kind)?.namespaced ?? (scope === "Namespaced" ? true : scope === "Cluster" ? false : undefined)
    );
  }

  async isNamespaced(kind: KindRef): Promise<boolean | undefined> {
    const known = this.isNamespacedCached(kind);
    if (known !== undefined) return known;
    const served = this.#cluster.findResource(kind);
    return (await (this.#isOffline ? served.catch(ignoreProviderError) : served))?.namespaced;
  }

  /** Returns the schema of `kind` if it is known without a request. */
  async getCachedSchema(kind: KindRef): Promise<Schema | undefined> {
    return (
      (await getBuiltInSchema(kind)) ?? this.#getDeclaredSchema(kind) ?? this.#serverSchemas.get(getCacheKey(kind))
    );
  }

  /** Returns the schema of `kind`. Makes a request only for a kind that is neither built in nor declared. */
  async getSchema(kind: KindRef): Promise<KindSchema | undefined> {
    const crd = this.#crds.get(getGroupKind(kind));
    if (crd?.status !== "pending") {
      const schema = (await this.getCachedSchema(kind)) ?? (await this.fetchServerSchema(kind));
      if (schema) return { schema };
    }
    const schema = crd && getCrdSchema(crd.load(), getVersion(kind));
    return schema && { schema, pendingCrd: crd.load() };
  }

  /** Returns the API server's current schema of `kind`, or `undefined` if it is unavailable. */
  async fetchServerSchema(kind: KindRef): Promise<Schema | undefined> {
    if (this.#isOffline) return undefined;
    const schema = await this.#fetchSchema(kind).catch(ignoreProviderError);
    if (schema) this.#serverSchemas.set(getCacheKey(kind), schema);
    return schema;
  }

  /** Returns the formatted path of the field that the scale subresource of `kind` sets, if it has one. */
  async getReplicasPath(kind: KindRef): Promise<string | undefined> {
    if (getBuiltInKind(kind)) return DEFAULT_REPLICAS_PATH;
    const resource = await this.#cluster.findResource(kind).catch(ignoreProviderError);
    const crd = resource && (await fetchInstalledCrd(this.#cluster, resource));
    // RBAC may deny `get` on the CRD, and an aggregated API has none.
    if (!crd) return DEFAULT_REPLICAS_PATH;
    const version = asArray(getAt(crd, "spec", "versions")).find(
      (entry) => getField(entry, "name") === getVersion(kind),
    );
    return asString(getAt(version, "subresources", "scale", "specReplicasPath"))?.slice(1);
  }

  async #fetchSchema(kind: KindRef): Promise<Schema | undefined> {
    const isCustom = !getBuiltInKind(kind);
    if (isCustom) {
      const resource = await this.#cluster.findResource(kind);
      if (!resource) return undefined;
      // The CRD is smaller than its group's OpenAPI document and is never stale.
      const crd = await fetchInstalledCrd(this.#cluster, resource);
      if (crd) return getCrdSchema(crd, getVersion(kind));
    }
    const document = await this.#cluster.getOpenApiDocument(kind.apiVersion, { fresh: isCustom });
    return document && getOpenApiSchema(document, kind);
  }

  #getDeclaredSchema(kind: KindRef): Schema | undefined {
    const crd = this.#crds.get(getGroupKind(kind));
    return crd && crd.status !== "expected" ? getCrdSchema(crd.load(), getVersion(kind)) : undefined;
  }
}

/** Returns the CRD of a resource, or `undefined` if there is none or RBAC denies reading it. */
export function fetchInstalledCrd(
  cluster: Cluster,
  { plural, apiVersion }: ApiResource,
): Promise<JsonObject | undefined> {
  const name = `${plural}.${getApiGroup(apiVersion)}`;
  const ref = { apiVersion: "apiextensions.k8s.io/v1", kind: "CustomResourceDefinition", name };
  return cluster.get(ref).catch(ignoreProviderError);
}

function getCacheKey({ apiVersion, kind }: KindRef): string {
  return `${apiVersion} ${kind}`;
}

export function getVersion({ apiVersion }: KindRef): string {
  return apiVersion.slice(apiVersion.indexOf("/") + 1);
}
