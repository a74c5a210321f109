import { getAnnotation, isCrd } from "../kinds/object.ts";
import type { JsonObject } from "../util/json.ts";
import type { Settings } from "./settings.ts";

const OPT_OUT_ANNOTATION = "pulumi.com/packSchemas";

/** Decides for which CRDs large schemas are packed. */
export interface PackingPolicy {
  settings: Pick<Settings, "packSchemas">;
  /** False for an older engine, which fails on an `ignoreChanges` path that the old inputs lack. */
  engineToleratesMissingPaths: boolean;
}

/** Whether the user has asked for the full schemas of `crd`. */
export function isPackingDisabled({ settings }: PackingPolicy, crd: JsonObject): boolean {
  return !settings.packSchemas || getAnnotation(crd, OPT_OUT_ANNOTATION) === "false";
}

/** Whether `inputs` are those of a CRD whose large schemas are to be packed. */
export function shouldPackSchemas(policy: PackingPolicy, inputs: JsonObject): boolean {
  return isCrd(inputs) && policy.engineToleratesMissingPaths && !isPackingDisabled(policy, inputs);
}
