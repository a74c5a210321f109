import assert from "node:assert/strict";
import { test } from "node:test";
import { ClusterNotFoundError } from "../../../../src/kube/errors.ts";
import { findReleaseDrift } from "../../../../src/resources/release/drift.ts";
import { computeReleaseChecksum } from "../../../../src/resources/release/inputs.ts";
import { reportPreview } from "../../../../src/resources/release/preview/report.ts";
import { ReleaseRecord } from "../../../../src/resources/release/records/record.ts";
import { Release } from "../../../../src/resources/release/release.ts";

function createRelease(data = {}, { urn = "urn:web", session = {}, report = {} } = {}) {
  const inputs = { data: { name: "web", namespace: "shop", ...data }, secrets: [] };
  return new Release(inputs, { isNamespaced: async () => false, ...session } as never, { urn, report } as never);
}

test("the checksum covers a chart's other files only if a template or a value can read them", () => {
  const computeChecksum = (files, values = {}) =>
    computeReleaseChecksum(
      new Map(Object.entries(files).map(([name, text]) => [name, Buffer.from(text as string)])),
      values,
      "",
    );
  const affectsChecksum = (name, template = "", values = {}) =>
    computeChecksum({ "templates/a.yaml": template, [name]: "1" }, values) !==
    computeChecksum({ "templates/a.yaml": template, [name]: "2" }, values);
  for (const name of ["values.yaml", "crds/a.yaml", "charts/db/templates/_b.tpl", "charts/db/Chart.yaml"])
    assert.ok(affectsChecksum(name), name);
  assert.ok(!affectsChecksum("app.conf"));
  assert.ok(affectsChecksum("app.conf", '{{ .Files.Get "app.conf" }}'));
  assert.ok(affectsChecksum("app.conf", "", { extra: '{{ .Files.Get "app.conf" }}' }));
  const computeWithSubchartFile = (text) =>
    computeChecksum({ "charts/crds/templates/a.yaml": "{{ .Files }}", "charts/crds/files/b": text });
  assert.notEqual(computeWithSubchartFile("1"), computeWithSubchartFile("2"));
  assert.ok(!affectsChecksum("Chart.lock", "{{ .Files }}"));
});

test("a preview tolerates a missing cluster only with deleteUnreachable or skipUpdateUnreachable", async () => {
  const error = new ClusterNotFoundError("the kubeconfig has no such context.", { code: "InvalidKubeconfig" });
  const getWarningCodes = async (settings) => {
    const codes = [];
    const release = createRelease({}, { session: { settings }, report: { warn: (code) => codes.push(code) } });
    await reportPreview(release, {} as never, undefined, () => Promise.reject(error));
    return codes;
  };
  assert.deepEqual(await getWarningCodes({ deleteUnreachable: true }), ["PreviewIncomplete"]);
  assert.deepEqual(await getWarningCodes({ skipUpdateUnreachable: true }), ["PreviewIncomplete"]);
  await assert.rejects(getWarningCodes({}), error);
});

test("a declared zero value has drifted only if the live object has another value", async () => {
  const metadata = { name: "web", namespace: "shop" };
  const spec = { clusterIP: "", publishNotReadyAddresses: false };
  const declared = { apiVersion: "v1", kind: "Service", metadata, spec };
  const findDrift = async (manager, liveFields) => {
    const fieldsV1 = { "f:spec": Object.fromEntries(Object.keys(liveFields).map((key) => [`f:${key}`, {}])) };
    const managedFields = [{ manager, operation: "Update", apiVersion: "v1", fieldsV1 }];
    const live = {
      ...declared,
      metadata: { ...metadata, managedFields },
      spec: { clusterIP: "10.0.0.1", ...liveFields },
    };
    const patchedSpecs = [];
    const mergePatch = async (_resource, _ref, patch, { dryRun }) => {
      assert.equal(dryRun, true);
      patchedSpecs.push(patch.spec);
      return { object: { ...live, spec: { clusterIP: "10.0.0.1" } } };
    };
    const session = {
      settings: {},
      isNamespaced: async () => true,
      readAhead: { takeObject: async () => live },
      cluster: { findResource: async () => ({}), client: { mergePatch } },
    };
    const record = new ReleaseRecord({ manifest: JSON.stringify(declared) });
    return { drift: await findReleaseDrift(createRelease({}, { session }), record), patchedSpecs };
  };
  assert.deepEqual(await findDrift("helm", { clusterIP: "10.0.0.1" }), { drift: [], patchedSpecs: [] });
  assert.deepEqual(await findDrift("kubectl-edit", { publishNotReadyAddresses: true }), {
    drift: ["Service shop/web was changed by kubectl-edit: spec.publishNotReadyAddresses."],
    patchedSpecs: [{ publishNotReadyAddresses: false }],
  });
});
