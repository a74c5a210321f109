import assert from "node:assert/strict";
import * as k8s from "@pulumi/kubernetes";
import type { Json } from "../../sandbox/api.ts";
import type { KubeClient } from "../../sandbox/kube.ts";
import { buildWorkloadSpec } from "./objects.ts";
import { declareResource } from "./programs.ts";
import { declareRelease } from "./releases.ts";
import type { Scenario } from "./scenario.ts";

/** Returns a workload of `kind`. `spec` overrides fields of its spec. */
export function buildWorkload(kind: string, name: string, container: Json = {}, spec: Json = {}, metadata = {}): Json {
  const fields = { ...buildWorkloadSpec(name, container), ...(kind === "StatefulSet" && { serviceName: name }) };
  return { apiVersion: "apps/v1", kind, metadata: { name, ...metadata }, spec: { ...fields, ...spec } };
}

/** Returns the spec fields of a StatefulSet with the one volumeClaimTemplate `data`. */
export function buildClaimTemplates(storage: string, storageClassName: string): Json {
  return { volumeClaimTemplates: [{ metadata: { name: "data" }, spec: buildPvcSpec(storage, storageClassName) }] };
}

function buildPvcSpec(storage: string, storageClassName: string): Json {
  return { accessModes: ["ReadWriteOnce"], storageClassName, resources: { requests: { storage } } };
}

/** Creates a StorageClass, and returns its name. */
export async function createStorageClass(t: Scenario, allowVolumeExpansion: boolean): Promise<string> {
  const metadata = { name: t.getUniqueName("class") };
  const provisioner = "csi.evenkeel.test";
  await t.kube.create({
    apiVersion: "storage.k8s.io/v1",
    kind: "StorageClass",
    metadata,
    provisioner,
    allowVolumeExpansion,
  });
  return metadata.name;
}

/** Binds the PVC `name`, of 1Gi, to a new PersistentVolume, since the sandbox has no provisioner. */
export async function bindPvc(kube: KubeClient, name: string, storageClassName: string): Promise<void> {
  const volumeName = `${kube.namespace}-${name}`;
  const { resources, ...common } = buildPvcSpec("1Gi", storageClassName);
  const csi = { driver: "csi.evenkeel.test", volumeHandle: volumeName };
  const spec = { ...common, capacity: resources.requests, csi, claimRef: { name, namespace: kube.namespace } };
  await kube.create({ apiVersion: "v1", kind: "PersistentVolume", metadata: { name: volumeName }, spec });
  // The controller examines a changed PVC at once, and an unchanged one only periodically.
  await kube.patch("PersistentVolumeClaim", name, {
    metadata: { labels: { volume: "created" } },
    spec: { volumeName },
  });
  await kube.waitFor("PersistentVolumeClaim", name, ({ status }) => status.phase === "Bound");
}

/** Creates a bound PVC of 1Gi. */
export async function createBoundPvc(kube: KubeClient, name: string, storageClassName: string): Promise<void> {
  const spec = { ...buildPvcSpec("1Gi", storageClassName), volumeName: `${kube.namespace}-${name}` };
  await kube.create({ apiVersion: "v1", kind: "PersistentVolumeClaim", metadata: { name }, spec });
  await bindPvc(kube, name, storageClassName);
}

/** Returns the storage request of each PVC, by name. Asserts that none is being deleted. */
export async function getPvcSizes(kube: KubeClient): Promise<Record<string, string>> {
  const pvcs = await kube.list("PersistentVolumeClaim");
  assert.deepEqual(
    pvcs.filter(({ metadata }) => metadata.deletionTimestamp),
    [],
  );
  return Object.fromEntries(pvcs.map(({ metadata, spec }) => [metadata.name, spec.resources.requests.storage]));
}

/** Returns the UID of each object of `kind`, by name. */
export async function getUids(kube: KubeClient, kind: string): Promise<Record<string, string>> {
  return Object.fromEntries((await kube.list(kind)).map(({ metadata }) => [metadata.name, metadata.uid]));
}

/** Declares `object` as a resource of its own. */
export function declareObject(object: Json, options?: Json, resourceName = object.metadata.name): Json {
  return declareResource(object.apiVersion, object.kind, resourceName, object, options);
}

/** Declares `object` as the child of a ConfigGroup. */
export function declareChild(object: Json): void {
  new k8s.yaml.v2.ConfigGroup(object.metadata.name, { objs: [object] });
}

/** Declares an awaited Release of `chart`, which `writeObjectsChart` has written. */
export function declareObjectsRelease(chart: string, name: string, objects: Json[], args: Json = {}): void {
  declareRelease({ chart, values: { objects }, skipAwait: false, ...args }, undefined, name);
}
