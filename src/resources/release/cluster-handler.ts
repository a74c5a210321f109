import type { LocalChart } from "../../helm/chart.ts";
import type { Session } from "../../provider/session.ts";
import type { Call } from "../../pulumi/call.ts";
import type * as engine from "../../pulumi/resource.ts";
import { PartialFailureError, type ResourceState } from "../../pulumi/resource.ts";
import { publishPlan } from "../../system/plan-channel.ts";
import { isReadOnlyMode } from "../../system/process.ts";
import { isDeepEqual } from "../../util/json.ts";
import { type Properties, UNKNOWN } from "../../util/properties.ts";
import { ignoreProviderError, prefixError } from "../../util/provider-error.ts";
import { getChartCrds } from "./crds.ts";
import { diffRelease, type ReleaseDiff, toDiffResult } from "./diff.ts";
import { checkInputs } from "./inputs.ts";
import { withMarker } from "./interruption-marker.ts";
import { assertRecordsPersist } from "./records/history.ts";
import { confirmRevision, findInterruptedInstall, findLockError } from "./records/lock.ts";
import { findRevisions, prepareRevision } from "./records/revisions.ts";
import { Release } from "./release.ts";
import { toRemainingRelease } from "./remaining-release.ts";
import {
  findPendingRestarts,
  performPendingRestarts,
  previewPendingRestarts,
  restoreRestartState,
  withRestartState,
} from "./restart-state.ts";
import * as state from "./state.ts";

/** Handles Releases that are installed in a cluster. */
export class ClusterReleaseHandler implements engine.ResourceHandler {
  readonly #session: Session;
  /** By URN, the chart that Check loaded, so that the same chart is diffed and deployed. */
  readonly #charts = new Map<string, LocalChart>();
  readonly #diffs = new Map<string, ReleaseDiff>();
  /** The IDs of the releases that this run has installed. Delete skips them. */
  readonly #installedIds = new Set<string>();
  /** By release ID, the URN that keeps the release in this run. The Delete of any other URN skips it. */
  readonly #ownerUrns = new Map<string, string>();
  /** By URN, the old state of each release whose name or namespace changes. */
  readonly #renamedStates = new Map<string, ResourceState>();

  constructor(session: Session) {
    this.#session = session;
  }

