import assert from "node:assert/strict";
import { test } from "node:test";
import { classifyDryRunError, isMissingDependency } from "../../../src/apply/api-errors.ts";
import { normalizeInputs, withoutZeroValues } from "../../../src/apply/normalize-inputs.ts";
import { formatOverwrittenFields } from "../../../src/apply/overwritten-fields.ts";
import { findDrift } from "../../../src/diff/drift.ts";
import { FieldManagerClassifier } from "../../../src/diff/field-managers.ts";
import { LiveField } from "../../../src/diff/live-field.ts";
import { ApiError } from "../../../src/kube/errors.ts";
import { getBuiltInSchema } from "../../../src/schema/built-in.ts";
import { withAt } from "../../../src/util/path.ts";

const POD = { apiVersion: "v1", kind: "Pod" };
const schema = await getBuiltInSchema(POD);
const createPod = (container, spec = {}) => ({
  ...POD,
  spec: { containers: [{ name: "app", ...container }], ...spec },
});

test("checked inputs keep the zero values that replace a live value, and no others", async () => {
  const zeroValues = { hostPID: false, tolerations: [], nodeSelector: {} };
  const given = createPod({ args: null, env: [] }, { ...zeroValues, volumes: [], priority: null });
  const checked = await normalizeInputs({ ...given, metadata: { name: "", labels: {} } });
  assert.deepEqual(checked, { ...createPod({ args: [] }, zeroValues), metadata: {} });
  assert.deepEqual(await withoutZeroValues(checked), { ...createPod({}), metadata: {} });
});

test("reverting drift restores changed fields and removed list items, and keeps additions", () => {
  const declared = createPod({ image: "app:1", env: [{ name: "A" }, { name: "B" }] });
  const object = createPod({ image: "app:2", env: [{ name: "B" }] }, { nodeName: "node" });
  const live = LiveField.fromObject(object, schema);
  const { reversions } = findDrift({
    declared,
    previous: declared,
    live,
    classifier: new FieldManagerClassifier("us"),
    force: false,
  });
  const reverted = reversions.reduce((result, { path, value }) => withAt(result, path, value), object);
  assert.deepEqual(reverted, withAt(declared, ["spec", "nodeName"], "node"));
});

test("overwritten fields hide short secrets, moved secrets and the keys of a secret map", async () => {
  const live = createPod({ image: "app:1", args: ["old", "-v"] }, { nodeSelector: { oldKey: "a" } });
  const data = createPod({ image: "app:2", args: ["-v", "new"] }, { nodeSelector: { newKey: "b" } });
  const secrets = [
    ["spec", "containers", 0, "args", 1],
    ["spec", "nodeSelector"],
  ];
  assert.deepEqual(await formatOverwrittenFields(live, data, { data, secrets }, schema), [
    'spec.containers[0].image: "app:1" => "app:2"',
    "spec.containers[0].args[0]: [secret]",
    "spec.containers[0].args[1]: [secret]",
    "spec.nodeSelector: [secret]",
  ]);
});

test("the messages of the API server's admission plugins mean a missing dependency", () => {
  for (const cause of [
    'error looking up service account shop/robot: serviceaccount "robot" not found',
    "no PriorityClass with name high was found",
    'pod rejected: RuntimeClass "gvisor" not found',
    "status unknown for quota: compute, resources: pods",
  ]) {
    const error = new ApiError(403, { reason: "Forbidden", message: `pods "web" is forbidden: ${cause}` });
    assert.ok(isMissingDependency(error), cause);
  }
});

test("a denial by a webhook or policy fails the dry run, whatever its code and text", () => {
  const webhook = 'admission webhook "policy.example.com" denied the request:';
  const policy = `pods "web" is forbidden: ValidatingAdmissionPolicy 'owner' with binding 'owner' denied request:`;
  for (const [code, reason, message] of [
    [403, "Forbidden", `${policy} label owner not found`],
    [404, "NotFound", `${webhook} team not found`],
    [403, "Forbidden", `${webhook} exceeded quota of the team`],
    [500, "", `${webhook} owner does not exist`],
  ]) {
    const error = new ApiError(code, { reason, message });
    assert.deepEqual(
      [isMissingDependency(error), classifyDryRunError(error, POD, assert.fail).outcome],
      [false, "rejected"],
    );
  }
});
