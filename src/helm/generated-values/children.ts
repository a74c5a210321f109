import { EventEmitter, once } from "node:events";
import { isConfigMapOrSecret } from "../../kinds/config-maps-and-secrets.ts";
import { formatObjectRef, getObjectRef } from "../../kinds/object.ts";
import type { Call, Reporter } from "../../pulumi/call.ts";
import { findSecretPaths } from "../../secrets/secret-paths.ts";
import { SecretSet } from "../../secrets/secret-set.ts";
import { isDeepEqual, type JsonObject } from "../../util/json.ts";
import { getAt, type Path, withAt } from "../../util/path.ts";
import { findStringPaths, type Properties } from "../../util/properties.ts";
import { formatMessage, ProviderError } from "../../util/provider-error.ts";
import { getDeployedValue } from "./deployed-objects.ts";
import {
  formatGeneratedField,
  type GeneratedField,
  getFieldKey,
  getFieldValue,
  getSecretValues,
  isChecksumField,
} from "./generated-fields.ts";
import { LiveObjectLocator, type ObjectReader } from "./live-object-locator.ts";
import { excludeFields, type MergeResult, mergeGeneratedValues, type Renders, withGeneratedUnknown } from "./merge.ts";
import type { Warning } from "./merge-state.ts";
import { RENEW_ENV_VAR } from "./renewal.ts";
import { copyRolloutDigest } from "./rollout-triggers.ts";
import { classifyValues, findCandidates, type ValueSources } from "./supplied-values.ts";

/** No event says that a Check will not come: a sibling may be untargeted, dropped, or dependent on the write. */
const SIBLING_CHECK_TIMEOUT_MS = 5000;

type Options = { session: ObjectReader; namespace: string; call: Call; preview: boolean | undefined };

/**
 * Tracks one chart's generated values through the program's transforms. The program receives a render that is merged
 * with the objects deployed under the rendered names. If a child's Check reveals another name, the render is merged
 * again, and the child's values are replaced.
 */
export class ChartChildren {
  result: MergeResult;
  /** The objects that the program receives. An invoke cannot return unknowns, so Check inserts those. */
  readonly returnedObjects: readonly JsonObject[];
  readonly #renders: Renders;
  readonly #locator: LiveObjectLocator;
  readonly #isUnknown: boolean;
  readonly #isPreview: boolean;
  readonly #reportedMessages = new Set<string>();
  readonly #events = new EventEmitter().setMaxListeners(0);
  /** The children in which this run changes a generated field. */
  readonly #changedIndexes = new Set<number>();
  /** The children whose values are final, because Check has returned them. */
  readonly #checkedIndexes = new Set<number>();
  /** The old inputs of the children that are in the state but not deployed, by index. */
  readonly #deletedObjects = new Map<number, JsonObject>();
  readonly #valueSources = new WeakMap<MergeResult, ValueSources>();
  #error: ProviderError | undefined;

  /** Merges `renders` with the deployed objects. If a preview cannot read them, the generated values are unknown. */
  static async create(renders: Renders, { session, namespace, call, preview }: Options): Promise<ChartChildren> {
    const locator = new LiveObjectLocator(renders.actual, session, namespace, call.signal);
    const result = await mergeGeneratedValues(renders, (index) => locator.findDeployedObject(index)).catch((error) => {
      if (!(preview && error instanceof ProviderError && error.code === "GeneratedValueUnreadable")) throw error;
      const hint = "This preview shows them as unknown. An update fails unless it can read the object.";
      call.report.warn("GeneratedValue", formatMessage(error.summary, ...error.details, hint));
      return undefined;
    });
    return new ChartChildren(renders, locator, result, preview === true);
  }

  private constructor(
    renders: Renders,
    locator: LiveObjectLocator,
    result: MergeResult | undefined,
    isPreview: boolean,
  ) {
    this.#isPreview = isPreview;
    this.#renders = renders;
    this.#locator = locator;
    this.#isUnknown = !result;
    this.result = result ?? withGeneratedUnknown(renders);
    this.returnedObjects = result?.objects ?? renders.actual;
  }

