import { fileURLToPath } from "node:url";
import type { Json } from "../../sandbox/api.ts";

/** Returns the path of a file or directory under test/fixtures. */
export const getFixturePath = (name: string): string => fileURLToPath(new URL(`../fixtures/${name}`, import.meta.url));

/** Returns a workload `spec` with one container, `app`. The image selects the Pods' simulated behavior. */
export function buildWorkloadSpec(name: string, container: Json = {}, podSpec: Json = {}): Json {
  const labels = { app: name };
  const spec = { containers: [{ name: "app", image: "app:1", ...container }], ...podSpec };
  return { selector: { matchLabels: labels }, template: { metadata: { labels }, spec } };
}

/** Returns a namespaced v1 CRD with a status subresource. Without the schema `spec`, unknown fields are preserved. */
export function buildCrd(group: string, kind: string, spec?: Json): Json {
  const plural = `${kind.toLowerCase()}s`;
  const freeFormSchema = { type: "object", "x-kubernetes-preserve-unknown-fields": true };
  const openAPIV3Schema = { type: "object", properties: { spec: spec ?? freeFormSchema, status: freeFormSchema } };
  const version = {
    name: "v1",
    served: true,
    storage: true,
    subresources: { status: {} },
    schema: { openAPIV3Schema },
  };
  return {
    apiVersion: "apiextensions.k8s.io/v1",
    kind: "CustomResourceDefinition",
    metadata: { name: `${plural}.${group}` },
    spec: { group, scope: "Namespaced", names: { kind, plural }, versions: [version] },
  };
}

/** Annotations for a custom resource: a foreground deletion waits up to 30 s for the garbage collector's discovery. */
export const BACKGROUND_DELETION = { "pulumi.com/deletionPropagationPolicy": "background" };
