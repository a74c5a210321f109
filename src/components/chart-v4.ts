import { flattenLists } from "../apply/documents.ts";
import { applyDefaultNamespace } from "../apply/scope.ts";
import type { Render, RenderedObject } from "../helm/chart.ts";
import { reportChartWarnings } from "../helm/dependencies.ts";
import { formatHook } from "../helm/hooks/hook.ts";
import { locateChart } from "../helm/locate.ts";
import { getResourcePolicy, hasKnownName, isTestHook, RESOURCE_POLICY_ANNOTATION } from "../helm/manifest.ts";
import { withKubeVersion } from "../helm/release-context.ts";
import { type ChartRender, type PostRenderer, renderChart } from "../helm/render.ts";
import { readChartSource, SOURCE_INPUTS } from "../helm/source.ts";
import { mergeValues } from "../helm/values.ts";
import {
  formatObject,
  formatObjectRef,
  getObjectGroupKind,
  getObjectRef,
  getQualifiedName,
  isCrd,
  type ObjectRef,
  toTypeToken,
} from "../kinds/object.ts";
import { getBooleanInput, getListInput, getRequiredStringInput, getStringInput } from "../pulumi/inputs.ts";
import { asObject, type JsonObject } from "../util/json.ts";
import { formatPath, withAt } from "../util/path.ts";
import { findStringPaths, hasUnknown, UNKNOWN, UnknownInputError } from "../util/properties.ts";
import { formatMessage } from "../util/provider-error.ts";
import { parseUrn } from "../util/urn.ts";
import { CHART_V3_TYPE, type ChartMode, getChartMode } from "./chart-mode.ts";
import type { Component, ComponentRequest } from "./component.ts";
import { reportSkippedHooksOnChange } from "./skipped-hooks.ts";

/** With `SOURCE_INPUTS`, the inputs that must be known to determine the children's names. */
const NAMING_INPUTS = ["name", "namespace", "skipCrds", "includeHooks", "postRenderer", "kubeVersion"];

/** Returns the children of a Chart v4, with their Chart v3 aliases and the hooks to run around them. */
export const loadChart: Component = async (request) => {
  const { session } = request;
  const mode = getChartMode(session);
  const { objects, namespace, releaseName, skippedHooks, tracksUnknowns } = await renderChartV4(request, mode);
  const items = objects.flatMap(({ object, source, secrets, origin }) =>
    flattenLists({ object, source: source || "the post-renderer's output", secrets, isThirdParty: true }).map(
      (manifest) => ({ ...manifest, isHook: mode.runsHooks && origin === "hook" }),
    ),
  );
  const itemObjects = items.map(({ object }) => object);
  const namespacedObjects = await applyDefaultNamespace(itemObjects, namespace, session);
  const hooks = namespacedObjects.filter((_, index) => items[index]?.isHook);
  const manifests = items
    .filter(({ isHook }) => !isHook)
    .map((manifest) => ({
      ...manifest,
      retainOnDelete: checkResourcePolicy(manifest.object, request) === "keep" || undefined,
      isRegisteredFirst: hooks.length > 0 && isPrerequisite(manifest.object),
    }));
  const childObjects = namespacedObjects.filter((_, index) => !items[index]?.isHook);
  const isDeployed = isAnyDeployed(childObjects, request);

  // A Chart v3 on another cluster may have the same names, so only a chart that is deployed here gets aliases.
  const mayHaveBeenV3 = await isDeployed.catch(() => true);
  const getV3Urns = mayHaveBeenV3 ? await createV3UrnResolver(releaseName, request) : () => [];
  const namespacedSkippedHooks = await applyDefaultNamespace(skippedHooks, namespace, session);
  if (mode.runsHooks) {
    for (const hook of [...hooks, ...namespacedSkippedHooks]) retainHook(hook, getV3Urns(getObjectRef(hook)), request);
  }

  const toKey = (ref: ObjectRef): string => `${ref.apiVersion} ${formatObjectRef(ref)}`;
  const namespacedRefs = new Map(
    namespacedObjects.map((object, index) => [toKey(getObjectRef(itemObjects[index] ?? {})), getObjectRef(object)]),
  );
  return {
    manifests,
    namespace,
    getAliasUrns: (ref) => getV3Urns(namespacedRefs.get(toKey(ref)) ?? ref),
    async wrapRegistration(children, register) {
      const urns = children.map(({ urn }) => urn);
      using _warning = reportSkippedHooksOnChange(namespacedSkippedHooks, urns, request);
      if (!tracksUnknowns) previewAsChanged(urns, request);
      if (hooks.length === 0) return void (await register());
      const { registerWithHooks } = await import("./hook-registration.ts");
      await registerWithHooks({ hooks, isDeployed: await isDeployed, children, register }, request);
    },
  };
};

