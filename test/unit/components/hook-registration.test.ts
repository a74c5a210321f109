import assert from "node:assert/strict";
import { test } from "node:test";
import { registerWithHooks } from "../../../src/components/hook-registration.ts";
import { ChildRegistry } from "../../../src/provider/child-registry.ts";

const CHILD_URN = "urn:pulumi:dev::shop::kubernetes:helm.sh/v4:Chart$kubernetes:core/v1:Service::web";
const CHILD_REF = { apiVersion: "v1", kind: "Service", namespace: "shop", name: "web" };
const HOOKS = ["pre-install", "post-install", "pre-upgrade", "post-upgrade"].map((name) => ({
  apiVersion: "v1",
  kind: "ConfigMap",
  metadata: { name, namespace: "shop", annotations: { "helm.sh/hook": name } },
}));

/** Simulates the engine's Check and write of one child. Returns the order of the hooks and the write. */
async function deployChild({ isDeployed = false, oldInputs = undefined, isChanged = true } = {}) {
  const events = [];
  const children = new ChildRegistry();
  const call = { urn: CHILD_URN, signal: new AbortController().signal, report: { status() {} } };
  const create = async (_resource, _namespace, object) => {
    events.push(object.metadata.name.replace(/^pulumi-pending-install-.*/, "create marker"));
    return { object, warnings: [] };
  };
  const client = { create, delete: async () => events.push("delete marker") };
  const cluster = { get: async () => undefined, findResource: async () => ({}), client };
  const register = async () => {
    for (const callbacks of children.getCallbacks(CHILD_URN)) await callbacks.adjustInputs({}, oldInputs, call);
    if (isChanged) await children.beforeWrite(call).then(() => events.push("write"));
    return true;
  };
  await registerWithHooks(
    { hooks: HOOKS, isDeployed, children: [{ urn: CHILD_URN, ref: CHILD_REF, aliasUrns: [] }], register },
    { session: { cluster, children, getWaiter: async () => ({}) }, call, preview: false },
  );
  assert.deepEqual(children.getCallbacks(CHILD_URN), [], "The callbacks are unregistered on return.");
  return events;
}

test("install hooks run around the first write of a new chart", async () => {
  assert.deepEqual(await deployChild(), ["pre-install", "create marker", "write", "post-install", "delete marker"]);
});

test("upgrade hooks run if the chart is in the cluster or in the state", async () => {
  for (const options of [{ isDeployed: true }, { oldInputs: {} }]) {
    assert.deepEqual(await deployChild(options), ["pre-upgrade", "write", "post-upgrade"]);
  }
});

test("no hook runs if no child is written", async () => {
  assert.deepEqual(await deployChild({ isDeployed: true, isChanged: false }), []);
});
