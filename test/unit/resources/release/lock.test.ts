import assert from "node:assert/strict";
import { test } from "node:test";
import { getRevisionLabels, isOwnRevision, isUnconfirmed } from "../../../../src/resources/release/records/lock.ts";
import { Release } from "../../../../src/resources/release/release.ts";

const createRelease = (urn) =>
  new Release({ data: { name: "web", namespace: "shop" }, secrets: [] }, {} as never, { urn } as never);
const [release, otherRelease] = [createRelease("urn:web"), createRelease("urn:other")];
const toRevision = (number, labels) => ({ number, status: "pending-upgrade", labels });

test("a revision is this resource's only if it has its labels and its own revision number", () => {
  assert.ok(isOwnRevision(release, toRevision(2, getRevisionLabels(release, [], 2, false))));
  assert.ok(!isOwnRevision(release, toRevision(2, getRevisionLabels(otherRelease, [], 2, false))));
  assert.ok(!isOwnRevision(release, toRevision(2, getRevisionLabels(release, [], 1, false))));
  assert.ok(!isOwnRevision(release, toRevision(2, {})));
});

test("a revision inherits the labels of users, and neither the storage driver's nor the unconfirmed mark", () => {
  const first = toRevision(1, { ...getRevisionLabels(release, [], 1, true), team: "shop", status: "deployed" });
  const second = toRevision(2, getRevisionLabels(release, [first], 2, false));
  assert.deepEqual([isUnconfirmed(first), isUnconfirmed(second)], [true, false]);
  assert.deepEqual([second.labels.team, second.labels.status], ["shop", undefined]);
});
