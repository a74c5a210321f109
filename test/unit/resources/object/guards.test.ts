import assert from "node:assert/strict";
import { test } from "node:test";
import { ClusterIdentityGuard } from "../../../../src/apply/guards/cluster-identity-guard.ts";
import { DataLossGuard } from "../../../../src/apply/guards/data-loss.ts";
import { ApiError, ClusterUnreachableError } from "../../../../src/kube/errors.ts";
import { ComponentRegistry } from "../../../../src/provider/component-registry.ts";
import { DeploymentState } from "../../../../src/provider/deployment-state.ts";
import { guardDeletion, guardDependent } from "../../../../src/resources/object/guards.ts";

const report = { info() {}, warn() {} };
const OPT_IN = { annotations: { "pulumi.com/allowDataLoss": "true" } };
const createObject = (kind, metadata = {}, fields = {}) => ({
  apiVersion: "v1",
  kind,
  metadata: { name: "data", uid: "u", ...metadata },
  ...fields,
});
const createPvc = (metadata?) => createObject("PersistentVolumeClaim", { namespace: "shop", ...metadata });
const createStatefulSet = (whenDeleted) =>
  createObject(
    "StatefulSet",
    {},
    {
      apiVersion: "apps/v1",
      spec: { persistentVolumeClaimRetentionPolicy: { whenDeleted }, volumeClaimTemplates: [{}] },
    },
  );
const NAMESPACE = createObject("Namespace");
const CRD = createObject(
  "CustomResourceDefinition",
  {},
  {
    apiVersion: "apiextensions.k8s.io/v1",
    spec: {
      group: "example.com",
      names: { kind: "Widget", plural: "widgets" },
      versions: [{ name: "v1", served: true }],
    },
  },
);
const OWNED = createObject("Widget", { ownerReferences: [{}] });
const FORBIDDEN = new ApiError(403, { reason: "Forbidden", message: "denied" });
const [REPLACEMENT, REQUESTED] = [{ type: "replacement", change: "changing it" }, { type: "requested" }];

/** A guard for a cluster that has `live`, and for which each list returns `contents`. */
function createGuard(live, contents = [], allowedIds = []) {
  const cluster = {
    get: async () => live,
    listResources: async () => [{ apiVersion: "v1", kind: "ConfigMap", namespaced: true, verbs: ["list", "delete"] }],
    client: { list: async () => (contents instanceof Error ? Promise.reject(contents) : { items: contents }) },
  };
  return new DataLossGuard(cluster, allowedIds);
}

for (const [title, isBlocked, object, { cause = REPLACEMENT, desired, contents, allowedIds, ...rest } = {}] of [
  ["a PVC", true, createPvc()],
  ["a PersistentVolume", true, createObject("PersistentVolume")],
  ["a ConfigMap", false, createObject("ConfigMap")],
  ["a PVC on request", false, createPvc(), { cause: REQUESTED }],
  ["a PVC that is deleted already", false, createPvc(), { live: undefined }],
  ["a PVC with another UID", false, createPvc(), { live: createPvc({ uid: "other" }) }],
  ["a listed PVC, in any letter case", false, createPvc(), { allowedIds: ["persistentvolumeclaim/shop/data"] }],
  ["a PVC that is listed for another namespace", true, createPvc(), { allowedIds: ["PersistentVolumeClaim/data"] }],
  ["a PVC whose replacement opts in", false, createPvc(), { desired: createPvc(OPT_IN) }],
  ["a PVC that is annotated on the cluster", false, createPvc(), { live: createPvc(OPT_IN) }],
  ["a PVC whose replacement withdraws the opt-in", true, createPvc(OPT_IN), { desired: createPvc() }],
  ["a StatefulSet that retains its PVCs", false, createStatefulSet("Retain")],
  [
    "a StatefulSet whose live policy deletes them",
    true,
    createStatefulSet("Retain"),
    { live: createStatefulSet("Delete") },
  ],
  [
    "a Namespace with only default objects",
    false,
    NAMESPACE,
    { contents: [createObject("ConfigMap", { name: "kube-root-ca.crt" })] },
  ],
  ["a Namespace with an object", true, NAMESPACE, { contents: [createObject("ConfigMap")] }],
  ["a Namespace with a terminating object", false, NAMESPACE, { contents: [createPvc({ deletionTimestamp: "now" })] }],
  ["a Namespace with an owned PVC", true, NAMESPACE, { contents: [createPvc({ ownerReferences: [{}] })] }],
  ["a Namespace that cannot be listed", true, NAMESPACE, { contents: FORBIDDEN }],
  ["a CRD without objects", false, CRD],
  ["a CRD with an owned object", true, CRD, { contents: [OWNED] }],
  ["a CRD with an owned object, on request", false, CRD, { cause: REQUESTED, contents: [OWNED] }],
  ["a CRD with someone's object, on request", true, CRD, { cause: REQUESTED, contents: [createObject("Widget")] }],
]) {
  test(`the data loss guard ${isBlocked ? "blocks" : "allows"} deleting ${title}`, async () => {
    const guard = createGuard("live" in rest ? rest.live : object, contents, allowedIds);
    assert.equal((await guard.checkPlan({ object, cause, desired }))?.code, isBlocked ? "DataLoss" : undefined);
  });
}

