import type { Settings } from "../apply/settings.ts";
import { getBuiltInKind } from "../kinds/built-in.ts";
import { parseTypeToken } from "../kinds/object.ts";
import { assertKnownInputs } from "../pulumi/inputs.ts";
import { asObject, isObject, type Json, type JsonObject } from "../util/json.ts";
import { UNKNOWN } from "../util/properties.ts";
import { ProviderError } from "../util/provider-error.ts";
import { parseUrn } from "../util/urn.ts";
import { PROVIDER_KEYS } from "./options.ts";

type Key = keyof typeof PROVIDER_KEYS;

/** The latest SDK whose provider Evenkeel replaces. The engine warns about a provider that is older than the SDK. */
export const SDK_VERSION = "4.35.1";

function createConfigurationError(summary: string, hint: string): ProviderError {
  return new ProviderError(summary, { code: "InvalidConfiguration", hint });
}

/**
 * Returns the settings in `config`, a provider's inputs. A key takes precedence over its variable in `env`. SDKs send
 * booleans, numbers and maps as JSON strings.
 */
export function readSettings(config: JsonObject, env: NodeJS.ProcessEnv = process.env): Settings {
  const getString = (key: Key): string | undefined => {
    const [first = "", second] = key.split(".");
    const value = (second ? parseMapSetting(config, first)[second] : config[first]) ?? "";
    return (value === UNKNOWN ? "" : String(value)) || env[PROVIDER_KEYS[key].envVar ?? ""] || undefined;
  };
  const getBoolean = (key: Key, defaultValue = false): boolean => (getString(key) ?? String(defaultValue)) === "true";
  const getNumber = (key: Key): number | undefined => {
    const value = getString(key);
    if (value === undefined) return undefined;
    if (Number.isFinite(Number(value))) return Number(value);
    const summary = `${key} (or ${PROVIDER_KEYS[key].envVar}) is ${JSON.stringify(value)}.`;
    throw createConfigurationError(summary, "Set it to a number.");
  };

  return {
    access: {
      // An empty string stays empty: it results from a failed lookup, and must not select the ambient kubeconfig.
      kubeconfig: isObject(config.kubeconfig) ? JSON.stringify(config.kubeconfig) : config.kubeconfig?.toString(),
      context: getString("context"),
      cluster: getString("cluster"),
      qps: getNumber("kubeClientSettings.qps"),
      burst: getNumber("kubeClientSettings.burst"),
      timeoutSeconds: getNumber("kubeClientSettings.timeout"),
    },
    namespace: getString("namespace"),
    clusterIdentifier: getString("clusterIdentifier"),
    enableServerSideApply: getBoolean("enableServerSideApply", true),
    enablePatchForce: getBoolean("enablePatchForce"),
    upsertExistingObjects: getBoolean("upsertExistingObjects"),
    enableConfigMapMutable: getBoolean("enableConfigMapMutable"),
    enableSecretMutable: getBoolean("enableSecretMutable"),
    deleteUnreachable: getBoolean("deleteUnreachable"),
    skipUpdateUnreachable: getBoolean("skipUpdateUnreachable"),
    suppressDeprecationWarnings: getBoolean("suppressDeprecationWarnings"),
    suppressHelmHookWarnings: getBoolean("suppressHelmHookWarnings"),
    renderYamlToDirectory: getString("renderYamlToDirectory"),
    alwaysRender: getBoolean("alwaysRender"),
    helm: {
      driver: getString("helmReleaseSettings.driver"),
      pluginsPath: getString("helmReleaseSettings.pluginsPath"),
      registryConfigPath: getString("helmReleaseSettings.registryConfigPath"),
      repositoryConfigPath: getString("helmReleaseSettings.repositoryConfigPath"),
      repositoryCache: getString("helmReleaseSettings.repositoryCache"),
    },
    allowUnknownFields: env.PULUMI_K8S_ALLOW_UNKNOWN_FIELDS === "true",
    allowDataLoss: (env.PULUMI_K8S_ALLOW_DATA_LOSS ?? "").split(",").map((id) => id.trim()),
    packSchemas: env.PULUMI_K8S_PACK_SCHEMAS !== "false",
    rollbackOnFailure: env.PULUMI_K8S_ROLLBACK_ON_FAILURE === "true",
    trustCluster: env.PULUMI_K8S_TRUST_CLUSTER === "true",
    managedBy: env.PULUMI_KUBERNETES_MANAGED_BY_LABEL || "pulumi",
  };
}

