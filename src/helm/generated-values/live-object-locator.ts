import { findConfigMapAndSecretRefs, isConfigMapOrSecret } from "../../kinds/config-maps-and-secrets.ts";
import { CRD_GROUP_KIND, getGroupKind, getObjectRef, type KindRef, type ObjectRef } from "../../kinds/object.ts";
import { asString, type JsonObject } from "../../util/json.ts";
import { forEachLeaf, getAt, type Path, withAt } from "../../util/path.ts";
import { UNKNOWN } from "../../util/properties.ts";
import { getDeployedValue } from "./deployed-objects.ts";

export interface ObjectReader {
  isNamespaced(kind: KindRef): Promise<boolean | undefined>;
  getLiveObject(ref: ObjectRef, signal?: AbortSignal): Promise<JsonObject | undefined>;
}

/** A rendered object after the program's transforms, which may have moved generated fields within it. */
interface TransformedObject {
  inputs: JsonObject;
  oldInputs: JsonObject | undefined;
  movedFields: { from: Path; to: Path }[];
}

/** Finds the deployed form of a chart's objects, which transforms may have renamed or moved to another namespace. */
export class LiveObjectLocator {
  readonly #rendered: readonly JsonObject[];
  readonly #reader: ObjectReader;
  readonly #namespace: string;
  readonly #signal: AbortSignal;
  /** Each object is read once, and therefore before this run writes it. */
  readonly #reads = new Map<string, Promise<JsonObject | undefined>>();
  readonly #transformed = new Map<number, TransformedObject>();
  /** For each name or namespace of the chart, its replacements in the transformed objects so far. */
  readonly #renames = new Map<string, Set<string>>();
  #references: { workload: JsonObject; kind: string; name: string; path: Path }[] | undefined;

  constructor(rendered: readonly JsonObject[], reader: ObjectReader, namespace: string, signal: AbortSignal) {
    this.#rendered = rendered;
    this.#reader = reader;
    this.#namespace = namespace;
    this.#signal = signal;
  }

  hasTransformedInputs(index: number): boolean {
    return this.#transformed.has(index);
  }

  /** Records the `transformed` form of the object at `index`. Returns whether `findDeployedObject` may be affected. */
  recordTransformedInputs(index: number, transformed: TransformedObject): boolean {
    const rendered = this.#rendered[index] ?? {};
    const { inputs, oldInputs = inputs, movedFields } = transformed;
    this.#transformed.set(index, transformed);
    const renamed = [inputs, oldInputs].filter((object) => !this.isSameObject(object, rendered));
    for (const object of new Set([inputs, ...renamed])) this.#inferRenames(rendered, object);
    return renamed.length > 0 || movedFields.length > 0 || this.#renames.size > 0;
  }

  isSameObject(a: JsonObject, b: JsonObject): boolean {
    const [refA, refB] = [this.#getRef(a), this.#getRef(b)];
    return refA.kind === refB.kind && refA.name === refB.name && refA.namespace === refB.namespace;
  }

  /** Returns the deployed form of the rendered object at `index`, with its generated fields at their rendered paths. */
  async findDeployedObject(index: number): Promise<JsonObject | undefined> {
    const rendered = this.#rendered[index] ?? {};
    const transformed = this.#transformed.get(index);
    // A failed read of an inferred name is ignored, because the object's own Check provides its actual name.
    const reads = transformed
      ? [transformed.inputs, transformed.oldInputs ?? rendered].map((object) => this.readLiveObject(object))
      : this.#getCandidateRefs(rendered).map((ref) => this.#read(ref).catch(() => undefined));
    const live =
      (await Promise.all(reads)).find(Boolean) ??
      (await this.readLiveObject(rendered)) ??
      (await this.#findByReference(rendered).catch(() => undefined));
    if (!live || !transformed) return live;
    const { inputs, movedFields } = transformed;
    return movedFields.reduce((object, { from, to }) => withAt(object, from, getDeployedValue(inputs, to, live)), live);
  }

  readLiveObject(object: JsonObject): Promise<JsonObject | undefined> {
    return this.#read(this.#getRef(object));
  }

  #getRef(object: JsonObject): ObjectRef {
    const ref = getObjectRef(object);
    return { ...ref, namespace: ref.namespace ?? this.#namespace };
  }

  #read(ref: ObjectRef): Promise<JsonObject | undefined> {
    return this.#reads.getOrInsertComputed(JSON.stringify(ref), async () => {
      if (!ref.name || ref.name === UNKNOWN || ref.namespace === UNKNOWN) return undefined;
      const isClusterScoped = (await this.#reader.isNamespaced(ref)) === false;
      return this.#reader.getLiveObject(isClusterScoped ? { ...ref, namespace: undefined } : ref, this.#signal);
    });
  }

  /** Returns the ConfigMap or Secret that a deployed workload references where its rendered form has `rendered`. */
  async #findByReference(rendered: JsonObject): Promise<JsonObject | undefined> {
    if (!isConfigMapOrSecret(rendered)) return undefined;
    const ref = this.#getRef(rendered);
    this.#references ??= this.#rendered
      .filter((object) => getGroupKind(getObjectRef(object)) !== CRD_GROUP_KIND)
      .flatMap((workload) => findConfigMapAndSecretRefs(workload).map((reference) => ({ workload, ...reference })));
    const references = this.#references.filter(({ kind }) => kind === ref.kind);
    const reference = references.find(({ name }) => name === ref.name);
    if (!reference) return undefined;
    const { workload, path } = reference;
    const name = asString(getDeployedValue(workload, path, await this.readLiveObject(workload)));
    // A name that the chart still references belongs to another object, whose list index has changed.
    return name && !references.some((other) => other.name === name) ? this.#read({ ...ref, name }) : undefined;
  }

  /** Assumes that a transform renames all objects alike, and updates the references to them. */
  #inferRenames(rendered: JsonObject, transformed: JsonObject): void {
    const refs = this.#rendered.map((object) => this.#getRef(object));
    const names = new Set(refs.flatMap(({ name, namespace }) => [name, namespace]));
    const addRename = (from: string | undefined, to: unknown): void => {
      if (from === undefined || typeof to !== "string" || to === from || !names.has(from)) return;
      this.#renames.getOrInsert(from, new Set()).add(to);
    };
    forEachLeaf(rendered, (leaf, path) => {
      if (/name(space)?$/i.test(String(path.at(-1))))
        addRename(String(leaf), getDeployedValue(rendered, path, transformed));
    });
    const [before, after] = [this.#getRef(rendered), this.#getRef(transformed)];
    if (getAt(transformed, "metadata", "namespace") !== undefined) addRename(before.namespace, after.namespace);
    if (!after.name.includes(before.name)) return;
    const renameLikewise = (name: string): string => after.name.replace(before.name, () => name);
    for (const { name } of refs) addRename(name, renameLikewise(name));
  }

  #getCandidateRefs(rendered: JsonObject): ObjectRef[] {
    const ref = this.#getRef(rendered);
    const getVariants = (name = ""): string[] => [...(this.#renames.get(name) ?? []), name];
    return getVariants(ref.namespace).flatMap((namespace) =>
      getVariants(ref.name).map((name) => ({ ...ref, name, namespace })),
    );
  }
}
