import assert from "node:assert/strict";
import * as k8s from "@pulumi/kubernetes";
import { assertChanges, scenario } from "../support/index.ts";
import { declareConfigMap } from "../support/programs.ts";

const createProgram = (kubeconfig) => () => {
  declareConfigMap("settings", {}, { provider: new k8s.Provider("cluster", { kubeconfig }) });
};

scenario("an inline kubeconfig is secret in state and output, and switching replaces nothing", async (t) => {
  const stack = t.createStack();
  const program = createProgram(t.buildKubeconfig());
  const containsToken = (text) => text.includes(t.token.slice(-40));
  const { output } = await stack.up(program);
  assert.deepEqual([output, stack.readStateText()].map(containsToken), [false, false]);

  assertChanges(await stack.up(program, { provider: "go" }), []);
  assert.ok(containsToken(stack.readStateText()));

  // The old value is in plaintext in the state now.
  const edited = t.buildKubeconfig({ user: { token: `${t.token} ` } });
  for (const kubeconfig of [edited, t.env.KUBECONFIG, undefined]) {
    const preview = await stack.preview(createProgram(kubeconfig));
    assertChanges(preview, ["update Provider cluster"]);
    assert.match(preview.output, /kubeconfig/);
    assert.ok(!containsToken(preview.output), preview.output);
  }

  assertChanges(await stack.up(program), []);
  assert.ok(!containsToken(stack.readStateText()));
});
