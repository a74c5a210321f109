import * as k8s from "@pulumi/kubernetes";
import type { CustomResourceOptions, Resource } from "@pulumi/pulumi";
import type { Json } from "../../../sandbox/api.ts";
import { IN_BACKGROUND } from "../../support/index.ts";

export const NO_AWAIT_ANNOTATIONS = { ...IN_BACKGROUND, "pulumi.com/skipAwait": "true" };

/** Returns the value at `path`, whose segments are separated by slashes. */
export function getAt(root: Json, path: string): Json {
  return path.split("/").reduce((parent, segment) => parent?.[segment], root);
}

/** Sets `path` in `root`, or deletes it if `value` is undefined. Returns `root`. */
export function setAt(root: Json, path: string, value: Json): Json {
  const steps = path.split("/");
  const last = steps.pop() as string;
  const parent = steps.reduce((at, step) => Object.assign(at, { [step]: at[step] ?? {} })[step], root);
  if (value === undefined) delete parent[last];
  else parent[last] = structuredClone(value);
  return root;
}

/** Registers `manifest` through the SDK class of its kind, or that kind's Patch class if `suffix` is "Patch". */
export function createResource(name: string, manifest: Json, options?: CustomResourceOptions, suffix = ""): Resource {
  const [group, version] = manifest.apiVersion.includes("/") ? manifest.apiVersion.split("/") : ["core", "v1"];
  const sdk: Json = k8s;
  const Type =
    sdk[group.split(".")[0]]?.[version]?.[manifest.kind + suffix] ?? sdk.apiextensions[`CustomResource${suffix}`];
  return new Type(name, manifest, options);
}
