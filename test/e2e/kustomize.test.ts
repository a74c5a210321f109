import assert from "node:assert/strict";
import * as k8s from "@pulumi/kubernetes";
import { assertChanges, scenario } from "../support/index.ts";
import { listChildren, writeOverlay } from "../support/manifests.ts";

scenario(
  "a kustomize Directory names its children like the Go provider, and a new image updates only the Deployments",
  async (t) => {
    const program = (tag: string) => {
      const [firstOverlay, secondOverlay] = [
        writeOverlay(t, "one", { tag }),
        writeOverlay(t, "two", { tag, motd: "../outside" }),
      ];
      return () => {
        new k8s.kustomize.Directory("v1", { directory: firstOverlay });
        new k8s.kustomize.v2.Directory("v2", { directory: secondOverlay });
      };
    };
    const stack = t.createStack();
    await stack.up(program("1"));
    const expected = ["one-", `v2:${t.namespace}/two-`].flatMap((prefix) => [
      `apps/v1:Deployment ${prefix}web`,
      `core/v1:ConfigMap ${prefix}motd`,
      `core/v1:ConfigMap ${prefix}settings-HASH`,
      `core/v1:Secret ${prefix}login`,
    ]);
    assert.deepEqual(
      listChildren(stack).map((name) => name.replace(/settings-\w{10}$/, "settings-HASH")),
      expected.sort(),
    );
    assert.deepEqual((await t.kube.get("ConfigMap", "two-motd")).data, { outside: "Welcome\n" });
    assert.ok(!stack.readStateText().includes(btoa("correct-horse")));

    assertChanges(await stack.up(program("2")), [
      "update Deployment one-web",
      `update Deployment v2:${t.namespace}/two-web`,
    ]);
  },
);
