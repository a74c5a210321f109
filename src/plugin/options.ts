// Everything that a user can configure. `readSettings`, the package schema and docs/configuration.md use these tables.

export interface ProviderKey {
  type: "string" | "boolean" | "int32" | "number";
  description: string;
  /** The environment variable that is read if the key is not set. */
  envVar?: string | undefined;
}

function defineKey(type: ProviderKey["type"], description: string, envVar?: string): ProviderKey {
  return { type, description, envVar };
}

export const PROVIDER_KEYS = {
  kubeconfig: defineKey(
    "string",
    "A path, a list of paths, or the content. Default: `KUBECONFIG`, then `~/.kube/config`",
  ),
  context: defineKey("string", "The kubeconfig context. Default: `current-context`"),
  cluster: defineKey("string", "The kubeconfig cluster. Default: the context's cluster"),
  namespace: defineKey("string", "The default namespace of objects. Default: the context's namespace, then `default`"),
  clusterIdentifier: defineKey(
    "string",
    "Any name. While it is set, only changing it replaces the provider's resources",
  ),
  enableServerSideApply: defineKey(
    "boolean",
    "Uses server-side apply (SSA). With `false`, uses client-side apply. Default: `true`",
    "PULUMI_K8S_ENABLE_SERVER_SIDE_APPLY",
  ),
  enablePatchForce: defineKey(
    "boolean",
    "Forces server-side apply conflicts, like `pulumi.com/patchForce` on every object",
    "PULUMI_K8S_ENABLE_PATCH_FORCE",
  ),
  upsertExistingObjects: defineKey(
    "boolean",
    "A create adopts an object or Helm release that already exists, instead of failing",
    "PULUMI_K8S_UPSERT_EXISTING_OBJECTS",
  ),
  enableConfigMapMutable: defineKey(
    "boolean",
    "Changing a ConfigMap's data restarts no workload, and updates an auto-named ConfigMap in place",
    "PULUMI_K8S_ENABLE_CONFIGMAP_MUTABLE",
  ),
  enableSecretMutable: defineKey(
    "boolean",
    "Changing a Secret's data restarts no workload, and updates an auto-named Secret in place",
    "PULUMI_K8S_ENABLE_SECRET_MUTABLE",
  ),
  deleteUnreachable: defineKey(
    "boolean",
    "If the cluster is unreachable or missing from the kubeconfig, a refresh or delete removes its resources from the state",
    "PULUMI_K8S_DELETE_UNREACHABLE",
  ),
  skipUpdateUnreachable: defineKey(
    "boolean",
    "If the cluster is unreachable or missing from the kubeconfig, existing objects are neither refreshed nor updated",
    "PULUMI_K8S_SKIP_UPDATE_UNREACHABLE",
  ),
  suppressDeprecationWarnings: defineKey(
    "boolean",
    "Suppresses the API server's warnings about deprecated API versions",
    "PULUMI_K8S_SUPPRESS_DEPRECATION_WARNINGS",
  ),
  suppressHelmHookWarnings: defineKey(
    "boolean",
    "Suppresses the warnings about a Chart's Helm hooks",
    "PULUMI_K8S_SUPPRESS_HELM_HOOK_WARNINGS",
  ),
  renderYamlToDirectory: defineKey("string", "Render mode: writes YAML manifests to this directory, not to a cluster"),
  alwaysRender: defineKey("boolean", "In render mode, every update writes every manifest"),
  strictMode: defineKey("boolean", "Rejects the default provider, and any that lacks `kubeconfig` or `context`"),
  enableReplaceCRD: defineKey("boolean", "Has no effect"),
  "kubeClientSettings.qps": defineKey(
    "number",
    "The client-side rate limit, in requests per second (QPS). Default: unlimited",
    "PULUMI_K8S_CLIENT_QPS",
  ),
  "kubeClientSettings.burst": defineKey("int32", "The burst size of the rate limit", "PULUMI_K8S_CLIENT_BURST"),
  "kubeClientSettings.timeout": defineKey(
    "int32",
    "The timeout of one request to the API server, in seconds. Default: 300",
    "PULUMI_K8S_CLIENT_TIMEOUT",
  ),
  "helmReleaseSettings.driver": defineKey(
    "string",
    "Helm's storage driver for releases: `secret`, `configmap`, `memory` or `sql`. Default: `secret`",
    "PULUMI_K8S_HELM_DRIVER",
  ),
  "helmReleaseSettings.pluginsPath": defineKey(
    "string",
    "Helm's plugins directory (`HELM_PLUGINS`). Default: Helm's own",
    "PULUMI_K8S_HELM_PLUGINS_PATH",
  ),
  "helmReleaseSettings.registryConfigPath": defineKey(
    "string",
    "Helm's OCI registry credentials file (`HELM_REGISTRY_CONFIG`). Default: Helm's own",
    "PULUMI_K8S_HELM_REGISTRY_CONFIG_PATH",
  ),
  "helmReleaseSettings.repositoryConfigPath": defineKey(
    "string",
    "Helm's `repositories.yaml` (`HELM_REPOSITORY_CONFIG`). Default: Helm's own",
    "PULUMI_K8S_HELM_REPOSITORY_CONFIG_PATH",
  ),
  "helmReleaseSettings.repositoryCache": defineKey(
    "string",
    "Helm's repository cache directory (`HELM_REPOSITORY_CACHE`). Default: Helm's own",
    "PULUMI_K8S_HELM_REPOSITORY_CACHE",
  ),
};