  async check(request: engine.CheckRequest, call: Call): Promise<Properties> {
    const { handovers } = this.#session.deployment;
    const { inputs, chart } = await handovers.trackRender(() => checkInputs(request, this.#session, call));
    const { oldInputs } = request;
    const release = new Release(inputs, this.#session, call);
    if (oldInputs) {
      const isChanged = !isDeepEqual(state.withoutValueFiles(oldInputs.data), state.withoutValueFiles(inputs.data));
      if (isChanged && (await this.#session.clusterGuard.shouldSkipUpdate(release.label, call))) return oldInputs;
    } else if (!request.inputs.data.name && inputs.data.namespace !== UNKNOWN) {
      // An interrupted install leaves no state, so only Helm's record has its generated name.
      inputs.data.name = (await findInterruptedInstall(release).catch(ignoreProviderError)) || release.name;
    }
    if (release.isEnabled("takeOwnership"))
      handovers.addAdoptingRelease(call.urn, `${release.namespace}/${inputs.data.name}`);
    // A Check without old inputs that follows a Diff begins a replacement.
    if (!oldInputs) for (const [id, urn] of this.#ownerUrns) if (urn === call.urn) this.#ownerUrns.delete(id);
    if (!chart) return inputs;
    this.#charts.set(call.urn, chart);
    const crds = oldInputs || inputs.data.skipCrds ? [] : getChartCrds(chart, release.values);
    for (const { withoutSchemas, getFullCrd } of crds) this.#session.registerPendingCrd(withoutSchemas, getFullCrd);
    return inputs;
  }

  async diff(request: engine.DiffRequest, call: Call): Promise<engine.DiffResult> {
    const { old, inputs } = request;
    const { clusterGuard, cluster } = this.#session;
    const release = new Release(inputs, this.#session, call);
    const chart = this.#charts.get(call.urn);
    const hasNewEndpoint = chart && (await clusterGuard.hasDifferentEndpoint(state.getStoredCluster(old)));
    // Throws for a different cluster. An unreachable cluster fails only the steps that need it.
    if (hasNewEndpoint && (await cluster.getIdentity().catch(ignoreProviderError)))
      await findRevisions(new Release(state.getStoredInputs(old), this.#session, call), old);
    const { changes, action, reason } = await diffRelease(request, release, chart);
    this.#diffs.set(call.urn, { changes, action });
    if (changes.some(({ replaces }) => replaces)) this.#renamedStates.set(call.urn, old);
    else if (chart) {
      this.#ownerUrns.set(old.id, call.urn);
      this.#session.deployment.handovers.addRemainingRelease(toRemainingRelease(release));
    }
    if (isReadOnlyMode() && chart && action !== "upgrade")
      await (await import("./preview/preview.ts")).reportGeneratedValues(release, chart, old);
    if (action === "none") this.#charts.delete(call.urn);
    if (chart) await restoreRestartState(release, old, action === "upgrade");
    const needsRestart = chart !== undefined && action === "none" && (await findPendingRestarts(release)).length > 0;
    return toDiffResult(changes, needsRestart ? "Pod restart" : reason, inputs, call.urn);
  }

  async create({ inputs, preview }: engine.CreateRequest, call: Call): Promise<Pick<ResourceState, "id" | "outputs">> {
    const release = new Release(inputs, this.#session, call);
    if (!preview) return { id: release.id, outputs: await this.#deploy(release) };
    const replaced = await this.#findReplacedRelease(call);
    await (await import("./preview/preview.ts")).previewRevision(release, this.#takeChart(call), {
      replaced,
      isDeletedFirst: this.#diffs.has(call.urn) && !this.#renamedStates.has(call.urn),
    });
    return { id: "", outputs: state.buildPreviewOutputs(inputs) };
  }

  async update(request: engine.UpdateRequest, call: Call): Promise<Properties> {
    const { old, inputs, preview } = request;
    const release = new Release(inputs, this.#session, call);
    const { action } = this.#diffs.get(call.urn) ?? (await diffRelease(request, release, this.#charts.get(call.urn)));
    if (action !== "upgrade") {
      if (!preview) {
        const error = await performPendingRestarts(release);
        if (error) throw error.withPrefix(release.label);
      } else if (!(await previewPendingRestarts(release))) {
        call.report.info("StateUpdated", "only the Pulumi state changes. No revision is created.");
        publishPlan(call.urn, { type: "state-only" });
      }
      return withRestartState(state.withNewInputs(inputs, old.outputs), release, old);
    }
    if (!preview) return withMarker(old, () => this.#deploy(release, old));
    await (await import("./preview/preview.ts")).previewRevision(release, this.#takeChart(call), { old });
    return state.buildPreviewOutputs(inputs);
  }

  async read(old: ResourceState, call: Call): Promise<ResourceState | undefined> {
    const { importRelease, refreshRelease } = await import("./read.ts");
    if (old.outputs.data.__inputs === undefined) return importRelease(old.id, this.#session, call);
    const release = new Release(state.getStoredInputs(old), this.#session, call);
    return refreshRelease(release, old).catch((error) => {
      if (this.#session.clusterGuard.shouldRemoveFromState(release.label, error, call)) return undefined;
      if (this.#session.clusterGuard.shouldSkipRefresh(error, call)) return old;
      throw prefixError(release.label, error);
    });
  }

  async delete({ old }: engine.DeleteRequest, call: Call): Promise<void> {
    const release = new Release(state.getStoredInputs(old), this.#session, call);
    const { id, label } = release;
    if (this.#installedIds.has(id) || (this.#ownerUrns.get(id) ?? call.urn) !== call.urn)
      return call.report.info(
        "ObjectRetained",
        `${label} is retained: another resource of the program now manages it.`,
      );
    try {
      const { revisions, isReinstalled } = await findRevisions(release, old);
      assertRecordsPersist(release, revisions);
      if (revisions.length === 0) return;
      if (isReinstalled)
        return call.report.warn(
          "ObjectRetained",
          `${label} is retained: someone else has installed or adopted it since.`,
        );
      const lockError = await findLockError(release, revisions);
      if (lockError) throw lockError;
      const [{ uninstallRelease }, { RELEASE_REPLACEMENT }] = await Promise.all([
        import("./uninstall.ts"),
        import("./removal.ts"),
      ]);
      const isRenamed = this.#renamedStates.values().some((renamed) => renamed.id === old.id);
      const cause = isRenamed ? RELEASE_REPLACEMENT : ({ type: "requested" } as const);
      await withMarker(old, () => uninstallRelease(release, revisions, cause));
    } catch (error) {
      if (!this.#session.clusterGuard.shouldRemoveFromState(label, error, call)) throw prefixError(label, error);
    }
  }

  async #deploy(release: Release, old?: ResourceState): Promise<Properties> {
    const { inputs, call, id } = release;
    const [{ pending, revisions }, cluster, replaced, { deployRevision }, { withSecretFields }] = await Promise.all([
      prepareRevision(release, this.#takeChart(call), old),
      this.#session.clusterGuard.getIdentity(),
      old ? undefined : this.#findReplacedRelease(call),
      import("./deploy.ts"),
      import("./secret-fields.ts"),
    ]).catch((error) => Promise.reject(prefixError(release.label, error)));
    const { record, objects, error } = await deployRevision(pending, { revisions, old, replaced });
    const recordOutputs = state.buildRecordOutputs(inputs, record, cluster);
    const secretOutputs = await withSecretFields(recordOutputs, release, objects, old, error === undefined);
    if (!old) {
      this.#installedIds.add(id);
      // The timer fires after the response has been sent.
      setTimeout(() => confirmRevision(release, record.revision));
    }
    const failure = error ?? (await performPendingRestarts(release));
    const outputs = withRestartState(secretOutputs, release, old);
    if (failure) throw new PartialFailureError(failure, { id, inputs, outputs });
    return outputs;
  }

  /** Returns the release that the resource of `call` had before its name or namespace changed, if it is still there. */
  async #findReplacedRelease(call: Call): Promise<Release | undefined> {
    const old = this.#renamedStates.get(call.urn);
    if (!old) return undefined;
    const release = new Release(state.getStoredInputs(old), this.#session, call);
    // If the provider is replaced too, the old release is on another cluster.
    const found = await findRevisions(release, old).catch(ignoreProviderError);
    return found && !found.isReinstalled ? release : undefined;
  }

  #takeChart({ urn }: Call): LocalChart | undefined {
    const chart = this.#charts.get(urn);
    this.#charts.delete(urn);
    return chart;
  }
}
