import assert from "node:assert/strict";
import { buildStatusResponse, FaultProxy } from "../support/fault-proxy.ts";
import { assertChanges, scenario } from "../support/index.ts";
import { getFirstContainer } from "../support/programs.ts";
import { writeObjectsChart } from "../support/release-objects.ts";
import { getRevisionStatuses } from "../support/releases.ts";
import {
  bindPvc,
  buildClaimTemplates,
  buildWorkload,
  createBoundPvc,
  createStorageClass,
  declareChild,
  declareObject,
  declareObjectsRelease,
  getPvcSizes,
  getUids,
} from "../support/workloads.ts";

const NAMES = ["child", "plain", "release"];
const DELETE_PVCS = { persistentVolumeClaimRetentionPolicy: { whenDeleted: "Delete", whenScaled: "Delete" } };

/** Returns a function that builds a program with the same StatefulSet as a child, as a resource and in a Release. */
function createProgramBuilder(t, className: string) {
  const chart = writeObjectsChart(t);
  return (size: string, container = {}, spec = {}) =>
    () => {
      const fields = { ...buildClaimTemplates(size, className), ...spec };
      const [child, plain, release] = NAMES.map((name) => buildWorkload("StatefulSet", name, container, fields));
      declareChild(child);
      declareObjectsRelease(chart, "release", [release]);
      return { uid: declareObject(plain).metadata.uid };
    };
}

scenario("a larger volumeClaimTemplate expands every PVC, and restarts no Pod", async (t) => {
  const className = await createStorageClass(t, true);
  // A scale-down has left the PVC of ordinal 5.
  const pvcNames = NAMES.flatMap((name) => [0, 1, 5].map((ordinal) => `data-${name}-${ordinal}`));
  await Promise.all([...pvcNames, "data-plain-other-0"].map((name) => createBoundPvc(t.kube, name, className)));
  const assertPvcSizes = async (size: string) => {
    const expected = Object.fromEntries(pvcNames.map((name) => [name, size]));
    assert.deepEqual(await getPvcSizes(t.kube), { ...expected, "data-plain-other-0": "1Gi" });
  };
  const buildProgram = createProgramBuilder(t, className);
  const stack = t.createStack();
  await stack.up(buildProgram("1Gi", {}, { ...DELETE_PVCS, replicas: 1 }));
  for (const name of NAMES) {
    await t.kube.patch("StatefulSet", name, { spec: { replicas: 2 } }, { manager: "autoscaler" });
    await t.kube.waitFor("StatefulSet", name, ({ status }) => status.readyReplicas === 2);
    await t.kube.waitFor("PersistentVolumeClaim", `data-${name}-1`, ({ metadata }) => metadata.ownerReferences);
  }
  const [podUids, pvcUids] = [await getUids(t.kube, "Pod"), await getUids(t.kube, "PersistentVolumeClaim")];

  const program = buildProgram("2Gi", {}, { ...DELETE_PVCS, replicas: 1 });
  const preview = await stack.preview(program);
  assertChanges(preview, [
    `update StatefulSet child:${t.namespace}/child`,
    "update StatefulSet plain",
    "update Release release",
  ]);
  assert.deepEqual(preview.writes, []);
  for (const name of NAMES) {
    const pvcs = `data-${name}-0, data-${name}-1(,| and) data-${name}-5`;
    assert.match(
      preview.messages,
      new RegExp(`from 1Gi to 2Gi, and expands the PVCs ${pvcs}\\s+recreates the Stateful`),
    );
  }

  const { outputs } = await stack.up(program);
  await assertPvcSizes("2Gi");
  assert.deepEqual(await getUids(t.kube, "Pod"), podUids);
  for (const name of NAMES) {
    const { metadata, spec } = await t.kube.get("StatefulSet", name);
    assert.equal(spec.volumeClaimTemplates[0].spec.resources.requests.storage, "2Gi");
    assert.equal(spec.replicas, 2);
    const replicaOwners = metadata.managedFields.filter(({ fieldsV1 }) => fieldsV1["f:spec"]?.["f:replicas"]);
    assert.deepEqual(
      replicaOwners.map(({ manager }) => manager),
      ["autoscaler"],
    );
    const isOwned = (object) => object.metadata.ownerReferences?.[0].uid === metadata.uid;
    await t.kube.waitFor("Pod", `${name}-1`, isOwned);
    await t.kube.waitFor("PersistentVolumeClaim", `data-${name}-1`, isOwned);
  }
  assert.equal(outputs.uid, (await t.kube.get("StatefulSet", "plain")).metadata.uid);
  await stack.assertNoChangesInPreview(program, { refresh: true });

  await stack.up(buildProgram("3Gi", { image: "app:2" }, { ...DELETE_PVCS, replicas: 1 }));
  await assertPvcSizes("3Gi");
  const images = (await t.kube.list("Pod")).map(({ spec }) => spec.containers[0].image);
  assert.deepEqual(images, Array(6).fill("app:2"));
  assert.deepEqual(await getUids(t.kube, "PersistentVolumeClaim"), pvcUids);
  assert.deepEqual(await t.kube.list("Secret", "owner!=helm"), []);
});

