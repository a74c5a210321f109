import assert from "node:assert/strict";
import { test } from "node:test";
import { tryFetchCapabilities } from "../../../src/helm/capabilities.ts";
import { ClusterNotFoundError } from "../../../src/kube/errors.ts";
import { ProviderError } from "../../../src/util/provider-error.ts";

const notFoundError = new ClusterNotFoundError("there is no context.", { code: "InvalidKubeconfig" });

function fetchWithError(error: Error, settings, warnOnce = () => {}) {
  const cluster = { getServerVersion: () => Promise.reject(error) };
  return tryFetchCapabilities({ cluster, settings }, { report: { warnOnce } }, { apiVersions: [] });
}

test("a cluster that is not in the kubeconfig is an error by default", async () => {
  await assert.rejects(fetchWithError(notFoundError, {}), notFoundError);
});

for (const setting of ["deleteUnreachable", "skipUpdateUnreachable"]) {
  test(`with ${setting}, a removed cluster is unreachable, but a malformed kubeconfig is an error`, async (t) => {
    const warnOnce = t.mock.fn();
    assert.equal(await fetchWithError(notFoundError, { [setting]: true }, warnOnce), undefined);
    assert.equal(warnOnce.mock.callCount(), 1);
    const malformedError = new ProviderError("it is not YAML.", { code: "InvalidKubeconfig" });
    await assert.rejects(fetchWithError(malformedError, { [setting]: true }), malformedError);
  });
}
