import assert from "node:assert/strict";
import { test } from "node:test";
import { ReleasedValues } from "../../../src/apply/released-values.ts";
import { getRetryTimeoutSeconds, retryWrite } from "../../../src/apply/retry.ts";
import { ApiError } from "../../../src/kube/errors.ts";

const createServerError = (message: string, statusCode = 500) =>
  new ApiError(statusCode, { reason: "InternalError", message });
const UNAVAILABLE = createServerError('Internal error occurred: failed calling webhook "a.test": connection refused');
const buildIngress = (host: string, annotations = {}) => ({
  apiVersion: "networking.k8s.io/v1",
  kind: "Ingress",
  metadata: { name: "web", annotations },
  spec: { ingressClassName: "nginx", rules: [{ host }] },
});
const createSchemas = () => ({ wasRecentlyUpdated: () => false, releasedValues: new ReleasedValues() });

test("an unavailable webhook is retried up to the resource's timeout", () => {
  const getTimeout = (error, options) => getRetryTimeoutSeconds(error, options, createSchemas());
  const inputs = buildIngress("a.test");
  assert.equal(getTimeout(UNAVAILABLE, { inputs }), 600);
  assert.equal(getTimeout(UNAVAILABLE, { inputs, timeoutSeconds: 900 }), 900);
  assert.equal(getTimeout(UNAVAILABLE, { inputs: buildIngress("a.test", { "pulumi.com/timeoutSeconds": "30" }) }), 30);
  assert.equal(getTimeout(createServerError("conversion webhook for a.test/v1, Kind=A failed: EOF"), { inputs }), 600);
  assert.equal(getTimeout(createServerError("etcdserver: request timed out"), { inputs }), 0);
  const denial = createServerError('admission webhook "a.test" denied the request: failed calling webhook "b.test"');
  assert.equal(getTimeout(denial, { inputs }), 0);
});

test("a write ends with the webhook's error once the timeout has elapsed", async (t) => {
  t.mock.timers.enable({ apis: ["Date"] });
  const call = { urn: "urn:pulumi:dev::shop::type::web", signal: t.signal, report: { status() {} } };
  const write = t.mock.fn(async () => {
    t.mock.timers.tick(8000);
    throw UNAVAILABLE;
  });
  const options = { inputs: buildIngress("a.test"), timeoutSeconds: 20 };
  await assert.rejects(retryWrite(createSchemas(), options, call, write), /"a.test".*\s+Check the webhook's Pods/);
  assert.equal(write.mock.callCount(), 3);
});

test("a denial is retried only for a value that this run removes from an object of the same kind", () => {
  const schemas = createSchemas();
  const denial = createServerError('admission webhook "a.test" denied the request: in use', 400);
  const getTimeout = (inputs) => getRetryTimeoutSeconds(denial, { inputs }, schemas);
  schemas.releasedValues.addUpdate(buildIngress("a.test"), buildIngress("b.test"));
  assert.equal(getTimeout(buildIngress("a.test")), 15);
  assert.equal(getTimeout(buildIngress("b.test")), 0);
  assert.equal(getTimeout({ ...buildIngress("a.test"), kind: "NetworkPolicy" }), 0);
});