/** Returns the resource policy of `object`, and warns if Helm would ignore it. */
function checkResourcePolicy(object: JsonObject, { call }: ComponentRequest): string | undefined {
  const policy = getResourcePolicy(object);
  if (policy !== undefined && policy !== "keep" && policy !== UNKNOWN) {
    const message = `${RESOURCE_POLICY_ANNOTATION} is "${policy}", and only "keep" has an effect.`;
    call.report.warn("HelmWarning", `${formatObject(object)}: ${message}`);
  }
  return policy;
}

/** Whether other objects, including hooks, may need `object` to exist before they can be created. */
function isPrerequisite(object: JsonObject): boolean {
  return isCrd(object) || getObjectGroupKind(object) === "Namespace";
}

/**
 * Whether one of `objects` exists, which takes one request for a deployed chart. Prerequisites and retained objects may
 * exist without the chart, so they count only if there are no others.
 */
async function isAnyDeployed(objects: readonly JsonObject[], { session, call }: ComponentRequest): Promise<boolean> {
  const named = objects.filter(hasKnownName);
  const conclusive = named.filter((object) => !isPrerequisite(object) && getResourcePolicy(object) !== "keep");
  const [first, ...rest] = conclusive.length > 0 ? conclusive : named;
  const exists = async (object: JsonObject): Promise<boolean> =>
    (await session.getLiveObject(getObjectRef(object), call.signal)) !== undefined;
  return first !== undefined && ((await exists(first)) || (await Promise.all(rest.map(exists))).includes(true));
}

/**
 * Returns a function that lists, most likely first, the URNs that the object `ref` may have had in a Chart v3 with the
 * same parent. `ref` must have its namespace set. The name of the Chart v3 is not part of these URNs.
 */
async function createV3UrnResolver(
  releaseName: string,
  { inputs, session, call }: ComponentRequest,
): Promise<(ref: ObjectRef) => string[]> {
  const { parentTypes, name: componentName } = parseUrn(call.urn);
  const stackPrefix = call.urn.split("::", 2).join("::");
  const resourcePrefix = getStringInput(inputs.data, "resourcePrefix");
  // Chart v3 also prepended its `resourcePrefix` to the release name.
  const releasePrefix = releaseName.endsWith(`-${componentName}`) ? releaseName.slice(0, -componentName.length) : "";
  const prefixes = [...new Set([(resourcePrefix && `${resourcePrefix}-`) ?? releasePrefix, releasePrefix, ""])];
  // Chart v3 created the objects that it named without a namespace in the provider's namespace.
  const defaultNamespace = await session.getDefaultNamespace();
  return (ref) => {
    const type = [...parentTypes, CHART_V3_TYPE, toTypeToken(ref)].join("$");
    const names = [getQualifiedName(ref), ...(ref.namespace === defaultNamespace ? [ref.name] : [])];
    return prefixes.flatMap((prefix) => names.map((name) => `${stackPrefix}::${type}::${prefix}${name}`));
  };
}

/** Retains `hook` if it was one of the Chart v3 children `urns`. A workload may need it, as with a pre-install Secret. */
function retainHook(hook: JsonObject, urns: readonly string[], { session }: ComponentRequest): void {
  session.children.register(urns, {
    shouldRetain({ report }) {
      const message = "is a Helm hook. It is removed from the state and retained in the cluster.";
      report.info("ObjectRetained", `${formatHook(hook)} ${message}`);
      return true;
    },
  });
}

