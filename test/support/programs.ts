import assert from "node:assert/strict";
import * as k8s from "@pulumi/kubernetes";
import type * as pulumi from "@pulumi/pulumi";
import type { Json } from "../../sandbox/api.ts";
import { BACKGROUND_DELETION, buildWorkloadSpec } from "./objects.ts";
import type { Scenario } from "./scenario.ts";

type Options = pulumi.CustomResourceOptions;

/** Returns `fields` with `name` as the default of `metadata.name`. */
function withName(name: string, fields: Json): Json {
  return { ...fields, metadata: { name, ...fields.metadata } };
}

export function declareConfigMap(name: string, fields: Json = {}, options?: Options): k8s.core.v1.ConfigMap {
  return new k8s.core.v1.ConfigMap(name, withName(name, fields), options);
}

export function declareDeployment(
  name: string,
  container: Json = {},
  fields: Json = {},
  options?: Options,
): k8s.apps.v1.Deployment {
  const spec = { ...buildWorkloadSpec(name, container), ...fields.spec };
  return new k8s.apps.v1.Deployment(name, withName(name, { ...fields, spec }), options);
}

/** Declares an object of any kind through the SDK's `CustomResource`. */
export function declareResource(
  apiVersion: string,
  kind: string,
  name: string,
  fields: Json = {},
  options?: Options,
): pulumi.CustomResource & Json {
  return new k8s.apiextensions.CustomResource(name, { apiVersion, kind, ...withName(name, fields) }, options);
}

/** Declares a `Widget` in the scenario's API group. */
export function declareWidget(t: Scenario, name: string, spec: Json, options?: Options): pulumi.CustomResource & Json {
  return declareResource(
    `${t.group}/v1`,
    "Widget",
    name,
    { metadata: { annotations: BACKGROUND_DELETION }, spec },
    options,
  );
}

export function declareCrd(crd: Json, options?: Options): k8s.apiextensions.v1.CustomResourceDefinition {
  return new k8s.apiextensions.v1.CustomResourceDefinition(crd.spec.names.plural, crd, options);
}

export const buildObjectSchema = (properties: Json, keywords: Json = {}): Json => ({
  type: "object",
  properties,
  ...keywords,
});
export const STRING_SCHEMA = { type: "string" };

export function getFirstContainer(workloadObject: Json): Json {
  return workloadObject.spec.template.spec.containers[0];
}

/** Records the UIDs of `objects`, each given as `Kind name`. Returns a function that asserts they are unchanged. */
export async function snapshotUids(t: Scenario, ...objects: string[]): Promise<() => Promise<void>> {
  const getUids = (): Promise<string[]> =>
    Promise.all(
      objects.map(async (entry) => {
        const [kind = "", name = ""] = entry.split(" ");
        return `${entry} ${(await t.kube.get(kind, name)).metadata.uid}`;
      }),
    );
  const originalUids = await getUids();
  return async () => assert.deepEqual(await getUids(), originalUids);
}
