// The data loss guard. Every deletion and every replacement of an object on a cluster passes it.

import { setTimeout as sleep } from "node:timers/promises";
import {
  formatObject,
  getAnnotation,
  getMetadataString,
  getObjectRef,
  getQualifiedName,
  getUid,
  isCrd,
} from "../../kinds/object.ts";
import { describeHeldData, mayHoldData } from "../../kinds/replacement.ts";
import { isSameOrRecreated } from "../../kinds/volume-claim-templates.ts";
import type { Cluster } from "../../kube/cluster.ts";
import { formatTruncatedList } from "../../util/format.ts";
import type { JsonObject } from "../../util/json.ts";
import { ProviderError } from "../../util/provider-error.ts";
import { getCurrentObject } from "../volumes/backup.ts";
import { hasOwner, listCustomResources, listNamespaceContents } from "./contents.ts";

const ALLOW_ANNOTATION = "pulumi.com/allowDataLoss";
const MAX_LISTED_OBJECTS = 10;
/** A deletion waits this long for the contents of a Namespace or CRD to shrink, as the run may be deleting them. */
const DRAIN_TIMEOUT_MS = 3000;
const POLL_INTERVAL_MS = 250;

export type DeletionCause =
  /** `destroy`, `--replace`, `replaceOnChanges`, or the resource left the program. */
  | { readonly type: "requested" }
  /** `change` forces a replacement. It is the subject of a sentence, such as "changing spec.accessModes". */
  | { readonly type: "replacement"; readonly change: string }
  /** The object is no longer in the output of its chart or manifest. */
  | { readonly type: "pruned" };

export interface Deletion {
  /** The object as the state records it. */
  readonly object: JsonObject;
  readonly cause: DeletionCause;
  /** The inputs of the replacement, if there is one. */
  readonly desired?: JsonObject | undefined;
  /** Whether the deletion skips `live` anyway, since it belongs to someone else. */
  readonly skips?: (live: JsonObject) => boolean;
  /** Whether the same operation deletes `content`, an object in the Namespace or of the CRD, in any case. */
  readonly deletesAnyway?: (content: JsonObject) => boolean;
  /** Replaces the next step that the error suggests before the opt-in. */
  readonly hint?: string;
}

export class DataLossGuard {
  readonly #cluster: Cluster;
  readonly #allowedIds: readonly string[];

  /** `allowedIds` are the entries of `PULUMI_K8S_ALLOW_DATA_LOSS`. */
  constructor(cluster: Cluster, allowedIds: readonly string[]) {
    this.#cluster = cluster;
    this.#allowedIds = allowedIds.map((id) => id.toLowerCase());
  }

