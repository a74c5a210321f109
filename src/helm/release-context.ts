// `helm template` renders revision 1, adds every API version that Helm was compiled with to `.Capabilities`, and may
// drop the suffix of the Kubernetes version. All templates of a chart share one mutable context, so an added template
// that runs first can correct these, even for templates in values.
import type { JsonObject } from "../util/json.ts";
import type { Capabilities } from "./capabilities.ts";
import { type ChartFiles, isInTemplates, mayBeTemplate, type Render, templatesContain } from "./chart.ts";
import { readChartFiles, withChartDirectory } from "./chart-files.ts";

interface ReleaseContext {
  revision: number;
  capabilities: Capabilities;
  /** Set if `capabilities.kubeVersion` is not the cluster's. With `--dry-run=server`, Helm 4 ignores `--kube-version`. */
  overridesKubeVersion?: boolean;
}

/** Matches each use of `APIVersions`, and captures the argument of `Has` if it is a literal. */
const API_VERSIONS_USE = /APIVersions(?:\.Has \\?"([\w./-]+)\\?")?/g;
/** Helm's built-in entries have no kind, and belong to Kubernetes' own groups. */
const BUILT_IN_API_VERSION = /^(\w+|[\w.-]+\.k8s\.io)\/v\d\w*$/;
const HAS_CALL = /(?<=[\s({|])([$\w.]*\.Capabilities)\.APIVersions\.Has\b/g;
const PRINTED_KUBE_VERSION = /(\{\{-?\s*[$\w.]*\.Capabilities\.KubeVersion)(?=\s*-?\}\})/g;

/** Returns files whose templates get the `.Release` and `.Capabilities` of a deployment, or `files` if they already do. */
export function withReleaseContext(
  files: ChartFiles,
  values: JsonObject,
  { revision, capabilities, overridesKubeVersion }: ReleaseContext,
): ChartFiles {
  const { kubeVersion = "", apiVersions = [], pendingApiVersions = [] } = capabilities;
  const contains = (...words: string[]): boolean => templatesContain({ files }, values, ...words);
  const queries = apiVersions.length > 0 ? findApiVersionQueries(files, values) : [];
  const mayQuery = (predicate: (query: string) => boolean): boolean =>
    queries.some((query) => query === undefined || predicate(query));
  const queriesPendingCrd =
    pendingApiVersions.length > 0 && mayQuery((query) => pendingApiVersions.includes(query)) && contains("lookup");
  const setsCapabilities =
    queriesPendingCrd ||
    mayQuery((query) => BUILT_IN_API_VERSION.test(query) && !apiVersions.includes(query)) ||
    ((overridesKubeVersion || /[-+]/.test(kubeVersion)) && contains("KubeVersion"));
  const setsRevision = revision > 1 && contains(".Revision", '"Revision"');
  if (!setsCapabilities && !setsRevision) return files;

  const result = new Map(files);
  for (const [name, file] of setsCapabilities ? files : []) {
    if (isInTemplates(name) && file.includes(".Capabilities."))
      result.set(name, Buffer.from(rewriteMethodCalls(String(file), queriesPendingCrd)));
  }
  const revisionAction = `{{ $_ := set .Release "Revision" ${revision} }}`;
  const template = revisionAction + (setsCapabilities ? buildCapabilitiesActions(kubeVersion, apiVersions) : "");
  // Helm executes the templates with the deepest paths first.
  const depth = files.keys().reduce((maxDepth, name) => Math.max(maxDepth, name.split("/").length), 0);
  return result.set(`templates/${"z/".repeat(depth)}release-context.yaml`, Buffer.from(template));
}

/** Wraps `render` so that templates get `kubeVersion` even in a render with `lookup`, on Helm 3 and 4 alike. */
export function withKubeVersion(render: Render, kubeVersion: string): Render {
  const capabilities = { kubeVersion: kubeVersion.replace(/^v?/, "v") };
  return async (path, values, mode) => {
    if (!mode.lookup) return render(path, values, mode);
    const files = await readChartFiles(path);
    const copy = withReleaseContext(files, values, { revision: 1, capabilities, overridesKubeVersion: true });
    if (copy === files) return render(path, values, mode);
    return withChartDirectory(copy, (directory) => render(directory, values, mode));
  };
}

/** Returns the argument of each call of `APIVersions.Has`, with `undefined` for any other use of `APIVersions`. */
function findApiVersionQueries(files: ChartFiles, values: JsonObject): (string | undefined)[] {
  const sources = [...files].flatMap(([name, file]) =>
    mayBeTemplate(name) && file.includes("APIVersions") ? [String(file)] : [],
  );
  return [...sources, JSON.stringify(values)].flatMap((source) =>
    Array.from(source.matchAll(API_VERSIONS_USE), ([, literal]) => literal),
  );
}

/**
 * Returns actions that replace `.Capabilities` in the chart and its subcharts. The built-in API versions precede
 * `apiVersions`, and only `slice` keeps the list's `Has` method. With `--dry-run=server`, Helm 4 has the cluster's
 * list instead, which stays as it is. A copy of the `KubeVersion` struct would lose its methods, so it becomes a map.
 */
function buildCapabilitiesActions(kubeVersion: string, apiVersions: readonly string[]): string {
  const [, major = "", minor = ""] = /^v?(\d+)\.(\d+)/.exec(kubeVersion) ?? [];
  return `{{ define "evenkeel.setCapabilities" }}
  {{ $_ := set .context "Capabilities" .capabilities }}
  {{ range .context.Subcharts }}
    {{ template "evenkeel.setCapabilities" dict "context" . "capabilities" $.capabilities }}
  {{ end }}
{{ end }}
{{ $expected := ${JSON.stringify(apiVersions.join(","))} }}
{{ $versions := .Capabilities.APIVersions }}
{{ $suffix := slice $versions (max 0 (sub (len $versions) ${apiVersions.length})) }}
{{ if eq (join "," $suffix) $expected }}{{ $versions = $suffix }}{{ end }}
{{ $versionSet := dict }}
{{ range splitList "," $expected }}{{ $_ := set $versionSet . true }}{{ end }}
{{ $kubeVersion := dict "Major" ("${major}" | default .Capabilities.KubeVersion.Major) }}
{{ $_ := set $kubeVersion "Minor" ("${minor}" | default .Capabilities.KubeVersion.Minor) }}
{{ range list "Version" "GitVersion" "String" }}
  {{ $_ := set $kubeVersion . (${JSON.stringify(kubeVersion)} | default $.Capabilities.KubeVersion.Version) }}
{{ end }}
{{ $capabilities := dict "APIVersions" $versions "APIVersionSet" $versionSet "KubeVersion" $kubeVersion }}
{{ $_ := set $capabilities "HelmVersion" .Capabilities.HelmVersion }}
{{ template "evenkeel.setCapabilities" dict "context" . "capabilities" $capabilities }}`;
}

/**
 * Makes the implicit `String` call of a printed `KubeVersion` explicit. With `usesVersionSet`, also redirects the calls
 * of `APIVersions.Has`: with `--dry-run=server`, which `lookup` needs, Helm 4 ignores `--api-versions`, and a template
 * cannot add the kinds of pending CRDs to the list.
 */
function rewriteMethodCalls(template: string, usesVersionSet: boolean): string {
  const rewritten = template.replace(PRINTED_KUBE_VERSION, "$1.String");
  return usesVersionSet ? rewritten.replace(HAS_CALL, "hasKey $1.APIVersionSet") : rewritten;
}
