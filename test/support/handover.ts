import assert from "node:assert/strict";
import * as k8s from "@pulumi/kubernetes";
import type * as pulumi from "@pulumi/pulumi";
import type { Json } from "../../sandbox/api.ts";
import { declareResource } from "./programs.ts";
import { declareRelease } from "./releases.ts";
import type { Scenario } from "./scenario.ts";
import type { Stack } from "./stack.ts";

/** The stack configuration with which a create adopts an existing object. */
export const UPSERT_CONFIG = { "kubernetes:upsertExistingObjects": true };

/** An application. The resource types that render no chart deploy `values.objects`. */
export interface Application {
  name: string;
  chart: string;
  namespace: string;
  values: Json;
}

type DeclareOwner = (application: Application, options?: pulumi.ResourceOptions) => unknown;

/** By resource type, a function that declares an application. */
export const OWNER_TYPES = {
  release: (application, options) => declareRelease({ ...application, takeOwnership: true }, options, application.name),
  chartV4: ({ name, ...args }, options) => new k8s.helm.v4.Chart(name, args, options),
  chartV3: ({ name, chart, ...args }, options) => new k8s.helm.v3.Chart(name, { path: chart, ...args }, options),
  manifest: ({ name, values }, options) => new k8s.yaml.v2.ConfigGroup(name, { objs: values.objects }, options),
  plain: ({ values }, options) =>
    values.objects.map(({ apiVersion, kind, ...fields }: Json) =>
      declareResource(apiVersion, kind, fields.metadata.name, fields, options),
    ),
} satisfies Record<string, DeclareOwner>;

/** Returns the UID of each object of `kinds` except release records, with the data of a Secret. */
export async function snapshotObjects(t: Scenario, ...kinds: string[]): Promise<Json> {
  const lists = await Promise.all(kinds.map((kind) => t.kube.list(kind, "owner!=helm")));
  const entries = lists.flatMap((objects, index) =>
    objects
      .filter(({ metadata }) => metadata.name !== "kube-root-ca.crt")
      .map(({ metadata: { name, uid, deletionTimestamp }, data }) => [
        `${kinds[index]} ${name}`,
        { uid, deletionTimestamp, data: kinds[index] === "Secret" ? data : undefined },
      ]),
  );
  return Object.fromEntries(entries);
}

/** Restores `resources` to the state, and deletes them in a process that sees no other resource. */
export async function deleteInSeparateRun(stack: Stack, resources: Json[]): Promise<void> {
  assert.notDeepEqual(resources, []);
  const state = stack.readState();
  stack.importState({ ...state, resources: [...state.resources, ...resources] });
  await stack.destroy({ args: resources.flatMap(({ urn }) => ["--target", urn]) });
}
