import assert from "node:assert/strict";
import { test } from "node:test";
import { buildCrdPatch, compareCrds, withCrdSource } from "../../../../src/resources/release/crd-upgrade.ts";
import { withAt } from "../../../../src/util/path.ts";
import { buildCrd } from "../../../support/objects.ts";

const STRING = { type: "string" };
const FREE_FORM = { type: "object", "x-kubernetes-preserve-unknown-fields": true };
const SOURCE = { releaseId: "shop/web", chartName: "web", chartVersion: "1.10.0" };

const buildWidgetCrd = (properties) => buildCrd("example.com", "Widget", { type: "object", properties });
const withVersion = (crd, version) =>
  withAt(crd, ["spec", "versions", 1], { ...crd.spec.versions[0], storage: false, ...version });

/** Returns `crd` with the defaults of the API server. */
function toLive(crd, metadata = {}) {
  const names = { singular: "widget", listKind: "WidgetList", ...crd.spec.names };
  return {
    ...crd,
    metadata: { ...crd.metadata, resourceVersion: "7", ...metadata },
    spec: { conversion: { strategy: "None" }, ...crd.spec, names },
  };
}

const OLD_CRD = buildWidgetCrd({ size: STRING });
const NEW_CRD = buildWidgetCrd({ size: STRING, colour: STRING });
const compare = (installed, desired, metadata) => compareCrds(toLive(installed, metadata), desired, SOURCE);

test("defaults and omitted zero values are no difference, but a default of false is one", () => {
  const verbose = buildWidgetCrd({ size: { ...STRING, nullable: false, description: "", required: [], format: null } });
  assert.equal(compare(OLD_CRD, withAt(verbose, ["spec", "preserveUnknownFields"], false)), undefined);
  assert.notEqual(compare(OLD_CRD, buildWidgetCrd({ size: { ...STRING, default: false } })), undefined);
});

test("the additions are the versions, fields and enum values that the installed CRD rejects or prunes", () => {
  const installed = buildWidgetCrd({ list: { items: { properties: { a: { enum: ["x"] } } } }, open: FREE_FORM });
  const desired = buildWidgetCrd({
    list: { items: { properties: { a: { enum: ["x", "y"] }, b: {} } } },
    open: { ...FREE_FORM, properties: { c: {} } },
  });
  assert.deepEqual(compare(installed, withVersion(desired, { name: "v2" })), {
    additions: 'spec.list.*.a="y", spec.list.*.b, version v2',
    blocker: undefined,
  });
});

test("a change that removes anything, or changes the scope or a name, is blocked", () => {
  const twoVersions = withVersion(OLD_CRD, { name: "v2" });
  const cases = [
    [buildWidgetCrd({ size: STRING, weight: STRING }), NEW_CRD, /removes spec.weight$/],
    [buildWidgetCrd({ size: { type: "integer" } }), NEW_CRD, /removes spec.size \(integer\)$/],
    [buildCrd("example.com", "Widget"), withVersion(NEW_CRD, { name: "v2" }), /removes spec.\*$/],
    [twoVersions, NEW_CRD, /removes version v2$/],
    [twoVersions, withVersion(NEW_CRD, { name: "v2", served: false }), /removes version v2$/],
    [OLD_CRD, withAt(NEW_CRD, ["spec", "versions", 0, "subresources"], {}), /removes subresource status$/],
    [withAt(OLD_CRD, ["spec", "preserveUnknownFields"], true), NEW_CRD, /removes preserveUnknownFields$/],
    [OLD_CRD, withAt(NEW_CRD, ["spec", "scope"], "Cluster"), /scope or names/],
    [OLD_CRD, withAt(NEW_CRD, ["spec", "names", "kind"], "Gadget"), /scope or names/],
    [withAt(OLD_CRD, ["spec", "names", "shortNames"], ["w"]), NEW_CRD, /scope or names/],
  ];
  for (const [installed, desired, expected] of cases) assert.match(compare(installed, desired).blocker, expected);
  assert.equal(compare(OLD_CRD, withAt(NEW_CRD, ["spec", "names", "shortNames"], ["w"])).blocker, undefined);
});

