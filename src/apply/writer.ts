import type { Waiter } from "../await/waiter.ts";
import { CLIENT_SIDE_MANAGER } from "../diff/field-managers.ts";
import { formatObject, getMetadataString, getUid, type ObjectRef } from "../kinds/object.ts";
import type { KubeClient, WriteOptions } from "../kube/client.ts";
import type { ApiResource, Cluster } from "../kube/cluster.ts";
import { ApiError } from "../kube/errors.ts";
import type { ReadAhead } from "../kube/read-ahead.ts";
import type { Call } from "../pulumi/call.ts";
import type { Schema } from "../schema/schema.ts";
import { asObject, hasEntry, isObject, type Json, type JsonObject, mapFields, withoutNulls } from "../util/json.ts";
import { type Path, withAt } from "../util/path.ts";
import { createNoKindMatchError } from "./api-errors.ts";
import type { ClusterIdentityGuard } from "./guards/cluster-identity-guard.ts";
import { withoutZeroValues } from "./normalize-inputs.ts";
import type { SchemaRegistry } from "./schema-registry.ts";
import type { Settings } from "./settings.ts";

export interface ClusterDependencies {
  cluster: Cluster;
  settings: Settings;
  schemas: SchemaRegistry;
  clusterGuard: ClusterIdentityGuard;
  /** For refreshes only. */
  readAhead: ReadAhead;
  /** Returns the one `Waiter`, through which all waits share their watches. */
  getWaiter(): Promise<Waiter>;
  /** False for a Patch, which owns only the fields that it declares. */
  ownsObject: boolean;
}

/** The field manager of what no program declares, such as the provider's annotations, so that no apply removes it. */
export const PROVIDER_MANAGER = "evenkeel";

interface WriterOptions {
  dryRun: boolean;
  /** Whether the API server rejects unknown fields instead of warning of them. */
  isStrict: boolean;
  /** The field manager of merge patches. Default: `CLIENT_SIDE_MANAGER`. */
  patchManager?: string;
}

/** Sends the writes of one object. A real write is never cancelled, since it could be made and not recorded. */
export class ObjectWriter {
  readonly ref: ObjectRef;
  readonly dryRun: boolean;
  readonly #dependencies: ClusterDependencies;
  readonly #resource: ApiResource;
  readonly #isStrict: boolean;
  readonly #patchManager: string;
  readonly #call: Call;

  private constructor(
    dependencies: ClusterDependencies,
    resource: ApiResource,
    ref: ObjectRef,
    options: WriterOptions,
    call: Call,
  ) {
    this.ref = { ...ref, namespace: resource.namespaced ? (ref.namespace ?? "default") : undefined };
    this.dryRun = options.dryRun;
    this.#dependencies = dependencies;
    this.#resource = resource;
    this.#isStrict = options.isStrict;
    this.#patchManager = options.patchManager ?? CLIENT_SIDE_MANAGER;
    this.#call = call;
  }

  /** Throws if the API server does not serve the kind of `ref`. */
  static async create(
    dependencies: ClusterDependencies,
    ref: ObjectRef,
    options: WriterOptions,
    call: Call,
  ): Promise<ObjectWriter> {
    const resource = await dependencies.cluster.findResource(ref);
    if (!resource) throw createNoKindMatchError(ref);
    return new ObjectWriter(dependencies, resource, ref, options, call);
  }

