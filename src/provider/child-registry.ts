import type { Call } from "../pulumi/call.ts";
import type { JsonObject } from "../util/json.ts";
import type { Properties } from "../util/properties.ts";
import { parseUrn } from "../util/urn.ts";

/** Callbacks through which a component takes part in the engine's calls for its children. */
export interface ChildCallbacks {
  /** Runs first in Check, after the program's transforms. Returns the inputs to check. */
  adjustInputs?(inputs: Properties, oldInputs: Properties | undefined, call: Call): Promise<Properties>;
  /** Runs before each real create, update or delete. A rejection fails that step with nothing written. */
  beforeWrite?(call: Call): Promise<void>;
  /** Returns annotations to send with a real create or update of `inputs`. They are not stored as inputs. */
  getWriteAnnotations?(inputs: JsonObject, call: Call): Promise<Record<string, string>>;
  /** After Check in a preview, returns the texts in the child that the update will generate again. */
  getProvisionalValues?(call: Call): string[];
  /** Runs for each create or update that a preview shows. */
  onPreviewWrite?(call: Call): void;
  /** Runs first in Delete. `true` removes the child from the state and retains its object. */
  shouldRetain?(call: Call): boolean;
}

/** The callbacks that this run's components have registered, by the URN of the child. */
export class ChildRegistry {
  readonly #byUrn = new Map<string, Set<ChildCallbacks>>();
  readonly #byParentType = new Map<string, Set<ChildCallbacks>>();
  #writeError: Error | undefined;

  /** Registers `callbacks` for the children `urns`, until the result is disposed. */
  register(urns: readonly string[], callbacks: ChildCallbacks): Disposable {
    for (const urn of urns) this.#byUrn.getOrInsert(urn, new Set()).add(callbacks);
    return {
      [Symbol.dispose]: () => {
        for (const urn of urns) this.#byUrn.get(urn)?.delete(callbacks);
      },
    };
  }

  /** Registers `callbacks` for all children of components of `types`, whose URNs only the SDK knows. */
  registerByParentType(types: readonly string[], callbacks: ChildCallbacks): void {
    for (const type of types) this.#byParentType.getOrInsert(type, new Set()).add(callbacks);
  }

  /** Makes every later write of this run fail with `error`, whether or not it is a child's. */
  blockWrites(error: Error): void {
    this.#writeError ??= error;
  }

  /** Returns the callbacks of the resource `urn`: first those of its parent's type, then its own. */
  getCallbacks(urn: string): ChildCallbacks[] {
    const parentType = parseUrn(urn).parentTypes.at(-1) ?? "";
    return [...(this.#byParentType.get(parentType) ?? []), ...(this.#byUrn.get(urn) ?? [])];
  }

  /** Returns `inputs` after the `adjustInputs` callbacks of `call.urn`. */
  async adjustInputs(inputs: Properties, oldInputs: Properties | undefined, call: Call): Promise<Properties> {
    for (const it of this.getCallbacks(call.urn)) inputs = (await it.adjustInputs?.(inputs, oldInputs, call)) ?? inputs;
    return inputs;
  }

  /** Returns the results of the `getProvisionalValues` callbacks of `call.urn`. */
  getProvisionalValues(call: Call): string[] {
    return this.getCallbacks(call.urn).flatMap((callbacks) => callbacks.getProvisionalValues?.(call) ?? []);
  }

  async getWriteAnnotations(inputs: JsonObject, call: Call): Promise<Record<string, string>> {
    const annotations = this.getCallbacks(call.urn).map((callbacks) => callbacks.getWriteAnnotations?.(inputs, call));
    return Object.assign({}, ...(await Promise.all(annotations)));
  }

  /** Runs the `beforeWrite` callbacks of `call.urn`. Throws if one rejects, or if writes are blocked. */
  async beforeWrite(call: Call): Promise<void> {
    if (this.#writeError) throw this.#writeError;
    for (const callbacks of this.getCallbacks(call.urn)) await callbacks.beforeWrite?.(call);
  }
}
