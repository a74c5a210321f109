import assert from "node:assert/strict";
import { buildConfigMapTemplate } from "../support/chart-files.ts";
import { scenario } from "../support/index.ts";
import {
  buildHookJobTemplate,
  buildWebChart,
  declareRelease,
  getRevisionStatuses,
  writeLocalChart,
} from "../support/releases.ts";

const FINALIZED_CONFIG_MAP = {
  apiVersion: "v1",
  kind: "ConfigMap",
  metadata: { name: "blocked", finalizers: ["example.com/hold"] },
};
const REMOVE_FINALIZERS = { metadata: { finalizers: null } };

/** Starts a destroy, and returns it once it reports that a finalizer blocks the ConfigMap `blocked`. */
async function startBlockedDestroy(t, templates) {
  const stack = t.createStack();
  const chart = writeLocalChart(t, buildWebChart({ "templates/blocked.yaml": FINALIZED_CONFIG_MAP, ...templates }));
  await stack.up(() => void declareRelease({ chart, skipAwait: false, values: { replicas: "0" } }));
  const running = await stack.start("destroy");
  await running.waitFor(/Waiting for ConfigMap \S+\/blocked: it is blocked by the finalizer example.com\/hold/);
  return running;
}

scenario("an uninstall waits for deletions, and reports retained objects", async (t) => {
  const kept = buildConfigMapTemplate("kept", {}, { "helm.sh/resource-policy": "keep" });
  const running = await startBlockedDestroy(t, { "templates/kept.yaml": kept });
  // The record outlives the objects, so that an interrupted uninstall can be repeated.
  assert.deepEqual(await getRevisionStatuses(t), ["uninstalling"]);
  await t.kube.patch("ConfigMap", "blocked", REMOVE_FINALIZERS);
  assert.match(
    (await running.result).messages,
    /objects are retained in the cluster. \[ObjectRetained\]\n\s+ConfigMap \S+\/web-kept: its resource policy is keep/,
  );
  assert.ok(await t.kube.find("ConfigMap", "web-kept"));
  assert.deepEqual(await getRevisionStatuses(t), []);
});

scenario("a post-delete hook runs only after the objects are deleted", async (t) => {
  const running = await startBlockedDestroy(t, {
    "templates/cleanup.yaml": buildHookJobTemplate("cleanup", "post-delete"),
  });
  assert.deepEqual(await t.kube.list("Job"), []);
  await t.kube.patch("ConfigMap", "blocked", REMOVE_FINALIZERS);
  await running.result;
  assert.equal((await t.kube.get("Job", "web-cleanup")).status.succeeded, 1);
});
