// The API resources that the provider requests without discovery.

import type { KindRef } from "../kinds/object.ts";

/** A kind as one API version serves it. */
export interface ApiResource extends KindRef {
  plural: string;
  namespaced: boolean;
}

function defineResource(apiVersion: string, kind: string, plural: string, namespaced = true): ApiResource {
  return { apiVersion, kind, plural, namespaced };
}

export const CONFIG_MAPS: ApiResource = defineResource("v1", "ConfigMap", "configmaps");
export const ENDPOINT_SLICES: ApiResource = defineResource("discovery.k8s.io/v1", "EndpointSlice", "endpointslices");
export const EVENTS: ApiResource = defineResource("v1", "Event", "events");
export const NAMESPACES: ApiResource = defineResource("v1", "Namespace", "namespaces", false);
export const PODS: ApiResource = defineResource("v1", "Pod", "pods");
export const PVCS: ApiResource = defineResource("v1", "PersistentVolumeClaim", "persistentvolumeclaims");
export const REPLICA_SETS: ApiResource = defineResource("apps/v1", "ReplicaSet", "replicasets");
export const SECRETS: ApiResource = defineResource("v1", "Secret", "secrets");
