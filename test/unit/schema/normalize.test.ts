import assert from "node:assert/strict";
import { test } from "node:test";
import { getBuiltInSchema } from "../../../src/schema/built-in.ts";
import { normalizeBuiltIn } from "../../../src/schema/normalize.ts";
import { UNKNOWN } from "../../../src/util/properties.ts";

const normalizeObject = async (object) => normalizeBuiltIn(object, await getBuiltInSchema(object));
const buildPod = (spec) => ({ apiVersion: "v1", kind: "Pod", spec });
const buildPodWithContainer = (fields) => buildPod({ containers: [{ name: "app", ...fields }] });

test("drops nulls and the zero values that are not stored", async () => {
  const input = buildPod({
    hostNetwork: false,
    tolerations: [],
    nodeSelector: { gone: null },
    priority: null,
    containers: [{ name: "app", args: [], env: [{ name: "A", value: "" }], livenessProbe: { initialDelaySeconds: 0 } }],
  });
  assert.deepEqual(await normalizeObject(input), buildPodWithContainer({ env: [{ name: "A" }], livenessProbe: {} }));
});

test("keeps the zero values that are stored", async () => {
  for (const object of [
    buildPod({ automountServiceAccountToken: false, affinity: {}, volumes: [{ name: "", emptyDir: {} }] }),
    buildPodWithContainer({ securityContext: { privileged: false, runAsUser: 0 }, resources: {} }),
    { apiVersion: "apps/v1", kind: "Deployment", metadata: { labels: { a: "" } }, spec: { replicas: 0, strategy: {} } },
    { apiVersion: "rbac.authorization.k8s.io/v1", kind: "Role", rules: [] },
  ]) {
    assert.deepEqual(await normalizeObject(object), object);
  }
});

test("normalizes quantities, base64 and times", async () => {
  assert.deepEqual(
    await normalizeObject(buildPodWithContainer({ resources: { limits: { cpu: 0.5, memory: "1024Mi" } } })),
    buildPodWithContainer({ resources: { limits: { cpu: "500m", memory: "1Gi" } } }),
  );
  const map = await normalizeObject({ apiVersion: "v1", kind: "ConfigMap", binaryData: { a: "aGVs\r\nbG9=\n" } });
  assert.deepEqual(map.binaryData, { a: "aGVsbG8=" });
  const node = { apiVersion: "v1", kind: "Node", spec: { taints: [{ timeAdded: "2030-01-01T01:00:00.9+02:00" }] } };
  assert.equal((await normalizeObject(node)).spec.taints[0].timeAdded, "2029-12-31T23:00:00Z");
});

test("keeps unknown fields and skips unknown values", async () => {
  assert.deepEqual(
    await normalizeObject(
      buildPod({ hostNetwrok: false, hostPID: false, volumes: UNKNOWN, overhead: { a: UNKNOWN, b: 0.1 } }),
    ),
    buildPod({ hostNetwrok: false, volumes: UNKNOWN, overhead: { a: UNKNOWN, b: "100m" } }),
  );
});

test("does not change an APIService or an object with a type error", async () => {
  for (const object of [
    buildPod({ hostPID: false, priority: "high" }),
    buildPod({ hostPID: false, containers: {} }),
    { apiVersion: "apiregistration.k8s.io/v1", kind: "APIService", spec: { insecureSkipTLSVerify: false } },
  ]) {
    assert.equal(await normalizeObject(object), object);
  }
});
