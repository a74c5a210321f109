// Decides whether the CRD in a chart's `crds/` may replace the installed one, and builds that patch.

import compareVersions from "semver/functions/compare.js";
import parseVersion from "semver/functions/parse.js";
import { isTerminating } from "../../await/rules/fields.ts";
import { getManagedFields } from "../../diff/managed-fields.ts";
import { createMergePatch } from "../../diff/merge.ts";
import { getAnnotation, getMetadataString } from "../../kinds/object.ts";
import { PRESERVES_UNKNOWN_FIELDS } from "../../schema/open-api-schema.ts";
import { formatTruncatedList } from "../../util/format.ts";
import {
  asArray,
  asObject,
  getField,
  getKeyUnion,
  isDeepEqual,
  isObject,
  type Json,
  type JsonObject,
  omit,
} from "../../util/json.ts";
import { formatPath, getAt, type Path, withAt } from "../../util/path.ts";

/** Holds the `CrdSource` of the last write, so that an older chart is recognized. */
const SOURCE_ANNOTATION = "pulumi.com/crdSource";
const MAX_LISTED_FIELDS = 8;
/** The field managers of Helm, and of the Helm library in the Go provider. */
const OWN_MANAGERS = ["helm", "pulumi-resource-kubernetes"];
const CLIENT_CONFIG_PATH = ["conversion", "webhook", "clientConfig"];
const CA_BUNDLE_PATH = [...CLIENT_CONFIG_PATH, "caBundle"];
const VERSION_KEY = /[/-]version$/;
/** The labels and annotations that name an owner. */
const OWNER_KEYS: Record<string, (value: Json) => string> = {
  "meta.helm.sh/release-name": (name) => `the Helm release ${name}`,
  "argocd.argoproj.io/tracking-id": () => "Argo CD",
  "argocd.argoproj.io/instance": () => "Argo CD",
  "kustomize.toolkit.fluxcd.io/name": () => "Flux",
  "helm.toolkit.fluxcd.io/name": () => "Flux",
  "olm.managed": () => "Operator Lifecycle Manager",
  "app.kubernetes.io/managed-by": String,
  "kubectl.kubernetes.io/last-applied-configuration": () => "kubectl apply",
};

/** The release and the chart that a CRD comes from. */
export interface CrdSource {
  releaseId: string;
  chartName: string;
  chartVersion: string;
}

interface CrdComparison {
  /** What the chart's CRD has and the installed one lacks, as a truncated list. Empty if there is nothing. */
  additions: string;
  /** Why the installed CRD must not be upgraded, as a clause. */
  blocker: string | undefined;
}

export function getVersions(crd: JsonObject): JsonObject[] {
  return asArray(getAt(crd, "spec", "versions")).map(asObject);
}

export function withCrdSource(crd: JsonObject, { releaseId, chartName, chartVersion }: CrdSource): JsonObject {
  return withAt(crd, ["metadata", "annotations", SOURCE_ANNOTATION], `${releaseId} ${chartName} ${chartVersion}`);
}

/** Returns the ID of the release that last wrote the `live` CRD from its `crds/`, if it is recorded. */
export function getCrdReleaseId(live: JsonObject): string | undefined {
  return getAnnotation(live, SOURCE_ANNOTATION)?.split(" ")[0];
}

/** Compares the `live` CRD with the chart's. Returns `undefined` if `live` is equal, or is newer and lacks nothing. */
export function compareCrds(live: JsonObject, desired: JsonObject, source: CrdSource): CrdComparison | undefined {
  if (isEquivalent(live.spec, getDesiredSpec(live, desired))) return undefined;
  const [added, removed] = [findMissingCrdFields(live, desired), findMissingCrdFields(desired, live)];
  const age = getRelativeAge(live, desired, source);
  if (added.length === 0 && (age === "newer" || (age === "unknown" && removed.length > 0))) return undefined;
  const findBlocker = (): string | undefined => {
    const owner = findOtherOwner(live, desired);
    if (owner) return `it is managed by ${owner}`;
    if (isTerminating(live)) return "it is being deleted";
    if (!keepsScopeAndNames(live, desired)) return "the chart changes its scope or names";
    if (removed.length > 0) return `the chart removes ${formatTruncatedList(removed, MAX_LISTED_FIELDS)}`;
    if (age === "newer") return "it comes from a newer version";
    // Without an order, only additions are applied. Otherwise two releases would overwrite each other.
    return age === "unknown" && added.length === 0 ? "it may come from a newer chart" : undefined;
  };
  return { additions: formatTruncatedList(added, MAX_LISTED_FIELDS), blocker: findBlocker() };
}

