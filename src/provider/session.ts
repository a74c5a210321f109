import type { ObjectStore } from "../apply/store.ts";
import type { ClusterDependencies } from "../apply/writer.ts";
import type { KindRef, ObjectRef } from "../kinds/object.ts";
import type { JsonObject } from "../util/json.ts";
import type { ChildRegistry } from "./child-registry.ts";
import type { ComponentRegistry } from "./component-registry.ts";
import type { DeploymentState } from "./deployment-state.ts";
import type { RestartRegistry } from "./restart-registry.ts";

/** What components and Releases use of one configured provider. In render mode, `cluster` must not be written to. */
export interface Session extends ClusterDependencies {
  /** The cluster or, in render mode, the directory of YAML files. */
  readonly store: ObjectStore;
  readonly deployment: DeploymentState;
  readonly children: ChildRegistry;
  readonly components: ComponentRegistry;
  readonly restarts: RestartRegistry;
  /** Returns the provider's `namespace`, else that of the kubeconfig context, else `default`. */
  getDefaultNamespace(): Promise<string>;
  /** Looks `kind` up in the built-in table, this run's CRDs, then discovery. Returns `undefined` if none has it. */
  isNamespaced(kind: KindRef): Promise<boolean | undefined>;
  /** Registers a CRD that a chart or manifest contains. With `loadFullCrd`, `crd` may lack its schemas. */
  registerPendingCrd(crd: JsonObject, loadFullCrd?: () => JsonObject): void;
  /** Returns the object from the cluster or, in render mode, from its file. Rejects if it cannot be read. */
  getLiveObject(ref: ObjectRef, signal?: AbortSignal): Promise<JsonObject | undefined>;
}
