export { buildKubeconfig } from "../../sandbox/access.ts";
export { KubeClient } from "../../sandbox/kube.ts";
export { listenOnLoopback } from "../../sandbox/ports.ts";
export { decryptSecrets, encryptConfigValue, isSecret } from "../../sandbox/pulumi/secrets.ts";
export { waitUntil } from "../../sandbox/wait-until.ts";
export { BACKGROUND_DELETION, buildCrd, buildWorkloadSpec, getFixturePath } from "./objects.ts";
export { assertChanges, type Result } from "./result.ts";
export { type Scenario, scenario } from "./scenario.ts";
export type { RunOptions, Stack } from "./stack.ts";