scenario(
  "a class without expansion and a smaller size fail the preview, and a replacement expands the PVCs",
  async (t) => {
    const className = await createStorageClass(t, false);
    await Promise.all(NAMES.map((name) => createBoundPvc(t.kube, `data-${name}-0`, className)));
    const buildProgram = createProgramBuilder(t, className);
    const stack = t.createStack();
    await stack.up(buildProgram("1Gi"));
    const pvcUids = await getUids(t.kube, "PersistentVolumeClaim");
    const parallel = { podManagementPolicy: "Parallel" };

    const unexpandable = await stack.preview(buildProgram("2Gi"), { expectFailure: true });
    assert.match(
      unexpandable.messages,
      /cannot be expanded to 2Gi: its StorageClass \S+ does not allow volume expansion/,
    );
    const smaller = await stack.preview(buildProgram("500Mi"), { expectFailure: true });
    assert.match(
      smaller.messages,
      /cannot shrink from 1Gi to 500Mi\. \[VolumeNotResizable\].*Set the size to 1Gi or more/s,
    );
    const rejected = await stack.up(buildProgram("2Gi", {}, parallel), {
      expectFailure: true,
      args: ["--continue-on-error"],
    });
    assert.deepEqual(rejected.writes, []);
    for (const name of NAMES) assert.match(rejected.messages, new RegExp(`data-${name}-0 cannot be expanded`));
    await stack.assertNoChangesInPreview(buildProgram("1Gi"));

    await t.kube.patch("StorageClass", className, { allowVolumeExpansion: true });
    const replaced = await stack.up(buildProgram("2Gi", {}, parallel));
    assert.ok(replaced.changes.includes("replace StatefulSet plain"), replaced.output);
    assert.match(replaced.messages, /expands the PVCs data-plain-0/);
    assert.doesNotMatch(replaced.messages, /orphaned/);
    assert.deepEqual(Object.values(await getPvcSizes(t.kube)), ["2Gi", "2Gi", "2Gi"]);
    assert.deepEqual(await getUids(t.kube, "PersistentVolumeClaim"), pvcUids);
  },
);

scenario("a rollback keeps the expanded volumes, and replaces the stuck Pod", async (t) => {
  const className = await createStorageClass(t, true);
  const names = ["atomic", "plain"];
  await Promise.all(names.map((name) => createBoundPvc(t.kube, `data-${name}-0`, className)));
  const chart = writeObjectsChart(t);
  const buildProgram = (size: string, image: string) => () => {
    const templates = buildClaimTemplates(size, className);
    const [atomic, plain] = names.map((name) => buildWorkload("StatefulSet", name, { image }, templates));
    const timeout = image === "crash" ? 5 : 60;
    declareObjectsRelease(chart, "atomic", [atomic], { atomic: true, timeout });
    declareObject(plain, { customTimeouts: { update: `${timeout}s` } });
  };
  const stack = t.createStack({ env: { PULUMI_K8S_ROLLBACK_ON_FAILURE: "true" } });
  await stack.up(buildProgram("1Gi", "app:1"));

  const { messages } = await stack.up(buildProgram("2Gi", "crash"), { expectFailure: true });
  assert.match(messages, /StatefulSet \S+\/plain was rolled back to its last ready spec/);
  assert.match(messages, /The release was rolled back to revision 1/);
  assert.deepEqual(await getRevisionStatuses(t, "atomic"), ["superseded", "failed", "deployed"]);
  for (const name of names) {
    assert.equal(getFirstContainer(await t.kube.get("StatefulSet", name)).image, "app:1");
    assert.equal((await t.kube.get("Pod", `${name}-0`)).spec.containers[0].image, "app:1");
  }

  const podUids = await getUids(t.kube, "Pod");
  await stack.up(buildProgram("2Gi", "app:1"));
  assert.deepEqual(await getUids(t.kube, "Pod"), podUids);
  assert.deepEqual(Object.values(await getPvcSizes(t.kube)), ["2Gi", "2Gi"]);
});

scenario("an unbound PVC fails the preview, and an expansion resumes after a denied create", async (t) => {
  const className = await createStorageClass(t, true);
  const buildProgram = (size: string, options?) => () => {
    const spec = { ...buildClaimTemplates(size, className), updateStrategy: { rollingUpdate: { partition: 1 } } };
    declareObject(buildWorkload("StatefulSet", "db", {}, spec), options);
  };
  const proxy = await FaultProxy.start(t);
  const stack = t.createStack({ env: proxy.buildEnv() });
  await stack.up(buildProgram("1Gi"));
  const podUids = await getUids(t.kube, "Pod");
  const unbound = await stack.preview(buildProgram("2Gi"), { expectFailure: true });
  assert.match(unbound.messages, /data-db-0 cannot be expanded to 2Gi: it is not bound/);
  const requested = await stack.preview(buildProgram("2Gi", { replaceOnChanges: ["spec.volumeClaimTemplates"] }));
  assertChanges(requested, ["replace StatefulSet db"]);

  await bindPvc(t.kube, "data-db-0", className);
  await t.kube.patch("StatefulSet", "db", { spec: { template: { metadata: { annotations: { canary: "true" } } } } });
  await t.kube.waitFor("StatefulSet", "db", ({ status }) => status.currentRevision !== status.updateRevision);
  proxy.inject(({ method, isWrite }) => isWrite && method === "POST", buildStatusResponse(403, "Forbidden"));
  const { messages } = await stack.up(buildProgram("2Gi"), { expectFailure: true });
  assert.match(messages, /has an incomplete rollout with the partition 1/);
  assert.match(messages, /its volume expansion is incomplete.*Run `pulumi up` again to resume/s);
  assert.equal(await t.kube.find("StatefulSet", "db"), undefined);

  await stack.up(buildProgram("1Gi"), { refresh: true });
  const { spec } = await t.kube.get("StatefulSet", "db");
  assert.equal(spec.volumeClaimTemplates[0].spec.resources.requests.storage, "2Gi");
  await stack.assertNoChangesInPreview(buildProgram("2Gi"));
  assert.deepEqual(await getPvcSizes(t.kube), { "data-db-0": "2Gi" });
  assert.deepEqual(await getUids(t.kube, "Pod"), podUids);
});
