// An object that holds data. It may be deleted only at the user's request.
import assert from "node:assert/strict";
import * as k8s from "@pulumi/kubernetes";
import type { Json } from "../../../sandbox/api.ts";
import { type Kube, workload } from "../../support/index.ts";
import { createResource, NO_AWAIT_ANNOTATIONS, setAt } from "./manifests.ts";
import type { Model, ModelContext, RoundPlan } from "./model.ts";

interface DataKind {
  name: string;
  base: Json;
  immutablePath: string;
  /** The object is a child of a ConfigGroup, so its removal from the manifest is not a request to delete it. */
  isChild?: boolean;
}

interface Declaration {
  isPresent: boolean;
  /** Determines the value at `immutablePath`. */
  revision: number;
  labelRevision: number;
  request?: "allowDataLoss" | "replaceOnChanges" | undefined;
}

const PVC = {
  apiVersion: "v1",
  kind: "PersistentVolumeClaim",
  spec: { accessModes: ["ReadWriteOnce"], resources: { requests: { storage: "1Gi" } } },
};
const STATEFUL_SET_SPEC = {
  ...workload("database"),
  replicas: 0,
  persistentVolumeClaimRetentionPolicy: { whenDeleted: "Delete" },
  volumeClaimTemplates: [{ metadata: { name: "data" }, spec: PVC.spec }],
};

export const DATA_KINDS: DataKind[] = [
  { name: "data-pvc", base: PVC, immutablePath: "spec/storageClassName" },
  { name: "data-namespace", base: { apiVersion: "v1", kind: "Namespace" }, immutablePath: "metadata/name" },
  {
    name: "data-statefulset",
    base: { apiVersion: "apps/v1", kind: "StatefulSet", spec: STATEFUL_SET_SPEC },
    immutablePath: "spec/serviceName",
  },
  { name: "data-child", base: PVC, immutablePath: "spec/storageClassName", isChild: true },
];

export class DataObject implements Model {
  readonly #context: ModelContext;
  readonly #kind: DataKind;
  #declaration: Declaration = { isPresent: true, revision: 1, labelRevision: 1 };
  #isDeletionRequested = false;
  /** The object as of the last update, and for a Namespace the PVC in it. */
  #deployed: { object: Json; content?: Json } | undefined;

  constructor(context: ModelContext, kind: DataKind) {
    this.#context = context;
    this.#kind = kind;
  }

  declareResources(): void {
    const { name, immutablePath, isChild } = this.#kind;
    const { isPresent, request } = this.#declaration;
    const replaceOnChanges = request === "replaceOnChanges" ? [immutablePath.replaceAll("/", ".")] : [];
    if (isChild) new k8s.yaml.v2.ConfigGroup("group", { objs: isPresent ? [this.#buildManifest()] : [] });
    else if (isPresent) createResource(name, this.#buildManifest(), { replaceOnChanges });
  }

  generateRound(): RoundPlan {
    const { name, base, isChild } = this.#kind;
    const { pick } = this.#context;
    const previous = this.#declaration;
    const requests = isChild ? (["allowDataLoss"] as const) : (["allowDataLoss", "replaceOnChanges"] as const);
    const canRemove = !isChild || previous.request === "allowDataLoss";
    const operation = previous.isPresent
      ? pick(["update", "replace", "replace", canRemove ? "delete" : "update"])
      : "create";
    const request = operation === "replace" ? pick(requests) : undefined;
    this.#declaration = {
      isPresent: operation !== "delete",
      revision: previous.revision + (operation === "update" ? 0 : 1),
      labelRevision: previous.labelRevision + (operation === "update" ? 1 : 0),
      request,
    };
    this.#isDeletionRequested = operation === "replace" || operation === "delete";
    this.#context.record(name, `${operation} ${name}${request ? ` with ${request}` : ""}`);
    const resourceName = isChild ? `group:${this.#context.id}/${name}` : name;
    return { changes: [`${operation} ${base.kind} ${resourceName}`], externalWrites: [] };
  }

  /** Whether `generateUnrequestedDeletion` applies. A child that is annotated on the cluster may be removed. */
  isProtected(): boolean {
    return this.#declaration.isPresent && !(this.#kind.isChild && this.#declaration.request);
  }

  /** Edits the program so that the object would be deleted without a request. Disposal reverts the edit. */
  generateUnrequestedDeletion(): Disposable & { isRemoval: boolean; errorPattern: RegExp } {
    const { name, base, isChild = false } = this.#kind;
    const previous = this.#declaration;
    const objectName = this.#buildManifest().metadata.name;
    this.#declaration = { ...previous, isPresent: !isChild, revision: previous.revision + 1, request: undefined };
    this.#context.record(name, `unrequested ${isChild ? "removal" : "replacement"} of ${name}`);
    return {
      isRemoval: isChild,
      errorPattern: new RegExp(`PULUMI_K8S_ALLOW_DATA_LOSS=${base.kind}/(\\S+/)?${objectName},`),
      [Symbol.dispose]: () => {
        this.#declaration = previous;
      },
    };
  }

  async assertLiveState(kube: Kube): Promise<void> {
    const { name, base } = this.#kind;
    const findLive = async ({ kind, metadata }: Json) => {
      const live = await kube.in(metadata.namespace ?? kube.namespace).find(kind, metadata.name);
      return live?.metadata.deletionTimestamp ? undefined : live;
    };
    const isKept = async (object: Json) => (await findLive(object))?.metadata.uid === object.metadata.uid;
    if (this.#deployed) {
      const { object, content } = this.#deployed;
      assert.equal(await isKept(object), !this.#isDeletionRequested, `whether ${name} keeps its UID`);
      if (this.#isDeletionRequested) this.#deployed = undefined;
      else if (content) assert.ok(await isKept(content), `The PVC in ${name} was deleted without a request.`);
    }
    this.#isDeletionRequested = false;

    const manifest = this.#buildManifest();
    const object = await findLive(manifest);
    if (!this.#declaration.isPresent) return assert.equal(object, undefined, `${name} still exists.`);
    assert.partialDeepStrictEqual(object, manifest);
    if (this.#deployed) return;
    const metadata = { name: "content", namespace: object.metadata.name };
    this.#deployed = { object, content: base.kind === "Namespace" && (await kube.create({ ...PVC, metadata })) };
  }

  #buildManifest(): Json {
    const { name, base, immutablePath } = this.#kind;
    const { revision, labelRevision, request } = this.#declaration;
    const optIn = request === "allowDataLoss" ? { "pulumi.com/allowDataLoss": "true" } : {};
    const metadata = {
      name,
      labels: { revision: `${labelRevision}` },
      annotations: { ...NO_AWAIT_ANNOTATIONS, ...optIn },
    };
    return setAt({ ...structuredClone(base), metadata }, immutablePath, `v${revision}-${this.#context.id}`);
  }
}
