// The specs of the resources that are not a single built-in Kubernetes object.
import { CHART_V4, COMPONENT_INPUTS, NESTED_INPUTS, RELEASE_INPUTS } from "../../pulumi/inputs.ts";
import type { JsonObject } from "../../util/json.ts";
import { buildObjectSpec, declareFields, type Fields } from "./specs.ts";

/** An overlay is handwritten in the SDKs of these languages, and absent from the others. */
const OVERLAY = { isOverlay: true, overlaySupportedLanguages: ["csharp", "go", "nodejs", "python"] };

function buildResourceSpec(inputs: Fields, outputs: Fields, overrides: JsonObject = {}): JsonObject {
  const { properties, required } = buildObjectSpec(inputs);
  return { ...buildObjectSpec(outputs), inputProperties: properties, requiredInputs: required, ...overrides };
}

function buildOverlayComponentSpec(inputs: Fields): JsonObject {
  const allInputs = { ...inputs, resourcePrefix: "string", transformations: "[]any" };
  return buildResourceSpec(allInputs, { resources: "any" }, { isComponent: true, ...OVERLAY });
}

const COMMON_FIELDS = { apiVersion: "string!", kind: "string!", metadata: "meta/v1:ObjectMeta" };
const CUSTOM_RESOURCE = buildResourceSpec({ ...COMMON_FIELDS, others: "{}any" }, COMMON_FIELDS, {
  ...OVERLAY,
  overlaySupportedLanguages: [...OVERLAY.overlaySupportedLanguages, "java"],
});

export const COMPONENTS: JsonObject = {
  "kubernetes:apiextensions.k8s.io:CustomResource": CUSTOM_RESOURCE,
  "kubernetes:apiextensions.k8s.io:CustomResourcePatch": CUSTOM_RESOURCE,
  "kubernetes:helm.sh/v3:Release": buildResourceSpec(
    { ...RELEASE_INPUTS, compat: { type: "string", overrides: { const: "true" } } },
    { ...RELEASE_INPUTS, status: "helm.sh/v3:ReleaseStatus!" },
  ),
  "kubernetes:helm.sh/v3:Chart": buildOverlayComponentSpec({
    ...declareFields("string", "chart namespace path repo version"),
    fetchOpts: "helm.sh/v3:FetchOpts",
    values: "{}any",
  }),
  "kubernetes:kustomize:Directory": buildOverlayComponentSpec({ directory: "string!" }),
  "kubernetes:yaml:ConfigFile": buildOverlayComponentSpec({ file: "string!" }),
  "kubernetes:yaml:ConfigGroup": buildOverlayComponentSpec({
    ...declareFields("string|[]string", "files yaml"),
    objs: "any",
  }),
};
for (const [token, inputs] of Object.entries(COMPONENT_INPUTS)) {
  const outputs = { resources: "[]any", ...(token === CHART_V4 && { resourceMap: "{}any!" }) };
  COMPONENTS[token] = buildResourceSpec(inputs, outputs, { isComponent: true });
}

const FETCH_OPTIONS = buildObjectSpec({
  ...declareFields(
    "string",
    "caFile certFile destination home keyFile keyring password repo untardir username version",
  ),
  ...declareFields("boolean", "devel prov untar verify"),
});

export const COMPONENT_TYPES: JsonObject = {
  "kubernetes:helm.sh/v3:FetchOpts": { ...FETCH_OPTIONS, isOverlay: true },
  "kubernetes:helm.sh/v3:ReleaseStatus": buildObjectSpec({
    ...declareFields("string", "appVersion chart name namespace version"),
    revision: "int32",
    status: "string!",
  }),
};
for (const [name, inputs] of Object.entries<Fields>(NESTED_INPUTS)) {
  const password = { type: "string", overrides: { secret: true } };
  COMPONENT_TYPES[`kubernetes:${name}`] = buildObjectSpec(inputs.password ? { ...inputs, password } : inputs);
}
