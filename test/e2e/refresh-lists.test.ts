import assert from "node:assert/strict";
import * as k8s from "@pulumi/kubernetes";
import { openCluster } from "../../src/kube/cluster.ts";
import { ReadAhead } from "../../src/kube/read-ahead.ts";
import { assertChanges, scenario } from "../support/index.ts";

const buildNames = (count: number, prefix = "own") => Array.from({ length: count }, (_, i) => `${prefix}-${i}`);
const countRequests = (requests, verb: string, resource: string) =>
  requests.filter((request) => request.verb === verb && request.resource === resource).length;
const createConfigMaps = (t, names: string[], data = {}) =>
  Promise.all(names.map((name) => t.kube.create({ apiVersion: "v1", kind: "ConfigMap", metadata: { name }, data })));

const program = () => {
  for (const name of buildNames(20)) {
    new k8s.core.v1.ConfigMap(name, { metadata: { name }, data: { level: "info" } });
    new k8s.core.v1.Secret(`${name}-key`, { metadata: { name }, stringData: { key: "hunter2" } });
  }
};

scenario("a refresh lists each kind once, and detects the same changes and deletions as individual GETs", async (t) => {
  const stack = t.createStack();
  await stack.up(program);
  const [deleted, modified] = [buildNames(20).slice(0, 10), buildNames(20).slice(10)];
  for (const name of deleted) await t.kube.delete("ConfigMap", name);
  for (const name of modified) await t.kubectl("patch", "configmap", name, "-p", '{"data":{"level":"debug"}}');
  const expected = [
    ...deleted.map((name) => `delete ConfigMap ${name}`),
    ...modified.map((name) => `update ConfigMap ${name}`),
  ];
  const originalState = stack.readState();

  const listing = await stack.refresh();
  assertChanges(listing, expected);
  assert.equal(countRequests(listing.requests, "list", "configmaps"), 1);
  assert.equal(countRequests(listing.requests, "list", "secrets"), 0);
  assert.ok(countRequests(listing.requests, "get", "configmaps") <= 7 + deleted.length);
  const getOutputs = () => modified.map((name) => stack.getResource(`ConfigMap ${name}`).outputs);
  const outputsFromList = getOutputs();

  stack.importState(originalState);
  const rules = [{ apiGroups: [""], resources: ["configmaps", "secrets"], verbs: ["get"] }];
  const KUBECONFIG = t.writeFile("reader", await t.createRestrictedKubeconfig({ rules }));
  assertChanges(await stack.refresh({ env: { KUBECONFIG } }), expected);
  assert.deepEqual(getOutputs(), outputsFromList);
});

scenario("a refresh that may interleave with writes sends no list request", async (t) => {
  const stack = t.createStack();
  const sequentialProgram = () => {
    let dependsOn: k8s.core.v1.ConfigMap | undefined;
    for (const name of buildNames(12))
      dependsOn = new k8s.core.v1.ConfigMap(name, { metadata: { name } }, { dependsOn });
  };
  await stack.up(sequentialProgram);
  assert.equal(countRequests((await stack.up(sequentialProgram, { refresh: true })).requests, "list", "configmaps"), 1);
  const { requests } = await stack.up(sequentialProgram, { refresh: true, args: ["--run-program"] });
  assert.deepEqual(
    [countRequests(requests, "list", "configmaps"), countRequests(requests, "get", "configmaps")],
    [0, 12],
  );
});

scenario("the list limit grows with the number of reads, and an oversized list is abandoned", async (t) => {
  const takeObjects = async (names: string[]) => {
    const readAhead = new ReadAhead(openCluster({ kubeconfig: t.buildKubeconfig() }));
    const getRequests = t.recordRequests();
    const buildRef = (name: string) => ({ apiVersion: "v1", kind: "ConfigMap", namespace: t.namespace, name });
    const taken = await Promise.all(
      names.map((name) => readAhead.takeObject(buildRef(name), new AbortController().signal)),
    );
    const limits = (await getRequests()).map(({ uri }) => Number(/limit=(\d+)/.exec(uri)?.[1]));
    return { foundCount: taken.filter((object, i) => object?.metadata.name === names[i]).length, limits };
  };
  await createConfigMaps(t, [...buildNames(130, "another"), ...buildNames(60)]);
  assert.deepEqual(await takeObjects(buildNames(7)), { foundCount: 0, limits: [] });
  assert.deepEqual(await takeObjects(buildNames(20)), { foundCount: 0, limits: [128] });
  assert.deepEqual(await takeObjects(buildNames(60)), { foundCount: 30, limits: [128, 512] });

  assert.deepEqual(await takeObjects(buildNames(9, "another")), { foundCount: 2, limits: [128] });
  await createConfigMaps(t, buildNames(17, "a"), { text: "x".repeat(1_000_000) });
  assert.deepEqual(await takeObjects(buildNames(9, "a")), { foundCount: 0, limits: [128] });
  await t.kube.api.request("DELETE", `/api/v1/namespaces/${t.namespace}/configmaps`);
});
