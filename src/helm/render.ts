import { readdirSync, readFileSync, statSync } from "node:fs";
import { join } from "node:path";
import type { Cluster } from "../kube/cluster.ts";
import { runProcess } from "../system/subprocess.ts";
import { withTemporaryDirectory } from "../system/temporary-directory.ts";
import type { JsonObject } from "../util/json.ts";
import { ProviderError } from "../util/provider-error.ts";
import { parseYaml } from "../yaml/read.ts";
import type { Capabilities } from "./capabilities.ts";
import { type LocalChart, type Render, type RenderedObject, templatesContain } from "./chart.ts";
import { findGeneratedFields, formatGeneratedField, type GeneratedField } from "./generated-values/generated-fields.ts";
import { createDeterministicRenderer, type PreserveRequest } from "./generated-values/preserve.ts";
import { type HelmCommand, HelmError, type HelmOptions, runHelm, serializeValues } from "./helm.ts";
import { createSectionParser, parseCrdFile, parseCrdFileWithoutSchemas, splitSections } from "./manifest.ts";
import { withRenderCache } from "./render-cache.ts";
import { renderWithTaintTracking, type TrackedRender } from "./taint-tracking.ts";
import type { Values } from "./values.ts";
import { withoutExternalSchemas } from "./values-schema.ts";

/** The default of the Helm library in the Go provider. The `helm` CLI defaults to its own client version. */
const DEFAULT_KUBE_VERSION = "v1.20.0";
const MAX_STDERR_LINE_COUNT = 20;
const MAX_SMALL_CHART_BYTES = 256 * 1024;

export interface PostRenderer {
  command: string;
  args: readonly string[];
}

interface RenderOptions {
  releaseName: string;
  namespace: string;
  capabilities: Capabilities;
  /** The cluster that `lookup` reads. */
  cluster: Cluster;
  /** With `withoutSchemas`, the schemas of the CRDs are not parsed. */
  includeCrds: boolean | "withoutSchemas";
  /** Sets `.Release.IsUpgrade` instead of `.Release.IsInstall`. */
  isUpgrade?: boolean | undefined;
  postRenderer?: PostRenderer | undefined;
  /** The chart whose size selects Helm's garbage collector setting. */
  chart?: LocalChart;
}

export interface ChartRendererOptions extends RenderOptions {
  chart: LocalChart;
  helm: HelmOptions;
  /** Selects the objects of each render. Default: all. */
  filter?: ((rendered: RenderedObject) => boolean) | undefined;
}

export interface ChartRenderRequest extends ChartRendererOptions {
  /** Only secret and unknown values cost further renders. */
  values: Values;
  /** Whether the chart's `lookup` calls read `cluster`. */
  allowsLookup: boolean;
  /** Allows the disk cache. Set it only if `values` lists every secret. */
  usesCache?: boolean | undefined;
  /** Intercepts every render, including those of stubbed copies and of substitute values. */
  wrapRender?: ((render: Render) => Render) | undefined;
  /** Where the deployed generated values are. Without it, values are neither preserved nor tracked. */
  preservation?: Omit<PreserveRequest, "chart" | "values" | "render" | "lookup"> | undefined;
}

export interface ChartRender extends TrackedRender {
  /** The fields that differ in each render. Set only without `preservation`. */
  generatedFields?: GeneratedField[];
}

/**
 * Renders `request.chart` for a Chart, a Release or `evenkeel check`. The result has the deployed generated values,
 * the paths that derive from secret values, and unknowns in the fields that derive from unknown values.
 */
