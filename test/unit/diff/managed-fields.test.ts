import assert from "node:assert/strict";
import { test } from "node:test";
import { findImportPredecessors } from "../../../src/apply/takeover.ts";
import { LiveField } from "../../../src/diff/live-field.ts";
import { extractOwnedValue, transferSharedFields } from "../../../src/diff/managed-fields.ts";

const PORT_80 = { 'k:{"port":80}': { ".": {}, "f:port": {} } };
const PORT_443 = { 'k:{"port":443}': { ".": {}, "f:port": {} } };
const buildObject = (fieldsByManager) => ({
  metadata: {
    managedFields: Object.entries(fieldsByManager).map(([manager, spec]) => ({
      manager,
      fieldsV1: { "f:spec": spec },
    })),
  },
  spec: { type: "ClusterIP", ports: [{ port: 80, protocol: "TCP" }, { port: 443 }] },
});

test("predecessors lose the fields that they share with the new manager, and keep the others", () => {
  const live = buildObject({
    current: { "f:ports": PORT_80 },
    identical: { "f:ports": PORT_80 },
    larger: { "f:type": {}, "f:ports": { ...PORT_80, ...PORT_443 } },
    controller: { "f:ports": PORT_80 },
  });
  const expected = buildObject({
    current: { "f:ports": PORT_80 },
    larger: { "f:type": {}, "f:ports": PORT_443 },
    controller: { "f:ports": PORT_80 },
  });
  assert.deepEqual(transferSharedFields(live, "current", ["identical", "larger"]), expected.metadata.managedFields);
});

test("a manager's extracted value has neither defaults nor the list items of other managers", () => {
  const live = buildObject({ first: { "f:ports": PORT_80 }, second: { "f:type": {}, "f:ports": PORT_443 } });
  const field = LiveField.fromObject(live, undefined);
  assert.deepEqual(extractOwnedValue(field, "first"), { spec: { ports: [{ port: 80 }] } });
  assert.equal(extractOwnedValue(field, "absent"), undefined);
});

test("an import inherits the fields of deployment tools, but not those of controllers", () => {
  const tools = ["helm", "Terraform", "argocd-controller", "kustomize-controller"];
  const managers = [...tools, "kube-controller-manager", "cert-manager-cainjector"];
  const live = buildObject(Object.fromEntries(managers.map((name) => [name, {}])));
  assert.deepEqual(findImportPredecessors(live), tools);
});
