// The stored form of an object. It is the Go provider's, plus the key `__evenkeel`, which that provider ignores.

import { getBuiltInKind } from "../kinds/built-in.ts";
import { getObjectRef, isCrd } from "../kinds/object.ts";
import type { ClusterIdentity } from "../kube/cluster.ts";
import type { ResourceState } from "../pulumi/resource.ts";
import { hasPackedSchema, packSchemas, unpackSchemas } from "../schema/packed-schemas.ts";
import { asArray, asObject, asString, isDeepEqual, isObject, type Json, type JsonObject, omit } from "../util/json.ts";
import { expandPathPattern, getAt, isWithin, type Path, withAt } from "../util/path.ts";
import { containsSecretAt, findStringPaths, type Properties } from "../util/properties.ts";
import { ProviderError } from "../util/provider-error.ts";
import type { ChangeTimes } from "./change-times.ts";
import { withDashedKeys, withUnderscoredKeys } from "./extension-keys.ts";
import { type PackingPolicy, shouldPackSchemas } from "./packing-policy.ts";
import { getOutputSecretPaths } from "./secret-paths.ts";

const PLAIN_FORMAT = 1;
/** Format 1 with packed CRD schemas. Any other state keeps format 1, which every release opens. */
const PACKED_FORMAT = 2;
const HIDDEN_KEYS = ["__inputs", "__initialApiVersion", "__fieldManager", "__evenkeel"];
const LAST_READY: Path = ["__evenkeel", "lastReady"];
const PLACEHOLDER = "(as in the outputs)";
const MIN_DEDUPLICATED_LENGTH = 1024;

export interface ObjectState extends ProviderMetadata {
  /** The object as last seen. */
  object: JsonObject;
  /** The inputs that were last written. */
  applied: JsonObject;
  initialApiVersion?: string | undefined;
  fieldManager?: string | undefined;
  /** Set if a workload's last write failed: the last inputs with which it was ready. It is stored in `__evenkeel`. */
  lastReady?: Properties | "none" | undefined;
}

/** The keys of `__evenkeel`. They are stored under these names, and are absent after a write by the Go provider. */
interface ProviderMetadata extends ChangeTimes {
  /** Whether `applied` is what Evenkeel wrote, or what it found when it imported the object. */
  origin?: "written" | "imported" | undefined;
  /** `applied` has the declared zero values, which state without this key lacks. */
  zeroValues?: true | undefined;
  cluster?: ClusterIdentity | undefined;
  /** The field managers of the Pulumi resources from which this one inherited the object. */
  predecessors?: string[] | undefined;
  /** In the first release's state of a ConfigMap or Secret, the workloads that must restart, as `UID@GENERATION`. */
  restarts?: string[] | undefined;
  /** The Helm release that a refresh found to have adopted the object. */
  release?: string | undefined;
  /** In render mode, the file has been edited since it was written. */
  edited?: boolean | undefined;
}

/** The secret paths in `ObjectState.object` and `ObjectState.applied`. */
export interface SecretPaths {
  object: readonly Path[];
  applied: readonly Path[];
}

export type StoredState = ObjectState & { secrets: SecretPaths };

/** Decodes `outputs`. Returns `undefined` if they are not a state, as in the first Read of an import. */
export function readState(outputs: Properties): StoredState | undefined {
  const { data, secrets } = withDashedKeys(outputs);
  if (!isObject(data.__inputs)) return undefined;
  const { format = PLAIN_FORMAT, abridged, lastReady, ...metadata } = asObject(data.__evenkeel);
  if (format !== PLAIN_FORMAT && format !== PACKED_FORMAT) {
    const summary = `its state has format ${format}, from a newer Evenkeel.`;
    throw new ProviderError(summary, { code: "UnsupportedVersion", hint: "Upgrade Evenkeel." });
  }
  const object = unpackSchemas(omit(data, HIDDEN_KEYS));
  const inputs = unpackSchemas(data.__inputs);
  const deduplicatedPaths = asArray(abridged) as Path[];
  return {
    ...(metadata as ProviderMetadata),
    object,
    applied: deduplicatedPaths.reduce((result, path) => withAt(result, path, getAt(object, ...path)), inputs),
    initialApiVersion: asString(data.__initialApiVersion),
    fieldManager: asString(data.__fieldManager),
    ...(lastReady !== undefined && { lastReady: readLastReady(lastReady, secrets) }),
    secrets: {
      object: secrets.filter(([key]) => !HIDDEN_KEYS.includes(String(key))),
      applied: secrets.filter(([key]) => key === "__inputs").map((path) => path.slice(1)),
    },
  };
}

function readLastReady(stored: Json, secrets: readonly Path[]): Properties | "none" {
  if (!isObject(stored)) return "none";
  const paths = secrets.filter((path) => isWithin(path, LAST_READY));
  return { data: stored, secrets: paths.map((path) => path.slice(LAST_READY.length)) };
}

/** Whether `outputs` have a packed CRD schema. */
export function isPackedState({ data }: Properties): boolean {
  return getAt(data, "__evenkeel", "format") === PACKED_FORMAT;
}

