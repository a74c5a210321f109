import type { Call } from "../../pulumi/call.ts";
import { isReadOnlyMode } from "../../system/process.ts";
import { memoizeAsync } from "../../util/async.ts";
import type { JsonObject } from "../../util/json.ts";
import type { Path } from "../../util/path.ts";
import { formatMessage } from "../../util/provider-error.ts";
import type { LocalChart, Render, RenderedObject } from "../chart.ts";
import { withChartDirectory } from "../chart-files.ts";
import { HelmError } from "../helm.ts";
import type { CallbackRegistry } from "./child-callbacks.ts";
import { findGeneratedFields, formatGeneratedField, type GeneratedField } from "./generated-fields.ts";
import type { ObjectReader } from "./live-object-locator.ts";
import { stubRandomFunctions } from "./stubs.ts";

interface RenderRequest {
  chart: LocalChart;
  values: JsonObject;
  render: Render;
  /** Whether the actual render may use `lookup`. */
  lookup: boolean;
}

export interface PreserveRequest extends RenderRequest {
  session: ObjectReader & { readonly children: CallbackRegistry };
  /** The default for namespaced objects. */
  namespace: string;
  call: Call;
  /** `undefined` if the engine does not send it. */
  preview: boolean | undefined;
  /** `false` if the objects do not become resources, as in a Release. */
  registersChildren?: boolean | undefined;
}

export type PreservedObject = RenderedObject & { secrets: Path[] };

export interface PreserveResult {
  objects: PreservedObject[];
  /** The result of `renderDeterministically`, in any order, or `undefined` if it failed. */
  deterministicRender: RenderedObject[] | undefined;
}

/** Renders a chart with stubs. Its output is never deployed, and is as secret as the values. */
interface DeterministicRenderer {
  /** Renders without `lookup`, unless the chart requires it. */
  render(): Promise<RenderedObject[]>;
  /** Set if the actual render may use `lookup`. Memoized. */
  renderWithLookup: (() => Promise<RenderedObject[]>) | undefined;
  /** Renders without `lookup`, and with each `randInt` at its lower bound. Memoized. */
  renderLowerBounds(): Promise<RenderedObject[]>;
}

/** Renders `request.chart` with the generated values that are deployed. */
export async function preserveGeneratedValues(request: PreserveRequest): Promise<PreserveResult> {
  const actualPromise = renderActual(request);
  // The chart is scanned while Helm runs. A rejection is handled below.
  actualPromise.catch(() => {});
  // `crds/` has no generated values and may be megabytes, so it is taken from the actual render.
  const render: Render = async (path, values, mode) => {
    const others = (await request.render(path, values, { ...mode, hasCrds: true })).filter(
      ({ origin }) => origin !== "crds",
    );
    return [...(await actualPromise).filter(({ origin }) => origin === "crds"), ...others];
  };
  const renderer = createDeterministicRenderer({ ...request, render });
  if (!renderer) return { objects: withPaths(await actualPromise, []), deterministicRender: await actualPromise };
  const deterministicPromise = renderer.render();
  await Promise.allSettled([actualPromise, deterministicPromise]);
  const actual = await actualPromise;
  try {
    const deterministicRender = await deterministicPromise;
    return { objects: await mergeRenders(actual, deterministicRender, renderer, request), deterministicRender };
  } catch (error) {
    if (!(error instanceof HelmError)) throw error;
    // A second actual render shows which fields are generated, but not their static segments.
    const fields = findGeneratedFields(getObjects(actual), getObjects(await renderActual(request)));
    const message = formatMessage(
      `Chart ${request.chart.metadata.name} generates values that cannot be preserved, so each update renews them:`,
      ...fields.map(formatGeneratedField),
      `The chart does not render with stubs for its random functions: ${error.summary}`,
      "To preserve them, set them in the chart's values.",
    );
    if (fields.length > 0) request.call.report.warn("GeneratedValue", message);
    const secretFields = fields.filter(({ path }) => path.length > 0 && path.join(".") !== "metadata.name");
    return { objects: withPaths(actual, secretFields), deterministicRender: undefined };
  }
}

