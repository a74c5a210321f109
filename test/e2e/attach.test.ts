import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { EVENKEEL_PROVIDER_PATH } from "../../sandbox/pulumi/project.ts";
import { assertChanges, scenario } from "../support/index.ts";
import { declareConfigMap } from "../support/programs.ts";

scenario(
  "a manually started plugin serves consecutive deployments from any directory, and exits on SIGINT",
  async (t) => {
    const plugin = spawn(EVENKEEL_PROVIDER_PATH, { cwd: t.directory, env: t.env });
    t.after(() => plugin.kill("SIGKILL"));
    const [port] = await once(plugin.stdout, "data");
    assert.match(String(port), /^\d+\n$/);

    // The Go provider is on PATH, so only the attached process can log this warning.
    const stack = t.createStack({ provider: "go", env: { PULUMI_DEBUG_PROVIDERS: `kubernetes:${Number(port)}` } });
    const program = (level: string) => () =>
      void declareConfigMap("c", { metadata: { labels: { level }, annotations: { "pulumi.com/skipAwait": "yes" } } });
    assert.match((await stack.up(program("1"))).messages, /skipAwait.*has no effect/);
    const update = await stack.up(program("2"));
    assertChanges(update, ["update ConfigMap c"]);
    assert.match(update.messages, /skipAwait.*has no effect/);

    plugin.kill("SIGINT");
    assert.deepEqual(await once(plugin, "exit"), [0, null]);
  },
);
