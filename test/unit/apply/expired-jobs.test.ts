import assert from "node:assert/strict";
import { test } from "node:test";
import { isExpiredJob, mayHaveExpired } from "../../../src/apply/expired-jobs.ts";
import { recreatesExpiredJob } from "../../../src/resources/release/expired-jobs.ts";

const CREATION_TIME = "2026-01-01T00:00:00Z";
const COMPLETE = { conditions: [{ type: "Complete", status: "True" }], completionTime: "2026-01-01T01:00:00Z" };
const FAILED = { conditions: [{ type: "Failed", status: "True" }] };
const SKIP_AWAIT = { "pulumi.com/skipAwait": "true" };

const buildJob = ({ status = COMPLETE, spec = { ttlSecondsAfterFinished: 3600 }, annotations = {} } = {}) => ({
  apiVersion: "batch/v1",
  kind: "Job",
  metadata: { name: "migrate", namespace: "shop", creationTimestamp: CREATION_TIME, annotations },
  spec,
  status,
});
const canExpire = (fields, time = "2026-01-01T02:00:00Z") =>
  mayHaveExpired({ object: buildJob(fields), applied: {} }, Date.parse(time));

test("only a completed Job expires, and only once its TTL has elapsed", () => {
  assert.equal(canExpire({}), true);
  assert.equal(canExpire({}, "2026-01-01T01:30:00Z"), false);
  assert.equal(canExpire({ spec: {} }), false);
  assert.equal(canExpire({ status: FAILED }), false);
  assert.equal(canExpire({ status: {} }), false);
});

test("a Job that is not awaited is presumed to have completed, unless it failed or is suspended", () => {
  assert.equal(canExpire({ annotations: SKIP_AWAIT, status: {} }), true);
  assert.equal(canExpire({ annotations: SKIP_AWAIT, status: FAILED }), false);
  const spec = { ttlSecondsAfterFinished: 0, suspend: true };
  assert.equal(canExpire({ annotations: SKIP_AWAIT, status: {}, spec }), false);
});

test("a Job that was deleted with its Namespace or its cluster has not expired", async () => {
  const isExpired = (namespaceCreationTime, identity = "same") => {
    const namespace = namespaceCreationTime && { metadata: { creationTimestamp: namespaceCreationTime } };
    const dependencies = {
      cluster: { get: async () => namespace },
      clusterGuard: { verifyCluster: async () => identity },
    };
    return isExpiredJob(dependencies, { object: buildJob(), applied: {} }, {});
  };
  assert.equal(await isExpired(CREATION_TIME), true);
  assert.equal(await isExpired(CREATION_TIME, "recreated"), false);
  assert.equal(await isExpired("2026-02-01T00:00:00Z"), false);
  assert.equal(await isExpired(undefined), false);
});

test("a Release creates a missing Job that no successful revision has, or whose spec differs in any revision", () => {
  const object = buildJob();
  const isSkipped = (wasDeployed, ...versions) =>
    recreatesExpiredJob({ action: "create", object, previous: { wasDeployed, versions } });
  assert.equal(isSkipped(true, object), true);
  assert.equal(isSkipped(false, object), false);
  assert.equal(isSkipped(true, buildJob({ spec: { ttlSecondsAfterFinished: 1 } }), object), false);
});