test("a dependent that holds data is deleted only with its Namespace, and blocks its PersistentVolume", async () => {
  const guardPvc = (cause) => guardDependent(createPvc(), cause, createGuard(createPvc()), { report });
  assert.equal(await guardPvc({ kind: "StorageClass", name: "gp3" }), false);
  assert.equal(await guardPvc(undefined), false);
  assert.equal(await guardPvc({ kind: "Namespace", name: "shop" }), true);
  await assert.rejects(guardPvc({ kind: "PersistentVolume", name: "disk" }), { code: "DataLoss" });
});

const CHART = "urn:pulumi:dev::shop::kubernetes:helm.sh/v4:Chart";
const getChildUrn = (chart) => `${CHART}$kubernetes:core/v1:PersistentVolumeClaim::${chart}:shop/data`;

for (const [title, isBlocked, urn, childUrns] of [
  ["dropped out of its chart", true, getChildUrn("db"), []],
  ["is in its chart, as in a destroy that runs the program", false, getChildUrn("db"), [getChildUrn("db")]],
  ["belongs to a chart that left the program", false, getChildUrn("other"), []],
]) {
  test(`a PVC that ${title} is ${isBlocked ? "not " : ""}deleted`, async () => {
    const [components, deployment] = [new ComponentRegistry(), new DeploymentState()];
    components.addConstructed({ urn: `${CHART}::db`, prefix: "db", childUrns, ambientRefs: [] });
    const clusterGuard = new ClusterIdentityGuard({}, {});
    const dependencies = { components, deployment, clusterGuard, guard: createGuard(createPvc()) };
    const deletion = guardDeletion(dependencies, { object: createPvc() }, deployment.getPhase(urn), { urn, report });
    if (isBlocked) await assert.rejects(deletion, { code: "DataLoss" });
    else assert.equal(await deletion, true);
  });
}

const RECORDED = { server: "https://127.0.0.1:1", ca: "a", uid: "a" };
const verifyCluster = (current, settings = {}) =>
  new ClusterIdentityGuard({ getIdentity: async () => current }, settings).verifyCluster(RECORDED);

test("a missing object counts as deleted only on the recorded cluster, or one recreated at its address", async () => {
  const other = { server: "https://127.0.0.1:2", ca: "b", uid: "b" };
  assert.equal(await verifyCluster(RECORDED), "same");
  assert.equal(await verifyCluster({ ...other, server: RECORDED.server }), "recreated");
  assert.equal(await verifyCluster(other, { trustCluster: true }), "same");
  await assert.rejects(verifyCluster(other), { code: "ClusterMismatch" });
});

test("deleteUnreachable applies only to a cluster that has not responded in this run", () => {
  const guard = new ClusterIdentityGuard({}, { deleteUnreachable: true });
  const outage = new ClusterUnreachableError("timed out", { code: "ClusterUnreachable" });
  const shouldRemove = (error) => guard.shouldRemoveFromState("Pod a", error, { report });
  assert.deepEqual([outage, FORBIDDEN].map(shouldRemove), [true, false]);
  guard.recordUidMatch(RECORDED);
  assert.equal(shouldRemove(outage), false);
});
