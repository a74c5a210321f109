import { flattenLists, getRelativeSecretPaths } from "../../apply/documents.ts";
import { type Capabilities, fetchCapabilities } from "../../helm/capabilities.ts";
import type { ChartFiles, LocalChart, RenderedObject } from "../../helm/chart.ts";
import { withChartFiles } from "../../helm/chart-files.ts";
import { coalesceValues } from "../../helm/computed-values.ts";
import type { PreservedObject } from "../../helm/generated-values/preserve.ts";
import { serializeValues } from "../../helm/helm.ts";
import { getHookEvents } from "../../helm/manifest.ts";
import { withReleaseContext } from "../../helm/release-context.ts";
import { type ChartRendererOptions, type ChartRenderRequest, renderChart } from "../../helm/render.ts";
import type { TrackedRender } from "../../helm/taint-tracking.ts";
import { mergeMaps } from "../../helm/values.ts";
import type { Session } from "../../provider/session.ts";
import { asObject, isObject, type JsonObject, mapFields } from "../../util/json.ts";
import { getAt } from "../../util/path.ts";
import { getChartCrds, getCrdApiVersions } from "./crds.ts";
import type { ReleaseRecord } from "./records/record.ts";
import type { Release } from "./release.ts";
import { findExternalValuePaths } from "./state.ts";

/** A revision that is not deployed yet. */
export interface PendingRevision {
  release: Release;
  chart: LocalChart;
  revision: number;
  operation: "install" | "upgrade";
  /** The record that Helm diffs an upgrade against: the deployed revision, else the latest. */
  baseline?: ReleaseRecord | undefined;
  /** The deployed record and every later one. */
  history?: ReleaseRecord[] | undefined;
  /** The revision upgrades a release that this resource did not install. */
  adoptsRelease?: boolean;
}

interface RevisionRenderOptions
  extends Partial<Pick<ChartRenderRequest, "includeCrds" | "allowsLookup" | "wrapRender">> {
  capabilities: Capabilities;
  /** The source of the deployed generated values. */
  session: Session;
  preview: boolean;
}

/** Returns the user-supplied values of `pending`. With `reuseValues`, they include those of `baseline`. */
export function getUserValues({ release, baseline }: PendingRevision): JsonObject {
  return baseline && release.reusesValues ? mergeMaps(baseline.values, release.values) : release.values;
}

/** Returns the computed values of `baseline` if, because of `reuseValues`, they replace the chart's `values.yaml`. */
export function getReusedDefaults({ release, baseline }: PendingRevision): JsonObject | undefined {
  return baseline && release.reusesValues
    ? coalesceValues(asObject(baseline.chart.values), baseline.values)
    : undefined;
}

/** Returns the values to pass to Helm. */
export function getEffectiveValues(pending: PendingRevision): JsonObject {
  const defaults = getReusedDefaults(pending);
  return defaults ? mergeMaps(defaults, getUserValues(pending)) : getUserValues(pending);
}

/** Returns the cluster's capabilities and the kinds in `crds/`, which are created before any other object. */
export async function getRevisionCapabilities(
  pending: PendingRevision,
  overrides?: Capabilities,
): Promise<Capabilities> {
  const { release, chart } = pending;
  const capabilities = await fetchCapabilities(release.session.cluster, overrides);
  if (release.isEnabled("skipCrds")) return capabilities;
  const { apiVersions = [] } = capabilities;
  const crdApiVersions = new Set(getChartCrds(chart, getEffectiveValues(pending)).flatMap(getCrdApiVersions));
  const pendingApiVersions = [...crdApiVersions.difference(new Set(apiVersions))];
  return { ...capabilities, apiVersions: [...apiVersions, ...pendingApiVersions], pendingApiVersions };
}

/** Returns the options that render `pending` as Helm would, without test hooks. */
export function getRendererOptions(pending: PendingRevision, capabilities: Capabilities): ChartRendererOptions {
  const { release } = pending;
  return {
    chart: pending.chart,
    helm: release.helmOptions,
    releaseName: release.name,
    namespace: release.namespace,
    capabilities,
    cluster: release.session.cluster,
    includeCrds: false,
    isUpgrade: pending.operation === "upgrade",
    postRenderer: release.postRenderer,
    filter: (rendered) => !isTestOnlyHook(rendered),
  };
}