/** Returns the merge patch from `live` to `desired`. It removes no label or annotation, and requires `live` unchanged. */
export function buildCrdPatch(live: JsonObject, desired: JsonObject): JsonObject {
  const { labels, annotations } = asObject(desired.metadata);
  const resourceVersion = getMetadataString(live, "resourceVersion") ?? "";
  return {
    metadata: { labels: asObject(labels), annotations: asObject(annotations), resourceVersion },
    spec: createMergePatch(asObject(live.spec), getDesiredSpec(live, desired)),
  };
}

/** Returns the spec of `desired` with the API server's defaults, and with the caBundle that was injected into `live`. */
export function getDesiredSpec(live: JsonObject, desired: JsonObject): JsonObject {
  let spec = asObject(desired.spec);
  const setDefault = (path: Path, value: Json): void => {
    if (!getAt(spec, ...path)) spec = withAt(spec, path, value);
  };
  const kind = String(getAt(spec, "names", "kind"));
  setDefault(["names", "singular"], kind.toLowerCase());
  setDefault(["names", "listKind"], `${kind}List`);
  setDefault(["conversion", "strategy"], "None");
  if (getAt(spec, ...CLIENT_CONFIG_PATH, "service")) setDefault([...CLIENT_CONFIG_PATH, "service", "port"], 443);
  const caBundle = getAt(live.spec, ...CA_BUNDLE_PATH);
  return caBundle && getAt(spec, ...CLIENT_CONFIG_PATH) ? withAt(spec, CA_BUNDLE_PATH, caBundle) : spec;
}

/** Compares two parts of a CRD. The API server omits null, false, "" and [], except as a `default` or in a list. */
function isEquivalent(a: Json | undefined, b: Json | undefined): boolean {
  if (a === b) return true;
  if (Array.isArray(a) && Array.isArray(b)) {
    return a.length === b.length && a.every((item, index) => isEquivalent(item, b[index]));
  }
  if (!isObject(a) || !isObject(b)) return false;
  return getKeyUnion(a, b).every((key) => {
    const [left, right] = [getField(a, key), getField(b, key)];
    if (left !== undefined && right !== undefined) return isEquivalent(left, right);
    const value = left ?? right ?? null;
    if (value === null) return true;
    if (key === "default" || key === "additionalProperties") return false;
    return value === false || value === "" || isDeepEqual(value, []);
  });
}

/** Returns whether `live` is older or newer than `desired`, by the chart that wrote it or else by its own metadata. */
function getRelativeAge(live: JsonObject, desired: JsonObject, source: CrdSource): "older" | "newer" | "unknown" {
  const [releaseId, chartName, chartVersion] = getAnnotation(live, SOURCE_ANNOTATION)?.split(" ") ?? [];
  const chartOrder = chartName === source.chartName ? getVersionOrder(chartVersion, source.chartVersion) : 0;
  if (chartOrder !== 0) return chartOrder > 0 ? "newer" : "older";
  // Such as `operator.prometheus.io/version` and `gateway.networking.k8s.io/bundle-version`.
  const liveMetadata = getLabelsAndAnnotations(live);
  const orders = Object.entries(getLabelsAndAnnotations(desired))
    .filter(([key]) => VERSION_KEY.test(key))
    .map(([key, version]) => getVersionOrder(getField(liveMetadata, key), version));
  if (orders.includes(1)) return "newer";
  // A local chart can be edited without a new version.
  return orders.includes(-1) || releaseId === source.releaseId ? "older" : "unknown";
}

/** Returns 1 if `a` is the higher version, -1 if `b` is, and 0 if they are equal or one is not a semantic version. */
function getVersionOrder(a: Json | undefined, b: Json | undefined): number {
  const [left, right] = [a, b].map((version) => parseVersion(String(version), { loose: true }));
  return left && right ? compareVersions(left, right) : 0;
}

function getLabelsAndAnnotations({ metadata }: JsonObject): JsonObject {
  return { ...asObject(getField(metadata, "labels")), ...asObject(getField(metadata, "annotations")) };
}

