import { getBuiltInKind, listBuiltInKinds } from "../../kinds/built-in.ts";
import { type KindRef, toTypeToken } from "../../kinds/object.ts";
import { type BuiltInType, builtInTypes, getTypeGroup, loadBuiltInGroups } from "../../schema/built-in.ts";
import type { JsonObject } from "../../util/json.ts";
import { PROVIDER_KEYS, type ProviderKey } from "../options.ts";
import { COMPONENT_TYPES, COMPONENTS } from "./component-specs.ts";
import { buildLanguageSettings } from "./languages.ts";
import { buildKindSpecs, buildObjectSpec, capitalize, type Field, type Kind, type Struct } from "./specs.ts";

/** Review APIs and the API server's internal records, which no program can manage. */
const UNMANAGEABLE_TOKEN = /^kubernetes:(authentication|authorization|internal)\.|:ComponentStatus$/;
const STATUS: Kind = { name: "meta/v1:Status", apiVersion: "v1", namespaced: false, hasList: false, aliases: [] };
/** The published SDKs accept these in the stack's configuration, but not as arguments of a Provider. */
const CONFIG_ONLY_KEYS = ["enableReplaceCRD", "strictMode"];

/** Returns the schema of the package `kubernetes`, with the tokens and names of the published SDKs. */
export async function buildBasePackage(version: string): Promise<JsonObject> {
  const refs = listBuiltInKinds().filter((ref) => !UNMANAGEABLE_TOKEN.test(toTypeToken(ref)));
  const kinds = [...refs.map((ref) => toKind(ref, refs)), STATUS];
  const groups = new Set(kinds.map(({ name }) => getTypeGroup(name)));
  await loadBuiltInGroups(groups);
  const types = [...builtInTypes].filter(([name]) => groups.has(getTypeGroup(name)));
  const specs = buildKindSpecs("kubernetes", new Map(types.map(([name, type]) => [name, toStruct(name, type)])), kinds);
  const resources = { ...specs.resources, ...COMPONENTS };
  const { config, provider, providerTypes } = buildProviderSpecs();
  return {
    name: "kubernetes",
    displayName: "Kubernetes",
    description: "Kubernetes objects, Helm charts, manifests and Kustomize directories, as served by Evenkeel.",
    license: "Apache-2.0",
    version,
    config,
    provider,
    resources,
    types: { ...specs.types, ...COMPONENT_TYPES, ...providerTypes },
    language: buildLanguageSettings(Object.keys(resources), "github.com/pulumi/pulumi-kubernetes/sdk/v4/go/kubernetes"),
  };
}

function toKind(ref: KindRef, allRefs: readonly KindRef[]): Kind {
  const token = toTypeToken(ref);
  const versionTokens = allRefs.filter(({ kind }) => kind === ref.kind).map(toTypeToken);
  // Early SDKs omitted the domain of this API group.
  const legacyTokens = ref.kind === "APIService" ? versionTokens.map((alias) => alias.replace(".k8s.io", "")) : [];
  return {
    name: token.replace("kubernetes:", ""),
    apiVersion: ref.apiVersion,
    namespaced: getBuiltInKind(ref)?.namespaced ?? true,
    hasList: ref.kind !== "Binding",
    aliases: [...versionTokens.filter((alias) => alias !== token), ...legacyTokens],
  };
}

function toStruct(name: string, builtInType: BuiltInType): Struct {
  const fields = Object.entries(builtInType).map(([key, { type, required }]): [string, Field] => {
    const isSecret = name === "core/v1:Secret" && (key === "data" || key === "stringData");
    // The published SDKs have no such type.
    const sdkType = type.endsWith(":CustomResourceSubresourceStatus") ? "any" : type;
    return [key.replaceAll("-", "_"), { type: sdkType, required, overrides: isSecret ? { secret: true } : {} }];
  });
  return { fields: Object.fromEntries(fields) };
}

/** Returns the specs of `PROVIDER_KEYS`. Keys with a common prefix, as in `kubeClientSettings.qps`, form one type. */
function buildProviderSpecs(): Record<"config" | "provider" | "providerTypes", JsonObject> {
  const keysByGroup = Object.groupBy(Object.entries(PROVIDER_KEYS), ([key]) => key.split(".").at(-2) ?? "");
  const { "": topLevelKeys = [], ...groups } = keysByGroup;
  const argumentKeys = topLevelKeys.filter(([key]) => !CONFIG_ONLY_KEYS.includes(key));
  const inputProperties = buildKeySpecs(argumentKeys, true);
  const providerTypes: JsonObject = {};
  for (const [group, keys = []] of Object.entries(groups)) {
    const token = `kubernetes:index:${capitalize(group)}`;
    inputProperties[group] = { $ref: `#/types/${token}` };
    providerTypes[token] = { type: "object", properties: buildKeySpecs(keys, true) };
  }
  const config = { variables: buildKeySpecs(topLevelKeys, false) };
  return { config, provider: { type: "object", inputProperties }, providerTypes };
}

/** Returns the property specs of `keys`. With `hasDefaults`, SDKs read their defaults from environment variables. */
function buildKeySpecs(keys: [string, ProviderKey][], hasDefaults: boolean): JsonObject {
  const fields = keys.map(([key, { type, description, envVar }]): [string, Field] => {
    const source = key === "kubeconfig" ? "KUBECONFIG" : envVar;
    const overrides: JsonObject = hasDefaults && source ? { defaultInfo: { environment: [source] } } : {};
    if (key === "kubeconfig") overrides.language = { csharp: { name: "KubeConfig" } };
    return [key.slice(key.indexOf(".") + 1), { type, description, overrides }];
  });
  return buildObjectSpec(Object.fromEntries(fields)).properties;
}