function parseMapSetting(config: JsonObject, key: string): JsonObject {
  const value = config[key];
  if (typeof value !== "string" || value === UNKNOWN || value === "") return asObject(value);
  try {
    return asObject(JSON.parse(value));
  } catch {
    throw createConfigurationError(`${key} is not a JSON object.`, "Set its fields with `pulumi config set --path`.");
  }
}

const PROVIDER_INPUTS: Record<string, string> = Object.fromEntries(
  [...Object.keys(PROVIDER_KEYS), "version", "pluginDownloadURL", "rejectUnknownResources"].map((key) => [
    key.replace(/\..*/, ""),
    "string",
  ]),
);

/** Throws if `config`, the inputs of the provider `urn`, has unknown or conflicting settings, or violates `strictMode`. */
export function checkConfiguration(urn: string, config: JsonObject, env: NodeJS.ProcessEnv = process.env): void {
  const { access, renderYamlToDirectory, alwaysRender } = readSettings(config, env);
  checkSdkVersion(config.version, urn);
  // The default provider gets every `kubernetes:` key of the stack, also those that the program defines for itself.
  if (!isDefaultProvider(urn)) assertKnownInputs(config, PROVIDER_INPUTS);
  const stackConfig = asObject(JSON.parse(env.PULUMI_CONFIG || "{}"));
  if ([config.strictMode, stackConfig.strictMode].some((value) => String(value) === "true")) {
    if (isDefaultProvider(urn)) {
      throw createConfigurationError("strictMode forbids the default provider.", "Give each resource a `provider`.");
    }
    const missing = ["kubeconfig", "context"].filter((key) => !config[key]).join(" and ");
    if (missing)
      throw createConfigurationError(`strictMode needs the provider's ${missing}.`, "Set it on the Provider.");
  }
  if (alwaysRender && !config.renderYamlToDirectory) {
    throw createConfigurationError(
      "alwaysRender works only in render mode.",
      "Set renderYamlToDirectory, or remove it.",
    );
  }
  // SDKs copy the environment variable KUBECONFIG into `kubeconfig`.
  const accessKeys = ["context", "cluster", ...(access.kubeconfig === env.KUBECONFIG ? [] : ["kubeconfig"])];
  const conflictingKey = accessKeys.find((key) => config[key]);
  if (renderYamlToDirectory !== undefined && conflictingKey) {
    throw createConfigurationError(`renderYamlToDirectory conflicts with ${conflictingKey}.`, "Remove one of them.");
  }
}

/**
 * Throws if the resource `urn` is from an unsupported `version` of the Kubernetes SDK. A custom resource passes at any
 * version, because an SDK from crd2pulumi may request its own version, such as 0.1.0, instead of the provider's.
 */
export function checkSdkVersion(version: Json | undefined, urn: string): void {
  const major = Number(/^v?(\d+)\./.exec(String(version))?.[1] ?? 4);
  if (major === 4 || !isFromKubernetesSdk(urn)) return;
  const summary = `the program uses version ${version} of the Kubernetes SDK; Evenkeel supports 4.x.`;
  const hint =
    major < 4
      ? "Upgrade the SDK to version 4 and run `pulumi up` with the Go provider. Then switch."
      : "Upgrade Evenkeel, or keep the SDK at version 4.";
  throw new ProviderError(summary, { code: "UnsupportedVersion", hint });
}

function isFromKubernetesSdk(urn: string): boolean {
  const { type } = parseUrn(urn);
  // The engine creates a default provider for any SDK that requests one.
  if (type === "pulumi:providers:kubernetes") return !isDefaultProvider(urn);
  const { apiVersion, kind } = parseTypeToken(type);
  return apiVersion.startsWith("helm.sh/") || Boolean(getBuiltInKind({ apiVersion, kind: kind.replace(/Patch$/, "") }));
}

const isDefaultProvider = (urn: string): boolean => /^default(_|$)/.test(parseUrn(urn).name);