/** Encodes `state` as a resource's outputs. Without `policy`, no schema is packed. */
export function writeState(state: ObjectState, secrets: SecretPaths, policy?: PackingPolicy): Properties {
  const { origin, zeroValues, cluster, predecessors, dataHistory, restarts, rolloutTime, release, edited } = state;
  const metadata = { origin, zeroValues, cluster, predecessors, dataHistory, restarts, rolloutTime, release, edited };
  // The engine rewrites the whole state at every step, and `managedFields` is often half of an object.
  const object = { data: withAt(state.object, ["metadata", "managedFields"], undefined), secrets: secrets.object };
  const abridged = findDuplicatedPaths({ data: state.applied, secrets: secrets.applied }, object);
  // A program that imports a CRD, or reads one with `.get()`, is likely to use its schema.
  const packsSchemas = policy && origin !== "imported" && shouldPackSchemas(policy, state.applied);
  const applied = packsSchemas ? packSchemas({ data: state.applied, secrets: secrets.applied }) : state.applied;
  const storedObject = packsSchemas ? packSchemas(object, { previous: applied, isOutput: true }) : object.data;
  const storedInputs = abridged.reduce((inputs, path) => withAt(inputs, path, PLACEHOLDER), applied);
  const format = [storedObject, storedInputs].some(hasPackedSchema) ? PACKED_FORMAT : PLAIN_FORMAT;
  const outputs = withUnderscoredKeys({ ...object, data: storedObject });
  const lastReady = typeof state.lastReady === "object" ? state.lastReady : undefined;
  // A value that has become secret since is secret in the earlier inputs too.
  const lastReadySecrets = lastReady ? [...lastReady.secrets, ...secrets.applied] : [];
  const hidden = {
    __initialApiVersion: state.initialApiVersion ?? getObjectRef(state.object).apiVersion,
    __fieldManager: state.fieldManager,
    __evenkeel: {
      format,
      ...metadata,
      lastReady: lastReady?.data ?? state.lastReady,
      ...(abridged.length > 0 && { abridged }),
    },
  };
  return {
    // The round trip through JSON removes undefined values.
    data: { ...outputs.data, __inputs: storedInputs, ...JSON.parse(JSON.stringify(hidden)) },
    secrets: [
      ...outputs.secrets,
      ...secrets.applied.map((path) => ["__inputs", ...path]),
      ...lastReadySecrets.map((path) => [...LAST_READY, ...path]),
    ],
  };
}

/**
 * Returns the paths of the large values that `applied` and `object` have in common, which `__inputs` need not repeat.
 *
 * The Go provider reads only the structure of `__inputs`, except for `metadata`, and only to prune the stored object. It
 * cannot decode a placeholder in a built-in kind's map or list, so there only strings qualify.
 */
function findDuplicatedPaths(applied: Properties, object: Properties): Path[] {
  const candidates = findLargeValuePaths(applied.data);
  const isPublic = (path: Path): boolean => !containsSecretAt(applied, path) && !containsSecretAt(object, path);
  const isEqual = (path: Path): boolean => isDeepEqual(getAt(applied.data, ...path), getAt(object.data, ...path));
  const paths = candidates.filter((path) => path[0] !== "metadata" && isPublic(path) && isEqual(path));
  return paths.filter((path) => !paths.some((parent) => parent.length < path.length && isWithin(path, parent)));
}

function findLargeValuePaths(object: JsonObject): Path[] {
  const isLarge = (text: string): boolean => text.length >= MIN_DEDUPLICATED_LENGTH;
  if (isCrd(object)) return expandPathPattern(object, ["spec", "versions", "*", "schema"]);
  const stringPaths = findStringPaths(object, isLarge);
  if (getBuiltInKind(getObjectRef(object))) return stringPaths;
  const isLargeCollection = (value: Json | undefined): boolean =>
    typeof value === "object" && isLarge(JSON.stringify(value));
  const collectionPaths = expandPathPattern(object, ["spec", "*"]).filter((path) =>
    isLargeCollection(getAt(object, ...path)),
  );
  return [...collectionPaths, ...stringPaths];
}

/** Encodes `state` with the secret paths that follow from `inputs`. */
export function toOutputs(state: ObjectState, inputs: Properties, policy?: PackingPolicy): Properties {
  // After a rollback, the object and the applied inputs have the secrets of `lastReady`.
  const sources = typeof state.lastReady === "object" ? [inputs, state.lastReady] : [inputs];
  const object = sources.flatMap((source) => getOutputSecretPaths(state.object, source));
  return writeState(state, { object, applied: sources.flatMap(({ secrets }) => secrets) }, policy);
}

/** Decodes `outputs`, and throws if they are not a state. */
export function requireState({ outputs }: ResourceState): StoredState {
  const state = readState(outputs);
  if (state) return state;
  throw new ProviderError("it does not exist, or its state is not that of a Kubernetes object.", {
    code: "InvalidState",
    hint: "Check the ID that you import. For a state that was edited, or that a provider before 4.0 wrote, run `pulumi refresh`.",
  });
}
