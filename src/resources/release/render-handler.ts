import { hash } from "node:crypto";
import { applyDefaultNamespace } from "../../apply/scope.ts";
import type { ObjectStore } from "../../apply/store.ts";
import { fetchRenderModeCapabilities } from "../../helm/capabilities.ts";
import type { LocalChart } from "../../helm/chart.ts";
import type { TrackedRender } from "../../helm/taint-tracking.ts";
import { formatObject, getObjectRef } from "../../kinds/object.ts";
import type { Session } from "../../provider/session.ts";
import type { Call } from "../../pulumi/call.ts";
import type * as engine from "../../pulumi/resource.ts";
import type { ResourceState } from "../../pulumi/resource.ts";
import type { JsonObject } from "../../util/json.ts";
import type { Properties } from "../../util/properties.ts";
import { ignoreProviderError, ProviderError, prefixError } from "../../util/provider-error.ts";
import { writeYaml } from "../../yaml/write.ts";
import { diffChart, diffReleaseInputs, exposesSecret, isRenewalRequested, toDiffResult } from "./diff.ts";
import { checkInputs, loadChart } from "./inputs.ts";
import { reportPreview } from "./preview/report.ts";
import { Release } from "./release.ts";
import { renderRevision } from "./render.ts";
import { withoutSecretFields, withSecretFields } from "./secret-fields.ts";
import { buildOutputs, buildPreviewOutputs, DRIFT_KEY, getResourceNames, getStoredDrift } from "./state.ts";

/** The identity and digest of each written object, as a JSON string. It is secret, because digests cover secrets. */
const FILES_KEY = "__files";

const getStoredFiles = (old?: ResourceState): JsonObject[] => JSON.parse(String(old?.outputs.data[FILES_KEY] ?? "[]"));
const computeDigest = (object: JsonObject): string => hash("sha256", writeYaml(object));

/** Handles Releases in render mode, which writes their objects to YAML files and installs nothing. */
export class RenderReleaseHandler implements engine.ResourceHandler {
  readonly #session: Session;
  readonly #charts = new Map<string, LocalChart | undefined>();

  constructor(session: Session) {
    this.#session = session;
  }

