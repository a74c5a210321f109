// The `chart` of a release record. Go's JSON decoder rejects a whole record if one field has another type.
import { type ChartFiles, parseChartYaml } from "../../../helm/chart.ts";
import { computeChart } from "../../../helm/computed-values.ts";
import { asArray, asObject, type Json, type JsonObject, mapFields } from "../../../util/json.ts";
import { resolvePlainKey } from "../../../yaml/scalars.ts";
import { getReusedDefaults, getUserValues, type PendingRevision } from "../render.ts";

type Converter = (value: Json) => Json;

const ZERO_TIME = "0001-01-01T00:00:00Z";
/** The files that Helm stores in other fields, and the subcharts, which it does not store. */
const SPECIAL_FILE = /^(Chart\.(yaml|lock)$|values\.(yaml|schema\.json)$|templates\/|charts\/(?!.*\.prov$))/;
const REQUIREMENTS_FILE = /^requirements\.(yaml|lock)$/;
const BYTE_ORDER_MARK = Buffer.from("\uFEFF");

const toText = (value: Json): string =>
  (typeof value === "number" && resolvePlainKey(String(value))) || String(value ?? "");
const toPrintable: Converter = (value) => toText(value).replace(/\s/g, " ").replace(/\p{C}/gu, "");
const toBoolean: Converter = (value) => value === true;
const toListOf =
  (convert: Converter): Converter =>
  (value) =>
    asArray(value).map(convert);

/** Returns a converter that keeps the non-empty `fields` of a map. As in Go, their names are case-insensitive. */
function toStructOf(fields: Record<string, Converter>): (value: Json) => JsonObject {
  return (value) => {
    const source = new Map(Object.entries(asObject(value)).map(([key, field]) => [key.toLowerCase(), field]));
    const entries = Object.entries(fields).map(([key, convert]) => [
      key,
      convert(source.get(key.toLowerCase()) ?? null),
    ]);
    return omitEmpty(Object.fromEntries(entries));
  };
}

/** Omits the fields that Go's `omitempty` does. */
export function omitEmpty(object: JsonObject): JsonObject {
  const isEmpty = (value: Json): boolean => !value || (typeof value === "object" && Object.keys(value).length === 0);
  return mapFields(object, (value) => (isEmpty(value) ? undefined : value));
}

const toDependencyFields = toStructOf({
  name: toPrintable,
  version: toPrintable,
  repository: toPrintable,
  condition: toPrintable,
  tags: toListOf(toPrintable),
  enabled: toBoolean,
  "import-values": asArray,
  alias: toText,
});
const toDependencies = toListOf((value) => ({ repository: "", ...toDependencyFields(value) }));

const toMetadata = toStructOf({
  name: toPrintable,
  home: toPrintable,
  sources: toListOf(toPrintable),
  version: toText,
  description: toPrintable,
  keywords: toListOf(toPrintable),
  maintainers: toListOf(toStructOf({ name: toPrintable, email: toPrintable, url: toPrintable })),
  icon: toPrintable,
  apiVersion: (value) => toText(value) || "v1",
  condition: toPrintable,
  tags: toPrintable,
  appVersion: toPrintable,
  deprecated: toBoolean,
  annotations: (value) => mapFields(asObject(value), toText),
  kubeVersion: toPrintable,
  dependencies: toDependencies,
  type: toText,
});

export function buildRecordChart(pending: PendingRevision): JsonObject {
  const { files } = pending.chart;
  const { values, dependencies } = computeChart(files, getUserValues(pending), getReusedDefaults(pending));
  const metadata = toMetadata({ ...parseChartYaml(files, "Chart.yaml"), dependencies });
  const encodeFiles = (isIncluded: (name: string) => boolean): Json => {
    const entries = [...files].filter(([name]) => isIncluded(name));
    return entries.length > 0 ? entries.map(([name, file]) => ({ name, data: encodeFile(file) })) : null;
  };
  const schema = files.get("values.schema.json");
  return {
    metadata,
    lock: buildLock(files),
    templates: encodeFiles((name) => name.startsWith("templates/")),
    values: files.has("values.yaml") || Object.keys(values).length > 0 ? values : null,
    schema: schema ? encodeFile(schema) : null,
    files: encodeFiles((name) =>
      REQUIREMENTS_FILE.test(name) ? metadata.apiVersion === "v1" : !SPECIAL_FILE.test(name),
    ),
  };
}

function buildLock(files: ChartFiles): Json {
  const name = ["requirements.lock", "Chart.lock"].find((candidate) => files.has(candidate));
  if (!name) return null;
  const { generated = null, digest = null, dependencies = null } = parseChartYaml(files, name);
  return {
    generated: toText(generated) || ZERO_TIME,
    digest: toText(digest),
    dependencies: dependencies && toDependencies(dependencies),
  };
}

function encodeFile(file: Buffer): string {
  const hasMark = file.subarray(0, BYTE_ORDER_MARK.length).equals(BYTE_ORDER_MARK);
  return file.toString("base64", hasMark ? BYTE_ORDER_MARK.length : 0);
}