/** Returns chart files for which `helm template` renders what an install or upgrade to `pending` would. */
export function getRevisionFiles(pending: PendingRevision, capabilities: Capabilities): ChartFiles {
  const { chart, revision } = pending;
  const files = withReleaseContext(chart.files, getEffectiveValues(pending), { revision, capabilities });
  const defaults = getReusedDefaults(pending);
  // The values override all of these defaults, which may be secret. A null needs their keys, an unknown their types.
  return defaults ? new Map(files).set("values.yaml", Buffer.from(serializeValues(toZeroValues(defaults)))) : files;
}

function toZeroValues(values: JsonObject): JsonObject {
  return mapFields(values, (value) => {
    if (typeof value === "string") return "";
    if (typeof value === "number") return 0;
    if (Array.isArray(value)) return [];
    return isObject(value) ? toZeroValues(value) : value;
  });
}

/** Calls `use` with the chart of `pending`, or with a temporary copy if `getRevisionFiles` changes it. */
function withRevision<T>(
  pending: PendingRevision,
  use: (chart: LocalChart) => Promise<T>,
  capabilities: Capabilities = {},
): Promise<T> {
  return withChartFiles(pending.chart, getRevisionFiles(pending, capabilities), use);
}

/** Whether `object` is a hook that only `helm test` runs. */
export function isTestOnlyHook({ object, origin }: RenderedObject): boolean {
  return origin === "hook" && getHookEvents(object).every((event) => event === "test" || event === "test-success");
}

/** Returns the objects and hooks of `pending`, with the deployed generated values and their secret paths. */
export function renderRevision(
  pending: PendingRevision,
  { capabilities, session, preview, ...overrides }: RevisionRenderOptions,
): Promise<TrackedRender> {
  const { namespace, call, inputs, reusesValues } = pending.release;
  const reusedPaths = pending.baseline && reusesValues ? findExternalValuePaths(pending.baseline, inputs) : [];
  const secretPaths = [...inputs.secrets, ...reusedPaths.filter((path) => getAt(inputs.data, ...path) === undefined)];
  const secrets = getRelativeSecretPaths(secretPaths, ["values"]);
  const render = async (chart: LocalChart): Promise<TrackedRender> => {
    const result = await renderChart({
      ...getRendererOptions({ ...pending, chart }, capabilities),
      values: { data: getEffectiveValues(pending), secrets, isIncomplete: false },
      preservation: { session, namespace, call, preview, registersChildren: false },
      allowsLookup: true,
      ...overrides,
    });
    return { ...result, objects: result.objects.flatMap(flattenRenderedLists) };
  };
  const { release } = pending;
  return release.session.deployment.handovers.trackRender(async () => {
    const result = await withRevision(pending, render, capabilities);
    if (release.isEnabled("takeOwnership")) await registerAdoptions(pending, result.objects);
    return result;
  });
}

/** Stops other resources of this run from deleting the `rendered` objects of `pending`, and its CRDs. */
async function registerAdoptions(pending: PendingRevision, rendered: TrackedRender["objects"]): Promise<void> {
  const { release } = pending;
  const resources = await release.resolveResources([...listCrds(pending), ...rendered.map(({ object }) => object)]);
  const refs = resources.map(({ ref }) => ref);
  release.session.deployment.handovers.addAdopter(release.call.urn, refs);
}

/** Returns the CRDs in `crds/` that `pending` deploys, without their schemas. */
export function listCrds(pending: PendingRevision): JsonObject[] {
  if (pending.release.isEnabled("skipCrds")) return [];
  return getChartCrds(pending.chart, getEffectiveValues(pending)).map(({ withoutSchemas }) => withoutSchemas);
}

/** Returns the objects with a kind in `rendered`. The items of a hook that is a list get its hook annotations. */
function flattenRenderedLists(rendered: PreservedObject): PreservedObject[] {
  const annotations = mapFields(asObject(getAt(rendered.object, "metadata", "annotations")), (value, key) =>
    key.startsWith("helm.sh/hook") ? value : undefined,
  );
  return flattenLists(rendered).flatMap(({ object, secrets = [] }) => {
    if (!object.kind) return [];
    const isHookItem = rendered.origin === "hook" && object !== rendered.object;
    const annotated = isHookItem ? mergeMaps(object, { metadata: { annotations } }) : object;
    return { ...rendered, object: annotated, secrets: [...secrets] };
  });
}
