// Each kill point is a StatefulSet in its own namespace, so that one SIGKILL interrupts an expansion at all of its writes.
import assert from "node:assert/strict";
import { FaultProxy } from "../support/fault-proxy.ts";
import { scenario, waitUntil } from "../support/index.ts";
import { killAtWrites } from "../support/kill-points.ts";
import { createNamespace, writeObjectsChart } from "../support/release-objects.ts";
import {
  buildClaimTemplates,
  buildWorkload,
  createBoundPvc,
  createStorageClass,
  declareObject,
  declareObjectsRelease,
  getPvcSizes,
  getUids,
} from "../support/workloads.ts";

const WRITES = ["expand", "backup", "delete", "create", "managers", "cleanup"];
const PARALLEL = { args: ["--parallel=64"] };

scenario("the next run resumes a volume expansion that was killed at any write", async (t) => {
  const className = await createStorageClass(t, true);
  const chart = writeObjectsChart(t);
  const createKillPoint = async (write: string, isRelease: boolean) => {
    const name = `${isRelease ? "release" : "plain"}-${write}`;
    const kube = await createNamespace(t, name);
    await createBoundPvc(kube, "data-db-0", className);
    // A Release first writes its pending record.
    return { name, kube, isRelease, writeCount: WRITES.indexOf(write) + (isRelease ? 2 : 1) };
  };
  const killPoints = await Promise.all([
    ...WRITES.map((write) => createKillPoint(write, false)),
    ...["backup", "delete", "create"].map((write) => createKillPoint(write, true)),
  ]);
  const buildProgram = (size: string) => () => {
    const spec = {
      ...buildClaimTemplates(size, className),
      persistentVolumeClaimRetentionPolicy: { whenDeleted: "Delete" },
    };
    for (const { name, kube, isRelease } of killPoints) {
      const { namespace } = kube;
      const statefulSet = buildWorkload("StatefulSet", "db", {}, spec, { namespace });
      if (isRelease) declareObjectsRelease(chart, name, [statefulSet], { namespace });
      else declareObject(statefulSet, undefined, name);
    }
  };
  const proxy = await FaultProxy.start(t);
  const stack = t.createStack({ env: proxy.buildEnv() });
  await stack.up(buildProgram("1Gi"), PARALLEL);
  const getPodUids = () => Promise.all(killPoints.map(({ kube }) => getUids(kube, "Pod")));
  const podUids = await getPodUids();
  const assertExpanded = async (size: string) => {
    assert.deepEqual(await getPodUids(), podUids);
    for (const { name, kube, isRelease } of killPoints) {
      const { metadata, spec } = await kube.get("StatefulSet", "db");
      assert.equal(spec.volumeClaimTemplates[0].spec.resources.requests.storage, size, name);
      assert.deepEqual(await getPvcSizes(kube), { "data-db-0": size }, name);
      assert.deepEqual(await kube.list("Secret", "owner!=helm"), [], name);
      assert.ok(!metadata.managedFields.some(({ manager }) => manager === "evenkeel"), name);
      if (!isRelease) assert.equal(stack.getResource(name).outputs.metadata.uid, metadata.uid, name);
    }
  };

  // A finalizer keeps one StatefulSet terminating during the preview.
  const held = killPoints.find(({ name }) => name === "plain-delete").kube;
  const setFinalizers = (finalizers) => held.patch("StatefulSet", "db", { metadata: { finalizers } });
  await setFinalizers(["evenkeel.test/hold"]);
  await killAtWrites(stack, proxy, "up", buildProgram("2Gi"), killPoints);
  const { messages } = await stack.preview(buildProgram("2Gi"), PARALLEL);
  assert.equal(messages.match(/resumes an interrupted volume expansion/g).length, 5, messages);
  await held.waitFor("StatefulSet", "db", ({ metadata }) => !metadata.finalizers.includes("orphan"));
  await setFinalizers(null);
  await stack.up(buildProgram("2Gi"), PARALLEL);
  await assertExpanded("2Gi");
  await setFinalizers(null);

  await killAtWrites(stack, proxy, "up", buildProgram("3Gi"), killPoints);
  const refreshed = await stack.up(buildProgram("3Gi"), { ...PARALLEL, refresh: true });
  assert.doesNotMatch(refreshed.messages, /someone else/);
  await assertExpanded("3Gi");

  await killAtWrites(stack, proxy, "up", buildProgram("4Gi"), killPoints);
  await stack.destroy(PARALLEL);
  for (const { name, kube } of killPoints) {
    await waitUntil(`the Pod of ${name} to be deleted`, async () => (await kube.list("Pod")).length === 0);
    assert.deepEqual([await kube.list("StatefulSet"), await kube.list("Secret")], [[], []], name);
  }
});