/** Returns whether the chart or `values` call a random function. If not, `preserveGeneratedValues` only renders. */
export function mayGenerateValues({ files }: LocalChart, values: JsonObject): boolean {
  return stubRandomFunctions({ files, values }) !== undefined;
}

/** Returns a render that depends only on the chart and the values. */
export function renderDeterministically(request: RenderRequest): Promise<RenderedObject[]> {
  return createDeterministicRenderer(request)?.render() ?? renderActual(request);
}

/** Returns `undefined` if neither the chart nor the values call a random function. */
export function createDeterministicRenderer(request: RenderRequest): DeterministicRenderer | undefined {
  const source = { files: request.chart.files, values: request.values };
  const stubbed = stubRandomFunctions(source);
  if (!stubbed) return undefined;
  const renderCopy = (lookup: boolean, { files, values } = stubbed): Promise<RenderedObject[]> =>
    withChartDirectory(files, (directory) => request.render(directory, values, { lookup }));
  const renderWithLookup = request.lookup ? memoizeAsync(() => renderCopy(true)) : undefined;
  const renderLowerBounds = memoizeAsync(() => renderCopy(false, stubRandomFunctions(source, "lower")));
  return { render: () => renderCopy(false).catch(renderWithLookup), renderWithLookup, renderLowerBounds };
}

function renderActual({ chart, values, render, lookup }: RenderRequest): Promise<RenderedObject[]> {
  return render(chart.path, values, { lookup });
}

async function mergeRenders(
  actual: RenderedObject[],
  deterministic: RenderedObject[],
  { renderWithLookup, ...renderer }: DeterministicRenderer,
  request: PreserveRequest,
): Promise<PreservedObject[]> {
  const { ChartChildren } = await import("./children.ts");
  const { session, call, registersChildren = true } = request;
  const findIndexes = (predicate: (rendered: RenderedObject) => boolean): Set<number> =>
    new Set(actual.flatMap((rendered, index) => (predicate(rendered) ? index : [])));
  const renders = {
    actual: getObjects(actual),
    deterministic: getObjects(deterministic),
    renderDeterministicWithLookup: renderWithLookup && (() => renderWithLookup().then(getObjects)),
    // If this render fails, the chart's numbers are preserved.
    renderLowerBounds: () => renderer.renderLowerBounds().then(getObjects, () => []),
    values: request.values,
    auxiliaryObjects: new Set(getObjects([...actual, ...deterministic].filter(({ origin }) => origin !== "template"))),
    isRelease: !registersChildren,
    // Only Chart v3, whose invoke has no URN, registers hooks as resources.
    unregisteredIndexes: findIndexes(({ origin }) => origin === "hook" && call.urn !== ""),
  };
  const chart = await ChartChildren.create(renders, request);
  const { objects, fields, secretFields, renewsLookupValue } = chart.result;
  if (renewsLookupValue && renderWithLookup) {
    const withoutLookup = { ...request, lookup: false };
    return mergeRenders(
      await renderActual(withoutLookup),
      deterministic,
      { ...renderer, renderWithLookup: undefined },
      withoutLookup,
    );
  }
  chart.reportWarnings(call.report, ({ isTentative }) => !(registersChildren && isTentative));
  if (registersChildren) (await import("./child-callbacks.ts")).registerChart(session.children, chart);
  if (isReadOnlyMode() && fields.length > 0) {
    const heading = `Chart ${request.chart.metadata.name} regenerates these values in each render:`;
    call.report.info("GeneratedValue", formatMessage(heading, ...fields.map(formatGeneratedField)));
  }
  const finalObjects = registersChildren ? chart.returnedObjects : objects;
  const merged = actual.map((rendered, index) => ({ ...rendered, object: finalObjects[index] ?? {} }));
  return withPaths(merged, secretFields);
}

function getObjects(render: readonly RenderedObject[]): JsonObject[] {
  return render.map(({ object }) => object);
}

function withPaths(render: RenderedObject[], secretFields: GeneratedField[]): PreservedObject[] {
  return render.map((rendered, index) => ({
    ...rendered,
    secrets: secretFields.filter(({ objectIndex }) => objectIndex === index).map(({ path }) => path),
  }));
}