export async function renderChart(request: ChartRenderRequest): Promise<ChartRender> {
  const { chart, values, preservation, wrapRender = (render) => render } = request;
  const { releaseName, namespace, capabilities, includeCrds, isUpgrade } = request;
  const uncached = createChartRenderer(request);
  const cacheKey = { releaseName, namespace, capabilities, includeCrds, isUpgrade };
  const usesCache = request.usesCache && !request.postRenderer && !request.filter;
  const render = wrapRender(usesCache ? withRenderCache(uncached, chart, values, cacheKey) : uncached);
  const lookup = request.allowsLookup && mayCallLookup(chart, values.data);
  if (preservation) return renderWithTaintTracking({ ...preservation, chart, values, render, lookup });

  const renderOriginal = (): Promise<RenderedObject[]> => render(chart.path, values.data, { lookup });
  const objects = await renderOriginal();
  // If the stubbed chart fails to render, a second render of the original still shows which fields differ.
  const other = await createDeterministicRenderer({ chart, values: values.data, render, lookup })
    ?.render()
    .catch(renderOriginal);
  const unwrap = ({ object }: RenderedObject): JsonObject => object;
  return {
    objects: objects.map((rendered) => ({ ...rendered, secrets: [] })),
    tracksUnknowns: true,
    generatedFields: other ? findGeneratedFields(objects.map(unwrap), other.map(unwrap)) : [],
  };
}

/** Returns the renderer that `renderChart` uses. On its own it preserves and tracks nothing. */
export function createChartRenderer(options: ChartRendererOptions): Render {
  const { chart, helm, isUpgrade, filter = () => true } = options;
  const render = withoutExternalSchemas(createRenderer(options, helm));
  return async (path, values, mode) => {
    const objects = await render(path, values, mode).catch(async (error) => {
      // A chart that reads its password with `lookup` may reject an upgrade that is rendered without `lookup`.
      if (!(error instanceof HelmError && isUpgrade && !mode.lookup && mayCallLookup(chart, values))) throw error;
      const renderInstall = withoutExternalSchemas(createRenderer({ ...options, isUpgrade: false }, helm));
      // Only the render of the chart itself, with the real values, can be deployed.
      const mayBeDeployed = path === chart.path && !mode.skipValuesSchema;
      if (mayBeDeployed) await assertSameOutput(render, renderInstall, chart, values);
      return renderInstall(path, values, mode);
    });
    return objects.filter(filter);
  };
}

/** Throws unless `renderUpgrade` and `renderInstall`, both with `lookup`, differ only in generated values. */
async function assertSameOutput(
  renderUpgrade: Render,
  renderInstall: Render,
  { path, metadata }: LocalChart,
  values: JsonObject,
): Promise<void> {
  const renderObjects = async (render: Render): Promise<JsonObject[]> =>
    (await render(path, values, { lookup: true })).map(({ object }) => object);
  const [upgrade, repeated, install] = await Promise.all([
    renderObjects(renderUpgrade),
    renderObjects(renderUpgrade),
    renderObjects(renderInstall),
  ]);
  const findDifferences = (other: JsonObject[]): Set<string> =>
    new Set(findGeneratedFields(upgrade, other).map(formatGeneratedField));
  const fields = findDifferences(install).difference(findDifferences(repeated));
  if (fields.size === 0 && install.length === upgrade.length) return;
  const summary = `the chart ${metadata.name} generates a new value only in an install, which renders other objects than an upgrade.`;
  throw new HelmError(summary, [...fields, "To change that value, set it in the chart's values."]);
}

