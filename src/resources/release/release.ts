import pLimit from "p-limit";
import type { HelmOptions } from "../../helm/helm.ts";
import type { PostRenderer } from "../../helm/render.ts";
import { getGroupKind, getObjectRef, type ObjectRef } from "../../kinds/object.ts";
import type { Session } from "../../provider/session.ts";
import type { Call } from "../../pulumi/call.ts";
import { publicNames } from "../../secrets/public-names.ts";
import { asObject, type JsonObject } from "../../util/json.ts";
import type { Properties } from "../../util/properties.ts";
import { DEFAULT_TIMEOUT_SECONDS } from "./inputs.ts";

const CLEANUP_TIMEOUT_MS = 5000;
/** Bounds the number of live objects in memory, across all releases. */
const limitConcurrency = pLimit(32);

/** An object of a release. `ref` has the namespace that the object is deployed to. */
export interface ReleaseResource {
  object: JsonObject;
  ref: ObjectRef;
}

/** One release, with its checked inputs, during one call from the engine. */
export class Release {
  readonly inputs: Properties;
  readonly session: Session;
  readonly call: Call;
  readonly name: string;
  readonly namespace: string;
  readonly id: string;
  /** The subject of messages, such as `Release shop/web`. */
  readonly label: string;
  readonly values: JsonObject;
  readonly timeoutSeconds: number;
  readonly shouldWait: boolean;
  readonly reusesValues: boolean;
  readonly postRenderer: PostRenderer | undefined;

  constructor(inputs: Properties, session: Session, call: Call) {
    this.inputs = inputs;
    this.session = session;
    this.call = call;
    this.name = String(inputs.data.name);
    this.namespace = String(inputs.data.namespace);
    this.id = `${this.namespace}/${this.name}`;
    this.label = `Release ${this.id}`;
    this.values = asObject(inputs.data.values);
    this.timeoutSeconds = Number(inputs.data.timeout) || DEFAULT_TIMEOUT_SECONDS;
    this.shouldWait = this.isEnabled("atomic") || !this.isEnabled("skipAwait");
    this.reusesValues = this.isEnabled("reuseValues") && !this.isEnabled("resetValues");
    this.postRenderer = inputs.data.postrender ? { command: String(inputs.data.postrender), args: [] } : undefined;
  }

  get helmOptions(): HelmOptions {
    return { settings: this.session.settings.helm, signal: this.call.signal };
  }

  isEnabled(option: string): boolean {
    return this.inputs.data[option] === true;
  }

  /** Returns whether `operation` runs hooks. Despite its name, programs use `disableCRDHooks` to skip upgrade hooks. */
  runsHooks(operation: "install" | "upgrade" | "rollback"): boolean {
    return !this.isEnabled("disableWebhooks") && !(operation !== "install" && this.isEnabled("disableCRDHooks"));
  }

  /** Returns this release or, if the run was cancelled, a copy with a short timeout for cleanup. */
  withoutCancellation(): Release {
    const { urn, report, signal } = this.call;
    if (!signal.aborted) return this;
    return new Release(this.inputs, this.session, { urn, report, signal: AbortSignal.timeout(CLEANUP_TIMEOUT_MS) });
  }

  /** Returns a key for `ref` that depends neither on its API version nor on whether the chart sets the namespace. */
  getResourceKey(ref: ObjectRef): string {
    return `${getGroupKind(ref)} ${ref.namespace ?? this.namespace} ${ref.name}`;
  }

  /** Resolves the namespace of each of `objects`, in order, with one scope lookup per kind. */
  resolveResources(objects: readonly JsonObject[]): Promise<ReleaseResource[]> {
    const scopes = new Map<string, Promise<boolean | undefined>>();
    const resolveResource = async (object: JsonObject): Promise<ReleaseResource> => {
      const ref = getObjectRef(object);
      publicNames.addKind(ref.kind);
      const isNamespaced = await scopes.getOrInsertComputed(getGroupKind(ref), () => this.session.isNamespaced(ref));
      const namespace = isNamespaced === false ? undefined : (ref.namespace ?? this.namespace);
      return { object, ref: { ...ref, namespace } };
    };
    return Promise.all(objects.map(resolveResource));
  }

  /** Calls `visit` for each of `objects`, with limited concurrency. */
  async mapResources<T>(objects: JsonObject[], visit: (resource: ReleaseResource) => Promise<T>): Promise<T[]> {
    return limitConcurrency.map(await this.resolveResources(objects), visit);
  }
}
