// The values that Helm stores with the chart of a release. An upgrade with `reuseValues` renders with them.
import { asArray, asObject, getField, isObject, type Json, type JsonObject, mapFields } from "../util/json.ts";
import { getAt, withAt } from "../util/path.ts";
import { type ChartFiles, getScalarField, parseChartYaml } from "./chart.ts";
import { isFileEnabled } from "./dependencies.ts";
import { mergeMaps } from "./values.ts";

export interface ComputedChart {
  /** The chart's defaults, merged with those of its enabled subcharts and with the values imported from them. */
  values: JsonObject;
  /** The enabled dependencies, named by their aliases, with each `import-values` entry as a map. */
  dependencies: JsonObject[];
}

/** Merges `overrides` into `defaults`. A null deletes the default. */
export function coalesceValues(defaults: JsonObject, overrides: JsonObject): JsonObject {
  return mapFields({ ...defaults, ...overrides }, (value, key) => {
    const [defaultValue, override] = [getField(defaults, key), getField(overrides, key)];
    if (override === null && defaultValue !== undefined) return undefined;
    return isObject(defaultValue) && isObject(override) ? coalesceValues(defaultValue, override) : value;
  });
}

/** Resolves the dependencies of the chart in `files`. `userValues` only decide which of them are enabled. */
export function computeChart(
  files: ChartFiles,
  userValues: JsonObject,
  defaults: JsonObject = parseChartYaml(files, "values.yaml"),
): ComputedChart {
  const declared =
    parseChartYaml(files, "requirements.yaml").dependencies ?? parseChartYaml(files, "Chart.yaml").dependencies;
  if (!Array.isArray(declared)) return { values: defaults, dependencies: [] };
  const merged = mergeMaps(defaults, userValues);
  const inherited = { global: asObject(merged.global), tags: asObject(merged.tags) };
  const dependencies: JsonObject[] = [];
  let values = defaults;
  for (const dependency of declared.filter(isObject)) {
    const prefix = findSubchartPrefix(files, getScalarField(dependency, "name"));
    // A subchart may be declared under several aliases, each with its own condition.
    const requirements = Buffer.from(JSON.stringify({ dependencies: [dependency] }));
    if (!prefix || !isFileEnabled(prefix, new Map(files).set("requirements.yaml", requirements), merged)) continue;
    const name = getScalarField(dependency, "alias") || getScalarField(dependency, "name");
    const subchart = computeChart(
      getSubchartFiles(files, prefix),
      mergeMaps(asObject(getField(merged, name)), inherited),
    );
    const subchartValues = mergeMaps(subchart.values, asObject(getField(values, name)));
    values = withAt(values, [name], withGlobals(subchartValues, asObject(defaults.global), subchart.dependencies));
    const imports = asArray(dependency["import-values"]).map(toImport);
    dependencies.push({ ...dependency, name, enabled: true, "import-values": imports });
  }
  const imported = dependencies.flatMap((dependency) => getImportedValues(dependency, values));
  return { values: [values, ...imported].reduce((result, layer) => mergeMaps(layer, result)), dependencies };
}

function findSubchartPrefix(files: ChartFiles, name: string): string | undefined {
  const isSubchart = (path: string): boolean =>
    /^charts\/[^/_.][^/]*\/Chart\.yaml$/.test(path) && getScalarField(parseChartYaml(files, path), "name") === name;
  return files
    .keys()
    .find(isSubchart)
    ?.replace(/Chart\.yaml$/, "");
}

function getSubchartFiles(files: ChartFiles, prefix: string): ChartFiles {
  const entries = [...files].filter(([path]) => path.startsWith(prefix));
  return new Map(entries.map(([path, file]) => [path.slice(prefix.length), file]));
}

/** Merges `globals` into the `global` of a subchart's `values`, and into that of each of its `dependencies`. */
function withGlobals(values: JsonObject, globals: JsonObject, dependencies: JsonObject[]): JsonObject {
  const global = mergeMaps(asObject(values.global), globals);
  const layers = dependencies.map(({ name }): JsonObject => ({ [String(name)]: { global } }));
  return layers.reduce(mergeMaps, { ...values, global });
}

function toImport(entry: Json): JsonObject {
  if (!isObject(entry)) return { child: `exports.${entry}`, parent: "." };
  return { child: getScalarField(entry, "child"), parent: getScalarField(entry, "parent") };
}

function getImportedValues(dependency: JsonObject, values: JsonObject): JsonObject[] {
  return asArray(dependency["import-values"]).flatMap((entry): JsonObject[] => {
    const table = getAt(values, String(dependency.name), ...getScalarField(entry, "child").split("."));
    const parent = getScalarField(entry, "parent");
    if (!isObject(table)) return [];
    return [parent === "." ? table : withAt({}, parent.split("."), table)];
  });
}
