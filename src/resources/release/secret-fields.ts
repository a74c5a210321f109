// Helm's record does not say which fields derive from a secret, so the state stores their paths for the next preview.

import { getGroupKind, getObjectRef } from "../../kinds/object.ts";
import type { ResourceState } from "../../pulumi/resource.ts";
import { findSecretPaths } from "../../secrets/secret-paths.ts";
import { SecretSet } from "../../secrets/secret-set.ts";
import { deduplicateBy } from "../../util/collections.ts";
import { asString, type JsonObject, omit } from "../../util/json.ts";
import { getAt, isWithinAny, type Path } from "../../util/path.ts";
import { getSecretStrings, type Properties } from "../../util/properties.ts";
import type { ReleaseRecord } from "./records/record.ts";
import type { Release } from "./release.ts";
import { getStoredInputs, getStoredStatus, withoutValueFiles } from "./state.ts";

/** `SecretFields` as a JSON string. It is secret, because a path may contain a secret key. */
const SECRET_FIELDS_KEY = "__secretFields";

export interface TaintedObject {
  object: JsonObject;
  secrets: readonly Path[];
}

interface SecretFields {
  /** The latest revision when the paths were stored. */
  revision: number;
  deployedAt?: string | undefined;
  /** The paths of the inputs that were secret. */
  inputs: Path[];
  /** The secret paths by `getObjectKey`. An object without any is omitted. */
  objects: Record<string, Path[]>;
}

/** Omits the namespace, which a manifest may leave to the default. Objects with the same key share their paths. */
export function getObjectKey(object: JsonObject): string {
  const ref = getObjectRef(object);
  return `${getGroupKind(ref)}/${ref.name}`;
}

export function getSecretInputs({ data, secrets }: Properties): string[] {
  return getSecretStrings({ data: withoutValueFiles(data), secrets });
}

/** Returns the tainted paths of `object`, and those of the fields that contain one of `secretValues`. */
export function findSecretFields({ object, secrets }: TaintedObject, secretValues: SecretSet): Path[] {
  return [...secrets, ...findSecretPaths(object, secretValues, { numbers: true, keys: true })];
}

/**
 * Returns `outputs` with the secret paths of `rendered`. Unless `isDeployed`, the objects of `old` remain part of the
 * desired state, so their paths are retained. If those are unknown, nothing is stored.
 */
export async function withSecretFields(
  outputs: Properties,
  release: Release,
  rendered: readonly TaintedObject[],
  old: ResourceState | undefined,
  isDeployed: boolean,
): Promise<Properties> {
  const { revision, status, deployedAt } = getStoredStatus({ outputs });
  const retained = old && !isDeployed ? getStoredSecretFields(release, old) : undefined;
  // A rollback adds a second revision. Any other gap is a revision with unknown paths.
  const isContiguous = revision - (retained?.revision ?? 0) <= (retained && status === "deployed" ? 2 : 1);
  if (!isDeployed && (!isContiguous || (old && !retained))) return outputs;

  const secretValues = new SecretSet(getSecretInputs(release.inputs));
  const pathsByKey = new Map(Object.entries(retained?.objects ?? {}));
  for (const tainted of rendered) {
    const [key, paths] = [getObjectKey(tainted.object), findSecretFields(tainted, secretValues)];
    if (paths.length > 0) pathsByKey.set(key, [...(pathsByKey.get(key) ?? []), ...paths]);
  }
  // In the union of several revisions, a list item may be at any index.
  const normalize = (path: Path): Path => (retained ? path.map((key) => (typeof key === "number" ? "*" : key)) : path);
  const objects = Object.fromEntries([...pathsByKey].map(([key, paths]) => [key, deduplicate(paths.map(normalize))]));
  const fields: SecretFields = { revision, deployedAt, inputs: deduplicate(release.inputs.secrets), objects };
  return withStoredJson(outputs, JSON.stringify(fields));
}

function deduplicate(paths: readonly Path[]): Path[] {
  return deduplicateBy(paths, (path) => JSON.stringify(path));
}

function withStoredJson({ data, secrets }: Properties, json: string): Properties {
  return { data: { ...data, [SECRET_FIELDS_KEY]: json }, secrets: [...secrets, [SECRET_FIELDS_KEY]] };
}

/** Returns the refreshed `outputs` with the secret paths of `old`. They apply only while the revision is the same. */
export function withRetainedSecretFields(outputs: Properties, old: ResourceState): Properties {
  const json = asString(old.outputs.data[SECRET_FIELDS_KEY]);
  return json === undefined ? outputs : withStoredJson(outputs, json);
}

export function withoutSecretFields(old: ResourceState): ResourceState {
  return { ...old, outputs: { ...old.outputs, data: omit(old.outputs.data, [SECRET_FIELDS_KEY]) } };
}

/**
 * Returns the secret paths in `old`, or `undefined` if they may be incomplete: they belong to a revision other than
 * that of `old` and `latest`, or a value that was plaintext has become secret.
 */
export function getStoredSecretFields(
  release: Release,
  old: ResourceState,
  latest?: ReleaseRecord,
): SecretFields | undefined {
  const json = asString(old.outputs.data[SECRET_FIELDS_KEY]);
  if (json === undefined) return undefined;
  const fields: SecretFields = JSON.parse(json);
  const revisions = [getStoredStatus(old)];
  if (latest)
    revisions.push({ revision: latest.revision, status: latest.status, deployedAt: latest.getInfo("last_deployed") });
  const isCurrent = revisions.every(
    ({ revision, deployedAt }) => revision === fields.revision && (deployedAt || undefined) === fields.deployedAt,
  );
  const oldInputs = getStoredInputs(old);
  const isComplete = [oldInputs, release.inputs].every(
    (inputs) => findNewlySecretPaths({ data: oldInputs.data, secrets: fields.inputs }, inputs).length === 0,
  );
  return isCurrent && isComplete ? fields : undefined;
}

/** Returns the paths of the plaintext values of `oldInputs` that are secret in `inputs`, by path or by value. */
export function findNewlySecretPaths(oldInputs: Properties, inputs: Properties): Path[] {
  const oldData = { values: oldInputs.data.values ?? {} };
  const newSecrets = new Set(getSecretInputs(inputs)).difference(new Set(getSecretInputs(oldInputs)));
  return [...inputs.secrets, ...findSecretPaths(oldData, new SecretSet(newSecrets), { numbers: true })].filter(
    (path) => getAt(oldData, ...path) !== undefined && !isWithinAny(path, oldInputs.secrets),
  );
}
