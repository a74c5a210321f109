import { hash } from "node:crypto";
import { retryOnUnavailableWebhook } from "../apply/retry.ts";
import { PROVIDER_MANAGER } from "../apply/writer.ts";
import { getTimeoutSeconds } from "../await/annotations.ts";
import { formatObjectRef, type ObjectRef } from "../kinds/object.ts";
import { CONFIG_MAPS } from "../kube/api-resources.ts";
import type { Cluster } from "../kube/cluster.ts";
import { ApiError, hasReason, ignoreRbacForbidden } from "../kube/errors.ts";
import type { Call } from "../pulumi/call.ts";
import { formatMessage } from "../util/provider-error.ts";
import { parseUrn } from "../util/urn.ts";

/**
 * A ConfigMap that exists from the first write of a Chart v4 until its post-install hooks have succeeded. A component has
 * no state that its provider can read, and after a failed or killed install the chart's objects suggest an upgrade.
 */
export class InstallMarker {
  readonly #cluster: Cluster;
  readonly #ref: ObjectRef;
  readonly #call: Call;

  /** `call` is the chart's Construct. */
  constructor(cluster: Cluster, namespace: string, call: Call) {
    const name = `pulumi-pending-install-${hash("sha256", call.urn).slice(0, 12)}`;
    this.#cluster = cluster;
    this.#ref = { apiVersion: "v1", kind: "ConfigMap", namespace, name };
    this.#call = call;
  }

  /** Whether the marker exists. Returns `undefined` if RBAC denies reading it. */
  exists(): Promise<boolean | undefined> {
    return this.#cluster.get(this.#ref, this.#call.signal).then((live) => live !== undefined, ignoreRbacForbidden);
  }

  /** Creates the marker. Only warns if the API server rejects it, since the install can succeed without it. */
  async create(): Promise<void> {
    const { apiVersion, kind, namespace, name } = this.#ref;
    const { signal, urn, report } = this.#call;
    const body = { apiVersion, kind, metadata: { name }, data: { chart: parseUrn(urn).name } };
    const write = (): Promise<unknown> =>
      this.#cluster.client.create(CONFIG_MAPS, namespace, body, { fieldManager: PROVIDER_MANAGER, signal });
    await retryOnUnavailableWebhook(getTimeoutSeconds({}, undefined), this.#call, write).catch((error: unknown) => {
      if (!(error instanceof ApiError)) throw error;
      if (error.status.reason === "AlreadyExists") return;
      const summary = `${formatObjectRef(this.#ref)} cannot be created, so if this update fails, the next one may skip the post-install hooks.`;
      report.warn("Hook", formatMessage(summary, error.summary));
    });
  }

  /** Deletes the marker. Throws if it remains, since the next update would run the hooks again. */
  async delete(): Promise<void> {
    await this.#cluster.client.delete(CONFIG_MAPS, this.#ref).catch(async (error: unknown) => {
      if (!hasReason(error, "NotFound") && (await this.exists())) throw error;
    });
  }
}
