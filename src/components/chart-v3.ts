import { resolve } from "node:path";
import { getObjectsWithKind } from "../apply/documents.ts";
import { applyDefaultNamespace } from "../apply/scope.ts";
import type { LocalChart } from "../helm/chart.ts";
import { reportChartWarnings, withEnabledDependencies } from "../helm/dependencies.ts";
import { locateChart } from "../helm/locate.ts";
import { isTestHook } from "../helm/manifest.ts";
import { type ChartRender, renderChart } from "../helm/render.ts";
import { readChartSource } from "../helm/source.ts";
import { ClusterNotFoundError } from "../kube/errors.ts";
import { getRequiredStringInput } from "../pulumi/inputs.ts";
import { isUrl } from "../system/read-source.ts";
import { asObject, asString, type Json, type JsonObject } from "../util/json.ts";
import { ProviderError } from "../util/provider-error.ts";
import { getChartMode } from "./chart-mode.ts";
import type { Invoke } from "./component.ts";
import { trackSecretCopies } from "./copied-secrets.ts";
import { withoutDuplicateHooks } from "./duplicate-hooks.ts";

/** Renders a Chart v3, whose children the SDK registers. `lookup` is disabled, and hooks are ordinary objects. */
export const invokeHelmTemplate: Invoke = async ({ data }, session, call) => {
  const options = parseJsonOpts(getRequiredStringInput(data, "jsonOpts"));
  const registryConfigPath = asString(options.helm_registry_config) || session.settings.helm.registryConfigPath;
  const helm = { settings: { ...session.settings.helm, registryConfigPath }, signal: call.signal };
  const source = await readChartSource(toSourceInputs(options), call.signal);
  const [locatedChart, capabilities] = await Promise.all([
    locateChart({ ...source, mayBeLocal: Boolean(options.path), allowsMissingDependencies: true }, helm),
    getChartMode(session).fetchV3Capabilities(session, call, {
      kubeVersion: asString(options.kube_version) || undefined,
      apiVersions: Array.isArray(options.api_versions) ? options.api_versions.map(String) : undefined,
    }),
  ]);
  const namespace = asString(options.namespace);
  const values = asObject(options.values);
  const includesTests = options.include_test_hook_resources === true;
  const render = async (chart: LocalChart): Promise<ChartRender> => {
    reportChartWarnings(chart, call.report);
    const defaultNamespace = namespace || (await session.getDefaultNamespace().catch(handleRemovedCluster));
    const result = await renderChart({
      chart,
      helm,
      values: { data: values, secrets: [] },
      releaseName: getRequiredStringInput(options, "release_name"),
      namespace: namespace || "default",
      capabilities,
      cluster: session.cluster,
      allowsLookup: false,
      includeCrds: options.skip_crd_rendering !== true,
      filter: ({ object, origin }) => includesTests || origin !== "hook" || !isTestHook(object),
      preservation: { session, call, namespace: defaultNamespace, preview: call.isPreview },
    });
    return { ...result, objects: withoutDuplicateHooks(result.objects, defaultNamespace, call) };
  };
  const objects = getObjectsWithKind((await withEnabledDependencies(locatedChart, values, render)).objects, call);
  trackSecretCopies(objects, session, values);
  // The SDK puts the namespace in each child's name, so it is set only if the program specifies it.
  return namespace ? applyDefaultNamespace(objects, namespace, session) : objects;
};

/** A removed cluster, which `deleteUnreachable` and `skipUpdateUnreachable` allow, has no context namespace. */
function handleRemovedCluster(error: unknown): string {
  if (error instanceof ClusterNotFoundError) return "default";
  throw error;
}

function parseJsonOpts(jsonOpts: string): JsonObject {
  try {
    return asObject(JSON.parse(jsonOpts));
  } catch {
    // The parser's message would quote the values.
    const hint = "Use the Chart class of the Kubernetes SDK.";
    throw new ProviderError("jsonOpts is not JSON.", { code: "InvalidInput", hint });
  }
}

/** Converts `options` to the equivalent inputs of a Chart v4. */
function toSourceInputs(options: JsonObject): JsonObject {
  const [path, chart = "", repo = ""] = [options.path, options.chart, options.repo].map(asString);
  // If both are set, `chart` is a directory in `path`.
  if (path) return { chart: resolve(path, chart.split("/").at(-1) ?? "") };
  if (isUrl(repo) && !repo.startsWith("oci://")) {
    const hint = "Give the URL as fetchOpts.repo.";
    throw new ProviderError("repo takes the name of a repository, not its URL.", { code: "InvalidInput", hint });
  }
  const fetchOptions = asObject(options.fetch_opts);
  const getFetchOption = (...keys: string[]): Json => keys.map((key) => fetchOptions[key]).find(Boolean) ?? null;
  return {
    chart,
    version: options.version || getFetchOption("version"),
    devel: getFetchOption("devel"),
    verify: getFetchOption("verify"),
    keyring: getFetchOption("keyring"),
    repositoryOpts: {
      repo: getFetchOption("repo") ?? repo,
      username: getFetchOption("username"),
      password: getFetchOption("password"),
      // The Node SDK sends these three in camel case.
      caFile: getFetchOption("ca_file", "caFile"),
      certFile: getFetchOption("cert_file", "certFile"),
      keyFile: getFetchOption("key_file", "keyFile"),
    },
  };
}