  /** Returns `checkedInputs` as the API server stores them: named, scoped, without zero values and invalid nulls. */
  async buildBody(checkedInputs: JsonObject): Promise<JsonObject> {
    let body = await withoutZeroValues(checkedInputs);
    if (hasEntry(body, (value) => value === null)) {
      const schema = (await this.#dependencies.schemas.getSchema(this.ref))?.schema;
      body = asObject(schema ? withStorableNulls(body, schema) : withoutNulls(body));
    }
    const named = withAt(body, ["metadata", "name"], this.ref.name || undefined);
    return withAt(named, ["metadata", "namespace"], this.ref.namespace);
  }

  /** Sends a server-side apply. `preconditions` are a `uid`, a `resourceVersion` or both. */
  apply(body: JsonObject, fieldManager: string, preconditions: JsonObject, force = false): Promise<JsonObject> {
    return this.#send((client, options) =>
      client.apply(this.#resource, this.ref, withMetadata(body, preconditions), { ...options, fieldManager, force }),
    );
  }

  post(body: JsonObject, fieldManager: string): Promise<JsonObject> {
    return this.#send((client, options) =>
      client.create(this.#resource, this.ref.namespace, body, { ...options, fieldManager }),
    );
  }

  /** Overwrites `live` with `body`, whatever has changed in it since it was read. */
  async put(body: JsonObject, live: JsonObject, fieldManager: string): Promise<JsonObject> {
    // Some kinds require a resourceVersion.
    const current = await this.#dependencies.cluster.get(this.ref);
    const resourceVersion = getMetadataString(current ?? live, "resourceVersion") ?? null;
    const versioned = withMetadata(body, { ...getUidPrecondition(live), resourceVersion });
    return this.#send((client, options) =>
      client.update(this.#resource, this.ref, versioned, { ...options, fieldManager }),
    );
  }

  patch(patch: JsonObject, preconditions: JsonObject, fieldManager: string = this.#patchManager): Promise<JsonObject> {
    return this.#send((client, options) =>
      client.mergePatch(this.#resource, this.ref, withMetadata(patch, preconditions), { ...options, fieldManager }),
    );
  }

  /** Gives up every field of `live` that `fieldManager` has applied. */
  relinquishFields(fieldManager: string, live: JsonObject): Promise<JsonObject> {
    const { apiVersion, kind, name } = this.ref;
    return this.apply({ apiVersion, kind, metadata: { name } }, fieldManager, getUidPrecondition(live));
  }

  /** Sets the annotation at `path` of `live` to `value`. */
  setAnnotation(path: Path, value: string, live: JsonObject): Promise<JsonObject> {
    return this.patchOwnMetadata(withAt({}, path, value), getUidPrecondition(live));
  }

  /** Sends `patch`, which sets annotations of the provider, under the provider's own field manager. */
  patchOwnMetadata(patch: JsonObject, preconditions: JsonObject): Promise<JsonObject> {
    return this.patch(patch, preconditions, PROVIDER_MANAGER);
  }

  async #send(
    write: (client: KubeClient, options: WriteOptions) => ReturnType<KubeClient["apply"]>,
  ): Promise<JsonObject> {
    const { cluster, settings } = this.#dependencies;
    const { dryRun } = this;
    const { report, signal } = this.#call;
    const fieldValidation = this.#isStrict ? "Strict" : "Warn";
    const options = { dryRun, fieldValidation, signal: dryRun ? signal : undefined, retryOn5xx: !dryRun } as const;
    const { object, warnings } = await write(cluster.client, options).catch(async (error: unknown) => {
      // A 404 that names no object is about the path, or comes from a gateway. Discovery tells which.
      if (!(error instanceof ApiError) || error.statusCode !== 404 || error.status.details?.name) throw error;
      const isServed = (await cluster.findServedVersion(this.ref))?.apiVersion === this.ref.apiVersion;
      throw isServed ? error : createNoKindMatchError(this.ref);
    });
    for (const warning of warnings) {
      if (!/ is deprecated in v\d/.test(warning)) report.warn("ServerWarning", `${formatObject(object)}: ${warning}`);
      else if (!settings.suppressDeprecationWarnings) report.warnOnce("Deprecated", warning);
    }
    return object;
  }
}

export function getUidPrecondition(object: JsonObject): JsonObject {
  return { uid: getUid(object) ?? null };
}

function withMetadata(body: JsonObject, metadata: JsonObject): JsonObject {
  return { ...body, metadata: { ...asObject(body.metadata), ...metadata } };
}

/** Removes the nulls of `value`, except where `schema` makes the field nullable or preserves unknown fields. */
function withStorableNulls(value: Json, schema: Schema | undefined): Json {
  if (!schema) return value;
  if (Array.isArray(value)) return value.map((item) => withStorableNulls(item, schema.getItems()));
  if (!isObject(value)) return value;
  return mapFields(value, (child, key) => {
    const childSchema = schema.getField(key);
    if (child !== null) return withStorableNulls(child, childSchema);
    return (childSchema ? childSchema.isNullable : schema.preservesUnknownFields) ? null : undefined;
  });
}