/** Returns a function that runs `helm template` and the post-renderer, and parses the output. */
export function createRenderer(options: RenderOptions, helm: HelmOptions): Render {
  const { capabilities, includeCrds, postRenderer } = options;
  const parseSection = createSectionParser();
  const chartBytes = options.chart?.files.values().reduce((sum, file) => sum + file.length, 0) ?? Infinity;
  const parseCrds = includeCrds === "withoutSchemas" ? parseCrdFileWithoutSchemas : parseCrdFile;
  const runTemplate = capabilities.isOffline && !capabilities.kubeVersion ? runWithDefaultKubeVersion : runHelm;
  return async (path, values, { lookup, skipValuesSchema, hasCrds }) => {
    const command: HelmCommand = {
      subcommand: ["template"],
      flags: {
        namespace: options.namespace,
        values: "-",
        "kube-version": capabilities.kubeVersion,
        "api-versions": capabilities.apiVersions,
        // A post-renderer may fail without an object that it patches.
        "include-crds": includeCrds !== false && (!hasCrds || postRenderer !== undefined),
        "is-upgrade": options.isUpgrade,
        "skip-schema-validation": skipValuesSchema,
      },
      operands: [options.releaseName, path],
      input: serializeValues(values),
      // With `lookup`, Helm also holds the cluster's API discovery.
      hasSmallHeap: !lookup && chartBytes <= MAX_SMALL_CHART_BYTES,
    };
    const manifest = await (lookup ? runServerSideDryRun(options.cluster, command, helm) : runTemplate(command, helm));
    const sections = splitSections(manifest).map((text) => ({ text, objects: parseSection(text, parseCrds) }));
    if (!postRenderer) return sections.flatMap(({ objects }) => objects);
    // As in Helm 3 and the Go provider, hooks bypass the post-renderer.
    const { hooks = [], others = [] } = Object.groupBy(sections, ({ objects }) =>
      objects.some(({ origin }) => origin === "hook") ? "hooks" : "others",
    );
    const output = await runPostRenderer(postRenderer, others.map(({ text }) => text).join(""), helm.signal);
    // The output may contain secrets, so it bypasses the disk cache.
    const postRendered = splitSections(output).flatMap((section) => parseSection(section, parseYaml));
    return [...postRendered, ...hooks.flatMap(({ objects }) => objects)];
  };
}

/** Falls back to Helm's default for a chart that excludes `DEFAULT_KUBE_VERSION`, which the Go provider cannot render. */
function runWithDefaultKubeVersion(command: HelmCommand, helm: HelmOptions): Promise<string> {
  const flags = { ...command.flags, "kube-version": DEFAULT_KUBE_VERSION };
  return runHelm({ ...command, flags }, helm).catch((error) => {
    if (!(error instanceof HelmError && error.summary.includes("chart requires kubeVersion"))) throw error;
    return runHelm(command, helm);
  });
}

/** Whether a template may call `lookup`. If not, a render needs neither the cluster nor its credentials. */
export function mayCallLookup(chart: LocalChart, values: JsonObject): boolean {
  return templatesContain(chart, values, "lookup");
}

/**
 * Runs `command` against `cluster`, with `--output-dir`. Without that flag, Helm 4 validates its output against the
 * cluster, and fails on a kind whose CRD is not installed yet.
 */
function runServerSideDryRun(cluster: Cluster, command: HelmCommand, helm: HelmOptions): Promise<string> {
  return withTemporaryDirectory(async (directory) => {
    const flags = { ...command.flags, "dry-run": "server", "output-dir": directory };
    await runHelm({ ...command, flags, kubeconfig: await cluster.exportKubeconfig() }, helm);
    const paths = readdirSync(directory, { recursive: true, encoding: "utf8" }).map((name) => join(directory, name));
    const files = paths.filter((path) => statSync(path).isFile()).sort();
    return files.map((file) => readFileSync(file, "utf8")).join("");
  });
}

/** Pipes `input` through `postRenderer`. Throws if it fails, or if its output is empty and `input` is not. */
async function runPostRenderer({ command, args }: PostRenderer, input: string, signal?: AbortSignal): Promise<string> {
  const installHint = "Give the post-renderer's path relative to the program directory, or put it on PATH.";
  const { exitCode, stdout, stderr } = await runProcess(command, args, { input, signal, installHint });
  if (exitCode !== 0) {
    throw new ProviderError(`the post-renderer ${command} failed with exit code ${exitCode}.`, {
      code: "ProgramFailed",
      details: stderr.split(/\r?\n/).filter(Boolean).slice(-MAX_STDERR_LINE_COUNT),
    });
  }
  const hasContent = (yaml: string): boolean => /^(?!---)[ \t]*[^\s#]/m.test(yaml);
  if (hasContent(stdout) || !hasContent(input)) return stdout;
  const summary = `the post-renderer ${command} printed nothing, which would delete every object of the chart.`;
  const hint = "It must write the manifests to its standard output.";
  throw new ProviderError(summary, { code: "ProgramFailed", hint });
}
