import assert from "node:assert/strict";
import { test } from "node:test";
import { compareClusters, formatCluster } from "../../../src/kube/cluster.ts";

const createIdentity = (server, ca?, uid?) => ({ server: `https://${server}`, ca, uid });

test("clusters are compared by UID or, without both UIDs, by CA and URL path", () => {
  const cases = [
    [createIdentity("a", "x", "1"), createIdentity("b", "y", "1"), "same"],
    [createIdentity("a", "x", "1"), createIdentity("a", "x", "2"), "different"],
    [createIdentity("a:1", "x", "1"), createIdentity("b:2", "x"), "same"],
    [createIdentity("a/c-1", "x"), createIdentity("a/c-2", "x"), "unsure"],
    [createIdentity("a", "x"), createIdentity("a", "y"), "unsure"],
    [createIdentity("a", "x"), createIdentity("a"), "unsure"],
    [createIdentity("a"), createIdentity("a"), "same"],
    [createIdentity("a"), createIdentity("b"), "unsure"],
  ];
  for (const [a, b, expected] of cases) {
    assert.deepEqual([compareClusters(a, b), compareClusters(b, a)], [expected, expected], JSON.stringify([a, b]));
  }
});

test("a formatted identity includes the UID and CA hash if they are known", () => {
  assert.equal(formatCluster(createIdentity("a")), "https://a");
  assert.equal(formatCluster(createIdentity("a", "0123456789", "1")), "https://a (kube-system UID 1, CA 01234567)");
});
