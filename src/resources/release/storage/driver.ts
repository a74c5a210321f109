import type { Json, JsonObject } from "../../../util/json.ts";

export type Labels = Record<string, string>;

/** A release record in the form that Helm stores. */
export interface EncodedRecord {
  /** The storage key, such as `sh.helm.release.v1.web.v3`. */
  key: string;
  /** Base64-encoded, gzipped JSON. */
  body: string;
  /** Helm's labels. `version` is the revision. */
  labels: Record<"name" | "owner" | "status" | "version", string>;
}

export interface StoredRecord {
  body: string;
  /** An opaque value for optimistic concurrency control, which `update` takes as its precondition. */
  version: Json;
}

/** One of Helm's storage drivers, for one namespace. Writes take no signal, so that their result is always known. */
export interface StorageDriver {
  /** The maximum length of a `body`, if there is one. */
  readonly maxBodyBytes?: number;
  /** Returns where `key` is stored, for messages. */
  formatLocation(key: string): string;
  /** Returns all the labels of each record that has every label of `selector`. */
  listLabels(selector: Labels, signal: AbortSignal): Promise<JsonObject[]>;
  get(key: string, signal?: AbortSignal): Promise<StoredRecord | undefined>;
  /** Returns `undefined` if the key exists. */
  create(record: EncodedRecord, customLabels: Labels): Promise<StoredRecord | undefined>;
  /** Keeps the custom labels. Returns `undefined` if the record does not exist or its version is not `version`. */
  update(record: EncodedRecord, version: Json): Promise<StoredRecord | undefined>;
  /** Does nothing if the record does not exist. Returns the record if this changed its version. */
  removeLabel(key: string, label: string): Promise<StoredRecord | undefined>;
  /** Does nothing if the record does not exist. */
  delete(key: string): Promise<void>;
}

/** Helm's name for the format of a record. */
export const RECORD_TYPE = "helm.sh/release.v1";

/** Returns the current time in the format of `createdAt` and `modifiedAt`. */
export function getUnixTime(): string {
  return String(Math.floor(Date.now() / 1000));
}
