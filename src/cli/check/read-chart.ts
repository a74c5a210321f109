import { join, resolve } from "node:path";
import { asManifests, flattenLists } from "../../apply/documents.ts";
import type { LocalChart } from "../../helm/chart.ts";
import { withChartFiles } from "../../helm/chart-files.ts";
import { locateChart } from "../../helm/locate.ts";
import { withReleaseContext } from "../../helm/release-context.ts";
import { renderChart } from "../../helm/render.ts";
import { readChartSource } from "../../helm/source.ts";
import { mergeMaps } from "../../helm/values.ts";
import { formatObjectRef, getObjectRef } from "../../kinds/object.ts";
import type { Cluster } from "../../kube/cluster.ts";
import { READ_ONLY_MODE_ENV_VAR } from "../../system/process.ts";
import { readText } from "../../system/read-source.ts";
import { isObject, type JsonObject } from "../../util/json.ts";
import { formatPath, type Path } from "../../util/path.ts";
import { parseYaml } from "../../yaml/read.ts";
import { getCapabilities } from "./capabilities.ts";
import { createInputError, type Diagnostic, type SourceContent, type SourceObject } from "./sources.ts";

const SEGMENT_DESCRIPTIONS = {
  random: "is random",
  number: "is a random number",
  pem: "is a new certificate or key",
  saltedHash: "is a hash with a random salt",
  ciphertext: "is encrypted with a random initialization vector",
  time: "is the time of the render",
  digest: "is a hash of a generated value",
  unexplained: "differs in each render",
};

const { signal } = new AbortController();

/** Returns the merged Helm values in `files`. Later files take precedence. */
export async function readValues(files: readonly string[]): Promise<JsonObject> {
  let values: JsonObject = {};
  for (const file of files) {
    for (const document of parseYaml(await readText(file, signal), file)) {
      if (!isObject(document)) throw createInputError(`${file} is not a map of values.`, "Write key: value lines.");
      values = mergeMaps(values, document);
    }
  }
  return values;
}

/** Renders the chart at `path` without `lookup`, as for a first install, so that every generated value is listed. */
export async function readChart(
  path: string,
  values: JsonObject,
  cluster: Cluster,
  { isOffline, minor }: { isOffline: boolean; minor: number | undefined },
): Promise<SourceContent> {
  process.env[READ_ONLY_MODE_ENV_VAR] = "true";
  const helm = { settings: {}, signal };
  const chart = await locateChart(await readChartSource({ chart: resolve(path) }, signal), helm);
  const capabilities = await getCapabilities(isOffline ? undefined : cluster, minor);
  const options = { releaseName: "release-name", namespace: "default", includeCrds: true, allowsLookup: false };
  const renderLocalChart = (local: LocalChart) =>
    renderChart({ ...options, chart: local, helm, capabilities, cluster, values: { data: values, secrets: [] } });
  // `helm template` would add API versions that Kubernetes has removed to `capabilities`.
  const files = withReleaseContext(chart.files, values, { revision: 1, capabilities });
  const render = await withChartFiles(chart, files, renderLocalChart);

  const documents = render.objects.map(({ object, source }): SourceObject => {
    const template = source.slice(source.indexOf("/") + 1);
    return { object, file: join(path, template), getLine: async (field) => findLine(chart.files.get(template), field) };
  });
  const diagnostics: Diagnostic[] = [];
  for (const { objectIndex, object, path: fieldPath, generatedSegments } of render.generatedFields ?? []) {
    const [file, line] = [documents[objectIndex]?.file ?? path, await documents[objectIndex]?.getLine(fieldPath)];
    const field = formatPath(fieldPath);
    const message = `${field || "the object"} ${SEGMENT_DESCRIPTIONS[generatedSegments[0]?.kind ?? "unexplained"]}.`;
    diagnostics.push({
      severity: "generated",
      file,
      line,
      object: formatObjectRef(getObjectRef(object)),
      field,
      message,
    });
  }
  const objects = documents.flatMap((document) => {
    const manifests = asManifests(document.object, document.file).flatMap(flattenLists);
    return manifests.map(({ object }) => ({ ...document, object }));
  });
  return { objects, diagnostics };
}

/** Returns the line of `template` that has the last key of `path`, if exactly one does. Helm has no source map. */
function findLine(template: Buffer | undefined, path: Path): number | undefined {
  const key = path.findLast((segment) => typeof segment === "string");
  const lines = (template?.toString() ?? "").split("\n");
  const matches = lines.flatMap((line, index) =>
    /^[\s-]*["']?([^"':]+)["']?:/.exec(line)?.[1] === key ? index + 1 : [],
  );
  return key !== undefined && matches.length === 1 ? matches[0] : undefined;
}
