import { retryOnUnavailableWebhook } from "../../../apply/retry.ts";
import { ignoreRbacForbidden } from "../../../kube/errors.ts";
import type { JsonObject } from "../../../util/json.ts";
import { ProviderError } from "../../../util/provider-error.ts";
import type { Release } from "../release.ts";
import type { Labels } from "../storage/driver.ts";
import { DRIVER_NAMES, type DriverName, getRecordStore, parseDriverName } from "../storage/stores.ts";
import type { ReleaseRecord } from "./record.ts";

export interface Revision {
  number: number;
  status: string;
  labels: JsonObject;
}

/** Helm's records of one release. Cancellation aborts reads, but not writes. */
export interface History {
  /** Returns the revisions, oldest first. Returns none if the release does not exist. */
  list(): Promise<Revision[]>;
  /** Returns `undefined` if the record of `revision` does not exist. */
  read(revision: number): Promise<ReleaseRecord | undefined>;
  /** Returns the labels of each record, of any release in the namespace, that has all of `labels`. */
  findLabels(labels: Labels): Promise<JsonObject[]>;
  /** Stores a new revision with the custom `labels`. Throws `ReleaseLocked` if it exists. */
  create(record: ReleaseRecord, labels: Labels): Promise<void>;
  /** Keeps the custom labels. Throws `ReleaseLocked` if the record has changed since this process read or wrote it. */
  update(record: ReleaseRecord): Promise<void>;
  /** Does nothing if the record or the label does not exist. */
  removeLabel(revision: number, key: string): Promise<void>;
  /** Does nothing if the record does not exist. */
  delete(revision: number): Promise<void>;
}

const MEMORY_WARNING =
  "the storage driver memory discards its record when this run ends, so later runs cannot upgrade or uninstall it.";

/** Throws if `release`, which is in the state, has no `revisions` because the driver `memory` has discarded them. */
export function assertRecordsPersist(release: Release, revisions: readonly Revision[]): void {
  if (revisions.length > 0 || getDriverName(release) !== "memory") return;
  throw new ProviderError("its record is lost, because the storage driver is memory. Nothing was changed.", {
    code: "InvalidState",
    subject: release.label,
    hint: "Run `pulumi refresh`, which removes it from the state and leaves its objects. Then use another driver.",
  });
}

/** Returns the history of `release` in the configured Helm storage driver. */
export function getHistory(release: Release): History {
  const driverName = getDriverName(release);
  const store = getRecordStore(release, driverName);
  const retry = (write: () => Promise<void>): Promise<void> =>
    retryOnUnavailableWebhook(release.timeoutSeconds, release.call, write);
  return {
    async list() {
      const revisions = await listRevisions(release, driverName);
      if (revisions.length === 0) await assertNotInAmbientDriver(release, driverName);
      return revisions;
    },
    read: (revision) => store.read(release, revision),
    findLabels: (labels) => store.findLabels(release, labels),
    async create(record, labels) {
      await retry(() => store.create(release, record, labels));
      if (driverName === "memory") release.call.report.warn("HelmWarning", `${release.label}: ${MEMORY_WARNING}`);
    },
    update: (record) => retry(() => store.update(release, record)),
    removeLabel: (revision, key) => store.removeLabel(release, revision, key),
    delete: (revision) => store.delete(release, revision),
  };
}

/** Returns the last of `revisions`, unless the release was uninstalled with `--keep-history`. */
export function getLatestRevision(revisions: readonly Revision[]): Revision | undefined {
  const latest = revisions.at(-1);
  return latest?.status === "uninstalled" ? undefined : latest;
}

/** Returns the record of the latest revision. Pass `revisions` if they are already listed. */
export async function readLatestRecord(release: Release, revisions?: Revision[]): Promise<ReleaseRecord | undefined> {
  const history = getHistory(release);
  const latest = getLatestRevision(revisions ?? (await history.list()));
  const record = latest && (await history.read(latest.number));
  // If the record was deleted after the list, the release was either uninstalled or upgraded.
  return latest && !record && revisions ? readLatestRecord(release) : record;
}

function getDriverName({ session, label }: Release): DriverName {
  const setting = session.settings.helm.driver || "secret";
  const driverName = parseDriverName(setting);
  if (driverName) return driverName;
  throw new ProviderError(`${JSON.stringify(setting)} is not a Helm storage driver.`, {
    code: "InvalidConfiguration",
    subject: label,
    hint: `Set the provider's helmReleaseSettings.driver, or PULUMI_K8S_HELM_DRIVER, to one of: ${DRIVER_NAMES.join(", ")}.`,
  });
}

async function listRevisions(release: Release, driverName: DriverName): Promise<Revision[]> {
  return (await getRecordStore(release, driverName).findLabels(release, { name: release.name }))
    .map((labels) => ({ number: Number(labels.version), status: String(labels.status), labels }))
    .sort((a, b) => a.number - b.number);
}

/** Throws if the driver that HELM_DRIVER names has the release. Installing it again would regenerate its passwords. */
async function assertNotInAmbientDriver(release: Release, driverName: DriverName): Promise<void> {
  const ambientName = parseDriverName(process.env.HELM_DRIVER);
  if (!ambientName || ambientName === driverName) return;
  const revisions = await listRevisions(release, ambientName).catch(ignoreRbacForbidden);
  if (!revisions || !getLatestRevision(revisions)) return;
  throw new ProviderError(
    `its records are in the storage driver ${ambientName}, but the provider uses ${driverName}.`,
    {
      code: "InvalidConfiguration",
      subject: release.label,
      details: [`The environment variable HELM_DRIVER names ${ambientName}, but does not configure the provider.`],
      hint: `Set the provider's helmReleaseSettings.driver, or the environment variable PULUMI_K8S_HELM_DRIVER, to ${ambientName}.`,
    },
  );
}
