import { fetchInstalledCrd, getVersion, SchemaRegistry } from "../../apply/schema-registry.ts";
import type { Settings } from "../../apply/settings.ts";
import { allowsUnknownFields, findSchemaViolations } from "../../apply/validate.ts";
import { getBuiltInKind, listBuiltInKinds } from "../../kinds/built-in.ts";
import { findLifecycleIssue, type LifecycleIssue, OLDEST_SUPPORTED_MINOR } from "../../kinds/lifecycle.ts";
import { getApiGroup, getGroupKind, getObjectRef, type KindRef } from "../../kinds/object.ts";
import type { Cluster } from "../../kube/cluster.ts";
import { getBuiltInSchema } from "../../schema/built-in.ts";
import { findUnknownFields } from "../../schema/field-errors.ts";
import { getCrdGroupKind, getCrdSchema } from "../../schema/open-api-schema.ts";
import type { Schema } from "../../schema/schema.ts";
import type { JsonObject } from "../../util/json.ts";
import { formatPath, type Path } from "../../util/path.ts";

type Violation = [severity: "error" | "warning", path: Path, message: string];

/** What the objects of one kind are validated against. */
interface KindSchemas {
  builtInSchema?: Schema | undefined;
  /** Decides which fields are unknown, because the API server prunes fields of later Kubernetes versions. */
  serverSchema?: Schema | undefined;
  crd?: JsonObject;
  /** Why no object of this kind can be applied. */
  rejectionReason?: string;
  /** Why objects of this kind cannot be fully validated. */
  skipReason?: string;
}

/** Validates objects against the given CRDs, else the cluster's schemas or, without a cluster, the built-in ones. */
export class Validator {
  readonly #cluster: Cluster | undefined;
  readonly #crds: Map<string, JsonObject>;
  readonly #minor: number | undefined;
  readonly #schemaCache = new Map<string, Promise<KindSchemas>>();

  /** Of two `crds` for one kind, the last takes precedence. API versions are checked for Kubernetes 1.`minor`. */
  constructor(cluster: Cluster | undefined, crds: readonly JsonObject[], minor?: number) {
    this.#minor = minor;
    this.#cluster = cluster;
    this.#crds = new Map(crds.map((crd) => [getCrdGroupKind(crd), crd]));
  }

  /** Returns what the API server would prune from `object` or reject in it, and what could not be checked. */
  async validate(object: JsonObject, settings: Settings): Promise<Violation[]> {
    const ref = getObjectRef(object);
    if (!ref.apiVersion || !ref.kind) return [["error", [], "apiVersion and kind must both be strings."]];
    const issue = this.#findLifecycleIssue(ref);
    if (issue && issue.status !== "deprecated") return [["error", ["apiVersion"], issue.message]];
    const schemas = this.#schemaCache.getOrInsertComputed(`${ref.apiVersion} ${ref.kind}`, () => this.#resolve(ref));
    const { builtInSchema, serverSchema, crd, rejectionReason, skipReason } = await schemas;
    if (rejectionReason) return [["error", ["kind"], rejectionReason]];

    const schema = crd ? getCrdSchema(crd, getVersion(ref)) : builtInSchema;
    const { errors, unknownFields, unchecked } = await findSchemaViolations(object, { schema, crd });
    const severity = allowsUnknownFields(object, "", settings) ? "warning" : "error";
    const violations: Violation[] = issue ? [["warning", ["apiVersion"], issue.message]] : [];
    for (const { path, suggestion } of serverSchema ? findUnknownFields(object, serverSchema) : unknownFields) {
      const hint = suggestion ? ` Did you mean ${formatPath(suggestion)}?` : "";
      violations.push([severity, path, `unknown field ${formatPath(path)}. The API server would prune it.${hint}`]);
    }
    for (const { path, message } of errors) {
      violations.push([crd ? severity : "error", path, `${formatPath(path) || "the object"} ${message}.`]);
    }
    if (skipReason) violations.push(["warning", [], skipReason]);
    for (const rule of unchecked) violations.push(["warning", [], `only the API server can check ${rule}`]);
    return violations;
  }

  /** Without a target version, the cluster decides. Offline, only a version that no supported release serves is rejected. */
  #findLifecycleIssue(kind: KindRef): LifecycleIssue | undefined {
    if (this.#minor !== undefined) return findLifecycleIssue(kind, this.#minor);
    const issue = this.#cluster ? undefined : findLifecycleIssue(kind, OLDEST_SUPPORTED_MINOR);
    return issue?.status === "removed" ? issue : undefined;
  }

  async #resolve(kind: KindRef): Promise<KindSchemas> {
    const crd = this.#crds.get(getGroupKind(kind));
    if (crd) return { crd };
    // Kustomize reads these kinds, and never sends them to the API server.
    if (getApiGroup(kind.apiVersion) === "kustomize.config.k8s.io") return {};
    return this.#cluster ? fetchSchemas(kind, this.#cluster) : getOfflineSchemas(kind);
  }
}

async function getOfflineSchemas(kind: KindRef): Promise<KindSchemas> {
  const builtInSchema = await getBuiltInSchema(kind);
  if (builtInSchema) return { builtInSchema };
  const [name, group] = [`${kind.kind} in ${kind.apiVersion}`, getApiGroup(kind.apiVersion)];
  // The API group of a CRD always contains a dot.
  const isBuiltInGroup =
    !group.includes(".") || listBuiltInKinds().some((ref) => getApiGroup(ref.apiVersion) === group);
  if (isBuiltInGroup && !getBuiltInKind(kind)) {
    return { rejectionReason: `Kubernetes has no ${name}. Check the spelling of both.` };
  }
  return { skipReason: `${name} is not validated, because no CRD defines it. Pass its CRD with --crds.` };
}

async function fetchSchemas(kind: KindRef, cluster: Cluster): Promise<KindSchemas> {
  const name = `${kind.kind} in ${kind.apiVersion}`;
  const customResource = getBuiltInKind(kind) ? undefined : await cluster.findResource(kind);
  const crd = customResource && (await fetchInstalledCrd(cluster, customResource));
  if (crd) return { crd };

  const serverSchema = await new SchemaRegistry(cluster, false).fetchServerSchema(kind);
  if (customResource) {
    const extent = serverSchema ? "checked only for unknown fields" : "not validated";
    return { serverSchema, skipReason: `${name} is ${extent}, because its CRD cannot be read. Pass it with --crds.` };
  }
  const servedVersion = serverSchema ? kind.apiVersion : (await cluster.findServedVersion(kind))?.apiVersion;
  if (servedVersion === kind.apiVersion) return { serverSchema, builtInSchema: await getBuiltInSchema(kind) };
  const replacement = servedVersion ?? getBuiltInKind(kind)?.replacementApiVersion;
  const hint = replacement ? `Use ${replacement}.` : "Check the spelling of both, or pass its CRD with --crds.";
  return { rejectionReason: `the cluster serves no ${name}. ${hint}` };
}
