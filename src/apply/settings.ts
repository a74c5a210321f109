import type { AccessSettings } from "../kube/cluster.ts";

export interface HelmSettings {
  driver?: string | undefined;
  pluginsPath?: string | undefined;
  registryConfigPath?: string | undefined;
  repositoryConfigPath?: string | undefined;
  repositoryCache?: string | undefined;
}

/** A provider's configuration, with environment variables and defaults applied. */
export interface Settings {
  access: AccessSettings;
  namespace: string | undefined;
  clusterIdentifier: string | undefined;
  enableServerSideApply: boolean;
  enablePatchForce: boolean;
  upsertExistingObjects: boolean;
  enableConfigMapMutable: boolean;
  enableSecretMutable: boolean;
  deleteUnreachable: boolean;
  skipUpdateUnreachable: boolean;
  suppressDeprecationWarnings: boolean;
  suppressHelmHookWarnings: boolean;
  /** Set in render mode. */
  renderYamlToDirectory: string | undefined;
  alwaysRender: boolean;
  helm: HelmSettings;
  /** Unknown fields are omitted with a warning instead of failing the run. */
  allowUnknownFields: boolean;
  /** The objects whose data may be deleted, as `KIND/NAMESPACE/NAME` or `KIND/NAME`. */
  allowDataLoss: string[];
  /** Large CRD schemas are stored compressed. */
  packSchemas: boolean;
  /** A workload whose update fails returns to its last ready spec, unless its annotation says otherwise. */
  rollbackOnFailure: boolean;
  /** Treats the configured cluster as the one that the state describes. */
  trustCluster: boolean;
  /** The value of the `app.kubernetes.io/managed-by` label. */
  managedBy: string;
}

/** Whether the create of an object adopts one that exists. That needs server-side apply. */
export function upsertsObjects({ upsertExistingObjects, enableServerSideApply }: Settings): boolean {
  return upsertExistingObjects && enableServerSideApply;
}
