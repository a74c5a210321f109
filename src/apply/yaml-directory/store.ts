import { CLIENT_SIDE_MANAGER } from "../../diff/field-managers.ts";
import { isSecret } from "../../kinds/config-maps-and-secrets.ts";
import { formatObject, formatObjectRef, getObjectRef, type ObjectRef } from "../../kinds/object.ts";
import type { Call } from "../../pulumi/call.ts";
import { findSecretPaths } from "../../secrets/secret-paths.ts";
import { redactor } from "../../secrets/secret-set.ts";
import { asObject, type JsonObject } from "../../util/json.ts";
import { formatMessage, ignoreProviderError, ProviderError } from "../../util/provider-error.ts";
import { parseYaml } from "../../yaml/read.ts";
import { writeYaml } from "../../yaml/write.ts";
import { normalizeInputs, withoutZeroValues } from "../normalize-inputs.ts";
import type { ObjectState } from "../state.ts";
import {
  type CreateOptions,
  type DryRunResult,
  keepRecordedNamespace,
  type ObjectStore,
  type RefreshResult,
  type UpdateOptions,
  type WriteResult,
} from "../store.ts";
import type { ClusterDependencies } from "../writer.ts";
import { getFileIdentity, type ManifestFiles } from "./manifest-files.ts";

const SKIPPED: DryRunResult = { outcome: "skipped", reason: "render mode does not use the API server." };

type RenderDependencies = Pick<ClusterDependencies, "cluster" | "settings" | "schemas" | "ownsObject">;

/** Stores each object as a YAML file, named and formatted as by the Go provider. This is render mode. */
export class YamlDirectoryStore implements ObjectStore {
  readonly supportsGenerateName = false;
  readonly #files: ManifestFiles;
  readonly #dependencies: RenderDependencies;

  constructor(files: ManifestFiles, dependencies: RenderDependencies) {
    this.#files = files;
    this.#dependencies = dependencies;
  }

  /** A file equals the Go provider's, except that a Patch keeps its zero values, which are its content. */
  normalizeInputs(inputs: JsonObject): Promise<JsonObject> {
    return this.#dependencies.ownsObject ? withoutZeroValues(inputs) : normalizeInputs(inputs);
  }

  async resolveNamespace(ref: ObjectRef, oldRef: ObjectRef | undefined, call: Call): Promise<string | undefined> {
    const { cluster, settings, schemas } = this.#dependencies;
    if ((await schemas.isNamespaced(ref)) === false) return undefined;
    if (settings.namespace !== undefined) return settings.namespace;
    return keepRecordedNamespace(oldRef, await cluster.getContextNamespace().catch(ignoreProviderError), call);
  }

  async shouldSkipUpdate(): Promise<boolean> {
    return false;
  }

  maskAssignedValues(object: JsonObject): JsonObject {
    return object;
  }

  getObjectKey(object: JsonObject): string {
    return getFileIdentity(getObjectRef(object));
  }

  async verifyState(state: ObjectState): Promise<void> {
    const collision = this.#files.findSharedFile(getObjectRef(state.object));
    if (!collision) return;
    const summary = `it shares the file ${collision.path} with ${formatObjectRef(collision.otherRef)}, so one is missing.`;
    const hint = "Run `pulumi up --refresh`, which writes the missing object to a file of its own.";
    throw new ProviderError(summary, { code: "InvalidState", hint });
  }

  async get(ref: ObjectRef): Promise<JsonObject | undefined> {
    const { path, content } = this.#files.read(ref);
    return content === undefined ? undefined : asObject(parseYaml(content, path)[0]);
  }

  async dryRunCreate({ inputs }: CreateOptions): Promise<DryRunResult> {
    // Throws if `inputs` cannot name a file.
    this.getObjectKey(inputs);
    return SKIPPED;
  }

  async dryRunUpdate(): Promise<DryRunResult> {
    return SKIPPED;
  }

  async create({ inputs, secretPaths = [] }: CreateOptions, call: Call): Promise<WriteResult> {
    const path = this.#files.write(getObjectRef(inputs), writeYaml(inputs));
    // The objects of a Release have no secret paths, so values are searched too.
    if (isSecret(inputs) || secretPaths.length > 0 || findSecretPaths(inputs, redactor, { numbers: true }).length > 0) {
      const summary = `${formatObject(inputs)} has secret values, which are written in plaintext to ${path}.`;
      const hint = "The file has mode 0600. Keep it out of version control, or encrypt it.";
      call.report.warn("PlaintextSecret", formatMessage(summary, hint));
    }
    return { state: { object: inputs, applied: inputs, fieldManager: CLIENT_SIDE_MANAGER, origin: "written" } };
  }

  async update(options: UpdateOptions, call: Call): Promise<WriteResult> {
    const { state } = await this.create(options, call);
    // The API version is part of the file's name.
    if (this.getObjectKey(options.state.object) !== this.getObjectKey(options.inputs)) await this.delete(options.state);
    const { initialApiVersion, fieldManager = state.fieldManager } = options.state;
    return { state: { ...state, initialApiVersion, fieldManager } };
  }

  async waitWithoutWrite({ state, inputs }: UpdateOptions): Promise<WriteResult> {
    return { state: { ...state, applied: inputs } };
  }

  async delete(state: ObjectState): Promise<void> {
    this.#files.remove(getObjectRef(state.object));
  }

  async refresh(state: ObjectState, inputs: JsonObject, call: Call): Promise<RefreshResult | undefined> {
    const expectedContent = writeYaml(state.applied);
    const { path, content } = this.#files.read(getObjectRef(state.object), expectedContent);
    if (content === undefined) return undefined;
    // A checkout on Windows may have changed the line endings, and nothing else.
    const edited = content.replaceAll("\r\n", "\n") !== expectedContent;
    if (edited) call.report.warn("Drift", `${path} has been edited. The next update overwrites it.`);
    return { state: { ...state, edited: edited || undefined }, inputs };
  }

  async importObject(ref: ObjectRef): Promise<ObjectState | undefined> {
    const object = await this.get(ref);
    return object && { object, applied: object };
  }
}
