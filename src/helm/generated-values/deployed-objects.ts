import { getManagedFields } from "../../diff/managed-fields.ts";
import {
  findConfigMapAndSecretRefs,
  getDataEntries,
  isConfigMapOrSecret,
  isSecret,
} from "../../kinds/config-maps-and-secrets.ts";
import { formatObjectRef, getMetadataString, getObjectRef } from "../../kinds/object.ts";
import { asObject, asString, getField, type Json, type JsonObject } from "../../util/json.ts";
import { getAt, type Path } from "../../util/path.ts";
import { ProviderError } from "../../util/provider-error.ts";
import { findItemByName, type GeneratedField } from "./generated-fields.ts";

/** Returns the deployed form of the rendered object at `index`, or `undefined` only if it is known not to exist. */
export type ReadDeployed = (index: number) => Promise<JsonObject | undefined>;

/** The deployed objects of one render, which are the only store of generated values. */
export class DeployedObjects {
  readonly #rendered: readonly JsonObject[];
  readonly #read: ReadDeployed;
  readonly #objects = new Map<number, JsonObject | undefined>();

  constructor(rendered: readonly JsonObject[], read: ReadDeployed) {
    this.#rendered = rendered;
    this.#read = read;
  }

  /** Reads the objects at `indexes` concurrently. A failed read throws, and never counts as an absent object. */
  async load(indexes: readonly number[]): Promise<void> {
    const loadObject = async (index: number): Promise<void> => {
      try {
        if (!this.#objects.has(index)) this.#objects.set(index, await this.#read(index));
      } catch (cause) {
        if (!(cause instanceof ProviderError)) throw cause;
        const label = formatObjectRef(getObjectRef(this.#rendered[index] ?? {}));
        throw new ProviderError(`${label} cannot be read, so the chart's generated values cannot be preserved.`, {
          code: "GeneratedValueUnreadable",
          details: [cause.message],
          hint: "No value was regenerated. Check that RBAC allows `get` on the object, then run again.",
          cause,
        });
      }
    };
    await Promise.all(new Set(indexes).values().map(loadObject));
  }

  getObject(index: number): JsonObject | undefined {
    return this.#objects.get(index);
  }

  getValue({ objectIndex, object, path }: GeneratedField): Json | undefined {
    return getDeployedValue(object, path, this.getObject(objectIndex));
  }

  /** Returns whether deploying `objects` changes the data, labels or annotations of a ConfigMap or Secret. */
  async changesConfigMapOrSecret(objects: readonly JsonObject[], ignored?: ReadonlySet<JsonObject>): Promise<boolean> {
    const indexes = this.#rendered.flatMap((object, index) =>
      isConfigMapOrSecret(object) && !ignored?.has(object) ? index : [],
    );
    await this.load(indexes);
    const changesMetadata = (index: number, section: string): boolean =>
      Object.entries(asObject(getAt(objects[index], "metadata", section))).some(
        ([key, value]) => value !== null && value !== getAt(this.getObject(index), "metadata", section, key),
      );
    return indexes.some(
      (index) =>
        this.changesData(objects, index) || changesMetadata(index, "labels") || changesMetadata(index, "annotations"),
    );
  }

  /** Returns whether deploying the ConfigMap or Secret `objects[index]` changes its data, ignoring controllers' keys. */
  changesData(objects: readonly JsonObject[], index: number): boolean {
    const deployed = this.getObject(index);
    if (!deployed) return true;
    const [desiredData, deployedData] = [getDataEntries(objects[index] ?? {}), getDataEntries(deployed)];
    return (
      desiredData.entries().some(([key, value]) => deployedData.get(key) !== value) ||
      deployedData.keys().some((key) => !desiredData.has(key) && !isOwnedByOtherManager(deployed, key))
    );
  }
}

function isOwnedByOtherManager(deployed: JsonObject, dataKey: string): boolean {
  return getManagedFields(deployed).some(
    (entry) =>
      !/^(pulumi-|helm$)/.test(asString(getField(entry, "manager")) ?? "") &&
      getAt(entry, "fieldsV1", "f:data", `f:${dataKey}`) !== undefined,
  );
}

/** Returns the indexes of the ConfigMaps and Secrets among `objects` that `workload` references. */
export function findReferencedIndexes(workload: JsonObject, objects: readonly JsonObject[]): number[] {
  const references = new Set(findConfigMapAndSecretRefs(workload).map(({ kind, name }) => `${kind} ${name}`));
  return objects.flatMap((object, index) =>
    isConfigMapOrSecret(object) && references.has(`${object.kind} ${getMetadataString(object, "name")}`) ? index : [],
  );
}

/**
 * Returns the value of `deployed` that corresponds to `path` in `rendered`. The API server converts `stringData` to
 * `data`, and may add items to lists.
 */
export function getDeployedValue(rendered: JsonObject, path: Path, deployed: JsonObject | undefined): Json | undefined {
  const [section, key] = path;
  if (deployed && isSecret(rendered) && (section === "data" || section === "stringData") && key !== undefined) {
    const entry = getDataEntries(deployed).get(String(key));
    return entry !== undefined && section === "stringData" ? Buffer.from(entry, "base64").toString() : entry;
  }
  let renderedValue: Json | undefined = rendered;
  let value: Json | undefined = deployed;
  for (const step of path) {
    renderedValue = getAt(renderedValue, step);
    value = typeof step === "number" ? findItemByName(value, renderedValue, step) : getField(value, step);
  }
  return value;
}