  /** Returns the error that forbids a planned `deletion`, or `undefined` if it may proceed. */
  async checkPlan(deletion: Deletion, signal: AbortSignal): Promise<ProviderError | undefined> {
    if (!this.#needsCheck(deletion)) return undefined;
    // If the object cannot be read, it is assumed to be as recorded.
    const live = await this.#getLiveObject(deletion, signal).catch(() => deletion.object);
    return live && (await this.#inspect(deletion, live, signal))?.error;
  }

  /** Throws unless `deletion` may proceed now. Also throws if the object cannot be read. */
  async assertDeletable(deletion: Deletion, signal: AbortSignal): Promise<void> {
    const live = this.#needsCheck(deletion) && (await this.#getLiveObject(deletion, signal));
    if (!live) return;
    let [deadline, minCount] = [0, Infinity];
    for (;;) {
      const blocker = await this.#inspect(deletion, live, signal);
      if (!blocker) return;
      const count = blocker.contentCount;
      if (count > 0 && count < minCount) [deadline, minCount] = [Date.now() + DRAIN_TIMEOUT_MS, count];
      if (Date.now() >= deadline) throw blocker.error;
      await sleep(POLL_INTERVAL_MS, undefined, { signal });
    }
  }

  #needsCheck({ object, cause, desired }: Deletion): boolean {
    // A StatefulSet's retention policy may have changed since it was recorded.
    if (!mayHoldData(object) && object.kind !== "StatefulSet") return false;
    if (cause.type === "requested" && !isCrd(object)) return false;
    return !this.#allowedIds.includes(formatDataLossId(object).toLowerCase()) && !(desired && hasOptIn(desired));
  }

  /** Returns `undefined` if the deletion would not delete the live object. */
  async #getLiveObject({ object, skips }: Deletion, signal: AbortSignal): Promise<JsonObject | undefined> {
    const live = await getCurrentObject(this.#cluster, object, signal);
    if (!live || (getUid(object) !== undefined && !isSameOrRecreated(live, object))) return undefined;
    return skips?.(live) || getMetadataString(live, "deletionTimestamp") ? undefined : live;
  }

  async #inspect(
    deletion: Deletion,
    live: JsonObject,
    signal: AbortSignal,
  ): Promise<{ error: ProviderError; contentCount: number } | undefined> {
    const heldData = describeHeldData(live);
    // An edit that removes the annotation from the program withdraws the opt-in.
    const isWithdrawn = deletion.desired !== undefined && hasOptIn(deletion.object);
    if (heldData === undefined || (hasOptIn(live) && !isWithdrawn)) return undefined;
    const block = (contentCount: number, ...details: string[]) => ({
      error: createDataLossError(deletion, heldData, details),
      contentCount,
    });
    try {
      const contents = await this.#listContents(live, deletion.cause, signal);
      if (!contents) return block(0);
      const names = contents.filter((object) => !deletion.deletesAnyway?.(object)).map(formatObject);
      return names.length > 0
        ? block(names.length, `It has ${formatTruncatedList(names, MAX_LISTED_OBJECTS)}.`)
        : undefined;
    } catch (error) {
      if (!(error instanceof ProviderError)) throw error;
      return block(0, `Its objects could not be listed: ${error.summary}`);
    }
  }

  /** Lists the objects that make a Namespace or a CRD hold data. Returns `undefined` for other kinds. */
  async #listContents(live: JsonObject, cause: DeletionCause, signal: AbortSignal): Promise<JsonObject[] | undefined> {
    const ref = getObjectRef(live);
    if (ref.kind === "Namespace") return listNamespaceContents(this.#cluster, ref.name, signal);
    if (!isCrd(live)) return undefined;
    const objects = await listCustomResources(this.#cluster, live, signal);
    return cause.type === "requested" ? objects.filter((object) => !hasOwner(object)) : objects;
  }
}

function hasOptIn(object: JsonObject): boolean {
  return getAnnotation(object, ALLOW_ANNOTATION) === "true";
}

/** Returns `KIND/NAMESPACE/NAME` or `KIND/NAME`, the form that `PULUMI_K8S_ALLOW_DATA_LOSS` takes. */
function formatDataLossId(object: JsonObject): string {
  const ref = getObjectRef(object);
  return `${ref.kind}/${getQualifiedName(ref)}`;
}

function createDataLossError({ object, cause, hint }: Deletion, heldData: string, details: string[]): ProviderError {
  const optIn =
    `To delete the data, set PULUMI_K8S_ALLOW_DATA_LOSS=${formatDataLossId(object)}, ` +
    `or annotate the object with ${ALLOW_ANNOTATION}: "true".`;
  const create = (summary: string, defaultHint: string): ProviderError =>
    new ProviderError(summary, {
      code: "DataLoss",
      subject: formatObject(object),
      details,
      hint: `${hint ?? defaultHint} ${optIn}`,
    });
  switch (cause.type) {
    case "replacement":
      return create(`${cause.change} requires replacing it, which deletes ${heldData}.`, "Revert the change.");
    case "pruned":
      return create(
        `it is no longer in the output of its chart or manifest, and deleting it deletes ${heldData}.`,
        "Revert the change, or keep the object and remove it from the stack with `pulumi state delete`.",
      );
    case "requested":
      return create(
        `deleting it deletes ${heldData}, including those that this stack does not manage.`,
        "Delete those objects first. If they belong to this stack, run once with --continue-on-error, then again.",
      );
  }
}
