import { setTimeout as sleep } from "node:timers/promises";
import { getBuiltInKind } from "../../kinds/built-in.ts";
import { getApiGroup, getObjectRef, getUid, type ObjectRef } from "../../kinds/object.ts";
import { type Cluster, type ClusterIdentity, compareClusters, formatCluster } from "../../kube/cluster.ts";
import { ClusterNotFoundError, ClusterUnreachableError } from "../../kube/errors.ts";
import type { Call } from "../../pulumi/call.ts";
import type { JsonObject } from "../../util/json.ts";
import { formatMessage, ignoreProviderError, type ProviderError } from "../../util/provider-error.ts";
import { PreconditionError } from "../api-errors.ts";
import type { Settings } from "../settings.ts";
import type { ObjectState } from "../state.ts";

const TRUST_CLUSTER_HINT = "run `pulumi refresh` once with PULUMI_K8S_TRUST_CLUSTER=true";
/** How long a missing object waits for another object of this run to be found with its UID. */
const UID_MATCH_TIMEOUT_MS = 2000;

interface LookupOptions {
  /** The object in another API version than the state's. */
  ref?: ObjectRef;
  /** The object, if a list has just returned it. */
  listed?: JsonObject | undefined;
}

/** Prevents a 404 from another cluster, or an outage, from being taken for a deletion. */
export class ClusterIdentityGuard {
  readonly #cluster: Cluster;
  readonly #settings: Settings;
  readonly #uidMatched = Promise.withResolvers<true>();
  /** Recorded endpoints that have proved to be this cluster's. */
  readonly #verifiedEndpoints = new Set<string>();
  #hasResponded = false;

  constructor(cluster: Cluster, settings: Settings) {
    this.#cluster = cluster;
    this.#settings = settings;
  }

  /** Returns the identity to store in place of `recorded`. It does not throw, since the write has been made. */
  async getIdentity(recorded?: ClusterIdentity): Promise<ClusterIdentity | undefined> {
    const current = await this.#cluster.getIdentity().catch(ignoreProviderError);
    // An account that cannot read `kube-system` keeps the UID that another account recorded.
    if (recorded && (!current || (!current.uid && getEndpointKey(current) === getEndpointKey(recorded))))
      return recorded;
    return current ?? this.#cluster.getAddress().catch(ignoreProviderError);
  }

  /** Records that an object whose state has the identity `recorded` was found here with its UID. */
  recordUidMatch(recorded: ClusterIdentity | undefined): void {
    this.#hasResponded = true;
    this.#uidMatched.resolve(true);
    if (recorded) this.#verifiedEndpoints.add(getEndpointKey(recorded));
  }

