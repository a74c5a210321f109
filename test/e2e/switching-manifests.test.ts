import assert from "node:assert/strict";
import * as k8s from "@pulumi/kubernetes";
import { buildCrd, type Scenario, scenario } from "../support/index.ts";
import { buildConfigMap, buildDeployment, getResourceIds, joinDocuments, writeOverlay } from "../support/manifests.ts";
import { switchProviders } from "../support/switching.ts";

/** A program with three revisions, and the changes of revisions 1 and 2. */
interface SwitchCase {
  program(revision: number): () => object;
  expectedChanges: [string[], string[]];
}

function buildYamlCase(t: Scenario): SwitchCase {
  const otherNamespace = t.getUniqueName("own");
  const program = (revision: number) => {
    const labels = [{ kept: "a", removed: "b" }, { kept: "a" }, { kept: "c" }][revision];
    const spec = { size: revision, none: null, off: false, text: "", list: [], map: {} };
    const file = t.writeFile(
      "bundle.yaml",
      joinDocuments(
        { apiVersion: `${t.group}/v1`, kind: "Widget", metadata: { name: "w", creationTimestamp: null }, spec },
        { apiVersion: "v1", kind: "List", items: [buildConfigMap("z", {}, { labels }), buildConfigMap("a", null)] },
        {
          apiVersion: "v1",
          kind: "ServiceAccount",
          metadata: { name: "robot", namespace: otherNamespace, annotations: null },
        },
        { apiVersion: "v1", kind: "Secret", metadata: { name: "login" }, stringData: { password: "hunter2" } },
        { apiVersion: "v1", kind: "Namespace", metadata: { name: otherNamespace } },
        buildCrd(t.group, "Widget"),
      ),
    );
    const version1File = t.writeFile(
      "old.yaml",
      joinDocuments(buildConfigMap("old", { empty: "" }, { labels, creationTimestamp: null })),
    );
    return () => {
      new k8s.yaml.ConfigFile("old", { file: version1File });
      const components = [
        new k8s.yaml.v2.ConfigFile("file", { file }),
        new k8s.yaml.v2.ConfigGroup("group", {
          skipAwait: true,
          yaml: joinDocuments(buildDeployment("idle", { image: "never-ready", args: [] })),
          objs: [
            buildConfigMap(
              "b",
              {},
              { annotations: { "config.kubernetes.io/depends-on": `apps/namespaces/${t.id}/Deployment/idle` } },
            ),
          ],
        }),
      ];
      return { order: components.map(getResourceIds) };
    };
  };
  const changes = ["update ConfigMap old", `update ConfigMap file:${t.id}/z`, `update Widget file:${t.id}/w`];
  return { program, expectedChanges: [changes, changes] };
}

/** The name suffixes that Kustomize generates for the `settings` ConfigMap. */
const [INFO_HASH, DEBUG_HASH] = ["2748f727mg", "t84bgbmfg7"];

function buildKustomizeCase(t: Scenario): SwitchCase {
  const program = (revision: number) => {
    const overlay = { tag: revision > 0 ? "2" : "1", level: revision > 1 ? "debug" : "info" };
    const [one, two] = [writeOverlay(t, "one", overlay), writeOverlay(t, "two", overlay)];
    return () => {
      new k8s.kustomize.Directory("v1", { directory: one, resourcePrefix: "p" });
      const directory = new k8s.kustomize.v2.Directory("v2", { directory: two });
      return { overlay: getResourceIds(directory) };
    };
  };
  const prefixes = ["p-one", `v2:${t.id}/two`];
  const rollouts = prefixes.map((prefix) => `update Deployment ${prefix}-web`);
  const regenerated = prefixes.flatMap((prefix) => [
    `delete ConfigMap ${prefix}-settings-${INFO_HASH}`,
    `create ConfigMap ${prefix}-settings-${DEBUG_HASH}`,
  ]);
  return { program, expectedChanges: [rollouts, [...rollouts, ...regenerated]] };
}

scenario("ConfigFile and ConfigGroup switch from the Go provider and back, with the same resource order", (t) =>
  switchProviders(t, {
    creator: "go",
    ...buildYamlCase(t),
    inspect: (_, { outputs }) =>
      assert.deepEqual(
        outputs.order.map(({ length }) => length),
        [7, 2],
      ),
  }),
);

scenario("Kustomize directories switch from the Go provider and back", (t) =>
  switchProviders(t, { creator: "go", ...buildKustomizeCase(t) }),
);

scenario("YAML and Kustomize components switch to the Go provider and back", (t) => {
  const cases = [buildYamlCase(t), buildKustomizeCase(t)];
  return switchProviders(t, {
    creator: "evenkeel",
    program(revision) {
      const programs = cases.map(({ program }) => program(revision));
      return () => Object.assign({}, ...programs.map((program) => program()));
    },
    expectedChanges: [
      cases.flatMap(({ expectedChanges }) => expectedChanges[0]),
      cases.flatMap(({ expectedChanges }) => expectedChanges[1]),
    ],
  });
});
