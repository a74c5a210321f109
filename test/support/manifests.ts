import { join } from "node:path";
import type { Json } from "../../sandbox/api.ts";
import { buildWorkloadSpec } from "./objects.ts";
import type { Scenario } from "./scenario.ts";
import type { Stack } from "./stack.ts";

/** Returns `objects` as a multi-document YAML stream. Each document is JSON, which is valid YAML. */
export const joinDocuments = (...objects: Json[]): string =>
  objects.map((object) => JSON.stringify(object)).join("\n---\n");

export function buildConfigMap(name: string, data: Json = { key: "value" }, metadata: Json = {}): Json {
  return { apiVersion: "v1", kind: "ConfigMap", metadata: { name, ...metadata }, data };
}

export function buildDeployment(name: string, container: Json = {}): Json {
  return { apiVersion: "apps/v1", kind: "Deployment", metadata: { name }, spec: buildWorkloadSpec(name, container) };
}

/** Returns the Kubernetes objects in `stack`, as sorted `TYPE NAME` strings. */
export function listChildren(stack: Stack): string[] {
  const objects = stack.getResources().filter(({ custom, type }) => custom && type.startsWith("kubernetes:"));
  return objects.map(({ urn }) => formatUrn(urn)).sort();
}

export const formatUrn = (urn: string): string => urn.replace(/^.*\$kubernetes:/, "").replace("::", " ");

export interface Overlay {
  tag?: string;
  level?: string;
  /** The path of the ConfigMap generator's file, relative to the overlay's directory. */
  motd?: string;
}

/** Writes a base, and an overlay with generators, patches and the name `prefix`. Returns the overlay's directory. */
export function writeOverlay(t: Scenario, prefix: string, { tag = "1", level = "info", motd = "motd" }: Overlay = {}) {
  const envFrom = [{ configMapRef: { name: "settings" } }, { secretRef: { name: "login" } }];
  t.writeFile(`${prefix}/base/kustomization.yaml`, "resources: [web.yaml]\n");
  t.writeFile(`${prefix}/base/web.yaml`, joinDocuments(buildDeployment("web", { envFrom })));
  t.writeFile(join(prefix, "overlay", motd), "Welcome\n");
  const kustomization = {
    resources: ["../base"],
    namePrefix: `${prefix}-`,
    images: [{ name: "app", newTag: tag }],
    configMapGenerator: [
      { name: "settings", literals: [`LEVEL=${level}`] },
      { name: "motd", files: [motd], options: { disableNameSuffixHash: true } },
    ],
    secretGenerator: [
      { name: "login", literals: ["PASSWORD=correct-horse"], options: { disableNameSuffixHash: true } },
    ],
    patches: [{ target: { kind: "Deployment" }, patch: "- {op: add, path: /spec/minReadySeconds, value: 0}" }],
  };
  t.writeFile(`${prefix}/overlay/kustomization.yaml`, joinDocuments(kustomization));
  return join(t.directory, prefix, "overlay");
}

/** Returns the IDs in a component's `resources`. The SDK represents a custom resource by its ID alone. */
export const getResourceIds = ({ resources }: Json): Json =>
  resources.apply((all: Json[]) => all.map((resource) => resource.id ?? resource));