  async check(request: engine.CheckRequest, call: Call): Promise<Properties> {
    const { inputs, chart } = await checkInputs(request, this.#session, call);
    this.#charts.set(call.urn, chart);
    return inputs;
  }

  async diff(request: engine.DiffRequest, call: Call): Promise<engine.DiffResult> {
    const { old, inputs } = request;
    const isRequested = this.#charts.has(call.urn) && (this.#session.settings.alwaysRender || isRenewalRequested(old));
    const secretReason = exposesSecret(old.outputs, inputs) ? "newly secret values" : undefined;
    const reason = isRequested || getStoredDrift(old).length > 0 ? "rendered files" : secretReason;
    return toDiffResult([...diffReleaseInputs(request), ...diffChart(request)], reason, inputs, call.urn);
  }

  async create({ inputs, preview }: engine.CreateRequest, call: Call): Promise<Pick<ResourceState, "id" | "outputs">> {
    const release = new Release(inputs, this.#session, call);
    return { id: preview ? "" : release.id, outputs: await (preview ? this.#preview(release) : this.#write(release)) };
  }

  update({ old, inputs, preview }: engine.UpdateRequest, call: Call): Promise<Properties> {
    const release = new Release(inputs, this.#session, call);
    if (old.outputs.data[FILES_KEY] === undefined) {
      const message = `${release.label} was installed by the Go provider. It is retained, and is no longer updated.`;
      call.report.warn("ObjectRetained", message);
    }
    return preview ? this.#preview(release, old) : this.#write(release, old);
  }

  async read(old: ResourceState, call: Call): Promise<ResourceState> {
    if (old.outputs.data.__inputs === undefined) {
      const hint = "Declare it as a new resource.";
      throw new ProviderError("in render mode there is no release to import.", { code: "InvalidInput", hint });
    }
    const drift: string[] = [];
    for (const file of getStoredFiles(old)) {
      const object = await this.#readFile(file);
      if (object && computeDigest(object) === file.digest) continue;
      drift.push(`the file of ${formatObject(file)} has been edited or deleted.`);
    }
    for (const message of drift) call.report.info("Drift", message);
    return { ...old, outputs: { ...old.outputs, data: { ...old.outputs.data, [DRIFT_KEY]: drift } } };
  }

  async delete({ old }: Pick<engine.DeleteRequest, "old">, call: Call): Promise<void> {
    const { deployment, store } = this.#session;
    // A file that this run has written, or that another resource now declares, is not removed.
    for (const file of getStoredFiles(old).filter((file) => !deployment.getOwner(store.getObjectKey(file)))) {
      await this.#modifyFile(file, call, (store) => store.delete({ object: file, applied: file }, undefined, call));
    }
  }

  async #preview(release: Release, old?: ResourceState): Promise<Properties> {
    const files = getStoredFiles(old);
    const oldObjects = await Promise.all(files.map((file) => this.#readFile(file)));
    // An edit may have moved a secret away from its stored path.
    const isEdited = oldObjects.some((object, index) => object && computeDigest(object) !== files[index]?.digest);
    const oldState = old && isEdited ? withoutSecretFields(old) : old;
    await reportPreview(release, this.#charts.get(release.call.urn), oldState, async (chart) => {
      const result = await this.#render(release, chart, true);
      return { ...result, title: "as files", oldObjects: oldObjects.filter((object) => object !== undefined) };
    });
    return buildPreviewOutputs(release.inputs);
  }

  async #write(release: Release, old?: ResourceState): Promise<Properties> {
    const { inputs, call, name, namespace } = release;
    const chart = this.#charts.get(call.urn) ?? (await loadChart(inputs.data, this.#session, call));
    const { objects } = await this.#render(release, chart, false);
    const files: JsonObject[] = [];
    for (const { object } of objects) {
      await this.#modifyFile(object, call, (store) => store.create({ inputs: object }, call));
      const { apiVersion, kind, name, namespace } = getObjectRef(object);
      const metadata = { name, ...(namespace && { namespace }) };
      files.push({ apiVersion, kind, metadata, digest: computeDigest(object) });
      this.#session.deployment.setOwner(this.#session.store.getObjectKey(object), { urn: call.urn, isNew: true });
    }
    if (old) await this.delete({ old }, call);
    const { name: chartName, version, appVersion } = chart.metadata;
    const status = { name, namespace, revision: 1, status: "rendered", chart: chartName, version, appVersion };
    const templateObjects = objects.filter(({ origin }) => origin === "template").map(({ object }) => object);
    const data = { status, resourceNames: getResourceNames(templateObjects), [FILES_KEY]: JSON.stringify(files) };
    return withSecretFields(buildOutputs(inputs, { data, secrets: [[FILES_KEY]] }), release, objects, old, true);
  }

  async #render(release: Release, chart: LocalChart, preview: boolean): Promise<TrackedRender> {
    const session = this.#session;
    const capabilities = await fetchRenderModeCapabilities(session, release.call);
    const hasCluster = !capabilities.isOffline;
    const pending = { release, chart, revision: 1, operation: "install" } as const;
    const result = await renderRevision(pending, {
      // The Go provider never renders a Release to files, so Helm's own default Kubernetes version applies.
      capabilities: hasCluster ? capabilities : {},
      includeCrds: !release.isEnabled("skipCrds"),
      allowsLookup: hasCluster,
      session,
      preview,
    });
    const included = result.objects.filter(({ origin }) => origin !== "hook" || release.runsHooks("install"));
    const objects = included.map(({ object }) => object);
    const namespaced = await applyDefaultNamespace(objects, release.namespace, session);
    return {
      ...result,
      objects: included.map((rendered, index) => ({ ...rendered, object: namespaced[index] ?? {} })),
    };
  }

  /** Calls `modify` unless writes are blocked, and prefixes an error with the name of `object`. */
  async #modifyFile(object: JsonObject, call: Call, modify: (store: ObjectStore) => Promise<unknown>): Promise<void> {
    try {
      await this.#session.children.beforeWrite(call);
      await modify(this.#session.store);
    } catch (error) {
      throw prefixError(formatObject(object), error);
    }
  }

  /** Returns `undefined` for a missing or unparsable file. A path that cannot be used at all fails the write. */
  #readFile(file: JsonObject): Promise<JsonObject | undefined> {
    return this.#session.getLiveObject(getObjectRef(file)).catch(ignoreProviderError);
  }
}
