import assert from "node:assert/strict";
import { test } from "node:test";
import { compareObjects, describeRemoval } from "../../../src/diff/impact/object-change.ts";
import { getObjectRef } from "../../../src/kinds/object.ts";
import { UNKNOWN } from "../../../src/util/properties.ts";

function compare(before, after, secrets = []) {
  return compareObjects(getObjectRef(after), { before, after, redaction: { oldPaths: secrets, newPaths: secrets } });
}

function buildWorkload(containers, spec = {}, kind = "Deployment") {
  return {
    apiVersion: "apps/v1",
    kind,
    metadata: { name: "web" },
    spec: { template: { spec: { containers } }, ...spec },
  };
}

const buildRbac = (kind, fields) => ({
  apiVersion: "rbac.authorization.k8s.io/v1",
  kind,
  metadata: { name: "a" },
  ...fields,
});
const buildRole = (...rules) => buildRbac("ClusterRole", { rules });
const buildRule = (resources, verbs, fields = {}) => ({ apiGroups: [""], resources, verbs, ...fields });
const listGrants = (before, after, secrets = []) =>
  compare(before, after, secrets).impact.map(({ description, sensitive }) =>
    sensitive ? `!${description}` : description,
  );
const APP = { name: "app", image: "app:1" };

test("a workload restarts only if its controller rolls a changed template out", () => {
  const getPodCount = (spec, status, kind) => {
    const [before, after] = [[], ["-v"]].map((args) => buildWorkload([{ ...APP, args }], spec, kind));
    return compare({ ...before, status }, { ...after, status }).impact[0]?.podCount;
  };
  assert.equal(getPodCount({}), 1);
  assert.equal(getPodCount({ replicas: 2 }, { replicas: 7 }), 7);
  assert.equal(getPodCount({}, { currentNumberScheduled: 40 }, "DaemonSet"), 40);
  assert.equal(getPodCount({ paused: true }), undefined);
  assert.equal(getPodCount({ updateStrategy: { type: "OnDelete" } }, {}, "StatefulSet"), undefined);
  assert.deepEqual(compare(buildWorkload([APP]), buildWorkload([APP], { replicas: 3 })).impact, []);
});

test("a Patch that adds a spec without a template restarts nothing, and an unknown spec may", () => {
  const { spec, ...identity } = buildWorkload([APP]);
  assert.deepEqual(compare(identity, { ...identity, spec: { replicas: 3 } }).impact, []);
  assert.equal(compare({ ...identity, spec }, { ...identity, spec: UNKNOWN }).impact[0].type, "restart");
});

test("images are matched by container name, and are masked like any field", () => {
  const listImages = (after, secrets) =>
    compare(buildWorkload([APP]), buildWorkload(after), secrets)
      .impact.filter(({ type }) => type === "image")
      .map(({ container, before, after }) => [container, before, after]);
  assert.deepEqual(listImages([{ name: "proxy", image: "proxy:1" }, APP]), [["proxy", undefined, "proxy:1"]]);
  assert.deepEqual(listImages([{ ...APP, image: UNKNOWN }]), [["app", "app:1", "(not known yet)"]]);
  assert.deepEqual(listImages([{ ...APP, image: "app:2" }], [["spec"]]), [["[secret]", "[secret]", "[secret]"]]);
});

test("a role widens only by what no old rule covers", () => {
  const reader = buildRole(buildRule(["pods", "services"], ["get", "list"]));
  assert.deepEqual(listGrants(reader, buildRole(buildRule(["services"], ["get"]), buildRule(["pods"], ["list"]))), []);
  assert.deepEqual(listGrants(buildRole(buildRule(["*"], ["*"])), reader), []);
  assert.deepEqual(listGrants(reader, buildRole(buildRule(["pods", "nodes", "secrets"], ["get", "list"]))), [
    "!get, list on secrets",
    "get, list on nodes",
  ]);
  const named = buildRole(buildRule(["deployments/scale"], ["patch"], { apiGroups: ["apps"], resourceNames: ["web"] }));
  assert.deepEqual(listGrants(undefined, named), ["patch on deployments.apps/scale named web"]);
  assert.deepEqual(listGrants(named, buildRole({ ...named.rules[0], resourceNames: [] })), [
    "patch on deployments.apps/scale",
  ]);
  const wildcard = buildRole(buildRule(["*"], ["*"], { apiGroups: ["*"] }));
  assert.deepEqual(listGrants(wildcard, buildRole({ nonResourceURLs: ["/metrics"], verbs: ["get"] })), [
    "get on /metrics",
  ]);
});

test("a binding widens by a new subject or role, and a role by aggregation", () => {
  const bind = (role, ...names) =>
    buildRbac("ClusterRoleBinding", {
      roleRef: { kind: "ClusterRole", name: role },
      subjects: names.map((name) => ({ kind: "Group", name })),
    });
  assert.deepEqual(listGrants(bind("view", "a", "b"), bind("view", "b")), []);
  assert.deepEqual(listGrants(bind("view", "a"), bind("view", "a", "b")), ["binds ClusterRole view to Group b"]);
  assert.deepEqual(listGrants(bind("view", "a"), bind("admin", "a")), ["!binds ClusterRole admin to Group a"]);
  assert.deepEqual(listGrants(bind("view"), bind("view", "a"), [["subjects"]]), ["!changes subjects: [secret]"]);
  const metadata = { name: "a", labels: { "rbac.authorization.k8s.io/aggregate-to-view": "true" } };
  assert.deepEqual(listGrants(buildRole(), { ...buildRole(), metadata }), ["adds its rules to ClusterRole view"]);
});

test("a checksum annotation is masked, and an image digest is not", () => {
  const [before, after] = ["a", "b"].map((digit) => {
    const object = buildWorkload([{ ...APP, image: `app@sha256:${digit.repeat(64)}` }]);
    object.spec.template.metadata = { annotations: { "checksum/config": digit.repeat(64) } };
    return object;
  });
  assert.deepEqual(
    compare(before, after).changes.map(({ masked }) => masked),
    [undefined, "both"],
  );
});

test("a StatefulSet's deletion loses data only under the retention policy Delete", () => {
  const listImpacts = (whenDeleted) => {
    const spec = { volumeClaimTemplates: [{}], persistentVolumeClaimRetentionPolicy: { whenDeleted } };
    return describeRemoval(buildWorkload([APP], spec, "StatefulSet")).impact.map(({ type }) => type);
  };
  assert.deepEqual([listImpacts("Delete"), listImpacts("Retain")], [["data-loss", "delete"], ["delete"]]);
});
