import { hash } from "node:crypto";
import { promisify } from "node:util";
import { constants, gzip } from "node:zlib";
import pLimit, { type LimitFunction } from "p-limit";
import type { Json, JsonObject } from "../../../util/json.ts";
import { getErrorMessage, ProviderError } from "../../../util/provider-error.ts";
import { ReleaseRecord } from "../records/record.ts";
import type { Release } from "../release.ts";
import type { EncodedRecord, Labels, StorageDriver, StoredRecord } from "./driver.ts";

const OWNER = "helm";

const getKey = ({ name }: Release, revision: number): string => `sh.helm.release.v1.${name}.v${revision}`;
const hashBody = (body: string): string => hash("sha256", body);

/** The release records of one namespace. Encodes them, and detects concurrent writes by other clients. */
export class RecordStore {
  readonly #driver: StorageDriver;
  /** What this process last read or wrote, by key. */
  readonly #lastSeen = new Map<string, { version: Json; digest: string }>();
  /** Serializes the operations on each key, so that `#lastSeen` never goes back to an older version. */
  readonly #queues = new Map<string, LimitFunction>();

  constructor(driver: StorageDriver) {
    this.#driver = driver;
  }

  findLabels(release: Release, selector: Labels): Promise<JsonObject[]> {
    return this.#driver.listLabels({ owner: OWNER, ...selector }, release.call.signal);
  }

  read(release: Release, revision: number): Promise<ReleaseRecord | undefined> {
    return this.#withKey(release, revision, async (key) => {
      const stored = await this.#driver.get(key, release.call.signal);
      if (!stored) return undefined;
      this.#setLastSeen(key, stored);
      try {
        return ReleaseRecord.decode(stored.body);
      } catch (cause) {
        const summary = `Helm's record of revision ${revision} cannot be read: ${getErrorMessage(cause)}.`;
        const hint = `Restore ${this.#driver.formatLocation(key)}, or delete it to discard that revision.`;
        throw new ProviderError(summary, { code: "InvalidState", subject: release.label, hint, cause });
      }
    });
  }

  create(release: Release, record: ReleaseRecord, labels: Labels): Promise<void> {
    return this.#withKey(release, record.revision, async (key) => {
      const stored = await this.#driver.create(await this.#encodeRecord(release, record), labels);
      if (!stored) throw createLockedError(release, `another operation has created revision ${record.revision}.`);
      this.#setLastSeen(key, stored);
    });
  }

  update(release: Release, record: ReleaseRecord): Promise<void> {
    return this.#withKey(release, record.revision, async (key) => {
      const encoded = await this.#encodeRecord(release, record);
      const lastSeen = this.#lastSeen.get(key);
      const stored =
        (lastSeen && (await this.#driver.update(encoded, lastSeen.version))) ??
        (await this.#readAndUpdate(encoded, lastSeen?.digest));
      if (!stored) {
        throw createLockedError(release, `another operation has modified or deleted revision ${record.revision}.`);
      }
      this.#setLastSeen(key, stored);
    });
  }

  removeLabel(release: Release, revision: number, label: string): Promise<void> {
    return this.#withKey(release, revision, async (key) => {
      const stored = await this.#driver.removeLabel(key, label);
      if (stored && hashBody(stored.body) === this.#lastSeen.get(key)?.digest) this.#setLastSeen(key, stored);
    });
  }

  delete(release: Release, revision: number): Promise<void> {
    return this.#withKey(release, revision, (key) => this.#driver.delete(key));
  }

  /** Updates a record whose version is unknown or outdated, unless its body no longer has `expectedDigest`. */
  async #readAndUpdate(encoded: EncodedRecord, expectedDigest: string | undefined): Promise<StoredRecord | undefined> {
    const current = await this.#driver.get(encoded.key);
    // An equal body is the result of an earlier attempt whose response was lost.
    if (!current || current.body === encoded.body) return current;
    if (expectedDigest && hashBody(current.body) !== expectedDigest) return undefined;
    return this.#driver.update(encoded, current.version);
  }

  async #encodeRecord(release: Release, { json, revision, status }: ReleaseRecord): Promise<EncodedRecord> {
    const { maxBodyBytes = Number.POSITIVE_INFINITY } = this.#driver;
    const serialized = JSON.stringify(json);
    const labels = { name: release.name, owner: OWNER, status, version: String(revision) };
    let body = "";
    // The best compression is several times slower, and is needed only close to the limit.
    for (const level of [constants.Z_DEFAULT_COMPRESSION, constants.Z_BEST_COMPRESSION]) {
      // Each output chunk costs a round trip to the main thread.
      body = (await promisify(gzip)(serialized, { level, chunkSize: 256 * 1024 })).toString("base64");
      if (body.length <= maxBodyBytes) return { key: getKey(release, revision), body, labels };
    }
    const summary = `the record of revision ${revision} is ${body.length} bytes compressed, and the API server's limit is ${maxBodyBytes}.`;
    throw new ProviderError(summary, {
      code: "LimitExceeded",
      subject: release.label,
      details: ["The record contains the chart's files, the values and the rendered manifest."],
      hint: "Exclude unneeded files with .helmignore, split the chart, or use helm.v4.Chart, which stores no record.",
    });
  }

  #setLastSeen(key: string, { version, body }: StoredRecord): void {
    this.#lastSeen.set(key, { version, digest: hashBody(body) });
  }

  #withKey<T>(release: Release, revision: number, use: (key: string) => Promise<T>): Promise<T> {
    const key = getKey(release, revision);
    return this.#queues.getOrInsertComputed(key, () => pLimit(1))(use, key);
  }
}

function createLockedError({ name, namespace, label }: Release, summary: string): ProviderError {
  const hint = `Retry when it has finished. To see the revisions, run: helm history ${name} --namespace ${namespace}`;
  return new ProviderError(summary, { code: "ReleaseLocked", subject: label, hint });
}