/** Previews the children `urns` as updated, without the false diffs and replacements that omitted values would cause. */
function previewAsChanged(urns: readonly string[], { session, call }: ComponentRequest): void {
  session.children.register(urns, {
    async adjustInputs(inputs, oldInputs) {
      const { data, secrets } = oldInputs ?? inputs;
      return { data: withAt(data, ["metadata", "labels"], UNKNOWN), secrets };
    },
  });
  const message = formatMessage(
    "this preview cannot tell how the chart's objects change, since some of its values are not known yet.",
    "It shows each one as changing. Any that it shows as created or deleted may be so only for that reason.",
  );
  call.report.warn("PreviewIncomplete", message);
}

interface ChartV4Render extends ChartRender {
  releaseName: string;
  namespace: string;
  /** The hooks that are not in `objects`, except tests. */
  skippedHooks: JsonObject[];
}

/** Renders a Chart v4 from its inputs. Throws `UnknownInputError` if its children cannot be determined yet. */
async function renderChartV4(request: ComponentRequest, chartMode: ChartMode): Promise<ChartV4Render> {
  const { inputs, preview, session, call } = request;
  const { data } = inputs;
  const unknownKey = [...SOURCE_INPUTS, ...NAMING_INPUTS].find((key) => hasUnknown(data[key]));
  if (unknownKey) throw new UnknownInputError(`${unknownKey} is not known yet`);
  const helm = { settings: session.settings.helm, signal: call.signal };
  const [chart, values, capabilities] = await Promise.all([
    readChartSource(data, call.signal).then((source) => locateChart(source, helm)),
    mergeValues(inputs, call.signal),
    chartMode.fetchV4Capabilities(request),
  ]);
  reportChartWarnings(chart, call.report);
  const releaseName = getStringInput(data, "name") || request.name;
  const namespace = getStringInput(data, "namespace") || (await session.getDefaultNamespace());

  const kubeVersion = getStringInput(data, "kubeVersion");
  const includesHooks = getBooleanInput(data, "includeHooks") === true;
  const isIncluded = ({ object, origin }: RenderedObject): boolean =>
    origin !== "hook" || (includesHooks && chartMode.includesHook(object));
  const skipsSchema = getBooleanInput(data, "skipSchemaValidation") !== false;
  let skippedHooks: JsonObject[] = [];
  const wrapRender = (baseRender: Render): Render => {
    const render = kubeVersion ? withKubeVersion(baseRender, kubeVersion) : baseRender;
    return async (path, renderValues, mode) => {
      const objects = await render(path, renderValues, skipsSchema ? { ...mode, skipValuesSchema: true } : mode);
      // The other renders use stubs or substitute values, so their names may differ from the real ones.
      if (path === chart.path && (renderValues === values.data || skippedHooks.length === 0)) {
        skippedHooks = objects.flatMap((hook) => (isIncluded(hook) || isTestHook(hook.object) ? [] : [hook.object]));
      }
      return objects.filter(isIncluded);
    };
  };
  const result = await renderChart({
    chart,
    helm,
    values,
    releaseName,
    namespace,
    capabilities: { ...capabilities, ...(kubeVersion && { kubeVersion }) },
    cluster: session.cluster,
    allowsLookup: !capabilities.isOffline,
    includeCrds: !getBooleanInput(data, "skipCrds"),
    postRenderer: data.postRenderer ? toPostRenderer(asObject(data.postRenderer)) : undefined,
    usesCache: true,
    wrapRender,
    preservation: { session, call, namespace, preview },
  });

  const unknownPaths = findStringPaths(values.data, (value) => value === UNKNOWN).map(formatPath);
  if (unknownPaths.length > 0 && result.tracksUnknowns) {
    call.report.info(
      "PreviewIncomplete",
      `these values are not known yet: ${unknownPaths.join(", ")}. Where a template branches on one, the update may differ.`,
    );
  }
  return { ...result, releaseName, namespace, skippedHooks };
}

function toPostRenderer(input: JsonObject): PostRenderer {
  return { command: getRequiredStringInput(input, "command"), args: getListInput(input, "args").map(String) };
}