  /** Logs the warnings that `filter` accepts, each once. */
  reportWarnings(report: Reporter, filter: (warning: Warning) => boolean): void {
    for (const { message } of this.result.warnings.filter(filter)) {
      if (!this.#reportedMessages.has(message)) report.warn("GeneratedValue", message);
      this.#reportedMessages.add(message);
    }
  }

  /** In a preview, returns the texts in the object at `index` that the update will generate again. */
  getProvisionalValues(index: number): string[] {
    if (!this.#isPreview) return [];
    return this.result.newValues.filter(({ objectIndex }) => objectIndex === index).map(({ text }) => text);
  }

  getValueSources(): ValueSources {
    const { values, deterministic } = this.#renders;
    return this.#valueSources.getOrInsertComputed(this.result, ({ objects }) =>
      classifyValues(findCandidates(values, objects), objects, deterministic),
    );
  }

  /** Returns the unchecked objects that `inputs` may derive from, because they share a generated value with it. */
  findSourceObjects(inputs: JsonObject): { index: number; object: JsonObject; hasSameName: boolean }[] {
    const indexes = this.result.fields
      .filter(
        ({ object, objectIndex }) => object.kind === inputs.kind && !this.#locator.hasTransformedInputs(objectIndex),
      )
      .flatMap((field) => (this.#findPaths(field, inputs).length > 0 ? field.objectIndex : []));
    return [...new Set(indexes)].map((index) => {
      const object = this.returnedObjects[index] ?? {};
      return { index, object, hasSameName: this.#locator.isSameObject(object, inputs) };
    });
  }

  /** Reads a ConfigMap or Secret before this run changes it, if a timestamp, checksum or trigger may depend on it. */
  async preloadConfigMapOrSecret(inputs: JsonObject): Promise<void> {
    const { fields, rolloutTriggers } = this.result;
    const segments = fields.flatMap(({ generatedSegments }) => generatedSegments);
    const isNeeded = rolloutTriggers.length > 0 || segments.some(({ kind }) => kind === "time" || kind === "digest");
    if (isNeeded && isConfigMapOrSecret(inputs)) await this.#locator.readLiveObject(inputs).catch(() => {});
  }

  /** Returns `inputs` with the final values of the object at `index`, and with secret paths, which invokes lose. */
  async adjustInputs(index: number, inputs: Properties, oldInputs: JsonObject | undefined): Promise<Properties> {
    if (!this.#locator.hasTransformedInputs(index)) await this.#recordCheck(index, inputs.data, oldInputs);
    if (this.#error) throw this.#error;
    const { objects, secretFields, rolloutTriggers } = this.result;
    const secretKeys = new Set(secretFields.map(getFieldKey));
    let { data } = inputs;
    const secrets = [...inputs.secrets];
    const secretValues: string[] = [];
    for (const field of this.#getFields(index)) {
      const value = getFieldValue(objects, field);
      const paths = this.#findPaths(field, inputs.data);
      for (const path of paths) {
        data = withAt(data, path, value);
        if (oldInputs && !isDeepEqual(value, getDeployedValue(data, path, oldInputs))) this.#changedIndexes.add(index);
      }
      if (!secretKeys.has(getFieldKey(field))) continue;
      secrets.push(...paths);
      secretValues.push(...getSecretValues(objects, field));
    }
    if (rolloutTriggers.some((field) => field.objectIndex === index))
      data = copyRolloutDigest(objects[index] ?? {}, data);
    // A transform may have copied a secret into another string. The name and namespace cannot be secret.
    const copies = findSecretPaths(data, new SecretSet(secretValues));
    return { data, secrets: [...secrets, ...copies.filter((path) => path.length !== 2 || path[0] !== "metadata")] };
  }

  /**
   * Delays a write that changes a generated field of the object at `index` until its siblings are checked, because a
   * renamed sibling may hold the deployed value. After `SIBLING_CHECK_TIMEOUT_MS`, throws if an unchecked sibling is
   * the reason for overwriting a deployed value. Also throws if a deployed value could not be read or preserved.
   */
  async waitForSiblingChecks(index: number, signal: AbortSignal): Promise<void> {
    if (this.#changedIndexes.has(index)) {
      const isUnchecked = ({ objectIndex }: GeneratedField): boolean => !this.#checkedIndexes.has(objectIndex);
      const timeoutSignal = AbortSignal.any([signal, AbortSignal.timeout(SIBLING_CHECK_TIMEOUT_MS)]);
      while (getValueFields(this.result).some(isUnchecked) && !this.#error && !timeoutSignal.aborted) {
        await once(this.#events, "checked", { signal: timeoutSignal }).catch(() => {});
      }
      signal.throwIfAborted();
      const overwrite = this.result.overwrites.find(
        ({ field, source }) =>
          field.objectIndex === index &&
          isUnchecked(source) &&
          !this.#renders.unregisteredIndexes.has(source.objectIndex),
      );
      if (overwrite) {
        const { field, source } = overwrite;
        this.#error ??= new ProviderError(
          `this update would overwrite the generated value in ${formatGeneratedField(field)}.`,
          {
            code: "WriteBlocked",
            details: [
              `It depends on ${formatGeneratedField(source)}, which Pulumi has not checked, and which a transform may have renamed.`,
            ],
            hint: `With --target, target both objects. Otherwise set the value in the chart's values, or regenerate it with ${RENEW_ENV_VAR}=${getObjectRef(field.object).name}.`,
          },
        );
      }
    }
    if (this.#error) throw this.#error;
  }

  async #recordCheck(index: number, inputs: JsonObject, oldInputs: JsonObject | undefined): Promise<void> {
    const movedFields = this.#getFields(index).flatMap((field) => {
      const [to] = this.#findPaths(field, inputs);
      return to && !isDeepEqual([...to], [...field.path]) ? { from: field.path, to } : [];
    });
    try {
      const isRenamed = this.#locator.recordTransformedInputs(index, { inputs, oldInputs, movedFields });
      if (this.#isUnknown) return;
      const conflict = isRenamed ? await this.#mergeAgain() : undefined;
      if (conflict?.changedIndexes.includes(index) && (await this.#locator.findDeployedObject(index))) {
        throw new ProviderError(
          `${formatObjectRef(getObjectRef(inputs))} holds generated values that this update would replace.`,
          {
            code: "WriteBlocked",
            details: [
              `A transform renamed it, and ${formatGeneratedField(conflict.field)} was planned before that was known.`,
            ],
            hint: "Name it through the chart's values instead of a transform, or set the generated values there.",
          },
        );
      }
      if (oldInputs && !(await this.#locator.findDeployedObject(index))) {
        // A replacement that failed after its deletion leaves the object's values only in the state.
        this.#deletedObjects.set(index, oldInputs);
        if (await this.#mergeAgain()) this.#deletedObjects.delete(index);
      }
    } catch (error) {
      if (!(error instanceof ProviderError)) throw error;
      this.#error = error;
    } finally {
      this.#checkedIndexes.add(index);
      this.#events.emit("checked");
    }
  }

  /** Updates `result`, unless that would change a `field` of a checked child. In that case returns the conflict. */
  async #mergeAgain(): Promise<{ field: GeneratedField; changedIndexes: number[] } | undefined> {
    const read = async (index: number) => this.#deletedObjects.get(index) ?? this.#locator.findDeployedObject(index);
    const result = await mergeGeneratedValues(this.#renders, read);
    const changedFields = getValueFields(result).filter(
      (field) => !isDeepEqual(getFieldValue(result.objects, field), getFieldValue(this.result.objects, field)),
    );
    const field = changedFields.find(({ objectIndex }) => this.#checkedIndexes.has(objectIndex));
    if (!field) this.result = result;
    return field && { field, changedIndexes: changedFields.map(({ objectIndex }) => objectIndex) };
  }

  #getFields(index: number): GeneratedField[] {
    return this.result.fields.filter((field) => field.objectIndex === index && field.generatedSegments.length > 0);
  }

  /** Returns the paths at which `inputs` has the value that the program received for `field`. */
  #findPaths(field: GeneratedField, inputs: JsonObject): Path[] {
    const value = getFieldValue(this.returnedObjects, field);
    return isDeepEqual(value, getAt(inputs, ...field.path))
      ? [field.path]
      : findStringPaths(inputs, (text) => text === value);
  }
}

/** Excludes checksums, timestamps and rollout triggers, where a wrong value causes a restart but loses no password. */
function getValueFields({ fields, rolloutTriggers }: MergeResult): GeneratedField[] {
  return excludeFields(fields, rolloutTriggers).filter(
    (field) => !isChecksumField(field) && field.generatedSegments.some(({ kind }) => kind !== "time"),
  );
}