/** Returns the name of another tool that manages `live`. A label or annotation that `desired` has too names none. */
function findOtherOwner(live: JsonObject, desired: JsonObject): string | undefined {
  const [liveMetadata, desiredMetadata] = [live, desired].map(getLabelsAndAnnotations);
  for (const [key, formatOwner] of Object.entries(OWNER_KEYS)) {
    const value = getField(liveMetadata, key);
    if (value && value !== getField(desiredMetadata, key)) return formatOwner(value);
  }
  const [ownerReference] = asArray(getAt(live, "metadata", "ownerReferences")).map(asObject);
  if (ownerReference) return `${ownerReference.kind} ${ownerReference.name}`;
  const entry = getManagedFields(live).find(
    ({ manager, fieldsV1 }) => !OWN_MANAGERS.includes(String(manager)) && ownsSpec(fieldsV1),
  );
  return entry && `the field manager ${entry.manager}`;
}

/** Whether the `fieldsV1` of a manager have a field of the spec other than the caBundle and its parents. */
function ownsSpec(fieldsV1: Json | undefined): boolean {
  const hasOtherField = (fields: Json | undefined, [name, ...rest]: string[]): boolean =>
    Object.keys(omit(asObject(fields), [".", `f:${name}`])).length > 0 ||
    (rest.length > 0 && hasOtherField(getField(fields, `f:${name}`), rest));
  return hasOtherField(getField(fieldsV1, "f:spec"), CA_BUNDLE_PATH);
}

/** Whether `desired` has the scope and every name of `live`. It may add short names and categories. */
function keepsScopeAndNames(live: JsonObject, desired: JsonObject): boolean {
  const spec = getDesiredSpec(live, desired);
  const keepsName = ([key, name]: [string, Json]): boolean => {
    const desiredName = getAt(spec, "names", key);
    return Array.isArray(name) ? name.every((item) => asArray(desiredName).includes(item)) : name === desiredName;
  };
  return (
    getAt(live, "spec", "scope") === spec.scope &&
    Object.entries(asObject(getAt(live, "spec", "names"))).every(keepsName)
  );
}

/** Returns the versions, subresources, fields and enum values that the CRD `other` accepts and `crd` does not. */
function findMissingCrdFields(crd: JsonObject, other: JsonObject): string[] {
  const getSchema = (version: Json): Json | undefined => getAt(version, "schema", "openAPIV3Schema");
  const missingFields = getVersions(other).flatMap((otherVersion) => {
    const version = getVersions(crd).find(({ name }) => name === otherVersion.name);
    if (!version || (otherVersion.served && !version.served)) return [`version ${otherVersion.name}`];
    const subresources = Object.keys(asObject(otherVersion.subresources))
      .filter((name) => getAt(otherVersion, "subresources", name) && !getAt(version, "subresources", name))
      .map((name) => `subresource ${name}`);
    return [...subresources, ...findMissingSchemaFields(getSchema(version), getSchema(otherVersion), [])];
  });
  // A CRD that was created through v1beta1 may have pruning disabled.
  if (getAt(other, "spec", "preserveUnknownFields") && !getAt(crd, "spec", "preserveUnknownFields")) {
    missingFields.push("preserveUnknownFields");
  }
  return [...new Set(missingFields)];
}

function findMissingSchemaFields(schema: Json | undefined, other: Json | undefined, path: Path): string[] {
  if (!isObject(schema) || !isObject(other)) return [];
  if (schema.type && other.type && schema.type !== other.type && `${other.type} ${schema.type}` !== "integer number") {
    return [`${formatPath(path)} (${other.type})`];
  }
  const allowsUnknown = ({ [PRESERVES_UNKNOWN_FIELDS]: preserves, additionalProperties }: JsonObject): boolean =>
    Boolean(preserves || additionalProperties);
  const missingFields = allowsUnknown(other) && !allowsUnknown(schema) ? [formatPath([...path, "*"])] : [];
  for (const value of schema.enum ? asArray(other.enum) : []) {
    if (asArray(schema.enum).some((item) => isDeepEqual(item, value))) continue;
    missingFields.push(`${formatPath(path)}=${JSON.stringify(value)}`);
  }
  for (const [name, otherChild] of Object.entries(asObject(other.properties))) {
    if (path.length === 0 && ["apiVersion", "kind", "metadata"].includes(name)) continue;
    const child = getField(schema.properties, name);
    if (child) missingFields.push(...findMissingSchemaFields(child, otherChild, [...path, name]));
    else if (!allowsUnknown(schema)) missingFields.push(formatPath([...path, name]));
  }
  for (const key of ["items", "additionalProperties"]) {
    missingFields.push(...findMissingSchemaFields(schema[key], other[key], [...path, "*"]));
  }
  return missingFields;
}