/** The environment variables that have no provider key. */
export const ENV_VARS: Record<string, string> = {
  PULUMI_K8S_ALLOW_UNKNOWN_FIELDS: "With `true`, acts like `pulumi.com/allowUnknownFields` on every object",
  PULUMI_K8S_ALLOW_DATA_LOSS:
    "Acts like `pulumi.com/allowDataLoss` on a comma-separated list of objects: `KIND/NAMESPACE/NAME` or `KIND/NAME`",
  PULUMI_K8S_PACK_SCHEMAS: "With `false`, acts like `pulumi.com/packSchemas` on every CRD",
  PULUMI_K8S_ROLLBACK_ON_FAILURE: "With `true`, acts like `pulumi.com/rollbackOnFailure` on every workload",
  PULUMI_K8S_TRUST_CLUSTER: "With `true`, skips the cluster identity check, so a missing object counts as deleted",
  PULUMI_K8S_AWAIT_ALL:
    "With `true`, common operators' custom resources are awaited by their health, and other kinds by the generic rule",
  PULUMI_K8S_KUSTOMIZE_HELM: "With `true`, a version 1 `kustomize.Directory` may inflate Helm charts (`--enable-helm`)",
  PULUMI_KUBERNETES_MANAGED_BY_LABEL:
    "The value of the label `app.kubernetes.io/managed-by` with client-side apply. Default: `pulumi`",
  EVENKEEL_HELM: "The Helm 3 or 4 program. Default: the release archive's; with the npm package, `helm` on `PATH`",
  EVENKEEL_KUSTOMIZE:
    "The Kustomize program. Default: the release archive's; with the npm package, `kustomize` on `PATH`",
  EVENKEEL_NODE: "The Node program that runs the npm package or a copy of it. Default: `node` on `PATH`",
  EVENKEEL_DOWNLOAD_URL:
    "A mirror of the [pinned release](teams-and-ci.md#as-a-pinned-release): the URL or absolute path of a directory",
  EVENKEEL_CACHE_DIR:
    "The directory for pinned releases. Default: `evenkeel` in `XDG_CACHE_HOME`, `~/.cache` or `LOCALAPPDATA`",
  EVENKEEL_RENEW: "The generated values, such as passwords and certificates, to regenerate (rotate) in this run",
};

/** The annotations, without their prefix `pulumi.com/`. */
export const ANNOTATIONS: Record<string, string> = {
  allowUnknownFields: "An unknown field is omitted with a warning, instead of failing validation",
  allowDataLoss: "Allows replacing or deleting an object that holds data, such as a PersistentVolumeClaim (PVC)",
  packSchemas:
    "With `false`, a CRD's large schemas are not [packed](custom-resources.md#large-schemas), so programs and policies can read them",
  patchForce: "Takes ownership of each declared field on a server-side apply conflict, like `--force-conflicts`",
  patchFieldManager: "The name of the field manager for server-side apply",
  skipAwait: "Skips the wait for readiness",
  skipRestart:
    "On a workload, its Pod template, a ConfigMap or a Secret: new data [restarts no Pods](changes.md#changing-a-named-configmap-or-secret)",
  waitFor: "Waits for these status conditions or JSONPath values, instead of the kind's readiness rule",
  timeoutSeconds: "The timeout of each wait, in seconds. Default: 600",
  deletionPropagationPolicy:
    "The type of cascading deletion: `foreground`, `background` or `orphan`. The [default](waiting.md#deletion) depends on the kind",
  replaceUnready: "Replaces a Job that is not complete",
  rollbackOnFailure:
    "Rolls a Deployment, StatefulSet or DaemonSet back to its last ready spec if its update fails. `false` opts out",
  previousUids: "Set by Evenkeel on a StatefulSet: the UIDs that it had before volume expansions recreated it",
  autonamed: "Set by Evenkeel on an auto-named object",
  heldBy: "Set by Evenkeel: identifies the resource that adopted the object. Only that resource deletes it",
  crdSource:
    "Set by Evenkeel on a CRD from a Release's `crds/`: the release and the chart version that [wrote it](releases.md#crds)",
  rolloutDigest:
    "Set by Evenkeel on a chart's workload that has a [rollout annotation](generated-values.md#rollout-annotations)",
  suppliedValues:
    "Set by Evenkeel on a Chart's object: hashes of the [values that you supplied](generated-values.md#removed-values)",
  restartedAt: "Set by Evenkeel on a Pod template, to restart the Pods when their ConfigMap's or Secret's data changes",
};
