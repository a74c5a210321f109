import type { Cluster } from "../../../kube/cluster.ts";
import type { Release } from "../release.ts";
import { createClusterDriver } from "./cluster-driver.ts";
import { Database } from "./database.ts";
import type { StorageDriver } from "./driver.ts";
import { createMemoryDriver } from "./memory-driver.ts";
import { RecordStore } from "./record-store.ts";
import { createSqlDriver } from "./sql-driver.ts";

export const DRIVER_NAMES = ["secret", "configmap", "memory", "sql"] as const;
export type DriverName = (typeof DRIVER_NAMES)[number];

const database = new Database(process.env);
const stores = new WeakMap<Cluster, Map<string, RecordStore>>();

/** Returns the driver that Helm selects for `value`, which may also be `secrets` or `configmaps`. */
export function parseDriverName(value: string | undefined): DriverName | undefined {
  const singular = value?.replace(/^(secret|configmap)s$/, "$1");
  return DRIVER_NAMES.find((name) => name === singular);
}

/** Returns the store for the cluster and the namespace of `release`. It lasts as long as the process. */
export function getRecordStore({ session: { cluster }, namespace }: Release, driverName: DriverName): RecordStore {
  return stores
    .getOrInsertComputed(cluster, () => new Map())
    .getOrInsertComputed(
      `${driverName} ${namespace}`,
      () => new RecordStore(createDriver(driverName, cluster, namespace)),
    );
}

function createDriver(name: DriverName, cluster: Cluster, namespace: string): StorageDriver {
  if (name === "memory") return createMemoryDriver();
  return name === "sql" ? createSqlDriver(database, namespace) : createClusterDriver(name, cluster, namespace);
}