test("a CRD that another tool manages is blocked", () => {
  const managedBy = (manager, fieldsV1 = { "f:spec": { "f:versions": {} } }) => ({
    managedFields: [{ manager, fieldsV1 }],
  });
  const caBundle = { "f:conversion": { "f:webhook": { "f:clientConfig": { ".": {}, "f:caBundle": {} } } } };
  const cases = [
    [managedBy("helm"), undefined],
    [managedBy("pulumi-resource-kubernetes"), undefined],
    [managedBy("cainjector", { "f:spec": caBundle }), undefined],
    [managedBy("kube-apiserver", { "f:status": { "f:conditions": {} } }), undefined],
    [managedBy("operator", { "f:spec": { "f:conversion": { "f:strategy": {} } } }), "the field manager operator"],
    [managedBy("pulumi-kubernetes-0a1b2c3d"), "the field manager pulumi-kubernetes-0a1b2c3d"],
    [managedBy("kubectl"), "the field manager kubectl"],
    [{ ...managedBy("helm"), annotations: { "meta.helm.sh/release-name": "crds" } }, "the Helm release crds"],
    [{ annotations: { "argocd.argoproj.io/tracking-id": "app" } }, "Argo CD"],
    [{ labels: { "helm.toolkit.fluxcd.io/name": "app" } }, "Flux"],
    [{ labels: { "app.kubernetes.io/managed-by": "pulumi" } }, "pulumi"],
    [{ ownerReferences: [{ kind: "Installation", name: "main" }] }, "Installation main"],
  ];
  for (const [metadata, owner] of cases) {
    assert.equal(compare(OLD_CRD, NEW_CRD, metadata).blocker, owner && `it is managed by ${owner}`);
  }
  const labels = { "app.kubernetes.io/managed-by": "Helm" };
  assert.equal(compare(OLD_CRD, withAt(NEW_CRD, ["metadata", "labels"], labels), { labels }).blocker, undefined);
});

test("a CRD with the same fields is upgraded only by a newer chart, or by the release that wrote it", () => {
  const desired = buildWidgetCrd({ size: { ...STRING, maxLength: 3 } });
  const compareWithSource = (source) => compare(withCrdSource(OLD_CRD, { ...SOURCE, ...source }), desired);
  const allowed = { additions: "", blocker: undefined };
  const unordered = { additions: "", blocker: "it may come from a newer chart" };
  assert.deepEqual(compareWithSource({}), allowed);
  assert.deepEqual(compareWithSource({ releaseId: "other/web", chartVersion: "1.9.0" }), allowed);
  assert.deepEqual(compareWithSource({ releaseId: "other/web", chartVersion: "1.10.0-rc.1" }), allowed);
  assert.equal(compareWithSource({ chartVersion: "1.11.0" }), undefined);
  assert.deepEqual(compareWithSource({ releaseId: "other/web" }), unordered);
  assert.deepEqual(compareWithSource({ releaseId: "other/db", chartName: "db", chartVersion: "0.1.0" }), unordered);
  assert.deepEqual(compare(OLD_CRD, desired), unordered);

  const withLabel = (crd, version) => withAt(crd, ["metadata", "labels", "app.kubernetes.io/version"], version);
  assert.deepEqual(compare(withLabel(OLD_CRD, "v0.9.0"), withLabel(desired, "v0.10.0")), allowed);
  assert.equal(compare(withLabel(OLD_CRD, "v0.11.0"), withLabel(desired, "v0.10.0")), undefined);
});

test("an older chart neither restores a removed field nor reports an added one", () => {
  const installed = withCrdSource(OLD_CRD, { ...SOURCE, chartVersion: "2.0.0" });
  assert.equal(compare(installed, NEW_CRD).blocker, "it comes from a newer version");
  assert.equal(compare(NEW_CRD, OLD_CRD), undefined);
});

test("the patch has a resourceVersion precondition, and keeps an injected caBundle", () => {
  const withWebhook = (crd, service, caBundle) =>
    withAt(crd, ["spec", "conversion"], { strategy: "Webhook", webhook: { clientConfig: { service, caBundle } } });
  const live = toLive(withWebhook(OLD_CRD, { name: "web", port: 443 }, "injected"));
  assert.equal(compareCrds(live, withWebhook(OLD_CRD, { name: "web" }, "Cg=="), SOURCE), undefined);
  assert.deepEqual(buildCrdPatch(live, withWebhook(NEW_CRD, { name: "web" }, "Cg==")), {
    metadata: { labels: {}, annotations: {}, resourceVersion: "7" },
    spec: { versions: NEW_CRD.spec.versions },
  });
});
