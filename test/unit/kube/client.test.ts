import assert from "node:assert/strict";
import { test } from "node:test";
import { KubeClient } from "../../../src/kube/client.ts";

const DEPLOYMENTS = { apiVersion: "apps/v1", kind: "Deployment", plural: "deployments", namespaced: true };
const COLLECTION = "/apis/apps/v1/namespaces/shop/deployments";
const REF = { namespace: "shop", name: "web" };

/** Returns a client whose requests are recorded, and all receive `responseBody`. */
function createClient(responseBody = {}) {
  const requests = [];
  const client = new KubeClient(async (request) => {
    const query = new URLSearchParams(Object.entries(request.query ?? {}).filter(([, value]) => value !== undefined));
    requests.push({ ...request, line: `${request.method} ${request.path}${query.size > 0 ? `?${query}` : ""}` });
    return { status: 200, text: JSON.stringify(responseBody), warnings: ["deprecated"], repeated: false };
  });
  return { client, requests };
}

test("list sends its selectors, and returns typed items with the next continue token", async () => {
  const { client, requests } = createClient({ metadata: { resourceVersion: "7", continue: "b" }, items: [{}] });
  const options = { namespace: "shop", labelSelector: "app", limit: 1, continueToken: "a", metadataOnly: true };
  assert.deepEqual(await client.list(DEPLOYMENTS, options), {
    items: [{ apiVersion: "apps/v1", kind: "Deployment" }],
    resourceVersion: "7",
    continueToken: "b",
  });
  assert.equal(requests[0].line, `GET ${COLLECTION}?labelSelector=app&limit=1&continue=a`);
  assert.match(requests[0].accept, /PartialObjectMetadataList/);
});

test("each write has its own method, media type and query", async () => {
  const { client, requests } = createClient();
  const options = { fieldManager: "test", fieldValidation: "Strict", dryRun: true, force: true };
  assert.deepEqual(await client.apply(DEPLOYMENTS, REF, {}, options), { object: {}, warnings: ["deprecated"] });
  await client.mergePatch(DEPLOYMENTS, REF, {}, { dryRun: false });
  await client.create(DEPLOYMENTS, "shop", {});
  await client.update(DEPLOYMENTS, REF, {});
  const applyQuery = "fieldManager=test&fieldValidation=Strict&dryRun=All&force=true";
  assert.deepEqual(
    requests.map(({ line, contentType }) => [line, contentType]),
    [
      [`PATCH ${COLLECTION}/web?${applyQuery}`, "application/apply-patch+yaml"],
      [`PATCH ${COLLECTION}/web`, "application/merge-patch+json"],
      [`POST ${COLLECTION}`, undefined],
      [`PUT ${COLLECTION}/web`, undefined],
    ],
  );
});

test("delete has a body only if it has preconditions or a propagation policy", async () => {
  const { client, requests } = createClient();
  const options = { preconditions: { uid: "1" }, propagationPolicy: "Orphan" };
  await client.delete(DEPLOYMENTS, REF, options);
  await client.delete(DEPLOYMENTS, REF);
  assert.deepEqual([requests[0].body, requests[1].body], [options, undefined]);
});

test("a name that would address another object is rejected before any request", async () => {
  const { client, requests } = createClient();
  for (const name of ["", "..", "a/b"]) {
    await assert.rejects(client.delete(DEPLOYMENTS, { ...REF, name }), /not a valid Kubernetes name/);
  }
  assert.deepEqual(requests, []);
});
