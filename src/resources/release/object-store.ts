import { PreconditionError } from "../../apply/api-errors.ts";
import { type CreateObjectResult, createObject } from "../../apply/create.ts";
import { runDryRun } from "../../apply/dry-run.ts";
import { retryWrite } from "../../apply/retry.ts";
import type { CreateOptions, DryRunResult, ObjectStore, UpdateOptions } from "../../apply/store.ts";
import { findPredecessors } from "../../apply/takeover.ts";
import { updateObject } from "../../apply/update.ts";
import { resizeVolumes } from "../../apply/volumes/expand.ts";
import { type ClusterDependencies, ObjectWriter } from "../../apply/writer.ts";
import { getObjectGroupKind, getObjectRef, getUid } from "../../kinds/object.ts";
import { redactor } from "../../secrets/secret-set.ts";
import type { JsonObject } from "../../util/json.ts";
import { getSecretStrings } from "../../util/properties.ts";
import { FIELD_MANAGER } from "./ownership.ts";
import type { Release } from "./release.ts";

/** Secrets also contain user and database names, which should not be masked in every message. */
const MIN_PASSWORD_LENGTH = 10;

/** Adds those of `texts` that are long enough to be passwords to the redactor. */
export function redactPasswords(texts: readonly string[]): void {
  for (const text of texts) if (text.length >= MIN_PASSWORD_LENGTH) redactor.add(text);
}

interface StoreOptions {
  /** Updates with PUT, as `forceUpdate` asks, which also removes the fields that others have added. */
  usesPut: boolean;
  /** The group-kinds whose CRD the same revision creates or changes, so that no dry run is possible. */
  pendingKinds: ReadonlySet<string>;
}

/** Writes and dry-runs the objects of one release. As with Helm, an unknown field is only a warning. */
export class ReleaseObjectStore implements Pick<ObjectStore, "dryRunCreate" | "dryRunUpdate"> {
  readonly #release: Release;
  readonly #options: StoreOptions;
  readonly #dependencies: ClusterDependencies;

  constructor(release: Release, options: StoreOptions) {
    const { session } = release;
    this.#release = release;
    this.#options = options;
    // The provider's apply mode has never applied to Releases.
    const settings = { ...session.settings, enableServerSideApply: true, upsertExistingObjects: false };
    this.#dependencies = { ...session, settings };
  }

  dryRunCreate(options: CreateOptions, isDeleteBeforeReplace: boolean): Promise<DryRunResult> {
    return this.#dryRun(options, isDeleteBeforeReplace, (writer) =>
      this.#create(options, writer, isDeleteBeforeReplace),
    );
  }

  dryRunUpdate(options: UpdateOptions): Promise<DryRunResult> {
    return this.#dryRun(options, false, (writer) => this.#update(options, writer));
  }

  create(options: CreateOptions): Promise<JsonObject> {
    return this.#write(options, (writer) => this.#create(options, writer, false));
  }

  update(options: UpdateOptions): Promise<JsonObject> {
    return this.#write(options, (writer) => this.#update(options, writer));
  }

  async #dryRun(options: CreateOptions, isDeleteBeforeReplace: boolean, write: Write): Promise<DryRunResult> {
    const { inputs } = options;
    if (this.#options.pendingKinds.has(getObjectGroupKind(inputs)))
      return { outcome: "skipped", reason: `the CRD of ${inputs.kind} changes in the same revision.` };
    const { session, call } = this.#release;
    return runDryRun(session.schemas, inputs, isDeleteBeforeReplace, call, () => this.#send(options, true, write));
  }

  async #write(options: CreateOptions, write: Write): Promise<JsonObject> {
    const { session, call, timeoutSeconds } = this.#release;
    const send = (): Promise<CreateObjectResult> => this.#send(options, false, write);
    return (await retryWrite(session.schemas, { ...options, timeoutSeconds }, call, send)).result;
  }

  async #send({ inputs, secretPaths = [] }: CreateOptions, dryRun: boolean, write: Write): Promise<CreateObjectResult> {
    const ref = getObjectRef(inputs);
    // An API server that still has the previous schema of a CRD would silently prune a new field.
    const isStrict = !dryRun && this.#dependencies.schemas.wasRecentlyUpdated(ref);
    const options = { dryRun, isStrict, patchManager: FIELD_MANAGER };
    try {
      return await write(await ObjectWriter.create(this.#dependencies, ref, options, this.#release.call));
    } catch (error) {
      // The error may quote a field that the chart derived from a secret.
      redactPasswords(getSecretStrings({ data: inputs, secrets: secretPaths }));
      throw error;
    }
  }

  #create(
    { inputs }: CreateOptions,
    writer: ObjectWriter,
    isDeleteBeforeReplace: boolean,
  ): Promise<CreateObjectResult> {
    const options = { inputs, writer, manager: FIELD_MANAGER, isDeleteBeforeReplace };
    return createObject(this.#dependencies, options, this.#release.call);
  }

  async #update(options: UpdateOptions, writer: ObjectWriter): Promise<CreateObjectResult> {
    const { call, timeoutSeconds } = this.#release;
    const request = { ...options, timeoutSeconds, cachedLiveObject: options.state.object };
    const { inputs, state } = await resizeVolumes(this.#dependencies, request, writer.dryRun, call);
    const planned = state.object;
    if (this.#options.usesPut)
      return { live: planned, result: await writer.put(await writer.buildBody(inputs), planned, FIELD_MANAGER) };
    const readLiveObject = async (): Promise<JsonObject> => {
      const live = await this.#dependencies.cluster.get(writer.ref);
      if (live && getUid(live) === getUid(planned)) return live;
      throw new PreconditionError("someone else deleted it after it was read.", { code: "NotFound", hint: "Retry." });
    };
    return updateObject(
      this.#dependencies,
      {
        writer,
        inputs,
        manager: FIELD_MANAGER,
        previous: state.applied,
        predecessors: findPredecessors(planned),
        cachedLiveObject: planned,
        readLiveObject,
        isRelease: true,
      },
      this.#release.call,
    );
  }
}

type Write = (writer: ObjectWriter) => Promise<CreateObjectResult>;
