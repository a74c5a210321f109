import assert from "node:assert/strict";
import * as k8s from "@pulumi/kubernetes";
import { assertChanges, scenario } from "../support/index.ts";

const createProgram =
  (image, annotations = {}, restartPolicy = "Always") =>
  () => {
    const spec = { restartPolicy, containers: [{ name: "app", image }] };
    new k8s.core.v1.Pod("web", { metadata: { name: "web", annotations }, spec });
  };

scenario("an update of a Pod to an image that cannot be pulled fails, and one to a valid image waits", async (t) => {
  const stack = t.createStack();
  await stack.up(createProgram("app:1"));
  const { uid } = (await t.kube.get("Pod", "web")).metadata;

  const updated = await stack.up(createProgram("app:2"));
  assertChanges(updated, ["update Pod web"]);
  assert.equal(stack.getResource("web").outputs.status.containerStatuses[0].image, "docker.io/library/app:2");
  assert.doesNotMatch(updated.messages, /restart/);

  const program = createProgram("unpullable", { "pulumi.com/timeoutSeconds": "4" });
  const { messages } = await stack.up(program, { expectFailure: true });
  assert.match(messages, /Pod \S+web is not ready after [\s\S]*ImagePullBackOff, image unpullable/);

  await stack.up(createProgram("app:2"));
  assert.equal(stack.getResource("web").initErrors, undefined);
  assert.equal(stack.getResource("web").outputs.metadata.uid, uid);
});

scenario("an update of a completed Pod's image fails, and following the hint runs the image", async (t) => {
  const stack = t.createStack();
  await stack.up(createProgram("app:1", {}, "Never"));
  const program = createProgram("app:2", {}, "Never");
  const { messages } = await stack.up(program, { expectFailure: true });
  assert.match(messages, /a completed Pod does not restart[\s\S]*delete the Pod and run `pulumi up --refresh`/);

  await t.kubectl("delete", "pod", "web");
  await stack.up(program, { refresh: true });
  assert.equal(stack.getResource("web").outputs.status.containerStatuses[0].image, "docker.io/library/app:2");
});
