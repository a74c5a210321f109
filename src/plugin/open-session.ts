import { ClusterStore } from "../apply/cluster-store.ts";
import { ClusterIdentityGuard } from "../apply/guards/cluster-identity-guard.ts";
import { DataLossGuard } from "../apply/guards/data-loss.ts";
import { SchemaRegistry } from "../apply/schema-registry.ts";
import type { Settings } from "../apply/settings.ts";
import type { ObjectStore } from "../apply/store.ts";
import type { ClusterDependencies } from "../apply/writer.ts";
import { getObjectRef } from "../kinds/object.ts";
import { type Cluster, openCluster } from "../kube/cluster.ts";
import { ReadAhead } from "../kube/read-ahead.ts";
import { ChildRegistry } from "../provider/child-registry.ts";
import { ComponentRegistry } from "../provider/component-registry.ts";
import { DeploymentState } from "../provider/deployment-state.ts";
import { getExisting } from "../provider/resource-phase.ts";
import { RestartRegistry } from "../provider/restart-registry.ts";
import type { Session } from "../provider/session.ts";
import type { ResourceHandler } from "../pulumi/resource.ts";
import { ClusterObjectHandler } from "../resources/object/cluster-handler.ts";
import { type HandlerDependencies, ObjectHandler } from "../resources/object/handler.ts";
import { ObjectRestarts } from "../resources/object/restarts.ts";
import { withPackedSchemas } from "../resources/object/schema-packing.ts";
import { createObjectRouter } from "../resources/object-router.ts";
import { ClusterPatchHandler, PatchHandler } from "../resources/patch/handler.ts";
import { PatchRegistry } from "../resources/patch/registry.ts";
import { memoizeAsync } from "../util/async.ts";
import { ignoreProviderError } from "../util/provider-error.ts";

export interface OpenedSession {
  session: Session;
  /** Handles every Kubernetes object type. */
  objectHandler: ResourceHandler;
  /**
   * Records that the resource that was checked last moves to this provider. `formerCluster` is set if that replaces it.
   *
   * Returns true if the object is on this cluster and not on `formerCluster`, so that it must not be replaced. That is
   * the case when a move is reverted after a run that replaced the provider and stopped before this resource.
   */
  recordProviderChange(formerCluster: Cluster | undefined): Promise<boolean>;
}

type EngineFeatures = Pick<HandlerDependencies, "engineUpdatesImports" | "engineToleratesMissingPaths">;

type SharedDependencies = Omit<HandlerDependencies, "store"> &
  ClusterDependencies &
  Pick<Session, "components" | "restarts">;

interface Target {
  store: ObjectStore;
  objects: ResourceHandler;
  patches: ResourceHandler;
  getContextNamespace(): Promise<string | undefined>;
}

/** Assembles a configured provider, without any I/O. This is where the cluster or render mode is chosen. */
export async function openSession(settings: Settings, engine: EngineFeatures): Promise<OpenedSession> {
  const outputDirectory = settings.renderYamlToDirectory;
  const cluster = openCluster(settings.access);
  const deployment = new DeploymentState();
  const shared: SharedDependencies = {
    settings,
    cluster,
    ...engine,
    ownsObject: true,
    schemas: new SchemaRegistry(cluster, outputDirectory !== undefined),
    clusterGuard: new ClusterIdentityGuard(cluster, settings),
    readAhead: new ReadAhead(cluster),
    deployment,
    restarts: new RestartRegistry(deployment.activity, cluster),
    children: new ChildRegistry(),
    components: new ComponentRegistry(),
    getWaiter: memoizeAsync(async () => new (await import("../await/waiter.ts")).Waiter(cluster)),
  };
  const { schemas, components } = shared;
  const target =
    outputDirectory === undefined ? openClusterTarget(shared) : await openDirectoryTarget(shared, outputDirectory);
  const { store } = target;

  return {
    session: {
      ...shared,
      store,
      getDefaultNamespace: async () => settings.namespace ?? (await target.getContextNamespace()) ?? "default",
      isNamespaced: (kind) => schemas.isNamespaced(kind),
      registerPendingCrd: (crd, loadFullCrd) => schemas.registerCrd(crd, "expected", loadFullCrd),
      getLiveObject: (ref, signal) => store.get(ref, signal),
    },
    objectHandler: withPackedSchemas(createObjectRouter(target, shared), shared),
    async recordProviderChange(formerCluster) {
      components.share();
      const urn = deployment.lastCheckedUrn ?? "";
      const existing = getExisting(deployment.getPhase(urn));
      if (!existing || !formerCluster) return false;
      const ref = getObjectRef(existing);
      const isOnlyHere = async (): Promise<boolean> => Boolean(await store.get(ref)) && !(await formerCluster.get(ref));
      if (await isOnlyHere().catch(ignoreProviderError)) return true;
      deployment.dispatch(urn, { type: "provider-change", formerCluster });
      return false;
    },
  };
}

function openClusterTarget(shared: SharedDependencies): Target {
  const { cluster, settings, deployment } = shared;
  const store = new ClusterStore(shared);
  const patches = new PatchRegistry(shared, deployment.activity);
  const [guard, restarts] = [new DataLossGuard(cluster, settings.allowDataLoss), new ObjectRestarts(shared)];
  return {
    store,
    objects: new ClusterObjectHandler({ ...shared, store, patches, guard, restarts }),
    patches: new ClusterPatchHandler({ ...shared, store: patches.store, patches }),
    getContextNamespace: () => cluster.getContextNamespace(),
  };
}

async function openDirectoryTarget(shared: SharedDependencies, outputDirectory: string): Promise<Target> {
  const { ManifestFiles } = await import("../apply/yaml-directory/manifest-files.ts");
  const { YamlDirectoryStore } = await import("../apply/yaml-directory/store.ts");
  const files = new ManifestFiles(outputDirectory);
  const store = new YamlDirectoryStore(files, shared);
  return {
    store,
    objects: new ObjectHandler({ ...shared, store }),
    patches: new PatchHandler({ ...shared, store: new YamlDirectoryStore(files, { ...shared, ownsObject: false }) }),
    getContextNamespace: () => shared.cluster.getContextNamespace().catch(ignoreProviderError),
  };
}
