import type { Call } from "../../pulumi/call.ts";
import { isDeepEqual, type JsonObject } from "../../util/json.ts";
import { forEachLeaf, getAt } from "../../util/path.ts";
import type { Properties } from "../../util/properties.ts";
import type { ChartChildren } from "./children.ts";
import { fingerprintSuppliedValues, SUPPLIED_VALUES_ANNOTATION } from "./supplied-values.ts";

const CHART_TYPES = ["v2", "v3", "v4"].map((version) => `kubernetes:helm.sh/${version}:Chart`);

export interface CallbackRegistry {
  registerByParentType(types: readonly string[], callbacks: ChartCallbacks): void;
}

const callbacksByRegistry = new WeakMap<CallbackRegistry, ChartCallbacks>();

/** Routes the engine's checks and writes of the children of `chart` to it. */
export function registerChart(registry: CallbackRegistry, chart: ChartChildren): void {
  const callbacks = callbacksByRegistry.getOrInsertComputed(registry, () => new ChartCallbacks());
  if (callbacks.charts.length === 0) registry.registerByParentType(CHART_TYPES, callbacks);
  callbacks.charts.push(chart);
}

/** Serves all charts. The children's URNs are not known at render time, so each child is matched by its content. */
class ChartCallbacks {
  readonly charts: ChartChildren[] = [];
  readonly #childrenByUrn = new Map<string, { chart: ChartChildren; index: number }>();

  async adjustInputs(inputs: Properties, oldInputs: Properties | undefined, call: Call): Promise<Properties> {
    const child = this.#childrenByUrn.get(call.urn) ?? this.#findSourceObject(inputs.data);
    if (child) {
      this.#childrenByUrn.set(call.urn, child);
      const adjustedInputs = await child.chart.adjustInputs(child.index, inputs, oldInputs?.data);
      child.chart.reportWarnings(call.report, ({ objectIndex }) => objectIndex === child.index);
      return adjustedInputs;
    }
    const isChanged = (key: string): boolean => !isDeepEqual(inputs.data[key], oldInputs?.data[key]);
    if (oldInputs && ["data", "stringData", "binaryData", "metadata"].some(isChanged)) {
      await Promise.all(this.charts.map((chart) => chart.preloadConfigMapOrSecret(inputs.data)));
    }
    return inputs;
  }

  getProvisionalValues({ urn }: Call): string[] {
    const child = this.#childrenByUrn.get(urn);
    return child?.chart.getProvisionalValues(child.index) ?? [];
  }

  async beforeWrite({ urn, signal }: Call): Promise<void> {
    const child = this.#childrenByUrn.get(urn);
    await child?.chart.waitForSiblingChecks(child.index, signal);
  }

  async getWriteAnnotations(inputs: JsonObject): Promise<Record<string, string>> {
    const sources = this.charts.map((chart) => chart.getValueSources());
    const fingerprints = await fingerprintSuppliedValues(inputs, sources);
    return fingerprints === undefined ? {} : { [SUPPLIED_VALUES_ANNOTATION]: fingerprints };
  }

  #findSourceObject(inputs: JsonObject): { chart: ChartChildren; index: number } | undefined {
    const sources = this.charts.flatMap((chart) =>
      chart.findSourceObjects(inputs).map((source) => ({ chart, ...source })),
    );
    const getSimilarity = ({ object }: { object: JsonObject }): number => {
      let score = 0;
      forEachLeaf(object, (leaf, path) => {
        score += leaf === getAt(inputs, ...path) ? 1 : -1;
      });
      return score;
    };
    return (
      sources.find(({ hasSameName }) => hasSameName) ?? sources.sort((a, b) => getSimilarity(b) - getSimilarity(a))[0]
    );
  }
}