  /** Returns the live object with the name in `state`, whose UID may differ. `undefined` means that it was deleted. */
  async findLiveObject(
    state: ObjectState,
    call: Call,
    { ref, listed }: LookupOptions = {},
  ): Promise<JsonObject | undefined> {
    const live = listed ?? (await this.#getInAnyGroup(ref ?? getObjectRef(state.object), call.signal));
    this.#hasResponded = true;
    if (live && getUid(live) === getUid(state.object)) {
      this.recordUidMatch(state.cluster);
      return live;
    }
    return (await this.verifyCluster(state.cluster)) === "same" ? live : undefined;
  }

  /**
   * Verifies that the provider is connected to `recorded`, the cluster in a resource's state. Call it before treating a
   * 404 as a deletion. Returns "recreated" if the server URL is the same but the CA or the kube-system UID differs.
   */
  async verifyCluster(recorded: ClusterIdentity | undefined): Promise<"same" | "recreated"> {
    if (this.#settings.trustCluster) return "same";
    const current = await this.#cluster.getIdentity();
    if (!recorded) {
      // State from the Go provider has no cluster identity. Another resource's UID match confirms the cluster.
      if (this.#isClusterConfiguredExplicitly()) return "same";
      if (await Promise.race([this.#uidMatched.promise, sleep(UID_MATCH_TIMEOUT_MS, false)])) return "same";
      throw new PreconditionError(`not found on ${current.server}, and the state has no cluster identity.`, {
        code: "ClusterMismatch",
        hint: `Check current-context in the kubeconfig. If it is correct, ${TRUST_CLUSTER_HINT}.`,
      });
    }
    const isKnown =
      compareClusters(recorded, current) === "same" || this.#verifiedEndpoints.has(getEndpointKey(recorded));
    if (isKnown && (!recorded.uid || !current.uid || recorded.uid === current.uid)) return "same";
    if (recorded.server === current.server) return "recreated";
    throw new PreconditionError("the provider's cluster differs from the cluster in the state.", {
      code: "ClusterMismatch",
      details: [`State:    ${formatCluster(recorded)}`, `Provider: ${formatCluster(current)}`],
      hint: `Restore the previous kubeconfig context. To remove the old cluster's resources from the state, ${TRUST_CLUSTER_HINT}.`,
    });
  }

  /** Whether the kubeconfig names an endpoint that is not known to be that of `recorded`. Reads only files. */
  async hasDifferentEndpoint(recorded: ClusterIdentity | undefined): Promise<boolean> {
    if (!recorded || this.#verifiedEndpoints.has(getEndpointKey(recorded))) return false;
    const current = await this.#cluster.getAddress().catch(ignoreProviderError);
    return current !== undefined && getEndpointKey(current) !== getEndpointKey(recorded);
  }

  /** Whether `deleteUnreachable` removes `subject` from the state after `error`. Warns if so. */
  shouldRemoveFromState(subject: string, error: unknown, { report }: Call): boolean {
    if (!this.#settings.deleteUnreachable || !this.#isUnreachable(error)) return false;
    const summary = `${subject} is removed from the state, since its cluster is unreachable and deleteUnreachable is set.`;
    report.warn("ClusterUnreachable", formatMessage(summary, error.summary));
    return true;
  }

  /** Whether `skipUpdateUnreachable` keeps the state unchanged after a refresh failed with `error`. Warns if so. */
  shouldSkipRefresh(error: unknown, { report }: Call): boolean {
    if (!this.#settings.skipUpdateUnreachable || !this.#isUnreachable(error)) return false;
    const summary = "The cluster is unreachable, so its objects are not refreshed.";
    report.warnOnce("ClusterUnreachable", formatMessage(summary, error.summary), summary);
    return true;
  }

  /** Whether `skipUpdateUnreachable` postpones the update of `subject`. Warns if so. */
  async shouldSkipUpdate(subject: string, { report }: Call): Promise<boolean> {
    if (!this.#settings.skipUpdateUnreachable) return false;
    const error = await this.#cluster.getIdentity().catch((error: unknown) => error);
    if (!this.#isUnreachable(error)) return false;
    const summary = `${subject} is not updated: the cluster is unreachable (skipUpdateUnreachable).`;
    report.warn("ClusterUnreachable", formatMessage(summary, error.summary));
    return true;
  }

  /** A cluster that has responded in this run, or that rejects the credentials, is not unreachable. */
  #isUnreachable(error: unknown): error is ProviderError {
    return (error instanceof ClusterUnreachableError || error instanceof ClusterNotFoundError) && !this.#hasResponded;
  }

  /** Whether the provider's settings select the cluster, so that the ambient kubeconfig context cannot change it. */
  #isClusterConfiguredExplicitly(): boolean {
    const { access, clusterIdentifier } = this.#settings;
    return Boolean(access.context || access.cluster || clusterIdentifier || /[\n{]/.test(access.kubeconfig ?? ""));
  }

  /** Reads `ref`, also in the API group to which its kind has moved. */
  async #getInAnyGroup(ref: ObjectRef, signal: AbortSignal): Promise<JsonObject | undefined> {
    const live = await this.#cluster.get(ref, signal);
    const apiVersion = getBuiltInKind(ref)?.replacementApiVersion;
    const hasMoved = apiVersion !== undefined && getApiGroup(apiVersion) !== getApiGroup(ref.apiVersion);
    return live ?? (hasMoved ? this.#cluster.get({ ...ref, apiVersion }, signal) : undefined);
  }
}

function getEndpointKey({ server, ca }: ClusterIdentity): string {
  return `${server} ${ca}`;
}
